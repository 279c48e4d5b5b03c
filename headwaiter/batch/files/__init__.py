"""Tables, label files and examples in; the labelled table out. All of it blocks: call it from a thread."""

from headwaiter.batch.files.examples import read_examples
from headwaiter.batch.files.labels import dump_labels, read_labels
from headwaiter.batch.files.output import check_destination, check_output, records, replacing, write_output
from headwaiter.batch.files.shapes import SEVERITIES, Example, Label, Severity, Source, Verdict
from headwaiter.batch.files.source import MAX_BYTES, read_file
from headwaiter.batch.files.table import Table, read_table

__all__ = [
    "MAX_BYTES",
    "SEVERITIES",
    "Example",
    "Label",
    "Severity",
    "Source",
    "Table",
    "Verdict",
    "check_destination",
    "check_output",
    "dump_labels",
    "read_examples",
    "read_file",
    "read_labels",
    "read_table",
    "records",
    "replacing",
    "write_output",
]
