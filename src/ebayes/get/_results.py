"""The tables of a stored result."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ebayes import _store
from ebayes._messages import check_choice, check_fraction, listed, suggest
from ebayes._study import Data, Names, Source, as_list
from ebayes._typing import BoolArray, FloatArray, IntArray

__all__ = ["calls", "posteriors", "results"]


def results(
    adata: Data,
    key: str = "de",
    *,
    comparison: Names | None = None,
    stratum: str | None = None,
    test: str | None = None,
    fdr: float | None = None,
    min_log2fc: float | None = None,
    n_top: int | None = None,
    var_columns: Names | None = None,
    details: bool = False,
    mod: str | None = None,
) -> pd.DataFrame:
    """A stored result as one long table, with the best genes first.

    Parameters
    ----------
    adata, key, mod
        The object, the result's key, and the modality if several have that key.
    comparison, stratum
        Keep these comparisons, such as ``"B vs A"``, or this level of `split_by`. All by default.
    test
        ``"f"`` for the table of the F test. By default, that of the comparisons if there are any.
    fdr
        Keep genes whose `padj` or `qval` is at most this.
    min_log2fc
        Keep genes whose absolute fold change is at least this. The list that remains no longer has its false discovery
        rate: for that, pass `min_log2fc` to :func:`ebayes.tl.moderated_t`.
    n_top
        Keep the best genes of each comparison and stratum.
    var_columns
        Columns of `var` to add, such as gene symbols.
    details
        Add what else is stored for each gene, such as the ordinary t and the standard deviations.

    Returns
    -------
    A row for each gene, comparison and stratum. It has `gene` and `status`, and `comparison` and `stratum` where they
    apply. A gene that was not tested has NaN, and its `status` says why.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "lineage")
    >>> eb.get.results(adata, "de", n_top=2)[["gene", "comparison", "log2fc"]].round(2)
           gene comparison  log2fc
    0  38319_at     T vs B    4.66
    1  38147_at     T vs B    3.15
    """
    result = _store.read(adata, key, mod=mod)
    if fdr is not None and fdr != 1:
        check_fraction("fdr", fdr)
    if (n_top is not None and n_top < 0) or (min_log2fc is not None and min_log2fc < 0):
        msg = f"`n_top` and `min_log2fc` are sizes, so 0 or more, but are {n_top} and {min_log2fc}."
        raise ValueError(msg)
    if not result.fits:
        if test or min_log2fc or var_columns:
            msg = f"{key!r} is not a table of genes, so `test`, `min_log2fc` and `var_columns` do not apply."
            raise ValueError(msg)
        return _filter_table(result.get("table"), {"comparison": comparison, "stratum": stratum}, fdr, n_top)

    layout, parts = table_parts(result, stratum, test, comparison)
    fields = layout["columns"] | {name: name for name in (layout["details"] if details else [])}
    if min_log2fc is not None and layout["effect"] is None:
        msg = f"This table of {key!r} has no fold change, so `min_log2fc` does not apply."
        raise ValueError(msg)
    if fdr is not None and layout["fdr"] not in fields:
        msg = f"This table of {key!r} holds no test, so `fdr` does not apply."
        raise ValueError(msg)

    def column(name: str) -> Any:
        """Joined when it is needed, so that a long table is not held twice."""
        return _joined([fit.gene(fields[name], label) for fit, label in parts])

    keep = np.ones(len(parts) * result.adata.n_vars, dtype=bool)
    if fdr is not None:
        keep &= column(layout["fdr"]) <= fdr
    if min_log2fc is not None:
        keep &= np.abs(column(layout["effect"])) >= min_log2fc
    ranking = [-np.abs(column(name[1:])) if name[0] == "-" else column(name) for name in layout["order"]]
    rows = best_first(ranking, keep)
    part, gene = np.divmod(rows, max(result.adata.n_vars, 1))
    if n_top is not None:
        top = pd.Series(part).groupby(part).cumcount().to_numpy() < n_top
        rows, part, gene = rows[top], part[top], gene[top]

    table: dict[str, Any] = {"gene": result.adata.var_names.take(gene)}
    for name, labels in {"stratum": [fit.stratum for fit, _ in parts], "comparison": [c for _, c in parts]}.items():
        if labels[0] is not None:
            table[name] = pd.Index(labels).take(part)
    table |= {name: column(name).take(rows) for name in fields}
    table["status"] = _status(_joined([fit.gene("status") for fit, _ in parts]).take(rows), ranking[0][rows])
    for name in as_list(var_columns):
        values = Source(result.adata).gene_column(name, "var_columns").array.take(gene)
        table[f"var_{name}" if name in table else name] = values
    return pd.DataFrame(table, copy=False)


def posteriors(
    adata: Data,
    key: str = "pattern",
    *,
    comparison: str | None = None,
    stratum: str | None = None,
    mod: str | None = None,
) -> pd.DataFrame:
    """Each gene's posterior probability of each pattern or variance class.

    Parameters
    ----------
    adata, key, mod
        The object, the key of a result of `tl.patterns` or `tl.variance_classes`, and the modality.
    comparison, stratum
        Which one, if the result has several.

    Returns
    -------
    Genes x patterns or classes, with NaN for genes that were not tested.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.patterns(adata, "lineage")
    >>> eb.get.posteriors(adata, "pattern").columns.tolist()
    ['B = T', 'B | T']
    """
    fit = _store.read(adata, key, mod=mod, tools=("patterns", "variance_classes")).fit(stratum)
    posterior = fit.matrix("posterior")
    if posterior.ndim == 3 or comparison is not None:
        number = fit.comparison(comparison)
        posterior = posterior[:, number] if posterior.ndim == 3 else posterior
    index = fit.adata.var_names.rename("gene")
    return pd.DataFrame(posterior, index=index, columns=fit.labels["posterior"], copy=True)


def calls(
    adata: Data, key: str = "de", *, fdr: float = 0.05, counts: bool = False, mod: str | None = None
) -> pd.DataFrame:
    """Which genes are up or down in each comparison.

    Parameters
    ----------
    adata, key, mod
        The object, the key of a result of `tl.moderated_t` or `tl.factor_adjusted_t`, and the modality.
    fdr
        A gene is called if its `padj` is at most this.
    counts
        Count the calls of each comparison.

    Returns
    -------
    Genes x comparisons, with 1 for up, -1 for down, 0 for neither and NaN for not tested. With `counts`, comparisons x
    `down`, `not significant`, `up` and `not tested`. With strata, comparisons are labelled by both.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "lineage")
    >>> eb.get.calls(adata, "de").loc["38319_at"].to_dict()
    {'T vs B': 1.0}
    """
    check_fraction("fdr", fdr)
    result = _store.read(adata, key, mod=mod, tools=("moderated_t", "factor_adjusted_t"))
    _, parts = table_parts(result, None, "t", None)
    signs = np.array([np.sign(fit.gene("t", label)) * (fit.gene("padj", label) <= fdr) + 0 for fit, label in parts])
    labels = pd.MultiIndex.from_tuples([(fit.stratum, label) for fit, label in parts], names=["stratum", "comparison"])
    labels = labels.droplevel("stratum") if parts[0][0].stratum is None else labels
    if not counts:
        return pd.DataFrame(signs.T, index=result.adata.var_names.rename("gene"), columns=labels)
    kinds = {"down": signs < 0, "not significant": signs == 0, "up": signs > 0, "not tested": np.isnan(signs)}
    return pd.DataFrame({name: genes.sum(axis=1) for name, genes in kinds.items()}, index=labels)


def table_parts(
    result: _store.Result, stratum: str | None, test: str | None, comparison: Names | None
) -> tuple[dict[str, Any], list[tuple[_store.Fit, str | None]]]:
    """The table's layout, and the fits and comparisons that have rows in it."""
    fits = result.select(stratum)
    tables = {name: layout for fit in fits for name, layout in fit.tables.items()}
    test = next(iter(tables), "") if test is None else test
    if test == "f" and "f" not in tables:
        msg = f"{result.key!r} has no F test. One is made for three or more levels, several contrasts, or a `term`."
        raise ValueError(msg)
    check_choice("test", test, tables)
    fits = [fit for fit in fits if test in fit.tables]
    by_comparison = set(tables[test]["columns"].values()) & set(fits[0].by_comparison)
    parts = [(fit, label) for fit in fits for label in (fit.comparisons if by_comparison else [None])]
    known = [label for label in dict.fromkeys(label for _, label in parts) if label is not None]
    if comparison is not None and not as_list(comparison):
        msg = f"`comparison` is empty. Leave it out for all, or choose from {listed(known)}."
        raise ValueError(msg)
    for label in as_list(comparison):
        if label not in known:
            msg = f"This table of {result.key!r} has no comparison {label!r}. {suggest(label, known)}"
            raise KeyError(msg)
    return tables[test], [part for part in parts if comparison is None or part[1] in as_list(comparison)]


