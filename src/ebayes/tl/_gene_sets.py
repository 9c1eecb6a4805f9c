"""Tests of gene sets, on a stored fit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from ebayes import _store, stats
from ebayes._messages import check_choice, check_count, listed, logger, progress, timed_call
from ebayes._study import Data, Names, Source, as_list, restore
from ebayes._study._gene_sets import GeneSets, match_sets, ranking
from ebayes._typing import FloatArray
from ebayes.stats._multiple import Adjustment
from ebayes.tl._prepare import Prepared, prepare
from ebayes.tl._run import stored_options

__all__ = ["gene_sets"]


def gene_sets(
    adata: Data,
    key: str | None = "de",
    sets: GeneSets | None = None,
    *,
    method: Literal["competitive", "self_contained"] = "competitive",
    correlation: float | Literal["estimate"] = 0.01,
    ranks: bool = False,
    statistic: str | pd.Series | None = None,
    comparison: Names | None = None,
    stratum: str | None = None,
    gene_symbols: str | None = None,
    min_size: int = 1,
    adjust: Literal["bh", "by", "holm", "bonferroni"] = "bh",
    mod: str | None = None,
    key_added: str = "gene_sets",
    copy: bool = False,
) -> Data | None:
    """Test whether sets of genes are up or down, in each comparison and stratum of a stored fit.

    The fit's design, weights, blocks and variance prior are used, and genes that it did not test take no part.

    Parameters
    ----------
    adata, key
        The object, and the key of a result of :func:`moderated_t`. The competitive test with a given correlation also
        takes one of :func:`factor_adjusted_t`.
    sets
        A dict from each set's name to its genes, or decoupler's table of `source`, `target` and optionally `weight`.
        Only a weight's sign is used: a gene of negative weight supports its set by going down.
    method
        ``"competitive"`` asks whether the set changes more than the other genes (camera; Wu and Smyth 2012).
        ``"self_contained"`` asks whether it changes at all (after fry; Wu et al. 2010).
    correlation
        For the competitive test, the mean correlation between a set's genes. The usual 0.01 ranks sets well, but gives
        too small p-values to sets that are more strongly correlated. ``"estimate"`` takes each set's own from the
        residuals, and holds the level for those too, with less power in small studies.
    ranks
        For the competitive test, compare the genes' ranks and not their normal scores.
    statistic
        For the pre-ranked competitive test, a `var` column or a Series with a signed value for each gene. `key` is then
        not used.
    comparison, stratum
        Test only these comparisons, or this stratum.
    gene_symbols
        A column of `var` in which to look the sets' genes up. Every row with a member's name is a member.
    min_size
        Sets with fewer tested genes are not tested, and do not count in the adjustment.
    adjust
        As in :func:`moderated_t`.
    mod, key_added, copy
        See :ref:`shared-arguments`.

    Returns
    -------
    Stores a table for :func:`ebayes.get.results`: `gene_set`, `stratum`, `comparison`, `n_genes`, `direction`, `t`,
    `df`, `correlation`, `pval`, `padj` (adjusted within each comparison and stratum) and `status`.
    `varm` holds the sets as `<key_added>_members` and the genes' statistics as `<key_added>_statistics`.

    Notes
    -----
    Unlike limma's, both tests allow missing values, and neither depends on the order of samples. For that reason the
    self-contained p-values are close to fry's but not equal: see :func:`ebayes.stats.self_contained_test`.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "lineage")
    >>> sets = {"T cell": ["38319_at", "38147_at", "33238_at", "2059_s_at"], "first": adata.var_names[:20]}
    >>> eb.tl.gene_sets(adata, "de", sets)
    >>> eb.get.results(adata, "gene_sets", fdr=0.05)[["gene_set", "n_genes", "direction"]]
      gene_set  n_genes direction
    0   T cell        4        up
    """
    _check_options(method, correlation, ranks, statistic, comparison, stratum)
    check_choice("adjust", adjust, get_args(Adjustment))
    check_count("min_size", min_size, 0)
    if statistic is None and key == key_added:
        msg = f"`key_added={key_added!r}` would replace the fit that is being tested. Choose another."
        raise ValueError(msg)
    target, mod = _store.modality(adata, mod, key if isinstance(key, str) else None)
    _store.check_writable(target, copy=copy)
    _store.check_key_is_free(target, key_added)
    if statistic is None:
        result = _store.read(target, key, tools=("moderated_t", "factor_adjusted_t"))  # type: ignore[arg-type]
    membership = match_sets(sets, Source(target), gene_symbols)
    with timed_call():
        if statistic is None:
            parts = list(_test_fits(result, stratum, comparison, membership.signs, method, correlation, ranks))
        else:
            values = ranking(Source(target), statistic)
            test = stats.competitive_test(values, membership.signs, correlation=correlation, ranks=ranks)
            parts = [_Part(None, None, values, test, correlation)]
    table = _table(parts, membership.names, min_size, adjust)

    name = method.replace("_", "-") + (" rank" if ranks else "")
    n_genes = max(np.count_nonzero(~np.isnan(part.statistic)) for part in parts)
    summary = [
        f"{name.capitalize()} test of {len(membership.names):,} sets among {n_genes:,} genes"
        + (f", with correlation={correlation!r}" if method == "competitive" else ""),
        f"{np.sum(table['padj'] <= 0.05):,} of {table['padj'].count():,} tests have padj <= 0.05",
    ]
    shown = statistic if isinstance(statistic, str) else "moderated t" if statistic is None else "statistic"
    options = {"key": key, "method": method, "correlation": correlation, "ranks": ranks, "min_size": min_size}
    model = {"sets": membership.names, "statistic": shown, "tests": [[p.stratum, p.comparison] for p in parts]}
    about = {
        "tool": "gene_sets",
        "options": options | {"adjust": adjust, "gene_symbols": gene_symbols},
        "summary": summary,
        "model": model,
    }
    matrices = {"members": membership.signs, "statistics": np.column_stack([part.statistic for part in parts])}
    data = adata.copy() if copy else adata
    _store.write_table(_store.modality(data, mod)[0], key_added, about, table, matrices)
    logger.info("\n".join(summary))
    return data if copy else None


def _check_options(method: str, correlation: Any, ranks: bool, statistic: Any, *selection: Any) -> None:
    check_choice("method", method, ("competitive", "self_contained"))
    if not (0 <= correlation < 1 if isinstance(correlation, Real) else str(correlation) == "estimate"):  # type: ignore[operator]
        msg = f"`correlation` is a number from 0 up to 1, or 'estimate', but is {correlation!r}."
        raise ValueError(msg)
    if method == "self_contained" and (ranks or statistic is not None or correlation not in (0.01, "estimate")):
        msg = "`ranks`, `statistic` and `correlation` belong to `method='competitive'`. Leave them out."
        raise ValueError(msg)
    if statistic is not None and (correlation == "estimate" or any(part is not None for part in selection)):
        msg = "A `statistic` has no residuals, comparisons or strata. Give `correlation` as a number, and no selection."
        raise ValueError(msg)


@dataclass(frozen=True)
class _Part:
    """The tests of one comparison in one stratum."""

    stratum: str | None
    comparison: str | None
    statistic: FloatArray
    test: stats.SetTest
    correlation: Any = None


def _test_fits(
    result: _store.Result,
    stratum: str | None,
    comparison: Names | None,
    signs: Any,
    method: str,
    correlation: Any,
    ranks: bool,
) -> Iterator[_Part]:
    fits = result.select(stratum)
    known = list(dict.fromkeys(name for fit in fits for name in fit.comparisons))
    if not known:
        msg = f"{result.key!r} holds only an F test, which has no direction. Fit it again with `contrasts`."
        raise ValueError(msg)
    for name in as_list(comparison):
        check_choice("comparison", name, known)
    for fit in progress(fits, len(fits), "Strata"):
        names = [name for name in fit.comparisons if name in (as_list(comparison) or known)]
        if names and method == "self_contained":
            yield from _self_contained(fit, names, signs)
        elif names:
            yield from _competitive(fit, names, signs, correlation, ranks)


def _competitive(fit: _store.Fit, names: list[str], signs: Any, correlation: Any, ranks: bool) -> Iterator[_Part]:
    df: Any = np.inf
    if correlation == "estimate":
        prepared = _as_fitted(fit)
        model = prepared.linear_model()
        correlation, df = stats.set_correlations(prepared.expression, model, signs[prepared.study.genes])
    for name in names:
        t = _signed_t(fit, name)
        scores = t if ranks else stats.normal_scores(t, fit.gene("df", name))
        test = stats.competitive_test(scores, signs, correlation=correlation, correlation_df=df, ranks=ranks)
        yield _Part(fit.stratum, name, t, test, correlation)


def _self_contained(fit: _store.Fit, names: list[str], signs: Any) -> Iterator[_Part]:
    prepared = _as_fitted(fit)
    genes = prepared.study.genes
    prior = fit.gene("sd_prior")[genes] ** 2, fit.gene("df_prior")[genes]
    for name in names:
        model = prepared.linear_model(prepared.study.design.contrasts[:, fit.comparison(name)])
        test = stats.self_contained_test(prepared.expression, model, signs[genes], prior=prior)
        yield _Part(fit.stratum, name, _signed_t(fit, name), test)


def _signed_t(fit: _store.Fit, comparison: str) -> FloatArray:
    """Each gene's t against no change, even if the fit tested against a threshold."""
    if fit.result.options.get("min_log2fc"):
        return fit.gene("log2fc", comparison) / fit.gene("se", comparison)
    return fit.gene("t", comparison)


