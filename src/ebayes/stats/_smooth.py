"""Smoothers: lowess (Cleveland 1979), with or without prior weights, and a natural cubic spline."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from ebayes._typing import FloatArray

_MAX_CACHED_KERNEL = 2**22


def adaptive_span(n_points: int, n_small: int) -> float:
    """A lowess span that is 1 up to `n_small` points and falls towards 0.3 as points are added."""
    return min(1.0, 0.3 + 0.7 * (n_small / n_points) ** (1 / 3))


def lowess(
    x: ArrayLike, y: ArrayLike, *, weights: ArrayLike | None = None, span: float = 0.3, n_passes: int = 4
) -> FloatArray:
    """Robust locally weighted regression of `y` on `x`.

    Parameters
    ----------
    x, y
        One value for each point. Points where either is missing are left out, and get NaN.
    weights
        Positive prior weights, which act as frequencies.
    span
        The share of points (or of weight) in each local line.
    n_passes
        Each pass after the first gives less weight to points with large residuals.

    Returns
    -------
    The smooth at each point.

    Examples
    --------
    >>> x = np.arange(10.0)
    >>> lowess(x, 2 * x, span=0.5).round(6)[-3:].tolist()
    [14.0, 16.0, 18.0]
    """
    x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    used = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    used = used[np.argsort(x[used])]
    smooth = np.full(len(x), np.nan)
    if span * len(used) < 1:
        smooth[used] = y[used]
    else:
        prior = None if weights is None else np.asarray(weights, dtype=float)[used]
        prior = None if prior is None or np.ptp(prior) == 0 else prior
        knots, values = lowess_curve(x[used], y[used], prior, span, n_passes)
        smooth[used] = np.interp(x[used], knots, values)
    return smooth


def lowess_curve(
    x: FloatArray, y: FloatArray, prior: FloatArray | None, span: float, n_passes: int = 4
) -> tuple[FloatArray, FloatArray]:
    """The knots of the lowess curve and its values there, for finite points sorted by `x`."""
    if prior is None:
        anchors = _plain_anchors(x)
        radius = _radii(x, anchors, np.ones(len(x)), max(2, int(span * len(x) + 1e-7)))
    elif len(x) < 4 + 1 / span:
        line = np.polynomial.Polynomial.fit(x, y, deg=int(x[-1] > x[0]), w=np.sqrt(prior))
        return x[[0, -1]], line(x[[0, -1]])
    else:
        anchors = _weighted_anchors(x)
        radius = _radii(x, anchors, prior, span * prior.sum())

    local_lines = _local_lines(x, y, anchors, radius, plain=prior is None)
    values = local_lines(np.ones(len(x)) if prior is None else prior)
    for _ in range(n_passes - 1):
        residual = np.abs(y - np.interp(x, anchors, values))
        cutoff = 6 * (np.median(residual) if prior is None else weighted_median(residual, prior))
        if cutoff <= 1e-7 * residual.mean():
            break
        relative = _snapped(residual / cutoff) if prior is None else np.minimum(residual / cutoff, 1)
        values = local_lines((1 - relative**2) ** 2 * (1 if prior is None else prior))
    return anchors, values


def weighted_median(values: FloatArray, weights: FloatArray) -> float:
    """The value that splits the weight in half; the mean of two neighbours where the split is exact."""
    order = np.argsort(values)
    order = order[weights[order] > 0]
    cumulative = np.cumsum(weights[order])
    half = cumulative[-1] / 2
    return float(values[order[[cumulative.searchsorted(half, "left"), cumulative.searchsorted(half, "right")]]].mean())


def _plain_anchors(x: FloatArray) -> FloatArray:
    """Distinct points at most 1% of the range apart, or neighbours where the gap is wider."""
    step, anchors = 0.01 * (x[-1] - x[0]), [x[0]]
    while anchors[-1] < x[-1]:
        beyond = x.searchsorted(anchors[-1] + step, "right")
        anchors.append(x[beyond - 1] if x[beyond - 1] > anchors[-1] else x[beyond])
    return np.array(anchors)


def _weighted_anchors(x: FloatArray, n_anchors: int = 200) -> FloatArray:
    """About 200 distinct points, evenly spread over the stretches that hold data."""
    if len(x) <= n_anchors:
        return np.unique(x)
    without_largest = np.cumsum(np.sort(np.diff(x)))[::-1][:n_anchors]
    step, anchors = np.min(without_largest / np.arange(n_anchors, 0, -1)), [x[0]]
    while anchors[-1] < x[-1]:
        anchors.append(x[min(x.searchsorted(anchors[-1] + step, "right"), len(x) - 1)])
    return np.array(anchors)


def _radii(x: FloatArray, anchors: FloatArray, weights: FloatArray, needed: float) -> FloatArray:
    """For each anchor, the smallest distance within which the points weigh `needed`."""
    cumulative = np.concatenate([[0], np.cumsum(weights)])
    last = cumulative.searchsorted(cumulative[:-1] + min(needed, cumulative[-1])) - 1
    complete = last < len(x)
    left, right = x[complete], x[last[complete]]
    # Of all the runs of points that weigh enough, the best is one of the two most nearly centred on the anchor.
    runs = np.clip((left + right).searchsorted(2 * anchors) + np.array([[-1], [0]]), 0, len(left) - 1)
    return np.maximum(anchors - left[runs], right[runs] - anchors).min(axis=0)


def _snapped(relative: FloatArray) -> FloatArray:
    """Cleveland's rule: relative distances within 0.001 of 0 or 1 count as 0 or 1."""
    return np.where(relative > 0.999, 1.0, np.where(relative <= 0.001, 0.0, relative))


