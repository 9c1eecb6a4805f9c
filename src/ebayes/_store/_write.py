"""Write a result to its slots: all of it or none, and never over what is not ours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ebayes._messages import listed
from ebayes._store._encode import decode, encode
from ebayes._store._layers import LayerRecord, forget_layer, record_layer
from ebayes._store._names import check_key, comparison_suffixes, safe_names
from ebayes._store._objects import all_or_nothing, in_memory
from ebayes._store._output import Output
from ebayes._store._read import FORMAT, is_result, stored_record
from ebayes._typing import FloatArray, IntArray

_SLOTS = ("var", "obs", "varm", "obsm", "layers")


@dataclass(frozen=True)
class Fitted:
    """One stratum's output, with where its genes and samples sit in the object."""

    stratum: str | None
    output: Output
    genes: IntArray
    samples: IntArray
    #: Fields for every gene of the object.
    all_genes: Mapping[str, Any]
    study: Mapping[str, Any]


def check_key_is_free(adata: AnnData, key: str) -> None:
    """Refuse a key that cannot be saved, or that holds something other than a result of ours."""
    check_key(key)
    if key in adata.uns and not is_result(adata.uns[key]):
        _refuse(key, [f"uns[{key!r}]"])


def write_fits(adata: AnnData, key: str, about: Mapping[str, Any], fits: Sequence[Fitted]) -> None:
    """Store the fits of one call under `key`. `about` has the tool's name and arguments."""
    slots: dict[str, dict[str, Any]] = {slot: {} for slot in _SLOTS}
    frame: dict[str, Any] = {}
    names = in_memory(adata.obs).index
    directories = []
    for fit, stratum in zip(fits, safe_names(fit.stratum or "" for fit in fits), strict=True):
        suffix = "" if fit.stratum is None else f"__{stratum}"
        columns = _add_columns(frame, fit, suffix, adata.n_vars)
        output, matrices = fit.output, {name: f"{key}_{name}{suffix}" for name in fit.output.matrices}
        slots["varm"] |= {matrices[name]: _spread(m, fit.genes, adata.n_vars) for name, m in output.matrices.items()}
        if fit.stratum is None:
            for name, field in _as_mapping(output.headline).items():
                slots["var"] |= {f"{key}_{name}{column[len(field) :]}": column for column in columns[field]}
        _add_per_sample(slots, key, fit, adata.shape)
        directories.append(
            _directory(key, fit, names) | {"matrices": matrices, "fields": list(columns), "suffix": suffix}
        )
    sources = slots["var"]
    slots["var"] = {name: frame[column].copy() for name, column in sources.items()}
    slots["varm"][key] = pd.DataFrame(frame, index=adata.var_names, copy=False)
    parts = {"models": [fit.output.model for fit in fits], "studies": [fit.study for fit in fits]}
    encoded = {name: np.array([encode(part) for part in each], dtype=object) for name, each in parts.items()}
    _replace(adata, key, {**about, "fits": directories, "var_sources": list(sources.values())}, slots, encoded)


def write_table(
    adata: AnnData, key: str, about: Mapping[str, Any], table: pd.DataFrame, matrices: Mapping[str, Any] | None = None
) -> None:
    """Store a result that is one small table, with any matrices of all genes as `varm["<key>_<name>"]`."""
    slots: dict[str, dict[str, Any]] = {slot: {} for slot in _SLOTS}
    slots["varm"] = {f"{key}_{name}": matrix for name, matrix in (matrices or {}).items()}
    _replace(adata, key, {**about, "table": table, "fits": [], "var_sources": []}, slots, {})


