"""The fitted model of a stored result, and the values that it was fitted to."""

from __future__ import annotations

import html
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ebayes import _store
from ebayes._messages import suggest
from ebayes._study import Data, Names, Source, as_list, restore
from ebayes._summary import summary_lines
from ebayes._typing import IntArray

__all__ = ["Model", "model", "values"]


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """A fitted model. It prints as a summary, and each of its `parameters` is also an attribute."""

    #: The tool's name, and all the arguments of the call.
    tool: str
    arguments: dict[str, Any]
    #: The fitted hyperparameters, and how the fit converged.
    parameters: dict[str, Any]
    #: The samples that were used x the columns of the design, and those columns x the comparisons.
    design: pd.DataFrame | None
    contrasts: pd.DataFrame | None
    #: The scale of the values, and how many samples, genes (by `status`) and missing values there were.
    data: dict[str, Any]
    #: With `split_by`, each stratum's own model, and the reason for each one that was skipped.
    strata: dict[str, Model]
    skipped: dict[str, str]
    #: The samples that were left out, for each reason.
    left_out: dict[str, list[str]]
    summary: str

    def __getattr__(self, name: str) -> Any:
        parameters = vars(self).get("parameters", {})
        if name not in parameters:
            hint = "Choose a `stratum`." if vars(self).get("strata") else suggest(name, parameters)
            msg = f"This model has no {name!r}. {hint}"
            raise AttributeError(msg)
        return parameters[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.parameters]

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        title, *lines = html.escape(self.summary).split("\n")
        return f'<b>{title}</b><pre style="white-space: pre-wrap">{"<br>".join(lines)}</pre>'


def model(adata: Data, key: str = "de", *, stratum: str | None = None, mod: str | None = None) -> Model:
    """The fitted model of a stored result, with a summary of it and of the data that it used.

    Parameters
    ----------
    adata, key, mod
        The object, the result's key, and the modality if several have that key.
    stratum
        One level of `split_by`. By default all are summarised, and each is in `.strata`.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "lineage")
    >>> round(eb.get.model(adata, "de").prior_df, 1)
    3.0
    """
    result = _store.read(adata, key, mod=mod)
    return _model(result, result.select(stratum), whole=stratum is None)


def _model(result: _store.Result, fits: list[_store.Fit], *, whole: bool) -> Model:
    parameters, matrix, contrasts, data = result.get("model", {}), None, None, {}
    if len(fits) == 1:
        study, design, parameters = fits[0].study, fits[0].study["design"], fits[0].model
        matrix = pd.DataFrame(design["matrix"], index=fits[0].samples, columns=design["columns"])
        contrasts = pd.DataFrame(design["contrasts"], index=design["columns"], columns=design["comparisons"])
        data = {"scale": study["scale"]["name"], "n_samples": len(matrix), "n_genes": study["status"]}
        data |= {"n_missing": study["n_missing"], "columns": study["columns"]}
    strata = {fit.stratum: _model(result, [fit], whole=False) for fit in fits if whole and fit.stratum is not None}
    skipped, left_out = result.get("skipped", {}), result.get("left_out", {})
    arguments, summary = result.arguments | result.options, "\n".join(summary_lines(result, fits))
    return Model(result.tool, arguments, parameters, matrix, contrasts, data, strata, skipped, left_out, summary)


def values(
    adata: Data,
    key: str = "de",
    *,
    genes: Names | None = None,
    stratum: str | None = None,
    gene_symbols: str | None = None,
    mod: str | None = None,
) -> pd.DataFrame:
    """The values that a stored result was fitted to, on the log2 scale. Counts are given as log-CPM.

    Those use the fit's effective library sizes and voom's offset of half a count, whatever else `Counts` set.
    It is an error if samples of the fit have been dropped since, or if the values have changed.

    Parameters
    ----------
    adata, key, mod
        The object, the result's key, and the modality if several have that key.
    genes
        Gene names; all genes by default.
    stratum
        One level of `split_by`, if the result has several.
    gene_symbols
        A column of `var` in which to look `genes` up.

    Returns
    -------
    The samples of the fit x genes. Genes that were masked or constant have NaN.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "lineage")
    >>> eb.get.values(adata, "de", genes="38319_at").shape
    (128, 1)
    """
    fit = _store.read(adata, key, mod=mod).fit(stratum)
    names = gene_names(fit, gene_symbols)
    positions = np.arange(len(names)) if genes is None else find_genes(names, genes)
    return pd.DataFrame(values_at(fit, positions), index=fit.samples, columns=names[positions])


def gene_names(fit: _store.Fit, gene_symbols: str | None) -> pd.Index:
    """The genes' names, or their symbols where they have one."""
    names = fit.adata.var_names
    if gene_symbols is None:
        return names
    symbols = Source(fit.adata).gene_column(gene_symbols, "gene_symbols")
    return pd.Index(np.where(symbols.isna(), names, symbols.astype(str)))


def find_genes(names: pd.Index, genes: Names) -> IntArray:
    """The positions of the named genes. A name that repeats gives each of its rows."""
    wanted = as_list(genes)
    positions, absent = names.get_indexer_non_unique(wanted)
    if len(absent):
        msg = f"There is no gene {wanted[absent[0]]!r}. {suggest(wanted[absent[0]], names)}"
        raise KeyError(msg)
    return positions


def values_at(fit: _store.Fit, positions: IntArray) -> np.ndarray:
    """The fit's samples x the genes at these positions, as log2 values."""
    found = np.full((len(fit.samples), len(positions)), np.nan)
    chosen = np.zeros(fit.adata.n_vars, dtype=bool)
    chosen[positions] = True
    chosen &= ~fit.gene("status").isin(["masked", "constant", "all zero", "all missing", "not positive"])
    if chosen.any():
        study = restore(fit, genes=chosen)
        rows, read = study.samples.searchsorted(fit.sample_positions()), np.isin(positions, study.genes)
        found[:, read] = study.expression.to_array()[np.ix_(rows, study.genes.searchsorted(positions[read]))]
    if fit.study["scale"]["name"] == "counts":
        return np.log2((found + 0.5) / (fit.model["effective_library_sizes"][:, None] + 1) * 1e6)
    return found
