"""Remove the dye bias from the log ratios of two-colour arrays (Yang et al. 2002; Smyth and Speed 2003)."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from ebayes._messages import check_choice
from ebayes._typing import BoolArray, FloatArray, IntArray
from ebayes.stats._multiple import median_observed, weighted_median
from ebayes.stats._smooth import check_span, lowess_rows

WithinMethod: TypeAlias = Literal["median", "loess", "print_tip_loess"]

#: A curve needs this many usable spots in each local line, and a tip's curve this share of the tip's spots.
_MIN_SPOTS_IN_WINDOW = 6
_MIN_USABLE_SHARE = 0.25
#: How far, in log2 units, a curve may stray beyond what its usable spots support.
_MAX_EXTRAPOLATION = 1.0
#: With this share of spots usable, the curve is trusted at those spots, as any lowess is.
_AMPLE_SHARE = 0.75
#: Spots of no weight get this one, which places them on the curve without moving it.
_LEAST_WEIGHT = 1e-5


@dataclass(frozen=True)
class DyeBias:
    """What to subtract from one array's log ratios."""

    #: For each spot; NaN where the spot is missing, or the array has no usable spot.
    bias: FloatArray = field(repr=False)
    #: The tips that could not support a curve of their own, and got the array's.
    fallback_tips: IntArray
    #: The array had too few usable spots for a curve, and got its median.
    fallback_to_median: bool = False


