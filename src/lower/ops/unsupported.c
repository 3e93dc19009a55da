/* Operators that Core ML cannot compute, each with its reason. Those that have a lowering are folded where all their
 * inputs are known, which is how shape arithmetic uses them. */
#include "lower/lowering.h"

static void fold_non_zero(om_graph *g, const om_node *n)
{
    om_value x = om_with_rank(g, om_known_input(g, n, 0), OM_MAX(om_rank(om_input(g, n, 0)), 1));
    const uint8_t *is_set = om_force(g, om_cast(g, x, OM_BOOL));
    int64_t count = 0, found = 0;
    for (int64_t i = 0; is_set && i < om_count(x); i++)
        count += is_set[i] != 0;
    int64_t *coordinates = OM_GRAPH_NEW(g, int64_t, count * om_rank(x));
    if (!coordinates)
        return;
    for (int64_t i = 0; is_set && found < count; i++) {
        if (!is_set[i])
            continue;
        for (int64_t axis = om_rank(x) - 1, rest = i; axis >= 0; rest /= om_dim(x, (int)axis--))
            coordinates[axis * count + found] = rest % om_dim(x, (int)axis);
        found++;
    }
    om_set_output(g, n, 0, om_const_ints(g, OM_I64, OM_INTS(om_rank(x), count), coordinates));
}

static int multinomial_result(const om_node *n, const int *in, int output)
{
    (void)in, (void)output;
    return om_attr_elem_type(NULL, n, "dtype", om_onnx_elem_type(OM_I32));
}

static int pack_result(const om_node *n, const int *in, int output)
{
    (void)in, (void)output;
    return om_attr_elem_type(NULL, n, "output_type", om_onnx_elem_type(OM_U8));
}

static int dequantize_packed_result(const om_node *n, const int *in, int output)
{
    (void)in, (void)output;
    return om_attr_elem_type(NULL, n, "output_dtype", om_onnx_elem_type(OM_F32));
}

static const om_refusal bitwise = {"Core ML has no bitwise arithmetic",
                                   "use bool logic, or multiply, divide and take remainders by powers of two"};
static const om_refusal packed = {"onemil does not decode GGUF's blocks",
                                  "store the weights for DequantizeLinear or com.microsoft.MatMulNBits"};
static const om_refusal shaped_by_data = {
    "the shape of its result depends on data",
    "keep a fixed shape with a mask, Where or TopK, or do this step after the model has run"};
static const om_refusal suppression = {"the number of boxes that it keeps depends on data",
                                       "export the model without this step, and suppress boxes after it has run"};
static const om_refusal random_numbers = {"it draws random numbers, which Core ML would not reproduce",
                                          "draw them outside the model and pass them as an input"};
static const om_refusal text = {"Core ML has no operators on text", "turn text into numbers before calling the model"};
static const om_refusal decoding = {"Core ML cannot decode images", "decode the image before calling the model"};
static const om_refusal training = {"it is a training operator", "export the model for inference"};

#define TRAINING "ai.onnx.preview.training"

const om_onnx_op om_unsupported_ops[] = {
    {"Adagrad", 1, .domain = TRAINING, .unsupported = &training},
    {"Adam", 1, .domain = TRAINING, .unsupported = &training},
    {"Bernoulli", 15, .unsupported = &random_numbers, .result = om_yields_dtype_or_first},
    {"BitCast", 26, .unsupported = &bitwise, .result = om_yields_cast_target},
    {"DequantizePacked", 29, .unsupported = &packed, .result = dequantize_packed_result},
    {"Gradient", 1, .domain = TRAINING, .unsupported = &training},
    {"ImageDecoder", 20, .unsupported = &decoding},
    {"Momentum", 1, .domain = TRAINING, .unsupported = &training},
    {"Multinomial", 7, .unsupported = &random_numbers, .result = multinomial_result},
    {"NonMaxSuppression", 10, .unsupported = &suppression, .result = om_yields_int64},
    {"NonZero", 9, .lower = fold_non_zero, .unsupported = &shaped_by_data, .result = om_yields_int64, .inputs = 1},
    {"Pack", 29, .unsupported = &bitwise, .result = pack_result},
    {"RandomNormal", 1, .unsupported = &random_numbers, .result = om_yields_dtype_or_float},
    {"RandomNormalLike", 1, .unsupported = &random_numbers, .result = om_yields_dtype_or_first},
    {"RandomUniform", 1, .unsupported = &random_numbers, .result = om_yields_dtype_or_float},
    {"RandomUniformLike", 1, .unsupported = &random_numbers, .result = om_yields_dtype_or_first},
    {"RegexFullMatch", 20, .unsupported = &text, .result = om_yields_bool},
    {"StringConcat", 20, .unsupported = &text},
    {"StringNormalizer", 10, .unsupported = &text},
    {"StringSplit", 20, .unsupported = &text, .result = om_yields_with_indices},
    {"TfIdfVectorizer", 9, .unsupported = &text, .result = om_yields_dtype_or_float},
    {"Unique", 11, .unsupported = &shaped_by_data, .result = om_yields_with_indices},
    {"Unpack", 29, .unsupported = &bitwise, .result = pack_result},
    {0},
};
