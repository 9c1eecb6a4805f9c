"""The proportions of a mixture whose components' densities are fixed.

`density` is components x genes, on any scale for each gene. Patterns overlap so much that plain EM takes thousands of
steps to move weight between them, and never brings a proportion to zero.
"""

from dataclasses import dataclass

import numpy as np

from ebayes._typing import FloatArray, IntArray
from ebayes.stats._mixture import fit_mixture

#: A fit has converged once the next step promises less log-likelihood than this for each gene.
TOLERANCE = 1e-13
#: Pseudo-counts of genes without and with a difference.
_NULL_PRIOR = np.array([10.0, 0.5])
_MAX_STEPS = 500
#: How many components may join Newton's method in one step.
_MAX_ENTRANTS = 256
_CHUNK = 2**20


@dataclass(frozen=True)
class Proportions:
    """Clusters x patterns, and the log of their prior."""

    table: FloatArray
    log_prior: float
    converged: bool
    #: The objective after each step, up to a constant, where EM found the table.
    trace: FloatArray | None = None


def fit_proportions(
    density: FloatArray, start: FloatArray, n_blocks: IntArray, *, regularised: bool, independent: bool
) -> Proportions:
    """Fit the table for densities of clusters x patterns x genes: free, or `independent`, a product of its margins."""
    if independent and len(density) > 1:
        return _product_of_margins(density, start, n_blocks, regularised=regularised)
    if regularised:
        return _posterior_mode(density, start, n_blocks)
    proportions, converged = maximum_likelihood(density.reshape(start.size, -1), start.ravel())
    return Proportions(proportions.reshape(start.shape), 0.0, converged)


def _product_of_margins(
    density: FloatArray, start: FloatArray, n_blocks: IntArray, *, regularised: bool
) -> Proportions:
    of_clusters, of_patterns = start.sum(axis=1), start.sum(axis=0, keepdims=True)
    for _ in range(_MAX_STEPS):
        pooled = np.tensordot(of_clusters, density, 1)[None]
        fit = fit_proportions(pooled, of_patterns, n_blocks, regularised=regularised, independent=False)
        of_patterns, previous = fit.table, of_clusters
        of_clusters, _ = maximum_likelihood(of_patterns[0] @ density, of_clusters)
        if settled := bool(np.abs(of_clusters - previous).max() < 1e-8):
            break
    return Proportions(of_clusters[:, None] * of_patterns, fit.log_prior, settled and fit.converged)


def maximum_likelihood(density: FloatArray, start: FloatArray) -> tuple[FloatArray, bool]:
    """Newton's method with the proportions kept non-negative, and whether it converged.

    With the number of genes as the multiplier of their sum, the proportions need no other constraint. Few of thousands
    of patterns stay above zero, so steps are taken in a working set, and all others move together as one component.
    """
    proportions, n_genes = start.copy(), density.shape[1]
    working = proportions > 0
    if np.count_nonzero(working) > _MAX_ENTRANTS and working.all():
        for _ in range(20):
            proportions *= density @ (1 / (proportions @ density)) / n_genes
        working = proportions >= np.sort(proportions)[-_MAX_ENTRANTS]
    marginal = proportions @ density
    for _ in range(_MAX_STEPS):
        pull = density @ (1 / marginal) / n_genes
        if np.any(pull[proportions > 0] > 2):
            # Newton's method can only double a proportion that is far too small. An EM step gets it there at once.
            proportions *= pull
            marginal = proportions @ density
            pull = density @ (1 / marginal) / n_genes
        working &= proportions > 0
        entrants = np.argsort(np.where(working, 0, -pull))[:_MAX_ENTRANTS]
        working[entrants[pull[entrants] > 1]] = True

        step = _newton_step(density, marginal, proportions, pull - 1, working)
        promised = step @ (pull - 1)
        change = step @ density / marginal
        # No gene may lose more than nine tenths of its density, beyond which the quadratic model means nothing.
        length = 0.9 / max(-change.min(), 0.9)
        while promised > TOLERANCE and np.log1p(length * change).mean() < length * (step.sum() + 1e-4 * promised):
            length /= 2
            if length < 1e-10:
                return proportions, False
        proportions = np.maximum(proportions + length * step, 0)
        marginal *= (1 + length * change) / proportions.sum()
        proportions /= proportions.sum()
        # Convergence is quadratic, so a full step that promised this little leaves less than the tolerance.
        if promised < 100 * TOLERANCE:
            return proportions, True
    return proportions, False


