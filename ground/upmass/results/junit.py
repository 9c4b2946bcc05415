"""Writes reports as JUnit XML for CI services: a suite for each run, a case for each step."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from upmass.core.errors import UpmassError
from upmass.core.progress import SILENT, Progress
from upmass.results import formatting, layout
from upmass.results.report import Cause, Report
from upmass.results.report_files import save_reports

# XML 1.0 cannot hold these, even escaped.
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def write_junit(
    reports: Report | Iterable[Report],
    file: Path | str,
    *,
    strict: bool = False,
    errors: Mapping[str, UpmassError] | None = None,
    progress: Progress = SILENT,
) -> None:
    """Write reports as one JUnit XML file. It has a failure or an error whenever one of them did not pass.

    Args:
        reports: One report, or several.
        file: The file to write. Its folder is created if needed.
        strict: Count a pass with gaps as a failure.
        errors: By run id or any other name, why there is no report of it.
        progress: Hears if an earlier report is renamed aside, because it may have been edited.

    Raises:
        InputError: The file exists and is not such a report, or it cannot be written.
    """
    root = Element("testsuites", name="upmass")
    root.extend(_suite(report, strict) for report in ([reports] if isinstance(reports, Report) else reports))
    for name, error in (errors or {}).items():
        case = SubElement(
            SubElement(root, "testsuite", name=name), "testcase", classname=name, name="verdict"
        )
        SubElement(case, "error", message=error.message).text = f"{error.message}\n{error.hint}"
    for element in (root, *root):
        element.attrib |= {name: str(len(list(element.iter(tag)))) for name, tag in _COUNTS.items()}
    indent(root)
    text = _NOT_XML.sub("\ufffd", tostring(root, encoding="unicode"))
    save_reports([(Path(file), f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n')], "junit", progress)


def _suite(report: Report, strict: bool) -> Element:
    suite = Element(
        "testsuite", name=report.run_id or formatting.subject(report), time=f"{report.seconds or 0:.3f}"
    )
    # CI services track a test across builds by its name, so the names must not contain the run id.
    group = report.job or (report.log.name if report.log else "upmass")
    bad = "failure" if report.verdict == "fail" else "error"
    for step in report.steps:
        case = SubElement(suite, "testcase", classname=group, name=step.name, time=f"{step.seconds or 0:.3f}")
        if step.status in ("skipped", "not_run"):
            SubElement(case, "skipped", message=formatting.remark(step))
        elif step.status != "pass":
            causes = [cause for cause in report.causes if cause.step == step.name]
            _explain(case, bad, causes, formatting.remark(step) or step.status)
    case = SubElement(suite, "testcase", classname=group, name="verdict", time="0")
    if report.verdict != "pass":
        _explain(case, bad, report.causes, f"The verdict is {report.verdict}.")
    elif strict and report.gaps:
        failure = SubElement(case, "failure", type="gaps", message=f"It passed {formatting.gaps(report)}.")
        failure.text = "\n".join(f"{gap.kind}: {gap.name}" for gap in report.gaps)
    lines = ["".join(formatting.headline(report))]
    lines += (f"{item.name}: {formatting.cell(item.value)} {item.unit}".rstrip() for item in report.figures)
    lines += (f"{file.name}: {file.bytes:,} bytes" for file in layout.outputs(report))
    lines += [*layout.needs_attention(report), *layout.notes(report), *layout.background(report)]
    SubElement(suite, "system-out").text = "\n".join(lines)
    return suite


def _explain(case: Element, tag: str, causes: list[Cause], otherwise: str) -> None:
    first = causes[0] if causes else Cause(kind="step", message=otherwise)
    SubElement(case, tag, type=first.kind, message=first.message).text = "\n\n".join(
        "\n".join([cause.summary or cause.message, *(line.text for line in cause.lines), cause.hint]).strip()
        for cause in causes or [first]
    )
