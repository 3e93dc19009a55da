"""Chats through a package that `onemil convert --kv-cache` wrote. It needs transformers, for the tokenizer alone.

python chat.py Chat.mlpackage TOKENIZER_FOLDER [PREFILL]
"""

import sys

import numpy as np
from transformers import AutoTokenizer

import onemil

LONGEST_REPLY = 256


class Decoder:
    def __init__(self, package: str, width: int) -> None:
        self.width = width
        self.prefill = onemil.Model(package, function_name="prefill")
        self.decode = onemil.Model(package, function_name="decode")
        self.state = self.decode.make_state()
        self.slots = self.state.read_state("keyCache").shape[2]
        self.cached: list[int] = []

    def next_token(self, tokens: list[int]) -> int:
        """The most likely one. It reads only those from the first that the cache does not hold."""
        start = 0
        while start < min(len(self.cached), len(tokens) - 1) and self.cached[start] == tokens[start]:
            start += 1
        while start < len(tokens):
            in_bulk = len(tokens) - start > 1 and start + self.width <= self.slots
            function, width = (self.prefill, self.width) if in_bulk else (self.decode, 1)
            chunk = tokens[start : start + width]
            inputs = {"input_ids": np.array([chunk + [0] * (width - len(chunk))]), "start": np.array([start])}
            logits = function.predict(inputs, state=self.state)["logits"]
            start += len(chunk)
        self.cached = tokens
        return int(logits[0, len(chunk) - 1].argmax())

    def reply(self, prompt: list[int], end: int) -> list[int]:
        tokens: list[int] = []
        while len(tokens) < min(LONGEST_REPLY, self.slots - len(prompt)):
            if (token := self.next_token(prompt + tokens)) == end:
                break
            tokens.append(token)
        return tokens


def main(package: str, folder: str, prefill: str = "64") -> None:
    decoder, tokenizer = Decoder(package, int(prefill)), AutoTokenizer.from_pretrained(folder)
    messages = []
    for line in sys.stdin:
        messages.append({"role": "user", "content": line.strip()})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)["input_ids"]
        if len(prompt) >= decoder.slots:
            sys.exit("The cache is full. Convert with a larger --kv-cache for longer conversations.")
        reply = tokenizer.decode(decoder.reply(prompt, tokenizer.eos_token_id))
        messages.append({"role": "assistant", "content": reply})
        print(reply, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
