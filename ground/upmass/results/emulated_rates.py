"""Labels the rates and the timings that a job recorded on the emulator, since they measure no GPU."""

import re

from upmass.results.report import Report

EMULATED = "(emulated, not measured)"
# Any rate per second, except speeds such as m/s, which a job may have measured in its data.
_RATE = re.compile(
    r"(?i)(?<!\bm)(?<!\bkm)(?<!\brad)(?<!\bdeg)(?:/| per )s(?:ec\w*)?\b|flops?\b|\b(?:[kmgt]?bps|fps|gb_s)\b"
    r"|throughput|speed-?up"
)
_TIMING = re.compile(r"(?i)(?:time|elapsed|latency|kernel|gpu).*\b(?:[mnu\u00b5]?s|seconds)\b")


def label_emulated_rates(report: Report) -> None:
    report.figures = [
        figure.model_copy(update={"unit": f"{figure.unit} {EMULATED}".strip()})
        if isinstance(figure.value, int | float) and _is_about_speed(f"{figure.name} {figure.unit}")
        else figure
        for figure in report.figures
    ]
    for table in report.tables:
        filled = {at for row in table.rows for at, value in enumerate(row) if value is not None}
        table.columns = [
            f"{name} {EMULATED}" if at in filled and (name == "ms" or _is_about_speed(name)) else name
            for at, name in enumerate(table.columns)
        ]


def _is_about_speed(label: str) -> bool:
    return bool(_RATE.search(label) or _TIMING.search(label))
