"""One checked study: the samples, genes, values and design that a method is given."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ebayes._study._design import Design
from ebayes._study._request import Request
from ebayes._study._scale import Scale
from ebayes._study._source import Source
from ebayes._study._survey import Survey
from ebayes._typing import BoolArray, FloatArray, IntArray
from ebayes.stats._expression import Block, Expression


@dataclass(frozen=True)
class Values:
    """The stored values of the samples and genes in use, with their scale."""

    source: Source
    #: As stored, with the user's weights, and with minus infinity as missing.
    raw: Expression
    scale: Scale

    @property
    def samples(self) -> IntArray:
        """The positions of the samples in use."""
        return self.raw.samples

    @property
    def genes(self) -> IntArray:
        """The positions of the genes in use."""
        return self.raw.genes

    @property
    def expression(self) -> Expression:
        """The values as log2, or as they are for counts and for ``"as_is"``."""
        return self.scale.to_log2(self.raw)

    def obs(self, name: str, argument: str) -> pd.Series:
        """An `obs` column for the samples in use. `argument` is what the user knows it as."""
        return self.source.column(name, argument).iloc[self.samples]

    def var(self, name: str, argument: str) -> pd.Series:
        """A `var` column for the genes in use."""
        return self.source.gene_column(name, argument).iloc[self.genes]

    def with_layer(self, field: str, layer: str, argument: str) -> Expression:
        """`raw`, with another layer read into a field of each block."""
        return replace(self.raw, matrices={**self.raw.matrices, field: self.source.matrix(layer, argument)})


@dataclass(frozen=True)
class Study(Values):
    """What a method is given: genes that vary, in samples that have values, under a design that can be fitted."""

    request: Request
    design: Design
    #: The level of `split_by`.
    stratum: str | None
    #: Each sample's `block`, from 0.
    blocks: IntArray | None
    #: The user's weight for each sample. They are already in `raw` and `expression`.
    sample_weights: FloatArray | None
    #: For every gene of the object, its position in `reasons`; 0 for those in use.
    status: IntArray
    reasons: tuple[str, ...]
    #: For every gene of the object: how many of these samples have no value, and the checksum of the others.
    n_missing: IntArray
    checksum: FloatArray

    @property
    def has_missing(self) -> bool:
        return bool(self.n_missing[self.genes].any())

    @property
    def has_weights(self) -> bool:
        return self.sample_weights is not None or "weights" in self.raw.matrices

    def without_genes(self, dropped: BoolArray, reason: str) -> Study:
        """Leave out some of the genes in use. They keep their row in the results, with `reason` as their status."""
        if not dropped.any():
            return self
        if dropped.all():
            msg = f"No gene is left to analyse: all {len(dropped):,} that remained are {reason!r}."
            raise ValueError(msg)
        reasons = tuple(dict.fromkeys((*self.reasons, reason)))
        status = self.status.copy()
        status[self.genes[dropped]] = reasons.index(reason)
        return replace(self, raw=self.raw.take(~dropped), status=status, reasons=reasons)


def new_study(values: Values, found: Survey, **fields: Any) -> Study:
    """The study of surveyed values, without the genes that have nothing to test."""
    n_genes, raw = values.source.adata.n_vars, values.raw
    status, n_missing, checksum = np.ones(n_genes, dtype=np.int8), np.zeros(n_genes, dtype=int), np.zeros(n_genes)
    status[raw.genes], n_missing[raw.genes], checksum[raw.genes] = 0, found.n_missing, found.checksum
    if found.n_minus_infinity:
        raw = raw.then(without_minus_infinity)
    raw = Expression.of(raw, fields["sample_weights"])
    per_gene = {"status": status, "reasons": ("tested", "masked"), "n_missing": n_missing, "checksum": checksum}
    study = Study(values.source, raw, values.scale, **fields, **per_gene)  # type: ignore[arg-type]

    unusable = {"all missing": np.isnan(found.low), "all zero": (found.low == 0) & (found.high == 0)}
    unusable["constant"] = ~found.varies
    if values.scale.name == "linear":
        unusable["not positive"] = found.low + values.scale.pseudocount <= 0
    for reason, genes in unusable.items():
        study = study.without_genes(genes[study.status[values.genes] == 0], reason)
    return study


def without_minus_infinity(block: Block) -> Block:
    """The log of zero as a missing value."""
    return replace(block, values=np.where(block.values == -np.inf, np.nan, block.values))
