"""Decide what a column of the sample sheet means: categories to compare, or a number with a slope."""

from collections import defaultdict
from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd

from ebayes._messages import listed, suggest
from ebayes._typing import BoolArray, IntArray

#: What missing values turn into when a column is converted to text or left blank in a spreadsheet.
_MISSING_TEXT = {"", "nan", "NaN", "<NA>"}


def is_missing(column: pd.Series) -> BoolArray:
    """Which samples have no value."""
    if column.dtype.kind in "biufmM":
        return column.isna().to_numpy()
    codes, values = _factorize(column)
    blank = [isinstance(value, str) and value.strip() in _MISSING_TEXT for value in values]
    return np.array([*blank, True])[codes]


def label(value: object) -> str:
    """A level as text, the same whether a number was stored as 1 or as 1.0."""
    return str(int(value)) if isinstance(value, float | np.floating) and float(value).is_integer() else str(value)


def categories(column: pd.Series) -> pd.Categorical:
    """A column without missing values as categories with text labels, in their own or in sorted order, all in use."""
    codes, values = _factorize(column)
    in_use = np.unique(codes).tolist()
    if not isinstance(column.dtype, pd.CategoricalDtype):
        numbers = all(isinstance(value, Real) for value in values)
        in_use.sort(key=lambda code: values[code] if numbers else str(values[code]))
    labels = [label(values[code]) for code in in_use]
    _check_spelling(labels, column)
    position = np.zeros(len(values), dtype=int)
    position[in_use] = np.arange(len(in_use))
    return pd.Categorical.from_codes(position[codes], pd.Index(labels, dtype=object), validate=False)


def design_column(
    column: pd.Series, strata: IntArray, *, as_categories: bool = False, as_given: bool = False
) -> pd.Categorical | np.ndarray:
    """A column without missing values as categories or as numbers, or an error where it could be either.

    `as_given` is for a column inside a function in a formula, which says what the user means.
    """
    if column.dtype == object:
        column = column.infer_objects()
    kind = column.dtype.kind
    if kind in "mM":
        msg = (
            f"{column.name!r} holds dates or times, which could be batches or a trend. Convert it with "
            f'`.astype("category")`, or to a number such as days since the start.'
        )
        raise TypeError(msg)
    if as_categories or kind not in "iuf":
        levels = categories(column)
        if not as_given:
            _check_not_a_measurement(levels, column, strata)
        return levels
    values = column.to_numpy(float)
    if not np.isfinite(values).all():
        msg = f"{column.name!r} is infinite for {listed(column.index[np.isinf(values)])}. Correct it, or set it to NaN."
        raise ValueError(msg)
    if kind == "f":
        return values
    if as_given:
        return column.to_numpy(int)
    distinct = np.unique(values)
    if len(distinct) <= 2:
        return categories(column)
    _check_not_codes(column, values, strata)
    return values


def find_level(value: object, levels: Sequence[str], argument: str, column: object) -> int:
    """The position of a level that the user named."""
    if label(value) not in levels:
        msg = f"`{argument}` names {value!r}, which no sample in use has for {column!r}. {suggest(value, levels)}"
        raise ValueError(msg)
    return list(levels).index(label(value))


def _factorize(column: pd.Series) -> tuple[IntArray, list[object]]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.codes, column.array.categories.tolist()
    codes, values = pd.factorize(column)
    return codes, values.tolist()


def _check_spelling(labels: list[str], column: pd.Series) -> None:
    ordered = getattr(column.dtype, "ordered", False)
    alike = defaultdict(list)
    for text in labels:
        alike[text if ordered else text.strip().casefold()].append(text)
    if clashes := [text for group in alike.values() if len(group) > 1 for text in group]:
        msg = (
            f"Levels of {column.name!r} differ only in case, outer spaces or type: {listed(clashes)}. Correct them "
            f"if they are one level. If they are not, make the column an ordered categorical."
        )
        raise ValueError(msg)


def _check_not_a_measurement(levels: pd.Categorical, column: pd.Series, strata: IntArray) -> None:
    names = levels.categories
    if len(names) < 5:
        return
    pairs = np.unique(strata * len(names) + levels.codes)
    if np.median(np.bincount(pairs // len(names)) / np.bincount(strata)) <= 2 / 3:
        return
    numbers = pd.to_numeric(pd.Series(names).str.replace(",", "."), errors="coerce")
    if numbers.notna().mean() >= 0.8:
        msg = (
            f"{column.name!r} holds numbers but is read as categories, with {len(names)} levels for {len(levels)} "
            f"samples: {listed(names, 5)}. For a slope, convert it with `pd.to_numeric(...).astype(float)`. If they "
            f"are labels, write them as text that is not a number, such as 'id{names[0]}'."
        )
        msg += f" These are not numbers: {listed(names[numbers.isna()])}." if numbers.isna().any() else ""
        raise ValueError(msg)


def _check_not_codes(column: pd.Series, values: np.ndarray, strata: IntArray) -> None:
    # Within strata, or a donor's age would repeat once for each cell type.
    largest = values[strata == np.bincount(strata).argmax()]
    distinct, counts = np.unique(largest, return_counts=True)
    few = len(distinct) <= 10 and len(largest) >= 2 * len(distinct)
    # Donors of whom some lack a sample: most have the full number, whereas ages repeat unevenly.
    nearly_balanced = counts.max() > 1 and np.mean(counts == counts.max()) > 0.5
    if counts.min() > 1 or few or nearly_balanced:
        where = f"adata.obs[{column.name!r}]"
        msg = (
            f"{column.name!r} holds integers that repeat ({listed(np.unique(values).astype(int), 6)}), which could be "
            f'codes or amounts. For labels use `{where} = {where}.astype("category")`; for a slope, `.astype(float)`.'
        )
        raise ValueError(msg)
