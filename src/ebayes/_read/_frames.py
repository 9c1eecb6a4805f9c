"""From a file or a DataFrame to a frame with names as text, before anything is matched."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import is_integer_dtype, is_numeric_dtype

from ebayes._messages import listed
from ebayes._read._numbers import NumberReader, holds_text, typed_column
from ebayes._read._rows import Rows, read_rows

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame


@dataclass(frozen=True)
class Frame:
    """A table whose columns of names are still among its columns, and whose text has not been given a type."""

    label: str
    data: pd.DataFrame
    #: `None` for the user's own DataFrame, whose types stand.
    delimiter: str | None
    decimal: str | None

    def numbers(self) -> NumberReader:
        """A reader for text of this table that should be numbers."""
        return NumberReader(self.label, self.delimiter or "", self.decimal)

    def typed(self, columns: pd.DataFrame) -> pd.DataFrame:
        """Some of its annotation columns, as numbers where they are numbers and as categories where they are text."""
        if columns.columns.has_duplicates:
            repeated = columns.columns[columns.columns.duplicated()].unique()
            msg = f"Several columns of {self.label} are named {listed(repeated)}. Rename or remove the extra ones."
            raise ValueError(msg)
        typed = columns.copy()
        for name, column in columns.items():
            if self.delimiter is not None and not is_numeric_dtype(column):
                values = typed_column(column.to_numpy(), name, columns.index, self.numbers())
                typed[name] = values.array if is_numeric_dtype(values) else pd.Categorical(values.to_numpy())
        return typed


def as_text(values: pd.Series | pd.Index | np.ndarray) -> pd.Index:
    """Names as trimmed text, and empty where missing."""
    names = pd.Series(np.asarray(values, dtype=object), dtype=object)
    return pd.Index([str(name).strip() for name in names.where(names.notna(), "")], dtype=object)


def read_annotations(source: Source, role: str, names: Collection[str], decimal: str | None, encoding: str) -> Frame:
    """A sample sheet or a table of genes, whose rows should have some of `names`."""
    if isinstance(source, pd.DataFrame):
        return Frame(f"the {role}", _with_index(source), None, decimal)
    rows = _open(source, role, encoding, names)
    data = pd.DataFrame(np.concatenate(list(rows.blocks)), columns=rows.header, dtype=object)
    return Frame(rows.label, _without_empty_columns(data, rows.label), rows.delimiter, decimal)


def read_expression(source: Source, annotations: Collection[str], decimal: str | None, encoding: str) -> Frame:
    """The table of values, with its row names first. Numbers are converted as they are read, to save memory."""
    if isinstance(source, pd.DataFrame):
        return Frame("the expression table", _row_names_first(_with_index(source)), None, decimal)
    rows = _open(source, "expression table", encoding)
    reader, header = NumberReader(rows.label, rows.delimiter, decimal), np.array(rows.header, dtype=object)
    is_text, texts, numbers = None, [], []
    for block in rows.blocks:
        if is_text is None:
            first = next(i for i, column in enumerate(block.T) if header[i] or any(map(str.strip, column)))
            is_text = holds_text(block) | np.array([name.casefold() in annotations or not name for name in header])
            is_text[first] = True
        texts.append(block[:, is_text])
        numbers.append(reader.read(block[:, ~is_text], block[:, first], header[~is_text]))
    assert is_text is not None
    text = pd.DataFrame(np.concatenate(texts), columns=header[is_text], dtype=object)
    _check_quotes(text, rows)
    values = pd.DataFrame(np.concatenate(numbers), columns=header[~is_text], copy=False)
    data = pd.concat([_without_empty_columns(text, rows.label), values], axis=1)
    return Frame(rows.label, _row_names_first(data), rows.delimiter, reader.mark or decimal)


def _open(source: Source, role: str, encoding: str, row_names: Collection[str] = ()) -> Rows:
    if not isinstance(source, str | os.PathLike):
        msg = f"The {role} must be a path or a pandas DataFrame, but is a {type(source).__name__}."
        raise TypeError(msg)
    path = Path(source).expanduser()
    return read_rows(path, f"the {role} {path.name!r}", encoding, row_names)


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """Move the index among the columns, unless it is only pandas' own count of the rows."""
    if frame.columns.nlevels > 1:
        msg = "A DataFrame has several levels of column names. Keep one, for example with `frame.droplevel(0, axis=1)`."
        raise ValueError(msg)
    index = frame.index
    if not (isinstance(index, pd.RangeIndex) and index.name is None and index.start == 0):
        repeats_a_column = index.name in frame.columns and index.equals(pd.Index(frame[index.name]))
        names = ["" if name is None else name for name in index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True, drop=repeats_a_column)
    return frame.set_axis(as_text(frame.columns), axis=1)


def _row_names_first(data: pd.DataFrame) -> pd.DataFrame:
    """Drop unnamed row numbers, which R and pandas put before a column of names."""
    if data.shape[1] < 3 or data.columns[0] or data.empty or is_numeric_dtype(data.iloc[:, 1]):
        return data
    first, second = as_text(data.iloc[:, 0]), as_text(data.iloc[:, 1])
    counts_rows = any(first.equals(as_text(start + np.arange(len(first)))) for start in (0, 1))
    # A filtered or sorted DataFrame keeps the row numbers that it had.
    if (
        (counts_rows or is_integer_dtype(data.iloc[:, 0]))
        and second.is_unique
        and holds_text(second.to_numpy()[:, None])
    ):
        return data.iloc[:, 1:]
    return data


def _without_empty_columns(data: pd.DataFrame, label: str) -> pd.DataFrame:
    """Drop columns with neither a name nor a value. Only the first of the others may lack a name."""
    data = data.loc[:, [bool(name) or any(map(str.strip, column)) for name, column in data.items()]]
    for name, column in data.iloc[:, 1:].items():
        if not name:
            msg = (
                f"A column of {label} has no name, but holds {listed(column[column != ''], 3)}. Name or remove it. "
                "If the table was written by R and saved again, its header may have to move one cell to the right."
            )
            raise ValueError(msg)
    return data


def _check_quotes(text: pd.DataFrame, rows: Rows) -> None:
    """Between two stray quotes, whole rows turn into one cell."""
    cells = text.to_numpy().ravel() if rows.delimiter else ()
    for cell in cells:
        if "\n" in cell and rows.delimiter in cell:
            msg = f"A quote in {rows.label} joins several lines into one cell, from {cell[:40]!r}. Remove that quote."
            raise ValueError(msg)
