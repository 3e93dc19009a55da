"""Embeds 1,000 sentences with the pretrained MiniLM and default options, and checks what their lengths cost."""

import json
import re
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from random import Random
from typing import Any, NamedTuple

import numpy as np
import onnxruntime as ort
from coremltools.proto.Model_pb2 import Model
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from harness.compare import difference
from harness.padding import MODEL_FILE
from harness.sessions import cpu_session, plugin_session
from harness.worker import Worker
from zoo.pretrained import MINILM, Feed, sentence_feed

COUNT = 1000
TIMEOUT = 3600


class Served(NamedTuple):
    answers: np.ndarray
    report: dict[str, Any]
    memory: int  # the growth of the peak


def sentences() -> list[str]:
    """From the paragraphs of the Python language reference, which comes with the interpreter."""
    paragraphs = (" ".join(part.split()) for text in topics.values() for part in text.split("\n\n"))
    prose = (paragraph for paragraph in paragraphs if re.fullmatch(r"[A-Z].*\.", paragraph))
    found = {sentence for paragraph in prose for sentence in re.split(r"(?<=[a-z]{2}\.) (?=[A-Z])", paragraph)}
    return Random(0).sample(sorted(found), COUNT)


def length_of(feed: Feed) -> int:
    return int(feed["input_ids"].shape[1])


def embed(session: ort.InferenceSession, feeds: list[Feed]) -> np.ndarray:
    """The first token and the last of each, in one array, so that keeping them does not fragment the heap."""
    answers = np.empty((len(feeds), 2, session.get_outputs()[0].shape[-1]), np.float32)
    for answer, feed in zip(answers, feeds):
        answer[:] = session.run(None, feed)[0][0, [0, -1]]
    return answers


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def serve(model: Path, folder: Path, feeds: list[Feed]) -> Served:
    report, before = folder / "report.json", peak_bytes()
    folder.mkdir()
    session = plugin_session(model, {"Strict": None, "ModelCacheDirectory": folder, "ReportFile": report})
    answers = embed(session, feeds)
    while '"loading"' in report.read_text():
        time.sleep(0.1)
    del session
    (partition,) = json.loads(report.read_text())["partitions"]
    return Served(answers, partition, peak_bytes() - before)


def serve_afresh(model: Path, folder: Path, feeds: list[Feed]) -> Served:
    with Worker(partial(serve, model, folder), TIMEOUT) as worker:
        return worker(feeds)


def count_ops(package: Path) -> int:
    """Those that depend on an input. The others are constants."""
    main = Model.FromString((package / MODEL_FILE).read_bytes()).mlProgram.functions["main"]
    varying, count = {value.name for value in main.inputs}, 0
    for op in main.block_specializations[main.opset].operations:
        if any(argument.name in varying for operand in op.inputs.values() for argument in operand.arguments):
            varying |= {value.name for value in op.outputs}
            count += 1
    return count


def multiply_adds(config: dict[str, int], length: int) -> int:
    """Of one layer: its projections, its feed-forward part and its attention."""
    width = config["hidden_size"]
    return length * width * (4 * width + 2 * config["intermediate_size"] + 2 * length)


def work_ratio(report: dict[str, Any], lengths: list[int]) -> float:
    """Counted from the architecture, not taken from onemil's own estimate."""
    cost = partial(multiply_adds, json.loads(Path(hf_hub_download(MINILM, "config.json")).read_text()))
    at_capacity = sum(each["calls"] * cost(int(each["inputs"].split(":")[-1])) for each in report["capacities"])
    unpadded = sum(
        each.get("padded_calls", 0) * cost(int(re.findall(r"\d+", each["inputs"])[-1])) for each in report["variants"]
    )
    return float(1 + (at_capacity - unpadded) / sum(map(cost, lengths)))


def checks(model: Path, feeds: list[Feed], folder: Path) -> Iterator[tuple[str, bool]]:
    lengths = sorted(map(length_of, feeds))
    median = lengths[COUNT // 2]
    steady = [{name: np.resize(value, (1, median)) for name, value in feed.items()} for feed in feeds]
    print(f"{COUNT} sentences of {lengths[0]} to {lengths[-1]} tokens, with a median of {median}")
    one, many = serve_afresh(model, folder / "one", steady), serve_afresh(model, folder / "many", feeds)

    right = sum(not difference(got, want) for got, want in zip(many.answers, embed(cpu_session(model), feeds)))
    yield f"{right} have the CPU provider's answers", right == COUNT
    served, programs = many.report["calls"] - many.report["host_calls"], many.report["compiles"]
    yield f"{served} are served by programs", served >= 0.98 * COUNT
    yield f"{programs} programs: {', '.join(each['inputs'] for each in many.report['capacities'])}", programs <= 6
    work = work_ratio(many.report, lengths)
    yield f"{work:.2f} times the unpadded work", work <= 1.5
    ops, static = (max(map(count_ops, (folder / name).rglob("*.mlpackage"))) for name in ("many", "one"))
    yield f"{ops} ops against {static} in a program for one length", ops <= 1.1 * static
    ratio = many.memory / one.memory
    yield (
        f"{many.memory / 1e6:.0f} MB against {one.memory / 1e6:.0f} MB at the median length, {ratio:.2f}x",
        ratio <= 1.3,
    )


def main() -> int:
    model = Path(hf_hub_download(MINILM, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json")).compile()
    feeds = [sentence_feed(tokenizer, [sentence]) for sentence in sentences()]
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        for text, passed in checks(model, feeds, Path(folder)):
            print("ok    " if passed else "FAILED", text, flush=True)
            failed |= not passed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
