"""Gives a folder of exports, making those that it lacks.

Exporting takes PyTorch, whose usual wheels bring gigabytes of CUDA with them. So the CPU build is installed from
conda-forge, with py-rattler, into an environment of its own.
"""

import asyncio
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXPORTERS = ("torchscript", "dynamo")
PACKAGES = (
    "python 3.11.*",
    "pytorch-cpu ==2.10.0",
    "torchvision ==0.26.0",
    "transformers ==5.17.0",
    "diffusers ==0.35.2",
    "timm ==1.0.27",
    "onnx ==1.21.0",
    "onnx-ir ==0.1.12",
    "onnxscript ==0.5.6",
    "onnxruntime ==1.26.0 *cpu*",
)


async def _install(prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], PACKAGES, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=sys.stderr.isatty())


def torch_python() -> Path:
    """A Python with PyTorch: ONEMIL_TORCH_PYTHON, else one that is installed under build/ when first needed."""
    if chosen := os.environ.get("ONEMIL_TORCH_PYTHON"):
        return Path(chosen)
    prefix = ROOT / "build/torch"
    stamp = prefix / "installed.txt"
    if not stamp.exists() or stamp.read_text() != repr(PACKAGES):
        print(f"Installing PyTorch in {prefix}", file=sys.stderr)
        asyncio.run(_install(prefix))
        stamp.write_text(repr(PACKAGES))
    return prefix / "bin/python"


def export(folder: Path, *arguments: str, check: bool = True, module: str = "zoo.export") -> None:
    """Runs a module that needs PyTorch."""
    command = [str(torch_python()), "-m", module, str(folder), *arguments]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tools"), "PYTHONNOUSERSITE": "1"}
    subprocess.run(command, env=environment, stdout=sys.stderr, check=check)


def full_size(folder: Path, exports: Iterable[tuple[str, str]]) -> list[Path]:
    """The case folder of each (model, exporter)."""
    cases = []
    missing = defaultdict(list)
    for model, exporter in exports:
        cases.append(folder / f"{model}-full-{exporter}")
        if not cases[-1].is_dir():
            missing[exporter].append(model)
    for exporter, models in missing.items():
        export(folder, "--size", "full", "--exporter", exporter, *models)
    return cases


def trained(folder: Path, repository: str) -> Path:
    """The ONNX file of a text model that huggingface.co has only for PyTorch."""
    model = folder / f"{Path(repository).name}.onnx"
    if not model.exists():
        export(model, repository, module="zoo.export_trained")
    return model
