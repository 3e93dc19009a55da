"""Third-party libraries with their pretrained models, each used as an application would use it.

    python -m bench.workloads FOLDER                 makes the inputs
    python -m bench.workloads FOLDER NAME [OPTIONS]  runs one, on onemil if there are options, and prints its costs

This runs in the environment that bench.clients makes. Some of the models are not freely licensed: never ship them.
"""

import importlib.util
import json
import random
import resource
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

import onemil

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
MINILM = "Xenova/all-MiniLM-L6-v2"
MINILM_FILES = ["tokenizer.json", "config.json", "tokenizer_config.json", "special_tokens_map.json"]
WORDS = """invoice total amount due the quick brown fox jumps over lazy dog meeting on Tuesday please confirm delivery
    address weather report river station number garden window open morning light engine service""".split()  # noqa: SIM905
RATE = 16000

# Each gives the answers that an application would act on.
Workload = Callable[[Path], list[Any]]
WORKLOADS: dict[str, Workload] = {}
call_seconds: list[float] = []


def workload(function: Workload) -> Workload:
    WORKLOADS[function.__name__] = function
    return function


def sentence(rng: random.Random, fewest: int, most: int) -> str:
    return " ".join(rng.choices(WORDS, k=rng.randint(fewest, most)))


def picture(size: tuple[int, int], texts: list[tuple[int, int, str, int]]) -> Any:
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", size, "white")
    for x, y, text, height in texts:
        ImageDraw.Draw(image).text((x, y), text, "black", ImageFont.load_default(height))
    return image


def captchas() -> Iterator[Any]:
    rng = random.Random(2)
    for _ in range(60):
        text = rng.choices("abcdefhkmnprstwxy2345678", k=rng.randint(4, 6))
        yield picture((24 * len(text) + 20, 48), [(10 + 24 * i, rng.randint(0, 8), c, 32) for i, c in enumerate(text)])


def speaker(folder: Path) -> Callable[[str], np.ndarray]:
    from piper import PiperVoice, SynthesisConfig

    voice, plain = PiperVoice.load(folder / Path(VOICE).name), SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    return lambda text: np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text, plain)])


@workload
def rapidocr(_: Path) -> list[Any]:
    from rapidocr_onnxruntime import RapidOCR

    rng, engine, lines = random.Random(1), RapidOCR(), []
    for _page in range(8):
        texts = [(20, 20 + 56 * row, sentence(rng, 1, 6), rng.randint(20, 28)) for row in range(rng.randint(3, 8))]
        page = picture((rng.randint(600, 900), rng.randint(480, 700)), texts)
        lines += [line[1] for line in engine(np.array(page))[0] or ()]
    return lines


@workload
def ddddocr_int8(_: Path) -> list[Any]:
    from ddddocr import DdddOcr

    return list(map(DdddOcr(show_ad=False).classification, captchas()))


@workload
def ddddocr_beta(_: Path) -> list[Any]:
    from ddddocr import DdddOcr

    return list(map(DdddOcr(show_ad=False, beta=True).classification, captchas()))


@workload
def silero(folder: Path) -> list[Any]:
    """The package's own loop over frames needs PyTorch."""
    package = importlib.util.find_spec("silero_vad")
    assert package and package.origin
    session = ort.InferenceSession(Path(package.origin).parent / "data/silero_vad.onnx")
    audio, state, voiced = np.load(folder / "speech.npy"), np.zeros((2, 1, 128), np.float32), []
    for start in range(0, len(audio) - 576, 512):
        feed = {"input": audio[None, start : start + 576], "state": state, "sr": np.array(RATE)}
        score, state = session.run(None, feed)
        voiced.append(score.item() > 0.5)
    return voiced


@workload
def whisper_vad(folder: Path) -> list[Any]:
    from faster_whisper.vad import VadOptions, get_speech_timestamps

    audio, options = np.load(folder / "speech.npy"), VadOptions(min_silence_duration_ms=300)
    return [get_speech_timestamps(np.resize(audio, seconds * RATE), options) for seconds in range(62, 2, -2)]


@workload
def openwakeword(folder: Path) -> list[Any]:
    from openwakeword.model import Model

    engine, audio = Model(vad_threshold=0.3), (np.load(folder / "speech.npy") * 20000).astype(np.int16)
    frames = [engine.predict(audio[start : start + 1280]) for start in range(0, len(audio) - 1280, 1280)]
    return [[name for name, score in frame.items() if score > 0.5] for frame in frames]


@workload
def piper(folder: Path) -> list[Any]:
    rng, say = random.Random(4), speaker(folder)
    return [len(say(sentence(rng, 2, 7) + ".")) for _ in range(20)]


@workload
def piper_arabic(_: Path) -> list[Any]:
    from piper.tashkeel import TashkeelDiacritizer

    words = "ذهب الولد إلى المدرسة في الصباح وقرأ كتابا جديدا عن تاريخ المدينة".split()  # noqa: SIM905
    texts = [" ".join(words[first:] * times) for times in (1, 2, 3) for first in range(len(words) - 1)]
    return list(map(TashkeelDiacritizer(), texts))


