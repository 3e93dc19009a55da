"""Calls into the C library."""

import contextlib
import ctypes
import functools
import os
import warnings
from collections.abc import Iterator, Mapping

from onemil._paths import get_library_path
from onemil._session import spell_options

# By om_status, as in onemil/types.h.
_EXCEPTIONS: dict[int, type[Exception]] = {
    1: ValueError,
    2: NotImplementedError,
    3: ValueError,
    4: OSError,
    5: MemoryError,
}


class _Error(ctypes.Structure):
    _fields_ = (("status", ctypes.c_int), ("message", ctypes.c_char * 1020))


def _warn(_context: int, message: bytes) -> None:
    warnings.warn(message.decode(errors="replace"), RuntimeWarning, stacklevel=4)


_WARNING_HANDLER = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p)(_warn)


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(get_library_path())
    loaded.om_model_json.restype = ctypes.c_char_p
    return loaded


def call(function: str, *arguments: object) -> None:
    error = _Error()
    if status := getattr(library(), function)(*arguments, ctypes.byref(error)):
        raise _EXCEPTIONS.get(status, RuntimeError)(error.message.decode(errors="replace"))


@contextlib.contextmanager
def configured(options: Mapping[str, object]) -> Iterator[ctypes.c_void_p]:
    """An om_config with these options."""
    config = ctypes.c_void_p()
    call("om_config_create", ctypes.byref(config))
    try:
        library().om_config_on_warning(config, _WARNING_HANDLER, None)
        for key, text in spell_options(options).items():
            call("om_config_set", config, key.encode(), os.fsencode(text))
        yield config
    finally:
        library().om_config_destroy(config)


def check_options(options: Mapping[str, object]) -> None:
    """Raises ValueError for a wrong one, or for a fault in ONEMIL_OPTIONS."""
    with configured(options):
        pass
