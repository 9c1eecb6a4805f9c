"""Normalise between samples, and remove batch effects."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from ebayes import _store, stats
from ebayes._messages import check_choice, timed_call
from ebayes._study import Data, InputScale, Mask, Names, Request, Values, Weights, read_values
from ebayes._study._transforms import as_logs, with_weights, without_empty_samples
from ebayes._study._unwanted import unwanted_design
from ebayes._typing import FloatArray
from ebayes.pp._write import write_layers

__all__ = ["normalize_between_samples", "remove_batch_effect"]


def normalize_between_samples(
    adata: Data,
    method: Literal["quantile", "median", "cyclic_loess"] = "quantile",
    *,
    span: float = 0.7,
    n_cycles: int = 3,
    layer: str | None = None,
    mod: str | None = None,
    mask_obs: Mask | None = None,
    mask_var: Mask | None = None,
    input_scale: InputScale | None = None,
    pseudocount: float | None = None,
    key_added: str = "normalized",
    copy: bool = False,
) -> Data | None:
    """Make samples comparable, on the assumption that most genes do not differ between them.

    Counts that go to a tool need no such step, as the tools scale them.

    Parameters
    ----------
    adata
        Samples x genes.
    method
        ``"quantile"`` gives all samples one distribution. ``"median"`` gives them one median, by shifting logs or by
        multiplying linear values. ``"cyclic_loess"`` removes each sample's smooth departure from the genes' means.
    span, n_cycles
        For cyclic loess: the share of genes in each local line, and the number of rounds.
    layer, mod, mask_obs, mask_var, input_scale, key_added, copy
        Which values to use, and where the result goes: see :ref:`shared-arguments`.
    pseudocount
        Added to linear values before cyclic loess takes their logs.

    Returns
    -------
    Writes `layers[key_added]`, and records its scale. That is the input's, except that counts become linear and that
    cyclic loess always gives logs (log2 of linear values). Missing values stay missing, genes that are zero throughout
    stay constant, and whatever is masked is NaN.

    Notes
    -----
    limma's `normalizeBetweenArrays(method="scale")` divides even logs by their median.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.pp.normalize_between_samples(adata, "median")
    >>> float(np.ptp(np.median(adata.layers["normalized"], axis=1)).round(6))
    0.0
    """
    check_choice("method", method, ("quantile", "median", "cyclic_loess"))
    if pseudocount is not None and method != "cyclic_loess":
        msg = f"`method={method!r}` takes no logs, so it needs no `pseudocount`. Pass that to the tool that follows."
        raise ValueError(msg)
    request = Request(
        layer=layer, mod=mod, mask_obs=mask_obs, mask_var=mask_var, input_scale=input_scale, pseudocount=pseudocount
    )
    with timed_call():
        values, silent = without_empty_samples(read_values(adata, request))
        scale: str = "linear" if values.scale.name == "counts" else values.scale.name
        if method == "quantile":
            normalized = stats.normalize_quantiles(values.raw)
        elif method == "median":
            normalized = _same_medians(values)
        else:
            logs, scale = as_logs(values, "Cyclic loess")
            normalized = stats.normalize_cyclic_loess(logs, span=span, n_cycles=n_cycles)
        if silent.any():
            # Or genes that were never detected would vary with the correction, and be tested.
            normalized[:, silent] = (logs if method == "cyclic_loess" else values.raw).take(silent).to_array()
    return _write(adata, values, layer, key_added, normalized, scale, f"Normalised by {method}", copy=copy)


def _same_medians(values: Values) -> FloatArray:
    if values.scale.name != "log1p":
        return stats.normalize_medians(values.raw, logged=values.scale.name not in {"counts", "linear"})
    # A shift would move the zeros of log(1 + x), so it is x that is scaled.
    ln_base = np.log(values.scale.base)
    linear = values.raw.then(lambda block: replace(block, values=np.expm1(block.values * ln_base)))
    return np.log1p(stats.normalize_medians(linear, logged=False)) / ln_base


def remove_batch_effect(
    adata: Data,
    batch: Names | None = None,
    *,
    keep: Names | pd.DataFrame | None = None,
    covariates: Names | None = None,
    weights: Weights | None = None,
    layer: str | None = None,
    mod: str | None = None,
    mask_obs: Mask | None = None,
    mask_var: Mask | None = None,
    input_scale: InputScale | None = None,
    pseudocount: float | None = None,
    key_added: str = "batch_removed",
    copy: bool = False,
) -> Data | None:
    """Subtract batch effects from log values, for plots and clustering.

    A linear model with the batches, the covariates and what is to be kept is fitted to each gene, and the batches' and
    covariates' part is subtracted. Tools refuse the result: to test, pass them the batch as one of their `covariates`.

    Parameters
    ----------
    adata
        Samples x genes.
    batch
        One or more `obs` columns of labels. Each gene is moved to the mean of its batches.
    keep
        The conditions to preserve: `obs` columns, a formula such as ``"~ group * sex"``, or a design frame. Without
        it, a batch that holds more of one condition takes part of that condition's effect with it.
    covariates
        `obs` columns or `obsm` keys whose effects are also removed. They are centred, so that genes keep their level.
    weights, layer, mod, mask_obs, mask_var, input_scale, pseudocount, key_added, copy
        Which values to use, and where the result goes: see :ref:`shared-arguments`.

    Returns
    -------
    Writes `layers[key_added]`, in the input's logs (log2 of linear values). Missing values stay missing. Whatever is
    masked is NaN, as is a sample without a value in one of the columns.

    Notes
    -----
    limma's `removeBatchEffect` does not centre covariates before version 3.66, and accepts a batch that is confounded
    with the design.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.pp.remove_batch_effect(adata, "lineage")
    >>> means = adata.to_df("batch_removed")["38319_at"].groupby(adata.obs["lineage"], observed=True).mean()
    >>> float(np.ptp(means).round(6))
    0.0
    """
    request = Request(
        layer=layer, mod=mod, mask_obs=mask_obs, mask_var=mask_var, input_scale=input_scale, pseudocount=pseudocount
    )
    with timed_call():
        values, _ = without_empty_samples(read_values(adata, request))
        used = np.isin(np.arange(values.source.adata.n_obs), values.samples)
        design = unwanted_design(values.source, used, batch, covariates, keep)
        values = replace(values, raw=replace(values.raw, samples=np.flatnonzero(design.used)))
        logs, scale = as_logs(values, "Batch removal")
        logs = with_weights(logs, values.source, weights, design.used)
        corrected = stats.remove_effects(logs, design.removed, keep=design.kept)
    return _write(adata, values, layer, key_added, corrected, scale, "Removed batch effects", copy=copy, for_plots=True)


def _write(
    data: Data,
    values: Values,
    layer: str | None,
    key: str,
    result: FloatArray,
    scale: str,
    done: str,
    *,
    copy: bool,
    for_plots: bool = False,
) -> Data | None:
    """Store the result for the samples and genes in use, with what was recorded of its input."""
    source, before = values.source, values.scale
    if result.shape != source.adata.shape:
        result, part = np.full(source.adata.shape, np.nan), result
        result[np.ix_(values.samples, values.genes)] = part
    facts = {name: fact for name, fact in before.facts.items() if name == "abundance"}
    facts |= {"input": source.layer_name(layer), "input_scale": before.name}
    record = _store.LayerRecord(scale, for_plots or before.for_plots, before.trend, before.weights, facts)
    summary = f"{done}: {len(values.samples):,} samples x {len(values.genes):,} genes of {before}, now {scale}"
    return write_layers(data, source, {key: (result, record)}, [source.layer_name(layer)], summary, copy=copy)
