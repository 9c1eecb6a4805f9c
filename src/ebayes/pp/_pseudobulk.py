"""From single cells to one row of counts for each sample and cell type."""

from __future__ import annotations

from copy import deepcopy
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from ebayes import _store
from ebayes._messages import check_choice, listed, logger, timed_call, warn
from ebayes._study import Data, Mask, Names, Source, as_list, categories, is_missing, label
from ebayes._study._sums import sum_samples
from ebayes._typing import BoolArray, IntArray
from ebayes.stats._pseudobulk import GroupSums

__all__ = ["pseudobulk"]

#: Pseudobulks times genes: 32 GB, and several times a thousand donors with thirty cell types.
MAX_VALUES = 4_000_000_000
#: Logs of single-cell expression stay far below this, and the counts of the most abundant genes pass it.
LARGEST_LOG = 30


def pseudobulk(
    adata: Data,
    sample: Names,
    *,
    by: Names | None = None,
    min_cells: int = 10,
    layer: str | None = None,
    mod: str | None = None,
    mask_obs: Mask | None = None,
    input_scale: Literal["counts"] | None = None,
) -> AnnData:
    """Sum the counts of each sample's cells, so that samples and not cells are the replicates.

    The matrix is read once, and may be dense, sparse, backed or a Dask array. Sums are exact.

    Parameters
    ----------
    adata
        Cells x genes, with raw counts. Logged, scaled or missing values are an error.
    sample
        The `obs` column or columns that tell samples apart. Where a donor gave several conditions, name both, as in
        ``["donor", "condition"]``.
    by
        The column or columns, such as the cell type, that split each sample. Pass it to the tools as `split_by`.
    min_cells
        Groups with fewer cells are dropped, with a warning. So are cells with no value for `sample` or `by`.
    layer, mod, mask_obs
        Which matrix, which modality of a MuData object, and which cells.
    input_scale
        ``"counts"`` accepts counts that are not whole numbers, such as estimated ones.

    Returns
    -------
    A new object with a row for each sample and level of `by` that has enough cells.

    `X`
        The sums, dense and as float64.
    `obs`
        Every column that is constant within each row's cells, with its dtype, and `n_cells`.
    `var`
        A copy of the genes' annotations.
    `uns["pseudobulk_dropped"]`
        The groups that were too small, with their `n_cells`.

    Examples
    --------
    >>> import ebayes as eb
    >>> cells = eb.datasets.simulated_cells(n_donors=4, n_genes=200)
    >>> bulk = eb.pp.pseudobulk(cells, ["donor", "condition"], by="cell_type")
    >>> bulk.shape, list(bulk.obs)
    ((24, 200), ['donor', 'condition', 'cell_type', 'age', 'n_cells'])
    """
    if input_scale is not None:
        check_choice("input_scale", input_scale, ["counts"])
    source = Source.of(adata, mod)
    layer = source.layer_name(layer)
    matrix = source.matrix(layer)
    keys = _key_columns(source, sample, by)
    groups, table = _group(keys, source.mask(mask_obs, "obs"))
    large = _large_enough(table, min_cells, source.adata.n_vars)
    groups = np.append(np.where(large, np.cumsum(large) - 1, -1), -1)[groups]

    with timed_call():
        summed = sum_samples(matrix, groups, int(large.sum()))
    _check_counts(summed, source, layer, input_scale)

    constant, varied = _constant_columns(source, groups)
    obs = constant.set_axis(table.index[large]).assign(n_cells=table["n_cells"])
    colours = [key for name in obs if (key := f"{name}_colors") in source.adata.uns]
    uns = {key: deepcopy(_store.in_memory(source.adata.uns[key])) for key in colours}
    uns["pseudobulk_dropped"] = table[~large]
    bulk = AnnData(summed.sums, obs=obs, var=source.var.copy(), uns=uns)
    _store.record_pseudobulk(bulk, as_list(sample), varied)
    if not large.all():
        warn(
            f"Dropped {np.count_nonzero(~large):,} of {len(table):,} groups, with fewer than {min_cells} cells: "
            f"{listed(table.index[~large])}. They are in `uns['pseudobulk_dropped']`."
        )
    logger.info(
        "Summed %d cells into %d pseudobulks. Columns that varied: %s.", obs["n_cells"].sum(), len(obs), listed(varied)
    )
    return bulk


def _key_columns(source: Source, sample: Names, by: Names | None) -> dict[str, pd.Series]:
    keys: dict[str, pd.Series] = {}
    for argument, names in {"sample": sample, "by": by}.items():
        if isinstance(names, pd.Series):
            source.column(names, argument)  # Explains that values belong in `obs`.
        keys |= {name: source.column(name, argument) for name in as_list(names)}
    if not as_list(sample) or "n_cells" in keys:
        msg = "`sample` must name the `obs` columns that tell samples apart, such as 'donor', but not 'n_cells'."
        raise ValueError(msg)
    return keys


