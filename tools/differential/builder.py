"""Grows a random graph one node at a time, and knows the right value of every tensor in it.

Each node runs on the CPU provider as it is added, alone, so the expected values owe nothing to graph rewrites. A node
that the provider refuses in any call is dropped, and so is one whose result depends on how its operands were rounded.

A graph may have traits. "half" bounds the error of float16 arithmetic, "large" has integers beyond what Core ML
computes exactly, and "sized" has named dimensions whose sizes change from call to call.
"""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper

from differential import rounding
from differential.graph import Graph, Rejected, Step, Tensor, declare, make_model
from differential.sizes import Dimensions, draw_dimensions, in_call, least, varies
from harness.sessions import cpu_session, quiet_settings

FLOATS = ("float32",) * 8 + ("float16",) * 2
INTEGERS = ("int64",) * 6 + ("int32",) * 4 + ("int8", "uint8") * 2 + ("int16", "uint16", "uint32", "uint64")
NUMBERS = FLOATS * 3 + INTEGERS + ("float64",)
ANY = NUMBERS + ("bool",) * 6
OPSETS = (*range(7, 29), 11, 13, 17, 18, 20, 21, 23)  # Those that exporters favour come twice.
MAX_NODES = 50
MAX_ELEMENTS = 30000
MAX_RANK = 8
MAX_INTEGER = 1 << 24  # Core ML may compute integers in float32.
MAX_LARGE_INTEGER = 1 << 53  # The CPU provider computes some in float64.
INSIDE_INT32 = 1 - 2**31, 2**31 - 2
LARGE_CALLS = 4

Recipe = Callable[["Builder"], object]
Draw = Callable[[list[int], int], Any]  # from a shape and the number of a call to the values
RECIPES: list[tuple[Recipe, str | None]] = []


def recipe(weight: int = 1, needs: str | None = None) -> Callable[[Recipe], Recipe]:
    """`needs` is a trait that the graph must have."""

    def register(function: Recipe) -> Recipe:
        RECIPES.extend([(function, needs)] * weight)
        return function

    return register


def elem_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def plain_settings() -> ort.SessionOptions:
    settings = quiet_settings()
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.enable_cpu_mem_arena = False
    return settings


