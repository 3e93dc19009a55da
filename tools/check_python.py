"""Refuses a Python that a file of requirements does not support, before pip fails on it obscurely.

Usage: check_python.py REQUIREMENTS [VENV]. A file states its range as "# Python 3.11 to 3.13" or "# Python 3.10 or
later", and is also held to those of the files that it includes. This script itself must run on old Pythons.
"""

import re
import sys
from pathlib import Path


def supported(requirements: Path) -> "tuple[int, float]":
    """The oldest and the newest minor version."""
    text = requirements.read_text()
    ranges = [supported(requirements.with_name(name)) for name in re.findall(r"^-r (\S+)", text, re.MULTILINE)]
    for oldest, newest in re.findall(r"^# Python 3\.(\d+) (?:to 3\.(\d+)|or later)", text, re.MULTILINE):
        ranges.append((int(oldest), float(newest or "inf")))
    return max((low for low, _ in ranges), default=0), min((high for _, high in ranges), default=float("inf"))


def objection(requirements: Path, minor: int, venv: str = "") -> str:
    oldest, newest = supported(requirements)
    if oldest <= minor <= newest:
        return ""
    wanted = f"3.{oldest} or later" if newest == float("inf") else f"3.{oldest} to 3.{newest:.0f}"
    remove = f"Run `rm -r {venv}`, and repeat" if venv else "Repeat"
    return (
        f"error: {requirements} needs Python {wanted}, but {venv or sys.executable} is Python 3.{minor}.\n"
        f"{remove} the command with another, such as PYTHON=python3.13."
    )


if __name__ == "__main__":
    sys.exit(objection(Path(sys.argv[1]), sys.version_info.minor, *sys.argv[2:]) or 0)
