"""The stored outputs of MMDvariance."""

import json

import numpy as np
import pytest
from scipy import stats as scipy_stats

import ebayes as eb
from ebayes.stats._mixture import mixture_posterior
from ebayes.stats.variance._exchangeable import ClassParameters, ExchangeableModel
from ebayes.stats.variance._groups import moments
from ebayes.stats.variance._marginal import modelled_values
from ebayes.stats.variance._tests import TESTS
from reference import STORED, assert_close, cases, public, public_study, read_study, read_table

FOLDER = STORED / "variance"
CASES = ["raw", "standardized", "leukemia_first50", "leukemia_first3000"]


def expression():
    return read_study(FOLDER / "expression.csv", FOLDER / "expression_samples.csv")


def stored_case(name):
    """The study, the stored fit, and its posteriors."""
    folder, adata = FOLDER, expression()
    if name.startswith("leukemia"):
        folder, adata = public("reference", "variance", "public"), public_study("leukemia")
        adata = adata[adata.obs["BT"].isin(["T2", "B3"]), : int(name.removeprefix("leukemia_first"))].copy()
        adata.obs["status"] = np.where(adata.obs["BT"] == "T2", "case", "control")
    return adata, cases(folder)[name], read_table(folder / f"{name}.csv")


def stored_parameters(case):
    stored = case["parameters"]
    arrays = [
        np.array([[stored.get(f"{name}.{group}{i}", stored["sigma2.2"]) for group in "cn"] for i in (1, 2, 3)])
        for name in ("mu", "sigma2", "rho")
    ]
    return ClassParameters(*arrays), np.array([stored[f"pi.{i}"] for i in (1, 2, 3)])


def to_vector(model, parameters):
    rho = parameters.correlation
    log_ratio = np.log((1 + (model.n_samples - 1) * rho) / (1 - rho))
    mean, log_variance = (parameters.mean - model.origin) / model.unit, np.log(parameters.variance / model.unit**2)
    return np.ravel([mean, log_variance, log_ratio])


def at_stored_parameters(adata, case):
    """The posterior and the penalised log-likelihood."""
    side = np.where(adata.obs["status"] == "case", 1, -1)
    groups = modelled_values(adata.X, side, standardize=case["options"]["scaleFlag"])
    model = ExchangeableModel([moments(group) for group in groups], [len(group) for group in groups])
    parameters, proportions = stored_parameters(case)
    posterior, log_likelihood = mixture_posterior(model.log_density(to_vector(model, parameters)), proportions)
    return posterior.T, log_likelihood + scipy_stats.dirichlet.logpdf(proportions / proportions.sum(), [2, 2, 2])


def fitted(adata, case):
    standardize = case["options"]["scaleFlag"]
    eb.tl.variance_classes(adata, "status", reference="control", method="marginal", standardize=standardize)
    return eb.get.model(adata, "variance")


@pytest.mark.parametrize("name", CASES)
def test_posteriors_at_the_stored_parameters(name):
    adata, case, expected = stored_case(name)
    assert_close(at_stored_parameters(adata, case)[0], expected, 1e-10)


@pytest.mark.parametrize("name", CASES)
def test_same_start_and_a_likelihood_no_lower(name):
    adata, case, _ = stored_case(name)
    starts = fitted(adata, case).starts.set_index("stage")
    assert {label: starts.loc["initial", f"n_{label}"] for label in case["initial_classes"]} == case["initial_classes"]
    assert starts.loc["final", "penalised_log_likelihood"] >= at_stored_parameters(adata, case)[1]


@pytest.mark.parametrize("name", ["raw", "standardized"])
def test_converged_fits_have_the_same_parameters_and_classes(name):
    adata, case, expected = stored_case(name)
    model, (parameters, proportions) = fitted(adata, case), stored_parameters(case)
    assert_close(model.proportions.iloc[0], proportions, 1e-3)
    for column, values in vars(parameters).items():
        assert_close(model.class_parameters[column], values.ravel(), 1e-3)
    assert adata.var["variance_class"].value_counts().to_dict() == case["classes"]
    assert_close(eb.get.posteriors(adata, "variance"), expected, 1e-2)


@pytest.mark.parametrize("test", TESTS)
def test_the_eight_tests(test):
    adata, expected = expression(), read_table(FOLDER / "tests.csv")
    result = eb.stats.variance_test(adata.X, adata.obs["status"] == "case", test)
    assert_close(result.statistic, expected[f"{test}_stat"])
    # R takes 1 - cdf, which leaves an absolute error.
    np.testing.assert_allclose(result.pval, expected[f"{test}_pval"], rtol=1e-8, atol=1e-15)


@pytest.mark.parametrize(("criterion", "name"), [("correlation", "cor"), ("skewness",) * 2, ("kurtosis",) * 2])
def test_box_cox(criterion, name):
    adata, expected = expression(), json.loads((FOLDER / "cases.json").read_text())["box_cox"][name]
    adata.X = 2 ** (adata.X / 2)
    eb.pp.box_cox(adata, criterion=criterion)
    assert_close(adata.obs["box_cox_lambda"], expected["per_sample"])
    assert_close(eb.get.box_cox(adata).power, expected["mean_lambda"])
    assert_close(adata.layers["box_cox"], (adata.X ** expected["mean_lambda"] - 1) / expected["mean_lambda"])
