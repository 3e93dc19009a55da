/* Conversion between floats and quantised integers. */
#include "lower/ops/quantised/quantise.h"

#include <inttypes.h>

int om_input_bits(const om_node *n, int index)
{
    return om_is_four_bit(om_input_elem_type(n, index)) ? 4 : 8;
}

/* A scale or zero point, shaped to line up with `data`. */
static om_value lined_up(om_graph *g, om_value parameter, om_value data, int64_t axis)
{
    if (!parameter || om_is_single(parameter))
        return parameter ? om_reshape(g, parameter, (om_ints){0}) : NULL;
    if (om_rank(parameter) > 1) {
        if (om_broadcasts_to(om_sizes_of(parameter), om_sizes_of(data)))
            return parameter;
    } else {
        int at = om_axis(g, axis, om_rank(data));
        if (om_require_eq(om_total(parameter), om_size_of(data, at)))
            return om_along(g, parameter, at, om_rank(data));
    }
    return om_fail(g, OM_INVALID, "a scale or zero point of %s does not fit axis %" PRId64 " of %s",
                   om_value_spell(parameter).text, axis, om_value_spell(data).text);
}

om_quantised om_quantised_input(om_graph *g, const om_node *n, int data, int scale, int zero, int axis)
{
    om_quantised q = {.data = om_input(g, n, data), .bits = om_input_bits(n, data)};
    q.scale = scale < 0 ? om_scalar(g, OM_F32, 1) : lined_up(g, om_as_f32(g, om_input(g, n, scale)), q.data, axis);
    q.zero = lined_up(g, om_optional_input(g, n, zero), q.data, axis);
    return q;
}

/* A scale or zero point with an entry for each element along the blocked axis. */
static om_value unblocked(om_graph *g, const om_quantised *q, om_value parameter)
{
    if (!parameter || q->block == 0 || om_dim(parameter, q->axis - om_rank(q->data)) == 1)
        return parameter;
    return om_narrow(g, om_repeat_each(g, parameter, q->axis, q->block), q->axis, 0, om_dim(q->data, q->axis));
}

static bool stays_compressed(const om_quantised *q)
{
    return q->data->known && om_dtype_in(om_dtype_of(q->data), OM_BYTES) &&
           (!q->zero || (q->zero->known && om_dtype_of(q->zero) == om_dtype_of(q->data))) &&
           (q->block == 0 || om_dim(q->data, q->axis) % q->block == 0) && om_count(q->data) > 0;
}

om_value om_centred(om_graph *g, const om_quantised *q)
{
    if (stays_compressed(q))
        return om_dequantize(g, q->data, om_fill(g, OM_F32, q->zero ? om_shape(q->zero) : (om_ints){0}, 1), q->zero,
                             q->bits);
    om_value data = om_as_f32(g, q->data);
    return q->zero ? om_sub(g, data, unblocked(g, q, om_as_f32(g, q->zero))) : data;
}

om_value om_dequantised(om_graph *g, const om_quantised *q)
{
    if (stays_compressed(q) && q->scale->known)
        return om_dequantize(g, q->data, q->scale, q->zero, q->bits);
    om_value centred = om_centred(g, q);
    return om_cast(g, om_mul(g, centred, unblocked(g, q, om_as_f32(g, q->scale))), om_dtype_of(q->scale));
}

om_value om_requantised(om_graph *g, om_value steps, om_value zero, int elem_type)
{
    om_dtype dtype = om_onnx_dtype(elem_type);
    if (!OM_REQUIRE(g, om_is_integer(dtype), "it cannot quantise to %s", om_onnx_elem_name(elem_type)))
        return steps;
    double lowest = om_dtype_lowest(dtype), highest = om_dtype_highest(dtype);
    if (om_is_four_bit(elem_type)) {
        lowest = elem_type == OM_ONNX_INT4 ? -8 : 0;
        highest = lowest + 15;
    }
    om_value rounded = om_unary(g, OM_ROUND, steps);
    return om_cast(g, om_clip(g, om_accumulate(g, rounded, om_as_f32(g, zero)), lowest, highest), dtype);
}

/* The operands of QuantizeLinear or DequantizeLinear; `data` is the first, quantised or not. */
static om_quantised linear_operands(om_graph *g, const om_node *n)
{
    om_quantised q = {.data = om_input(g, n, 0), .bits = om_input_bits(n, 0)};
    q.scale = om_input(g, n, 1);
    q.zero = om_optional_input(g, n, 2);
    int64_t axis = om_attr_int(g, n, "axis", 1);
    if (om_attr_int(g, n, "block_size", 0) == 0 || om_count(q.scale) == 1) {
        q.scale = lined_up(g, q.scale, q.data, axis);
        q.zero = lined_up(g, q.zero, q.data, axis);
        return q;
    }
    q.axis = om_axis(g, axis, om_rank(q.data));
    q.block = om_attr_size(g, n, "block_size", 0);
    om_ints blocks = om_shape(q.data);
    blocks.at[q.axis] = om_ceil_div(blocks.at[q.axis], q.block);
    q.scale = om_required_input(g, n, 1, blocks);
    q.zero = om_shaped_input(g, n, 2, blocks);
    return q;
}

