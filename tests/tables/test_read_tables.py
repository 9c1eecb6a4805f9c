import gzip
import lzma

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import ebayes as eb
from ebayes._read import _rows
from reference import public, public_study

EXPRESSION = [
    ["gene", "01005", "NA", "1e5"],
    ["007", "1.5", "2.25", "1200"],
    ["NA", "-0.5", "", "3e-2"],
    ["2e3", "0", "NA", "7.125"],
    ["β-actin", "4", "5", "6"],
]
SHEET = [
    ["sample", "treatment", "dose", "age", "donor"],
    ["1e5", "None", "0.5", "61", "010"],
    ["01005", "IFN-β, 2h; high", "1.25", "NA", "011"],
    ["NA", "", "2", "35", "010"],
]
VALUES = [[1.5, -0.5, 0, 4], [2.25, np.nan, np.nan, 5], [1200, 0.03, 7.125, 6]]
SMALL_SHEET = "sample,group\na,x\nb,y\n"


def text(rows, sep=",", end="\n", quote_all=False):
    return "".join(sep.join(f'"{c}"' if quote_all or sep in c else c for c in row) + end for row in rows)


def commas(rows):
    return [[cell.replace(".", ",") for cell in row] for row in rows]


def without_corner(rows):
    return [rows[0][1:], *rows[1:]]


def padded(cell, rows):
    return [[cell] + [""] * (len(rows[0]) - 1), *rows]


SAVED = {
    "comma": text,
    "tab": lambda rows: text(rows, "\t"),
    "semicolon": lambda rows: text(rows, ";"),
    "byte-order mark": lambda rows: "\ufeff" + text(rows, quote_all=True),
    "CRLF": lambda rows: text(rows, end="\r\n"),
    "CR": lambda rows: text(rows, end="\r"),
    "no last newline": lambda rows: text(rows).rstrip(),
    "decimal commas and semicolons": lambda rows: text(commas(rows), ";"),
    "decimal commas and tabs": lambda rows: text(commas(rows), "\t"),
    "decimal commas in quotes": lambda rows: text(commas(rows)),
    "blank rows": lambda rows: "\n" + text(rows, end="\n\n"),
    "rows of delimiters": lambda rows: text(rows[:2]) + ",,,\n" + text(rows[2:]) + ",,,\n",
    "title": lambda rows: "Table S1: study of May, 2024\n\n" + text(rows),
    "padded title": lambda rows: text(padded("Table S1", rows), ";"),
    "comments": lambda rows: "# one, two, three, four, five\n#made by hand\n" + text(rows) + "# end\n",
    "header that starts with #": lambda rows: "#" + text(rows, "\t"),
    "R's header": lambda rows: text(without_corner(rows), "\t", quote_all=True),
    "R's header, a title and decimal commas": lambda rows: "Title\n" + text(commas(without_corner(rows)), ";"),
    "empty first cell": lambda rows: text([["", *rows[0][1:]], *rows[1:]]),
    "empty outer columns": lambda rows: text([["", *row, "", ""] for row in rows]),
    "spaces": lambda rows: text([[f" {cell} " for cell in row] for row in rows], "\t"),
    "row numbers": lambda rows: text([[str(i or ""), *row] for i, row in enumerate(rows)]),
}


@pytest.fixture
def read(tmp_path):
    def read(*tables, **options):
        paths = [tmp_path / name for name in ["values.csv", "sheet.csv", "genes.csv"][: len(tables)]]
        for path, table in zip(paths, tables, strict=True):
            path.write_bytes(table if isinstance(table, bytes) else table.encode())
        return eb.read_tables(*paths, **options)

    return read


