"""Python values as `uns` entries that come back the same from h5ad, h5mu and Zarr.

Scalars, numeric arrays and dicts with plain keys stay as they are. Anything else becomes a dict with a `_type`, in
which users' labels are values and never keys.
"""

import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from ebayes._store._objects import in_memory

_PLAIN_KEY = re.compile(r"[a-z][a-z0-9_]*")


def encode(value: Any) -> Any:
    """Lists, tuples and arrays of text come back as lists, and dataclasses as dicts. Other objects become a note."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, pd.DataFrame):
        columns = {str(i): encode(column.to_numpy()) for i, (_, column) in enumerate(value.items())}
        labels = {"index": encode(value.index.to_numpy()), "index_name": value.index.name}
        return {"_type": "table", **labels, "columns": encode(list(value.columns)), **columns}
    if isinstance(value, pd.Series):
        return {"_type": "series", "index": encode(value.index.to_numpy()), "values": encode(value.to_numpy())}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.item() if value.ndim == 0 else np.array(value)
    if is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        return _encode_mapping(value)
    if isinstance(value, list | tuple | range | set | np.ndarray | pd.Index | pd.Categorical):
        return _encode_list(list(value))
    return f"<{getattr(value, '__name__', type(value).__name__)}>"


def _encode_mapping(mapping: Mapping[Any, Any]) -> dict[str, Any]:
    if not all(isinstance(key, str) and _PLAIN_KEY.fullmatch(key) for key in mapping):
        return {"_type": "dict", "keys": encode(list(mapping)), "values": encode(list(mapping.values()))}
    encoded = {key: encode(item) for key, item in mapping.items()}
    # Files give keys back sorted.
    return encoded if list(mapping) == sorted(mapping) else encoded | {"_order": " ".join(mapping)}


def _encode_list(items: list[Any]) -> Any:
    if items and all(isinstance(item, str) for item in items):
        return np.array(items, dtype=object)
    for kind in (int, float):
        if all(type(item) is kind for item in items):
            return {"_type": "numbers", "values": np.array(items, dtype=kind)}
    return {"_type": "list", **{str(i): encode(item) for i, item in enumerate(items)}}


def decode(stored: Any) -> Any:
    """The value that :func:`encode` was given. It shares no memory with the stored one."""
    if not isinstance(stored, Mapping):
        stored = in_memory(stored)
        if isinstance(stored, np.ndarray | np.generic):
            return stored.copy() if stored.dtype.kind in "biuf" and stored.ndim else _plain(stored.tolist())
        return _plain(stored)
    parts = {key: decode(item) for key, item in stored.items()}
    match parts.pop("_type", None):
        case "table":
            index = pd.Index(parts["index"], name=parts.get("index_name"))
            table = pd.DataFrame({i: parts[str(i)] for i in range(len(parts["columns"]))}, index=index)
            return table.set_axis(parts["columns"], axis=1)
        case "series":
            return pd.Series(parts["values"], index=parts["index"])
        case "dict":
            return dict(zip(parts["keys"], parts["values"], strict=True))
        case "numbers":
            return parts["values"].tolist()
        case "list":
            return [parts[str(i)] for i in range(len(parts))]
    return {key: parts[key] for key in parts["_order"].split()} if "_order" in parts else parts


def _plain(value: Any) -> Any:
    """Lazy readers give text as bytes."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value