@dataclass
class Builder:
    seed: int
    traits: frozenset[str] = frozenset()
    steps: list[Step] = field(default_factory=list)
    names: int = 0

    def __post_init__(self) -> None:
        self.half, self.large, self.sized = (trait in self.traits for trait in ("half", "large", "sized"))
        self.random = random.Random(self.seed)
        self.noise = np.random.default_rng(self.seed)
        self.opset = self.random.choice([opset for opset in OPSETS if opset >= 11 or not (self.sized or self.large)])
        self.dimensions = draw_dimensions(self.random) if self.sized else Dimensions(LARGE_CALLS if self.large else 1)
        self.calls = range(self.dimensions.calls)
        self.settings = plain_settings()

    # Choices.

    def chance(self, probability: float = 0.5) -> bool:
        return self.random.random() < probability

    def choice(self, *options: Any) -> Any:
        return self.random.choice(options)

    def between(self, low: int, high: int) -> int:
        if low > high:
            raise Rejected
        return self.random.randint(low, high)

    def spelled(self, axis: int, rank: int) -> int:
        """The axis, perhaps counted from the end."""
        return axis - rank if self.opset >= 11 and self.chance() else axis

    def axis(self, rank: int) -> int:
        return self.spelled(self.between(0, rank - 1), rank)

    def axes(self, rank: int, least: int = 1) -> list[int]:
        return [self.spelled(axis, rank) for axis in self.random.sample(range(rank), self.between(least, rank))]

    def dimension(self, *names: str) -> int:
        """The first of these that the graph has, or else a small fixed size."""
        return next((self.dimensions.free[name] for name in names if name in self.dimensions.free), self.between(1, 4))

    def varying_shape(self, rank: int) -> list[int]:
        """That of a sequence or an image, or any."""
        batch, channels, length = self.dimension("batch"), self.between(1, 4), self.dimension("seq", "width")
        if rank == 3 and self.chance(0.7):
            return self.choice([batch, length, channels], [batch, channels, length])
        if rank == 4 and self.chance(0.7):
            return [batch, channels, self.dimension("height"), length]
        shape = [self.choice(1, 2, 2, 3, 4) for _ in range(rank)]
        for _ in range(self.between(1, 3)):
            shape[self.between(0, rank - 1)] = self.choice(*self.dimensions.named.values())
        return shape

    def shape(self, least_rank: int = 0, most_rank: int = 8) -> list[int]:
        ranks = [
            rank for rank in (0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 6, 7, 8) if least_rank <= rank <= most_rank
        ]
        rank = self.choice(*ranks)
        if self.sized and rank:
            return self.varying_shape(rank if rank <= 5 else max(least_rank, 4))
        sizes = (1, 2, 2, 3) if rank > 4 else (1, 1, 2, 2, 3, 3, 4, 5, 7) if rank > 2 else (1, 2, 3, 4, 5, 8, 17, 33)
        shape = [self.choice(*sizes) for _ in range(rank)]
        if shape and self.chance(0.06):
            shape[self.between(0, rank - 1)] = 0
        elif shape and self.chance(0.08):  # Large constants stay lazy, and large tensors take other kernels.
            axis = self.between(0, rank - 1)
            shape[axis] *= max(1, self.choice(300, 1100, 5000) // math.prod(shape))
        return shape

    # Operands.

    def name(self) -> str:
        self.names += 1
        return f"t{self.names}"

    def drawn(self, shape: Sequence[int], dtype: str | None, draw: Draw, constant: bool | None = None) -> Tensor:
        """A constant, or an input with new values in each call. Left to chance, it is an input if its shape varies."""
        if constant is None:
            constant = self.chance() and not any(map(varies, shape))
        if not constant and not self.dimensions.can_declare(shape):
            raise Rejected
        dtype = "float32" if self.half and dtype in ("float16", "float64") else dtype
        values = [np.array(draw(in_call(shape, call), call), dtype) for call in ([0] if constant else self.calls)]
        leaf = Tensor(self.name(), values * len(self.calls) if constant else values, constant)
        if self.half and leaf.is_float:
            leaf.errors = [rounding.storage_error(value) for value in leaf.values]
        return leaf

    def leaf(self, value: Any, dtype: str | None = None, constant: bool | None = None) -> Tensor:
        return self.drawn([], dtype, lambda *_: value, constant)

    def constant(self, value: Any, dtype: str) -> Tensor:
        return self.leaf(value, dtype, constant=True)

    def known(self, value: Any, dtype: str = "int64") -> Tensor:
        """An operand that lowering must know: usually a constant, else an input that joins the variant's key."""
        return self.leaf(value, dtype, constant=self.sized or self.chance(0.85))

    def listed(self, name: str, values: Sequence[int], since: int) -> tuple[list[Tensor], dict[str, Any]]:
        """The operands and attributes for a list that became an input in opset `since`."""
        return ([self.known(values)], {}) if self.opset >= since else ([], {name: values})

    def fresh(self, shape: Sequence[int], dtype: str = "float32", constant: bool | None = None) -> Tensor:
        """Floats are multiples of 1/4, so that ties and exact sums are common."""
        kind = np.dtype(dtype).kind
        if kind == "f":
            return self.drawn(shape, dtype, lambda sizes, _: self.noise.integers(-12, 13, sizes) / 4, constant)
        if kind == "b":
            return self.drawn(shape, dtype, lambda sizes, _: self.noise.random(sizes) < 0.5, constant)
        reach = 127 if self.chance(0.2) else 6
        low = 0 if kind == "u" else -reach
        return self.drawn(shape, dtype, lambda sizes, _: self.noise.integers(low, reach + 1, sizes), constant)

    def positive(self, shape: Sequence[int], dtype: str = "float32", constant: bool | None = None) -> Tensor:
        step = 0.25 if np.dtype(dtype).kind == "f" else 1
        return self.drawn(shape, dtype, lambda sizes, _: self.noise.integers(1, 9, sizes) * step, constant)

    def indices(self, shape: Sequence[int], limits: Sequence[int], dtype: str = "int64") -> Tensor:
        """Into axes of these sizes: one, or one for each place along the last axis."""
        if min(limits) == 0:
            raise Rejected
        constant = self.chance() and not any(map(varies, shape))

        def draw(sizes: list[int], call: int) -> np.ndarray:
            ends = np.squeeze([least(limit) for limit in limits] if constant else in_call(limits, call))
            return self.noise.integers(-ends if self.opset >= 11 else 0, ends, sizes)

        return self.drawn(shape, dtype, draw, constant)

    def lengths(self, count: int, longest: int, dtype: str) -> Tensor:
        def draw(sizes: list[int], call: int) -> np.ndarray:
            return self.noise.integers(1, in_call([longest], call)[0] + 1, sizes)

        return self.drawn([count], dtype, draw, False if varies(longest) else None)

    def shared(self) -> list[Tensor]:
        return [result for step in self.steps for result in step.results if not result.private]

    def pick(self, dtypes: Sequence[str] = ANY, least_rank: int = 0, most_rank: int = 8) -> Tensor:
        """Usually the newest tensor that fits, so that chains form; else an older one, or a new input."""
        fitting = [t for t in self.shared() if t.dtype in dtypes and least_rank <= t.rank <= most_rank]
        if self.sized and self.chance(0.9):
            fitting = [t for t in fitting if any(map(varies, t.shape))]
        if fitting and self.chance(0.9):
            return fitting[-1] if self.chance(0.7) else self.random.choice(fitting)
        return self.fresh(
            self.shape(least_rank, most_rank), self.choice(*dtypes), constant=not self.sized and self.chance(0.08)
        )

    def broadcastable(self, shape: Sequence[int], grow: bool = False) -> list[int]:
        shape = [size if self.dimensions.can_declare([size]) else 1 for size in shape]
        if self.chance(0.35):
            return list(shape)
        other = [size if self.chance() else 1 for size in shape]
        if grow and self.chance(0.3):
            other = [self.between(1, 3) if size == 1 else mine for size, mine in zip(shape, other)]
            return [2, *other] if len(other) < 8 and self.chance(0.3) else other
        return other[self.between(0, len(other)) :]

    def partner(self, x: Tensor, dtype: str | None = None, grow: bool = True) -> Tensor:
        """A tensor that broadcasts with x; at times one of the constants that a simplifier looks for."""
        dtype = dtype or x.dtype
        twins = [t for t in self.shared() if (t.shape, t.dtype) == (x.shape, dtype)]
        if twins and self.chance(0.3):
            return self.random.choice(twins)
        shape = self.broadcastable(x.shape, grow)
        if self.chance(0.15):
            return self.constant(np.full([1 if varies(size) else size for size in shape], self.choice(0, 1, 2)), dtype)
        return self.fresh(shape, dtype)

    # Nodes.

    def open_node(self, node: onnx.NodeProto, reads: Sequence[Tensor], fed: Sequence[Tensor]) -> rounding.Run:
        inputs = [declare(t.name, t.value, [None if varies(size) else size for size in t.shape]) for t in fed]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output]
        model = make_model(self.opset, [node], [t for t in reads if t not in fed], inputs, outputs)

        def or_rejected(function: Callable[..., Any], *arguments: object) -> Any:
            try:
                return function(*arguments)
            except Exception as error:  # ONNX Runtime's errors share no narrower base.
                raise Rejected from error

        return partial(or_rejected, or_rejected(cpu_session, model, self.settings).run, list(node.output))

    def admit(self, result: Tensor) -> None:
        if any(value.size > MAX_ELEMENTS or value.ndim != result.rank for value in result.values):
            raise Rejected
        if result.rank > MAX_RANK or (self.half and result.is_float and result.dtype != "float32"):
            raise Rejected
        if self.sized and not result.private and not all(value.size for value in result.values):
            raise Rejected  # Core ML has no empty arrays.
        limit = rounding.ORDINARY if result.is_float else MAX_LARGE_INTEGER if self.large else MAX_INTEGER
        if not (result.is_float and result.private) and not result.lies_within(-limit, limit):
            raise Rejected

    def evaluate(self, node: onnx.NodeProto, reads: Sequence[Tensor], kind: str, private: bool) -> list[Tensor]:
        fed = [t for t in reads if not t.is_constant or t.errors]
        run = self.open_node(node, reads, fed)
        by_call = [run({t.name: t.values[call] for t in fed}) for call in self.calls]
        results = [Tensor(name, list(values), private=private) for name, *values in zip(node.output, *by_call)]
        for result in results:
            self.admit(result)

        shadows: list[list[Sequence[np.ndarray]]] = [[] for _ in results]
        for call, values in enumerate(by_call):
            sides = [values, values]
            if any(t.shadows for t in fed):
                sides = [
                    run({t.name: t.shadows[call][k] if t.shadows else t.values[call] for t in fed}) for k in (0, 1)
                ]
            for kept, value, *moved in zip(shadows, values, *sides):
                rounds = (
                    value.dtype.kind == "f" and kind != "moves" and not (kind == "sums" and rounding.is_exact(value))
                )
                kept.append(rounding.next_shadows(value, moved, rounds, self.noise))
        for result, kept in zip(results, shadows):
            result.shadows = kept if any(pair[0] is not value for pair, value in zip(kept, result.values)) else None

        if self.half:
            bounds = [rounding.half_errors(node, kind, fed, call, values, run) for call, values in enumerate(by_call)]
            for result, *errors in zip(results, *bounds):
                result.errors = list(errors) if result.is_float else None
        return results

    def add_many(
        self,
        op_type: str,
        operands: Sequence[Tensor | None],
        outputs: int,
        *,
        kind: str = "rounds",
        captured: Sequence[Tensor] = (),
        splits: bool = False,
        private: bool = False,
        **attributes: Any,
    ) -> list[Tensor]:
        """`kind` says how float results come about: "moves" copies them, "sums" only adds and multiplies, and "rounds"
        is anything else. Attributes that are None are left out."""
        reads = list(dict.fromkeys([*(t for t in operands if t), *captured]))
        names = [self.name() for _ in range(outputs)]
        given = {key: value for key, value in attributes.items() if value is not None and value != []}
        node = helper.make_node(op_type, [t.name if t else "" for t in operands], names, **given)
        results = self.evaluate(node, reads, kind, private)
        via_float64 = op_type.startswith(("Reduce", "Pow")) and results[0].dtype == "int32"
        if via_float64 and not results[0].lies_within(*INSIDE_INT32):
            raise Rejected  # ONNX does not define an overflow. The CPU provider gives a limit; onnx.reference wraps.
        dtypes = {t.dtype for t in (*reads, *results)}
        may_wrap = op_type in ("Sub", "Mod", "Cast", "CastLike") and bool(dtypes & {"uint32", "uint64"})
        splits = splits or may_wrap or "float64" in dtypes or any(t.rank > MAX_RANK for t in reads)
        if splits and self.sized:  # `convert` takes only whole models.
            raise Rejected
        self.steps.append(Step(node, reads, results, splits))
        return results

    def add(self, op_type: str, *operands: Tensor | None, **options: Any) -> Tensor:
        return self.add_many(op_type, operands, 1, **options)[0]

    def move(self, op_type: str, *operands: Tensor | None, **options: Any) -> Tensor:
        return self.add(op_type, *operands, kind="moves", **options)

    def sum(self, op_type: str, *operands: Tensor | None, **options: Any) -> Tensor:
        return self.add(op_type, *operands, kind="sums", **options)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return self.move("Reshape", x, self.constant(shape, "int64"))

    # The whole.

    def grow(self) -> Graph:
        recipes = [function for function, needs in RECIPES if needs is None or needs in self.traits]
        wanted = self.between(1, self.choice(9, 9, 25, MAX_NODES))
        while len(self.steps) < wanted:
            kept = len(self.steps)
            try:
                with np.errstate(all="ignore"):
                    self.random.choice(recipes)(self)
                if len(self.steps) > MAX_NODES:
                    raise Rejected
            except Rejected:
                del self.steps[kept:]
        return self.finish()

    def finish(self) -> Graph:
        read = {t for step in self.steps for t in step.reads}
        made = [t for step in self.steps for t in step.results]
        outputs = [t for t in made if t not in read or (not t.private and self.chance(0.06))]
        graph = Graph(self.opset, self.steps, outputs, self.dimensions, self.traits, self.calls)
        for x in [] if self.sized else graph.inputs:
            # Short lists stay static: only those can join a variant's key without cutting the partition.
            if (x.rank > 1 or x.value.size > 16) and self.chance(0.3):
                x.open_axes = [axis for axis in range(x.rank) if self.chance()]
        return graph
