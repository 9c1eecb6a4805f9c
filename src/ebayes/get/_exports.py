"""Stored results in the forms that decoupler and scanpy take."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ebayes import _store
from ebayes._messages import check_choice, listed, warn
from ebayes._study import Data, Names, Source, is_missing
from ebayes.get._results import table_parts

__all__ = ["rank_genes_groups", "statistics"]

#: scanpy's names for the columns of `get.results`.
SCANPY_FIELDS = {"scores": "t", "logfoldchanges": "log2fc", "pvals": "pval", "pvals_adj": "padj"}
TESTS = ("moderated_t", "factor_adjusted_t")


def statistics(
    adata: Data,
    key: str = "de",
    *,
    statistic: str = "t",
    comparison: Names | None = None,
    stratum: str | None = None,
    gene_symbols: str | None = None,
    mod: str | None = None,
) -> pd.DataFrame:
    """One statistic for each comparison and gene, ready for decoupler.

    Parameters
    ----------
    adata, key, mod
        The object, the key of a result of `tl.moderated_t` or `tl.factor_adjusted_t`, and the modality.
    statistic
        A numeric column of :func:`results`, such as ``"t"`` or ``"log2fc"``.
    comparison, stratum
        Keep these comparisons, or this level of `split_by`. All by default.
    gene_symbols
        A `var` column to name the genes by. Genes without a value in it are left out.

    Returns
    -------
    Comparisons x genes, in the order of `var`. With strata, rows are labelled as ``"T cell: stim vs ctrl"``.

    decoupler takes no missing values, and a zero in their place would count as evidence of no change. So only genes
    tested in every row are kept, with a warning if that loses any that were tested in some: choose one `stratum`
    or `comparison` to keep those. The names of the genes must be unique.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "lineage")
    >>> eb.get.statistics(adata, "de", statistic="log2fc")[["38319_at"]].round(2)
            38319_at
    T vs B      4.66
    """
    result = _store.read(adata, key, mod=mod, tools=TESTS)
    table = _by_gene(result, statistic, stratum, comparison)
    named = np.ones(table.shape[1], dtype=bool)
    if gene_symbols is not None:
        symbols = Source(result.adata).gene_column(gene_symbols, "gene_symbols")
        table.columns, named = list(map(str, symbols)), ~is_missing(symbols)
    tested = np.isfinite(table.to_numpy()) & named
    kept = tested.all(axis=0)
    way_out = "Take one row at a time, with `stratum=` and `comparison=`"
    if not kept.any():
        msg = f"No gene has a name and a value of {statistic!r} in all of {listed(table.index)}. {way_out}."
        raise ValueError(msg)
    _check_unique(table.columns[kept], "decoupler")
    if n_lost := np.count_nonzero(tested.any(axis=0) & ~kept):
        warn(f"Left out {n_lost:,} genes that were tested in only some rows; {kept.sum():,} remain. {way_out}.")
    return table.loc[:, kept]


def rank_genes_groups(
    adata: Data, key: str = "de", *, stratum: str | None = None, mod: str | None = None
) -> dict[str, Any]:
    """A result in the form of `sc.tl.rank_genes_groups`, for scanpy's plots and `sc.get.rank_genes_groups_df`.

    Parameters
    ----------
    adata, key, mod
        The object, the key of a result of `tl.moderated_t` or `tl.factor_adjusted_t`, and the modality.
    stratum
        The level of `split_by`, if the result has several.

    Returns
    -------
    What to put in `adata.uns["rank_genes_groups"]`. It has a group for each level that was compared, with genes from
    the highest t to the lowest. Contrasts and slopes, which are no levels, keep their own labels.

    scanpy's plots need a value for every level and gene. The reference level therefore has a group too, with scores and
    fold changes of 0 and p-values of 1, which lists first the genes that are lowest in the other levels. Untested genes
    have scores and fold changes of 0, and NaN for p-values. The names of the genes must be unique.

    Examples
    --------
    >>> import ebayes as eb
    >>> import scanpy as sc
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "lineage")
    >>> adata.uns["rank_genes_groups"] = eb.get.rank_genes_groups(adata, "de")
    >>> sc.get.rank_genes_groups_df(adata, "T")["names"][0]
    '38319_at'
    """
    result = _store.read(adata, key, mod=mod, tools=TESTS)
    fit, names = result.fit(stratum), result.adata.var_names
    _check_unique(names, "scanpy")
    design = fit.study["design"]
    reference = "rest" if design["reference"] is None else design["reference"]
    levels = {f"{level} vs {reference}": level for level in design["levels"] or []}
    groups = [levels.get(label, label) for label in fit.comparisons]
    fields = {name: _by_gene(result, column, stratum, None).to_numpy() for name, column in SCANPY_FIELDS.items()}
    # scanpy would draw a missing fold change as 1.
    fields |= {name: np.where(np.isnan(fields[name]), 0, fields[name]) for name in ["scores", "logfoldchanges"]}
    ranking = -fields["scores"]
    if design["reference"] is not None and levels.keys() >= set(fit.comparisons):
        groups, ranking = [reference, *groups], np.vstack([-ranking.mean(axis=0), ranking])
        fields = {name: np.insert(values, 0, name.startswith("pvals"), axis=0) for name, values in fields.items()}
    order = np.argsort(ranking, axis=1, kind="stable")
    ranked = {"names": names.to_numpy(dtype=object)[order]}
    ranked |= {name: np.take_along_axis(values, order, axis=1) for name, values in fields.items()}
    params = {"groupby": result.arguments.get("groupby") or "", "reference": reference, "method": result.tool}
    params |= {"use_raw": False, "layer": fit.study["layer"]}
    # A dtype takes any text as a field's name, where `names=` would split it at commas and trim it.
    return {"params": params} | {
        name: np.rec.fromarrays(values, dtype=[(group, values.dtype) for group in groups])
        for name, values in ranked.items()
    }


def _by_gene(result: _store.Result, column: str, stratum: str | None, comparison: Names | None) -> pd.DataFrame:
    """A column of the table of t tests, as comparisons x genes."""
    if not any(fit.comparisons for fit in result.fits):
        msg = f"{result.key!r} has only an F test, which has no direction. Test with `groupby` or `contrasts`."
        raise ValueError(msg)
    layout, parts = table_parts(result, stratum, "t", comparison)
    check_choice("statistic", column, layout["columns"])
    rows = [label if fit.stratum is None else f"{fit.stratum}: {label}" for fit, label in parts]
    values = np.array([fit.gene(layout["columns"][column], label) for fit, label in parts])
    return pd.DataFrame(values, index=rows, columns=result.adata.var_names.rename(None))


def _check_unique(names: pd.Index, package: str) -> None:
    if names.has_duplicates:
        msg = (
            f"{package} needs unique gene names, but {listed(names[names.duplicated()].unique())} repeat. Subset to "
            f"one row for each gene, which keeps the result, or call `adata.var_names_make_unique()`."
        )
        raise ValueError(msg)
