"""The shape of src/: its folders include only downward, and a name means one thing in all of its headers."""

import json
import shlex

import pytest

from check_layers import violations
from support import BUILD, ROOT, run_native

SOURCE = ROOT / "src"


def test_all_headers_go_in_one_file(tmp_path):
    (entry,) = (e for e in json.loads((BUILD / "compile_commands.json").read_text()) if e["file"].endswith("/job.c"))
    words = shlex.split(entry["command"])
    headers = sorted(header.relative_to(SOURCE) for header in SOURCE.rglob("*.h"))
    lines = ["#define OM_PER_ISA(name) name##_base"]  # as a file that includes the vector kernels must
    (tmp_path / "all.c").write_text("\n".join([*lines, *(f'#include "{header}"' for header in headers), ""]))
    run_native(*words[: words.index("-o")], "-Wno-unused", "-fsyntax-only", tmp_path / "all.c")


def test_folders_include_only_downward():
    assert list(violations(SOURCE)) == []


@pytest.mark.parametrize(
    ("file", "header", "allowed"),
    [
        ("api/convert/a.c", "api/verify/b.h", True),
        ("api/verify/a.c", "api/convert/b.h", False),
        ("api/a.c", "api/explain/b.h", False),
        ("passes/optimise/a.c", "passes/legalise/b.h", False),
        ("lower/ops/image/a.c", "passes/b.h", False),
        ("runtime/a.c", "onemil.h", False),
        ("api/new/a.c", "base/b.h", False),
    ],
)
def test_an_include_is_judged(file, header, allowed, tmp_path):
    path = tmp_path / "src" / file
    path.parent.mkdir(parents=True)
    path.write_text(f'#include "{header}"\n')
    assert (not list(violations(tmp_path / "src"))) == allowed
