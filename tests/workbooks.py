"""Write small spreadsheets. A cell is a value, a (number, format) pair, or a `Merged` value."""

import datetime
import zipfile
from typing import NamedTuple
from xml.sax.saxutils import escape

import xlsxwriter
import xlwt

ERROR = object()  # The cell #N/A.


class Merged(NamedTuple):
    value: str
    n_rows: int


class Formatted(NamedTuple):
    value: object
    format: str
    shown: str


def write_sheets(path, **sheets):
    {".xls": _write_xls, ".ods": _write_ods}.get(path.suffix, _write_xlsx)(path, sheets)
    return path


def _cells(rows):
    return [(r, c, x) for r, row in enumerate(rows) for c, x in enumerate(row) if x is not None]


def _write_xlsx(path, sheets):
    with xlsxwriter.Workbook(path, {"strings_to_formulas": False}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row, column, cell in _cells(rows):
                if cell is ERROR:
                    sheet.write_formula(row, column, "=NA()", None, "#N/A")
                elif isinstance(cell, Merged):
                    sheet.merge_range(row, column, row + cell.n_rows - 1, column, cell.value)
                elif isinstance(cell, Formatted):
                    style = book.add_format({"num_format": cell.format})
                    sheet.write(row, column, cell.value, style)
                else:
                    sheet.write(row, column, cell)


def _write_xls(path, sheets):
    book = xlwt.Workbook()
    for name, rows in sheets.items():
        sheet = book.add_sheet(name)
        for row, column, cell in _cells(rows):
            if cell is ERROR:
                sheet.row(row).set_cell_error(column, "#N/A!")
            elif isinstance(cell, Merged):
                sheet.write_merge(row, row + cell.n_rows - 1, column, column, cell.value)
            elif isinstance(cell, Formatted):
                sheet.write(row, column, cell.value, xlwt.easyxf(num_format_str=cell.format))
            else:
                sheet.write(row, column, cell)
    book.save(path)


def _ods_cell(cell):
    if cell is None:
        return "<table:table-cell/>"
    span = f' table:number-rows-spanned="{cell.n_rows}"' if isinstance(cell, Merged) else ""
    value = "#N/A" if cell is ERROR else getattr(cell, "value", cell)
    kind = f'"float" office:value="{value}"'
    if isinstance(value, str | datetime.date):
        kind = '"string"' if isinstance(value, str) else f'"date" office:date-value="{value}"'
    text = f"<text:p>{escape(str(getattr(cell, 'shown', value)))}</text:p>"
    return f"<table:table-cell office:value-type={kind}{span}>{text}</table:table-cell>"


def _write_ods(path, sheets):
    def row(cells, times=1):
        rest = '<table:table-cell table:number-columns-repeated="16000"/>'
        start = f'<table:table-row table:number-rows-repeated="{times}">'
        return f"{start}{''.join(map(_ods_cell, cells))}{rest}</table:table-row>"

    tables = "".join(
        f'<table:table table:name="{name}">{"".join(map(row, rows))}{row([], 10**6)}</table:table>'
        for name, rows in sheets.items()
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = f"<office:body><office:spreadsheet>{tables}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr(
            "content.xml", f"<office:document-content {spaces}>{body}</office:document-content>"
        )
