"""A fit of patterns as a stored result, and a stored or written model as one to apply."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ebayes import stats
from ebayes._messages import listed
from ebayes._store import Table
from ebayes._typing import IntArray
from ebayes.stats.patterns._families import FAMILIES
from ebayes.tl._prepare import Prepared
from ebayes.tl._run import Analysis

_HEADLINE = {"best": "pattern", "prob": "prob", "prob_de": "prob_de", "qval": "qval"}


def model_arguments(given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that a `model` from `get.model` stands for, with the model itself in a form that can be stored."""
    model = given["model"]
    if model is None or isinstance(model, Mapping):
        return {}
    if getattr(model, "tool", None) != "patterns" or "family" not in model.parameters:
        msg = "`model` must be `eb.get.model(adata, key)` of `tl.patterns`, with a `stratum` if there are several."
        raise TypeError(msg)
    if given["n_clusters"] != 1:
        msg = "A fitted `model` brings its own clusters. Leave `n_clusters` out."
        raise TypeError(msg)
    if model.family not in ["moderated", *FAMILIES] and not isinstance(given["method"], stats.Family):
        msg = f"This model is of your own family {model.family!r}, which is not stored. Pass it again as `method`."
        raise TypeError(msg)
    names = np.array(model.conditions, dtype=object)
    written = {
        "family": model.family,
        "conditions": model.conditions,
        "clusters": model.hyperparameters.index.tolist(),
        "parameters": model.hyperparameters.to_dict("records"),
        "proportions": model.cluster_proportions.to_numpy().T,
        "shared": model.shared,
        "codes": model.codes,
        "ordered": model.ordered,
    }
    labels = model.proportions.index.tolist()
    blocks = [[names[row == block].tolist() for block in range(row.max() + 1)] for row in model.codes]
    # Labels are far smaller to store than nested lists, but cannot spell a name that holds a quote.
    patterns = blocks if any('"' in name for name in names) else labels
    patterns = patterns if given["patterns"] is None else given["patterns"]
    method = model.family if given["method"] == "moderated" else given["method"]
    return {"model": written, "patterns": patterns, "ordered": model.ordered or given["ordered"], "method": method}


def given_model(written: Mapping[str, Any], method: Any, patterns: stats.PatternSet) -> stats.PatternModel:
    """Check a model that is written as a mapping."""
    family = method if isinstance(method, stats.Family) else FAMILIES.get(method)
    if not {"parameters", "proportions"} <= written.keys() or (family is None and "shared" not in written):
        msg = (
            "A written `model` needs 'parameters' and 'proportions', and a published family as `method`; "
            f"this one has {list(written)}. For the default family, pass `eb.get.model(adata, key)`."
        )
        raise ValueError(msg)
    if "codes" in written and (
        not np.array_equal(written["codes"], patterns.codes) or written["ordered"] != patterns.ordered
    ):
        msg = "The `model` was fitted to other patterns than these. Leave out `patterns` and `ordered` to use its own."
        raise ValueError(msg)
    parameters = [written["parameters"]] if isinstance(written["parameters"], Mapping) else list(written["parameters"])
    table = np.atleast_2d(np.asarray(written["proportions"], dtype=float))
    if table.shape != (len(parameters), len(patterns)) or table.min() < 0 or not abs(table.sum() - 1) < 1e-3:
        msg = (
            f"The model's proportions must sum to 1 over {len(parameters)} clusters x {len(patterns)} patterns (the "
            f"null included), but have shape {table.shape}, sum {table.sum():.4g} and least {table.min():.4g}."
        )
        raise ValueError(msg)
    name = written.get("family", "moderated" if family is None else family.name)
    return stats.PatternModel(name, patterns, parameters, table / table.sum(), written.get("shared", {}))


