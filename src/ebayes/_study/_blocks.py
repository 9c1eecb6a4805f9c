"""The map over blocks of genes or of samples: the only code that knows dense from sparse, backed or Dask.

A matrix is read in slabs, sized for memory, and each slab is worked on in blocks, sized for the processor's cache.
"""

import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import h5py
import numpy as np
from anndata.abc import CSCDataset, CSRDataset
from scipy import sparse

from ebayes._messages import progress
from ebayes._threads import n_threads, one_blas_thread
from ebayes._typing import IntArray
from ebayes.stats._expression import Axis, Expression, TaskFor, merge

#: Sizes in values. Smaller blocks would spend their time in Python, and larger ones waiting for memory.
_BLOCK_RANGE = (2**17, 3 * 2**17)
_SLAB = 2**24
#: Below this, threads spend more time handing over Python's lock than they save.
_MIN_TO_THREAD = 2**22


class Matrix:
    """A stored matrix of samples x genes, which remembers its sparse form along each axis from one pass to the next."""

    def __init__(self, data: Any) -> None:
        self.data = data
        self.on_dask = "dask.array" in sys.modules and isinstance(data, sys.modules["dask.array"].Array)
        self.in_memory = isinstance(data, np.ndarray) or sparse.issparse(data)

    @property
    def grain(self) -> Axis | None:
        """The axis along which a sparse matrix is stored, and so is quickest to cut; None if it is dense."""
        stored = self.data._meta if self.on_dask else self.data
        return {"csr": "samples", "csc": "genes"}.get(getattr(stored, "format", ""))  # type: ignore[return-value]

    def against_the_file(self, axis: int) -> bool:
        """Whether this is a backed sparse matrix that is stored along the other axis."""
        return isinstance(self.data, CSRDataset if axis else CSCDataset)

    @cached_property
    def _by_gene(self) -> Any:
        return _sliceable(self.data, 1)

    @cached_property
    def _by_sample(self) -> Any:
        return _sliceable(self.data, 0)

    def slab(self, span: slice, axis: int, across: IntArray) -> Any:
        """The consecutive rows (axis 0) or columns (axis 1) in `span`, in memory unless they are Dask's."""
        if self.in_memory:
            whole = self._by_gene if axis else self._by_sample
            return whole if span == slice(0, whole.shape[axis]) else _along(whole, span, axis)
        _check_whole(self.data)
        if self.against_the_file(axis):
            # Slicing against the grain of the file would load all of it at once.
            step = max(1, _SLAB // 4 // self.data.shape[axis])
            starts = range(0, across.max() + 1, step)
            pieces = [_along(_along(self.data, slice(i, i + step), 1 - axis), span, axis) for i in starts]
            return (sparse.vstack if axis else sparse.hstack)(pieces, format="csc" if axis else "csr")
        return _along(self.data, span, axis)


def expression_of(matrices: Mapping[str, Any], samples: IntArray, genes: IntArray) -> Expression:
    """Stored matrices as an `Expression`, at increasing positions. Keys are fields of `Block`."""
    wrapped = {name: data if isinstance(data, Matrix) else Matrix(data) for name, data in matrices.items()}
    return Expression(wrapped, samples, genes, map_blocks)


def map_blocks(
    matrices: Mapping[str, Matrix],
    samples: IntArray,
    genes: IntArray,
    axis: Axis,
    task_for: TaskFor,
    *,
    dense: bool = True,
) -> Iterator[Any]:
    """Run a task on consecutive blocks of genes or of samples, and yield the results in order.

    With `dense=False`, tasks get each block in its stored dtype, and as a SciPy matrix if it is stored as sparse.
    """
    number = int(axis == "genes")
    along, across = (genes, samples) if number else (samples, genes)
    values = matrices["values"]
    size = int(np.clip(len(along) * len(across) // 16, *_BLOCK_RANGE)) if dense else _SLAB
    slabs = [
        _Slab(number, along[part] - span.start, across, span, dense, _tasks(part, size // len(across), task_for))
        for part, span in _slab_spans(values, along, number)
    ]
    if any(matrix.on_dask for matrix in matrices.values()):
        yield from progress(_on_dask(matrices, slabs), len(slabs), f"Blocks of {axis}")
    else:
        results = (result for slab in slabs for result in _in_threads(slab, slab.read(matrices)))
        yield from progress(results, sum(len(slab.tasks) for slab in slabs), f"Blocks of {axis}")


@dataclass(frozen=True)
class _Slab:
    """What to do with one slab. Positions `along` its axis count from the start of the slab."""

    axis: int
    along: IntArray
    across: IntArray
    span: slice
    dense: bool
    tasks: list[tuple[slice, Callable[..., Any]]]

    def read(self, matrices: Mapping[str, Matrix]) -> dict[str, Any]:
        return {name: matrix.slab(self.span, self.axis, self.across) for name, matrix in matrices.items()}

    def run_block(self, arrays: Mapping[str, Any], number: int) -> Any:
        part, task = self.tasks[number]
        return task({name: self._block(array, self.along[part]) for name, array in arrays.items()})

    def run(self, arrays: Mapping[str, Any]) -> Any:
        arrays = {name: _sliceable(array, self.axis) for name, array in arrays.items()}
        return merge(self.run_block(arrays, number) for number in range(len(self.tasks)))

    def _block(self, array: Any, along: IntArray) -> Any:
        rows, columns = (self.across, along) if self.axis else (along, self.across)
        if sparse.issparse(array):
            block = _along(_along(array, _as_slice(along), self.axis), _as_slice(self.across), 1 - self.axis)
            return block.astype(float).toarray(order="C") if self.dense else block
        block = array[_as_slice(rows), columns[0] : columns[-1] + 1] if len(columns) else array[rows, :0]
        if block.shape[1] != len(columns):
            block = block.take(columns - columns[0], axis=1)
        if isinstance(block, np.ma.MaskedArray):
            block = np.ma.filled(block.astype(float), np.nan)
        in_rows = block.strides[1] == block.itemsize
        return np.asarray(block, dtype=float, order="K" if in_rows else "C") if self.dense else np.asarray(block)


def _check_whole(data: Any) -> None:
    """HDF5 checks a file's length on opening it, and from then on reads zeros past its end."""
    stored = getattr(data, "group", data)
    if isinstance(stored, h5py.HLObject) and (file := stored.file).driver == "sec2" and file.mode == "r":
        size, expected = os.fstat(file.id.get_vfd_handle()).st_size, file.id.get_filesize()
        if size < expected:
            msg = (
                f"{file.filename} has been truncated from {expected:,} to {size:,} bytes. Restore it and open it again."
            )
            raise OSError(msg)


def _slab_spans(matrix: Matrix, along: IntArray, axis: int) -> Iterator[tuple[slice, slice]]:
    """For each slab, the part of `along` that it holds and its span in the stored matrix."""
    length, breadth = matrix.data.shape[axis], matrix.data.shape[1 - axis]
    width = max(1, _SLAB // max(breadth, 1))
    if matrix.against_the_file(axis):
        # Each slab against the grain costs a read of the whole file, so it takes as many stored values as fit.
        width = max(width, 2 * _SLAB * length // max(matrix.data.group["data"].shape[0], 1))
    if matrix.in_memory or not len(along):
        yield slice(0, len(along)), slice(0, length)
        return
    if chunks := getattr(matrix.data, "chunks", None):
        # Ending slabs where stored chunks end reads each chunk once.
        chunk = int(np.max(chunks[axis]))
        if chunk <= 2 * width or matrix.grain == ("genes" if axis else "samples"):
            width = chunk * max(1, width // chunk)
        else:
            width = math.ceil(chunk / math.ceil(chunk / (2 * width)))
    edges = np.unique(along.searchsorted(np.arange(0, length + width, width)))
    for start, stop in pairwise(edges.tolist()):
        yield slice(start, stop), slice(int(along[start]), int(along[stop - 1]) + 1)


def _tasks(part: slice, width: int, task_for: TaskFor) -> list[tuple[slice, Callable[..., Any]]]:
    """Blocks of equal width, each with its task."""
    length = part.stop - part.start
    edges = np.linspace(0, length, max(1, math.ceil(length / max(width, 1))) + 1).astype(int).tolist()
    return [(slice(a, b), task_for(slice(part.start + a, part.start + b))) for a, b in pairwise(edges)]


def _in_threads(slab: _Slab, arrays: Mapping[str, Any]) -> Iterator[Any]:
    """One block for each thread."""
    run, numbers = partial(slab.run_block, arrays), range(len(slab.tasks))
    if len(slab.along) * len(slab.across) < _MIN_TO_THREAD or len(numbers) == 1 or n_threads() == 1:
        yield from map(run, numbers)
        return
    with one_blas_thread(), ThreadPoolExecutor(n_threads()) as pool:
        yield from pool.map(run, numbers)


def _on_dask(matrices: Mapping[str, Matrix], slabs: list[_Slab]) -> Iterator[Any]:
    """One task for each slab, on the active scheduler, a few at a time so that results and chunks cannot pile up."""
    import dask

    client = getattr(dask.base.get_scheduler(), "__self__", None)
    on_cluster = hasattr(client, "nthreads")
    batch = 4 * max(1, sum(client.nthreads().values())) if on_cluster else n_threads()  # type: ignore[union-attr]
    for start in range(0, len(slabs), batch):
        tasks = [dask.delayed(partial(slab.run))(slab.read(matrices)) for slab in slabs[start : start + batch]]
        with one_blas_thread():
            results = dask.compute(*tasks)
        yield from results


def _sliceable(array: Any, axis: int) -> Any:
    """Sparse matrices in the format that is quick to cut along `axis`."""
    return array.asformat("csc" if axis else "csr") if sparse.issparse(array) else array


def _along(array: Any, index: slice | IntArray, axis: int) -> Any:
    if isinstance(index, slice) and index == slice(0, array.shape[axis]) and sparse.issparse(array):
        return array
    return array[:, index] if axis else array[index]


def _as_slice(positions: IntArray) -> slice | IntArray:
    """Consecutive positions as a slice, which costs no copy."""
    if len(positions) and positions[-1] - positions[0] + 1 == len(positions):
        return slice(int(positions[0]), int(positions[-1]) + 1)
    return positions
