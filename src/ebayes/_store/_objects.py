"""The user's object: its modalities, its copy, and changes to it that happen whole or not at all."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
from anndata import AnnData, Raw

from ebayes._messages import listed, suggest

MAPPINGS = ("varm", "obsm", "layers", "uns")


def modality(data: Any, mod: str | None, key: str | None = None) -> tuple[AnnData, str | None]:
    """The AnnData object meant: itself, the named or only modality, or the only one with a result under `key`."""
    if "mudata" in sys.modules and isinstance(data, sys.modules["mudata"].MuData):
        candidates = [name for name in data.mod if key in data.mod[name].uns] or list(data.mod)
        if mod is None and len(candidates) != 1:
            msg = f"Say which modality to use with `mod=`: one of {listed(candidates)}."
            raise ValueError(msg)
        if mod is not None and mod not in data.mod:
            msg = f"`mod={mod!r}` is not a modality. {suggest(mod, data.mod)}"
            raise KeyError(msg)
        mod = mod or candidates[0]
        return _renamed(data.mod[mod]), mod
    if not isinstance(data, AnnData):
        maker = "`adata.raw.to_adata()`" if isinstance(data, Raw) else "`eb.read_tables`"
        msg = f"Expected AnnData or MuData, not {type(data).__name__}. {maker} makes one."
        raise TypeError(msg)
    if mod is not None:
        msg = f"`mod={mod!r}` chooses a modality of a MuData object, but this is AnnData. Leave it out."
        raise TypeError(msg)
    return _renamed(data), None


def _renamed(adata: AnnData) -> AnnData:
    """After `adata.var.index = ...`, anndata refuses all of `varm` until its frames are given the new names too."""
    try:
        _ = adata.varm
    except ValueError:
        adata.var_names = adata.var_names
    return adata


def in_memory(value: Any) -> Any:
    """A frame or small array of an object that was opened lazily, read; anything else as it is."""
    if not hasattr(value, "to_memory") or isinstance(value, pd.DataFrame):
        return value.compute() if hasattr(value, "dask") else value
    return value.to_memory()


def check_writable(adata: AnnData, *, copy: bool) -> None:
    """Refuse, before any work, an object that results could not be written to."""
    if adata.isbacked and (copy or adata.is_view):
        problem = "`copy=True` would load it. Leave it out" if copy else "a slice of it cannot hold results. Pass "
        way_out = ": the file is not changed." if copy else "the whole object, with `mask_obs` and `mask_var`."
        msg = f"This object is backed by a file, and {problem}{way_out}"
        raise ValueError(msg)


@contextmanager
def all_or_nothing(adata: AnnData) -> Iterator[None]:
    """Undo the changes on any error or interrupt. Inside, replace `obs` and `var`: do not change them in place."""
    if adata.is_view:
        # This makes the view an object of its own. Otherwise some writes would be lost, and some reach its parent.
        adata.var = in_memory(adata.var).copy()
    frames = {"obs": adata.obs, "var": adata.var}
    entries = {slot: dict(getattr(adata, slot)) for slot in MAPPINGS}
    try:
        yield
    except BaseException:
        for slot, frame in frames.items():
            if getattr(adata, slot) is not frame:
                setattr(adata, slot, frame)
        for slot, before in entries.items():
            mapping = getattr(adata, slot)
            for name in [name for name in mapping if name not in before]:
                del mapping[name]
            mapping.update({name: value for name, value in before.items() if mapping.get(name) is not value and name})
        raise
