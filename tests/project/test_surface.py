"""Pins what other people's programs and scripts depend on, in surface.txt.

A new name or flag is a new line there. Changing or removing a line breaks someone, and needs a new minor version.
Running this file prints the current surface.
"""

import inspect
import re

import onemil
from support import ROOT, run_command

VERBS = ["explain", "convert", "run", "verify", "bench", "cache", "selftest"]


def declarations():
    for header in "onemil/types.h", "onemil.h":
        text = re.sub(r"/\*.*?\*/", "", (ROOT / "include" / header).read_text(), flags=re.DOTALL)
        yield from re.findall(r"^#define OM_MAX\w+ .*", text, re.MULTILINE)
        for declaration in re.findall(r"^(?:typedef \w+ \w+ \{.*?\} \w+|(?:OM_API|typedef) .*?);", text, re.M | re.S):
            yield " ".join(declaration.split())


def flags(verb):
    return re.findall(r"^  (?:-\w,|   ) --[\w-]+", run_command(verb, "--help").stdout, re.MULTILINE)


def option_keys():
    message = run_command("cache", "-O", "Unknown=1", status=2).stderr.splitlines()[0]
    return message.partition("the options are ")[2].split(", ")


def python_names():
    members = {f"onemil.{name}": getattr(onemil, name) for name in onemil.__all__}
    for owner in onemil.Model, onemil.State:
        members |= {f"onemil.{owner.__name__}.{name}": each for name, each in vars(owner).items() if name[0] != "_"}
    for name, member in members.items():
        yield f"{name}({', '.join(inspect.signature(member).parameters)})" if callable(member) else name


def surface():
    lines = [f"onemil {verb} {flag.strip()}" for verb in VERBS for flag in flags(verb)]
    return [*declarations(), *lines, *(f"option {key}" for key in option_keys()), *python_names()]


def test_surface_is_unchanged():
    assert sorted(surface()) == sorted((ROOT / "tests/surface.txt").read_text().splitlines())


def test_manual_names_all_of_it():
    command, api, provider = ((ROOT / f"docs/{name}.md").read_text() for name in ("command-line", "c-api", "provider"))
    long_flags = {flag.split()[-1] for verb in VERBS for flag in flags(verb)}
    functions = re.findall(r"OM_API .*?(om_\w+)\(", "\n".join(declarations()))
    assert [flag for flag in long_flags if not re.search(rf"{flag}(?![\w-])", command)] == []
    assert [function for function in functions if f"`{function}`" not in api] == []
    assert [key for key in option_keys() if f"`{key}`" not in api + provider] == []


if __name__ == "__main__":
    print(*surface(), sep="\n")
