"""Zero counts that a design fits exactly, and that so say nothing about the variance (Lun and Smyth 2017).

A zero is structural if a Poisson log-linear model with that design gives it a mean of practically zero.
"""

from dataclasses import dataclass

import numpy as np

from ebayes._typing import BoolArray, FloatArray
from ebayes.stats._expression import Block
from ebayes.stats.counts._log_cpm import effective_sizes
from ebayes.stats.linear._design import ColumnSpace
from ebayes.stats.linear._model import LinearModel
from ebayes.stats.linear._solver import solve

_ZERO_MEAN = 1e-4
#: Double precision cannot follow a mean below this share of the gene's largest count.
_RESOLUTION = 1e-10
_MAX_STEPS = 30
#: A Newton step lowers a log mean that is heading for minus infinity by about 1, and others by less and less.
_FALLING, _AT_REST = -0.5, 0.01


@dataclass(frozen=True)
class StructuralZeros:
    """Finds the structural zeros of one design."""

    model: LinearModel
    #: A gene with fewer zeros than the smallest group, or with a single one, is not examined.
    min_zeros: float
    #: Whether the design is one mean for each group of samples.
    one_way: bool

    @classmethod
    def of(cls, design: FloatArray, space: ColumnSpace, model: LinearModel) -> "StructuralZeros":
        """Prepare for a design, given with its column space and its model without correlations."""
        return cls(model, max(2, 1 / space.leverage.max()) - 1e-4, len(np.unique(design, axis=0)) == space.rank)

    def find(self, block: Block) -> BoolArray:
        """Samples x genes: the structural zeros in a block of counts with offsets."""
        structural = np.zeros(block.values.shape, dtype=bool)
        n_zeros = (block.values == 0).sum(axis=0, dtype=np.int32)
        structural[:, n_zeros == len(structural)] = True
        if not len(genes := np.flatnonzero((n_zeros > self.min_zeros) & (n_zeros < len(structural)))):
            return structural
        candidates = Block(block.values, offsets=block.offsets).take(genes)
        counts, sizes = candidates.values, effective_sizes(candidates)

        # Means that are linear in the design solve the same score equations at little cost. For groups they are the
        # Poisson fit itself; otherwise, if all are well above zero, they show that no Poisson mean vanishes.
        rates = counts / sizes
        linear = solve(self.model, Block(rates, sizes / sizes.mean(axis=0)))
        rates -= linear.residuals
        if self.one_way:
            structural[:, genes] = (counts == 0) & (rates * sizes < _vanishing(counts))
            return structural
        lowest = rates.min(axis=0)
        doubtful = (lowest < 0.05 * linear.mean) | (lowest * sizes.min(axis=0) < 100 * _ZERO_MEAN)
        if doubtful.any():
            structural[:, genes[doubtful]] = self._by_poisson_fit(candidates.take(doubtful))
        return structural

    def _by_poisson_fit(self, block: Block) -> BoolArray:
        """Newton's method, run for each gene only until it is plain which of its means vanish."""
        counts, active = block.values, np.arange(block.values.shape[1])
        structural, log_bound = np.zeros(counts.shape, dtype=bool), np.log(_vanishing(counts))
        start = counts + 0.1
        working = np.log(start) - 0.1 / start
        log_mean = working - solve(self.model, Block(working - np.log(effective_sizes(block)), start)).residuals
        for _ in range(_MAX_STEPS):
            # Far-off covariates can throw a fitted log mean beyond the range of floating point.
            mean = np.exp(np.clip(log_mean, -50, 50))
            relative_error = counts / mean - 1
            step = relative_error - solve(self.model, Block(relative_error, mean)).residuals
            step /= np.maximum(step.max(axis=0) / 5, 1)
            log_mean += step

            zero, vanished, size = counts == 0, log_mean < log_bound, np.abs(step)
            falling = zero & (vanished | (step < _FALLING))
            none_will_vanish = (size.max(axis=0) < -_FALLING) & (log_mean.min(axis=0) > log_bound + 2)
            rest_is_fitted = np.all(falling | (size < _AT_REST), axis=0)
            structural[:, active] = np.where(rest_is_fitted, falling, zero & vanished)
            if not (go_on := ~(none_will_vanish | rest_is_fitted)).any():
                break
            active, counts, log_mean, log_bound = active[go_on], counts[:, go_on], log_mean[:, go_on], log_bound[go_on]
        return structural


def _vanishing(counts: FloatArray) -> FloatArray:
    """For each gene, the fitted mean below which it counts as zero."""
    return np.maximum(_ZERO_MEAN, _RESOLUTION * counts.max(axis=0))
