"""A report as JUnit XML, which CI systems show."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from headwaiter.evals.report import Report

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def as_junit(report: Report) -> bytes:
    """A test for each case. It fails if any of its trials did."""
    failures = sum(case.passes < case.repeats for case in report.cases)
    counts = {"tests": str(len(report.cases)), "failures": str(failures), "errors": "0"}
    root = Element("testsuites", counts)
    suite = SubElement(root, "testsuite", counts, name=report.team)
    for case in report.cases:
        seconds = f"{sum(trial.seconds for trial in case.trials):.3f}"
        test = SubElement(suite, "testcase", classname=report.team, name=case.name, time=seconds)
        if failed := [trial for trial in case.trials if trial.failures]:
            first = failed[0].failures[0]
            lines = [f"{case.passes} of {case.repeats} passed."]
            for trial in failed:
                lines += [f"{failure.kind}: {failure.why}" for failure in trial.failures]
                lines += [trial.path, f"headwaiter runs show {trial.runs[-1]} --db {report.db}"]
            SubElement(test, "failure", type=first.kind.value, message=first.why).text = "\n".join(lines)
    indent(root)
    return _NOT_XML.sub("\ufffd", tostring(root, "unicode")).encode()
