"""The published factor model: EM on standardised residuals (Friguet, Kloareg and Causeur 2009).

A gene's loadings are a linear function of its own residuals, so a fit is held as samples x factors numbers, and one
pass advances the fits for all numbers of factors together.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from ebayes._typing import BoolArray, FloatArray
from ebayes.stats._expression import Block, Expression, Total
from ebayes.stats.factors import _choice
from ebayes.stats.factors._design import SplitDesign
from ebayes.stats.factors._factors import Factors, leading_axes, no_factors, rotated
from ebayes.stats.linear._model import LinearModel
from ebayes.stats.linear._solver import Solution, solve

#: EM stops when the mean squared change of the specific variances is this small. It is part of the published method.
_TOLERANCE = 1e-3
_MAX_ROUNDS = 100
_MIN_PSI = 1e-10


@dataclass(frozen=True)
class _Fit:
    #: Samples x factors: the loadings are this times the standardised residuals.
    readout: FloatArray
    #: Factors x factors: the second moment of the factors given the data.
    moment: FloatArray
    #: Samples x factors, once the E step has run.
    scores: FloatArray

    def loadings(self, residuals: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Factors x genes, and each gene's specific variance."""
        loadings = self.readout.T @ residuals
        return loadings, np.maximum(1 - np.einsum("fg,fg->g", self.moment @ loadings, loadings), _MIN_PSI)


