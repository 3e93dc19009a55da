"""A row of the operator table lists what it knows of its operator, and a node with anything else is refused."""

from collections import defaultdict

import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from support import BUILD, assert_right, assert_whole, op, random, run_native
from support.jobs import refusal, save

MICROSOFT = "com.microsoft"
# The inputs and outputs of rows that stop short of their schemas' on purpose.
SHORTER = {
    (MICROSOFT, "CausalConvWithState"): (4, 2),
    (MICROSOFT, "GroupQueryAttention"): (16, 3),
    (MICROSOFT, "MoE"): (6, 1),
    (MICROSOFT, "QMoE"): (13, 1),
    (MICROSOFT, "MultiHeadAttention"): (8, 3),
}


def default_of(attribute):
    if isinstance(attribute, onnx.defs.OpSchema.Attribute):
        return attribute.default_value.i
    return onnx.AttributeProto.FromString(attribute._default_value).i


def test_rows_agree_with_the_installed_schemas():
    """A release of onnx or ONNX Runtime that adds to an operator fails here, until the row says what to do with it."""
    schemas = defaultdict(list)
    for schema in [*onnx.defs.get_all_schemas_with_history(), *get_all_operator_schema()]:
        schemas[schema.domain, schema.name].append(schema)
    rows = [line.split(",") for line in run_native(BUILD / "operator_page", "--signatures").stdout.splitlines()]
    assert len(rows) > 200
    faults = []
    for domain, name, since, inputs, outputs, attributes in rows:
        versions = [schema for schema in schemas[domain, name] if schema.since_version >= int(since)]
        theirs = {key: value for schema in versions for key, value in schema.attributes.items()}
        ours = dict(word.partition("=")[::2] for word in attributes.split())
        most = max((s.max_input for s in versions), default=0), max((s.max_output for s in versions), default=0)
        counts = int(inputs), int(outputs)
        if domain:  # An older ONNX Runtime has less than the row.
            wanted = SHORTER.get((domain, name), most)
            agrees = theirs.keys() <= ours.keys() and counts[0] >= wanted[0] and counts[1] >= wanted[1]
        else:
            agrees = theirs.keys() == ours.keys() and counts == most
        if not agrees:
            faults.append(f"{domain} {name}: the schemas have {most} and {sorted(theirs)}")
        pinned = {key: int(value) for key, value in ours.items() if value and key in theirs}
        faults += [f"{name}: {key} is not its default" for key in pinned if pinned[key] != default_of(theirs[key])]
    assert not faults, "\n".join(faults)


def causal_conv(**attributes):
    return op("CausalConvWithState", random(1, 3, 3), random(3, 1, 2), outputs=2, domain=MICROSOFT, **attributes)


@pytest.mark.parametrize(
    ("example", "cause"),
    [
        (op("Relu", random(4), random(4)), "its input 1"),
        (op("Relu", random(4), outputs=2), "its output 1"),
        (op("Relu", random(4), ceiling=6.0), "its attribute 'ceiling'"),
        (op("Softmax", random(4), axi=0), "its attribute 'axi'"),
        (op("Softmax", random(4), axis_too=0), "its attribute 'axis_too'"),
        (op("FastGelu", random(4), None, random(4), domain=MICROSOFT), "its input 2"),
        (op("QuickGelu", random(4), beta=0, domain=MICROSOFT), "its attribute 'beta'"),
        (causal_conv(channels_last=1), "its attribute 'channels_last'"),
        (op("QuantizeLinear", random(4), 0.5, precision=onnx.TensorProto.BFLOAT16, opset=23), "'precision'"),
    ],
)
def test_what_a_row_does_not_know_is_refused(example, cause, tmp_path):
    assert cause in refusal("convert", save(example, tmp_path / "model.onnx"), "-o", tmp_path / "model.mlpackage")


def test_the_plugin_leaves_such_a_node_to_the_cpu():
    assert_whole(*causal_conv(channels_last=0))
    state = random(1, 1, 3)
    example = op(
        "CausalConvWithState",
        random(1, 3, 3),
        random(3, 1, 2),
        None,
        state,
        outputs=2,
        domain=MICROSOFT,
        channels_last=1,
    )
    assert assert_right(*example).partitions == 0


def test_a_tools_private_attribute_is_no_obstacle():
    assert_whole(*op("Relu", random(4), **{"__layer": "first"}))
