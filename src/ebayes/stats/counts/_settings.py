"""The settings that every tool takes for counts."""

from dataclasses import dataclass, fields
from numbers import Real
from typing import Literal, TypeAlias, get_args

import numpy as np

from ebayes._messages import check_choice

Scaling: TypeAlias = Literal["tmm", "tmmwsp", "upperquartile", "rle"]
SCALINGS = get_args(Scaling)


@dataclass(frozen=True, kw_only=True)
class Counts:
    """How counts become log-CPM values with precision weights. Every tool takes one as `counts`.

    The steps, in order: filter genes by expression, sum each sample's counts over the genes that remain, correct
    those library sizes for composition, and take log2 counts per million with voom's weights.

    Parameters
    ----------
    filter
        Leave out genes with too few counts to test. Genes with no counts at all are always left out.
    min_count
        A gene needs this count, at the median library size, in about as many samples as the smallest group has.
        It is raised, with a warning, if one of two groups has libraries over 10 times below the median.
    min_total
        It also needs this many counts over all samples.
    scaling
        The scale factors: ``"tmm"``, ``"tmmwsp"`` (TMM with singleton pairing, for many zeros), ``"upperquartile"``,
        ``"rle"``, or None for library sizes as they are. Not used with `size_factors` or `offsets`.
    size_factors
        An `obs` column that is proportional to each sample's effective library size, depth included, such as the size
        factors of DESeq2 or scran. edgeR's ``norm.factors`` must first be multiplied by its ``lib.size``.
    offsets
        A layer with the natural log of each value's effective library size, depth included, such as one made from
        transcript lengths. A constant added to all offsets of a gene changes nothing.
    voom
        Weight each value by the mean-variance trend. With False, values are unweighted log-CPM, and
        :func:`~ebayes.tl.moderated_t` lets the prior follow the mean instead ("limma-trend").
    span
        The share of genes in each window of voom's trend. By default it adapts to the number of genes.
    structural_zeros
        With voom, zeros that the design fits exactly, such as a group with no counts, add no degrees of freedom.
    prior_count
        Without voom, the average count added before taking logs. voom always adds 0.5.

    Examples
    --------
    >>> Counts(min_count=5, scaling="tmmwsp")
    Counts(min_count=5, scaling='tmmwsp')
    """

    filter: bool = True
    min_count: float = 10
    min_total: float = 15
    scaling: Scaling | None = "tmm"
    size_factors: str | None = None
    offsets: str | None = None
    voom: bool = True
    span: float | None = None
    structural_zeros: bool = True
    prior_count: float = 2

    def __post_init__(self) -> None:
        check_choice("scaling", self.scaling, (*SCALINGS, None))
        for name in ("filter", "voom", "structural_zeros"):
            self._check_type(name, bool | np.bool_, "True or False")
        for name in ("min_count", "min_total", "prior_count"):
            self._check_type(name, Real, "a number")
        self._check_type("span", Real | None, "a number or None")
        self._check_type("size_factors", str | None, "the name of an `obs` column; store the values there first")
        self._check_type("offsets", str | None, "the name of a layer; store the values there first")

        if not (0 <= self.min_count < np.inf and 0 <= self.min_total < np.inf):
            msg = f"`min_count` and `min_total` must be 0 or more, but are {self.min_count} and {self.min_total}."
        elif not 0 < self.prior_count < np.inf:
            msg = f"`prior_count` must be positive, or zeros have no logarithm, but is {self.prior_count}."
        elif self.span is not None and not 0 < self.span <= 1:
            msg = f"`span` is a share of the genes, above 0 and at most 1, but is {self.span}."
        elif self.size_factors is not None and self.offsets is not None:
            msg = "Both `size_factors` and `offsets` set the library sizes. Pass one of them."
        else:
            return
        raise ValueError(msg)

    def _check_type(self, name: str, kind: object, expected: str) -> None:
        if not isinstance(value := getattr(self, name), kind):  # type: ignore[arg-type]
            msg = f"`{name}` got a value of type {type(value).__name__}, but must be {expected}."
            raise TypeError(msg)

    def __repr__(self) -> str:
        changed = (field.name for field in fields(self) if getattr(self, field.name) != field.default)
        return f"Counts({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"
