"""How far factors lie along the tested term, from the way that genes' effects follow their loadings.

A factor that is confounded with the tested term adds `alpha` times its loading to the estimated effect of every gene,
whereas true effects stand off that line. So a robust regression across genes finds `alpha` (Wang, Zhao, Hastie and Owen
2017). Effects and loadings are given in units of their standard errors, with genes on the last axis.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ebayes._typing import FloatArray
from ebayes.stats.factors._choice import WORTHWHILE_STEP, last_worthwhile_step

#: The share of unaffected genes that lie beyond the reach of the regression's weights.
_REJECTED = 1e-5
_TOLERANCE = 1e-3
_MAX_STEPS = 100
#: The share by which confounding that is left in place may raise the variance of an effect.
_TOLERATED_EXCESS = 0.02
#: The probability that chance alone passes for confounding, for one factor.
_CHANCE = 1e-5
#: Large effects in a third of the genes raise the robust variance around the line by about this factor.
_MINORITY_SPREAD = 2.5


@dataclass(frozen=True)
class EffectsOnLoadings:
    """The robust regression of genes' effects on their loadings."""

    #: Factors x factors and factors x effects: weighted means over genes of products with the loadings.
    moment: FloatArray
    cross_moment: FloatArray
    #: The robust variance of the effects around the line.
    variance: float
    #: Each gene's weight, from 1 on the line to 0 far from it.
    weights: FloatArray

    def remaining_variance(self) -> FloatArray:
        """The generalised variance of the effects after the first 0, 1, 2, ... factors, relative to that after none."""
        n_factors, n_effects = self.cross_moment.shape
        ridge = 1e-12 * np.trace(self.moment) * np.eye(n_factors)
        explained = np.linalg.solve(np.linalg.cholesky(self.moment + ridge), self.cross_moment)
        later = [explained[q:].T @ explained[q:] for q in range(n_factors + 1)]
        log_volume = np.linalg.slogdet(self.variance * np.eye(n_effects) + later)[1]
        return np.exp(log_volume - log_volume[0])

    def n_confounded(self) -> int:
        """The number of factors up to the last that explains a worthwhile share of the effects, beyond chance."""
        n_effects = self.cross_moment.shape[1]
        by_chance = 2 * special.chdtri(n_effects, _CHANCE) / len(self.weights)
        return last_worthwhile_step(self.remaining_variance(), max(WORTHWHILE_STEP, by_chance))

    def swamped(self) -> bool:
        """Whether true effects are so large and common that they, and not confounding, set the weakest factor's slope.

        True effects follow the loadings a little, as both reflect how genes are regulated. Between tissues, say, that
        little is enough to pass a weak factor off as the cause of the differences.
        """
        alpha, (_, _, signal) = self.alpha(), self._spectrum()
        noise = 1 + np.sum(alpha**2) / alpha.shape[1]
        return bool(self.variance - _MINORITY_SPREAD * noise > 2 * signal.min())

    def alpha(self) -> FloatArray:
        """Factors x effects: each factor's part along the tested term, for a residual part of length 1.

        The loadings' own noise flattens the line, which would leave some confounding in place. Undoing all of that
        costs power, so the slope is steepened only until what is left no longer matters.
        """
        axes, strength, signal = self._spectrum()
        cross = axes.T @ self.cross_moment
        flat, steep = cross / strength, cross / signal
        excess = np.sum(signal * (steep - flat) ** 2)
        tolerated = _TOLERATED_EXCESS * (cross.shape[1] + np.sum(steep**2))
        return axes @ (steep - (steep - flat) * np.sqrt(tolerated / max(excess, tolerated)))

    def tilt(self) -> FloatArray:
        """Factors x effects: how far a factor moves, for a unit of covariance of a residual with the effects.

        The effects are a further measurement of a confounded factor's loadings, with the share `alpha`.
        """
        (axes, _, signal), alpha = self._spectrum(), self.alpha()
        return axes @ (axes.T @ np.linalg.solve(np.eye(len(alpha)) + alpha @ alpha.T, alpha) / signal)

    def _spectrum(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The axes of the loadings, their mean square along each, and what is left of that without the noise of 1."""
        strength, axes = np.linalg.eigh(self.moment)
        strength = np.maximum(strength, 1e-12)[:, None]
        # A factor that hardly exceeds the noise would otherwise get an unbounded correction.
        return axes, strength, np.maximum(strength - 1, strength / 2)


def regress_effects(effects: FloatArray, loadings: FloatArray) -> EffectsOnLoadings:
    """Regress with Tukey's bisquare, which gives a gene that is far from the line no say at all."""
    n_effects, n_genes = effects.shape
    median, reach = special.chdtri(n_effects, [0.5, _REJECTED])
    weights, slope = np.ones(n_genes), np.full((len(loadings), n_effects), np.inf)
    for _ in range(_MAX_STEPS):
        weighted = loadings * (weights / weights.sum())
        moment, cross_moment = weighted @ loadings.T, weighted @ effects.T
        previous, slope = slope, np.linalg.lstsq(moment, cross_moment)[0]
        distance = np.sum((effects - slope.T @ loadings) ** 2, axis=0)
        variance = max(np.partition(distance, n_genes // 2)[n_genes // 2] / median, 1e-12)
        if np.linalg.norm(slope - previous) < _TOLERANCE:
            break
        # Many true effects widen the spread around the line. Weights as narrow as the noise alone still shut them out.
        noise = np.clip(1 + np.sum(slope**2) / n_effects, variance / 4, variance)
        weights = np.maximum(1 - distance / (reach * noise), 0) ** 2
    return EffectsOnLoadings(moment, cross_moment, variance, weights)
