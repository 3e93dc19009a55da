"""`convert --kv-cache`: from a model with a growing cache to static functions that share one."""

import numpy as np
import pytest

import onemil
from check_package import check
from support import ENGINE, case, cpu_session, parse, random
from support.commands import run_command
from support.decoders import HIDDEN, decoder, driven, genai_decoder, grown, steps, tokens
from support.jobs import refusal, report, save
from support.packages import read_spec

SLOTS = 24


def convert(tmp_path, model, *flags, name="model"):
    source = model if isinstance(model, type(tmp_path)) else save(model, tmp_path / "model.onnx")
    package = tmp_path / f"{name}.mlpackage"
    result = report("convert", source, "-o", package, "--kv-cache", SLOTS, *flags)
    check(package)
    return package, result


def assert_close(got, want, tolerance=2e-3):
    """The cache is float16 even where the program is float32."""
    __tracebackhide__ = True
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max())


def values(package):
    """Each op's type, and the shapes of its results."""
    for function in read_spec(package).mlProgram.functions.values():
        for op in function.block_specializations[function.opset].operations:
            for output in op.outputs:
                yield op.type, [each.constant.size for each in output.type.tensorType.dimensions]


STYLES = {
    "plain": decoder,
    "window": lambda: decoder(window=5),
    "alibi": lambda: decoder(alibi=True),
    "buckets": lambda: decoder(alibi=True, buckets=True),
    "transposed-keys": lambda: decoder(keys_last=True),
    "genai": genai_decoder,
    "genai-window": lambda: genai_decoder(window=5),
    "torchscript": lambda: case("zoo/llama-tiny-torchscript-dynamic") / "model.onnx",
    "dynamo": lambda: case("zoo/llama-tiny-dynamo-dynamic") / "model.onnx",
}


@pytest.mark.parametrize("style", STYLES)
def test_every_step_is_right_up_to_the_last_slot(tmp_path, style):
    model, ids = STYLES[style](), tokens(SLOTS)
    package, result = convert(tmp_path, model, "--prefill", 4)
    assert result["shapes"]["functions"] == ["decode", "prefill"]
    assert_close(driven(package, ids, prompt=9, width=4), grown(model, ids))
    assert not {"shape", "range_1d"} & {kind for kind, _ in values(package)}
    assert max(len(shape) for _, shape in values(package)) == 4
    assert not [shape for kind, shape in values(package) if kind == "tile" and shape[-2] == SLOTS]


def test_half_precision(tmp_path):
    package, _ = convert(tmp_path, decoder(window=7), "--precision", "fp16")
    assert_close(driven(package, tokens(20), 5, 12), grown(decoder(window=7), tokens(20)), 0.02)


def test_an_earlier_start_forgets_what_followed(tmp_path):
    decode = onemil.Model(convert(tmp_path, decoder())[0], Engine=ENGINE)
    state, ids = decode.make_state(), tokens(6)
    for attempt in ids[:, ::-1], ids:
        got = [decode.predict(feed, state=state)["logits"] for _, feed, _ in steps(attempt, 0, 1)]
    assert_close(np.concatenate(got, axis=1), grown(decoder(), ids))


@pytest.mark.parametrize(("function", "width", "start"), [("decode", 1, SLOTS), ("decode", 1, -1), ("prefill", 4, 21)])
def test_a_start_that_does_not_fit_is_an_error(tmp_path, function, width, start):
    model = onemil.Model(convert(tmp_path, decoder(), "--prefill", 4)[0], function_name=function, Engine=ENGINE)
    with pytest.raises(ValueError, match="start"):
        model.predict({"input_ids": tokens(width), "start": np.array([start])}, state=model.make_state())