def _newton_step(
    density: FloatArray, marginal: FloatArray, proportions: FloatArray, gradient: FloatArray, working: FloatArray
) -> FloatArray:
    rest = np.where(working, 0, proportions)
    current, slope = proportions[working], gradient[working]
    if lumped := bool(rest.any()):
        current, slope = np.append(current, 1), np.append(slope, rest @ gradient)
    information, width = np.zeros((len(current), len(current))), _CHUNK // len(current) + 1
    for start in range(0, len(marginal), width):
        genes = slice(start, start + width)
        scores = density[working, genes]
        if lumped:
            scores = np.vstack([scores, rest @ density[:, genes]])
        scores /= marginal[genes]
        information += scores @ scores.T / len(marginal)

    unit = np.sqrt(np.diag(information)) + 1e-100
    information = information / unit / unit[:, None] + 1e-10 * np.eye(len(unit))
    # A component that no gene needs has no curvature, and goes to zero with any slope this steep.
    slope = np.maximum(slope / unit, -1e3)
    move = _bounded_newton(information, slope, current * unit) / unit
    move = np.maximum(move, -current)
    step = rest * move[-1]
    step[working] = move[: np.count_nonzero(working)]
    return step


def _bounded_newton(information: FloatArray, slope: FloatArray, room: FloatArray) -> FloatArray:
    """The step that maximises the quadratic model, with no component falling by more than its `room`."""
    step = np.linalg.solve(information, slope)
    if np.all(step >= -room):
        return step
    from scipy.linalg import solve_triangular
    from scipy.optimize import nnls

    root = np.linalg.cholesky(information)
    target = root.T @ room + solve_triangular(root, slope, lower=True)
    reached = nnls(root.T, target, maxiter=30 * len(room))[0]
    return np.where(reached > 0, reached - room, -room * (1 + 1e-12))


def _posterior_mode(density: FloatArray, start: FloatArray, n_blocks: IntArray) -> Proportions:
    """The share of genes that differ, and apart from it a Dirichlet prior on how they share out the patterns.

    Left free, each of hundreds of proportions would adopt the one null gene that happens to look like its pattern.
    The prior weighs each number of blocks alike, and adds nothing to the number of genes that differ.
    """
    (n_clusters, n_patterns, n_genes), null = density.shape, n_blocks.argmin()
    counts = (n_blocks > 1) / np.bincount(n_blocks)[n_blocks]
    counts *= 4 * np.sqrt(n_patterns - 1) / counts.sum()
    log_null = np.log(density[:, null])
    differing = np.empty((n_clusters, n_genes))

    def as_shares(roots: FloatArray) -> FloatArray:
        squares = (roots.reshape(start.shape) ** 2 + 1e-100) * (n_blocks > 1)
        return squares / squares.sum(axis=1, keepdims=True)

    def log_prior(shares: FloatArray) -> float:
        return float(np.sum(np.log(shares[:, n_blocks > 1]) @ counts[n_blocks > 1]))

    def log_density(roots: FloatArray) -> FloatArray:
        shares = as_shares(roots)
        np.matmul(shares[:, None], density, out=differing[:, None])
        return np.vstack([log_null, np.log(differing)]) + log_prior(shares) / n_genes

    def maximise(roots: FloatArray, posterior: FloatArray) -> FloatArray:
        genes = as_shares(roots) * (density @ (posterior[n_clusters:] / differing)[..., None])[..., 0] + counts
        return np.sqrt(genes / genes.sum(axis=1, keepdims=True)).ravel()

    pseudo_counts = np.repeat(_NULL_PRIOR, n_clusters)
    halves = np.concatenate([start[:, null], start @ (n_blocks > 1)])
    roots = np.sqrt(as_shares(np.sqrt(start))).ravel()
    fit = fit_mixture(log_density, maximise, roots, halves, pseudo_counts=pseudo_counts, tol=1e-7, max_iter=2000)
    shares = as_shares(fit.parameters)
    table = shares * fit.proportions[n_clusters:, None]
    table[:, null] = fit.proportions[:n_clusters]
    return Proportions(table, log_prior(shares) + pseudo_counts @ np.log(fit.proportions), fit.converged, fit.trace)
