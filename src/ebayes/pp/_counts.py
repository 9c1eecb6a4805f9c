"""The steps that tools take on counts, each on its own: the filter, scale factors, log-CPM and voom."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ebayes import _store, stats
from ebayes._messages import check_choice, logger, timed_call
from ebayes._store import LayerRecord
from ebayes._study import Data, InputScale, Mask, Names, Request, Study, build_strata
from ebayes._typing import FloatArray
from ebayes.pp._write import full_size, written
from ebayes.stats._expression import Block
from ebayes.stats.counts import Counts
from ebayes.stats.counts._settings import SCALINGS, Scaling
from ebayes.tl._libraries import check_is_counts, expressed_genes, libraries
from ebayes.tl._prepare import prepare

__all__ = ["filter_by_expression", "log_cpm", "scale_factors", "voom"]


def filter_by_expression(
    adata: Data,
    groupby: str | None = None,
    *,
    covariates: Names | None = None,
    design: str | pd.DataFrame | None = None,
    min_count: float = 10,
    min_total: float = 15,
    layer: str | None = None,
    mod: str | None = None,
    mask_obs: Mask | None = None,
    mask_var: Mask | None = None,
    input_scale: InputScale | None = None,
    cells_as_samples: bool = False,
    key_added: str = "expressed",
    copy: bool = False,
) -> Data | None:
    """Mark the genes that have enough counts to test, as edgeR's ``filterByExpr`` does. No gene is removed.

    A gene must be expressed in about as many samples as the smallest group has, whichever samples those are. Without
    groups, one over the design's largest leverage stands for that size; without a design, all samples are one group.

    Parameters
    ----------
    adata
        Samples x genes, as counts. None may be missing.
    groupby, covariates, design
        The analysis to filter for: see :ref:`shared-arguments`.
    min_count, min_total
        As in :class:`~ebayes.Counts`.
    layer, mod, mask_obs, mask_var, input_scale, cells_as_samples, key_added, copy
        Which values to use, and where the result goes: see :ref:`shared-arguments`.

    Returns
    -------
    None, or with `copy` a new object. Writes `var[key_added]`, True or False, which `mask_var` takes.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.simulated_counts()
    >>> eb.pp.filter_by_expression(adata, "condition")
    >>> int(adata.var["expressed"].sum())
    1579
    """
    study = _with_genes(_study_of_counts(locals(), "pp.filter_by_expression"), "constant")
    keep = np.zeros(study.source.adata.n_vars, dtype=bool)
    keep[study.genes] = expressed_genes(study, Counts(min_count=min_count, min_total=min_total)).keep
    logger.info(f"pp.filter_by_expression: {keep.sum():,} of {len(keep):,} genes marked in var[{key_added!r}]")
    return written(adata, study.request, copy, var={key_added: keep})


def scale_factors(
    adata: Data,
    method: Scaling = "tmm",
    *,
    layer: str | None = None,
    mod: str | None = None,
    mask_obs: Mask | None = None,
    mask_var: Mask | None = None,
    input_scale: InputScale | None = None,
    cells_as_samples: bool = False,
    key_added: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Library sizes, and the factors that correct them for composition, as edgeR's ``normLibSizes`` gives them.

    Parameters
    ----------
    adata
        Samples x genes, as counts. None may be missing.
    method
        ``"tmm"``, ``"tmmwsp"``, ``"upperquartile"`` or ``"rle"``: see :func:`ebayes.stats.scale_factors`.
    layer, mod, mask_obs, mask_var, input_scale, cells_as_samples, copy
        Which values to use: see :ref:`shared-arguments`. Library sizes are sums over the genes in `mask_var`.
    key_added
        The prefix of the columns; `method` by default.

    Returns
    -------
    None, or with `copy` a new object. Writes three columns of `obs`, with NaN for samples that are masked or empty:
    `<key>_library_size`; `<key>_factor`, with a geometric mean of 1; and their product, `<key>_effective_size`, which
    :class:`~ebayes.Counts` takes as `size_factors`.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.simulated_counts()
    >>> eb.pp.scale_factors(adata)
    >>> list(adata.obs)
    ['condition', 'tmm_library_size', 'tmm_factor', 'tmm_effective_size']
    """
    check_choice("method", method, SCALINGS)
    study = _with_genes(_study_of_counts(locals(), "pp.scale_factors"), "constant")
    found, key = libraries(study, Counts(scaling=method)), method if key_added is None else key_added
    columns = np.full((3, study.source.adata.n_obs), np.nan)
    columns[:, study.samples] = found.totals, found.factors, found.effective
    names = [f"{key}_{name}" for name in ("library_size", "factor", "effective_size")]
    logger.info(f"pp.scale_factors: {found}; written to obs as {', '.join(names)}")
    return written(adata, study.request, copy, obs=dict(zip(names, columns, strict=True)))


