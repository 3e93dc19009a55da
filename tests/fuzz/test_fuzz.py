"""Replays the fuzz targets' seeds and past findings, which needs no libFuzzer."""

import sys

import pytest

from fuzz import seeds
from support import BUILD, run_native


@pytest.mark.parametrize("target", seeds.TARGETS)
def test_seeds_reach_the_end_of_their_target(target, tmp_path):
    """All but a few: the targets' made-up data does not suit every model, and some models split."""
    paths = seeds.write(target, tmp_path, 20)
    assert len(seeds.accepted(target, paths)) > len(paths) * 3 / 4
    if target in ("onnx", "program", "network") and sys.platform != "darwin":
        refusals = run_native(BUILD / "fuzz/falter", f"--target={target}", 4, *seeds.spread(paths, 40)).stdout
        assert int(refusals.split()[0]) > len(paths)


@pytest.mark.parametrize("target", sorted(folder.name for folder in seeds.FINDINGS.iterdir()))
def test_past_findings(target):
    seeds.accepted(target, sorted((seeds.FINDINGS / target).iterdir()))
