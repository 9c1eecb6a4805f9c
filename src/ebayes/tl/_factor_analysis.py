"""The steps of the two factor tools, from a study to what they store."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from ebayes import stats
from ebayes._messages import check_choice
from ebayes._store import Table
from ebayes._study import Design, Study
from ebayes._typing import FloatArray
from ebayes.stats._null_share import NullMethod, null_proportion_for_lists
from ebayes.stats.counts import Counts
from ebayes.stats.factors._estimate import FactorMethod, check_factor_counts
from ebayes.tl._linear import F_TABLE, T_TABLE, moderated_analysis
from ebayes.tl._prepare import Prepared, prepare
from ebayes.tl._run import Analysis

#: For each table, the fields that are also kept from the test without factors, and the prefix of its p-values.
_BESIDE = {"t": (("log2fc", "t", "pval", "padj"), ""), "f": (("f", "f_pval", "f_padj"), "f_")}
_WIDE_DESIGN = 30
_GENES_TABLE = Table(("communality", "specific_variance"), order=("-communality",), fdr="padj")


def find_factors(
    study: Study, *, method: FactorMethod, n_factors: int | None, max_factors: int, **preparation: Any
) -> tuple[Prepared, stats.Factors]:
    """Prepare the study without factors, and estimate them."""
    check_choice("method", method, get_args(FactorMethod))
    check_factor_counts(n_factors, max_factors, len(study.samples))
    if method == "famt" and study.scale.name == "counts":
        preparation["counts"] = replace(preparation["counts"] or Counts(), voom=False)
    prepared, design = prepare(study, **preparation), study.design
    # Sweeping out a covariate's levels pays only where each gene has its own weights, or the levels are many.
    weighted = study.has_weights or study.has_missing or study.scale.name == "counts"
    factors = stats.estimate_factors(
        prepared.expression,
        design.matrix,
        design.contrasts if design.joint is None else np.hstack([design.contrasts, design.joint]),
        n_factors=n_factors,
        max_factors=max_factors,
        method=method,
        blocks=study.blocks,
        correlation=prepared.correlation,
        absorb=design.absorb if weighted or design.matrix.shape[1] > _WIDE_DESIGN else None,
    )
    return prepared, factors


def with_scores(prepared: Prepared, scores: FloatArray, options: Mapping[str, Any]) -> Prepared:
    """The same genes with the scores as covariates. Weights and correlation came from residuals, so they are redone."""
    study, counts = prepared.study, options["counts"]
    if study.scale.name == "counts":
        counts = replace(counts or Counts(), filter=False)
    study = replace(study, design=_widened(study.design, scores))
    again = prepare(
        study, counts=counts, estimate_weights=options["estimate_weights"], correlation=options["correlation"]
    )
    # The first line on counts tells of the filter, which ran only the first time.
    return again if counts is None else replace(again, summary=[prepared.summary[0], *again.summary[1:]])


def _widened(design: Design, scores: FloatArray) -> Design:
    names, unused = _factor_names(scores.shape[1]), (0, scores.shape[1])
    return replace(
        design,
        matrix=np.hstack([design.matrix, scores]),
        columns=[*design.columns, *names],
        terms=[*design.terms, *names],
        contrasts=np.pad(design.contrasts, (unused, (0, 0))),
        joint=None if design.joint is None else np.pad(design.joint, (unused, (0, 0))),
        level_rows=None if design.level_rows is None else np.pad(design.level_rows, ((0, 0), unused)),
    )


def moderated_test(prepared: Prepared, **options: Any) -> Analysis:
    """The test of `tl.moderated_t`."""
    return moderated_analysis(prepared, _fit(prepared), **options)


def ordinary_test(prepared: Prepared, **options: Any) -> Analysis:
    """Ordinary t and F tests, with each gene's own variance."""
    fit, comparisons = _fit(prepared), prepared.study.design.comparisons
    variance, nothing = np.where(fit.variance > 0, fit.variance, np.nan), np.full(len(fit.df), np.nan)
    own = stats.SqueezedVariances(variance, fit.df, nothing, np.zeros(len(fit.df)), 0.0, "none")
    genes, tables = {"mean": fit.mean, "df": fit.df, "sd": np.sqrt(variance)}, {}
    if comparisons:
        test = vars(stats.moderated_t_test(fit, own, **options)) | {"log2fc": fit.estimate}
        genes |= {name: test[name] for name in T_TABLE.columns if name in test}
        tables["t"] = replace(T_TABLE, details=("sd",))
    if fit.joint_df:
        joint = stats.moderated_f_test(fit, own, adjust=options.get("adjust", "bh"))
        genes |= {"f": joint.f, "f_pval": joint.pval, "f_padj": joint.padj, "f_df": np.full(len(fit.df), fit.joint_df)}
        tables["f"] = replace(F_TABLE, details=("sd",))
    return replace(without_test(prepared), genes=genes, tables=tables, comparisons=comparisons)


