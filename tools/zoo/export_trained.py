"""Exports a published language model, with its trained weights and without a cache, from tokens to logits."""

import argparse
import tempfile
import warnings
from pathlib import Path

import torch
import transformers as hf

from zoo.model import Model, Positional, Tensors


def language_model(repository: str) -> Model:
    axes = {"input_ids": "sequence", "attention_mask": "sequence"}
    loader = hf.AutoModelForCausalLM
    if hf.AutoConfig.from_pretrained(repository).is_encoder_decoder:
        axes["decoder_input_ids"], loader = "target", hf.AutoModelForSeq2SeqLM

    def feed() -> Tensors:
        return {name: torch.ones(1, 5 if axis == "target" else 7, dtype=torch.long) for name, axis in axes.items()}

    net = loader.from_pretrained(repository, dtype=torch.float32)
    return Model(net, feed, axes, [], ["logits"], lambda net, **inputs: net(**inputs, use_cache=False).logits)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("repository")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    hf.logging.disable_progress_bar()
    model = language_model(args.repository)
    example = model.feed()
    args.output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.output.parent, prefix=".") as scratch:
        written = Path(scratch, "model.onnx")
        torch.onnx.export(
            Positional(model, list(example)).eval(),
            tuple(example.values()),
            written,
            input_names=list(example),
            output_names=list(model.outputs),
            dynamic_axes={name: {1: axis} for name, axis in model.axes.items()},
            opset_version=17,
            dynamo=False,
        )
        written.rename(args.output)


if __name__ == "__main__":
    main()
