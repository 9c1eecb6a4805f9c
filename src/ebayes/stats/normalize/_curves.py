"""Many unweighted lowess curves at once, at a cost that does not grow with the span.

On either side of an anchor the tricube kernel is a polynomial of degree 9, so every sum that a local line needs is a
combination of running sums of powers of x. Anchors where that would lose digits are summed directly, and rows that
are short or degenerate go to `lowess`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from math import comb
from typing import TYPE_CHECKING

import numpy as np

from ebayes._typing import FloatArray, IntArray
from ebayes.stats._smooth import lowess

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_N_PASSES = 4
_DEGREE = 9
_MIN_WINDOW = 12
#: The largest factor by which expanding the kernel may magnify rounding errors.
_MAX_CANCELLATION = 1e6
#: A window with less weight than this is all but empty, and its line is mostly rounding error.
_MIN_WEIGHT = 1e-3


def check_span(span: float) -> None:
    """Refuse a span that is not a share of the points."""
    if not 0 < span <= 1:
        msg = f"`span` is the share of points in each local line, above 0 and at most 1, but is {span!r}."
        raise ValueError(msg)


def median_observed(values: FloatArray) -> float:
    """The median of the values that are not missing, or NaN. One partition, where NumPy's median makes three."""
    observed = values[~np.isnan(values)]
    if not len(observed):
        return np.nan
    middle = len(observed) // 2
    observed.partition(middle)
    return float(observed[middle] if len(observed) % 2 else (observed[:middle].max() + observed[middle]) / 2)


def smooth_rows(x: FloatArray, y: FloatArray, span: float) -> FloatArray:
    """`lowess(x[i], y[i], span=span)` for each row i. Where `y` is not missing, each row of `x` must be sorted."""
    observed = ~np.isnan(y)
    sizes = np.count_nonzero(observed, axis=1)
    quick = span * sizes >= _MIN_WINDOW
    observed[~quick] = False
    smooth = np.full(y.shape, np.nan)
    if quick.any():
        with np.errstate(all="ignore"):
            smooth[observed], quick[quick] = _by_running_sums(x[observed], y[observed], sizes[quick], span)
    for row in np.flatnonzero(~quick):
        smooth[row] = lowess(x[row], y[row], span=span)
    return smooth


@dataclass(frozen=True)
class _Windows:
    """The anchors of rows that are laid end to end, and the points that each one's line is fitted to."""

    #: Where each row starts, and the last one ends.
    edges: IntArray
    #: Each point's x, moved and scaled so that each row covers a unit interval of its own.
    position: FloatArray
    #: For each anchor: its point, its row, and its window's half width and ends.
    anchor: IntArray
    row: IntArray
    radius: FloatArray
    start: IntArray
    stop: IntArray
    #: For each row, the point about which powers are taken: the anchor where the points are densest.
    centre: IntArray


def _windows(x: FloatArray, sizes: IntArray, span: float) -> _Windows:
    edges = np.concatenate([[0], np.cumsum(sizes)])
    position, parts = np.empty(len(x)), []
    for row, (first, end) in enumerate(pairwise(edges.tolist())):
        values, reach = x[first:end], int(span * (end - first) + 1e-7) - 1
        position[first:end] = (values - values[0]) / (values[-1] - values[0] or 1) + 2 * row
        anchors = _anchors(values)
        # Of all runs of enough points, the nearest to an anchor is one of the two most nearly centred on it.
        runs = (values[:-reach] + values[reach:]).searchsorted(2 * values[anchors])
        parts.append((anchors + first, runs + first))
    anchor, run = (np.concatenate(part) for part in zip(*parts, strict=True))
    counts = [len(anchors) for anchors, _ in parts]
    row_of = np.repeat(np.arange(len(sizes)), counts)
    reaches = (span * sizes + 1e-7).astype(int)[row_of] - 1
    left = np.clip([run - 1, run], edges[row_of], edges[row_of + 1] - 1 - reaches)
    at = position[anchor]
    radius = np.maximum(at - position[left], position[left + reaches] - at).min(axis=0)
    start, stop = position.searchsorted(at - 0.999 * radius), position.searchsorted(at + 0.999 * radius, "right")
    densest = np.argsort(2 * row_of + radius)[np.cumsum(counts) - counts]
    return _Windows(edges, position, anchor, row_of, radius, start, stop, anchor[densest])


def _anchors(x: FloatArray) -> IntArray:
    """The positions of distinct points at most 1% of the range apart, or of neighbours where the gap is wider."""
    values, beyond = x.data, x.searchsorted(x + 0.01 * (x[-1] - x[0]), "right").data
    anchors, current, last = [0], 0, values[-1]
    while values[current] < last:
        following = beyond[current] - 1
        current = following if values[following] > values[current] else following + 1
        anchors.append(current)
    return np.array(anchors)


def _kernels(windows: _Windows, chosen: IntArray) -> "csr_array":
    """Chosen anchors x points: the tricube weights themselves."""
    from scipy.sparse import csr_array

    lengths = windows.stop[chosen] - windows.start[chosen]
    limits = np.concatenate([[0], np.cumsum(lengths)])
    points = np.arange(limits[-1]) + np.repeat(windows.start[chosen] - limits[:-1], lengths)
    distance = np.abs(windows.position[points] - np.repeat(windows.position[windows.anchor[chosen]], lengths))
    distance /= np.repeat(windows.radius[chosen], lengths)
    root = 1 - distance * distance * distance
    return csr_array((root * root * root, points, limits), shape=(len(chosen), len(windows.position)))


