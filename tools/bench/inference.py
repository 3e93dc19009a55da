"""The rows that measure the plugin against the CPU provider: start-up, the cost of a call, and latency."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime as ort

from bench.measure import Figure, medians, seconds
from bench.setup import Setup
from harness.compare import first_difference
from harness.folders import data_sets, load_feed
from harness.sessions import Model, cpu_session, plugin_session, quiet_settings

PEER = "CPU provider"
LATENCY_LIMITS = {"gfpgan": 0.8}
LATENCY_LIMIT = 1.0
CALLS = 2000
SETTLE = 0.2  # seconds; idle threads spin for a while, and would take cores from the next contestant

Opener = Callable[[], ort.InferenceSession]


@contextmanager
def openers(model: Model, setup: Setup) -> Iterator[tuple[Opener, Opener]]:
    """Ways to open the model on onemil, whole and with one cache, and on the CPU provider at full optimisation."""

    def settings(forbid_cpu: bool) -> ort.SessionOptions:
        result = quiet_settings()
        result.intra_op_num_threads = setup.threads
        result.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(forbid_cpu)))
        return result

    with tempfile.TemporaryDirectory() as cache:
        options = {"ModelCacheDirectory": cache} | setup.options
        yield lambda: plugin_session(model, options, settings(True)), lambda: cpu_session(model, settings(False))


def require_same_answers(name: str, sessions: list[ort.InferenceSession], feed: dict[str, np.ndarray]) -> None:
    got, want = (session.run(None, feed) for session in sessions)
    if why := first_difference(got, want):
        raise SystemExit(f"{name} is wrong, so its time means nothing: {why}")


def session_row(setup: Setup) -> Iterator[Figure]:
    for name, model in setup.models():
        with openers(model, setup) as both:
            for warm_up in both:
                warm_up()
            ours, theirs = medians([partial(seconds, opener, setup.clock) for opener in both], setup.rounds or 5)
        yield Figure(name, 1e3 * ours, PEER, 1e3 * theirs, "ms", 1.25)


def call_row(setup: Setup) -> Iterator[Figure]:
    text = '<ir_version: 8, opset_import: ["": 17]> one (float[1,4] x) => (float[1,4] y) { y = Relu(x) }'
    feed = {"x": np.array([[-1, 0, 1, 2]], np.float32)}

    def microseconds_per_call(session: ort.InferenceSession) -> float:
        start = setup.clock()
        for _ in range(CALLS):
            session.run(None, feed)
        return 1e6 * (setup.clock() - start) / CALLS

    with openers(onnx.parser.parse_model(text), setup) as both:
        sessions = [opener() for opener in both]
        require_same_answers("Relu", sessions, feed)
        ours, theirs = medians([partial(microseconds_per_call, session) for session in sessions], setup.rounds or 21)
    yield Figure("one node", ours, PEER, theirs, "us", (theirs + 10) / theirs)


def latency(name: str, model: Path, setup: Setup) -> Figure:
    def milliseconds(session: ort.InferenceSession) -> float:
        time.sleep(SETTLE)
        return 1e3 * seconds(partial(session.run, None, feed), setup.clock)

    with openers(model, setup) as both:
        sessions = [opener() for opener in both]
        feed = load_feed(sessions[0], data_sets(model.parent)[0])
        require_same_answers(name, sessions, feed)
        ours, theirs = medians([partial(milliseconds, session) for session in sessions], setup.rounds or 9)
    return Figure(name, ours, PEER, theirs, "ms", LATENCY_LIMITS.get(name, LATENCY_LIMIT))


def latency_row(setup: Setup) -> Iterator[Figure]:
    figures = []
    for name, model in setup.models():
        figures.append(latency(name, model, setup))
        yield figures[-1]
    if len(figures) > 1:
        ours = statistics.geometric_mean(figure.ours for figure in figures)
        theirs = statistics.geometric_mean(figure.peer for figure in figures)
        yield Figure("geometric mean", ours, PEER, theirs, "ms", 1.0)
