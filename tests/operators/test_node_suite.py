"""ONNX's own node tests: none is wrong, and those recorded as whole still are."""

import pytest

from harness.grading import grade, qualifies
from node_suite import recorded
from run_cases import onnx_suite
from support import FORMATS

SHARDS = 8


@pytest.mark.parametrize("shard", range(SHARDS))
def test_node_suite(shard):
    whole = {model_format: recorded(model_format) for model_format in FORMATS}
    faults = []
    for case in onnx_suite("node")[shard::SHARDS]:
        if not any(case.name in names for names in whole.values()) and not qualifies(case):
            continue
        for model_format in FORMATS:
            try:
                check = model_format == "NeuralNetwork"  # coremltools is too slow over as many ML Programs.
                result = grade(case, {"ModelFormat": model_format}, check_packages=check, may_emit_nothing=True)
            except Exception as error:
                faults.append(f"{case.name}, {model_format}: {error}")
                continue
            if result.verdict != "whole" and (result.verdict != "split" or case.name in whole[model_format]):
                faults.append(f"{case.name}, {model_format}: {result.verdict}: {result.detail}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(("model_format", "least"), [("MLProgram", 1400), ("NeuralNetwork", 1350)])
def test_the_record_names_enough_cases_of_the_suite(model_format, least):
    assert recorded(model_format) <= {case.name for case in onnx_suite("node")}
    assert len(recorded(model_format)) >= least
