"""The correlation between samples of one block: REML for each gene, then a consensus (Smyth, Michaud and Scott 2005).

With Z the block indicators and k the largest block, a gene's weighted values have a covariance proportional to
(I - ZZ'/k) + ratio ZZ'/k, where ratio = (1 + (k - 1) rho) / (1 - rho). At the REML estimate the second term takes
the share of the residual sum of squares that it is expected to take. The gap between the two shares, as logits, is
linear in ln(ratio) for a balanced design and nearly so for others, so a few secant steps close it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ebayes._typing import BoolArray, FloatArray, IntArray
from ebayes.stats._expression import Block, Expression
from ebayes.stats._multiple import trimmed_mean
from ebayes.stats.linear._design import indicators, outside
from ebayes.stats.linear._model import Clusters, LinearModel, check_samples, linear_model
from ebayes.stats.linear._solver import Solution, inverse_root, multiply, solve

#: From theta = rho / (1 - rho) for some genes, their observed and expected shares, both before the factor ratio / k.
_Shares: TypeAlias = Callable[[FloatArray, IntArray], tuple[FloatArray, FloatArray]]

_TRIM = 0.15
_TOLERANCE = 1e-8
#: Bisection alone reaches the tolerance in about half as many steps.
_MAX_STEPS = 60
#: The most numbers in one working array.
_WORKING_SIZE = 2**20


@dataclass(frozen=True)
class ConsensusCorrelation:
    """The correlation between samples of one block."""

    #: The trimmed mean over genes, on the scale of Fisher's z. 0 if no gene can estimate a correlation.
    consensus: float
    #: Each gene's REML estimate; NaN where its observed samples cannot give one.
    correlation: FloatArray = field(repr=False)


def consensus_correlation(
    values: ArrayLike | Expression, design: ArrayLike, blocks: ArrayLike, *, weights: ArrayLike | None = None
) -> ConsensusCorrelation:
    """Estimate one correlation between the samples of a block, for :func:`linear_model` to use for every gene.

    Each gene's correlation is estimated by REML, between `0.01 - 1 / (k - 1)` and 0.99 for blocks of up to k samples.
    The consensus is their mean on the scale of Fisher's z, without the top and bottom 15%. It is biased towards zero
    with few blocks. This is limma's `duplicateCorrelation`, with each gene's estimate run to convergence.

    Parameters
    ----------
    values
        Samples x genes, on a log scale. NaN is missing.
    design
        Samples x columns: the fixed effects, without the blocks.
    blocks
        Each sample's block, such as its donor.
    weights
        Precision weights for each sample, or for each value.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> donors = np.repeat(np.arange(20), 3)
    >>> values = rng.normal(size=(20, 500))[donors] + rng.normal(size=(60, 500))
    >>> round(consensus_correlation(values, np.ones((60, 1)), donors).consensus, 1)
    0.5
    """
    expression, model = Expression.of(values, weights), linear_model(design)
    codes = np.unique(np.asarray(blocks), return_inverse=True)[1]
    check_samples(expression.n_samples, design=model.basis, blocks=codes)
    if np.bincount(codes).max() == 1:
        return ConsensusCorrelation(0.0, np.full(expression.n_genes, np.nan))
    correlation = expression.map_genes(partial(_block_correlations, model=model, clusters=Clusters(codes, None)))
    estimated = correlation[~np.isnan(correlation)]
    consensus = np.tanh(trimmed_mean(np.arctanh(estimated), _TRIM)) if len(estimated) else 0.0
    return ConsensusCorrelation(float(consensus), correlation)


def _block_correlations(block: Block, *, model: LinearModel, clusters: Clusters) -> FloatArray:
    block, sizes = block.for_variance(), np.bincount(clusters.codes)
    solution = solve(model, block)
    n_genes, width = len(solution.df), model.basis.shape[1] + 1
    # The rotation costs samples x blocks², which very many blocks do not repay.
    if solution.weights.shape[1] == 1 and len(sizes) ** 2 <= 10 * width * n_genes:
        return _reml(*_shares_by_spectrum(solution, clusters), int(sizes.max()))
    weights, root = (np.broadcast_to(a, (*a.shape[:-1], n_genes)) for a in (solution.weights, solution.root))
    solution = replace(solution, weights=weights, root=root)
    step = max(1, _WORKING_SIZE // (width * max(len(sizes), width * min(len(sizes), int(sizes.max())))))
    parts = (slice(start, start + step) for start in range(0, n_genes, step))
    return np.concatenate([_reml(*_shares_by_gene(solution, clusters, part), int(sizes.max())) for part in parts])


def _identified(
    model: LinearModel, df: FloatArray, sizes: FloatArray, trace: FloatArray, trace_of_square: FloatArray
) -> BoolArray:
    """Whether there is enough replication, and the eigenvalues of ZZ' in the residual space are not all alike."""
    n_blocks, n_values = np.count_nonzero(sizes, axis=0), sizes.sum(axis=0)
    replicated = (n_values > model.basis.shape[1] + 2) & (n_blocks > 1) & (n_blocks < n_values - 1)
    return replicated & (df * trace_of_square - trace**2 > 1e-9 * np.sum(sizes**2, axis=0) * df)


