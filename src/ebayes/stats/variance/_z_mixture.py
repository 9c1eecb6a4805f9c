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
    points, frequencies = _binned(z)
    powers = points[:, None] ** np.arange(3)
    widths = np.maximum(1, _RUNG_WIDTH * np.abs(distances))

    def components(null: FloatArray) -> tuple[FloatArray, FloatArray]:
        centre, scale = null[0], max(null[1], 1)
        return centre + scale * distances, scale * widths

    def maximise(null: FloatArray, counts: FloatArray) -> FloatArray:
        """The best centre for the present scale, then the best scale for that centre."""
        if start_centre is None:
            return null
        n, total, squares = (counts @ powers).T / widths**2
        centre = (total.sum() - max(null[1], 1) * (n @ distances)) / n.sum()
        linear, quadratic = distances @ (total - n * centre), np.sum(squares - centre * (2 * total - n * centre))
        scale = (np.sqrt(linear**2 + 4 * len(z) * max(quadratic, 0)) - linear) / (2 * len(z))
        return np.array([centre, max(scale, 1)])

    fit = fit_mixture(
        lambda null: log_normal(points, *components(null)),
        maximise,
        np.array([start_centre or 0.0, 1.0]),
        np.where(distances == 0, 0.9, 0.1 / (len(distances) - 1)),
        pseudo_counts=np.where(distances == 0, _NULL_PSEUDO_COUNT, _RUNG_PSEUDO_COUNT),
        frequencies=frequencies,
        tol=tol,
        max_iter=max_iter,
    )
    classes = np.select([distances > 0, distances < 0], [HIGHER, LOWER], EQUAL)
    return ZMixture(*components(fit.parameters), fit.proportions, classes, fit.n_iter, fit.converged)


def _binned(z: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Grid points and their frequencies. A gene is split between its two neighbours, so no bin edge matters."""
    position = z / _BIN_WIDTH
    below = np.floor(position)
    index, upper_share = (below - below.min()).astype(np.intp), position - below
    frequencies = np.bincount(np.concatenate([index, index + 1]), np.concatenate([1 - upper_share, upper_share]))
    occupied = np.flatnonzero(frequencies)
    return (occupied + below.min()) * _BIN_WIDTH, frequencies[occupied]
