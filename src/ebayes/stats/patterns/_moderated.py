"""The evidence of the default family: a linear model's differences between conditions, with the variance unknown."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ebayes._typing import BoolArray, FloatArray, IntArray
from ebayes.stats._expression import Expression
from ebayes.stats.linear._design import indicators
from ebayes.stats.linear._fit import LinearFit
from ebayes.stats.linear._solver import inverse_root, multiply
from ebayes.stats.patterns._empirical_null import MIN_VARIANCE_RATIO, as_matrix, fit_empirical_null
from ebayes.stats.patterns._evidence import Parameters
from ebayes.stats.patterns._multivariate_t import ModeratedDensities
from ebayes.stats.patterns._partitions import PatternSet
from ebayes.stats.prior import squeeze_variances

#: More prior degrees of freedom than this are as good as infinitely many, and cost digits.
_MAX_PRIOR_DF = 1000.0
_TREND_KNOTS = 101


@dataclass(frozen=True)
class ModeratedEvidence:
    """Each gene's differences between all pairs of conditions, their variances, and its residual variance."""

    fit: LinearFit = field(repr=False)
    #: Conditions x genes (or x 1): the numbers of values, by which the conditions' means average to the gene's.
    sizes: FloatArray = field(repr=False)
    shared: Mapping[str, FloatArray]
    #: The variance prior of all genes together.
    prior: Parameters
    #: The share of the prior's degrees of freedom that each gene gets: below 1 for outliers under a robust fit.
    prior_df_share: FloatArray = field(repr=False)
    #: Whether the null is as wide as the data show, or as theory says.
    widened: bool = True
    name = "moderated"
    regularised = True

    @classmethod
    def of(cls, fit: LinearFit, sizes: FloatArray, *, trend: bool, **prior_options: Any) -> ModeratedEvidence:
        """Estimate the variance prior, and then the null and the size of effects. Options go to `squeeze_variances`."""
        squeezed = squeeze_variances(fit.variance, fit.df, trend=fit.mean if trend else None, **prior_options)
        if not squeezed.bulk_df > 0:
            msg = "Too few genes vary within conditions to fit a variance prior. Add replicates, or pass more genes."
            raise ValueError(msg)
        if np.isnan(fit.estimate).any(axis=1).all():
            msg = "No gene has values that compare all the conditions. Leave the emptiest ones out with `groups`."
            raise ValueError(msg)
        variance = fit.unscaled_se.T**2
        squared_t = fit.estimate.T**2 / (variance * squeezed.variance)
        shared = dict(vars(fit_empirical_null(squared_t, squeezed.df, variance, len(sizes))))
        prior_df, prior_variance = min(squeezed.bulk_df, _MAX_PRIOR_DF), np.median(squeezed.prior_variance)
        if trend:
            order = np.argsort(fit.mean)
            knots = np.quantile(fit.mean, (1 - np.cos(np.linspace(0, np.pi, _TREND_KNOTS))) / 2)
            shared["trend"] = np.array([knots, np.interp(knots, fit.mean[order], squeezed.prior_variance[order])])
            shared["trend"][1] /= prior_variance
        share = np.minimum(squeezed.prior_df / prior_df, 1)
        return cls(fit, sizes, shared, {"prior_df": prior_df, "prior_variance": prior_variance}, share)

    @classmethod
    def under(
        cls, fit: LinearFit, sizes: FloatArray, shared: Mapping[str, FloatArray], prior: Parameters
    ) -> ModeratedEvidence:
        """Genes that had no say in the prior."""
        return cls(fit, sizes, shared, prior, np.ones(len(fit.mean)))

    @property
    def level(self) -> FloatArray:
        return self.fit.mean

    @property
    def variance(self) -> FloatArray:
        return self.fit.variance

    @property
    def df(self) -> FloatArray:
        return self.fit.df

    @property
    def comparable(self) -> BoolArray:
        return ~np.isnan(self.fit.estimate.T)

    @cached_property
    def _trend(self) -> FloatArray:
        return np.interp(self.level, *self.shared["trend"]) if "trend" in self.shared else np.ones(len(self.level))

    def theoretical(self) -> ModeratedEvidence:
        return replace(self, widened=False)

    def hidden_in_null(self, patterns: PatternSet) -> FloatArray:
        """Each pattern's density over the null's, for a typical gene whose means coincide (Efron's zero assumption).

        Normal effects are often near zero. Where the real ones are not, the fit explains null genes with them, and
        would overstate the share that differ.
        """
        se, one = np.sqrt(_pair_sums(self.shared["mean_variance"])).T, np.ones(1)
        flat = replace(self, fit=LinearFit(0 * se, se, one, one, one), prior_df_share=one, sizes=self.sizes[:, :1])
        log_density = flat.densities(patterns, slice(None)).log_density(self.prior)[:, 0]
        return np.exp(log_density - log_density[patterns.null])

    def start(self, genes: IntArray) -> Parameters:
        if len(genes) == len(self.level):
            return self.prior
        relative = np.nan_to_num(self.variance / self._trend, nan=self.prior["prior_variance"])
        ratio = (relative[genes].mean() + 1e-3 * relative.mean()) / relative.mean()
        return {"prior_df": min(self.prior["prior_df"], 20), "prior_variance": self.prior["prior_variance"] * ratio}

    def moved(self, start: Parameters, step: FloatArray) -> Parameters:
        # On the scale of the prior's coefficient of variation, equal variances are an ordinary point, not infinity.
        spread = np.sqrt(max(2 / start["prior_df"] - 2 / _MAX_PRIOR_DF, 0)) + step[0] / 2
        prior_df = 2 / (spread**2 + 2 / _MAX_PRIOR_DF)
        return {"prior_df": prior_df, "prior_variance": start["prior_variance"] * np.exp(step[1])}

    def densities(self, patterns: PatternSet, genes: slice) -> ModeratedDensities:
        size, se = patterns.n_conditions, self.fit.unscaled_se[genes].T
        variance = (se[:, :1] if np.all(se == se[:, :1]) else se) ** 2
        inflation, typical = self.shared["inflation"], self.shared["mean_variance"]
        # Weights and missing values make a gene noisier than is typical. Its effects are taken to be larger in step.
        ratio = variance / _pair_sums(typical)
        relative = np.nansum(ratio, axis=0) / np.maximum(np.sum(~np.isnan(ratio), axis=0), 1)
        relative[relative == 0] = 1
        variance = variance / relative
        if self.widened:
            # A common factor and each condition's excess keep the matrix positive definite.
            variance = inflation.min() * variance + _pair_sums((inflation - inflation.min()) * typical)
        precision, score, squares, rank = _information(
            as_matrix(self.fit.estimate[genes].T / np.sqrt(relative), size, sign=-1), as_matrix(variance, size)
        )
        # If a small block's effects could be as small as its noise, any noisy sample would make all genes differ.
        least = (MIN_VARIANCE_RATIO - 1) / (patterns.partitions.members @ (1 / (inflation * typical)))
        return ModeratedDensities(
            patterns,
            effect_sd=np.sqrt(np.maximum(self.shared["effect_variance"], least)),
            precision=precision,
            score=score,
            between=squares,
            between_df=rank,
            within=np.nan_to_num(self.variance[genes]) * self.fit.df[genes],
            within_df=self.fit.df[genes],
            trend=self._trend[genes],
            prior_df_share=self.prior_df_share[genes],
            level=self.level[genes],
            unit=np.sqrt(relative),
            sizes=self.sizes if self.sizes.shape[1] == 1 else self.sizes[:, genes],
        )


