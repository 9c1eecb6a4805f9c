"""The end of a preprocessing step: its results at the size of the object, written to it or to a copy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ebayes import _store
from ebayes._messages import logger
from ebayes._study import Data, Request, Source, Values
from ebayes._typing import FloatArray


def full_size(matrix: FloatArray, values: Values) -> FloatArray:
    """A matrix of the samples and genes in use, with NaN for the object's others."""
    full = np.full(values.source.adata.shape, np.nan)
    full[np.ix_(values.samples, values.genes)] = matrix
    return full


def written(data: Data, request: Request, copy: bool, **slots: Any) -> Data | None:
    """Write the `slots` of `_store.write_step`, and return what the step returns."""
    data = data.copy() if copy else data
    _store.write_step(_store.modality(data, request.mod)[0], source_layer=request.layer, **slots)
    return data if copy else None


def write_layers(
    data: Data,
    source: Source,
    layers: Mapping[str, tuple[FloatArray, _store.LayerRecord]],
    inputs: list[str | None],
    summary: str,
    *,
    copy: bool,
    **columns: Any,
) -> Data | None:
    """Write a step's layers and columns to the object or to its copy, never over one of its `inputs`, and log it."""
    _store.check_writable(source.adata, copy=copy)
    clash = next((name for name in inputs if name in layers), None)
    result = written(data, Request(mod=source.mod, layer=clash), copy, layers=layers, **columns)
    logger.info("%s. Wrote %s.", summary, " and ".join(f"layers[{name!r}]" for name in layers))
    return result
