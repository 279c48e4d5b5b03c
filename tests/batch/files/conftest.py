import io

import pytest
from xlsxwriter import Workbook


@pytest.fixture
def workbook():
    """The bytes of a workbook with these sheets, each a list of rows."""

    def build(hidden=(), **sheets):
        file = io.BytesIO()
        with Workbook(file, {"in_memory": True, "default_date_format": "yyyy-mm-dd"}) as book:
            for title, rows in sheets.items():
                sheet = book.add_worksheet(title)
                for number, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                    sheet.write_row(number, 0, row)
                if title in hidden:
                    sheet.hide()
        return file.getvalue()

    return build
