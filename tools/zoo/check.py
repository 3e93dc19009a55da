"""Checks that full-size models are whole and right in ONNX Runtime.

Exports are held to PyTorch's answers, and pretrained models to the CPU provider's. Detectors are converted.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from harness.compare import TOLERANCE, first_difference, relative_error
from harness.grading import Grade
from harness.sessions import Model, cpu_session, place, quiet_settings
from harness.worker import Worker
from run_cases import Settings, grade_all, guarded
from zoo import detectors, pretrained, store
from zoo.stages import staged

EXPORTS = {
    **dict.fromkeys(("bert", "gpt2", "vit", "resnet50", "gfpgan"), store.EXPORTERS),
    "unet": ("torchscript",),
}
TIMEOUT = 3600


def reference_for(model: Model) -> ort.InferenceSession:
    """The model as it is written. ONNX Runtime's fusions add their own rounding, and fail on float16 MiniLM."""
    settings = quiet_settings()
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return cpu_session(model, settings)


def grade_pretrained(options: dict[str, str], entry: pretrained.Pretrained) -> Grade:
    errors = {}
    with tempfile.TemporaryDirectory() as cache:
        options = {"ModelCacheDirectory": cache} | options
        placed = place(entry.model, options)
        runs = {"end to end": (placed.session, reference_for(entry.model), entry.feeds)}
        if stages := staged(entry.model, entry.feeds, entry.cuts):
            model, feeds = stages
            runs["by stages"] = place(model, options).session, reference_for(model), feeds
        for method, (session, reference, feeds) in runs.items():
            pairs = [pair for f in feeds for pair in zip(session.run(None, f), reference.run(None, f), strict=True)]
            errors[method] = float(np.max([relative_error(*pair) for pair in pairs]))
    detail = ", ".join(f"{error:.1e} {method}" for method, error in errors.items())
    # The last method decides. The CPU provider computes a float16 model in float32, so only the RMS can be held.
    if any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in onnx.load(entry.model).graph.initializer):
        why = "" if errors[method] < TOLERANCE["float16"] else "beyond the tolerance of float16"
    else:
        why = first_difference([got for got, _ in pairs], [want for _, want in pairs])
    if why:
        return Grade("wrong", f"{detail}; {why}")
    return Grade("whole", detail) if placed.whole else Grade("split", f"{detail}; {placed}")


def results(zoo: Path, model: str, options: dict[str, str]) -> Iterator[tuple[str, Grade, bool]]:
    """For each file of `model`: its name, its grade, and whether that is acceptable."""
    if model in detectors.DETECTORS:
        grade = detectors.grade(zoo, model, options)
        yield model, grade, grade.verdict == "whole"
        return
    if model in EXPORTS:
        cases = store.full_size(zoo, ((model, exporter) for exporter in EXPORTS[model]))
        for case, grade in grade_all(cases, Settings(options, timeout=TIMEOUT)):
            yield case.name, grade, grade.acceptable_for(case)
        return
    with Worker(partial(grade_pretrained, options), TIMEOUT) as worker:
        for entry in pretrained.MODELS[model]():
            grade = guarded(worker, entry)
            yield entry.name, grade, grade.verdict == "whole" or (grade.verdict == "split" and entry.may_split)


def main() -> int:
    known = [*pretrained.MODELS, *EXPORTS, *detectors.DETECTORS]
    parser = argparse.ArgumentParser(prog="zoo.check", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--zoo", type=Path, default=store.ROOT / "build/zoo", help="the folder of exports")
    parser.add_argument("-O", "--option", action="append", default=[], metavar="KEY=VALUE", help="provider option")
    args = parser.parse_args()
    if unknown := set(args.models) - set(known):
        parser.error(f"no model {', '.join(unknown)}; choose from {', '.join(known)}")
    ort.set_default_logger_severity(4)
    outcomes = []
    for model in args.models or known:
        for name, grade, acceptable in results(args.zoo, model, dict(o.split("=", 1) for o in args.option)):
            print(f"{grade.verdict:7} {name}: {grade.detail}".rstrip(": "), flush=True)
            if grade.verdict != "skipped":
                outcomes.append(acceptable)
    print(f"{sum(outcomes)} passed, {outcomes.count(False)} failed")
    return int(not outcomes or not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
