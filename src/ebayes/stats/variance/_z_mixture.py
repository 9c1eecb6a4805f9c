"""A mixture on z-scores: a null with a fitted centre and scale, and a ladder of changed components on each side."""

from dataclasses import dataclass, field

import numpy as np

from ebayes._typing import FloatArray, IntArray
from ebayes.stats._mixture import fit_mixture, mixture_posterior
from ebayes.stats.variance._classes import EQUAL, HIGHER, LOWER

#: The nearest changed component lies this many null standard deviations away, so that it cannot take over the null.
_GAP = 2.5
#: Each rung of the ladder lies this many times further out. Far rungs widen, to leave no hole between them.
_RUNG_RATIO, _RUNG_WIDTH = 1.4, 0.15
_NULL_PSEUDO_COUNT, _RUNG_PSEUDO_COUNT = 10.0, 0.01
_BIN_WIDTH = 0.1


@dataclass(frozen=True)
class ZMixture:
    """Normal components on the z scale. The first is the null."""

    means: FloatArray = field(repr=False)
    scales: FloatArray = field(repr=False)
    weights: FloatArray = field(repr=False)
    #: The class that each component belongs to.
    classes: IntArray = field(repr=False)
    n_iter: int
    converged: bool

    @property
    def proportions(self) -> FloatArray:
        """The share of genes in each class."""
        return np.bincount(self.classes, weights=self.weights)

    def posterior(self, z: FloatArray) -> FloatArray:
        """Genes x classes."""
        by_component, _ = mixture_posterior(log_normal(z, self.means, self.scales), self.weights)
        return np.minimum(np.eye(3)[self.classes].T @ by_component, 1).T


def fit_z_mixture(z: FloatArray, *, tol: float, max_iter: int) -> ZMixture:
    """Fit the mixture with a free null (of scale 1 or more), which then stands for the typical gene."""
    centre = float(np.median(z))
    rungs = _ladder(_GAP, np.abs(z - centre).max())
    return _fit(z, np.concatenate([[0], rungs, -rungs]), centre, tol, max_iter)


def fit_shifted_z_mixture(z: FloatArray, typical: float, *, tol: float, max_iter: int) -> ZMixture:
    """Fit the mixture when the typical gene has changed: the null is standard normal, and the rungs reach `typical`."""
    reach = np.abs(z).max()
    along, against = _ladder(min(abs(typical), _GAP), reach), _ladder(_GAP, reach)
    return _fit(z, np.sign(typical) * np.concatenate([[0], along, -against]), None, tol, max_iter)


def log_normal(z: FloatArray, means: FloatArray, scales: FloatArray) -> FloatArray:
    """Components x points: normal log densities."""
    standard = (z - means[:, None]) / (np.sqrt(2) * scales[:, None])
    return -np.log(np.sqrt(2 * np.pi) * scales)[:, None] - standard * standard


def _ladder(first: float, reach: float) -> FloatArray:
    """Distances from the null, in its standard deviations. Rungs closer than 1 could not be told apart."""
    rungs = [first]
    while len(rungs) < 2 or rungs[-1] * np.sqrt(_RUNG_RATIO) < reach:
        rungs.append(max(rungs[-1] * _RUNG_RATIO, rungs[-1] + 1))
    return np.array(rungs)


def _fit(z: FloatArray, distances: FloatArray, start_centre: float | None, tol: float, max_iter: int) -> ZMixture:
    """EM on the histogram of `z`, whose cost does not grow with the genes. Without a start, the null stays standard."""
    model = _Histogram(z, distances, free_null=start_centre is not None)
    weights = np.where(distances == 0, 0.9, 0.1 / (len(distances) - 1))
    start = np.concatenate([[start_centre or 0.0, 1.0], np.sqrt(weights)])
    fit = fit_mixture(model.objective, model.maximise, start, np.ones(1), tol=tol, max_iter=max_iter)
    classes = np.select([distances > 0, distances < 0], [HIGHER, LOWER], EQUAL)
    return ZMixture(*model.components(fit.parameters), classes, fit.n_iter, fit.converged)


class _Histogram:
    """The mixture on binned z-scores. Bins have frequencies, so the EM loop is given it as a single observation.

    Its parameters are the null's centre and scale, then the roots of the weights, so that no step makes one negative.
    """

    def __init__(self, z: FloatArray, distances: FloatArray, *, free_null: bool) -> None:
        self.points, self.frequencies = _binned(z)
        self.powers = self.points[:, None] ** np.arange(3)
        self.distances, self.free_null = distances, free_null
        self.widths = np.maximum(1, _RUNG_WIDTH * np.abs(distances))
        self.pseudo_counts = np.where(distances == 0, _NULL_PSEUDO_COUNT, _RUNG_PSEUDO_COUNT)

    def components(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Their means, scales and weights."""
        centre, scale, weights = parameters[0], max(parameters[1], 1), parameters[2:] ** 2
        return centre + scale * self.distances, scale * self.widths, weights / weights.sum()

    def objective(self, parameters: FloatArray) -> FloatArray:
        """The E step: the penalised log-likelihood. It leaves each component's sums of 1, z and z² for the M step."""
        means, scales, weights = self.components(parameters)
        joint = np.exp(log_normal(self.points, means, scales)) * weights[:, None]
        density = joint.sum(axis=0) + 1e-300
        self.sums = (joint * (self.frequencies / density)) @ self.powers
        return np.array([[self.frequencies @ np.log(density) + self.pseudo_counts @ np.log(weights)]])

    def maximise(self, parameters: FloatArray, _: FloatArray) -> FloatArray:
        """The M step: the best centre for the present scale, the best scale for that centre, and the weights."""
        centre, scale, counts = parameters[0], max(parameters[1], 1), self.sums[:, 0] + self.pseudo_counts
        if self.free_null:
            n_genes, (n, total, squares) = self.sums[:, 0].sum(), self.sums.T / self.widths**2
            centre = (total.sum() - scale * (n @ self.distances)) / n.sum()
            linear = self.distances @ (total - n * centre)
            quadratic = max(np.sum(squares - centre * (2 * total - n * centre)), 0)
            scale = max((np.sqrt(linear**2 + 4 * n_genes * quadratic) - linear) / (2 * n_genes), 1)
        return np.concatenate([[centre, scale], np.sqrt(counts / counts.sum())])


def _binned(z: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Grid points and their frequencies. A gene is split between its two neighbours, so no bin edge matters."""
    position = z / _BIN_WIDTH
    below = np.floor(position)
    index, upper_share = (below - below.min()).astype(np.intp), position - below
    frequencies = np.bincount(np.concatenate([index, index + 1]), np.concatenate([1 - upper_share, upper_share]))
    occupied = np.flatnonzero(frequencies)
    return (occupied + below.min()) * _BIN_WIDTH, frequencies[occupied]