def _directory(key: str, fit: Fitted, sample_names: pd.Index) -> dict[str, Any]:
    output = fit.output
    return {
        "stratum": fit.stratum,
        "comparisons": output.comparisons,
        "summary": output.summary,
        "samples": sample_names[fit.samples].tolist(),
        "sample_positions": fit.samples,
        "tables": {
            name: vars(table) | {"columns": _as_mapping(table.columns)} for name, table in output.tables.items()
        },
        "labels": output.labels,
        "categories": _categories(output),
        "by_comparison": _by_comparison(output),
        "scores": {_scores_name(key, name): scores.shape[1] for name, scores in output.scores.items()},
    }


def _add_columns(frame: dict[str, Any], fit: Fitted, suffix: str, n_genes: int) -> dict[str, list[str]]:
    """Add a fit's fields to the columns of `varm[key]`, and give the columns of each field."""
    labels = comparison_suffixes(fit.output.comparisons)
    columns, by_comparison = {}, _by_comparison(fit.output)
    for field, values in {**fit.output.genes, **fit.all_genes}.items():
        parts = [values] if field not in by_comparison else values if isinstance(values, list) else values.T
        columns[field] = [f"{field}{label}{suffix}" for label in (labels if field in by_comparison else [""])]
        if clash := [column for column in columns[field] if column in frame]:
            msg = f"A comparison's label makes the column {clash[0]!r} twice. Give the contrast another name."
            raise ValueError(msg)
        for column, part in zip(columns[field], parts, strict=True):
            frame[column] = _spread(part, fit.genes, n_genes) if field in fit.output.genes else part
    return columns


def _categories(output: Output) -> dict[str, list[str]]:
    """Subsetting drops the categories that no gene has, so they are kept here too."""
    first = {field: values[0] if isinstance(values, list) else values for field, values in output.genes.items()}
    return {field: list(values.categories) for field, values in first.items() if isinstance(values, pd.Categorical)}


def _by_comparison(output: Output) -> list[str]:
    return [field for field, values in output.genes.items() if isinstance(values, list) or values.ndim == 2]


def _add_per_sample(slots: dict[str, dict[str, Any]], key: str, fit: Fitted, shape: tuple[int, int]) -> None:
    """Strata share each entry. Samples that no fit used have NaN, and a stratum with fewer factors has zeros."""
    for name, values in fit.output.samples.items():
        slots["obs"].setdefault(f"{key}_{name}", np.full(shape[0], np.nan))[fit.samples] = values
    for name, scores in fit.output.scores.items():
        earlier = slots["obsm"].get(_scores_name(key, name), np.empty((shape[0], 0)))
        joined = np.zeros((shape[0], max(earlier.shape[1], scores.shape[1])))
        joined[:, : earlier.shape[1]] = earlier
        used = slots.setdefault("used", {}).setdefault(name, np.zeros(shape[0], dtype=bool))
        used[fit.samples], joined[~used], joined[fit.samples] = True, np.nan, 0
        joined[fit.samples, : scores.shape[1]] = scores
        slots["obsm"][_scores_name(key, name)] = joined
    for name, values in fit.output.layers.items():
        check_key(name, "layer")
        slots["layers"].setdefault(name, np.full(shape, np.nan))[np.ix_(fit.samples, fit.genes)] = values


def _scores_name(key: str, name: str) -> str:
    return f"X_{key}_{name}" if name else f"X_{key}"


def _spread(values: Any, genes: IntArray, n_genes: int) -> Any:
    """Values of the genes in use, as values of all genes."""
    if isinstance(values, pd.Categorical):
        codes = np.full(n_genes, -1, dtype=values.codes.dtype)
        codes[genes] = values.codes
        return pd.Categorical.from_codes(codes, dtype=values.dtype, validate=False)
    if len(genes) == n_genes:
        return np.require(values, float, "C" if values.ndim == 1 else None)
    spread: FloatArray = np.full((n_genes, *values.shape[1:]), np.nan)
    spread[genes] = values
    return spread


def _as_mapping(names: Sequence[str] | Mapping[str, str]) -> dict[str, str]:
    return dict(names) if isinstance(names, Mapping) else {name: name for name in names}


