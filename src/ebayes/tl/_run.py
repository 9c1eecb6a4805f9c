"""What every tool does around its method: check the input, fit each stratum, store the results and log them."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from ebayes import _store
from ebayes._messages import logger, progress, timed_call, warn
from ebayes._study import Data, Request, Strata, Study, build_strata, describe, describe_columns
from ebayes._summary import summary_lines
from ebayes.stats.counts import Counts


@dataclass(frozen=True, kw_only=True)
class Analysis(_store.Output):
    """A method's results for one study. Arrays cover `study.genes` and `study.samples`."""

    #: The study that the method was given, without the genes that it left out.
    study: Study


Method = Callable[..., Analysis]
#: Each tool's method, `f(study, **options)`, so that a stored analysis can be run again.
METHODS: dict[str, Method] = {}


def method_of(tool: str) -> Callable[[Method], Method]:
    """Register the function that analyses one study for `tl.<tool>`."""
    return lambda analyse: METHODS.setdefault(tool, analyse)


def run(tool: str, given: Mapping[str, Any], *, test_needed: bool = True, zeros_allowed: bool = False) -> Data | None:
    """Run a tool. `given` holds all its arguments: the shared ones make the study, and its method gets the others."""
    options = {name: value for name, value in given.items() if name != "rng"}
    data, key, copy = options.pop("adata"), options.pop("key_added"), options.pop("copy")
    request = Request(**{field.name: options.pop(field.name) for field in fields(Request) if field.name in options})
    if not isinstance(options.get("counts"), Counts | None):
        msg = f"`counts` takes options, as in `counts=eb.Counts(...)`, not {options['counts']!r}. See also `layer`."
        raise TypeError(msg)
    adata, mod = _store.modality(data, request.mod)
    _store.check_writable(adata, copy=copy)
    _store.check_key_is_free(adata, key)

    with timed_call():
        strata = build_strata(data, request, test_needed=test_needed, zeros_allowed=zeros_allowed)
        fits, skipped = _fit_strata(strata, lambda study: METHODS[tool](study, **options))
    about = {"tool": tool, "arguments": _storable(request), "options": options}
    if copy:
        data = data.copy()
        adata, _ = _store.modality(data, mod)
    _store.write_fits(adata, key, about | {"skipped": skipped, "left_out": strata.left_out}, fits)
    if logger.isEnabledFor(logging.INFO):
        logger.info("\n".join(summary_lines(_store.read(adata, key))))
    return data if copy else None


def stored_options(result: _store.Result) -> dict[str, Any]:
    """The arguments that a stored result's method was given."""
    options = dict(result.options)
    if options.get("counts") is not None:
        options["counts"] = Counts(**options["counts"])
    return options


def _fit_strata(strata: Strata, analyse: Method) -> tuple[list[_store.Fitted], dict[str | None, str]]:
    if None in strata.studies:
        return [_fitted(analyse(strata.studies[None]()), strata)], {}
    fits, skipped = [], {}
    for name, study in progress(strata.studies.items(), len(strata.studies), "Strata"):
        try:
            fits.append(_fitted(analyse(study()), strata))
        except ValueError as error:
            skipped[name] = str(error)
    by_reason = {reason: [name for name in skipped if skipped[name] == reason] for reason in skipped.values()}
    reasons = "\n".join(f"{', '.join(map(repr, names))}: {reason}" for reason, names in by_reason.items())
    if not fits:
        msg = f"No stratum could be analysed.\n{reasons}"
        raise ValueError(msg)
    if skipped:
        warn(f"Skipped {len(skipped)} of the {len(strata.studies)} strata.\n{reasons}")
    return fits, skipped


def _fitted(analysis: Analysis, strata: Strata) -> _store.Fitted:
    study = analysis.study
    status = pd.Categorical.from_codes(study.status, pd.Index(study.reasons, dtype=object), validate=False)
    counts = dict(zip(study.reasons, np.bincount(study.status).tolist(), strict=False))
    columns = describe_columns(strata.sheet.data, strata.samples.searchsorted(study.samples))
    described = describe(study) | {"columns": columns, "status": {name: n for name, n in counts.items() if n}}
    all_genes = {"status": status, "checksum": study.checksum}
    return _store.Fitted(study.stratum, analysis, study.genes, study.samples, all_genes, described)


def _storable(request: Request) -> dict[str, Any]:
    """The arguments, with a note in place of any that has a value for each sample or gene."""
    arguments = dict(vars(request))
    for name in ("design", "mask_obs", "mask_var", "weights"):
        if not isinstance(arguments[name], str | None):
            arguments[name] = f"<{type(arguments[name]).__name__}>"
    return arguments
