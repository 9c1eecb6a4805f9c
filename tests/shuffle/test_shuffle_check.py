"""The shuffle check, through the public functions, with a record of the studies that it hands to the method."""

from math import comb

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from mudata import MuData

import ebayes as eb
from ebayes._messages import EbayesWarning
from ebayes.stats.linear._design import orthonormal
from ebayes.tl._run import METHODS


def null_basis(design):
    """Samples x dimensions: an orthonormal basis of the design with nothing in what is tested."""
    along = design.space.over_samples(design.tested)
    along = orthonormal(along / np.linalg.norm(along, axis=0))
    return orthonormal(design.space.basis - along @ (along.T @ design.space.basis), scale=1e3)


def study(n_genes=60, effect=0.0, **columns):
    """Simulated log2 values. `effect`, a number for each sample, is added to a third of the genes."""
    obs = pd.DataFrame({name: list(values) for name, values in columns.items()}).rename(index=lambda i: f"s{i}")
    rng = np.random.default_rng(1)
    values = 8 + rng.normal(size=(len(obs), n_genes)) * rng.uniform(0.3, 0.6, n_genes)
    values[:, : n_genes // 3] += np.reshape(effect, (-1, 1))
    return ad.AnnData(values, obs=obs)


def repeated(labels, times):
    return np.repeat(list(labels), times).tolist()


@pytest.fixture
def check(monkeypatch):
    """Runs the check, and gives its table and the design of each shuffle. It keeps their `analyses`."""

    def run(adata, key="de", **options):
        tool, run.analyses = adata.uns[key]["tool"], []
        method = METHODS[tool]
        with monkeypatch.context() as patch:
            patch.setitem(METHODS, tool, lambda *a, **kw: run.analyses.append(method(*a, **kw)) or run.analyses[-1])
            return eb.tl.shuffle_check(adata, key, **options), [analysis.study.design for analysis in run.analyses]

    return run


def labels(design):
    return np.array(design.levels)[design.groups]


def spans(matrix, columns):
    return np.allclose(matrix @ np.linalg.lstsq(matrix, columns)[0], columns, atol=1e-8)


@pytest.mark.parametrize(
    ("tool", "key"),
    [
        ("moderated_t", "de"),
        ("patterns", "pattern"),
        ("variance_classes", "variance"),
        ("factor_adjusted_t", "adjusted"),
    ],
)
def test_defaults_call_almost_nothing_in_shuffled_leukemia(leukemia, tool, key):
    adata = leukemia[:, ::4].copy()
    getattr(eb.tl, tool)(adata, "lineage")
    table = eb.tl.shuffle_check(adata, key, n_shuffles=5)
    assert len(table) == 5
    assert table["n_calls"].mean() < 1
    assert table["n_calls_real"].iloc[0] == len(eb.get.results(adata, key, fdr=0.05)) > 30


def test_the_marginal_model_calls_hundreds_in_shuffled_leukemia(leukemia):
    adata = leukemia[:, ::4].copy()
    eb.tl.variance_classes(adata, "lineage", method="marginal")
    assert eb.tl.shuffle_check(adata, "variance", n_shuffles=3)["n_calls"].min() > 300


@pytest.mark.parametrize(
    ("tool", "options"),
    [
        ("moderated_t", {"covariates": ["sex", "age"], "robust": (0.05, 0.1), "trend": True}),
        ("moderated_t", {"design": "~ 0 + group + sex", "estimate_weights": True}),
        ("moderated_t", {"block": "donor", "reference": "rest", "alternative": "greater"}),
        ("moderated_t", {"layer": "counts", "counts": eb.Counts(span=0.6), "covariates": "age"}),
        ("patterns", {"covariates": "sex"}),
        ("patterns", {"method": "LNN"}),
        ("variance_classes", {"covariates": "age"}),
        ("factor_adjusted_t", {"covariates": "age", "n_factors": 2}),
    ],
)
def test_a_shuffle_is_the_same_analysis_of_relabelled_samples(leukemia, check, tool, options):
    adata = leukemia[:24, :400].copy()
    adata.obs = study(group="ABC" * 8, sex=repeated("FM", 12), donor=repeated("abcdefgh", 3)).obs
    adata.obs["age"] = np.random.default_rng(0).normal(50, 10, 24)
    adata.layers["counts"] = np.round(2**adata.X)
    getattr(eb.tl, tool)(adata, "group", key_added="real", **options)
    table, designs = check(adata, "real", n_shuffles=2, fdr=0.999)
    for design, analysis, n_calls in zip(designs, check.analyses, table["n_calls"], strict=True):
        adata.obs["group"] = labels(design)
        getattr(eb.tl, tool)(adata, "group", key_added="again", **options)
        assert n_calls == len(eb.get.results(adata, "again", fdr=0.999))
        for field, values in analysis.genes.items():
            if field in ("t", "prob_de", "prob_equal"):
                stored = adata.varm["again"].filter(regex=f"^{field}($|_[ABC]_vs)")
                np.testing.assert_allclose(np.reshape(values, (len(values), -1)), stored.dropna(), atol=1e-6)
                break
        else:
            pytest.fail("No statistic was compared.")


@pytest.mark.parametrize(
    ("columns", "options", "n_distinct"),
    [
        ({"group": "AAABBB"}, {}, comb(6, 3) // 2 - 1),
        ({"group": "AABBBB"}, {}, comb(6, 2) - 1),
        ({"group": "ABABABAB", "donor": "aabbccdd"}, {"covariates": "donor"}, 2**4 // 2 - 1),
        ({"group": "ABABABAB", "donor": "aabbccdd"}, {"block": "donor"}, 2**4 // 2 - 1),
        ({"group": "AAAAABBBB", "donor": "aaabbccdd"}, {"block": "donor"}, comb(4, 2) // 2 - 1),
        ({"group": "AABBAABB", "sex": "FFFFMMMM"}, {"covariates": "sex"}, comb(4, 2) ** 2 // 2 - 1),
        ({"group": "AAABBBCCC"}, {"groups": "B"}, comb(6, 3) // 2 - 1),
        # Four doses in any order, where the reverse of an order gives the same test.
        ({"group": [0.0, 1.0, 2.0, 3.0]}, {}, 24 // 2 - 1),
    ],
)
def test_every_distinct_shuffle_is_run_once_when_there_are_few(columns, options, n_distinct):
    adata = study(**columns)
    eb.tl.moderated_t(adata, "group", **options)
    with pytest.warns(EbayesWarning, match=f"only {n_distinct} of the 50"):
        table = eb.tl.shuffle_check(adata, n_shuffles=50)
    assert len(table) == n_distinct
    assert table["overlap"].max() < 0.99


def test_labels_stay_within_categorical_covariates_and_numbers_with_their_samples(check):
    seconds = 1.7e9 + 1e5 * np.random.default_rng(0).normal(size=16)
    adata = study(group="AAAAAABBAABBBBBB", batch=repeated("xy", 8), seconds=seconds)
    eb.tl.moderated_t(adata, "group", covariates=["batch", "seconds"])
    for design in check(adata)[1]:
        assert (labels(design)[:8] == "B").sum() == 2
        np.testing.assert_array_equal(design.matrix[:, 1], labels(design) == "B")
        np.testing.assert_array_equal(design.matrix[:, 2:], eb.get.model(adata).design.iloc[:, 2:])


def test_blocks_of_any_size_stay_whole_and_within_their_sex(check):
    sizes = [1, 2, 3, 4, 2, 3, 1, 2]
    donors = repeated("abcdefgh", sizes)
    adata = study(donor=donors, group=repeated("AAABABBB", sizes), sex=repeated("FFFFMMMM", sizes))
    eb.tl.moderated_t(adata, "group", covariates="sex", block="donor")
    for design in check(adata, n_shuffles=10)[1]:
        by_donor = pd.Series(labels(design)).groupby(donors)
        assert (by_donor.nunique() == 1).all()
        assert sorted(by_donor.first()[:4]) == list("AAAB")


def test_levels_that_differ_both_within_and_between_blocks_lose_both_effects(check):
    levels = ["WT ctrl", "WT stim"] * 6 + ["KO ctrl", "KO stim"] * 6
    adata = study(effect=np.repeat([0, 3], 12), group=levels, mouse=repeated("abcdefghijkl", 2))
    eb.tl.moderated_t(adata, "group", block="mouse")
    table, designs = check(adata, n_shuffles=10)
    assert table["n_calls_real"].iloc[0] >= 40
    assert table["n_calls"].median() == 0
    for design in designs:
        assert {frozenset(pair) for pair in labels(design).reshape(-1, 2)} == {
            frozenset(levels[:2]),
            frozenset(levels[-2:]),
        }


@pytest.mark.parametrize("formula", [None, "~ 0 + group", "~ C(group, contr.sum)"])
def test_only_the_levels_of_a_comparison_trade_labels(check, formula):
    real = np.array(repeated("ABCDE", 4))
    adata = study(group=real)
    contrasts = {"first": {"B": 1, "A": -1}, "second": {"D": 1, "C": -1}}
    eb.tl.moderated_t(adata, "group", design=formula, contrasts=contrasts)
    table, designs = check(adata)
    np.testing.assert_array_equal(table["n_calls"], table["n_calls: first"] + table["n_calls: second"])
    for shuffled in map(labels, designs):
        assert [set(shuffled[start : start + 4]) for start in range(0, 20, 4)] == [
            *[{"A", "B"}] * 2,
            *[{"C", "D"}] * 2,
            {"E"},
        ]
    for shuffled in map(labels, check(adata, comparison="second")[1]):
        np.testing.assert_array_equal(shuffled[:8], real[:8])


@pytest.mark.parametrize("frame", [False, True])
def test_an_interaction_is_shuffled_with_its_main_effects_in_place(check, frame):
    a, b = np.repeat([0, 1], 12), np.tile([0, 1], 12)
    adata = study(effect=5 * a - 4 * b + 3 * a * b, a=a, b=b)
    design = pd.DataFrame({"one": 1, "a": a, "b": b, "a:b": a * b}, index=adata.obs_names) if frame else "~ a * b"
    eb.tl.moderated_t(adata, design=design, term="a:b")
    table, designs = check(adata)
    assert table["n_calls_real"].iloc[0] >= 20
    assert table["n_calls"].median() == 0
    for shuffled in designs:
        assert spans(null_basis(shuffled), np.column_stack([np.ones(24), a, b]))
        assert not spans(shuffled.matrix, a * b)


@pytest.mark.parametrize(
    "options",
    [
        {"groupby": "dose", "covariates": "sex"},
        {"groupby": "group", "design": "~ group * sex"},
        {"groupby": "group", "design": "~ group * age"},
        {"design": "~ bs(dose, df=3) + sex", "term": "bs(dose, df=3)"},
        {"design": "~ group + sex", "term": "group"},
    ],
)
def test_effects_vanish_in_other_designs(options):
    dose = np.tile(np.linspace(0, 1, 15), 2)
    age = np.random.default_rng(0).normal(50, 5, 30)
    adata = study(effect=4 * dose, dose=dose, group=np.where(dose > 0.5, "B", "A"), sex=repeated("FM", 15), age=age)
    eb.tl.moderated_t(adata, **options)
    table = eb.tl.shuffle_check(adata)
    assert table["n_calls_real"].iloc[0] >= 20
    assert table["n_calls"].median() == 0


def test_a_mean_against_zero_has_its_signs_flipped_by_block(check):
    adata = study(effect=2.0, donor=repeated("abcdefgh", 2))
    adata.X -= 8
    eb.tl.moderated_t(adata, design="~ 1", block="donor")
    table, designs = check(adata)
    assert table["n_calls_real"].iloc[0] >= 20
    assert table["n_calls"].median() == 0
    for signs in (design.matrix[:, 0].round(12) for design in designs):
        assert set(signs) == {-1, 1}
        np.testing.assert_array_equal(signs[::2], signs[1::2])


def test_strata_are_shuffled_apart_and_small_ones_are_named():
    adata = study(group=repeated("ABAB", [6, 6, 2, 2]), tissue=repeated(["gut", "skin"], [12, 4]))
    eb.tl.moderated_t(adata, "group", split_by="tissue")
    with pytest.warns(EbayesWarning, match=r"used repeatedly: 'skin \(2\)'"):
        table = eb.tl.shuffle_check(adata, n_shuffles=6, fdr=0.9)
    assert len(table) == 6
    np.testing.assert_array_equal(table["n_calls"], table.filter(like="n_calls: ").sum(axis=1))
    assert len(eb.tl.shuffle_check(adata, stratum="gut")) == 20


@pytest.mark.filterwarnings("ignore:From 0.4:FutureWarning", "ignore:The inplace keyword")
def test_the_table_is_repeatable_and_the_object_unchanged(tmp_path):
    adata = study(group="AB" * 6)
    eb.tl.moderated_t(adata, "group")
    before, table = adata.copy(), eb.tl.shuffle_check(adata, fdr=0.8)
    pd.testing.assert_frame_equal(adata.varm["de"], before.varm["de"])
    pd.testing.assert_frame_equal(adata.obs, before.obs)
    assert set(adata.uns) == set(before.uns)
    assert not table.equals(eb.tl.shuffle_check(adata, fdr=0.8, rng=1))

    # The stored design is used, whatever has become of `obs`.
    adata.obs = adata.obs[[]]
    adata.write_h5ad(tmp_path / "saved.h5ad")
    pd.testing.assert_frame_equal(eb.tl.shuffle_check(ad.read_h5ad(tmp_path / "saved.h5ad", "r"), fdr=0.8), table)
    pd.testing.assert_frame_equal(eb.tl.shuffle_check(MuData({"rna": before}), fdr=0.8), table)


def test_what_cannot_be_shuffled_is_refused():
    adata = study(group="AAAABBBB", donor="aaaabbbb")
    eb.tl.moderated_t(adata, "group", block="donor", correlation=0.2)
    with pytest.raises(ValueError, match="No shuffle of 'de' exists"):
        eb.tl.shuffle_check(adata)
    with pytest.raises(ValueError, match="n_shuffles"):
        eb.tl.shuffle_check(adata, n_shuffles=0)
    with pytest.raises(ValueError, match="no longer has 's0'"):
        eb.tl.shuffle_check(adata[1:])
    eb.tl.factors(adata, n_factors=1)
    with pytest.raises(ValueError, match=r"result of `tl\.factors`"):
        eb.tl.shuffle_check(adata, "factors")
    eb.tl.moderated_t(adata, summaries={"t": "de_t", "sd": 1.0, "df": 6}, key_added="short")
    with pytest.raises(ValueError, match="summaries"):
        eb.tl.shuffle_check(adata, "short")
    adata.X[0, 0] += 1
    with pytest.raises(ValueError, match="have changed"):
        eb.tl.shuffle_check(adata)


def test_the_plot_shows_each_shuffle_and_the_real_count():
    table = pd.DataFrame({"n_calls": [0, 7, 2], "n_calls_real": 1200, "fdr": 0.05})
    ax = eb.pl.shuffle_check(table)
    assert [list(line.get_ydata()) for line in ax.lines] == [[7, 2, 0], [1200, 1200]]
    assert ax.get_ylim()[0] < 0 < 1200 < ax.get_ylim()[1]
    with pytest.raises(TypeError, match=r"eb\.tl\.shuffle_check"):
        eb.pl.shuffle_check(study(group="AB"))
