"""Scripts that would use the internet, install, or start what is missing. None is run."""

import pytest

from support.job_folders import job_file, refusal, write_job
from upmass.builder.preflight import check_job

NETWORK, INSTALL = "no network beyond", "installs packages"

# In each, the last line is the mistake.
SHELL = [
    ("wget -q -O a.bin https://data.example.invalid/a.bin", NETWORK),
    ('HOST=data.example.invalid\nURL="https://$HOST/$1"\ntimeout 9 wget "${URL}"', NETWORK),
    ("wget data.example.org/a.bin", NETWORK),
    ("git clone --depth 1 git@code.example.invalid:a/b.git", NETWORK),
    ("scp -i key.pem a.txt me@files.example.invalid:", NETWORK),
    ("ssh -i key.pem -p 22 me@files.example.invalid date", NETWORK),
    ("ping -c 1 -W 0.5 203.0.113.7", NETWORK),
    ("sudo -E apt-get -y install libfftw3-dev", INSTALL),
    ("DEBIAN_FRONTEND=noninteractive apt update", INSTALL),
    ("pip install --user scipy", INSTALL),
    ("dpkg -i a.deb", INSTALL),
    ("python3 -c 'import numpy'", "numpy"),
]
SOUND_SHELL = [
    "case $(uname) in Darwin) TOOL=brew;; esac\n$TOOL list",
    "wget http://10.2.1.12:10080/a.bin; nc 172.16.0.10 10001 < a.txt; ping -c 1 localhost",
    'wget "http://$SDR/a.bin" -O a.bin; scp a.txt me@10.2.1.16:/persist; rsync -a a.d/ b.d/',
    "echo https://docs.example.invalid # wget https://a.example.invalid",
    "python3 -m this --xmlns=http://www.w3.org/2000/svg; git config user.email me@a.example.invalid",
    "dpkg -l; apt list --installed; pip --version; git log; pip install --no-index --user a.whl",
    "python3 -c 'import numpy' 2>/dev/null || echo none",
]
PYTHON = [
    ("import subprocess as sp\nsp.check_output(['nvidia-smi', '-L'])", "no nvidia-smi"),
    ("from os import system\nsystem('date | jq . > %s' % input())", "no jq"),
    ("import subprocess\nsubprocess.Popen('ffprobe-x -i a'.split())", "no ffprobe-x"),
    ("import subprocess, sys\nsubprocess.call([sys.executable, '-m', 'pip', 'install', 'a'])", "pip"),
    ("import os\nos.system(f'apt-get install {input()}')", INSTALL),
    ("import subprocess\nsubprocess.call(['nvcc', '-arch=sm_86', input()])", "sm_86"),
    ("from urllib.request import urlopen\nAT = f'https://a.example.invalid/{input()}'", NETWORK),
    ("import socket\ns = socket.socket()\ns.connect(('a.example.invalid', 80))", NETWORK),
    ("import http.client\nhttp.client.HTTPSConnection('a.example.invalid:443')", NETWORK),
]
SOUND_PYTHON = [
    "'https://a.example.invalid'\nimport urllib.request  # https://a.example.invalid\nprint('https://a.example.invalid')",
    "import requests\nNS = {'k': 'http://www.opengis.net/kml/2.2'}\nTAG = '{http://a.example.invalid}b'",
    "import requests, xml.etree.ElementTree as E\nE.register_namespace('a', 'http://a.example.invalid')",
    "import subprocess\nsubprocess.call(['nvcc', '-V']); subprocess.call(input())",
    "import subprocess\nsubprocess.call('ls -l', shell=True)",
    "import shutil, subprocess\nif shutil.which('nvidia-smi'):\n    subprocess.call('nvidia-smi')",
    "import subprocess\ntry:\n    subprocess.call('nvidia-smi')\nexcept OSError:\n    pass",
    "import os, sys\nif sys.platform == 'darwin':\n    os.system('sw_vers')",
    "import subprocess\nsubprocess.call(['/persist/my tools/a']); subprocess.call(input() + ' a')",
    "def system(a): pass\nsystem('nvidia-smi')",
    "import socket, sqlite3\nsocket.socket().connect(('10.2.1.12', 10000)); sqlite3.connect('a.db')",
    "import urllib.parse\nurllib.parse.urlparse('https://a.example.invalid'); print('https://a.example.invalid')",
    "import re\ndef f(flags, str=1, x: re.I | re.M = 0):\n    return flags | str",
    "import platform\nif platform.system() == 'Windows':\n    import msvcrt",
    "try:\n    import ujson as json\nexcept Exception:\n    import json",
]


