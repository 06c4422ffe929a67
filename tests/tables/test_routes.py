"""A cell means the same in every format and library, at fit and at predict."""

import csv
from typing import NamedTuple

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from parzax import tables

ROW_COUNT = 40
START = pd.Timestamp("2023-03-25")
TOWNS = ["'t Zand", "a, b; c", 'the "old"', "Zürich"]
CSV_DIALECTS = [
    {},
    {"sep": "\t", "na_rep": "NA", "lineterminator": "\r\n"},
    {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M:%S", "encoding": "utf-8-sig"},
    {"quoting": 1, "date_format": "%b %d, %Y %I:%M:%S %p"},
]


class GeneratedColumn(NamedTuple):
    cells: pd.Series
    values: np.ndarray  # what the cells mean; for a category, the index of the level
    number_format: str = "General"
    format_cell: object = str  # how a spreadsheet shows a cell, and so exports it


def format_hours(duration):
    minutes, seconds = divmod(int(duration.total_seconds()), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def generate_columns(rng):
    def generate_category(levels):
        codes = rng.permutation(ROW_COUNT) % len(levels)
        return GeneratedColumn(pd.Series(np.take(levels, codes)), codes)

    amounts = rng.normal(0, 900, ROW_COUNT).round(2)
    integers = rng.integers(-5, 5, ROW_COUNT)
    flags = rng.permutation(ROW_COUNT) % 2
    fractions = rng.integers(1000, size=ROW_COUNT) / 1000
    days = rng.integers(900, size=ROW_COUNT)
    seconds = rng.integers(10**6, size=ROW_COUNT)
    start = START.value / 1000
    return {
        "amount": GeneratedColumn(pd.Series(amounts), amounts, "#,##0.00", "{:,.2f}".format),
        "integer": GeneratedColumn(pd.Series(integers, dtype="Int64"), integers),
        "flag": GeneratedColumn(
            pd.Series(flags, dtype="boolean"), flags, format_cell=lambda flag: str(flag).upper()
        ),
        "rate": GeneratedColumn(pd.Series(fractions), fractions, "0.0%", "{:.1%}".format),
        "town": generate_category(TOWNS),
        "doors": generate_category(["2", "3", "5more"]),
        "code": generate_category(["0389", "389", "V01"]),
        "day": GeneratedColumn(
            pd.Series(START + pd.to_timedelta(days, "D")),
            start + days * tables.DAY,
            "d-mmm-yyyy",
            "{:%d-%b-%Y}".format,
        ),
        "moment": GeneratedColumn(
            pd.Series(START + pd.to_timedelta(seconds, "s")),
            start + seconds * 1e6,
            "yyyy-mm-dd h:mm:ss",
        ),
        "wait": GeneratedColumn(
            pd.Series(pd.to_timedelta(seconds, "s")), seconds * 1e6, "[h]:mm:ss", format_hours
        ),
    }


COLUMN_NAMES = list(generate_columns(np.random.default_rng(0)))


def write_workbook_and_export(frame, columns, directory):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.append(list(frame))
    exported_rows = [list(frame)]
    for row in frame.astype(object).to_numpy().tolist():
        row = [None if pd.isna(cell) else cell for cell in row]
        sheet.append(row)
        for cell, name in zip(sheet[sheet.max_row], frame, strict=True):
            cell.number_format = columns[name].number_format
        formatters = [columns[name].format_cell for name in frame]
        pairs = zip(formatters, row, strict=True)
        exported_rows.append(["" if cell is None else formatter(cell) for formatter, cell in pairs])
    workbook.save(directory / "table.xlsx")
    with open(directory / "export.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(exported_rows)


@given(st.sets(st.sampled_from(COLUMN_NAMES), min_size=2), st.booleans(), st.integers(0, 99))
@example(set(COLUMN_NAMES), True, 0)
def test_every_route_gives_the_generated_values(tmp_path_factory, names, has_missing, seed):
    rng = np.random.default_rng(seed)
    columns = generate_columns(rng)
    names = sorted(names)
    is_missing = has_missing & (rng.random((ROW_COUNT, len(names))) < 0.1)
    is_missing[:, 0] &= ~is_missing[:, 1]  # a workbook would not store an empty last row
    frame = pd.DataFrame({name: columns[name].cells for name in names}).mask(is_missing)

    directory = tmp_path_factory.mktemp("routes")
    for number, dialect in enumerate(CSV_DIALECTS):
        frame.to_csv(directory / f"{number}.csv", index=False, **dialect)
    frame.to_parquet(directory / "table.parquet")
    write_workbook_and_export(frame, columns, directory)
    routes = [*map(tables.read, sorted(directory.iterdir()))]
    routes += [frame, frame.astype(object), pl.from_pandas(frame), pa.table(frame)]

    reference = tables.dataset(frame)
    expected = np.column_stack([columns[name].values for name in names]).astype(float)
    expected[is_missing] = np.nan
    for index, feature in enumerate(reference.schema.features):
        if feature.levels and "" in feature.levels:  # the level of missing values shifts the rest
            missing_code = feature.levels.index("")
            codes = expected[:, index]
            expected[:, index] = np.nan_to_num(codes + (codes >= missing_code), nan=missing_code)

    for index, route in enumerate([*routes, reference.to_table()]):
        fitted = tables.dataset(route)
        assert fitted.notes == reference.notes
        assert_allclose(fitted.values, expected, rtol=1e-15)
        other_route = tables.as_table(routes[index - 1])
        assert_allclose(tables.matrix(other_route, fitted.schema.features), expected, rtol=1e-15)
        single_row = tables.matrix(other_route.take([index]), fitted.schema.features)
        assert_allclose(single_row.values[0], expected[index], rtol=1e-15)