def _as_fitted(fit: _store.Fit) -> Prepared:
    """The values, weights and correlation that the fit used."""
    if fit.result.tool != "moderated_t":
        msg = (
            f"This needs the residuals of `tl.moderated_t`, but {fit.result.key!r} is from `tl.{fit.result.tool}`, "
            f"whose factors have absorbed part of them. Use the competitive test with a number as `correlation`."
        )
        raise ValueError(msg)
    options = stored_options(fit.result)
    if special := [name for name in ("spots", "summaries") if options.get(name) not in (None, False)]:
        msg = (
            f"{fit.result.key!r} was fitted with `{special[0]}`, so it has no residual for each gene and sample. "
            f"Use the competitive test with a number as `correlation`."
        )
        raise ValueError(msg)
    return prepare(restore(fit), **{name: options[name] for name in ("counts", "estimate_weights", "correlation")})


def _table(parts: list[_Part], names: list[str], min_size: int, adjust: Adjustment) -> pd.DataFrame:
    """A row for each set of each part, with the best first."""
    columns: dict[str, Any] = {"gene_set": np.tile(np.array(names, dtype=object), len(parts))}
    for field in ("stratum", "comparison"):
        if getattr(parts[0], field) is not None:
            columns[field] = np.repeat(np.array([getattr(part, field) for part in parts], dtype=object), len(names))
    n_genes, t, df, pval = (np.array([getattr(p.test, name) for p in parts]) for name in ("n_genes", "t", "df", "pval"))
    small = n_genes < max(min_size, 1)
    if small.all():
        msg = f"No set has {max(min_size, 1)} or more genes that were tested: {listed(names, 3)}. Check `min_size`."
        raise ValueError(msg)
    t[small] = df[small] = pval[small] = np.nan
    columns |= {"n_genes": n_genes, "direction": np.select([t > 0, t < 0], ["up", "down"], ""), "t": t, "df": df}
    if parts[0].correlation is not None:
        columns["correlation"] = np.array([np.broadcast_to(part.correlation, len(names)) for part in parts], float)
    columns |= {"pval": pval, "padj": np.array([stats.adjust_pvalues(family, adjust) for family in pval])}
    columns["status"] = np.select([small, np.isnan(pval)], ["too few genes", "not testable"], "tested")
    order = np.lexsort([-np.abs(t).ravel(), pval.ravel()])
    return pd.DataFrame({name: values.ravel()[order] for name, values in columns.items()})
