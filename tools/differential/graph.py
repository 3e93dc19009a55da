"""A random graph, with the right value of every tensor in each of several calls."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from differential.sizes import Dimensions, least, most, size_from, varies
from harness.compare import difference


class Rejected(Exception):
    """The recipe's nodes are not kept."""


@dataclass(eq=False)
class Tensor:
    name: str
    values: list[np.ndarray]  # by call, as are the shadows and the errors
    is_constant: bool = False
    shadows: list[Sequence[np.ndarray]] | None = None  # None where nothing has been rounded
    errors: list[np.ndarray] | None = None  # how far float16 arithmetic may move each element
    private: bool = False  # Only the recipe that made an infinity, a NaN or a sometimes empty tensor may use it.
    open_axes: Sequence[int] = ()  # declared by name, though their size is the same in every call

    @property
    def value(self) -> np.ndarray:
        return self.values[0]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(size_from(each) for each in zip(*(value.shape for value in self.values)))

    @property
    def rank(self) -> int:
        return self.value.ndim

    @cached_property
    def dtype(self) -> str:
        return self.value.dtype.name

    @property
    def is_float(self) -> bool:
        return self.value.dtype.kind == "f"

    def lies_within(self, low: float, high: float) -> bool:
        return all(np.all((low <= value.astype(float)) & (value.astype(float) <= high)) for value in self.values)


@dataclass(eq=False)
class Step:
    node: onnx.NodeProto
    reads: list[Tensor]
    results: list[Tensor]
    splits: bool


def declare(name: str, value: np.ndarray, shape: Sequence[int | str | None] | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)


def make_model(
    opset: int,
    nodes: Sequence[onnx.NodeProto],
    constants: Sequence[Tensor],
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Sequence[onnx.ValueInfoProto],
) -> onnx.ModelProto:
    initializers = [numpy_helper.from_array(t.value, t.name) for t in constants]
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "random", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=imports, ir_version=10)


def beyond_bound(got: np.ndarray, want: np.ndarray, bound: np.ndarray) -> str:
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return difference(got, want)
    with np.errstate(invalid="ignore"):
        bad = ~((np.abs(got - want) <= bound) | (got == want) | (np.isnan(got) & np.isnan(want)))
    if not bad.any():
        return ""
    return f"{bad.sum()} of {bad.size} differ, first {got[bad][0]} for {want[bad][0]} ± {bound[bad][0]:.2g}"


@dataclass
class Graph:
    """A tensor that is read, and is neither a constant nor the result of a step, is an input."""

    opset: int
    steps: list[Step]
    outputs: list[Tensor]
    dimensions: Dimensions
    traits: frozenset[str] = frozenset()
    calls: Sequence[int] = field(default=(0,))

    @cached_property
    def leaves(self) -> list[Tensor]:
        made = {t for step in self.steps for t in step.results}
        return list(dict.fromkeys(t for step in self.steps for t in step.reads if t not in made))

    @cached_property
    def inputs(self) -> list[Tensor]:
        return [t for t in self.leaves if not t.is_constant]

    @property
    def may_split(self) -> bool:
        """A node that reads a large integer constant is left to the CPU provider."""
        return "large" in self.traits or any(step.splits for step in self.steps)

    def declared_shape(self, x: Tensor) -> list[int | str]:
        return [
            str(self.dimensions.name_of(size)) if varies(size) else f"{x.name}_{axis}" if axis in x.open_axes else size
            for axis, size in enumerate(x.shape)
        ]

    @cached_property
    def named_sizes(self) -> dict[str, int]:
        """The dimensions that the inputs name."""
        pairs = (pair for x in self.inputs for pair in zip(self.declared_shape(x), x.shape))
        return {name: size for name, size in pairs if isinstance(name, str)}

    @property
    def ranges(self) -> dict[str, tuple[int, int]]:
        """What a user must say of them: a name that is a sum of others needs nothing."""
        names = self.named_sizes
        implied = [name for name in names if " + " in name and set(name.split(" + ")) <= set(names)]
        return {name: (least(size), most(size)) for name, size in names.items() if name not in implied}

    @cached_property
    def model(self) -> onnx.ModelProto:
        inputs = [declare(t.name, t.value, self.declared_shape(t)) for t in self.inputs]
        outputs = [declare(t.name, t.value, None) for t in self.outputs]
        constants = [t for t in self.leaves if t.is_constant]
        return make_model(self.opset, [step.node for step in self.steps], constants, inputs, outputs)

    def feed(self, call: int) -> dict[str, np.ndarray]:
        return {t.name: t.values[call] for t in self.inputs}

    def describe_call(self, call: int) -> str:
        sizes = [f"{name}={size.each[call]}" for name, size in self.named_sizes.items() if hasattr(size, "each")]
        return f"call {call}" + (f" ({', '.join(sizes)})" if sizes else "")

    def difference(self, call: int, got: Sequence[np.ndarray], half: bool = False) -> str:
        """Why these are not the outputs of that call, or ""."""
        for actual, t in zip(got, self.outputs, strict=True):
            want = t.values[call]
            if why := beyond_bound(actual, want, t.errors[call]) if half and t.errors else difference(actual, want):
                return f"{self.describe_call(call)}, {t.name}: {why}"
        return ""

    def save(self, folder: Path) -> None:
        """In the layout of ONNX's backend tests, which `onemil run --data` and `onemil verify --data` read."""
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(self.model, folder / "model.onnx")
        for call in self.calls:
            data = folder / f"test_data_set_{call}"
            data.mkdir(exist_ok=True)
            for side, tensors in ("input", self.inputs), ("output", self.outputs):
                for k, t in enumerate(tensors):
                    onnx.save_tensor(numpy_helper.from_array(t.values[call], t.name), data / f"{side}_{k}.pb")
