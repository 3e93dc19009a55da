"""`verify` and `bench` on what `convert --kv-cache` wrote."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node, make_tensor_value_info

from support import ENGINE, case, parse, random
from support.commands import run_command
from support.decoders import decoder, genai_decoder, tokens
from support.jobs import WITH_ORT, refusal, report, save

SLOTS = 24
FORMS = {
    "state": ["--prefill", 5],
    "stateless": ["--prefill", 5, "--decoder", "stateless"],
    "swift-transformers": ["--decoder", "swift-transformers"],
}


@pytest.fixture
def convert(tmp_path):
    def converted(model, *flags):
        source = model if isinstance(model, type(tmp_path)) else save(model, tmp_path / "model.onnx")
        run_command("convert", source, "-o", tmp_path / "model.mlpackage", "--kv-cache", SLOTS, *flags)
        return source, tmp_path / "model.mlpackage"

    return converted


def verify(*arguments, status=0):
    __tracebackhide__ = True
    return report("verify", *arguments, "--engine", ENGINE, status=status)


def calls(result):
    return {each["function"]: each["calls"] for each in result["decoder"]["outputs"]}


def merged(activation="Tanh"):
    """It computes `memory` from an encoder's output in its first step."""
    return parse(
        f"""(int64[b,n] input_ids, float[b,frames,4] heard, float[b,past,4] own, float[b,frames,4] memory,
            bool[1] use_cache_branch) => (logits, own_out, memory_out) {{
        x = Gather(table, input_ids)
        logits, own_out, memory_out = If(use_cache_branch) <
            then_branch = later () => (float[b,n,4] l, float[b,t,4] o, float[0] m) {{
                o = Concat<axis = 1>(own, x)  both = Concat<axis = 1>(o, memory)  l = ReduceMean<axes = [1]>(both)
                m = Identity(nothing) }},
            else_branch = first () => (float[b,n,4] l0, float[b,t,4] o0, float[b,frames,4] m0) {{
                o0 = Identity(x)  m0 = {activation}(heard)  both0 = Concat<axis = 1>(x, m0)
                l0 = ReduceMean<axes = [1]>(both0) }}> }}""",
        opset=17,
        table=random(50, 4),
        nothing=np.zeros(0, np.float32),
    )


@pytest.mark.parametrize("form", FORMS)
def test_verify_takes_a_prompt_and_then_steps_up_to_the_last_slot(convert, form):
    result = verify(*convert(decoder(window=7), *FORMS[form]))
    found = result["decoder"]
    assert result["passed"] and (found["form"], found["prompt_tokens"], found["new_tokens"]) == (form, 12, 12)
    assert calls(result) == {"prefill": 1 if form == "swift-transformers" else 3, "decode": 12}
    assert found["choices"] == found["same_choices"] == SLOTS
    assert all(0 < each["relative_error"] < 0.01 for each in found["outputs"])


@pytest.mark.parametrize("form", FORMS)
def test_verify_finds_a_difference_that_only_later_steps_have(convert, tmp_path, form):
    _, package = convert(decoder(), *FORMS[form])
    other = save(decoder(window=15), tmp_path / "other.onnx")
    result = verify(other, package, status=1)
    assert {each["function"]: each["passed"] for each in result["decoder"]["outputs"]} == {
        "prefill": True,
        "decode": False,
    }
    assert result["divergence"]["function"] == "decode" and result["divergence"]["start"] >= 15
    assert verify(other, package, "--prompt-tokens", 8, "--new-tokens", 7)["passed"]
    assert verify(other, package, "--prompt-tokens", 20, status=1)["divergence"]["function"] == "prefill"


@pytest.mark.parametrize(
    ("model", "flags", "expected"),
    [
        (genai_decoder, ["--prefill", 8], {"prefill": 2, "decode": 12}),
        (lambda: case("zoo/llama-tiny-dynamo-dynamic") / "model.onnx", [], {"prefill": 1, "decode": 12}),
        (lambda: decoder(causal=False), [], {"decode": 24}),
        (decoder, ["--rename", "start=at", "--rename", "logits=scores"], {"prefill": 1, "decode": 12}),
        (decoder, ["--target", "ios17"], {"decode": 24}),
        (decoder, ["--target", "ios17", "--prefill", 5, "--function", "prefill"], {"prefill": 12}),
        (merged, ["--dim", "frames=3"], {"decode": 24}),
        (merged, ["--dim", "frames=3", "--target", "ios17"], {"decode": 24}),
    ],
)
def test_verify_needs_none_of_the_options_that_convert_had(convert, model, flags, expected):
    assert calls(verify(*convert(model(), *flags))) == expected


