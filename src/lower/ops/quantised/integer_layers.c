/* Layers whose operands are 8-bit integers. Products are summed unscaled, as quantise.h explains, and scaled once. */
#include "lower/ops/quantised/quantise.h"

enum { UNSCALED = -1 };

/* The result's scale is input `index`, and its zero point follows. Without one it has the dtype `otherwise`. */
static void set_steps(om_graph *g, const om_node *n, om_value steps, int index, om_dtype otherwise)
{
    om_value zero = om_optional_input(g, n, index + 1);
    om_set_output(g, n, 0, om_requantised(g, steps, zero, om_onnx_elem_type(zero ? om_dtype_of(zero) : otherwise)));
}

static om_value output_scale(om_graph *g, const om_node *n, int index)
{
    return om_reshape(g, om_as_f32(g, om_input(g, n, index)), (om_ints){0});
}

/* Rescales integer sums in one multiplication, as ONNX Runtime does, so that they round alike. */
static void set_rescaled(om_graph *g, const om_node *n, om_value sums, om_value scale, int index)
{
    set_steps(g, n, om_mul(g, sums, om_div(g, scale, output_scale(g, n, index))), index, OM_U8);
}

static om_value integer_product(om_graph *g, const om_quantised *a, const om_quantised *b)
{
    om_value left = om_centred(g, a);
    return om_matmul(g, left, om_centred(g, b));
}

static void lower_matmul_integer(om_graph *g, const om_node *n)
{
    om_quantised a = om_quantised_input(g, n, 0, UNSCALED, 2, -2), b = om_quantised_input(g, n, 1, UNSCALED, 3, -1);
    om_set_output(g, n, 0, om_cast(g, integer_product(g, &a, &b), OM_I32));
}

/* The scale of a product, which has lost an axis for each operand that is a vector. */
static om_value product_scale(om_graph *g, const om_quantised *a, const om_quantised *b)
{
    om_value scale = om_mul(g, a->scale, b->scale);
    if (om_rank(scale) >= 2 && (om_rank(a->data) == 1 || om_rank(b->data) == 1))
        return om_squeeze(g, scale, om_rank(a->data) == 1 ? -2 : -1);
    return scale;
}

static void lower_qlinear_matmul(om_graph *g, const om_node *n)
{
    om_quantised a = om_quantised_input(g, n, 0, 1, 2, -2), b = om_quantised_input(g, n, 3, 4, 5, -1);
    om_value sums = integer_product(g, &a, &b);
    set_rescaled(g, n, sums, product_scale(g, &a, &b), 6);
}

om_value om_quantised_matmul(om_graph *g, const om_quantised *a, const om_quantised *b)
{
    om_value sums = integer_product(g, a, b);
    return om_mul(g, sums, product_scale(g, a, b));
}

static void set_float_product(om_graph *g, const om_node *n, const om_quantised *a, const om_quantised *b, int bias)
{
    om_value y = om_quantised_matmul(g, a, b);
    y = om_accumulate(g, y, om_as_f32(g, om_shaped_input(g, n, bias, OM_INTS(om_dim(y, -1)))));
    om_set_output(g, n, 0, om_cast(g, y, om_dtype_of(om_input(g, n, 2))));
}

static void lower_matmul_integer_to_float(om_graph *g, const om_node *n)
{
    om_quantised a = om_quantised_input(g, n, 0, 2, 4, -2), b = om_quantised_input(g, n, 1, 3, 5, -1);
    set_float_product(g, n, &a, &b, 6);
}

static void lower_dynamic_quantize_matmul(om_graph *g, const om_node *n)
{
    om_quantised a = om_quantise_dynamically(g, om_input(g, n, 0)), b = om_quantised_input(g, n, 1, 2, 3, -1);
    set_float_product(g, n, &a, &b, 4);
}

/* Its bias is in the units of the sums, so alpha scales that too. Without an output scale it gives floats. */
static void lower_qgemm(om_graph *g, const om_node *n)
{
    bool transpose_b = om_attr_flag(g, n, "transB");
    om_quantised a = om_quantised_input(g, n, 0, 1, 2, 0), b = om_quantised_input(g, n, 3, 4, 5, transpose_b ? 0 : 1);
    om_value left = om_centred(g, &a), right = om_centred(g, &b);
    om_value sums = om_matmul_t(g, left, right, om_attr_flag(g, n, "transA"), transpose_b);
    sums = om_accumulate(g, sums, om_as_f32(g, om_optional_input(g, n, 6)));
    om_value scale = om_times(g, a.scale, om_attr_real(g, n, "alpha", 1));
    scale = om_mul(g, scale, om_along(g, b.scale, 0, 1));
    if (om_has_input(n, 7))
        set_rescaled(g, n, sums, scale, 7);
    else
        om_set_output(g, n, 0, om_mul(g, sums, scale));
}

