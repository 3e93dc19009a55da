/* Operators that Core ML cannot compute, each with its reason. */
#include "lower/lowering.h"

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
static const om_refusal text = {"Core ML has no operators on text", "turn text into numbers before calling the model"};
static const om_refusal decoding = {"Core ML cannot decode images", "decode the image before calling the model"};
static const om_refusal training = {"it is a training operator", "export the model for inference"};

#define TRAINING "ai.onnx.preview.training"

const om_onnx_op om_unsupported_ops[] = {
    {"Adagrad", 1, .domain = TRAINING, .unsupported = &training},
    {"Adam", 1, .domain = TRAINING, .unsupported = &training},
    {"BitCast", 26, .unsupported = &bitwise, .result = om_yields_cast_target},
    {"DequantizePacked", 29, .unsupported = &packed, .result = dequantize_packed_result},
    {"Gradient", 1, .domain = TRAINING, .unsupported = &training},
    {"ImageDecoder", 20, .unsupported = &decoding},
    {"Momentum", 1, .domain = TRAINING, .unsupported = &training},
    {"Pack", 29, .unsupported = &bitwise, .result = pack_result},
    {"RegexFullMatch", 20, .unsupported = &text, .result = om_yields_bool},
    {"StringConcat", 20, .unsupported = &text},
    {"StringNormalizer", 10, .unsupported = &text},
    {"StringSplit", 20, .unsupported = &text, .result = om_yields_with_indices},
    {"Unpack", 29, .unsupported = &bitwise, .result = pack_result},
    {0},
};
