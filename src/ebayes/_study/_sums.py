"""One pass that sums cells within groups, in the order that suits how the matrix is stored."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from ebayes._study._blocks import Matrix, map_blocks
from ebayes._threads import n_threads
from ebayes._typing import IntArray
from ebayes.stats._expression import Axis
from ebayes.stats._pseudobulk import GroupSums, add_blocks, sum_block, sum_in_memory


def sum_samples(matrix: Matrix, groups: IntArray, n_groups: int) -> GroupSums:
    """Sum the rows of each group. Rows of group -1 are left out."""
    if matrix.in_memory:
        with ThreadPoolExecutor(n_parts := n_threads()) as pool:
            return sum_in_memory(matrix.data, groups, n_groups, pool.map if n_parts > 1 else map)
    cells, genes, axis = np.flatnonzero(groups >= 0), np.arange(matrix.data.shape[1]), _axis(matrix)
    used = groups[cells].astype(np.int32)

    def task_for(part: slice) -> Callable[..., Any]:
        if axis == "genes":
            return partial(_run, groups=used, n_groups=n_groups, first_gene=part.start)
        return partial(_run, groups=used[part], n_groups=n_groups, first_gene=0)

    blocks = map_blocks({"values": matrix}, cells, genes, axis, task_for, dense=False)
    return add_blocks(blocks, (n_groups, len(genes)))


def _axis(matrix: Matrix) -> Axis:
    """The axis along which each stored value is read once."""
    if matrix.on_dask and matrix.grain is None:
        n_down, n_across = matrix.data.numblocks
        return "genes" if n_across > n_down else "samples"
    return matrix.grain or "samples"


def _run(arrays: Mapping[str, Any], *, groups: IntArray, n_groups: int, first_gene: int) -> dict[str, Any]:
    found = sum_block(arrays["values"], groups, n_groups)
    return found | {"gene": found["gene"] + first_gene}
