/* Each optimisation: the ops before and after, and that the answer stays. */
#include "support/graphs.h"

#include <math.h>

#include "passes/passes.h"
#include "passes/precision/compress_weights.h"

static void optimises(om_graph *g, om_value result, const char *expected)
{
    assert_rewrites(g, result, om_optimise, expected, 1e-5);
}

static om_value times(om_graph *g, om_value x, double y)
{
    return om_binary_scalar(g, OM_MUL, x, y);
}

static om_value plus(om_graph *g, om_value x, double y)
{
    return om_binary_scalar(g, OM_ADD, x, y);
}

static om_value conv(om_graph *g, om_value x, om_value weight, int64_t groups)
{
    return om_conv(g, OM_CONV, x, weight, NULL, &(om_window){0}, groups);
}

static void exact_gelu(om_graph *g)
{
    om_value x = FLOATS(g, 3, 5);
    om_value gate = plus(g, om_unary(g, OM_ERF, om_binary_scalar(g, OM_REAL_DIV, x, M_SQRT2)), 1);
    optimises(g, times(g, om_mul(g, x, gate), 0.5), "gelu");
}

static om_value tanh_gelu_with(om_graph *g, double cubic)
{
    om_value x = FLOATS(g, 3, 5);
    om_value u = times(g, om_add(g, x, times(g, om_binary_scalar(g, OM_POW, x, 3), cubic)), 0.7978845608);
    return om_mul(g, times(g, x, 0.5), plus(g, om_unary(g, OM_TANH, u), 1));
}

static void tanh_gelu(om_graph *g)
{
    optimises(g, tanh_gelu_with(g, 0.044715), "gelu");
}

static void another_cubic_is_no_gelu(om_graph *g)
{
    optimises(g, tanh_gelu_with(g, 0.045), "mul mul mul mul add mul tanh add mul");
}

static void silu(om_graph *g)
{
    om_value x = FLOATS(g, 7);
    optimises(g, om_mul(g, om_unary(g, OM_SIGMOID, x), x), "silu");
}

static void layer_norm_with_its_affine(om_graph *g)
{
    om_value x = FLOATS(g, 2, 3, 8);
    om_value centred = om_sub(g, x, om_reduce(g, OM_REDUCE_MEAN, x, OM_INTS(-1), true));
    om_value variance = om_reduce(g, OM_REDUCE_MEAN, om_binary_scalar(g, OM_POW, centred, 2), OM_INTS(-1), true);
    om_value normal = om_div(g, centred, om_unary(g, OM_SQRT, plus(g, variance, 1e-5)));
    om_value scaled = om_mul(g, normal, WEIGHT(g, 8));
    optimises(g, om_add(g, scaled, WEIGHT(g, 8)), "layer_norm");
}

static void rms_norm(om_graph *g)
{
    om_value x = FLOATS(g, 3, 8);
    om_value mean = om_reduce(g, OM_REDUCE_MEAN, om_binary_scalar(g, OM_POW, x, 2), OM_INTS(-1), true);
    om_value inverse = om_div(g, om_like(g, x, 1), om_unary(g, OM_SQRT, plus(g, mean, 1e-6)));
    optimises(g, om_mul(g, x, inverse), "mul reduce_mean add rsqrt mul");
}

static void gemm_between_reshapes(om_graph *g)
{
    om_value product = om_matmul(g, om_reshape(g, FLOATS(g, 2, 3, 4), OM_INTS(6, 4)), WEIGHT(g, 4, 5));
    optimises(g, om_reshape(g, om_add(g, product, WEIGHT(g, 5)), OM_INTS(2, 3, 5)), "linear");
}

static void transposed_operand(om_graph *g)
{
    om_value x = FLOATS(g, 2, 3, 4);
    optimises(g, om_matmul(g, x, om_swap_axes(g, FLOATS(g, 2, 5, 4), 1, 2)), "matmul");
}

static om_value batch_norm(om_graph *g, om_value x)
{
    om_value scaled = om_mul(g, x, WEIGHT(g, om_dim(x, 1), 1, 1));
    return om_add(g, scaled, WEIGHT(g, om_dim(x, 1), 1, 1));
}