def assert_clean(adata):
    assert list(adata.obs_names) == ["01005", "NA", "1e5"]
    assert list(adata.var_names) == ["007", "NA", "2e3", "β-actin"]
    np.testing.assert_array_equal(adata.X, VALUES)
    expected = {
        "treatment": pd.Categorical(["IFN-β, 2h; high", None, "None"]),
        "dose": [1.25, 2, 0.5],
        "age": pd.array([None, 35, 61], dtype="Int64"),
        "donor": pd.Categorical(["011", "010", "010"]),
    }
    expected = pd.DataFrame(expected, index=adata.obs_names)
    pd.testing.assert_frame_equal(adata.obs, expected, check_column_type=False, check_categorical=False)
    assert adata.var.columns.empty


@pytest.mark.parametrize("way", SAVED)
def test_each_way_of_saving_gives_the_clean_result(read, way):
    assert_clean(read(SAVED[way](EXPRESSION), SAVED[way](SHEET)))


@pytest.mark.parametrize("way", ["comma", "decimal commas and semicolons", "title", "R's header"])
def test_genes_in_columns(read, way):
    assert_clean(read(SAVED[way]([list(column) for column in zip(*EXPRESSION, strict=True)]), text(SHEET)))


@pytest.mark.parametrize(("suffix", "compress"), [("gz", gzip.compress), ("xz", lzma.compress)])
def test_compressed_and_truncated(tmp_path, suffix, compress):
    paths = tmp_path / f"values.tsv.{suffix}", tmp_path / f"sheet.csv.{suffix}"
    paths[0].write_bytes(compress(text(EXPRESSION, "\t").encode()))
    paths[1].write_bytes(compress(text(SHEET).encode()))
    assert_clean(eb.read_tables(*map(str, paths)))
    paths[0].write_bytes(paths[0].read_bytes()[:-12])
    with pytest.raises(ValueError, match="file is complete"):
        eb.read_tables(*paths)


def test_workbooks(tmp_path):
    values = [
        EXPRESSION[0],
        *([row[0], *column] for row, column in zip(EXPRESSION[1:], np.transpose(VALUES), strict=True)),
    ]
    paths = tmp_path / "values.xlsx", tmp_path / "sheet.xlsx"
    pd.DataFrame(padded("Table S1", values)).to_excel(paths[0], header=False, index=False, startrow=1, startcol=1)
    pd.DataFrame(SHEET).to_excel(paths[1], header=False, index=False)
    assert_clean(eb.read_tables(*paths))
    with pd.ExcelWriter(paths[1]) as writer:
        for name in ["old", "new"]:
            pd.DataFrame(SHEET).to_excel(writer, sheet_name=name, header=False, index=False)
    with pytest.raises(ValueError, match=r"several sheets.*'old', 'new'"):
        eb.read_tables(*paths)


def test_a_workbooks_numbers_are_trusted_and_its_text_is_not(tmp_path):
    path, sheet = tmp_path / "values.xlsx", pd.DataFrame(index=["a", "b"])
    pd.DataFrame({"a": [1.234], "b": [7]}, index=["g"]).to_excel(path)
    assert eb.read_tables(path, sheet).X[0, 0] == 1.234
    pd.DataFrame({"a": ["1.234"], "b": [7]}, index=["g"]).to_excel(path)
    with pytest.raises(ValueError, match="two ways"):
        eb.read_tables(path, sheet)


def test_a_word_among_a_sheets_numbers_is_reported(read):
    with pytest.warns(eb.EbayesWarning, match="'age'.*'unknown'"):
        read("id,a,b,c\ng,1,2,3\n", "id,age\na,31\nb,45\nc,unknown\n")


def test_other_encodings_are_asked_for(read):
    tables = text(EXPRESSION, "\t").encode("utf-16"), text(SHEET).encode("utf-16")
    with pytest.raises(ValueError, match="`encoding`"):
        read(*tables)
    assert_clean(read(*tables, encoding="utf-16"))


def test_the_result_can_be_saved(read, tmp_path):
    read(text(EXPRESSION), text(SHEET)).write_h5ad(tmp_path / "study.h5ad")
    assert_clean(ad.read_h5ad(tmp_path / "study.h5ad"))


