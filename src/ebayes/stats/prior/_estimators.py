"""Estimates of d0 and s0² in the model s² / s0² ~ F(d, d0).

Each takes all the genes, with a mask of those that have a say, and gives a prior variance for all.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ebayes._typing import BoolArray, FloatArray
from ebayes.stats._smooth import adaptive_span, lowess, natural_spline_basis
from ebayes.stats._tails import distinct_values

#: Outside this range a prior df cannot be told from none, or from infinity.
DF_RANGE = (0.01, 2e5)


@dataclass(frozen=True)
class Prior:
    """d0, and s0² for each gene; with a d0 for each gene where outliers have their own."""

    df: float
    variance: FloatArray
    gene_df: FloatArray | None = None


def log_bias(df: FloatArray | float) -> FloatArray:
    """How far the log of a variance on `df` degrees of freedom falls short, on average, of the log of the truth."""
    finite = np.minimum(df, 1e300) / 2
    return np.log(finite) - special.digamma(finite)


def fit_by_moments(variance: FloatArray, df: FloatArray, x: FloatArray | None, used: BoolArray) -> Prior:
    """Match the mean and variance of the log variances (Smyth 2004; with a trend, Law et al. 2014)."""
    floored = np.maximum(variance[used], 1e-5 * np.median(variance[used]))
    bias, sampling_variance = _log_moments(df[used])
    z = np.log(floored) + bias
    centre, n_coefficients = _spline_trend(z, x, used)
    excess = np.sum((z - centre[used]) ** 2) / (len(z) - n_coefficients) - sampling_variance.mean()
    if excess <= 0:
        return Prior(np.inf, np.full(len(df), floored.mean()) if x is None else np.exp(centre))
    prior_df = 2 * _inverse_trigamma(excess)
    return Prior(prior_df, np.exp(centre - log_bias(prior_df)))


def fit_by_likelihood(
    variance: FloatArray, df: FloatArray, x: FloatArray | None, used: BoolArray, say: FloatArray | None = None
) -> Prior:
    """Take s0² from a precision-weighted mean of the log variances, and d0 from the likelihood. For unequal df."""
    say = np.ones(np.count_nonzero(used)) if say is None else say
    floored = np.maximum(variance[used], 1e-12 * np.median(variance[used]))
    bias, sampling_variance = _log_moments(df[used])
    z, precision = np.log(floored) + bias, say / sampling_variance
    if x is None:
        centre = np.full(len(df), np.average(z, weights=precision))
    else:
        weights = np.clip(precision / np.quantile(precision, 0.75), 1e-8, 1e2)
        centre = extend_trend(lowess(x[used], z, weights=weights, span=adaptive_span(len(z), 500), n_passes=1), x, used)
    prior_df = _likeliest_df(floored / np.exp(centre[used]), df[used], say)
    return Prior(prior_df, np.exp(centre - log_bias(prior_df)))


def extend_trend(fitted: FloatArray, x: FloatArray, used: BoolArray) -> FloatArray:
    """A trend fitted to the genes in use, interpolated to the others."""
    extended = np.empty(len(x))
    extended[used] = fitted
    if not used.all():
        order = np.argsort(x[used])
        extended[~used] = np.interp(x[~used], x[used][order], fitted[order])
    return extended


def _log_moments(df: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The bias and the variance of each gene's log variance."""
    distinct = distinct_values(df)
    which = distinct.searchsorted(df)
    return log_bias(distinct)[which], special.polygamma(1, distinct / 2)[which]


def _spline_trend(z: FloatArray, x: FloatArray | None, used: BoolArray) -> tuple[FloatArray, int]:
    """The least-squares natural spline of `z` at every gene, and its number of coefficients."""
    if x is None or np.ptp(x[used]) == 0:
        return np.full(len(used), z.mean()), 1
    ascending = np.sort(x[used])
    n_knots = min(3 + (len(z) >= 30), 1 + int(np.count_nonzero(np.diff(ascending))))
    knots = np.unique(np.quantile(ascending, np.linspace(0, 1, n_knots)))
    basis = natural_spline_basis(x, knots)
    return basis @ np.linalg.lstsq(basis[used], z)[0], len(knots)


def _inverse_trigamma(value: float) -> float:
    if not 1e-6 <= value <= 1e7:
        return 1 / value if value < 1 else value**-0.5
    # The reciprocal of trigamma is nearly linear, so Newton's method on it converges from this start.
    root, step = 0.5 + 1 / value, np.inf
    while abs(step) > 1e-10 * root:
        trigamma = special.zeta(2, root)
        step = trigamma * (1 - trigamma / value) / (-2 * special.zeta(3, root))
        root += step
    return float(root)


def _likeliest_df(relative_variance: FloatArray, df: FloatArray, say: FloatArray) -> float:
    """The root of the score for d0. A root is found to full precision where a flat maximum is not."""
    from scipy.optimize import brentq

    half_df = df / 2
    distinct = distinct_values(half_df)
    n_genes = np.bincount(distinct.searchsorted(half_df), weights=say)
    half_squares = half_df * relative_variance

    def score(log_df: float) -> float:
        shape = np.exp(log_df) / 2
        digamma, trigamma = special.digamma(shape), special.zeta(2, shape)
        ratio = half_squares * np.exp(-digamma)
        shared = n_genes @ (special.digamma(distinct + shape) - digamma - distinct * trigamma)
        return shape**2 * (shared + say @ ((half_df + shape) * trigamma * ratio / (1 + ratio) - np.log1p(ratio)))

    # Walk out from a typical value, so that the nearest maximum is bracketed in a few steps.
    near = np.log(4.0)
    direction = 1 if score(near) > 0 else -1
    while np.log(DF_RANGE[0]) < (far := near + direction) < np.log(DF_RANGE[1]):
        if direction * score(far) <= 0:
            return float(np.exp(brentq(score, near, far, xtol=1e-12)))
        near = far
    return np.inf if direction > 0 else DF_RANGE[0]
