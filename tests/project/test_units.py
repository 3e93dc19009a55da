"""Runs the cmocka programs of tests/unit."""

import pytest

from support import BUILD, ROOT, run_native


@pytest.mark.parametrize("name", sorted(source.stem for source in (ROOT / "tests/unit").glob("*.c")))
def test_unit(name, tmp_path):
    result = run_native(BUILD / "unit" / name, cwd=tmp_path, env={"TMPDIR": tmp_path})
    assert "[       OK ]" in result.stdout, "the program ran no test"
