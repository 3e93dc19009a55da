"""Mixtures of experts, and the operators of scikit-learn's pipelines."""

import numpy as np
import pytest

from support import FORMATS, assert_right, assert_whole, const, op, random

EXPERTS, HIDDEN, INNER = 6, 32, 64
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1, "activation_alpha": 1.7, "activation_beta": 1.0}
# One token and two take the chosen experts' weights, and nine take all.
TOKENS = [1, 2, 9]


def weights(*shape):
    return const(random(EXPERTS, *shape) / 5)


@pytest.mark.parametrize("tokens", TOKENS)
@pytest.mark.parametrize("normalise", [0, 1])
@pytest.mark.parametrize("activation", ["relu", "gelu", "silu", "identity", "swiglu"])
def test_experts(tokens, normalise, activation):
    attributes = SWIGLU | {"swiglu_limit": 0.9} if activation == "swiglu" else {"activation_type": activation}
    rows = INNER * (1 + (activation == "swiglu"))
    layers = weights(rows, HIDDEN), weights(rows), weights(HIDDEN, INNER), weights(HIDDEN)
    operands = random(1, tokens, HIDDEN), random(tokens, EXPERTS), *layers
    assert_whole(*op("MoE", *operands, domain="com.microsoft", k=2, normalize_routing_weights=normalise, **attributes))


@pytest.mark.parametrize("tokens", TOKENS[1:])
@pytest.mark.parametrize("normalise", [0, 1])
@pytest.mark.parametrize(("bits", "block", "zeros"), [(4, 0, 0), (8, 0, 0), (4, 16, 0), (4, 16, 1), (4, 0, 1)])
def test_quantised_experts(tokens, normalise, bits, block, zeros):
    def packed(*shape):
        return const(random(EXPERTS, *shape[:-1], shape[-1] * bits // 8, dtype=np.uint8, high=256))

    layers, zero_points = [], []
    for rows, features in (2 * INNER, HIDDEN), (HIDDEN, INNER):
        scales = (rows, features // block) if block else (rows,)
        layers += packed(rows, features), const(random(EXPERTS, *scales, high=2.0**-bits)), weights(rows)
        zero_points += [packed(*scales)]
    operands = random(tokens, HIDDEN), random(tokens, EXPERTS), *layers, *([None] * 3 + zero_points) * zeros
    attributes = SWIGLU | {"expert_weight_bits": bits} | ({"block_size": block} if block else {})
    assert_whole(*op("QMoE", *operands, domain="com.microsoft", k=2, normalize_routing_weights=normalise, **attributes))


def ml(name, *operands, **attributes):
    return pytest.param(op(name, *operands, domain="ai.onnx.ml", **attributes), id=name)


X = np.vstack([random(4, 3), np.zeros((1, 3), np.float32), -random(1, 3, high=1)])
CODES = random(6, 2, dtype=np.int64)
LINEAR = {"coefficients": random(12).tolist(), "intercepts": random(4).tolist()}


@pytest.mark.parametrize("model_format", FORMATS)
@pytest.mark.parametrize(
    "example",
    [
        ml("Scaler", X, offset=[1.0, 2.0, 3.0], scale=[0.5, 2.0, -1.0]),
        ml("Scaler", CODES[0], offset=[1.0], scale=[0.5]),
        *(ml("Normalizer", X, norm=norm) for norm in ("MAX", "L1", "L2")),
        ml("Binarizer", X, threshold=0.2),
        ml("Imputer", np.where(X > 0, np.nan, X), imputed_value_floats=[1.0, 2.0, 3.0], replaced_value_float=np.nan),
        ml("Imputer", CODES, imputed_value_int64s=[9], replaced_value_int64=int(CODES[0, 0])),
        ml("ArrayFeatureExtractor", X, const([2, 0])),
        ml("ArrayFeatureExtractor", const([4, 5, 6]), np.array([[2], [0]])),
        ml("FeatureVectorizer", X, -X, inputdimensions=[2, 5]),
        ml("OneHotEncoder", CODES, cats_int64s=[-2, 0, 3, 4]),
        ml("LabelEncoder", CODES, keys_int64s=[-2, 0, 3], values_int64s=[7, 8, 9]),
        ml("LabelEncoder", CODES, keys_int64s=[-2, 0, 3], values_floats=[0.5, 1.5, 2.5], default_float=4.0),
        ml("LinearRegressor", X, targets=4, **LINEAR),
        *(
            ml("LinearClassifier", X, outputs=2, classlabels_ints=[3, 5, 8, 9], post_transform=transform, **LINEAR)
            for transform in ("NONE", "LOGISTIC", "SOFTMAX")
        ),
    ],
)
def test_pipeline_operators(example, model_format):
    assert_whole(*example, ModelFormat=model_format)


def test_weights_that_runtimes_read_differently_stay_on_the_cpu():
    lengths = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0}
    pool = {"pool_int64s": [1, 2], "ngram_counts": [0], "ngram_indexes": [1, 0], "weights": [2.0, 3.0]}
    assert assert_right(*op("TfIdfVectorizer", CODES, mode="IDF", **lengths, **pool)).partitions == 0


@pytest.mark.parametrize("model_format", FORMATS)
@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skips"), [(1, 1, 2), (1, 3, 2), (2, 2, 0), (3, 3, 5)])
@pytest.mark.parametrize("shape", [(3, 30), (4,), (2, 1)])
def test_counting_n_grams(shape, shortest, longest, skips, mode, model_format):
    example = op(
        "TfIdfVectorizer",
        random(*shape, dtype=np.int64, low=-1, high=3),
        mode=mode,
        min_gram_length=shortest,
        max_gram_length=longest,
        max_skip_count=skips,
        pool_int64s=[0, -1, 2, *(0, 0), *(1, -1), *(2, 0), *(0, 0, 0), *(1, 2, 0)],
        ngram_counts=[0, 3, 9],
        ngram_indexes=[7, 1, 0, 3, 3, 6, 5, 2],
        weights=[0.5, 3.0, 0.5, 2.0, 2.0, -1.0, -1.0, 0.5],
    )
    assert_whole(*example, ModelFormat=model_format)
