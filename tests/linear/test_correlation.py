"""The consensus correlation against limma, and against REML written out with dense matrices."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from ebayes import stats
from ebayes.stats._expression import Block
from linear.cases import load
from reference import assert_close


def deviance(rho, y, design, blocks, weights):
    """Minus twice one gene's restricted log-likelihood, with its variance profiled out."""
    used = np.isfinite(y) & (weights > 0)
    root = np.sqrt(weights[used])
    left, singular, _ = np.linalg.svd(design[used] * root[:, None])
    contrasts = left[:, np.sum(singular > 1e-9) :]
    same = blocks[used, None] == blocks[used]
    covariance = contrasts.T @ (rho * same + (1 - rho) * np.eye(used.sum())) @ contrasts
    errors = contrasts.T @ (root * y[used])
    return len(errors) * np.log(errors @ np.linalg.solve(covariance, errors)) + np.linalg.slogdet(covariance)[1]


def simulate(sizes, n_genes=12, seed=0):
    rng = np.random.default_rng(seed)
    blocks = np.repeat(np.arange(len(sizes)), sizes)
    design = np.column_stack([np.ones(len(blocks)), blocks % 2, rng.normal(size=len(blocks))])
    return rng.normal(size=(len(sizes), n_genes))[blocks] + rng.normal(size=(len(blocks), n_genes)), design, blocks, rng


@pytest.mark.parametrize("name", ["block", "block_weights", "block_pairs"])
def test_agrees_with_limma_and_is_never_less_likely(name):
    case = load(name)
    design, blocks = case.design.to_numpy(float), case.adata.obs[case.options["block"]].to_numpy(str)
    result = stats.consensus_correlation(case.adata.X, design, blocks, weights=case.weights)
    theirs = np.tanh(case.expected["atanh_correlation"])
    # limma stops each gene's iteration early, so its own values are only this close to the optimum.
    assert_close(result.consensus, case.expected["correlation"], 2e-5)
    np.testing.assert_array_equal(np.isnan(result.correlation), np.isnan(theirs))
    assert np.nanmedian(np.abs(result.correlation - theirs)) < 2e-5
    weights = np.ones(case.adata.shape) if case.weights is None else case.weights
    for g in np.argsort(-np.abs(result.correlation - theirs))[:20]:
        gene = case.adata.X[:, g], design, blocks, weights[:, g]
        assert deviance(result.correlation[g], *gene) <= deviance(theirs[g], *gene) + 1e-9


@pytest.mark.parametrize("sizes", [[3] * 8, [2] * 20, [1, 2, 3, 4, 5, 2, 3, 4], [9, 12, 7, 10]])
@pytest.mark.parametrize("kind", ["plain", "sample weights", "weights and missing values"])
def test_each_gene_maximises_its_restricted_likelihood(sizes, kind):
    values, design, blocks, rng = simulate(sizes, n_genes=6)
    weights = {"plain": None, "sample weights": rng.uniform(0.3, 3, len(blocks))}.get(
        kind, rng.uniform(0.3, 3, values.shape)
    )
    if kind.endswith("missing values"):
        values[rng.random(values.shape) < 0.15] = np.nan
        values[blocks % 2 == 1, 0] = np.nan
    result = stats.consensus_correlation(values, design, blocks, weights=weights)
    weights = np.broadcast_to(1.0 if weights is None else weights.T, values.T.shape)
    for y, w, rho in zip(values.T, weights, result.correlation, strict=True):
        limits = 0.01 - 1 / (max(sizes) - 1), 0.99
        best = minimize_scalar(deviance, bounds=limits, args=(y, design, blocks, w), options={"xatol": 1e-8})
        assert rho == pytest.approx(best.x, abs=1e-5)


def test_order_coding_and_unit_weights_have_no_say():
    values, design, blocks, rng = simulate([2, 3, 4] * 4, n_genes=100)
    expected = stats.consensus_correlation(values, design, blocks).correlation
    order, recoded = rng.permutation(len(blocks)), design @ rng.normal(size=(3, 4))
    result = stats.consensus_correlation(
        values[order] + 1e4, recoded[order], blocks[order].astype(str), weights=np.ones(values.shape)
    )
    assert_close(result.correlation, expected)


def test_structural_zeros_are_left_out():
    values, design, blocks, rng = simulate([3] * 8)
    zeros = rng.random(values.shape) < 0.1
    marked = stats.Expression.of(values).then(lambda block: Block(block.values, structural=zeros))
    expected = stats.consensus_correlation(np.where(zeros, np.nan, values), design, blocks)
    assert_close(stats.consensus_correlation(marked, design, blocks).correlation, expected.correlation)


@pytest.mark.parametrize("weighted", [False, True])
def test_without_information_the_consensus_is_zero(weighted):
    values, design, blocks, _ = simulate([3] * 6)
    weights = np.ones(values.shape) if weighted else None
    spanning = np.column_stack([design, np.eye(6)[blocks]])
    for arguments in [(values, design, np.arange(18)), (values, spanning, blocks), (values * 0 + 3, design, blocks)]:
        result = stats.consensus_correlation(*arguments, weights=weights)
        assert result.consensus == 0
        assert np.isnan(result.correlation).all()


def test_blocks_of_the_wrong_length_are_refused():
    values, design, blocks, _ = simulate([3] * 6)
    with pytest.raises(ValueError, match=r"18 samples.*`blocks` has 17"):
        stats.consensus_correlation(values, design, blocks[1:])
