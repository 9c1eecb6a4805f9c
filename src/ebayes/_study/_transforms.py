"""What the normalisation steps and their plots read: values as logs, and the layers of two-colour arrays."""

from dataclasses import replace
from typing import Any

import numpy as np

from ebayes import _store
from ebayes._messages import listed, warn
from ebayes._study._blocks import expression_of
from ebayes._study._build import _check_weights, _extremes
from ebayes._study._request import Weights
from ebayes._study._source import Source
from ebayes._study._study import Values
from ebayes._typing import BoolArray, FloatArray
from ebayes.stats._expression import Block, Expression, Total

_LOG_NAMES = {2.0: "log2", np.e: "ln", 10.0: "log10"}


def without_empty_samples(values: Values) -> tuple[Values, BoolArray]:
    """The values of the samples that have any other than 0, and which of the genes in use have none."""
    genes_seen, samples_seen = values.raw.map_genes(_nonzero)
    if not samples_seen.all() and values.scale.name != "as_is":
        names = values.source.obs.index[values.samples[~samples_seen]]
        warn(f"These samples have no counts or values at all, and are left out: {listed(names, 20)}.")
        values = replace(values, raw=replace(values.raw, samples=values.samples[samples_seen]))
    return values, ~genes_seen


def _nonzero(block: Block) -> tuple[BoolArray, Total]:
    seen: Any = (block.values > 0) | (block.values < 0)
    return seen.any(axis=0), Total(seen.any(axis=1))


def as_logs(values: Values, purpose: str) -> tuple[Expression, str]:
    """The values as logs, and the name of their scale. Logs stay in their own base; linear values become log2."""
    scale = values.scale
    if scale.name == "counts":
        msg = (
            f"{purpose} needs logs, but these values are counts. Make a layer with `eb.pp.log_cpm`, and pass it as "
            f'`layer`. If they are intensities, pass `input_scale="linear"`.'
        )
        raise ValueError(msg)
    if scale.name == "linear":
        lowest = values.raw.map_genes(lambda block: np.fmin.reduce(block.values))
        if n_genes := np.count_nonzero(lowest + scale.pseudocount <= 0):
            msg = (
                f"{purpose} needs logs, but {n_genes:,} genes have zeros or negative values. Pass a `pseudocount` "
                f"above {abs(np.nanmin(lowest)):.4g}, or set them to NaN if they were not measured."
            )
            raise ValueError(msg)
    if scale.name == "linear" or scale.base not in _LOG_NAMES:
        return values.expression, "log2"
    return values.raw, "as_is" if scale.name == "as_is" else _LOG_NAMES[scale.base]


def read_layer(source: Source, layer: str | None, argument: str) -> FloatArray:
    """A whole layer as float64, which may be the user's own array: do not write to it."""
    matrix, adata = source.matrix(layer, argument), source.adata
    if type(matrix.data) is np.ndarray:
        values = np.asarray(matrix.data, dtype=float)
    else:
        values = expression_of({"values": matrix}, np.arange(adata.n_obs), np.arange(adata.n_vars)).to_array()
    if np.isinf(values).any():
        spots = listed(source.var.index[np.isinf(values).any(axis=0)])
        msg = f"`{argument}={layer!r}` is infinite for {spots}. Correct those values, or set them to NaN."
        raise ValueError(msg)
    return values


def read_channel(source: Source, layer: str | None, argument: str) -> FloatArray:
    """The intensities of one channel."""
    values = read_layer(source, layer, argument)
    # One array nearly always settles it.
    if not any(np.any(part > 30) for part in (values[:1], values)):
        highest = np.fmax.reduce(values, axis=None, initial=-np.inf)
        msg = f"`{argument}={layer!r}` must hold intensities, but its largest value is {highest:.4g}. Undo any logs."
        raise ValueError(msg)
    return values


def recorded_facts(source: Source, layer: str | None, values: FloatArray) -> dict[str, Any]:
    """What the step that wrote these values noted of them; nothing if they are the user's."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    record = _store.recorded_scale(source.adata, layer, np.arange(len(low)), low, high)
    return {} if record is None else record.facts


def with_weights(expression: Expression, source: Source, weights: Weights | None, used: BoolArray) -> Expression:
    """The expression with the user's weights, checked. A missing weight counts as 0."""
    for_samples, for_values = source.weights(weights, used)
    if for_samples is not None:
        _check_weights(for_samples[used])
        return Expression.of(expression, for_samples[used])
    if for_values is None:
        return expression
    _check_weights(expression_of({"values": for_values}, expression.samples, expression.genes).map_genes(_extremes))
    return replace(expression, matrices={**expression.matrices, "weights": for_values})
