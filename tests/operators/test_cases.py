"""The stored cases are whole and right in ONNX Runtime, in each kind of file that can be emitted."""

import pytest

from harness import fixtures
from harness.grading import grade
from support import CONFIGURATIONS, FORMATS, case

HEADLINE_MODELS = ("bert", "gpt2", "vit", "unet", "gfpgan")
HEADLINE = [name for name in fixtures.names("zoo") if name.removeprefix("zoo/").split("-")[0] in HEADLINE_MODELS]
OTHER_MODELS = [name for name in fixtures.names("zoo") if name not in HEADLINE]


def assert_acceptable(name, options, check_packages=False):
    result = grade(case(name), options, check_packages=check_packages)
    assert result.acceptable_for(case(name)), f"{result.verdict}: {result.detail}"


@pytest.mark.parametrize("options", CONFIGURATIONS)
@pytest.mark.parametrize("name", fixtures.names("core"))
def test_core(name, options):
    assert_acceptable(name, options, check_packages=True)


@pytest.mark.parametrize("options", CONFIGURATIONS)
@pytest.mark.parametrize("name", fixtures.names("reports"))
def test_report(name, options):
    assert_acceptable(name, options, check_packages=True)


@pytest.mark.parametrize("options", CONFIGURATIONS)
@pytest.mark.parametrize("name", HEADLINE)
def test_headline_model(name, options):
    # coremltools takes far longer over an ML Program than we do, so it sees one export of each.
    assert_acceptable(name, options, check_packages="Target" not in options or name.endswith("dynamo"))


@pytest.mark.parametrize("model_format", FORMATS)
@pytest.mark.parametrize("name", OTHER_MODELS)
def test_other_model(name, model_format):
    assert_acceptable(name, {"ModelFormat": model_format}, check_packages=model_format == "NeuralNetwork")


@pytest.mark.parametrize("name", [*fixtures.names("core"), *fixtures.names("reports"), *HEADLINE])
def test_host_engine(name):
    assert_acceptable(name, {"Engine": "host"})
