"""How far each value lies from its group's centre, once covariates and the sampling noise of counts are allowed for."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from ebayes._typing import BoolArray, FloatArray, IntArray
from ebayes.stats._expression import Block, Expression
from ebayes.stats.counts._log_cpm import with_offsets
from ebayes.stats.linear._design import indicators
from ebayes.stats.linear._model import LinearModel, linear_model
from ebayes.stats.linear._solver import Solution, solve
from ebayes.stats.variance._groups import divide, median

#: The mean absolute deviation of a standard normal.
NORMAL_DEVIATION = np.sqrt(2 / np.pi)
_MIN_SEPARATION = 0.25


@dataclass(frozen=True)
class Layout:
    """The samples of one comparison: the cases, then the reference. A side's groups each have their own centre."""

    samples: IntArray
    groups: tuple[slice, ...]
    n_cases: int
    #: The groups and the covariates.
    model: LinearModel

    @classmethod
    def of(cls, side: IntArray, group: IntArray, covariates: FloatArray) -> "Layout":
        """From each sample's side (1 for a case, -1 for the reference, 0 for neither), group and covariates."""
        order = np.lexsort((group, -side))
        samples = order[side[order] != 0]
        starts = np.concatenate([[True], (np.diff(side[samples]) != 0) | (np.diff(group[samples]) != 0)])
        groups = tuple(slice(*ends) for ends in pairwise([*np.flatnonzero(starts).tolist(), len(samples)]))
        model = linear_model(np.hstack([indicators(np.cumsum(starts)), covariates[samples]]))
        layout = cls(samples, groups, int(np.sum(side > 0)), model)
        if not layout.separation >= _MIN_SEPARATION:
            msg = (
                f"The covariates take {model.basis.shape[1] - len(groups)} degrees of freedom from {len(samples)} "
                "samples and mix the residuals of the two groups, as pairing does, so their spreads cannot be told "
                "apart. Leave the pairing, or some covariates, out: the groups' total spreads are then compared."
            )
            raise ValueError(msg)
        return layout

    @property
    def sides(self) -> tuple[slice, slice]:
        """The rows of the cases and of the reference."""
        return slice(self.n_cases), slice(self.n_cases, None)

    @property
    def has_covariates(self) -> bool:
        """Whether the model fits more than the groups' means."""
        return self.model.basis.shape[1] > len(self.groups)

    @cached_property
    def separation(self) -> float:
        """The share of the information on a ratio of variances that the covariates leave: 1 without, 0 for pairs.

        A residual's variance is a mix of both sides' variances, weighted by the squares of the hat matrix.
        """
        cases, reference = (self.model.basis[side] for side in self.sides)
        df = np.array([len(rows) - np.sum(rows**2) for rows in (cases, reference)])
        leak = np.sum((cases.T @ cases) * (reference.T @ reference))
        return float(1 - leak * np.sum(1 / df)) if df.min() > 0.5 else 0.0

    def by_side(self, values: FloatArray) -> FloatArray:
        """Sides x genes: the sums of samples x genes."""
        return np.array([values[side].sum(axis=0) for side in self.sides])

    def to_samples(self, by_side: FloatArray) -> FloatArray:
        """Samples x genes: each sample's side's value."""
        return np.repeat(by_side, [self.n_cases, len(self.samples) - self.n_cases], axis=0)


@dataclass(frozen=True)
class Deviations:
    """The absolute deviations of a block of genes in one comparison."""

    #: Samples x genes, 0 where a value is missing.
    size: FloatArray
    #: Samples x genes (or x 1).
    observed: BoolArray
    #: Sides x genes (or x 1): the residual degrees of freedom that the covariates take.
    lost_df: FloatArray
    #: Sides x genes: the mean of the values.
    level: FloatArray
    #: Sides x genes: their difference is how far off the log ratio may be for resting on a model of the counting noise.
    model_error: FloatArray


def log_counts(counts: Expression, sizes: ArrayLike | None) -> Expression:
    """Log2 counts per million, with offsets. The same half count is added at every depth, as the noise model needs."""
    return with_offsets(counts, sizes).then(_log_cpm_with_half_count)


def _log_cpm_with_half_count(block: Block) -> Block:
    assert block.offsets is not None
    return replace(block, values=np.log2(block.values + 0.5) - (block.offsets - np.log(1e6)) / np.log(2))


def value_of_one_count(logs: Expression) -> FloatArray:
    """From log2(1 + normalised counts), what one count is worth in each sample. Infinite for a sample without zeros."""
    return np.expm1(logs.map_samples(_smallest_above_zero) * np.log(2))


def _smallest_above_zero(block: Block) -> FloatArray:
    """In a sample with zeros, the next value up is a single count."""
    smallest = np.min(block.values, axis=1, where=block.values > 0, initial=np.inf)
    return np.where(np.any(block.values == 0, axis=1), smallest, np.inf)


