"""Smoothers, tails, adjusted p-values and the variance prior."""

import numpy as np
import pytest
import scipy.stats

from ebayes import stats
from ebayes.stats._tails import f_tail, t_two_sided
from linear.cases import load
from reference import assert_close


@pytest.mark.parametrize("name", ["plain", "tied", "weighted", "weighted_tied"])
def test_lowess_matches_r(name):
    case = load("smoothers")
    values = case.adata.X
    x = values[0].round(1) if "tied" in name else values[0]
    smooth = stats.lowess(x, values[1] - values[3], weights=case.weights[0] if "weighted" in name else None)
    assert_close(smooth, case.expected[f"fit:{name}"])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("x", [[np.nan] * 3, [1.0], [1.0, 2.0], [3.0] * 30, [0.0] * 25 + [1.0] * 5, range(30)])
def test_lowess_follows_a_line_on_any_points(x, weighted):
    x = np.array(x, dtype=float)
    assert_close(stats.lowess(x, 2 * x + 1, weights=1.0 + np.arange(len(x)) if weighted else None), 2 * x + 1)


@pytest.mark.parametrize("df", [0.5, 1, 2.5, 12, 400, 2e6, np.inf])
@pytest.mark.parametrize("df_tested", [1, 2, 7, 150])
def test_tabulated_tails_match_scipy(df_tested, df):
    f = np.concatenate([np.geomspace(1e-8, 1e5, 3000), [0, np.inf, np.nan]])
    expected = scipy.stats.chi2.sf(f * df_tested, df_tested) if df == np.inf else scipy.stats.f.sf(f, df_tested, df)
    representable = ~(expected < 1e-280)
    tail = f_tail(f, df_tested, df)
    assert_close(tail[representable], expected[representable], relative=True)
    assert np.all(tail[~representable] < 1e-270)


def test_tails_take_each_genes_own_df():
    rng = np.random.default_rng(0)
    t, df = rng.normal(size=5000) * 3, np.where(rng.random(5000) < 0.5, 7.0, rng.uniform(1, 30, 5000))
    assert_close(t_two_sided(t, df), 2 * scipy.stats.t.sf(np.abs(t), df), relative=True)


@pytest.mark.parametrize(
    ("name", "source", "column"),
    [("p_adjust", "two_group", "p:cond[T.trt]"), ("p_adjust_missing", "missing_moments", "p:group[T.C]")],
)
def test_adjusted_pvalues_match_r(name, source, column):
    pval = load(source).expected[column]
    for key, expected in load(name).expected.items():
        assert_close(stats.adjust_pvalues(pval, key.partition(":")[2].lower()), expected, relative=True)


def simulate_variances(prior_df, df, rng):
    truth = np.ones(len(df)) if prior_df == np.inf else prior_df / rng.chisquare(prior_df, len(df))
    return 0.3 * truth * rng.chisquare(np.maximum(df, 1)) / np.maximum(df, 1)


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("prior_df", [1, 4])
def test_the_likelihood_recovers_the_prior_however_many_genes_have_no_df(prior_df, robust):
    rng = np.random.default_rng(0)
    df = rng.integers(0, 5, 20_000)
    squeezed = stats.squeeze_variances(simulate_variances(prior_df, df, rng), df, robust=robust)
    assert squeezed.estimator == "likelihood"
    assert squeezed.bulk_df == pytest.approx(prior_df, rel=0.08)
    assert squeezed.prior_variance[0] == pytest.approx(0.3, rel=0.05)


def test_the_prior_df_maximises_the_likelihood():
    rng = np.random.default_rng(0)
    df = rng.integers(1, 9, 500)
    variance = simulate_variances(4, df, rng)
    squeezed = stats.squeeze_variances(variance, df)

    def log_likelihood(prior_df):
        halves = np.array([prior_df, squeezed.bulk_df]) / 2
        scale = squeezed.prior_variance * np.exp(np.diff(np.log(halves) - scipy.special.digamma(halves)))
        return scipy.stats.f.logpdf(variance, df, prior_df, scale=scale).sum()

    assert log_likelihood(squeezed.bulk_df) > max(log_likelihood(squeezed.bulk_df * k) for k in (0.9999, 1.0001))


@pytest.mark.parametrize("estimator", ["moments", "likelihood"])
@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("trended", [False, True])
def test_zero_and_missing_variances_have_no_say(estimator, robust, trended):
    rng = np.random.default_rng(0)
    variance, x = simulate_variances(4, np.full(303, 6), rng), rng.normal(size=303)
    variance[:3], x[0] = [np.nan, 0, 1e-30], np.nan
    with_them, without = (
        stats.squeeze_variances(variance[i:], 6, trend=x[i:] if trended else None, robust=robust, estimator=estimator)
        for i in (0, 3)
    )
    assert_close(with_them.variance[3:], without.variance)


@pytest.mark.parametrize("estimator", ["moments", "likelihood"])
@pytest.mark.parametrize("robust", [False, True])
def test_equal_variances_give_an_infinite_prior_df(estimator, robust):
    squeezed = stats.squeeze_variances(np.full(50, 2.0), 4, robust=robust, estimator=estimator)
    assert squeezed.bulk_df == np.inf
    assert_close(squeezed.df, 200)


def test_a_handful_of_genes_is_not_moderated():
    squeezed = stats.squeeze_variances([1.0, 2.0, 3.0], 4)
    assert (squeezed.bulk_df, squeezed.estimator) == (0, "none")
    assert_close(squeezed.variance, [1, 2, 3])
