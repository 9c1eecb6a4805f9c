"""Match an expression table, a sample sheet and gene annotations by name."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from pandas.api.types import is_bool_dtype, is_float_dtype, is_numeric_dtype

from ebayes._messages import check_choice, listed, logger, suggest, warn
from ebayes._read._frames import Frame, Source, as_text, read_annotations, read_expression
from ebayes._read._numbers import holds_text, is_number
from ebayes._typing import FloatArray

#: Columns that describe genes though they hold numbers: those of featureCounts, and Entrez identifiers.
GENE_COLUMNS = frozenset({"chr", "start", "end", "strand", "length", "entrezid", "entrez_id", "entrez_gene_id"})
#: Rows that HTSeq, STAR and spreadsheets put among the genes. They would count towards library sizes.
SUMMARY_ROW = re.compile(
    r"__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)|(?i:(grand )?totals?:?)|Sum"
)
#: What a spreadsheet makes of SEPT2 and MARCH1.
DATE = re.compile(r"\d{1,2}-(Mar|Sep|Oct|Dec)|\d{4}-\d\d-\d\d( 00:00:00)?")


def read_tables(
    expression: Source,
    samples: Source,
    genes: Source | None = None,
    *,
    sample_column: str | None = None,
    annotation_columns: str | Sequence[str] = (),
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8",
) -> AnnData:
    """Build an AnnData from an expression table and a sample sheet, matched by sample name.

    Each table is a DataFrame or a path: text split by commas, tabs or semicolons (also as .gz, .bz2 or .xz), or an
    .xlsx workbook with one sheet. Titles, `#` comments and blank rows are skipped. Names stay text, so `01005`, `NA`
    and `1e5` are kept as written. What can be read in two ways is an error that says how to settle it.

    Parameters
    ----------
    expression
        Values with genes in rows and samples in columns, or the other way round. The first column, or the index of a
        DataFrame, names the rows. With genes in rows, further columns of text and those of featureCounts go to `var`.
        Empty cells and `NA` are missing values. The summary rows of HTSeq and STAR, and a row named `Total`, are left
        out with a warning.
    samples
        The sample sheet: one row for each sample of `expression`, in any order.
    genes
        Annotations, one row for each gene, in any order. Rows for other genes are ignored, and genes without a row get
        missing values and a warning.
    sample_column
        The column of `samples` that holds the names. By default, the one that matches `expression`.
    annotation_columns
        Columns of `expression` that hold numbers but are not samples. They go to `var`.
    decimal
        The decimal mark, needed only where all numbers look like `1,234` or `1.234`. The other mark parts thousands.
    encoding
        The encoding of text files.

    Returns
    -------
    Samples x genes as float64, both in the order of `expression`. Annotation columns from a file are numbers if they
    hold only numbers, and categories otherwise; those from a DataFrame keep their types.

    Examples
    --------
    >>> counts = pd.DataFrame({"s1": [10, 0], "s2": [12, 3]}, index=["CD3E", "MS4A1"])
    >>> sheet = pd.DataFrame({"sample": ["s2", "s1"], "condition": ["stim", "ctrl"]})
    >>> read_tables(counts, sheet).obs
       condition
    s1      ctrl
    s2      stim
    """
    if decimal is not None:
        check_choice("decimal", decimal, [".", ","])
    declared = [annotation_columns] if isinstance(annotation_columns, str) else list(annotation_columns)
    annotations = GENE_COLUMNS | {name.casefold() for name in declared}
    table = read_expression(expression, annotations, decimal, encoding)
    for name in declared:
        _check_column(table, name)
    row_names = as_text(table.data.iloc[:, 0])
    body = table.data.iloc[:, 1:].set_axis(row_names)
    sheet = read_annotations(samples, "sample sheet", {*body.columns, *row_names} - {""}, decimal, encoding)

    if _genes_in_rows(table, body, sheet):
        obs = _indexed_by(sheet, body.columns, sample_column)
        _check_row_names(table, obs.index)
        body = _without_summary_rows(body, table.label)
        is_sample = body.columns.isin(obs.index) | ~_describes_genes(body, annotations)
        var, body = table.typed(body.loc[:, ~is_sample]), body.loc[:, is_sample]
        obs = _match_samples(obs, body.columns, sheet, table)
        values = _numbers(body, table).T
    else:
        _check_row_names(table, pd.Index([]))
        obs = _match_samples(_indexed_by(sheet, row_names, sample_column), row_names, sheet, table)
        var, values = pd.DataFrame(index=body.columns), _numbers(body, table)

    if dates := list(filter(DATE.fullmatch, var.index)):
        warn(f"The genes {listed(dates)} look like dates: a spreadsheet may have changed names such as SEPT2.")
    if genes is not None:
        var = _annotate(var, read_annotations(genes, "gene table", set(var.index), decimal, encoding))
    obs, var = (frame.set_axis(list(frame.index)) for frame in (obs, var))
    logger.info("Read %d samples x %d genes from %s.", len(obs), len(var), table.label)
    return AnnData(np.array(values, order="C"), obs=obs, var=var)


def _check_column(table: Frame, name: str) -> None:
    if name not in table.data.columns:
        msg = f"There is no column {name!r} in {table.label}. {suggest(name, table.data.columns)}"
        raise KeyError(msg)


def _overlaps(table: Frame, names: pd.Index) -> np.ndarray:
    """For each column, how many different ones of `names` it holds."""
    return np.array([as_text(column).unique().isin(names[names != ""]).sum() for _, column in table.data.items()])


def _genes_in_rows(table: Frame, body: pd.DataFrame, sheet: Frame) -> bool:
    """Samples run along the side on which the sheet explains more of the names: numbered genes may match a few too."""
    if body.empty or sheet.data.empty:
        msg = (
            f"There are no values in {(table if body.empty else sheet).label}. It needs names and at least one column "
            "of data, split by commas, tabs or semicolons."
        )
        raise ValueError(msg)
    across, down = (_overlaps(sheet, names).max() / len(names) for names in (body.columns, body.index))
    if across == down:
        where = "both the column names and the row names" if across else "neither the column names nor the row names"
        msg = (
            f"The names in {sheet.label} ({listed(sheet.data.iloc[:, 0], 4)}) match {where} of {table.label} (columns "
            f"{listed(body.columns, 4)}; rows {listed(body.index, 4)}). Give the samples the same names in both, "
            "unlike those of the genes."
        )
        raise ValueError(msg)
    return bool(across > down)


def _indexed_by(table: Frame, names: pd.Index, column: str | None = None) -> pd.DataFrame:
    """The table's other columns, indexed by the one that holds `names`."""
    data, overlaps = table.data, _overlaps(table, names)
    if column is not None:
        _check_column(table, column)
    best = np.flatnonzero(overlaps == overlaps.max() if column is None else data.columns == column)
    index = as_text(data.iloc[:, best[0]])
    if overlaps.max() and any(not as_text(data.iloc[:, other]).equals(index) for other in best[1:]):
        msg = (
            f"The columns {listed(data.columns[best])} of {table.label} match the names equally well, but in different "
            "rows. Remove the wrong one, or for the sample sheet choose with `sample_column`."
        )
        raise ValueError(msg)
    # An unnamed column that does not hold the names is a count of the rows.
    return data.loc[:, (np.arange(data.shape[1]) != best[0]) & (data.columns != "")].set_axis(index)


