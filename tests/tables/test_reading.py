import gzip
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from numpy.testing import assert_array_equal

from parzax import tables

X = np.array([[1.5, 20], [-2.25, 1234.5], [3, 7], [0.125, 9], [4, 1], [5, 2]])
LABELS = ["é", "猫", "é", "猫", "é", "猫"]
BODY = "".join(f"{a:g},{b:g},{label}\n" for (a, b), label in zip(X, LABELS, strict=True))
CLEAN = "a,b,kind\n" + BODY
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "mixed line ends": CLEAN.replace("\n", "\r\n", 3),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "lines of spaces": CLEAN.replace("\n", "\n  \n", 2),
    "title": "Survey of 2026\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "spaces": CLEAN.replace(",", " , "),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "decomposed accents": CLEAN.replace("é", "e\u0301", 1),
    "units": CLEAN.replace("\n", "\nkg,(mm),\n", 1),
    "Excel's sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces before quotes": CLEAN.replace(",é", ', "é"'),
    "row names": "a,b,kind\n" + "".join(f"r{i},{row}\n" for i, row in enumerate(BODY.split())),
    "rows with a last comma": "a,b,kind\n" + BODY.replace("\n", ",\n"),
    "a total": CLEAN + ",,\n0,0,Total\n",
    "sums by another name": CLEAN + f"{X[:, 0].sum()},{X[:, 1].sum()},Summe\n",
    "each column's own mark": CLEAN.replace(",", ";").replace("1234.5", "1234,5"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "a mean": CLEAN + f"{X[:, 0].mean():.2f},{X[:, 1].mean():.2f},Average\n",
    "no header": BODY,
    "numbers as names": "450,460,kind\n" + BODY,
}


@pytest.fixture
def read(tmp_path):
    def read_content(content, name="table[1].csv", **dialect):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tables.read(tmp_path / name, tables.Dialect(**dialect))

    return read_content


def assert_clean(table):
    data = tables.choose(table)
    assert_array_equal(data.x, X)
    assert data.labels.tolist() == LABELS


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_read_accepts_common_text_forms(read, content):
    assert_clean(read(content))


def test_read_accepts_other_formats(read, tmp_path):
    assert_clean(read(gzip.compress(CLEAN.encode()), "table.csv.gz"))
    assert_clean(read(CLEAN.encode("utf-16"), "table.csv", encoding="utf-16"))
    np.savez(tmp_path / "table.npz", y=LABELS, x=X)
    assert_clean(tables.read(tmp_path / "table.npz"))
    pd.read_csv(io.StringIO(CLEAN)).set_axis([5, 3, 1, 0, 2, 4]).to_parquet(
        tmp_path / "table.parquet"
    )
    assert_clean(tables.read(tmp_path / "table.parquet"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("猫", "b").encode("cp1252"), "`encoding`"),
        ("a;kind\n1,234;x\n2,500;y\n", "`decimal`"),
        (CLEAN.replace(",7,", ",seven,"), "column 'b', row 3: 'seven' is not a number"),
        (CLEAN.replace(",7,", ",inf,"), "column 'b', row 3: 'inf' is not a number"),
        (CLEAN.replace(",7,", ",7,5,"), "line 4 has 4 cell"),
        (CLEAN.replace("3,7,", "3,"), "line 4 has 2 cell"),
        (CLEAN.replace("é", '"é', 2), "line 2 opens a quotation mark"),
        ("price;kind\n1.586;x\n586;y\n", "`decimal`"),
        ("mass\n57,32\n61,01\n29,4\n", "one column with decimal commas"),
        ("day,kind\n01/02/2024,x\n03/04/2024,y\n", "day and month could be swapped"),
        (
            "day,kind\n2024-01-30,x\n2024-02-30,y\n2024-03-30,y\n",
            "row 2: '2024-02-30' is not a date",
        ),
        (CLEAN.encode("utf-16-le"), "`encoding`"),
        (CLEAN.replace("a,b", "a,a"), "two columns are named 'a'"),
        ("a,kind\n" + "".join(f"{i} kg,{i % 2}\n" for i in range(30)), "'0 kg' is not a number"),
        ("born,kind\n15/03/55,x\n16/03/85,y\n", "'15/03/55' could be in either century.*max_year"),
        ("a,kind\n1,CO\n2,Co\n3,NA\n", "'NA' may be a class or a missing label.*exact_labels"),
        ("% Iris\n\n@RELATION iris\n@ATTRIBUTE a REAL\n@DATA\n1,x\n", "it is an ARFF file"),
        ("a   kind\n1   x\n2   y\n", "aligned by spaces"),
        ("", "it is empty"),
        ("a,b,kind\n", "no rows"),
    ],
)
def test_read_names_what_is_wrong_or_ambiguous(read, content, message):
    with pytest.raises(ValueError, match=message):
        tables.choose(read(content))


