"""The marginal likelihood of a mixture over gene clusters and patterns, and the climb to its maximum."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, count
from typing import TypeAlias

import numpy as np

from ebayes._messages import progress
from ebayes._typing import FloatArray, IntArray
from ebayes.stats.patterns._evidence import Densities, Evidence, Parameters
from ebayes.stats.patterns._partitions import PatternSet
from ebayes.stats.patterns._proportions import TOLERANCE, Proportions, fit_proportions

#: Patterns x genes evaluated at once: small enough to stay in the processor's cache.
_CHUNK = 2**16
#: Densities further below a gene's best are raised to this, which keeps every ratio and its square finite.
_LOG_FLOOR = -230.0
_DIFFERENCE = 1e-4

#: From some genes' new log densities and their present densities (clusters x patterns x genes) to the logs to keep.
Adjustment: TypeAlias = Callable[[FloatArray, FloatArray], FloatArray]


class Likelihood:
    """The densities of all genes at one set of parameters: the only array of clusters x patterns x genes."""

    def __init__(self, evidence: Evidence, patterns: PatternSet, n_clusters: int, given: IntArray | None) -> None:
        self.evidence, self.patterns, self.given = evidence, patterns, given
        n_genes = len(evidence.level)
        #: Relative to each gene's largest, whose log is `log_scale`.
        self.density = np.empty((n_clusters, len(patterns), n_genes))
        self.log_scale = np.empty(n_genes)
        #: The null pattern's log density without the floor, by which the strongest genes are still ranked.
        self.log_null = np.empty((n_clusters, n_genes))
        width = max(_CHUNK // len(patterns), 256)
        self._slices = [slice(start, start + width) for start in range(0, n_genes, width)]
        self._kept: list[Densities] = []

    def keep_parts(self) -> None:
        """Prepare each part's densities once, for a fit that returns to them."""
        self._kept = self._kept or [self.evidence.densities(self.patterns, genes) for genes in self._slices]

    def switch_to(self, evidence: Evidence) -> None:
        """Read other evidence of the same genes from now on."""
        self.evidence, self._kept = evidence, []

    def parts(self) -> Iterator[tuple[slice, Densities]]:
        """The genes, a few at a time."""
        if self._kept:
            yield from zip(self._slices, self._kept, strict=True)
        else:
            for genes in progress(self._slices, len(self._slices), "Patterns"):
                yield genes, self.evidence.densities(self.patterns, genes)

    def evaluate(self, parameters: Sequence[Parameters], adjust: Adjustment | None = None) -> bool:
        """Fill in the densities, after any adjustment of their logs. False if any is not a number."""
        for genes, part in self.parts():
            with np.errstate(all="ignore"):
                log_density = np.array([part.log_density(of_cluster) for of_cluster in parameters])
            if adjust is not None:
                log_density = adjust(log_density, self.density[:, :, genes])
            if self.given is not None:
                own = self.given[genes] == np.arange(len(parameters))[:, None]
                log_density = np.where(own[:, None], log_density, -np.inf)
            self.log_scale[genes] = peak = log_density.max(axis=(0, 1))
            if not np.isfinite(peak).all():
                return False
            log_density -= peak
            self.log_null[:, genes] = log_density[:, self.patterns.null]
            np.exp(np.maximum(log_density, _LOG_FLOOR, out=log_density), out=self.density[:, :, genes])
        return True

    def marginal(self, table: FloatArray) -> FloatArray:
        """Each gene's density under the mixture, relative to `log_scale`."""
        return table.ravel() @ self.density.reshape(table.size, -1)

    def log_likelihood(self, table: FloatArray) -> float:
        """The log-likelihood at the given proportions."""
        return float(np.sum(self.log_scale + np.log(self.marginal(table))))


@dataclass(frozen=True)
class Maximum:
    """Where the climb ended. The likelihood's densities belong to these parameters."""

    parameters: list[Parameters]
    table: FloatArray
    #: The log-likelihood and log prior at the start and after each iteration.
    trace: FloatArray
    n_iter: int
    converged: bool


