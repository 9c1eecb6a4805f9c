"""What the plots of tests read from a stored fit."""

import numpy as np
from scipy import special

from ebayes import _store
from ebayes._study import Data, Names
from ebayes._typing import FloatArray, IntArray
from ebayes.get._model import find_genes, gene_names
from ebayes.get._results import best_first


def fit_with(field: str, adata: Data, key: str, stratum: str | None, mod: str | None) -> _store.Fit:
    """The stored fit, which must have this value for each gene."""
    fit = _store.read(adata, key, mod=mod).fit(stratum)
    if not has_values(fit, field):
        way_out = "Pass the key of a result of `tl.moderated_t` or `tl.factor_adjusted_t`."
        if not fit.samples:
            way_out = "It was computed from summaries that do not hold it. See `eb.pl.moderation` and `eb.pl.t_qq`."
        elif fit.result.options.get("method") == "famt" and field in {"sd_prior", "t_ordinary"}:
            way_out = 'With `method="famt"` there is no variance prior. Run it again with the default method.'
        elif "f" in fit.fields and not fit.comparisons:
            way_out = "It has only an F test: give `contrasts` for comparisons, or use `eb.pl.pvalue_histogram`."
        msg = f"This plot needs each gene's {field!r}, which {key!r} (from `tl.{fit.result.tool}`) lacks. {way_out}"
        raise ValueError(msg)
    return fit


def has_values(fit: _store.Fit, field: str) -> bool:
    """Whether the fit has this field. One from summaries keeps as NaN the fields that they do not give."""
    return field in fit.fields and (bool(fit.samples) or not np.isnan(fit.gene(field)).all())


def comparison_name(fit: _store.Fit, comparison: str | None) -> str:
    """The comparison that is meant: the named one, or the only one."""
    return fit.comparisons[fit.comparison(comparison)]


def chosen_genes(
    fit: _store.Fit, comparison: str | None, genes: Names | None, n_top: int, gene_symbols: str | None
) -> tuple[IntArray, list[str]]:
    """The positions and names of `genes`, or else of the best tested genes, in the order of `get.results`."""
    names = gene_names(fit, gene_symbols)
    if genes is not None:
        positions = find_genes(names, genes)
        return positions, names[positions].tolist()
    if not isinstance(n_top, int | np.integer) or n_top < 0:
        msg = f"`n_top` is a number of genes, so 0 or more, but is {n_top!r}. To name genes, use `genes`."
        raise ValueError(msg)
    if not fit.tables:
        msg = f"{fit.result.key!r} does not rank genes. Name some with `genes`."
        raise ValueError(msg)
    layout = fit.tables["f"] if comparison is None and "f" in fit.tables else next(iter(fit.tables.values()))
    columns = {name: fit.gene(layout["columns"][name.lstrip("-")], comparison) for name in layout["order"]}
    ranking = [-np.abs(values) if name[0] == "-" else values for name, values in columns.items()]
    positions = best_first(ranking, ~np.isnan(ranking[0]))[:n_top]
    return positions, names[positions].tolist()


def minus_log10_p(fit: _store.Fit, comparison: str | None, *, ordinary: bool = False) -> FloatArray:
    """Each gene's -log10 p. Where p is too small for a float it comes from t, so it stays finite and in order."""
    fields = ("pval_ordinary", "t_ordinary", "df_residual") if ordinary else ("pval", "t", "df")
    pval, t, df = (fit.gene(field, comparison) for field in fields)
    log_p = np.log(np.maximum(pval, 1e-300))
    if (tiny := pval < 1e-300).any():
        t, df = np.minimum(np.abs(t[tiny]), 1e150), np.minimum(df[tiny], 1e12)
        log_density = -(df + 1) / 2 * np.log1p(t * t / df) - np.log(df) / 2 - special.betaln(0.5, df / 2)
        options = fit.result.options
        n_tails = 2 if options.get("alternative", "two-sided") == "two-sided" else 1
        # So far out, the tail is the density times Mills' ratio, to a relative 1 / t^2.
        log_p[tiny] = log_density + np.log(n_tails * (1 / t + t / df))
    return -log_p / np.log(10)
