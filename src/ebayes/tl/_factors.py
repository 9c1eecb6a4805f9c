"""Hidden factors, and the tests that adjust for them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, get_args

import pandas as pd

from ebayes._messages import check_choice
from ebayes._store._names import check_key
from ebayes._study import Contrasts, Data, InputScale, Level, Mask, Names, Study, Weights
from ebayes.stats._null_share import NullMethod
from ebayes.stats.counts import Counts
from ebayes.tl import _factor_analysis as analysis
from ebayes.tl._options import check_left_out, explains_missing
from ebayes.tl._run import Analysis, method_of, run

__all__ = ["factor_adjusted_t", "factors"]

_OF_THE_TEST = (
    "trend", "robust", "estimator", "alternative", "min_log2fc", "proportion", "confidence", "adjust",
    "adjust_globally",
)  # fmt: skip


@explains_missing({_OF_THE_TEST: "It tests nothing. `tl.factor_adjusted_t` finds the same factors, and tests."})
def factors(
    adata: Data,
    groupby: str | None = None,
    *,
    n_factors: int | None = None,
    max_factors: int = 8,
    method: Literal["moderated", "famt"] = "moderated",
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
    correlation: float | None = None,
    key_added: str = "factors",
    copy: bool = False,
    rng: Any = None,
) -> Data | None:
    """Find hidden factors, such as batches or the mix of cells, that make genes move together.

    Each gene follows ``y = X beta + Z b + e``: the design X, the scores Z of the factors, and the gene's own loadings
    b. Give the `groupby` that you will test. Its effects are then kept out of the factors, and the scores can serve as
    `covariates` in the other tools. Without it, every source of shared variation is a factor, your condition included.

    Parameters
    ----------
    adata
        Samples x genes, with up to 10,000 samples.
    groupby, reference, groups, covariates, design, contrasts, term, block, split_by
        The known effects, and which of them will be tested: see :ref:`shared-arguments`.
    n_factors
        The number of factors, up to 100. By default it is chosen, and may be 0.
    max_factors
        The most factors to consider when choosing.
    method
        ``"moderated"`` takes the principal axes of the residuals, and finds how far each is confounded with the tested
        term by a robust regression across genes. ``"famt"`` is the fit of R's FAMT (Friguet, Kloareg and Causeur 2009),
        which takes no missing values, weights or blocks, and fails where a factor is confounded with the tested term.
    estimate_weights, correlation
        As in :func:`moderated_t`.
    layer, mod, mask_obs, mask_var, input_scale, pseudocount, cells_as_samples, weights, counts, key_added, copy
        Which values to use, and where the results go: see :ref:`shared-arguments`.
    rng
        Has no effect: no random numbers are drawn, so every run gives the same result.

    Returns
    -------
    None, or a new object with `copy=True`. With the default key it writes:

    ``obsm["X_factors"]``
        Samples x factors, the strongest first. Samples that were not used have NaN.
    ``varm["factors_loadings"]``
        Genes x factors after a varimax rotation: each gene's correlation with each factor.
    ``varm["factors"]``
        Each gene's `specific_variance` and `communality`, as shares of its variance, and its `status`.
    ``uns["factors"]``
        For :func:`ebayes.get.model`: `n_factors`, `common_variance`, `tested_correlation`, and the `criterion` for each
        number of factors.

    Notes
    -----
    Missing values are left out, never imputed. Unlike in FAMT, the choice of the number of factors draws no random
    sample of genes, so it is the same in every run and for any order of the genes.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.factors(adata, "subtype", n_factors=4)
    >>> adata.obsm["X_factors"].shape
    (128, 4)
    >>> eb.tl.moderated_t(adata, "subtype", reference="NEG", covariates="X_factors")
    """
    return run("factors", locals(), test_needed=False)


@explains_missing({("loss", "spots"): "Run `tl.factors`, then `tl.moderated_t` with `covariates='X_factors'`."})
def factor_adjusted_t(
    adata: Data,
    groupby: str | None = None,
    *,
    method: Literal["moderated", "famt"] = "moderated",
    n_factors: int | None = None,
    max_factors: int = 8,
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
    correlation: float | None = None,
    trend: bool | str | None = None,
    robust: bool | tuple[float, float] = False,
    estimator: Literal["auto", "moments", "likelihood"] = "auto",
    alternative: Literal["two-sided", "greater", "less"] = "two-sided",
    min_log2fc: float = 0.0,
    proportion: float = 0.01,
    confidence: float = 0.95,
    adjust: Literal["bh", "by", "holm", "bonferroni"] = "bh",
    adjust_globally: bool = False,
    pi0_method: Literal["smoother", "convex", "lfdr"] = "smoother",
    adjusted_layer: str | None = None,
    key_added: str = "adjusted",
    copy: bool = False,
    rng: Any = None,
) -> Data | None:
    """Test which genes differ once hidden factors are allowed for.

    The factors are those of :func:`factors`. By default their scores become covariates of :func:`moderated_t`, so each
    costs a degree of freedom, and a factor that is confounded with the tested term widens the standard errors. With no
    factor, the result is that of :func:`moderated_t`.

    Parameters
    ----------
    adata
        Samples x genes, with up to 10,000 samples.
    groupby, reference, groups, covariates, design, contrasts, term, block, split_by
        What to test: see :ref:`shared-arguments`.
    method
        ``"famt"`` is the published test (Friguet, Kloareg and Causeur 2009), for reproducing R's FAMT. It subtracts the
        fitted factors and then runs an ordinary test with all the degrees of freedom, so its lists hold more false
        discoveries than they state. It takes no missing values, weights or blocks, and counts as unweighted log-CPM.
    n_factors, max_factors
        The number of factors, or the most to consider when choosing it.
    estimate_weights, correlation, trend, robust, estimator
        As in :func:`moderated_t`, for the default method.
    alternative, min_log2fc, proportion, confidence, adjust, adjust_globally
        As in :func:`moderated_t`.
    pi0_method
        How to estimate pi0, the share of genes with no effect: see :func:`ebayes.stats.null_proportion`. `qval` is pi0
        times each comparison's Benjamini-Hochberg value, whatever `adjust` is. With under 200 genes pi0 is taken as 1.
    adjusted_layer
        The name of a new layer for the log2 values without the factors' part. It is for plots: the tools refuse it.
    layer, mod, mask_obs, mask_var, input_scale, pseudocount, cells_as_samples, weights, counts, key_added, copy
        Which values to use, and where the results go: see :ref:`shared-arguments`.
    rng
        Has no effect: no random numbers are drawn, so every run gives the same result.

    Returns
    -------
    None, or a new object with `copy=True`. With the default key it writes:

    ``var``
        `adjusted_log2fc`, `adjusted_t`, `adjusted_pval` and `adjusted_padj`; for an F test, `adjusted_f`,
        `adjusted_f_pval` and `adjusted_f_padj`.
    ``obsm["X_adjusted_factors"]``, ``varm["adjusted_loadings"]``
        The scores and the loadings.
    ``varm["adjusted"]``
        For :func:`ebayes.get.results`: the columns of :func:`moderated_t`, `qval`, and the same test without factors as
        `log2fc_unadjusted`, `t_unadjusted`, `pval_unadjusted` and `padj_unadjusted`.
    ``uns["adjusted"]``
        For :func:`ebayes.get.model`: what :func:`factors` and :func:`moderated_t` give, and the table `pi0`.

    Notes
    -----
    The factors are estimated from the observed values, and each gene is tested on its own. FAMT imputes them.

    The default assumes that most genes do not respond. An effect that moves genes in just the proportions in which
    they already vary together within groups cannot be told from a confounded factor, and is removed with it.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.factor_adjusted_t(adata, "subtype", reference="NEG")
    >>> table = eb.get.results(adata, "adjusted", comparison="BCR/ABL vs NEG")
    >>> table["gene"].iloc[0]
    '1636_g_at'
    """
    check_choice("pi0_method", pi0_method, get_args(NullMethod))
    if adjusted_layer is not None:
        check_key(adjusted_layer, "adjusted_layer")
    if method == "famt":
        check_left_out(locals(), ("trend", "robust"), "moderated", estimator="auto")
    return run("factor_adjusted_t", locals())


@method_of("factors")
def _factors(study: Study, **options: Any) -> Analysis:
    prepared, found = analysis.find_factors(study, **options)
    return analysis.with_factors(analysis.without_test(prepared), found, "")


@method_of("factor_adjusted_t")
def _factor_adjusted_t(study: Study, *, pi0_method: NullMethod, adjusted_layer: str | None, **options: Any) -> Analysis:
    testing = {name: options.pop(name) for name in _OF_THE_TEST if name in options}
    testing["threshold"] = testing.pop("min_log2fc")
    prepared, found = analysis.find_factors(study, **options)
    if options["method"] == "famt":
        testing = {name: value for name, value in testing.items() if name not in ("trend", "robust", "estimator")}
        without_factors = replace(prepared, expression=found.remove_from(prepared.expression))
        adjusted, unadjusted = (analysis.ordinary_test(values, **testing) for values in (without_factors, prepared))
    else:
        adjusted = unadjusted = analysis.moderated_test(prepared, **testing)
        if found.n_factors:
            adjusted = analysis.moderated_test(analysis.with_scores(prepared, found.scores, options), **testing)
    both = analysis.side_by_side(adjusted, unadjusted, pi0_method)
    if adjusted_layer is not None:
        both = replace(both, layers={adjusted_layer: found.remove_from(prepared.expression).to_array()})
    return analysis.with_factors(both, found, "factors")
