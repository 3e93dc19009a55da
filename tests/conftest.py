"""Points the tests at a build, and keeps them out of the user's cache.

ONEMIL_BUILD is the build folder, ONEMIL_TEST_ENGINE the engine, and ONEMIL_NO_SKIPS=1 makes a skip a failure.
"""

import ctypes
import gc
import os
import sys
import tempfile
from pathlib import Path

import pytest

build = Path(os.environ.get("ONEMIL_BUILD") or Path(__file__).parents[1] / "build/release").resolve()
if not (build / "python/onemil").is_dir():
    raise pytest.UsageError(f"{build} holds no build: run `make`, or set ONEMIL_BUILD")
os.environ["ONEMIL_BUILD"] = str(build)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.pop("ONEMIL_OPTIONS", None)
sys.path.insert(0, str(build / "python"))
pytest.register_assert_rewrite("support")
tempfile.gettempdir()  # Python keeps its first answer, so ask before a test points TMPDIR at a folder that will go.


@pytest.fixture(autouse=True, scope="session")
def private_user_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("user-cache")))
        yield


@pytest.fixture(autouse=True, scope="session")
def standin_for_the_whole_suite():
    from support import ENGINE
    from support.standin import STANDIN

    if ENGINE == "coreml" and sys.platform != "darwin":
        STANDIN.pose()


@pytest.fixture
def watch(tmp_path, capfd):
    from support.watching import Watcher

    return Watcher(tmp_path, capfd)


@pytest.fixture
def heap_bytes():
    """A function that tells how much malloc has handed out, which unlike resident memory is exact."""
    process = ctypes.CDLL(None)

    def statistics(name, length):
        function = getattr(process, name)
        function.restype = type(name, (ctypes.Structure,), {"_fields_": [("at", ctypes.c_size_t * length)]})
        return function().at

    def measure():
        gc.collect()
        if hasattr(process, "__sanitizer_get_current_allocated_bytes"):
            return statistics("__sanitizer_get_current_allocated_bytes", 1)[0]
        if hasattr(process, "mstats"):  # Apple's: bytes_used
            return statistics("mstats", 5)[2]
        counts = statistics("mallinfo2", 10)  # glibc's: hblkhd and uordblks
        return counts[4] + counts[7]

    return measure


def forbid_skip(report):
    if report.skipped and os.environ.get("ONEMIL_NO_SKIPS") == "1":
        report.outcome = "failed"
        report.longrepr = f"ONEMIL_NO_SKIPS=1 allows no skip or expected failure: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return forbid_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return forbid_skip((yield))
