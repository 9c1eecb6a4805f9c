"""Plots of a result of `tl.patterns`: what it found, and its page of checks."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ebayes._messages import check_count, check_fraction
from ebayes._store import Fit
from ebayes._study import Data
from ebayes._study._patterns import Pattern
from ebayes._typing import FloatArray, IntArray
from ebayes.get._patterns import matching_patterns, read_patterns
from ebayes.pl._common import (
    BLUE,
    INK,
    QUIET,
    SKY,
    legend,
    level_colors,
    level_ticks,
    log_ticks,
    new_axes,
    new_panels,
    plain,
    value_label,
)
from ebayes.pl._diagnostics import Panel, panels_of
from ebayes.pl._pattern_checks import (
    check_panels,
    pattern_cv,
    pattern_marginal,
    pattern_qq,
    pattern_variances,
    titled,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = [
    "pattern_cv",
    "pattern_marginal",
    "pattern_profiles",
    "pattern_proportions",
    "pattern_qq",
    "pattern_variances",
]

_MAX_LINES = 200


def pattern_proportions(
    adata: Data,
    key: str = "pattern",
    *,
    n_patterns: int = 12,
    fdr: float = 0.05,
    stratum: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The commonest patterns of difference: the share of genes expected to have each, and the genes called.

    Parameters
    ----------
    adata, key, stratum, mod, ax
        The object, the key of a result of `tl.patterns`, a level of `split_by`, the modality, and where to draw.
    n_patterns
        The most patterns to show. The title has the share of genes without a difference.
    fdr
        A gene with a `qval` of at most this is counted for its most probable pattern.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.patterns(adata, "subtype", groups=["NEG", "BCR/ABL", "ALL1/AF4"])
    >>> ax = eb.pl.pattern_proportions(adata)
    """
    check_fraction("fdr", fdr)
    check_count("n_patterns", n_patterns)
    return _proportions(read_patterns(adata, key, stratum, mod), n_patterns, fdr, ax)


