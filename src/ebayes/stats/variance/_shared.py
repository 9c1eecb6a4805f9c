"""The test, at the level of samples, for a change in spread that most genes share."""

from dataclasses import dataclass

import numpy as np

from ebayes._typing import FloatArray
from ebayes.stats._tails import t_quantile, t_tail
from ebayes.stats.variance._deviations import Layout

#: A shared change smaller than this ratio is within what a minority of changed genes can cause.
SHARED_MARGIN = 1.1
#: The classes show a shared change below this p-value. It is strict because one mistake here calls every gene.
SHARED_LEVEL = 1e-3


@dataclass(frozen=True)
class SharedChange:
    """The change in spread that most genes share, judged against how much the samples of a group differ in noise."""

    #: The typical gene's log2 ratio of spread, with its standard error and 95% interval.
    log2_ratio: float
    se: float
    ci_low: float
    ci_high: float
    df: float
    #: For the hypothesis that the ratio lies within a margin of 1: 1.1-fold, or a little more with unequal groups.
    pval: float

    @property
    def significant(self) -> bool:
        """Whether the classes show it. If not, they are relative to the typical gene."""
        return self.pval < SHARED_LEVEL


def shared_change(
    log_ratio: FloatArray, model_error: FloatArray, log_sample_noise: FloatArray, layout: Layout
) -> SharedChange:
    """Welch's test of the typical genes' log ratio. Samples are the replicates: a noisy one moves every gene."""
    estimate = float(np.median(log_ratio))
    noise = [log_sample_noise[side][~np.isnan(log_sample_noise[side])] for side in layout.sides]
    n = np.array([len(side) for side in noise])
    variances = np.maximum([side.var(ddof=1) for side in noise], 1e-12) / n
    se, df = np.sqrt(variances.sum()), variances.sum() ** 2 / np.sum(variances**2 / (n - 1))
    # With heavy tails, a small group usually lacks the outliers that a large one has.
    margin = np.log(SHARED_MARGIN) + 0.5 * abs(1 / n[0] - 1 / n[1]) + np.median(model_error)
    pval = float(t_tail(np.array([abs(estimate) - margin, abs(estimate) + margin]) / se, df).sum())
    half_width = se * t_quantile(0.025, np.array([df]))[0]
    log2_ratio, se, half_width = (np.array([estimate, se, half_width]) / np.log(2)).tolist()
    return SharedChange(log2_ratio, se, log2_ratio - half_width, log2_ratio + half_width, float(df), min(pval, 1.0))
