import numpy as np
import pytest

from ebayes.stats import null_proportion
from reference import STORED, cases, read_table

METHODS = ["lfdr", "smoother", "convex"]


@pytest.mark.parametrize("case", ["condition", "dose"])
def test_matches_famt(case):
    expected, pvalues = cases(STORED / "factors")[case], read_table(STORED / "factors" / f"{case}.csv")["adjusted_pval"]
    assert null_proportion(pvalues, "smoother") == pytest.approx(expected["pi0_smoother"], abs=2e-5)
    assert null_proportion(pvalues, "convex") == pytest.approx(expected["pi0_density"], abs=2e-4)


def test_matches_limma():
    expected = cases(STORED / "linear")["prop_true_null"]["scalars"]
    pvalues = read_table(STORED / "linear" / "cases" / "two_group.csv")["p:cond[T.trt]"]
    assert null_proportion(pvalues) == pytest.approx(expected["lfdr"], abs=1e-10)
    assert null_proportion(pvalues, "convex") == pytest.approx(expected["convest"], abs=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_missing_pvalues_are_not_counted(method):
    pvalues = np.random.default_rng(0).beta(0.6, 1, 500)
    assert null_proportion([*pvalues, np.nan], method) == null_proportion(pvalues[::-1], method)
    assert np.isnan(null_proportion([np.nan], method))


@pytest.mark.parametrize("method", METHODS)
def test_extremes(method):
    assert null_proportion(np.ones(100), method) == pytest.approx(1)
    assert null_proportion(np.zeros(100), method) == pytest.approx(0, abs=1e-4)


def test_refuses_what_is_no_pvalue():
    with pytest.raises(ValueError, match="range from -3 to"):
        null_proportion([-3, 0.5])
    with pytest.raises(ValueError, match="smoother"):
        null_proportion([0.5], "smoothed")