def log_ratios(red: FloatArray, green: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The log2 ratio M of red to green and their mean log2 intensity A, both missing unless both are positive."""
    with np.errstate(divide="ignore", invalid="ignore"):
        log_red, log_green = np.log2(red), np.log2(green)
        m, a = log_red - log_green, np.add(log_red, log_green, out=log_red)
    a *= 0.5
    lacking = ~np.isfinite(m)
    m[lacking] = a[lacking] = np.nan
    return m, a


def dye_bias(
    m: ArrayLike,
    a: ArrayLike,
    *,
    method: WithinMethod = "loess",
    tips: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    span: float = 0.3,
) -> DyeBias:
    """Estimate the dye bias of one two-colour array, on the assumption that most spots do not differ.

    A spot is usable if it is observed and has a positive weight. A tip gets the array's curve if under a quarter of its
    spots are usable, if a local line would rest on fewer than 6, or if its curve strays over 1 log2 unit beyond what
    they support. (Where three quarters are usable, only straying at the others counts.)
    An array's curve that strays so is held level beyond its usable spots.

    Parameters
    ----------
    m, a
        Each spot's log2 ratio and mean log2 intensity. NaN is missing.
    method
        The median of M, a lowess curve of M on A, or such a curve for each print tip.
    tips
        Each spot's print tip, as a code from 0.
    weights
        Each spot's weight. Spots of weight 0 have no say, but are corrected.
    span
        The share of spots in each local line.

    Examples
    --------
    >>> a = np.linspace(6, 14, 100)
    >>> dye_bias(0.1 * a, a).bias[[0, -1]].round(6).tolist()
    [0.6, 1.4]
    """
    check_choice("method", method, get_args(WithinMethod))
    check_span(span)
    m, a = np.asarray(m, dtype=float), np.asarray(a, dtype=float)
    if method != "median":
        m = np.where(np.isnan(a), np.nan, m)
    prior = None if weights is None else np.fmax(np.asarray(weights, dtype=float), 0)
    usable = ~np.isnan(m) if prior is None else ~np.isnan(m) & (prior > 0)
    no_tips = np.zeros(0, dtype=int)
    if method == "median" or span * np.count_nonzero(usable) < _MIN_SPOTS_IN_WINDOW:
        if prior is None:
            median = median_observed(m)
        else:
            median = weighted_median(m[usable], prior[usable]) if usable.any() else np.nan
        return DyeBias(0 * m + median, no_tips, fallback_to_median=method != "median")
    if method == "loess":
        return DyeBias(_array_curve(m, a, prior, usable, span), no_tips)
    if tips is None:
        msg = "Print-tip loess needs each spot's tip. Pass `tips`, or use `method='loess'`."
        raise ValueError(msg)
    codes = np.asarray(tips)
    bias, failed = _tip_curves(m, a, prior, usable, codes, span)
    if len(failed):
        bias = np.where(np.isin(codes, failed), _array_curve(m, a, prior, usable, span), bias)
    return DyeBias(bias, failed)


def _array_curve(m: FloatArray, a: FloatArray, prior: FloatArray | None, usable: BoolArray, span: float) -> FloatArray:
    spots = np.flatnonzero(~np.isnan(m))
    spots = spots[np.argsort(a[spots])][None]
    curve = _smooth(a[spots], m[spots], None if prior is None else prior[spots], span)
    low, high = _supported_range(curve, m[spots], usable[spots])
    if _strays(curve, low, high, usable[spots], usable.mean(keepdims=True))[0]:
        kept = usable[spots]
        curve = np.clip(np.interp(a[spots], a[spots][kept], curve[kept]), low, high)
    bias = np.full(len(m), np.nan)
    bias[spots] = curve
    return bias


def _tip_curves(
    m: FloatArray, a: FloatArray, prior: FloatArray | None, usable: BoolArray, tips: IntArray, span: float
) -> tuple[FloatArray, IntArray]:
    """Each spot's value on its tip's curve, and the tips whose curves are not to be trusted."""
    sizes = np.bincount(tips)
    n_usable = np.bincount(tips, weights=usable)
    trusted = (span * n_usable >= _MIN_SPOTS_IN_WINDOW) & (n_usable >= _MIN_USABLE_SHARE * sizes)
    # The last entry is a missing spot, which pads the tips to one length.
    m, a, usable = np.append(m, np.nan), np.append(a, np.nan), np.append(usable, False)
    bias = np.full(len(m), np.nan)
    if trusted.any():
        spots = _spots_by_tip(tips, sizes, trusted)
        spots = np.take_along_axis(spots, np.argsort(np.where(np.isnan(m), np.inf, a)[spots], axis=1), axis=1)
        bias[spots] = curves = _smooth(a[spots], m[spots], None if prior is None else np.append(prior, 0)[spots], span)
        low, high = _supported_range(curves, m[spots], usable[spots])
        trusted[trusted] = ~_strays(curves, low, high, usable[spots], n_usable[trusted] / sizes[trusted])
    return bias[:-1], np.flatnonzero(~trusted & (sizes > 0))


def _spots_by_tip(tips: IntArray, sizes: IntArray, chosen: BoolArray) -> IntArray:
    """Chosen tips x spots: the positions of each tip's spots, padded with -1."""
    within = np.arange(sizes[chosen].max())
    first = (np.cumsum(sizes) - sizes)[chosen, None]
    return np.where(within < sizes[chosen, None], np.argsort(tips, kind="stable").take(first + within, mode="clip"), -1)


def _smooth(a: FloatArray, m: FloatArray, prior: FloatArray | None, span: float) -> FloatArray:
    """The lowess of M on A in each row, which is sorted by A."""
    # Weights are relative: on a tiny scale they must not all be clipped to the same value.
    relative = None if prior is None else np.maximum(prior / min(prior.max(), 1), _LEAST_WEIGHT)
    return lowess_rows(a, m, relative, span)


def _supported_range(curves: FloatArray, m: FloatArray, usable: BoolArray) -> tuple[FloatArray, FloatArray]:
    """For each row, the limits that the usable spots' ratios, and the curve at those spots, put on the curve."""
    lows = [np.min(values, axis=1, where=usable, initial=np.inf, keepdims=True) for values in (curves, m)]
    highs = [np.max(values, axis=1, where=usable, initial=-np.inf, keepdims=True) for values in (curves, m)]
    return np.maximum(*lows) - _MAX_EXTRAPOLATION, np.minimum(*highs) + _MAX_EXTRAPOLATION


def _strays(curves: FloatArray, low: FloatArray, high: FloatArray, usable: BoolArray, share: FloatArray) -> BoolArray:
    """Whether each row's curve leaves its limits for want of spots. `share` is how many of its spots are usable."""
    return np.any(((curves < low) | (curves > high)) & (~usable | (share[:, None] < _AMPLE_SHARE)), axis=1)
