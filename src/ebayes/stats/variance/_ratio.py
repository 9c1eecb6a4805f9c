"""The test and interval for a ratio of two spreads, whose square is close to an F variable under equality."""

from dataclasses import dataclass

import numpy as np

from ebayes._typing import FloatArray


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

    @property
    def se(self) -> FloatArray:
        """The standard error of the log ratio."""
        return np.sqrt((1 / self.df_case + 1 / self.df_reference) / 2)

    def widened(self, error: FloatArray | float) -> "SpreadRatio":
        """With an independent error of this standard deviation added to the log ratio."""
        share = 1 / (1 + (error / self.se) ** 2)
        return SpreadRatio(self.df_case * share, self.df_reference * share, self.df_shape)

    def z(self, log_ratio: FloatArray) -> FloatArray:
        """The normal score of an observed log ratio, if the true one is 0."""
        skew, scale = self._corrections()
        t = (np.sign(log_ratio) * np.sqrt(self._deviance(log_ratio)[0]) + skew) / scale
        return np.sign(t) * np.sqrt(self.df_shape * np.log1p(t * t / self.df_shape))

    def quantile(self, z: float) -> FloatArray:
        """The log ratio that has this normal score."""
        skew, scale = self._corrections()
        root = np.sign(z) * np.sqrt(self.df_shape * np.expm1(z * z / self.df_shape)) * scale - skew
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