def famt_factors(expression: Expression, design: SplitDesign, n_factors: int | None, max_factors: int) -> Factors:
    """Fit the factors from the ordinary test, adjust and test, and fit them again from that test."""
    model, n_samples = design.model(design.tested), expression.n_samples
    ordinary = expression.map_genes(partial(_ordinary_test, model=model, design=design))
    varies, null, sd = ordinary["varies"], ordinary["null"], ordinary["sd"]
    standardise = partial(_standardised_block, model=model, tested=design.tested)
    residuals, n_varying, criterion = expression.then(standardise, null), int(varies.sum()), np.empty(0)

    if n_factors is None:
        most = _choice.most_factors(max_factors, n_varying, design.df - 1)
        fits = _fit(residuals, null, ordinary["gram"], list(range(1, most + 1)), n_varying)
        criterion = _criterion(residuals, null, fits)
        n_factors = _choice.last_worthwhile_step(criterion[: design.df // 3 + 1])
        fits = fits[n_factors - 1 :]
    else:
        fits = _fit(residuals, null, ordinary["gram"], [n_factors] if n_factors else [], n_varying)
    if n_factors == 0:
        return replace(no_factors(n_samples, expression.n_genes), criterion=criterion)

    null, gram = expression.map_genes(partial(_adjusted_test, model=model, design=design, fit=fits[0]), null)
    residuals = expression.then(standardise, null)
    (fit,) = _fit(residuals, null, gram, [n_factors], n_varying)
    loadings, psi = residuals.map_genes(lambda block: tuple(part.T for part in fit.loadings(block.values)))
    loadings[~varies], psi[~varies] = np.nan, np.nan
    return replace(rotated(fit.scores, loadings, loadings * sd[:, None], psi), criterion=criterion)


def _ordinary_test(block: Block, *, model: LinearModel, design: SplitDesign) -> dict[str, FloatArray | Total]:
    if block.weights is not None or np.isnan(block.values).any():
        msg = (
            "`method='famt'` is the published method, which takes neither missing values nor weights. "
            "Use the default method, which takes both."
        )
        raise ValueError(msg)
    solution = solve(model, block)
    null = _not_significant(solution, design)
    residuals, sd = _standardised(solution, null, design.tested)
    return {"varies": solution.sum_squares > 0, "null": null, "sd": sd, "gram": Total(residuals @ residuals.T)}


def _adjusted_test(
    block: Block, null: BoolArray, *, model: LinearModel, design: SplitDesign, fit: _Fit
) -> tuple[BoolArray, Total]:
    solution = solve(model, block)
    residuals, sd = _standardised(solution, null, design.tested)
    adjusted = block.values - fit.scores @ (fit.readout.T @ residuals * sd)
    null = _not_significant(solve(model, Block(adjusted)), design)
    residuals, _ = _standardised(solution, null, design.tested)
    return null, Total(residuals @ residuals.T)


def _not_significant(solution: Solution, design: SplitDesign) -> BoolArray:
    """The genes that the ordinary F test leaves above the level. With nothing to test, all that vary."""
    if not (n_tested := design.tested.shape[1]):
        return solution.sum_squares > 0
    critical = special.fdtri(n_tested, design.df, 1 - _choice.LEVEL)
    return (np.mean(solution.estimate**2, axis=0) < critical * solution.variance) & (solution.sum_squares > 0)


def _standardised(solution: Solution, null: BoolArray, tested: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Residuals with mean 0 and variance 1, and their standard deviation. Null genes keep their tested part."""
    residuals = tested @ (solution.estimate * null)
    residuals += solution.residuals
    residuals -= residuals.mean(axis=0)
    sd = np.sqrt(np.einsum("sg,sg->g", residuals, residuals) / (len(residuals) - 1))
    residuals *= 1 / np.where(solution.sum_squares > 0, sd, np.inf)
    return residuals, sd


def _standardised_block(block: Block, null: BoolArray, *, model: LinearModel, tested: FloatArray) -> Block:
    return Block(_standardised(solve(model, block), null, tested)[0])


def _fit(residuals: Expression, null: BoolArray, gram: FloatArray, sizes: list[int], n_varying: int) -> list[_Fit]:
    """EM from the principal components, for each number of factors in `sizes`."""
    if not sizes:
        return []
    n = len(gram)
    axes = leading_axes(gram, max(sizes))
    running: dict[int, tuple[_Fit, _Fit | None]] = {
        q: (_Fit(axes[:, :q] / np.sqrt(n - 1), np.eye(q), axes[:, :q]), None) for q in sizes
    }
    finished = {}
    for _ in range(_MAX_ROUNDS):
        sums = residuals.map_genes(partial(_expectation_sums, fits=dict(running)), null)
        for q, (weighted, information, change) in sums.items():
            covariance = np.linalg.inv(np.eye(q) + information)
            scores = weighted @ covariance
            finished[q] = replace(running.pop(q)[0], scores=scores)
            if change > _TOLERANCE * n_varying:
                moment = covariance + scores.T @ scores / n
                running[q] = _Fit(scores @ np.linalg.inv(n * moment), moment, scores), finished[q]
        if not running:
            break
    return [finished[q] for q in sizes]


def _expectation_sums(
    block: Block, null: BoolArray, *, fits: dict[int, tuple[_Fit, _Fit | None]]
) -> dict[int, tuple[Total, Total, Total]]:
    """For each fit, the two sums over null genes of the E step, and how far the last M step moved psi."""
    sums = {}
    for q, (fit, previous) in fits.items():
        loadings, psi = fit.loadings(block.values)
        change = np.inf if previous is None else np.sum((psi - previous.loadings(block.values)[1]) ** 2)
        weighted = (loadings * (null / psi)).T
        sums[q] = Total(block.values @ weighted), Total(loadings @ weighted), Total(change)
    return sums


def _criterion(residuals: Expression, null: BoolArray, fits: list[_Fit]) -> FloatArray:
    """The variance inflation that the correlations between null genes cause, with no factor and after each fit."""
    if not fits or np.count_nonzero(null) < 2:
        return np.empty(0)
    candidates = residuals.take(null)
    psi = candidates.map_genes(lambda block: fits[-1].loadings(block.values)[1])
    values = candidates.take(_choice.evenly_by_rank(psi, _choice.CRITERION_GENES)).to_array()
    unit, inflation = values / np.sqrt(len(values) - 1), []
    for loadings in [values[:0], *(fit.loadings(values)[0] for fit in fits)]:
        scale = 1 / np.sqrt(np.maximum(1 - np.sum(loadings**2, axis=0), _MIN_PSI))
        left, right = (np.vstack([unit, sign * loadings]) * scale for sign in (1, -1))
        inflation.append(_choice.mean_inflation(left.T, right.T))
    return (candidates.n_genes - 1) * np.array(inflation)