def log_cpm(
    adata: Data,
    *,
    scaling: Scaling | None = "tmm",
    size_factors: str | None = None,
    offsets: str | None = None,
    prior_count: float = 2,
    layer: str | None = None,
    mod: str | None = None,
    mask_obs: Mask | None = None,
    mask_var: Mask | None = None,
    input_scale: InputScale | None = None,
    cells_as_samples: bool = False,
    key_added: str = "log_cpm",
    copy: bool = False,
) -> Data | None:
    """Log2 counts per million, for plots and clustering, as edgeR's ``cpm(log=TRUE)`` gives them.

    The prior count is in proportion to each library's size, so a zero has the same value in every sample. No gene is
    filtered out. :func:`~ebayes.tl.moderated_t` takes the layer with a variance trend ("limma-trend").

    Parameters
    ----------
    adata
        Samples x genes, as counts. None may be missing.
    scaling, size_factors, offsets, prior_count
        As in :class:`~ebayes.Counts`. Unlike edgeR's ``cpm``, this applies TMM unless told otherwise.
    layer, mod, mask_obs, mask_var, input_scale, cells_as_samples, key_added, copy
        Which values to use, and where the result goes: see :ref:`shared-arguments`.

    Returns
    -------
    None, or with `copy` a new object. Writes `layers[key_added]`, with NaN for what is masked and for empty samples.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.simulated_counts()
    >>> eb.pp.log_cpm(adata)
    >>> adata.layers["log_cpm"].shape
    (12, 2000)
    """
    settings = Counts(scaling=scaling, size_factors=size_factors, offsets=offsets, prior_count=prior_count)
    study = _with_genes(_study_of_counts(locals(), "pp.log_cpm"), "constant")
    found, everything = libraries(study, settings), _with_genes(study, "constant", "all zero")
    counts = replace(found.counts, genes=everything.genes)
    values = stats.log_cpm(counts, sizes=found.effective, prior_count=prior_count).to_array()
    logger.info(f"pp.log_cpm: {found}; written to layers[{key_added!r}]")
    record = LayerRecord("log2", trend=True, facts={"log_cpm": True})
    return written(adata, study.request, copy, layers={key_added: (full_size(values, everything), record)})


def voom(
    adata: Data,
    groupby: str | None = None,
    *,
    covariates: Names | None = None,
    design: str | pd.DataFrame | None = None,
    block: str | None = None,
    counts: Counts | None = None,
    estimate_weights: bool = False,
    correlation: float | None = None,
    layer: str | None = None,
    mod: str | None = None,
    mask_obs: Mask | None = None,
    mask_var: Mask | None = None,
    input_scale: InputScale | None = None,
    cells_as_samples: bool = False,
    key_added: str = "voom",
    copy: bool = False,
) -> Data | None:
    """Write out the log-CPM values and precision weights that the tools fit when they are given counts.

    This filters, scales and weights as limma's ``voom`` and edgeR's ``voomLmFit`` do. A tool that is given
    ``layer="voom"`` finds the weights and structural zeros itself. With the same design,
    :func:`~ebayes.tl.moderated_t` then gives the same result as on the counts.

    Parameters
    ----------
    adata
        Samples x genes, as counts. None may be missing.
    groupby, covariates, design, block
        The analysis that the weights are for: see :ref:`shared-arguments`.
    counts
        The settings of each step.
    estimate_weights, correlation
        As in :func:`~ebayes.tl.moderated_t`. Estimated sample weights are multiplied into the layer of weights.
    layer, mod, mask_obs, mask_var, input_scale, cells_as_samples, key_added, copy
        Which values to use, and where the result goes: see :ref:`shared-arguments`.

    Returns
    -------
    None, or with `copy` a new object. Writes the layers `<key>` and `<key>_weights`, with NaN for genes and samples
    that were left out, and `<key>_structural`, a sparse mask of the structural zeros.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.simulated_counts()
    >>> eb.pp.voom(adata, "condition")
    >>> eb.tl.moderated_t(adata, "condition", layer="voom")
    >>> eb.get.model(adata).data["n_genes"]
    {'tested': 1579, 'all missing': 421}
    """
    if not (counts is None or (isinstance(counts, Counts) and counts.voom)):
        msg = f"`counts` must be an `eb.Counts(...)` that leaves `voom` on, not {counts!r}. See also `pp.log_cpm`."
        raise ValueError(msg)
    study = _study_of_counts(locals(), "pp.voom")
    with timed_call():
        prepared = prepare(study, counts=counts, estimate_weights=estimate_weights, correlation=correlation)
        values, weights, structural = (
            full_size(part.T, prepared.study) for part in prepared.expression.map_genes(_parts)
        )
    names = {"weights": f"{key_added}_weights", "structural": f"{key_added}_structural"}
    layers = {
        key_added: (values, LayerRecord("log2", weights=names["weights"], facts={"structural": names["structural"]})),
        names["weights"]: (weights, LayerRecord(None)),
        names["structural"]: (sparse.csr_matrix(structural == 1), LayerRecord(None)),
    }
    logger.info("\n".join([f"pp.voom, written to layers[{key_added!r}]", *prepared.summary]))
    return written(adata, study.request, copy, layers=layers)


def _study_of_counts(given: Mapping[str, Any], step: str) -> Study:
    """The study that a step's arguments describe."""
    request = Request(**{field.name: given[field.name] for field in fields(Request) if field.name in given})
    _store.check_writable(_store.modality(given["adata"], request.mod)[0], copy=given["copy"])
    study = build_strata(given["adata"], request, test_needed=False).studies[None]()
    check_is_counts(study, f"`{step}`")
    return study


def _with_genes(study: Study, *reasons: str) -> Study:
    """The study with the genes put back that have nothing to test, but are part of each library."""
    wanted = np.isin(study.reasons, ["tested", *reasons])[study.status]
    return replace(study, raw=replace(study.raw, genes=np.flatnonzero(wanted)))


def _parts(block: Block) -> tuple[FloatArray, ...]:
    structural = False if block.structural is None else block.structural
    return tuple(part.T for part in np.broadcast_arrays(block.values, np.asarray(block.weights), structural))
