"""The named dimensions of a graph, and the size that each has in each call."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field

FAMILIES = (
    ("batch",),
    ("seq",),
    ("batch", "seq"),
    ("batch", "seq"),
    ("seq", "past"),
    ("batch", "seq", "past"),
    ("height", "width"),
    ("batch", "height", "width"),
)


class Size(int):
    """The length of an axis that varies. As a number it is the length in the first call, so a recipe that knows
    nothing of varying sizes still builds a node, which is kept if it is valid in every call."""

    each: tuple[int, ...]


def size_from(each: Sequence[int]) -> int:
    if len(set(each)) == 1:
        return each[0]
    size = Size(each[0])
    size.each = tuple(each)
    return size


def varies(size: int) -> bool:
    return isinstance(size, Size)


def in_call(shape: Sequence[int], call: int) -> list[int]:
    return [size.each[call] if isinstance(size, Size) else size for size in shape]


def least(size: int) -> int:
    return min(size.each) if isinstance(size, Size) else size


def most(size: int) -> int:
    return max(size.each) if isinstance(size, Size) else size


@dataclass
class Dimensions:
    calls: int
    free: dict[str, int] = field(default_factory=dict)
    tied: dict[str, int] = field(default_factory=dict)  # to the sum of two free ones

    @property
    def named(self) -> dict[str, int]:
        return self.free | self.tied

    def name_of(self, size: int) -> str | None:
        each = getattr(size, "each", ())
        return next((name for name, named in self.named.items() if getattr(named, "each", None) == each), None)

    def can_declare(self, shape: Sequence[int]) -> bool:
        """Whether an input can have this shape."""
        return all(self.name_of(size) for size in shape if varies(size))


def draw_dimensions(rng: random.Random) -> Dimensions:
    """The calls have both ends of every range, each dimension alone at its least, and all of them equal. The first two
    are neighbours, so that no graph is valid only because its sizes happen to divide by something."""
    names = rng.choice(FAMILIES)
    lows = [1 if name == "batch" or rng.random() < 0.75 else rng.choice((2, 3, 4)) for name in names]
    highs = [rng.choice((4, 5) if name == "batch" else (9, 12, 16, 17, 48 // len(names))) for name in names]
    sides = iter(rng.sample(range(4, 9), len(names)))
    first = [rng.choice((2, 3)) if name == "batch" else next(sides) for name in names]
    calls = [first, [size + 1 for size in first], lows, highs, [4] * len(names)]
    calls += [[*highs[:k], lows[k], *highs[k + 1 :]] for k in range(len(names))]
    calls += [[rng.randint(low, high) for low, high in zip(lows, highs)] for _ in range(6 - len(names))]
    columns = dict(zip(names, zip(*dict.fromkeys(map(tuple, calls)))))
    dimensions = Dimensions(len(columns[names[0]]), {name: size_from(each) for name, each in columns.items()})
    if "past" in names:
        total = size_from([past + new for past, new in zip(columns["past"], columns["seq"])])
        dimensions.tied[rng.choice(("past + seq", "total"))] = total
    return dimensions
