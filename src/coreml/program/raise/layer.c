/* Matrix products, convolutions, pools and normalisation. */
#include <math.h>

#include "coreml/program/raise/raiser.h"

static om_value raise_softmax(om_raiser *r)
{
    om_value x = om_operand(r, "x");
    return om_softmax(r->g, x, om_param_axis(r, "axis", om_rank(x), -1));
}

static om_value transposed_if(om_raiser *r, om_value x, const char *flag)
{
    return om_param_flag(r, flag, false) && om_rank(x) > 1 ? om_swap_axes(r->g, x, -1, -2) : x;
}

static om_value raise_matmul(om_raiser *r)
{
    om_graph *g = r->g;
    om_value x = om_operand(r, "x");
    om_value y = om_operand(r, "y");
    /* From ios17 a constant operand may have another dtype than the result. */
    om_dtype dtype = r->op->n_outputs ? r->op->outputs[0]->type.dtype->dtype : om_dtype_of(x);
    if (om_dtype_of(x) != om_dtype_of(y)) {
        x = om_cast(g, x, dtype);
        y = om_cast(g, y, dtype);
    }
    if (om_rank(x) < 2 || om_rank(y) < 2) {
        x = transposed_if(r, x, "transpose_x");
        return om_matmul(g, x, transposed_if(r, y, "transpose_y"));
    }
    bool transpose_x = om_param_flag(r, "transpose_x", false);
    return om_matmul_t(g, x, y, transpose_x, om_param_flag(r, "transpose_y", false));
}

static om_value raise_linear(om_raiser *r)
{
    om_graph *g = r->g;
    om_value x = om_operand(r, "x");
    om_value weight = om_operand_like(r, "weight", x);
    om_value bias = om_optional_like(r, "bias", x);
    if (om_is_float(om_dtype_of(x)))
        return om_linear(g, x, weight, bias);
    om_value product = om_matmul(g, x, om_swap_axes(g, weight, 0, 1));
    return bias ? om_add(g, product, bias) : product;
}

/* MIL has one equation: [..., C, H, W1] and [..., W1, H, W2] give [..., C, H, W2]. */
static om_value raise_einsum(om_raiser *r)
{
    om_graph *g = r->g;
    int count;
    const om_value *values = om_operands(r, "values", &count);
    if (count != 2)
        return om_fail(g, OM_INVALID, "it needs two values");
    om_value x = om_swap_axes(g, values[0], -3, -2);
    return om_swap_axes(g, om_matmul(g, x, om_swap_axes(g, values[1], -3, -2)), -3, -2);
}

static om_value raise_attention(om_raiser *r)
{
    om_graph *g = r->g;
    om_value query = om_operand(r, "query");
    om_value key = om_operand(r, "key");
    om_value value = om_operand(r, "value");
    om_value mask = om_optional(r, "attn_mask");
    if (mask && om_dtype_of(mask) == OM_BOOL) {
        om_value zero = om_like(g, query, 0);
        mask = om_select(g, mask, zero, om_like(g, query, -INFINITY));
    }
    return om_attention(g, query, key, value, mask ? om_cast(g, mask, om_dtype_of(query)) : NULL);
}

static om_padded_window read_sweep(om_raiser *r, om_value x)
{
    enum { VALID, CUSTOM, SAME, SAME_LOWER };
    static const char *const pad_types[] = {"valid", "custom", "same", "same_lower", NULL};
    int n = om_need_rank(r, x, 3, 5) ? om_rank(x) - 2 : 0;
    int type = om_param_choice(r, "pad_type", pad_types, VALID);
    om_padded_window sweep = {.padding = type == SAME         ? OM_PADDING_SAME
                                         : type == SAME_LOWER ? OM_PADDING_SAME_LOWER
                                                              : OM_PADDING_GIVEN};
    sweep.strides = om_param_each(r, "strides", n, 1);
    sweep.dilations = om_param_each(r, "dilations", n, 1);
    sweep.pad = type == CUSTOM ? om_param_each(r, "pad", 2 * n, 0) : om_ints_fill(2 * n, 0);
    return sweep;
}

static om_value raise_conv(om_raiser *r)
{
    om_value x = om_operand(r, "x");
    om_value weight = om_operand_like(r, "weight", x);
    om_value bias = om_optional_like(r, "bias", x);
    int64_t groups = om_param_int(r, "groups", 1);
    om_padded_window sweep = read_sweep(r, x);
    if (r->row->variant == OM_CONV)
        return om_ml_conv(r->g, x, weight, bias, sweep, groups);
    om_ints shape = om_param_each(r, "output_shape", om_rank(x), 0);
    return om_ml_deconv(r->g, x, weight, bias, sweep, groups, om_ints_part(shape, 2, OM_MAX_RANK));
}