def test_verify_checks_what_is_computed_once_from_an_encoder(convert, tmp_path):
    _, package = convert(merged(), "--dim", "frames=3")
    assert verify(save(merged("Neg"), tmp_path / "other.onnx"), package, status=1)["divergence"]["start"] == 0


def test_verify_asks_for_an_encoders_real_output(convert, tmp_path):
    _, package = convert(merged(), "--dim", "frames=3")
    line = "verify", save(merged("Neg"), tmp_path / "other.onnx"), package
    assert "--input heard=FILE" in run_command(*line, status=1, env=WITH_ORT).stdout
    np.save(tmp_path / "heard.npy", random(1, 3, 4))
    assert "=FILE" not in run_command(*line, "--input", f"heard={tmp_path}/heard.npy", status=1, env=WITH_ORT).stdout


def test_convert_says_where_each_input_of_a_step_comes_from(tmp_path):
    def printed(model, *flags):
        line = "convert", save(model, tmp_path / "m.onnx"), "-o", tmp_path / "m.mlpackage", "--force"
        return run_command(*line, "--kv-cache", SLOTS, "--dim", "frames=3", *flags).stdout

    assert "= [:]\n  inputs.merge(" in printed(merged())
    assert "--function encode" in printed(merged(), "--target", "ios17")
    masked = merged()
    masked.graph.input.append(make_tensor_value_info("encoder_mask", TensorProto.FLOAT, ["b", "frames"]))
    masked.graph.node.append(make_node("Neg", ["encoder_mask"], ["hidden"]))
    masked.graph.output.append(make_tensor_value_info("hidden", TensorProto.FLOAT, None))
    assert "= otherInputs\n  inputs.merge(" in printed(masked)


def test_a_prompt_is_enough_to_choose_the_precision(convert, tmp_path):
    """Its second layer overflows float16."""
    model = parse(
        """(int64[b,n] input_ids, int64[b,total] attention_mask, int64[b,n] position_ids, float[b,past,16] own)
        => (logits, own_out) {
        e = Gather(table, input_ids)  at = Gather(table, position_ids)  x = Add(e, at)
        own_out = Concat<axis = 1>(own, x)  seen = Cast<to = 1>(attention_mask)  all = MatMul(seen, own_out)
        a = MatMul(all, up)  r = Relu(a)  h = MatMul(r, up)  s = Relu(h)  logits = MatMul(s, down) }""",
        opset=17,
        table=random(50, 16),
        up=200 * random(16, 16, seed=1),
        down=random(16, 16, seed=2) / 2000,
    )
    np.save(tmp_path / "prompt.npy", tokens(20))
    prompt = "--input", f"input_ids={tmp_path / 'prompt.npy'}"
    source, package = convert(model, "--precision", "fp16")
    assert not verify(source, package, *prompt, status=1)["passed"]
    line = "convert", source, "-o", package, "--force", "--kv-cache", SLOTS, "--precision", "auto"
    assert "a prompt with --input" in refusal(*line, status=2)
    assert report(*line, *prompt)["scale_fp16"]
    assert verify(source, package, *prompt)["passed"]
    for shape in (2, 3), (1, 0):
        np.save(tmp_path / "prompt.npy", np.ones(shape, np.int64))
        assert "give one row of tokens" in refusal(*line, *prompt)


def test_a_prompt_is_enough_to_choose_the_bits(convert, tmp_path):
    np.save(tmp_path / "prompt.npy", tokens(20))
    prompt = "--input", f"input_ids={tmp_path / 'prompt.npy'}"
    source, package = convert(genai_decoder(), "--weights", "palette4", "--tolerance", 0.02, *prompt)
    assert all(each["snr_db"] > 25 for each in verify(source, package, *prompt)["decoder"]["outputs"])


def test_a_decoder_that_draws_random_numbers(convert):
    model = parse(
        """(int64[b,n] input_ids, float[b,past,4] own) => (logits, own_out) {
        x = Gather(table, input_ids)  own_out = Concat<axis = 1>(own, x)  mean = ReduceMean<axes = [1]>(own_out)
        noise = RandomUniformLike(mean)  logits = Add(mean, noise) }""",
        opset=17,
        table=random(50, 4),
    )
    source, package = convert(model, "--decoder", "stateless")
    assert calls(verify(source, package)) == {"decode": 24}
    assert report("bench", package, "--runs", 1)["tokens_per_second"] > 0