static void pad_conv_batch_norm(om_graph *g)
{
    om_value padded = om_pad(g, FLOATS(g, 1, 4, 5, 5), OM_INTS(0, 0, 0, 0, 1, 2, 0, 1), OM_PAD_CONSTANT, 0);
    optimises(g, batch_norm(g, conv(g, padded, WEIGHT(g, 6, 2, 3, 3), 2)), "conv");
}

static void grouped_conv_transpose_batch_norm(om_graph *g)
{
    om_value y = om_conv(g, OM_CONV_TRANSPOSE, FLOATS(g, 1, 4, 3, 3), WEIGHT(g, 4, 3, 2, 2), NULL, &(om_window){0}, 2);
    optimises(g, batch_norm(g, y), "conv_transpose");
}

static void scale_that_varies_by_pixel_stays(om_graph *g)
{
    om_value y = conv(g, FLOATS(g, 1, 2, 3, 3), WEIGHT(g, 3, 2, 1, 1), 1);
    optimises(g, om_mul(g, y, WEIGHT(g, 3)), "conv mul");
}

static void pointwise_conv_goes_before_upsampling(om_graph *g)
{
    om_value large = om_upsample(g, OM_UPSAMPLE_BILINEAR, FLOATS(g, 1, 4, 3, 3), 2, 2, false);
    optimises(g, conv(g, large, WEIGHT(g, 2, 4, 1, 1), 1), "conv upsample_bilinear");
}

static void modulated_conv(om_graph *g)
{
    om_value x = om_reshape(g, FLOATS(g, 2, 4, 5, 5), OM_INTS(1, 8, 5, 5));
    om_value style = om_reshape(g, FLOATS(g, 2, 4), OM_INTS(2, 1, 4, 1, 1));
    om_value kernel = om_mul(g, WEIGHT(g, 1, 3, 4, 3, 3), style);
    om_value energy = om_reduce(g, OM_REDUCE_SUM, om_binary_scalar(g, OM_POW, kernel, 2), OM_INTS(2, 3, 4), false);
    kernel = om_mul(g, kernel, om_reshape(g, om_unary(g, OM_RSQRT, plus(g, energy, 1e-8)), OM_INTS(2, 3, 1, 1, 1)));
    om_value y = conv(g, x, om_reshape(g, kernel, OM_INTS(6, 4, 3, 3)), 2);
    optimises(g, times(g, om_reshape(g, y, OM_INTS(2, 3, 3, 3)), M_SQRT2),
              "reshape mul conv mul linear rsqrt reshape mul");
    assert_true(g->outputs.at[0].value->in[0]->in[1]->known);
}

static void modulated_conv_transpose(om_graph *g)
{
    om_value x = FLOATS(g, 1, 4, 3, 3);
    om_value kernel = om_mul(g, WEIGHT(g, 1, 3, 4, 3, 3), FLOATS(g, 1, 1, 4, 1, 1));
    kernel = om_reshape(g, om_swap_axes(g, kernel, 1, 2), OM_INTS(4, 3, 3, 3));
    om_window window = {.strides = OM_INTS(2, 2)};
    optimises(g, om_conv(g, OM_CONV_TRANSPOSE, x, kernel, NULL, &window, 1), "reshape mul conv_transpose");
}

static om_value guarded_attention(om_graph *g, om_value mask)
{
    om_value query = times(g, FLOATS(g, 1, 2, 6, 4), M_SQRT1_2);
    om_value key = times(g, om_swap_axes(g, FLOATS(g, 1, 2, 6, 4), 2, 3), M_SQRT1_2);
    om_value scores = om_matmul(g, query, key);
    om_value p = om_softmax(g, mask ? om_add(g, scores, mask) : scores, -1);
    p = om_select(g, om_binary(g, OM_NOT_EQUAL, p, p), om_like(g, p, 0), p);
    return om_matmul(g, p, FLOATS(g, 1, 2, 6, 3));
}

static void attention_without_a_mask_needs_no_guard(om_graph *g)
{
    optimises(g, guarded_attention(g, NULL), "scaled_dot_product_attention");
}

static void attention_with_rows_that_are_masked_entirely(om_graph *g)
{
    om_value some_rows = om_const_list(g, OM_BOOL, OM_INTS(0, 0, 1, 1, 1, 1));
    om_value allowed = om_binary(g, OM_LOGICAL_AND, INPUT(g, OM_BOOL, 6, 6), om_unsqueeze(g, some_rows, 1));
    om_value mask = om_select(g, allowed, om_scalar(g, OM_F32, 0), om_scalar(g, OM_F32, -INFINITY));
    optimises(g, guarded_attention(g, mask),
              "logical_and select reduce_max abs less select scaled_dot_product_attention cast mul");
}

