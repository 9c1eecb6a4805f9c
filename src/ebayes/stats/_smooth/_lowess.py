"""Lowess (Cleveland 1979): weighted lines at a few anchors, joined up, and fitted again without the outliers."""

import numpy as np
from numpy.typing import ArrayLike

from ebayes._typing import FloatArray, IntArray
from ebayes.stats._multiple import median_observed, weighted_median
from ebayes.stats._smooth._sums import KernelSums
from ebayes.stats._smooth._windows import Windows, find_windows


def adaptive_span(n_points: int, n_small: int) -> float:
    """A lowess span that is 1 up to `n_small` points and falls towards 0.3 as points are added."""
    return min(1.0, 0.3 + 0.7 * (n_small / n_points) ** (1 / 3))


def check_span(span: float) -> None:
    """Refuse a span that is not a share of the points."""
    if not 0 < span <= 1:
        msg = f"`span` is the share of points in each local line, above 0 and at most 1, but is {span!r}."
        raise ValueError(msg)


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
    prior = None if weights is None else np.asarray(weights, dtype=float)[used][None]
    smooth[used] = lowess_rows(x[used][None], y[used][None], prior, span, n_passes)[0]
    return smooth


def lowess_rows(x: FloatArray, y: FloatArray, prior: FloatArray | None, span: float, n_passes: int = 4) -> FloatArray:
    """The lowess of each row of `y` on that row of `x`, which must be sorted where `y` is not missing."""
    observed, smooth = ~np.isnan(y), y.copy()
    sizes = np.array([np.count_nonzero(row) for row in observed])
    unequal = np.zeros(len(y), dtype=bool)
    if prior is not None:
        unequal = np.any(observed & (prior < prior.max(axis=1, where=observed, initial=0, keepdims=True)), axis=1)
    for rows, weights in (~unequal, None), (unequal, prior):
        if (rows := rows & (span * sizes >= 1)).any():
            used = observed & rows[:, None]
            windows, heights = _fit(
                x[used], y[used], None if weights is None else weights[used], sizes[rows], span, n_passes
            )
            smooth[used] = windows.join(heights)
    return smooth


def lowess_curve(x: FloatArray, y: FloatArray, prior: FloatArray | None, span: float) -> tuple[FloatArray, FloatArray]:
    """The knots of the lowess curve and its heights there, for finite points sorted by `x`."""
    windows, heights = _fit(x, y, prior, np.array([len(x)]), span, 4)
    return x[windows.anchor], heights


def _fit(
    x: FloatArray, y: FloatArray, prior: FloatArray | None, sizes: IntArray, span: float, n_passes: int
) -> tuple[Windows, FloatArray]:
    """The anchors of rows that are laid end to end, and the curves' heights at them."""
    windows = find_windows(x, prior, sizes, span)
    level = windows.row_means(y)
    y = y - np.repeat(level, sizes)
    sums, weights = KernelSums(windows, y), np.ones(len(y)) if prior is None else prior
    heights, rounding = _local_lines(sums, weights, plain=prior is None), 1e-11 * windows.row_means(np.abs(y))
    unsettled = ~windows.straight
    for _ in range(n_passes - 1):
        residual = np.abs(y - windows.join(heights))
        medians = [
            median_observed(residual[row]) if prior is None else weighted_median(residual[row], prior[row])
            for row in windows.rows
        ]
        cutoff = 6 * np.array(medians)
        # A curve that passes through half of its points is final.
        unsettled &= cutoff > 1e-7 * windows.row_means(residual) + rounding
        residual *= np.repeat(1 / np.where(unsettled, cutoff, np.inf), sizes)
        weights = np.square(1 - np.square(residual))
        if prior is None:
            # Cleveland's rule: within 0.001 of 0 or 1 counts as 0 or 1.
            weights[residual <= 0.001], weights[residual > 0.999] = 1, 0
        else:
            weights *= np.where(residual < 1, prior, 0)
        heights = np.where(unsettled[windows.row], _local_lines(sums, weights, plain=prior is None), heights)
    return windows, heights + level[windows.row]


def _local_lines(sums: KernelSums, weights: FloatArray, *, plain: bool) -> FloatArray:
    """The height of each anchor's weighted least-squares line; the weighted mean where x hardly varies."""
    windows, (total, *others) = sums.windows, sums(weights)
    mean_x, mean_xx, mean_y, mean_xy = others / np.where(total > 0, total, 1)
    variance = mean_xx - mean_x**2
    sloped = variance > 0.001**2 if plain else variance * total * windows.extent[windows.row] ** 2 >= 1e-7
    slope = (mean_xy - mean_x * mean_y) / np.where(sloped & (windows.radius > 0), variance, np.inf)
    heights = mean_y + slope * (sums.x[windows.anchor] - mean_x)
    # With no weight in its window an anchor keeps its own value: the mean of its ties, so their order has no say.
    for i in np.flatnonzero(total <= 0):
        window = slice(windows.start[i], windows.stop[i])
        heights[i] = sums.y[window][sums.x[window] == sums.x[windows.anchor[i]]].mean()
    return heights
