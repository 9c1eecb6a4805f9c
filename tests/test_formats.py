"""What a release has saved opens in every later one.

Never replace a file that a release wrote. After raising the format, run this module as a script to add the new one.
"""

import inspect
import json
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import ebayes as eb
from ebayes._store._read import FORMAT
from studies import study

FOLDER = Path(__file__).parent / "data" / "formats"
FORMATS = range(1, FORMAT + 1)
ANALYSES = ["de", "strata", "from_counts", "from_layer", "pattern", "clusters", "variance", "marginal"]
ANALYSES += ["factors", "adjusted"]
#: A function of `get`, a key, and any further arguments.
READS = [
    *(("results", key, {"details": True}) for key in ANALYSES),
    *(("model", key, {}) for key in [*ANALYSES, "gene_sets"]),
    ("results", "de", {"test": "f"}),
    ("results", "gene_sets", {}),
    ("model", "strata", {"stratum": "y"}),
    *(("values", key, {"genes": ["g0", "g30"]}) for key in ("de", "from_counts", "from_layer")),
    ("calls", "de", {}),
    ("statistics", "strata", {}),
    ("rank_genes_groups", "from_counts", {}),
    ("set_genes", "gene_sets", {"gene_set": "planted", "comparison": "β/γ vs A"}),
    ("posteriors", "pattern", {}),
    ("posteriors", "variance", {"comparison": "β/γ vs A"}),
    *((f"pattern_{name}", "pattern", {}) for name in ("genes", "threshold", "means", "differences")),
    ("pattern_clusters", "clusters", {}),
    ("variance_starts", "marginal", {}),
    ("box_cox", "box_cox", {}),
    ("factor_associations", "factors", {}),
    ("factor_genes", "factors", {}),
    ("discoveries", "adjusted", {}),
]


def analysed():
    """A simulated study with one stored result of each kind."""
    shape = {"n_samples": 24, "n_genes": 60, "levels": ("A", "B", "β/γ")}
    adata = study(**shape)
    adata.layers["counts"] = study(**shape, counts=True).X
    adata.layers["counts"][:, 57] //= 200
    adata.X[:, 59], adata.X[::3, 58] = 7, np.nan
    two = {"reference": "A", "groups": "β/γ"}
    complete = {"mask_var": np.arange(60) < 58}

    eb.pp.normalize_between_samples(adata, "median")
    eb.pp.box_cox(adata, layer="counts", lambdas=[-0.5, 0, 0.5, 1])
    eb.tl.moderated_t(adata, "group", covariates="age", estimate_weights=True)
    eb.tl.moderated_t(adata, "group", **two, split_by="batch", key_added="strata")
    eb.tl.moderated_t(adata, "group", **two, layer="counts", key_added="from_counts")
    eb.tl.moderated_t(adata, "group", **two, layer="normalized", block="batch", trend=True, key_added="from_layer")
    eb.tl.gene_sets(adata, "de", {"planted": adata.var_names[:6], "others": adata.var_names[20:35]})
    eb.tl.patterns(adata, "group")
    eb.tl.patterns(adata, "group", method="LNN", n_clusters=2, **complete, key_added="clusters")
    eb.tl.variance_classes(adata, "group")
    eb.tl.variance_classes(adata, "group", **two, method="marginal", **complete, key_added="marginal")
    eb.tl.factors(adata, "group", n_factors=2)
    eb.tl.factor_adjusted_t(adata, "group", **two, n_factors=1)
    return adata


def plain(value):
    """What `get` returns, as dicts, lists, text and numbers."""
    if isinstance(value, pd.Series | pd.DataFrame):
        frame = pd.DataFrame(value)
        return {"index": plain(frame.index)} | {str(name): plain(column.tolist()) for name, column in frame.items()}
    if isinstance(value, np.ndarray) and value.dtype.names:
        return {name: plain(value[name]) for name in value.dtype.names}
    if isinstance(value, list | tuple | np.ndarray | pd.Index):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {str(name): plain(item) for name, item in value.items()}
    if hasattr(value, "__dataclass_fields__"):
        # A summary's wording is free to change.
        return plain({name: item for name, item in vars(value).items() if name != "summary"})
    if pd.isna(value):
        return None
    value = value.item() if isinstance(value, np.generic) else value
    return float(f"{value:.8g}") if isinstance(value, float) else value


def read(adata, function, key, arguments):
    return plain(getattr(eb.get, function)(adata, key, **arguments))


def assert_holds(actual, expected, where=""):
    """A later release may add columns and fields, but must keep those that were saved."""
    if isinstance(expected, dict):
        for name, item in expected.items():
            assert_holds(actual[name], item, f"{where}[{name!r}]")
    elif isinstance(expected, list):
        for i, (found, item) in enumerate(zip(actual, expected, strict=True)):
            assert_holds(found, item, f"{where}[{i}]")
    else:
        assert actual == (pytest.approx(expected, rel=1e-6) if isinstance(expected, float) else expected), where


def save(folder):
    adata = analysed()
    lines = [json.dumps([*call, read(adata, *call)]) + "\n" for call in READS]
    with (folder / f"format_{FORMAT}.jsonl").open("x") as expected:
        expected.writelines(lines)
    adata.write_h5ad(folder / f"format_{FORMAT}.h5ad")


def expectations(folder, number):
    return [json.loads(line) for line in (folder / f"format_{number}.jsonl").read_text().splitlines()]


def assert_reads_as_saved(folder, number):
    adata = ad.read_h5ad(folder / f"format_{number}.h5ad")
    for function, key, arguments, expected in expectations(folder, number):
        assert_holds(read(adata, function, key, arguments), expected, f"get.{function}({key!r})")


@pytest.fixture(params=FORMATS)
def saved(request):
    return ad.read_h5ad(FOLDER / f"format_{request.param}.h5ad")


@pytest.mark.parametrize("number", FORMATS)
def test_a_saved_file_gives_its_tables(number):
    assert_reads_as_saved(FOLDER, number)


def test_every_function_of_get_reads_the_newest_file():
    public = {name for name, _ in inspect.getmembers(eb.get, inspect.isfunction)}
    assert {function for function, *_ in expectations(FOLDER, FORMAT)} == public


@pytest.mark.parametrize("key", ANALYSES)
def test_a_saved_result_gives_its_diagnostics(saved, key):
    figure = eb.pl.diagnostics(saved, key)
    assert len(figure.axes) >= 2
    assert all(ax.has_data() or ax.texts for ax in figure.axes)


def test_a_saved_layer_keeps_its_scale_and_a_saved_result_can_be_replaced(saved):
    eb.tl.moderated_t(saved, "batch", layer="normalized")
    assert "as recorded" in str(eb.get.model(saved))
    assert [name for name in saved.var if name.startswith("de_t")] == ["de_t"]


def test_a_file_saved_today_gives_its_tables(tmp_path):
    save(tmp_path)
    assert_reads_as_saved(tmp_path, FORMAT)


if __name__ == "__main__":
    save(FOLDER)
