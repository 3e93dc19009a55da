"""Attention and rotary embeddings, standard and com.microsoft's, and com.microsoft's other fused layers."""

import numpy as np
import onnx
import pytest

from support import CONFIGURATIONS, TARGETS, assert_close, assert_whole, const, cpu_session, op, random, run_command
from support.jobs import save, save_data


def microsoft(op_type, *operands, **attributes):
    return op(op_type, *operands, domain="com.microsoft", **attributes)


def int32(values):
    return np.array(values, np.int32)


def heads(shared=2):
    return random(2, 4, 3, 8), random(2, shared, 5, 8), random(2, shared, 5, 6)


@pytest.mark.parametrize("mask", [(3, 5), (2, 1, 3, 5), (1, 4, 3, 5)])
@pytest.mark.parametrize("shared", [1, 2, 4])
@pytest.mark.parametrize("attributes", [{}, {"scale": 0.2, "is_causal": 1}])
def test_attention_with_shared_heads(mask, shared, attributes):
    assert_whole(*op("Attention", *heads(shared), random(*mask), opset=23, **attributes))


@pytest.mark.parametrize("mode", [0, 2, 3])
def test_attention_gives_its_scores(mode):
    past = random(2, 2, 2, 8), random(2, 2, 2, 6)
    assert_whole(*op("Attention", *heads(), random(3, 7), *past, outputs=4, qk_matmul_output_mode=mode, opset=23))


@pytest.mark.parametrize("mode", [1, 2])
def test_softcap_comes_before_the_mask(mode):
    operands = *heads(), random(3, 7), random(2, 2, 2, 8), random(2, 2, 2, 6)
    model, feed = op("Attention", *operands, outputs=4, softcap=1.5, qk_matmul_output_mode=mode, opset=23)
    feed["x3"][:, 1] = -1e4
    assert_whole(model, feed)


def test_a_single_causal_query_without_a_past_is_the_first():
    query, key, value = random(2, 4, 1, 8), *heads(4)[1:]
    assert_whole(*op("Attention", query, key, value, is_causal=1, opset=23), want=[value[:, :, :1]])


def blinding_mask(hidden):
    seen = np.array([[1, 0, 1, 1, 1], [0, 0, 0, 0, 0], [0, 0, 0, 1, 1]], bool)
    return seen if hidden is False else np.where(seen, random(3, 5), hidden).astype(np.float32)


@pytest.mark.parametrize("hidden", [False, -np.inf, np.finfo(np.float32).min])
@pytest.mark.parametrize("held", [const, np.asarray])
@pytest.mark.parametrize("options", [*CONFIGURATIONS, {"Precision": "fp16", "tolerance": 1e-2}])
def test_a_query_that_sees_no_key_gives_zeros(hidden, held, options):
    """The mask blinds the second query, and the mask and causality together the third."""
    example = op("Attention", *heads(), held(blinding_mask(hidden)), is_causal=1, opset=23)
    assert not cpu_answer(example)[:, :, 1:].any()
    assert_whole(*example, **options)


def test_a_query_that_sees_no_key_has_no_probabilities():
    past = random(2, 2, 0, 8), random(2, 2, 0, 6)
    assert_whole(*op("Attention", *heads(), blinding_mask(False), *past, outputs=4, qk_matmul_output_mode=3, opset=23))


@pytest.mark.parametrize(("left", "right", "causal"), [(0, 0, 0), (1, -1, 1), (1, 2, 0), (-1, 1, 0), (2**62, 2**62, 0)])
@pytest.mark.parametrize(
    "operands",
    [
        heads(),
        (random(2, 4, 9, 8), *heads()[1:]),  # the last queries' windows lie beyond the keys
        (*heads(), random(3, 7, dtype=bool), random(2, 2, 2, 8), random(2, 2, 2, 6)),
        (*heads(), None, None, None, [5, 1]),
    ],
    ids=["plain", "few keys", "past", "padded cache"],
)
def test_attention_within_a_window(operands, left, right, causal):
    attributes = {"left_window_size": left, "right_window_size": right, "is_causal": causal}
    assert_whole(*op("Attention", *operands, outputs=3 if len(operands) == 6 else 1, opset=25, **attributes))


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("keys", [1, 5])
@pytest.mark.parametrize("options", CONFIGURATIONS)
def test_fewer_keys_in_the_cache_than_queries(keys, causal, options):
    query, key, value = heads()
    operands = query, key[:, :, :keys].copy(), value[:, :, :keys].copy(), None, None, None, [0, 1]
    assert_whole(*op("Attention", *operands, is_causal=causal, opset=24), **options)


