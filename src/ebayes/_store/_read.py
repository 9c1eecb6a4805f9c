"""Read a stored result back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ebayes._messages import listed, suggest
from ebayes._store._encode import decode, scalar
from ebayes._store._names import comparison_suffixes
from ebayes._store._objects import in_memory, modality
from ebayes._typing import FloatArray, IntArray

#: Raise this with any change that an earlier release could not read, and migrate older records in `stored_record`.
FORMAT = 1


def is_result(entry: Any) -> bool:
    return isinstance(entry, Mapping) and {"format", "tool", "slots"} <= entry.keys()


def stored_record(adata: AnnData, key: str) -> Mapping[str, Any]:
    """`uns[key]`, still encoded, if it is a result that this release can read."""
    entry = adata.uns.get(key)
    if isinstance(entry, Mapping) and "tool" in entry and (number := scalar(entry.get("format", 0))) > FORMAT:
        msg = f"{key!r} was saved in format {number} by a newer ebayes; this one reads up to {FORMAT}. Upgrade ebayes."
        raise ValueError(msg)
    if entry is None or not is_result(entry):
        known = [name for name, entry in adata.uns.items() if is_result(entry)]
        hint = suggest(key, known) if known else "Run a tool first, such as `eb.tl.moderated_t`."
        hint += "" if known else " Results do not survive `anndata.concat`."
        msg = f"There is no ebayes result under the key {key!r}. {hint}"
        raise KeyError(msg)
    return entry


def read(data: Any, key: str, *, mod: str | None = None, tools: Sequence[str] | None = None) -> Result:
    """The result stored under `key`. With `tools`, it must come from one of them."""
    if not isinstance(key, str):
        msg = f"`key` is the name of a stored result, such as 'de', not a {type(key).__name__}. Pass the rest by name."
        raise TypeError(msg)
    adata, _ = modality(data, mod, key)
    result = Result(adata, key, stored_record(adata, key), data)
    if not _is_whole(result):
        msg = f"Parts of `uns[{key!r}]` are gone, as after `anndata.concat` of different fits. Run the analysis again."
        raise KeyError(msg)
    if tools is not None and result.tool not in tools:
        wanted = " or ".join(f"`tl.{tool}`" for tool in tools)
        msg = f"{key!r} holds a result of `tl.{result.tool}`, but this needs one of {wanted}. Pass its key."
        raise ValueError(msg)
    return result


def _is_whole(result: Result) -> bool:
    """Merging `uns` keeps only the entries on which the objects agree."""
    return "fits" in result.record and (not result.fits or {"arguments", "models", "studies"} <= result.record.keys())


@dataclass(frozen=True)
class Result:
    """All that one call stored."""

    adata: AnnData
    key: str
    record: Mapping[str, Any]
    #: The object that it was read from: `adata`, or the MuData object that holds it.
    data: Any

    def get(self, name: str, default: Any = None) -> Any:
        """An entry of the record, such as `"table"`, `"skipped"` or `"left_out"`."""
        return decode(self.record[name]) if name in self.record else default

    @property
    def tool(self) -> str:
        return scalar(self.record["tool"])

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """The shared arguments of the call. A mask, design or weights given as an array is a note."""
        return self.get("arguments", {})

    @cached_property
    def options(self) -> dict[str, Any]:
        """The tool's own arguments."""
        return self.get("options", {})

    @cached_property
    def fits(self) -> list[Fit]:
        """One for each stratum that was fitted, or the only one."""
        return [Fit(self, number, directory) for number, directory in enumerate(self.get("fits"))]

    def select(self, stratum: object = None) -> list[Fit]:
        """The fit of one stratum, or all of them."""
        if stratum is None:
            return self.fits
        if str(stratum) in (skipped := self.get("skipped", {})):
            msg = f"Stratum {stratum!r} was skipped. {skipped[str(stratum)]}"
            raise KeyError(msg)
        if not (found := [fit for fit in self.fits if fit.stratum == str(stratum)]):
            known = [fit.stratum for fit in self.fits if fit.stratum is not None]
            msg = f"{self.key!r} has no stratum {stratum!r}. {suggest(stratum, known)}"
            raise KeyError(msg)
        return found

    def fit(self, stratum: object = None) -> Fit:
        """The fit of one stratum, which must be named if there are several."""
        fits = self.select(stratum)
        if not fits:
            msg = f"{self.key!r} is a table from `tl.{self.tool}`, with no fit for each gene. Use `eb.get.results`."
            raise ValueError(msg)
        if len(fits) > 1:
            msg = f"{self.key!r} has several strata. Choose one with `stratum=`: {listed(f.stratum for f in fits)}."
            raise ValueError(msg)
        return fits[0]

    def varm(self, name: str) -> Any:
        """`varm["<key>_<name>"]`."""
        return self.entry("varm", f"{self.key}_{name}")

    def entry(self, slot: str, name: str) -> Any:
        if name not in getattr(self.adata, slot):
            msg = f"`{slot}[{name!r}]` of {self.key!r} is gone, as after `anndata.concat`. Run the analysis again."
            raise KeyError(msg)
        return in_memory(getattr(self.adata, slot)[name])

    @cached_property
    def frame(self) -> pd.DataFrame:
        return self.entry("varm", self.key)


