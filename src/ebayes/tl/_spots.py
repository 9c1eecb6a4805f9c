"""The fit of `tl.moderated_t` for arrays on which genes are printed more than once."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ebayes import stats
from ebayes._study import Study, is_missing
from ebayes._typing import FloatArray
from ebayes.tl._linear import abundance
from ebayes.tl._prepare import Prepared


def check_spots_apply(study: Study) -> None:
    """Refuse `spots` where the model of duplicate spots does not hold."""
    if study.blocks is not None:
        msg = "`spots` and `block` each need the one correlation. Average each gene's spots, or use `covariates`."
        raise ValueError(msg)
    if study.scale.name == "counts":
        msg = "`spots` is for microarray intensities, but these values are counts. Add up each gene's counts instead."
        raise ValueError(msg)


def fit_spots(
    prepared: Prepared, spots: str, correlation: float | None
) -> tuple[Prepared, stats.LinearFit, FloatArray | None]:
    """The study cut to each gene's first spot, the fit of each gene's spots together, and any recorded abundance."""
    study, design = prepared.study, prepared.study.design
    column = study.var(spots, "spots")
    # A spot without a name is a gene of its own.
    names = np.where(is_missing(column), np.char.add("unnamed ", study.genes.astype(str)), column.astype(str))
    stacked = stats.stack_spots(prepared.expression, names.astype(str))
    duplicate = pd.Index(stacked.gene_of_spot).duplicated()
    if not duplicate.any():
        msg = f"No value of `spots={spots!r}` repeats. It must name the gene of each spot, and not the spot itself."
        raise ValueError(msg)

    matrix, how = design.matrix[stacked.arrays], "given" if correlation is not None else "estimated"
    if correlation is None:
        correlation = stats.consensus_correlation(stacked.expression, matrix, stacked.arrays).consensus
        _check_replicates(spots, correlation, len(matrix) // len(design.matrix))
    model = stats.linear_model(
        matrix, design.contrasts, joint=design.joint, blocks=stacked.arrays, correlation=correlation
    )
    fit, mean = stats.fit_linear(stacked.expression, model), abundance(study)
    if mean is not None:
        mean = pd.Series(mean).groupby(stacked.gene_of_spot).mean().to_numpy()
    summary = f"Correlation between the {len(names):,} spots of {len(fit.df):,} genes: {correlation:.3f} ({how})"
    by_gene = replace(
        prepared,
        study=study.without_genes(duplicate, "duplicate spot"),
        expression=prepared.expression.take(~duplicate),
        genes={name: values[~duplicate] for name, values in prepared.genes.items()},
        model=prepared.model | {"correlation": correlation},
        summary=[*prepared.summary, summary],
    )
    return by_gene, fit, mean


def _check_replicates(spots: str, correlation: float, n_spots: int) -> None:
    """Probes with levels of their own look like spots that disagree, and would get far too small standard errors."""
    between_over_within = (1 + (n_spots - 1) * correlation) / (1 - correlation)
    # Independent spots give about 1, and no less than a half even with three arrays.
    if between_over_within < 1 / 3:
        msg = (
            f"The spots that `spots={spots!r}` groups differ far more than the arrays do (correlation "
            f"{correlation:.2f}), like different probes for a gene and unlike copies of one probe. Name the probe of "
            f"each spot, or average each gene's probes and leave `spots` out."
        )
        raise ValueError(msg)
