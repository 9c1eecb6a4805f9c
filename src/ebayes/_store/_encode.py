"""Settings, hyperparameters and small tables as JSON text, which comes back the same from h5ad, h5mu and Zarr.

Nested `uns` entries would not: they cannot hold users' labels as keys, they lose their order, and Zarr takes about ten
milliseconds to write each of them.
"""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from ebayes._store._objects import in_memory


def encode(value: Any) -> str:
    """Tuples and arrays of text come back as lists, and dataclasses as dicts. Any other object becomes a note."""
    return json.dumps(_plain(value))


def decode(stored: Any) -> Any:
    """The value that :func:`encode` was given."""
    return json.loads(scalar(stored), object_hook=_typed)


def scalar(stored: Any) -> Any:
    """A number or text from `uns`. Lazy readers give them as arrays, and text as bytes."""
    value = in_memory(stored)
    value = value.item() if isinstance(value, np.ndarray | np.generic) else value
    return value.decode() if isinstance(value, bytes) else value


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.generic):
        return _plain(value.item())
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {"_type": "array", "dtype": value.dtype.name, "shape": value.shape, "values": value.ravel().tolist()}
    if isinstance(value, pd.DataFrame):
        columns = [_plain(column.to_numpy()) for _, column in value.items()]
        return {"_type": "table", "names": _plain(value.columns), "columns": columns, **_index(value.index)}
    if isinstance(value, pd.Series):
        return {"_type": "series", "values": _plain(value.to_numpy()), **_index(value.index)}
    if is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and key != "_type" for key in value):
            return {key: _plain(item) for key, item in value.items()}
        return {"_type": "dict", "keys": _plain(list(value)), "values": _plain(list(value.values()))}
    if isinstance(value, list | tuple | range | set | np.ndarray | pd.Index | pd.Categorical):
        return [item if type(item) is str else _plain(item) for item in value]
    return f"<{getattr(value, '__name__', type(value).__name__)}>"


def _index(index: pd.Index) -> dict[str, Any]:
    return {"index": _plain(index.to_numpy()), "index_name": _plain(index.name)}


def _typed(parts: dict[str, Any]) -> Any:
    match parts.get("_type"):
        case "array":
            return np.array(parts["values"], dtype=parts["dtype"]).reshape(parts["shape"])
        case "table":
            index = pd.Index(parts["index"], name=parts["index_name"])
            return pd.DataFrame(dict(enumerate(parts["columns"])), index=index).set_axis(parts["names"], axis=1)
        case "series":
            return pd.Series(parts["values"], index=pd.Index(parts["index"], name=parts["index_name"]))
        case "dict":
            keys = (tuple(key) if isinstance(key, list) else key for key in parts["keys"])
            return dict(zip(keys, parts["values"], strict=True))
    return parts
