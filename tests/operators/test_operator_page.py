"""docs/operators.md is what the operator table says, and the table knows every operator of ONNX."""

import re

import onnx

from support import BUILD, ROOT, run_native

PAGE = ROOT / "docs/operators.md"


def test_the_page_is_current():
    assert PAGE.read_text() == run_native(BUILD / "operator_page").stdout, "run `make operators`"


def test_every_standard_operator_has_one_row():
    listed = re.findall(r"^\| `([\w.]+)` \|", PAGE.read_text(), re.MULTILINE)
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    assert standard - set(listed) == {"Constant"}
    assert len(listed) == len(set(listed))
    assert f"to opset {onnx.defs.onnx_opset_version()}," in PAGE.read_text()