static om_value raise_pool(om_raiser *r)
{
    om_value x = om_operand(r, "x");
    om_ints kernel = om_param_ints(r, "kernel_sizes", (om_ints){0});
    bool exclude_padding = om_param_flag(r, "exclude_padding_from_average", false);
    om_last_window last = om_param_flag(r, "ceil_mode", false) ? OM_LAST_KEPT_IF_ON_IMAGE : OM_LAST_DROPPED;
    if (r->row->variant == OM_ML_L2_POOL && last != OM_LAST_DROPPED)
        return om_fail(r->g, OM_UNSUPPORTED, "onemil does not run 'l2_pool' with ceil_mode");
    return om_ml_pool(r->g, r->row->variant, x, kernel, read_sweep(r, x), last, exclude_padding);
}

static om_value raise_batch_norm(om_raiser *r)
{
    om_value x = om_operand(r, "x");
    om_value mean = om_operand(r, "mean");
    om_value variance = om_operand(r, "variance");
    om_value gamma = om_optional(r, "gamma");
    om_value beta = om_optional(r, "beta");
    return om_ml_batch_norm(r->g, x, 1, gamma, beta, mean, variance, om_param_real(r, "epsilon", 1e-5));
}

static om_value raise_instance_norm(om_raiser *r)
{
    om_value x = om_operand(r, "x");
    om_value gamma = om_optional_like(r, "gamma", x);
    om_value beta = om_optional_like(r, "beta", x);
    return om_instance_norm(r->g, x, gamma, beta, om_param_real(r, "epsilon", 1e-5));
}

static om_value raise_layer_norm(om_raiser *r)
{
    om_graph *g = r->g;
    om_value x = om_operand(r, "x");
    om_value gamma = om_optional_like(r, "gamma", x);
    om_value beta = om_optional_like(r, "beta", x);
    om_ints axes = om_param_ints(r, "axes", om_ints_iota(om_rank(x)));
    for (int i = 0; i < axes.count; i++)
        axes.at[i] = om_axis(g, axes.at[i], om_rank(x));
    om_ints kept = {0};
    om_ints normalised = {0};
    for (int i = 0; i < om_rank(x); i++)
        om_push(om_ints_find(axes, i) < 0 ? &kept : &normalised, i);
    om_ints order = om_ints_join(kept, normalised);
    om_ints back = order;
    for (int i = 0; i < order.count; i++)
        back.at[order.at[i]] = i;
    double epsilon = om_param_real(r, "epsilon", 1e-5);
    return om_transpose(g, om_layer_norm(g, om_transpose(g, x, order), gamma, beta, kept.count, epsilon), back);
}

static om_value raise_l2_norm(om_raiser *r)
{
    om_value x = om_operand(r, "x");
    return om_ml_l2_normalise(r->g, x, om_param_real(r, "epsilon", 1e-6));
}

static om_value raise_local_response_norm(om_raiser *r)
{
    om_graph *g = r->g;
    om_value x = om_operand(r, "x");
    int64_t size = om_param_size(r, "size");
    if (om_rank(x) == 3) /* One of Apple's tests takes axis 0 for the channels, and another axis 1. */
        return om_fail(g, OM_UNSUPPORTED, "onemil does not run 'local_response_norm' on 3 axes; give it 4");
    if (!om_need_rank(r, x, 4, 5))
        return x;
    double alpha = om_param_real(r, "alpha", 1e-4);
    double beta = om_param_real(r, "beta", 0.75);
    return om_ml_local_response_norm(g, x, 1, size, alpha, beta, om_param_real(r, "k", 1));
}

const om_raise_row om_raise_layer_ops[] = {
    {"softmax", .raise = raise_softmax},
    {"matmul", .raise = raise_matmul},
    {"linear", .raise = raise_linear},
    {"einsum", .raise = raise_einsum},
    {"scaled_dot_product_attention", .raise = raise_attention},
    {"conv", raise_conv, .variant = OM_CONV},
    {"conv_transpose", raise_conv, .variant = OM_CONV_TRANSPOSE},
    {"max_pool", raise_pool, .variant = OM_MAX_POOL},
    {"avg_pool", raise_pool, .variant = OM_AVG_POOL},
    {"l2_pool", raise_pool, .variant = OM_ML_L2_POOL, .wide = true},
    {"batch_norm", raise_batch_norm, .wide = true},
    {"instance_norm", .raise = raise_instance_norm},
    {"layer_norm", .raise = raise_layer_norm},
    {"l2_norm", raise_l2_norm, .wide = true},
    {"local_response_norm", raise_local_response_norm, .wide = true},
    {0},
};
