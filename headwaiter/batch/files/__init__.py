"""Tables, label files and examples in; the labelled table out. All of it blocks: call it from a thread.

Read `table` first. It hands the bytes to `delimited`, `jsonrows` or `workbook`, each of which fills a `grid`.
"""

from headwaiter.batch.files.examples import read_examples
from headwaiter.batch.files.labels import dump_labels, read_labels
from headwaiter.batch.files.output import as_record, check_output, output_header, write_output
from headwaiter.batch.files.shapes import SEVERITIES, Example, Label, Severity, Source, Verdict
from headwaiter.batch.files.source import read_file
from headwaiter.batch.files.table import Table, read_table

__all__ = [
    "SEVERITIES",
    "Example",
    "Label",
    "Severity",
    "Source",
    "Table",
    "Verdict",
    "as_record",
    "check_output",
    "dump_labels",
    "output_header",
    "read_examples",
    "read_file",
    "read_labels",
    "read_table",
    "write_output",
]