@dataclass(frozen=True)
class Fit:
    """One stratum's results. Values for genes cover all the genes that the object now has, in its order."""

    result: Result
    number: int
    #: The fit's labels, and where its values are.
    directory: Mapping[str, Any]

    @property
    def adata(self) -> AnnData:
        return self.result.adata

    @property
    def stratum(self) -> str | None:
        return self.directory["stratum"]

    @property
    def comparisons(self) -> list[str]:
        return self.directory["comparisons"]

    @cached_property
    def model(self) -> dict[str, Any]:
        return self._part("models")

    @cached_property
    def study(self) -> dict[str, Any]:
        """The design (`study["design"]` has the fields of `Design`), scale and sizes."""
        return self._part("studies")

    @property
    def tables(self) -> dict[str, dict[str, Any]]:
        return self.directory["tables"]

    @property
    def labels(self) -> dict[str, list[str]]:
        return self.directory["labels"]

    @property
    def summary(self) -> list[str]:
        return self.directory["summary"]

    @property
    def samples(self) -> list[str]:
        """The names of the samples that were used, in the order of the stored design."""
        return self.directory["samples"]

    @property
    def fields(self) -> list[str]:
        return self.directory["fields"]

    @property
    def by_comparison(self) -> list[str]:
        """The fields that have a value for each comparison."""
        return self.directory["by_comparison"]

    @cached_property
    def _suffixes(self) -> list[str]:
        return comparison_suffixes(self.comparisons)

    def comparison(self, comparison: str | None = None) -> int:
        """The position of a comparison, which must be named if there are several."""
        if comparison is None and len(self.comparisons) == 1:
            return 0
        if comparison is None:
            known = f"Choose one with `comparison=`: {listed(self.comparisons)}."
            msg = f"{self.result.key!r} has {len(self.comparisons)} comparisons. {known if self.comparisons else ''}"
            raise ValueError(msg)
        if comparison not in self.comparisons:
            msg = f"{self.result.key!r} has no comparison {comparison!r}. {suggest(comparison, self.comparisons)}"
            raise KeyError(msg)
        return self.comparisons.index(comparison)

    def gene(self, field: str, comparison: str | None = None) -> Any:
        """A field for every gene, as an array or a `pd.Categorical`. Do not write to it."""
        label = self._suffixes[self.comparison(comparison)] if field in self.by_comparison else ""
        column = self.result.frame[f"{field}{label}{self.directory['suffix']}"]
        if column.dtype.kind == "f":
            return column.to_numpy()
        labels = pd.Categorical(column)
        categories = pd.Index(self.directory["categories"].get(field, labels.categories.tolist()))
        codes = np.append(categories.get_indexer(labels.categories), -1)[labels.codes]
        return pd.Categorical.from_codes(codes, categories, validate=False)

    def has_matrix(self, name: str) -> bool:
        return name in self.directory["matrices"]

    def matrix(self, name: str) -> FloatArray:
        """An array with genes on axis 0."""
        return np.asarray(self.result.entry("varm", self.directory["matrices"][name]))

    def scores(self) -> FloatArray:
        """The fit's samples x its factors."""
        ((name, n_factors),) = self.directory["scores"].items()
        return np.asarray(self.result.entry("obsm", name))[self.sample_positions(), :n_factors]

    def sample_positions(self) -> IntArray:
        """Where the fit's samples now are in the object. It is an error if any is gone."""
        names, positions = self.adata.obs_names, self.directory["sample_positions"]
        if not len(positions):
            msg = f"{self.result.key!r} was made from summaries, so it has no samples or values. Fit the values."
            raise ValueError(msg)
        if positions.max() < len(names) and names[positions].tolist() == self.samples:
            return positions
        if gone := [name for name in self.samples if name not in names]:
            problem = f"the object no longer has {listed(gone)}"
        elif not names.is_unique or len(set(self.samples)) < len(self.samples):
            problem = "they have moved, and their names repeat"
        else:
            return names.get_indexer(self.samples)
        msg = f"This needs the samples that {self.result.key!r} was fitted to, but {problem}. Run the analysis again."
        raise ValueError(msg)

    def _part(self, name: str) -> dict[str, Any]:
        """The larger parts are stored apart, and read only if they are needed."""
        return decode(in_memory(self.result.record[name])[self.number])
