"""From a study to log2 values with their weights and correlation: the start that all four analyses share."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ebayes import stats
from ebayes._messages import listed
from ebayes._study import Study
from ebayes._typing import FloatArray
from ebayes.stats._expression import Block
from ebayes.stats.counts import Counts
from ebayes.tl._libraries import check_enough_genes, check_is_counts, genes_to_analyse, libraries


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
    if counts is not None:
        check_is_counts(study, "`counts=`")
    if correlation is not None and study.blocks is None:
        msg = f"`correlation={correlation!r}` is between the samples of one block. Name their `obs` column as `block`."
        raise ValueError(msg)
    voom = None
    if study.scale.name == "counts":
        prepared, voom = _from_counts(study, counts or Counts())
    else:
        prepared = _from_logs(study)

    quality, consensus = _sample_structure(prepared, estimate_weights, correlation)
    if voom is not None:
        if quality is not None or consensus:
            # The trend was fitted as if the samples were independent and equally good. Once more is enough.
            model = replace(prepared, correlation=consensus).linear_model()
            voom = voom.refit(model, None if quality is None else quality.weights)
            prepared = replace(prepared, expression=voom.values)
            quality, consensus = _sample_structure(prepared, estimate_weights, correlation)
        prepared = _with_trend(prepared, voom)
    if quality is not None:
        prepared = _with_sample_weights(prepared, quality)
    if study.blocks is not None:
        how = "estimated" if correlation is None else "given"
        line = f"Correlation within {study.blocks.max() + 1:,} blocks: {consensus:.3f} ({how})"
        prepared = _adding(replace(prepared, correlation=consensus), line, correlation=consensus)
    return prepared


def _from_counts(study: Study, settings: Counts) -> tuple[Prepared, stats.Voom | None]:
    totals, filtering = None, "no filter"
    if settings.filter:
        expressed = genes_to_analyse(study, settings)
        check_enough_genes(int(expressed.keep.sum()), settings)
        study, totals = study.without_genes(~expressed.keep, "low counts"), expressed.library_sizes
        filtering = (
            f"kept genes with {expressed.min_cpm:.3g} CPM in {np.ceil(expressed.min_samples - 1e-9):.0f} samples"
        )
    check_enough_genes(len(study.genes), settings)
    found, voom = libraries(study, settings, totals), None
    if settings.voom:
        options: dict[str, Any] = {"span": settings.span, "structural_zeros": settings.structural_zeros}
        voom = stats.voom(
            found.counts, study.design.matrix, sizes=found.effective, absorb=study.design.absorb, **options
        )
        prepared = Prepared(study, voom.values)
    else:
        study = replace(study, scale=replace(study.scale, trend=True))
        values = stats.log_cpm(found.counts, sizes=found.effective, prior_count=settings.prior_count)
        prepared = Prepared(study, values)
    sizes = {"library_sizes": found.totals, "scale_factors": found.factors, "effective_library_sizes": found.effective}
    return _adding(prepared, f"Counts: {filtering}; {found}", **sizes), voom


def _from_logs(study: Study) -> Prepared:
    """Logs as they are. A layer from `pp.voom` brings its weights and its structural zeros."""
    companions = {"weights": study.scale.weights, "structural": study.scale.facts.get("structural")}
    if gone := [layer for layer in companions.values() if layer not in (None, *study.source.layers)]:
        msg = f"These values were written together with {listed(gone)}, now gone from `layers`. Run `pp.voom` again."
        raise KeyError(msg)
    matrices = {name: study.source.matrix(layer) for name, layer in companions.items() if layer is not None}
    expression = study.expression
    # The user's own layer of weights replaces voom's; their sample weights multiply it.
    expression = replace(expression, matrices=matrices | dict(expression.matrices))
    return Prepared(study, expression.then(_structural_as_mask) if "structural" in matrices else expression)


def _structural_as_mask(block: Block) -> Block:
    structural = np.asarray(block.structural, dtype=bool)
    return replace(block, structural=structural if structural.any() else None)


def _sample_structure(
    prepared: Prepared, estimate_weights: bool, correlation: float | None
) -> tuple[stats.SampleWeights | None, float]:
    """The samples' quality if it is asked for, then the correlation within blocks unless it is given."""
    values, design, blocks = prepared.expression, prepared.study.design, prepared.study.blocks
    quality = stats.sample_weights(values, design.matrix, absorb=design.absorb) if estimate_weights else None
    if blocks is not None and correlation is None:
        weights = None if quality is None else quality.weights
        correlation = stats.consensus_correlation(values, design.matrix, blocks, weights=weights).consensus
    return quality, float(correlation or 0)


def _with_trend(prepared: Prepared, voom: stats.Voom) -> Prepared:
    line = f"Weights: voom, with span {voom.trend.span:.2f}"
    if n_affected := np.count_nonzero(voom.n_structural):
        line += f"; structural zeros in {n_affected:,} of the genes"
    curve = pd.DataFrame({"log_count": voom.trend.log_count, "root_sd": voom.trend.root_sd})
    points = {"voom_log_count": voom.log_count, "voom_root_sd": voom.root_sd}
    return _adding(replace(prepared, genes=points), line, voom_trend=curve, voom_span=voom.trend.span)


def _with_sample_weights(prepared: Prepared, quality: stats.SampleWeights) -> Prepared:
    weights, study = quality.weights, prepared.study
    lowest = study.source.obs.index[study.samples[weights.argmin()]]
    line = f"Sample weights: from {weights.min():.2f} ({lowest}) to {weights.max():.2f}"
    line += "" if quality.converged else f"; not converged in {quality.n_iter} passes"
    expression = stats.Expression.of(prepared.expression, weights)
    prepared = replace(prepared, expression=expression, samples={"weight": weights})
    return _adding(prepared, line, sample_weights=weights, sample_weights_converged=quality.converged)


def _adding(prepared: Prepared, line: str, **model: Any) -> Prepared:
    return replace(prepared, model=prepared.model | model, summary=[*prepared.summary, line])
