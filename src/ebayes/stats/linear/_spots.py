"""Duplicate spots of a gene on one array, as correlated observations of it (Smyth, Michaud and Scott 2005)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ebayes._typing import FloatArray, IntArray
from ebayes.stats._expression import Axis, Block, Expression, TaskFor

#: Every gene is padded to the largest number of spots, so one much-printed control would inflate them all.
MAX_SPOTS = 32
_VALUES_IN_BLOCK = 2**19


@dataclass(frozen=True)
class StackedSpots:
    """Spots regrouped so that each gene has one column, with a row for each of its spots on each array."""

    #: (Arrays x spots of a gene) x genes, NaN where a gene has fewer spots. Genes are in order of their first spot.
    expression: Expression = field(repr=False)
    #: The array of each row. It picks the rows of the design, and is the `blocks` of the model.
    arrays: IntArray = field(repr=False)
    #: The column of each of the original spots.
    gene_of_spot: IntArray = field(repr=False)


def stack_spots(values: ArrayLike | Expression, genes: ArrayLike, *, weights: ArrayLike | None = None) -> StackedSpots:
    """Regroup arrays x spots for a fit in which each array is a block of a gene's spots.

    Parameters
    ----------
    values
        Arrays x spots, on a log scale.
    genes
        The gene of each spot. A gene may have from 1 to 32 spots, anywhere on the array.
    weights
        Precision weights for each array, or for each value.

    Examples
    --------
    >>> stacked = stack_spots([[1.0, 5.0, 2.0], [3.0, 6.0, 4.0]], ["a", "b", "a"])
    >>> stacked.expression.to_array().T.tolist(), stacked.arrays.tolist()
    ([[1.0, 2.0, 3.0, 4.0], [5.0, nan, 6.0, nan]], [0, 0, 1, 1])
    """
    source, labels = Expression.of(values, weights), np.asarray(genes)
    if labels.shape != (source.n_genes,):
        msg = f"The values have {source.n_genes} spots (columns), but `genes` has shape {labels.shape}."
        raise ValueError(msg)
    _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    codes = np.argsort(np.argsort(first))[codes]
    n_spots = np.bincount(codes)
    if (most := n_spots.max()) > MAX_SPOTS:
        name = labels[codes == n_spots.argmax()][0]
        msg = f"{str(name)!r} has {most} spots, and the limit is {MAX_SPOTS}. Leave out control and empty spots."
        raise ValueError(msg)
    spots = np.full((len(n_spots), most), -1)
    spots[np.arange(most) < n_spots[:, None]] = np.argsort(codes, kind="stable")
    arrays = np.repeat(np.arange(source.n_samples), most)
    stacked = Expression(
        {"source": source, "spots": spots}, np.arange(len(arrays)), np.arange(len(spots)), _map_stacked
    )
    return StackedSpots(stacked, arrays, codes)


def _map_stacked(
    matrices: Mapping[str, Any], samples: IntArray, genes: IntArray, axis: Axis, task_for: TaskFor
) -> Iterator[Any]:
    """Read the spots of a few genes at a time, wherever they lie."""
    if axis != "genes":
        msg = "Stacked spots can only be read by gene. Normalise the arrays before stacking their spots."
        raise ValueError(msg)
    step = max(1, _VALUES_IN_BLOCK // len(samples))
    for start in range(0, len(genes), step):
        part = slice(start, start + step)
        spots = matrices["spots"][genes[part]]
        wanted = np.unique(spots[spots >= 0])
        read = matrices["source"].take(wanted).map_genes(_by_spot)
        stacked = {name: array[wanted.searchsorted(spots)] for name, array in read.items()}
        stacked["values"][spots < 0] = np.nan
        yield task_for(part)({name: array.T.reshape(-1, len(spots))[samples] for name, array in stacked.items()})


def _by_spot(block: Block) -> dict[str, FloatArray]:
    arrays = {"values": block.values, "weights": block.weights}
    return {name: np.broadcast_to(array, block.values.shape).T for name, array in arrays.items() if array is not None}