def pair_contrasts(conditions: FloatArray) -> FloatArray:
    """Columns x pairs: first minus second, from each condition's mean as a contrast (columns x conditions).

    Examples
    --------
    >>> pair_contrasts(np.eye(3)).T.tolist()
    [[1.0, -1.0, 0.0], [1.0, 0.0, -1.0], [0.0, 1.0, -1.0]]
    """
    first, second = np.triu_indices(conditions.shape[1], 1)
    return conditions[:, first] - conditions[:, second]


def condition_sizes(expression: Expression, conditions: IntArray) -> FloatArray:
    """Genes x conditions: the numbers of values."""
    members = indicators(conditions)
    return expression.map_genes(lambda block: ~np.isnan(block.values.T) @ members)


def _pair_sums(of_conditions: FloatArray) -> FloatArray:
    first, second = np.triu_indices(len(of_conditions), 1)
    return (of_conditions[first] + of_conditions[second])[:, None]


def _information(difference: FloatArray, variance: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """The precision P of the conditions' means m, P m, m' P m and the rank of P, from matrices over pairs.

    Each condition is measured from the first that it can be compared with. P then knows nothing of the gene's level,
    nor of any condition without values.
    """
    size, eye = len(variance), np.eye(len(variance))[..., None]
    anchor = np.isnan(variance).argmin(axis=1)[:, None]
    measured = anchor[:, 0] != np.arange(size)[:, None]
    contrasts = eye - (anchor == np.arange(size)[:, None])
    to_anchor = np.take_along_axis(variance, anchor, axis=1)
    unit = to_anchor.max(axis=(0, 1)) + ~measured.any(axis=0)
    covariance = np.nan_to_num(to_anchor + to_anchor.swapaxes(0, 1) - variance) / (2 * unit) + eye * ~measured
    root = inverse_root(covariance, np.ones(len(unit)))[0] / np.sqrt(unit)
    whitener = np.einsum("ijg,jkg->ikg", root, contrasts)
    z = multiply(root, np.take_along_axis(difference, anchor, axis=1)[:, 0])
    precision = np.einsum("ijg,ikg->jkg", whitener, whitener)
    return precision, multiply(whitener.swapaxes(0, 1), z), np.sum(z * z, axis=0), measured.sum(axis=0)
