"""Matrices that `pp` steps write, and what is recorded of them so that later steps need not guess their scale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ebayes._store._encode import decode, encode
from ebayes._store._names import RECORDS, check_key
from ebayes._store._objects import all_or_nothing, in_memory
from ebayes._typing import FloatArray, IntArray


@dataclass(frozen=True)
class LayerRecord:
    """What a step knows of the matrix that it wrote."""

    #: A value of `input_scale`; None for what is not expression, such as weights.
    scale: str | None
    #: Tools refuse it: batch effects were removed.
    for_plots: bool = False
    #: The variance prior follows the mean by default.
    trend: bool = False
    #: The layer that tools take as `weights` by default.
    weights: str | None = None
    #: Plain values and small tables, which come back as `Scale.facts`.
    facts: dict[str, Any] = field(default_factory=dict)


def write_step(
    adata: AnnData,
    *,
    layers: Mapping[str, tuple[Any, LayerRecord]] | None = None,
    obs: Mapping[str, Any] | None = None,
    var: Mapping[str, Any] | None = None,
    source_layer: str | None = None,
) -> None:
    """Write a `pp` step's layers and columns, for all samples and genes. Only what a step wrote is ever replaced."""
    layers, columns = layers or {}, {"obs": obs or {}, "var": var or {}}
    records = _records(adata)
    for name in [*layers, *columns["obs"], *columns["var"]]:
        check_key(name)
    taken = [f"layers[{name!r}]" for name in layers if name == source_layer or not _replaceable(adata, name, records)]
    for slot, new in columns.items():
        present = getattr(adata, slot).columns
        taken += [f"{slot}[{name!r}]" for name in new if name in present and name not in records[slot]]
    if taken:
        msg = (
            f"This would overwrite {', '.join(taken)}, which is the input of this step or was not written by ebayes. "
            f"Choose another `key_added`, or delete or rename what is there."
        )
        raise ValueError(msg)
    with all_or_nothing(adata):
        for slot, new in columns.items():
            if new:
                setattr(adata, slot, in_memory(getattr(adata, slot)).assign(**new))
                records[slot] = sorted({*records[slot], *new})
        adata.layers.update({name: values for name, (values, _) in layers.items()})
        _record(adata, records, layers)


def record_layer(adata: AnnData, name: str | None, values: Any, record: LayerRecord) -> None:
    """Record a layer, or X under the name None.

    Each gene's range goes to `varm`. It tells later whether a matrix is still this one, even after subsetting.
    """
    _record(adata, _records(adata), {name or "": (values, record)})


def _record(adata: AnnData, records: dict[str, Any], layers: Mapping[str, tuple[Any, LayerRecord]]) -> None:
    records["layers"] |= {name: vars(record) for name, (_, record) in layers.items()}
    adata.varm.update({_range_name(name): _ranges(values) for name, (values, _) in layers.items()})
    adata.uns[RECORDS] = encode(records)


def forget_layer(adata: AnnData, name: str) -> None:
    records = _records(adata)
    records["layers"].pop(name, None)
    adata.varm.pop(_range_name(name), None)
    adata.uns[RECORDS] = encode(records)


def recorded_scale(
    adata: AnnData, layer: str | None, genes: IntArray, low: FloatArray, high: FloatArray
) -> LayerRecord | None:
    """The record of the matrix whose genes have these ranges, wherever it has been copied to; or None."""
    records = {name: record for name, record in _records(adata)["layers"].items() if record["scale"] is not None}
    # Under its own name any sign will do. Elsewhere, chance agreement of whole numbers must not.
    if (own := records.pop(layer or "", None)) and _agreement(adata, layer or "", genes, low, high):
        return LayerRecord(**own)
    best, found = 0.01, None
    for name, record in records.items():
        if (agreement := _agreement(adata, name, genes, low, high)) > best:
            best, found = agreement, LayerRecord(**record)
    return found


def record_pseudobulk(adata: AnnData, sample_columns: Sequence[str], varied: Sequence[str]) -> None:
    """Record that X holds summed counts, what made a sample, and the `obs` columns that varied within one."""
    record_layer(adata, None, adata.X, LayerRecord("counts"))
    adata.uns[RECORDS] = encode(_records(adata) | {"pseudobulk": {"sample": sample_columns, "varied": varied}})


def pseudobulk_columns(adata: AnnData) -> tuple[list[str], list[str]]:
    """The columns that made a sample, and those that varied within one. Both are empty for other objects."""
    recorded = _records(adata).get("pseudobulk", {})
    return recorded.get("sample", []), recorded.get("varied", [])


def _records(adata: AnnData) -> dict[str, Any]:
    return {"format": 1, "layers": {}, "obs": [], "var": []} | decode(adata.uns.get(RECORDS, "{}"))


def _range_name(layer: str | None) -> str:
    return f"{RECORDS}_range_{layer}" if layer else f"{RECORDS}_range"


def _ranges(values: Any) -> FloatArray:
    if sparse.issparse(values):
        return np.column_stack([values.min(axis=0).toarray().ravel(), values.max(axis=0).toarray().ravel()]) * 1.0
    values = np.asarray(values)
    return np.stack([np.fmin.reduce(values), np.fmax.reduce(values)], axis=1, dtype=float)


def _agreement(adata: AnnData, name: str, genes: IntArray, low: FloatArray, high: FloatArray) -> float:
    """The share of genes that still reach a recorded limit other than 0, or 0 if any gene is outside its limits."""
    stored = adata.varm.get(_range_name(name))
    if stored is None or not len(genes):
        return 0.0
    reached = np.zeros(len(genes), dtype=bool)
    for limits, now, outwards in zip(np.asarray(in_memory(stored)).T, (low, high), (-1, 1), strict=True):
        limit = limits[genes]
        # The slack allows for a conversion to float32.
        beyond, slack = outwards * (now - limit), 2e-7 * np.abs(limit)
        if np.any(beyond > slack):
            return 0.0
        reached |= (beyond >= -slack) & (limit != 0)
    return np.count_nonzero(reached) / len(genes)


def _replaceable(adata: AnnData, name: str, records: Mapping[str, Any]) -> bool:
    """Whether there is no such layer, or it is one that we wrote and that is unchanged."""
    # AnnData validates every layer each time that `layers` is read.
    if (values := adata.layers.get(name)) is None:
        return True
    if name not in records["layers"] or isinstance(values, pd.DataFrame):
        return False
    low, high = _ranges(values).T
    return _agreement(adata, name, np.arange(adata.n_vars), low, high) > 0 or not np.any(high)
