"""The three classes, and the rule that puts a gene in one."""

import numpy as np
from numpy.typing import ArrayLike

from ebayes._messages import check_fraction
from ebayes._typing import IntArray

CLASSES = ("higher", "equal", "lower")
HIGHER, EQUAL, LOWER = range(3)
UNTESTED = -1


def assign_variance_classes(posterior: ArrayLike, threshold: float | None = None) -> IntArray:
    """Each gene's class: 0 for a higher variance in the cases, 1 for equal, 2 for lower, and -1 if it was not tested.

    Parameters
    ----------
    posterior
        Genes x the three classes.
    threshold
        Choose higher or lower only where its probability exceeds this. By default, the most probable class.

    Examples
    --------
    >>> assign_variance_classes([[0.6, 0.4, 0.0], [0.0, 0.05, 0.95]], threshold=0.9).tolist()
    [1, 2]
    """
    higher, equal, lower = np.asarray(posterior, dtype=float).T
    if threshold is not None:
        check_fraction("threshold", threshold)
    changed = np.maximum(higher, lower) > (equal if threshold is None else threshold)
    classes = np.where(changed, np.where(higher > lower, HIGHER, LOWER), EQUAL)
    return np.where(np.isnan(equal), UNTESTED, classes).astype(np.int8)
