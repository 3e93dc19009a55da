"""Exports real architectures, with seeded random weights, as ONNX backend tests.

Each export is a folder OUT_DIR/<name>-<size>-<exporter>[-dynamic]/ holding model.onnx and
test_data_set_N/{input,output}_K.pb. Expected outputs come from PyTorch. A folder is kept only if
ONNX Runtime's CPU provider reproduces them. Nothing is downloaded.
"""

import argparse
import shutil
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import transformers as hf
from torch import Tensor, nn

from harness.compare import peak_error
from harness.folders import save_tensors
from zoo import images, language
from zoo.model import Dims, Model, Positional, Tensors

OPSET = {"torchscript": 17, "dynamo": 20}
TOLERANCE = 1e-3  # largest error allowed, as a fraction of the output's RMS
MIN_RESPONSE = 0.05  # least change in the first output when the inputs change, likewise
RMS_RANGE = (0.1, 10.0)  # of the first output
INLINE_LIMIT = 2**30  # bytes of weights above which they go to model.onnx.data

BOTH = ("tiny", "full")
MODELS: dict[str, tuple[Callable[[str], Model], tuple[str, ...]]] = {
    "bert": (language.bert, BOTH),
    "gpt2": (language.gpt2, BOTH),
    "vit": (images.vit, BOTH),
    "unet": (images.unet, ("tiny", "small", "full")),
    "gfpgan": (images.gfpgan, BOTH),
    "resnet50": (images.resnet50, BOTH),
    "mobilenetv3": (images.mobilenetv3, BOTH),
    "convnext": (images.convnext, BOTH),
    "swin": (images.swin, BOTH),
    "gpt2_kv": (partial(language.gpt2, cache=True), BOTH),
    "llama": (language.llama, BOTH),
    "whisper_encoder": (language.whisper_encoder, BOTH),
    "t5_encoder": (language.t5_encoder, BOTH),
    "clip_text": (language.clip_text, BOTH),
    "vae_decoder": (images.vae_decoder, BOTH),
    "detr": (images.detr, ("tiny",)),
    "lstm_tagger": (language.lstm_tagger, BOTH),
    "esrgan": (images.esrgan, BOTH),
}


def rms(x: Tensor) -> float:
    return x.double().square().mean().sqrt().item()


def randomise(model: Model, run: Positional) -> None:
    """Replace the training initialisation, whose zeros and ones hide bugs and whose outputs fade."""
    for module in model.net.modules():
        if isinstance(module, (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Embedding)):
            module.weight.normal_(std=0.8 * module.weight[0].numel() ** -0.5)
        elif isinstance(module, hf.Conv1D):  # GPT-2's transposed Linear
            module.weight.normal_(std=0.8 * module.weight.shape[0] ** -0.5)
    for parameter in model.net.parameters():
        if parameter.min() == parameter.max():
            parameter.add_(torch.randn_like(parameter), alpha=0.05)
    for name, factor in model.boost.items():
        model.net.get_submodule(name).weight.mul_(factor)

    run.eval()
    if norms := [m for m in model.net.modules() if isinstance(m, nn.BatchNorm2d)]:
        for norm in norms:
            norm.momentum = 1.0
            norm.bias.add_(0.5)  # mostly active units keep a deep random network from being chaotic
            norm.train()
        run(*model.feed(**model.dims[0] | {"batch": 8}).values())
        run.eval()
    if model.head:
        scale = rms(run(*model.feed(**model.dims[0]).values())[0])
        model.net.get_submodule(model.head).weight.div_(scale)


def drop_stack_traces(graph: onnx.GraphProto) -> None:
    for node in graph.node:
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
        for attribute in node.attribute:
            if attribute.HasField("g"):
                drop_stack_traces(attribute.g)


def write_model(model: Model, run: Positional, example: Tensors, exporter: str, dynamic: bool, path: Path) -> None:
    options: dict[str, Any] = {}
    if dynamic:
        axes = {name: {i: axis for i, axis in enumerate(model.axes[name].split()) if axis != "_"} for name in example}
        options = {"dynamic_shapes": (tuple(axes.values()),)} if exporter == "dynamo" else {"dynamic_axes": axes}
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        raw = f"{scratch}/model.onnx"
        torch.onnx.export(
            run,
            tuple(example.values()),
            raw,
            input_names=list(example),
            output_names=list(model.outputs),
            opset_version=OPSET[exporter],
            dynamo=exporter == "dynamo",
            optimize=model.optimize,
            verbose=False,
            **options,
        )
        proto = onnx.load(raw)
    drop_stack_traces(proto.graph)
    large = sum(p.nbytes for p in run.parameters()) > INLINE_LIMIT
    onnx.save(proto, path, save_as_external_data=large, location="model.onnx.data")


