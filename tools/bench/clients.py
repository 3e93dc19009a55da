"""The rows that run bench.workloads on the host engine, beside the CPU provider, each in a process of its own."""

import json
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.conversion import MB
from bench.measure import Figure, output_of
from bench.setup import Setup
from bench.workloads import WORKLOADS
from zoo import store

FOLDER = store.ROOT / "build/clients"
PYTHON = FOLDER / "bin/python"
REQUIREMENTS = store.ROOT / "requirements/clients.txt"
# Without their dependencies, which would bring PyTorch or TensorFlow.
PACKAGES = (
    "ddddocr==1.6.1",
    "fastembed==0.10.0",
    "faster-whisper==1.2.1",
    "onnxruntime-genai==0.18.0",
    "openwakeword==0.4.0",
    "piper-tts==1.8.0",
    "rapidocr-onnxruntime==1.4.4",
    "silero-vad==6.3",
)
PEER = "CPU provider"
LIMITS = {"piper_arabic": 0.8, "whisper_vad": 0.8}
# For speed, the CPU provider rounds this model's activations to 8 bits, which changes some of its answers. It is timed
# so, but our answers must equal those that it gives with the same weights and no rounding.
REFERENCES = {"smollm2_int4": "smollm2_unrounded"}


def install() -> None:
    stamp, wanted = FOLDER / "installed.txt", REQUIREMENTS.read_text() + repr(PACKAGES)
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing the clients and their models in {FOLDER}", file=sys.stderr)
    pip: list[str | Path] = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    output_of(sys.executable, "-m", "venv", FOLDER)
    output_of(*pip, "-r", REQUIREMENTS)
    output_of(*pip, "--no-deps", *PACKAGES)
    output_of(PYTHON, "-m", "bench.workloads", FOLDER)
    (builder,) = FOLDER.glob("lib/*/site-packages/onnxruntime_genai/models/builder.py")
    source: list[str | Path] = ["-i", FOLDER / "smollm2-torch", "-c", FOLDER / "smollm2-cache"]
    for name, extra in (("smollm2", []), ("smollm2_unrounded", ["--extra_options", "accuracy_level=1"])):
        output_of(store.torch_python(), builder, *source, "-o", FOLDER / name, "-p", "int4", "-e", "cpu", *extra)
    stamp.write_text(wanted)


def run(name: str, options: dict[str, str] | None) -> dict[str, Any]:
    return json.loads(output_of(PYTHON, "-m", "bench.workloads", FOLDER, name, json.dumps(options)).splitlines()[-1])


def workloads_row(setup: Setup) -> Iterator[Figure]:
    names = [name for name in WORKLOADS if name in setup.chosen or not setup.chosen]
    times = []
    for name in names:
        install()
        contestants = ({"Engine": "host"} | setup.options, None)
        rounds = [[run(name, options) for options in contestants] for _ in range(setup.rounds or 3)]
        reference = run(REFERENCES[name], None) if name in REFERENCES else rounds[0][1]
        if any(ours["answers"] != reference["answers"] for ours, _ in rounds):
            raise SystemExit(f"{name} gives other answers than on the CPU provider, so its time means nothing")
        seconds, peaks = (
            [statistics.median(each[key] for each in side) for side in zip(*rounds)]
            for key in ("seconds", "peak_bytes")
        )
        times.append(Figure(name, seconds[0], PEER, seconds[1], "s", LIMITS.get(name, 1)))
        yield times[-1]
        yield Figure("  peak memory", peaks[0] / MB, PEER, peaks[1] / MB, "MB", 1.2)
    if len(times) > 1:
        ours_mean = statistics.geometric_mean(figure.ours for figure in times)
        yield Figure("geometric mean", ours_mean, PEER, statistics.geometric_mean(f.peer for f in times), "s", 0.75)


def new_shape_row(setup: Setup) -> Iterator[Figure]:
    install()
    first, second = run("new_shapes", {"Engine": "host"} | setup.options)["answers"]
    seen, more = 1e3 * statistics.median(second), 1e3 * statistics.median(a - b for a, b in zip(first, second))
    yield Figure("minilm", seen + more, "a shape seen before", seen, "ms", (seen + 1) / seen)
