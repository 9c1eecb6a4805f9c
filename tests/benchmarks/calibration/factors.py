"""Error rates of `tl.factor_adjusted_t` on real noise, beside the unadjusted test, the published test and R's sva."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import ebayes as eb
import trials
from factors import studies

SIZES = (12, 24, 40)
#: sva takes about a second for each, so its p-values are kept between calls.
SVA_RUNS = 20
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "ebayes", "sva")

HARDER = {
    **{f"batch, correlation {r}": partial(studies.with_batch, correlation=r) for r in (0.3, 0.6, 0.8)},
    "40% respond": lambda noise, n, rng: trials.draw(noise, "factors", n, rng, share=0.4),
    "40% respond, all up": studies.all_up,
    "groups of 3 to 1": lambda noise, n, rng: trials.draw(noise, "factors", n, rng, n_first=3 * n // 4),
    "three groups, F test": studies.three_groups,
    "15% missing": studies.with_missing,
    "counts": studies.as_counts,
}
#: Where the other way to estimate the scores, that of FAMT, is tried as well.
BOTH_ESTIMATORS = ("batch", "40%")

SVA = """
suppressMessages({library(sva); library(limma)})
for (path in commandArgs(TRUE)) {
  y <- matrix(readBin(path, "double", file.size(path) / 8), nrow = 4000)
  design <- cbind(1, rep(0:1, each = ncol(y) / 2))
  set.seed(1)
  capture.output(found <- sva(y, design, design[, 1, drop = FALSE]))
  if (found$n.sv > 0) design <- cbind(design, found$sv)
  writeBin(as.vector(eBayes(lmFit(y, design))$p.value[, 2]), paste0(path, ".p"))
}
"""


def tables(noise, n_runs):
    found = {"Hidden factors": _protocol(noise, n_runs), "Hidden factors, harder cases": _harder(noise, n_runs)}
    if _has_sva():
        found["Hidden factors, beside sva on the same runs"] = _beside_sva(noise, min(n_runs, SVA_RUNS))
    return {title: pd.DataFrame(rows) for title, rows in found.items()}


def _draw(noise, trial, n, run):
    return trials.draw(noise, trial, n, np.random.default_rng([len(noise), n, run]))


def _scores(adata):
    """The default and, from the same call, the test without factors."""
    eb.tl.factor_adjusted_t(adata, "group", input_scale="counts" if adata.X.dtype.kind == "i" else "log2")
    table = adata.varm["adjusted"]
    padj = "f_padj" if "f_padj" in table else "padj"
    columns = {"factor_adjusted_t": padj, "moderated_t": f"{padj}_unadjusted"}
    return {method: trials.score(table[column] <= 0.05, adata.var["planted"]) for method, column in columns.items()}


def _score(tool, adata, **arguments):
    tool(adata, "group", input_scale="log2", key_added="other", **arguments)
    return trials.score(adata.var["other_padj"] <= 0.05, adata.var["planted"])


def _rows(labels, scores):
    return [{**labels, "method": method, **score} for method, score in scores.items()]


def _protocol(noise, n_runs):
    rows = []
    for trial, data, n, run in product(("factors", "null"), noise, SIZES, range(n_runs)):
        adata = _draw(noise[data], trial, n, run)
        scores = _scores(adata)
        if run % 4 == 0:
            scores["famt"] = _score(eb.tl.factor_adjusted_t, adata, method="famt")
        rows += _rows({"trial": trial, "data": data, "n": n}, scores)
    return rows


def _harder(noise, n_runs):
    """Each case gets about `n_runs` runs in all, spread over the data sets and sizes."""
    rows, repeats = [], range(-(-n_runs // (len(noise) * len(SIZES))))
    for (case, draw), data, n, run in product(HARDER.items(), noise, SIZES, repeats):
        adata = draw(noise[data], n, np.random.default_rng([len(noise[data]), n, run, 1]))
        scores = _scores(adata)
        if case.startswith(BOTH_ESTIMATORS):
            eb.tl.factors(adata, "group", method="famt", input_scale="log2")
            scores["moderated_t with FAMT's scores"] = _score(eb.tl.moderated_t, adata, covariates="X_factors")
        if "batch" in adata.obs:
            scores["moderated_t that knows the batch"] = _score(eb.tl.moderated_t, adata, covariates="batch")
        rows += _rows({"case": case}, scores)
    return rows


def _has_sva():
    check = ["Rscript", "-e", "library(sva); library(limma)"]
    return shutil.which("Rscript") and subprocess.run(check, capture_output=True, check=False).returncode == 0


def _beside_sva(noise, n_runs):
    rows = []
    for data, n in product(noise, SIZES):
        runs = [_draw(noise[data], "factors", n, run) for run in range(n_runs)]
        for adata, pvalues in zip(runs, _sva_pvalues([adata.X for adata in runs]), strict=True):
            sva = trials.score(eb.stats.adjust_pvalues(pvalues) <= 0.05, adata.var["planted"])
            rows += _rows({"data": data, "n": n}, _scores(adata) | {"sva and limma": sva})
    return rows


def _sva_pvalues(matrices):
    contents = [np.ascontiguousarray(matrix, dtype=float).tobytes() for matrix in matrices]
    names = [hashlib.sha256(SVA.encode() + content).hexdigest() for content in contents]
    CACHE.mkdir(parents=True, exist_ok=True)
    if new := {name: content for name, content in zip(names, contents, strict=True) if not (CACHE / name).exists()}:
        with tempfile.TemporaryDirectory() as folder:
            script = Path(folder, "sva.R")
            script.write_text(SVA)
            for name, content in new.items():
                Path(folder, name).write_bytes(content)
            subprocess.run(["Rscript", script.name, *new], cwd=folder, check=True, capture_output=True)
            for name in new:
                shutil.move(Path(folder, f"{name}.p"), CACHE / name)
    return [np.fromfile(CACHE / name) for name in names]
