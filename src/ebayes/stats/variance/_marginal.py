"""The published mixture of marginal distributions for variance classes (Li et al. 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ebayes._messages import check_choice, check_fraction
from ebayes._typing import BoolArray, FloatArray, IntArray
from ebayes.stats._expression import Block, Expression
from ebayes.stats._mixture import fit_mixture, mixture_posterior
from ebayes.stats.variance._classes import CLASSES, EQUAL, HIGHER, LOWER, assign_variance_classes
from ebayes.stats.variance._exchangeable import ClassParameters, ExchangeableModel
from ebayes.stats.variance._groups import Moments, as_sides, check_enough_genes, divide, for_all_genes, moments
from ebayes.stats.variance._tests import TESTS, compare

#: The Dirichlet(2, 2, 2) prior on the proportions adds one gene to each class.
_PSEUDO_COUNT = 1.0
_N_FALLBACK_GENES = 10


@dataclass(frozen=True)
class MarginalState:
    """The mixture at one set of parameters."""

    parameters: ClassParameters
    proportions: FloatArray
    log_likelihood: float
    #: Genes x classes (higher, equal, lower); NaN for genes that were left out.
    posterior: FloatArray = field(repr=False)
    #: Each gene's class: the starting one before EM, and the most probable one after it.
    classes: IntArray = field(repr=False)

    @property
    def penalised_log_likelihood(self) -> float:
        """What EM maximises: the log-likelihood plus the log Dirichlet(2, 2, 2) density of the proportions."""
        return self.log_likelihood + float(np.log(120) + _PSEUDO_COUNT * np.log(self.proportions).sum())


@dataclass(frozen=True)
class MarginalRun:
    """One start, and where EM took it."""

    #: The test that gave the starting classes, or ``"given"``.
    start: str
    initial: MarginalState
    final: MarginalState
    n_iter: int
    converged: bool


@dataclass(frozen=True)
class MarginalClasses:
    """The published mixture, fitted from each start."""

    runs: tuple[MarginalRun, ...]
    #: The run that is kept: the likeliest of those whose largest class is "equal", or of all if there is none.
    best: MarginalRun
    #: Genes x (cases, reference): the number of values, their mean and standard deviation, as the model saw them.
    n: FloatArray = field(repr=False)
    mean: FloatArray = field(repr=False)
    spread: FloatArray = field(repr=False)

    @property
    def log2_ratio(self) -> FloatArray:
        """The log2 of each gene's standard deviation in the cases over that in the reference."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log2(self.spread[:, 0] / self.spread[:, 1])

    @property
    def posterior(self) -> FloatArray:
        """Genes x classes (higher, equal, lower), of the kept run."""
        return self.best.final.posterior


def marginal_variance_classes(
    values: ArrayLike | Expression,
    sides: ArrayLike,
    *,
    standardize: bool = True,
    start_tests: str | Sequence[str] = "levene",
    start_level: float = 0.05,
    start_classes: ArrayLike | None = None,
    tol: float = 1e-7,
    max_iter: int = 1000,
) -> MarginalClasses:
    """Fit the mixture of Li et al. (2018), in which a gene's variance is higher, equal or lower in the cases.

    The classes also differ in mean and in overall variance, and the fit uses them for that: with shuffled labels it
    puts about half of the genes or more in a changed class. Use it to reproduce published work, and otherwise
    :func:`moderated_variance_classes`.

    Missing values are left out. So are genes with fewer than two values in a group, or with no variance in either.

    Parameters
    ----------
    values
        Samples x genes.
    sides
        For each sample 1 (a case), -1 (the reference) or 0 (neither).
    standardize
        Give each gene mean 0 and variance 1, then drop the last sample of the larger group (the reference, in a tie).
    start_tests, start_level
        One or more tests of :func:`variance_test`. Each starts one run, with the genes that are significant at this
        level in the changed classes.
    start_classes
        Each gene's class (0 higher, 1 equal, 2 lower), to start one more run from.
    tol, max_iter
        See :func:`fit_mixture`.

    Examples
    --------
    >>> values = np.random.default_rng(0).normal(size=(40, 300))
    >>> values[:20, :30] *= 4
    >>> values[:20, 30:60] /= 4
    >>> fit = marginal_variance_classes(values, np.repeat([1, -1], 20), standardize=False)
    >>> fit.best.final.proportions.round(1).tolist()
    [0.1, 0.8, 0.1]
    """
    tests = list(dict.fromkeys([start_tests] if isinstance(start_tests, str) else start_tests))
    for test in tests:
        check_choice("start_tests", test, TESTS)
    check_fraction("start_level", start_level)
    if not tests and start_classes is None:
        msg = "The fit needs a start: give at least one of `start_tests`, or `start_classes`."
        raise ValueError(msg)
    expression = Expression.of(values)
    side = as_sides(sides, expression.n_samples).reshape(expression.n_samples)
    summary, pvalues = expression.map_genes(partial(_summarise, side=side, standardize=standardize, tests=tests))

    n, mean, sum_squares = summary.transpose(2, 0, 1)
    variance = divide(sum_squares, n - 1)
    used = variance.sum(axis=1) > 0
    check_enough_genes(used, "at least two values in each group")
    case_moments, reference_moments = (Moments(*summary[used, i].T) for i in range(2))
    model = ExchangeableModel((case_moments, reference_moments), _sizes(side, standardize))
    is_higher = variance[used, 0] > variance[used, 1]
    starts = {test: _start_from_test(pvalues[test][used], is_higher, start_level) for test in tests}
    if start_classes is not None:
        starts["given"] = _checked_start(start_classes, used)

    runs = tuple(_run(model, name, classes, used, tol, max_iter) for name, classes in starts.items())
    best = max(runs, key=lambda run: (run.final.proportions.argmax() == EQUAL, run.final.penalised_log_likelihood))
    return MarginalClasses(runs, best, n, mean, np.sqrt(variance))


