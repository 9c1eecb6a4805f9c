"""The one way in to both factor models."""

from dataclasses import replace
from numbers import Integral
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from ebayes._messages import check_choice
from ebayes.stats._expression import Expression
from ebayes.stats.factors._design import SplitDesign, split_design
from ebayes.stats.factors._factors import Factors
from ebayes.stats.factors._famt import famt_factors
from ebayes.stats.factors._residual import residual_factors
from ebayes.stats.linear._design import outside
from ebayes.stats.linear._model import linear_model
from ebayes.stats.prior._squeeze import MIN_GENES

FactorMethod: TypeAlias = Literal["moderated", "famt"]

#: Both models hold a few samples x samples matrices, of 0.8 GB each at this size.
MAX_SAMPLES = 10_000
MAX_FACTORS = 100


def estimate_factors(
    values: ArrayLike | Expression,
    design: ArrayLike,
    tested: ArrayLike | None = None,
    *,
    n_factors: int | None = None,
    max_factors: int = 8,
    method: FactorMethod = "moderated",
    blocks: ArrayLike | None = None,
    correlation: float = 0.0,
    absorb: ArrayLike | None = None,
) -> Factors:
    """Estimate the hidden factors Z in `y = X beta + Z b + e`, where each gene has its own beta and b.

    Parameters
    ----------
    values
        Samples x genes, on a log scale. The default method takes NaN and weights.
    design
        Samples x columns: the known effects.
    tested
        Columns x contrasts: the effects that will be tested. The factors may be correlated with these.
    n_factors, max_factors
        The number of factors, or the most to consider when choosing it.
    method
        `"moderated"` takes the principal axes of the residuals, and finds their part along the tested effects by a
        robust regression across genes. `"famt"` is the model of Friguet, Kloareg and Causeur (2009).
    blocks, correlation, absorb
        As in :func:`linear_model`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> batch = rng.normal(size=20)
    >>> values = np.outer(batch, rng.normal(size=300)) + rng.normal(size=(20, 300))
    >>> factors = estimate_factors(values, np.c_[np.ones(20), np.arange(20) % 2], [0, 1])
    >>> factors.n_factors, bool(abs(np.corrcoef(factors.scores[:, 0], batch)[0, 1]) > 0.99)
    (1, True)
    """
    check_choice("method", method, get_args(FactorMethod))
    expression = Expression.of(values)
    check_factor_counts(n_factors, max_factors, expression.n_samples)
    model = linear_model(design, joint=tested, blocks=blocks, correlation=correlation)
    split = split_design(model, None if absorb is None else np.asarray(absorb))
    _check_room(expression, split, n_factors or 0)
    if method == "famt" and blocks is not None:
        msg = "`method='famt'` is the published method, which takes no blocks. Use the default method."
        raise ValueError(msg)
    estimate = famt_factors if method == "famt" else residual_factors
    factors = estimate(expression, split, n_factors, max_factors)
    scores = outside(split.nuisance, factors.scores)
    along, length = (np.linalg.norm(part, axis=0) for part in (split.tested.T @ scores, scores))
    return replace(factors, tested_correlation=along / np.where(length > 0, length, 1))


def check_factor_counts(n_factors: int | None, max_factors: int, n_samples: int) -> None:
    """Refuse a number of factors that is none, and a study past the size limit."""
    for name, count in {"n_factors": 0 if n_factors is None else n_factors, "max_factors": max_factors}.items():
        if isinstance(count, bool) or not isinstance(count, Integral):
            msg = f"`{name}` must be a whole number, but is {count!r}. Leave it out to have the number chosen."
            raise TypeError(msg)
        if not 0 <= int(count) <= MAX_FACTORS:
            msg = f"`{name}` must lie between 0 and {MAX_FACTORS}, but is {count}."
            raise ValueError(msg)
    if n_samples > MAX_SAMPLES:
        msg = (
            f"Hidden factors are estimated for up to {MAX_SAMPLES:,} samples, but there are {n_samples:,}. "
            "Aggregate cells with `pp.pseudobulk`, or analyse parts with `split_by` or `mask_obs`."
        )
        raise ValueError(msg)


def _check_room(expression: Expression, design: SplitDesign, n_factors: int) -> None:
    if expression.n_samples != len(design.tested):
        msg = f"The values have {expression.n_samples} samples (rows), but the design has {len(design.tested)}."
    elif n_factors >= design.df:
        msg = (
            f"The design leaves {design.df} residual degrees of freedom, too few for {n_factors} factors. "
            f"Ask for {max(design.df - 1, 0)} factors at most, drop a covariate or add samples."
        )
    elif n_factors and expression.n_genes < (needed := max(MIN_GENES, 3 * n_factors)):
        msg = (
            f"{n_factors} factors cannot be told from the noise of {expression.n_genes} genes: at least {needed} are "
            "needed. Use more genes, or leave `n_factors` out."
        )
    else:
        return
    raise ValueError(msg)
