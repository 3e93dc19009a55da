"""Carries `onemil.install` into a new Python, which imports this module at its start when the folder is on its path.

Nothing happens until the program imports ONNX Runtime, so other Python programs do not notice.
"""

import importlib.machinery
import importlib.util
import os
import sys
import warnings
from types import ModuleType
from typing import Any


def _adopt(runtime: ModuleType) -> None:
    try:
        from onemil._install import adopt
    except ImportError as error:
        warnings.warn(f"{sys.executable} runs its models without onemil: {error}", RuntimeWarning, stacklevel=1)
    else:
        adopt(runtime)


class _Watcher:
    """A finder that has the others find ONNX Runtime, and adds a step to its import."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "onnxruntime" or "ONEMIL_INSTALLED" not in os.environ:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if not isinstance(finder, _Watcher))
        spec: Any = next(filter(None, specs), None)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                load(module)
                if module.__name__ == name:  # A loader may serve other modules too.
                    _adopt(module)

            spec.loader.exec_module = exec_module
        return spec


def _run_hidden_namesake() -> None:
    """Distributions such as Homebrew and Debian have a `sitecustomize` of their own."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != here]
    spec = importlib.machinery.PathFinder.find_spec(__name__)
    if spec and spec.loader:
        sys.modules[__name__] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


sys.meta_path.insert(0, _Watcher())
_run_hidden_namesake()
