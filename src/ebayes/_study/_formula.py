"""Formulas, through formulaic."""

from __future__ import annotations

import math
import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ebayes._messages import listed
from ebayes._typing import FloatArray

MAX_COLUMNS = 2500
_ESCAPE = "\u2060"


def check_width(n_columns: int, what: str) -> None:
    """Refuse a design too wide to fit, before it is built."""
    if n_columns > MAX_COLUMNS:
        msg = (
            f"With {what} the design would have {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            f"Drop a term with many levels, or pass it as `block`."
        )
        raise ValueError(msg)


@dataclass(frozen=True)
class Formula:
    """A parsed formula. It is the user's own code: it is run when given, and never when read from a file."""

    text: str
    parsed: Any
    #: The columns that stand as terms, and those that are only used inside a function.
    plain: list[str]
    wrapped: list[str]
    #: Each call of a function, such as ``bs(age, df=3)``, with the columns that it uses.
    calls: dict[str, list[str]]

    @classmethod
    def parse(cls, text: str, columns: list[str]) -> Formula:
        import formulaic

        try:
            parsed = formulaic.Formula(text)
        except (formulaic.errors.FormulaicError, SyntaxError) as error:
            msg = (
                f"Cannot read the formula {text!r}: {str(error).splitlines()[0]} Put names with spaces in backticks. "
                f"For a random effect such as (1|donor), pass `block`."
            )
            raise ValueError(msg) from None
        if not isinstance(parsed, formulaic.SimpleFormula):
            msg = f"The formula {text!r} must be a right-hand side alone, such as '~ group + batch'."
            raise ValueError(msg)
        factors = [factor for term in parsed for factor in term.factors]
        plain = [factor.expr for factor in factors if factor.eval_method.value == "lookup"]
        calls = {f.expr: _columns_in(f.expr, columns) for f in factors if f.eval_method.value == "python"}
        wrapped = [name for names in calls.values() for name in names if name not in plain]
        return cls(text, parsed, list(dict.fromkeys(plain)), list(dict.fromkeys(wrapped)), calls)

    def calls_on(self, column: str) -> list[str]:
        """The calls that use a column."""
        return [call for call, names in self.calls.items() if column in names]

    def specify(self, data: pd.DataFrame) -> Any:
        """Fix the coding (levels, knots, centres) on all samples, so that it is the same in every stratum."""
        for term in self.parsed:
            levels = [data[f.expr].nunique() for f in term.factors if f.expr in data and data[f.expr].dtype.kind == "O"]
            check_width(math.prod(levels), repr(str(term)))
        import formulaic

        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                # A level left out of `C(x, levels=...)` would be pooled with the baseline.
                warnings.simplefilter("error", formulaic.errors.DataMismatchWarning)
                matrix = self.parsed.get_model_matrix(_escaped(data), context={}, na_action="raise", output="numpy")
        except formulaic.errors.DataMismatchWarning:
            msg = f"The `levels` in {self.text!r} leave out some that samples have. List all, or use `mask_obs`."
            raise ValueError(msg) from None
        except (formulaic.errors.FormulaicError, ValueError, TypeError) as error:
            msg = (
                f"Cannot evaluate the formula {self.text!r}: {error} "
                f"It may use the columns of `obs`, `np`, and formulaic's functions such as C (R's factor), "
                f"cr (R's ns), bs and poly."
            )
            raise ValueError(msg) from None
        check_width(matrix.shape[1], repr(self.text))
        if not matrix.shape[1]:
            msg = f"The formula {self.text!r} has no terms. To test the mean against 0, use '~ 1'."
            raise ValueError(msg)
        if not (finite := np.isfinite(np.asarray(matrix, dtype=float)).all(axis=1)).all():
            msg = f"The formula {self.text!r} gives infinite values for {listed(data.index[~finite])}. Mask them."
            raise ValueError(msg)
        return matrix.model_spec


def evaluate(spec: Any, data: pd.DataFrame) -> FloatArray:
    """The design matrix of some samples."""
    return np.asarray(spec.get_model_matrix(_escaped(data), context={}), dtype=float)


def column_names(spec: Any) -> list[str]:
    return [name.replace(_ESCAPE, "") for name in spec.column_names]


def _escaped(data: pd.DataFrame) -> pd.DataFrame:
    """Formulaic silently drops the column of a level that starts with two underscores."""
    data = data.copy()
    for name in data.select_dtypes("category"):
        data[name] = data[name].cat.rename_categories(lambda level: _ESCAPE * level.startswith("__") + level)
    return data


def column_terms(spec: Any) -> list[str]:
    """The term that each column of the design belongs to."""
    names = {i: str(term) for term, columns in spec.term_indices.items() for i in columns}
    return ["Intercept" if names[i] == "1" else names[i].replace("`", "") for i in range(len(names))]


def _columns_in(code: str, columns: list[str]) -> list[str]:
    """The columns that a piece of a formula names as values, and not as functions or inside strings."""
    bare = re.sub(r"""'[^']*'|"[^"]*\"""", "", code)
    quoted = re.findall(r"`([^`]*)`|Q\(['\"](.*?)['\"]\)", code)
    names = {*re.findall(r"(?<![\w.])[\w.]++(?!\s*[(=](?!=))", bare), *(a or b for a, b in quoted)}
    names |= {name.split(".")[0] for name in re.findall(r"[\w.]+\.\w+", bare)}
    return [name for name in columns if name in names]