@pytest.mark.parametrize("masking", ["Where(kept, x, hidden)", "Add(x, mask)"])
def test_half_precision_keeps_the_nan_that_a_guard_looks_for(masking):
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 17]>
        guard (float[2, 2] x, bool[2, 2] kept, float[2, 2] mask) => (float[2, 2] y) <float hidden = {{-inf}}> {{
            scores = {masking}  p = Softmax(scores)  empty = IsNaN(p)  y = Where(empty, x, p)
        }}""")
    kept = np.array([[True, True], [False, False]])
    feed = {"x": np.float32([[1, 1], [2, 3]]), "kept": kept, "mask": np.where(kept, 0, -np.inf).astype(np.float32)}
    assert_whole(model, feed, Precision="fp16")


def test_attention_to_a_padded_cache():
    assert_whole(*op("Attention", *heads(), None, None, None, [4, 3], opset=24))


def test_causal_queries_are_the_latest_in_a_padded_cache():
    seen = np.stack([np.tri(3, 5, 1, bool), np.tri(3, 5, 0, bool)])[:, None]
    want = [cpu_answer(op("Attention", *heads(), seen, opset=24))]
    assert_whole(*op("Attention", *heads(), None, None, None, [4, 3], is_causal=1, opset=24), want=want)


@pytest.mark.parametrize("options", CONFIGURATIONS)
def test_attention_in_every_format(options):
    assert_whole(*op("Attention", *heads(), is_causal=1, opset=23), **options)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(
    ("shape", "positions", "attributes"),
    [
        ((2, 3, 16), [[0, 1, 2], [5, 4, 7]], {}),
        ((2, 3, 16), [4], {}),
        ((2, 2, 3, 12), [[0, 1, 2], [5, 4, 7]], {"rotary_embedding_dim": 8, "num_heads": 2}),
    ],
)
def test_contrib_rotary_embedding(shape, positions, attributes, interleaved):
    caches = const(random(8, 4)), const(random(8, 4, seed=1))
    assert_whole(
        *microsoft("RotaryEmbedding", random(*shape), positions, *caches, interleaved=interleaved, **attributes)
    )


PADDINGS = [
    None,
    int32([3, 2]),
    int32([3, 3, 0, 1]),
    int32([[1, 1, 0], [0, 0, 0]]),
    random(2, 3, 3, dtype=bool).astype(np.int32),
]


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_contrib_attention_padding(padding, unidirectional):
    operands = random(2, 3, 6), const(random(6, 12) / 3), const(random(12)), padding
    assert_whole(*microsoft("Attention", *operands, num_heads=2, unidirectional=unidirectional), tolerance=5e-3)


def test_contrib_attention_with_unequal_sizes_and_a_bias():
    operands = random(2, 3, 6), const(random(6, 14)), const(random(14)), None, None, random(1, 2, 3, 3)
    assert_whole(*microsoft("Attention", *operands, num_heads=2, qkv_hidden_sizes=[4, 4, 6], scale=0.3))


@pytest.mark.parametrize("past", [0, 4])
def test_contrib_attention_with_a_past(past):
    operands = random(2, 3, 6), const(random(6, 12)), const(random(12)), None, random(2, 2, 2, past, 2)
    assert_whole(*microsoft("Attention", *operands, outputs=2, num_heads=2, unidirectional=1))


@pytest.mark.parametrize("width", [4, 8])
def test_contrib_attention_with_rotary_embedding(width):
    """The CPU provider has this only as separate operators."""
    x, weight, bias = random(2, 3, 6), random(6, 48) / 3, random(48)
    angles = np.outer(range(3), 10000 ** -(np.arange(0, width, 2) / width)).astype(np.float32)
    *turned, value = (part.copy() for part in np.split(x @ weight + bias, 3, -1))
    caches, heads = (np.cos(angles), np.sin(angles)), {"num_heads": 2, "rotary_embedding_dim": width}
    turned = [cpu_answer(microsoft("RotaryEmbedding", part, [0], *caches, **heads)) for part in turned]
    want = [cpu_answer(microsoft("MultiHeadAttention", *turned, value, num_heads=2))]
    assert_whole(*microsoft("Attention", x, const(weight), const(bias), do_rotary=1, **heads), want=want)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("lowering", [-10000.0, -3.4e38, float(np.finfo(np.float32).min)])
def test_a_fully_padded_sequence_in_half_precision(lowering, unidirectional, target):
    x, weight, bias = (random(*shape, dtype=np.float16) / 2 for shape in [(2, 3, 6), (6, 12), (12,)])
    operands = x, const(weight), const(bias), int32([[0, 0, 0], [0, 1, 1]])
    attributes = {"num_heads": 2, "mask_filter_value": lowering, "unidirectional": unidirectional}
    assert_whole(*microsoft("Attention", *operands, **attributes), Target=target)


def test_quantised_attention():
    x, weight = random(2, 3, 8, dtype=np.uint8, high=128), const(random(8, 12, dtype=np.int8, low=-60, high=60))
    scales = 0.02, const(random(12, low=0.005, high=0.01))
    zeros = np.uint8(60), const(np.zeros(12, np.int8))
    assert_whole(*microsoft("QAttention", x, weight, const(random(12)), *scales, int32([3, 2]), *zeros, num_heads=2))


@pytest.mark.parametrize(
    "padding", [None, int32([5, 2]), int32([5, 2, 0, 3, 6, 0, 5, 10]), int32([[1, 1, 0, 1, 0], [0, 1, 1, 1, 1]])]
)
def test_multi_head_attention(padding):
    operands = random(2, 3, 8), random(2, 5, 8), random(2, 5, 6), const(random(22)), padding, random(2, 1, 3, 5)
    assert_whole(*microsoft("MultiHeadAttention", *operands, num_heads=2))


@pytest.mark.parametrize("queries", [1, 3])
def test_multi_head_attention_with_a_past(queries):
    news, past = ([random(*shape, seed=k) for k in range(3)] for shape in [(2, queries, 8), (2, 2, 4, 4)])
    operands = *news, None, None, None, *past[:2]
    assert_whole(*microsoft("MultiHeadAttention", *operands, outputs=3, num_heads=2, unidirectional=1))


def test_causal_multi_head_attention_with_more_keys_than_queries():
    operands = random(2, 3, 8), random(2, 5, 8), random(2, 5, 8, seed=1)
    assert_whole(*microsoft("MultiHeadAttention", *operands, num_heads=2, unidirectional=1))


def test_multi_head_attention_to_an_encoders_cache():
    operands = random(2, 3, 8), random(2, 2, 5, 4), random(2, 2, 5, 4, seed=1), const(random(24))
    assert_whole(*microsoft("MultiHeadAttention", *operands, num_heads=2))


def test_packed_multi_head_attention():
    """The CPU provider takes only separate inputs."""
    parts = [random(2, 3, 8, seed=k) for k in range(3)]
    want = [cpu_answer(microsoft("MultiHeadAttention", *parts, num_heads=2))]
    packed = np.stack([part.reshape(2, 3, 2, 4) for part in parts], 3)
    assert_whole(*microsoft("MultiHeadAttention", packed, num_heads=2), want=want)
    assert_whole(*microsoft("MultiHeadAttention", parts[0], packed[:, :, :, 1:].copy(), num_heads=2), want=want)


def group_query(queries, capacity, lengths, *more, packed=False, **attributes):
    batch = len(lengths)
    news = [random(batch, queries, 16 * count, seed=k) for k, count in enumerate([4, 2, 2])]
    past = [random(batch, 2, capacity, 16, seed=k) for k in range(2)]
    operands = [np.concatenate(news, 2), None, None] if packed else news
    operands += [*past, int32(lengths) - 1, int32(max(lengths)), *more]
    return microsoft("GroupQueryAttention", *operands, outputs=3, num_heads=4, kv_num_heads=2, **attributes)


STEPS = {"prompt": (3, 0, [3, 3]), "token": (1, 4, [5, 5]), "ragged": (1, 8, [6, 3]), "second prompt": (3, 4, [7])}
ANGLES = const(np.cos(random(9, 8))), const(np.sin(random(9, 8)))


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"packed": True, "do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.1},
        {"local_window_size": 2, "softcap": 2.0},
        {"smooth_softmax": 1},
    ],
)
def test_group_query_attention(step, attributes):
    assert_whole(*group_query(*STEPS[step], *ANGLES * attributes.get("do_rotary", 0), **attributes))


def test_group_query_attention_with_positions_bias_and_sinks():
    assert_whole(*group_query(1, 4, [5, 5], *ANGLES, [[7], [2]], random(2, 1, 1, 5), const(random(4)), do_rotary=1))


def command_answers(example, folder):
    """Without ONNX Runtime, whose older releases refuse these nodes."""
    data = save_data(folder / "data", example.feed.values())
    run_command("run", save(example, folder / "model.onnx"), "--data", data, "-o", folder / "out")
    return [np.load(path) for path in sorted((folder / "out").iterdir())]


def test_heads_are_normalised_before_they_rotate(tmp_path):
    gammas = random(16), random(16, seed=1)
    fused = group_query(1, 4, [5], *ANGLES, *[None] * 5, *map(const, gammas), do_rotary=1, qk_norm_epsilon=0.1)
    model, feed = group_query(1, 4, [5], *ANGLES, do_rotary=1)
    for name, gamma in zip(["x0", "x1"], gammas, strict=True):
        normalised = cpu_answer(op("RMSNormalization", feed[name].reshape(-1, 16), gamma, epsilon=0.1, opset=23))
        feed[name] = normalised.reshape(feed[name].shape)
    for got, want in zip(command_answers(fused, tmp_path), cpu_session(model).run(None, feed), strict=True):
        assert_close(got, want)


@pytest.mark.parametrize(("queries", "lengths"), [(7, [7, 7]), (1, [9, 4]), (1, [6, 7]), (6, [9])])
@pytest.mark.parametrize("capacity", [3, 5])
def test_a_sliding_cache(queries, lengths, capacity, tmp_path):
    """A full cache gives the answers."""

    def resident(cache, counts):
        spare = capacity - 3 + 1
        return [rows[:, -(max(n - capacity, 0) // -spare) * spare : n] for rows, n in zip(cache, counts, strict=True)]

    attributes = {"do_rotary": 1, "local_window_size": 3}
    model, feed = group_query(queries, 9, lengths, *ANGLES, **attributes)
    want = cpu_session(model).run(None, feed)
    sliding = group_query(queries, capacity, lengths, *ANGLES, sliding_window_cache=1, **attributes)
    for name in "x3", "x4":
        for past, rows in zip(sliding.feed[name], resident(feed[name], [n - queries for n in lengths]), strict=True):
            past[:, : rows.shape[1]] = rows
    got = command_answers(sliding, tmp_path)
    assert_close(got[0], want[0])
    for k in 1, 2:
        assert got[k].shape[2] == capacity
        for present, rows in zip(got[k], resident(want[k], lengths), strict=True):
            assert_close(present[:, : rows.shape[1]], rows)


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(("readers", "key_heads", "decays"), [(4, 2, 2), (1, 1, 6)])
def test_linear_attention(rule, readers, key_heads, decays):
    operands = [random(2, 3, 3 * readers), random(2, 3, 3 * key_heads, seed=1), random(2, 3, 10), random(2, 2, 3, 5)]
    operands += [-random(2, 3, decays, low=0) if "gated" in rule else None] + [random(2, 3, 2, low=0)] * (
        "delta" in rule
    )
    attributes = {"q_num_heads": readers, "kv_num_heads": 2, "update_rule": rule}
    assert_whole(*microsoft("LinearAttention", *operands, outputs=2, **attributes))


@pytest.mark.parametrize("past", [None, random(2, 3, 3)])
def test_causal_conv_with_state(past):
    operands = random(2, 3, 2), const(random(3, 1, 4)), const(random(3)), past
    assert_whole(*microsoft("CausalConvWithState", *operands, outputs=2, activation="silu"))


@pytest.mark.parametrize(
    "attributes",
    [
        {"activation": "Relu"},
        {"activation": "Clip", "activation_params": [-0.5, 1.0]},
        {"activation": "LeakyRelu", "activation_params": [0.2]},
        {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]},
    ],
)
def test_fused_conv(attributes):
    operands = random(1, 16, 4, 4), const(random(16, 16, 2, 2)), const(random(16))
    assert_whole(*microsoft("FusedConv", *operands, **attributes))


def test_fused_conv_adds_before_it_activates():
    x, weight, term = random(1, 2, 4, 4), const(random(3, 2, 2, 2)), random(1, 3, 3, 3)
    want = np.maximum(cpu_answer(op("Conv", x, weight)) + term, 0)
    assert_whole(*microsoft("FusedConv", x, weight, None, term, activation="Relu"), want=[want])


@pytest.mark.parametrize(
    "attributes",
    [
        {"activation": "Tanh"},
        {"activation": "LeakyRelu", "activation_alpha": 0.3},
        {"activation": "Selu", "activation_alpha": 1.5, "activation_gamma": 2.0},
    ],
)
def test_fused_gemm(attributes):
    assert_whole(*microsoft("FusedGemm", random(2, 3), const(random(4, 3)), const(random(4)), transB=1, **attributes))


@pytest.mark.parametrize("flags", ["", "transA", "transB transBatchA", "transA transBatchA transBatchB"])
def test_fused_matmul(flags):
    operands = random(3, 3, 3, 3), random(3, 3, 3, 3, seed=1)
    assert_whole(*microsoft("FusedMatMul", *operands, alpha=0.5, **dict.fromkeys(flags.split(), 1)))


@pytest.mark.parametrize(
    ("op_type", "bias", "attributes"),
    [
        ("Gelu", 0, {}),
        ("BiasGelu", 1, {}),
        ("FastGelu", 0, {}),
        ("FastGelu", 1, {}),
        ("QuickGelu", 0, {}),
        ("QuickGelu", 0, {"alpha": 1.0}),
    ],
)
def test_gelus(op_type, bias, attributes):
    assert_whole(*microsoft(op_type, random(2, 3, 4) * 2, *[const(random(4))] * bias, **attributes), tolerance=1e-5)


@pytest.mark.parametrize(
    ("op_type", "vectors"), [("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2)]
)
@pytest.mark.parametrize("skip", [(2, 3, 4), (3, 4)])
def test_skip_layer_norm(op_type, vectors, skip):
    parameters = [const(random(4, seed=k)) for k in range(vectors)]
    model, feed = microsoft(op_type, random(2, 3, 4), random(*skip, seed=1), *parameters, outputs=4)
    model.graph.node[0].output[1:3] = ["", ""]  # the CPU provider leaves the statistics unwritten
    del model.graph.output[1:3]
    assert_whole(model, feed)


def test_simplified_layer_norm():
    assert_whole(*op("SimplifiedLayerNormalization", random(2, 3, 4), const(random(4)), epsilon=0.1, axis=-1))


@pytest.mark.parametrize("positions", [None, int32([[2, 0, 1]])])
@pytest.mark.parametrize("segments", [False, True])
def test_embed_layer_norm(segments, positions):
    words, kinds, mask = int32([[1, 5, 2], [0, 3, 3]]), int32([[0, 1, 1], [0, 0, 1]]), int32([[1, 1, 1], [1, 1, 0]])
    tables = const(random(6, 4)), const(random(5, 4)), const(random(2, 4)) if segments else None
    operands = words, kinds if segments else None, *tables, const(random(4)), const(random(4, seed=1)), mask, positions
    assert_whole(*microsoft("EmbedLayerNormalization", *operands, outputs=3))


def test_quantised_embed_layer_norm():
    words, kinds, mask = int32([[1, 5, 2], [0, 3, 3]]), int32([[0, 1, 1], [0, 0, 1]]), int32([[1, 1, 1], [1, 1, 0]])
    shapes = [(6, 4), (5, 4), (2, 4), (4,), (4,)]
    weights = [const(random(*shape, dtype=np.uint8, high=256, seed=k)) for k, shape in enumerate(shapes)]
    parameters = [const(0.01 * k) for k in range(1, 6)] + [const(100 + k, np.uint8) for k in range(5)]
    assert_whole(*microsoft("QEmbedLayerNormalization", words, kinds, *weights, mask, *parameters, outputs=2))


def test_a_half_precision_product_is_scaled_before_it_overflows():
    a, b = np.full((2, 4), 200, np.float16), np.full((4, 3), 200, np.float16)
    want = [np.full((2, 3), 20000, np.float16)]
    assert_whole(*microsoft("FusedMatMul", a, b, alpha=0.125), want=want)
    assert_whole(*op("Gemm", a, b, alpha=0.125), want=want)


def cpu_answer(example):
    return cpu_session(example.model).run(None, example.feed)[0]


def channels_last(x):
    return np.moveaxis(x, 1, -1).copy()


def test_diffusion_fusions_match_the_standard_operators():
    """The CPU provider has none of these."""
    x, gamma, beta, weight = random(2, 4, 3, 3), random(4), random(4, seed=1), random(2, 4, 2, 2)
    normed = cpu_answer(op("GroupNormalization", x, gamma, beta, num_groups=2))
    example = microsoft("GroupNorm", channels_last(x), const(gamma), const(beta), groups=2, activation=1)
    assert_whole(*example, want=[channels_last(normed / (1 + np.exp(-normed)))])
    example = microsoft("NhwcConv", channels_last(x), const(channels_last(weight)))
    assert_whole(*example, want=[channels_last(cpu_answer(op("Conv", x, weight)))])

    rows = random(2, 3, 4)
    assert_whole(*microsoft("BiasAdd", rows, const(beta), rows * 2), want=[rows * 3 + beta])
    left, right = np.split(rows + beta, 2, -1)
    assert_whole(*microsoft("BiasSplitGelu", rows, const(beta)), want=[left * cpu_answer(op("Gelu", right.copy()))])
