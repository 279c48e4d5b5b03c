import io

import pytest
from xlsxwriter import Workbook

from headwaiter.batch.files import read_table


@pytest.mark.parametrize(("top", "left"), [(0, 0), (3, 2)])
def test_numbers_that_a_workbook_shows_with_leading_zeros_keep_them(top, left):
    file = io.BytesIO()
    with Workbook(file, {"in_memory": True}) as book:
        book.add_worksheet("Empty")
        sheet = book.add_worksheet("Feedback")
        sheet.write_row(top, left, ["text", "zip", "zip4", "price", "count"])
        formats = [book.add_format({"num_format": code}) for code in ("00000", r"00000\-0000", "0.00", "0")]
        for row in range(1, 6001):
            sheet.write(top + row, left, "It came late")
            for column, shown in enumerate(formats, 1):
                sheet.write(top + row, left + column, row, shown)
    rows = list(read_table(file.getvalue(), "in.xlsx").rows())
    assert rows == [["It came late", f"{n:05}", f"00000-{n:04}", n, n] for n in range(1, 6001)]
