"""The tricube-weighted sums that lowess's lines need, at a cost that does not grow with the span.

On either side of an anchor the kernel is a polynomial of degree 9, so each sum is a combination of running sums of
powers of x. Where that would lose digits, the window is summed point by point.
"""

from functools import lru_cache, partial
from itertools import pairwise
from math import comb

import numpy as np
from scipy.sparse import csr_array

from ebayes._typing import FloatArray, IntArray
from ebayes.stats._smooth._windows import Windows

_DEGREE = 9
#: The most by which the running sums may magnify rounding errors, at worst.
_MAX_MAGNIFICATION = 1e8
_MAX_CACHED_VALUES = 2**22


class KernelSums:
    """Given the points' weights w: each anchor's sums of kernel x w times 1, x, x², y and xy."""

    def __init__(self, windows: Windows, y: FloatArray) -> None:
        # x counts from each row's densest anchor, and sums run outwards from there, so that the large powers of its
        # tails never enter the other windows.
        firsts = windows.anchor.searchsorted(windows.edges[:-1])
        centre = windows.anchor[np.argsort(2 * windows.row + np.minimum(windows.radius, 1))[firsts]]
        x = windows.position - np.repeat(windows.position[centre], np.diff(windows.edges))
        self.windows, self.x, self.y, self._powers = windows, x, y, _powers(x, _DEGREE + 2)

        # Running sums are only needed at the ends and middles of windows, which cut the rows into stretches.
        ends = np.stack([windows.start, windows.anchor, windows.stop], axis=1)
        is_cut = np.zeros(len(x) + 1, dtype=bool)
        is_cut[ends] = is_cut[windows.edges] = True
        cuts, number = np.flatnonzero(is_cut).astype(np.int32), np.empty(len(is_cut), dtype=np.int32)
        number[cuts] = np.arange(len(cuts))
        self._stretches = csr_array((x, np.arange(len(x), dtype=np.int32), cuts), shape=(len(cuts) - 1, len(x)))
        self._limits = number[np.array([windows.edges[:-1], centre, windows.edges[1:]]).T].tolist()
        self._running = np.zeros((len(cuts) + len(centre), _DEGREE + 3))

        at, radius = x[windows.anchor], np.maximum(windows.radius, 1e-12)
        coefficients = _coefficients(at, radius)
        coefficients *= np.where(ends < centre[windows.row, None], -1.0, 1.0)[..., None]
        lowest_power = (number[ends] + windows.row[:, None]).astype(np.int32) * (_DEGREE + 3)
        cells = lowest_power[..., None] + np.arange(_DEGREE + 1, dtype=np.int32)
        starts = np.arange(0, cells.size + 1, cells[0].size, dtype=np.int32)
        self._combine = csr_array((coefficients.ravel(), cells.ravel(), starts), (len(at), self._running.size - 2))
        cancellation = (1 + 2 * np.abs(at) / radius) ** _DEGREE
        self._least_total = np.where(radius > 1e-12, cancellation, np.inf) * windows.weight[windows.row]
        self._least_total /= _MAX_MAGNIFICATION
        self._radius, self._terms = radius, np.empty((0, 0))
        n_cached = _MAX_CACHED_VALUES // int(np.max(windows.stop - windows.start))
        self._tricube = lru_cache(n_cached)(partial(_tricube, x, at, radius, ends))

    def __call__(self, weights: FloatArray) -> FloatArray:
        sums = np.array([*self._expanded(weights, 3), *self._expanded(weights * self.y, 2)])
        # A line is only as accurate as its window's weight, and the spread of that weight, stand above the rounding.
        total, least = np.maximum(sums[0], self._least_total), self._least_total
        accurate = (sums[0] > least) & (sums[2] - sums[1] ** 2 / total > least * self._radius**2)
        for i in np.flatnonzero(~accurate).tolist():
            if not self._terms.size:
                self._terms = np.array([np.ones(len(self.x)), self.x, self.x**2, self.y, self.x * self.y])
            window, kernel = self._tricube(i)
            sums[:, i] = self._terms[:, window] @ (kernel * weights[window])
        return sums

    def _expanded(self, factors: FloatArray, n_powers: int) -> list[FloatArray]:
        """Each anchor's sums of kernel x factor x the first powers of x."""
        self._stretches.data = factors
        # As complex numbers, two powers are added in each step of a running sum.
        moments, running = (self._stretches @ self._powers).view(complex), self._running.view(complex)
        for row, (first, centre, end) in enumerate(self._limits):
            np.add.accumulate(moments[centre:end], out=running[centre + row + 1 : end + row + 1])
            np.add.accumulate(moments[first:centre][::-1], out=running[first + row : centre + row][::-1])
        return [self._combine @ self._running.ravel()[j : self._running.size - 2 + j] for j in range(n_powers)]


def _tricube(x: FloatArray, at: FloatArray, radius: FloatArray, ends: IntArray, i: int) -> tuple[slice, FloatArray]:
    """An anchor's window, and the kernel at its points."""
    window = slice(ends[i, 0], ends[i, 2])
    distance = np.abs(x[window] - at[i]) * (1 / radius[i])
    root = 1 - distance * distance * distance
    return window, root * root * root


def _coefficients(at: FloatArray, radius: FloatArray) -> FloatArray:
    """Anchors x (start, anchor, stop) x powers of x: what the running sums at those three points are multiplied by."""
    # With d = (x - at) / radius the kernel is 1 + 3d^6 -+ (3d^3 + d^9), to the right and to the left.
    even, odd = np.zeros((2, _DEGREE + 1, _DEGREE + 1))
    for part, degree, factor in (even, 0, 1), (even, 6, 3), (odd, 3, 3), (odd, 9, 1):
        for power in range(degree + 1):
            part[degree - power, power] = factor * comb(degree, power)
    unscaled = _powers(-at / radius, _DEGREE) @ np.hstack([-even - odd, 2 * odd, even - odd])
    return unscaled.reshape(len(at), 3, -1) * _powers(1 / radius, _DEGREE)[:, None]


def _powers(x: FloatArray, degree: int) -> FloatArray:
    """Points x powers from 0 to `degree`."""
    powers = np.empty((degree + 1, len(x)))
    powers[0] = 1
    for lower, higher in pairwise(powers):
        np.multiply(lower, x, out=higher)
    return powers.T.copy()
