"""The design of one fit: its matrix, and the comparisons that it is asked for and can make."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ebayes._messages import listed, suggest
from ebayes._study._columns import find_level
from ebayes._study._contrasts import Vocabulary, named_contrasts
from ebayes._study._request import Request, as_list
from ebayes._study._sheet import Sheet
from ebayes._typing import FloatArray, IntArray
from ebayes.stats.linear._design import ColumnSpace, column_space, orthonormal


@dataclass(frozen=True)
class Design:
    """A design matrix, with contrasts that it can estimate. Its columns may be redundant."""

    #: Samples x columns, with each column's name and term.
    matrix: FloatArray
    columns: list[str]
    terms: list[str]
    #: The label of each comparison, and columns x comparisons.
    comparisons: list[str]
    contrasts: FloatArray
    #: Columns x contrasts of the F test, with its label; None without one.
    joint: FloatArray | None = None
    joint_label: str | None = None
    #: For a categorical `groupby`: its levels among these samples, each sample's position in them, and
    #: levels x columns, the rows whose product with the coefficients is each level's adjusted mean.
    levels: list[str] | None = None
    groups: IntArray | None = None
    level_rows: FloatArray | None = None
    #: The baseline level; None where each level is compared with the rest, or there are no levels.
    reference: str | None = None
    #: Each sample's combination of the untested categorical terms, and its level of the largest of them.
    cells: IntArray | None = None
    absorb: IntArray | None = None

    @cached_property
    def space(self) -> ColumnSpace:
        return column_space(self.matrix)

    @property
    def tested(self) -> FloatArray:
        """Columns x contrasts that span all that is tested: the F test's, or else the comparisons'."""
        return self.contrasts if self.joint is None else self.joint


def build_design(sheet: Sheet, request: Request, *, test_needed: bool) -> Design:
    """The design for the samples of `sheet`. A stratum makes the comparisons that it can; a whole study all or none."""
    space, level_rows = column_space(sheet.matrix), sheet.level_rows()
    codes = None if sheet.factor is None else sheet.data[sheet.factor].codes  # type: ignore[union-attr]
    present = np.zeros(0, dtype=int) if codes is None else np.unique(codes)
    vocabulary = Vocabulary(sheet.columns, sheet.levels, level_rows)
    if request.contrasts is not None:
        asked = named_contrasts(request.contrasts)
        contrasts = {name: vocabulary.vector(name, contrast) for name, contrast in asked.items()}
    elif sheet.factor is not None:
        contrasts = _level_comparisons(sheet, request, vocabulary, present)
    elif request.groupby is not None:
        contrasts = _slope(sheet, request.groupby, has_term=request.term is not None)
    else:
        unit = np.eye(len(sheet.columns))
        contrasts = {sheet.columns[i]: unit[i] for i in _default_columns(sheet, request, space, test_needed)}

    matrix = np.array(list(contrasts.values())).reshape(-1, len(sheet.columns)).T
    estimable = space.estimable(matrix)
    if not estimable.all() and (request.split_by is None or not estimable.any()):
        raise ValueError(_why_not(sheet, list(contrasts)[estimable.argmin()], matrix[:, estimable.argmin()]))
    comparisons, matrix = [name for name, ok in zip(contrasts, estimable, strict=True) if ok], matrix[:, estimable]
    if space.rank >= len(sheet.matrix):
        msg = (
            f"The design has {space.rank} coefficients for {len(sheet.matrix)} samples, which leaves no residual "
            f"degrees of freedom, so no variance can be estimated. Drop a term or add replicates."
        )
        raise ValueError(msg)

    joint, joint_label = None, None
    if request.term is not None:
        joint, joint_label = _term_test(sheet, as_list(request.term), space), " + ".join(as_list(request.term))
    elif request.contrasts is None and len(present) > 2:
        differences = [vocabulary.vector("", {sheet.levels[i]: 1, sheet.levels[present[0]]: -1}) for i in present[1:]]
        joint, joint_label = np.array(differences).T, sheet.factor
        if not space.estimable(joint).all():
            joint, joint_label = (matrix, ", ".join(comparisons)) if len(comparisons) > 1 else (None, None)
    elif len(comparisons) > 1 and (request.contrasts is not None or sheet.factor is None):
        joint, joint_label = matrix, ", ".join(comparisons)

    design = Design(sheet.matrix, sheet.columns, sheet.terms, comparisons, matrix, joint, joint_label)
    fields: dict[str, Any] = vars(design) | _untested_factors(sheet, design.tested)
    if codes is not None:
        fields |= {"levels": [sheet.levels[i] for i in present], "groups": present.searchsorted(codes)}
        fields |= {"level_rows": level_rows[present], "reference": sheet.reference}
    return Design(**fields)


def _level_comparisons(
    sheet: Sheet, request: Request, vocabulary: Vocabulary, present: IntArray
) -> dict[str, FloatArray]:
    levels, reference = sheet.levels, sheet.reference
    chosen = [levels[find_level(level, levels, "groups", sheet.factor)] for level in as_list(request.groups)]
    compared = [level for level in (levels if request.groups is None else chosen) if level != reference]
    if not compared:
        msg = f"`groups` holds no level other than the reference, {reference!r}. Name another `reference` or group."
        raise ValueError(msg)
    here = [levels[i] for i in present]
    needed = levels if reference is None else [reference]
    if absent := [level for level in needed if level not in here] or (not set(compared) & set(here) and compared):
        role = "the reference " if absent == [reference] else ""
        msg = f"No sample has {role}{listed(absent)} for {sheet.factor!r}."
        raise ValueError(msg)
    contrasts = {}
    for level in (level for level in compared if level in here):
        baseline = [other for other in needed if other != level]
        name = f"{level} vs {'rest' if reference is None else reference}"
        contrasts[name] = vocabulary.vector(name, {level: 1} | dict.fromkeys(baseline, -1 / len(baseline)))
    return contrasts


def _slope(sheet: Sheet, name: str, *, has_term: bool) -> dict[str, FloatArray]:
    """The slope on a numeric `groupby`, or on the one function of it that a formula has, such as its log."""
    calls = [] if sheet.formula is None else sheet.formula.calls_on(name)
    if sheet.formula is not None and not calls:
        return {name: sheet.mean_slope(name)}
    spellings = [name, *(call.replace("`", "") for call in calls)]
    columns = [i for i, term in enumerate(sheet.terms) if any(f":{word}:" in f":{term}:" for word in spellings)]
    if sheet.formula is None or len(columns) == 1:
        column = sheet.columns.index(name) if sheet.formula is None else columns[0]
        return {sheet.columns[column]: np.eye(1, len(sheet.columns), column)[0]}
    if has_term:
        return {}
    msg = (
        f"{name!r} has no one slope in this design. Name one or more of {listed(dict.fromkeys(sheet.terms))} as the "
        f"`term` for an F test, or give `contrasts`."
    )
    raise ValueError(msg)


def _default_columns(sheet: Sheet, request: Request, space: ColumnSpace, test_needed: bool) -> list[int]:
    """The coefficients to test one by one, where neither levels nor contrasts say."""
    if request.term is not None:
        columns = _term_columns(sheet, as_list(request.term))
        return columns if len(columns) == 1 else []
    if request.design is None:
        if not test_needed:
            return []
        msg = "Say what to test: an `obs` column as `groupby`, or a `design` such as '~ group + batch' or '~ 1'."
        raise TypeError(msg)
    own = [i for i, term in enumerate(sheet.terms) if term not in as_list(request.covariates)]
    varying = [i for i in own if np.ptp(sheet.matrix[:, i]) > 0]
    indicators = [i for i in varying if np.isin(sheet.matrix[:, i], (0, 1)).all()]
    log_ratios = getattr(request.design, "attrs", {}).get("log_ratios", False)
    if varying == own and indicators and not log_ratios and space.spans(np.ones(len(sheet.matrix))):
        if not test_needed:
            return []
        first, second = [sheet.columns[i] for i in indicators * 2][:2]
        msg = (
            f"This design has no intercept, so its coefficients are the means of groups, and nearly every gene's "
            f"differs from 0. Say what to compare, as in `contrasts={{'effect': '{second} - {first}'}}`."
        )
        raise ValueError(msg)
    # Among log ratios a constant column is a comparison too, of a source that is red on every array.
    constant = [i for i in own if i not in varying and sheet.matrix[0, i] != 0]
    constant = [i for i in constant if not log_ratios or sheet.columns[i] == "dye"]
    return [i for i in own if i not in constant[:1]] or own


def _term_columns(sheet: Sheet, names: list[str]) -> list[int]:
    def canonical(term: str) -> frozenset[str]:
        return frozenset(str(term).replace("`", "").replace(" ", "").split(":"))

    columns = []
    for name in names:
        found = [i for i, term in enumerate(sheet.terms) if canonical(term) == canonical(name)]
        found = found or [i for i, column in enumerate(sheet.columns) if column == name]
        found = found or [i for i, term in enumerate(sheet.terms) if term in sheet.terms_of(name)]
        if not found:
            msg = f"`term` names {name!r}, which is not in the design. {suggest(name, dict.fromkeys(sheet.terms))}"
            raise KeyError(msg)
        columns += found
    return sorted(set(columns))


def _term_test(sheet: Sheet, names: list[str], space: ColumnSpace) -> FloatArray:
    """Contrasts that are all zero just when the design without the terms is enough."""
    columns, ones = _term_columns(sheet, names), np.ones((len(sheet.matrix), 1))
    reduced = np.delete(sheet.matrix, columns, axis=1)
    # In '~ 0 + group' the question is whether the groups differ, not whether they are all zero.
    if space.spans(ones) and np.ptp(sheet.matrix[:, columns], axis=0).all():
        reduced = np.hstack([ones, reduced])
    basis = column_space(reduced).basis if reduced.shape[1] else reduced
    added = orthonormal(space.basis - basis @ (basis.T @ space.basis), scale=1e3)
    alone = column_space(np.hstack([ones, sheet.matrix[:, columns]])).rank - 1
    # An interaction may lose dimensions to empty cells and still be tested.
    if added.shape[1] < (1 if any(":" in name for name in names) else max(alone, 1)):
        unit = np.eye(len(sheet.columns))[:, columns]
        raise ValueError(_why_not(sheet, " + ".join(names), unit[:, space.estimable(unit).argmin()]))
    return sheet.matrix.T @ added


def _why_not(sheet: Sheet, name: str, contrast: FloatArray) -> str:
    """Why a contrast cannot be estimated: the terms that stand in its way."""
    terms = np.array(sheet.terms, dtype=object)
    own = list(dict.fromkeys(terms[contrast != 0]))
    others = [term for term in dict.fromkeys(terms) if term not in {*own, "Intercept"}]

    def estimable_with(kept: list[str]) -> bool:
        columns = np.isin(terms, [*own, "Intercept", *kept])
        return bool(column_space(sheet.matrix[:, columns]).estimable(contrast[columns, None])[0])

    if not estimable_with([]):
        return (
            f"{name!r} cannot be estimated: among these samples {listed(own)} does not vary, lacks a level that it "
            f"needs, or is confounded within itself. Choose other `contrasts`, or simplify the design."
        )
    culprits = [term for term in others if not estimable_with([term])]
    culprits = culprits or [term for term in others if estimable_with([t for t in others if t != term])] or others
    return (
        f"{listed(own)} is confounded with {listed(culprits)}, so {name!r} cannot be estimated: their effects cannot "
        f"be told apart. Leave the covariate out; if it marks repeated measures of one subject, pass it as `block`."
    )


def _untested_factors(sheet: Sheet, tested: FloatArray) -> dict[str, IntArray]:
    tested_terms = {term for term, row in zip(sheet.terms, tested, strict=True) if np.abs(row).sum() > 1e-9}
    involved = {sheet.factor, *(name for term in tested_terms for name in [term, *term.split(":")])}
    factors = [
        np.unique(column.codes, return_inverse=True)[1]
        for name, column in sheet.data.items()
        if isinstance(column, pd.Categorical) and name not in involved and name in sheet.terms
    ]
    if not factors:
        return {}
    cells = np.unique(np.ravel_multi_index(factors, [f.max() + 1 for f in factors]), return_inverse=True)[1]
    return {"cells": cells, "absorb": max(factors, key=np.max)}
