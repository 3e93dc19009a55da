"""Prints each of onemil's figures beside its peer's, as a ratio of medians taken in turns in this one run."""

import argparse
import os
import platform
from pathlib import Path

import onnxruntime as ort

import onemil
from bench import clients, compression, conversion, inference
from bench.measure import Figure
from bench.setup import MODELS, Setup
from harness.sessions import ENGINE
from zoo import store

ROWS = {
    "convert": ("Conversion", conversion.time_row),
    "copy": ("Conversion against a copy", conversion.copy_row),
    "memory": ("Conversion, peak memory", conversion.memory_row),
    "growth": ("Conversion of a long chain", conversion.growth_row),
    "ops": ("Ops emitted, constants aside", conversion.ops_row),
    "palette": ("Compression: palette4 in processor time, and each format's size", compression.palette_row),
    "session": ("Session creation, warm cache", inference.session_row),
    "call": ("Cost of a call", inference.call_row),
    "latency": ("Latency, fp32", inference.latency_row),
    "clients": (
        "Real workloads, on host unless -O names an engine: processor time of the calls on one thread",
        clients.workloads_row,
    ),
    "shape": ("A new shape, on host unless -O names an engine: processor time on one thread", clients.new_shape_row),
}


def processor() -> str:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return names[0].partition(": ")[2] if names else platform.machine()


def amount(value: float, unit: str) -> str:
    return f"{value:.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def line(figure: Figure) -> str:
    verdict = ""
    if figure.limit is not None:
        verdict = f"{'meets' if figure.ratio <= figure.limit else 'MISSES'} {figure.limit:.3g}"
    ours, theirs = amount(figure.ours, figure.unit), amount(figure.peer, figure.unit)
    return (
        f"  {figure.subject:15}{ours:>11}   {figure.peer_name:20}{theirs:>11}{figure.ratio:9.3f}   {verdict}".rstrip()
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"default: {', '.join(MODELS)}")
    parser.add_argument("--row", action="append", choices=ROWS, help="default: all")
    parser.add_argument("--zoo", type=Path, default=store.ROOT / "build/zoo", help="the folder of exports")
    parser.add_argument("--exporter", choices=store.EXPORTERS, default="torchscript")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--processor-time", action="store_true", help="not wall time; use it with --threads 1")
    parser.add_argument("--rounds", type=int, help="samples of each contestant")
    parser.add_argument("-O", "--option", action="append", default=[], metavar="KEY=VALUE", help="provider option")
    args = parser.parse_args()
    options = dict(option.split("=", 1) for option in args.option)
    setup = Setup(args.zoo, args.models, args.exporter, args.threads, args.rounds, options, args.processor_time)

    engine = options.get("Engine", ENGINE)
    print(f"onemil {onemil.__version__}, ONNX Runtime {ort.__version__}, {args.exporter} exports")
    print(f"{processor()}, {args.threads} threads, load average {os.getloadavg()[0]:.1f}")
    print(f"Engine={engine}" + ("" if engine == "coreml" else ": times of onemil's executor, not of Core ML"))
    print(f"\n  {'':15}{'onemil':>11}   {'peer':31}{'ratio':>9}   target")
    for row in args.row or ROWS:
        title, figures = ROWS[row]
        print(title, flush=True)
        for figure in figures(setup):
            print(line(figure), flush=True)


if __name__ == "__main__":
    main()
