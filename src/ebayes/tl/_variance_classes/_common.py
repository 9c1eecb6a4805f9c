"""What the two methods share: the sides of each comparison, the values, and the layout of the results."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ebayes import stats
from ebayes._messages import listed, warn
from ebayes._store import Table
from ebayes._study import Study
from ebayes._typing import FloatArray, IntArray
from ebayes.stats.counts import Counts
from ebayes.stats.variance._classes import CLASSES
from ebayes.stats.variance._groups import MIN_GROUP_SIZE
from ebayes.tl._prepare import Prepared, prepare
from ebayes.tl._run import Analysis

_PROBABILITIES = [f"prob_{name}" for name in CLASSES]
_HEADLINE = {"class": "variance_class"} | {name: name for name in [*_PROBABILITIES, "qval", "log2_ratio"]}


def comparison_sides(study: Study) -> dict[str, IntArray]:
    """For each comparison with enough samples: 1 for its cases, -1 for its reference, and 0 for other samples."""
    design, column = study.design, study.request.groupby
    if design.groups is None or design.level_rows is None:
        msg = (
            f"Variance classes compare groups, but {column!r} is a number. If it names groups, pass `reference`; "
            f"otherwise cut it into groups, as with `pd.qcut(adata.obs[{column!r}], 2)`."
        )
        raise ValueError(msg)
    level_weights = np.linalg.lstsq(design.level_rows.T, design.contrasts)[0]
    sides = dict(zip(design.comparisons, np.sign(level_weights.round(9)).astype(int)[design.groups].T, strict=True))
    sizes = {name: (int(np.sum(side > 0)), int(np.sum(side < 0))) for name, side in sides.items()}
    if small := [name for name in sides if min(sizes[name]) < MIN_GROUP_SIZE]:
        found = listed(f"{name}: {sizes[name][0]} against {sizes[name][1]}" for name in small)
        problem = (
            f"Comparing spreads needs at least {MIN_GROUP_SIZE} samples in each group, and these have fewer: {found}."
        )
        if len(small) == len(sides):
            msg = f"{problem} Choose other `groups` or another `reference`, or merge levels of {column!r}."
            raise ValueError(msg)
        warn(f"{problem} They are skipped.")
    return {name: side for name, side in sides.items() if name not in small}


def filtered(study: Study, counts: Counts | None) -> tuple[Prepared, stats.Expression, FloatArray | None]:
    """The study after the filter for counts; its log2 values or its counts; and the library sizes of counts."""
    if study.scale.name != "counts":
        prepared = prepare(study, counts=counts)
        return prepared, prepared.expression, None
    counts = replace(counts or Counts(), voom=False, prior_count=0.5)
    prepared = prepare(study, counts=counts)
    study = prepared.study
    raw = study.raw if counts.offsets is None else study.with_layer("offsets", counts.offsets, "offsets")
    return prepared, raw, prepared.model["effective_library_sizes"]


def class_analysis(
    prepared: Prepared,
    sides: Mapping[str, IntArray],
    fits: Sequence[Any],
    threshold: float | None,
    *,
    columns: Mapping[str, list[FloatArray]],
    tie_break: str,
    model: Mapping[str, Any],
    summary: Sequence[str],
    matrices: Mapping[str, FloatArray] | None = None,
) -> Analysis:
    """Lay out one fit for each comparison. A fit has `posterior`, and `spread`, `mean` and `n` of its two sides."""
    posterior = np.stack([fit.posterior for fit in fits], axis=1)
    tested = ~np.isnan(posterior[:, :, 0]).all(axis=1)
    keep = slice(None) if tested.all() else tested
    too_few = ~tested & np.all([np.isnan(fit.spread).any(axis=1) for fit in fits], axis=0)
    study = prepared.study.without_genes(too_few, "too few values")
    study = study.without_genes(~tested[~too_few], "constant in a group")

    classes = np.array([stats.assign_variance_classes(fit.posterior, threshold) for fit in fits])
    shown = {
        "prob": [np.choose(np.maximum(c, 0), fit.posterior.T) for c, fit in zip(classes, fits, strict=True)],
        **dict(zip(_PROBABILITIES, posterior.T, strict=True)),
        "qval": [stats.posterior_qvalues(fit.posterior[:, 1]) for fit in fits],
        **columns,
    }
    by_side = {
        f"{name}_{side}": [getattr(fit, name)[:, i] for fit in fits]
        for name in ("spread", "mean", "n")
        for i, side in enumerate(("case", "reference"))
    }
    genes: dict[str, Any] = {name: np.array(v).T[keep] for name, v in {**shown, **by_side}.items()}
    genes["variance_class"] = [pd.Categorical.from_codes(codes[keep], CLASSES, validate=False) for codes in classes]
    genes |= {name: values[keep] for name, values in prepared.genes.items()}
    table = Table(
        ["variance_class", *shown],
        order=["qval", "prob_equal", f"-{tie_break}"],
        fdr="qval",
        effect="log2_ratio",
        details=list(by_side),
    )
    counted = [
        f"{name}: "
        + ", ".join(f"{np.count_nonzero(codes == i):,} {label}" for i, label in enumerate(CLASSES))
        + f"; {np.count_nonzero(qvalues <= 0.05):,} with qval <= 0.05"
        for name, codes, qvalues in zip(sides, classes, shown["qval"], strict=True)
    ]
    matrices = {"posterior": posterior[:, 0] if len(fits) == 1 else posterior, **(matrices or {})}
    return Analysis(
        study=study,
        genes=genes,
        headline=_HEADLINE,
        tables={"classes": table},
        comparisons=list(sides),
        matrices={name: matrix[keep] for name, matrix in matrices.items()},
        labels={"posterior": list(CLASSES)},
        samples=prepared.samples,
        model={**prepared.model, **model, "sides": np.array(list(sides.values())).T},
        summary=[*prepared.summary, *counted, *summary],
    )


def by_comparison(names: Sequence[str], rows: Sequence[Any], columns: Sequence[str]) -> pd.DataFrame:
    """A table with one row for each comparison."""
    return pd.DataFrame(rows, index=pd.Index(names, name="comparison"), columns=list(columns))


def convergence(fits: Sequence[Any]) -> tuple[dict[str, Any], str]:
    """What the model keeps of the mixtures' convergence, and a line for the summary."""
    n_iter, converged = max(fit.n_iter for fit in fits), all(fit.converged for fit in fits)
    line = f"EM {'converged in' if converged else 'did not converge in'} {n_iter} iterations"
    return {"n_iter": n_iter, "converged": converged}, line