def test_read_takes_only_double_quotes_even_late(read):
    rows = ["1,'s-Hertogenbosch,x", "2,Grimaldi',y"] * 15_000 + ['3,"Washington, DC",x']
    table = read("\n".join(["a,town,kind", *rows]))
    assert (table.size, table.text("town")[-1]) == (30_001, "Washington, DC")


def test_read_finds_decimal_commas_in_every_cell(read):
    table = read("mass;length\n57,32;63,70\n57,20;74,16\n")
    assert [table.numbers(name).tolist() for name in table.names] == [[57.32, 57.2], [63.7, 74.16]]


def test_dialect_settles_ambiguity(read):
    content = "price;day;kind\n1.586;01/02/2024;x\n586;03/04/2024;y\n"
    values = tables.choose(read(content, decimal=",", day_first=True)).x.values
    assert values[0].tolist() == [1586, pd.Timestamp("2024-02-01").value / 1000]


def test_read_finds_the_header_by_expected_names(tmp_path):
    (tmp_path / "new.csv").write_text("colour,shape\n,\nred,\n")
    table = tables.read(tmp_path / "new.csv", expected=["shape", "colour"])
    assert table.text("colour").tolist() == ["", "red"]


def test_read_selects_the_sheet(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN))
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["A survey"]}).to_excel(book, sheet_name="About", index=False)
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        frame[:3].to_excel(book, sheet_name="Few", index=False)
    assert_clean(table := tables.read(tmp_path / "book.xlsx"))
    assert "'Data'" in table.notes[0]
    assert tables.read(tmp_path / "book.xlsx", tables.Dialect(sheet="Few")).size == 3
    with pytest.raises(ValueError, match=r"no sheet 'Other'.*'Few'"):
        tables.read(tmp_path / "book.xlsx", tables.Dialect(sheet="Other"))


@pytest.mark.parametrize("corrupt", [lambda b: b[:-12], lambda b: b[:12] + b[20:], lambda b: b[2:]])
def test_read_rejects_a_corrupt_archive(read, corrupt):
    with pytest.raises(ValueError, match="it is damaged"):
        read(corrupt(gzip.compress(CLEAN.encode())), "table.csv.gz")


@pytest.mark.parametrize("encoding", ["klingon", "hex"])
def test_read_rejects_an_unknown_encoding(read, encoding):
    with pytest.raises(ValueError, match="not a text encoding"):
        read(CLEAN, encoding=encoding)


def test_choose_ignores_unlabelled_rows(read):
    data = tables.choose(read("town,n,kind\nYork,1,x\n,,\nHull,1,y\nLeeds,2,\n"))
    assert [feature.levels for feature in data.features] == [["Hull", "York"]]
    assert data.rows.tolist() == [0, 2]


def test_read_accepts_a_wide_table(read, rng):
    x = rng.integers(10**6, size=(12, 3000)) / 8
    table = read("".join(",".join(map(str, [*row, i % 2])) + "\n" for i, row in enumerate(x)))
    assert_array_equal(tables.choose(table).x, x)


@pytest.mark.parametrize(("limit", "message"), [("ROWS", "more rows"), ("VALUES", "values")])
def test_read_refuses_text_past_a_limit(read, monkeypatch, limit, message):
    monkeypatch.setattr(f"parzax._utils.limits.{limit}", 300)
    with pytest.raises(ValueError, match=f"{message}.*limit.* 300"):
        read(CLEAN + BODY * 100)


@pytest.mark.parametrize(
    ("spelled", "options", "classes"),
    [
        ("1 1.0 2 10 1", {}, ["1", "2", "10"]),
        ("1.1 1.10 1.2", {}, ["1.1", "1.10", "1.2"]),
        ("Y y Y N n N", {}, ["N", "Y"]),
        ("Yes yes Yes no", {}, ["Yes", "no"]),
        ("dog dog. dog cat", {}, ["cat", "dog"]),
        ("AA Aa aa", {}, ["AA", "Aa", "aa"]),
        ("a A", {}, ["A", "a"]),
        ("a A b", {"exact_labels": True}, ["A", "a", "b"]),
        ("yes NA no", {}, ["no", "yes"]),
        ("CO Co Ni", {}, ["CO", "Co", "Ni"]),
        ("07 7 7.0", {}, ["07", "7"]),
        ("EU NA", {"exact_labels": True}, ["EU", "NA"]),
    ],
)
def test_choose_unifies_label_spellings(read, spelled, options, classes):
    rows = [f"{i / 3},{label}" for i, label in enumerate(spelled.split())]
    data = tables.choose(read("\n".join(["a,y", *rows])), **options)
    assert tables.encode_labels(data.labels, exact=True).classes.tolist() == classes
    assert len(classes) == len(set(spelled.split())) or "exact_labels" in " ".join(data.notes)


