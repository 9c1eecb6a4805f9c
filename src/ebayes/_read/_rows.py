"""From a file to its header and its rows, all as text."""

import bz2
import csv
import gzip
import lzma
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from statistics import median_high
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ebayes._messages import listed

#: A line number and its cells.
Row: TypeAlias = tuple[int, list[str]]

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
#: How many rows, and at most about how many characters, are looked at for the header and the delimiter.
HEAD_ROWS, HEAD_CHARACTERS = 200, 50_000
#: With genes in columns one row can hold a million cells.
CELLS_PER_BLOCK, MIN_ROWS = 200_000, 8
USE_PANDAS = "read it with pandas and pass the DataFrame"


@dataclass(frozen=True)
class Rows:
    """A table that is being read."""

    #: How messages call it.
    label: str
    #: Empty for a workbook.
    delimiter: str
    header: list[str]
    #: The rows below the header, as consecutive arrays of text.
    blocks: Iterator[np.ndarray]


def read_rows(path: Path, label: str, encoding: str, row_names: Collection[str] = ()) -> Rows:
    """Open a table. `row_names` are names that its rows may start with, and so its header cannot."""
    if path.suffix.lower() in {".xlsx", ".xlsm"}:
        delimiter, rows = "", _workbook_rows(path, label)
    else:
        delimiter, rows = _text_rows(_lines(path, label, encoding), label)
    rows = (row for row in rows if any(map(str.strip, row[1])) and not _is_comment(row[1]))
    head = list(islice(rows, MIN_ROWS))
    head += islice(rows, min(HEAD_ROWS, CELLS_PER_BLOCK // len(head[-1][1])) if head else 0)
    start = _find_header(head, label, row_names)
    body = head[start + 1 :]
    width = Counter(len(cells) for _, cells in body).most_common(1)[0][0]
    header = _fit_header(head[start], body, width, label)
    return Rows(label, delimiter, header, _blocks(chain(body, rows), width, label))


def _lines(path: Path, label: str, encoding: str) -> Iterator[str]:
    try:
        with OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding, newline="") as file:
            yield file.readline().removeprefix("\ufeff")
            yield from file
    except UnicodeError as error:
        msg = (
            f"Cannot read {label} as {encoding} text. Save it as UTF-8 or as .xlsx, or pass its `encoding`: "
            "Excel writes 'cp1252' for CSV and 'utf-16' for Unicode text. Packed files must end in .gz, .bz2 or .xz."
        )
        raise ValueError(msg) from error
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        msg = f"Cannot unpack {label}: {error}. Check that the file is complete, and compressed as its name says."
        raise ValueError(msg) from error


def _text_rows(lines: Iterator[str], label: str) -> tuple[str, Iterator[Row]]:
    from clevercsv import Detector

    head = list(islice(lines, HEAD_ROWS))
    if any("\0" in line for line in head):
        msg = f"There are zero bytes in {label}, so it is damaged or not plain text. Save it again, or pass `encoding`."
        raise ValueError(msg)
    content = [line.rstrip("\r\n") for line in head if line.strip() and not line.startswith("#")]
    n_lines = max(4, int(np.searchsorted(np.cumsum([len(line) for line in content]), HEAD_CHARACTERS)))
    dialect = Detector().detect("\n".join(content[:n_lines]), delimiters=[",", ";", "\t"]) if content else None
    delimiter = (dialect and dialect.delimiter) or ","

    def rows() -> Iterator[Row]:
        reader = csv.reader(chain(head, lines), delimiter=delimiter, skipinitialspace=True, strict=True)
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            msg = f"Cannot read line {line} of {label}: {error}. Look for a stray quote there, or {USE_PANDAS}."
            raise ValueError(msg) from error

    return delimiter, rows()


def _workbook_rows(path: Path, label: str) -> Iterator[Row]:
    try:
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except zipfile.BadZipFile as error:
        msg = f"Cannot open {label} as a workbook. Check that the file is complete, or save it again as .xlsx."
        raise ValueError(msg) from error
    filled = {name: sheet for name, sheet in sheets.items() if sheet.size}
    if len(filled) > 1:
        msg = (
            f"There are several sheets in {label}: {listed(filled)}. Choose one, and pass "
            "`pd.read_excel(path, sheet_name=..., dtype=str, keep_default_na=False)`."
        )
        raise ValueError(msg)
    return (
        (i, list(map(_cell_text, row))) for sheet in filled.values() for i, row in enumerate(sheet.to_numpy(), start=1)
    )


def _cell_text(value: object) -> str:
    """A fourth decimal tells a cell's number, 1.2340, from a typed 1.234 that may mean thousands."""
    text = str(value)
    return f"{text}0" if isinstance(value, float) and text[-4:-3] == "." and "e" not in text else text


def _n_filled(cells: list[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def _is_comment(cells: list[str]) -> bool:
    """A header may start with the sign too, as in `#SampleID`."""
    return cells[0].startswith("#") and (cells[0].startswith(("# ", "##")) or _n_filled(cells) == 1)


def _find_header(head: list[Row], label: str, row_names: Collection[str]) -> int:
    """The first row that is about as full as the data. A title is not, and a header lacks at most its first cell."""
    filled = [_n_filled(cells) for _, cells in head]
    typical = median_high(filled[len(filled) // 2 :] or [0])
    start = next((i for i, n in enumerate(filled) if n >= max(min(typical, 2), typical - 1)), 0)
    if head and head[start][1][0].strip() in row_names:
        # Above a single column of data, R's header is one cell, like a title.
        if start == 0 or typical > 2:
            line, cells = head[start]
            msg = f"There is no header in {label}: line {line} holds {listed(cells)}. Add a row of column names."
            raise ValueError(msg)
        start -= 1
    if start + 1 >= len(head):
        msg = f"There are no rows of data in {label}. It needs a header and rows split by commas, tabs or semicolons."
        raise ValueError(msg)
    return start


def _fit_header(row: Row, body: list[Row], width: int, label: str) -> list[str]:
    """One name for each column of the data."""
    header = [cell.strip() for cell in row[1]]
    if len(header) == width - 1 and any(cells[-1].strip() for _, cells in body):
        return ["", *header]  # R leaves out the name of the column of row names.
    if len(header) < width or any(header[width:]):
        msg = (
            f"The header of {label} (line {row[0]}: {listed(header, 4)}) has {len(header)} cells, but its rows have "
            f"{width}. Give every column a name, with no delimiter at the end of a row, or {USE_PANDAS}."
        )
        raise ValueError(msg)
    return header[:width]


def _blocks(rows: Iterable[Row], width: int, label: str) -> Iterator[np.ndarray]:
    """A block at a time, since text takes ten times the memory of numbers."""

    def checked(line: int, cells: list[str]) -> list[str]:
        if len(cells) < width or _n_filled(cells[width:]):
            msg = (
                f"Line {line} of {label} ({listed(cells, 3)}) has {len(cells)} cells, but the other rows have {width}. "
                "Check that the file is complete, remove footnotes, and quote cells that hold the delimiter."
            )
            raise ValueError(msg)
        return cells[:width]

    complete = (checked(*row) for row in rows)
    while block := list(islice(complete, max(MIN_ROWS, CELLS_PER_BLOCK // width))):
        yield np.array(block, dtype=object)
