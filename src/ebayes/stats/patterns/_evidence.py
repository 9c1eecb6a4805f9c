"""What the mixture needs from a family. Inside the fit, genes run along the last axis of every array."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Protocol, TypeAlias

from ebayes._typing import BoolArray, FloatArray, IntArray
from ebayes.stats.patterns._partitions import PatternSet

Parameters: TypeAlias = Mapping[str, float]


class Densities(Protocol):
    """The patterns' densities for a few genes."""

    def log_density(self, parameters: Parameters) -> FloatArray:
        """Patterns x genes."""

    def expected(self, posterior: FloatArray) -> Callable[[Parameters], float]:
        """The log density summed with the weights `posterior` (patterns x genes), as a function of the parameters."""

    def condition_means(self, parameters: Parameters, posterior: FloatArray) -> FloatArray:
        """Conditions x genes: the posterior means under each pattern, summed with the weights `posterior`."""


class Evidence(Protocol):
    """Every gene reduced to a few numbers, and the family that reads them."""

    @property
    def name(self) -> str:
        """The family's name."""

    @property
    def shared(self) -> Mapping[str, FloatArray]:
        """What was estimated before the mixture, and is the same in all gene clusters."""

    @property
    def level(self) -> FloatArray:
        """Each gene's mean."""

    @property
    def variance(self) -> FloatArray:
        """Each gene's variance within conditions."""

    @property
    def df(self) -> FloatArray:
        """The degrees of freedom of that variance."""

    @property
    def comparable(self) -> BoolArray:
        """Pairs of conditions x genes: whether the gene's values can compare the two."""

    @property
    def regularised(self) -> bool:
        """Whether the proportions get a prior, and the start values serve as estimates for a single cluster."""

    def theoretical(self) -> Evidence | None:
        """The same evidence under the theoretical null, if this one's null is widened to fit the data."""

    def hidden_in_null(self, patterns: PatternSet) -> FloatArray:
        """For each pattern, the share of its fitted genes that are to be counted as having no difference."""

    def start(self, genes: IntArray) -> Parameters:
        """Start values that suit some of the genes."""

    def moved(self, start: Parameters, step: FloatArray) -> Parameters:
        """The parameters at any real vector `step` from `start`, on a scale where 1 is a long way."""

    def densities(self, patterns: PatternSet, genes: slice) -> Densities:
        """The densities of some genes."""
