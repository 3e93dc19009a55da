"""Converts pretrained models to float16, and holds each package to one segment and to the CPU provider's answers."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import onemil
from bench.measure import command_cost, medians
from harness.compare import relative_error
from harness.disk import disk_usage
from harness.segments import segments
from harness.sessions import cpu_session
from zoo import speech, store, texts
from zoo.pretrained import MINILM, SENTENCES, Feed, sentence_feed

POSITIONS = 500
NEURAL_ENGINE = "CPUAndNeuralEngine"  # the simulator then overflows where that is reported to

# What was measured, and whether it is within its limit.
Findings = Iterator[tuple[str, bool]]


def convert(model: Path, package: Path, *options: str | Path) -> float:
    """Gives the processor time."""
    return command_cost("onemil", "convert", model, "-o", package, "--force", "--quiet", *options).processor_seconds


def predict(package: Path, feeds: list[Feed]) -> list[np.ndarray]:
    """The first output for each feed."""
    results = onemil.Model(package, compute_units=NEURAL_ENGINE).predict(feeds)
    return [next(iter(result.values())) for result in results]


def one_segment(package: Path) -> tuple[str, bool]:
    count = segments(package)
    return f"segments: {count} (at most 1)", count == 1


def tokenizer_of(repository: str) -> Any:
    return Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json")).compile()


def token_feed(ids: list[int]) -> Feed:
    return {"input_ids": np.array([ids], np.int64), "attention_mask": np.ones((1, len(ids)), np.int64)}


def save_samples(folder: Path, feeds: Iterable[Feed]) -> None:
    for number, feed in enumerate(feeds):
        (data := folder / f"test_data_set_{number}").mkdir()
        for k, array in enumerate(feed.values()):
            np.save(data / f"input_{k}.npy", array)


def embeddings(states: list[np.ndarray]) -> np.ndarray:
    """The mean over each sentence's tokens, at unit length."""
    sums = np.vstack([hidden.sum(axis=1, dtype=np.float64) for hidden in states])
    sums /= np.linalg.norm(sums, axis=1, keepdims=True)
    return sums


def minilm(_: Path, folder: Path) -> Findings:
    """Also with bits chosen for each layer, from other sentences than those that judge it."""
    model, tokenizer = Path(hf_hub_download(MINILM, "onnx/model.onnx")), tokenizer_of(MINILM)
    feeds, reference = [sentence_feed(tokenizer, [sentence]) for sentence in texts.UNSEEN], cpu_session(model)
    want = embeddings([reference.run(None, feed)[0] for feed in feeds])
    save_samples(folder, (sentence_feed(tokenizer, [sentence]) for sentence in SENTENCES))
    package, dims = folder / "model.mlpackage", ("--dim=batch_size=1", "--dim=sequence_length=1:512")
    convert(model, package, *dims)
    whole = disk_usage(package)
    chosen = "--weights=palette4", "--target=ios18", "--tolerance=0.07", "--data", folder
    for name, options, least, most in ("fp16", (), 0.9999, 0.55), ("chosen bits", chosen, 0.99, 0.2):
        convert(model, package, "--precision=fp16", *dims, *options)
        cosine = (embeddings(predict(package, feeds)) * want).sum(axis=1).min()
        share = disk_usage(package) / whole
        yield one_segment(package)
        yield f"{name}: lowest cosine of {len(feeds)} sentences {cosine:.6f} (at least {least})", cosine >= least
        yield f"{name}: {share:.1%} of the size in fp32 (at most {most:.0%})", share <= most


