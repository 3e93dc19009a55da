"""`install`: sends the sessions of a program that knows nothing of onemil to the plugin.

The methods of ONNX Runtime's class are replaced, not the class, so that subclasses and earlier imports follow. What was
asked for is kept in the environment, where `_startup/sitecustomize.py` finds it in each new Python.
"""

from __future__ import annotations

import functools
import json
import os
import shlex
import uuid
import warnings
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from onemil import _session
from onemil._library import check_options

_VARIABLE = "ONEMIL_INSTALLED"
_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_startup")
_REPLACES_WEIGHTS = "onemil.add_initializer"
_COREML_OPTIONS = {
    "ModelFormat",
    "MLComputeUnits",
    "RequireStaticInputShapes",
    "EnableOnSubgraphs",
    "SpecializationStrategy",
    "ProfileComputePlan",
    "AllowLowPrecisionAccumulationOnGPU",
    "ModelCacheDirectory",
}
# The built-in provider's older option, "flags", holds these words.
_COREML_FLAGS = {
    "COREML_FLAG_USE_CPU_ONLY": ("MLComputeUnits", "CPUOnly"),
    "COREML_FLAG_USE_CPU_AND_GPU": ("MLComputeUnits", "CPUAndGPU"),
    "COREML_FLAG_ONLY_ALLOW_STATIC_INPUT_SHAPES": ("RequireStaticInputShapes", "1"),
    "COREML_FLAG_CREATE_MLPROGRAM": ("ModelFormat", "MLProgram"),
}

_request: dict[str, Any] = {}


def install(**options: str | int | os.PathLike[str]) -> None:
    """Makes every later `onnxruntime.InferenceSession` run on onemil, whatever providers it names.

    That holds in this process and in the Python processes that it starts. `options` are provider options, and replace
    those of an earlier call. Options that a session has for `CoreMLExecutionProvider` apply where these are silent.
    """
    _session.register()
    announce(_session.spell_options(options))
    adopt(_session.import_runtime())


def announce(options: dict[str, str], reports: str | None = None) -> None:
    """Sets the environment for later processes. Each session writes its report into the folder `reports`."""
    check_options(options)
    os.environ[_VARIABLE] = json.dumps({"options": options, "reports": reports})
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if _STARTUP not in paths:
        os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP, *paths] if any(paths) else [_STARTUP])


def adopt(runtime: ModuleType) -> None:
    """Does in this process what the environment asks for."""
    if not _request:
        _replace_methods(runtime)
    earlier = _request.get("reports")  # A program under `exec --summary` may call `install` itself.
    _request.update(json.loads(os.environ[_VARIABLE]))
    _request["reports"] = _request["reports"] or earlier


def _named_options(providers: Sequence[Any] | None, provider_options: Sequence[Any] | None) -> dict[str, Any]:
    """ONNX Runtime takes them as pairs, or as two lists."""
    named = dict(zip(providers or (), provider_options)) if provider_options else {}
    return named | {each[0]: each[1] for each in providers or () if not isinstance(each, str)}


def _carry_over(options: Mapping[str, object]) -> dict[str, object]:
    flags = dict(pair for flag, pair in _COREML_FLAGS.items() if flag in str(options.get("flags")))
    return {**flags, **{key: value for key, value in options.items() if key in _COREML_OPTIONS}}


def _options_for(model: object, named: Mapping[str, Any]) -> dict[str, str]:
    layers = [
        _carry_over(named.get("CoreMLExecutionProvider", {})),
        _request["options"],
        named.get(_session.get_ep_name(), {}),
    ]
    if _request["reports"]:
        stem = os.path.join(_request["reports"], uuid.uuid4().hex)
        with open(f"{stem}.model", "wb") as file:
            file.write(os.fsencode(model) if isinstance(model, str | os.PathLike) else b"")
        layers.append({"ReportFile": f"{stem}.json"})
    return _session.spell_options({key.lower(): value for layer in layers for key, value in layer.items()})


def _obstacle(settings: Any) -> str | None:
    if settings.optimized_model_filepath:
        return "sets optimized_model_filepath, and ONNX Runtime cannot save a model that a plugin has compiled"
    if _session.config_entry(settings, _REPLACES_WEIGHTS):
        return "uses add_initializer, whose values ONNX Runtime does not show to a plugin"
    return None


def _redirect(runtime: ModuleType, model: object, settings: Any, providers: Any, options: Any) -> tuple[Any, Any]:
    """The `providers` and `provider_options` to use in place of those given."""
    if _session.holds_provider(settings):
        return None, None
    if obstacle := _obstacle(settings):
        warnings.warn(f"onemil leaves a session to its own providers: it {obstacle}", RuntimeWarning, stacklevel=3)
        return providers, options
    ours = _options_for(model, _named_options(providers, options))
    if _session.release_of(runtime) < (1, 25):  # which knows no plugin by name
        _session.add_provider(settings, ours)
        return None, None
    # A name leaves the settings as they are, for other sessions. But it selects only the first of the devices.
    defaults = shlex.split(os.environ.get("ONEMIL_OPTIONS", "").lower())
    if not any(word.startswith("mlcomputeunits=") for word in defaults):
        ours.setdefault("mlcomputeunits", "ALL")
    _session.register()
    return [_session.get_ep_name(), "CPUExecutionProvider"], [ours, {}]


def _replace_methods(runtime: ModuleType) -> None:
    session, settings = runtime.InferenceSession, runtime.SessionOptions
    open_session, change_providers, add_weight = session.__init__, session.set_providers, settings.add_initializer

    @functools.wraps(open_session)
    def __init__(
        self: Any,
        path_or_bytes: object,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        **others: Any,
    ) -> None:
        sess_options = sess_options or settings()
        self._onemil_source = path_or_bytes, sess_options
        chosen = _redirect(runtime, path_or_bytes, sess_options, providers, provider_options)
        open_session(self, path_or_bytes, sess_options, *chosen, **others)

    @functools.wraps(change_providers)
    def set_providers(self: Any, providers: Any = None, provider_options: Any = None) -> None:
        if hasattr(self, "_onemil_source"):
            model, sess_options = self._onemil_source
            providers, provider_options = _redirect(runtime, model, sess_options, providers, provider_options)
        change_providers(self, providers, provider_options)

    def add_initializer(self: Any, *arguments: Any) -> None:
        add_weight(self, *arguments)
        if not _session.config_entry(self, _REPLACES_WEIGHTS):
            self.add_session_config_entry(_REPLACES_WEIGHTS, "1")

    session.__init__, session.set_providers, settings.add_initializer = __init__, set_providers, add_initializer
