"""For any design, names, missing values, array type and order: the slow obvious answer, or an error of ours."""

import warnings

import numpy as np
import pandas as pd
from anndata import AnnData
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import ebayes as eb
from studies import TOOLS

NAMES = st.lists(st.text("abB/ +-$β1`[]:", min_size=1, max_size=4), min_size=2, max_size=4, unique=True)


@st.composite
def studies(draw):
    rng, levels = np.random.default_rng(draw(st.integers(0, 999))), draw(NAMES)
    n_samples = draw(st.integers(3, 30))
    obs = {"group": rng.choice(levels, n_samples), "batch": rng.choice(["x", "y", "z"], n_samples)}
    obs = pd.DataFrame(obs | {"age": rng.normal(size=n_samples)}, index=[f"s{i}" for i in rng.permutation(n_samples)])
    values = rng.normal(8, rng.uniform(0.2, 1, 40), (n_samples, 40)).astype(np.float32)
    values[rng.random(values.shape) < draw(st.sampled_from([0, 0.1, 0.5]))] = np.nan
    form = draw(st.sampled_from([np.array, np.asfortranarray, sparse.csr_matrix, sparse.csc_array]))
    adata = AnnData(form(values), obs.astype({"group": draw(st.sampled_from([object, "string", "category"]))}))
    adata.layers["w"] = rng.uniform(0.2, 5, values.shape)
    arguments = {"covariates": draw(st.lists(st.sampled_from(["batch", "age"]), unique=True))}
    arguments |= {"reference": draw(st.sampled_from(levels)), "weights": draw(st.sampled_from([None, "w"]))}
    return adata, values.astype(float), arguments


def assert_ours(error):
    frame = error.__traceback__
    while frame.tb_next:
        frame = frame.tb_next
    assert frame.tb_frame.f_globals["__name__"].startswith("ebayes")
    assert str(error).rstrip("\"'").endswith(".")


def results_or_our_error(tool, adata, arguments):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", eb.EbayesWarning)
            getattr(eb.tl, tool)(adata, "group", key_added="result", **arguments)
    except (ValueError, KeyError, TypeError) as error:
        assert_ours(error)
        assert not adata.uns
        return None
    return eb.get.results(adata, "result", details=True)


def least_squares(y, design, weights, contrast):
    """The estimate and the ordinary t, or NaN where the observed samples cannot give them."""
    seen = ~np.isnan(y)
    x, y = design[seen] * np.sqrt(weights[seen, None]), y[seen] * np.sqrt(weights[seen])
    if seen.sum() < 2 or (rank := np.linalg.matrix_rank(x)) < np.linalg.matrix_rank(np.vstack([x, contrast])):
        return np.nan, np.nan
    inverse = np.linalg.pinv(x, rcond=1e-10)
    estimate, df = contrast @ inverse @ y, len(y) - rank
    sd = np.sqrt(np.sum((y - x @ inverse @ y) ** 2) / df) if df else np.nan
    return estimate, estimate / (sd * np.linalg.norm(contrast @ inverse))


@settings(max_examples=80)
@given(studies())
def test_the_linear_fit_equals_least_squares_gene_by_gene(drawn):
    adata, values, arguments = drawn
    if (table := results_or_our_error("moderated_t", adata, arguments)) is None:
        return
    groups = pd.get_dummies(adata.obs["group"].astype(str), dtype=float)
    groups = groups.loc[:, groups.columns.str.strip() != ""]
    used = groups.any(axis=1).to_numpy()
    others = pd.get_dummies(adata.obs[["batch", "age"]], dtype=float)
    others = others.loc[:, [name.split("_")[0] in arguments["covariates"] for name in others]]
    design = np.hstack([groups, others])[used]
    weights = (adata.layers["w"] if arguments["weights"] else np.ones(values.shape))[used]
    for level in groups.columns.drop(arguments["reference"]):
        contrast = np.zeros(design.shape[1])
        contrast[groups.columns.get_indexer([level, arguments["reference"]])] = 1, -1
        expected = [least_squares(values[used, g], design, weights[:, g], contrast) for g in range(40)]
        rows = table[table["comparison"] == f"{level} vs {arguments['reference']}"].set_index("gene")
        np.testing.assert_allclose(rows.loc[adata.var_names, ["log2fc", "t_ordinary"]], expected, rtol=1e-6, atol=1e-8)


@settings(max_examples=60)
@given(studies(), st.sampled_from(TOOLS))
def test_every_tool_gives_probabilities_or_a_status_whatever_the_order(drawn, tool):
    adata, values, arguments = drawn
    plain = AnnData(values[::-1, ::-1], adata.obs[::-1], adata.var[::-1], layers={"w": adata.layers["w"][::-1, ::-1]})
    table, other = (results_or_our_error(tool, data, arguments) for data in (adata, plain))
    assert (table is None) == (other is None)
    if table is not None:
        evidence, labels = "qval" if "qval" in table else "padj", [c for c in ("comparison", "gene") if c in table]
        assert (table[evidence].between(0, 1) == (table["status"] == "tested")).all()
        np.testing.assert_allclose(*(t.sort_values(labels)[evidence] for t in (table, other)), atol=1e-5)
