import ast
import os
import subprocess
from importlib.resources import files

import pytest

from support.jobs import write_job
from upmass.builder import Release, assemble_release, runtime
from upmass.job import load_job

MODULES = sorted(file.name for file in files("upmass_onboard").iterdir() if file.name.endswith(".py"))


def release_of(folder, *arguments, **keywords):
    return assemble_release(load_job(write_job(folder, *arguments, **keywords)), [])


@pytest.mark.parametrize("name", MODULES)
def test_what_flies_is_the_same_code_on_the_same_lines(name):
    class WithoutTypesOrProse(ast.NodeTransformer):
        def visit(self, node):
            if isinstance(node, ast.AnnAssign) and node.value:
                node = ast.copy_location(ast.Assign([node.target], node.value), node)
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                node.value.value = ""
            elif isinstance(node, ast.arg | ast.FunctionDef):
                node.annotation = node.returns = None
            is_typing = isinstance(node, ast.ImportFrom) and node.module == "typing"
            return None if is_typing else self.generic_visit(node)

    def code(source):
        tree = WithoutTypesOrProse().visit(ast.parse(source))
        return ast.dump(tree), [node.lineno for node in ast.walk(tree) if hasattr(node, "lineno")]

    flown = runtime._source(name)
    assert code(flown) == code(files("upmass_onboard").joinpath(name).read_bytes())
    assert b'"""' not in flown and b"  # " not in flown


@pytest.mark.parametrize("name", MODULES)
def test_each_module_loads_on_the_boards_python(name, python36, tmp_path):
    module = f"upmass_onboard.{name.removesuffix('.py')}"
    (tmp_path / "upmass_onboard").mkdir()
    for each in MODULES:
        (tmp_path / "upmass_onboard" / each).write_bytes(runtime._source(each))
    subprocess.run([python36, "-B", "-c", f"import {module}"], env={"PYTHONPATH": tmp_path}, check=True)


@pytest.mark.parametrize(
    ("script", "extra"),
    [
        ("print(1)", set()),
        ("from upmass_onboard import (\n record as r,  # why\n)", {"record"}),
        ("def later():\n import upmass_onboard.gpu", {"gpu", "arrays", "driver", "record"}),
    ],
)
def test_a_module_flies_only_with_jobs_that_use_it(tmp_path, script, extra):
    release = release_of(tmp_path, {"main.py": script})
    ours = {path for path in release.files if path.startswith("lib/")}
    assert {path.split("/")[-1][:-3] for path in ours} == {
        "__init__",
        "runner",
        "disk",
        "log",
        "outbox",
        "outputs",
        "process",
    } | extra
    label = runtime.runtime_label(release.hashes)
    assert sorted(runtime.runtime_hashes(label)) == sorted(release.hashes[path] for path in ours)
    other_version = runtime.runtime_label(release.hashes | {runtime.path_of("runner"): "0" * 20})
    assert runtime.runtime_hashes(other_version) == runtime.runtime_hashes(release.id) == []


def test_an_import_inside_a_shell_script_counts(tmp_path):
    release = release_of(tmp_path, {"a.sh": "python3 -c 'from upmass_onboard import record'"}, ["sh a.sh"])
    assert "lib/upmass_onboard/record.py" in release.files


def test_the_id_depends_on_the_content_alone(tmp_path):
    first = release_of(tmp_path / "a", {"main.py": "print(1)\n", "data": "x"})
    job = write_job(tmp_path / "elsewhere", {"data": "x", "main.py": b"\xef\xbb\xbfprint(1)\r\n"})
    os.utime(job / "data", (0, 0))
    (job / "data").chmod(0o777)
    assert assemble_release(load_job(job), []).id == first.id
    assert release_of(tmp_path / "b", {"main.py": "print(1)\n", "data": "y"}).id != first.id
    assert (
        release_of(tmp_path / "c", {"main.py": "print(1)\n", "data": "x"}, top="downlink_budget = 2").id
        != first.id
    )
    assert Release.restore(first.manifest, lambda key: first.blobs[key][1]) == first