def _shares_by_spectrum(solution: Solution, clusters: Clusters) -> tuple[_Shares, BoolArray]:
    """Where genes share their weights, one rotation makes every gene's residuals independent, whatever rho is."""
    root_weights, df = np.sqrt(solution.weights), solution.df[0]
    members = indicators(clusters.codes) * (root_weights > 0)
    fitted = root_weights * solution.model.basis @ solution.root[:, :, 0].T
    directions, singular, _ = np.linalg.svd(outside(fitted, members), full_matrices=False)
    directions, eigenvalues = directions[:, singular > 1e-6], singular[singular > 1e-6] ** 2
    identified = _identified(solution.model, df, members.sum(axis=0), eigenvalues.sum(), eigenvalues @ eigenvalues)

    # Equal eigenvalues are pooled: a balanced design has only one or two.
    levels = indicators(np.cumsum(np.diff(eigenvalues, prepend=np.inf) < -1e-11))
    counts = levels.sum(axis=0)
    eigenvalues = (eigenvalues @ levels / counts)[:, None]
    between = levels.T @ ((directions * root_weights).T @ solution.residuals) ** 2
    within = np.maximum(solution.sum_squares - between.sum(axis=0), 0)

    def shares(theta: FloatArray, genes: IntArray) -> tuple[FloatArray, FloatArray]:
        precision = 1 / (1 + theta * eigenvalues)
        squares, share = between[:, genes] * precision, eigenvalues * precision
        return np.einsum("ig,ig->g", squares, share) / (within[genes] + squares.sum(axis=0)), counts @ share / df

    return shares, identified & (solution.sum_squares > 0)


def _shares_by_gene(solution: Solution, clusters: Clusters, part: slice) -> tuple[_Shares, BoolArray]:
    """With its own weights, a gene enters only through the block sums of its residuals and of its design."""
    weights, df, sum_squares = solution.weights[:, part], solution.df[part], solution.sum_squares[part]
    root_weights, members = np.sqrt(weights), clusters.members
    sizes = members @ (weights > 0).astype(float)
    basis = solution.model.basis
    # In each gene's own orthonormal basis, so that the design's Gram matrix is the identity whatever its rank.
    sums = np.empty((len(df), basis.shape[1] + 1, len(sizes)))
    for i, column in enumerate(basis.T):
        sums[:, i] = (clusters.members_times(column) @ root_weights).T
    sums[:, :-1] = np.ascontiguousarray(solution.root[:, :, part].transpose(2, 0, 1)) @ sums[:, :-1]
    sums[:, -1] = (members @ (root_weights * solution.residuals[:, part])).T
    size, count, products = _products_by_size(sums, sizes)

    explained = np.einsum("ciig->cg", products[:, :-1, :-1])
    trace = np.sum(count * size - explained, axis=0)
    trace_of_square = np.sum(size * (count * size - 2 * explained), axis=0)
    trace_of_square += np.sum(products[:, :-1, :-1].sum(axis=0) ** 2, axis=(0, 1))
    identity = np.eye(basis.shape[1])[:, :, None]

    def shares(theta: FloatArray, genes: IntArray) -> tuple[FloatArray, FloatArray]:
        own = products if len(genes) == len(df) else products.take(genes, axis=3)
        precision = 1 / (1 + theta * size[:, genes])
        removed = np.einsum("cijg,cg->ijg", own, theta * precision)
        between = np.einsum("cijg,cg->ijg", own, precision**2)
        root, _ = inverse_root(identity - removed[:-1, :-1], np.ones(len(genes)))
        effects = multiply(root, removed[:-1, -1])
        to_residuals = np.vstack([multiply(root.transpose(1, 0, 2), effects), np.ones(len(genes))])
        total = sum_squares[genes] - removed[-1, -1] - np.einsum("ig,ig->g", effects, effects)
        observed = np.einsum("ig,ig->g", to_residuals, np.einsum("ijg,jg->ig", between, to_residuals))
        fitted = np.einsum("ijg,ijg->g", np.einsum("kig,kjg->ijg", root, root), between[:-1, :-1])
        return observed / total, (np.sum(count[:, genes] * size[:, genes] * precision, axis=0) - fitted) / df[genes]

    return shares, _identified(solution.model, df, sizes, trace, trace_of_square) & (sum_squares > 0)


