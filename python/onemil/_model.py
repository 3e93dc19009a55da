"""`Model`: predictions from a Core ML or ONNX file, through the C library."""

from __future__ import annotations

import ctypes
import enum
import json
import os
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, overload

import numpy as np

from onemil._library import call, configured, library

# By om_dtype, as in onemil/types.h.
_DTYPES = ["", "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
_DTYPES += ["float16", "float32", "float64"]
_MAX_RANK = 8
_COMPUTE_UNITS = {"CPU_ONLY": "CPUOnly", "CPU_AND_GPU": "CPUAndGPU", "CPU_AND_NE": "CPUAndNeuralEngine"}
_IMAGE_MODES = {"rgb": "RGB", "bgr": "RGB", "grey": "L"}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_int),
        ("dim", ctypes.c_int64 * _MAX_RANK),
        ("data", ctypes.c_void_p),
    )


def _open(path: str | os.PathLike[str], options: Mapping[str, object]) -> ctypes.c_void_p:
    model = ctypes.c_void_p()
    with configured(options) as config:
        call("om_model_open", os.fsencode(path), config, ctypes.byref(model))
    return model


def _translate(function: str | None, units: Any, hints: Mapping[str, Any]) -> dict[str, Any]:
    """From MLModel's arguments, which are members of enums or their names, to options."""
    units, strategy = (getattr(value, "name", value) for value in (units, hints.get("specializationStrategy")))
    options = {
        "Function": function,
        "MLComputeUnits": _COMPUTE_UNITS.get(units, units),
        "SpecializationStrategy": strategy,
    }
    return {key: value for key, value in options.items() if value is not None}


def _name(slot: Mapping[str, Any]) -> str:
    return str(slot.get("feature", slot)["name"])


def _kind(slot: Mapping[str, Any]) -> str:
    return str(slot.get("feature", {}).get("kind", "array"))


def _to_array(slot: Mapping[str, Any], value: Any) -> np.ndarray:
    if _kind(slot) in _IMAGE_MODES and hasattr(value, "convert") and value.mode != "F":  # A PIL image.
        value = value.convert(_IMAGE_MODES[_kind(slot)])
    array = np.asarray(value)
    if array.dtype.name not in _DTYPES or array.ndim > _MAX_RANK:
        role = "state" if _kind(slot) == "state" else "input"
        raise ValueError(
            f"{role} '{_name(slot)}' needs an array of {slot['dtype']}, not {array.dtype}{list(array.shape)}"
        )
    return np.require(array, array.dtype.name, ["C", "A"])


def _to_tensor(array: np.ndarray) -> _Tensor:
    """It borrows the array's elements."""
    return _Tensor(_DTYPES.index(array.dtype.name), array.ndim, array.shape, array.ctypes.data)


def _from_tensor(tensor: _Tensor) -> np.ndarray:
    array = np.empty(tensor.dim[: tensor.rank], _DTYPES[tensor.dtype])
    if array.size:
        ctypes.memmove(array.ctypes.data, tensor.data, array.nbytes)
    return array


def _to_image(kind: str, planes: np.ndarray) -> Any:
    from PIL import Image

    pixels = np.moveaxis(planes.reshape(planes.shape[-3:]), 0, -1).round().clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if kind == "grey" else pixels[..., ::-1] if kind == "bgr" else pixels)


def _caption(key: str) -> property:
    return property(lambda model: model._description.get(key, ""), doc="As in a Core ML file's metadata, or empty.")


class State:
    """What a stateful model keeps between calls, used like coremltools' `MLState`. `Model.make_state` makes one."""

    def __init__(self, handle: ctypes.c_void_p, slots: Sequence[Mapping[str, Any]]) -> None:
        self._handle = handle
        self._slots = {_name(slot): slot for slot in slots}
        weakref.finalize(self, library().om_state_destroy, handle).atexit = False

    def read_state(self, name: str) -> np.ndarray:
        """A copy of the state of this name."""
        tensor = _Tensor()
        call("om_state_read", self._handle, _name(self._slot(name)).encode(), ctypes.byref(tensor))
        try:
            return _from_tensor(tensor)
        finally:
            library().om_tensor_free(ctypes.byref(tensor))

    def write_state(self, name: str, value: Any) -> None:
        """Replaces it with an array of its shape."""
        array = _to_array(self._slot(name), value)
        call("om_state_write", self._handle, name.encode(), ctypes.byref(_to_tensor(array)))

    def _slot(self, name: str) -> Mapping[str, Any]:
        if name not in self._slots:
            raise KeyError(f"the model has no state {name!r}; its states are {list(self._slots)}")
        return self._slots[name]


