"""`onemil exec`: runs a Python program, unchanged, as if it had begun with `onemil.install()`."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from onemil._install import announce
from onemil._summary import summarise


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="onemil exec",
        usage="%(prog)s [-O NAME=VALUE]... [--summary] (SCRIPT | COMMAND | -m MODULE) [ARGUMENTS]",
        description="Runs a Python program so that its ONNX Runtime sessions, and those of its workers, use onemil.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "-O", "--option", action="append", default=[], metavar="NAME=VALUE", help="a provider option; may be repeated"
    )
    parser.add_argument("--summary", action="store_true", help="end by saying what served each model's calls")
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as `python -m` does")
    parser.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def _command(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> list[str]:
    if arguments.module:
        return [sys.executable, "-m", *arguments.module, *arguments.program]
    program = arguments.program[arguments.program[:1] == ["--"] :]
    if not program:
        parser.error("name the program to run")
    if os.path.exists(program[0]):
        return [sys.executable, *program]
    if not (found := shutil.which(program[0])):
        parser.error(f"'{program[0]}' is neither a file nor a command on PATH")
    return [found, *program[1:]]


def _wait_for(command: list[str]) -> int:
    """The terminal sends its signals to the child too. Others are passed on."""
    with subprocess.Popen(command, close_fds=False) as child:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for number in signal.SIGTERM, signal.SIGHUP:
            signal.signal(number, lambda received, _: child.send_signal(received))
    return child.returncode if child.returncode >= 0 else 128 - child.returncode


def main(words: list[str]) -> int:
    parser = _parser()
    arguments = parser.parse_args(words)
    command = _command(parser, arguments)
    if bad := [word for word in arguments.option if "=" not in word]:
        parser.error(f"-O takes NAME=VALUE, not '{bad[0]}'")
    options = dict(word.split("=", 1) for word in arguments.option)
    if arguments.summary and "reportfile" in map(str.lower, options):
        parser.error("--summary keeps the reports to itself; leave out one of it and ReportFile")
    try:
        announce(options)
    except ValueError as error:
        parser.error(str(error))
    if not arguments.summary:
        os.execv(command[0], command)
    with tempfile.TemporaryDirectory(prefix="onemil-exec-", ignore_cleanup_errors=True) as reports:
        announce(options, reports)
        status = _wait_for(command)
        print(*summarise(Path(reports)), sep="\n", file=sys.stderr)
    return status
