"""The published mixture's three classes: in each, a group's values are normal with one mean, variance and correlation.

Among `n` such values, the mean square about their mean estimates ``within = variance * (1 - correlation)``, and their
mean has variance ``between / n``, where ``between = variance * (1 + (n - 1) * correlation)``. Arrays of parameters are
classes x groups, with the cases first.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ebayes._typing import FloatArray
from ebayes.stats._tails import distinct_values
from ebayes.stats.variance._groups import Moments

#: The sign that each class asks of the cases' variance minus the reference's.
_ORDER = np.array([1, 0, -1])
#: A class that shrinks to one gene has an unbounded likelihood. Its mean squares stop at this share of the typical one.
_FLOOR = 1e-6


@dataclass(frozen=True)
class ClassParameters:
    """The parameters of the three classes (rows) in the cases and in the reference (columns)."""

    mean: FloatArray
    variance: FloatArray
    correlation: FloatArray


class ExchangeableModel:
    """The log density and the M step, in units where the genes' means are centred and their variances about 1.

    The log density is linear in four terms for each group: 1, the group's mean, its square, and the sum of squares.
    Their coefficients depend on the number of observed values, so each such number has its own four columns.

    The parameter vector holds the mean, log variance and log(between / within) of each class and group. Every real
    vector is a valid model, as the extrapolation of EM needs.
    """

    def __init__(self, groups: tuple[Moments, Moments], n_samples: tuple[int, int]) -> None:
        self.n_samples = np.array(n_samples, dtype=float)
        self.origin = np.mean([group.mean.mean() for group in groups])
        self.unit = np.sqrt(np.mean([group.variance.mean() for group in groups]))
        sizes = [distinct_values(group.n) for group in groups]
        #: For each set of four columns: its number of values, and its group.
        self.size, self.group = np.concatenate(sizes), np.repeat([0, 1], [len(size) for size in sizes])
        self.in_group = np.eye(2)[self.group]
        self.terms = _hstack([self._terms(group, size) for group, size in zip(groups, sizes, strict=True)])

        # Every mean square's expectation is linear in (within, between) of the complete cases, then reference.
        share = self.size / self.n_samples[self.group]
        loadings = np.vstack([np.tile([1.0, 0.0], (len(share), 1)), np.column_stack([1 - share, share])])
        self.loadings = (np.tile(self.in_group, (2, 1))[:, :, None] * loadings[:, None]).reshape(-1, 4)
        self.variance_loadings = np.column_stack([1 - 1 / self.n_samples, 1 / self.n_samples])

    def _terms(self, group: Moments, sizes: FloatArray) -> Any:
        mean = (group.mean - self.origin) / self.unit
        terms = np.column_stack([np.ones(len(mean)), mean, mean**2, group.sum_squares / self.unit**2])
        if len(sizes) == 1:
            return terms
        from scipy.sparse import csr_array

        columns = 4 * sizes.searchsorted(group.n)[:, None] + np.arange(4)
        return csr_array((terms.ravel(), columns.ravel(), np.arange(0, terms.size + 1, 4)))

    def to_parameters(self, vector: FloatArray) -> ClassParameters:
        """The parameters in the data's units."""
        mean, components = self._unpack(vector)
        pairs = components.reshape(3, 2, 2)
        variance = np.sum(pairs * self.variance_loadings, axis=2)
        return ClassParameters(mean * self.unit + self.origin, variance * self.unit**2, 1 - pairs[..., 0] / variance)

    def _unpack(self, vector: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The means, and classes x (within, between, within, between), with variances out of order made equal."""
        mean, log_variance, log_ratio = vector.reshape(3, 3, 2)
        in_order = _ORDER * (log_variance[:, 0] - log_variance[:, 1]) > 0
        variance = np.exp(np.where(in_order[:, None], log_variance, log_variance.mean(axis=1, keepdims=True)))
        ratio = np.exp(log_ratio)
        within = variance * self.n_samples / (self.n_samples - 1 + ratio)
        return mean, np.stack([within, within * ratio], axis=2).reshape(3, 4)

    def log_density(self, vector: FloatArray) -> FloatArray:
        """Classes x genes, in the data's units."""
        mean, components = self._unpack(vector)
        expected, n, mean = components @ self.loadings.T, self.size, mean[:, self.group]
        within, between = expected[:, : len(n)], expected[:, len(n) :]
        precision = n / between
        constant = n * np.log(2 * np.pi * self.unit**2) + (n - 1) * np.log(within) + np.log(between)
        coefficients = np.stack([constant + precision * mean**2, -2 * precision * mean, precision, 1 / within], axis=2)
        return np.ascontiguousarray(coefficients.reshape(3, -1) / -2 @ self.terms.T)

    def start(self, membership: FloatArray) -> FloatArray:
        """The likeliest parameters for genes of known class, given as classes x genes."""
        vector = np.zeros(18)
        for _ in range(100):
            vector, previous = self.maximise(vector, membership), vector
            if np.abs(vector - previous).max() < 1e-9:
                break
        return vector

    def maximise(self, vector: FloatArray, posterior: FloatArray) -> FloatArray:
        """The M step: the best means for the present variances, then one scoring step for the variances."""
        mean, components = self._unpack(vector)
        n_genes, total, squares, sum_squares = (posterior @ self.terms).reshape(3, -1, 4).transpose(2, 0, 1)
        # A class without genes keeps its parameters.
        occupied = n_genes.sum(axis=1, keepdims=True) > 1e-12
        n_genes = np.where(occupied, n_genes, 1) + 1e-200
        precision = self.size / (components @ self.loadings[len(self.size) :].T)
        best_mean = (precision * total) @ self.in_group / ((precision * n_genes) @ self.in_group)
        mean = np.where(occupied, best_mean, mean)

        centre = mean[:, self.group]
        about_centre = self.size * (squares - 2 * centre * total + n_genes * centre**2)
        df = np.hstack([(self.size - 1) * n_genes, n_genes])
        mean_squares = np.maximum(np.hstack([sum_squares, about_centre]) / df, _FLOOR)
        pairs = np.where(occupied, self._score(components, mean_squares, df), components).reshape(3, 2, 2)
        variance = np.sum(pairs * self.variance_loadings, axis=2)
        return np.ravel([mean, np.log(variance), np.log(pairs[..., 1] / pairs[..., 0])])

    def _score(self, components: FloatArray, mean_squares: FloatArray, df: FloatArray) -> FloatArray:
        """A step of Fisher scoring under each class's order of the variances, halved until it is no worse.

        With no missing values and no order to enforce, it lands on the maximum.
        """
        expected = components @ self.loadings.T
        # Relative to the present components, so that the equations are well scaled however far those lie apart.
        relative = self.loadings * components[:, None] / expected[:, :, None]
        weighted = (relative * (df / df.sum(axis=1, keepdims=True))[:, :, None]).transpose(0, 2, 1)
        information = weighted @ relative + 1e-14 * np.eye(4)
        difference = (self.variance_loadings * [[1], [-1]]).ravel() * components
        sides = np.stack([np.vecdot(weighted, (mean_squares / expected - 1)[:, None]), difference], axis=2)
        step, to_equal = np.linalg.solve(information, sides).transpose(2, 0, 1)
        excess = np.vecdot(difference, 1 + step)
        step -= to_equal * np.where(_ORDER * excess > 0, 0, excess / np.vecdot(difference, to_equal))[:, None]

        def deviance(candidate: FloatArray) -> FloatArray:
            variances = np.maximum(candidate, 1e-100) @ self.loadings.T
            return np.where(
                candidate.min(axis=1) > 0, np.vecdot(df, np.log(variances) + mean_squares / variances), np.inf
            )

        to_beat = deviance(components) + 1e-12 * df.sum(axis=1)
        for _ in range(40):
            worse = ~(deviance(components * (1 + step)) <= to_beat)
            if not worse.any():
                break
            step[worse] /= 2
        return np.where(worse[:, None], components, components * (1 + step))


def _hstack(blocks: list[Any]) -> Any:
    if all(isinstance(block, np.ndarray) for block in blocks):
        return np.asfortranarray(np.hstack(blocks))
    from scipy import sparse

    return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
