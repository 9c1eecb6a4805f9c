"""Eight tests of equal variance in two groups, for all genes at once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ebayes._messages import check_choice
from ebayes._typing import FloatArray
from ebayes.stats._expression import Block, Expression
from ebayes.stats._tails import f_tail
from ebayes.stats.variance._groups import as_case_mask, divide, median, midmean, moments

TestName: TypeAlias = Literal[
    "f", "levene", "brown_forsythe", "trimmed_levene", "aw", "aw_levene", "aw_brown_forsythe", "aw_trimmed"
]
TESTS: tuple[str, ...] = get_args(TestName)


def _mean(values: FloatArray) -> FloatArray:
    return moments(values).mean


_CENTRES: dict[str, Callable[[FloatArray], FloatArray]] = {
    "levene": _mean,
    "brown_forsythe": median,
    "trimmed_levene": midmean,
    "aw": _mean,
    "aw_levene": _mean,
    "aw_brown_forsythe": median,
    "aw_trimmed": midmean,
}


@dataclass(frozen=True)
class VarianceTest:
    """A test of equal variance for each gene."""

    statistic: FloatArray = field(repr=False)
    #: Two-sided.
    pval: FloatArray = field(repr=False)
    #: The sample variance of the cases over that of the reference.
    variance_ratio: FloatArray = field(repr=False)


def variance_test(values: ArrayLike | Expression, case: ArrayLike, test: TestName = "brown_forsythe") -> VarianceTest:
    """Test each gene for equal variance in two groups.

    Missing values are left out. A gene with fewer than two values in a group, or with no variance in either, gets NaN.

    Parameters
    ----------
    values
        Samples x genes.
    case
        For each sample, whether it is a case. The others are the reference.
    test
        ``"f"`` is the ratio of sample variances, which holds its level only for normal values. ``"levene"``,
        ``"brown_forsythe"`` and ``"trimmed_levene"`` are analyses of variance of the absolute deviations from each
        group's mean, median, or mean trimmed by 25% at each end. ``"aw_levene"``, ``"aw_brown_forsythe"`` and
        ``"aw_trimmed"`` are score tests on the same deviations, and ``"aw"`` on squared deviations from the mean.

    Examples
    --------
    >>> values = [[1.0], [2.0], [3.0], [0.0], [10.0], [20.0]]
    >>> variance_test(values, [False, False, False, True, True, True], "f").statistic.tolist()
    [100.0]
    """
    check_choice("test", test, TESTS)
    expression = Expression.of(values)
    is_case = as_case_mask(case, expression.n_samples, 2)

    def task(block: Block) -> tuple[FloatArray, ...]:
        cases, reference = block.values[is_case], block.values[~is_case]
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = moments(cases).variance / moments(reference).variance
        return *(np.where(np.isnan(ratio), np.nan, result) for result in compare(cases, reference, test)), ratio

    return VarianceTest(*expression.map_genes(task))


def compare(cases: FloatArray, reference: FloatArray, test: str) -> tuple[FloatArray, FloatArray]:
    """One test's statistic and p-value, from the two groups' samples x genes."""
    if test == "f":
        return _f_test(cases, reference)
    power = 2 if test == "aw" else 1
    a, b = (moments(np.abs(group - _CENTRES[test](group)) ** power) for group in (cases, reference))
    n = a.n + b.n
    between = divide(a.n * b.n, n) * (a.mean - b.mean) ** 2
    within = a.sum_squares + b.sum_squares
    if test.startswith("aw"):
        score = n * divide(between, between + within)
        return score, special.erfc(np.sqrt(score / 2))
    f = (n - 2) * divide(between, within)
    return f, f_tail(f, 1, np.maximum(n - 2, 1))


def _f_test(cases: FloatArray, reference: FloatArray) -> tuple[FloatArray, FloatArray]:
    a, b = moments(cases), moments(reference)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = a.variance / b.variance
    # Each tail from its own side, so that small p-values keep their digits.
    total = a.sum_squares + b.sum_squares
    lower = special.betainc((a.n - 1) / 2, (b.n - 1) / 2, divide(a.sum_squares, total))
    upper = special.betainc((b.n - 1) / 2, (a.n - 1) / 2, divide(b.sum_squares, total))
    return ratio, np.minimum(2 * np.minimum(lower, upper), 1)
