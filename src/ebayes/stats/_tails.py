"""Tail probabilities of t and F for many genes at once."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ebayes._typing import FloatArray

_MIN_TO_TABULATE = 1500
_TABLE_STEP = 1 / 64
#: Beyond this the tail is near the smallest float, and its log is not safe to tabulate.
_TABLE_END = 35.0


def t_two_sided(t: ArrayLike, df: ArrayLike) -> FloatArray:
    """P(|T| > |t|) for Student's t."""
    return f_tail(np.square(t), 1, df)


def t_tail(t: ArrayLike, df: ArrayLike) -> FloatArray:
    """P(T > t) for Student's t."""
    half = t_two_sided(t, df) / 2
    return np.where(np.asarray(t) > 0, half, 1 - half)


def t_quantile(upper_tail: float, df: FloatArray) -> FloatArray:
    """The value that Student's t exceeds with the given probability, computed once for each distinct df."""
    distinct = distinct_values(df)
    quantiles = -special.stdtrit(distinct, upper_tail)
    return np.full(df.shape, quantiles[0]) if len(distinct) == 1 else quantiles[distinct.searchsorted(df)]


def distinct_values(values: FloatArray) -> FloatArray:
    """The sorted distinct values, without a sort in the usual case that there is one."""
    return values.flat[:1] if np.all(values == values.flat[:1]) else np.unique(values)


def f_tail(f: ArrayLike, df_tested: float, df: ArrayLike) -> FloatArray:
    """P(F > f) on `df_tested` and `df` degrees of freedom. `df` may be infinite, and broadcasts against `f`."""
    f, df = np.asarray(f, dtype=float), np.asarray(df, dtype=float)
    shape = np.broadcast_shapes(f.shape, df.shape)
    values, counts = distinct_values(df), np.array([np.prod(shape)])
    if len(values) > 1:
        values, counts = np.unique(np.broadcast_to(df, shape), return_counts=True)
    f, df = np.broadcast_to(f, shape), np.broadcast_to(df, shape)
    common = values[(counts >= _MIN_TO_TABULATE) & (values >= 1) & np.isfinite(values)]
    if len(values) == len(common) == 1:
        tail = _tabulated_f_tail(f, df_tested, common[0])
    else:
        tail = np.full(shape, np.nan)
        for value in common:
            shared = df == value
            tail[shared] = _tabulated_f_tail(f[shared], df_tested, value)
    rest = np.isnan(tail)
    tail[rest] = _exact_f_tail(f[rest], df_tested, df[rest])
    return tail


def _exact_f_tail(f: FloatArray, df_tested: float, df: FloatArray) -> FloatArray:
    if df_tested == 1:
        return 2 * special.stdtr(df, -np.sqrt(f))
    tail = special.fdtrc(df_tested, df, f)
    infinite = np.isinf(df)
    tail[infinite] = special.chdtrc(df_tested, df_tested * f[infinite])
    return tail


def _tabulated_f_tail(f: FloatArray, df_tested: float, df: float) -> FloatArray:
    """The tail to a relative 1e-10 at an eighth of the cost, and NaN outside the table.

    On the scale z = sqrt(df ln(1 + df_tested f / df)) the log of the tail is close to a parabola for every df, so cubic
    Hermite pieces on a fixed grid follow it.
    """
    position = np.sqrt(np.log1p(f * (df_tested / df)) * (df / _TABLE_STEP**2))
    end = min(np.fmax.reduce(position, axis=None, initial=1), min(_TABLE_END, np.sqrt(500 * df)) / _TABLE_STEP)
    z = np.arange(1, int(end) + 2) * _TABLE_STEP
    x = z * z / df
    log_tail = np.log(_exact_f_tail(np.expm1(x) * df / df_tested, df_tested, np.full(len(z), df)))
    log_density = (df_tested / 2 - 1) * np.log(-np.expm1(-x)) - z * z / 2 - special.betaln(df_tested / 2, df / 2)
    slope = -np.exp(log_density - log_tail) * 2 * z / df * _TABLE_STEP
    rise, left, right = np.diff(log_tail), slope[:-1], slope[1:]
    pieces = np.full((4, len(z) + 1), np.nan)
    pieces[:, 1:-1] = left + right - 2 * rise, 3 * rise - 2 * left - right, left, log_tail[:-1]

    cell = np.fmin(position, len(z)).astype(np.intp)
    position -= cell
    result = pieces[0][cell]
    for coefficient in pieces[1:]:
        result *= position
        result += coefficient[cell]
    return np.exp(np.minimum(result, 0, out=result), out=result)
