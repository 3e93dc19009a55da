"""Converts torchvision's detectors, and holds the packages to the CPU provider's detections."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import onemil
from harness.grading import Grade
from harness.sessions import cpu_session
from zoo import store

DETECTORS = ("ssdlite", "faster_rcnn")
SCORE_TOLERANCE, PIXEL_TOLERANCE = 1e-4, 0.01


def same_detections(got: dict[str, Any], want: dict[str, Any]) -> bool:
    """In the same order, except that rounding may swap scores which are nearly equal."""
    if any(got[name].shape != want[name].shape for name in want):
        return False
    alike = (
        (got["labels"][:, None] == want["labels"])
        & (np.abs(got["scores"][:, None] - want["scores"]) < SCORE_TOLERANCE)
        & (np.abs(got["boxes"][:, None] - want["boxes"]) < PIXEL_TOLERANCE).all(axis=2)
    )
    in_order = np.allclose(got["scores"], want["scores"], rtol=0, atol=SCORE_TOLERANCE)
    return bool(in_order and alike.any(axis=0).all() and alike.any(axis=1).all())


def grade(zoo: Path, name: str, options: dict[str, str]) -> Grade:
    model = zoo / f"{name}.onnx"
    if not model.exists():
        zoo.mkdir(parents=True, exist_ok=True)
        store.export(model, name, module="zoo.export_detectors")
    reference, counts = cpu_session(model), []
    names = [output.name for output in reference.get_outputs()]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "detector.mlpackage")
        settings = [f"--option={key}={value}" for key, value in options.items()]
        subprocess.run(["onemil", "convert", str(model), "-o", str(path), "--quiet", *settings], check=True)
        package = onemil.Model(path)
        for number, picture in enumerate(np.load(model.with_suffix(".npy"))):
            want = dict(zip(names, reference.run(None, {"image": picture}), strict=True))
            if not same_detections(package.predict({"image": picture}), want):
                return Grade("wrong", f"other detections in picture {number}")
            counts.append(len(want["scores"]))
    if min(counts) > 0 or max(counts) < 10:
        return Grade("error", f"the pictures have {counts} objects, but one needs none and one many")
    return Grade("whole", f"converted, with the same {counts} detections")
