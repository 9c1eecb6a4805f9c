"""The evidence of a family whose density is a product over blocks."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import factorial
from typing import Any

import numpy as np

from ebayes._typing import BoolArray, FloatArray, IntArray
from ebayes.stats._expression import Block, Expression
from ebayes.stats.patterns._evidence import Parameters
from ebayes.stats.patterns._families import BlockSums, Family
from ebayes.stats.patterns._order import log_order_probabilities
from ebayes.stats.patterns._partitions import PatternSet


def condition_sums(expression: Expression, conditions: IntArray, *, to_ln: float, total: bool) -> BlockSums:
    """The one pass over the matrix: each condition as a block. `to_ln` turns the values into natural logs."""
    sums = expression.map_genes(partial(_sum_block, conditions=conditions, to_ln=to_ln, total=total))
    by_condition = {name: np.ascontiguousarray(array.T) for name, array in sums.items()}
    n = by_condition.pop("n")
    return BlockSums(n[:, :1] if np.all(n == n[:, :1]) else n, **by_condition)


def _sum_block(block: Block, *, conditions: IntArray, to_ln: float, total: bool) -> dict[str, FloatArray]:
    members = (conditions == np.arange(conditions.max() + 1)[:, None]).astype(float)
    y = block.values * to_ln
    observed: Any = True
    n = np.repeat(members.sum(axis=1, keepdims=True), y.shape[1], axis=1)
    if np.isnan(y.sum()):
        observed = ~np.isnan(y)
        n, y = members @ observed, np.where(observed, y, 0)
    sums = {"n": n, "mean": members @ y / np.maximum(n, 1)}
    if total:
        sums["total"] = members @ np.exp(y, where=observed, out=np.zeros_like(y))
    np.subtract(y, sums["mean"][conditions], out=y, where=observed)
    sums["squares"] = members @ np.square(y, out=y)
    # A condition without values borrows the gene's mean, to which its size of 0 gives no weight.
    sums["mean"] = np.where(n > 0, sums["mean"], np.sum(n * sums["mean"], axis=0) / np.maximum(n.sum(axis=0), 1))
    return {name: array.T for name, array in sums.items()}


def take_genes(sums: BlockSums, genes: slice | IntArray | BoolArray) -> BlockSums:
    """The sums of some genes."""
    return BlockSums(*(a if np.ndim(a) == 0 or a.shape[1] == 1 else a[:, genes] for a in vars(sums).values()))


def within_variance(sums: BlockSums) -> tuple[FloatArray, FloatArray]:
    """Each gene's variance within conditions (NaN without replicates), and its degrees of freedom."""
    df = np.broadcast_to(np.maximum(sums.n - 1, 0).sum(axis=0), sums.mean.shape[1])
    return sums.squares.sum(axis=0) / np.where(df > 0, df, np.nan), df


@dataclass(frozen=True)
class BlockEvidence:
    """The conditions' sums for every gene, and the family that reads them."""

    family: Family
    sums: BlockSums = field(repr=False)
    shared: Mapping[str, FloatArray]
    regularised = False

    @classmethod
    def of(cls, family: Family, sums: BlockSums, shared: Mapping[str, FloatArray] | None = None) -> BlockEvidence:
        """Add the genes' variances if the family uses them, under the prior in `shared` or else a fitted one."""
        if not family.uses_gene_variance:
            return cls(family, sums, {})
        shared = shared or _variance_prior(family, sums)
        nu0, sigma0_2 = shared["prior_df"], shared["prior_variance"]
        variance = (nu0 * sigma0_2 + sums.squares.sum(axis=0)) / (sums.n.sum(axis=0) + nu0 - 2)
        return cls(family, replace(sums, gene_variance=variance[None]), shared)

    @property
    def name(self) -> str:
        return self.family.name

    @cached_property
    def level(self) -> FloatArray:
        return np.sum(self.sums.n * self.sums.mean, axis=0) / np.maximum(self.sums.n.sum(axis=0), 1)

    @property
    def variance(self) -> FloatArray:
        return within_variance(self.sums)[0]

    @property
    def df(self) -> FloatArray:
        return within_variance(self.sums)[1]

    @property
    def comparable(self) -> BoolArray:
        first, second = np.triu_indices(len(self.sums.n), 1)
        return np.broadcast_to(self.sums.n[first] * self.sums.n[second] > 0, (len(first), len(self.level)))

    def theoretical(self) -> None:
        return None

    def hidden_in_null(self, patterns: PatternSet) -> FloatArray:
        return np.zeros(len(patterns))

    def start(self, genes: IntArray) -> Parameters:
        start = self.family.start
        values = dict(start(take_genes(self.sums, genes)) if callable(start) else start)
        if not all(values.get(name, 0) > 0 for name in self.family.positive):
            msg = f"The parameters {list(self.family.positive)} of {self.name!r} need positive start values: {values}."
            raise ValueError(msg)
        return values

    @cached_property
    def _unit(self) -> float:
        return float(np.sqrt(self.level.var() + self.sums.pooled_variance()))

    def moved(self, start: Parameters, step: FloatArray) -> Parameters:
        return {
            name: value * np.exp(by) if name in self.family.positive else value + self._unit * by
            for (name, value), by in zip(start.items(), step, strict=True)
        }

    def densities(self, patterns: PatternSet, genes: slice) -> BlockDensities:
        if patterns.ordered and self.family.block_means is None:
            msg = f"Ordered patterns need the posterior of the means. Give the family {self.name!r} its `block_means`."
            raise ValueError(msg)
        blocks = _pooled(take_genes(self.sums, genes), self.level[genes], patterns.partitions.members)
        return BlockDensities(self.family, patterns, blocks)


