"""What factors have to do with known properties of the samples or the genes."""

import numpy as np

from ebayes._typing import FloatArray
from ebayes.stats._tails import f_tail


def association(values: FloatArray, column: FloatArray, *, categories: bool) -> tuple[FloatArray, FloatArray]:
    """For each column of `values`, the share of variance that `column` explains, and the p-value of its F test.

    `column` holds numbers for a regression, or codes from 0 that are all in use for a one-way analysis of variance.
    """
    centred = values - values.mean(axis=0)
    if categories:
        sizes = np.bincount(column)
        explained, df = np.array([np.sum(np.bincount(column, one) ** 2 / sizes) for one in centred.T]), len(sizes) - 1
    else:
        x = column - column.mean()
        explained, df = (x @ centred) ** 2 / (x @ x), 1
    r_squared, df_residual = np.minimum(explained / np.sum(centred**2, axis=0), 1), len(values) - df - 1
    return r_squared, f_tail(r_squared / df / (np.maximum(1 - r_squared, 1e-16) / df_residual), df, df_residual)
