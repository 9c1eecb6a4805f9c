"""Each gene's spread on the two sides of a comparison, in two passes: one for the samples, and one for the genes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ebayes._typing import FloatArray
from ebayes.stats._expression import Block, Expression, Total
from ebayes.stats.variance._deviations import NORMAL_DEVIATION, Layout, absolute_deviations
from ebayes.stats.variance._groups import MIN_GROUP_SIZE, divide

#: A largest deviation is wild beyond this multiple of its yardstick.
_WILD = 2.0
#: With this many genes, about half of what tells samples' noise levels apart is chance.
_GENES_TO_HALF_TRUST = 50


@dataclass(frozen=True)
class Spreads:
    """What one comparison needs to know of each gene. Arrays with two columns hold the cases, then the reference."""

    #: The mean absolute deviation, scaled to estimate the standard deviation of normal values. NaN with too few values.
    spread: FloatArray
    #: The number of values, and what they are worth once centres and covariates are estimated.
    n: FloatArray
    effective_n: FloatArray
    #: The variance of the deviations relative to their side's mean: 0.57 for normal values, more with heavy tails.
    relative_variance: FloatArray
    #: Their third moment, on the same relative scale.
    third_moment: FloatArray
    level: FloatArray
    model_error: FloatArray
    #: For each of the layout's samples, the log of its typical deviation over that of its side.
    log_sample_noise: FloatArray


def measure_spreads(expression: Expression, layouts: Sequence[Layout], *, counts: bool) -> list[Spreads]:
    """The spreads for each comparison. Samples that are noisier than their group in all genes are scaled down to it."""
    totals = expression.map_genes(lambda block: tuple(_sample_totals(block, layout, counts) for layout in layouts))
    noise = [_log_sample_noise(total[0], total[1], layout) for total, layout in zip(totals, layouts, strict=True)]
    trust = [total[1] / (total[1] + _GENES_TO_HALF_TRUST) for total in totals]
    tasks = [
        partial(_spread_block, layout=layout, sample_scale=np.exp(np.nan_to_num(log_noise) * share), counts=counts)
        for layout, log_noise, share in zip(layouts, noise, trust, strict=True)
    ]
    per_gene = expression.map_genes(lambda block: tuple(task(block) for task in tasks))
    return [Spreads(**genes, log_sample_noise=log_noise) for genes, log_noise in zip(per_gene, noise, strict=True)]


def _sample_totals(block: Block, layout: Layout, counts: bool) -> Total:
    """For each sample, the sum over genes of the root of its relative deviation, and the number of those genes."""
    deviations = absolute_deviations(block, layout, counts=counts)
    n, total = layout.by_side(deviations.observed), layout.by_side(deviations.size)
    tested = np.all((n >= MIN_GROUP_SIZE) & (total > 0), axis=0)
    factor = np.sqrt(np.where(tested, divide(n, total), 0))
    roots = np.sqrt(deviations.size)
    sums = np.concatenate([roots[side] @ factor[i] for i, side in enumerate(layout.sides)])
    n_genes = np.count_nonzero(deviations.observed & tested, axis=1)
    return Total(np.array([sums, n_genes]))


def _log_sample_noise(sum_roots: FloatArray, n_genes: FloatArray, layout: Layout) -> FloatArray:
    # One typical gene is added, for a sample that is its group's median in all of a few genes.
    log_noise = 2 * np.log((sum_roots + 1) / (n_genes + 1))
    centre = divide(layout.by_side(log_noise * n_genes), layout.by_side(n_genes))
    return np.where(n_genes > 0, log_noise - layout.to_samples(centre), np.nan)


def _spread_block(block: Block, *, layout: Layout, sample_scale: FloatArray, counts: bool) -> dict[str, FloatArray]:
    deviations = absolute_deviations(block, layout, counts=counts)
    size = _tame_wild_values(deviations.size / sample_scale[:, None], layout, layout.by_side(deviations.observed))
    squared = size * size
    total, squares, cubes = layout.by_side(size), layout.by_side(squared), layout.by_side(squared * size)

    # Under normality, n deviations from their median sum to as much as n - 0.5 from the true centre, are as precise
    # as n - 0.6, and scatter like n + 2.35 (fewer if n is even, when none is zero and the two smallest are equal).
    by_group = np.array([deviations.observed[rows].sum(axis=0) for rows in layout.groups], dtype=float)
    on_side = np.array(
        [[(rows.start < layout.n_cases) == is_case for rows in layout.groups] for is_case in (True, False)]
    )
    n, n_groups = on_side @ by_group, on_side @ np.sign(by_group)
    scatter_n = np.sum(
        np.sign(by_group) * (by_group + 2.35 - (1 - by_group % 2) * 7.7 / np.maximum(by_group, 1)), axis=0
    )
    enough = n - n_groups - deviations.lost_df > MIN_GROUP_SIZE - 1.5
    by_side = {
        "spread": np.where(enough, divide(total, n - 0.5 * n_groups) / NORMAL_DEVIATION, np.nan),
        "n": n,
        "effective_n": (n - 0.6 * n_groups - deviations.lost_df) * layout.separation,
        "level": deviations.level,
        "model_error": deviations.model_error,
    }
    per_mean = divide(n, total)
    squares, cubes = squares * per_mean**2, cubes * per_mean**2 * per_mean
    scatter, third = np.sum(squares - n, axis=0), np.sum(cubes - 3 * squares + 2 * n, axis=0)
    per_gene = {name: np.broadcast_to(values, total.shape).T for name, values in by_side.items()}
    return {
        **per_gene,
        "relative_variance": np.maximum(divide(scatter, scatter_n), 0),
        "third_moment": divide(third, scatter_n),
    }


def _tame_wild_values(size: FloatArray, layout: Layout, n: FloatArray) -> FloatArray:
    """Draw each side's largest deviation back towards a yardstick, the further the more it stands out.

    The yardstick is the side's second largest, or the other side's largest: a gene with outliers on both sides must not
    be made to look quiet on one. A larger side has met rarer values, so its largest counts for less.
    """
    largest, second = zip(*(_top_two(size[side]) for side in layout.sides), strict=True)
    for own, other in ((0, 1), (1, 0)):
        yardstick = np.maximum(second[own], largest[other] * np.cbrt(np.minimum(n[own] / np.maximum(n[other], 1), 1)))
        wild, rows = np.flatnonzero(largest[own] > _WILD * yardstick), size[layout.sides[own]]
        drawn_back = largest[own][wild] * (_WILD * yardstick[wild] / largest[own][wild]) ** 3
        rows[rows[:, wild].argmax(axis=0), wild] = np.maximum(drawn_back, yardstick[wild])
    return size


def _top_two(size: FloatArray) -> FloatArray:
    largest = size.max(axis=0)
    below = size < largest
    tied = len(size) - below.sum(axis=0, dtype=np.int32) > 1
    return np.array([largest, np.where(tied, largest, (size * below).max(axis=0))])
