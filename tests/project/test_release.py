"""What `cmake --install` gives is complete, exports only the public names, and can be built against."""

import ctypes
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import onemil
from support import BUILD, ROOT, case, run_native

EXAMPLES = sorted((ROOT / "examples").glob("*.c"))
PLUGIN_ENTRY_POINTS = {"CreateEpFactories", "ReleaseEpFactory"}
MACOS = sys.platform == "darwin"

# The consumer is given no include path or library but by the imported targets.
CONSUMER = """
cmake_minimum_required(VERSION 3.21)
project(consumer C)
find_package(onemil {version} REQUIRED)
foreach(source {sources})
    cmake_path(GET source STEM name)
    foreach(library onemil static)
        add_executable(${{name}}-${{library}} ${{source}})
        target_link_libraries(${{name}}-${{library}} onemil::${{library}})
    endforeach()
endforeach()
"""


def build_setting(name):
    return re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[1]


CMAKE = build_setting("CMAKE_COMMAND")
COMPILER = build_setting("CMAKE_C_COMPILER")
SANITIZERS = build_setting("ONEMIL_SANITIZE")
FLAGS = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror", *([f"-fsanitize={SANITIZERS}"] if SANITIZERS else [])]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installed copy, moved afterwards so that a path recorded while installing would be stale."""
    folder = tmp_path_factory.mktemp("install")
    run_native(CMAKE, "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "prefix")


@pytest.fixture
def libraries(prefix):
    return prefix / build_setting("CMAKE_INSTALL_LIBDIR")


def defined_symbols(library, dynamic=False):
    listing = run_native("nm", *(["-gU"] if MACOS else ["-D" if dynamic else "-g", "--defined-only"]), library).stdout
    names = {fields[2] for fields in map(str.split, listing.splitlines()) if len(fields) == 3}
    return {name.removeprefix("_") for name in names} if MACOS else names


def assert_example_works(program, folder):
    run_native(program, case("core/attention_mask_chain") / "model.onnx", folder / "out.mlpackage", cwd=folder)
    assert (folder / "out.mlpackage/Manifest.json").is_file()
    shutil.rmtree(folder / "out.mlpackage")


def test_shared_library_exports_the_header_and_the_plugin(prefix, libraries):
    declared = set(re.findall(r"\bOM_API\b[^;#(]*\b(om_\w+)\(", (prefix / "include/onemil.h").read_text()))
    assert declared
    assert defined_symbols(libraries / Path(onemil.get_library_path()).name, True) == declared | PLUGIN_ENTRY_POINTS


def test_static_library_keeps_to_its_prefix(libraries):
    names = {name.removeprefix("__odr_asan.") for name in defined_symbols(libraries / "libonemil.a")}
    assert {name for name in names if not name.startswith("om_")} == PLUGIN_ENTRY_POINTS


def test_library_stays_loaded(libraries):
    loader = ctypes.CDLL(None)
    loader.dlopen.restype = ctypes.c_void_p
    path = bytes(libraries / Path(onemil.get_library_path()).name)
    handle = ctypes.c_void_p(loader.dlopen(path, os.RTLD_NOW))
    assert handle
    assert loader.dlclose(handle) == 0
    assert loader.dlopen(path, os.RTLD_NOW | os.RTLD_NOLOAD)


def test_every_version_is_the_same(prefix, libraries):
    assert onemil.__version__ == build_setting("CMAKE_PROJECT_VERSION")
    assert onemil.__version__ in run_native(prefix / "bin/onemil", "--version").stdout.split()
    assert f"Version: {onemil.__version__}\n" in (libraries / "pkgconfig/onemil.pc").read_text()


def test_header_is_valid_cpp(prefix):
    command = COMPILER, "-xc++", "-std=c++11", *FLAGS[1:], "-fsyntax-only", f"-I{prefix}/include", "-"
    if run_native(*command, input="", status=None).returncode:
        pytest.skip("no C++ compiler is installed")
    run_native(*command, input="#include <onemil.h>")


def test_find_package(prefix, tmp_path):
    sources = " ".join(f'"{example}"' for example in EXAMPLES)
    (tmp_path / "CMakeLists.txt").write_text(CONSUMER.format(version=onemil.__version__, sources=sources))
    settings = {"CMAKE_PREFIX_PATH": prefix, "CMAKE_C_COMPILER": COMPILER, "CMAKE_C_FLAGS": " ".join(FLAGS)}
    run_native(CMAKE, "-S", tmp_path, "-B", tmp_path / "build", *(f"-D{k}={v}" for k, v in settings.items()))
    run_native(CMAKE, "--build", tmp_path / "build", env={"MAKEFLAGS": ""})
    for library in ("onemil", "static"):
        assert_example_works(tmp_path / f"build/convert-{library}", tmp_path)


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="pkg-config is not installed")
@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
def test_pkg_config(libraries, static, tmp_path):
    query = ["pkg-config", "--cflags", "--libs", *(["--static"] if static else []), "onemil"]
    flags = shlex.split(run_native(*query, env={"PKG_CONFIG_PATH": libraries / "pkgconfig"}).stdout)
    if static:
        flags[flags.index("-lonemil")] = libraries / "libonemil.a"
    program = tmp_path / "convert"
    run_native(COMPILER, *FLAGS, ROOT / "examples/convert.c", "-o", program, *flags, f"-Wl,-rpath,{libraries}")
    assert_example_works(program, tmp_path)
