"""Opens ONNX Runtime sessions on the plugin. ONNX Runtime is imported on first use: converting does not need it."""

from __future__ import annotations

import hashlib
import os
import threading
from typing import TYPE_CHECKING

from onemil._paths import get_library_path

if TYPE_CHECKING:
    import onnxruntime

_ADDED = "onemil.provider_options"
_registering = threading.Lock()
# A child that is forked while another thread holds the lock would wait for it for ever.
os.register_at_fork(
    before=_registering.acquire, after_in_parent=_registering.release, after_in_child=_registering.release
)


def get_ep_name() -> str:
    """The provider's name, as ONNX Runtime lists it."""
    return "OnemilExecutionProvider"


def _devices() -> list[onnxruntime.OrtEpDevice]:
    """The plugin's devices. Registers the plugin unless the program has done so already."""
    import onnxruntime

    if tuple(int(part) for part in onnxruntime.__version__.split(".")[:2]) < (1, 24):
        raise ImportError(f"onemil needs ONNX Runtime 1.24 or later, but {onnxruntime.__version__} is installed")
    with _registering:
        if all(device.ep_name != get_ep_name() for device in onnxruntime.get_ep_devices()):
            onnxruntime.register_execution_provider_library("onemil", get_library_path())
        return [device for device in onnxruntime.get_ep_devices() if device.ep_name == get_ep_name()]


def _add_provider(settings: onnxruntime.SessionOptions, options: dict[str, str]) -> None:
    """ONNX Runtime cannot remove a provider or take one twice, so the settings remember what they were given."""
    wanted = hashlib.sha256(repr(sorted(options.items())).encode()).hexdigest()
    try:
        earlier = settings.get_session_config_entry(_ADDED)
    except RuntimeError:
        settings.add_provider_for_devices(_devices(), options)
        settings.add_session_config_entry(_ADDED, wanted)
        return
    if earlier != wanted:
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
    import onnxruntime

    sess_options = sess_options or onnxruntime.SessionOptions()
    texts = {key: str(int(value) if isinstance(value, bool) else value) for key, value in options.items()}
    _add_provider(sess_options, texts)
    return onnxruntime.InferenceSession(model, sess_options, enable_fallback=0)
