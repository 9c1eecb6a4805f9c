"""What hidden factors stand for, and what adjusting for them gains."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from ebayes import _store, stats
from ebayes._messages import check_choice, check_fraction
from ebayes._store._read import is_result
from ebayes._study import Data, Names, Source, as_list, design_column, is_missing
from ebayes._typing import FloatArray
from ebayes.get._model import gene_names
from ebayes.stats._null_share import NullMethod, null_proportion_for_lists
from ebayes.stats.factors._association import association

__all__ = ["discoveries", "factor_associations", "factor_genes"]

FACTOR_TOOLS = ("factors", "factor_adjusted_t")
F_TEST = "F test"


def factor_associations(
    adata: Data,
    key: str = "factors",
    *,
    axis: Literal["obs", "var"] = "obs",
    columns: Names | None = None,
    stratum: str | None = None,
    mod: str | None = None,
) -> pd.DataFrame:
    """Test each factor's scores against columns of `obs`, or its loadings against columns of `var`.

    Each column is tested on its own and on the rows that have a value: categories by a one-way analysis of variance,
    numbers by a regression. Integers and dates that repeat count as categories. Genes are not independent, so for `var`
    read `r_squared` and not the p-values.

    Parameters
    ----------
    adata, key, mod
        The object, the key of a result of `tl.factors` or `tl.factor_adjusted_t`, and the modality.
    axis
        Whether to test scores (``"obs"``) or loadings (``"var"``).
    columns
        By default, all that can be tested, are not in the design, and are not results of ebayes.
    stratum
        One level of `split_by`, if the result has several.

    Returns
    -------
    A row for each `factor` and `column`, the strongest association first, with the `test`, the number of rows `n`,
    `r_squared`, `pval`, and `padj` (Benjamini-Hochberg over the table).

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.factors(adata, "subtype", n_factors=4)
    >>> sorted(eb.get.factor_associations(adata, "factors")["column"].head(2))
    ['lineage', 'stage']
    """
    check_choice("axis", axis, ("obs", "var"))
    fit = _store.read(adata, key, mod=mod, tools=FACTOR_TOOLS).fit(stratum)
    source, names = source_of(adata, key, mod), fit.labels["loadings"]
    values = fit.scores() if axis == "obs" else fit.matrix("loadings")
    known = np.flatnonzero(~np.isnan(values).any(axis=1))
    positions, rows = fit.sample_positions() if axis == "obs" else known, []
    for name in _other_columns(fit, source, axis) if columns is None else as_list(columns):
        column = (source.column if axis == "obs" else source.gene_column)(name, "columns").iloc[positions]
        present = ~is_missing(column)
        if (found := _as_numbers(column[present])) is None:
            if columns is None:
                continue
            msg = f"{name!r} cannot be tested: it has one value, or a level for nearly every row. Leave it out."
            raise ValueError(msg)
        numbers, categories = found
        tested = zip(names, *association(values[known][present], numbers, categories=categories), strict=True)
        test = "anova" if categories else "regression"
        rows += [(factor, name, test, len(numbers), r_squared, pval) for factor, r_squared, pval in tested]
    table = pd.DataFrame(rows, columns=["factor", "column", "test", "n", "r_squared", "pval"])
    table["padj"] = stats.adjust_pvalues(table["pval"])
    return table.sort_values(["pval", "r_squared"], ascending=[True, False], ignore_index=True)


def source_of(adata: Data, key: str, mod: str | None) -> Source:
    """The modality that holds a result, with the columns of the MuData object around it."""
    return Source.of(adata, _store.modality(adata, mod, key)[1])


def _other_columns(fit: _store.Fit, source: Source, axis: str) -> list[str]:
    results = [_store.read(fit.adata, key) for key, entry in fit.adata.uns.items() if is_result(entry)]
    taken = {name for result in results for name in result.get("slots")[axis]}
    names = source.obs_columns if axis == "obs" else source.var.columns
    taken |= set(fit.study["columns"]) if axis == "obs" else set()
    return [name for name in names if isinstance(name, str) and name not in taken]


def _as_numbers(column: pd.Series) -> tuple[FloatArray, bool] | None:
    """A column's numbers or the codes of its categories, and which of the two; None if it cannot be tested."""
    codes, levels = pd.factorize(column)
    if len(levels) < 2 or len(column) < 3:
        return None
    repeats = len(levels) <= 0.75 * len(column)
    if column.dtype.kind in "mM" and not repeats:
        return ((column - column.min()) / pd.Timedelta(days=1)).to_numpy(float), False
    try:
        numbers = design_column(column, np.zeros(len(column), dtype=int)) if column.dtype.kind in "iuf" else None
    except ValueError:
        # A design must ask whether integers that repeat are codes. For a first look, categories suit both readings.
        numbers = None
    if isinstance(numbers, np.ndarray):
        return numbers, False
    return (codes, True) if repeats else None