def _proportions(fit: Fit, n_patterns: int, fdr: float, ax: Axes | None, width: int = 48, max_lines: int = 200) -> Axes:
    tested, differs = fit.gene("prob") > 0, fit.model["codes"].any(axis=1)
    n_tested = max(int(tested.sum()), 1)
    shares = fit.matrix("posterior").sum(axis=0, where=tested[:, None]) / n_tested
    called = _n_called(fit, fdr)
    shown = np.flatnonzero(differs)[np.argsort(-shares[differs], kind="stable")]
    shown = shown[(called[shown] > 0) | (shares[shown] >= 0.001) | (np.arange(len(shown)) < 4)][:n_patterns]
    labels = [_short_label(fit, k, width) for k in shown]
    n_lines = max(label.count("\n") for label in labels) + 1
    shown = shown[: max(max_lines // n_lines, 1)]

    ax = new_axes(ax, (7.2, 1.9 + len(shown) * (0.16 + 0.14 * n_lines)))
    rows = np.arange(len(shown))
    expected = ax.barh(rows - 0.2, 100 * shares[shown], 0.4, color=SKY)
    found = ax.barh(rows + 0.2, 100 * called[shown] / n_tested, 0.4, color=BLUE)
    ax.bar_label(found, [f"{n:,}" for n in called[shown]], padding=2, fontsize="x-small")
    ax.set_yticks(rows, labels[: len(shown)], fontsize="small")
    ax.set(xlabel="Share of genes (%)", ylabel="Pattern", ylim=(len(shown) - 0.4, -0.6))
    ax.margins(x=0.1)
    ax.set_title(titled(fit, f"No difference: {shares[~differs].sum():.1%} of genes"))
    best = f"Best pattern of {called[shown].sum():,} of the {called.sum():,} genes called at {100 * fdr:g}% FDR"
    legend(ax, {"Expected (mean posterior)": expected, best: found}, n_columns=1)
    return ax


def pattern_profiles(
    adata: Data,
    key: str = "pattern",
    *,
    patterns: Pattern | Sequence[Pattern] | None = None,
    n_patterns: int = 6,
    fdr: float = 0.05,
    stratum: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Figure | Axes:
    """The shrunken means across conditions of the genes that are called, with a panel for each pattern.

    Parameters
    ----------
    adata, key, stratum, mod
        The object, the key of a result of `tl.patterns`, a level of `split_by`, and the modality.
    patterns, n_patterns
        The patterns to show; by default the `n_patterns` with the most genes.
    fdr
        A gene with a `qval` of at most this is drawn under its most probable pattern, up to the 200 surest of each.
    ax
        Draw only the first pattern here, and return the Axes in place of a Figure.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.patterns(adata, "subtype", groups=["NEG", "BCR/ABL", "ALL1/AF4"])
    >>> figure = eb.pl.pattern_profiles(adata, n_patterns=3)
    """
    check_fraction("fdr", fdr)
    check_count("n_patterns", n_patterns)
    fit = read_patterns(adata, key, stratum, mod)
    shown = _commonest(fit, fdr)[:n_patterns]
    if patterns is not None:
        written = [patterns] if isinstance(patterns, str) else patterns
        shown = np.concatenate([np.flatnonzero(matching_patterns(fit, pattern)) for pattern in written])
    if ax is not None:
        return _profile(fit, shown[0], fdr, new_axes(ax))
    figure, axes = new_panels(len(shown), 2 if len(shown) == 4 else 3, (4.0, 3.4))
    for pattern, panel in zip(shown, axes, strict=True):
        _profile(fit, pattern, fdr, panel)
    figure.suptitle(titled(fit, f"Called at {100 * fdr:g}% FDR, by best pattern"))
    return figure


def _profile(fit: Fit, pattern: int, fdr: float, ax: Axes) -> Axes:
    from matplotlib.collections import LineCollection

    levels, genes = fit.labels["means"], np.flatnonzero(_called_pattern(fit, fdr) == pattern)
    means = fit.matrix("means")[genes[np.argsort(-fit.gene("prob")[genes], kind="stable")[:_MAX_LINES]]]
    centred, x = means - means.mean(axis=1, keepdims=True), np.arange(len(levels))
    lines = np.stack(np.broadcast_arrays(x, centred), axis=2)
    alpha = float(np.clip(4 / np.sqrt(len(lines) + 1), 0.2, 0.9))
    ax.add_collection(LineCollection(list(lines), colors="#777777", linewidths=0.7, alpha=alpha, zorder=1))
    colors = level_colors(fit, fit.result.arguments["groupby"], fit.study["design"]["levels"] or levels)
    color_of = dict(zip(fit.study["design"]["levels"] or levels, colors, strict=True))
    for position, level in enumerate(levels):
        ax.plot(np.full(len(centred), position), centred[:, position], "o", ms=3, mew=0, color=color_of[level])
    ax.axhline(0, color=INK, linewidth=0.6, linestyle=":")
    level_ticks(ax, _short_names(fit))
    ax.set(xlabel=plain(fit.result.arguments["groupby"] or "Condition"), xlim=(-0.3, len(levels) - 0.7))
    ax.set_ylabel(value_label(fit, "Shrunken mean, centred"))
    count = "1 gene" if len(genes) == 1 else f"{len(genes):,} genes"
    if len(lines) < len(genes):
        count += f", {len(lines)} drawn"
    ax.set_title(f"{_short_label(fit, pattern, 32)}\n{count}", fontsize="medium")
    return ax


def _called_pattern(fit: Fit, fdr: float) -> IntArray:
    """Each called gene's most probable pattern, and -1 for the others."""
    best = fit.gene("pattern")
    # Subsetting genes can drop unused categories, so codes are found again from the labels.
    position = {label: k for k, label in enumerate(fit.labels["posterior"])}
    codes = np.array([*(position[label] for label in best.categories), -1])[best.codes]
    return np.where(fit.gene("qval") <= fdr, codes, -1)


def _n_called(fit: Fit, fdr: float) -> IntArray:
    """For each pattern, how many called genes have it as their most probable."""
    called = _called_pattern(fit, fdr)
    return np.bincount(called[called >= 0], minlength=len(fit.labels["posterior"]))


def _commonest(fit: Fit, fdr: float) -> IntArray:
    """The patterns of difference that have called genes, most first; if none has, the one with the largest share."""
    shares, differs = fit.model["proportions"].to_numpy(), fit.model["codes"].any(axis=1)
    called = _n_called(fit, fdr) * differs
    return np.lexsort((-shares, -called, ~differs))[: max(np.count_nonzero(called), 1)]


def _short_names(fit: Fit) -> list[str]:
    """The conditions, with the middle of long names cut out if that leaves them distinct."""
    names = fit.model["conditions"]
    short = [name if len(name) <= 22 else f"{name[:12]}…{name[-9:]}" for name in names]
    return short if len(set(short)) == len(names) else names


def _short_label(fit: Fit, pattern: int, width: int) -> str:
    """A pattern's label on lines that break between blocks. If it is long, its largest block is "the rest"."""
    levels, codes = np.array(_short_names(fit), dtype=object), fit.model["codes"][pattern]
    sizes, sign = np.bincount(codes), " < " if fit.model["ordered"] else " | "
    blocks = [" = ".join(levels[codes == block]) for block in range(len(sizes))]
    if len(sign.join(blocks)) > width and len(sizes) > 1 and sizes.max() > max(np.sort(sizes)[-2], 2):
        blocks[sizes.argmax()] = "the rest"
        if not fit.model["ordered"]:
            blocks.append(blocks.pop(sizes.argmax()))
    lines = [blocks[0]]
    for block in blocks[1:]:
        if len(lines[-1] + sign + block) <= width:
            lines[-1] += sign + block
        else:
            lines.append(sign.lstrip() + block)
    return plain("\n".join(textwrap.fill(line, width + 8, break_on_hyphens=False) for line in lines))


def _evidence(prob_de: FloatArray, qval: FloatArray, ax: Axes) -> None:
    tested = ~np.isnan(prob_de)
    parts = [prob_de[qval <= 0.05], prob_de[tested & ~(qval <= 0.05)]]
    edges = np.linspace(0, 1, 41)
    called, others = (np.histogram(part, edges)[0] for part in parts)
    rest = ax.stairs(called + others, edges, fill=True, color=QUIET)
    listed = ax.stairs(called, edges, fill=True, color=BLUE)
    ax.set(xlabel="Probability of any difference", ylabel="Genes", title="Evidence for each gene", yscale="log")
    ax.set_ylim(bottom=0.7)
    log_ticks(ax, "y")
    legend(ax, {f"Called at 5% FDR ({len(parts[0]):,})": listed, "Not called": rest})


@panels_of("patterns")
def _page(fit: Fit, comparison: str | None) -> list[Panel]:
    return [
        partial(_proportions, fit, 6, 0.05, width=30, max_lines=13),
        partial(_profile, fit, _commonest(fit, 0.05)[0], 0.05),
        partial(_evidence, fit.gene("prob_de"), fit.gene("qval")),
        *check_panels(fit),
    ]
