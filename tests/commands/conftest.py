import pytest

from check_package import check
from support.jobs import report, save


@pytest.fixture
def convert_flexible(tmp_path):
    """Converts with these --dim values, has Apple's loader check the package, and gives it with the report."""

    def run(model, *dims, options=()):
        source = model if isinstance(model, type(tmp_path)) else save(model, tmp_path / "model.onnx")
        package = tmp_path / "model.mlpackage"
        result = report("convert", source, "-o", package, "--force", *(f"--dim={dim}" for dim in dims), *options)
        check(package)
        return package, result

    return run
