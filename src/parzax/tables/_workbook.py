"""From a workbook to a `Table`. Each cell means what it does in the sheet's CSV export."""

import datetime
from typing import IO, Any

import python_calamine
from python_calamine import CalamineSheet, CalamineWorkbook, CellError

from parzax._utils import limits
from parzax.tables import _layout
from parzax.tables._table import Table

_MAX_EXACT_INTEGER = 2**53


def read_workbook(
    source: IO[bytes], sheet: str | int | None, hints: _layout.LayoutHints, *, is_ods: bool
) -> Table:
    """Return the table in a sheet.

    Args:
        source: The workbook.
        sheet: The sheet's name, or its number from 1. By default the first visible table.
        hints: What is known of the layout.
        is_ods: Whether the workbook is OpenDocument, whose merged ranges calamine cannot read.
    """
    try:
        workbook = CalamineWorkbook.from_filelike(source)
        worksheet = _load_sheet(workbook, sheet, load_merged_cells=not is_ods)
    except python_calamine.CalamineError as error:
        raise ValueError(f"it cannot be read as a table: {str(error).splitlines()[0]}") from None
    limits.check_table(worksheet.height, worksheet.width - 1)
    cells = worksheet.to_python(preserve_errors=True)
    error_count = sum(isinstance(cell, CellError) for row in cells for cell in row)
    rows = [[_convert_cell(cell) for cell in row] for row in cells]
    head = [
        ["" if cell is None else str(cell) for cell in row] for row in rows[: _layout.HEAD_ROWS]
    ]
    layout = _layout.infer_layout(head, hints)
    if not is_ods:
        _fill_merged_ranges(rows, worksheet, layout.start)
    sheet_count = len(workbook.sheet_names)
    if sheet is None and sheet_count > 1:
        layout.notes.append(f"Read the sheet {worksheet.name!r} of {sheet_count}; see `sheet`.")
    if error_count:
        layout.notes.append(
            f"Read {error_count:,} cell(s) with errors, such as #DIV/0!, as missing values."
        )
    body = rows[layout.start :]
    columns = [[row[index] for row in body] for index in range(len(layout.names))]
    return _layout.build_table(layout, columns)


def _load_sheet(
    workbook: CalamineWorkbook, sheet: str | int | None, load_merged_cells: bool
) -> CalamineSheet:
    names = workbook.sheet_names
    if sheet is None:
        candidates = [
            metadata.name
            for metadata in workbook.sheets_metadata
            if metadata.visible == python_calamine.SheetVisibleEnum.Visible
            and metadata.typ == python_calamine.SheetTypeEnum.WorkSheet
        ] or names
    else:
        lookup = {str(number): name for number, name in enumerate(names, 1)}
        lookup |= {name: name for name in names}
        if str(sheet) not in lookup:
            raise ValueError(f"there is no sheet {str(sheet)!r}; the sheets are {names}")
        candidates = [lookup[str(sheet)]]
    narrow_sheets = []
    for name in candidates:
        worksheet = workbook.get_sheet_by_name(name, load_merged_cells=load_merged_cells)
        if worksheet.width > 1:  # a cover sheet has one column
            return worksheet
        narrow_sheets.append(worksheet)
    return narrow_sheets[0]


def _fill_merged_ranges(rows: list[list[Any]], worksheet: CalamineSheet, first_row: int) -> None:
    """Give each cell of a merged range in the data the value that the range shows."""
    row_offset, column_offset = worksheet.start or (0, 0)
    for (top, left), (bottom, right) in worksheet.merged_cell_ranges:
        if top - row_offset < first_row or left < column_offset:
            continue
        merged_rows = rows[top - row_offset : bottom - row_offset + 1]
        columns = range(worksheet.width)[left - column_offset : right - column_offset + 1]
        for row in merged_rows:
            for column in columns:
                row[column] = merged_rows[0][columns[0]]


def _convert_cell(cell: object) -> object:
    """Return a number as it is, and anything else as text: Arrow would cut times to dates."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < _MAX_EXACT_INTEGER else cell
    if isinstance(cell, CellError):
        return None
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(abs(cell.total_seconds()), 60)
        sign = "-" if cell.days < 0 else ""
        return f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return str(cell) or None