def _variance_prior(family: Family, sums: BlockSums) -> dict[str, Any]:
    """The moment estimates of the published model, which take the sample variances for the true ones."""
    variance, df = within_variance(sums)
    variance = variance[df > 0]
    if len(variance) < 2 or not variance.var() > 0:
        msg = f"{family.name!r} needs a condition with replicates, and genes that vary within it. Use 'GG' or 'LNN'."
        raise ValueError(msg)
    nu0 = 2 * variance.mean() ** 2 / variance.var() + 4
    return {"prior_df": nu0, "prior_variance": variance.mean() * (nu0 - 2) / nu0}


def _pooled(conditions: BlockSums, level: FloatArray, members: FloatArray) -> BlockSums:
    """The sums of blocks from those of their conditions, working about each gene's level to keep the digits."""
    n, deviation = members @ conditions.n, conditions.mean - level
    offset = members @ (conditions.n * deviation) / np.maximum(n, 1)
    squares = np.maximum(members @ (conditions.squares + conditions.n * deviation**2) - n * offset**2, 0)
    total = members @ conditions.total if np.ndim(conditions.total) else conditions.total
    return BlockSums(n, level + offset, squares, total, conditions.gene_variance)


@dataclass(frozen=True)
class BlockDensities:
    """Each distinct block's density is computed once, for all the patterns that hold it."""

    family: Family
    patterns: PatternSet
    blocks: BlockSums

    def log_density(self, parameters: Parameters) -> FloatArray:
        unordered = self.patterns.partitions.incidence @ self._of_blocks(parameters)
        if not self.patterns.ordered:
            return unordered
        return unordered[self.patterns.partition_of] + self._order_term(parameters)

    def expected(self, posterior: FloatArray) -> Callable[[Parameters], float]:
        weights = self._block_weights(posterior)

        def total(parameters: Parameters) -> float:
            order = np.vdot(posterior, self._order_term(parameters)) if self.patterns.ordered else 0.0
            return float(np.vdot(weights, self._of_blocks(parameters)) + order)

        return total

    def condition_means(self, parameters: Parameters, posterior: FloatArray) -> FloatArray:
        block_means = self.family.block_means
        means = self.blocks.mean if block_means is None else block_means(self.blocks, **parameters).centre
        return self.patterns.partitions.members.T @ (self._block_weights(posterior) * means)

    def _of_blocks(self, parameters: Parameters) -> FloatArray:
        log_density = self.family.log_density(self.blocks, **parameters)
        if np.shape(log_density) != self.blocks.mean.shape:
            msg = (
                f"The `log_density` of {self.family.name!r} must return blocks x genes, {self.blocks.mean.shape}, "
                f"but returned shape {np.shape(log_density)}."
            )
            raise ValueError(msg)
        return log_density if self.blocks.n.all() else np.where(self.blocks.n > 0, log_density, 0)

    def _block_weights(self, posterior: FloatArray) -> FloatArray:
        """Blocks x genes: the probability that the gene's pattern holds the block."""
        incidence = self.patterns.partitions.incidence
        return (incidence[self.patterns.partition_of] if self.patterns.ordered else incidence).T @ posterior

    def _order_term(self, parameters: Parameters) -> FloatArray:
        """The log of each order's posterior probability over its prior probability, 1 / b! for b blocks."""
        assert self.family.block_means is not None
        means = self.family.block_means(self.blocks, **parameters)
        term = np.empty((len(self.patterns), self.blocks.mean.shape[1]))
        for partition, blocks in enumerate(self.patterns.partitions.blocks):
            rows, orders = self.patterns.orders(partition)
            size = orders.shape[1]
            term[rows] = np.log(factorial(size)) + log_order_probabilities(means.take(blocks[:size]), orders)
        return term
