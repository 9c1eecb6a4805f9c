"""Which conditions share a mean."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np

from ebayes import stats
from ebayes._messages import check_choice, check_count
from ebayes._study import Data, InputScale, Level, Mask, Names, Source, Study, Weights, as_list, categories, is_missing
from ebayes._study._patterns import Pattern, Patterns, pattern_set, resolve_request
from ebayes._typing import FloatArray, IntArray
from ebayes.stats.counts import Counts
from ebayes.stats.patterns._families import FAMILIES
from ebayes.stats.patterns._fit import Criterion, check_size
from ebayes.stats.patterns._moderated import condition_sizes
from ebayes.stats.prior import Estimator
from ebayes.tl._options import check_left_out, explains_missing
from ebayes.tl._pattern_model import given_model, model_arguments, pattern_analysis
from ebayes.tl._prepare import Prepared, prepare
from ebayes.tl._run import Analysis, method_of, run

__all__ = ["patterns"]

_OF_THE_LINEAR_MODEL = (
    "covariates", "design", "block", "weights", "counts", "estimate_weights", "correlation", "trend", "robust",
)  # fmt: skip
_NOT_TAKEN: dict[tuple[str, ...], str] = {
    ("contrasts", "term"): "Its hypotheses are `patterns` of the levels of `groupby`, such as 'A = B | C'.",
    ("adjust", "adjust_globally"): "It gives probabilities, not p-values, and `qval` is their false discovery rate.",
    ("alternative",): "For directions, pass `ordered=True`.",
    ("min_log2fc", "loss"): "That is an option of `tl.moderated_t`.",
}


@explains_missing(_NOT_TAKEN)
def patterns(
    adata: Data,
    groupby: str | None = None,
    *,
    method: Literal["moderated", "GG", "LNN", "LNNMV"] | stats.Family = "moderated",
    patterns: Patterns | None = None,
    ordered: bool = False,
    n_clusters: int | Sequence[int] = 1,
    criterion: Literal["bic", "aic", "hq"] = "bic",
    cluster_by: str | None = None,
    same_proportions: bool = False,
    model: Any = None,
    reference: Level | None = None,
    groups: Level | Sequence[Level] | None = None,
    covariates: Names | None = None,
    design: str | None = None,
    block: str | None = None,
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
    estimate_weights: bool = False,
    correlation: float | None = None,
    trend: bool | None = None,
    robust: bool | tuple[float, float] = False,
    estimator: Literal["auto", "moments", "likelihood"] = "auto",
    max_iter: int = 200,
    key_added: str = "pattern",
    copy: bool = False,
    rng: Any = None,
) -> Data | None:
    """Give each gene the probability of each pattern in which conditions share a mean, such as ``A = B | C``.

    Genes are a mixture over patterns, whose proportions are learnt from all genes. The default family stands on the
    linear model of :func:`moderated_t` and integrates out each gene's variance. The published families treat the
    variance as known, and on real data call more genes than their false discovery rate allows.

    Parameters
    ----------
    adata
        Samples x genes.
    groupby
        The `obs` column of conditions. With numeric `patterns` it may be left out: the conditions are then the sets of
        samples that no pattern splits, named ``c1``, ``c2`` and so on.
    method
        ``"moderated"``; the gamma-gamma, lognormal-normal or gene-variance lognormal-normal family of EBarrays; or
        your own :class:`~ebayes.stats.Family`. Only the first takes covariates, blocks, weights and counts.
    patterns
        All by default, for up to 8 conditions (5 if ordered). Or a list, or a file with one on each line, written as
        ``"A = B | C"``, ``"C < A = B"``, ``[["A", "B"], ["C"]]``, or with a number for each sample of `obs` and 0 to
        leave one out, ``"1 1 2 2 0"``. The pattern of no difference is put first if it is absent.
    ordered
        Tell apart the orders of the means. Lists then run from the lowest mean up, a higher number is a higher mean,
        and ``|`` stands for every order. A pattern with ``<`` or ``>`` implies it.
    n_clusters, criterion
        The number of gene clusters, each with its own parameters; or several numbers, and the criterion that chooses
        among them: BIC, AIC or Hannan-Quinn.
    cluster_by
        A `var` column that gives each gene's cluster.
    same_proportions
        Give all clusters the same proportions of patterns.
    model
        Fit nothing, and judge these genes by the ``get.model`` of an earlier call, whose method and patterns are used.
        For a published family it may also be ``{"parameters": {...}, "proportions": [...]}``, in natural logs.
    reference, groups
        The level to name first, and the levels to analyse with it. Samples of other levels are left out.
    design
        A formula that holds `groupby`, for adjustments that `covariates` cannot express.
    covariates, block, split_by, layer, mod, mask_obs, mask_var, input_scale, pseudocount, cells_as_samples, weights
        See :ref:`shared-arguments`.
    counts, estimate_weights, correlation, trend, robust, estimator
        As in :func:`moderated_t`, for the default family. The trend can follow only the mean.
    max_iter
        The limit on iterations. Reaching it gives a `ConvergenceWarning`.
    key_added, copy
        Where the results go, and whether into a new object.
    rng
        Has no effect: no random numbers are drawn, so every run gives the same result.

    Returns
    -------
    None, or the new object with `copy`. `var` gets `<key>_best`, its probability `<key>_prob`, the probability of any
    difference `<key>_prob_de` and its q-value `<key>_qval`, and with clusters `<key>_cluster`. Read the rest with
    `get.posteriors`, `get.pattern_genes`, `get.pattern_differences`, `get.pattern_means` and `get.model`.

    Notes
    -----
    Every family uses the values that a gene has. A gene with none in some condition is "not estimable" and has no
    pattern, but keeps its means and differences for the other conditions. Under a published family a gene with an
    intensity of 0 or less is "not positive".

    Unlike EBarrays, fits run to convergence, do not depend on the unit of intensity, and keep a list's last gene.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.patterns(adata, "subtype", groups=["NEG", "BCR/ABL", "E2A/PBX1"])
    >>> adata.var.loc["33355_at", "pattern_best"]
    'BCR/ABL = NEG | E2A/PBX1'
    """
    given = dict(locals())
    given |= model_arguments(given)
    _check_options(given)
    given |= resolve_request(Source.of(adata, mod), given)
    return run("patterns", given, zeros_allowed=given["method"] != "moderated")


def _check_options(given: Mapping[str, Any]) -> None:
    method, candidates = given["method"], as_list(given["n_clusters"])
    if not isinstance(method, stats.Family):
        check_choice("method", method, ["moderated", *FAMILIES])
    check_choice("criterion", given["criterion"], get_args(Criterion))
    if isinstance(given["n_clusters"], str):
        msg = (
            "`n_clusters` is a whole number, or several for `criterion` to choose from. For a column, use `cluster_by`."
        )
        raise ValueError(msg)
    for number in candidates or [given["n_clusters"]]:
        check_count("n_clusters", number)
    check_count("max_iter", given["max_iter"])
    if given["cluster_by"] is not None and candidates != [1]:
        msg = "`cluster_by` gives the clusters, and so their number. Leave `n_clusters` out."
        raise TypeError(msg)
    for name in ("ordered", "trend", "same_proportions"):
        check_choice(name, given[name], [True, False, None])
    if method != "moderated":
        check_left_out(given, _OF_THE_LINEAR_MODEL, "moderated", estimator="auto")


def _refuse(method: Any, what: str, way_out: str) -> None:
    msg = f'`method="{getattr(method, "name", method)}"` cannot take {what}. Use `method="moderated"`{way_out}.'
    raise ValueError(msg)


@method_of("patterns")
def _analyse(
    study: Study,
    *,
    method: Any,
    patterns: Sequence[Pattern] | None,
    ordered: bool,
    model: Mapping[str, Any] | None,
    n_clusters: int | Sequence[int],
    criterion: Criterion,
    cluster_by: str | None,
    same_proportions: bool,
    trend: bool | None,
    robust: bool | tuple[float, float],
    max_iter: int,
    estimator: Estimator = "auto",
    **preparation: Any,
) -> Analysis:
    levels, conditions, level_rows = _conditions(study, None if model is None else model.get("conditions"))
    hypotheses = pattern_set(patterns, levels, ordered=ordered)
    candidates = [int(n) for n in as_list(n_clusters)]
    if study.scale.name != "counts":
        check_size(len(study.genes), len(hypotheses), max(candidates))
    if cluster_by is not None:
        study = study.without_genes(is_missing(study.var(cluster_by, "cluster_by")), "no cluster")
    prepared = prepare(study, **preparation) if method == "moderated" else _as_intensities(study, method)

    cluster_names, given = None if model is None else model.get("clusters"), None
    if cluster_by is not None:
        cluster_names, given = _given_clusters(prepared.study, cluster_by, cluster_names)
        candidates = [len(cluster_names)]
    target = hypotheses if model is None else given_model(model, method, hypotheses)
    options: dict[str, Any] = {"max_iter": max_iter}
    options["clustering"] = stats.Clustering(candidates, criterion, same_proportions, given)
    if method == "moderated":
        linear = stats.fit_linear(prepared.expression, prepared.linear_model(stats.pair_contrasts(level_rows.T)))
        sizes = condition_sizes(prepared.expression, conditions) if study.has_missing else np.bincount(conditions)
        trend = prepared.study.scale.trend if trend is None else trend
        fit = stats.fit_moderated_patterns(
            linear, sizes, target, trend=trend, robust=robust, estimator=estimator, **options
        )
        to_log2 = 1.0
    else:
        base = np.e if study.scale.name == "as_is" else 2.0
        fit = stats.fit_patterns(prepared.expression, conditions, method, target, log_base=base, **options)
        to_log2 = 1 / np.log(base)
    return pattern_analysis(prepared, fit, levels, conditions, cluster_names, to_log2, criterion)


def _conditions(study: Study, wanted: list[str] | None) -> tuple[list[str], IntArray, FloatArray]:
    """The conditions' names, each sample's condition, and conditions x design columns that give their means."""
    design, groupby = study.design, study.request.groupby
    if groupby is None:
        size = len(design.comparisons) + 1
        levels, codes = design.columns[:size], design.matrix[:, :size].argmax(axis=1)
        rows = np.eye(size, len(design.columns))
    elif design.levels is None or design.groups is None or design.level_rows is None:
        msg = (
            f"Patterns compare conditions, but {groupby!r} holds numbers. Convert it with "
            f'`.astype("category")` or `pd.cut`, or test its slope with `tl.moderated_t`.'
        )
        raise ValueError(msg)
    else:
        levels, codes, rows = design.levels, design.groups, design.level_rows
    if wanted is not None and set(wanted) != set(levels):
        msg = f"The `model` is of the conditions {wanted}, but these samples have {levels}. Choose them with `groups`."
        raise ValueError(msg)
    wanted = wanted or sorted(levels, key=lambda level: level != design.reference)
    order = np.array([levels.index(level) for level in wanted])
    return wanted, np.argsort(order)[codes], rows[order]


def _as_intensities(study: Study, method: Any) -> Prepared:
    if isinstance(method, Mapping):
        msg = f"Your family {method['name']!r} is code, which is not stored, so this analysis cannot be run again."
        raise ValueError(msg)
    if study.scale.name == "counts":
        _refuse(method, "counts", ', or `input_scale="linear"` if these are normalised intensities')
    if study.has_weights:
        _refuse(method, "the weights that come with this layer", ", or copy the values to a layer of your own")
    if study.scale.name == "as_is" and FAMILIES.get(method if isinstance(method, str) else "", method).uses_total:
        _refuse(method, "values that are not intensities", ', or `input_scale="linear"` if they are')
    return Prepared(study, study.expression)


def _given_clusters(study: Study, column: str, known: list[str] | None) -> tuple[list[str], IntArray]:
    clusters = categories(study.var(column, "cluster_by"))
    names = clusters.categories.tolist()
    known = known or names
    check_size(1, 1, len(known))
    for name in names:
        check_choice("cluster_by", name, known)
    return known, np.array([known.index(name) for name in names])[clusters.codes]
