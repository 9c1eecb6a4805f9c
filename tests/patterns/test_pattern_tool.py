"""`tl.patterns` as users call it."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special

import ebayes as eb
from reference import assert_close

METHODS = ["moderated", "GG", "LNN", "LNNMV"]


def study(levels="ABC", size=4, n_genes=300, seed=0):
    """Simulated log2 values. The first 30 genes are higher in the last level, and the next 30 lower in the first."""
    rng = np.random.default_rng(seed)
    values = rng.normal(8, 1.5, n_genes) + rng.normal(size=(len(levels) * size, n_genes)) * rng.lognormal(
        -1.5, 0.3, n_genes
    )
    values[-size:, :30] += 3
    values[:size, 30:60] -= 3
    obs = pd.DataFrame({"group": np.repeat(list(levels), size), "donor": [f"d{i}" for i in range(size)] * len(levels)})
    return ad.AnnData(
        values, obs=obs.rename(index="s{}".format), var=pd.DataFrame(index=[f"g{i}" for i in range(n_genes)])
    )


def posteriors(adata, groupby="group", **options):
    return eb.get.posteriors(eb.tl.patterns(adata, groupby, copy=True, **options))


def found_the_truth(adata):
    best = adata.var["pattern_best"].astype(str).to_numpy()
    truth = np.repeat(["A = B | C", "A | B = C", "A = B = C"], [30, 30, adata.n_vars - 60])
    return np.mean(best[:60] == truth[:60]) > 0.85 and np.mean(best[60:] == truth[60:]) > 0.95


@pytest.mark.parametrize("method", METHODS)
def test_results_agree_with_each_other_and_the_truth(method):
    adata = study()
    eb.tl.patterns(adata, "group", method=method)
    posterior, table = eb.get.posteriors(adata), eb.get.results(adata, "pattern")
    assert adata.var.columns.tolist() == ["pattern_best", "pattern_prob", "pattern_prob_de", "pattern_qval"]
    assert found_the_truth(adata)
    assert_close(adata.var["pattern_prob"], posterior.max(axis=1))
    assert_close(adata.var["pattern_prob_de"], 1 - posterior["A = B = C"])
    assert_close(table["qval"], (1 - table["prob_de"]).expanding().mean())
    assert_close(eb.get.pattern_differences(adata)["C vs A"], 1 - posterior["A = B = C"] - posterior["A = C | B"])
    assert set(eb.get.pattern_genes(adata)["gene"]) == set(table["gene"][table["qval"] <= 0.05])
    assert eb.get.pattern_genes(adata, pattern="C | B = A").equals(eb.get.pattern_genes(adata, pattern="A = B | C"))
    assert np.isnan(eb.get.pattern_threshold(adata, pattern="A = C | B"))

    means, raw = eb.get.pattern_means(adata), adata.to_df().groupby(adata.obs["group"], observed=True).mean().T
    assert_close((means["C"] - means["B"]).iloc[:30].mean(), 3, 0.05)
    assert_close(means.mean().mean(), raw.mean().mean(), 0.005)
    assert means.iloc[60:].std(axis=1).mean() < 0.3 * raw.iloc[60:].std(axis=1).mean()


def test_the_leukemia_subtypes(leukemia):
    eb.tl.patterns(leukemia, "subtype")
    assert eb.get.posteriors(leukemia).shape == (12625, 203)
    assert leukemia.var.loc["33355_at", "pattern_best"].endswith("| E2A/PBX1")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("ordered", [False, True])
def test_units_and_scales_change_nothing(method, ordered):
    adata, options = study("AB" if ordered else "ABC"), {"method": method, "ordered": ordered}
    expected = posteriors(adata, **options)
    for scale, values in {"linear": 1000 * 2**adata.X, "ln": adata.X * np.log(2) - 20}.items():
        adata.layers[scale] = values
        assert_close(posteriors(adata, layer=scale, input_scale=scale, **options), expected, 1e-6)


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from(METHODS))
def test_order_reference_and_storage_change_nothing(seed, method):
    adata, rng = study(seed=seed), np.random.default_rng(seed)
    shuffled = adata[rng.permutation(adata.n_obs), rng.permutation(adata.n_vars)].copy()
    shuffled.X = sparse.csr_matrix(shuffled.X)
    found = posteriors(shuffled, method=method, reference="C").loc[adata.var_names]
    same = ["C = A = B", "C | A = B", "C = A | B", "C = B | A", "C | A | B"]
    assert_close(found[same], posteriors(adata, method=method), 1e-6)


@pytest.mark.parametrize("method", ["moderated", "LNN", "LNNMV"])
def test_a_huge_mean_or_unit_changes_nothing(method):
    adata = study()
    expected = posteriors(adata, method=method)
    for values in (adata.X + 1e8, adata.X * 1e7, adata.X * 1e-7):
        assert_close(posteriors(ad.AnnData(values, adata.obs), method=method, input_scale="as_is"), expected, 1e-4)


def test_every_notation_means_the_same(tmp_path):
    adata = study("ABCD", size=2)
    numeric = ["1 1 1 1 1 1 0 0", "5, 5, 5, 5, 2, 2, 0, 0", "1 1 2 2 2 2 0 0"]
    (path := tmp_path / "patterns.txt").write_text("# three patterns\n" + "\r\n".join(numeric) + "\n\n")
    expected = posteriors(adata[:6].copy(), patterns=["A = B | C", "A | B = C"])
    assert expected.columns.tolist() == ["A = B = C", "A = B | C", "A | B = C"]
    for options in (
        {"patterns": ["C|B=A", ' "A" | C == B '], "groups": ["A", "B", "C"]},
        {"patterns": [[["A", "B"], ["C"]], [["A"], ["B", "C"]]], "groups": ["B", "C"], "reference": "A"},
        {"patterns": numeric},
        {"patterns": path},
        {"patterns": str(path), "groupby": None},
        {"patterns": np.array([[1, 1, 1, 1, 2, 2, 0, 0], [1, 1, 2, 2, 2, 2, 0, 0]])},
    ):
        assert_close(posteriors(adata, **options), expected, 1e-7)
    last = posteriors(adata[:6].copy(), patterns=["A = B | C", "A | B = C", "A = B = C"])
    assert_close(last[expected.columns], expected, 1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_the_direction_is_in_the_label(method):
    adata = study(n_genes=150)
    eb.tl.patterns(adata, "group", method=method, ordered=True)
    assert adata.var["pattern_best"].iloc[:30].mode()[0] == "A = B < C"
    assert adata.var["pattern_best"].iloc[30:60].mode()[0] == "A < B = C"
    assert eb.get.pattern_genes(adata, pattern="C < A = B").empty
    assert len(eb.get.pattern_genes(adata, pattern="C | A = B", fdr=0.2)) >= 28
    chosen = posteriors(adata, method=method, patterns=["C > A = B", "A | B = C"])
    assert chosen.columns.tolist() == ["A = B = C", "A = B < C", "A < B = C", "B = C < A"]


def test_any_level_name_works():
    names = ["CD4<10", "a = b", "β/2 $x$"]
    adata = study(names)
    found = posteriors(adata, patterns=[[names[:2], names[2:]], '"CD4<10" | "a = b" = β/2 $x$'])
    assert found.columns[1] == '"CD4<10" = "a = b" | β/2 $x$'
    assert_close(posteriors(adata, patterns=found.columns), found)
    numbered = study([1, 2, 3])
    assert_close(posteriors(numbered, groups=[1, 2, 3], patterns=["1 = 2 | 3", [[1], [2, 3]]]), found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"patterns": ["A | B"]}, "leaves out 'C'.*groups"),
        ({"patterns": ["A | B = C = A"]}, "repeats 'A'"),
        ({"patterns": ["A | B = c"]}, "Did you mean 'C'"),
        ({"patterns": ["A | B < C"]}, "mixes"),
        ({"patterns": ["A | B = C", "C = B | A"]}, "1 and 2 are the same"),
        ({"patterns": ["A = B = C"]}, "only pattern"),
        ({"patterns": []}, "one or more"),
        ({"patterns": [["A", "B"], ["C"]]}, "Cannot read"),
        ({"patterns": "absent.txt"}, "neither a file nor"),
        ({"patterns": ["1 1 2"]}, "each of the 12 samples"),
        ({"patterns": ["1 " * 12, "A | B | C"]}, "mixes numbers"),
        ({"patterns": ["1 " * 12, "1 " * 4 + "2 " * 4 + "0 " * 4]}, "0 in all patterns or in none"),
        ({"patterns": ["1 2 " * 6]}, "samples of 'A' different numbers"),
        ({"groupby": None}, "Say which conditions"),
        ({"groupby": "age"}, "holds numbers"),
        ({"groups": ["A", "Z"]}, "names 'Z'"),
        ({"method": "lnn"}, "Did you mean 'LNN'"),
        ({"method": "GG", "covariates": "donor"}, "cannot take `covariates`"),
        ({"method": "LNN", "block": "donor", "weights": np.ones(12)}, "cannot take `block` or `weights`"),
        ({"method": "LNNMV", "layer": "counts"}, "cannot take counts"),
        ({"method": "GG", "input_scale": "as_is"}, "not intensities"),
        ({"n_clusters": "bic"}, "whole number"),
        ({"n_clusters": 21}, "Up to 20"),
        ({"n_clusters": 2, "cluster_by": "kind"}, "Leave `n_clusters` out"),
        ({"mask_var": np.arange(300) < 5}, "need 10 usable"),
        ({"model": {"parameters": {}, "proportions": [1]}}, "published family"),
        ({"method": "LNN", "model": {"parameters": {"mu0": 1}, "proportions": [0.2] * 5}}, "not the parameters"),
        (
            {"method": "LNN", "model": {"parameters": {"mu0": 1}, "proportions": [0.5] * 2}},
            "sum to 1 over 1 clusters x 5",
        ),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(options, message):
    adata = study()
    adata.obs["age"], adata.layers["counts"] = np.linspace(20, 70, 12), np.rint(2**adata.X)
    with pytest.raises((ValueError, TypeError), match=message):
        eb.tl.patterns(adata, **{"groupby": "group"} | options)
    assert not adata.uns
    assert adata.var.empty


def test_limits():
    assert posteriors(study("ABCDEFGH", size=2, n_genes=100)).shape == (100, 4140)
    nine = study("ABCDEFGHI", size=2)
    with pytest.raises(ValueError, match=r"2 to 8 conditions, but there are 9.*patterns="):
        eb.tl.patterns(nine, "group")
    with pytest.raises(ValueError, match="2 to 5 conditions"):
        eb.tl.patterns(nine, "group", ordered=True, groups=list("ABCDEF"))
    with pytest.raises(ValueError, match="pass the limit"):
        eb.tl.patterns(study("ABCDEFGH", size=2, n_genes=4000), "group", n_clusters=20)
    assert posteriors(nine, patterns="A = B = C = D = E = F = G = H | I").iloc[:30, 1].min() > 0.9


@pytest.mark.parametrize("method", METHODS)
def test_genes_that_cannot_be_judged_say_why(method):
    adata = study()
    expected = posteriors(adata[:, 2:].copy(), method=method)
    adata.X[:, 0], adata.X[:, 1] = 5, np.nan
    assert_close(posteriors(adata, method=method).iloc[2:], expected, 1e-7)

    adata.X[:4, 2] = adata.X[4:, 3] = adata.X[[0, 5], 4] = np.nan
    eb.tl.patterns(adata, "group", method=method)
    status = eb.get.results(adata, "pattern").set_index("gene")["status"][adata.var_names[:5]]
    assert status.tolist() == ["constant", "all missing", "not estimable", "not estimable", "tested"]
    assert adata.var.iloc[:4].isna().all(axis=None)
    assert adata.var["pattern_best"].iloc[4] == "A = B | C"
    differences = eb.get.pattern_differences(adata).loc["g2"]
    assert differences.isna().tolist() == [True, True, False]
    assert differences["C vs B"] > 0.99
    assert eb.get.pattern_means(adata).loc["g2"].isna().tolist() == [True, False, False]


def test_intensities_of_zero():
    adata = study()
    adata.X = 2**adata.X
    adata.X[0, :2] = 0, -3
    with pytest.raises(ValueError, match="pseudocount"):
        eb.tl.patterns(adata, "group", input_scale="linear")
    eb.tl.patterns(adata, "group", method="GG", input_scale="linear")
    assert eb.get.results(adata, "pattern")["status"].iloc[-2:].tolist() == ["not positive"] * 2
    assert_close(eb.get.posteriors(adata).iloc[2:], posteriors(adata[:, 2:].copy(), method="GG", input_scale="linear"))


@pytest.mark.parametrize("options", [{"covariates": "donor"}, {"design": "~ donor + group"}, {"block": "donor"}])
def test_donors_are_accounted_for(options):
    adata = study()
    adata.X += np.tile(np.random.default_rng(1).normal(0, 3, (4, 300)), (3, 1))
    assert not found_the_truth(eb.tl.patterns(adata, "group", copy=True))
    assert found_the_truth(eb.tl.patterns(adata, "group", copy=True, **options))


def test_weights_and_counts():
    adata, rng = study(), np.random.default_rng(1)
    assert_close(posteriors(adata, weights=np.full(12, 7.0)), posteriors(adata), 1e-6)
    counts = ad.AnnData(rng.poisson(2**adata.X * rng.uniform(0.5, 4, (12, 1))), adata.obs, adata.var)
    assert found_the_truth(eb.tl.patterns(counts, "group", copy=True, counts=eb.Counts(filter=False)))
    adata.X[5] += rng.normal(0, 10, 300)
    assert not found_the_truth(eb.tl.patterns(adata, "group", copy=True))
    assert found_the_truth(eb.tl.patterns(adata, "group", copy=True, weights=np.where(np.arange(12) == 5, 1e-3, 1)))


def two_kinds():
    adata = study(n_genes=400)
    adata.X[:, 1::2] += np.random.default_rng(1).normal(0, 1.2, (12, 200))
    adata.var["kind"] = ["quiet", "noisy"] * 200
    return adata


@pytest.mark.parametrize(("method", "criterion"), [("moderated", "bic"), ("GG", "bic"), ("LNN", "hq"), ("LNN", "aic")])
def test_the_number_of_clusters_is_chosen(method, criterion):
    adata = two_kinds()
    eb.tl.patterns(adata, "group", method=method, n_clusters=[1, 2], criterion=criterion)
    model = eb.get.model(adata, "pattern")
    assert model.n_clusters == 2
    assert pd.crosstab(adata.var["kind"], adata.var["pattern_cluster"]).max(axis=1).min() > 180
    price = {"aic": 2, "bic": np.log(400), "hq": 2 * np.log(np.log(400))}[criterion]
    assert model.criteria[2] == pytest.approx(price * (model.hyperparameters.size + 9) - 2 * model.log_likelihood)


def test_one_cluster_is_chosen_where_there_is_one():
    adata = eb.tl.patterns(study(), "group", n_clusters=range(1, 4), copy=True)
    assert eb.get.model(adata, "pattern").n_clusters == 1
    assert eb.get.pattern_clusters(adata).eq(1).all(axis=None)


@pytest.mark.parametrize("method", ["moderated", "LNNMV"])
def test_given_clusters(method):
    adata = two_kinds()
    adata.var.loc["g0", "kind"] = None
    eb.tl.patterns(adata, "group", method=method, cluster_by="kind", same_proportions=True)
    assert adata.var["pattern_cluster"].iloc[1:].tolist() == adata.var["kind"].iloc[1:].tolist()
    assert eb.get.results(adata, "pattern")["status"].iloc[-1] == "no cluster"
    quiet = adata[:, 2:8:2].copy()
    again = posteriors(quiet, model=eb.get.model(adata, "pattern"), cluster_by="kind")
    assert_close(again, eb.get.posteriors(quiet))


@pytest.mark.parametrize(
    "options", [*({"method": m} for m in METHODS), {"trend": True}, {"patterns": "A < B < C", "reference": "B"}]
)
def test_new_genes_are_judged_by_a_saved_model(options, tmp_path):
    adata = eb.tl.patterns(study(), "group", copy=True, **options)
    adata.write_h5ad(tmp_path / "fit.h5ad")
    model, few = eb.get.model(ad.read_h5ad(tmp_path / "fit.h5ad"), "pattern"), study()[:, [0, 40, 100]].copy()
    pd.testing.assert_frame_equal(posteriors(few, model=model), eb.get.posteriors(adata).iloc[[0, 40, 100]], atol=1e-9)
    with pytest.raises(ValueError, match="of the conditions"):
        posteriors(study("ABD"), model=model)
    with pytest.raises(ValueError, match="other patterns"):
        posteriors(few, model=model, patterns="A | B | C")


def test_a_family_of_ones_own():
    def log_density(blocks, alpha, alpha0, nu):
        shape = blocks.n * alpha + alpha0
        constant = special.gammaln(shape) - blocks.n * special.gammaln(alpha) - special.gammaln(alpha0)
        return constant + alpha0 * np.log(nu) + alpha * blocks.n * blocks.mean - shape * np.log(nu + blocks.total)

    start = {"alpha": 1.0, "alpha0": 1.0, "nu": 1.0}
    family, adata = eb.stats.Family("mine", log_density, start, positive=list(start)), study()
    eb.tl.patterns(adata, "group", method=family)
    assert_close(eb.get.posteriors(adata), posteriors(adata, method="GG"), 1e-4)
    assert_close(posteriors(adata, method=family, model=eb.get.model(adata, "pattern")), eb.get.posteriors(adata))
    assert len(eb.pl.diagnostics(adata, "pattern").axes) == 4
    with pytest.raises(ValueError, match="block_means"):
        eb.tl.patterns(adata, "group", method=family, ordered=True)
    with pytest.raises(ValueError, match="not finite"):
        eb.tl.patterns(adata, "group", method=eb.stats.Family("bad", log_density, start | {"nu": -1.0}))


def test_many_small_differences_are_not_written_off_as_a_wide_null(leukemia):
    eb.tl.patterns(leukemia, "lineage")
    eb.tl.moderated_t(leukemia, "lineage")
    assert np.sum(leukemia.var["pattern_qval"] <= 0.05) > 0.8 * np.sum(leukemia.var["de_padj"] <= 0.05)


def test_a_cluster_may_come_out_empty():
    values = np.random.default_rng(3).normal(8, 0.3, (12, 300))
    found = posteriors(ad.AnnData(values, study().obs), n_clusters=3, same_proportions=True)
    assert found["A = B = C"].min() > 0.5


def test_strata_are_fitted_apart():
    parts = {"x": study(), "y": study("AB", seed=1)}
    adata = ad.concat(parts, label="tissue", index_unique="-")
    eb.tl.patterns(adata, "group", split_by="tissue")
    for name, part in parts.items():
        pd.testing.assert_frame_equal(eb.get.posteriors(adata, stratum=name), posteriors(part), atol=1e-7)
    assert len(eb.get.results(adata, "pattern")) == 600


def test_results_follow_their_genes_through_a_file(tmp_path):
    adata = eb.tl.patterns(study(["A/1", "B", "C"]), "group", method="LNN", n_clusters=2, copy=True)
    adata[:, ::-3].copy().write_h5ad(tmp_path / "fit.h5ad")
    read = ad.read_h5ad(tmp_path / "fit.h5ad")
    for get in (eb.get.posteriors, eb.get.pattern_means, eb.get.pattern_differences, eb.get.pattern_clusters):
        assert_close(get(read), get(adata).loc[read.var_names])
        assert get(read).columns.tolist() == get(adata).columns.tolist()
    assert repr(eb.get.model(read, "pattern")) == repr(eb.get.model(adata, "pattern"))
    assert len(eb.pl.diagnostics(read, "pattern").axes) == 6


@pytest.mark.parametrize("options", [{}, {"trend": True, "robust": True}, {"method": "GG"}, {"method": "LNNMV"}])
def test_plots_draw_the_fit(options):
    adata = eb.tl.patterns(study(["$A_1^", "B", "C"], n_genes=2000), "group", copy=True, **options)
    bars = eb.pl.pattern_proportions(adata)
    assert_close(bars.patches[0].get_width(), 100 * eb.get.posteriors(adata).mean().iloc[1:].max())
    bars.figure.canvas.draw()
    profile = eb.pl.pattern_profiles(adata, patterns="C | B = $A_1^").axes[0]
    lines = np.array(profile.collections[0].get_segments())[..., 1]
    assert_close(np.median(lines, axis=0), [-1, -1, 2], 0.15)

    density = eb.pl.pattern_variances(adata).lines[0].get_xydata()
    assert_close(np.trapezoid(density[:, 1], np.log10(density[:, 0])), 1, 0.01)
    quantiles = eb.pl.pattern_variances(adata, kind="qq").lines[0].get_xydata()
    assert 0.7 < np.median(quantiles[:, 1] / quantiles[:, 0]) < 1.3
    assert len(eb.pl.pattern_cv(adata).lines[0].get_xdata()) == 2000
    if "method" not in options:
        with pytest.raises(ValueError, match="density of expression"):
            eb.pl.pattern_marginal(adata)
        return
    x, y = eb.pl.pattern_marginal(adata).lines[0].get_data()
    assert_close([np.trapezoid(y, x), np.trapezoid(x * y, x)], [1, 8], 0.04)
    for ax in eb.pl.pattern_qq(adata).axes:
        assert np.corrcoef(*ax.lines[0].get_data())[0, 1] > 0.97
