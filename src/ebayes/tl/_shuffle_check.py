"""Run a stored analysis again with its labels shuffled."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from ebayes import _store
from ebayes._messages import check_fraction, listed, logger, progress, timed_call, warn
from ebayes._study import Data, Names, Study, restore
from ebayes.get._results import table_parts
from ebayes.stats._shuffle import find_labels, shuffles
from ebayes.tl._run import METHODS, Analysis, stored_options

__all__ = ["shuffle_check"]

_TOOLS = ("moderated_t", "patterns", "variance_classes", "factor_adjusted_t")


def shuffle_check(
    adata: Data,
    key: str = "de",
    *,
    n_shuffles: int = 20,
    fdr: float = 0.05,
    comparison: Names | None = None,
    stratum: str | None = None,
    test: str | None = None,
    mod: str | None = None,
    rng: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """Run a stored analysis again with the tested labels shuffled, and count the genes that it still calls.

    Shuffled labels mean nothing, so a method that suits the data calls no gene in most shuffles. Labels move only
    within strata, categorical covariates and pairs, and blocks stay whole. Numeric covariates and weights stay with
    their samples. A mean that is tested against zero has its signs flipped. No shuffle repeats another or the real
    labels, even under other names. See :doc:`/methods/shuffle_check`.

    The object is not changed. It must still have the samples, genes and values of the fit.

    Parameters
    ----------
    adata, key, mod
        The object, the key of a result of :func:`moderated_t`, :func:`patterns`, :func:`variance_classes` or
        :func:`factor_adjusted_t`, and the modality if several have that key.
    n_shuffles
        Each takes as long as the analysis did. If fewer distinct shuffles exist, all are run, with a warning.
    fdr
        A gene is called if its `padj` or `qval` is at most this.
    comparison, stratum, test
        What to count, as in :func:`ebayes.get.results`. Only the levels of those comparisons are shuffled.
    rng
        A seed or generator. The default gives the same shuffles each time.

    Returns
    -------
    A row for each shuffle, for :func:`ebayes.pl.shuffle_check`:

    `n_calls`
        The calls in all the comparisons and strata. Where there are several, each also has its own column.
    `n_calls_real`
        The same count with the real labels.
    `overlap`
        The squared correlation of the shuffled labels with the real ones. Real effects show through where it is high.
    `fdr`
        The level at which genes were called.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "lineage")
    >>> eb.tl.shuffle_check(adata, "de", n_shuffles=5)["n_calls"].median()
    np.float64(0.0)
    """
    check_fraction("fdr", fdr)
    if not isinstance(n_shuffles, int | np.integer) or n_shuffles < 1:
        msg = f"`n_shuffles` must be a whole number, 1 or more, but is {n_shuffles!r}."
        raise ValueError(msg)
    result = _store.read(adata, key, mod=mod, tools=_TOOLS)
    if not result.fits[0].samples:
        msg = f"{key!r} was computed from summaries, which have no samples to shuffle. Run it on the values themselves."
        raise ValueError(msg)
    layout, parts = table_parts(result, stratum, test, comparison)
    field, generator = layout["columns"][layout["fdr"]], np.random.default_rng(rng)
    calls: dict[tuple[str | None, str | None], list[int]] = {}
    overlaps, n_found, n_real = [], {}, 0
    with timed_call():
        for name in dict.fromkeys(fit.stratum for fit, _ in parts):
            fit, counted = result.fit(name), [label for fit, label in parts if fit.stratum == name]
            studies = islice(_shuffled_studies(fit, counted, generator), n_shuffles)
            runs = [
                (_count_calls(_run_again(result, study), field, counted, fdr), overlap)
                for study, overlap in progress(studies, n_shuffles, f"Shuffles of {name}" if name else "Shuffles")
            ]
            n_found[name] = len(runs)
            if runs:
                overlaps.append([overlap for _, overlap in runs])
                calls |= {(name, label): [counts[i] for counts, _ in runs] for i, label in enumerate(counted)}
                n_real += sum(int(np.sum(fit.gene(field, label) <= fdr)) for label in counted)
    _report_too_few(key, n_found, n_shuffles)

    # A stratum with fewer shuffles than the others goes through its own again.
    n_rows = max(n_found.values())
    each = {f"n_calls: {', '.join(filter(None, part))}": np.resize(counts, n_rows) for part, counts in calls.items()}
    columns: dict[str, Any] = {"n_calls": np.sum(list(each.values()), axis=0), "n_calls_real": n_real}
    columns |= {"overlap": np.mean([np.resize(values, n_rows) for values in overlaps], axis=0), "fdr": fdr}
    table = pd.DataFrame(columns | (each if len(each) > 1 else {}), index=pd.RangeIndex(n_rows, name="shuffle"))
    logger.info(
        f"tl.shuffle_check ({key!r}): {n_real:,} calls with the real labels; in {n_rows:,} shuffles, a median of "
        f"{table['n_calls'].median():g} and at most {table['n_calls'].max():,}"
    )
    return table


def _shuffled_studies(
    fit: _store.Fit, counted: list[str | None], rng: np.random.Generator
) -> Iterator[tuple[Study, float]]:
    """The fit's study under each shuffle, with that shuffle's overlap."""
    study = restore(fit)
    design = study.design
    contrasts = design.tested
    if all(label in design.comparisons for label in counted):
        contrasts = design.contrasts[:, [design.comparisons.index(str(label)) for label in counted]]
    labels = find_labels(
        design.matrix, contrasts, cells=design.cells, groups=design.groups, level_rows=design.level_rows
    )
    # The mixtures read each sample's group, which a shuffle that relabels no sample would leave real.
    if not labels.relabels and fit.has_matrix("posterior"):
        return
    for shuffle in shuffles(design.matrix, contrasts, labels, study.blocks, rng):
        groups = design.groups[shuffle.source] if labels.moves_groups and design.groups is not None else design.groups
        shuffled = replace(design, matrix=shuffle.matrix, groups=groups)
        # The comparisons that are not counted are fitted too.
        if shuffled.space.estimable(np.hstack([design.contrasts, design.tested])).all():
            yield replace(study, design=shuffled), shuffle.overlap


def _run_again(result: _store.Result, study: Study) -> Analysis:
    try:
        return METHODS[result.tool](study, **stored_options(result))
    except ValueError as error:
        msg = f"{result.key!r} could not be run with shuffled labels. {error}"
        raise ValueError(msg) from error


def _count_calls(analysis: Analysis, field: str, counted: list[str | None], fdr: float) -> list[int]:
    counts = np.atleast_1d(np.sum(analysis.genes[field] <= fdr, axis=0))
    return [int(counts[0 if label is None else list(analysis.comparisons).index(label)]) for label in counted]


def _report_too_few(key: str, n_found: dict[str | None, int], n_shuffles: int) -> None:
    n_rows = max(n_found.values())
    if not n_rows:
        msg = (
            f"No shuffle of {key!r} exists: within its covariates, pairs and blocks, every way to move the labels "
            f"gives back a real comparison. Check fewer comparisons with `comparison=`, or a fit with fewer covariates."
        )
        raise ValueError(msg)
    notes = []
    if n_rows < n_shuffles:
        notes.append(
            f"Too few distinct shuffles: {key!r} allows only {n_rows} of the {n_shuffles} asked for, and all were run. "
            f"With so few samples they resemble the real labels, so real effects can show in them."
        )
    if short := [f"{name} ({n})" for name, n in n_found.items() if 0 < n < n_rows]:
        notes.append(f"These strata have too few distinct shuffles, which were used repeatedly: {listed(short)}.")
    if none := [name for name, n in n_found.items() if not n]:
        notes.append(f"These strata have no shuffle, and are left out of all the counts: {listed(none)}.")
    if notes:
        warn(" ".join(notes))
