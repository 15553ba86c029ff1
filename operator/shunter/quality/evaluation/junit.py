"""A report as JUnit XML: a suite for each language, and one for the thresholds."""

import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from shunter.quality.evaluation.results import CaseResult, Gate, Report
from shunter.quality.evaluation.summary import by_language

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def as_junit(report: Report) -> str:
    root = Element("testsuites", name="shunter eval")
    for language, cases in by_language(report.cases).items():
        _suite(root, language, map(_case, cases))
    if report.gates:
        _suite(root, "thresholds", map(_gate, report.gates))
    _count(root)
    indent(root)
    text = tostring(root, encoding="unicode")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{_NOT_XML.sub(lambda m: ascii(m[0])[1:-1], text)}\n'


def _suite(root: Element, name: str, tests: Iterable[Element]) -> None:
    suite = SubElement(root, "testsuite", name=name)
    suite.extend(list(tests))
    _count(suite)


def _count(element: Element) -> None:
    for total, tag in (
        ("tests", "testcase"),
        ("failures", "failure"),
        ("errors", "error"),
        ("skipped", "skipped"),
    ):
        element.set(total, str(len(element.findall(f".//{tag}"))))


def _case(case: CaseResult) -> Element:
    group = ".".join(filter(None, (case.domain, case.workflow)))
    test = Element("testcase", classname=group, name=case.id, file=case.file, line=str(case.line))
    if case.failed or case.strays:
        scored = "" if case.score is None else f"scored {case.score:.2f}; "
        fault = SubElement(test, "error" if case.error_code else "failure", message=scored + case.faults[0])
        fault.text = "\n".join([*case.faults, f"run {case.run}"])
    elif case.score is None:
        SubElement(test, "skipped", message="it has no check that could be made")
    return test


def _gate(gate: Gate) -> Element:
    test = Element("testcase", classname="thresholds", name=gate.name)
    if not gate.passed:
        SubElement(test, "failure", message=gate.message)
    return test
