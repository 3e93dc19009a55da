/* MatMul, GroupedMatMul, Gemm and Det. */
#include "lower/ops/layers/layers.h"

#include <math.h>

static void lower_matmul(om_graph *g, const om_node *n)
{
    om_value a = om_input(g, n, 0);
    om_set_output(g, n, 0, om_matmul(g, a, om_input(g, n, 1)));
}

double om_scale_early(om_graph *g, om_value *operand, double alpha)
{
    if (om_dtype_of(*operand) != OM_F16 || fabs(alpha) >= 1)
        return alpha;
    *operand = om_times(g, *operand, alpha);
    return 1;
}

om_value om_gemm_layer(om_graph *g, const om_node *n, om_value a, om_value b, om_value bias)
{
    bool transpose_a = om_attr_flag(g, n, "transA"), transpose_b = om_attr_flag(g, n, "transB");
    double alpha = om_attr_real(g, n, "alpha", 1), beta = om_attr_real(g, n, "beta", 1);
    om_sizes shape = OM_SIZES(om_size_of(a, transpose_a ? 1 : 0), om_size_of(b, transpose_b ? 0 : 1));
    if (!OM_REQUIRE(g, om_rank(a) == 2 && om_rank(b) == 2, "it multiplies matrices, not %s and %s",
                    om_value_spell(a).text, om_value_spell(b).text) ||
        !OM_REQUIRE(g, !bias || om_broadcasts_to(om_sizes_of(bias), shape),
                    "the bias is %s, which does not broadcast to %s", om_value_spell(bias).text,
                    om_sizes_spell(shape).text))
        return a;
    bias = bias && beta != 0 ? om_times(g, bias, beta) : NULL;
    alpha = om_scale_early(g, &a, alpha);
    if (!b->known)
        return om_accumulate(g, om_times(g, om_matmul_t(g, a, b, transpose_a, transpose_b), alpha), bias);

    om_value x = transpose_a ? om_swap_axes(g, a, 0, 1) : a, weight = transpose_b ? b : om_swap_axes(g, b, 0, 1);
    if (alpha == 1 && bias && bias->known && om_is_unit(bias, -2) && om_same(om_total(bias), shape.at[1]))
        return om_linear(g, x, weight, om_reshape(g, bias, OM_SIZES(shape.at[1])));
    return om_accumulate(g, om_times(g, om_linear(g, x, weight, NULL), alpha), bias);
}

/* From opset 29 A may have any rank, and its leading axes are then the rows. */
static void lower_gemm(om_graph *g, const om_node *n)
{
    om_value a = om_input(g, n, 0), b = om_input(g, n, 1), bias = om_optional_input(g, n, 2);
    if (n->opset < 29 || om_rank(a) == 2 || om_rank(a) == 0) {
        om_set_output(g, n, 0, om_gemm_layer(g, n, a, b, bias));
        return;
    }
    bool transposed = om_attr_flag(g, n, "transA");
    a = transposed && om_rank(a) > 1 ? om_swap_axes(g, a, -1, -2) : a;
    om_sizes leading = om_sizes_part(om_sizes_of(a), 0, om_rank(a) - 1);
    om_value rows = om_reshape(g, a, OM_SIZES(om_sizes_product(leading), om_size_of(a, -1)));
    om_value product = om_gemm_layer(g, n, transposed ? om_swap_axes(g, rows, 0, 1) : rows, b, NULL);
    om_sizes shape = om_sizes_join(leading, OM_SIZES(om_size_of(product, 1)));
    double beta = om_attr_real(g, n, "beta", 1);
    om_value y = om_accumulate(g, om_reshape(g, product, shape), bias && beta != 0 ? om_times(g, bias, beta) : NULL);
    if (OM_REQUIRE(g, om_require_all_eq(om_sizes_of(y), shape), "the bias does not broadcast to %s",
                   om_sizes_spell(shape).text))
        om_set_output(g, n, 0, y);
}

/* Where there are fewer choices than groups, the chosen weights are gathered. Otherwise that would copy more than all
 * the weights, so every group multiplies every row, and the chosen products are gathered. */
