"""limma's stored outputs, through `tl.moderated_t` and `get`."""

import re

import numpy as np
import pytest

import ebayes as eb
import reference
from linear.cases import FOLDER, load
from reference import assert_close

EXACT = """
    two_group b_proportion_0.1 multi_group covariate_interaction paired trend infinite_df infinite_df_trend treat
    missing_moments missing_moments_trend weights weights_zeros sample_weights contrast_weights contrast_missing
    block_fixed_correlation block_pairs rank_deficient degenerate_moments mulvey_trend
""".split()  # noqa: SIM905
#: limma finds the robust prior's df to 1e-8, and the leukemia values are stored to ten digits.
NEARLY_EXACT = """
    robust trend_robust robust_tails treat_trend_robust missing_moments_robust missing_moments_trend_robust
    infinite_df_robust infinite_df_trend_robust infinite_df_robust_outliers all_plain all_trend_robust
""".split()  # noqa: SIM905
#: limma stops its search for the prior's df, or for each gene's correlation, short of the optimum.
CONVERGED = """
    likelihood_equal_df missing_likelihood missing_likelihood_trend mulvey_likelihood_trend_robust
    block block_weights duplicate_spots
""".split()  # noqa: SIM905
CONVERGED_TOLERANCES = {"df_prior": 5e-4, "p": 2e-3, "B": 2e-3}

#: The columns of a case that are not compared, and why.
NOT_COPIED = {
    "infinite_df": ("F_p", "F has the capped degrees of freedom of t, so that one contrast has one p-value"),
    "missing_moments": (r"(B|var_prior):group\[T.B\]", "they take in g283, whose B - C limma labels B - A"),
    "contrast_weights": ("(coef|u|t|p):.*|F|F_p", "limma approximates them; the exact columns are compared"),
    "contrast_missing": ("(coef|u|t|p):.*|F|F_p", "limma approximates them; the exact columns are compared"),
    "rank_deficient": (".*:x_copy", "asking for an aliased coefficient is an error, not NaN"),
    "degenerate_moments": ("(t|p|B|var_prior):.*|s2_.*|df_prior", "limma lets constant genes into the prior"),
}
LEFT_OUT = {
    "degenerate_moments_robust|degenerate_likelihood": "limma lets constant genes into the prior",
    "missing_likelihood(_trend)?_robust": "limma counts genes without residual df as outliers, which inflates d0",
    "array_weights_genebygene.*": "limma's one-pass update depends on the order of genes; REML is checked on them",
    "filter_by_expr|norm_factors.*|log_cpm|voom.*": "tested with the other methods for counts",
    "remove_batch.*|normalize.*|twocolour.*|camera.*|fry.*": "tested with normalisation and gene sets",
}
TESTED_SEPARATELY = (
    "smoothers|p_adjust.*|prop_true_null|decide_tests.*|infinite_df_likelihood|m_estimation.*|array_weights_reml.*"
)
FIELDS = {
    "coef": "log2fc",
    "t": "t",
    "p": "pval",
    "B": "lods",
    "p_BH": "padj",
    "ci_low": "ci_low",
    "ci_high": "ci_high",
}
FIELDS |= {"mean": "mean", "sigma": "sd", "df_residual": "df_residual", "df_prior": "df_prior", "df_total": "df"}


def analyse(case, **arguments):
    """Run the case, and give our results under the names of its columns."""
    adata, options = case.adata, case.options
    if "ndups" in options:
        adata.var["gene"], arguments["spots"] = np.arange(adata.n_vars) // 2, "gene"
    eb.tl.moderated_t(
        adata,
        design=case.spec["formula"],
        contrasts={name: weights for name, weights in case.contrasts.items() if name != "x_copy"},
        term=options.get("test"),
        weights=options.get("sample_weights", "weights" if "weights" in case.spec else None),
        block=options.get("block"),
        correlation=options.get("correlation"),
        trend=options.get("trend"),
        robust=options.get("winsor_tails", options.get("robust", False)),
        estimator={None: "auto", True: "moments", False: "likelihood"}[options.get("legacy")],
        min_log2fc=options.get("treat_lfc", 0),
        proportion=options.get("proportion", 0.01),
        **arguments,
    )
    genes, model, ours = adata.var_names[:: options.get("ndups", 1)], eb.get.model(adata), {}
    for label in model.contrasts:
        table = eb.get.results(adata, comparison=label, details=True).set_index("gene").loc[genes]
        found = {name: table[field] for name, field in FIELDS.items()} | {"u": table["se"] / table["sd_posterior"]}
        found |= {"s2_prior": table["sd_prior"] ** 2, "s2_post": table["sd_posterior"] ** 2}
        found |= {"var_prior": model.effect_variance[label], "n_BH_0.05": (table["padj"] < 0.05).sum()}
        ours |= found | {f"{name}{exact}:{label}": found[name] for name in found for exact in ("", "_exact")}
    if "de_f" in adata.var:
        table = eb.get.results(adata, test="f").set_index("gene").loc[genes]
        ours |= {"F": table["f"], "F_exact": table["f"], "F_p": table["pval"]}
    return ours | {"correlation": model.parameters.get("correlation"), "status": table["status"]}


