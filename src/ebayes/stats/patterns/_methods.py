"""Patterns from arrays: a published family on log intensities, or the default family on a linear fit."""

from __future__ import annotations

import inspect
import math

import numpy as np
from numpy.typing import ArrayLike

from ebayes._messages import check_choice
from ebayes.stats._expression import Expression
from ebayes.stats.linear._fit import LinearFit
from ebayes.stats.patterns._blocks import BlockEvidence, condition_sums
from ebayes.stats.patterns._evidence import Evidence
from ebayes.stats.patterns._families import FAMILIES, Family
from ebayes.stats.patterns._fit import (
    Clustering,
    PatternFit,
    PatternModel,
    apply_model,
    check_enough_genes,
    fit_evidence,
)
from ebayes.stats.patterns._moderated import ModeratedEvidence
from ebayes.stats.patterns._partitions import PatternSet
from ebayes.stats.prior import Estimator


def fit_patterns(
    values: ArrayLike | Expression,
    conditions: ArrayLike,
    family: str | Family,
    patterns: PatternSet | PatternModel,
    *,
    log_base: float = math.e,
    clustering: Clustering | None = None,
    max_iter: int = 200,
) -> PatternFit:
    """Posteriors over patterns under a published family, or your own.

    Parameters
    ----------
    values
        Samples x genes of log intensities. NaN is missing.
    conditions
        Each sample's condition, from 0.
    family
        ``"GG"``, ``"LNN"``, ``"LNNMV"`` or a :class:`Family`.
    patterns
        The patterns to fit, or a model to apply without fitting.
    log_base
        The base of the logs. The parameters, means and variances of the result are always in natural logs.
    clustering
        Gene clusters; one by default.
    max_iter
        The limit on iterations. Reaching it gives a `ConvergenceWarning`.

    Examples
    --------
    >>> from ebayes.stats import all_patterns
    >>> rng = np.random.default_rng(0)
    >>> values = rng.normal(7, 1, 500) + rng.normal(0, 0.2, (6, 500))
    >>> values[3:, :100] = rng.normal(7, 1, 100) + rng.normal(0, 0.2, (3, 100))
    >>> fit_patterns(values, [0, 0, 0, 1, 1, 1], "LNN", all_patterns(2)).model.proportions.round(1).tolist()
    [[0.8, 0.2]]
    """
    if not isinstance(family, Family):
        check_choice("family", family, FAMILIES)
        family = FAMILIES[family]
    expression, codes, size = Expression.of(values), np.asarray(conditions), _n_conditions(patterns)
    if codes.shape != (expression.n_samples,) or not np.array_equal(np.unique(codes), np.arange(size)):
        msg = f"`conditions` must number each of the {expression.n_samples} samples, using all of 0 to {size - 1}."
        raise ValueError(msg)
    sums = condition_sums(expression, codes.astype(int), to_ln=np.log(log_base), total=family.uses_total)
    if not isinstance(patterns, PatternModel):
        check_enough_genes(expression.n_genes)
    evidence = BlockEvidence.of(family, sums, patterns.shared if isinstance(patterns, PatternModel) else None)
    if isinstance(patterns, PatternModel) and patterns.family == family.name:
        _check_parameters(patterns, family)
    return _fit_or_apply(evidence, patterns, clustering or Clustering(), max_iter)


def fit_moderated_patterns(
    fit: LinearFit,
    sizes: ArrayLike,
    patterns: PatternSet | PatternModel,
    *,
    trend: bool = False,
    robust: bool | tuple[float, float] = False,
    estimator: Estimator = "auto",
    clustering: Clustering | None = None,
    max_iter: int = 200,
) -> PatternFit:
    """Posteriors over patterns with the variance integrated out, and proportions that correlated noise cannot inflate.

    Parameters
    ----------
    fit
        From :func:`fit_linear`, with the contrasts of :func:`pair_contrasts`.
    sizes
        The number of values in each condition, or genes x conditions if some are missing.
    patterns
        The patterns to fit, or a model to apply without fitting.
    trend
        Let the variance prior follow the mean.
    robust, estimator
        As in :func:`squeeze_variances`.
    clustering
        Gene clusters, each with its own variance prior and proportions; one by default.
    max_iter
        The limit on iterations. Reaching it gives a `ConvergenceWarning`.

    Examples
    --------
    >>> from ebayes import stats
    >>> values = np.random.default_rng(0).normal(size=(12, 500))
    >>> values[8:, :50] += 6
    >>> model = stats.linear_model(np.repeat(np.eye(3), 4, axis=0), stats.pair_contrasts(np.eye(3)))
    >>> fit = fit_moderated_patterns(stats.fit_linear(values, model), [4, 4, 4], stats.all_patterns(3))
    >>> fit.model.patterns.labels("ABC")[fit.posterior[0].argmax()]
    'A = B | C'
    """
    counts, size = np.atleast_2d(np.asarray(sizes, dtype=float)).T, _n_conditions(patterns)
    if len(counts) != size or fit.estimate.shape[1] != size * (size - 1) // 2:
        msg = (
            f"Patterns of {size} conditions need as many `sizes` and the contrasts of `pair_contrasts`, but there are "
            f"{len(counts)} sizes and {fit.estimate.shape[1]} contrasts."
        )
        raise ValueError(msg)
    if isinstance(patterns, PatternModel):
        evidence = ModeratedEvidence.under(fit, counts, patterns.shared, patterns.parameters[0])
    else:
        check_enough_genes(len(fit.mean))
        evidence = ModeratedEvidence.of(fit, counts, trend=trend, robust=robust, estimator=estimator)
    return _fit_or_apply(evidence, patterns, clustering or Clustering(), max_iter)


def _check_parameters(model: PatternModel, family: Family) -> None:
    for parameters in model.parameters:
        try:
            inspect.signature(family.log_density).bind(None, **parameters)
        except TypeError as error:
            msg = f"{list(parameters)} are not the parameters of {family.name!r}: {error}."
            raise ValueError(msg) from None
        if not all(parameters[name] > 0 for name in family.positive):
            msg = f"{list(family.positive)} of {family.name!r} must be positive, but the model has {dict(parameters)}."
            raise ValueError(msg)


def _n_conditions(patterns: PatternSet | PatternModel) -> int:
    return (patterns.patterns if isinstance(patterns, PatternModel) else patterns).n_conditions


def _fit_or_apply(
    evidence: Evidence, patterns: PatternSet | PatternModel, clustering: Clustering, max_iter: int
) -> PatternFit:
    if not isinstance(patterns, PatternModel):
        return fit_evidence(evidence, patterns, clustering, max_iter)
    if patterns.family != evidence.name:
        msg = f"The model is of the family {patterns.family!r}, not {evidence.name!r}. Pass that family as the method."
        raise ValueError(msg)
    return apply_model(evidence, patterns, clustering.given)
