"""EBarrays' stored outputs, through the public functions."""

import numpy as np
import pytest

import ebayes as eb
from reference import STORED, assert_close, cases, public, public_study, read_study, read_table

SIMULATED = STORED / "patterns"
GOULD_CALLS = {"two_GG": 4, "two_LNN": 12, "two_LNNMV": 15, "four_GG": 41, "four_LNN": 46, "four_LNNMV": 77}


def load(name):
    """The data, the case, R's posteriors, and the arguments that repeat the case."""
    if name.startswith("gould"):
        adata, folder, suffix = public_study("gould"), public("reference", "patterns", "public"), ".csv.gz"
    else:
        adata = read_study(SIMULATED / "intensities.csv", SIMULATED / "intensities_samples.csv")
        folder, suffix = SIMULATED, ".csv"
    case = cases(folder)[name]
    patterns = case["patterns"]
    if case["ordered"]:
        # In this case R gives the number 1 to the higher mean.
        patterns = [pattern.translate(str.maketrans("12", "21")) for pattern in patterns]
    arguments = {"method": case["family"], "patterns": patterns, "ordered": case["ordered"], "input_scale": "linear"}
    return adata, case, read_table(folder / f"{name}{suffix}"), arguments


def at_stored_parameters(adata, case, arguments):
    model = {"parameters": case["parameters"], "proportions": case["proportions"]}
    eb.tl.patterns(adata, "condition", model=model, key_added="stored", **arguments)


@pytest.mark.parametrize("name", [*cases(SIMULATED), *(f"gould_{name}" for name in GOULD_CALLS)])
def test_posteriors(name):
    adata, case, expected, arguments = load(name)
    at_stored_parameters(adata, case, arguments)
    stored = eb.get.posteriors(adata, "stored")
    assert_close(stored, expected.filter(like="pattern"), 1e-8)
    assert len(eb.get.pattern_genes(adata, "stored", pattern=stored.columns[1])) == case["calls_pattern2_fdr05"]
    if len(case["parameters"]) > 1:
        assert_close(eb.get.pattern_clusters(adata, "stored"), expected.filter(like="cluster"), 1e-8)

    eb.tl.patterns(adata, "condition", n_clusters=len(case["parameters"]), **arguments)
    model = eb.get.model(adata, "pattern")
    assert model.converged
    assert model.log_likelihood >= eb.get.model(adata, "stored").log_likelihood - 1e-7
    if "note" not in case:
        assert_close(eb.get.posteriors(adata), expected, 1e-4)
        assert_close(model.hyperparameters.iloc[0], list(case["parameters"][0].values()), 1e-4, relative=True)
        assert_close(model.proportions, case["proportions"][0], 1e-4)


@pytest.mark.parametrize("name", GOULD_CALLS)
def test_gould_lists_from_numbers_alone(name):
    adata, _, _, arguments = load(f"gould_{name}")
    eb.tl.patterns(adata, **arguments)
    second = eb.get.posteriors(adata).iloc[:, 1]
    listed = eb.get.pattern_genes(adata, pattern=second.name)
    assert len(listed) == GOULD_CALLS[name]
    assert set(listed["gene"]) == set(second.index[second >= eb.get.pattern_threshold(adata, pattern=second.name)])
    if name.startswith("two"):
        assert np.sum(adata.var["pattern_qval"] <= 0.05) == GOULD_CALLS[name]
