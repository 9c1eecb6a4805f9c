"""Patterns: the ways to sort conditions into blocks that share a mean."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ebayes._typing import BoolArray, FloatArray, IntArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: All patterns are enumerated up to here: 4,140 for 8 conditions, or 541 ordered ones for 5.
MAX_CONDITIONS_FOR_ALL = {False: 8, True: 5}
MAX_PATTERNS = {False: 5000, True: 600}
MAX_CONDITIONS = 30
MAX_ORDERED_BLOCKS = 8


@dataclass(frozen=True)
class PatternSet:
    """Hypotheses about which conditions share a mean. Made by :func:`all_patterns` or :func:`chosen_patterns`."""

    #: Patterns x conditions: each condition's block, from 0. In an ordered pattern a higher block has a higher mean.
    codes: IntArray
    ordered: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def n_conditions(self) -> int:
        """The number of conditions."""
        return self.codes.shape[1]

    @cached_property
    def n_blocks(self) -> IntArray:
        """Each pattern's number of distinct means."""
        return self.codes.max(axis=1) + 1

    @property
    def null(self) -> int:
        """The position of the pattern without any difference."""
        return int(self.n_blocks.argmin())

    def labels(self, conditions: Sequence[str]) -> list[str]:
        """Each pattern in words: ``A = B | C``, or ``C < A = B`` if it is ordered."""
        between = " < " if self.ordered else " | "
        names = [f'"{name}"' if set(name) & set("=|<>") else name for name in conditions]
        return [
            between.join(
                " = ".join(name for name, code in zip(names, row, strict=True) if code == block)
                for block in range(max(row) + 1)
            )
            for row in self.codes.tolist()
        ]

    def differing(self) -> BoolArray:
        """Pairs of conditions (in the order of `numpy.triu_indices`) x patterns: whether the two means differ."""
        first, second = np.triu_indices(self.n_conditions, 1)
        return (self.codes[:, first] != self.codes[:, second]).T

    @cached_property
    def _partitions(self) -> tuple[PatternSet, IntArray]:
        if not self.ordered:
            return self, np.arange(len(self))
        distinct, inverse = np.unique(_by_first_use(self.codes), axis=0, return_inverse=True)
        return PatternSet(distinct), inverse.ravel()

    @property
    def partitions(self) -> PatternSet:
        """The distinct patterns once their order is forgotten."""
        return self._partitions[0]

    @property
    def partition_of(self) -> IntArray:
        """Each pattern's position among :attr:`partitions`."""
        return self._partitions[1]

    def orders(self, partition: int) -> tuple[IntArray, IntArray]:
        """The patterns that order one partition, and for each that partition's blocks from lowest to highest."""
        patterns = np.flatnonzero(self.partition_of == partition)
        first_members = np.unique(self.partitions.codes[partition], return_index=True)[1]
        return patterns, np.argsort(self.codes[np.ix_(patterns, first_members)], axis=1)

    @cached_property
    def _blocks(self) -> tuple[FloatArray, IntArray]:
        bits = 1 << np.arange(self.n_conditions)
        masks = (self.codes[:, None, :] == np.arange(self.n_blocks.max())[:, None]) @ bits
        distinct = np.unique(masks[masks > 0])
        return (distinct[:, None] & bits > 0).astype(float), np.where(masks > 0, distinct.searchsorted(masks), -1)

    @property
    def members(self) -> FloatArray:
        """Distinct blocks x conditions: 1 where the block holds the condition. Patterns share their blocks."""
        return self._blocks[0]

    @property
    def blocks(self) -> IntArray:
        """Patterns x most blocks: each pattern's blocks as rows of :attr:`members`, padded with -1."""
        return self._blocks[1]

    @cached_property
    def incidence(self) -> FloatArray | csr_array:
        """Patterns x distinct blocks: multiplying by it sums over each pattern's blocks."""
        incidence = np.zeros((len(self), len(self.members) + 1))
        np.put_along_axis(incidence, self.blocks, 1, axis=1)
        if len(self.members) < 64:
            return incidence[:, :-1]
        from scipy.sparse import csr_array

        return csr_array(incidence[:, :-1])


