"""The genes behind a gene-set result."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ebayes import _store
from ebayes._messages import listed, suggest
from ebayes._study import Data, label
from ebayes.get._model import gene_names

__all__ = ["set_genes"]


def set_genes(
    adata: Data,
    key: str = "gene_sets",
    *,
    gene_set: str | None = None,
    comparison: str | None = None,
    stratum: str | None = None,
    all_genes: bool = False,
    gene_symbols: str | None = None,
    mod: str | None = None,
) -> pd.DataFrame:
    """The tested genes of one set, from the most up to the most down. For the sets' own table see :func:`results`.

    Parameters
    ----------
    adata, key, mod
        The object, the key of a result of :func:`ebayes.tl.gene_sets`, and the modality.
    gene_set
        The set's name; the best set by default.
    comparison, stratum
        Which one, if the result has several.
    all_genes
        Also give the genes outside the set.
    gene_symbols
        A column of `var` with the names to show.

    Returns
    -------
    `gene`, its `statistic`, its `rank` among all tested genes, and its `sign` in the set: 1, -1 for a negative weight,
    or 0 outside. `attrs` has the set's row of the table.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "lineage")
    >>> eb.tl.gene_sets(adata, "de", {"T cell": ["38147_at", "38319_at"]})
    >>> eb.get.set_genes(adata, gene_set="T cell")[["gene", "rank"]]
           gene  rank
    0  38319_at     1
    1  38147_at     2
    """
    result = _store.read(adata, key, mod=mod, tools=["gene_sets"])
    model, table = result.get("model"), result.get("table")
    tests = pd.DataFrame(model["tests"], columns=["stratum", "comparison"])
    for column, chosen in {"stratum": stratum, "comparison": comparison}.items():
        known = tests[column].dropna().unique().tolist()
        if chosen is not None:
            value = _known(chosen, known, key, column)
            tests, table = tests[tests[column] == value], table[table[column] == value]
        elif len(known) > 1:
            msg = f"{key!r} has tests for {listed(known)}. Choose one with `{column}=`."
            raise ValueError(msg)
    name = table["gene_set"].iloc[0] if gene_set is None else _known(gene_set, model["sets"], key, "set")
    statistic = np.asarray(result.varm("statistics"))[:, tests.index[0]]
    signs = result.varm("members")[:, [model["sets"].index(name)]].toarray().ravel()
    order = np.argsort(-statistic, kind="stable")[: np.count_nonzero(~np.isnan(statistic))]
    names = gene_names(result, gene_symbols)  # type: ignore[arg-type]
    genes = {"gene": names[order], "statistic": statistic[order], "rank": np.arange(len(order)) + 1}
    found = pd.DataFrame(genes | {"sign": signs[order].astype(int)})
    found = found if all_genes else found[found["sign"] != 0].reset_index(drop=True)
    found.attrs = table[table["gene_set"] == name].iloc[0].to_dict() | {"statistic": model["statistic"]}
    return found


def _known(name: object, known: list[str], key: str, what: str) -> str:
    if label(name) not in known:
        msg = f"{key!r} has no {what} {name!r}. {suggest(name, known)}"
        raise KeyError(msg)
    return label(name)
