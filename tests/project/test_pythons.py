"""The range of Pythons that each `make` target takes."""

import re

import pytest

from check_python import objection
from support import ROOT


@pytest.mark.parametrize(
    ("name", "minor", "wanted"),
    [
        ("build", 9, "3.10 or later"),
        ("build", 20, ""),
        ("demo", 10, "3.11 to 3.14"),
        ("demo", 14, ""),
        ("test", 11, ""),
        ("test", 14, "3.11 to 3.13"),
        ("lint", 14, "3.11 to 3.13"),
    ],
)
def test_a_python_is_refused_with_the_range_that_the_manual_gives(name, minor, wanted):
    message = objection(ROOT / f"requirements/{name}.txt", minor)
    assert re.findall(r"needs Python (.*?),", message) == ([wanted] if wanted else [])
    assert wanted in (ROOT / "docs/development.md").read_text()
