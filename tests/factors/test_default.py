"""The default method: what it equals, what it finds, and what it must not remove."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import ebayes as eb
import trials
from ebayes.stats.factors import _sample
from factors import studies
from factors.studies import simulated
from reference import assert_close, public_study


def adjusted(adata, groupby="group", **arguments):
    eb.tl.factor_adjusted_t(adata, groupby, **arguments)
    return adata.varm["adjusted"]


def n_factors(adata):
    return eb.get.model(adata, "adjusted").n_factors


def recovered(adata):
    """The smallest canonical correlation between the true factors and the scores."""
    true, found = (np.linalg.qr(m - m.mean(axis=0))[0] for m in (adata.obsm["true"], adata.obsm["X_adjusted_factors"]))
    return np.linalg.svd(true.T @ found, compute_uv=False).min()


@pytest.mark.parametrize(("n", "n_genes", "share"), [(6, 2000, 0.1), (24, 600, 0.4), (24, 40, 0.1), (150, 300, 0.4)])
def test_without_a_factor_it_is_the_moderated_t(n, n_genes, share):
    adata = simulated(n, n_genes, 0, share=share, size=2)
    table = adjusted(adata)
    eb.tl.moderated_t(adata, "group", covariates="X_adjusted_factors")
    assert adata.obsm["X_adjusted_factors"].shape == (n, 0)
    np.testing.assert_array_equal(table["pval"], adata.var["de_pval"])


@pytest.mark.parametrize("method", ["moderated", "famt"])
@pytest.mark.parametrize(("n", "count"), [(12, 1), (30, 3), (120, 5)])
def test_finds_the_factors(n, count, method):
    adata = simulated(n, n_factors=count)
    adjusted(adata, method=method)
    assert n_factors(adata) == count
    assert recovered(adata) > 0.97


def _with(kind):
    adata, rng = simulated(), np.random.default_rng(1)
    adata.obs["donor"] = [f"d{i // 2}" for i in range(adata.n_obs)]
    if kind == "counts":
        adata.X = rng.poisson(2 ** (adata.X + rng.normal(size=adata.n_vars)))
    if kind == "missing":
        adata.X[rng.random(adata.shape) < np.linspace(0, 0.4, adata.n_obs)[:, None]] = np.nan
    if kind == "blocks":
        adata.X += np.repeat(rng.normal(0, 0.5, (adata.n_obs // 2, adata.n_vars)), 2, axis=0)
    if kind in ("sample weights", "value weights", "estimated weights"):
        sd = np.where(rng.random(adata.shape if kind == "value weights" else (adata.n_obs, 1)) < 0.2, 1.5, 0)
        adata.X += rng.normal(size=adata.shape) * sd
        adata.layers["w"] = np.broadcast_to(1 / (0.35 + sd**2), adata.shape).copy()
        adata.obs["quality"] = adata.layers["w"][:, 0]
    return adata


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        ("plain", {"trend": True, "robust": True, "min_log2fc": 0.2, "alternative": "greater"}),
        ("counts", {}),
        ("missing", {}),
        ("blocks", {"block": "donor"}),
        ("sample weights", {"weights": "quality"}),
        ("value weights", {"weights": "w"}),
        ("estimated weights", {"estimate_weights": True}),
    ],
)
def test_it_is_the_moderated_t_with_and_without_the_scores(kind, arguments):
    adata = _with(kind)
    table = adjusted(adata, **arguments)
    assert n_factors(adata) == 2
    assert recovered(adata) > 0.97
    eb.tl.moderated_t(adata, "group", **arguments)
    assert_close(table["pval_unadjusted"], adata.var["de_pval"], relative=True)
    eb.tl.moderated_t(adata, "group", covariates="X_adjusted_factors", **arguments)
    assert_close(table["pval"], adata.var["de_pval"], 1e-6, relative=True)


@pytest.mark.parametrize(
    "arguments",
    [
        {"groupby": "age", "covariates": "group"},
        {"groupby": "dose", "covariates": ["group", "age"]},
        {"groupby": "dose", "contrasts": {"ends": {"high": 1, "low": -1}}},
        {"groupby": None, "design": "~ group * dose", "term": "group:dose"},
        {"groupby": None, "design": "~ 1"},
    ],
)
def test_other_designs(arguments):
    adata = simulated(36, share=0)
    adata.X -= 8
    table = adjusted(adata, **arguments)
    eb.tl.factors(adata, **arguments)
    np.testing.assert_array_equal(adata.obsm["X_factors"], adata.obsm["X_adjusted_factors"])
    eb.tl.moderated_t(adata, **arguments | {"covariates": [*np.ravel(arguments.get("covariates", [])), "X_factors"]})
    column = "f_pval" if "f_pval" in table else "pval"
    assert n_factors(adata) == 2
    assert_close(table[column], adata.varm["de"][column], 1e-6, relative=True)
    assert 0.025 < (table[column] < 0.05).mean() < 0.08


@pytest.mark.parametrize("method", ["moderated", "famt"])
@settings(max_examples=3)
@given(seed=st.integers(0, 1000))
def test_order_reference_and_units_change_nothing(method, seed):
    adata, rng = simulated(18, 1300, seed=seed), np.random.default_rng(seed)
    other = adata[rng.permutation(adata.n_obs), rng.permutation(adata.n_vars)].copy()
    other.X = other.X * 3 + 1e6
    ours = adjusted(adata, "dose", method=method)
    theirs = adjusted(other, "dose", reference="mid", method=method, input_scale="as_is").loc[adata.var_names]
    assert_close(theirs["f_pval"], ours["f_pval"], 1e-6, relative=True)
    assert_close(other[adata.obs_names].obsm["X_adjusted_factors"], adata.obsm["X_adjusted_factors"], 1e-6)
    assert_close(*(eb.get.model(a, "adjusted").criterion for a in (other, adata)), 1e-4)


def test_giving_the_chosen_number_changes_nothing():
    adata = simulated(confounding=0.6)
    assert_close(adjusted(adata)["pval"], adjusted(adata, n_factors=2)["pval"], 1e-6, relative=True)


@pytest.mark.parametrize("method", ["moderated", "famt"])
def test_storage_and_useless_genes_change_nothing(method):
    adata = simulated()
    padded = adata.copy()
    padded.X[:, :2] = [0, 7]
    padded.X = sparse.csr_array(padded.X)
    table = adjusted(padded, method=method)
    assert_close(table["pval"][2:], adjusted(adata[:, 2:].copy(), method=method)["pval"], 1e-6, relative=True)
    assert table["status"][:2].tolist() == ["all zero", "constant"]
    assert np.isnan(padded.varm["adjusted_loadings"][:2]).all()


@pytest.mark.parametrize(("kind", "enough"), [("plain", 300), ("plain", 70), ("counts", 70), ("missing", 70)])
def test_a_sample_of_many_genes_gives_the_same_factors(kind, enough, monkeypatch):
    monkeypatch.setattr(_sample, "_MAX_GENES", enough)
    monkeypatch.setattr(_sample, "_BLOCK_VALUES", 24 * 32)
    adata = _with(kind)
    adjusted(adata, n_factors=2)
    assert recovered(adata) > 0.93
    assert np.isfinite(adata.varm["adjusted_loadings"]).mean() > 0.99


def mean_scores(draw, n_runs):
    """The mean FDR and power, with the factors and without."""
    runs = []
    for seed in range(n_runs):
        table = adjusted(adata := draw(seed))
        scores = (trials.score(table[name] <= 0.05, adata.var["planted"]) for name in ("padj", "padj_unadjusted"))
        runs.append([[score["fdr"], score["power"]] for score in scores])
    return np.mean(runs, axis=0)


def test_more_power_on_real_noise():
    noise = trials.leukemia_noise()
    (fdr, power), (_, before) = mean_scores(lambda s: trials.draw(noise, "factors", 24, np.random.default_rng(s)), 15)
    assert fdr < 0.1
    assert power > 1.2 * before


def test_a_confounded_batch_on_real_noise():
    noise = trials.leukemia_noise()
    (fdr, power), (before, _) = mean_scores(lambda s: studies.with_batch(noise, 24, np.random.default_rng(s), 0.8), 10)
    assert fdr < 0.15 < 0.7 < before
    assert power > 0.05


@pytest.mark.parametrize("mean_loading", [0, 0.5])
def test_a_widespread_effect_is_kept(mean_loading):
    """Hardest where the effects all go one way, and so do the loadings."""
    (fdr, power), (_, before) = mean_scores(
        lambda seed: simulated(30, 1000, 1, share=0.4, mean_loading=mean_loading, seed=seed), 5
    )
    assert fdr < 0.06
    assert power > max(before, 0.85)


def test_differences_between_tissues_are_not_taken_for_factors():
    table = adjusted(public_study("mammary"))
    assert (table["f_padj"] < 0.05).sum() >= 0.95 * (table["f_padj_unadjusted"] < 0.05).sum()


def test_a_weak_factor_cannot_explain_large_effects_in_all_genes():
    adata, rng = simulated(12, 2000, 0, share=0), np.random.default_rng(2)
    effects = rng.normal(0, 3, adata.n_vars)
    loadings = 0.05 * effects + rng.normal(0, 0.2, adata.n_vars)
    adata.X += np.outer(adata.obs["group"] == "B", effects) + np.outer(rng.normal(size=12), loadings)
    assert np.polyfit(effects, adjusted(adata)["log2fc"], 1)[0] > 0.95