static int output_dtype_or(const om_node *n, int otherwise)
{
    return om_attr_flag(NULL, n, "output_dtype") ? om_attr_elem_type(NULL, n, "output_dtype", 0) : otherwise;
}

static int quantize_result(const om_node *n, const int *in, int output)
{
    (void)in, (void)output;
    return om_has_input(n, 2) ? om_input_elem_type(n, 2) : output_dtype_or(n, om_onnx_elem_type(OM_U8));
}

/* A softmax gives NaN for a row that is masked entirely, and quantised models lean on that becoming the lowest integer.
 */
static om_value without_masked_rows(om_graph *g, om_value x)
{
    if (x->kind != OM_SOFTMAX)
        return x;
    return om_select(g, om_binary_scalar(g, OM_GREATER_EQUAL, x, 0), x, om_like(g, x, -1));
}

/* The type in which QuantizeLinear divides. Before opset 23 ONNX did not say, and the CPU provider takes float32. */
static om_dtype division_dtype(const om_node *n)
{
    if (om_attr_flag(NULL, n, "precision"))
        return om_onnx_dtype(om_attr_elem_type(NULL, n, "precision", 0));
    return n->opset >= 23 && om_onnx_dtype(om_input_elem_type(n, 1)) == OM_F16 ? OM_F16 : OM_F32;
}

static const char *refuse_precision(const om_node *n)
{
    om_dtype dtype = division_dtype(n);
    return dtype == OM_F16 || dtype == OM_F32 ? NULL : "its 'precision' is neither float16 nor float32";
}

static void lower_quantize(om_graph *g, const om_node *n)
{
    om_quantised q = linear_operands(g, n);
    om_value x = om_cast(g, without_masked_rows(g, q.data), division_dtype(n));
    om_value steps = om_as_f32(g, om_div(g, x, unblocked(g, &q, om_cast(g, q.scale, division_dtype(n)))));
    om_value zero = unblocked(g, &q, om_as_f32(g, q.zero));
    om_set_output(g, n, 0, om_requantised(g, steps, zero, quantize_result(n, NULL, 0)));
}

static int dequantize_result(const om_node *n, const int *in, int output)
{
    (void)in, (void)output;
    return output_dtype_or(n, om_input_elem_type(n, 1));
}

static void lower_dequantize(om_graph *g, const om_node *n)
{
    om_quantised q = linear_operands(g, n);
    om_dtype dtype = om_onnx_dtype(output_dtype_or(n, om_onnx_elem_type(om_dtype_of(q.scale))));
    if (dtype == OM_F32)
        q.scale = om_as_f32(g, q.scale);
    om_set_output(g, n, 0, om_cast(g, om_dequantised(g, &q), dtype));
}

om_quantised om_quantise_dynamically(om_graph *g, om_value x)
{
    int uint8 = om_onnx_elem_type(OM_U8);
    om_ints all = om_axes_from(x, 0);
    om_value lowest = om_binary_scalar(g, OM_MINIMUM, om_reduce(g, OM_REDUCE_MIN, x, all, false), 0);
    om_value highest = om_binary_scalar(g, OM_MAXIMUM, om_reduce(g, OM_REDUCE_MAX, x, all, false), 0);
    om_value step = om_binary_scalar(g, OM_REAL_DIV, om_sub(g, highest, lowest), UINT8_MAX);
    om_value all_zero = om_binary(g, OM_EQUAL, highest, lowest);
    om_quantised q = {.scale = om_select(g, all_zero, om_like(g, x, 1), step), .bits = 8};
    q.zero = om_requantised(g, om_neg(g, om_div(g, lowest, q.scale)), NULL, uint8);
    q.data = om_requantised(g, om_div(g, x, q.scale), q.zero, uint8);
    return q;
}

static void lower_dynamic_quantize(om_graph *g, const om_node *n)
{
    om_quantised q = om_quantise_dynamically(g, om_input(g, n, 0));
    om_set_output(g, n, 0, q.data);
    om_set_output(g, n, 1, q.scale);
    om_set_output(g, n, 2, q.zero);
}

static int dynamic_quantize_result(const om_node *n, const int *in, int output)
{
    (void)n;
    return output == 1 ? in[0] : om_onnx_elem_type(OM_U8);
}

#define QUANTIZE lower_quantize, .dtypes = OM_FLOATS | OM_ONLY(OM_I32), .result = quantize_result
#define DEQUANTIZE lower_dequantize, .dtypes = OM_INTEGERS, .result = dequantize_result

const om_onnx_op om_quantise_ops[] = {
    {"DequantizeLinear", 10, DEQUANTIZE, .inputs = 3, .attributes = "axis block_size output_dtype"},
    {"DequantizeLinear", 1, DEQUANTIZE, .domain = OM_MICROSOFT, .inputs = 3, .attributes = "axis"},
    {"DynamicQuantizeLinear", 11, lower_dynamic_quantize, .dtypes = OM_ONLY(OM_F32), .result = dynamic_quantize_result,
     .inputs = 1, .outputs = 3},
    {"QuantizeLinear", 10, QUANTIZE, .refuse = refuse_precision, .note = "divides in float16 or float32", .inputs = 3,
     .attributes = "axis block_size output_dtype precision saturate"},
    {"QuantizeLinear", 1, QUANTIZE, .domain = OM_MICROSOFT, .inputs = 3, .attributes = "axis"},
    {0},
};
