"""The shape of src/: its folders include only downward, a name means one thing in all of its headers, and no size is
read past its guard."""

import json
import re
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


# Where sizes vary, a type and the lists of sizes among an op's attributes hold only hints.
UNGUARDED = re.compile(
    r"(\.|->)hint\b|\bom_hints\(|type(\.|->)dim\b|\bom_type_\w+\([^()]*&\w+(->in\[\w+\])?->type\b"
    r"|\battrs?(\.|->)(shape|size|begin|reps|pad)\b|\ba(\.|->)(shape|begin|reps|pad)\b"
)
READS_PAST_GUARDS = {
    ("lower/ops/image/resize.c", "om_may_tabulate("): "a limit on the work of compiling, which decides no result",
    ("lower/ops/image/resize.c", "scale * (float)a->in.hint"): "keeps the hint of the result from overflowing",
    ("lower/ops/image/resize.c", "om_size_mul(out, in.hint)"): "guesses a ratio, which om_same then proves",
    ("lower/ops/image/resize.c", "!fixed ? 0 : in.hint"): "that ratio",
    ("lower/claim/must_fold.c", "&weight->type"): "a weight has a fixed shape",
    ("lower/claim/float64.c", "&weight->type"): "a weight has a fixed shape",
    ("passes/padding/movement.c", "part.hint"): "guesses a factor, which om_assume_eq then guards",
    ("passes/padding/movement.c", "&sizes.at[i].hint"): "a size that does not vary",
    ("passes/padding/padding.c", "om_push(&attr.shape"): "writes a fixed shape",
    ("passes/padding/movement.c", "om_push(&attr.shape"): "writes a fixed shape",
    ("lower/claim/trial.c", "ordinary_size("): "writes a fixed shape",
    ("lower/ops/control/control.c", "om_type_equal("): "guesses that shapes agree, which om_assume_eq then guards",
    ("lower/size_inputs.c", "input->type"): "a tensor of a call",
    ("lower/size_inputs.c", "type->dim[0]"): "the same",
    ("passes/legalise/network.c", "pad"): "a NeuralNetwork has fixed shapes",
}


def test_lowerings_and_passes_read_no_size_past_a_guard():
    """Ask with om_size_of and the functions of ir/size.h, or else add the line to the list, with its reason."""
    unused, unlisted = set(READS_PAST_GUARDS), []
    for file in sorted(file for folder in ("lower", "passes") for file in (SOURCE / folder).rglob("*.[ch]")):
        name = file.relative_to(SOURCE).as_posix()
        for line in filter(UNGUARDED.search, file.read_text().splitlines()):
            excuses = {(where, text) for where, text in READS_PAST_GUARDS if where == name and text in line}
            unused -= excuses
            unlisted += [] if excuses else [f"{name}: {line.strip()}"]
    assert (unlisted, unused) == ([], set())


@pytest.mark.parametrize("code", ["x->type.dim[0]", "size.hint", "om_type_count(&op->in[0]->type)", "op->attr->begin"])
def test_a_read_past_a_guard_is_seen(code):
    assert UNGUARDED.search(code)
