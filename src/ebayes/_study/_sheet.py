"""The sample sheet of one call: the columns that it names, checked, and coded as a design matrix."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ebayes import _store
from ebayes._messages import listed
from ebayes._study._columns import design_column, find_level, is_missing, label
from ebayes._study._contrasts import names_a_level
from ebayes._study._formula import Formula, check_width, column_names, column_terms, evaluate
from ebayes._study._request import Request, as_list
from ebayes._study._source import Source, aligned
from ebayes._typing import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class Columns:
    """What the design arguments name, for all the samples of the object, before any check of the values."""

    obs: dict[str, pd.Series]
    #: Covariates from `obsm`.
    matrices: dict[str, FloatArray]
    formula: Formula | None
    frame: pd.DataFrame | None

    @classmethod
    def named_by(cls, source: Source, request: Request, used: BoolArray) -> Columns:
        obs, matrices, formula, frame = {}, {}, None, None
        if request.groupby is not None:
            obs[request.groupby] = source.column(request.groupby, "groupby")
        if isinstance(request.design, str):
            formula = Formula.parse(request.design, source.obs_columns)
            obs |= {name: source.column(name, "design") for name in formula.plain + formula.wrapped}
        elif isinstance(request.design, pd.DataFrame):
            frame = _design_frame(aligned(request.design, source.obs.index, "`design`", needed=used))
        elif request.design is not None:
            msg = (
                f"`design` is a formula such as '~ group + batch', or a DataFrame indexed by sample name, not a "
                f"{type(request.design).__name__}. For an array, use `pd.DataFrame(array, index=adata.obs_names)`."
            )
            raise TypeError(msg)
        if isinstance(request.covariates, pd.DataFrame) or getattr(request.covariates, "ndim", 1) > 1:
            source.column(request.covariates, "covariates")
        for name in as_list(request.covariates):
            if isinstance(name, str) and name in source.adata.obsm and name not in source.obs_columns:
                matrices[name] = _obsm(source, name)
            else:
                obs[name] = source.column(name, "covariates")
        return cls(obs, matrices, formula, frame)

    def missing(self) -> dict[str, BoolArray]:
        """For each name, the samples that have no value."""
        found: dict[str, Any] = {name: is_missing(column) for name, column in self.obs.items()}
        found |= {name: ~np.isfinite(matrix).all(axis=1) for name, matrix in self.matrices.items()}
        return found if self.frame is None else found | {"design": ~np.isfinite(self.frame.to_numpy()).all(axis=1)}


@dataclass(frozen=True)
class Sheet:
    """The checked columns of the samples in use, and their design matrix."""

    data: dict[str, pd.Categorical | FloatArray]
    matrix: FloatArray
    columns: list[str]
    #: The term of each column.
    terms: list[str]
    #: The factor whose levels are compared, and the baseline; None for the mean of the other levels.
    factor: str | None
    reference: str | None
    formula: Formula | None
    spec: Any = field(repr=False)

    @classmethod
    def of(cls, named: Columns, request: Request, samples: IntArray, strata: IntArray) -> Sheet:
        formula, groupby = named.formula, request.groupby
        wants_levels = request.reference is not None or request.groups is not None
        if wants_levels and groupby is None:
            msg = "`reference` and `groups` are levels of `groupby`, which is not given."
            raise TypeError(msg)
        if formula is not None and groupby in formula.wrapped:
            wants_levels |= formula.calls_on(groupby) == [f"C({groupby})"]
        data = {
            name: design_column(
                column.iloc[samples],
                strata,
                as_categories=name == groupby and wants_levels,
                as_given=formula is not None and name in formula.wrapped,
            )
            for name, column in named.obs.items()
        }
        factor, reference = _factor(data, request, formula), None
        if factor is not None:
            reference = _reference(data[factor], request, factor)

        spec, parts = None, []
        if formula is not None:
            table = _table(data, named.obs, samples, factor, reference)
            spec = formula.specify(table)
            parts.append((evaluate(spec, table), column_names(spec), column_terms(spec)))
        elif named.frame is not None:
            parts.append((named.frame.to_numpy()[samples], list(named.frame.columns), list(named.frame.columns)))
        else:
            parts.append((np.ones((len(samples), 1)), ["Intercept"], ["Intercept"]))
            if groupby is not None:
                parts.append(_coded(groupby, data[groupby], reference))
        for name in as_list(request.covariates):
            if name == groupby:
                msg = f"{name!r} is both `groupby` and one of the `covariates`, so it is confounded. Keep it in one."
                raise ValueError(msg)
            if name not in parts[0][2]:
                parts.append(_coded(name, data[name] if name in data else named.matrices[name][samples], None))
        matrices, columns, terms = zip(*parts, strict=True)
        check_width(sum(map(len, columns)), "these terms")
        flat = [[name for part in names for name in part] for names in (columns, terms)]
        return cls(data, np.hstack(matrices), flat[0], flat[1], factor, reference, formula, spec)

    def take(self, rows: IntArray) -> Sheet:
        """The same coding for some of the samples."""
        return replace(self, data={name: column[rows] for name, column in self.data.items()}, matrix=self.matrix[rows])

    @property
    def levels(self) -> list[str]:
        return [] if self.factor is None else self.data[self.factor].categories.tolist()  # type: ignore[union-attr]

    def level_rows(self) -> FloatArray:
        """Levels x columns: the design's mean row if every sample had that level. Their differences compare levels."""
        rows = np.tile(self.matrix.mean(axis=0), (len(self.levels), 1))
        if self.spec is None:
            own = [i for i, term in enumerate(self.terms) if term == self.factor]
            rows[:, own] = np.delete(np.eye(len(rows)), self._baseline, axis=1) if own else 0
            return rows
        table = pd.DataFrame(self.data)
        order = [self.levels[self._baseline], *np.delete(self.levels, self._baseline)] if self.levels else []
        for row, level in zip(rows, self.levels, strict=True):
            table[self.factor] = pd.Categorical([level] * len(table), order)
            mean = evaluate(self.spec, table).mean(axis=0)
            row[: len(mean)] = mean
        return rows

    def mean_slope(self, name: str) -> FloatArray:
        """The design's mean change for one unit of a number: its slope, averaged over what it interacts with."""
        table = pd.DataFrame(self.data)
        change = evaluate(self.spec, table.assign(**{name: 1.0})) - evaluate(self.spec, table.assign(**{name: 0.0}))
        return np.pad(change.mean(axis=0), (0, len(self.columns) - change.shape[1]))

    def terms_of(self, column: str) -> list[str]:
        """The terms that are functions of one column alone, such as ``C(dose)`` or ``bs(age, df=3)``."""
        calls = {} if self.formula is None else self.formula.calls
        return [
            term for call, names in calls.items() if names == [column] and (term := call.replace("`", "")) in self.terms
        ]

    @property
    def _baseline(self) -> int:
        return 0 if self.reference is None else self.levels.index(self.reference)


