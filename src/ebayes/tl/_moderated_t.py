"""Moderated t and F tests."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import pandas as pd

from ebayes import stats
from ebayes._study import Contrasts, Data, InputScale, Level, Mask, Names, Study, Weights
from ebayes.stats.counts import Counts
from ebayes.tl._linear import moderated_analysis
from ebayes.tl._prepare import prepare
from ebayes.tl._run import Analysis, method_of, run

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
    key_added: str = "de",
    copy: bool = False,
) -> Data | None:
    """Test which genes differ, with a linear model for each gene and variances shrunk towards a common prior.

    Parameters
    ----------
    adata
        Samples x genes.
    groupby, reference, groups, covariates, design, contrasts, term, block, split_by
        What to test: see :ref:`shared-arguments`.
    layer, mod, mask_obs, mask_var, input_scale, pseudocount, cells_as_samples, weights, counts, key_added, copy
        Which values to use, and where the results go: see :ref:`shared-arguments`.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "lineage")
    >>> eb.get.results(adata, "de")["gene"].iloc[0]
    '38319_at'
    """
    return run("moderated_t", locals())


@method_of("moderated_t")
def _analyse(
    study: Study,
    *,
    counts: Counts | None,
    estimate_weights: bool,
    correlation: float | None,
    min_log2fc: float,
    **options: Any,
) -> Analysis:
    prepared = prepare(study, counts=counts, estimate_weights=estimate_weights, correlation=correlation)
    fit = stats.fit_linear(prepared.expression, prepared.linear_model(study.design.contrasts, study.design.joint))
    return moderated_analysis(prepared, fit, threshold=min_log2fc, **options)