def maximise(
    likelihood: Likelihood, starts: Sequence[Parameters], *, free: bool, independent: bool, max_iter: int
) -> Maximum:
    """The one loop for all families: quasi-Newton steps in the parameters, with the best proportions at each.

    The gradient is that of EM's expected log-likelihood, whose curvature also sets the first steps. BFGS updates then
    correct that curvature for the information that the unknown patterns take away.
    """
    evidence, (n_clusters, n_patterns, n_genes) = likelihood.evidence, likelihood.density.shape

    def parameters_at(position: FloatArray) -> list[Parameters]:
        return [evidence.moved(start, step) for start, step in zip(starts, position, strict=True)]

    def profile(parameters: Sequence[Parameters], table: FloatArray) -> tuple[float, Proportions]:
        if not likelihood.evaluate(parameters):
            return -np.inf, Proportions(table, 0.0, converged=False)
        n_blocks, regularised = likelihood.patterns.n_blocks, evidence.regularised
        best = fit_proportions(likelihood.density, table, n_blocks, regularised=regularised, independent=independent)
        return likelihood.log_likelihood(best.table) + best.log_prior, best

    if free := free and len(starts[0]) > 0:
        likelihood.keep_parts()
    table = np.full((n_clusters, n_patterns), 0.5 / n_clusters / (n_patterns - 1))
    table[:, likelihood.patterns.null] = 0.5 / n_clusters
    objective, best = profile(starts, table)
    if not np.isfinite(objective):
        msg = f"The density of {evidence.name!r} is not finite at its start values, {dict(starts[0])}. Choose others."
        raise ValueError(msg)
    if not free:
        climb = np.array([objective]) if best.trace is None else best.trace - best.trace[-1] + objective
        return Maximum(list(starts), best.table, climb, len(climb) - 1, best.converged)

    position, trace = np.zeros((n_clusters, len(starts[0]))), [objective]
    step = gradient = np.ones(position.size)
    for iteration in progress(range(max_iter + 1), max_iter + 1, "Iterations, until converged"):
        # The curvature at a distant start says little about that near the maximum.
        restart = iteration < 5 and np.abs(step).max() > 0.2
        previous = gradient
        gradient, curvature = _derivatives(likelihood, starts, position, best.table, second=restart)
        if restart:
            inverse = _positive_inverse(curvature, n_genes)
        elif (bend := step @ (previous - gradient)) > 0:
            mix = np.eye(position.size) - np.outer(step, previous - gradient) / bend
            inverse = mix @ inverse @ mix.T + np.outer(step, step) / bend
        step = inverse @ gradient
        promised = step @ gradient / n_genes
        if (converged := bool(promised < TOLERANCE)) or iteration == max_iter:
            break
        step /= max(np.abs(step).max(), 1)
        for halvings in count():
            objective, trial = profile(parameters_at(position + step.reshape(position.shape)), best.table)
            if objective >= trace[-1] or halvings == (2 if promised < 1e4 * TOLERANCE else 30):
                break
            step /= 2
        if objective < trace[-1]:
            # No step gains anything, which near the maximum means that rounding error is all that is left.
            converged = bool(promised < 1e4 * TOLERANCE)
            likelihood.evaluate(parameters_at(position))
            break
        position, best = position + step.reshape(position.shape), trial
        trace.append(objective)
    converged = converged and best.converged
    return Maximum(parameters_at(position), best.table, np.array(trace), len(trace) - 1, converged)


def _derivatives(
    likelihood: Likelihood, starts: Sequence[Parameters], position: FloatArray, table: FloatArray, *, second: bool
) -> tuple[FloatArray, FloatArray]:
    """The gradient of the expected log-likelihood and, if `second`, its curvature. Clusters do not interact in it."""
    n_clusters, size = position.shape
    gradient, curvature = np.zeros((n_clusters, size)), np.zeros((n_clusters, size, n_clusters, size))
    marginal = likelihood.marginal(table)
    for genes, part in likelihood.parts():
        for k, start in enumerate(starts):
            expected = part.expected(likelihood.density[k, :, genes] * table[k, :, None] / marginal[genes])
            slope, bend = _differences(
                lambda x, f=expected, start=start: f(likelihood.evidence.moved(start, x)),  # type: ignore[misc]
                position[k],
                second=second,
            )
            gradient[k] += slope
            curvature[k, :, k] -= bend
    return gradient.ravel(), curvature.reshape(position.size, -1)


def _differences(f: Callable[[FloatArray], float], x: FloatArray, *, second: bool) -> tuple[FloatArray, FloatArray]:
    """Central differences, so that a family needs no derivatives of its own."""
    steps = _DIFFERENCE * np.eye(len(x))
    up, down = (np.array([f(x + sign * step) for step in steps]) for sign in (1, -1))
    hessian = np.zeros((len(x), len(x)))
    if second:
        centre = f(x)
        np.fill_diagonal(hessian, up + down - 2 * centre)
        for i, j in combinations(range(len(x)), 2):
            hessian[i, j] = hessian[j, i] = f(x + steps[i] + steps[j]) - up[i] - up[j] + centre
    return (up - down) / (2 * _DIFFERENCE), hessian / _DIFFERENCE**2


def _positive_inverse(curvature: FloatArray, n_genes: int) -> FloatArray:
    values, vectors = np.linalg.eigh(curvature)
    return vectors / np.maximum(np.abs(values), 1e-5 * n_genes) @ vectors.T