def absolute_deviations(block: Block, layout: Layout, *, counts: bool) -> Deviations:
    """Deviations from each group's median: of the values, or of residuals where those differ in mean or precision."""
    values = block.for_variance().values[layout.samples]
    weights = None if block.weights is None else block.weights[layout.samples]
    if weights is not None and not np.all(weights > 0):
        values = np.where(weights > 0, values, np.nan)
    observed = _observed(values, layout)
    level = divide(layout.by_side(_filled(values, observed)), layout.by_side(observed))
    lost_df, model_error = np.zeros((2, 1)), np.zeros(level.shape)

    residuals = values
    if counts or weights is not None or layout.has_covariates:
        solution = _fit(Block(values, weights), layout)
        residuals, free = solution.residuals, 1 - solution.leverage()
        observed = observed & (free > 1e-6)
        if counts:
            assert block.offsets is not None
            expected = _expected_counts(values - residuals, block.offsets[layout.samples], observed)
            residuals = _count_residuals(residuals, expected, observed)
            model_error = 0.5 * divide(layout.by_side(observed / expected), layout.by_side(observed))
        elif weights is not None and weights.shape[1] > 1:
            # Weights such as voom's are right for the average gene only: half of what they correct counts as uncertain.
            model_error = 0.25 * np.log(divide(layout.by_side(_filled(weights, observed)), layout.by_side(observed)))
        # Each residual gets the variance that it would have about a plain group mean.
        plain = np.vstack([observed[rows] * _share_left(observed[rows].sum(axis=0)) for rows in layout.groups])
        residuals = residuals * np.sqrt(divide(plain * (1 if weights is None else weights), observed * free))
        lost_df = layout.by_side(plain - observed * free)

    size = np.empty(values.shape)
    for rows in layout.groups:
        np.subtract(residuals[rows], median(residuals[rows]), out=size[rows])
    size = _filled(np.abs(size, out=size), observed)
    if residuals is not values:
        # The residuals of equal values are what the fit made of them, and would pass for a tiny spread.
        for rows in layout.groups:
            size[rows, np.fmin.reduce(values[rows]) == np.fmax.reduce(values[rows])] = 0
    return Deviations(size, observed, lost_df, level, model_error)


def _share_left(n: IntArray) -> FloatArray:
    return 1 - 1 / np.maximum(n, 1)


def _filled(values: FloatArray, observed: BoolArray) -> FloatArray:
    return values if observed.all() else np.where(observed, values, 0)


def _observed(values: FloatArray, layout: Layout) -> BoolArray:
    """The values that have a deviation: those that are not missing, and not alone in their group."""
    observed = ~np.isnan(values)
    if observed.all():
        observed = np.ones((len(values), 1), dtype=bool)
    for rows in layout.groups:
        observed[rows] &= observed[rows].sum(axis=0) > 1
    return observed


def _fit(block: Block, layout: Layout) -> Solution:
    """Least squares. With covariates it is reweighted, or a noisy group or wild value would leak into all residuals."""
    solution = solve(layout.model, block)
    if not layout.has_covariates:
        return solution
    root_weights = np.sqrt(solution.weights)
    for _ in range(2):
        size = np.abs(solution.residuals) * root_weights
        free = np.sqrt(np.maximum(1 - solution.leverage(), 0)) * (root_weights > 0)
        spread = layout.by_side(size) / np.maximum(layout.by_side(free), 1e-6) / NORMAL_DEVIATION
        widest = np.where(spread.any(axis=0), spread.max(axis=0), np.inf)
        relative = np.maximum(layout.to_samples(np.maximum(spread / widest, 0.02)), size * (0.4 / widest))
        solution = solve(layout.model, block.weighted(1 / np.minimum(relative, 50) ** 2))
    return solution


def _expected_counts(fitted_log_cpm: FloatArray, offsets: FloatArray, observed: BoolArray) -> FloatArray:
    return np.exp(np.where(observed, fitted_log_cpm * np.log(2) + offsets - np.log(1e6), 0))


def _count_residuals(log2_residuals: FloatArray, expected: FloatArray, observed: BoolArray) -> FloatArray:
    """Residuals of counts with the same spread at every mean, if the gene has one dispersion in both groups.

    On the square-root scale, relative to the expected count, their variance is close to 1 / expected + dispersion.
    The dispersion is the gene's own: a trend shared by all genes would overcorrect noisy genes and undercorrect quiet
    ones, and so turn a change of mean into one of spread.
    """
    residuals = _filled(2 * np.expm1(log2_residuals * (np.log(2) / 2)), observed)
    size, n = np.abs(residuals) / NORMAL_DEVIATION, np.maximum(observed.sum(axis=0), 1)
    # A wild value would pass for dispersion, and hide the counting noise of the group with the lower mean.
    size = np.minimum(size, 2.5 * np.partition(size, -2, axis=0)[-2])
    counting = expected / (expected + 0.25) ** 2
    mean_counting = np.sum(counting * observed, axis=0) / n
    dispersion = np.maximum((size.sum(axis=0) / n) ** 2 - mean_counting, 0)
    for _ in range(3):
        precision = observed / (counting + dispersion)
        total = precision.sum(axis=0)
        spread = divide(np.einsum("sg,sg,sg->g", size, precision, np.sqrt(precision)), total)
        dispersion = np.fmax(
            dispersion + (spread**2 - 1) * divide(total, np.einsum("sg,sg->g", precision, precision)), 0
        )
    return residuals * np.sqrt((mean_counting + dispersion) / (counting + dispersion)) / np.log(2)