def _tricubes(
    x: FloatArray, anchors: FloatArray, radius: FloatArray, *, plain: bool
) -> Iterator[tuple[slice, FloatArray]]:
    """Each anchor's window, and the tricube weights of the points in it."""
    outer, inner = (0.999 * radius, 0.001 * radius) if plain else (radius, 0 * radius)
    starts, stops = x.searchsorted(anchors - outer, "left"), x.searchsorted(anchors + outer, "right")
    flat_starts, flat_stops = x.searchsorted(anchors - inner, "left"), x.searchsorted(anchors + inner, "right")
    for i, (start, stop) in enumerate(zip(starts.tolist(), stops.tolist(), strict=True)):
        distance = np.abs(x[start:stop] - anchors[i])
        distance *= 1 / (radius[i] or 1.0)
        kernel = 1 - distance * distance * distance
        kernel *= kernel * kernel
        kernel[flat_starts[i] - start : flat_stops[i] - start] = 1
        yield slice(start, stop), kernel


def _local_lines(
    x: FloatArray, y: FloatArray, anchors: FloatArray, radius: FloatArray, *, plain: bool
) -> Callable[[FloatArray], FloatArray]:
    """A function from the points' weights to the weighted local line's value at each anchor."""
    centre, level = x[len(x) // 2], y.mean()
    u, v = x - centre, y - level
    powers = np.array([np.ones(len(x)), u, u * u, v, u * v])
    # The kernels are the same in every pass, and most of the work: keep them unless they are large.
    cached = list(_tricubes(x, anchors, radius, plain=plain)) if len(x) * len(anchors) <= _MAX_CACHED_KERNEL else None

    def fit(weights: FloatArray) -> FloatArray:
        terms = powers * weights
        kernels = cached or _tricubes(x, anchors, radius, plain=plain)
        sums = np.array([terms[:, window] @ kernel for window, kernel in kernels]).T
        total = sums[0]
        mean_u, mean_uu, mean_v, mean_uv = sums[1:] / np.where(total > 0, total, 1)
        variance = mean_uu - mean_u**2
        sloped = (radius > 0) & (variance > (0.001 * (x[-1] - x[0])) ** 2 if plain else variance * total >= 1e-7)
        slope = np.where(sloped, mean_uv - mean_u * mean_v, 0) / np.where(sloped, variance, 1)
        values = level + mean_v + slope * (anchors - centre - mean_u)
        # With no weight in its window an anchor keeps its own value: the mean of its ties, so row order has no say.
        for i in np.flatnonzero(total <= 0):
            values[i] = y[x == anchors[i]].mean()
        return values

    return fit


def natural_spline_basis(x: FloatArray, knots: FloatArray) -> FloatArray:
    """Points x knots: a basis, with its constant, of the cubic splines that are linear outside the outer knots."""
    u, knots = (x - knots[0]) / np.ptp(knots), (knots - knots[0]) / np.ptp(knots)
    beyond = np.maximum(u - knots[:, None], 0)
    cubes = beyond * beyond * beyond
    divided = (cubes[:-1] - cubes[-1]) / (1 - knots[:-1, None])
    return np.vstack([np.ones(len(u)), u, divided[:-1] - divided[-1]]).T
