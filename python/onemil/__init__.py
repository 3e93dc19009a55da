"""Runs ONNX models on Apple's Core ML, whole, as a plugin execution provider of ONNX Runtime."""

import importlib
from typing import TYPE_CHECKING

from onemil._paths import get_library_path
from onemil._session import InferenceSession, get_ep_name, get_ep_names, register
from onemil._version import __version__

if TYPE_CHECKING:
    from onemil._install import install
    from onemil._model import Model, State
else:

    def __getattr__(name):
        """Imports NumPy and ctypes only for those who use them, since the command starts through this module."""
        homes = {"Model": "onemil._model", "State": "onemil._model", "install": "onemil._install"}
        if name not in homes:
            raise AttributeError(f"module 'onemil' has no attribute {name!r}")
        return getattr(importlib.import_module(homes[name]), name)


__all__ = [
    "InferenceSession",
    "Model",
    "State",
    "__version__",
    "get_ep_name",
    "get_ep_names",
    "get_library_path",
    "install",
    "register",
]
