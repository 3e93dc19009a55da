"""Holds onemil to the CPU provider's answers on random graphs.

    python -m differential --count 5000               through the plugin, in both formats and on the host engine
    python -m differential --symbolic --count 5000    converted once for ranges of sizes, and run at many
    python -m differential --capacity --count 5000    converted with capacities, and run with NaN for padding
    python -m differential --show 1234 --shrink --save case

A seed always gives the same graph. The exit status is 0 if nothing differs, fails or splits without cause. A refusal
is counted by its reason, and is no failure.
"""

import argparse
import shlex
import sys
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import onnx
import onnxruntime as ort

from differential import capacity, converted
from differential.graph import Graph
from differential.run import MODES, Outcome, check, configurations, example
from differential.shrink import shrink
from differential.verdict import Options, Verdict
from harness.worker import JobFailed, Worker, WorkerDied


def spell(options: Options) -> str:
    return " ".join(f"-O {shlex.quote(f'{key}={value}')}" for key, value in options.items())


def print_graph(graph: Graph) -> None:
    print(onnx.printer.to_text(graph.model))
    for call in graph.calls[:2]:
        small = {name: value.tolist() for name, value in graph.feed(call).items() if value.size <= 16}
        print(f"{graph.describe_call(call)}: {small}")


def show(args: argparse.Namespace, only: Options) -> int:
    graph, judge = example(args.show, args.mode), MODES[args.mode].judge
    found = [(options, judge(graph, options)) for options in configurations(graph, args.show, args.mode, only)]
    options, worst = min(found, key=lambda pair: ("failed", "refused", "excused", "right").index(pair[1].kind))
    if args.shrink and worst.kind != "right":

        def likeness(verdict: Verdict) -> object:
            return verdict.kind, " differ, " in verdict.why or converted.reason(verdict.why)

        graph = shrink(graph, lambda candidate: likeness(judge(candidate, options)) == likeness(worst))
        found = [(options, judge(graph, options))]
    print_graph(graph)
    for tried, verdict in found:
        print(f"{spell(tried)}: {verdict.kind}" + (f": {verdict.why}" if verdict.why else ""))
    if args.save:
        graph.save(args.save)
        if args.mode != "plugin" and "Dims" not in options:
            paths = [str(args.save / "model.onnx"), "-o", str(args.save / "model.mlpackage")]
            sizes = capacity.capacity_flags if args.mode == "capacity" else converted.size_flags
            print(shlex.join(["onemil", "convert", *paths, *converted.flags(graph, options, sizes)]))
    return int(worst.kind == "failed")


def run(seeds: range, mode: str, only: Options) -> int:
    nodes, graphs = 0, Counter[str]()
    reasons: dict[str, list[int]] = defaultdict(list)
    with Worker(partial(check, mode=mode, only=only), timeout=120) as worker:
        for seed in seeds:
            try:
                outcome = worker(seed)
            except (JobFailed, WorkerDied) as error:
                outcome = Outcome(0, [({}, Verdict("failed", f"{type(error).__name__}: {error}"))])
            for options, verdict in outcome.verdicts:
                if verdict.kind == "failed":
                    print(f"seed {seed} {spell(options)}: {verdict.why}", flush=True)
            for kind, why in {verdict for _, verdict in outcome.verdicts if verdict.kind in ("refused", "excused")}:
                reasons[f"{kind}: {converted.reason(why) if kind == 'refused' else why}"].append(seed)
            kinds = {verdict.kind for _, verdict in outcome.verdicts}
            graphs[next(kind for kind in ("failed", "refused", "excused", "right") if kind in kinds)] += 1
            nodes += outcome.nodes
    for why, found in sorted(reasons.items(), key=lambda item: -len(item[1])):
        print(f"{len(found):6} {why} (seeds {', '.join(map(str, found[:3]))})")
    counts = ", ".join(f"{graphs[kind]} {kind}" for kind in ("right", "refused", "excused", "failed"))
    print(f"{len(seeds)} graphs of {nodes} nodes: {counts}")
    return int(graphs["failed"] > 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.set_defaults(mode="plugin")
    parser.add_argument("--symbolic", dest="mode", action="store_const", const="symbolic", help="convert with ranges")
    parser.add_argument("--capacity", dest="mode", action="store_const", const="capacity", help="or with capacities")
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("-O", "--option", action="append", default=[], metavar="KEY=VALUE", help="only these options")
    parser.add_argument("--show", type=int, metavar="SEED", help="print one graph and run it")
    parser.add_argument("--shrink", action="store_true", help="with --show, cut it down to what fails or is refused")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="with --show, write it with its inputs and outputs")
    args = parser.parse_args()
    if wrong := [option for option in args.option if "=" not in option]:
        parser.error(f"-O takes KEY=VALUE, not {wrong[0]}")
    only = dict(option.split("=", 1) for option in args.option)
    ort.set_default_logger_severity(4)
    if args.show is not None:
        return show(args, only)
    return run(range(args.first, args.first + args.count), args.mode, only)


if __name__ == "__main__":
    sys.exit(main())
