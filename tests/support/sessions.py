"""Runs a model on the plugin and holds it to the CPU provider's answers."""

import shutil
import tempfile
import weakref
from pathlib import Path

import numpy as np
import pytest

from harness.compare import difference, first_difference
from harness.grading import check_packages_below
from harness.sessions import cpu_session, place, plugin_session

TARGETS = ["ios16", "ios17", "ios18"]
FORMATS = ["MLProgram", "NeuralNetwork"]
# Provider options for each kind of file that can be emitted, for pytest.mark.parametrize.
CONFIGURATIONS = [
    *(pytest.param({"Target": target, "FuseAttention": "1"}, id=target) for target in TARGETS),
    pytest.param({"ModelFormat": "NeuralNetwork"}, id="NeuralNetwork"),
]


def open_session(model, settings=None, **options):
    """A session on the plugin, by default with the engine under test, Strict=1 and an empty cache of its own."""
    cache = tempfile.mkdtemp(prefix="onemil-")
    try:
        session = plugin_session(model, {"ModelCacheDirectory": cache} | options, settings)
    except BaseException:
        shutil.rmtree(cache)
        raise
    weakref.finalize(session, shutil.rmtree, cache, ignore_errors=True)
    return session


def assert_close(got, want, tolerance=None):
    __tracebackhide__ = True
    why = difference(np.asarray(got), np.asarray(want), tolerance)
    assert not why, why


def assert_right(model, *feeds, want=None, tolerance=None, check_packages=False, optimise=False, **options):
    """Asserts that the plugin gives the CPU provider's answers for each feed, and returns the model's Placement.

    `want` gives the outputs instead, where the CPU provider cannot. `options` are provider options. With `optimise`,
    ONNX Runtime rewrites the graph first, as it does for users, and may remove the very node under test.
    """
    __tracebackhide__ = True
    assert feeds, "give at least one feed"
    reference = cpu_session(model) if want is None else None
    with tempfile.TemporaryDirectory(prefix="onemil-", ignore_cleanup_errors=True) as cache:  # a load may be under way
        options = {"ModelCacheDirectory": cache} | options
        placed = place(model, options, optimise)
        for n, feed in enumerate(feeds):
            expected = reference.run(None, feed) if reference else want
            why = first_difference(placed.session.run(None, feed), expected, tolerance)
            assert not why, f"feed {n}, {why}"
        if check_packages:
            assert check_packages_below(Path(options["ModelCacheDirectory"])), "no package was emitted"
    return placed


def assert_whole(model, *feeds, **options):
    """As `assert_right`, and the model is one partition with no node on the CPU."""
    __tracebackhide__ = True
    placed = assert_right(model, *feeds, **options)
    assert placed.whole and placed.partitions == 1, f"not whole: {placed}"
