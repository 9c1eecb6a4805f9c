"""Moderated t, F and log-odds (Smyth 2004), and the test against a threshold (McCarthy and Smyth 2009)."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

import numpy as np
from scipy import special

from ebayes._messages import check_choice, check_fraction
from ebayes._typing import FloatArray
from ebayes.stats._multiple import Adjustment, adjust_pvalues
from ebayes.stats._tails import f_tail, t_quantile, t_tail, t_two_sided
from ebayes.stats.linear._fit import LinearFit
from ebayes.stats.prior import SqueezedVariances

Alternative: TypeAlias = Literal["two-sided", "greater", "less"]


@dataclass(frozen=True)
class ModeratedT:
    """Moderated t-tests. Every array is genes x contrasts."""

    se: FloatArray = field(repr=False)
    ci_low: FloatArray = field(repr=False)
    ci_high: FloatArray = field(repr=False)
    t: FloatArray = field(repr=False)
    pval: FloatArray = field(repr=False)
    padj: FloatArray = field(repr=False)
    #: The log-odds B that the effect is not zero; NaN in a threshold test.
    lods: FloatArray = field(repr=False)
    #: The same test with each gene's own variance.
    t_ordinary: FloatArray = field(repr=False)
    pval_ordinary: FloatArray = field(repr=False)
    #: For each contrast, the prior variance of a non-zero effect relative to the gene's variance.
    effect_variance: FloatArray


@dataclass(frozen=True)
class ModeratedF:
    """The moderated F test of several contrasts at once. Arrays have a value for each gene."""

    f: FloatArray = field(repr=False)
    pval: FloatArray = field(repr=False)
    padj: FloatArray = field(repr=False)


def moderated_t_test(
    fit: LinearFit,
    squeezed: SqueezedVariances,
    *,
    alternative: Alternative = "two-sided",
    threshold: float = 0.0,
    proportion: float = 0.01,
    confidence: float = 0.95,
    adjust: Adjustment = "bh",
    adjust_globally: bool = False,
) -> ModeratedT:
    """Test each contrast of each gene against its posterior variance.

    Parameters
    ----------
    fit, squeezed
        From :func:`fit_linear` and :func:`squeeze_variances`.
    alternative
        The direction of the effects to find.
    threshold
        Test that the effect exceeds this size, and not only that it is not zero.
    proportion
        The share of genes that the log-odds assume to have an effect.
    confidence
        The level of the two-sided confidence interval.
    adjust, adjust_globally
        How to adjust p-values, and whether all contrasts form one family.

    Examples
    --------
    >>> from ebayes import stats
    >>> values = np.random.default_rng(0).normal(size=(6, 100))
    >>> fit = stats.fit_linear(values, stats.linear_model(np.ones((6, 1)), [1]))
    >>> moderated_t_test(fit, stats.squeeze_variances(fit.variance, fit.df)).t.shape
    (100, 1)
    """
    check_choice("alternative", alternative, get_args(Alternative))
    check_choice("adjust", adjust, get_args(Adjustment))
    check_fraction("proportion", proportion)
    check_fraction("confidence", confidence)
    if not 0 <= threshold < np.inf:
        msg = f"The smallest effect to test for is a size, so 0 or more, not {threshold}. `alternative` gives its sign."
        raise ValueError(msg)
    # Contrasts on axis 0 keep each one's genes together in memory.
    estimate, unscaled_se = np.ascontiguousarray(fit.estimate.T), np.ascontiguousarray(fit.unscaled_se.T)
    se = unscaled_se * np.sqrt(squeezed.variance)
    t, pval = _t_test(estimate, se, squeezed.df, alternative, threshold)
    own_sd = np.sqrt(np.where(fit.variance > 0, fit.variance, np.nan))
    t_ordinary, pval_ordinary = _t_test(estimate, unscaled_se * own_sd, fit.df, alternative, threshold)
    margin = se * t_quantile((1 - confidence) / 2, squeezed.df)

    padj, lods, effect_variance = np.empty(t.shape), np.full(t.shape, np.nan), np.full(len(t), np.nan)
    if adjust_globally:
        padj = adjust_pvalues(pval, adjust)
    limits = _effect_variance_limits(squeezed)
    for k in range(len(t)):
        if not adjust_globally:
            padj[k] = adjust_pvalues(pval[k], adjust)
        if threshold == 0:
            two_sided = pval[k] if alternative == "two-sided" else t_two_sided(t[k], squeezed.df)
            effect_variance[k] = _effect_variance(t[k], two_sided, unscaled_se[k], squeezed.df, proportion, limits)
            lods[k] = _log_odds(t[k], 1 + effect_variance[k] / unscaled_se[k] ** 2, squeezed, proportion)
    by_contrast = se, estimate - margin, estimate + margin, t, pval, padj, lods, t_ordinary, pval_ordinary
    return ModeratedT(*(array.T for array in by_contrast), effect_variance=effect_variance)  # type: ignore[misc]


def moderated_f_test(fit: LinearFit, squeezed: SqueezedVariances, *, adjust: Adjustment = "bh") -> ModeratedF:
    """Test the model's `joint` contrasts together. It is NaN for a gene that cannot estimate them all.

    The degrees of freedom are those of the t-test, so that F for one contrast gives the same p-value.

    Examples
    --------
    >>> from ebayes import stats
    >>> values = np.random.default_rng(0).normal(size=(6, 100))
    >>> model = stats.linear_model(np.repeat(np.eye(3), 2, axis=0), joint=[[-1, -1], [1, 0], [0, 1]])
    >>> fit = stats.fit_linear(values, model)
    >>> moderated_f_test(fit, stats.squeeze_variances(fit.variance, fit.df)).f.shape
    (100,)
    """
    check_choice("adjust", adjust, get_args(Adjustment))
    if fit.joint_mean_square is None:
        msg = "This fit has no joint test. Pass `joint` to `linear_model`."
        raise ValueError(msg)
    f = fit.joint_mean_square / squeezed.variance
    pval = f_tail(f, fit.joint_df, squeezed.df)
    return ModeratedF(f, pval, adjust_pvalues(pval, adjust))


def _t_test(
    estimate: FloatArray, se: FloatArray, df: FloatArray, alternative: Alternative, threshold: float
) -> tuple[FloatArray, FloatArray]:
    if alternative != "two-sided":
        sign = 1 if alternative == "greater" else -1
        t = (estimate - sign * threshold) / se
        return t, t_tail(sign * t, df)
    if threshold == 0:
        t = estimate / se
        return t, t_two_sided(t, df)
    size = np.abs(estimate)
    pval = t_tail((size - threshold) / se, df) + t_tail((size + threshold) / se, df)
    return np.sign(estimate) * np.maximum(size - threshold, 0) / se, np.minimum(pval, 1)


def _effect_variance_limits(squeezed: SqueezedVariances) -> FloatArray:
    """A typical gene's true effects are taken to have a standard deviation between 0.1 and 4."""
    variance = squeezed.prior_variance if squeezed.bulk_df > 0 else squeezed.variance
    variance = variance[~np.isnan(variance)]
    if not len(variance):
        return np.full(2, np.nan)
    return np.array([0.1, 4.0]) ** 2 / (variance[0] if np.ptp(variance) == 0 else np.median(variance))


