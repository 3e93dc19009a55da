"""Writes out ONNX's node tests, of which the onnx package has only the generators."""

import warnings
from pathlib import Path

import numpy as np
import onnx

from harness.folders import save_tensors


def write(folder: Path) -> None:
    """A case folder for each test whose inputs and outputs are all tensors."""
    from onnx.backend.test.case.node import collect_testcases  # Slow to import.

    np.random.seed(0)  # The generators draw from NumPy's global state.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    for case in cases:
        assert case.model and case.data_sets
        inputs, outputs = case.data_sets[0]
        if all(isinstance(value, np.ndarray | np.generic) for value in [*inputs, *outputs]):
            graph, data_set = case.model.graph, folder / case.name / "test_data_set_0"
            for kind, declared, values in ("input", graph.input, inputs), ("output", graph.output, outputs):
                save_tensors(data_set, kind, {d.name: np.asarray(v) for d, v in zip(declared, values, strict=True)})
            onnx.save(case.model, data_set.parent / "model.onnx")
