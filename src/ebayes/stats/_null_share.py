"""The share of true null hypotheses."""

from functools import cache
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from ebayes._messages import check_choice
from ebayes._typing import FloatArray

__all__ = ["null_proportion"]

NullMethod: TypeAlias = Literal["lfdr", "smoother", "convex"]

_MIN_TESTS = 200
#: An estimate of 0 would make every gene a discovery.
_MIN_PI0 = 0.1
_THRESHOLDS = np.arange(19) / 20
_SMOOTHER_DF = 3
_KINKS = np.arange(1, 101) / 100
_CONVEX_STEPS = 100
_CONVEX_BINS = 2000


def null_proportion(pvalues: ArrayLike, method: NullMethod = "lfdr") -> float:
    """Estimate pi0, the share of tests whose null hypothesis is true.

    Parameters
    ----------
    pvalues
        An array of any shape. Missing ones are not counted; with none left the result is NaN.
    method
        `"lfdr"` averages local false discovery rates (Phipson 2013), as limma's `propTrueNull` does by default.
        `"smoother"` smooths `mean(p >= l) / (1 - l)` over l with a spline, and reads it at 0.9 (Storey and Tibshirani
        2003). `"convex"` is the value at 1 of a convex decreasing density fitted by maximum likelihood (Langaas et al.
        2005).

    Examples
    --------
    >>> pvalues = np.concatenate([np.linspace(0, 1, 800), np.full(200, 1e-4)])
    >>> [round(null_proportion(pvalues, method), 1) for method in ("smoother", "convex")]
    [0.8, 0.8]
    """
    check_choice("method", method, get_args(NullMethod))
    p = np.asarray(pvalues, dtype=float).ravel()
    p = np.sort(p[~np.isnan(p)])
    if not len(p):
        return np.nan
    if p[0] < 0 or p[-1] > 1:
        msg = f"P-values lie between 0 and 1, but these range from {p[0]:.4g} to {p[-1]:.4g}. Undo any log first."
        raise ValueError(msg)
    estimator = {"lfdr": _local_fdr_mean, "smoother": _smoothed_tail, "convex": _convex_density_at_one}[method]
    return float(np.clip(estimator(p), 0, 1))


def null_proportion_for_lists(pvalues: FloatArray, method: NullMethod) -> float:
    """The pi0 to multiply adjusted p-values by. Few tests would often give an estimate near 0, so they get 1."""
    n_tests = int(np.count_nonzero(~np.isnan(pvalues)))
    return 1.0 if n_tests < _MIN_TESTS else max(null_proportion(pvalues, method), _MIN_PI0)


def _local_fdr_mean(ascending: FloatArray) -> float:
    m = len(ascending)
    return 2 * np.minimum(np.arange(1, m + 1), m * ascending).sum() / (m * (m + 1))


def _smoothed_tail(ascending: FloatArray) -> float:
    share_above = 1 - ascending.searchsorted(_THRESHOLDS) / len(ascending)
    return float(_last_spline_weights() @ (share_above / (1 - _THRESHOLDS)))


@cache
def _last_spline_weights() -> FloatArray:
    """The last row of the hat matrix of a cubic smoothing spline on the equally spaced thresholds."""
    n = len(_THRESHOLDS)
    second_difference = np.diff(np.eye(n), 2, axis=0)
    overlap = (4 * np.eye(n - 2) + np.eye(n - 2, k=1) + np.eye(n - 2, k=-1)) / 6
    roughness, modes = np.linalg.eigh(second_difference.T @ np.linalg.solve(overlap, second_difference))
    penalty = 1.0
    for _ in range(50):
        # Newton's method: the degrees of freedom are convex in the penalty, so it converges from below.
        kept = 1 / (1 + penalty * roughness)
        penalty += (kept.sum() - _SMOOTHER_DF) / (roughness @ kept**2)
    return modes @ (kept * modes[-1])


def _convex_density_at_one(ascending: FloatArray) -> float:
    """Every convex decreasing density mixes triangles with the uniform. Each step mixes in the most promising one."""
    # Narrow bins, each at the mean of its p-values, make the cost independent of the number of tests.
    _, starts, counts = np.unique(np.ceil(ascending * _CONVEX_BINS), return_index=True, return_counts=True)
    p = np.add.reduceat(ascending, starts) / counts
    components = np.vstack([2 * np.maximum(_KINKS[:, None] - p, 0) / _KINKS[:, None] ** 2, np.ones(len(p))])
    uniform = len(_KINKS)
    density, uniform_weight = np.ones(len(p)), 1.0
    for step in range(_CONVEX_STEPS):
        best = np.argmax(components[: None if step else uniform] @ (counts / density))
        weight = _best_weight(density, components[best], counts)
        density += weight * (components[best] - density)
        uniform_weight += weight * ((best == uniform) - uniform_weight)
    return uniform_weight


def _best_weight(density: FloatArray, component: FloatArray, counts: FloatArray) -> float:
    """The share of `component` that maximises the likelihood, by bisection on its derivative."""
    change = component - density
    if counts @ (change / density) <= 0:
        return 0.0
    low, high = 0.0, 1.0
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if counts @ (change / (density + middle * change)) > 0 else (low, middle)
    return middle