def test_featurecounts(read):
    adata = read(
        '# Program:featureCounts v2.0.1; Command:"featureCounts" "-a" "genes.gtf" "a" "b" \n'
        "Geneid\tChr\tStart\tEnd\tStrand\tLength\ta\tb\n"
        "497097\t1\t100\t900\t-\t801\t438\t300\n"
        "100503874\t1;1;1\t1;20;40\t9;29;49\t+;+;+\t29\t1\t0\n",
        SMALL_SHEET,
    )
    np.testing.assert_array_equal(adata.X, [[438, 1], [300, 0]])
    assert list(adata.var) == ["Chr", "Start", "End", "Strand", "Length"]
    assert adata.var["Length"].to_dict() == {"497097": 801, "100503874": 29}


def test_annotation_columns_of_text_or_by_name(read):
    table = "id,a,symbol,b,gc\ng1,1,CD4,2,0.4\ng2,3,,4,0.6\n"
    with pytest.raises(ValueError, match=r"Only in the expression table 'values.csv': 'gc'.*`annotation_columns`"):
        read(table, SMALL_SHEET)
    adata = read(table, SMALL_SHEET, annotation_columns="gc")
    np.testing.assert_array_equal(adata.X, [[1, 3], [2, 4]])
    assert adata.var.loc["g1"].to_dict() == {"symbol": "CD4", "gc": 0.4}
    with pytest.raises(KeyError, match="Did you mean 'gc'"):
        read(table, SMALL_SHEET, annotation_columns="GC")


@pytest.mark.parametrize("row", ["__no_feature", "N_unmapped", "Total"])
def test_summary_rows_are_not_genes(read, row):
    with pytest.warns(eb.EbayesWarning, match=row):
        assert list(read(f"id,a,b\ng1,1,2\n{row},9,9\n", SMALL_SHEET).var_names) == ["g1"]


def test_genes_turned_into_dates_are_reported(read):
    with pytest.warns(eb.EbayesWarning, match="'2-Sep'"):
        read("id,a,b\ng1,1,2\n2-Sep,9,9\n", SMALL_SHEET)


@pytest.mark.parametrize(
    ("sep", "number"), [(",", "1,234"), ("\t", "1,234"), (";", "1.234"), ("\t", "1.234"), (",", "1.234")]
)
def test_a_mark_that_may_part_thousands_is_asked_about(read, sep, number):
    table = text([["id", "a", "b"], ["g1", number, "7"], ["g2", "0", "12"]], sep)
    with pytest.raises(ValueError, match=f"'{number}'.*two ways"):
        read(table, SMALL_SHEET)
    assert read(table, SMALL_SHEET, decimal=number[1]).X[0, 0] == 1.234
    assert read(table, SMALL_SHEET, decimal=",."[number[1] == ","]).X[0, 0] == 1234


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1,234.5\t2,000", [1234.5, 2000]),
        ("1.234,5\t2.000", [1234.5, 2000]),
        ("1.234.567\t2.000", [1234567, 2000]),
        ("7.590\t8.125", [7.59, 8.125]),
        ("0,125\t2,000", [0.125, 2]),
        ("−1.5\t-Inf", [-1.5, -np.inf]),
    ],
)
def test_numbers_that_leave_no_doubt(read, cells, expected):
    np.testing.assert_array_equal(read(f"id\ta\tb\ng1\t{cells}\n", SMALL_SHEET).X[:, 0], expected)


def test_the_decimal_mark_holds_across_blocks(read, monkeypatch):
    monkeypatch.setattr(_rows, "CELLS_PER_BLOCK", 1)
    rows = [f"g{i};{i};0" for i in range(30)] + [f"h{i};{i},5;NA" for i in range(30)]
    table = "id;a;b\n" + "\n".join(rows) + "\n"
    assert list(read(table + "last;1,234;0\n", SMALL_SHEET).X[0]) == [*range(30), *np.arange(30) + 0.5, 1.234]
    with pytest.raises(ValueError, match=r"Row 'last', column 'a'.*'1\.5'"):
        read(table + "last;1.5;0\n", SMALL_SHEET)