def _kernel_coefficients(at: FloatArray, radius: FloatArray) -> FloatArray:
    """Anchors x (start, anchor, stop) x powers of x: what the running sums at those three points are multiplied by."""
    powers = np.arange(_DEGREE + 1)
    # With d = (x - at) / radius the kernel is 1 + 3d^6 -+ (3d^3 + d^9), to the right and to the left.
    even, odd = np.zeros((2, _DEGREE + 1, _DEGREE + 1))
    for part, degree, factor in (even, 0, 1), (even, 6, 3), (odd, 3, 3), (odd, 9, 1):
        part[degree - powers[: degree + 1], powers[: degree + 1]] = [
            factor * comb(degree, j) for j in range(degree + 1)
        ]
    expansion = np.hstack([-even - odd, 2 * odd, even - odd])
    unscaled = (_powers(-at / radius, _DEGREE) @ expansion).reshape(len(at), 3, -1)
    return unscaled * _powers(1 / radius, _DEGREE)[:, None]


def _powers(x: FloatArray, degree: int) -> FloatArray:
    """Points x powers from 0 to `degree`."""
    powers, power = np.empty((len(x), degree + 1)), np.ones(len(x))
    for column in powers.T:
        column[:] = power
        power *= x
    return powers


def _kernel_sums(windows: _Windows, u: FloatArray) -> Callable[[FloatArray, int], list[FloatArray]]:
    """A function from the points' factors f, and n, to each anchor's sums of kernel x f x u^j for j below n."""
    from scipy.sparse import csr_array

    ends = np.stack([windows.start, windows.anchor, windows.stop], axis=1)
    is_break = np.zeros(len(u) + 1, dtype=bool)
    is_break[ends] = is_break[windows.edges] = True
    breaks, number = np.flatnonzero(is_break), np.cumsum(is_break) - 1
    powers = _powers(u, _DEGREE + 2)
    stretches = csr_array((u, np.arange(len(u)), breaks))
    # Sums run outwards from each row's centre, so that the large powers of its tails never enter the others.
    running = np.zeros((len(breaks) + len(windows.centre), powers.shape[1]))
    limits = list(
        zip(*(number[i].tolist() for i in (windows.edges[:-1], windows.centre, windows.edges[1:])), strict=True)
    )
    coefficients = _kernel_coefficients(u[windows.anchor], windows.radius)
    coefficients[ends < windows.centre[windows.row, None]] *= -1
    cells = (number[ends] + windows.row[:, None])[..., None] * powers.shape[1] + np.arange(_DEGREE + 1)
    combine = csr_array(
        (coefficients.ravel(), cells.ravel(), np.arange(0, cells.size + 1, cells[0].size)),
        shape=(len(cells), running.size - 2),
    )
    cancelling = np.flatnonzero((1 + 2 * np.abs(u[windows.anchor]) / windows.radius) ** _DEGREE > _MAX_CANCELLATION)
    kernels = _kernels(windows, cancelling)

    def sums(factors: FloatArray, n: int) -> list[FloatArray]:
        stretches.data = factors
        # As complex numbers, two powers are added in each step of a running sum.
        moments, paired = (stretches @ powers).view(complex), running.view(complex)
        for row, (first, centre, end) in enumerate(limits):
            np.add.accumulate(moments[centre:end], out=paired[centre + row + 1 : end + row + 1])
            np.add.accumulate(moments[first:centre][::-1], out=paired[first + row : centre + row][::-1])
        result = [combine @ running.ravel()[j : running.size - 2 + j] for j in range(n)]
        for of_power in result if len(cancelling) else ():
            of_power[cancelling], factors = kernels @ factors, factors * u
        return result

    return sums


def _by_running_sums(x: FloatArray, y: FloatArray, sizes: IntArray, span: float) -> tuple[FloatArray, FloatArray]:
    """The smooth of rows that are laid end to end, and whether each row's is accurate."""
    windows = _windows(x, sizes, span)
    u = windows.position - np.repeat(windows.position[windows.centre], sizes)
    at, knots, sums = u[windows.anchor], windows.position[windows.anchor], _kernel_sums(windows, u)
    level = np.repeat(np.add.reduceat(y, windows.edges[:-1]) / sizes, sizes)
    v, weights = y - level, np.ones(len(y))
    accurate = np.ones(len(sizes), dtype=bool)
    for passes_left in reversed(range(_N_PASSES)):
        total, *moments = *sums(weights, 3), *sums(weights * v, 2)
        mean_u, mean_uu, mean_v, mean_uv = moments / total
        variance = mean_uu - mean_u**2
        slope = np.where(variance > 1e-6, (mean_uv - mean_u * mean_v) / variance, 0)
        accurate[windows.row[~(total > _MIN_WEIGHT)]] = False
        smooth = np.interp(windows.position, knots, mean_v + slope * (at - mean_u))
        if passes_left:
            residual = np.abs(v - smooth)
            cutoff = 6 * np.array([median_observed(residual[first:end]) for first, end in pairwise(windows.edges)])
            # Residuals this small are a perfect fit, which our rounding errors would hide.
            accurate &= cutoff > 1e-5 * np.maximum.reduceat(np.abs(v), windows.edges[:-1])
            residual /= np.repeat(cutoff, sizes)
            weights = np.square(1 - np.square(residual * (residual > 0.001))) * (residual <= 0.999)
    return smooth + level, accurate