static void transposes_merge_through_reshapes(om_graph *g)
{
    om_value heads = om_transpose(g, FLOATS(g, 2, 5, 3, 4), OM_INTS(0, 2, 1, 3));
    om_value turned = om_swap_axes(g, om_reshape(g, heads, OM_INTS(6, 5, 4)), 1, 2);
    optimises(g, om_reshape(g, turned, OM_INTS(2, 3, 4, 5)), "transpose");
}

static void an_uneven_reshape_keeps_transposes_apart(om_graph *g)
{
    om_value recut = om_reshape(g, om_swap_axes(g, FLOATS(g, 2, 3), 0, 1), OM_INTS(2, 3));
    optimises(g, om_swap_axes(g, recut, 0, 1), "transpose reshape transpose");
}

static void transposes_cancel_around_elementwise_ops(om_graph *g)
{
    om_value last = om_move_axis(g, FLOATS(g, 2, 3, 4, 5), 1, 3);
    om_value y = om_unary(g, OM_RELU, om_mul(g, last, WEIGHT(g, 3)));
    optimises(g, om_move_axis(g, y, 3, 1), "mul relu");
}

static void gather_nd_in_order_is_a_reshape(om_graph *g)
{
    om_value indices = om_const_ints(g, OM_I64, OM_INTS(1, 4, 2), (int64_t[]){0, 0, 0, 1, 1, 0, 1, -1});
    optimises(g, om_gather_nd(g, FLOATS(g, 2, 2), indices, 0), "reshape");
}

static om_value through_bytes(om_graph *g, double highest)
{
    om_value steps = om_clip(g, om_unary(g, OM_ROUND, times(g, FLOATS(g, 16), 200)), 0, highest);
    return om_cast(g, om_cast(g, steps, OM_U8), OM_F32);
}

static void casts_of_whole_numbers_cancel(om_graph *g)
{
    optimises(g, through_bytes(g, 255), "mul round clip");
}

static void casts_that_wrap_stay(om_graph *g)
{
    optimises(g, through_bytes(g, 256), "mul round clip cast cast");
}

static void compress_to_int8(om_graph *g)
{
    om_compress_weights(g, &(om_compression){.format = {8}});
}

static void weights_compress(om_graph *g)
{
    om_value y = om_linear(g, FLOATS(g, 2, 64), WEIGHT(g, 48, 64), WEIGHT(g, 48));
    assert_rewrites(g, om_matmul(g, y, WEIGHT(g, 48, 4)), compress_to_int8, "dequantize linear matmul", 0.02);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GRAPH_TEST(exact_gelu),
        GRAPH_TEST(tanh_gelu),
        GRAPH_TEST(another_cubic_is_no_gelu),
        GRAPH_TEST(silu),
        GRAPH_TEST(layer_norm_with_its_affine),
        GRAPH_TEST(rms_norm),
        GRAPH_TEST(gemm_between_reshapes),
        GRAPH_TEST(transposed_operand),
        GRAPH_TEST(pad_conv_batch_norm),
        GRAPH_TEST(grouped_conv_transpose_batch_norm),
        GRAPH_TEST(scale_that_varies_by_pixel_stays),
        GRAPH_TEST(pointwise_conv_goes_before_upsampling),
        GRAPH_TEST(modulated_conv),
        GRAPH_TEST(modulated_conv_transpose),
        GRAPH_TEST(attention_without_a_mask_needs_no_guard),
        GRAPH_TEST(attention_with_rows_that_are_masked_entirely),
        GRAPH_TEST(transposes_merge_through_reshapes),
        GRAPH_TEST(an_uneven_reshape_keeps_transposes_apart),
        GRAPH_TEST(transposes_cancel_around_elementwise_ops),
        GRAPH_TEST(gather_nd_in_order_is_a_reshape),
        GRAPH_TEST(casts_of_whole_numbers_cancel),
        GRAPH_TEST(casts_that_wrap_stay),
        GRAPH_TEST(weights_compress),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