def factor_genes(
    adata: Data,
    key: str = "factors",
    *,
    share: float = 0.01,
    gene_symbols: str | None = None,
    stratum: str | None = None,
    mod: str | None = None,
) -> pd.DataFrame:
    """The genes with the largest absolute loadings on each factor.

    Parameters
    ----------
    adata, key, mod
        The object, the key of a result of `tl.factors` or `tl.factor_adjusted_t`, and the modality.
    share
        The share of genes to list for each factor; 1 for all.
    gene_symbols
        A column of `var` with the names to show.
    stratum
        One level of `split_by`, if the result has several.

    Returns
    -------
    A row for each `factor` and `gene`, with its `loading`, the largest first.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.factors(adata, "subtype", n_factors=4)
    >>> eb.get.factor_genes(adata, "factors").shape
    (508, 3)
    """
    if share != 1:
        check_fraction("share", share)
    fit = _store.read(adata, key, mod=mod, tools=FACTOR_TOOLS).fit(stratum)
    loadings = fit.matrix("loadings")
    n_top = int(np.ceil(share * np.count_nonzero(~np.isnan(loadings).any(axis=1))))
    top = np.argsort(-np.abs(loadings), axis=0)[:n_top]
    return pd.DataFrame(
        {
            "factor": np.repeat(np.array(fit.labels["loadings"], dtype=object), n_top),
            "gene": gene_names(fit, gene_symbols)[top.T.ravel()],
            "loading": np.take_along_axis(loadings, top, axis=0).T.ravel(),
        }
    )


def discoveries(
    adata: Data,
    key: str = "adjusted",
    *,
    fdr: float | Sequence[float] = (0.01, 0.05, 0.1, 0.15, 0.2),
    pi0: NullMethod | float | None = None,
    stratum: str | None = None,
    mod: str | None = None,
) -> pd.DataFrame:
    """How many genes are called at several false discovery rates, with and without the hidden factors.

    A gene is called if pi0 times its Benjamini-Hochberg value is at most the rate. As in FAMT, both counts use the
    pi0 of the adjusted p-values.

    Parameters
    ----------
    adata, key, mod
        The object, the key of a result of `tl.factor_adjusted_t`, and the modality.
    fdr
        The false discovery rates.
    pi0
        The share of genes with no effect. By default it is the stored estimate, so that the adjusted lists are those of
        `qval`. It may also be ``"smoother"``, ``"convex"``, ``"lfdr"`` or a number; 1 gives Benjamini-Hochberg's.
    stratum
        One level of `split_by`; all by default.

    Returns
    -------
    A row for each `comparison` (an F test is ``"F test"``), `stratum` and `fdr`, with the numbers of genes `unadjusted`
    and `adjusted`, and the `pi0` behind them.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.factor_adjusted_t(adata, "lineage", n_factors=4)
    >>> eb.get.discoveries(adata, "adjusted").columns.tolist()
    ['comparison', 'fdr', 'unadjusted', 'adjusted', 'pi0']
    """
    levels, tables = np.atleast_1d(np.asarray(fdr, dtype=float)), []
    for level in levels:
        check_fraction("fdr", level)
    if isinstance(pi0, str):
        check_choice("pi0", pi0, get_args(NullMethod))
    elif pi0 is not None and pi0 != 1:
        check_fraction("pi0", pi0)
    for fit in _store.read(adata, key, mod=mod, tools=FACTOR_TOOLS[1:]).select(stratum):
        for label in fit.model["pi0"].index:
            labels = {"comparison": label} if fit.stratum is None else {"stratum": fit.stratum, "comparison": label}
            tables.append(pd.DataFrame(labels | {"fdr": levels} | count_discoveries(fit, label, levels, pi0)))
    return pd.concat(tables, ignore_index=True)


def count_discoveries(
    fit: _store.Fit, label: str, levels: FloatArray, pi0: NullMethod | float | None
) -> dict[str, Any]:
    """One test's numbers of discoveries at each level, and the pi0 that they use."""
    if isinstance(pi0, str):
        pi0 = null_proportion_for_lists(field_of(fit, label, "pval"), pi0)
    share = float(fit.model["pi0"].loc[label, "adjusted"] if pi0 is None else pi0)
    qvalues = {
        name: share * _benjamini_hochberg(fit, label, suffix)
        for name, suffix in (("unadjusted", "_unadjusted"), ("adjusted", ""))
    }
    return {name: np.sort(q).searchsorted(levels, "right") for name, q in qvalues.items()} | {"pi0": share}


def _benjamini_hochberg(fit: _store.Fit, label: str, suffix: str) -> FloatArray:
    """The stored `padj` where it is that, since it still counts the genes that have been removed from the object."""
    options = fit.result.options
    if options.get("adjust", "bh") == "bh" and not options.get("adjust_globally"):
        return field_of(fit, label, f"padj{suffix}")
    return stats.adjust_pvalues(field_of(fit, label, f"pval{suffix}"))


def field_of(fit: _store.Fit, label: str, field: str) -> FloatArray:
    """A field of a comparison, or of the F test."""
    return fit.gene(f"f_{field}") if label == F_TEST and label not in fit.comparisons else fit.gene(field, label)
