"""The tables of a result of `tl.patterns`."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ebayes import _store
from ebayes._messages import check_fraction, listed
from ebayes._study import Data
from ebayes._study._patterns import Pattern, parse_pattern
from ebayes._typing import BoolArray
from ebayes.get._model import gene_names
from ebayes.stats import posterior_qvalues

__all__ = ["pattern_clusters", "pattern_differences", "pattern_genes", "pattern_means", "pattern_threshold"]


def pattern_genes(
    adata: Data,
    key: str = "pattern",
    *,
    pattern: Pattern | None = None,
    fdr: float = 0.05,
    gene_symbols: str | None = None,
    stratum: str | None = None,
    mod: str | None = None,
) -> pd.DataFrame:
    """The longest list of genes whose expected share of false calls is at most `fdr`.

    Parameters
    ----------
    adata, key, stratum, mod
        The object, the key of a result of `tl.patterns`, a level of `split_by`, and the modality.
    pattern
        List the genes with this pattern, written as in `tl.patterns` with its levels in any order. After an ordered
        fit, ``|`` stands for all the orders. By default, list those with any difference.
    fdr
        The false discovery rate. For one pattern it is that of a list from the genes that the object now has.
    gene_symbols
        A column of `var` with the names to show.

    Returns
    -------
    `gene`, the probability `prob` of what it is listed for, and `qval`, with the most probable first.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.patterns(adata, "lineage", ordered=True)
    >>> eb.get.pattern_genes(adata, pattern="T > B")["gene"].iloc[0]
    '38319_at'
    """
    check_fraction("fdr", fdr)
    fit = read_patterns(adata, key, stratum, mod)
    if pattern is None:
        prob, qval = fit.gene("prob_de"), fit.gene("qval")
    else:
        prob = np.minimum(fit.matrix("posterior")[:, matching_patterns(fit, pattern)].sum(axis=1), 1)
        qval = posterior_qvalues(1 - prob)
    rows = np.flatnonzero(qval <= fdr)
    rows = rows[np.lexsort((-fit.gene("lods")[rows], -prob[rows].round(12)))]
    return pd.DataFrame({"gene": gene_names(fit, gene_symbols)[rows], "prob": prob[rows], "qval": qval[rows]})


def pattern_threshold(
    adata: Data,
    key: str = "pattern",
    *,
    pattern: Pattern | None = None,
    fdr: float = 0.05,
    stratum: str | None = None,
    mod: str | None = None,
) -> float:
    """The least probability in the list of :func:`pattern_genes`, or NaN if the list is empty.

    Parameters
    ----------
    adata, key, pattern, fdr, stratum, mod
        As in :func:`pattern_genes`. The list holds the genes with this probability or more.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.patterns(adata, "lineage")
    >>> 0.5 < eb.get.pattern_threshold(adata) < 0.95
    True
    """
    return float(pattern_genes(adata, key, pattern=pattern, fdr=fdr, stratum=stratum, mod=mod)["prob"].min())


def pattern_differences(
    adata: Data, key: str = "pattern", *, stratum: str | None = None, mod: str | None = None
) -> pd.DataFrame:
    """The posterior probability that two conditions differ: the sum over the patterns that separate them.

    Parameters
    ----------
    adata, key, stratum, mod
        As in :func:`pattern_genes`.

    Returns
    -------
    Genes x pairs, labelled ``"B vs A"``. It is NaN where a gene's values cannot compare the two.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.patterns(adata, "stage", groups=["B1", "B2", "B3"])
    >>> eb.get.pattern_differences(adata).columns.tolist()
    ['B2 vs B1', 'B3 vs B1', 'B3 vs B2']
    """
    return _by_gene(read_patterns(adata, key, stratum, mod), "differences")


def pattern_means(
    adata: Data, key: str = "pattern", *, stratum: str | None = None, mod: str | None = None
) -> pd.DataFrame:
    """Each condition's posterior mean on the log2 scale, shrunk towards those that it probably equals.

    Means are averaged over patterns and adjusted for covariates. The order of an ordered pattern does not bound them.

    Parameters
    ----------
    adata, key, stratum, mod
        As in :func:`pattern_genes`.

    Returns
    -------
    Genes x conditions. It is NaN for a condition without values.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.patterns(adata, "lineage")
    >>> eb.get.pattern_means(adata).loc["38319_at"].round().to_dict()
    {'B': 5.0, 'T': 9.0}
    """
    return _by_gene(read_patterns(adata, key, stratum, mod), "means")


def pattern_clusters(
    adata: Data, key: str = "pattern", *, stratum: str | None = None, mod: str | None = None
) -> pd.DataFrame:
    """Each gene's posterior probability of each gene cluster.

    Parameters
    ----------
    adata, key, stratum, mod
        As in :func:`pattern_genes`.

    Returns
    -------
    Genes x clusters.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()[:, :1000].copy()
    >>> eb.tl.patterns(adata, "lineage", method="LNN", n_clusters=2)
    >>> eb.get.pattern_clusters(adata).shape
    (1000, 2)
    """
    fit = read_patterns(adata, key, stratum, mod)
    if fit.has_matrix("clusters"):
        return _by_gene(fit, "clusters")
    only = np.where(np.isnan(fit.gene("mean")), np.nan, 1.0)
    return pd.DataFrame({fit.model["hyperparameters"].index[0]: only}, index=fit.adata.var_names.rename("gene"))


def read_patterns(adata: Data, key: str, stratum: str | None, mod: str | None) -> _store.Fit:
    """One stored fit of `tl.patterns`."""
    return _store.read(adata, key, mod=mod, tools=["patterns"]).fit(stratum)


def matching_patterns(fit: _store.Fit, pattern: Pattern) -> BoolArray:
    """Which of the fitted patterns the user means."""
    labels, fitted = fit.labels["posterior"], fit.model["codes"]
    if isinstance(pattern, str) and pattern in labels:
        return np.array(labels, dtype=object) == pattern
    codes, sign = parse_pattern(pattern, fit.model["conditions"])
    if sign == "<" and not fit.model["ordered"]:
        msg = f"{pattern!r} has a direction, but this fit has none. Write '|', or fit again with `ordered=True`."
        raise ValueError(msg)
    relation = np.less if fit.model["ordered"] and sign != "|" else np.equal
    matches = np.all(relation(fitted[:, :, None], fitted[:, None]) == relation(codes[:, None], codes), axis=(1, 2))
    if not matches.any():
        msg = f"{pattern!r} is not among the patterns that were fitted: {listed(labels)}."
        raise KeyError(msg)
    return np.asarray(matches)


def _by_gene(fit: _store.Fit, name: str) -> pd.DataFrame:
    return pd.DataFrame(fit.matrix(name), index=fit.adata.var_names.rename("gene"), columns=fit.labels[name], copy=True)