def search(folder: Path) -> list[Any]:
    """The queries are the short documents, since rounding would decide between near ties."""
    from fastembed import TextEmbedding

    rng = random.Random(5)
    engine = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=str(folder))
    texts = [sentence(rng, 5, 60) for _ in range(96)]
    documents = np.array(list(engine.embed(texts, batch_size=8)))
    queries = [text for text in texts if text.count(" ") < 25]
    return [int((documents @ next(iter(engine.query_embed(query)))).argmax()) for query in queries]


@workload
def minilm(folder: Path) -> list[Any]:
    return search(folder / "minilm")


@workload
def minilm_int8(folder: Path) -> list[Any]:
    return search(folder / "minilm_int8")


def decode(folder: Path) -> list[Any]:
    """The likeliest token after a prompt of 32 tokens, and after each of 128 more, which are given one by one."""
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokens = tokenizer.encode(sentence(random.Random(6), 160, 160)).ids
    session = ort.InferenceSession(folder / "model.onnx")
    names = [output.name.replace("present", "past_key_values") for output in session.get_outputs()[1:]]
    cache, start, predicted = [np.zeros((1, 3, 0, 64), np.float32)] * len(names), 0, []
    for end in range(32, 161):
        feed = {"input_ids": np.array([tokens[start:end]]), "attention_mask": np.ones((1, end), np.int64)}
        logits, *cache = session.run(None, feed | dict(zip(names, cache)))
        predicted.append(int(logits[0, -1].argmax()))
        start = end
    return predicted


@workload
def smollm2_int4(folder: Path) -> list[Any]:
    return decode(folder / "smollm2")


def smollm2_unrounded(folder: Path) -> list[Any]:
    return decode(folder / "smollm2_unrounded")


def new_shapes(folder: Path) -> list[Any]:
    """For MiniLM, the seconds of the first call with each length, and of the second."""
    session = ort.InferenceSession(folder / "minilm/model.onnx")
    for length in range(3, 40):
        ids = np.full((1, length), 2000)
        for _ in range(2):
            session.run(None, {"input_ids": ids, "attention_mask": ids // ids, "token_type_ids": ids * 0})
    return [call_seconds[4::2], call_seconds[5::2]]


def time_sessions(options: dict[str, str] | None) -> None:
    """Most clients name their providers, so every session is given ours instead, and one thread."""
    providers: list[Any] = ["CPUExecutionProvider"]
    if options is not None:
        onemil.register()
        providers.insert(0, (onemil.get_ep_name(), options))

    class Session(ort.InferenceSession):
        def __init__(self, path: Path, sess_options: ort.SessionOptions | None = None, **_: Any) -> None:
            settings = sess_options or ort.SessionOptions()
            settings.intra_op_num_threads = settings.inter_op_num_threads = 1
            super().__init__(str(path), settings, providers=providers, enable_fallback=0)

        def run(self, *arguments: Any, **keywords: Any) -> Any:
            start = time.thread_time()
            outputs = super().run(*arguments, **keywords)
            call_seconds.append(time.thread_time() - start)
            return outputs

    ort.InferenceSession = Session


def make_inputs(folder: Path) -> None:
    from huggingface_hub import hf_hub_download, snapshot_download
    from scipy.signal import resample_poly

    for name, model in (("minilm", "model.onnx"), ("minilm_int8", "model_quantized.onnx")):
        (folder / name).mkdir(exist_ok=True)
        shutil.copyfile(hf_hub_download(MINILM, f"onnx/{model}"), folder / name / "model.onnx")
        for file in MINILM_FILES:
            shutil.copyfile(hf_hub_download(MINILM, file), folder / name / file)
    for file in (VOICE, VOICE + ".json"):
        shutil.copyfile(hf_hub_download("rhasspy/piper-voices", file), folder / Path(file).name)
    wanted = ["config.json", "generation_config.json", "model.safetensors", "tokenizer*.json"]
    snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=wanted, local_dir=folder / "smollm2-torch")

    say, parts = speaker(folder), []
    for text in ("Good morning.", "Alexa.", "What is the weather?", "Hey Jarvis.", "Set a five minute timer."):
        parts += [np.zeros(12000), resample_poly(say(text), 320, 441) * 0.6]
    audio = np.concatenate([*parts, np.zeros(RATE)])
    np.save(folder / "speech.npy", (audio + np.random.default_rng(0).normal(0, 0.002, len(audio))).astype(np.float32))


def main(folder: str, name: str | None = None, options: str = "null") -> None:
    if not name:
        make_inputs(Path(folder))
        return
    time_sessions(json.loads(options))
    answers = (WORKLOADS | {"new_shapes": new_shapes, "smollm2_unrounded": smollm2_unrounded})[name](Path(folder))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps({"answers": answers, "seconds": sum(call_seconds), "peak_bytes": peak}))


if __name__ == "__main__":
    main(*sys.argv[1:])
