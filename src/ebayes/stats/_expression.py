"""A samples x genes matrix that the methods read one block at a time, whatever holds it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ebayes._typing import BoolArray, FloatArray, IntArray

Axis: TypeAlias = Literal["genes", "samples"]
#: Given the positions that a block covers, the task to run on that block's arrays.
TaskFor: TypeAlias = Callable[[slice], Callable[[Mapping[str, FloatArray]], Any]]
#: Runs a task on consecutive blocks of the chosen samples and genes of some matrices, and yields results in order.
Mapper: TypeAlias = Callable[[Mapping[str, Any], IntArray, IntArray, Axis, TaskFor], Iterable[Any]]
Step: TypeAlias = tuple[Callable[..., "Block"], tuple[Any, ...]]


@dataclass(frozen=True)
class Block:
    """Part of an :class:`Expression`, in memory as float64. Its arrays may be the user's own: never write to them."""

    #: Samples x genes, NaN where missing.
    values: FloatArray
    #: Precision weights, samples x genes, or samples x 1 if all genes share them. Zero leaves a value out.
    weights: FloatArray | None = None
    #: For counts, the natural log of each value's effective library size.
    offsets: FloatArray | None = None
    #: Zero counts that the design fits exactly. They count for the means but say nothing about the variance.
    structural: BoolArray | None = None

    def take(self, genes: IntArray | BoolArray) -> Block:
        """The same block with some of its genes."""
        n_genes = self.values.shape[1]
        return Block(*(a if a is None or a.shape[1] != n_genes else a[:, genes] for a in vars(self).values()))

    def weighted(self, weights: FloatArray) -> Block:
        """The same block with its weights multiplied by `weights`."""
        return replace(self, weights=weights if self.weights is None else self.weights * weights)

    def for_variance(self) -> Block:
        """The values that carry information on the variance: structural zeros become missing."""
        if self.structural is None:
            return self
        return Block(np.where(self.structural, np.nan, self.values), self.weights)


@dataclass(frozen=True)
class Total:
    """Marks a task's result as a sum to add up over blocks, where others are joined end to end."""

    value: Any


def _map_whole(
    matrices: Mapping[str, Any], samples: IntArray, genes: IntArray, axis: Axis, task_for: TaskFor
) -> Iterable[Any]:
    """Plain arrays handed straight to `ebayes.stats` are one block."""
    return [task_for(slice(None))({name: matrix[np.ix_(samples, genes)] for name, matrix in matrices.items()})]


@dataclass(frozen=True)
class Expression:
    """Samples x genes, read in blocks and transformed on the way.

    Every method is a pass (:meth:`map_genes`) that reduces a block to a few numbers for each gene, then a step across
    genes. Functions that take an `Expression` also take a plain array of samples x genes.
    """

    #: The fields of :class:`Block` that are read from storage. Only the mapper looks inside them.
    matrices: Mapping[str, Any]
    samples: IntArray
    genes: IntArray
    mapper: Mapper = _map_whole
    steps: tuple[Step, ...] = ()

    @classmethod
    def of(cls, values: ArrayLike | Expression, weights: ArrayLike | None = None) -> Expression:
        """Wrap an array of samples x genes, with weights for each value or each sample."""
        if not isinstance(values, Expression):
            matrix = np.asarray(values, dtype=float)
            if matrix.ndim != 2:
                msg = f"Expected a matrix of samples x genes, but got shape {matrix.shape}."
                raise ValueError(msg)
            values = cls({"values": matrix}, np.arange(matrix.shape[0]), np.arange(matrix.shape[1]))
        if weights is None:
            return values
        weights = np.asarray(weights, dtype=float)
        if weights.shape not in {(values.n_samples,), (values.n_samples, values.n_genes)}:
            msg = f"Weights of shape {weights.shape} do not fit {values.n_samples} samples x {values.n_genes} genes."
            raise ValueError(msg)
        if weights.ndim == 1:
            return values.then(partial(Block.weighted, weights=weights[:, None]))
        return values.then(lambda block, by_gene: block.weighted(by_gene.T), weights.T)

    @property
    def n_samples(self) -> int:
        """The number of samples in use."""
        return len(self.samples)

    @property
    def n_genes(self) -> int:
        """The number of genes in use."""
        return len(self.genes)

    def then(self, step: Callable[..., Block], *per_gene: Any) -> Expression:
        """Apply `step(block, *per_gene)` to every block as it is read. `per_gene` arrays have genes on axis 0."""
        return replace(self, steps=(*self.steps, (step, per_gene)))

    def take(self, genes: IntArray | BoolArray) -> Expression:
        """Keep some genes, given as a mask or as increasing positions."""
        return replace(self, genes=self.genes[genes], steps=_cut(self.steps, genes))

    def map_genes(self, task: Callable[..., Any], *per_gene: Any) -> Any:
        """One pass: `task(block, *per_gene)` on each block of genes, with `per_gene` arrays cut to the block.

        The task returns an array with genes on axis 0, a :class:`Total`, or a tuple or dict of those. It may run in
        another thread or process, so it has no side effects, and large per-gene inputs come through `per_gene`.
        """

        def task_for(genes: slice) -> Callable[..., Any]:
            return partial(_run, _cut((*self.steps, (task, per_gene)), genes))

        return _join(self.mapper(self.matrices, self.samples, self.genes, "genes", task_for))

    def map_samples(self, task: Callable[..., Any], *per_sample: Any) -> Any:
        """The twin of :meth:`map_genes` over blocks of samples. Only steps that treat samples alike may precede it."""

        def task_for(samples: slice) -> Callable[..., Any]:
            return partial(_run, (*self.steps, *_cut(((task, per_sample),), samples)))

        return _join(self.mapper(self.matrices, self.samples, self.genes, "samples", task_for))

    def to_array(self) -> FloatArray:
        """All the values, samples x genes, in memory. For new layers and for a few genes, never for a fit."""
        return self.map_genes(lambda block: block.values.T).T


def _cut(steps: tuple[Step, ...], part: Any) -> tuple[Step, ...]:
    return tuple((step, tuple(array[part] for array in arrays)) for step, arrays in steps)


def _run(steps: tuple[Step, ...], arrays: Mapping[str, FloatArray]) -> Any:
    result = Block(**arrays)
    for step, arguments in steps:
        result = step(result, *arguments)
    return result


def merge(results: Iterable[Any]) -> Any:
    """The result of one block that holds all of these. Totals are added as they arrive, so one is held at a time."""
    gathered = None
    for result in results:
        gathered = _gather(gathered, result)
    return _leaves(gathered, lambda leaf: leaf if isinstance(leaf, Total) else np.concatenate(leaf))


def _join(results: Iterable[Any]) -> Any:
    return _leaves(merge(results), lambda leaf: leaf.value if isinstance(leaf, Total) else leaf)


def _gather(gathered: Any, result: Any) -> Any:
    if isinstance(result, dict):
        return {name: _gather(gathered and gathered[name], part) for name, part in result.items()}
    if isinstance(result, tuple):
        return tuple(_gather(gathered and gathered[i], part) for i, part in enumerate(result))
    if isinstance(result, Total):
        return result if gathered is None else Total(gathered.value + result.value)
    pieces = gathered or []
    pieces.append(result)
    return pieces


def _leaves(nested: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(nested, dict):
        # Popping frees each list of pieces as soon as it is joined.
        return {name: _leaves(nested.pop(name), change) for name in list(nested)}
    if isinstance(nested, tuple):
        return tuple(_leaves(part, change) for part in nested)
    return change(nested)
