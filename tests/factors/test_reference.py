"""R's FAMT 2.6, through the public functions."""

import numpy as np
import pytest

import ebayes as eb
from reference import STORED, assert_close, cases, public, public_study, read_study, read_table


@pytest.fixture(scope="module", params=["condition", "dose", "chicken"])
def case(request):
    """The study after the published test, and R's settings and figures, genes and scores."""
    name = request.param
    if name == "chicken":
        folder, adata, suffix = public("reference", "factors", "public"), public_study(name), ".csv.gz"
    else:
        folder, suffix = STORED / "factors", ".csv"
        adata = read_study(folder / "expression.csv", folder / "expression_samples.csv")
        adata.obs["age"] = adata.obs["age"].astype(float)
    expected = cases(folder)[name]
    arguments = {"groupby": expected["tested"], "covariates": expected["covariates"]}
    eb.tl.factor_adjusted_t(adata, **arguments, method="famt", n_factors=expected["n_factors"])
    eb.tl.factors(adata, **arguments, method="famt")
    eb.tl.factors(adata, **arguments, key_added="default")
    return adata, expected, read_table(folder / f"{name}{suffix}"), read_table(folder / f"{name}_scores.csv")


def test_pvalues(case):
    adata, expected, genes, _ = case
    table = eb.get.results(adata, "adjusted", test="f" if expected["tested"] == "dose" else "t")
    table = table.set_index("gene").loc[genes.index]
    assert_close(table["pval"], genes["adjusted_pval"], 1e-6, relative=True)
    assert_close(table["pval_unadjusted"], genes["raw_pval"], 1e-6, relative=True)
    assert_close(table["f"] if "f" in table else table["t"] ** 2, genes["adjusted_f"], 1e-6)


def test_scores_and_loadings(case):
    adata, expected, genes, scores = case
    ours = adata.obsm["X_adjusted_factors"]
    order_and_sign = np.linalg.lstsq(ours, scores)[0].round()
    assert_close(ours @ order_and_sign, scores)
    assert_close(adata.varm["adjusted_loadings"] @ order_and_sign, genes.filter(like="loading"))
    assert_close(adata.varm["adjusted"]["specific_variance"], genes["uniqueness"], 0.01, relative=True)
    assert eb.get.model(adata, "adjusted").common_variance == pytest.approx(expected["common_variance"], abs=0.003)


def test_criterion(case):
    adata, expected, _, _ = case
    model = eb.get.model(adata, "factors")
    # With over 1,000 genes, R's figures are those of one random sample of them.
    tolerance = 0.03 if adata.n_vars > 1000 else 1e-5
    assert_close(model.criterion["variance_inflation"], expected["criterion_0_to_8"], tolerance, relative=True)
    assert model.n_factors == eb.get.model(adata, "default").n_factors == expected["chosen_n_factors"]


def test_pi0_and_discoveries(case):
    adata, expected, _, _ = case
    table = eb.get.discoveries(adata, fdr=[0.05, 0.1, 0.15]).tail(3)
    assert table["unadjusted"].tolist() == [row["raw"] for row in expected["rejections"]]
    assert table["adjusted"].tolist() == [row["adjusted"] for row in expected["rejections"]]
    assert_close(table["pi0"], expected["pi0_smoother"], 2e-5)
    assert_close(eb.get.discoveries(adata, pi0="convex")["pi0"].iloc[-1], expected["pi0_density"], 2e-4)


@pytest.mark.parametrize(("method", "tolerance"), [("famt", 1e-6), ("moderated", 0.1)])
def test_chicken_factors_are_hatch_and_weight(method, tolerance):
    adata, expected = public_study("chicken"), cases(public("reference", "factors", "public"))["chicken"]
    eb.tl.factors(adata, "Af", covariates="Mere", method=method)
    table = eb.get.factor_associations(adata)
    for column in ("Lot", "Pds9s"):
        theirs = sorted(row[column] for row in expected["factor_by_sample_column_pvalues"])
        assert_close(table.loc[table["column"] == column, "pval"], theirs, tolerance, relative=True)
