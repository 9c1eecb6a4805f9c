"""From text to numbers, where the text leaves no doubt."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ebayes._messages import listed
from ebayes._typing import BoolArray, FloatArray

#: Missing in a column of text. Words such as "None" are left alone, since they make good names for a treatment.
MISSING_TEXT = frozenset({"", "NA", "N/A", "#N/A", "NaN"})
MISSING_NUMBER = MISSING_TEXT | {"na", "n/a", "nan", "NAN", "<NA>", "null", "NULL", "None"}

OTHER_MARK = {".": ",", ",": "."}
#: A number with the given decimal mark, and perhaps the other mark between thousands.
NUMBER = {
    mark: re.compile(
        rf"[+-]?(((\d+|[1-9]\d{{0,2}}(\{other}\d{{3}})+)(\{mark}\d*)?|\{mark}\d+)(e[+-]?\d+)?|inf|infinity)",
        re.IGNORECASE | re.ASCII,
    )
    for mark, other in OTHER_MARK.items()
}
#: Text that a number would not give back: 01005, 1E5 (a plate and a well), or too many digits for a float.
IDENTIFIER = re.compile(r"0\d+([.,]\d+)?|\d+[eE]\d+|\d{16,}")


def is_number(text: str) -> bool:
    """Whether the text is a number with either decimal mark."""
    return any(pattern.fullmatch(text) for pattern in NUMBER.values())


def _is_label(text: str) -> bool:
    return not is_number(text) or bool(IDENTIFIER.fullmatch(text))


def _distinct(cells: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each cell's position in a list of the different texts, trimmed. Counts repeat, so this saves most work."""
    codes, texts = pd.factorize(cells.ravel())
    return codes.reshape(cells.shape), [text.strip().replace("\N{MINUS SIGN}", "-") for text in texts]


def holds_text(cells: np.ndarray) -> BoolArray:
    """The columns with more words than numbers."""
    codes, texts = _distinct(cells)
    votes = np.array([0 if text in MISSING_NUMBER else 1 if _is_label(text) else -1 for text in texts])
    return votes[codes].sum(axis=0) > 0


@dataclass
class NumberReader:
    """Reads the numbers of one table, with the decimal mark that the first of them to hold a mark shows."""

    label: str
    delimiter: str
    #: The user's answer for numbers such as 1,234, which can be read in two ways.
    decimal: str | None
    mark: str | None = None

    def read(self, cells: np.ndarray, rows: Collection[str], columns: Collection[str]) -> FloatArray:
        """Convert an array of text. The names of its rows and columns serve to point at a cell that is no number."""
        if self.mark == ".":
            missing = pd.Series(cells.ravel(), dtype=object).isin(MISSING_NUMBER).to_numpy().reshape(cells.shape)
            try:
                return np.where(missing, "nan", cells).astype(float)
            except ValueError:
                pass  # The slower way below either copes or finds the cell.
        codes, texts = _distinct(cells)
        self.mark = self.mark or self._choose_mark([text for text in texts if is_number(text)])
        mark = self.mark or "."
        valid = np.array([text in MISSING_NUMBER or bool(NUMBER[mark].fullmatch(text)) for text in texts], dtype=bool)
        if not valid.all():
            row, column = np.argwhere(~valid[codes])[0]
            msg = (
                f"Row {list(rows)[row].strip()!r}, column {list(columns)[column]!r} of {self.label} holds "
                f"{cells[row, column]!r}, which is not a number with the decimal mark {mark!r}. "
                "Correct it, or empty it if it is missing. Name columns that describe genes in `annotation_columns`."
            )
            raise ValueError(msg)
        plain = str.maketrans({mark: ".", OTHER_MARK[mark]: None})
        return np.array([np.nan if text in MISSING_NUMBER else float(text.translate(plain)) for text in texts])[codes]

    def _choose_mark(self, numbers: list[str]) -> str | None:
        marked = [text for text in numbers if "." in text or "," in text]
        if not marked:
            return None
        possible = [mark for mark, pattern in NUMBER.items() if all(map(pattern.fullmatch, marked))]
        used = [mark for mark in NUMBER if any(mark in text for text in marked)]
        # Only a value such as 1,234.5 or 1,234,567 proves that thousands are marked: a lone 1,234 may be a slip.
        if len(possible) == 1 and (used == possible or any(text.count(".") + text.count(",") > 1 for text in marked)):
            return possible[0]
        # Where points mark thousands, smaller counts have no mark at all, and semicolons part the cells.
        may_be_thousands = self.delimiter == ";" or len(marked) < len(numbers)
        if used == ["."] and not may_be_thousands:
            return "."
        if self.decimal is not None:
            return self.decimal
        examples = listed(dict.fromkeys(next(text for text in marked if mark in text) for mark in used))
        if possible:
            msg = (
                f"Numbers such as {examples} in {self.label} can be read in two ways. "
                "Say which mark comes before the decimals, with `decimal='.'` or `decimal=','`."
            )
        else:
            msg = f"Both decimal marks are used in {self.label}, as in {examples}. Save it with only one."
        raise ValueError(msg)


def typed_column(cells: np.ndarray, name: str, rows: Collection[str], reader: NumberReader) -> pd.Series:
    """A column of annotations: numbers if all of it is numbers and nothing is lost by that, and text otherwise."""
    text = pd.Series([cell.strip() for cell in cells], dtype=object)
    present = set(_distinct(cells)[1]) - (MISSING_NUMBER - {"None"})
    if not present or any(map(_is_label, present)):
        return text.mask(text.isin(MISSING_TEXT))
    numbers = pd.Series(reader.read(cells[:, None], rows, [name])[:, 0])
    if all(value.lstrip("+-").isdigit() for value in present):
        return numbers.astype("Int64" if numbers.hasnans else "int64")
    # Litters 1.1 and 1.10 are two litters, though doses of 1 and 1.0 are one dose.
    fractions = text[numbers % 1 > 0]
    return numbers if fractions.nunique() == numbers[fractions.index].nunique() else text.mask(numbers.isna())
