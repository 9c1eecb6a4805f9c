"""The published families (Kendziorski et al. 2003), each given by the density of one block of samples."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from ebayes._typing import FloatArray
from ebayes.stats.patterns._order import BlockMeans, InverseGammaMeans, NormalMeans


@dataclass(frozen=True)
class BlockSums:
    """All that a :class:`Family` sees of blocks of intensities `x`, with `y = ln x`. Arrays are blocks x genes.

    Examples
    --------
    >>> BlockSums(n=np.array([[3.0]]), mean=np.array([[5.0]]), squares=np.array([[0.4]])).pooled_variance()
    0.2
    """

    #: The number of values. It is blocks x 1 if none is missing.
    n: FloatArray
    #: The mean of `y`, and the sum of squares of `y` about it.
    mean: FloatArray
    squares: FloatArray
    #: The sum of `x`, for a family that `uses_total`.
    total: FloatArray = np.nan  # type: ignore[assignment]
    #: Each gene's shrunken variance of `y` within conditions, for a family that `uses_gene_variance`.
    gene_variance: FloatArray = np.nan  # type: ignore[assignment]

    def pooled_variance(self) -> float:
        """The variance of `y` within blocks, over all genes; without replicates, that between a gene's blocks."""
        if self.squares.any():
            return float(self.squares.mean() / np.maximum(self.n - 1, 0).mean())
        return float(self.mean.var(axis=0, ddof=1).mean())


@dataclass(frozen=True)
class Family:
    """A model for the samples that share a mean, with that mean integrated out. Pass it as `method`.

    Parameters
    ----------
    name
        What to call it in results.
    log_density
        ``log_density(blocks, **parameters)``: from :class:`BlockSums` to the log density, blocks x genes.
    start
        Each parameter's name and start value, or a function that gives them from the conditions' :class:`BlockSums`.
    positive
        The parameters that must stay above 0.
    block_means
        ``block_means(blocks, **parameters)``: the posterior of the blocks' means, as :class:`NormalMeans` or
        :class:`InverseGammaMeans`. Ordered patterns need it. Without it, means are shrunk only by pooling conditions.
    uses_total, uses_gene_variance
        Whether those fields of :class:`BlockSums` are needed.

    Examples
    --------
    Exponential intensities, whose rate has an exponential prior:

    >>> from scipy.special import gammaln
    >>> def log_density(blocks, nu):
    ...     return np.log(nu) + gammaln(blocks.n + 1) - (blocks.n + 1) * np.log(nu + blocks.total)
    >>> Family("exponential", log_density, start={"nu": 100.0}, positive=["nu"]).name
    'exponential'
    """

    name: str
    log_density: Callable[..., FloatArray]
    start: Mapping[str, float] | Callable[[BlockSums], Mapping[str, float]]
    positive: Collection[str] = ()
    block_means: Callable[..., BlockMeans] | None = None
    uses_total: bool = True
    uses_gene_variance: bool = False


def _gamma_gamma(blocks: BlockSums, alpha: float, alpha0: float, nu: float) -> FloatArray:
    shape = blocks.n * alpha + alpha0
    constant = (
        alpha0 * np.log(nu) + special.gammaln(shape) - blocks.n * special.gammaln(alpha) - special.gammaln(alpha0)
    )
    return constant + (alpha - 1) * blocks.n * blocks.mean - shape * np.log(nu + blocks.total)


def _gamma_gamma_means(blocks: BlockSums, alpha: float, alpha0: float, nu: float) -> InverseGammaMeans:
    return InverseGammaMeans(blocks.n * alpha + alpha0, alpha * (nu + blocks.total))


def gamma_shape(variance_of_log: float) -> float:
    """By moments: the log of a Gamma variable has a variance of about 1 / shape + 1 / (2 shape^2)."""
    return (1 + np.sqrt(1 + 2 * variance_of_log)) / (2 * variance_of_log)


def _gamma_gamma_start(conditions: BlockSums) -> dict[str, float]:
    normal = _lognormal_start(conditions)
    alpha, alpha0 = gamma_shape(normal["sigma2"]), gamma_shape(normal["tau2"])
    return {"alpha": alpha, "alpha0": alpha0, "nu": np.exp(normal["mu0"] + special.digamma(alpha0)) / alpha}


def _lognormal(blocks: BlockSums, mu0: float, sigma2: float | FloatArray, tau2: float) -> FloatArray:
    v = sigma2 + blocks.n * tau2
    constant = blocks.n * np.log(2 * np.pi) + (blocks.n - 1) * np.log(sigma2) + np.log(v)
    return -(constant + blocks.squares / sigma2 + (blocks.mean - mu0) ** 2 * (blocks.n / v)) / 2


def _lognormal_means(blocks: BlockSums, mu0: float, sigma2: float | FloatArray, tau2: float) -> NormalMeans:
    v = sigma2 + blocks.n * tau2
    return NormalMeans((sigma2 * mu0 + blocks.n * tau2 * blocks.mean) / v, np.sqrt(sigma2 * tau2 / v))


def _lognormal_start(conditions: BlockSums) -> dict[str, float]:
    sigma2 = conditions.pooled_variance()
    tau2 = max(conditions.mean.mean(axis=0).var(), sigma2 / 10)
    return {"mu0": conditions.mean.mean(), "sigma2": sigma2, "tau2": tau2}


def _own_variance(blocks: BlockSums, mu0: float, tau2: float) -> FloatArray:
    return _lognormal(blocks, mu0, blocks.gene_variance, tau2)


def _own_variance_means(blocks: BlockSums, mu0: float, tau2: float) -> NormalMeans:
    return _lognormal_means(blocks, mu0, blocks.gene_variance, tau2)


def _own_variance_start(conditions: BlockSums) -> dict[str, float]:
    return {name: value for name, value in _lognormal_start(conditions).items() if name != "sigma2"}


FAMILIES = {
    "GG": Family("GG", _gamma_gamma, _gamma_gamma_start, ("alpha", "alpha0", "nu"), _gamma_gamma_means),
    "LNN": Family("LNN", _lognormal, _lognormal_start, ("sigma2", "tau2"), _lognormal_means, uses_total=False),
    "LNNMV": Family(
        "LNNMV",
        _own_variance,
        _own_variance_start,
        ("tau2",),
        _own_variance_means,
        uses_total=False,
        uses_gene_variance=True,
    ),
}
