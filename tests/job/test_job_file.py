import re
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from support.job_folders import job_file, refusal, write_job
from upmass.job import job_schema, load_job

DOCS = Path(__file__).parents[2] / "docs"
TRACKING = 'mode = "TRACKING", aperture = "IPI", target_latitude_north = 91, target_longitude_east = 0'


@pytest.mark.parametrize(
    ("toml", "line", "said"),
    [
        (job_file("durration = 60"), 3, "Did you mean `duration`?"),
        (job_file(rest="timeot = 5"), 7, "Did you mean `timeout`?"),
        (job_file().replace("run =", "command ="), 6, "Did you mean `run`?"),
        (job_file(rest='outputs = ["a"]'), 7, "above the first [table]"),
        (job_file().replace("[[steps]]", "[steps]"), 4, "two brackets"),
        (job_file().replace("[[steps]]", "[[step]]"), 4, "Did you mean `steps`?"),
        (job_file(run='"python3 main.py"'), 6, 'run = ["python3", "main.py"]'),
        (job_file(run="[]"), 6, "names no program"),
        (job_file().replace('name = "main"\n', ""), 4, "`steps.name` is missing"),
        ('name = "a"\n', None, "Add [[steps]]"),
        (job_file("duration = 29"), 3, "shortest window is 30 s"),
        (job_file("duration = true"), 3, "whole number of seconds"),
        (job_file('duration = "1h30"'), 3, "whole number of seconds"),
        (job_file('downlink_cap = "5,5 MB"'), 3, "not a size"),
        (job_file("downlink_budget = -1"), 3, "greater than or equal to 0"),
        (job_file("format = 2\nnew_key = 1"), 3, "Upgrade upmass"),
        (job_file('outputs = ["../x"]'), 3, "outside the job"),
        (job_file('outputs = ["/outbox/x"]'), 3, "is downlinked anyway"),
        (job_file(rest='needs = ["cudnn"]'), 7, "absolute path"),
        (job_file(rest='tool = "nsys"'), 7, "nvprof"),
        (job_file(rest='[parameters]\nfine = 1\n"not-fine" = 2'), 9, "environment variable"),
        (job_file(rest='[[steps]]\nname = "main"\nrun = ["true"]'), 8, "Two steps"),
        (job_file(rest='[capture]\npayload = "SDR"\nrun = ["rfcollect"]'), 9, "{output}"),
        (job_file(rest='[[references]]\noutput = "a"\nfile = "a.npy"'), 9, "a.npy does not exist"),
        (job_file(rest='[kernels]\nmodule = "mian.py"'), 8, "Did you mean main.py?"),
        (job_file(rest="[kernels.signatures]\nadd = 3"), 8, "is not text"),
        (job_file('adcs_config = { mode = "NADIR" }'), 3, "Add aperture"),
        (job_file('adcs_config = { mode = "TRACKING", aperture = "IPI" }'), 3, "target_latitude_north"),
        (job_file(f"adcs_config = {{ {TRACKING} }}"), 3, "less than or equal to 90"),
        (job_file(rest='[adcs_config]\nmode = "NOOP"\nyaw = 1'), 9, "`yaw_deg`"),
        (job_file('copy_from = [{ src_payload = "SDR", src_path = "a", dst_path = "/b" }]'), 3, "absolute"),
        (job_file("duration\xa0= 60"), 3, "no-break space"),
        (job_file("duration = 3m"), 3, "not valid TOML"),
        (job_file(files='[\n  "main.py",\n  # lost.py\n  "lost.py",\n]'), 5, "lost.py does not exist"),
        (job_file('x = """\nname = 1\n[[steps]]\n"""'), 3, "Unknown key `x`"),
        (job_file().encode("utf-16"), 1, "Save it as UTF-8"),
        (job_file("#" * 100_001), None, "over 100 KB"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_one_mistake_is_one_problem_with_its_line(tmp_path, toml, line, said):
    [problem] = refusal(load_job, write_job(tmp_path, toml))
    assert (problem.file, problem.line) == ("upmass.toml", line)
    assert said in str(problem)


def test_values_as_people_write_them(tmp_path):
    top = 'duration = "1m 30s"\ndownlink_cap = "5 MB"\n'
    top += 'adcs_config = { mode = "LINESCAN", aperture = "IPI", a = 1 }'
    rest = 'timeout = "45"\nenv = { N = 3 }\n[parameters]\ngain = 1.5\nfast = true'
    spec = load_job(write_job(tmp_path, job_file(top, rest=rest))).spec
    assert (spec.duration, spec.downlink_cap, spec.steps[0].timeout) == (90, 5_000_000, 45)
    assert (spec.steps[0].env, spec.parameters) == ({"N": "3"}, {"gain": "1.5", "fast": "true"})
    assert spec.adcs_config == {"mode": "LINESCAN", "aperture": "IPI", "a": 1}


def test_a_job_file_from_windows_reads_the_same(tmp_path):
    clean = load_job(write_job(tmp_path / "a"))
    saved = load_job(write_job(tmp_path / "b", "\ufeff" + job_file().replace("\n", "\r\n")))
    assert (saved.spec, saved.files) == (clean.spec, clean.files)


def schema_keys():
    schema = job_schema()
    tables = [schema, *schema["$defs"].values(), schema["properties"]["adcs_config"]["anyOf"][0]]
    return sorted({key for table in tables for key in table["properties"]})


KEYS = st.sampled_from(schema_keys())
VALUES = st.recursive(
    st.sampled_from(["1", "-1", "nan", "true", '""', '"a"', '"/a"', '"SDR"', '"\\u0000"', "2020-01-01"]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(KEYS, inner, max_size=4).map(
            lambda table: "{" + ", ".join(f"{key} = {value}" for key, value in table.items()) + "}"
        )
    ),
    max_leaves=8,
)


@given(st.dictionaries(KEYS.filter(lambda key: key != "files"), VALUES, max_size=12))
def test_any_wrong_value_gives_problems_and_no_crash(tmp_path_factory, table):
    toml = 'files = ["lost.py"]\n' + "".join(f"{key} = {value}\n" for key, value in table.items())
    problems = refusal(load_job, write_job(tmp_path_factory.mktemp("job"), toml))
    assert problems and all(each.file == "upmass.toml" and each.fix for each in problems)


def test_all_wrong_keys_are_listed_together(tmp_path):
    toml = job_file("durration = 10", files='["../up"]', rest='[[steps]]\ncommand = ["true"]')
    assert [(each.line, each.message) for each in refusal(load_job, write_job(tmp_path, toml))] == [
        (2, "`files` has '../up', which is outside the job."),
        (3, "Unknown key `durration`."),
        (7, "`steps.name` is missing."),
        (8, "Unknown key `steps.command`."),
    ]


def test_the_reference_names_every_key():
    quoted = set(
        re.findall(r"`\[*(\w+)(?:\.NAME)?\]*`", (DOCS / "reference/job-file.md").read_text(encoding="utf-8"))
    )
    assert set(schema_keys()) - quoted == set()