def runtime_error(path: Path, sets: list[tuple[Tensors, Tensors]]) -> float:
    """Largest difference between ONNX Runtime and PyTorch, as a fraction of the output's RMS."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    errors = []
    for inputs, outputs in sets:
        results = session.run(list(outputs), {name: value.numpy() for name, value in inputs.items()})
        for got, (name, want) in zip(results, outputs.items()):
            if got.shape != want.shape:
                raise ValueError(f"{name} has shape {got.shape}, expected {tuple(want.shape)}")
            errors.append(peak_error(got, want.numpy()))
    return float(np.max(errors))


@torch.no_grad()
def export(model: Model, exporter: str, dynamic: bool, folder: Path) -> str:
    run = Positional(model, list(model.feed(**model.dims[0])))
    randomise(model, run)

    def data_set(dims: Dims) -> tuple[Tensors, Tensors]:
        inputs = model.feed(**dims)
        return inputs, dict(zip(model.outputs, run(*inputs.values()), strict=True))

    sets = [data_set(model.dims[0]) for _ in range(2)]
    a, b = (outputs[model.outputs[0]] for _, outputs in sets)
    scale, response = rms(a), rms(a - b) / rms(a)
    if not (RMS_RANGE[0] < scale < RMS_RANGE[1] and response > MIN_RESPONSE):
        raise ValueError(f"degenerate output: rms {scale:.2g}, response to inputs {response:.2g}")
    if dynamic:
        sets[1:] = map(data_set, model.dims[1:])

    write_model(model, run, sets[1 if dynamic else 0][0], exporter, dynamic, folder / "model.onnx")
    onnx.checker.check_model(folder / "model.onnx")
    error = runtime_error(folder / "model.onnx", sets)
    if not error < TOLERANCE:
        raise ValueError(f"ONNX Runtime differs from PyTorch by {error:.2g}")
    for n, (inputs, outputs) in enumerate(sets):
        for kind, tensors in (("input", inputs), ("output", outputs)):
            save_tensors(folder / f"test_data_set_{n}", kind, {name: value.numpy() for name, value in tensors.items()})
    megabytes = sum(f.stat().st_size for f in folder.glob("model.onnx*")) / 1e6
    return f"{megabytes:.1f} MB, rms {scale:.2f}, response {response:.2f}, error {error:.1e}"


def reason(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out_dir", type=Path, metavar="OUT_DIR")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(MODELS)}")
    parser.add_argument("--size", choices=["tiny", "small", "full"], default="tiny")
    parser.add_argument("--exporter", choices=list(OPSET), default="torchscript")
    parser.add_argument("--dynamic", action="store_true", help="leave batch, length and image size symbolic")
    args = parser.parse_intermixed_args()
    available = [name for name, (_, sizes) in MODELS.items() if args.size in sizes]
    if unknown := [name for name in args.names if name not in available]:
        parser.error(f"no {args.size} {', '.join(unknown)}; choose from {', '.join(available)}")
    warnings.simplefilter("ignore")
    args.out_dir.mkdir(parents=True, exist_ok=True)

    failed = False
    for name in args.names or available:
        label = f"{name}-{args.size}-{args.exporter}" + "-dynamic" * args.dynamic
        start = time.monotonic()
        torch.manual_seed(0)
        try:
            model = MODELS[name][0](args.size)
            if args.dynamic and not model.axes:
                print(f"skip {label}: no dynamic axes", flush=True)
                continue
            with tempfile.TemporaryDirectory(dir=args.out_dir, prefix=".") as scratch:
                folder = Path(scratch, label)
                folder.mkdir()
                summary = export(model, args.exporter, args.dynamic, folder)
                shutil.rmtree(args.out_dir / label, ignore_errors=True)
                folder.rename(args.out_dir / label)
            print(f"ok   {label}: {summary}, {time.monotonic() - start:.1f} s", flush=True)
        except Exception as error:  # one exporter bug should not cost the other models
            failed = True
            print(f"FAIL {label}: {reason(error)}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