def all_patterns(n_conditions: int, *, ordered: bool = False) -> PatternSet:
    """Every pattern of some conditions, from no difference to all different.

    Parameters
    ----------
    n_conditions
        From 2 to 8, or to 5 for ordered patterns.
    ordered
        Also tell apart the orders of the blocks' means.

    Examples
    --------
    >>> all_patterns(3).labels("ABC")
    ['A = B = C', 'A = B | C', 'A = C | B', 'A | B = C', 'A | B | C']
    """
    limit = MAX_CONDITIONS_FOR_ALL[bool(ordered)]
    if not 2 <= n_conditions <= limit:
        msg = (
            f"All {'ordered ' * bool(ordered)}patterns can be fitted for 2 to {limit} conditions, but there are "
            f"{n_conditions}. Keep some levels with `groups=[...]`, or choose patterns, as in "
            f"`patterns={['A < B = C', 'A < B < C'] if ordered else ['A | B = C', 'A = B | C']}`."
        )
        raise ValueError(msg)
    rows: list[tuple[int, ...]] = [(0,)]
    for _ in range(n_conditions - 1):
        rows = [(*row, block) for row in rows for block in range(max(row) + 2)]
    rows.sort(key=max)
    if ordered:
        rows = [tuple(rank[block] for block in row) for row in rows for rank in permutations(range(max(row) + 1))]
    return PatternSet(np.array(rows), bool(ordered))


def chosen_patterns(labels: ArrayLike, *, ordered: bool = False) -> PatternSet:
    """Some patterns, in the order given. The one without any difference is put first if it is absent.

    Parameters
    ----------
    labels
        Patterns x conditions: numbers that are equal where conditions share a mean.
    ordered
        A higher number also means a higher mean.

    Examples
    --------
    >>> chosen_patterns([[2, 1, 1]], ordered=True).labels("ABC")
    ['A = B = C', 'B = C < A']
    """
    labels = np.atleast_2d(labels)
    if len(labels) > (limit := MAX_PATTERNS[bool(ordered)]) or not 2 <= labels.shape[1] <= MAX_CONDITIONS:
        msg = (
            f"Up to {limit:,} {'ordered ' * bool(ordered)}patterns of 2 to {MAX_CONDITIONS} conditions can be "
            f"fitted, but there are {len(labels):,} of {labels.shape[1]}. Choose fewer, or merge conditions."
        )
        raise ValueError(msg)
    codes = np.array([np.unique(row, return_inverse=True)[1] for row in labels])
    codes = codes if ordered else _by_first_use(codes)
    _, first, inverse = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    original = first[inverse.ravel()]
    if len(repeats := np.flatnonzero(original != np.arange(len(codes)))):
        hint = "" if ordered else ", or pass `ordered=True` if they differ in direction"
        msg = f"Patterns {original[repeats[0]] + 1} and {repeats[0] + 1} are the same. Drop one{hint}."
        raise ValueError(msg)
    if not codes.any():
        msg = "The only pattern is that of no difference. Add one in which conditions differ, such as 'A | B'."
        raise ValueError(msg)
    if ordered and codes.max() >= MAX_ORDERED_BLOCKS:
        msg = f"An ordered pattern can have {MAX_ORDERED_BLOCKS} distinct means, not {codes.max() + 1}. Merge some."
        raise ValueError(msg)
    if codes.any(axis=1).all():
        codes = np.vstack([np.zeros_like(codes[0]), codes])
    return PatternSet(codes, bool(ordered))


def _by_first_use(codes: IntArray) -> IntArray:
    """Renumber each pattern's blocks in the order in which its conditions meet them."""
    first_member = (codes[:, :, None] == codes[:, None, :]).argmax(axis=2)
    opens_block = first_member == np.arange(codes.shape[1])
    return np.take_along_axis(opens_block.cumsum(axis=1) - 1, first_member, axis=1)
