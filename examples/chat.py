"""Chats through a package that `onemil convert --kv-cache` wrote, for models with the ChatML template.

python chat.py Chat.mlpackage tokenizer.json [PREFILL]
"""

import sys
from collections.abc import Iterator

import numpy as np
from tokenizers import Tokenizer

import onemil

LONGEST_REPLY = 256


class Conversation:
    def __init__(self, package: str, width: int) -> None:
        self.width = width
        self.prefill = onemil.Model(package, function_name="prefill")
        self.decode = onemil.Model(package, function_name="decode")
        self.state = self.decode.make_state()
        self.slots = self.state.read_state("keyCache").shape[2]
        self.start = 0

    def feed(self, tokens: list[int]) -> int:
        """Adds tokens to the cache, and gives the most likely next one."""
        while True:
            in_bulk = len(tokens) > 1 and self.start + self.width <= self.slots
            function, width = (self.prefill, self.width) if in_bulk else (self.decode, 1)
            chunk, tokens = tokens[:width], tokens[width:]
            inputs = {"input_ids": np.array([chunk + [0] * (width - len(chunk))]), "start": np.array([self.start])}
            logits = function.predict(inputs, state=self.state)["logits"]
            self.start += len(chunk)
            if not tokens:
                return int(logits[0, len(chunk) - 1].argmax())

    def reply(self, prompt: list[int], end: int) -> Iterator[int]:
        token = self.feed(prompt)
        for _ in range(min(LONGEST_REPLY, self.slots - self.start)):
            if token == end:
                return
            yield token
            token = self.feed([token])


def main(package: str, vocabulary: str, prefill: str = "64") -> None:
    conversation, tokenizer = Conversation(package, int(prefill)), Tokenizer.from_file(vocabulary)
    before = "<|im_start|>system\nYou are a helpful assistant."
    for line in sys.stdin:
        turn = f"{before}<|im_end|>\n<|im_start|>user\n{line.strip()}<|im_end|>\n<|im_start|>assistant\n"
        prompt, before = tokenizer.encode(turn).ids, ""
        if conversation.start + len(prompt) > conversation.slots:
            sys.exit("The cache is full. Convert with a larger --kv-cache for longer conversations.")
        print(tokenizer.decode(list(conversation.reply(prompt, tokenizer.token_to_id("<|im_end|>")))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
