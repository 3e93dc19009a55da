"""Speech from a Piper voice, and what Whisper needs around its encoder to transcribe it."""

import numpy as np
from huggingface_hub import hf_hub_download
from scipy.signal import get_window, resample_poly
from tokenizers import Tokenizer

from harness.sessions import cpu_session
from zoo import pretrained

WHISPER = "Xenova/whisper-tiny"
RATE, WINDOW, HOP, BANDS, FRAMES = 16000, 400, 160, 80, 3000
PROMPT = ("<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>")
MOST_TOKENS = 200


def speak(phonemes: list[str]) -> np.ndarray:
    """With half a second between the sentences. The voice has 22,050 samples a second."""
    voice = cpu_session(hf_hub_download(pretrained.PIPER, pretrained.VOICE))
    sentences = [voice.run(None, feed)[0].ravel() for feed in pretrained.piper_feeds(phonemes)]
    return np.concatenate([np.pad(resample_poly(sentence, RATE, 22050), RATE // 4) for sentence in sentences])


def mel_filters() -> np.ndarray:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz, or 15 mels."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    bins = np.fft.rfftfreq(WINDOW, 1 / RATE)
    corners = zip(edges, edges[1:], edges[2:])
    return np.array([np.interp(bins, (low, top, high), (0, 2 / (high - low), 0)) for low, top, high in corners])


def features(audio: np.ndarray) -> np.ndarray:
    """The encoder's input, for up to 30 seconds."""
    padded = np.pad(np.pad(audio, (0, FRAMES * HOP - len(audio))), WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[::HOP][:FRAMES]
    power = np.abs(np.fft.rfft(frames * get_window("hann", WINDOW))) ** 2
    levels = np.log10(np.maximum(mel_filters() @ power.T, 1e-10))
    result: np.ndarray = (np.maximum(levels, levels.max() - 8) + 4) / 4
    return result[None].astype(np.float32)


def transcript(encoded: np.ndarray) -> str:
    """Greedy decoding on the CPU provider, without the cache."""
    tokenizer = Tokenizer.from_file(hf_hub_download(WHISPER, "tokenizer.json")).compile()
    decoder = cpu_session(hf_hub_download(WHISPER, "onnx/decoder_model_merged.onnx"))
    feed = {i.name: np.zeros((1, 6, 0, 64), np.float32) for i in decoder.get_inputs() if i.name.startswith("past")}
    feed |= {"encoder_hidden_states": encoded, "use_cache_branch": np.array([False])}
    vocabulary = tokenizer.get_vocab()
    tokens = [vocabulary[token] for token in PROMPT]
    while len(tokens) < MOST_TOKENS and tokens[-1] != vocabulary["<|endoftext|>"]:
        tokens.append(int(decoder.run(["logits"], feed | {"input_ids": np.array([tokens])})[0][0, -1].argmax()))
    return str(tokenizer.decode(tokens[len(PROMPT) : -1])).strip()
