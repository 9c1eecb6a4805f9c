"""The probability that independent block means fall in a given order."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from ebayes._typing import FloatArray, IntArray

#: Panels end at these distances from every block's centre, in its standard deviations, so that narrow and wide
#: distributions are both resolved.
_PANEL_EDGES = np.array([-6.5, -2.6, 0.0, 2.6, 6.5])
_NODES_PER_PANEL = 8
#: Below this the quadrature's absolute error would swamp a probability.
_RESOLVED = 1e-7
_ORDERS_TIMES_GENES = 2**12


@dataclass(frozen=True)
class NormalMeans:
    """Independent normal posteriors of the blocks' log means. Arrays are blocks x genes.

    Examples
    --------
    >>> NormalMeans(np.array([[0.0], [0.0]]), np.ones((2, 1))).log_prob_rising().round(3).tolist()
    [-0.693]
    """

    centre: FloatArray
    sd: FloatArray

    def take(self, blocks: IntArray, genes: slice = slice(None)) -> NormalMeans:
        """Some of the blocks and genes."""
        return NormalMeans(self.centre[blocks, genes], np.broadcast_to(self.sd, self.centre.shape)[blocks, genes])

    def log_prob_rising(self) -> FloatArray:
        """For two blocks, the log probability that the first mean is the lower."""
        return special.log_ndtr((self.centre[1] - self.centre[0]) / np.hypot(*self.sd))

    def at(self, z: FloatArray) -> FloatArray:
        """Blocks x genes x z: the quantiles that match the standard normal's `z`."""
        return self.centre[..., None] + self.sd[..., None] * z

    def kernel(self, x: FloatArray) -> FloatArray:
        """Blocks x genes x points: the densities at `x` (genes x points), each up to a factor."""
        z = (x - self.centre[..., None]) / self.sd[..., None]
        return np.exp(np.maximum(-0.5 * z * z, -60))


@dataclass(frozen=True)
class InverseGammaMeans:
    """Independent posteriors in which `scale / mean` is Gamma with the given shape. Arrays are blocks x genes.

    Examples
    --------
    >>> InverseGammaMeans(np.ones((2, 1)), np.array([[1.0], [3.0]])).log_prob_rising().round(3).tolist()
    [-0.288]
    """

    shape: FloatArray
    scale: FloatArray

    @property
    def centre(self) -> FloatArray:
        """The expected log mean."""
        return np.log(self.scale) - special.digamma(self.shape)

    @property
    def sd(self) -> FloatArray:
        """About the standard deviation of the log mean."""
        return np.sqrt(1 + 0.5 / self.shape) / np.sqrt(self.shape)

    def take(self, blocks: IntArray, genes: slice = slice(None)) -> InverseGammaMeans:
        """Some of the blocks and genes."""
        shape = self.shape[blocks] if self.shape.shape[1] == 1 else self.shape[blocks, genes]
        return InverseGammaMeans(shape, self.scale[blocks, genes])

    def log_prob_rising(self) -> FloatArray:
        """For two blocks, the log probability that the first mean is the lower."""
        prob = special.betainc(self.shape[1], self.shape[0], self.scale[1] / self.scale.sum(axis=0))
        return _log_with_tail(prob, 1e-300, self)

    def at(self, z: FloatArray) -> FloatArray:
        """Blocks x genes x z: about the quantiles of the log mean that match the standard normal's `z`."""
        w = z / np.sqrt(self.shape[..., None])
        # The log of a Gamma variable has one exponential tail, and one that is lighter than a normal's.
        skewed = np.where(w > 0, w + w * w / 3, -np.log1p(np.abs(w) + w * w / 2))
        return np.log(self.scale / self.shape)[..., None] + skewed

    def kernel(self, x: FloatArray) -> FloatArray:
        """Blocks x genes x points: the densities of the log means at `x` (genes x points), each up to a factor."""
        below_mode = np.minimum(np.log(self.scale / self.shape)[..., None] - x, 100)
        return np.exp(np.maximum(self.shape[..., None] * (below_mode + 1 - np.exp(below_mode)), -60))


BlockMeans = NormalMeans | InverseGammaMeans