def test_write_csv_escapes_formulas():
    file = io.StringIO()
    tables.write_csv(file, ["=1+1", "n"], [np.array(["@a", "-1", "-x"]), np.array([-1, 2, 3])])
    assert file.getvalue() == "'=1+1,n\n'@a,-1\n-1,2\n'-x,3\n"


def test_read_counts_carriage_returns_as_rows(read, monkeypatch):
    monkeypatch.setattr("parzax._utils.limits.ROWS", 300)
    with pytest.raises(ValueError, match="more rows than the limit"):
        read((CLEAN + BODY * 100).replace("\n", "\r"))


@pytest.mark.parametrize(
    ("header", "row"), [("weight,premie", "{index}.5,{term}"), ("town,premie", "t{index},{term}")]
)
def test_read_keeps_a_header_whose_name_is_also_a_level(read, header, row):
    rows = [row.format(index=i % 7, term=["premie", "full term"][i % 2]) for i in range(30)]
    table = read("\n".join([header, *rows]))
    assert (table.names, table.size) == (header.split(","), 30)


def test_read_takes_a_row_of_recurring_levels_for_data(read):
    assert read("low,yes\nhigh,no\n" * 10).size == 20


@pytest.mark.parametrize("delimiter", ["\t", ","])
def test_read_refuses_stray_quotes_that_join_rows(read, delimiter):
    names = ["plain"] * 1000
    names[300] = '"Deluxe'
    names[900] = '15"'
    rows = [("a", "name", "kind"), *((f"{i}.5", name, "xy"[i % 2]) for i, name in enumerate(names))]
    with pytest.raises(ValueError, match="lines 302 and 902 join whole rows"):
        read("\n".join(map(delimiter.join, rows)))


def test_read_accepts_quoted_line_breaks(read):
    assert read('text,kind\n"Yes, I do\n.",x\n"No, never",y\n').size == 2
    assert read('text,kind\n"\nWhere is it?",x\nHere,y\n').size == 2
    table = read('a,address,kind\n1,"12 High St\nYork, UK",x\n2,"Leeds\n\nUK",y\n')
    assert table.text("address").tolist() == ["12 High St\nYork, UK", "Leeds\n\nUK"]


def test_read_keeps_a_last_row_that_is_data(read, tmp_path):
    rows = "size,rating\n" + "".join(f"{size},good\n" for size in range(1, 6))
    assert read(rows + "4.5,average\n").size == 6
    assert read(rows + "15,total\n", "new.csv").size == 5
    assert tables.read(tmp_path / "new.csv", expected=["size", "rating"]).size == 6


@pytest.mark.parametrize("content", ["red,small\nblue,big\n", ",,\nred,,\nblue,big,1\nred,big,2\n"])
def test_keep_rows_takes_no_data_for_a_header_or_title(tmp_path, content):
    (tmp_path / "new.csv").write_text(content)
    assert tables.read(tmp_path / "new.csv", keep_rows=True).size == content.count("\n")


def test_read_splits_at_runs_of_spaces(read):
    rows = [line.split(",") for line in CLEAN.splitlines()]
    assert_clean(read("".join("{:>7} {:>8}  {} \n".format(*row) for row in rows), delimiter=" "))
    with_empty_cell = read("a b c\n1  3\n4 5 6\n", delimiter=" ")
    assert_array_equal(with_empty_cell.numbers("b"), [np.nan, 5])


def test_max_year_sets_the_century_at_fit_and_at_predict(read):
    data = tables.choose(read("born,kind\n15/03/55,x\n16/03/05,y\n", max_year=2020))
    batch = tables.matrix(pd.DataFrame({"born": ["01/02/31"]}), data.features)
    dates = np.append(data.x, batch).astype(np.int64).astype("M8[us]").astype("M8[D]")
    assert dates.astype(str).tolist() == ["1955-03-15", "2005-03-16", "1931-02-01"]


