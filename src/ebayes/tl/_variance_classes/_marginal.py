"""The published method on one study."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np
import pandas as pd

from ebayes import stats
from ebayes._messages import check_choice, check_fraction, listed
from ebayes._study import Study, as_list, label
from ebayes._typing import IntArray
from ebayes.stats._expression import Block
from ebayes.stats.counts import Counts
from ebayes.stats.variance._box_cox import Criterion, Transform, shift_to_positive, transformed
from ebayes.stats.variance._classes import CLASSES, UNTESTED
from ebayes.stats.variance._deviations import log_counts
from ebayes.stats.variance._marginal import MarginalState
from ebayes.stats.variance._tests import TESTS
from ebayes.tl._run import Analysis
from ebayes.tl._variance_classes._common import by_comparison, class_analysis, comparison_sides, convergence, filtered

MARGINAL_OPTIONS = (
    "standardize", "transform", "box_cox_criterion", "box_cox_lambdas", "start_tests", "start_level", "start_classes",
)  # fmt: skip
_CAUTION = (
    "With shuffled labels this model puts about half of the genes or more in a changed class, so its probabilities "
    'are not error rates. For a list of genes, use `method="moderated"`.'
)


def check_marginal(given: dict[str, Any]) -> None:
    """Refuse options that are misspelt, or that contradict each other."""
    check_choice("transform", given["transform"], (None, *get_args(Transform)))
    check_choice("box_cox_criterion", given["box_cox_criterion"], (None, *get_args(Criterion)))
    for test in as_list(given["start_tests"]):
        check_choice("start_tests", test, TESTS)
    if given["start_level"] is not None:
        check_fraction("start_level", given["start_level"])
    if given["transform"] != "box_cox" and not (given["box_cox_criterion"] is given["box_cox_lambdas"] is None):
        msg = '`box_cox_criterion` and `box_cox_lambdas` go with `transform="box_cox"`. Pass that, or leave them out.'
        raise ValueError(msg)
    if given["transform"] is not None and (given["input_scale"] == "counts" or given["pseudocount"] is not None):
        msg = (
            f"`transform={given['transform']!r}` acts on the values as they are stored, with no library sizes or "
            f"`pseudocount`. Leave it out, and logs are taken as `input_scale` says."
        )
        raise ValueError(msg)


def marginal_classes(
    study: Study,
    *,
    counts: Counts | None,
    threshold: float | None,
    standardize: bool | None,
    transform: str | None,
    box_cox_criterion: Criterion | None,
    box_cox_lambdas: Sequence[float] | None,
    start_tests: str | Sequence[str] | None,
    start_level: float | None,
    start_classes: str | None,
    tol: float,
    max_iter: int,
) -> Analysis:
    """Fit the mixture of marginal distributions to each comparison."""
    sides, standardize = comparison_sides(study), standardize is None or bool(standardize)
    prepared, values, sizes = filtered(study, counts)
    values = values if sizes is None else log_counts(values, sizes)
    about: dict[str, Any] = {}
    if transform is not None:
        values, about = _transform(prepared.study.raw, transform, box_cox_criterion, box_cox_lambdas)
    if start_tests is None and start_classes is None:
        start_tests = "levene"
    fits = [
        stats.marginal_variance_classes(
            values,
            side,
            standardize=standardize,
            start_tests=as_list(start_tests),
            start_level=start_level or 0.05,
            start_classes=None if start_classes is None else _start_codes(prepared.study, start_classes),
            tol=tol,
            max_iter=max_iter,
        )
        for side in sides.values()
    ]
    names, kept = list(sides), [fit.best for fit in fits]
    states = [
        ({"comparison": name, "start": run.start, "stage": stage, "kept": run is fit.best}, run, getattr(run, stage))
        for name, fit in zip(names, fits, strict=True)
        for run in fit.runs
        for stage in ("initial", "final")
    ]
    parameters = pd.DataFrame([labels | row for labels, _, state in states for row in _parameter_rows(state)])
    is_kept = parameters["kept"] & (parameters["stage"] == "final")
    converged, converged_line = convergence(kept)
    steps = [
        about.get("description"),
        "standardised" if standardize else None,
        f"started from {listed({r.start for r in kept})}",
    ]
    return class_analysis(
        prepared,
        sides,
        fits,
        threshold,
        columns={"log2_ratio": [fit.log2_ratio for fit in fits]},
        tie_break="log2_ratio",
        matrices={
            "start_posterior": np.stack([state.posterior for *_, state in states], axis=1),
            "start_classes": np.column_stack([state.classes for *_, state in states]).astype(np.float32),
        },
        model={
            "proportions": by_comparison(names, [run.final.proportions for run in kept], CLASSES),
            "class_parameters": parameters[is_kept].drop(columns=["start", "stage", "kept"]).reset_index(drop=True),
            "log_likelihood": float(sum(run.final.log_likelihood for run in kept)),
            "starts": pd.DataFrame([labels | _state_row(state, run, labels["stage"]) for labels, run, state in states]),
            "start_parameters": parameters,
            "standardize": standardize,
            **{name: value for name, value in about.items() if name != "description"},
            **converged,
        },
        summary=[f"Method: marginal ({', '.join(filter(None, steps))}); {converged_line}", _CAUTION],
    )


def _transform(
    raw: stats.Expression, name: str, criterion: Criterion | None, lambdas: Sequence[float] | None
) -> tuple[stats.Expression, dict[str, Any]]:
    about: dict[str, Any] = {"description": f"{name} transform"}
    if name == "box_cox":
        box_cox = stats.fit_box_cox(raw, criterion=criterion or "correlation", lambdas=lambdas)
        about = {"description": f"Box-Cox transform with lambda {box_cox.power:.3g}", "box_cox": box_cox}
        about["transform"] = {"name": name, "shift": box_cox.shift, "power": box_cox.power}
    else:
        about["transform"] = {"name": name, "shift": shift_to_positive(raw), "power": 0.0}
    if shift := about["transform"]["shift"]:
        about["description"] += f" after adding {shift:.4g}"
    return raw.then(partial(_transform_block, **about["transform"])), about


def _transform_block(block: Block, **transform: Any) -> Block:
    return replace(block, values=transformed(block.values, **transform))


def _start_codes(study: Study, column: str) -> IntArray:
    codes, found = pd.factorize(study.var(column, "start_classes"))
    known = {name: number for number, name in enumerate(CLASSES)} | {"1": 0, "2": 1, "3": 2}
    if unknown := [value for value in found if label(value) not in known]:
        msg = f"`start_classes={column!r}` holds {listed(unknown)}. Its values must be {listed(CLASSES)}, or 1, 2, 3."
        raise ValueError(msg)
    return np.array([*(known[label(value)] for value in found), UNTESTED])[codes]


def _parameter_rows(state: MarginalState) -> list[dict[str, Any]]:
    return [
        {"variance_class": name, "group": group, "proportion": state.proportions[i]}
        | {parameter: values[i, j] for parameter, values in vars(state.parameters).items()}
        for i, name in enumerate(CLASSES)
        for j, group in enumerate(("case", "reference"))
    ]


def _state_row(state: MarginalState, run: Any, stage: object) -> dict[str, Any]:
    return {
        "log_likelihood": state.log_likelihood,
        "penalised_log_likelihood": state.penalised_log_likelihood,
        **{f"n_{name}": np.count_nonzero(state.classes == i) for i, name in enumerate(CLASSES)},
        "n_iter": run.n_iter if stage == "final" else 0,
        "converged": run.converged and stage == "final",
    }
