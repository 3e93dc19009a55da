"""Checks and reads packages whose shapes vary."""

import onemil
from harness.compare import first_difference
from harness.sessions import float32_units
from support import ENGINE, case, cpu_session


def assert_serves(package, model, *feeds, tolerance=None):
    __tracebackhide__ = True
    reference = cpu_session(model)
    units = float32_units(network=True) if package.suffix == ".mlmodel" else None
    converted = onemil.Model(package, compute_units=units, Engine=ENGINE)
    for feed in feeds:
        why = first_difference(list(converted.predict(feed).values()), reference.run(None, feed), tolerance)
        assert not why, f"{[value.shape for value in feed.values()]}: {why}"


def zoo(name, exporter="torchscript"):
    return case(f"zoo/{name}-tiny-{exporter}-dynamic") / "model.onnx"


def array_of(feature):
    return feature.type.multiArrayType


def ranges_of(feature):
    return [(size.lowerBound, size.upperBound) for size in array_of(feature).shapeRange.sizeRanges]


def shapes_of(feature):
    return [list(item.shape) for item in array_of(feature).enumeratedShapes.shapes]