def modelled_values(values: FloatArray, side: IntArray, *, standardize: bool) -> tuple[FloatArray, FloatArray]:
    """The samples x genes of the cases and of the reference, as the model sees them."""
    values, is_case = values[side != 0], side[side != 0] > 0
    if standardize:
        overall = moments(values)
        values = divide(values - overall.mean, np.sqrt(overall.variance))
    n_cases, n_reference = _sizes(side, standardize)
    return values[is_case][:n_cases], values[~is_case][:n_reference]


def _sizes(side: IntArray, standardize: bool) -> tuple[int, int]:
    """How many cases and reference samples are modelled. A standardised profile has lost a dimension, so one goes."""
    n_cases, n_reference = int(np.sum(side > 0)), int(np.sum(side < 0))
    return (n_cases - standardize, n_reference) if n_cases > n_reference else (n_cases, n_reference - standardize)


def _summarise(
    block: Block, *, side: IntArray, standardize: bool, tests: list[str]
) -> tuple[FloatArray, dict[str, FloatArray]]:
    """Genes x groups x (n, mean, sum of squares), and each test's p-values."""
    cases, reference = modelled_values(block.values, side, standardize=standardize)
    summary = np.array([moments(cases), moments(reference)]).transpose(2, 0, 1)
    return summary, {test: compare(cases, reference, test)[1] for test in tests}


def _start_from_test(pvalues: FloatArray, is_higher: BoolArray, level: float) -> IntArray:
    direction = np.where(is_higher, HIGHER, LOWER)
    classes = np.where(pvalues < level, direction, EQUAL)
    counts = np.bincount(classes, minlength=3)
    if counts[[HIGHER, LOWER]].min() >= 2 and counts[EQUAL] == counts.max():
        return classes
    # From the surest higher gene to the surest lower one, so that both classes start even if no gene points their way.
    evidence = -np.log(np.fmax(np.nan_to_num(pvalues, nan=1), 1e-300))
    order = np.argsort(np.where(is_higher, -evidence, evidence), kind="stable")
    n_best = min(_N_FALLBACK_GENES, len(order) // 4)
    classes[:] = EQUAL
    classes[order[:n_best]], classes[order[-n_best:]] = HIGHER, LOWER
    return classes


def _checked_start(start_classes: ArrayLike, used: BoolArray) -> IntArray:
    classes = np.asarray(start_classes)
    if classes.shape != used.shape or not np.isin(classes[used], (HIGHER, EQUAL, LOWER)).all():
        msg = f"`start_classes` must give one of the classes {CLASSES} (as 0, 1, 2) to each of the {len(used)} genes."
        raise ValueError(msg)
    classes = classes[used].astype(int)
    if (counts := np.bincount(classes, minlength=3)).min() < 2:
        found = ", ".join(f"{count} {name}" for count, name in zip(counts, CLASSES, strict=True))
        msg = (
            f"`start_classes` needs at least two genes in each class, but has {found}. Add some, or start from a test."
        )
        raise ValueError(msg)
    return classes


def _run(
    model: ExchangeableModel, name: str, classes: IntArray, used: BoolArray, tol: float, max_iter: int
) -> MarginalRun:
    def state(vector: FloatArray, proportions: FloatArray, given: IntArray | None = None) -> MarginalState:
        fitted, log_likelihood = mixture_posterior(model.log_density(vector), proportions)
        posterior = for_all_genes(fitted.T, used)
        assigned = assign_variance_classes(posterior)
        if given is not None:
            assigned[used] = given
        return MarginalState(model.to_parameters(vector), proportions, log_likelihood, posterior, assigned)

    membership = (classes == np.arange(3)[:, None]).astype(float)
    vector, proportions = model.start(membership), membership.mean(axis=1)
    fit = fit_mixture(
        model.log_density, model.maximise, vector, proportions, pseudo_counts=_PSEUDO_COUNT, tol=tol, max_iter=max_iter
    )
    initial, final = state(vector, proportions, classes), state(fit.parameters, fit.proportions)
    return MarginalRun(name, initial, final, fit.n_iter, fit.converged)