def _check_row_names(table: Frame, sample_names: pd.Index) -> None:
    first = table.data.iloc[:, 0]
    if first.name in sample_names or (is_float_dtype(first) and (first % 1 > 0).any()):
        msg = (
            f"The first column of {table.label}, {first.name!r}, holds values where the names of the rows should be. "
            "Put the names in the first column, or in the index of a DataFrame."
        )
        raise ValueError(msg)
    if len(blank := np.flatnonzero(as_text(first) == "")):
        msg = f"The rows of data numbered {listed(blank + 1)} in {table.label} have no name. Name or remove them."
        raise ValueError(msg)


def _without_summary_rows(body: pd.DataFrame, label: str) -> pd.DataFrame:
    is_summary = np.array([bool(SUMMARY_ROW.fullmatch(name)) for name in body.index])
    if not is_summary.any():
        return body
    warn(f"Left out the rows {listed(body.index[is_summary])} of {label}, which are summaries and not genes.")
    return body[~is_summary]


def _is_numbers(dtype: object) -> bool:
    return is_numeric_dtype(dtype) and not is_bool_dtype(dtype)


def _describes_genes(body: pd.DataFrame, annotations: frozenset[str]) -> np.ndarray:
    """Other columns of numbers are taken for samples, so that one that the sheet forgot is an error."""
    return np.array(
        [
            name.casefold() in annotations
            or (not _is_numbers(column.dtype) and holds_text(as_text(column).to_numpy()[:, None])[0])
            for name, column in body.items()
        ]
    )