@pytest.mark.parametrize("target", ["ios16", "ios17"])
def test_without_state_only_the_new_rows_come_out(tmp_path, target):
    functions = {}
    for name in "decode", "prefill":
        package, _ = convert(tmp_path, decoder(), "--target", target, "--prefill", 4, "--function", name, name=name)
        functions[name] = onemil.Model(package, Engine=ENGINE)
    keys, vals = np.zeros((2, 1, 2, SLOTS, 32), np.float16)
    ids, logits = tokens(SLOTS), []
    for name, feed, count in steps(ids, 6, 4):
        result, (start,) = functions[name].predict(feed | {"keyCache": keys, "valueCache": vals}), feed["start"]
        for cache, rows in (keys, result["newKeys"]), (vals, result["newValues"]):
            cache[:, :, start : start + rows.shape[2]] = rows
        logits.append(result["logits"][:, :count])
    assert_close(np.concatenate(logits, axis=1), grown(decoder(), ids))


@pytest.mark.parametrize("style", ["window", "genai", "torchscript"])
def test_the_interface_of_swift_transformers(tmp_path, style):
    source, ids = STYLES[style](), tokens(SLOTS)
    package, _ = convert(tmp_path, source, "--decoder", "swift-transformers")
    description = read_spec(package).description
    assert [each.name for each in description.state] == ["keyCache", "valueCache"]
    last = description.input[0].type.multiArrayType.shapeRange.sizeRanges[-1]
    assert (description.input[0].name, last.lowerBound, last.upperBound) == ("inputIds", 1, SLOTS)
    model, logits = onemil.Model(package, Engine=ENGINE), []
    state = model.make_state()
    for start, end in [(0, 7), *((at, at + 1) for at in range(7, SLOTS))]:
        feed = {"inputIds": ids[:, start:end], "causalMask": np.zeros((1, 1, 1, end + 1), np.float16)}
        logits.append(model.predict(feed, state=state)["logits"])
    assert_close(np.concatenate(logits, axis=1), grown(source, ids))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_tied_embedding_is_stored_once(tmp_path, precision):
    def stored(tied):
        package, _ = convert(tmp_path, decoder(tied=tied, words=4000), "--precision", precision, name=str(tied))
        assert_close(driven(package, tokens(3)), grown(decoder(tied=tied, words=4000), tokens(3)), 0.02)
        return next(package.rglob("weight.bin")).stat().st_size

    table = 4000 * HIDDEN * (4 if precision == "fp32" else 2)
    assert (stored(True) // table, stored(False) // table) == (1, 2)


def test_a_model_that_is_not_causal_takes_one_token_at_a_time(tmp_path):
    model = decoder(causal=False)
    package, result = convert(tmp_path, model)
    assert result["shapes"]["functions"] == ["decode"]
    assert_close(driven(package, tokens(9)), grown(model, tokens(9)))
    flags = "-o", tmp_path / "b.mlpackage", "--kv-cache", SLOTS, "--prefill", 4
    assert "--prefill 0" in refusal("convert", tmp_path / "model.onnx", *flags)


def test_a_merged_model_gets_a_function_for_what_it_computes_once(tmp_path):
    model = parse(
        """(int64[b,n] input_ids, float[b,frames,4] heard, float[b,past,4] own, float[b,frames,4] memory,
            bool[1] use_cache_branch) => (logits, own_out, memory_out) {
        x = Gather(table, input_ids)
        logits, own_out, memory_out = If(use_cache_branch) <
            then_branch = later () => (float[b,n,4] l, float[b,t,4] o, float[0] m) {
                o = Concat<axis = 1>(own, x)  both = Concat<axis = 1>(o, memory)  l = ReduceMean<axes = [1]>(both)
                m = Identity(nothing) },
            else_branch = first () => (float[b,n,4] l0, float[b,t,4] o0, float[b,frames,4] m0) {
                o0 = Identity(x)  m0 = Tanh(heard)  both0 = Concat<axis = 1>(x, m0)
                l0 = ReduceMean<axes = [1]>(both0) }> }""",
        opset=17,
        table=random(50, 4),
        nothing=np.zeros(0, np.float32),
    )
    source, heard = save(model, tmp_path / "model.onnx"), random(1, 3, 4)
    assert "--dim 'frames=N'" in refusal("convert", source, "-o", tmp_path / "b.mlpackage", "--kv-cache", SLOTS)
    package, result = convert(tmp_path, source, "--dim", "frames=3")
    assert result["shapes"]["functions"] == ["decode", "encode"]
    encoded = onemil.Model(package, function_name="encode", Engine=ENGINE).predict({"heard": heard})
    decode, reference = onemil.Model(package, Engine=ENGINE), cpu_session(model)
    state, own, memory = decode.make_state(), np.zeros((1, 0, 4), np.float32), heard
    for at, (_, feed, _) in enumerate(steps(tokens(5), 0, 1)):
        given = {"input_ids": feed["input_ids"].astype(np.int64), "heard": heard, "own": own, "memory": memory}
        want, own, first = reference.run(None, given | {"use_cache_branch": np.array([at > 0])})
        memory = memory if at else first
        assert_close(decode.predict(feed | encoded, state=state)["logits"], want)


@pytest.mark.parametrize(
    ("model", "flags", "status", "words"),
    [
        (lambda: decoder(positions=16), [], 1, "no more slots than the model has positions"),
        (lambda: decoder(positions=23), ["--prefill", 0], 1, "no more slots than the model has positions"),
        (lambda: parse("(int64[b,n] x) => (y) { y = Neg(x) }"), [], 1, "export it with its past"),
        (decoder, ["--prefill", SLOTS], 2, "--prefill must be less than --kv-cache"),
        (decoder, ["--dim", "b=2"], 1, "a batch of 1"),
        (decoder, ["--dim", "n=1:4"], 2, "give 'n' one size"),
        (decoder, ["--target", "ios17", "--decoder", "state"], 2, "--decoder stateless"),
        (decoder, ["--image-output", "logits"], 2, "a decoder gives scores for tokens"),
        (decoder, ["--segmenter"], 2, "a decoder gives scores for tokens"),
        (decoder, ["--function", "main"], 2, "no function 'main'"),
    ],
)
def test_refusals(tmp_path, model, flags, status, words):
    source, package = save(model(), tmp_path / "model.onnx"), tmp_path / "model.mlpackage"
    assert words in refusal("convert", source, "-o", package, "--kv-cache", SLOTS, *flags, status=status)
    assert not package.exists()


def test_it_prints_a_summary_and_a_loop(tmp_path):
    source = case("zoo/llama-tiny-dynamo-dynamic") / "model.onnx"
    text = run_command("convert", source, "-o", tmp_path / "Chat.mlpackage", "--kv-cache", 128).stdout
    assert "room for 128 tokens. Its 4 caches" in text
    assert "start int32[1] from 0 to 64" in text
    assert "prediction(from: inputs, using: state)" in text
    assert "past_key_values" not in text


def routed(logits):
    """Some tokens visit an expert, which picks them with NonZero as PyTorch's mixtures do."""
    return parse(
        f"""(int64[b,n] input_ids, float[b,1,past,4] own) => (logits, own_out) {{
        x = Gather(table, input_ids)  flat = Reshape(x, rows)  gate = ReduceMax<axes = [1], keepdims = 0>(flat)
        visits = Greater(gate, least)  found = NonZero(visits)  at = Transpose(found)  picked = GatherND(flat, at)
        changed = MatMul(picked, expert)  mixed = ScatterND<reduction = "add">(flat, at, changed)
        shape = Shape(x)  y = Reshape(mixed, shape)  head = Unsqueeze(y, second)
        own_out = Concat<axis = 2>(own, head)  logits = {logits} }}""",
        opset=17,
        table=random(50, 4),
        expert=random(4, 4, seed=1),
        rows=[-1, 4],
        second=[1],
        least=np.float32(0.8),
    )


def test_experts_that_select_their_tokens(tmp_path):
    model, ids = routed("ReduceMean<axes = [2], keepdims = 0>(own_out)"), tokens(SLOTS)
    assert_close(driven(convert(tmp_path, model)[0], ids), grown(model, ids))


def test_a_decoder_returns_no_count(tmp_path):
    source = save(routed("Identity(changed)"), tmp_path / "model.onnx")
    assert "--capacity" in refusal("convert", source, "-o", tmp_path / "m.mlpackage", "--kv-cache", SLOTS)
