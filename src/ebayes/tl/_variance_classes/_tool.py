"""The public function, and the choice of its method."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, get_args

import pandas as pd

from ebayes._messages import check_choice, check_count, check_fraction
from ebayes._study import Data, InputScale, Level, Mask, Names, Study, Weights
from ebayes.stats._multiple import Adjustment
from ebayes.stats.counts import Counts
from ebayes.stats.variance._box_cox import Criterion, Transform
from ebayes.stats.variance._tests import TestName
from ebayes.tl._options import check_left_out, explains_missing
from ebayes.tl._run import Analysis, method_of, run
from ebayes.tl._variance_classes._marginal import MARGINAL_OPTIONS, check_marginal, marginal_classes
from ebayes.tl._variance_classes._moderated import moderated_classes

_NOT_TAKEN: dict[tuple[str, ...], str] = {
    ("contrasts", "term"): "It compares `groups` with a `reference`, which may be 'rest'. To pool levels, merge them.",
    ("block", "correlation"): (
        "Its samples must be independent. Keep one for each block with `mask_obs`, or average each block's samples."
    ),
    ("estimate_weights",): "Weights from the residuals would take up the differences in spread that it looks for.",
    ("robust", "estimator", "loss"): "Its spreads are absolute deviations, with no prior on the genes' variances.",
    ("alternative",): "It gives each direction its own probability: see `prob_higher` and `prob_lower`.",
}


@explains_missing(_NOT_TAKEN)
def variance_classes(
    adata: Data,
    groupby: str | None = None,
    *,
    reference: Level | None = None,
    groups: Level | Sequence[Level] | None = None,
    covariates: Names | None = None,
    design: str | pd.DataFrame | None = None,
    split_by: str | None = None,
    layer: str | None = None,
    mod: str | None = None,
    mask_obs: Mask | None = None,
    mask_var: Mask | None = None,
    input_scale: InputScale | None = None,
    pseudocount: float | None = None,
    cells_as_samples: bool = False,
    weights: Weights | None = None,
    counts: Counts | None = None,
    method: Literal["moderated", "marginal"] = "moderated",
    threshold: float | None = None,
    trend: bool | None = None,
    adjust: Literal["bh", "by", "holm", "bonferroni"] = "bh",
    standardize: bool | None = None,
    transform: Transform | None = None,
    box_cox_criterion: Criterion | None = None,
    box_cox_lambdas: Sequence[float] | None = None,
    start_tests: TestName | Sequence[TestName] | None = None,
    start_level: float | None = None,
    start_classes: str | None = None,
    tol: float = 1e-7,
    max_iter: int = 1000,
    key_added: str = "variance",
    copy: bool = False,
    rng: Any = None,
) -> Data | None:
    """Class each gene as ``higher``, ``equal`` or ``lower`` in variance in a group than in the reference.

    The default method, ``"moderated"``, looks at the change in spread alone. A gene's spread is its mean absolute
    deviation from the group's median. The ratio of two spreads becomes a z-score, and a mixture on the z-scores of all
    genes gives the classes. A different mean, a large variance in both groups, or one wild value makes no call. A
    change that most genes share is tested with samples as the replicates; it is always reported, and where it is beyond
    doubt (p < 0.001) the classes show it. Otherwise they are relative to the typical gene. Expect few calls with under
    ten samples in a group.

    ``"marginal"`` is the mixture of Li et al. (2018), as in R's ``MMDvariance::gsMMD.v``. Its classes also differ in
    mean and in overall variance, and the fit uses them for that: **with shuffled labels it puts about half of the genes
    or more in a changed class**, so its probabilities and `qval` are not error rates. It is for reproducing past work.

    Missing values are left out (R reads them as zeros). A gene needs three values in each group, not all equal; for
    ``"marginal"``, two. A group with under three samples is skipped with a warning.

    Parameters
    ----------
    adata
        Samples x genes.
    groupby, reference, groups, covariates, design, split_by
        What to compare: see :ref:`shared-arguments`. `groupby` must be categorical. Covariates adjust the mean, and
        pairing cannot be one, as the two residuals of a pair mirror each other.
    layer, mod, mask_obs, mask_var, input_scale, pseudocount, cells_as_samples, weights, counts, key_added, copy
        Which values to use, and where the results go: see :ref:`shared-arguments`. Of `counts`, the filter and the
        library sizes apply: each gene's own dispersion takes the place of voom's trend.
    rng
        Has no effect: no random numbers are drawn, so every run gives the same result.
    method
        ``"moderated"``, or ``"marginal"``, which takes no covariates or weights.
    threshold
        Class a gene as higher or lower only if that probability exceeds this. By default, the most probable class.
    trend
        For ``"moderated"`` on logs: allow for a spread that follows the mean. By default, for log1p values.
        Left out, log-CPM layers are refused, and log1p values whose groups differ in depth: pass the counts.
    adjust
        For ``"moderated"``: how `padj` adjusts each comparison's p-values, as in :func:`moderated_t`.
    standardize
        For ``"marginal"``: give each gene mean 0 and variance 1, and drop the last sample of the larger group (of the
        reference, in a tie). True by default.
    transform
        For ``"marginal"``: first apply ``"log2"``, ``"ln"``, ``"log10"`` or ``"box_cox"`` to the values as they are
        stored. If any is zero or negative, all are shifted so that the minimum is 1.
    box_cox_criterion, box_cox_lambdas
        The `criterion` and `lambdas` of :func:`ebayes.pp.box_cox`.
    start_tests, start_level
        For ``"marginal"``: the tests of :func:`ebayes.stats.variance_test` to start from (``"levene"`` by default), and
        their level (0.05). Of several fits the likeliest is kept, among those whose largest class is ``equal``.
    start_classes
        For ``"marginal"``: a `var` column to start from, with ``higher``, ``equal``, ``lower`` or R's 1, 2, 3.
    tol, max_iter
        EM stops once a step moves no parameter by more than `tol`, or warns after `max_iter` iterations.

    Returns
    -------
    None, or a new object with `copy`. It writes:

    `var`
        ``variance_class``, ``variance_prob_higher``, ``variance_prob_equal``, ``variance_prob_lower``,
        ``variance_qval`` and ``variance_log2_ratio`` (of the spreads), once for each comparison.
    `varm`
        All that :func:`ebayes.get.results` and :func:`ebayes.get.posteriors` give. By default that includes
        the ratio's 95% interval and a p-value, which do not depend on the mixture.
    `uns`
        For :func:`ebayes.get.model`: `proportions` and `converged`; for ``"moderated"``, `shared_change` and
        `components`; for ``"marginal"``, `class_parameters`, `log_likelihood`, `starts` and `start_parameters`.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.variance_classes(adata, "lineage", reference="B")
    >>> eb.get.results(adata, "variance", n_top=1)[["gene", "variance_class", "log2_ratio"]].round(1)
           gene variance_class  log2_ratio
    0  34927_at         higher         3.3
    """
    if transform is not None and input_scale is None:
        input_scale = "as_is"
    _check_options(locals())
    return run("variance_classes", locals())


def _check_options(given: dict[str, Any]) -> None:
    check_choice("method", given["method"], ("moderated", "marginal"))
    if given["groupby"] is None:
        msg = "Say which groups to compare: pass a categorical `obs` column as `groupby`."
        raise TypeError(msg)
    if given["threshold"] is not None:
        check_fraction("threshold", given["threshold"])
    check_choice("adjust", given["adjust"], get_args(Adjustment))
    check_count("max_iter", given["max_iter"])
    if not given["tol"] > 0:
        msg = f"`tol` must be positive, but is {given['tol']}."
        raise ValueError(msg)
    for name in ("trend", "standardize"):
        check_choice(name, given[name], (None, True, False))
    if given["method"] == "marginal":
        check_left_out(given, ("covariates", "design", "weights", "trend"), "moderated", adjust="bh")
        check_marginal(given)
    else:
        check_left_out(given, MARGINAL_OPTIONS, "marginal")


@method_of("variance_classes")
def _analyse(study: Study, *, method: str, trend: bool | None, adjust: Adjustment = "bh", **options: Any) -> Analysis:
    if method == "marginal":
        return marginal_classes(study, **options)
    shared = {name: value for name, value in options.items() if name not in MARGINAL_OPTIONS}
    return moderated_classes(study, trend=trend, adjust=adjust, **shared)