static int qgemm_result(const om_node *n, const int *in, int output)
{
    (void)output;
    return om_has_input(n, 8) ? in[8] : om_onnx_elem_type(om_has_input(n, 7) ? OM_U8 : OM_F32);
}

static om_value channels_first(om_graph *g, const om_node *n, om_value x)
{
    return om_attr_flag(g, n, "channels_last") ? om_move_axis(g, x, -1, 1) : x;
}

static om_value channels_back(om_graph *g, const om_node *n, om_value y)
{
    return om_attr_flag(g, n, "channels_last") ? om_move_axis(g, y, 1, -1) : y;
}

static om_value integer_conv(om_graph *g, const om_node *n, const om_quantised *x, const om_quantised *w, om_value bias)
{
    om_value image = channels_first(g, n, om_centred(g, x));
    return channels_back(g, n, om_conv_layer(g, n, image, om_centred(g, w), bias));
}

static void lower_conv_integer(om_graph *g, const om_node *n)
{
    om_quantised x = om_quantised_input(g, n, 0, UNSCALED, 2, 1), w = om_quantised_input(g, n, 1, UNSCALED, 3, 0);
    om_set_output(g, n, 0, om_cast(g, integer_conv(g, n, &x, &w, NULL), OM_I32));
}

static void lower_qlinear_conv(om_graph *g, const om_node *n)
{
    om_quantised x = om_quantised_input(g, n, 0, 1, 2, 1), w = om_quantised_input(g, n, 3, 4, 5, 0);
    om_value sums = integer_conv(g, n, &x, &w, om_as_f32(g, om_optional_input(g, n, 8)));
    om_value by_channel = channels_back(g, n, om_along(g, w.scale, 1, om_rank(sums)));
    set_rescaled(g, n, sums, om_mul(g, x.scale, by_channel), 6);
}

/* The rest dequantise, compute in floats, and quantise. An operand is three inputs: data, scale and zero point. */
static om_value operand(om_graph *g, const om_node *n, int first)
{
    om_quantised q = om_quantised_input(g, n, first, first + 1, first + 2, -1);
    return om_dequantised(g, &q);
}

static void set_quantised(om_graph *g, const om_node *n, om_value y, int scale, int like)
{
    om_value steps = om_div(g, y, output_scale(g, n, scale));
    set_steps(g, n, steps, scale, om_dtype_of(om_input(g, n, like)));
}

static void lower_binary(om_graph *g, const om_node *n)
{
    om_value a = operand(g, n, 0);
    set_quantised(g, n, om_binary(g, (om_kind)n->variant, a, operand(g, n, 3)), 6, 0);
}

static void lower_sigmoid(om_graph *g, const om_node *n)
{
    set_quantised(g, n, om_unary(g, OM_SIGMOID, operand(g, n, 0)), 3, 0);
}

static void lower_leaky_relu(om_graph *g, const om_node *n)
{
    om_value x = operand(g, n, 0);
    set_quantised(g, n, om_leaky_relu(g, x, om_attr_real(g, n, "alpha", 0.01F)), 3, 0);
}

/* Before opset 13, Softmax spans all the axes from `axis` on. ONNX Runtime counts only whole steps of the output in a
 * probability of 1, so the usual scale, 1/255 rounded up, gives 254. */
static void lower_softmax(om_graph *g, const om_node *n)
{
    om_value x = operand(g, n, 0);
    bool spans = om_attr_int(g, n, "opset", 13) < 13;
    int axis = om_attr_axis(g, n, "axis", -1, om_rank(x));
    om_value y = om_softmax(g, om_fold_to_3d(g, x, axis, spans ? om_rank(x) : axis + 1), 1);
    om_value steps = om_unary(g, OM_FLOOR, om_div(g, om_like(g, y, 1), output_scale(g, n, 3)));
    set_steps(g, n, om_mul(g, om_reshape(g, y, om_sizes_of(x)), steps), 3, om_dtype_of(om_input(g, n, 0)));
}

