"""Calls a capacity program by its features, as an app does, and fills the padding with what does most harm."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import onemil
from harness.sessions import ENGINE

RECORD = b"onemil.interface"
MODEL_FILE = "Data/com.apple.CoreML/model.mlmodel"


def junk(shape: Sequence[int], dtype: np.dtype[Any]) -> np.ndarray:
    values = [np.nan, np.inf, -6e4, 6e4, -np.inf] if dtype.kind == "f" else [2**24, -(2**24), 77777]
    return np.random.default_rng(0).choice(np.array(values, dtype), tuple(shape))


class App:
    """Runs a copy of the package without onemil's record, so that nothing pads or crops by itself."""

    def __init__(self, package: Path) -> None:
        copy = Path(shutil.copytree(package, package.with_name("app.mlpackage"), dirs_exist_ok=True))
        spec = (copy / MODEL_FILE).read_bytes()
        text = spec[spec.index(b'{"version"', spec.index(RECORD)) :].decode(errors="replace")
        self.record = json.JSONDecoder().raw_decode(text)[0]["functions"]["main"]
        (copy / MODEL_FILE).write_bytes(spec.replace(RECORD, RECORD.upper()))
        self.model = onemil.Model(copy, Engine=ENGINE, Threads=1, ModelCacheDirectory=package.parent)

    def features(self, feed: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        ports = self.record["inputs"]
        sizes = {
            name: n for port in ports if "sizes" in port for name, n in zip(port["sizes"], feed[port["name"]].shape)
        }
        result = {}
        for port in (port for port in ports if "feature" in port):
            value = np.array([sizes[port["holds"]]]) if "holds" in port else np.asarray(feed[port["name"]])
            room = junk(port["shape"], np.dtype("float32" if value.dtype.kind == "f" else "int32"))
            room[tuple(slice(n) for n in value.shape)] = value
            result[port["feature"]] = room.reshape(self.shape_of(port["feature"]))
        return result

    def shape_of(self, feature: str) -> list[int]:
        return list(next(slot["shape"] for slot in self.model._description["inputs"] if slot["name"] == feature))

    def predict(self, feed: dict[str, np.ndarray], shapes: Sequence[Sequence[int]]) -> list[np.ndarray]:
        results = self.model.predict(self.features(feed))
        outputs = []
        for port, shape in zip(self.record["outputs"], shapes, strict=True):
            whole = results[port["feature"]].reshape(port["shape"]) if "feature" in port else np.zeros(shape)
            outputs.append(np.asarray(whole[tuple(slice(n) for n in shape)]).astype(port["dtype"]))
        return outputs