def log_order_probabilities(means: BlockMeans, orders: IntArray) -> FloatArray:
    """Orders x genes: the log probability that the block means rise in each order (rows of block numbers).

    Two blocks have a closed form. More take a chain of integrals, by Gauss-Legendre panels, to about 1e-6.

    Examples
    --------
    >>> alike = NormalMeans(np.zeros((3, 1)), np.ones((3, 1)))
    >>> np.exp(log_order_probabilities(alike, np.array([[0, 1, 2]]))).round(5).tolist()
    [[0.16667]]
    """
    n_blocks, n_genes = orders.shape[1], means.centre.shape[1]
    if n_blocks == 1:
        return np.zeros((len(orders), n_genes))
    if n_blocks == 2:
        return np.array([means.take(order).log_prob_rising() for order in orders])
    width = _ORDERS_TIMES_GENES // max(len(orders), 24) + 1
    parts = [slice(start, start + width) for start in range(0, n_genes, width)]
    prob = np.hstack([_chain_integrals(means.take(np.arange(n_blocks), genes), orders) for genes in parts])
    return np.array(
        [_log_with_tail(row, _RESOLVED, means.take(order)) for row, order in zip(prob, orders, strict=True)]
    )


def _log_with_tail(prob: FloatArray, resolved: float, means: BlockMeans) -> FloatArray:
    """An order that is all but ruled out must still compete fairly with patterns that are ruled out more firmly."""
    log_prob = np.log(np.maximum(prob, resolved))
    if (tail := prob <= resolved).any():
        sd = np.broadcast_to(means.sd, (len(means.sd), len(prob)))
        log_prob[tail] = np.minimum(_log_bound(means.centre[:, tail], sd[:, tail]), log_prob[tail])
    return log_prob


@cache
def _panel_rule() -> tuple[FloatArray, FloatArray, FloatArray]:
    """Nodes and weights on [0, 1], and the matrix from weighted values at the nodes to integrals up to each node."""
    nodes, weights = legendre.leggauss(_NODES_PER_PANEL)
    interpolants = np.linalg.inv(legendre.legvander(nodes, _NODES_PER_PANEL - 1))
    return (
        (nodes + 1) / 2,
        weights / 2,
        legendre.legval(nodes, legendre.legint(interpolants, lbnd=-1)) / weights[:, None],
    )


def _chain_integrals(means: BlockMeans, orders: IntArray) -> FloatArray:
    nodes, weights, within_panel = _panel_rule()
    edges = np.sort(np.hstack(list(means.at(_PANEL_EDGES))), axis=1)
    width = np.diff(edges, axis=1)[..., None]
    n_genes, n_panels, _ = width.shape
    mass = means.kernel((edges[:, :-1, None] + width * nodes).reshape(n_genes, -1))
    mass *= (width * weights).reshape(n_genes, -1)
    mass /= mass.sum(axis=2, keepdims=True)
    earlier_panels = np.triu(np.ones((n_panels, n_panels)), 1)

    def running_integral(masses: FloatArray) -> FloatArray:
        by_panel = masses.reshape(-1, len(nodes))
        before = (by_panel @ np.ones(len(nodes))).reshape(n_genes, n_panels) @ earlier_panels
        return (by_panel @ within_panel + before.reshape(-1, 1)).reshape(n_genes, -1)

    # For some blocks, the probability that they rise in that order and stay below each node. Orders share their starts.
    below = {(block,): running_integral(masses) for block, masses in enumerate(mass)}
    above = [1 - below[(block,)] for block in range(len(mass))]
    prob = np.empty((len(orders), n_genes))
    for row, (*lower, middle, highest) in enumerate(orders.tolist()):
        for length in range(2, len(lower) + 1):
            if (start := tuple(lower[:length])) not in below:
                below[start] = running_integral(below[start[:-1]] * mass[start[-1]])
        prob[row] = np.einsum("gn,gn,gn->g", below[tuple(lower)], mass[middle], above[highest])
    return prob


def _log_bound(centre: FloatArray, sd: FloatArray) -> FloatArray:
    """The normal tail beyond the nearest point at which the means rise: the isotonic regression of their centres."""
    centre, precision = centre - centre[0], sd**-2
    nearest = np.full(centre.shape, -np.inf)
    for first in range(len(centre)):
        pooled = np.cumsum((precision * centre)[first:], axis=0) / np.cumsum(precision[first:], axis=0)
        nearest[first:] = np.maximum(nearest[first:], np.minimum.accumulate(pooled[::-1])[::-1])
    return special.log_ndtr(-np.sqrt(np.sum(precision * (centre - nearest) ** 2, axis=0)))
