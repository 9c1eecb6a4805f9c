"""What the least-squares fits of all genes share: the design, the contrasts and the grouping of samples."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ebayes._typing import FloatArray, IntArray
from ebayes.stats.linear._design import column_space, indicators, orthonormal

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: From this many levels on, sweeping a factor out is quicker than solving for it.
_MIN_LEVELS_TO_ABSORB = 6


@dataclass(frozen=True)
class Clusters:
    """Groups of samples: correlated blocks, or (without a correlation) levels whose own means are swept out."""

    codes: IntArray
    correlation: float | None

    @cached_property
    def members(self) -> csr_array:
        """Clusters x samples: multiplying by it sums within clusters."""
        from scipy.sparse import csr_array

        return csr_array((np.ones(len(self.codes)), (self.codes, np.arange(len(self.codes)))))

    def members_times(self, column: FloatArray) -> csr_array:
        """Clusters x samples: multiplying by it sums within clusters, with the samples weighted by `column`."""
        weighted = copy(self.members)
        weighted.data = column[weighted.indices]
        return weighted


@dataclass(frozen=True)
class LinearModel:
    """A design and its contrasts in an orthonormal basis. Made by :func:`linear_model`."""

    #: Samples x dimensions that are solved for.
    basis: FloatArray = field(repr=False)
    #: Dimensions x contrasts, followed by independent contrasts that span the joint test.
    contrasts: FloatArray = field(repr=False)
    #: The number of degrees of freedom of the joint test; 0 without one.
    n_joint: int
    #: What adding 1 to all values adds to each contrast; None if the design holds no constant.
    shift: FloatArray | None = field(repr=False)
    clusters: Clusters | None = field(repr=False)

    @property
    def n_contrasts(self) -> int:
        """The number of contrasts that are tested one by one."""
        return self.contrasts.shape[1] - self.n_joint


def linear_model(
    design: ArrayLike,
    contrasts: ArrayLike | None = None,
    *,
    joint: ArrayLike | None = None,
    blocks: ArrayLike | None = None,
    correlation: float = 0.0,
    absorb: ArrayLike | None = None,
) -> LinearModel:
    """Prepare a design for :func:`fit_linear`.

    Parameters
    ----------
    design
        Samples x columns. Columns may be redundant.
    contrasts
        Columns x contrasts to estimate; none by default.
    joint
        Columns x contrasts to test together in an F test.
    blocks, correlation
        Each sample's block, and the correlation between samples of one block.
    absorb
        Each sample's level of a factor in the design that has many levels, such as the donor. It changes no result,
        and makes fits with weights or missing values much faster.

    Examples
    --------
    >>> linear_model([[1, 0], [1, 0], [1, 1], [1, 1]], [0, 1]).n_contrasts
    1
    """
    design = np.asarray(design, dtype=float)
    if design.ndim != 2 or not np.isfinite(design).all():
        msg = f"The design must be a matrix of samples x columns without missing values; its shape is {design.shape}."
        raise ValueError(msg)
    space = column_space(design)
    single, together = (_as_columns(matrix, design.shape[1]) for matrix in (contrasts, joint))
    if not space.estimable(np.hstack([single, together])).all():
        msg = "The design cannot estimate every contrast: some of its columns are confounded. Drop one of them."
        raise ValueError(msg)
    jointly = space.over_samples(together)
    jointly = orthonormal(jointly / np.linalg.norm(jointly, axis=0))
    over_samples = np.hstack([space.over_samples(single), jointly])
    size = np.abs(over_samples).sum(axis=0)

    shift = None
    if space.spans(np.ones(len(design))):
        shift = over_samples.sum(axis=0)
        shift[np.abs(shift) < 1e-9 * size] = 0

    basis, clusters = space.basis, None
    if blocks is not None and correlation != 0:
        clusters = _correlated_blocks(blocks, correlation)
    elif absorb is not None and (levels := indicators(np.asarray(absorb))).shape[1] >= _MIN_LEVELS_TO_ABSORB:
        within_levels = np.all(np.abs(levels.T @ over_samples) <= 1e-9 * size)
        if within_levels and space.spans(levels) and space.rank > levels.shape[1]:
            basis = orthonormal(basis - levels @ (levels.T @ basis / levels.sum(axis=0)[:, None]), scale=1e3)
            clusters = Clusters(levels.argmax(axis=1), None)
    return LinearModel(basis, basis.T @ over_samples, jointly.shape[1], shift, clusters)


def check_samples(n_samples: int, **per_sample: FloatArray) -> None:
    """Refuse arguments that do not have one row for each sample."""
    for name, array in per_sample.items():
        if len(array) != n_samples:
            msg = f"The values have {n_samples} samples (rows), but `{name}` has {len(array)}."
            raise ValueError(msg)


def _as_columns(contrasts: ArrayLike | None, n_columns: int) -> FloatArray:
    matrix = np.zeros((n_columns, 0)) if contrasts is None else np.asarray(contrasts, dtype=float)
    if len(matrix) != n_columns:
        msg = f"The contrasts have {len(matrix)} rows, but the design has {n_columns} columns."
        raise ValueError(msg)
    return matrix[:, None] if matrix.ndim == 1 else matrix


def _correlated_blocks(blocks: ArrayLike, correlation: float) -> Clusters:
    _, codes, sizes = np.unique(np.asarray(blocks), return_inverse=True, return_counts=True)
    lowest = -1 / max(int(sizes.max()) - 1, 1)
    if not lowest < correlation < 1:
        msg = f"With blocks of up to {sizes.max()} the correlation must lie in ({lowest:.3g}, 1), not at {correlation}."
        raise ValueError(msg)
    return Clusters(codes, correlation)