def _effect_variance(
    t: FloatArray, pval: FloatArray, unscaled_se: FloatArray, df: FloatArray, proportion: float, limits: FloatArray
) -> float:
    """The v0 that makes the largest statistics match their expected order statistics under the mixture."""
    tested = np.flatnonzero(~np.isnan(pval))
    if not len(tested):
        return np.nan
    n_top, top_df = int(np.ceil(proportion * len(tested) / 2)), df[tested].max()
    share = max(n_top / len(tested), proportion)
    top = tested[np.argpartition(pval[tested], n_top - 1)[:n_top]]
    top = top[np.lexsort((-np.abs(t[top]), pval[top]))]
    # SciPy's t quantile is unreliable in the farthest tail, where the estimate is at its upper limit anyway.
    size = np.where(df[top] == top_df, np.abs(t[top]), -special.stdtrit(top_df, np.maximum(pval[top] / 2, 1e-150)))
    target = ((np.arange(n_top) + 0.5) / len(tested) - (1 - share) * pval[top]) / share
    inflated = target > pval[top]
    quantile = special.stdtrit(top_df, np.where(inflated, target, 0.5) / 2)
    return float(np.clip(inflated * unscaled_se[top] ** 2 * ((size / quantile) ** 2 - 1), *limits).mean())


def _log_odds(t: FloatArray, inflation: FloatArray, squeezed: SqueezedVariances, proportion: float) -> FloatArray:
    """B, where an effect multiplies the variance of the estimate by `inflation`."""
    squared, df = t * t, squeezed.df
    evidence = (df + 1) / 2 * np.log((squared + df) / (squared / inflation + df))
    if squeezed.bulk_df > 1e6:
        evidence = np.where(squeezed.prior_df > 1e6, squared * (1 - 1 / inflation) / 2, evidence)
    return special.logit(proportion) - np.log(inflation) / 2 + evidence