def _products_by_size(sums: FloatArray, sizes: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Pool the blocks of one observed size, which rho treats alike: that size, their number and their cross-products.

    `sums` is genes x columns x blocks. The results have classes of blocks on the first axis and genes on the last.
    """
    distinct = np.flatnonzero(np.bincount(sizes.astype(np.intp).ravel()))
    if len(distinct) >= len(sizes):
        by_block = np.ascontiguousarray(sums.T)
        return sizes, np.ones(sizes.shape), by_block[:, :, None] * by_block[:, None]
    products = np.empty((len(distinct), sums.shape[1], sums.shape[1], len(sums)))
    count = np.empty((len(distinct), len(sums)))
    for i, size in enumerate(distinct):
        chosen = sizes == size
        products[i], count[i] = ((sums * chosen.T[:, None]) @ sums.transpose(0, 2, 1)).T, chosen.sum(axis=0)
    return np.broadcast_to(distinct[:, None], count.shape), count, products


def _reml(shares: _Shares, identified: BoolArray, largest: int) -> FloatArray:
    """Each identified gene's correlation."""

    def gap(log_ratio: FloatArray, genes: IntArray) -> FloatArray:
        both = np.exp(log_ratio) / largest * np.array(shares(np.expm1(log_ratio) / largest, genes))
        observed, expected = np.clip(both, 1e-14, 1 - 1e-14)
        return np.log(observed * (1 - expected) / (expected * (1 - observed)))

    limits = np.array([0.01 - 1 / (largest - 1), 0.99])
    lowest, highest = np.log1p(largest * limits / (1 - limits))
    # Only blocks of over 100 have a lower limit above zero; a correlation of zero must stay possible for them too.
    theta = np.expm1(_descending_root(gap, identified, min(lowest, 0), highest)) / largest
    return theta / (1 + theta)


def _descending_root(
    gap: Callable[[FloatArray, IntArray], FloatArray], wanted: BoolArray, lowest: float, highest: float
) -> FloatArray:
    """Where each wanted gene's `gap` falls through zero, or the limit that it runs into. Secant steps in a bracket."""
    roots, genes = np.full(len(wanted), np.nan), np.flatnonzero(wanted)
    x: FloatArray = np.zeros(len(genes))
    below, above = np.full(len(genes), -np.inf), np.full(len(genes), np.inf)
    # An imagined earlier point gives the first step the slope of a balanced design, -1.
    last_x, last_value = x - 1, None
    for _ in range(_MAX_STEPS):
        if not len(genes):
            break
        value = gap(x, genes)
        slope = -1.0 if last_value is None else (value - last_value) / (x - last_x)
        below, above = np.where(value >= 0, x, below), np.where(value <= 0, x, above)
        # Where the gap is flat or rising, the secant says nothing about the distance: stride on.
        step = np.where(slope < 0, value / np.maximum(-slope, 1e-12), 2 * np.sign(value) * np.abs(x - last_x))
        new = np.clip(x + np.clip(step, -3, 3), lowest, highest)
        escaped = (new != x) & ((new <= below) | (new >= above))
        new[escaped] = (below[escaped] + above[escaped]) / 2
        roots[genes], moving = new, np.abs(new - x) > _TOLERANCE
        genes, x, last_x, last_value, below, above = (a[moving] for a in (genes, new, x, value, below, above))
    return roots
