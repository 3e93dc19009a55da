"""Converts the pretrained MiniLM to float16, and to bits chosen for each layer, and holds both packages to the CPU
provider's embeddings of sentences that played no part in the choice."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import onemil
from harness.disk import disk_usage
from harness.sessions import cpu_session
from zoo.pretrained import MINILM, SENTENCES, sentence_feed

UNSEEN = [
    "cat",
    "Thanks!",
    "Where is the nearest station?",
    "A man is eating noodles in the rain.",
    "Error 404: the page could not be found.",
    "Preheat the oven to 180 degrees, and grease two tins.",
    "The central bank left its rate unchanged for a third month.",
    "She tuned the cello, closed her eyes, and began the slow movement.",
    "Mitochondria turn the energy of food into a form that cells can use.",
    "I ordered the blue one but received green, and nobody answers my emails.",
    "The tenant shall return the premises in the condition in which they were received.",
    "Two goals in the last five minutes turned a dull defeat into the match of the season, and the crowd stayed.",
]


def convert(model: Path, package: Path, *options: str | Path) -> Path:
    dims = "--dim=batch_size=1", "--dim=sequence_length=1:512"
    subprocess.run(["onemil", "convert", model, "-o", package, "--quiet", *dims, *options], check=True)
    return package


def embeddings(hidden: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The mean over each sentence's tokens, at unit length."""
    sums: np.ndarray = (hidden.astype(np.float64) * mask[..., None]).sum(axis=1)
    sums /= np.linalg.norm(sums, axis=1, keepdims=True)
    return sums


def main() -> int:
    model = Path(hf_hub_download(MINILM, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json")).compile()
    feeds, reference = [sentence_feed(tokenizer, [sentence]) for sentence in UNSEEN], cpu_session(model)
    want = np.vstack([embeddings(reference.run(None, feed)[0], feed["attention_mask"]) for feed in feeds])
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        for number, sentence in enumerate(SENTENCES):
            (data := Path(folder, f"test_data_set_{number}")).mkdir()
            for k, array in enumerate(sentence_feed(tokenizer, [sentence]).values()):
                np.save(data / f"input_{k}.npy", array)
        whole = disk_usage(convert(model, Path(folder, "fp32.mlpackage")))
        chosen = "--weights=palette4", "--target=ios18", "--tolerance=0.07", "--data", folder
        for name, options, least_cosine, largest_share in ("fp16", (), 0.999, 0.55), ("chosen", chosen, 0.99, 0.2):
            package = convert(model, Path(folder, f"{name}.mlpackage"), "--precision=fp16", *options)
            results = onemil.Model(package).predict(feeds)
            got = np.vstack([embeddings(r["last_hidden_state"], f["attention_mask"]) for r, f in zip(results, feeds)])
            cosine, share = (got * want).sum(axis=1).min(), disk_usage(package) / whole
            print(f"{name}: lowest cosine similarity of {len(UNSEEN)} sentences {cosine:.6f} (at least {least_cosine})")
            print(f"{name}: {share:.1%} of the size of the float32 package (at most {largest_share:.0%})")
            passed &= bool(cosine >= least_cosine and share <= largest_share)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