def pattern_analysis(
    prepared: Prepared,
    fit: stats.PatternFit,
    levels: list[str],
    conditions: IntArray,
    cluster_names: list[str] | None,
    to_log2: float,
    criterion: str,
) -> Analysis:
    """Lay out a fit for storage. A gene without values in some condition has no pattern."""
    labels, complete = fit.model.patterns.labels(levels), fit.complete
    clusters = cluster_names or [str(i + 1) for i in range(fit.model.n_clusters)]
    best, prob = fit.best
    fit.posterior[~complete] = np.nan
    genes: dict[str, Any] = {"prob": prob, "prob_de": fit.prob_de, "qval": fit.qval, "lods": fit.lods}
    genes = {name: np.where(complete, values, np.nan) for name, values in genes.items()}
    genes = {"pattern": _labelled(np.where(complete, best, -1), labels), **genes, "mean": fit.level * to_log2}
    matrices = {"posterior": fit.posterior, "means": fit.means * to_log2, "differences": fit.prob_differ}
    names = {"posterior": labels, "means": levels, "differences": [f"{b} vs {a}" for a, b in combinations(levels, 2)]}
    headline = dict(_HEADLINE)
    if len(clusters) > 1:
        genes["cluster"], headline["cluster"] = _labelled(fit.cluster_posterior.argmax(axis=1), clusters), "cluster"
        matrices["clusters"], names["clusters"] = fit.cluster_posterior, clusters
    details = {"sd": np.sqrt(fit.variance) * to_log2, "df_residual": fit.df}
    model = _stored_model(fit, labels, clusters) | {"conditions": levels, "sample_conditions": conditions}
    # Conditions that only numeric patterns define have no column of `obs` to explain their names.
    legend = [] if prepared.study.request.groupby else _members(prepared, levels, conditions)
    return Analysis(
        study=prepared.study,
        genes=prepared.genes | genes | details,
        headline=headline,
        tables={"patterns": Table(list(genes), order=("qval", "-lods"), fdr="qval", details=list(details))},
        matrices=matrices,
        labels=names,
        samples=prepared.samples,
        model=prepared.model | model | {"to_log2": to_log2},
        summary=prepared.summary + legend + _in_words(fit, labels, clusters, criterion, genes["qval"]),
    )


def _members(prepared: Prepared, levels: list[str], conditions: IntArray) -> list[str]:
    names = prepared.study.source.obs.index[prepared.study.samples]
    return [f"  {level}: {listed(names[conditions == i], 5)}" for i, level in enumerate(levels)]


def _labelled(codes: IntArray, labels: list[str]) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, pd.Index(labels, dtype=object), validate=False)


def _stored_model(fit: stats.PatternFit, labels: list[str], clusters: list[str]) -> dict[str, Any]:
    model = fit.model
    stored = {
        "family": model.family,
        "ordered": model.patterns.ordered,
        "codes": model.patterns.codes,
        "proportions": pd.Series(model.proportions.sum(axis=0), index=labels),
        "n_clusters": model.n_clusters,
        "hyperparameters": pd.DataFrame(list(model.parameters), index=clusters),
        "cluster_proportions": pd.DataFrame(model.proportions.T, index=labels, columns=clusters),
        "shared": dict(model.shared),
        "log_likelihood": fit.log_likelihood,
        "criteria": dict(fit.criteria),
        "trace": fit.trace,
        "n_iter": fit.n_iter,
        "converged": fit.converged,
    }
    return (dict(model.parameters[0]) if model.n_clusters == 1 else {}) | stored


def _in_words(fit: stats.PatternFit, labels: list[str], clusters: list[str], criterion: str, qval: Any) -> list[str]:
    model, shares = fit.model, fit.model.proportions.sum(axis=0)
    outcome = f"{'converged' if fit.converged else 'did not converge'} in {fit.n_iter} iterations"
    lines = [f"Family {model.family}, {len(labels):,} patterns: {outcome if len(fit.trace) else 'the model was given'}"]
    if len(fit.criteria) > 1:
        lines.append(f"Gene clusters: {model.n_clusters}, chosen by {criterion.upper()} from {list(fit.criteria)}")
    for name, parameters, share in zip(clusters, model.parameters, model.proportions.sum(axis=1), strict=True):
        values = ", ".join(f"{parameter} = {value:.4g}" for parameter, value in parameters.items())
        lines.append(f"Parameters: {values}" if len(clusters) == 1 else f"Cluster {name} ({share:.0%}): {values}")
    if "inflation" in model.shared:
        lines.append(
            f"Proportions were fitted with the null's variance up to {model.shared['inflation'].max():.2f}-fold"
        )
    lines.append("Commonest patterns:")
    lines += [f"  {shares[k]:6.2%}  {labels[k]}" for k in np.argsort(-shares, kind="stable")[:5]]
    if n_incomplete := np.count_nonzero(~fit.complete):
        lines.append(f"Not estimable, for lack of values in a condition: {n_incomplete:,} genes")
    return [*lines, f"Genes with qval <= 0.05: {np.count_nonzero(qval <= 0.05):,}"]
