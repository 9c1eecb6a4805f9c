"""The first pass over the matrix: what the input checks need to know of its values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ebayes._typing import BoolArray, FloatArray, IntArray
from ebayes.stats._expression import Block, Expression, Total


@dataclass(frozen=True)
class Survey:
    """Facts about a matrix. Minus infinity counts as missing."""

    #: For each gene; the range is NaN where nothing is observed.
    low: FloatArray
    high: FloatArray
    total: FloatArray
    n_missing: IntArray
    n_zero: IntArray
    #: For each gene, a weighted sum that tells later whether its values are still those of the fit.
    checksum: FloatArray
    #: For each gene, whether it has a positive value under 100. Only known for whole numbers.
    has_small: BoolArray
    #: For each sample.
    sample_missing: IntArray
    sample_zeros: IntArray
    #: Whether the genes that vary hold whole numbers alone.
    whole: bool
    n_minus_infinity: int

    @cached_property
    def varies(self) -> BoolArray:
        # The margin is for constants that arithmetic has left different in their last digits.
        return _varies(self.low, self.high)

    @classmethod
    def pooled(cls, surveys: Sequence[Survey]) -> Survey:
        """The survey of the same genes in all the samples of several surveys."""
        if len(surveys) == 1:
            return surveys[0]
        join: dict[str, Any] = {"low": np.fmin.reduce, "high": np.fmax.reduce, "whole": all}
        join |= {"has_small": np.logical_or.reduce, "sample_missing": np.concatenate, "sample_zeros": np.concatenate}
        return cls(**{name: join.get(name, sum)([vars(s)[name] for s in surveys]) for name in cls.__annotations__})


def survey(raw: Expression, order: IntArray | None = None) -> Survey:
    """Survey the stored values. `order` gives each sample's place in an earlier fit, for the checksum."""
    place = np.arange(raw.n_samples) if order is None else order
    sums = np.array([np.ones(len(place)), 1.5 + np.sin(place + 1.0)])
    found = raw.map_genes(partial(_survey_block, sums=sums))
    return Survey(**found | {"whole": not found["whole"]})


def _varies(low: FloatArray, high: FloatArray) -> BoolArray:
    with np.errstate(invalid="ignore"):
        return high - low > 1e-14 * np.abs(high)


def _survey_block(block: Block, *, sums: FloatArray) -> dict[str, Any]:
    values = block.values
    n_samples, n_genes = values.shape
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    with np.errstate(invalid="ignore", over="ignore"):
        total, checksum = sums @ values
    missing = zero = (np.zeros(n_genes, dtype=int), np.zeros(n_samples, dtype=int))
    filled, n_minus_infinity = values, 0
    if not np.isfinite(total).all():
        if np.any(low == -np.inf):
            n_minus_infinity = int(np.count_nonzero(values == -np.inf))
            values = np.where(values == -np.inf, np.nan, values)
            low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        absent, filled = np.isnan(values), np.fmax(values, np.fmin.reduce(low, initial=0))
        missing = _counts(absent)
        if np.any(low < 0):
            filled *= ~absent
        with np.errstate(invalid="ignore", over="ignore"):
            total, checksum = sums @ filled
    if np.any((low <= 0) & (high >= 0)):
        zero = _counts(values == 0)
    varies = _varies(low, high)
    # One sample nearly always settles it.
    whole = not any(((part != np.rint(part)).any(axis=0) & varies).any() for part in (filled[:1], filled))
    has_small = (low > 0) & (low < 100)
    if whole and not has_small[varies].any():
        has_small = np.any((filled > 0) & (filled < 100), axis=0)
    return {
        "low": low,
        "high": high,
        "total": total,
        "checksum": checksum,
        "has_small": has_small,
        "n_missing": missing[0],
        "n_zero": zero[0],
        "sample_missing": Total(missing[1]),
        "sample_zeros": Total(zero[1]),
        "whole": Total(int(not whole)),
        "n_minus_infinity": Total(n_minus_infinity),
    }


def _counts(flags: BoolArray) -> tuple[IntArray, IntArray]:
    """How many are set for each gene and for each sample."""
    small = flags.view(np.uint8)
    narrow = np.uint16 if max(flags.shape) < 2**16 else np.int64
    return small.sum(axis=0, dtype=narrow).astype(int), small.sum(axis=1, dtype=narrow).astype(int)
