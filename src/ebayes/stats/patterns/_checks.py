"""What a fitted model expects of the data, for plots that compare the two."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from ebayes._typing import FloatArray
from ebayes.stats._expression import Block
from ebayes.stats._tails import f_tail
from ebayes.stats.linear._model import linear_model
from ebayes.stats.linear._solver import solve
from ebayes.stats.patterns._evidence import Parameters
from ebayes.stats.patterns._families import FAMILIES, BlockSums, gamma_shape


def variance_prior(family: str, parameters: Parameters, shared: Mapping[str, FloatArray]) -> tuple[float, float]:
    """The scale and degrees of freedom of the prior for the variance of log values. One known variance has infinite."""
    if family == "GG":
        return float(special.polygamma(1, parameters["alpha"])), np.inf
    if family == "LNN":
        return parameters["sigma2"], np.inf
    prior = parameters if family == "moderated" else shared
    return float(prior["prior_variance"]), float(prior["prior_df"])


def sample_variance_cdf(variance: FloatArray, df: FloatArray, scale: float, prior_df: float) -> FloatArray:
    """The scaled F that sample variances follow under the prior, averaged over genes with degrees of freedom `df`."""
    distinct, counts = np.unique(df, return_counts=True)
    return 1 - np.average([f_tail(variance / scale, d, prior_df) for d in distinct], weights=counts, axis=0)


def marginal_density(
    family: str, parameters: Parameters, shared: Mapping[str, FloatArray], y: FloatArray
) -> FloatArray:
    """The density of one natural log intensity under a published family, which is the same in every pattern."""
    variance = np.ones((1, 1))
    if family == "LNNMV":
        scale, df = variance_prior(family, parameters, shared)
        variance = scale * df / special.chdtri(df, (np.arange(200)[:, None] + 0.5) / 200)
    one_value = BlockSums(np.ones((1, 1)), y[None], np.zeros((1, 1)), np.exp(y) if family == "GG" else y, variance)
    # The gamma family's density is that of the intensity, not of its log.
    return np.exp(FAMILIES[family].log_density(one_value, **parameters) + y * (family == "GG")).mean(axis=0)


def quantile_pairs(values: FloatArray, design: FloatArray, family: str) -> tuple[FloatArray, FloatArray]:
    """The expected and observed quantiles of some genes' residuals. For `GG` the values are natural logs.

    A family with a variance for each gene has each residual divided by the gene's own standard deviation. That bounds
    it, so it is turned into the normal score of its exact distribution.
    """
    solution = solve(linear_model(design), Block(values))
    left, df = (1 - solution.leverage()) * (solution.weights > 0), solution.df
    residuals = solution.residuals / np.sqrt(np.where(left > 1e-8, left, np.nan))
    own = (df > 1) & (solution.sum_squares > 0)
    if family not in ("GG", "LNN") and own.any():
        residuals, df = residuals[:, own], df[own]
        share = np.clip(residuals**2 / solution.sum_squares[own], 0, 1 - 1e-12)
        residuals = -np.sign(residuals) * special.ndtri(special.betainc((df - 1) / 2, 0.5, 1 - share) / 2)
    elif family != "GG":
        residuals = residuals / np.nanstd(residuals)
    observed = np.sort(residuals[~np.isnan(residuals)])
    probability = (np.arange(len(observed)) + 0.5) / len(observed)
    if family != "GG":
        return special.ndtri(probability), observed
    relative = np.exp(observed) / np.exp(observed).mean()
    shape = gamma_shape(observed.var())
    return special.gammaincinv(shape, probability) / shape, relative
