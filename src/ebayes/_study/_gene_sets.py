"""Gene sets as users have them, matched to the genes of an object."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from ebayes._messages import listed, warn
from ebayes._study._columns import label
from ebayes._study._source import Source, aligned
from ebayes._typing import FloatArray, IntArray

GeneSets: TypeAlias = Mapping[Any, Iterable[Any]] | pd.DataFrame
_COLUMN_PAIRS = (("source", "target"), ("set", "gene"), ("gene_set", "gene"), ("geneset", "genesymbol"))


@dataclass(frozen=True)
class Membership:
    """Which of the object's genes are in which set."""

    names: list[str]
    #: Genes x sets: 1 for a member, -1 for one that goes against its set.
    signs: sparse.csr_matrix


def match_sets(sets: GeneSets | None, source: Source, gene_symbols: str | None) -> Membership:
    """Match by name. A name that several genes share brings in all of them, and a repeat within a set counts once."""
    if isinstance(sets, pd.DataFrame):
        names, set_of, members, weights = _from_table(sets)
    elif isinstance(sets, Mapping):
        names, set_of, members, weights = _from_mapping(sets)
    else:
        msg = (
            f"`sets` is a dict from each set's name to its genes, or a table with the columns 'source' and 'target', "
            f"not {type(sets).__name__}. For one set, pass `{{'my set': genes}}`."
        )
        raise TypeError(msg)
    if not len(members) or len(set(names)) < len(names):
        msg = f"`sets` must hold some genes, in sets with distinct names. Its sets are: {listed(names)}."
        raise ValueError(msg)
    if not np.isfinite(weights).all():
        msg = f"{np.sum(~np.isfinite(weights)):,} of the weights in `sets` are missing or infinite. Drop those genes."
        raise ValueError(msg)
    genes = source.var.index
    if gene_symbols is not None:
        symbols = source.gene_column(gene_symbols, "gene_symbols")
        genes = pd.Index(np.where(symbols.isna(), genes, symbols.astype(object).map(label)))
    member_codes, wanted = pd.factorize(members, use_na_sentinel=False)
    if pd.api.types.infer_dtype(wanted, skipna=False) != "string":
        wanted = np.array([label(name) for name in wanted], dtype=object)
    codes, distinct = pd.factorize(np.concatenate([wanted, genes.to_numpy(object)]), use_na_sentinel=False)
    wanted_codes, gene_codes = codes[: len(wanted)], codes[len(wanted) :]
    _check_overlap(wanted, genes, int(np.isin(wanted_codes, gene_codes).sum()))
    by_name = sparse.csr_matrix((np.sign(weights), (wanted_codes[member_codes], set_of)), (len(distinct), len(names)))
    by_name.eliminate_zeros()
    return Membership(names, by_name[gene_codes].sign().astype(np.int8))


def _from_table(table: pd.DataFrame) -> tuple[list[str], IntArray, np.ndarray, FloatArray]:
    pair = next((pair for pair in _COLUMN_PAIRS if set(pair) <= set(table.columns)), None)
    if pair is None:
        msg = (
            f"A table of sets has a row for each gene of each set, in the columns 'source' (the set) and 'target' "
            f"(the gene). This one has {listed(table.columns)}: rename them."
        )
        raise KeyError(msg)
    table = table.dropna(subset=list(pair))
    set_of, names = pd.factorize(table[pair[0]])
    weights = table["weight"].to_numpy(float, na_value=np.nan) if "weight" in table else np.ones(len(table))
    return [label(name) for name in names], set_of, table[pair[1]].to_numpy(object), weights


def _from_mapping(sets: Mapping[Any, Any]) -> tuple[list[str], IntArray, np.ndarray, FloatArray]:
    if wrong := [name for name, genes in sets.items() if isinstance(genes, str) or not isinstance(genes, Iterable)]:
        msg = (
            f"Each of `sets` is a list of gene names, or a dict from names to weights. These are not: {listed(wrong)}."
        )
        raise TypeError(msg)
    lists = [list(genes) for genes in sets.values()]
    sizes = np.array([len(genes) for genes in lists], dtype=int)
    weights = np.ones(sizes.sum())
    for end, size, genes in zip(np.cumsum(sizes), sizes, sets.values(), strict=True):
        if isinstance(genes, Mapping):
            weights[end - size : end] = list(genes.values())
    members = np.fromiter(chain.from_iterable(lists), dtype=object, count=len(weights))
    return [label(name) for name in sets], np.repeat(np.arange(len(sizes)), sizes), members, weights


def _check_overlap(wanted: np.ndarray, genes: pd.Index, n_found: int) -> None:
    if 2 * n_found >= len(wanted):
        return
    n_in_any_case = len({name.casefold() for name in wanted} & {str(name).casefold() for name in genes})
    examples = f"The sets have {listed(wanted[:3])}, and the data {listed(genes[:3])}."
    way_out = "Use `gene_symbols` to match another column of `var`."
    if case_differs := n_in_any_case > 2 * n_found:
        way_out = f"{n_in_any_case:,} would match in another case: are the sets for another species?"
    if not n_found:
        msg = f"None of the genes in `sets` is in the data. {examples} {way_out}"
        raise ValueError(msg)
    if case_differs:
        warn(f"Only {n_found:,} of the {len(wanted):,} genes in `sets` are in the data. {examples} {way_out}")


def ranking(source: Source, statistic: str | pd.Series) -> FloatArray:
    """The user's statistic for each gene: a `var` column, or a Series that may lack some genes."""
    if isinstance(statistic, pd.Series):
        column = aligned(statistic, source.var.index, "`statistic`", needed=np.zeros(len(source.var), dtype=bool))
    else:
        column = source.gene_column(statistic, "statistic")
    if column.dtype.kind not in "iuf" or column.isna().all():
        msg = f"`statistic` must give numbers for the data's genes, but has {column.count():,} of type {column.dtype}."
        raise ValueError(msg)
    return column.to_numpy(float, na_value=np.nan)