static void lower_average_pool(om_graph *g, const om_node *n)
{
    om_value x = channels_first(g, n, operand(g, n, 0));
    set_quantised(g, n, channels_back(g, n, om_average_pool_layer(g, n, x)), 3, 0);
}

static void lower_global_average_pool(om_graph *g, const om_node *n)
{
    om_value x = channels_first(g, n, operand(g, n, 0));
    set_quantised(g, n, channels_back(g, n, om_reduce(g, OM_REDUCE_MEAN, x, om_axes_from(x, 2), true)), 3, 0);
}

static void lower_concat(om_graph *g, const om_node *n)
{
    int count = OM_MAX(om_input_count(n) / 3, 1);
    om_value *values = OM_GRAPH_NEW(g, om_value, count);
    if (!values)
        return;
    for (int i = 0; i < count; i++)
        values[i] = operand(g, n, 2 + 3 * i);
    set_quantised(g, n, om_concat(g, values, count, om_attr_axis(g, n, "axis", 0, om_rank(values[0]))), 0, 2);
}

static void lower_where(om_graph *g, const om_node *n)
{
    om_value condition = om_input(g, n, 0), a = operand(g, n, 1);
    set_quantised(g, n, om_select(g, condition, a, operand(g, n, 4)), 7, 1);
}

static int like_output_zero(const om_node *n, const int *in, int output)
{
    (void)output;
    return om_has_input(n, 7) ? in[7] : om_onnx_elem_type(OM_U8);
}

#define SUMS .dtypes = OM_BYTES, .note = "sums in float32, exact up to 2^24"
/* A bias is cast to float32 while compiling, so it may be of any size. */
#define BIAS(index) .any_high = OM_OPERAND(index), .any_low = OM_OPERAND(index)
#define CONTRIB .domain = OM_MICROSOFT, .dtypes = OM_BYTES

const om_onnx_op om_integer_layer_ops[] = {
    {"ConvInteger", 10, lower_conv_integer, SUMS, .result = om_yields_int32, .inputs = 4,
     .attributes = "auto_pad dilations group kernel_shape pads strides"},
    {"MatMulInteger", 10, lower_matmul_integer, .dtypes = OM_BYTES, .result = om_yields_int32, .inputs = 4},
    {"QLinearConv", 10, lower_qlinear_conv, SUMS, BIAS(8), .result = like_output_zero, .inputs = 9,
     .attributes = "auto_pad dilations group kernel_shape pads strides"},
    {"QLinearMatMul", 10, lower_qlinear_matmul, SUMS, .result = like_output_zero, .inputs = 8},
    {"DynamicQuantizeMatMul", 1, lower_dynamic_quantize_matmul, .domain = OM_MICROSOFT, .dtypes = OM_ONLY(OM_F32),
     .inputs = 5},
    {"MatMulIntegerToFloat", 1, lower_matmul_integer_to_float, CONTRIB, .result = om_yields_third, .inputs = 7},
    {"QGemm", 1, lower_qgemm, CONTRIB, BIAS(6), .result = qgemm_result, .inputs = 9,
     .attributes = "alpha transA transB"},
    {"QLinearAdd", 1, lower_binary, OM_ADD, CONTRIB, .inputs = 8},
    {"QLinearAveragePool", 1, lower_average_pool, CONTRIB, .inputs = 5,
     .attributes = "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"QLinearConcat", 1, lower_concat, .domain = OM_MICROSOFT, .result = om_yields_second, .inputs = OM_VARIADIC,
     .attributes = "axis"},
    {"QLinearConv", 1, lower_qlinear_conv, CONTRIB, BIAS(8), .result = like_output_zero, .inputs = 9,
     .attributes = "auto_pad channels_last dilations group kernel_shape pads strides"},
    {"QLinearGlobalAveragePool", 1, lower_global_average_pool, CONTRIB, .inputs = 5, .attributes = "channels_last"},
    {"QLinearLeakyRelu", 1, lower_leaky_relu, CONTRIB, .inputs = 5, .attributes = "alpha"},
    {"QLinearMul", 1, lower_binary, OM_MUL, CONTRIB, .inputs = 8},
    {"QLinearSigmoid", 1, lower_sigmoid, CONTRIB, .inputs = 5},
    {"QLinearSoftmax", 1, lower_softmax, CONTRIB, .inputs = 5, .attributes = "axis opset"},
    {"QLinearWhere", 1, lower_where, .domain = OM_MICROSOFT, .result = om_yields_second, .inputs = 9},
    {0},
};
