from importlib.resources import files

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headwaiter.batch.files import Example, Label, dump_labels, read_examples, read_labels, read_table
from headwaiter.errors import BadInput

BUG = Label("bug", "It is broken", ("Error: no card",), "high")


@pytest.mark.parametrize(
    ("saved", "name"),
    [
        ("no\r\n\r\n007 \r\n# later: more\r\nlate, or lost", "labels.txt"),
        ("no\n007\nlate, or lost\n", "labels.yaml"),
        ("- no\n- 007\n- late, or lost\n", "labels.txt"),
        ("no:\n007:\nlate, or lost:\n", "labels.yml"),
        ('["no", "007", "late, or lost"]', "upload"),
        ('label\nno\n007\n"late, or lost"\n', "labels.csv"),
        ('no\n007\n"late, or lost"\n', "labels.csv"),
    ],
)
def test_names_stay_as_they_were_written(saved, name):
    assert read_labels(saved.encode("utf-8-sig"), name) == [Label("no"), Label("007"), Label("late, or lost")]


@pytest.mark.parametrize(
    ("saved", "name"),
    [
        ("bug:\n  description: It is broken\n  severity: High\n  examples:\n  - Error: no card\n", "l.yaml"),
        (
            "labels:\n- name: bug\n"
            "  Description: It is broken\n  severity: high\n  example:\n    Error: no card",
            "l",
        ),
        (
            "- bug:\n    description: It is broken\n    severity: high\n    examples: ['Error: no card']",
            "l.yml",
        ),
        ("Name;Description;Severity;Examples\nbug;It is broken;high;Error: no card\n", "l.csv"),
    ],
)
def test_a_label_in_full_reads_the_same_in_each_layout(saved, name):
    assert read_labels(saved.encode(), name) == [BUG]


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("", "no labels"),
        (f"a: &x {'long ' * 1000}\n" + "".join(f"b{n}: *x\n" for n in range(500)), "once its aliases"),
        ("bug, praise, other", "one name a line"),
        ("bug: Broken\nbug: Wrong\n", "line 2.*duplicate"),
        ("bug: Broken\nBug: Wrong\n", '"Bug" twice'),
        ("bug:\n  descripton: Broken\n", '"descripton" is not known'),
        ("bug:\ndescription: Broken\n", "Indent it"),
        ("bug:\n  severity: urgent\n", '"urgent" is not a severity'),
        ("bug:\n\tdescription: Broken\n", "line 2.*Indent with spaces"),
        ("- description: Broken\n  severity: low\n", "no name"),
        ("[" * 500, "nested over 20 levels"),
        ("\n".join(f"- label {number}" for number in range(1001)), "1,000 labels"),
    ],
    ids=lambda value: value[:30],
)
def test_a_faulty_label_file_is_refused_with_the_cause(saved, message):
    with pytest.raises(BadInput, match=message):
        read_labels(saved.encode(), "labels.yaml")


WORDS = st.lists(
    st.sampled_from(["no", "007", "a:", "#1", "-", "退款", "it's", '"', "[x]", "name", "labels", "😡"]),
    min_size=1,
    max_size=3,
).map(" ".join)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(
        st.builds(Label, WORDS, WORDS, st.tuples(WORDS), st.sampled_from([None, "low"])),
        min_size=2,
        max_size=4,
        unique_by=lambda label: label.name,
    )
)
def test_a_written_label_file_reads_back(labels):
    assert read_labels(dump_labels(labels).encode(), "labels.yaml") == labels


@pytest.mark.parametrize(
    "saved",
    [
        "text,label\nIt crashes a lot,bug\nIt is too slow,Bug \nNot yet labelled,\n",
        "Category;id;Comment\nbug;1;It crashes a lot\nbug;2;It is too slow\n",
        "It crashes a lot,bug\nIt is too slow,bug\n",
        "q1,team\nIt crashes a lot,bug\nIt is too slow,bug\n",
        "text,label,label_text\nIt crashes a lot,0,bug\nIt is too slow,0,bug\n",
    ],
)
def test_examples_are_read_from_any_table_with_a_text_and_a_label(saved):
    assert read_examples(saved.encode(), "e.csv") == [
        Example("It crashes a lot", "bug"),
        Example("It is too slow", "bug"),
    ]


def test_examples_in_a_workbook_may_have_numbers_for_labels_and_a_severity(workbook):
    saved = workbook(Data=[["text", "label", "Severity"], ["Slow", 1, "HIGH"], ["Fine", 2, None]])
    assert read_examples(saved, "e.xlsx") == [Example("Slow", "1", "high"), Example("Fine", "2")]


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("id,text\n1,It crashes\n2,Slow\n", "holds the label"),
        ("text,topic,sentiment\nIt crashes,bug,bad\n", "holds the label"),
        ("text,label\nIt crashes,\n", "no row with both"),
        ("text,label,severity\nIt crashes,bug,P1\n", 'example 1: "P1" is not a severity'),
    ],
)
def test_unclear_examples_are_refused(saved, message):
    with pytest.raises(BadInput, match=message):
        read_examples(saved.encode(), "e.csv")


def test_the_sample_is_consistent_and_its_examples_are_not_its_rows():
    folder = files("headwaiter.examples") / "feedback"
    table = read_table((folder / "feedback.csv").read_bytes(), "feedback.csv")
    labels = read_labels((folder / "labels.yaml").read_bytes(), "labels.yaml")
    examples = read_examples((folder / "examples.csv").read_bytes(), "examples.csv")
    assert (table.text_column, table.date_column, table.notes) == ("comment", "date", ())
    assert {example.label for example in examples} == {label.name for label in labels}
    assert not {example.text for example in examples} & set(table.texts())
