"""Opens ONNX Runtime sessions on the plugin. ONNX Runtime is imported on first use: converting does not need it."""

from __future__ import annotations

import hashlib
import os
import sys
import threading
from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING

from onemil._paths import get_library_path

if TYPE_CHECKING:
    import onnxruntime

_ADDED = "onemil.provider_options"
_NEEDS_RUNTIME = "onemil's plugin needs ONNX Runtime 1.24 or later"
_REMEDY = (
    "Use `pip install --upgrade onnxruntime`. Intel Macs and macOS 13 have no such wheel: there, use `onemil.Model` or "
    "`onemil convert`, which need no ONNX Runtime"
)
_registering = threading.Lock()
# A child that is forked while another thread holds the lock would wait for it for ever.
os.register_at_fork(
    before=_registering.acquire, after_in_parent=_registering.release, after_in_child=_registering.release
)


def get_ep_name() -> str:
    """The provider's name, as ONNX Runtime lists it."""
    return "OnemilExecutionProvider"


def get_ep_names() -> list[str]:
    """The names of all the providers in the plugin, which has one."""
    return [get_ep_name()]


def release_of(runtime: ModuleType) -> tuple[int, ...]:
    return tuple(int(part) for part in runtime.__version__.split(".")[:2])


def import_runtime() -> ModuleType:
    """Imports ONNX Runtime, without its telemetry unless the program has imported it already."""
    if "onnxruntime" not in sys.modules:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ModuleNotFoundError as error:
        if error.name != "onnxruntime":
            raise
        raise ModuleNotFoundError(f"{_NEEDS_RUNTIME}, and none is installed. {_REMEDY}", name=error.name) from None
    if release_of(onnxruntime) < (1, 24):
        raise ImportError(f"{_NEEDS_RUNTIME}, but {onnxruntime.__version__} is installed. {_REMEDY}")
    return onnxruntime


def _devices() -> list[onnxruntime.OrtEpDevice]:
    return [device for device in import_runtime().get_ep_devices() if device.ep_name == get_ep_name()]


def register() -> None:
    """Registers the plugin with ONNX Runtime, unless that has been done. From 1.25, `providers` can then name it."""
    with _registering:
        if not _devices():
            import_runtime().register_execution_provider_library("onemil", get_library_path())


def spell_options(options: Mapping[str, object]) -> dict[str, str]:
    return {key: str(int(value) if isinstance(value, bool) else value) for key, value in options.items()}


def config_entry(settings: onnxruntime.SessionOptions, key: str) -> str | None:
    try:
        return str(settings.get_session_config_entry(key))
    except RuntimeError:
        return None


def holds_provider(settings: onnxruntime.SessionOptions) -> bool:
    """The settings that a session gives back have its entries, but not its providers."""
    return settings.has_providers() and config_entry(settings, _ADDED) is not None


def add_provider(settings: onnxruntime.SessionOptions, options: dict[str, str]) -> None:
    """ONNX Runtime cannot remove a provider or take one twice, so the settings remember what they were given."""
    wanted = hashlib.sha256(repr(sorted(options.items())).encode()).hexdigest()
    if not holds_provider(settings):
        register()
        settings.add_provider_for_devices(_devices(), options)
        settings.add_session_config_entry(_ADDED, wanted)
    elif config_entry(settings, _ADDED) != wanted:
        raise ValueError("these SessionOptions already hold onemil with other provider options; make new ones")


def InferenceSession(
    model: str | bytes | os.PathLike[str],
    sess_options: onnxruntime.SessionOptions | None = None,
    **options: str | int | os.PathLike[str],
) -> onnxruntime.InferenceSession:
    """Opens `model`, a path or the bytes of an ONNX file, in an ordinary ONNX Runtime session that runs on onemil.

    `options` are provider options, such as `Precision="fp16"`. They stay in `sess_options`, which sessions may share
    only if their options are equal. Nodes that onemil does not take run on the CPU provider. An error is raised,
    whereas ONNX Runtime's default is to print it and move the whole model to the CPU.
    """
    runtime = import_runtime()
    sess_options = sess_options or runtime.SessionOptions()
    add_provider(sess_options, spell_options(options))
    return runtime.InferenceSession(model, sess_options, enable_fallback=0)
