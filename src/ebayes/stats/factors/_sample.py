"""The genes from which the scores of a very large study are estimated."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ebayes._typing import FloatArray, IntArray
from ebayes.stats._expression import Axis, Block, Expression, TaskFor
from ebayes.stats.factors._choice import evenly_by_rank
from ebayes.stats.linear._fit import fit_linear
from ebayes.stats.linear._model import LinearModel

#: More genes than this add nothing to the precision of the scores, and more values take too much memory.
_MAX_GENES, _MAX_VALUES = 30_000, 30_000_000
#: Past this many samples, each block's samples x samples sum is so large that blocks must be few and run one by one.
_MANY_SAMPLES = 3000
_BLOCK_VALUES = 2**22


def enough_genes(expression: Expression, model: LinearModel) -> Expression:
    """All genes, or a sample of very many. A small sample is kept in memory, which spares a large file five passes."""
    genes, enough = expression, min(_MAX_GENES, _MAX_VALUES // expression.n_samples)
    if expression.n_genes > enough:
        variance = fit_linear(expression, model).variance
        varying = np.flatnonzero(variance > 0)
        genes = expression.take(varying[evenly_by_rank(variance[varying], enough)]) if len(varying) else expression
    if 8 * genes.n_genes > expression.n_genes and expression.n_samples <= _MANY_SAMPLES:
        return genes
    return Expression(genes.map_genes(_by_gene), np.arange(genes.n_samples), np.arange(genes.n_genes), _map_held)


def _by_gene(block: Block) -> dict[str, FloatArray]:
    values = block.for_variance().values
    weights = {} if block.weights is None else {"weights": np.broadcast_to(block.weights, values.shape).T}
    return {"values": values.T, **weights}


def _map_held(
    by_gene: Mapping[str, FloatArray], samples: IntArray, genes: IntArray, axis: Axis, task_for: TaskFor
) -> Iterator[Any]:
    """Run a task on blocks of genes that are held as genes x samples."""
    width = _BLOCK_VALUES // len(samples)
    for part in (slice(start, start + width) for start in range(0, len(genes), width)):
        yield task_for(part)({name: matrix[genes[part]].T for name, matrix in by_gene.items()})