def _factor(data: dict[str, Any], request: Request, formula: Formula | None) -> str | None:
    """`groupby` if it is categorical. Without it, contrasts may still name the levels of one factor of a formula."""
    name = request.groupby
    if name is None:
        if formula is None or request.contrasts is None:
            return None
        factors = [name for name in formula.plain + formula.wrapped if isinstance(data[name], pd.Categorical)]
        named = [name for name in factors if names_a_level(request.contrasts, data[name].categories)]
        candidates = named or [name for name in factors if name in formula.plain]
        return candidates[0] if len(candidates) == 1 else None
    if request.design is not None and (formula is None or name not in formula.plain + formula.wrapped):
        msg = (
            f"`groupby={name!r}` must be a term of the `design` formula. Add it there; or leave `groupby` out and say "
            f"what to test with `contrasts` or `term`, as a design frame needs."
        )
        raise ValueError(msg)
    return name if isinstance(data[name], pd.Categorical) else None


def _reference(column: Any, request: Request, name: str) -> str | None:
    levels = column.categories.tolist()
    if len(levels) < 2:
        msg = (
            f"{name!r} has only one level among the samples in use, {listed(levels)}, so there is nothing to compare. "
            f"Check the column and `mask_obs`, or test the mean against 0 with `design='~ 1'`."
        )
        raise ValueError(msg)
    if request.reference is None:
        return levels[0]
    if label(request.reference) == "rest" and "rest" not in levels:
        return None
    return levels[find_level(request.reference, levels, "reference", name)]


def _table(
    data: dict[str, Any], obs: dict[str, pd.Series], samples: IntArray, factor: str | None, reference: str | None
) -> pd.DataFrame:
    """The data for formulaic, which takes the first category as the baseline."""
    table = pd.DataFrame(data, index=next(iter(obs.values())).index[samples] if obs else samples)
    if factor is not None and reference is not None:
        levels = data[factor].categories
        table[factor] = data[factor].reorder_categories([reference, *levels.drop(reference)])
    return table


def _coded(name: str, column: Any, baseline: str | None) -> tuple[FloatArray, list[str], list[str]]:
    """One term's columns, with formulaic's names."""
    if isinstance(column, pd.Categorical):
        levels = column.categories.tolist()
        check_width(len(levels), repr(name))
        others = [i for i, level in enumerate(levels) if level != (levels[0] if baseline is None else baseline)]
        matrix, names = (column.codes[:, None] == others).astype(float), [f"{name}[T.{levels[i]}]" for i in others]
    elif column.ndim == 1:
        matrix, names = column[:, None].astype(float), [name]
    else:
        matrix, names = column, [f"{name}[{i}]" for i in range(column.shape[1])]
    return matrix, names, [name] * len(names)


def _design_frame(frame: pd.DataFrame) -> pd.DataFrame:
    text = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]
    if text or not frame.columns.is_unique or frame.columns.empty:
        msg = (
            f"A `design` frame needs numeric columns with distinct names, but has {listed(text or frame.columns)}. "
            f"Code categories with `pd.get_dummies`, or put them in `obs` and use a formula."
        )
        raise TypeError(msg)
    return frame.astype(float).rename(columns=str)


def _obsm(source: Source, name: str) -> FloatArray:
    values = _store.in_memory(source.adata.obsm[name])
    if isinstance(values, pd.DataFrame):
        # AnnData does not check that a frame in obsm is in the order of the samples.
        values = aligned(values, source.obs.index, f"`obsm[{name!r}]`")
    check_width(int(np.prod(values.shape[1:])), f"`obsm[{name!r}]`")
    try:
        matrix = np.asarray(values.toarray() if sparse.issparse(values) else values, dtype=float)
    except (TypeError, ValueError):
        msg = f"`obsm[{name!r}]` must hold numbers to be a covariate. Put categories in `obs`."
        raise TypeError(msg) from None
    return matrix[:, None] if matrix.ndim == 1 else matrix