@pytest.mark.parametrize(
    ("table", "sheet", "message"),
    [
        ("id,a,c\ng,1,2\n", SMALL_SHEET, r"'values.csv': 'c'.*'sheet.csv': 'b'"),
        ("id,a,b,c\ng,1,2,3\n", SMALL_SHEET, r"'values.csv': 'c'"),
        ("id,A,B\ng,1,2\n", SMALL_SHEET, r"'a', 'b'.*neither.*'A', 'B'"),
        ("id,a,b\na,1,2\nb,3,4\n", SMALL_SHEET, "both the column names and the row names"),
        ("id,a,b,a\ng,1,2,3\n", SMALL_SHEET, "'a' occur more than once in the expression"),
        ("id,a,b\ng,1,2\n", SMALL_SHEET + "a,z\n", "'a' occur more than once in the sample sheet"),
        ("id,a,b\ng,1,2\nh,3,4\ni,5", SMALL_SHEET, "Line 4.*2 cells"),
        ("id,a,b\ng,1,2\nh,3,4\ni,5,6,7\n", SMALL_SHEET, "Line 4.*4 cells"),
        ("id,a,b\ng,1,2\nh,3,4\ni,5,<LOD\n", SMALL_SHEET, "Row 'i', column 'b'.*'<LOD'"),
        ("id,a,b\ng,1,Filtered\n", SMALL_SHEET, "Row 'g', column 'b'.*'Filtered'"),
        ("id;a;b\ng;1,5;2.5\n", SMALL_SHEET, "Both decimal marks"),
        ("id;a;b\ng;1,125;2.5\n", SMALL_SHEET, "two ways"),
        ("id,a,b\ng,1,2\n,3,4\n", SMALL_SHEET, "'2'.*have no name"),
        ("a,b\n1,2\n3,4\n", SMALL_SHEET, "names of the rows should be"),
        ("a,b,\ng,1,2\nh,3,4\n", SMALL_SHEET, "one cell to the right"),
        ('id\tnote\ta\tb\ng\t"5\t1\t2\nh\t3"\t3\t4\ni\tx\t5\t6\n', SMALL_SHEET, "quote"),
        ('id,a,b\ng,1,2\nh,1,2\n"i,3,4\n', SMALL_SHEET, "line 4.*stray quote"),
        ("id,a,b\ng\0,1,2\n", SMALL_SHEET, "zero bytes"),
        ("", SMALL_SHEET, "no rows of data"),
        ("id,a,b\n", SMALL_SHEET, "no rows of data"),
        ("id a b\ng 1 2\n", SMALL_SHEET, "commas, tabs or semicolons"),
        ("id,a,b\ng,1,2\n", "a,x\nb,y\n", "no header"),
        ("id,a,b\ng,1,2\n", "group,age,\na,x,1\nb,y,2\n", "one cell to the right"),
        ("id,a,b\ng,1,2\n", "group,note\na,x,\nb,y,\n", "has 2 cells, but its rows have 3"),
        ("id,a,b\ng,1,2\n", "id,group,group\na,x,x\nb,y,z\n", "Several columns.*'group'"),
    ],
)
def test_errors_name_the_cause(read, table, sheet, message):
    with pytest.raises(ValueError, match=message):
        read(table, sheet)


def test_rs_header_above_one_column(read):
    adata = read("id,a,b\ng,1,2\n", '"group"\n"b"\t"y"\n"a"\t"x"\n', "Title\nsymbol\ng\tCD4\nh\tCD8A\n")
    assert adata.obs["group"].to_dict() == {"a": "x", "b": "y"}
    assert adata.var["symbol"].to_dict() == {"g": "CD4"}


