"""Opens ONNX Runtime sessions, on the plugin or on the CPU provider, and asks ONNX Runtime where the nodes went."""

import os
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import onnx
import onnxruntime as ort

import onemil

ENGINE = os.environ.get("ONEMIL_TEST_ENGINE") or "simulator"

Model = onnx.ModelProto | Path | str | bytes


def _source(model: Model) -> str | bytes:
    if isinstance(model, onnx.ModelProto):
        return model.SerializeToString()
    return model if isinstance(model, bytes) else str(model)


def quiet_settings() -> ort.SessionOptions:
    """Session options that log nothing and start no threads, which cost more than a small model does."""
    settings = ort.SessionOptions()
    settings.log_severity_level = 4
    settings.intra_op_num_threads = 1
    return settings


def float32_units(network: bool) -> str:
    """The most compute units that keep float32. Off the CPU, Core ML computes a NeuralNetwork in float16."""
    return "CPUOnly" if network else "ALL"


def cpu_session(model: Model, settings: ort.SessionOptions | None = None) -> ort.InferenceSession:
    """The reference."""
    providers = ["CPUExecutionProvider"]
    return ort.InferenceSession(_source(model), settings or quiet_settings(), providers, enable_fallback=0)


def plugin_session(
    model: Model, options: dict[str, Any], settings: ort.SessionOptions | None = None
) -> ort.InferenceSession:
    """A session whose answers have come through the emitted file, unless `options` say otherwise.

    An option whose value is None is left to the provider's default.
    """
    settings = settings or quiet_settings()
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options = {"Engine": ENGINE, "Strict": "1", "Threads": "0"} | options  # All cores, whatever the settings say.
    if options["Engine"] == "coreml" and options.get("ModelFormat") == "NeuralNetwork":
        options.setdefault("MLComputeUnits", float32_units(network=True))
    return onemil.InferenceSession(_source(model), settings, **{k: v for k, v in options.items() if v is not None})


class Placement(NamedTuple):
    session: ort.InferenceSession
    partitions: int
    on_cpu: Counter[str]  # by operator type; ONNX Runtime's record omits float16 nodes
    whole: bool

    def __str__(self) -> str:
        return f"{self.partitions} partitions; on the CPU: {dict(self.on_cpu)}"


def place(model: Model, options: dict[str, Any], optimise: bool | ort.GraphOptimizationLevel = True) -> Placement:
    """Opens a session on the plugin and tells how the model was divided, by ONNX Runtime's account and not ours.

    Without `optimise`, ONNX Runtime hands over the graph as it is in the file. It may also be a level.
    """

    def open_with(cpu: bool) -> ort.InferenceSession:
        settings = quiet_settings()
        settings.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(not cpu)))
        if isinstance(optimise, ort.GraphOptimizationLevel):
            settings.graph_optimization_level = optimise
        elif not optimise:
            settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        return plugin_session(model, options, settings)

    try:  # The record is incomplete, so only forbidding the CPU shows that it is not used.
        session, used_cpu = open_with(cpu=False), False
    except Exception as error:
        if "fallback to CPU EP has been explicitly disabled" not in str(error):
            raise
        session, used_cpu = open_with(cpu=True), True
    groups = session.get_provider_graph_assignment_info()
    others = [group for group in groups if group.ep_name != onemil.get_ep_name()]
    partitions = len(groups) - len(others)
    on_cpu = Counter(node.op_type for group in others for node in group.get_nodes())
    return Placement(session, partitions, on_cpu, not used_cpu and partitions <= 1)
