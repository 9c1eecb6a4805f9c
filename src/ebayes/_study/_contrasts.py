"""Turn the ways of writing a contrast into weights on the columns of the design."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ebayes._messages import listed, suggest
from ebayes._study._columns import label
from ebayes._study._request import Contrasts, as_list
from ebayes._typing import FloatArray

_NUMBER = r"[-+\d.e]*\d\.?"


def named_contrasts(contrasts: Contrasts) -> dict[str, Any]:
    """Each contrast under its label. One given without a name is its own label."""
    if isinstance(contrasts, Mapping | pd.DataFrame):
        named = {str(name): contrast for name, contrast in contrasts.items()}
    elif all(isinstance(text, str) for text in ([contrasts] if np.isscalar(contrasts) else contrasts)):
        named = {text: text for text in as_list(contrasts)}
    else:
        named = {}
    if not named or any(isinstance(contrast, int | float) for contrast in named.values()):
        msg = (
            f"`contrasts` maps a name to each contrast, as in {{'B vs A': {{'B': 1, 'A': -1}}}}, "
            f"{{'B vs A': 'B - A'}} or {{'B vs A': [0, 1]}}, but is {contrasts!r}."
        )
        raise TypeError(msg)
    return named


def names_a_level(contrasts: Contrasts, levels: Sequence[str]) -> bool:
    """Whether a contrast names one of these levels by itself, and not inside a coefficient such as ``group[T.B]``."""
    for contrast in named_contrasts(contrasts).values():
        if isinstance(contrast, str):
            bare = re.sub(r"\[.*?\]", "", contrast)
            words = [f"`{level}`" if re.fullmatch(_NUMBER, level) else level for level in levels]
            if any(re.search(rf"(?<![\w.]){re.escape(word)}(?![\w.])", bare) for word in words):
                return True
        elif isinstance(contrast, Mapping | pd.Series) and any(label(key) in levels for key, _ in contrast.items()):
            return True
    return False


@dataclass(frozen=True)
class Vocabulary:
    """What a contrast may name: the design's columns, and the levels of one factor."""

    columns: Sequence[str]
    levels: Sequence[str]
    #: Levels x columns: each level's adjusted mean.
    level_rows: FloatArray

    def vector(self, name: str, contrast: Any) -> FloatArray:
        """A contrast as weights on the columns."""
        if isinstance(contrast, str):
            weights = self._expression(name, contrast)
        elif isinstance(contrast, Mapping | pd.Series):
            terms = [_numbers(name, w) * self._unit(name, label(key), levels_first=True) for key, w in contrast.items()]
            weights = sum(terms, np.zeros(len(self.columns) + len(self.levels)))
        elif (numbers := _numbers(name, contrast)).shape == (len(self.columns),):
            weights = np.concatenate([numbers, np.zeros(len(self.levels))])
        else:
            msg = f"Contrast {name!r} needs a weight for each of {listed(self.columns, 20)}, but has {numbers.size}."
            raise ValueError(msg)
        on_columns, on_levels = np.split(weights, [len(self.columns)])
        if not np.isfinite(weights).all() or not weights.any():
            msg = f"The weights of contrast {name!r} must be finite and not all zero."
            raise ValueError(msg)
        if abs(on_levels.sum()) > 1e-9 * np.abs(on_levels).sum():
            msg = (
                f"The level weights of contrast {name!r} add up to {on_levels.sum():.3g}, so it would measure the "
                f"level of expression and not a difference. Make them add up to 0, as in '(B + C) / 2 - A'."
            )
            raise ValueError(msg)
        vector = on_columns + on_levels @ self.level_rows
        # What cancels between levels must cancel exactly, or a large covariate would leave a weight behind.
        vector[np.abs(vector) <= 1e-9 * (np.abs(on_levels) @ np.abs(self.level_rows))] = 0
        if not vector.any():
            msg = f"This design gives the levels of {name!r} the same mean. Add their column as a term of its own."
            raise ValueError(msg)
        return vector

    def _unit(self, name: str, word: str, *, levels_first: bool = False) -> FloatArray:
        known = [*self.columns, *self.levels]
        if word not in known:
            msg = f"Contrast {name!r} names {word!r}, which is no coefficient or level in use. {suggest(word, known)}"
            msg += "" if self.levels else " To name levels, give their column as `groupby`."
            raise KeyError(msg)
        unit = np.zeros(len(known))
        unit[known.index(word, len(self.columns) if levels_first and word in self.levels else 0)] = 1
        return unit

    def _expression(self, name: str, text: str) -> FloatArray:
        """Names are cut out before the arithmetic is parsed, so they may hold any character and are never code."""
        if text.strip() in (known := [*self.columns, *self.levels]):
            return self._unit(name, text.strip())
        # A level that reads as a number is one only in backticks.
        words = sorted((word for word in known if not re.fullmatch(_NUMBER, word)), key=len, reverse=True)
        pattern = (
            rf"`([^`]*)`|(?<![\w.])({'|'.join(map(re.escape, words))})(?![\w.\[])|(?<![\w.])([^\W\d][\w.]*(?:\[.*?\])?)"
        )
        units: list[FloatArray] = []

        def placeholder(match: re.Match[str]) -> str:
            units.append(self._unit(name, match[match.lastindex or 0]))
            return f"v{len(units) - 1}"

        arithmetic = re.sub(pattern, placeholder, text).strip()
        try:
            result = _evaluate(ast.parse(arithmetic, mode="eval").body, units)
        except (SyntaxError, ZeroDivisionError):
            result = None
        if not isinstance(result, np.ndarray):
            msg = (
                f"Contrast {name!r} must be a weighted sum of coefficients or levels, with no constant, such as "
                f"'(B + C) / 2 - A', but is {text!r}. Put a level that is a number in backticks. To test against a "
                f"threshold, use `min_log2fc`. The names are {listed(known, 12)}."
            )
            raise ValueError(msg)
        return result


def _evaluate(node: ast.expr, units: list[FloatArray]) -> Any:
    """A number or a vector of weights. Anything that is not linear in the names is a syntax error."""
    match node:
        case ast.Constant(value=int(number) | float(number)):
            return float(number)
        case ast.Name(id=placeholder):
            return units[int(placeholder[1:])]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return _evaluate(operand, units) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left=left, op=operator, right=right):
            a, b = _evaluate(left, units), _evaluate(right, units)
            if isinstance(operator, ast.Add | ast.Sub) and np.ndim(a) == np.ndim(b):
                return a + b if isinstance(operator, ast.Add) else a - b
            if isinstance(operator, ast.Mult) and np.ndim(a) + np.ndim(b) < 2:
                return a * b
            if isinstance(operator, ast.Div) and np.ndim(b) == 0:
                return a * (1 / b)
    raise SyntaxError


def _numbers(name: str, weights: Any) -> FloatArray:
    try:
        return np.asarray(weights, dtype=float)
    except (TypeError, ValueError):
        msg = f"The weights of contrast {name!r} must be numbers, but are {weights!r}."
        raise TypeError(msg) from None