def test_numbered_samples_are_never_matched_to_row_numbers(read):
    table, sheet = "id,1,2\n1,5,6\n2,7,8\n3,9,9\n", ",sample,group\n1,2,y\n2,1,x\n"
    with pytest.raises(ValueError, match="`sample_column`"):
        read(table, sheet)
    assert read(table, sheet, sample_column="sample").obs.to_dict() == {"group": {"1": "x", "2": "y"}}


def test_labels_that_numbers_would_merge_stay_text(read):
    obs = read("id,a,b\ng,1,2\n", "id,litter,well,dose\na,1.1,1E5,1\nb,1.10,2E5,1.0\n").obs
    assert obs.to_dict("list") == {"litter": ["1.1", "1.10"], "well": ["1E5", "2E5"], "dose": [1.0, 1.0]}


def test_gene_annotations_follow_their_genes(read):
    table = "id,a,b\ng,1,2\nh,3,4\n"
    var = read(table, SMALL_SHEET, "symbol,id\nH,h\nX,x\nY,x\nG,g\nG,g\n").var
    assert var["symbol"].to_dict() == {"g": "G", "h": "H"}
    with pytest.warns(eb.EbayesWarning, match="'g' are not in the gene table"):
        assert list(read(table, SMALL_SHEET, "id,symbol\nh,H\n").var["symbol"].isna()) == [True, False]
    with pytest.raises(ValueError, match="'h' have several different rows"):
        read(table, SMALL_SHEET, "id,symbol\ng,G\nh,H\nh,I\n")
    with pytest.raises(ValueError, match="No column"):
        read(table, SMALL_SHEET, "id,symbol\nx,X\n")


def test_duplicate_genes_keep_their_rows(read):
    with pytest.warns(UserWarning, match="not unique"):
        adata = read("id,a,b\ng,1,2\ng,3,4\n", SMALL_SHEET, "id,probe\ng,p\ng,q\n")
    assert adata.X[0].tolist() == [1, 3]
    assert list(adata.var["probe"]) == ["p", "q"]


@pytest.mark.parametrize(
    "arrange",
    [
        lambda frame: frame,
        lambda frame: frame.T,
        lambda frame: frame.reset_index(),
        lambda frame: frame.T.reset_index(),
        lambda frame: frame.astype(str),
        lambda frame: frame.astype("Int64"),
        lambda frame: frame.reset_index().set_index("gene", drop=False),
        lambda frame: frame.reset_index().set_axis([3, 8, 5]),
    ],
)
@pytest.mark.parametrize("indexed", [False, True])
def test_dataframes(arrange, indexed):
    frame = arrange(pd.DataFrame({101: [1, 2, 3], 102: [4, 5, 6]}, index=pd.Index(["g", "h", "i"], name="gene")))
    sheet = pd.DataFrame({"stage": pd.Categorical(["late", "early"], ["late", "early"], True), "id": [102, 101]})
    before = frame.copy()
    adata = eb.read_tables(frame, sheet.set_index("id") if indexed else sheet)
    assert adata.to_df().T.to_dict() == {"101": {"g": 1, "h": 2, "i": 3}, "102": {"g": 4, "h": 5, "i": 6}}
    assert adata.obs.to_dict("list") == {"stage": ["early", "late"]}
    assert adata.obs["stage"].dtype == sheet["stage"].dtype
    adata.X[:] = 0
    pd.testing.assert_frame_equal(frame, before)


def test_an_array_is_refused():
    with pytest.raises(TypeError, match="path or a pandas DataFrame"):
        eb.read_tables(np.ones((2, 2)), pd.DataFrame())


@pytest.mark.parametrize("name", ["mammary", "heart"])
def test_public_studies(name):
    adata = eb.read_tables(public("data", f"{name}.csv.gz"), public("data", f"{name}_samples.csv"))
    pd.testing.assert_frame_equal(adata.to_df(), public_study(name).to_df(), check_index_type=False)
