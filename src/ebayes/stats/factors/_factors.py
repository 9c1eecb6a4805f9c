"""A fitted factor model, and the rotation that makes it unique."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ebayes._typing import FloatArray
from ebayes.stats._expression import Block, Expression

#: R's `varimax` stops here, short of the optimum. Stopping with it gives the loadings that FAMT reports.
_VARIMAX_TOLERANCE = 1e-5
_VARIMAX_MAX_STEPS = 1000


@dataclass(frozen=True)
class Factors:
    """Hidden factors, the strongest first. Made by :func:`estimate_factors`."""

    #: Samples x factors, with a variance near 1.
    scores: FloatArray = field(repr=False)
    #: Genes x factors: each gene's correlation with each factor. NaN for a gene that cannot estimate them.
    loadings: FloatArray = field(repr=False)
    #: Genes x factors: the change in a gene's values for one unit of a score.
    coefficients: FloatArray = field(repr=False)
    #: For 0, 1, 2, ... factors, the inflation of the variance of the number of false positives. Empty if not chosen.
    criterion: FloatArray = field(default_factory=lambda: np.empty(0), repr=False)
    #: For 0, 1, 2, ... factors, the variance of unaffected genes' estimated effects, relative to that with none.
    confounding: FloatArray = field(default_factory=lambda: np.empty(0), repr=False)
    #: Each factor's multiple correlation with the tested effects, once the rest of the design is taken out.
    tested_correlation: FloatArray = field(default_factory=lambda: np.empty(0), repr=False)
    #: Each gene's share of variance that is its own, corrected for the degrees of freedom that the scores use up.
    specific_variance: FloatArray = field(default_factory=lambda: np.empty(0), repr=False)

    @property
    def n_factors(self) -> int:
        """The number of factors, which may be 0."""
        return self.scores.shape[1]

    @property
    def communality(self) -> FloatArray:
        """Each gene's share of variance that the factors explain."""
        return np.where(np.isnan(self.specific_variance), np.nan, np.sum(self.loadings**2, axis=1))

    @property
    def common_variance(self) -> float:
        """The share of the standardised genes' variance that the factors explain."""
        common = np.nansum(self.loadings**2)
        return float(common and common / (common + np.nansum(self.specific_variance)))

    def remove_from(self, values: ArrayLike | Expression) -> Expression:
        """The values without the factors' part. Tests of these would count degrees of freedom that are spent."""
        return Expression.of(values).then(partial(_subtract, scores=self.scores), np.nan_to_num(self.coefficients))


def _subtract(block: Block, coefficients: FloatArray, *, scores: FloatArray) -> Block:
    return replace(block, values=block.values - scores @ coefficients.T)


def no_factors(n_samples: int, n_genes: int) -> Factors:
    """The model in which all variance is specific."""
    empty = np.empty((n_genes, 0))
    return Factors(np.empty((n_samples, 0)), empty, empty, specific_variance=np.ones(n_genes))


def rotated(scores: FloatArray, loadings: FloatArray, coefficients: FloatArray, psi: FloatArray) -> Factors:
    """Rotate by varimax, order by variance explained, and give each factor the sign of its largest loadings."""
    n_samples, n_factors = scores.shape
    known = np.ascontiguousarray(loadings[psi < 1].T)
    rotation = varimax(known)
    known = rotation.T @ known
    squares = known * known
    rotation *= np.where(np.einsum("fg,fg->f", squares, known) < 0, -1, 1)
    rotation = rotation[:, np.argsort(-squares.sum(axis=1))]
    specific = psi * n_samples / (n_samples - n_factors)
    return Factors(scores @ rotation, loadings @ rotation, coefficients @ rotation, specific_variance=specific)


def varimax(loadings: FloatArray) -> FloatArray:
    """The rotation of factors x genes that maximises the variance of the squared loadings (Kaiser 1958)."""
    rotation, objective = np.eye(len(loadings)), 0.0
    if len(loadings) < 2 or not loadings.size:
        return rotation
    directions = loadings / np.linalg.norm(loadings, axis=0)
    for _ in range(_VARIMAX_MAX_STEPS):
        turned = rotation.T @ directions
        gradient = turned * turned
        gradient -= gradient.mean(axis=1, keepdims=True)
        gradient *= turned
        left, singular, right = np.linalg.svd(directions @ gradient.T)
        rotation, previous, objective = left @ right, objective, singular.sum()
        if objective <= previous * (1 + _VARIMAX_TOLERANCE):
            break
    return rotation


def leading_axes(gram: FloatArray, count: int) -> FloatArray:
    """Samples x `count`: the eigenvectors of a samples x samples matrix, from the largest eigenvalue down."""
    from scipy.linalg import eigh

    return eigh(gram, subset_by_index=(len(gram) - count, len(gram) - 1), overwrite_a=True)[1][:, ::-1]