def _replace(
    adata: AnnData,
    key: str,
    record: Mapping[str, Any],
    slots: Mapping[str, Mapping[str, Any]],
    encoded: Mapping[str, Any],
) -> None:
    check_key_is_free(adata, key)
    ours = _still_ours(adata, key) if key in adata.uns else _left_behind(adata, key, slots)
    present = {
        slot: getattr(adata, slot).columns if slot in ("obs", "var") else getattr(adata, slot) for slot in _SLOTS
    }
    if taken := [f"{s}[{name!r}]" for s in _SLOTS for name in slots[s] if name in present[s] and name not in ours[s]]:
        _refuse(key, taken)
    record = {**record, "slots": {slot: list(slots[slot]) for slot in _SLOTS}}
    entry = {name: encode(value) for name, value in record.items()} | {"format": FORMAT, "tool": record["tool"]}
    with all_or_nothing(adata):
        for slot in ("var", "obs"):
            if ours[slot] or slots[slot]:
                kept = in_memory(getattr(adata, slot))
                kept = kept.drop(columns=ours[slot]) if ours[slot] else kept
                added = pd.DataFrame(slots[slot], index=kept.index, copy=False)
                setattr(adata, slot, pd.concat([kept, added], axis=1) if kept.shape[1] else added)
        for name in ours["layers"]:
            forget_layer(adata, name)
        for slot in ("varm", "obsm", "layers"):
            mapping = getattr(adata, slot)
            for name in ours[slot]:
                del mapping[name]
            mapping.update(slots[slot])
        for name, values in slots["layers"].items():
            record_layer(adata, name, values, LayerRecord("log2", for_plots=True))
        adata.uns[key] = {**entry, **encoded}


def _still_ours(adata: AnnData, key: str) -> dict[str, list[str]]:
    """What an earlier call with this key wrote, and is still there. A `var` column that was replaced is the user's."""
    record = stored_record(adata, key)
    written, var = decode(record["slots"]), in_memory(adata.var)
    if key in adata.varm:
        frame = in_memory(adata.varm[key])
        pairs = zip(written["var"], decode(record["var_sources"]), strict=True)
        written["var"] = [name for name, source in pairs if name in var and _same(var[name], frame.get(source))]
    return {slot: [name for name in written[slot] if name in getattr(adata, slot).keys()] for slot in _SLOTS}  # noqa: SIM118


def _left_behind(adata: AnnData, key: str, slots: Mapping[str, Mapping[str, Any]]) -> dict[str, list[str]]:
    """What remains of a result whose record was deleted, or lost in a concatenation. Its checksums identify it."""
    found: dict[str, list[str]] = {slot: [] for slot in _SLOTS}
    frame = in_memory(adata.varm.get(key))
    if isinstance(frame, pd.DataFrame) and all(frame.filter(regex=f"^{n}(__|$)").size for n in ("status", "checksum")):
        var = in_memory(adata.var)
        prefixed = [name for name in var if str(name).startswith(f"{key}_")]
        found["var"] = [name for name in prefixed if any(_same(var[name], source) for _, source in frame.items())]
        found |= {slot: [name for name in slots[slot] if name in getattr(adata, slot)] for slot in ("varm", "obsm")}
    return found


def _same(column: pd.Series, source: pd.Series | None) -> bool:
    if source is None or column.dtype.kind == source.dtype.kind == "f":
        return source is not None and np.array_equal(column, source, equal_nan=True)
    return pd.Series(np.asarray(column, dtype=object)).equals(pd.Series(np.asarray(source, dtype=object)))


def _refuse(key: str, taken: list[str]) -> None:
    msg = (
        f"`key_added={key!r}` would overwrite {listed(taken).replace(chr(34), '')}, which it did not write or which "
        f"has been changed since. Choose another `key_added`, or delete or rename what is there."
    )
    raise ValueError(msg)
