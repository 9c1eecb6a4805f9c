"""The Box-Cox power that makes each sample's values most nearly normal."""

from dataclasses import dataclass, field
from functools import partial
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ebayes._messages import check_choice
from ebayes._typing import FloatArray
from ebayes.stats._expression import Block, Expression

Criterion: TypeAlias = Literal["correlation", "skewness", "kurtosis"]
Transform: TypeAlias = Literal["log2", "ln", "log10", "box_cox"]

MAX_LAMBDAS = 10_000
#: The bias-corrected kurtosis needs four values.
_MIN_VALUES = 4
#: Powers are tried a few at a time, so that their transformed values stay in the processor's cache.
_VALUES_AT_ONCE = 2**16


@dataclass(frozen=True)
class BoxCox:
    """A Box-Cox transform, ``((x + shift) ** power - 1) / power``, and how its power was chosen."""

    #: The mean of the samples' own best powers.
    power: float
    shift: float
    criterion: str
    #: Each sample's best power; NaN for a sample with under four values, or only equal ones.
    sample_powers: FloatArray = field(repr=False)
    #: The powers that were tried.
    lambdas: FloatArray = field(repr=False)
    #: Samples x powers: the criterion.
    curves: FloatArray = field(repr=False)

    def transform(self, values: ArrayLike) -> FloatArray:
        """The transformed values."""
        return transformed(np.asarray(values, dtype=float), "box_cox", self.shift, self.power)


def transformed(values: FloatArray, name: str, shift: float, power: float = 0.0) -> FloatArray:
    """The logarithm or Box-Cox transform of the shifted values."""
    return special.boxcox(values + shift, power) / {"log2": np.log(2), "log10": np.log(10)}.get(name, 1)


def fit_box_cox(
    values: ArrayLike | Expression, *, criterion: Criterion = "correlation", lambdas: ArrayLike | None = None
) -> BoxCox:
    """Choose one Box-Cox power for a matrix: the mean of the powers that make each sample most nearly normal.

    If any value is zero or negative, all are first shifted so that the minimum is 1. Missing values are left out.

    Parameters
    ----------
    values
        Samples x genes.
    criterion
        Maximise the correlation of the normal quantile plot, or minimise the absolute skewness or excess kurtosis
        (both corrected for bias).
    lambdas
        The powers to try; -10 to 10 in steps of 0.1 by default.

    Examples
    --------
    >>> values = np.random.default_rng(0).normal(10, 2, size=(3, 5000)) ** 2
    >>> round(fit_box_cox(values).power, 1)
    0.5
    """
    check_choice("criterion", criterion, get_args(Criterion))
    grid = np.arange(-100, 101) / 10 if lambdas is None else np.atleast_1d(np.asarray(lambdas, dtype=float))
    if grid.ndim != 1 or not 0 < len(grid) <= MAX_LAMBDAS or not np.isfinite(grid).all():
        msg = f"`lambdas` must be 1 to {MAX_LAMBDAS:,} finite numbers, such as `np.arange(-2, 2.1, 0.1)`, not {grid}."
        raise ValueError(msg)
    grid, expression = np.unique(grid), Expression.of(values)
    shift = shift_to_positive(expression)
    curves = expression.map_samples(partial(_curves, shift=shift, lambdas=grid, criterion=criterion))
    judged = ~np.isnan(curves).all(axis=1)
    if not judged.any():
        msg = f"Box-Cox judges each sample across genes, and no sample has {_MIN_VALUES} values that differ. Add genes."
        raise ValueError(msg)
    best = np.full(len(curves), np.nan)
    best[judged] = grid[(np.nanargmax if criterion == "correlation" else np.nanargmin)(curves[judged], axis=1)]
    return BoxCox(float(best[judged].mean()), shift, criterion, best, grid, curves)


def shift_to_positive(expression: Expression) -> float:
    """What to add before a logarithm or a power: nothing to positive values, and otherwise what makes the least 1."""
    minimum = np.fmin.reduce(expression.map_genes(lambda block: np.fmin.reduce(block.values, axis=0)))
    return float(1 - minimum) if minimum <= 0 else 0.0


def _curves(block: Block, *, shift: float, lambdas: FloatArray, criterion: str) -> FloatArray:
    curves = np.full((len(block.values), len(lambdas)), np.nan)
    for curve, sample in zip(curves, block.values, strict=True):
        logs = np.log(np.sort(sample[~np.isnan(sample)]) + shift)
        if len(logs) >= _MIN_VALUES and logs[0] < logs[-1]:
            curve[:] = _curve(logs, lambdas, criterion)
    return curves


def _curve(logs: FloatArray, lambdas: FloatArray, criterion: str) -> FloatArray:
    """The criterion at each power, for one sample's sorted logs."""
    n = len(logs)
    offset = 3 / 8 if n <= 10 else 1 / 2
    normal_quantiles = special.ndtri((np.arange(1, n + 1) - offset) / (n + 1 - 2 * offset))
    normal_quantiles /= np.linalg.norm(normal_quantiles)
    pieces = []
    for powers in np.array_split(lambdas, min(len(lambdas), 1 + n * len(lambdas) // _VALUES_AT_ONCE)):
        centred = _centred_powers(logs, powers)
        sum_squares = np.vecdot(centred, centred)
        if criterion == "correlation":
            pieces.append(np.abs(centred @ normal_quantiles) / np.sqrt(sum_squares))
        elif criterion == "skewness":
            skewness = np.vecdot(centred * centred, centred) * np.sqrt(n) / sum_squares**1.5
            pieces.append(np.abs(skewness) * np.sqrt(n * (n - 1)) / (n - 2))
        else:
            squares = centred * centred
            excess = np.vecdot(squares, squares) * n / sum_squares**2 - 3
            pieces.append(np.abs((n + 1) * excess + 6) * (n - 1) / ((n - 2) * (n - 3)))
    return np.concatenate(pieces)


def _centred_powers(logs: FloatArray, powers: FloatArray) -> FloatArray:
    """Powers x values: the transform up to a factor, which no criterion sees. The factor keeps it from overflowing."""
    exponent = powers[:, None] * (logs - np.where(powers > 0, logs[-1], logs[0])[:, None])
    powered = np.exp(exponent, out=exponent)
    # A grid built by repeated addition misses 0 by a rounding error, where the power would lose every digit.
    powered[np.abs(powers) * (logs[-1] - logs[0]) < 1e-7] = logs
    powered -= powered.mean(axis=1, keepdims=True)
    return powered
