/* matmul(x, transpose(y))  ->  matmul(x, y, transpose_y), and the same for x
 * matmul(x, W) + b         ->  linear(x, W', b)
 * linear(reshape(x), ...)  ->  reshape(linear(x, ...)), since ONNX Runtime wraps each Gemm in two reshapes
 * A product without a bias stays a matmul, which spares transposing its weight. */
#include "passes/optimise/optimise.h"

static bool swaps_last_axes(om_value value)
{
    int rank = om_rank(value);
    om_ints swap = om_ints_join(om_ints_iota(rank - 2), OM_INTS(rank - 1, rank - 2));
    return value->kind == OM_TRANSPOSE && om_ints_equal(value->attr->perm, swap);
}

static om_value absorb_transposes(om_graph *g, om_value op)
{
    bool x = swaps_last_axes(op->in[0]);
    bool y = swaps_last_axes(op->in[1]);
    if (!x && !y)
        return op;
    return om_matmul_t(g, x ? op->in[0]->in[0] : op->in[0], y ? op->in[1]->in[0] : op->in[1],
                       op->attr->transpose_x != x, op->attr->transpose_y != y);
}

static bool is_dense_layer(om_value op)
{
    if (om_is(op, OM_MATMUL))
        return op->in[1]->known && om_rank(op->in[1]) == 2 && !op->attr->transpose_x && om_is_float(op->type.dtype);
    return om_is(op, OM_LINEAR);
}

static om_value skip_reshape(om_graph *g, om_value op)
{
    om_value x = is_dense_layer(op) ? op->in[0] : NULL;
    if (!x || !om_is(x, OM_RESHAPE) || om_rank(x) != 2 || om_rank(x->in[0]) != 3 ||
        !om_same(om_size_of(x->in[0], -1), om_size_of(x, -1)))
        return op;
    return om_reshape(g, om_with_operand(g, op, 0, x->in[0]), om_sizes_of(op));
}

static om_value add_bias(om_pass *p, om_value op)
{
    om_graph *g = p->g;
    om_value product = op->in[0];
    om_value bias = op->in[1];
    if (!om_is(product, OM_MATMUL) || !is_dense_layer(product) || !om_has_one_use(p, product) || !bias->known ||
        !om_same(om_count(bias), om_size_of(op, -1)) || om_dim(bias, -1) != om_count(bias) ||
        !om_same_sizes(product, op))
        return NULL;
    om_value weight = product->attr->transpose_y ? product->in[1] : om_swap_axes(g, product->in[1], 0, 1);
    return om_linear(g, product->in[0], weight, om_reshape(g, bias, OM_INTS(-1)));
}

om_value om_fuse_linear(om_pass *p, om_value op)
{
    if (op->kind == OM_ADD)
        return add_bias(p, op);
    return skip_reshape(p->g, op->kind == OM_MATMUL ? absorb_transposes(p->g, op) : op);
}
