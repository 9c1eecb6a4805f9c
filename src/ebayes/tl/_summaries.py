"""`tl.moderated_t` from columns of `var`, where there is no matrix and so no study."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ebayes import _store
from ebayes._messages import listed, logger
from ebayes._study import Data, Design, Request, Scale, Source
from ebayes._summary import summary_lines
from ebayes._typing import FloatArray
from ebayes.stats.linear._summaries import fit_from_summaries
from ebayes.tl._linear import moderated_output, numeric_column

_COMPARISON = "mean vs 0"
_TEST_OPTIONS = ("robust", "estimator", "alternative", "proportion", "confidence", "adjust", "adjust_globally")
_OPTIONS = ("summaries", "trend", "min_log2fc", *_TEST_OPTIONS)
#: What a t-value cannot give without the size of its study.
_EFFECT_SIZES = ("log2fc", "se", "ci_low", "ci_high", "lods")


def run_on_summaries(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> Data | None:
    """Test from summaries and store the result. `given` holds all the arguments of `tl.moderated_t`."""
    _check_arguments(given, defaults)
    data, key, trend = given["adata"], given["key_added"], given["trend"]
    source = Source.of(data, given["mod"])
    _store.check_writable(source.adata, copy=given["copy"])
    unmasked = source.mask(given["mask_var"], "var")

    def column(name: str, argument: str) -> FloatArray:
        return numeric_column(source.gene_column(name, argument), argument)[unmasked]

    summaries = {
        role: column(name, f"summaries[{role!r}]") if isinstance(name, str) else np.full(unmasked.sum(), name, float)
        for role, name in given["summaries"].items()
    }
    status = np.full(len(unmasked), "masked", dtype=object)
    usable = ~np.isnan(fit_from_summaries(**summaries).estimate[:, 0])
    status[unmasked] = np.where(usable, "tested", np.where(summaries["sd"] == 0, "constant", "missing summary"))
    if not usable.any():
        msg = f"No gene has all of {listed(summaries)}, with a positive `sd`. Check the columns in `summaries`."
        raise ValueError(msg)

    fit = fit_from_summaries(**{role: values[usable] for role, values in summaries.items()})
    covariate = column(trend, "trend")[usable] if trend else None
    options = {name: given[name] for name in _TEST_OPTIONS}
    output = moderated_output(fit, [_COMPARISON], covariate, trend, threshold=given["min_log2fc"], **options)
    if not summaries.keys() & {"mean", "n"}:
        output = replace(output, genes={**output.genes, **dict.fromkeys(_EFFECT_SIZES, fit.estimate * np.nan)})

    if given["copy"]:
        data = data.copy()
    adata, _ = _store.modality(data, source.mod)
    about = {"tool": "moderated_t", "arguments": vars(Request(mod=source.mod)), "summary": [_in_words(given)]}
    _store.write_fits(
        adata, key, about | {"options": {name: given[name] for name in _OPTIONS}}, [_fitted(output, status)]
    )
    logger.info("\n".join(summary_lines(_store.read(adata, key))))
    return data if given["copy"] else None


def _check_arguments(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    roles = set(given["summaries"]) if isinstance(given["summaries"], Mapping) else set()
    if roles - {"n"} not in ({"mean", "sd", "df"}, {"t", "sd", "df"}):
        msg = (
            f"`summaries` maps 'sd', 'df', one of 'mean' and 't', and optionally 'n' to columns of `var` or to "
            f"numbers, as in {{'t': 't_value', 'sd': 'sigma', 'df': 10}}, but is {given['summaries']!r}."
        )
        raise ValueError(msg)
    apply = {"adata", "mod", "mask_var", "key_added", "copy", "rng", *_OPTIONS}
    unchanged = {name for name, v in given.items() if isinstance(v, str | bool | None) and v == defaults.get(name)}
    if idle := [name for name in given if name not in apply | unchanged]:
        msg = f"With `summaries` no model is fitted, so {listed(idle)} can have no effect. Leave out one or the other."
        raise ValueError(msg)
    if given["trend"] is True:
        msg = "Summaries do not say how highly a gene is expressed. Give `trend` the name of a `var` column that does."
        raise ValueError(msg)
    if given["min_log2fc"] and not roles & {"mean", "n"}:
        msg = "`min_log2fc` needs the size of each effect, which a t-value does not give. Add 'n' to `summaries`."
        raise ValueError(msg)


def _in_words(given: Mapping[str, Any]) -> str:
    summaries = given["summaries"]
    assumed = "; each mean is taken to be of df + 1 values" if "mean" in summaries and "n" not in summaries else ""
    return f"From summaries: {', '.join(f'{role}={name!r}' for role, name in summaries.items())}{assumed}"


def _fitted(output: _store.Output, status: np.ndarray) -> _store.Fitted:
    """The output with the record of a study that has no samples."""
    genes, labels = np.flatnonzero(status == "tested"), pd.Categorical(status)
    study = {
        "summaries": True,
        "design": vars(Design(np.zeros((0, 1)), ["mean"], ["Intercept"], [_COMPARISON], np.ones((1, 1)))),
        "scale": vars(Scale("as_is", "given")),
        "layer": None,
        "columns": {},
        "status": labels.value_counts().to_dict(),
        "n_unmasked": int(np.sum(status != "masked")),
        "n_tested": len(genes),
        "n_missing": 0,
    }
    return _store.Fitted(None, output, genes, np.zeros(0, dtype=int), {"status": labels}, study)
