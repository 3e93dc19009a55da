"""Fetches one pinned conda-forge package into the user's cache and prints its folder.

Usage: fetch.py PACKAGE. It needs neither root nor a conda client. ONEMIL_DEPS overrides the cache folder.
"""

import asyncio
import importlib
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

RATTLER = "py-rattler==0.26.0"


class Pin(NamedTuple):
    version: str
    sha256: dict[str, str]  # of the archive, by conda platform; for any other, the channel's index gives the hash
    keep: tuple[str, ...] = ("include",)


# A package that gives only headers serves every system from its linux-64 archive.
PINS = {
    "onnxruntime-cpp": Pin("1.24.2", {"linux-64": "b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c"}),
    "xxhash": Pin("0.8.3", {"linux-64": "08e12f140b1af540a6de03dd49173c0e5ae4ebc563cabdd35ead0679835baf6f"}),
    # conda-forge has no package of stb's own, and this one ships its headers unchanged.
    "mlpack": Pin("4.7.0", {"linux-64": "c6afa852f6fba327d17971bd32b6a86ba6c9269e82a0c8d75ce5fbe42b52cd9c"}),
    "cmocka": Pin(
        "2.0.1",
        {"linux-64": "10195b4cfeb4733ff3fbf4f8dc699aa4ccfd95ff7a5e8b695f2439590f8cb693"},
        keep=("include", "lib"),
    ),
}

PLATFORMS = {
    ("Linux", "x86_64"): "linux-64",
    ("Linux", "aarch64"): "linux-aarch64",
    ("Darwin", "x86_64"): "osx-64",
    ("Darwin", "arm64"): "osx-arm64",
}


def cache_folder() -> Path:
    if chosen := os.environ.get("ONEMIL_DEPS"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "onemil-deps"


def provide_rattler(scratch: Path) -> None:
    """Makes `rattler` importable without changing the caller's Python."""
    if importlib.util.find_spec("rattler") is None:
        command = [sys.executable, "-m", "pip", "install", "--quiet", "--target", str(scratch), RATTLER]
        subprocess.run(command, check=True, stdout=sys.stderr)
        sys.path.insert(0, str(scratch))
        importlib.invalidate_caches()


async def download(name: str, version: str, subdir: str, sha256: str | None, folder: Path) -> None:
    from rattler import Client, Gateway, Platform
    from rattler.package_streaming import download_and_extract

    (records,) = await Gateway().query(["conda-forge"], [Platform(subdir)], [f"{name} =={version}"], recursive=False)
    offered = {record.sha256.hex(): record for record in records if record.sha256}
    sha256 = sha256 or min(offered, default=None)
    if sha256 not in offered:
        sys.exit(f"conda-forge lacks the pinned build of {name} {version} for {subdir}")
    # download_and_extract does not enforce the hash that it is given, so compare the one that it computed.
    actual, _ = await download_and_extract(Client(), offered[sha256].url, folder)
    if actual.hex() != sha256:
        sys.exit(f"{offered[sha256].file_name} has SHA-256 {actual.hex()}, not {sha256}")


def fetch(name: str) -> Path:
    pin = PINS[name]
    subdir = PLATFORMS.get((platform.system(), platform.machine()), "") if "lib" in pin.keep else "linux-64"
    if not subdir:
        sys.exit(f"conda-forge has no {name} for {platform.system()} {platform.machine()}")
    folder = cache_folder() / f"{name}-{pin.version}-{subdir}"
    if folder.is_dir():
        return folder
    print(f"Fetching {name} {pin.version} from conda-forge", file=sys.stderr)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        unpacked, kept = Path(scratch, "unpacked"), Path(scratch, "kept")
        provide_rattler(Path(scratch, "python"))
        asyncio.run(download(name, pin.version, subdir, pin.sha256.get(subdir), unpacked))
        kept.mkdir()
        for part in pin.keep:
            shutil.move(unpacked / part, kept)
        try:
            kept.rename(folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another build got there first.
                raise
    return folder


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in PINS:
        sys.exit(f"usage: fetch.py {'|'.join(PINS)}")
    print(fetch(sys.argv[1]), flush=True)
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down.
