"""The arguments that all tools share, and the types that their signatures use."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Union

import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from mudata import MuData

Data: TypeAlias = Union[AnnData, "MuData"]
Level: TypeAlias = str | int | float | bool
Names: TypeAlias = str | Sequence[str]
Mask: TypeAlias = str | ArrayLike
Weights: TypeAlias = str | ArrayLike
Contrasts: TypeAlias = Mapping[str, Any] | Names | pd.DataFrame
InputScale: TypeAlias = Literal["counts", "linear", "log2", "ln", "log10", "log1p", "as_is"]


@dataclass(frozen=True)
class Request:
    """The shared arguments of one call, as the user gave them."""

    groupby: str | None = None
    reference: Level | None = None
    groups: Level | Sequence[Level] | None = None
    covariates: Names | None = None
    design: str | pd.DataFrame | None = None
    contrasts: Contrasts | None = None
    term: Names | None = None
    block: str | None = None
    split_by: str | None = None
    layer: str | None = None
    mod: str | None = None
    mask_obs: Mask | None = None
    mask_var: Mask | None = None
    input_scale: InputScale | None = None
    pseudocount: float | None = None
    cells_as_samples: bool = False
    weights: Weights | None = None


def as_list(value: Any) -> list[Any]:
    """None, one name or several as a list without repeats."""
    if value is None:
        return []
    return list(dict.fromkeys(value)) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
