"""The geometry of a design: its column space, and which contrasts it can estimate."""

from dataclasses import dataclass

import numpy as np

from ebayes._typing import BoolArray, FloatArray, IntArray

RANK_TOLERANCE = 1e-7


@dataclass(frozen=True)
class ColumnSpace:
    """An orthonormal basis of a design's columns. Nothing computed in it depends on their coding or units."""

    #: Samples x rank.
    basis: FloatArray
    #: Design columns x rank: `design @ to_basis` is `basis`.
    to_basis: FloatArray
    #: Design columns x design columns: `design @ conditioner` has centred columns of unit length.
    conditioner: FloatArray
    #: Design columns x rank: an orthonormal basis of the row space of that conditioned design.
    rows: FloatArray

    @property
    def rank(self) -> int:
        """The number of independent columns."""
        return self.basis.shape[1]

    @property
    def leverage(self) -> FloatArray:
        """Each sample's hat value without weights."""
        return np.sum(self.basis**2, axis=1)

    def estimable(self, contrasts: FloatArray) -> BoolArray:
        """Whether the design determines each contrast (design columns x contrasts)."""
        conditioned = self.conditioner.T @ contrasts
        left = outside(self.rows, conditioned)
        return np.linalg.norm(left, axis=0) <= 10 * RANK_TOLERANCE * np.linalg.norm(conditioned, axis=0)

    def over_samples(self, contrasts: FloatArray) -> FloatArray:
        """Samples x contrasts: each estimable contrast as a weighted sum of the samples' expected values."""
        return self.basis @ (self.to_basis.T @ contrasts)

    def spans(self, columns: FloatArray) -> bool:
        """Whether the design can fit these columns exactly."""
        return bool(np.linalg.norm(outside(self.basis, columns)) <= RANK_TOLERANCE * np.linalg.norm(columns))


def column_space(design: FloatArray) -> ColumnSpace:
    """Decompose a design of samples x columns, which may be redundant or badly scaled."""
    conditioner = _centring(design)
    centred = design @ conditioner
    length = np.linalg.norm(centred, axis=0)
    # What centring leaves of a constant column is rounding error, which must not be scaled up into a covariate.
    varies = length > 1e-13 * np.linalg.norm(design, axis=0)
    scale = 1 / np.where(varies, length, 1)
    left, singular, right = np.linalg.svd(centred * (scale * varies), full_matrices=False)
    rank = np.count_nonzero(singular > RANK_TOLERANCE)
    conditioner, rows = conditioner * scale, right[:rank].T
    return ColumnSpace(left[:, :rank], conditioner @ rows / singular[:rank], conditioner, rows)


def _centring(design: FloatArray) -> FloatArray:
    """The change of coefficients that centres numeric columns, if the 0/1 columns can make a constant."""
    change = np.eye(design.shape[1])
    binary = np.all((design == 0) | (design == 1), axis=0)
    if binary.all() or not binary.any():
        return change
    intercept = np.all(design == 1, axis=0)
    to_constant = np.zeros(design.shape[1])
    if intercept.any():
        to_constant[intercept.argmax()] = 1
    else:
        to_constant[binary] = np.linalg.lstsq(design[:, binary], np.ones(len(design)))[0].round(12)
    if np.allclose(design @ to_constant, 1, rtol=0, atol=1e-10):
        change -= np.outer(to_constant, np.where(binary, 0, design.mean(axis=0)))
    return change


def orthonormal(columns: FloatArray, scale: float | None = None) -> FloatArray:
    """An orthonormal basis of the columns, without directions that are negligible beside `scale` (or the largest)."""
    left, singular, _ = np.linalg.svd(columns, full_matrices=False)
    return left[:, singular > RANK_TOLERANCE * (scale or singular.max(initial=0))]


def outside(basis: FloatArray, columns: FloatArray) -> FloatArray:
    """What an orthonormal basis leaves of the columns."""
    return columns - basis @ (basis.T @ columns)


def indicators(codes: IntArray) -> FloatArray:
    """Samples x levels in use: 1 where the sample has that level."""
    return (np.asarray(codes)[:, None] == np.unique(codes)).astype(float)
