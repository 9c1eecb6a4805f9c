"""The default factor model: principal axes of the full model's residuals, each with its part along the tested term.

The residuals hold no true effect, however many genes respond, so no effect can be mistaken for a factor there.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ebayes._typing import FloatArray
from ebayes.stats._expression import Block, Expression, Total
from ebayes.stats.factors import _choice
from ebayes.stats.factors._confounding import EffectsOnLoadings, regress_effects
from ebayes.stats.factors._design import SplitDesign
from ebayes.stats.factors._factors import Factors, leading_axes, no_factors, rotated
from ebayes.stats.factors._sample import enough_genes
from ebayes.stats.linear._design import orthonormal, outside
from ebayes.stats.linear._fit import LinearFit, fit_linear
from ebayes.stats.linear._model import LinearModel
from ebayes.stats.linear._solver import Solution, solve
from ebayes.stats.prior import squeeze_variances
from ebayes.stats.prior._squeeze import MIN_GENES

#: Here a factor is charged its degree of freedom in the test, so a smaller gain than the published 5% is worth having.
_STEP = 0.01
#: Without any factor, chance lowers the criterion by less than this share divided by the number of genes.
_CHANCE_STEP = 3


@dataclass(frozen=True)
class _Axes:
    """Samples x dimensions, of unit length and at right angles once weights and blocks are allowed for."""

    design: SplitDesign
    #: Samples x 1: the root of each sample's typical weight.
    root_weight: FloatArray
    tested: FloatArray
    residual: FloatArray

    def first(self, n_factors: int) -> _Axes:
        return replace(self, residual=self.residual[:, :n_factors])

    def moved(self, step: FloatArray) -> _Axes:
        """The residual axes plus `step`, at right angles again."""
        moved = self.residual + step
        whitened = self.design.correlated(moved * self.root_weight, -0.5)
        squares, turn = np.linalg.eigh(whitened.T @ whitened)
        return replace(self, residual=moved @ (turn / np.sqrt(squares)) @ turn.T)

    @cached_property
    def model(self) -> LinearModel:
        return self.design.model(self.tested, self.residual)


@dataclass(frozen=True)
class _Effects:
    """The fit of every gene on some axes, and the regression of its effects on its loadings."""

    fit: LinearFit
    #: None if nothing is tested, or too few genes can estimate both.
    regression: EffectsOnLoadings | None = None
    #: Genes x effects: the weights that average residuals into their covariance with unaffected genes' effects.
    pull: FloatArray | None = None


def residual_factors(expression: Expression, design: SplitDesign, n_factors: int | None, max_factors: int) -> Factors:
    """Estimate the scores from the informative genes, then every gene's loadings on them."""
    none, criteria = no_factors(expression.n_samples, expression.n_genes), {}
    most = _choice.most_factors(max_factors, expression.n_genes, design.df / 2) if n_factors is None else n_factors
    if most == 0:
        return none
    model = design.model(design.tested)
    genes = enough_genes(expression, model)
    sums = genes.map_genes(partial(_residual_sums, model=model, design=design))
    if n_factors is None and (most := _choice.most_factors(most, sums["n_genes"], most)) == 0:
        return none
    axes = _principal_axes(sums, design, most)
    effects = _effects(genes, axes)

    if n_factors is None:
        n_genes = sums["n_genes"] * expression.n_genes / genes.n_genes
        criteria["criterion"] = (n_genes - 1) * _criterion(genes, effects.fit, axes)
        step = max(_STEP, _CHANCE_STEP / n_genes)
        n_factors = _choice.last_worthwhile_step(criteria["criterion"][: design.df // 3 + 1], step)
        if effects.regression is not None:
            criteria["confounding"] = effects.regression.remaining_variance()
            n_factors = max(n_factors, effects.regression.n_confounded())
        if (kept := _identifiable(genes, axes, effects, n_factors)) is None:
            return replace(none, **criteria)
        axes, effects = kept
    return replace(_described(expression, design, _scores(genes, axes, effects)), **criteria)


def _identifiable(genes: Expression, axes: _Axes, effects: _Effects, n_factors: int) -> tuple[_Axes, _Effects] | None:
    """The first `n_factors` axes, without the weak ones whose part along the tested term cannot be found."""
    for count in range(n_factors, 0, -1):
        if count < axes.residual.shape[1]:
            axes = axes.first(count)
            effects = effects if effects.regression is None else _effects(genes, axes)
        if effects.regression is None or not effects.regression.swamped():
            return axes, effects
    return None


def _scores(genes: Expression, axes: _Axes, effects: _Effects) -> FloatArray:
    """The residual axes, each with its part along the tested term."""
    if effects.regression is None:
        return axes.residual
    # Little of a confounded factor is left in the residuals, so its axis is poorly known. The effects hold the rest of
    # it, and the residuals that go with them correct the axis.
    covariance = genes.map_genes(partial(_covariance_with_effects, model=axes.model), effects.pull)
    axes = axes.moved(covariance @ effects.regression.tilt().T)
    regression = _effects(genes, axes).regression or effects.regression
    return axes.residual + axes.tested @ regression.alpha().T


def _covariance_with_effects(block: Block, pull: FloatArray, *, model: LinearModel) -> Total:
    solution = solve(model, block.for_variance())
    observed = solution.weights > 0
    return Total((solution.residuals if observed.all() else np.where(observed, solution.residuals, 0)) @ pull)


def _unit_residuals(solution: Solution, design: SplitDesign) -> FloatArray:
    """Samples x genes: weighted residuals of length 1, with 0 where a value is missing or a gene does not vary."""
    residuals = design.correlated(solution.residuals * np.sqrt(solution.weights), -0.5)
    length = np.sqrt(np.einsum("sg,sg->g", residuals, residuals))
    residuals *= 1 / np.where(solution.sum_squares > 0, length, np.inf)
    return residuals


def _residual_sums(block: Block, *, model: LinearModel, design: SplitDesign) -> dict[str, Total]:
    """Sums over genes: of products of two samples' residuals, of how often both are observed, and of weights."""
    solution = solve(model, block.for_variance())
    varies, weights = solution.sum_squares > 0, solution.weights
    residuals, n_genes = _unit_residuals(solution, design), int(varies.sum())
    if weights.shape[1] == 1:
        weights, copies = weights[:, : int(n_genes > 0)], n_genes
    else:
        weights, copies = weights[:, varies], 1
        # A gene has as much say as it has degrees of freedom.
        residuals *= np.sqrt(np.maximum(solution.df, 0) / design.df)
    observed = (weights > 0).astype(float)
    return {
        "products": Total(residuals @ residuals.T),
        "overlap": Total(n_genes if observed.all() else copies * observed @ observed.T),
        "weight": Total(copies * (weights @ (observed.sum(axis=0) / weights.sum(axis=0)))),
        "n_observed": Total(copies * observed.sum(axis=1)),
        "n_genes": Total(n_genes),
    }


def _principal_axes(sums: dict[str, Any], design: SplitDesign, count: int) -> _Axes:
    """The leading axes of the samples' covariance, where each pair of samples uses the genes that both have."""
    typical_weight = np.where(sums["n_observed"] > 0, sums["weight"], 1) / np.maximum(sums["n_observed"], 1)
    root_weight = np.sqrt(typical_weight)[:, None]
    nuisance, tested = (design.correlated(part * root_weight, -0.5) for part in (design.nuisance, design.tested))
    nuisance = orthonormal(nuisance)
    tested = orthonormal(outside(nuisance, tested))
    full = np.hstack([nuisance, tested])
    # Pairs that share few genes are shrunk towards 0, or their noise would pass for a factor.
    covariance = sums["products"] / np.maximum(sums["overlap"], max(sums["n_genes"] / 10, 1))
    # The design's own directions go last even where the residuals have too few dimensions to fill `count`.
    residual = leading_axes(outside(full, outside(full, covariance).T) - full @ full.T, count)
    return _Axes(design, root_weight, *(design.correlated(part, 0.5) / root_weight for part in (tested, residual)))


def _effects(genes: Expression, axes: _Axes) -> _Effects:
    fit, n_tested = fit_linear(genes.then(Block.for_variance), axes.model), axes.tested.shape[1]
    usable = (fit.variance > 0) & ~np.isnan(fit.unscaled_se.T).any(axis=0)
    if not n_tested or np.count_nonzero(usable) < max(MIN_GENES, fit.estimate.shape[1]):
        return _Effects(fit)
    variance = squeeze_variances(fit.variance[usable], fit.df[usable]).variance
    # Weights and missing values make a gene's standard errors unequal. The largest keeps a poorly known loading from
    # becoming a point of high leverage, and the common factor restores a noise of 1.
    se = fit.unscaled_se.T.compress(usable, axis=1)
    largest = se.max(axis=0)
    scale = largest * np.sqrt(variance * np.mean((se / largest) ** 2))
    standardised = fit.estimate.T.compress(usable, axis=1) / scale
    regression = regress_effects(standardised[:n_tested], standardised[n_tested:])
    pull = np.zeros((len(usable), n_tested))
    pull[usable] = (standardised[:n_tested] * (regression.weights / regression.weights.sum() / scale)).T
    return _Effects(fit, regression, pull)


def _criterion(genes: Expression, fit: LinearFit, axes: _Axes) -> FloatArray:
    """The mean correlation between the outcomes of two genes' tests, after 0, 1, 2, ... factors."""
    candidates = np.flatnonzero(fit.variance > 0)
    if len(candidates) < 2:
        return np.empty(0)
    signal = np.nansum((fit.estimate / fit.unscaled_se)[candidates, axes.tested.shape[1] :] ** 2, axis=1)
    chosen = candidates[_choice.evenly_by_rank(signal / fit.variance[candidates], _choice.CRITERION_GENES)]
    models = [axes.first(q).model for q in range(axes.residual.shape[1] + 1)]

    def residuals_after_each(block: Block) -> tuple[FloatArray, ...]:
        solutions = (solve(model, block.for_variance()) for model in models)
        return tuple(_unit_residuals(solution, axes.design).T.astype(np.float32) for solution in solutions)

    return np.array([_choice.mean_inflation(unit, unit) for unit in genes.take(chosen).map_genes(residuals_after_each)])


def _described(expression: Expression, design: SplitDesign, scores: FloatArray) -> Factors:
    """Make the scores uncorrelated with variance 1, which changes no test, and find every gene's loadings."""
    left, _, right = np.linalg.svd(outside(design.nuisance, scores), full_matrices=False)
    scores = left @ right * np.sqrt(len(scores) - 1)
    task = partial(_loadings, model=design.model(design.tested, scores), n_tested=design.tested.shape[1])
    return rotated(scores, *expression.map_genes(task))


def _loadings(block: Block, *, model: LinearModel, n_tested: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Each gene's loadings, coefficients and specific variance."""
    solution = solve(model, block.for_variance())
    coefficients, n_samples = solution.estimate[n_tested:], len(block.values)
    total_weight = solution.weights.sum(axis=0) * (n_samples - 1) / n_samples
    specific = solution.variance * (solution.df + n_tested)
    total = np.sum(coefficients**2, axis=0) * total_weight + specific
    total[~(specific > 0)] = np.nan
    return (coefficients * np.sqrt(total_weight / total)).T, coefficients.T, specific / total
