"""Designs with the tested labels shuffled, and everything else left with its sample.

A design is split into the part that carries the labels and the rest. A shuffle hands the rows of that part to other
samples, so columns and contrasts keep their meaning and the values are never moved.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ebayes._typing import BoolArray, FloatArray, IntArray
from ebayes.stats.linear._design import ColumnSpace, column_space, orthonormal

#: The search ends after this many draws in a row, for each shuffle found, bring nothing new. The chance that it
#: misses the last of equally likely shuffles is exp(-20).
_PATIENCE = 20


@dataclass(frozen=True)
class Labels:
    """What a shuffle moves, and between which samples."""

    #: Samples x columns: the part of the design that moves.
    part: FloatArray
    #: Samples trade labels only within a cell. None: they keep their own, and its sign is flipped.
    cells: IntArray | None
    #: Each sample's set of levels that are compared with one another.
    family: IntArray
    #: False where `part` is no label of a sample, but a tested direction.
    relabels: bool
    #: Whether the samples' groups are among what moves.
    moves_groups: bool = False


@dataclass(frozen=True)
class Shuffle:
    """One shuffled design."""

    matrix: FloatArray
    #: For each sample, the sample whose label it now has.
    source: IntArray
    #: The squared correlation between the shuffled and the real tested directions, averaged over them.
    overlap: float


def find_labels(
    design: FloatArray,
    contrasts: FloatArray,
    *,
    cells: IntArray | None = None,
    groups: IntArray | None = None,
    level_rows: FloatArray | None = None,
) -> Labels:
    """Find what to shuffle so that the contrasts (columns x contrasts) test nothing.

    `cells` codes the categorical covariates. `level_rows` is levels x columns, the design's mean row for each of
    `groups`.
    """
    tested = _directions(column_space(design), contrasts)
    loadings = tested.T @ design
    touched = np.linalg.norm(loadings, axis=0) > 1e-10 * np.linalg.norm(design, axis=0)
    together = np.zeros(len(design), dtype=int)
    cells = together if cells is None else cells
    direction = tested @ (loadings * touched)
    if np.linalg.norm(tested.sum(axis=0)) > 1e-7 * np.sqrt(len(design)):
        # A mean against zero is the same in any order of the samples. Its null is symmetry.
        return Labels(direction, None, together, relabels=False)
    if groups is not None and level_rows is not None:
        steps = level_rows - level_rows[0]
        if (family := _families(steps, contrasts * touched[:, None])) is not None:
            within = _codes(family[groups], cells, _categorical(design, ~steps.any(axis=0)))
            return Labels(steps[groups], within, family[groups], relabels=True, moves_groups=True)
    within = _codes(cells, _categorical(design, ~touched))
    if _codes(within, design[:, touched]).max() > within.max():
        moves_groups = level_rows is not None and bool(np.ptp(level_rows[:, touched], axis=0).any())
        return Labels(design * touched, within, together, relabels=True, moves_groups=moves_groups)
    # An interaction is fixed once its main effects are. Shuffle what they leave of it (Smith's method).
    return Labels(direction, cells, together, relabels=False)


def shuffles(
    design: FloatArray, contrasts: FloatArray, labels: Labels, blocks: IntArray | None, rng: np.random.Generator
) -> Iterator[Shuffle]:
    """Yield shuffles that differ from each other and from the real design by more than names, until none is left."""
    real = column_space(design)
    tested = _directions(real, contrasts)
    kinds = _codes(np.round(labels.part / np.maximum(np.abs(labels.part).max(axis=0), 1e-300), 9))
    units = _codes(np.arange(len(design)) if blocks is None else blocks, labels.family)
    exchange = None if labels.cells is None else _Exchange.of(kinds, labels.cells, units)
    # Renaming levels leaves the column space as it is. The projection of a random vector tells spaces apart.
    # Scrambled, it cannot be a covariate that was simulated from the same seed.
    probe = np.sin(1e6 * rng.random(len(design)))
    spaces, drawn, misses = [real.basis @ (real.basis.T @ probe)], set(), 0
    while misses < _PATIENCE * max(len(spaces), 25):
        misses += 1
        source = np.arange(len(design)) if exchange is None else exchange.draw(rng)
        signs = rng.choice([-1, 1], units.max() + 1)[units] if exchange is None else np.ones(len(design), dtype=int)
        if (assignment := ((kinds[source] + 1) * signs).tobytes()) in drawn:
            continue
        drawn.add(assignment)
        matrix = design + (signs[:, None] * labels.part[source] - labels.part)
        space = column_space(matrix)
        projection = space.basis @ (space.basis.T @ probe)
        if space.rank != real.rank or np.abs(np.array(spaces) - projection).max(axis=1).min() < 1e-7:
            continue
        if space.estimable(contrasts).all() and not _repeats_a_comparison(space, contrasts, tested):
            spaces.append(projection)
            misses = 0
            overlap = np.sum((tested.T @ _directions(space, contrasts)) ** 2) / tested.shape[1]
            yield Shuffle(matrix, source, float(overlap))


@dataclass(frozen=True)
class _Exchange:
    """Blocks trade labels with blocks like them, and then the samples of each block do so within their cells."""

    #: Each sample's block, its cell within that block, and its position there in the order of cells.
    units: IntArray
    cells: IntArray
    seats: IntArray
    #: The samples by block and seat, and for each block where its samples start, and which blocks it may trade with.
    members: IntArray
    starts: IntArray
    classes: IntArray

    @classmethod
    def of(cls, kinds: IntArray, cells: IntArray, units: IntArray) -> "_Exchange":
        members, sizes = np.lexsort([cells, units]), np.bincount(units)
        starts = np.cumsum(sizes) - sizes
        seats = np.argsort(members) - starts[units]
        first = members[starts]
        mixed = np.bincount(units, kinds != kinds[first][units]) > 0
        # A block with one label can hand it to a block of any size, wherever the cells that they cover are linked.
        linked = _components(cells, cells[first][units], cells.max() + 1)[cells[first]]
        # A block with several needs one with as many samples in each cell.
        layouts = np.full((len(sizes), sizes.max()), -1)
        layouts[units, seats] = cells
        classes = np.where(mixed, cells.max() + 1 + _codes(layouts), linked)
        return cls(units, _codes(units, cells), seats * mixed[units], members, starts, classes)

    def draw(self, rng: np.random.Generator) -> IntArray:
        partners = _permutation_within(self.classes, rng)
        return self.members[self.starts[partners[self.units]] + self.seats][_permutation_within(self.cells, rng)]


def _permutation_within(codes: IntArray, rng: np.random.Generator) -> IntArray:
    order = np.empty(len(codes), dtype=int)
    order[np.argsort(codes, kind="stable")] = np.lexsort([rng.random(len(codes)), codes])
    return order


def _directions(space: ColumnSpace, contrasts: FloatArray) -> FloatArray:
    """Samples x dimensions: an orthonormal basis of what the contrasts measure."""
    along = space.over_samples(contrasts)
    return orthonormal(along / np.linalg.norm(along, axis=0))


def _repeats_a_comparison(space: ColumnSpace, contrasts: FloatArray, tested: FloatArray) -> bool:
    """Whether one of the shuffled comparisons is a real one, as when only the other groups were mixed."""
    along = space.over_samples(contrasts)
    return bool(np.any(np.linalg.norm(tested.T @ along, axis=0) > (1 - 1e-9) * np.linalg.norm(along, axis=0)))


def _families(steps: FloatArray, contrasts: FloatArray) -> IntArray | None:
    """For each level, the set of levels that the contrasts link it to. None unless they only compare levels."""
    contrasts = contrasts / np.linalg.norm(contrasts, axis=0)
    weights = np.linalg.lstsq(steps[1:].T, contrasts)[0]
    if not np.allclose(steps[1:].T @ weights, contrasts, rtol=0, atol=1e-7):
        return None
    weights = np.abs(np.vstack([weights.sum(axis=0), weights]))
    level, contrast = np.nonzero(weights > 1e-7 * weights.max(axis=0))
    return _components(level, weights.argmax(axis=0)[contrast], len(steps))


def _components(one: IntArray, other: IntArray, n_nodes: int) -> IntArray:
    from scipy.sparse.csgraph import connected_components

    links = sparse.csr_array((np.ones(len(one)), (one, other)), shape=(n_nodes, n_nodes))
    return connected_components(links, directed=False)[1]


def _categorical(design: FloatArray, among: BoolArray) -> FloatArray:
    """Those of the columns that code categories."""
    return design[:, among & np.isin(design, (-1, 0, 1)).all(axis=0)]


def _codes(*columns: IntArray | FloatArray) -> IntArray:
    """A number from 0 for each distinct row of the columns, side by side."""
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()
