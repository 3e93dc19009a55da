"""Ties what we emit to Apple's tests, and the rule checker to its documentation."""

import re

import pytest

from support import FORMATS, ROOT
from support.tables import EMITTED, FEATURE_RULES, NETWORK_RULES, PROGRAM_RULES

FIDELITY = ROOT / "docs/fidelity.md"


def test_apples_tests_cover_every_op_that_we_emit():
    """If this fails for a new op, run `make conformance UPDATE=1`, or list the op in docs/fidelity.md."""
    rows = [line.split() for line in (ROOT / "tests/apple_coverage.txt").read_text().splitlines() if line[0] != "#"]
    covered = {(kind, op) for kind, op, passed, _, failed in rows if int(passed) > 0 and int(failed) == 0}
    for kind, ops in EMITTED.items():
        count, listed = re.search(rf"^\| {kind} \| (\d+) \|(.*)\|$", FIDELITY.read_text(), re.M).groups()
        assert len(ops) == int(count)
        assert {op for op in ops if (kind, op) not in covered} == set(re.findall(r"`(\w+)`", listed))


@pytest.mark.parametrize(
    ("rules", "page", "least"),
    [(FEATURE_RULES | PROGRAM_RULES, FIDELITY, 50), (NETWORK_RULES, FIDELITY, 15)],
    ids=FORMATS,
)
def test_every_rule_is_documented(rules, page, least):
    assert len(rules) > least
    assert {rule for rule in rules if f"`{rule}`" not in page.read_text()} == set()
