import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_each_types_name_is_used_once():
    files = [*ROOT.glob("ground/**/*.py"), *ROOT.glob("payload/upmass_onboard/*.py")]
    names = Counter(
        name for file in files for name in re.findall(r"(?m)^class (\w+)", file.read_text("utf-8"))
    )
    assert len(names) > 100 and [name for name, count in names.items() if count > 1] == []
