"""Sample quality weights against limma, and against the REML equations written out gene by gene."""

import numpy as np
import pytest

from ebayes import stats
from ebayes._messages import ConvergenceWarning
from linear.cases import load
from reference import assert_close


def reml_score(values, design, weights, quality):
    """The derivative of the penalised restricted likelihood in each sample's log variance, for each gene."""
    score = 10 * (quality - 1)
    for y, w in zip(values.T, weights.T * quality, strict=True):
        used = np.isfinite(y) & (w > 0)
        x, z = design[used] * np.sqrt(w[used, None]), y[used] * np.sqrt(w[used])
        hat = x @ np.linalg.pinv(x)
        df, residuals = used.sum() - round(np.trace(hat)), z - hat @ z
        if df > 0 and residuals @ residuals > 1e-20:
            score[used] += residuals**2 * df / (residuals @ residuals) - (1 - np.diag(hat))
    return score / values.shape[1]


# limma stops short of the optimum: by little without observation weights, and by more with them.
@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("array_weights_reml", 2e-3), ("array_weights_reml_groups", 1e-3), ("array_weights_reml_weights", 3e-2)],
)
def test_agrees_with_limma(name, tolerance):
    case = load(name)
    groups = case.adata.obs["batch"] if "var_group" in case.options else None
    result = stats.sample_weights(case.adata.X, case.design, weights=case.weights, groups=groups)
    assert result.converged
    assert result.n_iter <= 10
    assert_close(result.weights, case.expected["sample_weights"], tolerance, relative=True)


@pytest.mark.parametrize("name", ["reml", "reml_weights", "genebygene_weights", "genebygene_missing"])
def test_solves_the_reml_equations(name):
    case = load(f"array_weights_{name}")
    quality = stats.sample_weights(case.adata.X, case.design, weights=case.weights).weights
    weights = np.ones(case.adata.shape) if case.weights is None else case.weights
    # Under the constraint that the weights multiply to 1, the score is the same for all samples.
    assert np.ptp(reml_score(case.adata.X, case.design.to_numpy(float), weights, quality)) < 1e-5
    assert np.prod(quality) == pytest.approx(1)


@pytest.mark.parametrize("absorbed", [False, True])
def test_converges_for_pairs_with_weights_and_missing_values(absorbed):
    rng = np.random.default_rng(0)
    donors = np.arange(14) // 2
    design, weights = np.column_stack([np.eye(7)[donors], np.arange(14) % 2]), rng.uniform(0.3, 3, (14, 300))
    values = rng.normal(size=weights.shape) * np.exp(rng.normal(size=(14, 1))) / np.sqrt(weights)
    values[rng.random(values.shape) < 0.15] = np.nan
    result = stats.sample_weights(values, design, weights=weights, absorb=donors if absorbed else None)
    assert result.converged
    assert np.ptp(reml_score(values, design, weights, result.weights)) < 1e-5


def test_order_and_coding_have_no_say():
    case, rng = load("array_weights_genebygene_missing"), np.random.default_rng(0)
    values, design, order = case.adata.X, case.design.to_numpy(float), rng.permutation(12)
    result = stats.sample_weights(values[order, ::-1], design[order] @ rng.normal(size=(4, 4)))
    assert_close(result.weights, stats.sample_weights(values, design).weights[order])


def test_too_little_information_gives_equal_weights():
    values = np.random.default_rng(0).normal(size=(4, 50))
    assert (stats.sample_weights(values, np.eye(3)[[0, 1, 2, 2]]).weights == 1).all()
    assert (stats.sample_weights(values[:, :1], np.ones((4, 1))).weights == 1).all()


def test_warns_at_the_iteration_limit():
    case = load("array_weights_reml")
    with pytest.warns(ConvergenceWarning, match="2 passes"):
        assert not stats.sample_weights(case.adata.X, case.design, max_iter=2).converged
