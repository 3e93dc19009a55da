"""Published models from huggingface.co, with real inputs for them."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download, list_repo_files
from tokenizers import CompiledTokenizer, Tokenizer

from zoo import variants

MINILM = "Xenova/all-MiniLM-L6-v2"
PIPER = "rhasspy/piper-voices"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

SENTENCES = [
    "Hello.",
    "The ferry leaves at dawn, weather permitting.",
    "A compiler translates a program from one language into another without changing what it means.",
    "When the storm had passed, the villagers walked down to the harbour, counted the boats, mended the nets that "
    "could be mended, and agreed that next year, whatever it cost, they would build the sea wall a metre higher.",
]
PHONEMES = ["həlˈoʊ wˈɜːld.", "ðə fˈɛɹi lˈiːvz æt dˈɔːn, wˈɛðɚ pɚmˈɪɾɪŋ."]  # noqa: RUF001

Feed = dict[str, np.ndarray]


class Pretrained(NamedTuple):
    name: str
    model: Path
    feeds: list[Feed]
    may_split: bool = False
    cuts: tuple[str, ...] = ()  # tensors whose last bits the rest of the model amplifies; see stages.py


def sentence_feed(tokenizer: CompiledTokenizer, sentences: list[str]) -> Feed:
    rows = [tokenizer.encode(sentence).ids for sentence in sentences]
    ids = np.array([[*row, *[0] * (max(map(len, rows)) - len(row))] for row in rows], np.int64)
    ids = ids[:, ids.any(axis=0)]  # The tokenizer's file asks for padding to a fixed length, with token 0.
    return {"input_ids": ids, "attention_mask": (ids != 0).astype(np.int64), "token_type_ids": np.zeros_like(ids)}


def minilm() -> Iterator[Pretrained]:
    """Each ONNX variant, on each sentence alone and on all as a padded batch. One that is not listed is made here."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json")).compile()
    feeds = [sentence_feed(tokenizer, batch) for batch in [*([sentence] for sentence in SENTENCES), SENTENCES]]
    files = sorted(name for name in list_repo_files(MINILM) if name.endswith(".onnx"))
    for file in files:
        yield Pretrained(f"minilm/{Path(file).name}", Path(hf_hub_download(MINILM, file)), feeds)
    source = Path(hf_hub_download(MINILM, "onnx/model.onnx"))
    for recipe in variants.RECIPES:
        if f"onnx/model_{recipe}.onnx" not in files:
            with tempfile.TemporaryDirectory() as folder:
                model = variants.make(recipe, source, Path(folder, "model.onnx"))
                yield Pretrained(f"minilm/{recipe}, made here", model, feeds)


def piper_feeds(phonemes: list[str]) -> Iterator[Feed]:
    """With both noise scales at 0."""
    table = json.loads(Path(hf_hub_download(PIPER, f"{VOICE}.json")).read_text("utf-8"))["phoneme_id_map"]
    for text in phonemes:
        ids = np.array([[code for symbol in "_".join(f"^{text}$") for code in table[symbol]]], np.int64)
        lengths, scales = np.array([ids.size], np.int64), np.array([0, 1, 0], np.float32)
        yield {"input": ids, "input_lengths": lengths, "scales": scales}


def piper() -> Iterator[Pretrained]:
    """The length of its speech depends on data, so it cannot be whole. Its vocoder magnifies rounding tenfold, to
    about the tolerance, so it is cut before that."""
    model, feeds = Path(hf_hub_download(PIPER, VOICE)), list(piper_feeds(PHONEMES))
    yield Pretrained(f"piper/{Path(VOICE).name}", model, feeds, True, ("/Mul_7_output_0",))


def kokoro() -> Iterator[Pretrained]:
    """With a random style. It takes sines of thousands of radians, and the phases of frequencies that are all but
    silent, so it is cut before both."""
    table = json.loads(Path(hf_hub_download(KOKORO, "tokenizer.json")).read_text("utf-8"))["model"]["vocab"]
    feed: Feed = {
        "input_ids": np.array([[0, *(table[symbol] for symbol in PHONEMES[0]), 0]], np.int64),
        "style": np.random.default_rng(0).normal(0, 0.15, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }
    cuts = tuple(f"/decoder/decoder/generator/{node}_output_0" for node in ("m_source/l_sin_gen/Transpose_3", "STFT"))
    yield Pretrained("kokoro/model.onnx", Path(hf_hub_download(KOKORO, "onnx/model.onnx")), [feed], True, cuts)


MODELS = {"minilm": minilm, "piper": piper, "kokoro": kokoro}