def language_model(repository: str, zoo: Path, folder: Path) -> Findings:
    model, package = store.trained(zoo, repository), folder / "model.mlpackage"
    feed = token_feed(tokenizer_of(repository).encode(texts.PASSAGE).ids[:POSITIONS])
    converting = partial(convert, model, package, f"--dim=sequence={POSITIONS}")
    single, half = medians([converting, partial(converting, "--precision=fp16")], 5)
    yield f"converts in {half:.2f} s, and {single:.2f} s in fp32 (at most 1.5 times)", half <= 1.5 * single
    converting("--precision=fp16")
    yield one_segment(package)
    (got,), (want,) = predict(package, [feed]), cpu_session(model).run(None, feed)
    same = np.mean((got.argmax(-1) == want.argmax(-1)) & np.isfinite(got).all(-1))
    yield f"the same top token at {same:.1%} of {POSITIONS} positions (at least 98%)", same >= 0.98


def whisper(_: Path, folder: Path) -> Findings:
    model, package = Path(hf_hub_download(speech.WHISPER, "onnx/encoder_model.onnx")), folder / "model.mlpackage"
    feed = {"input_features": speech.features(speech.speak(texts.SPEECH))}
    convert(model, package, "--precision=fp16", f"--shape=input_features=1x{speech.BANDS}x{speech.FRAMES}")
    yield one_segment(package)
    got, want = map(speech.transcript, (predict(package, [feed])[0], cpu_session(model).run(None, feed)[0]))
    yield f"the transcript is {got!r}" + (", as in fp32" if got == want else f", and in fp32 {want!r}"), got == want


def t5(zoo: Path, folder: Path) -> Findings:
    """Its residual stream passes 65504. The decoder is given the answer that float32 generates."""
    repository, end_token, most_tokens = "google/flan-t5-small", 1, 24
    model, package = store.trained(zoo, repository), folder / "model.mlpackage"
    tokenizer, reference = tokenizer_of(repository), cpu_session(model)

    def answered(prompt: str) -> tuple[Feed, np.ndarray]:
        answer = [0]
        while True:
            feed = token_feed(tokenizer.encode(prompt).ids) | {"decoder_input_ids": np.array([answer], np.int64)}
            (logits,) = reference.run(None, feed)
            answer.append(int(logits[0, -1].argmax()))
            if answer[-1] == end_token or len(answer) > most_tokens:
                return feed, logits

    save_samples(folder, [answered(texts.CALIBRATION)[0]])
    dims = "--dim=sequence=1:512", f"--dim=target=1:{most_tokens}"
    seconds = convert(model, package, "--precision=auto", "--data", folder, f"--compute-units={NEURAL_ENGINE}", *dims)
    yield f"--precision auto on one sentence takes {seconds:.1f} s (at most 15)", seconds <= 15
    yield one_segment(package)
    feeds, wanted = zip(*map(answered, texts.PROMPTS))
    pairs = list(zip(predict(package, list(feeds)), wanted))
    error = np.max([relative_error(got, want) for got, want in pairs])
    yield f"largest error of the logits for {len(pairs)} other prompts {error:.1e} (at most 0.01)", error <= 0.01
    same = np.concatenate([got.argmax(-1)[0] == want.argmax(-1)[0] for got, want in pairs])
    yield f"the same top token at {same.sum()} of {same.size} positions (at least 98%)", same.mean() >= 0.98


CHECKS: dict[str, Callable[[Path, Path], Findings]] = {
    "minilm": minilm,
    "gpt2": partial(language_model, "openai-community/gpt2"),
    "smollm2": partial(language_model, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "whisper": whisper,
    "t5": t5,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="zoo.half", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"default: all of {', '.join(CHECKS)}")
    parser.add_argument("--zoo", type=Path, default=store.ROOT / "build/zoo", help="the folder of exports")
    args = parser.parse_args()
    if unknown := set(args.models) - set(CHECKS):
        parser.error(f"no model {', '.join(unknown)}; choose from {', '.join(CHECKS)}")
    outcomes = []
    for name in args.models or CHECKS:
        with tempfile.TemporaryDirectory() as folder:
            for finding, passed in CHECKS[name](args.zoo, Path(folder)):
                print(f"{'ok' if passed else 'FAIL':4} {name}: {finding}", flush=True)
                outcomes.append(passed)
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