static void lower_grouped_matmul(om_graph *g, const om_node *n)
{
    om_value x = om_ranked_input(g, n, 0, 2, 2), weights = om_ranked_input(g, n, 1, 3, 3);
    om_value chosen = om_ranked_input(g, n, 2, 2, 2), y = NULL;
    bool transposed = om_attr_flag(g, n, "transB");
    int64_t groups = om_dim(weights, 0), width = om_dim(weights, transposed ? 1 : 2);
    om_value bias = om_shaped_input(g, n, 3, OM_INTS(groups, width));
    if (!OM_REQUIRE(g, om_require_eq(om_size_of(chosen, 0), om_size_of(x, 0)),
                    "the group indices are %s, but must have a row for each of %s", om_value_spell(chosen).text,
                    om_value_spell(x).text))
        return;
    om_sizes shape = om_sizes_join(om_sizes_of(chosen), OM_INTS(width));
    if (om_surely_le(om_total(chosen), groups - 1)) {
        om_value rows = om_reshape(g, x, OM_SIZES(om_size_of(x, 0), 1, 1, om_size_of(x, 1)));
        y = om_reshape(g, om_matmul_t(g, rows, om_gather(g, weights, chosen, 0), false, transposed), shape);
    } else {
        om_value all = om_swap_axes(g, om_matmul_t(g, x, weights, false, transposed), 0, 1);
        y = om_gather_along_axis(g, all, om_broadcast(g, om_unsqueeze(g, chosen, 2), shape), 1);
    }
    om_set_output(g, n, 0, om_accumulate(g, y, bias ? om_gather(g, bias, chosen, 0) : NULL));
}

/* One step of Gaussian elimination with partial pivoting on [batch, size, size]. Gives the matrices that remain, and
 * multiplies `product` by the pivots, negated where rows changed places. */
static om_value eliminate(om_graph *g, om_value m, om_value *product)
{
    int64_t size = om_dim(m, 1);
    om_value best = om_arg_reduce(g, OM_REDUCE_ARGMAX, om_unary(g, OM_ABS, om_narrow(g, m, 2, 0, 1)), 1, true);
    om_value row = om_gather_along_axis(g, m, om_tile(g, best, OM_INTS(1, 1, size)), 1);
    om_value pivot = om_narrow(g, row, 2, 0, 1), stays = om_binary_scalar(g, OM_EQUAL, best, 0);
    *product = om_mul(g, *product, om_select(g, stays, pivot, om_neg(g, pivot)));

    om_value is_best = om_binary(g, OM_EQUAL, om_along(g, om_iota(g, OM_I32, size), 1, 3), best);
    om_value others = om_narrow(g, om_select(g, is_best, om_narrow(g, m, 1, 0, 1), m), 1, 1, size - 1);
    om_value singular = om_binary_scalar(g, OM_EQUAL, pivot, 0);
    om_value divisor = om_select(g, singular, om_like(g, pivot, 1), pivot);
    om_value factors = om_div(g, om_narrow(g, others, 2, 0, 1), divisor);
    return om_narrow(g, om_sub(g, others, om_mul(g, factors, row)), 2, 1, size - 1);
}

static void lower_det(om_graph *g, const om_node *n)
{
    om_value x = om_ranked_input(g, n, 0, 2, OM_MAX_RANK);
    int64_t size = om_dim(x, -1);
    if (!OM_REQUIRE(g, om_dim(x, -2) == size, "the matrices of %s are not square", om_value_spell(x).text) ||
        !om_may_unroll(g, size, "rows"))
        return;
    om_value m = om_fold_to_3d(g, om_as_f32(g, x), om_rank(x) - 2, om_rank(x) - 1);
    om_value product = om_fill(g, OM_F32, OM_SIZES(om_size_of(m, 0), 1, 1), 1);
    for (int64_t left = size; left > 1; left--)
        m = eliminate(g, m, &product);
    om_value y =
        om_reshape(g, size ? om_mul(g, product, m) : product, om_sizes_part(om_sizes_of(x), 0, om_rank(x) - 2));
    om_set_output(g, n, 0, om_cast(g, y, om_dtype_of(x)));
}

const om_onnx_op om_matrix_ops[] = {
    {"Det", 11, lower_det, .dtypes = OM_FLOATS, OM_UNROLLED_NOTE, .inputs = 1},
    {"Gemm", 7, lower_gemm, .dtypes = OM_FLOATS, .inputs = 3, .attributes = "alpha beta transA transB"},
    {"GroupedMatMul", 29, lower_grouped_matmul, .dtypes = OM_FLOATS, .indices = OM_OPERAND(2), .inputs = 4,
     .attributes = "transB"},
    {"MatMul", 1, lower_matmul, .dtypes = OM_NUMERIC, .inputs = 2},
    {0},
};
