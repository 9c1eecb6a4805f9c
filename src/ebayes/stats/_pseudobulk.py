"""Sum cells within groups in float64, which is exact for counts. Cells of group -1 are left out.

Blocks are NumPy arrays or SciPy matrices of cells x genes, in their stored dtype.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from ebayes._typing import FloatArray, IntArray

#: Stored values worked on at a time: enough to hide Python's overhead, few enough to stay in the processor's cache.
PIECE = 2**19

#: Where in the groups x genes table some sums belong, the sums, and the range of the values that went into them.
_Part: TypeAlias = tuple[Any, FloatArray, FloatArray]


@dataclass(frozen=True)
class GroupSums:
    """Groups x genes, with the range of the values summed. The range includes 0, and is NaN if any value is."""

    sums: FloatArray
    low: float
    high: float


def sum_whole(matrix: Any, groups: IntArray, n_groups: int, map_pieces: Callable[..., Iterable[Any]]) -> GroupSums:
    """Sum a matrix that is in memory. Its cells can be visited group by group, which keeps the sums in the cache."""
    n_cells, n_genes = matrix.shape
    if sparse.issparse(matrix) and matrix.format == "csc":
        task = partial(_sum_genes, matrix, np.where(groups < 0, n_groups, groups).astype(np.int32), n_groups)
        step = max(1, PIECE // max(matrix.nnz // n_genes, n_groups))
        pieces: list[Any] = [slice(start, min(start + step, n_genes)) for start in range(0, n_genes, step)]
    else:
        task = partial(_sum_cells, matrix.tocsr() if sparse.issparse(matrix) else np.asarray(matrix), groups)
        cells = np.argsort(groups, kind="stable")[np.count_nonzero(groups < 0) :]
        step = max(1, PIECE // max(matrix.size // n_cells, n_genes * n_groups // len(cells), 1))
        pieces = np.split(cells, range(step, len(cells), step))
    sums, ranges = np.zeros((n_groups, n_genes)), []
    for where, part, value_range in map_pieces(task, pieces):
        sums[where] += part
        ranges.append(value_range)
    return GroupSums(sums, np.min(ranges), np.max(ranges))


def sum_block(block: Any, groups: IntArray, n_groups: int) -> dict[str, Any]:
    """Sum one block of a matrix that is read in order. It may touch every group, so only non-zero sums are returned."""
    sums = sparse.coo_array(_indicator(groups, n_groups) @ block)
    values = block.data if sparse.issparse(block) else block
    return {"group": sums.row, "gene": sums.col, "sum": sums.data, "range": _range(values)}


def add_blocks(blocks: Iterable[dict[str, Any]], shape: tuple[int, int]) -> GroupSums:
    """Add up the results of :func:`sum_block` as they arrive."""
    sums, ranges = np.zeros(shape), []
    for block in blocks:
        np.add.at(sums.reshape(-1), block["group"].astype(np.int64) * shape[1] + block["gene"], block["sum"])
        ranges.extend(block["range"])
    return GroupSums(sums, np.min(ranges), np.max(ranges))


def _sum_cells(matrix: Any, groups: IntArray, cells: IntArray) -> _Part:
    """Cells that are sorted by group."""
    rows = matrix[cells]
    present, starts, position = np.unique(groups[cells], return_index=True, return_inverse=True)
    if not sparse.issparse(rows):
        return present, _indicator(position, len(present)) @ rows.astype(float, copy=False), _range(rows)
    # Without the borders between its cells a group is one row with repeated entries, which `toarray` adds up.
    borders = rows.indptr[[*starts, len(cells)]]
    merged = sparse.csr_array((rows.data.astype(float), rows.indices, borders), shape=(len(present), rows.shape[1]))
    return present, merged.toarray(), _range(rows.data)


def _sum_genes(matrix: Any, groups: IntArray, n_groups: int, genes: slice) -> _Part:
    """Columns of a CSC matrix, with each entry moved to its group's row. Cells to leave out have the row after all."""
    borders = matrix.indptr[genes.start : genes.stop + 1]
    values, rows = matrix.data[borders[0] : borders[-1]], groups.take(matrix.indices[borders[0] : borders[-1]])
    shape = (n_groups + 1, len(borders) - 1)
    sums = sparse.csc_array(
        (values.astype(float), rows, (borders - borders[0]).astype(np.int32)), shape=shape
    ).toarray()
    left_out_matter = sums[-1].any() and not (values.min() >= 0 and is_whole(sums))
    return (slice(None), genes), sums[:-1], _range(values[rows < n_groups] if left_out_matter else values)


def is_whole(sums: FloatArray) -> bool:
    """Whether all are whole numbers, checked in pieces so that a large table is not copied."""
    pieces = np.array_split(sums, -(-sums.size // PIECE))
    return all(np.array_equal(piece, np.rint(piece)) for piece in pieces)


def _indicator(groups: IntArray, n_groups: int) -> sparse.csr_array:
    """Groups x cells."""
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), shape=(n_groups, len(groups)))


def _range(values: FloatArray) -> FloatArray:
    return np.array([values.min(initial=0), values.max(initial=0)], dtype=float)
