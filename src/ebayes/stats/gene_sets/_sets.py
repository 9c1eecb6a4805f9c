"""What the gene-set tests take and return."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ebayes._typing import FloatArray, IntArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class SetTest:
    """A two-sided test of each gene set. It is NaN for a set that has no usable gene, or nothing to compare with."""

    #: The number of the set's genes that took part.
    n_genes: IntArray = field(repr=False)
    #: Positive if the set is up. It follows Student's t on `df` degrees of freedom, which may be infinite.
    t: FloatArray = field(repr=False)
    df: FloatArray = field(repr=False)
    pval: FloatArray = field(repr=False)


def as_signs(sets: Any, n_genes: int) -> csr_array:
    """A dense or sparse matrix of genes x sets as a sparse one of 1 for members, and -1 for those that go against."""
    from scipy.sparse import csr_array

    signs = csr_array(sets, dtype=float).sign()
    if signs.ndim != 2 or signs.shape[0] != n_genes:
        msg = f"`sets` must be a matrix of {n_genes} genes x sets, but has shape {signs.shape}."
        raise ValueError(msg)
    return signs
