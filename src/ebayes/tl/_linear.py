"""The moderated tests of a linear fit, as stored results. Shared by the tools that end in a moderated t."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ebayes import stats
from ebayes._store import Output, Table
from ebayes._study import Study
from ebayes._typing import FloatArray
from ebayes.tl._prepare import Prepared
from ebayes.tl._run import Analysis

_SHRINKAGE = ("sd", "df_residual", "sd_prior", "df_prior", "sd_posterior")
T_TABLE = Table(
    ("log2fc", "se", "ci_low", "ci_high", "mean", "t", "df", "pval", "padj", "lods"),
    order=("pval", "-t"),
    fdr="padj",
    effect="log2fc",
    details=("t_ordinary", "pval_ordinary", *_SHRINKAGE),
)
F_TABLE = Table(
    {"mean": "mean", "f": "f", "df_tested": "f_df", "df": "df", "pval": "f_pval", "padj": "f_padj"},
    order=("pval", "-f"),
    fdr="padj",
    details=_SHRINKAGE,
)


def numeric_column(column: pd.Series, argument: str) -> FloatArray:
    """A `var` column that must hold numbers, with NaN where it has none."""
    if not pd.api.types.is_numeric_dtype(column):
        msg = f"`{argument}` names {column.name!r}, which holds {column.dtype}. Convert it with `.astype(float)`."
        raise TypeError(msg)
    return column.to_numpy(float, na_value=np.nan)


def trend_covariate(study: Study, trend: bool | str | None, mean: FloatArray) -> FloatArray | None:
    """What the prior variance follows: a `var` column, the mean, or nothing. None takes the scale's default."""
    if trend is None or isinstance(trend, bool | np.bool_):
        return mean if (study.scale.trend if trend is None else trend) else None
    return numeric_column(study.var(trend, "trend"), "trend")


def abundance(study: Study) -> FloatArray | None:
    """For log ratios, whose mean says nothing of it: each gene's abundance, as recorded with the values."""
    name = study.scale.facts.get("abundance")
    return None if name is None else numeric_column(study.var(name, "abundance"), "abundance")


def moderated_analysis(
    prepared: Prepared,
    fit: stats.LinearFit,
    *,
    trend: bool | str | None = None,
    mean: FloatArray | None = None,
    **options: Any,
) -> Analysis:
    """The moderated tests of a study's fit. `mean` replaces the genes' own, and `options` go to `moderated_output`."""
    study = prepared.study
    mean = abundance(study) if mean is None else mean
    fit = fit if mean is None else replace(fit, mean=mean)
    covariate = trend_covariate(study, trend, fit.mean)
    output = moderated_output(fit, study.design.comparisons, covariate, trend, **options)
    with_preparation: dict[str, Any] = {
        "genes": {**prepared.genes, **output.genes},
        "samples": prepared.samples,
        "model": {**prepared.model, **output.model},
        "summary": [*prepared.summary, *output.summary],
    }
    return Analysis(study=study, **vars(output) | with_preparation)


def moderated_output(
    fit: stats.LinearFit,
    comparisons: list[str],
    covariate: FloatArray | None,
    trend: bool | str | None,
    *,
    robust: bool | tuple[float, float] = False,
    estimator: Any = "auto",
    **test_options: Any,
) -> Output:
    """Fit the variance prior, and test each comparison and the F test. `test_options` go to `moderated_t_test`."""
    prior = stats.squeeze_variances(fit.variance, fit.df, trend=covariate, robust=robust, estimator=estimator)
    genes = {"mean": fit.mean, "df": prior.df, "sd": np.sqrt(fit.variance), "df_residual": fit.df}
    genes |= {"sd_prior": np.sqrt(prior.prior_variance), "df_prior": prior.prior_df}
    genes |= {"sd_posterior": np.sqrt(prior.variance)}
    trend_on, prior_sd = None, float(genes["sd_prior"][0])
    if covariate is not None and prior.estimator != "none":
        trend_on, prior_sd = trend if isinstance(trend, str) else "mean", float(np.nanmedian(genes["sd_prior"]))
    if covariate is not None and isinstance(trend, str):
        genes["trend"] = covariate
    model = {"prior_df": prior.bulk_df, "prior_sd": prior_sd, "estimator": prior.estimator, "trend": trend_on}
    summary = [_prior_in_words(prior, prior_sd, trend_on, bool(robust))]
    headline, tables = [], {}

    if comparisons:
        test = stats.moderated_t_test(fit, prior, **test_options)
        genes |= {"log2fc": fit.estimate} | {name: v for name, v in vars(test).items() if name != "effect_variance"}
        model["effect_variance"] = dict(zip(comparisons, test.effect_variance.tolist(), strict=True))
        model["null_proportion"] = dict(zip(comparisons, map(stats.null_proportion, test.pval.T), strict=True))
        headline, tables["t"] = ["log2fc", "t", "pval", "padj", "lods"], T_TABLE
        found = [f"{n:,} in {name}" for name, n in zip(comparisons, (test.padj <= 0.05).sum(axis=0), strict=True)]
        summary.append(f"Genes with padj <= 0.05: {', '.join(found[:8])}{', ...' if len(found) > 8 else ''}")
    if fit.joint_df:
        joint = stats.moderated_f_test(fit, prior, adjust=test_options.get("adjust", "bh"))
        genes |= {"f": joint.f, "f_pval": joint.pval, "f_padj": joint.padj}
        genes["f_df"] = np.full(len(joint.f), float(fit.joint_df))
        headline, tables["f"] = [*headline, "f", "f_pval", "f_padj"], F_TABLE
        summary.append(f"F test on {fit.joint_df} df: {np.sum(joint.padj <= 0.05):,} genes with padj <= 0.05")
    return Output(genes=genes, headline=headline, tables=tables, comparisons=comparisons, model=model, summary=summary)


def _prior_in_words(prior: stats.SqueezedVariances, sd: float, trend: str | None, robust: bool) -> str:
    if prior.estimator == "none":
        return "Variance prior: none, as there are too few genes. These are ordinary tests."
    how = [f"by {prior.estimator}", *(["robust"] if robust else []), *([f"with a trend on {trend}"] if trend else [])]
    return f"Variance prior: {prior.bulk_df:.3g} df, standard deviation {sd:.3g} ({', '.join(how)})"
