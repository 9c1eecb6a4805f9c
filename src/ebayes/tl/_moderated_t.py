"""Moderated t and F tests."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import pandas as pd

from ebayes import stats
from ebayes._messages import check_choice
from ebayes._study import Contrasts, Data, InputScale, Level, Mask, Names, Study, Weights
from ebayes.stats.counts import Counts
from ebayes.stats.linear._solver import solve
from ebayes.tl._linear import moderated_analysis
from ebayes.tl._prepare import prepare
from ebayes.tl._run import Analysis, method_of, run
from ebayes.tl._spots import check_spots_apply, fit_spots
from ebayes.tl._summaries import run_on_summaries

__all__ = ["moderated_t"]


def moderated_t(
    adata: Data,
    groupby: str | None = None,
    *,
    reference: Level | None = None,
    groups: Level | Sequence[Level] | None = None,
    covariates: Names | None = None,
    design: str | pd.DataFrame | None = None,
    contrasts: Contrasts | None = None,
    term: Names | None = None,
    block: str | None = None,
    split_by: str | None = None,
    layer: str | None = None,
    mod: str | None = None,
    mask_obs: Mask | None = None,
    mask_var: Mask | None = None,
    input_scale: InputScale | None = None,
    pseudocount: float | None = None,
    cells_as_samples: bool = False,
    weights: Weights | None = None,
    counts: Counts | None = None,
    estimate_weights: bool = False,
    spots: str | None = None,
    correlation: float | None = None,
    loss: Literal["squared", "huber"] = "squared",
    summaries: Mapping[str, str | float] | None = None,
    trend: bool | str | None = None,
    robust: bool | tuple[float, float] = False,
    estimator: Literal["auto", "moments", "likelihood"] = "auto",
    alternative: Literal["two-sided", "greater", "less"] = "two-sided",
    min_log2fc: float = 0.0,
    proportion: float = 0.01,
    confidence: float = 0.95,
    adjust: Literal["bh", "by", "holm", "bonferroni"] = "bh",
    adjust_globally: bool = False,
    key_added: str = "de",
    copy: bool = False,
    rng: Any = None,
) -> Data | None:
    """Test which genes differ, with a linear model for each gene and variances shrunk towards a common prior.

    Each gene's log2 values follow a linear model with the gene's own variance. A prior for the variances, with d0
    degrees of freedom and variance s0², is fitted to all genes. A gene whose own variance is s² on d degrees of freedom
    is tested with `(d0 s0² + d s²) / (d0 + d)` on d0 + d (Smyth 2004). Counts are first filtered, scaled and weighted.
    See :doc:`/methods/linear`.

    Parameters
    ----------
    adata
        Samples x genes.
    groupby, reference, groups, covariates, design, contrasts, term, block, split_by
        What to test: see :ref:`shared-arguments`.
    layer, mod, mask_obs, mask_var, input_scale, pseudocount, cells_as_samples, weights, counts, key_added, copy
        Which values to use, and where the results go: see :ref:`shared-arguments`.
    rng
        Has no effect: no random numbers are drawn, so every run gives the same result.
    estimate_weights
        Estimate a quality weight for each sample, so that noisy samples count for less.
    spots
        A `var` column that names the gene of each spot, for arrays on which a gene is printed more than once. A gene's
        result goes to its first spot in use, and its other spots get the `status` ``"duplicate spot"``.
    correlation
        The correlation within a `block`, or between a gene's `spots`. By default it is estimated.
    loss
        ``"huber"`` gives a gene's outlying values less weight. It pays from about ten samples up.
    summaries
        Test from `var` columns alone, without the matrix or a design: `"sd"`, `"df"`, and `"mean"` or `"t"`, each
        mapped to a column or a number, as in ``{"t": "t_value", "sd": "sigma", "df": 10}``. A `"mean"` is taken to be
        that of `df + 1` values, unless `"n"` says otherwise: for two groups it is `n1 * n2 / (n1 + n2)`.
    trend
        Let the prior variance follow each gene's mean (True) or a numeric `var` column, such as the number of peptides.
        By default it follows the mean for `log1p` values, and where the step that wrote the values asks for that.
    robust
        Give genes with outlying variances less say in the prior, and shrink them less. A pair sets the lower and upper
        fractions that the moment estimator winsorises.
    estimator
        How to fit the prior. ``"auto"`` takes moments if all genes have the same degrees of freedom, and the likelihood
        otherwise.
    alternative
        The direction of the fold changes to find.
    min_log2fc
        Test that the fold change exceeds this size. Unlike a filter, this keeps the false discovery rate. There are
        then no log-odds, and the F test is still against zero.
    proportion
        The share of genes that the log-odds assume to differ.
    confidence
        The level of the confidence intervals, which are always two-sided.
    adjust, adjust_globally
        Benjamini-Hochberg, Benjamini-Yekutieli, Holm or Bonferroni; within each comparison, or over all of them. The F
        test and each stratum are always adjusted on their own.

    Returns
    -------
    None, or a new object with `copy=True`. Read the results with :func:`ebayes.get.results`. They are written to:

    `var["de_log2fc"]`, `var["de_t"]`, `var["de_pval"]`, `var["de_padj"]`, `var["de_lods"]`
        For each comparison, with its label as a suffix if there are several. Not with `split_by`.
    `var["de_f"]`, `var["de_f_pval"]`, `var["de_f_padj"]`
        The F test, for three or more levels, several contrasts, or a `term`.
    `varm["de"]`
        All of those, with the intervals, the ordinary t and p, and each gene's own, prior and posterior standard
        deviation.
    `obs["de_weight"]`
        With `estimate_weights`.
    `uns["de"]`
        The arguments and the model, for :func:`ebayes.get.model`: `prior_df`, `prior_sd`, `estimator`, each
        comparison's `null_proportion`, and any `correlation`.

    Notes
    -----
    A missing value is left out of its own gene's fit. A comparison that a gene's observed samples cannot estimate is
    NaN, and its other comparisons stand. Constant and empty genes are not tested, and have no say in the prior.

    The results are limma's, except where limma approximates or errs: standard errors with weights or missing values are
    exact, the prior's degrees of freedom are not bounded, iterations run to convergence, and Huber's standard errors
    are calibrated. See :doc:`/from_r`.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "lineage")
    >>> eb.get.results(adata, "de")["gene"].iloc[0]
    '38319_at'
    """
    if summaries is not None:
        return run_on_summaries(locals(), moderated_t.__kwdefaults__ or {})
    check_choice("loss", loss, ("squared", "huber"))
    return run("moderated_t", locals())


@method_of("moderated_t")
def _analyse(
    study: Study,
    *,
    counts: Counts | None,
    estimate_weights: bool,
    spots: str | None,
    correlation: float | None,
    loss: str,
    summaries: None,
    min_log2fc: float,
    **options: Any,
) -> Analysis:
    if loss == "huber" and (spots is not None or study.blocks is not None):
        msg = (
            "`loss='huber'` needs independent values, so it cannot be used with `block` or `spots`. If every block "
            "has the conditions to compare, pass its column as one of the `covariates`."
        )
        raise ValueError(msg)
    design, mean = study.design, None
    if spots is not None:
        check_spots_apply(study)
        prepared = prepare(study, counts=counts, estimate_weights=estimate_weights)
        prepared, fit, mean = fit_spots(prepared, spots, correlation)
    else:
        prepared = prepare(study, counts=counts, estimate_weights=estimate_weights, correlation=correlation)
        model = prepared.linear_model(design.contrasts, design.joint)
        fit = stats.fit_linear(prepared.expression, model, solver=stats.solve_huber if loss == "huber" else solve)
    if loss == "huber":
        prepared = replace(prepared, summary=[*prepared.summary, "Loss: Huber's, so outlying values count for less"])
    return moderated_analysis(prepared, fit, mean=mean, threshold=min_log2fc, **options)