def _joined(pieces: list[Any]) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    if isinstance(pieces[0], pd.Categorical):
        return pd.api.types.union_categoricals(pieces, ignore_order=True)
    return np.concatenate(pieces)


def best_first(ranking: list[FloatArray], keep: BoolArray) -> IntArray:
    """The kept rows in order. One quick sort does it, and only ties go on to the other columns."""
    untested = np.isnan(ranking[0])
    rows = np.flatnonzero(keep & ~untested)
    rows = rows[np.argsort(ranking[0][rows])]
    first = ranking[0][rows]
    same = np.concatenate([[False], first[1:] == first[:-1], [False]])
    if len(rows) and len(tied := np.flatnonzero(same[:-1] | same[1:])):
        rows[tied] = rows[tied][np.lexsort([rows[tied], *(column[rows[tied]] for column in ranking[::-1])])]
    return np.concatenate([rows, np.flatnonzero(keep & untested)])


def _status(status: pd.Categorical, statistic: FloatArray) -> pd.Index:
    """A gene in the fit may still lack the values that one comparison needs."""
    lacking = np.isnan(statistic) & np.asarray(status == "tested")
    return pd.Index([*status.categories, "not estimable"]).take(np.where(lacking, -1, status.codes))


def _filter_table(table: pd.DataFrame, chosen: dict[str, Any], fdr: float | None, n_top: int | None) -> pd.DataFrame:
    for column, labels in chosen.items():
        for label in as_list(labels):
            check_choice(column, label, dict.fromkeys(table.get(column, [])))
        table = table if labels is None else table[table[column].isin(as_list(labels))]
    table = table if fdr is None else table[table["padj"] <= fdr]
    if n_top is not None:
        within = [column for column in chosen if column in table]
        table = (table.groupby(within, sort=False) if within else table).head(n_top)
    return table.reset_index(drop=True)
