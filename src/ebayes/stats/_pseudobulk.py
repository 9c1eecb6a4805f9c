"""Sum cells within groups, exactly for counts. Cells of group -1 are left out, and every other group has a cell.

Blocks are NumPy arrays or SciPy matrices of cells x genes, in their stored dtype.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ebayes._typing import FloatArray, IntArray

#: Stored values worked on at a time: enough to hide Python's overhead, few enough to stay in the processor's cache.
PIECE = 2**19


@dataclass(frozen=True)
class GroupSums:
    """Groups x genes as float64, with what tells whether counts were summed."""

    sums: FloatArray
    #: The range of the values, which includes 0, and is NaN if any value is.
    low: float
    high: float
    whole: bool


def sum_in_memory(matrix: Any, groups: IntArray, n_groups: int, map_pieces: Callable[..., Iterable[Any]]) -> GroupSums:
    """Sum a matrix that can be visited in any order. Pieces write to their own part of the sums, so may be threads."""
    n_cells, n_genes = matrix.shape
    sums = np.zeros((n_groups, n_genes))
    if sparse.issparse(matrix) and matrix.format == "csc":
        rows = np.where(groups < 0, n_groups, groups).astype(np.int32)
        step = max(1, PIECE // max(matrix.nnz // n_genes, n_groups))
        spans = [slice(start, min(start + step, n_genes)) for start in range(0, n_genes, step)]
        return _together(sums, list(map_pieces(partial(_sum_genes, matrix, rows, sums), spans)))

    # Going group by group keeps each sum in the cache. NumPy sorts 16-bit integers in linear time.
    cells = np.argsort(groups.astype(np.min_scalar_type(-n_groups)), kind="stable")[np.count_nonzero(groups < 0) :]
    step = max(1, PIECE // max(matrix.size // n_cells, n_genes * n_groups // len(cells), 1))
    matrix = matrix.tocsr() if sparse.issparse(matrix) else np.asarray(matrix)

    def task(piece: IntArray) -> tuple[int, FloatArray, FloatArray]:
        first, last = groups[piece[[0, -1]]]
        part, found = _sum_runs(matrix[piece], groups[piece].searchsorted(np.arange(first, last + 2)))
        sums[first + 1 : last + 1] = part[1:]
        return first, part[0], found

    facts = []
    for first, part, found in map_pieces(task, np.split(cells, range(step, len(cells), step))):
        sums[first] += part  # A piece's first group may have begun in an earlier piece, which is done by now.
        facts.append(found)
    return _together(sums, facts)


def sum_block(block: Any, groups: IntArray, n_groups: int) -> dict[str, Any]:
    """Sum one block of a matrix that is read in order. It may touch every group, so only non-zero sums are returned."""
    indicator = sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), (n_groups, len(groups)))
    sums = sparse.coo_array(indicator @ block)
    facts = _facts(block.data if sparse.issparse(block) else block, sums.data)
    return {"group": sums.row, "gene": sums.col, "sum": sums.data, "facts": facts[None]}


def add_blocks(blocks: Iterable[dict[str, Any]], shape: tuple[int, int]) -> GroupSums:
    """Add up the results of :func:`sum_block` as they arrive."""
    sums, facts = np.zeros(shape), []
    for block in blocks:
        np.add.at(sums.reshape(-1), block["group"].astype(np.int64) * shape[1] + block["gene"], block["sum"])
        facts.extend(block["facts"])
    return _together(sums, facts)


def _sum_runs(rows: Any, borders: IntArray) -> tuple[FloatArray, FloatArray]:
    """The sums of the rows between consecutive borders, and their `_facts`."""
    n_cells, n_genes = rows.shape
    values = rows.data if sparse.issparse(rows) else rows

    def add(values: FloatArray) -> FloatArray:
        if not sparse.issparse(rows):
            return sparse.csr_array((np.ones(n_cells, values.dtype), np.arange(n_cells), borders)) @ values
        # Without the borders between its cells a group is one row with repeated entries, which `toarray` adds up.
        return sparse.csr_array((values, rows.indices, rows.indptr[borders]), (len(borders) - 1, n_genes)).toarray()

    # Converting costs nearly as much as adding, and float32 holds whole numbers exactly up to 2**24.
    if values.dtype == np.float32:
        _, high, whole = facts = _facts(values, sums := add(values))
        if whole and high * n_cells < 2**24:
            return sums, facts
    sums = add(values.astype(float, copy=False))
    return sums, _facts(values, sums)


def _sum_genes(matrix: Any, groups: IntArray, out: FloatArray, genes: slice) -> FloatArray:
    """Columns of a CSC matrix, with each entry moved to its group's row. Cells to leave out share one more row."""
    borders = matrix.indptr[genes.start : genes.stop + 1]
    values, rows = matrix.data[borders[0] : borders[-1]], groups.take(matrix.indices[borders[0] : borders[-1]])
    starts = (borders - borders[0]).astype(np.int32)
    sums = sparse.csc_array((values.astype(float), rows, starts), (len(out) + 1, len(starts) - 1)).toarray()
    out[:, genes] = sums[:-1]
    low, high, whole = facts = _facts(values, sums)
    return facts if low >= 0 and high < np.inf and whole else _facts(values[rows < len(out)], sums[:-1])


def _facts(values: FloatArray, sums: FloatArray) -> FloatArray:
    """The lowest and highest value, and whether the sums are whole. They are far fewer than the values."""
    return np.array([values.min(initial=0), values.max(initial=0), np.array_equal(sums, np.rint(sums))], dtype=float)


def _together(sums: FloatArray, facts: list[FloatArray]) -> GroupSums:
    low, high, whole = np.transpose(facts)
    return GroupSums(sums, low.min(), high.max(), bool(whole.all()))