def test_a_single_call_of_a_genai_export_has_no_padding(tmp_path):
    source = save(genai_decoder(), tmp_path / "model.onnx")
    assert verify(source, *(f"--dim={dim}" for dim in ("n=8", "total=8", "width=16")))["passed"]


def test_verify_takes_a_given_prompt_and_one_function(convert, tmp_path):
    source, package = convert(decoder(), "--prefill", 5)
    np.save(tmp_path / "prompt.npy", tokens(7))
    given = "--input", f"words={tmp_path / 'prompt.npy'}"
    assert calls(verify(source, package, *given)) == {"prefill": 2, "decode": 17}
    assert calls(verify(source, package, *given, "--function", "decode")) == {"decode": 24}
    text = run_command("verify", source, package, *given, env=WITH_ORT).stdout
    assert "a given prompt of 7 tokens and 17 more, in a cache of 24" in text and "logits from decode, 17 calls" in text
    np.save(tmp_path / "prompt.npy", tokens(7) + 1000)
    assert "cannot run the model" in refusal("verify", source, package, *given, env=WITH_ORT)


def test_verify_allows_for_compressed_weights(convert):
    source, package = convert(decoder(), "--weights", "int8", "--precision", "fp16")
    assert verify(source, package)["tolerance"] > 0.05
    assert not verify(source, package, "--tolerance", 0.001, status=1)["passed"]
    other = save(decoder(window=2), source.with_name("other.onnx"))
    assert "Failed" in run_command("verify", other, package, status=1, env=WITH_ORT).stdout


@pytest.mark.parametrize("form", FORMS)
def test_bench_times_the_first_token_and_the_rest(convert, form):
    _, package = convert(decoder(), *FORMS[form])
    result = report("bench", package, "--engine", ENGINE, "--runs", 3, "--prompt-tokens", 7, "--new-tokens", 5)
    assert (result["first_token"]["runs"], result["next_token"]["runs"]) == (3, 15)
    assert result["time_to_first_token_ms"] == result["first_token"]["p50_ms"] > 0
    assert result["tokens_per_second"] == pytest.approx(1000 / result["next_token"]["p50_ms"], rel=1e-4)
    assert result["prompt_tokens_per_second"] == pytest.approx(7000 / result["first_token"]["p50_ms"], rel=1e-4)


def test_bench_takes_a_prompt_and_disclaims_the_simulator(convert, tmp_path):
    _, package = convert(merged(), "--dim", "frames=3")
    np.save(tmp_path / "prompt.npy", tokens(3))
    flags = "--engine", "simulator", "--runs", 1, "--input", f"input_ids={tmp_path / 'prompt.npy'}"
    text = run_command("bench", package, *flags).stdout
    assert "a given prompt of 3 tokens and 21 more" in text and "nothing about Core ML's speed" in text


def test_refusals(convert, tmp_path):
    source, package = convert(decoder())
    for name, array in ("prompt", tokens(3)), ("batch", np.zeros((2, 3), int)), ("a", random(1, 2, 3, 16)):
        np.save(tmp_path / f"{name}.npy", array)
    save(decoder(words=60), tmp_path / "other.onnx")
    for status, words, arguments in [
        (2, "has room for 24", ["verify", source, package, "--prompt-tokens", 20, "--new-tokens", 5]),
        (2, "has room for 24", ["bench", package, "--prompt-tokens", 24]),
        (2, "leave out --prompt-tokens", ["bench", package, "--input", "input_ids=prompt.npy", "--prompt-tokens", 3]),
        (1, "a batch of 1", ["verify", source, package, "--input", "words=batch.npy"]),
        (2, "made anew for each step", ["verify", source, package, "--input", "a=a.npy"]),
        (2, "takes no --data", ["verify", source, package, "--data", tmp_path]),
        (1, "the model that it was converted from", ["verify", "other.onnx", package]),
        (2, "--new-tokens is for a package", ["verify", source, "--new-tokens", 3]),
        (2, "--prompt-tokens is for a package", ["bench", source, "--prompt-tokens", 3]),
    ]:
        assert words in refusal(*arguments, status=status, cwd=tmp_path, env=WITH_ORT)