def _match_samples(obs: pd.DataFrame, names: pd.Index, sheet: Frame, table: Frame) -> pd.DataFrame:
    for index, label in [(names, table.label), (obs.index, sheet.label)]:
        if index.has_duplicates:
            repeated = listed(index[index.duplicated()].unique())
            msg = f"The sample names {repeated} occur more than once in {label}. Give each sample its own name."
            raise ValueError(msg)
    unlisted, absent = names.difference(obs.index, sort=False), obs.index.difference(names, sort=False)
    if len(unlisted) or len(absent):
        msg = (
            f"The samples do not match. Only in {table.label}: {listed(unlisted, 20)}. Only in {sheet.label}: "
            f"{listed(absent, 20)}. Correct the names, or remove those samples. Name columns that describe genes in "
            "`annotation_columns`."
        )
        raise ValueError(msg)
    typed = sheet.typed(obs.loc[names])
    if sheet.delimiter is not None:
        _report_stray_text(typed, sheet.label)
    return typed


def _report_stray_text(obs: pd.DataFrame, label: str) -> None:
    """One "unknown" among the ages would otherwise turn a slope into groups unseen."""
    for name, column in obs.select_dtypes("category").items():
        words = [level for level in column.cat.categories if not is_number(level)]
        if words and 2 * len(words) < len(column.cat.categories):
            warn(f"Column {name!r} of {label} is read as categories, since it holds {listed(words)} among its numbers.")


def _numbers(body: pd.DataFrame, table: Frame) -> FloatArray:
    is_text = np.array([not _is_numbers(dtype) for dtype in body.dtypes])
    if not is_text.any():
        return body.to_numpy(dtype=float, na_value=np.nan)
    values = np.empty(body.shape)
    values[:, ~is_text] = body.loc[:, ~is_text].to_numpy(dtype=float, na_value=np.nan)
    cells = as_text(body.loc[:, is_text].to_numpy(dtype=object).ravel()).to_numpy().reshape(len(body), -1)
    values[:, is_text] = table.numbers().read(cells, body.index, body.columns[is_text])
    return values


def _annotate(var: pd.DataFrame, table: Frame) -> pd.DataFrame:
    """Add the gene table's columns, in place of any of the same name."""
    rows = _indexed_by(table, var.index.unique())
    if not (known := var.index.isin(rows.index)).any():
        msg = (
            f"No column of {table.label} holds the gene names of the expression table, such as {listed(var.index, 4)}."
        )
        raise ValueError(msg)
    if not rows.index.equals(var.index):
        rows = rows[rows.index.isin(var.index)]
        rows = rows[~rows.reset_index(allow_duplicates=True).duplicated().to_numpy()]
        if rows.index.has_duplicates:
            repeated = listed(rows.index[rows.index.duplicated()].unique())
            msg = f"The genes {repeated} have several different rows in {table.label}. Keep one row for each gene."
            raise ValueError(msg)
    if not known.all():
        warn(f"The genes {listed(var.index[~known])} are not in {table.label}, so their annotations are missing.")
    added = table.typed(rows).reindex(var.index)
    return pd.concat([var.drop(columns=added.columns, errors="ignore"), added], axis=1)
