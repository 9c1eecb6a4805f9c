"""The test and interval for a ratio of two spreads, whose square is close to an F variable under equality."""

from dataclasses import dataclass, replace

import numpy as np

from ebayes._typing import BoolArray, FloatArray
from ebayes.stats.prior import squeeze_variances
from ebayes.stats.variance._spread import Spreads

_NORMAL_RELATIVE_VARIANCE = np.pi / 2 - 1


@dataclass(frozen=True)
class SpreadRatio:
    """The sampling distribution of the log of each gene's ratio of spreads, about its true value.

    Its normal score is the signed root of Bartlett's statistic, corrected for skew. Unlike the log ratio over its
    standard error, that allows for the long lower tail of a small group's spread.
    """

    df_case: FloatArray
    df_reference: FloatArray
    #: How well those two are known: the degrees of freedom of a t correction.
    df_shape: FloatArray
    #: The skewness that heavy tails add, towards a high spread of the smaller group. 0 for groups of one size.
    tail_skew: FloatArray

    @property
    def se(self) -> FloatArray:
        """The standard error of the log ratio."""
        return np.sqrt((1 / self.df_case + 1 / self.df_reference) / 2)

    def widened(self, error: FloatArray | float) -> "SpreadRatio":
        """With an independent error of this standard deviation added to the log ratio."""
        share = 1 / (1 + (error / self.se) ** 2)
        return replace(self, df_case=self.df_case * share, df_reference=self.df_reference * share)

    def z(self, log_ratio: FloatArray) -> FloatArray:
        """The normal score of an observed log ratio, if the true one is 0."""
        skew, scale = self._corrections()
        t = (np.sign(log_ratio) * np.sqrt(self._deviance(log_ratio)[0]) + skew) / scale
        bend = np.maximum(self.tail_skew * t / 3, 1e-300)
        t *= np.log1p(bend) / bend
        return np.sign(t) * np.sqrt(self.df_shape * np.log1p(t * t / self.df_shape))

    def quantile(self, z: float) -> FloatArray:
        """The log ratio that has this normal score."""
        skew, scale = self._corrections()
        t = np.sign(z) * np.sqrt(self.df_shape * np.expm1(z * z / self.df_shape))
        bend = np.maximum(self.tail_skew * t / 3, 1e-300)
        root = t * np.expm1(bend) / bend * scale - skew
        log_ratio = root * self.se
        # The deviance is convex, so Newton's method stays on its side of 0 and converges.
        for _ in range(20):
            deviance, slope = self._deviance(log_ratio)
            step = (deviance - root**2) / slope
            log_ratio -= step
            if not np.any(np.abs(step) > 1e-5):
                break
        return log_ratio

    def _deviance(self, log_ratio: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Bartlett's statistic, and its slope in the log ratio."""
        df = self.df_case + self.df_reference
        share = self.df_case / df
        growth = np.expm1(2 * np.minimum(log_ratio, 300))
        deviance = df * np.log1p(share * growth) - 2 * self.df_case * np.minimum(log_ratio, 300)
        return np.maximum(deviance, 0), 2 * self.df_case * (1 - share) * growth / (1 + share * growth)

    def _corrections(self) -> tuple[FloatArray, FloatArray]:
        # The expansions are in 1 / df, and are not taken below one degree of freedom.
        a, b = np.maximum(self.df_case, 1), np.maximum(self.df_reference, 1)
        skew = np.sqrt(2) / 3 * (b - a) / np.sqrt(a * b * (a + b))
        return skew, np.sqrt(1 + (1 / a + 1 / b - 1 / (a + b)) / 3 - skew**2)


def sampling_distribution(spreads: Spreads, tested: BoolArray) -> SpreadRatio:
    """For the tested genes. A spread from `n` deviations of relative variance `v` is worth `n / (2 v)` df."""
    df = spreads.n[tested].sum(axis=1) - 2
    relative_variance, df_shape = _moderate(spreads.relative_variance[tested], df, spreads.level[tested])
    df_case, df_reference = spreads.effective_n[tested].T / (2 * relative_variance)
    # Heavy tails raise the ratio and its standard error together, so half of the usual t correction holds the level.
    return SpreadRatio(df_case, df_reference, 2 * df_shape, _tail_skew(spreads, tested, relative_variance))


def _tail_skew(spreads: Spreads, tested: BoolArray, relative_variance: FloatArray) -> FloatArray:
    """The skewness of the log ratio beyond that of log F: with heavy tails, a few outliers inflate a small group.

    F takes the deviations' skewness to equal their coefficient of variation. A gene's own skewness is too noisy to
    stand alone, so it is averaged with that of all genes.
    """
    second, third = spreads.relative_variance[tested], spreads.third_moment[tested]
    skewness = (third / np.maximum(second, 0.1) ** 1.5 + third.mean() / max(second.mean(), 0.1) ** 1.5) / 2
    n_cases, n_reference = spreads.effective_n[tested].T
    imbalance = (n_reference - n_cases) / np.sqrt(n_cases * n_reference * (n_cases + n_reference))
    return np.maximum(skewness - np.sqrt(relative_variance), 0) * imbalance


def _moderate(relative_variance: FloatArray, df: FloatArray, level: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Shrink each gene's relative variance towards that of genes with a similar mean.

    The prior counts for at most twice the gene's own values: a few genes have far heavier tails than it allows.
    """
    prior = squeeze_variances(relative_variance, df, trend=level.mean(axis=1), estimator="moments")
    if prior.estimator == "none":
        return np.maximum(relative_variance, _NORMAL_RELATIVE_VARIANCE), df
    prior_df = np.minimum(prior.bulk_df, 2 * df)
    return (df * relative_variance + prior_df * prior.prior_variance) / (df + prior_df), df + prior_df
