"""The workloads that run beside a peer. `python workloads.py SIDE NAME FOLDER` times one side of one."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from measure import best_of_several
from scipy import sparse

import data

COVARIATES = ["batch", "age"]
BACKGROUNDS = {"red_background": "red_background", "green_background": "green_background"}


@dataclass(frozen=True)
class Workload:
    make: Callable
    #: `f(eb, adata)`, which runs the whole call and returns a function that gives the answer to compare.
    ours: Callable
    #: How many times faster than the fastest peer we mean to be.
    goal: float | None
    #: Each peer's task, in peers.R or peers.py.
    peers: dict = field(default_factory=dict)
    #: A package that we cannot install, with its seconds on two AMD EPYC cores.
    stated: tuple | None = None
    #: The largest difference allowed between the answers, as |a - b| / max(1, |b|).
    tolerance: float = 1e-6
    public: bool = False


def tool(name, groupby="group", column="t", **arguments):
    def call(eb, adata):
        getattr(eb.tl, name)(adata, groupby, key_added="k", **arguments)
        table = eb.get.results(adata, "k")
        return lambda: table.set_index("gene").loc[adata.var_names, column].to_numpy(float)

    return call


def step(name, *positional, layer_out="k", **arguments):
    def call(eb, adata):
        getattr(eb.pp, name)(adata, *positional, **arguments)
        return lambda: adata.layers[layer_out][0]

    return call


def within_arrays(**arguments):
    def call(eb, adata):
        eb.pp.log_ratios(adata, "red", "green")
        return step("normalize_within_arrays", key_added="k", **arguments)(eb, adata)

    return call


def pseudobulk(eb, adata):
    bulk = eb.pp.pseudobulk(adata, "donor", by="cell_type")
    return lambda: np.sort(bulk.X.sum(axis=1))


def set_test(method):
    def call(eb, adata):
        sets = {f"set{i}": adata.var_names[genes] for i, genes in enumerate(data.gene_sets(adata.n_vars))}
        eb.tl.moderated_t(adata, "group", covariates=COVARIATES)
        eb.tl.gene_sets(adata, "de", sets=sets, method=method, key_added="k")
        table = eb.get.results(adata, "k")
        return lambda: np.sort(table["pval"].to_numpy())

    return call


t_test = partial(tool, "moderated_t", covariates=COVARIATES)
patterns = partial(tool, "patterns", column="qval")
adjusted = partial(tool, "factor_adjusted_t", "Af", covariates="Mere", input_scale="log2")
logs, counts = partial(partial, data.logs), partial(partial, data.counts)
plain, voom = {"limma": "plain", "pylimma": "plain"}, {"edgeR": "voom"}
gould, chicken = partial(data.public, "gould"), partial(data.public, "chicken")
GOULD = {"input_scale": "linear", "patterns": ["1 1 1 1 1 1 1 1 1 1", "1 2 2 2 2 2 2 2 2 2"]}
GOULD["patterns"] += ["1 2 2 1 1 1 1 1 2 2", "1 1 1 1 1 1 1 1 2 2"]
stages, t2_b3 = partial(data.leukemia, "B1", "B2", "B3", "B4"), partial(data.leukemia, "T2", "B3")
variance = partial(tool, "variance_classes", "stage", "qval")
colours = partial(data.two_colour, 20_000, 12)

WORKLOADS = {
    "moderated t, 20,000 x 12": Workload(logs(20_000, 12), t_test(), 3, plain),
    "moderated t, 20,000 x 100": Workload(logs(20_000, 100), t_test(), 3, plain),
    "moderated t, 450,000 x 200": Workload(logs(450_000, 200), t_test(), 8, plain),
    "trend and robust, 20,000 x 100": Workload(
        logs(20_000, 100), t_test(trend=True, robust=True), 3, {"limma": "robust", "pylimma": "robust"}, tolerance=1e-5
    ),
    "10% missing, 20,000 x 100": Workload(
        logs(20_000, 100, missing=0.1), t_test(column="log2fc"), 20, {"limma": "missing", "pylimma": "missing"}
    ),
    # Versions of edgeR differ in their prior for unequal degrees of freedom, so fold changes are compared.
    "counts, 20,000 x 12": Workload(counts(20_000, 12), t_test(column="log2fc"), 20, voom | {"PyDESeq2": "counts"}),
    "counts, 20,000 x 100": Workload(counts(20_000, 100), t_test(column="log2fc"), 20, voom),
    "block of 4, 20,000 x 100": Workload(
        logs(20_000, 100, correlated=True), t_test(block="block"), 100, {"limma": "block"}, tolerance=1e-3
    ),
    **{
        f"Gould, 4 patterns, {method}": Workload(
            gould, patterns("condition", method=method, **GOULD), goal, stated=("EBarrays", 1.2), public=True
        )
        for method, goal in {"GG": 20, "LNN": 20, "LNNMV": 20, "moderated": 20}.items()
    },
    **{
        f"leukemia B1 to B4, 15 patterns, {method}": Workload(
            stages, patterns("stage", method=method), 30, stated=("EBarrays", seconds)
        )
        for method, seconds in {"GG": 9.0, "LNN": 11.7, "moderated": 9.0}.items()
    },
    **{
        f"leukemia T2 against B3, variance classes, {method}": Workload(
            t2_b3, variance(method=method), 200, stated=("MMDvariance", 86.0)
        )
        for method in ("marginal", "moderated")
    },
    **{
        f"chicken, {label}, {method}": Workload(
            chicken, adjusted(method=method, n_factors=n), goal, stated=("FAMT", seconds), public=True
        )
        for label, n, goal, seconds in [("factors chosen", None, 20, 5.3), ("3 factors", 3, 15, 1.2)]
        for method in ("famt", "moderated")
    },
    "pseudobulk, 100,000 cells, against scanpy": Workload(
        partial(data.cells, 100_000, 20_000), pseudobulk, 1 / 1.2, {"scanpy": "pseudobulk"}
    ),
    "pseudobulk, 100,000 cells, against decoupler": Workload(
        partial(data.cells, 100_000, 20_000), pseudobulk, 2, {"decoupler": "pseudobulk"}
    ),
    **{
        f"normalise by {method}, 20,000 x {n}": Workload(
            logs(20_000, n), step("normalize_between_samples", method=method, key_added="k"), 2, {"limma": method}
        )
        for method, n in {"quantile": 100, "cyclic_loess": 12}.items()
    },
    **{
        f"normalise by median, 20,000 x {n}": Workload(
            logs(20_000, n, form=np.exp2),
            step("normalize_between_samples", method="median", input_scale="linear", key_added="k"),
            2,
            {"limma": "median"},
        )
        for n in (12, 100)
    },
    **{
        f"batch removal, 20,000 x {n}": Workload(
            logs(20_000, n), step("remove_batch_effect", "batch", keep="group", key_added="k"), 2, {"limma": "batch"}
        )
        for n in (12, 100)
    },
    "background subtraction, 20,000 x 12": Workload(
        colours,
        step("correct_background", "red", "green", layer_out="corrected_red", **BACKGROUNDS),
        2,
        {"limma": "subtract"},
    ),
    "M and A, 20,000 x 12": Workload(
        colours, step("log_ratios", "red", "green", layer_out="M"), 2, {"limma": "ratios"}
    ),
    "median within arrays, 20,000 x 12": Workload(
        colours, within_arrays(method="median"), 2, {"limma": "within_median"}
    ),
    "normexp, 20,000 x 12": Workload(
        colours,
        step("correct_background", "red", "green", method="normexp", layer_out="corrected_red", **BACKGROUNDS),
        2,
        {"limma": "normexp"},
        tolerance=0.02,
    ),
    "loess within arrays, 20,000 x 12": Workload(colours, within_arrays(method="loess"), 2, {"limma": "loess"}),
    "print-tip loess, 20,000 x 12": Workload(colours, within_arrays(tip="tip"), 2, {"limma": "print_tip"}),
    "fit and 500 competitive set tests, 20,000 x 100": Workload(
        logs(20_000, 100), set_test("competitive"), 2, {"limma": "camera"}
    ),
    "fit and 500 self-contained set tests, 20,000 x 100": Workload(
        logs(20_000, 100), set_test("self_contained"), 2, {"limma": "fry"}
    ),
    # Other shapes, which have no goal of their own.
    "moderated t, 20,000 x 6": Workload(logs(20_000, 6), t_test(), None, plain),
    "moderated t, 20,000 x 2,000": Workload(logs(20_000, 2000), t_test(), None, {"limma": "plain"}),
    "float32, 20,000 x 100": Workload(logs(20_000, 100, form=np.float32), t_test(), None, {"limma": "plain"}),
    "Fortran order, 20,000 x 100": Workload(
        logs(20_000, 100, form=np.asfortranarray), t_test(), None, {"limma": "plain"}
    ),
    "sparse counts, 20,000 x 12": Workload(
        counts(20_000, 12, form=sparse.csr_matrix), t_test(column="log2fc"), None, voom
    ),
    "50 contrasts, 20,000 x 153": Workload(
        logs(20_000, 153, n_groups=51), t_test(column="mean"), None, {"limma": "contrasts"}
    ),
    "counts of 100 paired donors, 2,000 x 200": Workload(
        counts(2000, 200), t_test(column="log2fc", covariates="donor"), None, {"edgeR": "paired"}
    ),
}


def export(adata, folder):
    """For R: the matrices as doubles with genes running fastest, and the sample sheet."""
    matrices = {name: adata.layers[name] for name in adata.layers if name} or {"X": adata.X}
    for name, matrix in matrices.items():
        np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, float).tofile(folder / f"{name}.bin")
    adata.obs.to_csv(folder / "samples.csv")
    return {}


def main(side, name, folder):
    workload, folder = WORKLOADS[name], Path(folder)
    adata = workload.make()
    if side == "export":
        return export(adata, folder)
    if side == "ebayes":
        import ebayes as eb

        call = partial(workload.ours, eb, adata)
    else:
        import peers

        call = getattr(peers, side.lower())(workload.peers[side], adata)
    answer, measured = best_of_several(call)
    if answer is not None:
        np.asarray(answer(), dtype=float).tofile(folder / f"{side}.answer")
    return measured


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
