"""Find what the arguments name in an AnnData or MuData object: the modality, matrix, columns, masks and weights."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ebayes import _store
from ebayes._messages import listed, suggest
from ebayes._study._blocks import Matrix
from ebayes._study._request import Data, Mask, Weights
from ebayes._typing import BoolArray, FloatArray


@dataclass(frozen=True)
class Source:
    """The AnnData object to analyse, with the MuData object that holds it, if any."""

    adata: AnnData
    parent: Any = None
    mod: str | None = None

    @classmethod
    def of(cls, data: Data, mod: str | None = None) -> Source:
        adata, mod = _store.modality(data, mod)
        return cls(adata, None if adata is data else data, mod)

    @cached_property
    def obs(self) -> pd.DataFrame:
        return _store.in_memory(self.adata.obs)

    @cached_property
    def var(self) -> pd.DataFrame:
        return _store.in_memory(self.adata.var)

    @property
    def layers(self) -> list[str]:
        # From anndata 0.13 on, X is the layer None.
        return [name for name in list(self.adata.layers.keys()) if name is not None]

    @property
    def obs_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.obs.columns, *([] if self.parent is None else self.parent.obs.columns)]))

    def layer_name(self, layer: str | None) -> str | None:
        """The layer to read: the only one there is, if none is named and there is no X."""
        if layer is not None or self.adata.isbacked or self.adata.X is not None:
            return layer
        if len(self.layers) != 1:
            msg = f"`X` is empty, so say which matrix to use with `layer=`. The layers are: {listed(self.layers)}."
            raise ValueError(msg)
        return self.layers[0]

    def matrix(self, layer: str | None, argument: str = "layer") -> Matrix:
        if not isinstance(layer, str | None):
            msg = f"`{argument}` takes the name of a layer, not a {type(layer).__name__}. Put it in `adata.layers`."
            raise TypeError(msg)
        if layer is not None and layer not in self.layers:
            hints = {"X": "Leave it out to use `X`.", "raw": "For `.raw`, analyse `adata.raw.to_adata()`."}
            hint = hints.get(layer) or suggest(layer, self.layers)
            msg = f"`{argument}={layer!r}` is not a layer. {hint}"
            raise KeyError(msg)
        data: Any = self.adata.X if layer is None else self.adata.layers[layer]
        if data.dtype.kind not in "biuf":
            msg = f"The matrix holds {data.dtype} values, not numbers. Convert it with `.astype(float)`."
            raise TypeError(msg)
        return Matrix(data)

    def column(self, name: object, argument: str) -> pd.Series:
        """An `obs` column of the modality, or else of the MuData object, aligned by sample name."""
        _check_name(name, argument, "obs")
        if name in self.obs.columns:
            return _only(self.obs, name)
        if self.parent is not None and name in self.parent.obs.columns:
            return aligned(_only(self.parent.obs, name), self.obs.index, f"`mdata.obs[{name!r}]`")
        sample_columns, varied = _store.pseudobulk_columns(self.adata)
        if name in varied:
            msg = (
                f"`{argument}` names {name!r}, which varied between the cells of a sample, so the pseudobulks have no "
                f"one value for it. Make it part of what a sample is: `eb.pp.pseudobulk(cells, "
                f"{[*sample_columns, name]!r}, ...)`. For a number, average it within each sample first."
            )
        else:
            known = [*self.obs_columns, *(self.adata.obsm if argument == "covariates" else [])]
            msg = f"`{argument}` names {name!r}, which is not a column of `obs`. {suggest(name, known)}"
        raise KeyError(msg)

    def gene_column(self, name: object, argument: str) -> pd.Series:
        """A `var` column."""
        _check_name(name, argument, "var")
        if name not in self.var.columns:
            msg = f"`{argument}` names {name!r}, which is not a column of `var`. {suggest(name, self.var.columns)}"
            raise KeyError(msg)
        return _only(self.var, name)

    def mask(self, mask: Mask | None, axis: Literal["obs", "var"]) -> BoolArray:
        """The samples or genes to use, from a boolean column, a Series aligned by name, or an array."""
        names, argument = getattr(self, axis).index, f"mask_{axis}"
        if mask is None:
            mask = np.ones(len(names), dtype=bool)
        elif isinstance(mask, str):
            mask = self.column(mask, argument) if axis == "obs" else self.gene_column(mask, argument)
        elif isinstance(mask, pd.Series):
            mask = aligned(mask, names, f"`{argument}`")
        values = mask if isinstance(mask, np.ndarray) else np.asarray(mask, dtype=object)
        if values.shape != names.shape or pd.api.types.infer_dtype(values, skipna=False) not in {"boolean", "empty"}:
            msg = (
                f"`{argument}` must be True or False, with nothing missing, for each of the {len(names):,} rows of "
                f"`{axis}`, but is {listed(values.flat, 4)}. For names, use `adata.{axis}_names.isin(names)`."
            )
            raise ValueError(msg)
        if not values.any():
            msg = f"No {'samples' if axis == 'obs' else 'genes'} are left to analyse. Check the data and `{argument}`."
            raise ValueError(msg)
        return values.astype(bool)

    def weights(self, weights: Weights | None, used: BoolArray) -> tuple[FloatArray | None, Matrix | None]:
        """Weights for each sample, or for each value. Only the samples in use need one."""
        if weights is None:
            return None, None
        if isinstance(weights, str):
            if (weights in self.layers) == (weights in self.obs_columns):
                known = suggest(weights, [*self.layers, *self.obs_columns])
                problem = "both a layer and" if weights in self.layers else "neither a layer nor"
                msg = f"`weights={weights!r}` is {problem} a column of `obs`. It must be one of them. {known}"
                raise KeyError(msg)
            if weights in self.layers:
                return None, self.matrix(weights, "weights")
            weights = self.column(weights, "weights")
        if isinstance(weights, pd.Series | pd.DataFrame):
            weights = aligned(weights, self.obs.index, "`weights`", needed=used)
        if isinstance(weights, pd.DataFrame):
            weights = aligned(weights.T, self.var.index, "The columns of `weights`").T
        try:
            array = np.asarray(weights, dtype=float)
        except (TypeError, ValueError) as error:
            msg = f"`weights` must be numbers: {error}."
            raise TypeError(msg) from None
        if array.shape not in {self.adata.shape, self.adata.shape[:1]}:
            msg = f"`weights` has shape {array.shape}, but the data have {self.adata.shape} samples and genes."
            raise ValueError(msg)
        return (array, None) if array.ndim == 1 else (None, Matrix(array))


def aligned(values: Any, names: pd.Index, what: str, needed: BoolArray | None = None) -> Any:
    """A Series or DataFrame in the order of `names`. It must hold them all, or all that are `needed`."""
    if values.index.equals(names):
        return values
    values = values.set_axis(values.index.astype(str))
    for index in (values.index, names):
        if not index.is_unique:
            repeated = listed(index[index.duplicated()].unique())
            msg = f"{what} cannot be matched by name, because names repeat: {repeated}. Make them unique."
            raise ValueError(msg)
    absent = ~names.isin(values.index) & (True if needed is None else needed)
    if absent.any():
        msg = (
            f"{what} is matched by name, but has no entry for {listed(names[absent])}. Its index holds "
            f"{listed(values.index, 4)}: set it to the names in the data."
        )
        raise ValueError(msg)
    return values.reindex(names)


def _check_name(name: object, argument: str, axis: str) -> None:
    if not isinstance(name, str):
        msg = (
            f"`{argument}` takes the name of one column of `{axis}`, not a {type(name).__name__}. "
            f"Put the values in `adata.{axis}` first, joining several columns into one if need be."
        )
        raise TypeError(msg)


def _only(frame: pd.DataFrame, name: object) -> pd.Series:
    column = frame[name]
    if isinstance(column, pd.DataFrame):
        msg = f"There are {column.shape[1]} columns named {name!r}. Rename or drop all but one."
        raise ValueError(msg)
    return column
