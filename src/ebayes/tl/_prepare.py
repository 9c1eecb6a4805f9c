"""From a study to log2 values with their weights and correlation: the start that all four analyses share."""

from dataclasses import dataclass, field
from typing import Any

from ebayes import stats
from ebayes._study import Study
from ebayes._typing import FloatArray
from ebayes.stats.counts import Counts


@dataclass(frozen=True)
class Prepared:
    """A study that is ready for a linear model."""

    #: Without the genes that were filtered out.
    study: Study
    #: Log2 values, with all their weights.
    expression: stats.Expression
    #: The correlation within `study.blocks`; 0 without blocks.
    correlation: float = 0.0
    #: What to add to the fields of the same names in the `Analysis`.
    genes: dict[str, FloatArray] = field(default_factory=dict)
    samples: dict[str, FloatArray] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)
    summary: list[str] = field(default_factory=list)

    def linear_model(
        self, contrasts: FloatArray | None = None, joint: FloatArray | None = None, matrix: FloatArray | None = None
    ) -> stats.LinearModel:
        """The study's design, or another `matrix` for its samples, with its blocks."""
        design = self.study.design
        return stats.linear_model(
            design.matrix if matrix is None else matrix,
            contrasts,
            joint=joint,
            blocks=self.study.blocks,
            correlation=self.correlation,
            absorb=design.absorb,
        )


def prepare(
    study: Study, *, counts: Counts | None = None, estimate_weights: bool = False, correlation: float | None = None
) -> Prepared:
    """Turn counts into log-CPM with voom weights, and estimate the sample weights and block correlation."""
    if study.scale.name == "counts" or estimate_weights or study.blocks is not None:
        raise NotImplementedError
    return Prepared(study, study.expression)
