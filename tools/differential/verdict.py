"""What came of running one graph in one way."""

from typing import Literal, NamedTuple

TARGETS = ("ios16", "ios17", "ios18")

Options = dict[str, str]


class Verdict(NamedTuple):
    kind: Literal["right", "refused", "excused", "failed"]
    why: str = ""


def one_line(message: object) -> str:
    return " ".join(str(message).split())
