"""Decides whether an answer is right. The tests and all tools judge by these."""

from collections.abc import Sequence
from typing import Any

import numpy as np

TOLERANCE = {"float16": 1e-2, "float32": 1e-3, "float64": 1e-3}
LEAST_PEAK_SNR = 40  # in dB, in Apple's tests of layers


def difference(got: np.ndarray, want: np.ndarray, tolerance: float | None = None) -> str:
    """Why `got` is not `want`, or "". Floats may be off by tolerance * (|want| + rms / 2); 0 demands equality."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"got {got.dtype}{list(got.shape)}, want {want.dtype}{list(want.shape)}"
    if want.dtype.kind == "f":
        tolerance = TOLERANCE[want.dtype.name] if tolerance is None else tolerance
        got, want = got.astype(float), want.astype(float)
        ordinary = want[np.abs(want) < 1e30]
        rms = np.sqrt(np.mean(ordinary**2)) if ordinary.size else 0
        bad = ~np.isclose(got, want, tolerance, tolerance and tolerance * rms / 2 + 1e-7, equal_nan=True)
    else:
        bad = got != want
    return f"{bad.sum()} of {bad.size} differ, first {got[bad][0]} for {want[bad][0]}" if bad.any() else ""


def first_difference(got: Sequence[np.ndarray], want: Sequence[np.ndarray], tolerance: float | None = None) -> str:
    """The same for all the outputs of a run."""
    for k, (actual, expected) in enumerate(zip(got, want, strict=True)):
        if why := difference(actual, expected, tolerance):
            return f"output {k}: {why}"
    return ""


def relative_error(got: np.ndarray, want: np.ndarray) -> float:
    """The error as a whole, by the Euclidean norm."""
    return float(np.linalg.norm(got - want) / np.linalg.norm(want)) if got.shape == want.shape else np.inf


def peak_error(got: np.ndarray, want: np.ndarray) -> float:
    """The largest error, as a fraction of the root mean square of what is wanted."""
    return float(np.abs(got - want).max() / np.sqrt(np.mean(want.astype(float) ** 2)))


def apple_difference(got: np.ndarray, want: np.ndarray, how: dict[str, Any]) -> str:
    """Why a test of Apple's with the bounds `how` would fail, or ""."""
    if how["shapes"] == "exact" and got.shape != want.shape:
        return f"shape {got.shape} for {want.shape}"
    try:
        got, want = np.broadcast_arrays(got.astype(float), want.astype(float))
    except ValueError:
        return f"shape {got.shape} for {want.shape}"
    bad = ~np.isclose(got, want, how["rtol"], how["atol"], equal_nan=True)
    if bad.sum() > how["mismatch_ratio"] * bad.size:
        return f"{bad.sum()} of {bad.size} differ, first {got[bad][0]} for {want[bad][0]}"
    return ""


def apple_layer_difference(got: np.ndarray, want: np.ndarray, how: dict[str, Any], name: str) -> str:
    """The same for its tests of single NeuralNetwork layers."""
    shape = tuple(how["shape_overrides"].get(name) or want.shape)
    if how["shapes"] == "squeezed":
        got, shape = got.squeeze(), want.squeeze().shape
    if got.shape != shape and (got.size or want.size):
        return f"shape {got.shape} for {shape}"
    if how["metric"] == "shape_only":
        return ""
    want = want.ravel().astype(float)
    noise = got.ravel() - want
    if how["metric"] == "SNR":
        noise_power = np.mean(noise**2) + 1e-7
        mean, peak = (10 * np.log10(power / noise_power) for power in (np.mean(want**2), np.max(want**2)))
        return "" if mean >= how["snr"] and peak >= LEAST_PEAK_SNR else f"{mean:.1f} dB, and {peak:.1f} at the peak"
    error = np.max(np.abs(noise) / np.maximum(np.abs(want), 1), initial=0)
    return "" if error <= how["delta"] else f"a relative error of {error}"
