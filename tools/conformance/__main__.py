"""Harvests Apple's tests from the installed coremltools, runs them on the simulator, and checks the result.

It fails if a case is wrong, if fewer than 90% of the ML Program cases pass, or if the counts for each op differ from
tests/apple_coverage.txt. A suite is harvested once; delete its folder to do that again. Last comes torch_zoo.py.
"""

import argparse
import functools
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from conformance.cases import Result, run_case
from zoo.store import torch_python

TOOLS = Path(__file__).resolve().parent.parent
COVERAGE = TOOLS.parent / "tests/apple_coverage.txt"
LEAST_PASSED = 0.9
ENVIRONMENT = {"PYTHONPATH": str(TOOLS), "PYTHONNOUSERSITE": "1", "TQDM_DISABLE": "1"}
APPLE_PACKAGES = [f"{name}=={version(name)}" for name in ("coremltools", "pillow", "pytest", "scipy")]

# The op tests leave these ops untested or nearly so, and the tests of the PyTorch converter do not.
TORCH_CLASSES = """
    ScriptedModels Pad Conv ConvTranspose Upsample AvgPool MaxPool AdaptiveAvgPool AdaptiveMaxPool LayerNorm GroupNorm
    InstanceNorm MaximumMinimum AMaxAMin Reduction Sum Activation ElementWiseUnary LogicalAnd LogicalOr LogicalXor
    LogicalNot Where Scatter IndexPut CumSum ArgSort Topk Repeat Slice GridSample Remainder Nms
"""


@dataclass
class Suite:
    module: str
    options: list[str]
    backend: str = "mlprogram"


def torch_suite(classes: str, backend: str) -> Suite:
    chosen = " or ".join(f"Test{name}" for name in classes.split())
    module = "coremltools.converters.mil.frontend.torch.test.test_torch_ops"
    return Suite(module, ["--harvest-samples=2", "-k", chosen], backend)


SUITES = {
    # Each test for the GPU repeats the one for the CPU.
    "layers": Suite(
        "coremltools.test.neural_network.test_numpy_nn_layers", ["-m", "not slow", "-k", "not _gpu"], "neuralnetwork"
    ),
    # Some layer tests need TensorFlow or a live model. These two reach those layers through the converter.
    "network-ops": Suite("coremltools.converters.mil.mil.ops.tests.iOS14", ["--harvest-limit=12"], "neuralnetwork"),
    "network-torch": torch_suite("Pad CumSum ConvTranspose AvgPool MaxPool InstanceNorm", "neuralnetwork"),
    "ops": Suite("coremltools.converters.mil.mil.ops.tests", ["--harvest-limit=12", "-k", "not test_states"]),
    # Apple expects some of these to fail on Core ML itself, for faults that the simulator need not share.
    "states": Suite("coremltools.converters.mil.mil.ops.tests.iOS18.test_states", ["--runxfail"]),
    "torch-states": Suite("coremltools.converters.mil.frontend.torch.test.test_torch_stateful_model", ["--runxfail"]),
    "torch": torch_suite(TORCH_CLASSES, "mlprogram"),
}


@functools.cache
def apple_python() -> Path:
    """A Python with PyTorch and what Apple's tests need. One that the user named is left as it is."""
    python = torch_python()
    if "ONEMIL_TORCH_PYTHON" not in os.environ:
        subprocess.run([python, "-m", "ensurepip"], stdout=subprocess.DEVNULL, check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *APPLE_PACKAGES], check=True)
    return python


def harvest(suite: Suite, folder: Path) -> None:
    """Tests that expect Core ML to raise an error fail here, so pytest's status 1 is no fault."""
    switches = {"INCLUDE_MIL_FP32_UNIT_TESTS": "1", "TORCH_FRONTENDS": "TORCHSCRIPT"}
    switches["PYMIL_TEST_TARGETS"] = suite.backend
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        cases = Path(scratch, "cases")
        environment = os.environ | switches | ENVIRONMENT | {"TMPDIR": scratch}
        command = [str(apple_python()), "-m", "pytest", "-p", "conformance.harvest", "-p", "no:cacheprovider", "-q"]
        command += ["--tb=no", "-rN", "-Wignore", f"--harvest-dir={cases}", *suite.options, "--pyargs", suite.module]
        if subprocess.run(command, cwd=scratch, env=environment).returncode > 1 or not cases.exists():
            sys.exit(f"harvesting {suite.module} failed")
        cases.rename(folder)


def coverage_table(results: list[Result]) -> str:
    """For each op, the cases that hold it. A refused case counts only against the op that its message names."""
    rows: dict[tuple[str, str], Counter[str]] = {}
    for result in results:
        for op in result.ops:
            row = rows.setdefault((result.format, op), Counter())
            row["passed"] += result.verdict == "passed"
            row["precise"] += result.verdict == "passed" and result.precise
            row["failed"] += result.verdict == "wrong" or f"'{op}'" in result.reason
    lines = [
        "# Apple's test cases that hold each op. `make conformance UPDATE=1` writes this file.",
        "# format op passed passed-in-fp32 refused-or-wrong",
    ]
    lines += [f"{kind} {op} {n['passed']} {n['precise']} {n['failed']}" for (kind, op), n in sorted(rows.items())]
    return "\n".join(lines) + "\n"


def report(name: str, results: list[Result]) -> bool:
    verdicts = Counter(result.verdict for result in results)
    functions = len({result.folder.parent for result in results})
    precise = sum(result.precise for result in results)
    print(f"{name}: {len(results)} cases ({precise} in fp32) from {functions} test functions: {dict(verdicts)}")
    causes = Counter(result.reason.rpartition("': ")[2] for result in results if result.verdict == "refused")
    for cause, count in causes.most_common():
        print(f"  refused {count}: {cause}")
    for result in results:
        if result.verdict == "wrong":
            print(f"  WRONG {result.folder}: {result.reason}")
    programs = [result.verdict == "passed" for result in results if result.format == "MLProgram"]
    return bool(results) and not verdicts["wrong"] and sum(programs) >= LEAST_PASSED * len(programs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds the harvested cases")
    parser.add_argument("-k", metavar="REGEX", help="run only the cases whose path matches, and ignore the counts")
    parser.add_argument("--update", action="store_true", help="rewrite the counts")
    args = parser.parse_args()

    good, everything = True, []
    for name, suite in SUITES.items():
        folder = args.folder.resolve() / name
        if not folder.exists():
            harvest(suite, folder)
        cases = [index.parent for index in sorted(folder.glob("*/*/*/case.json"))]
        results = [run_case(case) for case in cases if re.search(args.k or "", str(case))]
        if results or not args.k:
            good &= report(name, results)
        everything += results
    if args.update and not args.k:
        COVERAGE.write_text(coverage_table(everything))
    if not args.k and COVERAGE.read_text() != coverage_table(everything):
        print(f"the counts differ from {COVERAGE}; if that is intended, run `make conformance UPDATE=1`")
        good = False
    if not args.k:
        command = [str(apple_python()), "-m", "conformance.torch_zoo", str(args.folder / "zoo")]
        good &= subprocess.run(command, env=os.environ | ENVIRONMENT).returncode == 0
    return int(not (good and everything))


if __name__ == "__main__":
    sys.exit(main())