class Model:
    """A .mlpackage, a .mlmodel or a whole .onnx model, used like coremltools' `MLModel`, on any system.

    `function_name` picks one function of a multifunction package. `compute_units` and `optimization_hints` take
    coremltools' values. `options` are provider options, such as `Engine="simulator"`. Threads may share a model.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        function_name: str | None = None,
        *,
        compute_units: enum.Enum | str | None = None,
        optimization_hints: Mapping[str, Any] | None = None,
        **options: str | int | os.PathLike[str],
    ) -> None:
        self._handle = _open(path, options | _translate(function_name, compute_units, optimization_hints or {}))
        self._path = os.path.abspath(path)
        # At exit, a daemon thread may still be predicting.
        weakref.finalize(self, library().om_model_close, self._handle).atexit = False
        self._description = json.loads(library().om_model_json(self._handle))

    @property
    def engine(self) -> str:
        """What runs the model: "coreml", "simulator" or "host"."""
        return str(self._description["engine"])

    @property
    def input_names(self) -> list[str]:
        """The names that Core ML gives the inputs. `predict` also takes those of the ONNX source."""
        return [_name(slot) for slot in self._description["inputs"] if not slot["dropped"]]

    @property
    def output_names(self) -> list[str]:
        """The keys of what `predict` returns."""
        return [_name(slot) for slot in self._description["outputs"]]

    @property
    def state_names(self) -> list[str]:
        """The arrays that the model keeps between calls. Most models have none."""
        return [_name(slot) for slot in self._description.get("states", ())]

    @property
    def input_description(self) -> dict[str, str]:
        """What the file says of each input."""
        return dict.fromkeys(self.input_names, "") | dict(self._description.get("input_description", ()))

    @property
    def output_description(self) -> dict[str, str]:
        """What the file says of each output."""
        return dict.fromkeys(self.output_names, "") | dict(self._description.get("output_description", ()))

    @property
    def user_defined_metadata(self) -> dict[str, str]:
        """The keys and values in a Core ML file's metadata."""
        return dict(self._description.get("user_defined_metadata", ()))

    short_description, author, license, version = map(_caption, ("short_description", "author", "license", "version"))

    def get_spec(self) -> Any:
        """A Core ML file's protobuf message. Its classes are coremltools', which must be installed for this."""
        if "user_defined_metadata" not in self._description:
            raise ValueError(f"'{self._path}' is not a Core ML file, so it has no spec; `onemil convert` makes one")
        from coremltools.models.utils import load_spec

        return load_spec(self._path)

    def make_state(self) -> State:
        """A state filled with zeros, for `predict`. It also serves the package's other functions."""
        handle = ctypes.c_void_p()
        call("om_model_make_state", self._handle, ctypes.byref(handle))
        return State(handle, self._description.get("states", ()))

    @overload
    def predict(self, data: Mapping[str, Any], state: State | None = None) -> dict[str, Any]: ...

    @overload
    def predict(self, data: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]: ...

    def predict(
        self, data: Mapping[str, Any] | Sequence[Mapping[str, Any]], state: State | None = None
    ) -> dict[str, Any] | list[dict[str, Any]]:
        """Maps input names to arrays, or to PIL images for image inputs. A list of such maps gives a list of results.

        Outputs are arrays, with the dtypes and shapes of the ONNX source if onemil converted the model. An image
        output is a PIL image, and a classifier gives its label and a dictionary of scores.

        A stateful model needs `state`, and changes it.
        """
        if not isinstance(state, State | None):
            raise TypeError(f"state must come from make_state(), and not be a {type(state).__name__}")
        if isinstance(data, list | tuple) and state is not None:
            raise TypeError("a state serves one call at a time, so give predict one dictionary and not a list")
        if isinstance(data, list | tuple):
            return [self.predict(each) for each in data]
        if not isinstance(data, Mapping):
            raise TypeError(f"predict takes a dictionary with the keys {self.input_names}, not {type(data).__name__}")
        arrays, slots = self._gather(data), self._description["outputs"]
        inputs, outputs = (_Tensor * len(arrays))(*map(_to_tensor, arrays)), (_Tensor * len(slots))()
        call(
            "om_model_run_with_state", self._handle, state and state._handle, inputs, len(inputs), outputs, len(outputs)
        )
        try:
            return {_name(slot): self._present(slot, _from_tensor(each)) for slot, each in zip(slots, outputs)}
        finally:
            for each in outputs:
                library().om_tensor_free(ctypes.byref(each))

    def _gather(self, data: Mapping[str, Any]) -> list[np.ndarray]:
        slots = self._description["inputs"]
        places = {slot["name"]: index for index, slot in enumerate(slots)}
        places |= {_name(slot): index for index, slot in enumerate(slots)}
        if unknown := [name for name in data if name not in places]:
            raise KeyError(f"the model has no input {unknown[0]!r}; its inputs are {self.input_names}")
        given = {places[name]: value for name, value in data.items()}
        given = {index: slot["default"] for index, slot in enumerate(slots) if "default" in slot} | given
        if missing := [_name(slot) for index, slot in enumerate(slots) if index not in given and not slot["dropped"]]:
            raise KeyError(f"input {missing[0]!r} is missing; the model's inputs are {self.input_names}")
        return [_to_array(slot, given.get(index, 0)) for index, slot in enumerate(slots)]

    def _present(self, slot: Mapping[str, Any], array: np.ndarray) -> Any:
        kind, labels = _kind(slot), self._description.get("labels", [])
        named = self._description.get("string_labels")
        if kind == "label":
            return labels[array.item()] if named else array.item()
        if kind == "scores":
            return dict(zip(labels if named else map(int, labels), array.ravel().tolist()))
        return _to_image(kind, array) if kind in _IMAGE_MODES else array