def _group(keys: dict[str, pd.Series], used: BoolArray) -> tuple[IntArray, pd.DataFrame]:
    """Each cell's group, or -1; and the groups in the order of their levels, with their names, keys and sizes."""
    missing = {name: is_missing(column) & used for name, column in keys.items()}
    unlabelled = np.logical_or.reduce(list(missing.values()))
    cells = np.flatnonzero(used & ~unlabelled)
    if unlabelled.any():
        problem = f"{unlabelled.sum():,} cells have no value for {listed(name for name in keys if missing[name].any())}"
        if not len(cells):
            msg = f"All {problem}. Fill in the values, or choose other columns."
            raise ValueError(msg)
        warn(f"{problem}, and are left out.")
    codes = np.zeros(len(cells), dtype=int)
    for column in keys.values():
        levels = categories(_take(column, cells))
        codes = pd.factorize(codes * len(levels.categories) + levels.codes, sort=True)[0]
    groups = np.full(len(used), -1)
    groups[cells] = codes
    member = _members(groups)
    table = pd.DataFrame({name: _take(column, member) for name, column in keys.items()})
    names = pd.Index(["_".join(map(label, row)) for row in table.itertuples(index=False)])
    return groups, table.assign(n_cells=np.bincount(codes)).set_axis(make_index_unique(names))


def _members(groups: IntArray) -> IntArray:
    """One cell of each group."""
    member = np.empty(groups.max() + 2, dtype=int)
    member[groups] = np.arange(len(groups))
    return member[:-1]


def _large_enough(table: pd.DataFrame, min_cells: int, n_genes: int) -> BoolArray:
    large = (table["n_cells"] >= min_cells).to_numpy()
    keys = listed(table.columns[:-1])
    if not large.any():
        msg = (
            f"None of the {len(table):,} groups by {keys} has {min_cells} cells; the largest has "
            f"{table['n_cells'].max()}. Check that these columns name samples and cell types, or lower `min_cells`."
        )
        raise ValueError(msg)
    if not 0 < large.sum() * n_genes <= MAX_VALUES:
        msg = (
            f"{large.sum():,} groups by {keys} x {n_genes:,} genes must make from 1 to {MAX_VALUES:,} values. Check "
            f"that these columns name samples and cell types, or take some cells at a time with `mask_obs`."
        )
        raise ValueError(msg)
    return large


def _check_counts(summed: GroupSums, source: Source, layer: str | None, input_scale: str | None) -> None:
    way_out = ""
    if not np.isfinite([summed.low, summed.high]).all():
        problem = "missing or infinite values"
    elif summed.low < 0:
        problem = f"negative values (down to {summed.low:.4g}), like scaled data"
    elif summed.whole:
        return
    elif summed.high <= LARGEST_LOG:
        problem = f"fractions no larger than {summed.high:.4g}, like logs"
    elif input_scale is None:
        problem = f"fractions up to {summed.high:.4g}, like normalised data"
        way_out = ' If they are estimated counts, pass `input_scale="counts"`.'
    else:
        return
    where = "`X`" if layer is None else f"layer {layer!r}"
    others = listed(name for name in source.layers if name != layer)
    in_raw = " If they are in `.raw`, pass `adata.raw.to_adata()`." if source.adata.raw is not None else ""
    msg = (
        f"Only raw counts can be summed, but {where} holds {problem}. Choose the counts with `layer=` "
        f"(other layers: {others}).{in_raw}{way_out}"
    )
    raise ValueError(msg)


def _constant_columns(source: Source, groups: IntArray) -> tuple[pd.DataFrame, list[str]]:
    """Each group's value in the columns that have one, and the names of the other columns."""
    member, cells = _members(groups), np.flatnonzero(groups >= 0)
    peers = member[groups[cells]]
    constant, varied = {}, []
    for name in source.obs_columns:
        column = source.column(name, "sample")
        # The first cells settle it for most columns that vary.
        if all(_take(column, cells[part]).equals(_take(column, peers[part])) for part in (slice(500), slice(None))):
            constant[name] = _take(column, member)
        else:
            varied.append(name)
    return pd.DataFrame(constant), varied


def _take(column: pd.Series, cells: IntArray) -> pd.Series:
    """Without the cells' names, which would cost more than the values."""
    return pd.Series(column.array.take(cells), dtype=column.dtype, name=column.name, copy=False)
