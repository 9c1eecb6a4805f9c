"""What `groupby`, `term` and `contrasts` mean in a formula."""

import numpy as np
import pytest

import ebayes as eb
from studies import assert_refused, assert_same, run, study


def dosed():
    adata = study()
    adata.obs["dose"] = np.arange(adata.n_obs) // 2 % 3 * 5
    return adata


def test_a_groupby_inside_c_has_levels():
    expected = run("moderated_t", dosed(), "dose", reference=0, covariates="group")
    table = run("moderated_t", dosed(), "dose", design="~ C(dose) + group")
    assert set(table["comparison"]) == {"5 vs 0", "10 vs 0"}
    assert_same(table, expected)


@pytest.mark.parametrize("order", [["x", "y"], ["y", "x"]])
def test_a_slope_is_averaged_over_an_interaction_whatever_its_baseline(order):
    adata = study()[3:].copy()
    adata.obs["batch"] = adata.obs["batch"].cat.reorder_categories(order)
    eb.tl.moderated_t(adata, "age", design="~ age * batch", covariates="group")
    age, in_y = adata.obs["age"], adata.obs["batch"] == "y"
    design = np.column_stack([age * ~in_y, age * in_y, in_y, ~in_y, adata.obs["group"] == "B"]).astype(float)
    slopes = np.linalg.lstsq(design, adata.X)[0][:2]
    np.testing.assert_allclose(adata.var["de_log2fc"], np.array([1 - in_y.mean(), in_y.mean()]) @ slopes, atol=1e-10)


def test_a_slope_on_a_function_of_groupby():
    adata = study()
    adata.obs["log_age"] = np.log(adata.obs["age"])
    assert_same(run("moderated_t", adata, "age", design="~ np.log(age)"), run("moderated_t", adata, "log_age"))


@pytest.mark.parametrize("design", ["~ age + I(age**2)", "~ bs(age, df=3)", "~ np.log(age) * batch"])
def test_a_curve_has_no_one_slope(design):
    assert_refused("moderated_t", study(), "no one slope", "age", design=design)


@pytest.mark.parametrize(("groupby", "column", "term"), [("age", "age", "bs(age, df=3)"), (None, "dose", "C(dose)")])
def test_a_term_may_be_named_by_its_column(groupby, column, term):
    design = f"~ group + {term}"
    expected = run("moderated_t", dosed(), None, design=design, term=term)
    assert_same(run("moderated_t", dosed(), groupby, design=design, term=column), expected)


@pytest.mark.parametrize(
    "design", ["~ 0 + group + batch", "~ batch + group", "~ C(batch) + C(group)", "~ batch + C(group)"]
)
@pytest.mark.parametrize("contrast", ["B - A", {"B": 1, "A": -1}])
def test_contrasts_find_the_factor_whose_levels_they_name(design, contrast):
    expected = run("moderated_t", study(), covariates="batch")
    assert_same(run("moderated_t", study(), None, design=design, contrasts={"effect": contrast}), expected)


def test_levels_that_two_factors_share_need_groupby():
    adata = study()
    adata.obs["batch"] = adata.obs["batch"].cat.rename_categories(["A", "B"])
    assert_refused("moderated_t", adata, "as `groupby`", None, design="~ group + batch", contrasts="B - A")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("design", "match"), [("~ C(dose, levels=[0, 5])", "leave out some"), ("~ 0", "no terms")])
def test_formulas_that_lose_samples_or_terms(design, match):
    assert_refused("moderated_t", dosed(), match, None, design=design)