def _fit(prepared: Prepared) -> stats.LinearFit:
    design = prepared.study.design
    return stats.fit_linear(prepared.expression, prepared.linear_model(design.contrasts, design.joint))


def without_test(prepared: Prepared) -> Analysis:
    """What the preparation found, with a table of the factors' hold on each gene."""
    found: dict[str, Any] = {
        name: getattr(prepared, name) for name in ("study", "genes", "samples", "model", "summary")
    }
    return Analysis(**found, tables={"genes": _GENES_TABLE})


def side_by_side(adjusted: Analysis, unadjusted: Analysis, pi0_method: NullMethod) -> Analysis:
    """The adjusted test with its q-values, and the unadjusted one beside it."""
    genes, tables = dict(adjusted.genes), {}
    rows: dict[str, FloatArray] = {}
    for test, table in adjusted.tables.items():
        fields, prefix = _BESIDE[test]
        genes |= {f"{name}_unadjusted": unadjusted.genes[name] for name in fields}
        added = {f"{name.removeprefix(prefix)}_unadjusted": f"{name}_unadjusted" for name in fields}
        columns = dict(table.columns) if isinstance(table.columns, Mapping) else {name: name for name in table.columns}
        tables[test] = replace(table, columns=columns | {"qval": f"{prefix}qval"} | added)
        labels = adjusted.comparisons if test == "t" else ["F test"]
        pi0 = _pi0(genes[f"{prefix}pval"], pi0_method), _pi0(genes[f"{prefix}pval_unadjusted"], pi0_method)
        genes[f"{prefix}qval"] = np.apply_along_axis(stats.adjust_pvalues, 0, genes[f"{prefix}pval"]) * pi0[0]
        rows |= dict(zip(labels, np.column_stack(pi0), strict=True))
    by_test = pd.DataFrame(list(rows.values()), index=list(rows), columns=["adjusted", "unadjusted"])
    return replace(
        adjusted,
        study=unadjusted.study,
        genes=genes,
        tables=tables,
        headline=[name for test in tables for name in _BESIDE[test][0]],
        model={**adjusted.model, "pi0": by_test},
        summary=[*adjusted.summary, _before_and_after(genes, adjusted.comparisons)],
    )


def _pi0(pvalues: FloatArray, method: NullMethod) -> FloatArray:
    return np.array([null_proportion_for_lists(family, method) for family in np.atleast_2d(pvalues.T)])


def _before_and_after(genes: Mapping[str, FloatArray], comparisons: Any) -> str:
    field, what = ("padj", "over all comparisons") if comparisons else ("f_padj", "in the F test")
    after, before = (np.count_nonzero(genes[name] <= 0.05) for name in (field, f"{field}_unadjusted"))
    return f"Calls at padj <= 0.05 {what}: {after:,} with the factors, {before:,} without"


def with_factors(analysis: Analysis, factors: stats.Factors, scores_name: str) -> Analysis:
    """Add the scores, loadings and description of the factors."""
    criteria = {"variance_inflation": factors.criterion, "effect_variance": factors.confounding}
    criterion = pd.DataFrame({name: pd.Series(values) for name, values in criteria.items() if len(values)})
    model = {
        "n_factors": factors.n_factors,
        "common_variance": factors.common_variance,
        "tested_correlation": factors.tested_correlation,
        "criterion": criterion.rename_axis("n_factors"),
    }
    return replace(
        analysis,
        genes={**analysis.genes, "specific_variance": factors.specific_variance, "communality": factors.communality},
        matrices={"loadings": factors.loadings},
        labels={"loadings": _factor_names(factors.n_factors)},
        scores={scores_name: factors.scores},
        model={**analysis.model, **model},
        summary=[_in_words(factors), *analysis.summary],
    )


def _factor_names(n_factors: int) -> list[str]:
    return [f"factor {i + 1}" for i in range(n_factors)]


def _in_words(factors: stats.Factors) -> str:
    line = f"Hidden factors: {factors.n_factors or 'none'}"
    if len(factors.criterion):
        line += f" (chosen from 0 to {len(factors.criterion) - 1})"
    if factors.n_factors:
        line += f", with {factors.common_variance:.0%} of the residual variance"
    if factors.tested_correlation.any():
        line += f" and a correlation of up to {factors.tested_correlation.max():.2f} with what is tested"
    return line
