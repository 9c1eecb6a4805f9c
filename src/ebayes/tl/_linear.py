"""The moderated tests of a linear fit, as stored results. Shared by the tools that end in a moderated t."""

from typing import Any

import numpy as np
import pandas as pd

from ebayes import stats
from ebayes._store import Table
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


def trend_covariate(study: Study, trend: bool | str | None, mean: FloatArray) -> FloatArray | None:
    """What the prior variance follows: a `var` column, the mean, or nothing. None takes the scale's default."""
    if not isinstance(trend, str):
        return mean if (study.scale.trend if trend is None else trend) else None
    column = study.var(trend, "trend")
    if not pd.api.types.is_numeric_dtype(column):
        msg = f"`trend={trend!r}` must be a numeric column of `var`, but holds {column.dtype}."
        raise TypeError(msg)
    return column.to_numpy(float, na_value=np.nan)


def moderated_analysis(
    prepared: Prepared,
    fit: stats.LinearFit,
    *,
    trend: bool | str | None = None,
    robust: bool | tuple[float, float] = False,
    estimator: Any = "auto",
    **test_options: Any,
) -> Analysis:
    """Fit the variance prior, and test each comparison and the F test. `test_options` go to `moderated_t_test`."""
    study, design = prepared.study, prepared.study.design
    covariate = trend_covariate(study, trend, fit.mean)
    prior = stats.squeeze_variances(fit.variance, fit.df, trend=covariate, robust=robust, estimator=estimator)
    genes = prepared.genes | {"mean": fit.mean, "df": prior.df, "sd": np.sqrt(fit.variance), "df_residual": fit.df}
    genes |= {"sd_prior": np.sqrt(prior.prior_variance), "df_prior": prior.prior_df}
    genes |= {"sd_posterior": np.sqrt(prior.variance)}
    trend_on = None if covariate is None else trend if isinstance(trend, str) else "mean"
    if isinstance(trend, str):
        genes["trend"] = covariate  # type: ignore[assignment]
    prior_sd = float(np.sqrt(prior.prior_variance[0] if covariate is None else np.median(prior.prior_variance)))
    model = {"prior_df": prior.bulk_df, "prior_sd": prior_sd, "estimator": prior.estimator, "trend": trend_on}
    summary = [_prior_in_words(prior, prior_sd, trend_on, bool(robust))]
    headline, tables = [], {}

    if design.comparisons:
        test = stats.moderated_t_test(fit, prior, **test_options)
        genes |= {"log2fc": fit.estimate} | {name: v for name, v in vars(test).items() if name != "effect_variance"}
        model["effect_variance"] = test.effect_variance
        headline, tables["t"] = ["log2fc", "t", "pval", "padj", "lods"], T_TABLE
        found = [
            f"{n:,} in {name}" for name, n in zip(design.comparisons, (test.padj <= 0.05).sum(axis=0), strict=True)
        ]
        summary.append(f"Genes with padj <= 0.05: {', '.join(found[:8])}{', ...' if len(found) > 8 else ''}")
    if design.joint is not None:
        joint = stats.moderated_f_test(fit, prior, adjust=test_options.get("adjust", "bh"))
        genes |= {"f": joint.f, "f_pval": joint.pval, "f_padj": joint.padj}
        genes["f_df"] = np.full(len(joint.f), float(fit.joint_df))
        headline, tables["f"] = [*headline, "f", "f_pval", "f_padj"], F_TABLE
        summary.append(f"F test on {fit.joint_df} df: {np.sum(joint.padj <= 0.05):,} genes with padj <= 0.05")
    return Analysis(
        study=study,
        genes=genes,
        headline=headline,
        tables=tables,
        comparisons=design.comparisons,
        samples=prepared.samples,
        model=prepared.model | model,
        summary=prepared.summary + summary,
    )


def _prior_in_words(prior: stats.SqueezedVariances, sd: float, trend: str | None, robust: bool) -> str:
    if prior.estimator == "none":
        return "Variance prior: none, as there are too few genes. These are ordinary tests."
    how = [f"by {prior.estimator}", *(["robust"] if robust else []), *([f"with a trend on {trend}"] if trend else [])]
    return f"Variance prior: {prior.bulk_df:.3g} df, standard deviation {sd:.3g} ({', '.join(how)})"
