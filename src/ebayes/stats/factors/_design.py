"""A study's design as the factor models see it."""

from dataclasses import dataclass

import numpy as np

from ebayes._typing import FloatArray, IntArray
from ebayes.stats.linear._design import orthonormal, outside
from ebayes.stats.linear._model import Clusters, LinearModel, linear_model


@dataclass(frozen=True)
class SplitDesign:
    """Orthonormal bases of the two parts of a design, each samples x dimensions."""

    #: What the tested contrasts measure.
    tested: FloatArray
    #: The rest: the design without the tested term.
    nuisance: FloatArray
    blocks: Clusters | None = None
    absorb: IntArray | None = None

    @property
    def df(self) -> int:
        """The residual degrees of freedom."""
        return len(self.tested) - self.tested.shape[1] - self.nuisance.shape[1]

    def model(self, *measured: FloatArray) -> LinearModel:
        """The nuisance part and the `measured` columns, with a contrast for the coefficient of each of those."""
        design = np.hstack([self.nuisance, *measured])
        contrasts = np.eye(design.shape[1])[:, self.nuisance.shape[1] :]
        if self.blocks is None:
            return linear_model(design, contrasts, absorb=self.absorb)
        return linear_model(design, contrasts, blocks=self.blocks.codes, correlation=self.blocks.correlation or 0)

    def correlated(self, values: FloatArray, power: float) -> FloatArray:
        """Multiply by a power of the samples' correlation matrix: -1/2 makes the samples of a block independent."""
        if self.blocks is None or not (rho := self.blocks.correlation):
            return values
        size = np.bincount(self.blocks.codes)[:, None]
        between, within = (1 + (size - 1) * rho) ** power, (1 - rho) ** power
        return within * values + ((between - within) / size * (self.blocks.members @ values))[self.blocks.codes]


def split_design(model: LinearModel, absorb: IntArray | None) -> SplitDesign:
    """Split a model that was made without `absorb` at its joint test."""
    tested = model.basis @ model.contrasts
    return SplitDesign(tested, orthonormal(outside(tested, model.basis), scale=1), model.clusters, absorb)
