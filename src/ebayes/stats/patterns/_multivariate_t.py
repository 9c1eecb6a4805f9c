"""The default family's densities.

Under a pattern each block's mean deviates from the gene's level by an independent normal effect, in units of the
gene's standard deviation. The effects and the variance integrate out, and leave a multivariate t.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ebayes._typing import FloatArray, IntArray
from ebayes.stats.linear._solver import inverse_root
from ebayes.stats.patterns._empirical_null import quasi_variances
from ebayes.stats.patterns._evidence import Parameters
from ebayes.stats.patterns._order import NormalMeans, log_order_probabilities
from ebayes.stats.patterns._partitions import PatternSet

_CHUNK = 2**13
_VARIANCE_NODES = 5


@dataclass(frozen=True)
class _Effects:
    """The posterior of the block effects under some partitions with equally many blocks, for a variance of 1."""

    partitions: IntArray
    #: Blocks x partitions x conditions: each effect's prior standard deviation, for the conditions in its block.
    loadings: FloatArray
    #: Blocks x blocks x partitions x genes (or x 1): R, where R'R is the covariance of the standardised effects.
    root: FloatArray
    #: Blocks x partitions x genes: R' times this is their mean, and its sum of squares is what they explain.
    whitened: FloatArray

    @property
    def mean(self) -> FloatArray:
        return _times(self.root.swapaxes(0, 1), self.whitened)


@dataclass(frozen=True)
class ModeratedDensities:
    """The statistics of a few genes, which run along the last axis. It has length 1 for what they all share."""

    patterns: PatternSet
    #: For each distinct block.
    effect_sd: FloatArray
    #: The precision P of the conditions' means m, and P m.
    precision: FloatArray
    score: FloatArray
    #: The sums of squares between and within conditions, and their degrees of freedom.
    between: FloatArray
    between_df: FloatArray
    within: FloatArray
    within_df: FloatArray
    #: Each gene's prior variance and degrees of freedom, relative to the parameters.
    trend: FloatArray
    prior_df_share: FloatArray
    #: Each gene's mean, the unit in which its means m are given, and its number of values in each condition.
    level: FloatArray
    unit: FloatArray
    sizes: FloatArray

    def log_density(self, parameters: Parameters) -> FloatArray:
        """The density of the differences and the residuals, without the factors that no parameter or pattern moves."""
        prior_df = parameters["prior_df"] * self.prior_df_share
        prior_squares = prior_df * parameters["prior_variance"] * self.trend
        df = self.within_df + self.between_df
        constant = special.gammaln((prior_df + df) / 2) - special.gammaln(prior_df / 2) - df / 2 * np.log(prior_squares)
        squares, log_occam = self._unexplained
        log_density = np.log1p(squares / prior_squares)
        log_density *= -(prior_df + df) / 2
        log_density += constant
        log_density += log_occam
        if not self.patterns.ordered:
            return log_density
        variance = (prior_squares + squares) / (prior_df + df)
        return log_density[self.patterns.partition_of] + self._order_term(variance, prior_df + df)

    def expected(self, posterior: FloatArray) -> Callable[[Parameters], float]:
        return lambda parameters: float(np.vdot(posterior, self.log_density(parameters)))

    def condition_means(self, parameters: Parameters, posterior: FloatArray) -> FloatArray:
        weights = posterior
        if self.patterns.ordered:
            weights = np.eye(len(self.patterns.partitions))[:, self.patterns.partition_of] @ posterior
        deviation = np.zeros(self.score.shape)
        for effects in self._effects():
            deviation += np.tensordot(effects.loadings, effects.mean * weights[effects.partitions], ((0, 1), (0, 1)))
        deviation -= np.sum(self.sizes * deviation, axis=0) / self.sizes.sum(axis=0)
        return self.level * posterior.sum(axis=0) + self.unit * deviation

    def _effects(self) -> Iterator[_Effects]:
        """All partitions but the null, whose one effect is lost in the gene's level."""
        partitions, n_matrices = self.patterns.partitions, self.precision.shape[2]
        loadings_of = partitions.members * self.effect_sd[:, None]
        for size in np.unique(partitions.n_blocks)[1:]:
            alike = np.flatnonzero(partitions.n_blocks == size)
            for some in np.array_split(alike, min(len(alike), 1 + len(alike) * max(n_matrices, 32) // _CHUNK)):
                loadings = loadings_of[partitions.blocks[some, :size].T]
                pairs = loadings[:, None, :, :, None] * loadings[None, :, :, None, :]
                gram = np.tensordot(pairs, self.precision, 2).reshape(size, size, -1)
                gram[np.diag_indices(size)] += 1
                root = inverse_root(gram, np.ones(gram.shape[2]))[0].reshape(size, size, len(some), n_matrices)
                yield _Effects(some, loadings, root, _times(root, np.tensordot(loadings, self.score, 1)))

    @cached_property
    def _unexplained(self) -> tuple[FloatArray, FloatArray]:
        """Partitions x genes: the sum of squares that is left, and the log of the price paid for the effects."""
        n_partitions = len(self.patterns.partitions)
        between, log_occam = np.tile(self.between, (n_partitions, 1)), np.zeros((n_partitions, self.precision.shape[2]))
        for effects in self._effects():
            between[effects.partitions] -= np.einsum("bpg,bpg->pg", effects.whitened, effects.whitened)
            log_occam[effects.partitions] = np.log(np.einsum("bbpg->bpg", effects.root).prod(axis=0))
        return np.maximum(between, 0, out=between) + self.within, log_occam

    def _order_term(self, variance: FloatArray, df: FloatArray) -> FloatArray:
        """The log of each order's posterior probability over its prior probability."""
        term = np.zeros((len(self.patterns), len(df)))
        for effects in self._effects():
            prior_sd = effects.loadings.max(axis=2)[..., None]
            mean, root = effects.mean * prior_sd, effects.root * prior_sd
            of_differences = np.sum((root[:, :, None] - root[:, None]) ** 2, axis=0)
            for i, partition in enumerate(effects.partitions):
                rows, orders = self.patterns.orders(partition)
                sd = np.sqrt(quasi_variances(of_differences[:, :, i]) * variance[partition])
                prior = log_order_probabilities(NormalMeans(0 * prior_sd[:, i], prior_sd[:, i]), orders)
                term[rows] = _log_t_order_probabilities(mean[:, i], sd, df, orders) - prior
        return term


def _times(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    """Blocks x blocks x partitions x genes (or x 1), times blocks x partitions x genes."""
    if matrices.shape[3] == 1:
        return (np.ascontiguousarray(matrices[..., 0].transpose(2, 0, 1)) @ vectors.swapaxes(0, 1)).swapaxes(0, 1)
    return np.einsum("ijpg,jpg->ipg", matrices, vectors)


def _log_t_order_probabilities(centre: FloatArray, sd: FloatArray, df: FloatArray, orders: IntArray) -> FloatArray:
    """For means that are independent and normal given the gene's variance, whose posterior has `df`."""
    if len(centre) == 2:
        t = (centre[orders[:, 1]] - centre[orders[:, 0]]) / np.hypot(*sd)
        tail = special.stdtr(df, t)
        far = special.log_ndtr(-np.sqrt(df * np.log1p(t * t / df)))
        return np.where(tail > 1e-300, np.log(np.maximum(tail, 1e-300)), far)
    # The cube root of the precision is nearly normal (Wilson and Hilferty), which suits Gauss-Hermite nodes.
    nodes, weights = special.roots_hermitenorm(_VARIANCE_NODES)
    precision = np.maximum(1 - 2 / (9 * df) + nodes[:, None] * np.sqrt(2 / (9 * df)), 0.05) ** 3
    given = np.array([log_order_probabilities(NormalMeans(centre, sd / np.sqrt(p)), orders) for p in precision])
    return np.logaddexp.reduce(given + np.log(weights / weights.sum())[:, None, None], axis=0)