def warnings_of(folder, name, text):
    return check_job(write_job(folder, files={name: text}) / name, folder).warnings


@pytest.mark.parametrize(
    ("name", "text", "said"), [("a.sh", *case) for case in SHELL] + [("a.py", *case) for case in PYTHON]
)
def test_a_warning_names_the_line(tmp_path, name, text, said):
    [warning] = warnings_of(tmp_path, name, text)
    assert (warning.file, warning.line) == (name, text.count("\n") + 1)
    assert said in warning.message


@pytest.mark.parametrize(
    ("name", "text"), [("a.sh", text) for text in SOUND_SHELL] + [("a.py", text) for text in SOUND_PYTHON]
)
def test_a_sound_script_gets_none(tmp_path, name, text):
    assert warnings_of(tmp_path, name, text) == []


def test_a_step_is_checked_like_a_scripts_line(tmp_path):
    write_job(tmp_path, job_file(run='["wget", "https://a.example.invalid/b"]'))
    [warning] = check_job(tmp_path, tmp_path).warnings
    assert (warning.place, NETWORK in warning.message) == ("upmass.toml:6", True)


@pytest.mark.parametrize("caught", ["", " Exception as error", " (ValueError, BaseException)"])
def test_a_broad_except_does_not_hide_a_missing_module(tmp_path, caught):
    [warning] = warnings_of(tmp_path, "a.py", f"try:\n    import numpy\nexcept{caught}:\n    print('oh')\n")
    assert (warning.line, "numpy" in warning.message, "ImportError" in warning.fix) == (2, True, True)


@pytest.mark.parametrize(
    ("tried", "handler"), [("numpy as np", "import traceback"), ("numpy, ujson as json", "import json")]
)
def test_a_handler_that_imports_something_else_is_no_second_choice(tmp_path, tried, handler):
    [warning] = warnings_of(tmp_path, "a.py", f"try:\n    import {tried}\nexcept:\n    {handler}\n")
    assert (warning.line, "numpy" in warning.message) == (2, True)


@pytest.mark.parametrize("start", ["platform = 'jetson'", "import platform\nplatform = input()"])
def test_the_scripts_own_variable_is_not_taken_for_the_boards(tmp_path, start):
    write_job(tmp_path, files={"main.py": f"{start}\nif platform == 'jetson':\n    import numpy"})
    [problem] = refusal(check_job, tmp_path, tmp_path)
    assert "numpy" in problem.message


def test_a_placeholder_capture_is_said_not_to_deploy(tmp_path):
    capture = '[capture]\npayload = "IPI"\nrun = ["bash", "-c", "echo PLACEHOLDER", "{output}"]'
    [warning] = check_job(write_job(tmp_path, job_file(rest=capture)), tmp_path).warnings
    assert "`deploy` refuses" in warning.message


@pytest.mark.parametrize(
    ("tolerance", "places"), [(0.99, []), (1, ["upmass.toml:10"]), (25.0, ["upmass.toml:10"])]
)
def test_a_tolerance_that_zeros_meet_opens_with_a_warning(tmp_path, tolerance, places):
    reference = f'[[references]]\noutput = "a"\nfile = "upmass.toml"\ntolerance = {tolerance}'
    warnings = check_job(write_job(tmp_path, job_file(rest=reference)), tmp_path).warnings
    assert [each.place for each in warnings if "zeros match" in each.message] == places