@pytest.mark.parametrize("name", EXACT + NEARLY_EXACT + CONVERGED)
def test_matches_limma(name):
    case = load(name)
    ours = analyse(case)
    tested = ours["status"].isin(["tested", "not estimable"]).to_numpy()
    assert set(ours["status"].index[~tested]) <= {"g286", "g289", "g290", "g291"}
    # The gene-wise correlations are compared in test_correlation.py.
    skipped = f"{NOT_COPIED.get(name, [''])[0]}|atanh_correlation|estimable:.*"
    for key, expected in case.expected.items():
        if re.fullmatch(skipped, key):
            continue
        quantity, _, label = key.partition(":")
        quantity, actual = quantity.removesuffix("_exact"), np.asarray(ours[key])
        if actual.ndim:
            estimable = case.expected.get(f"estimable:{label}", np.ones(len(tested)))
            actual, expected = actual[tested], np.where(estimable, expected, np.nan)[tested]
        tolerance = (
            1e-8 if name in EXACT else 1e-6 if name in NEARLY_EXACT else CONVERGED_TOLERANCES.get(quantity, 1e-4)
        )
        try:
            assert_close(actual, expected, tolerance, relative=quantity in {"p", "F_p", "p_BH"})
        except AssertionError as error:
            error.add_note(f"in column {key}")
            raise


def test_every_stored_case_is_accounted_for():
    others = re.compile("|".join([*LEFT_OUT, TESTED_SEPARATELY]))
    remaining = {name for name in reference.cases(FOLDER) if not others.fullmatch(name)}
    assert remaining <= {*EXACT, *NEARLY_EXACT, *CONVERGED}


def test_the_likelihood_reaches_an_infinite_prior_df():
    """limma's search ends at 8,135, so its t is ours with that much of each gene's own variance mixed in."""
    case = load("infinite_df_likelihood")
    ours, theirs = analyse(case), case.expected
    assert np.isinf(ours["df_prior"]).all()
    assert_close(ours["s2_prior"], theirs["s2_prior"], 1e-4)
    posterior = (theirs["df_prior"] * ours["s2_prior"] + 6 * ours["sigma"] ** 2) / (theirs["df_prior"] + 6)
    assert_close(ours["t"] * np.sqrt(ours["s2_post"] / posterior), theirs["t:cond[T.trt]"], 1e-4)


def test_with_an_infinite_prior_df_f_and_t_agree():
    ours = analyse(load("infinite_df"))
    assert_close(ours["F_p"], ours["p"], relative=True)


@pytest.mark.parametrize("name", ["degenerate_moments", "degenerate_moments_robust", "degenerate_likelihood"])
def test_constant_and_empty_genes_are_as_if_absent(name):
    case = load(name)
    ordinary = ~case.adata.var_names.isin(["g289", "g290", "g291", "g292"])
    assert_close(analyse(case)["t"][ordinary], analyse(case, mask_var=ordinary)["t"][ordinary])


@pytest.mark.parametrize("method", ["BH", "BY", "holm", "bonferroni"])
def test_adjusted_pvalues(method):
    ours = analyse(load("two_group"), adjust=method.lower())
    assert_close(ours["p_BH"], load("p_adjust").expected[f"p_adj:{method}"], relative=True)


def test_share_of_true_nulls():
    case, expected = load("two_group"), load("prop_true_null").expected
    pval = analyse(case)["p"]
    assert_close(eb.get.model(case.adata).null_proportion["cond[T.trt]"], expected["lfdr"])
    assert_close(eb.stats.null_proportion(pval, "convex"), expected["convest"], 1e-3)


@pytest.mark.parametrize("family", ["separate", "global"])
@pytest.mark.parametrize("name", ["decide_tests", "decide_tests_BY", "decide_tests_liberal", "decide_tests_holm_lfc"])
def test_calls(name, family):
    """Hierarchical and nested calls are not offered, nor is a fold-change cut-off, which is applied here."""
    case = load(name)
    ours = analyse(case, adjust=case.options["adjust"].lower(), adjust_globally=family == "global")
    calls = eb.get.calls(case.adata, fdr=case.options["alpha"])
    counts = eb.get.calls(case.adata, fdr=case.options["alpha"], counts=True)
    for label in case.contrasts:
        large = ours[f"coef:{label}"].abs() > case.options["lfc"]
        np.testing.assert_array_equal(calls[label] * large, case.expected[f"{family}:{label}"])
        assert counts.loc[label, "up"] - counts.loc[label, "down"] == calls[label].sum()


@pytest.mark.parametrize("name", ["m_estimation", "m_estimation_weights"])
def test_huber_estimates(name):
    """limma's standard errors are too small, and are not copied. It also stops iterating early for a few genes."""
    case = load(name)
    difference = analyse(case, loss="huber")["coef"] - case.expected["coef:cond[T.trt]"]
    assert difference.abs().quantile(0.9) < 1e-4


def test_quality_weights_are_written_to_obs():
    case = load("array_weights_reml")
    eb.tl.moderated_t(case.adata, "cond", covariates="group", estimate_weights=True)
    assert_close(case.adata.obs["de_weight"], case.expected["sample_weights"], 2e-3)
