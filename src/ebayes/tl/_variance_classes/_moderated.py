"""The default method on one study."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from ebayes import stats
from ebayes._study import Study
from ebayes._typing import IntArray
from ebayes.stats._multiple import Adjustment
from ebayes.stats.counts import Counts
from ebayes.stats.variance._classes import CLASSES
from ebayes.stats.variance._deviations import value_of_one_count
from ebayes.stats.variance._shared import SHARED_MARGIN, SharedChange
from ebayes.tl._run import Analysis
from ebayes.tl._variance_classes._common import by_comparison, class_analysis, comparison_sides, convergence, filtered

#: Groups whose depths differ more than this have visibly different counting noise.
_MAX_DEPTH_RATIO = 1.5


def moderated_classes(
    study: Study,
    *,
    counts: Counts | None,
    threshold: float | None,
    trend: bool | None,
    adjust: Adjustment,
    tol: float,
    max_iter: int,
) -> Analysis:
    """Class genes by their change in spread."""
    sides = comparison_sides(study)
    if trend is None:
        _check_counting_noise(study, sides)
    prepared, values, sizes = filtered(study, counts)
    trend = study.scale.trend and sizes is None if trend is None else trend
    fits = stats.moderated_variance_classes(
        values,
        np.array(list(sides.values())).T,
        groups=study.design.groups,
        covariates=study.design.matrix,
        counts=sizes is not None,
        sizes=sizes,
        trend=trend,
        tol=tol,
        max_iter=max_iter,
    )
    names, mixtures = list(sides), [fit.mixture for fit in fits]
    converged, converged_line = convergence(mixtures)
    shared = [asdict(fit.shared) | {"significant": fit.shared.significant} for fit in fits]
    components = [
        (name, CLASSES[number], *values)
        for name, mixture in zip(names, mixtures, strict=True)
        for number, *values in zip(mixture.classes, mixture.weights, mixture.means, mixture.scales, strict=True)
    ]
    shown = ("log2_ratio", "se", "ci_low", "ci_high", "z", "pval")
    columns = {name: [getattr(fit, name) for fit in fits] for name in shown}
    columns["padj"] = [stats.adjust_pvalues(fit.pval, adjust) for fit in fits]
    return class_analysis(
        prepared,
        sides,
        fits,
        threshold,
        columns=columns,
        tie_break="z",
        model={
            "proportions": by_comparison(names, [mixture.proportions for mixture in mixtures], CLASSES),
            "shared_change": by_comparison(names, shared, list(shared[0])),
            "components": pd.DataFrame(components, columns=["comparison", "variance_class", "weight", "mean", "sd"]),
            "sample_noise": np.array([fit.sample_noise for fit in fits]).T,
            "trend": trend,
            **converged,
        },
        summary=[
            *(_describe_shared(name, fit.shared) for name, fit in zip(names, fits, strict=True)),
            f"Method: moderated{', with a trend of spread on mean' if trend else ''}; {converged_line}",
        ],
    )


def _check_counting_noise(study: Study, sides: dict[str, IntArray]) -> None:
    """Refuse unweighted logs of counts where a difference in depth could pass for one in spread."""
    problem = (
        "These are log-CPM values, which do not tell each sample's depth" if study.scale.facts.get("log_cpm") else ""
    )
    if study.scale.name == "log1p":
        one_count = value_of_one_count(study.expression)
        for name, side in sides.items():
            groups = [one_count[(side == sign) & np.isfinite(one_count)] for sign in (1, -1)]
            low, high = sorted(np.median(group) for group in groups) if all(map(len, groups)) else (1, 1)
            if high > _MAX_DEPTH_RATIO * low:
                problem = f"In these logs of counts the groups of {name!r} differ {high / low:.1f}-fold in depth"
    if problem:
        msg = (
            f"{problem}. A shallower group has more counting noise, which passes for a higher spread in many genes. "
            f"Name the `layer` with the counts, or pass `trend=True` to go on anyway."
        )
        raise ValueError(msg)


def _describe_shared(comparison: str, shared: SharedChange) -> str:
    if shared.significant:
        verdict = (
            f"Most genes are {'higher' if shared.log2_ratio > 0 else 'lower'} in spread, and the classes show it; "
            f"rule out a difference in sample quality"
        )
    elif shared.pval < 0.05:
        verdict = "Most genes may share a change, but the classes are relative to the typical gene"
    else:
        verdict = "No change shared by most genes is shown"
    return (
        f"{comparison}: the typical gene's spread is {2**shared.log2_ratio:.2f} times the reference's (95% interval "
        f"{2**shared.ci_low:.2f} to {2**shared.ci_high:.2f}; p = {shared.pval:.2g} for a change beyond "
        f"{SHARED_MARGIN}-fold). {verdict}"
    )