@pytest.fixture
def patient_workbook():
    """Six patients with three visits each, below a merged title and away from the corner."""
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet["B2"] = "Visits"
    sheet.merge_cells("B2:D2")
    sheet.append([None, "patient", "level", "kind"])
    for visit in range(18):
        sheet.append([None, f"p{visit // 3}", visit / 7, "xy"[visit % 2]])
    for top in range(4, 22, 3):
        sheet.merge_cells(f"B{top}:B{top + 2}")
    return workbook


def test_read_fills_merged_cells(patient_workbook, tmp_path):
    patient_workbook.save(tmp_path / "book.xlsx")
    data = tables.choose(tables.read(tmp_path / "book.xlsx"), roles={"groups": "patient"})
    assert data.roles["groups"].tolist() == [f"p{visit // 3}" for visit in range(18)]


def test_choose_refuses_groups_exported_from_merged_cells(read):
    rows = [f"{'' if visit % 3 else f'p{visit}'},{visit / 7},{visit % 2}" for visit in range(18)]
    with pytest.raises(ValueError, match=r"12 of its cells are empty.*merged cells"):
        tables.choose(read("\n".join(["patient,level,kind", *rows])), roles={"groups": "patient"})


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_read_skips_hidden_sheets(patient_workbook, tmp_path, state):
    hidden = patient_workbook.create_sheet("Lookup", 0)
    hidden.append(["code", "meaning"])
    hidden.append([1, "one"])
    hidden.sheet_state = state
    patient_workbook.active = 1
    patient_workbook.save(tmp_path / "book.xlsx")
    assert tables.read(tmp_path / "book.xlsx").names == ["patient", "level", "kind"]
    assert tables.read(tmp_path / "book.xlsx", tables.Dialect(sheet=1)).names == ["code", "meaning"]


def test_read_takes_error_cells_for_missing_values(patient_workbook, read, tmp_path):
    patient_workbook.active["C5"] = "#DIV/0!"
    patient_workbook.save(tmp_path / "book.xlsx")
    table = tables.read(tmp_path / "book.xlsx")
    assert np.flatnonzero(np.isnan(table.numbers("level"))).tolist() == [1]
    assert "1 cell(s) with errors" in table.notes[-1]
    assert_array_equal(read("level,kind\n1,x\n#DIV/0!,y\n").numbers("level"), [1, np.nan])


def test_matrix_refuses_formulas_without_cached_values(patient_workbook, tmp_path):
    patient_workbook.save(tmp_path / "training.xlsx")
    features = tables.choose(tables.read(tmp_path / "training.xlsx")).features
    for row in range(4, 22):
        patient_workbook.active[f"C{row}"] = "=1/7"
    patient_workbook.save(tmp_path / "new.xlsx")
    table = tables.read(tmp_path / "new.xlsx", expected=[feature.name for feature in features])
    with pytest.raises(ValueError, match="column 'level' is empty in all 18 rows"):
        tables.matrix(table, features)


def test_choose_drops_columns_of_any_type(tmp_path):
    blobs = {"photo": [b"\xff\xd8"] * 6, "details": [{"a": 1}] * 6, "tags": [["u"]] * 6}
    table = pa.table({"a": X[:, 0], "b": X[:, 1], **blobs, "kind": LABELS})
    pyarrow.parquet.write_table(table, tmp_path / "table.parquet")
    assert_array_equal(tables.choose(tables.read(tmp_path / "table.parquet"), drop=blobs).x, X)


def test_read_imports_only_what_the_format_needs():
    script = (
        "import sys; from parzax import tables; tables.choose(tables.read(sys.argv[1])); "
        "print(*{'jax', 'python_calamine', 'pyarrow.parquet', 'scipy'} & sys.modules.keys())"
    )
    path = Path(__file__).parents[2] / "examples" / "fruit.csv"
    imported = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert imported.split() == []


@pytest.mark.parametrize("document", ["word " * 30_000, "one line\n" * 500], ids=["long", "lines"])
@pytest.mark.parametrize("row", [0, 250])
def test_read_keeps_a_long_document_in_one_cell(tmp_path, document, row):
    texts = ["two\nlines"] * 300
    texts[row] = document.strip()
    pd.DataFrame({"text": texts, "kind": ["a", "b"] * 150}).to_csv(tmp_path / "t.csv", index=False)
    table = tables.read(tmp_path / "t.csv")
    assert table.names == ["text", "kind"]
    assert table.text("text").tolist() == texts
