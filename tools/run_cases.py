"""Runs case folders through the plugin in stock ONNX Runtime, and grades each.

    run_cases.py --set core -O ModelFormat=NeuralNetwork
    run_cases.py --set zoo -k 'bert|gpt2' --check-packages
    run_cases.py --onnx-suite node --min-whole 1400

whole   one partition, no node on the CPU (as ONNX Runtime itself reports), right answers
split   right answers, but not whole; acceptable where the case's expect.json says "whole": false
wrong, error, crash   never acceptable

The provider gets Engine=simulator and Strict=1, so an answer has come through the emitted file. The exit status
is 0 if every case is acceptable or, with --min-whole, if that many are whole and none is wrong, an error or a crash.
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import onnx
import onnxruntime as ort

from harness import fixtures
from harness.grading import Grade, grade, qualifies
from harness.worker import Job, JobFailed, Worker, WorkerDied


class Settings(NamedTuple):
    options: dict[str, str]
    tolerance: float | None = None
    check_packages: bool = False
    onnx_suite: bool = False
    timeout: float = 600


def onnx_suite(name: str) -> list[Path]:
    stored = Path(onnx.__file__).parent / "backend/test/data" / name
    return cases_in(fixtures.node_suite() if name == "node" else stored)


def cases_in(folder: Path) -> list[Path]:
    return [model.parent for model in [*folder.glob("model.onnx"), *sorted(folder.glob("*/model.onnx"))]]


def grade_one(settings: Settings, case: Path) -> Grade:
    ort.set_default_logger_severity(4)
    if settings.onnx_suite and not qualifies(case):
        return Grade("skipped")
    return grade(case, settings.options, settings.tolerance, settings.check_packages, settings.onnx_suite)


def guarded(worker: Worker[Job, Grade], job: Job) -> Grade:
    try:
        return worker(job)
    except JobFailed as error:
        return Grade("error", " ".join(str(error).split())[:400])
    except WorkerDied as death:
        return Grade("crash", str(death))


def grade_all(cases: Iterable[Path], settings: Settings) -> Iterator[tuple[Path, Grade]]:
    if settings.check_packages:
        import check_package  # noqa: F401  (slow to import, so not left to each new worker)
    with Worker(partial(grade_one, settings), settings.timeout) as worker:
        for case in cases:
            yield case, guarded(worker, case)


def parse_arguments() -> tuple[argparse.Namespace, list[Path]]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path, help="cases, or folders of cases")
    parser.add_argument("--set", action="append", default=[], choices=fixtures.SETS, help="the project's own cases")
    parser.add_argument("--onnx-suite", metavar="NAME", help="a suite of the installed onnx package, such as node")
    parser.add_argument("-k", dest="filter", default="", metavar="REGEX", help="only cases whose names match")
    parser.add_argument("-O", "--option", action="append", default=[], metavar="KEY=VALUE", help="provider option")
    parser.add_argument("-v", "--verbose", action="store_true", help="also list the whole cases")
    parser.add_argument("--check-packages", action="store_true", help="also put each package through coremltools")
    parser.add_argument("--tolerance", type=float)
    parser.add_argument("--min-whole", type=int)
    parser.add_argument("--timeout", type=float, default=600, help="seconds for one case")
    args = parser.parse_args()
    if wrong := [option for option in args.option if "=" not in option]:
        parser.error(f"-O takes KEY=VALUE, not {wrong[0]}")
    wanted = re.compile(args.filter).search
    cases = [case for folder in args.folders for case in cases_in(folder)]
    cases += onnx_suite(args.onnx_suite) if args.onnx_suite else []
    cases += [fixtures.case(name) for kind in args.set for name in fixtures.names(kind) if wanted(name)]
    cases = [case for case in cases if wanted(case.name)]
    if not cases:
        parser.error("no case found")
    return args, cases


def main() -> int:
    args, cases = parse_arguments()
    options = dict(option.split("=", 1) for option in args.option)
    settings = Settings(options, args.tolerance, args.check_packages, bool(args.onnx_suite), args.timeout)
    counts: Counter[str] = Counter()
    unwanted_splits = 0
    for case, result in grade_all(cases, settings):
        counts[result.verdict] += 1
        unwanted_splits += result.verdict == "split" and not result.acceptable_for(case)
        if result.detail or (args.verbose and result.verdict == "whole"):
            print(f"{result.verdict:5} {case.name}: {result.detail}".rstrip(": "), flush=True)
    total = len(cases) - counts["skipped"]
    rest = ", ".join(f"{counts[verdict]} {verdict}" for verdict in ("split", "wrong", "error", "crash"))
    print(f"{counts['whole']} whole of {total}; {rest}")
    enough = not unwanted_splits if args.min_whole is None else counts["whole"] >= args.min_whole
    return int(not enough or counts["whole"] + counts["split"] < total)


if __name__ == "__main__":
    sys.exit(main())
