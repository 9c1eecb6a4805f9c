"""The published method, its tests and its transforms, against slow formulas and with every option."""

import numpy as np
import pytest
from scipy import optimize, special
from scipy import stats as scipy_stats

import ebayes as eb
from ebayes._messages import ConvergenceWarning, EbayesWarning
from ebayes.stats.variance._tests import TESTS
from reference import assert_close
from variance.studies import assert_same, in_order, simulated, table

RAW = {"method": "marginal", "standardize": False}


def with_missing(adata, share=0.15):
    adata.X[np.random.default_rng(1).random(adata.shape) < share] = np.nan
    return adata


def slow_log_density(values, mean, variance, correlation):
    values = values[~np.isnan(values)]
    covariance = variance * (correlation + (1 - correlation) * np.eye(len(values)))
    return scipy_stats.multivariate_normal.logpdf(values, np.full(len(values), mean), covariance)


def test_missing_values_are_left_out_of_the_multivariate_normal():
    adata = with_missing(simulated((8, 7), 40, n_changed=8))
    table(adata, **RAW)
    model, joint = eb.get.model(adata, "variance"), np.zeros((40, 3))
    for i, row in enumerate(model.class_parameters.itertuples()):
        values = adata.X[8:] if row.group == "case" else adata.X[:8]
        joint[:, i // 2] += [slow_log_density(gene, row.mean, row.variance, row.correlation) for gene in values.T]
    joint += np.log(model.proportions.to_numpy())
    assert_close(eb.get.posteriors(adata, "variance"), special.softmax(joint, axis=1))
    assert_close(model.log_likelihood, special.logsumexp(joint, axis=1).sum())


def test_a_general_optimiser_cannot_improve_a_fit_with_missing_values():
    adata = with_missing(simulated((10, 12), 200))
    fit = eb.stats.marginal_variance_classes(adata.X, np.repeat([-1, 1], [10, 12]), standardize=False, tol=1e-10)
    final, n = fit.best.final, fit.n[:, None]

    def loss(vector):
        mean, variance, rho = vector.reshape(3, 3, 2).copy()
        variance[1] = variance[1].mean()
        within, between = variance * (1 - rho), variance * (1 + (n - 1) * rho)
        deviance = n * np.log(2 * np.pi) + (n - 1) * (np.log(within) + fit.spread[:, None] ** 2 / within)
        deviance += np.log(between) + n * (fit.mean[:, None] - mean) ** 2 / between
        return -special.logsumexp(np.log(final.proportions) - deviance.sum(axis=2) / 2, axis=1).sum()

    start = np.ravel(list(vars(final.parameters).values()))
    order = {"type": "ineq", "fun": lambda v: np.array([v[6] - v[7], v[11] - v[10]])}
    bounds = [(x - 0.005, x + 0.005) for x in start]
    assert_close(-loss(start), final.log_likelihood)
    assert optimize.minimize(loss, start, bounds=bounds, constraints=order).fun > loss(start) - 1e-5


@pytest.mark.parametrize("seed", range(4))
def test_variances_keep_their_order_without_any_change(seed):
    adata = simulated((6, 6), 60, seed, n_changed=0)
    table(adata, method="marginal", standardize=seed % 2 == 0)
    higher, equal, lower = eb.get.model(adata, "variance").class_parameters["variance"].to_numpy().reshape(3, 2)
    assert higher[0] >= higher[1] * (1 - 1e-12)
    assert lower[0] <= lower[1] * (1 + 1e-12)
    assert_close(equal[0], equal[1])


def test_units_and_a_huge_mean_change_nothing():
    adata, moved = simulated(), simulated()
    moved.X = moved.X * 100 + 1e8
    columns = ["variance_class", "prob_higher", "prob_lower", "log2_ratio"]
    assert_same(table(adata, **RAW)[columns], table(moved, input_scale="as_is", **RAW)[columns])


def test_several_starts_are_all_reported_and_the_best_is_kept():
    adata = simulated()
    adata.var["guess"] = np.repeat([3, 1, 2], [30, 30, 540])
    found = table(adata, method="marginal", start_tests=TESTS, start_level=0.01, start_classes="guess")
    model, by_gene = eb.get.model(adata, "variance"), eb.get.variance_starts(adata)
    initial, final = (model.starts[model.starts["stage"] == stage] for stage in ("initial", "final"))
    assert final["start"].tolist() == [*TESTS, "given"]
    assert (final["penalised_log_likelihood"].to_numpy() >= initial["penalised_log_likelihood"].to_numpy()).all()
    assert len(model.start_parameters) == 9 * 2 * 6

    proportions = model.start_parameters.query("stage == 'final'").pivot_table("proportion", "start", "variance_class")
    eligible = final[final["start"].isin(proportions.index[proportions.idxmax(axis=1) == "equal"])]
    assert final.query("kept")["penalised_log_likelihood"].item() == eligible["penalised_log_likelihood"].max()
    assert_close(by_gene.query("kept and stage == 'final'")["prob_higher"], found["prob_higher"])
    given = by_gene.query("start == 'given' and stage == 'initial'")["variance_class"]
    assert given.tolist() == ["lower"] * 30 + ["higher"] * 30 + ["equal"] * 540
    assert "shuffled labels" in model.summary


def test_too_few_significant_genes_start_from_the_best_ten():
    adata = simulated(n_changed=0)
    table(adata, method="marginal", start_level=1e-9)
    assert eb.get.model(adata, "variance").starts.loc[0, ["n_higher", "n_equal", "n_lower"]].tolist() == [10, 580, 10]


@pytest.mark.parametrize(("name", "log"), [("log2", np.log2), ("ln", np.log), ("log10", np.log10)])
@pytest.mark.parametrize("offset", [0, -300])
def test_log_transforms(name, log, offset):
    stored, by_hand = simulated(), simulated()
    stored.X = 2**stored.X + offset
    by_hand.X = log(stored.X - stored.X.min() + 1 if offset else stored.X)
    assert_same(table(stored, transform=name, **RAW), table(by_hand, input_scale="as_is", **RAW))


def test_the_box_cox_option_is_the_preprocessing_step():
    adata = with_missing(simulated(), 0.02)
    grid = np.arange(-3, 4, 0.25)
    eb.pp.box_cox(adata, criterion="skewness", lambdas=grid)
    assert np.array_equal(np.isnan(adata.layers["box_cox"]), np.isnan(adata.X))
    direct = table(adata, transform="box_cox", box_cox_criterion="skewness", box_cox_lambdas=grid, **RAW)
    assert eb.get.box_cox(adata, "variance").power == eb.get.box_cox(adata).power
    assert_same(direct, table(adata, layer="box_cox", **RAW))


@pytest.mark.parametrize(
    ("criterion", "slow"),
    [
        ("skewness", lambda x: abs(scipy_stats.skew(x, bias=False))),
        ("kurtosis", lambda x: abs(scipy_stats.kurtosis(x, bias=False))),
        ("correlation", lambda x: np.corrcoef(np.sort(x), special.ndtri((np.arange(len(x)) + 0.5) / len(x)))[0, 1]),
    ],
)
def test_box_cox_criteria(criterion, slow):
    values = with_missing(simulated((2, 2), 60, n_changed=0)).X - 9
    values[0] = np.nan
    fit = eb.stats.fit_box_cox(values, criterion=criterion, lambdas=[-2, 1e-15, 0.5, 3])
    shifted = values[1:] - np.nanmin(values) + 1
    assert_close(fit.curves[1:], [[slow(special.boxcox(x[~np.isnan(x)], p)) for p in fit.lambdas] for x in shifted])
    assert np.isnan(fit.sample_powers[0])


def test_box_cox_guards():
    adata = simulated()
    with pytest.warns(EbayesWarning, match="an end of `lambdas`"):
        copied = eb.pp.box_cox(adata, lambdas=[5, 6], copy=True)
    assert "box_cox" in copied.layers
    with pytest.raises(ValueError, match="finite numbers"):
        eb.pp.box_cox(adata, lambdas=[])
    with pytest.raises(ValueError, match="across genes"):
        eb.pp.box_cox(adata[:, :3].copy())
    with pytest.raises(KeyError, match="no layer or result"):
        eb.get.box_cox(adata)


@pytest.mark.parametrize("test", TESTS)
def test_tests_leave_missing_values_out(test):
    values, case = with_missing(simulated((9, 8), 12, n_changed=2)).X, np.arange(17) >= 9
    values[:8, 0], values[:, 1] = np.nan, 0.1
    result = eb.stats.variance_test(values, case, test)
    assert np.isnan(result.pval[:2]).all()
    for gene, pval in zip(values.T[2:], result.pval[2:], strict=True):
        kept = ~np.isnan(gene)
        assert_close(pval, eb.stats.variance_test(gene[kept, None], case[kept], test).pval)


def test_the_iteration_limit_warns():
    adata = simulated()
    with pytest.warns(ConvergenceWarning):
        table(adata, method="marginal", max_iter=1)
    assert not eb.get.model(adata, "variance").converged


def test_each_comparison_is_fitted_on_its_own_samples():
    adata = simulated((10, 12, 8))
    eb.tl.variance_classes(adata, "group", method="marginal")
    assert_same(in_order(adata, "B vs A"), table(adata[:22].copy(), method="marginal"))
