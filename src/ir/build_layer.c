/* Convenient forms of the neural network layers. */
#include "ir/build.h"

om_value om_softmax(om_graph *g, om_value x, int axis)
{
    return om_build(g, OM_SOFTMAX, &x, 1, &(om_attrs){.axis = om_axis(g, axis, om_rank(x))});
}

/* Whether a norm can take `parameter` as its own, which must be constant and broadcast to `shape`. */
static bool fits(om_value parameter, om_sizes shape)
{
    if (!parameter)
        return true;
    for (int i = 1; parameter->known && i <= om_rank(parameter); i++)
        if (!om_is_unit(parameter, -i) &&
            (i > shape.count || !om_same(om_dim(parameter, -i), shape.at[shape.count - i])))
            return false;
    return parameter->known && !om_varying(shape);
}

static om_value fit(om_graph *g, om_value parameter, om_sizes shape)
{
    om_sizes own = om_sizes_of(parameter);
    return om_broadcast(g, om_reshape(g, parameter, om_sizes_part(own, own.count - shape.count, own.count)), shape);
}

static om_value with_parameters(om_graph *g, om_kind kind, om_value x, om_value gamma, om_value beta, om_sizes shape,
                                const om_attrs *attr)
{
    beta = beta && !om_is_all(g, beta, 0) ? fit(g, beta, shape) : NULL;
    gamma = gamma && !om_is_all(g, gamma, 1) ? fit(g, gamma, shape) : NULL;
    if (beta && !gamma)
        gamma = om_fill(g, om_dtype_of(x), shape, 1);
    return om_build(g, kind, (om_value[]){x, gamma, beta}, 1 + !!gamma + !!beta, attr);
}

static om_value scale_and_shift(om_graph *g, om_value x, om_value gamma, om_value beta)
{
    x = gamma ? om_mul(g, x, gamma) : x;
    return beta ? om_add(g, x, beta) : x;
}

om_value om_layer_norm(om_graph *g, om_value x, om_value gamma, om_value beta, int axis, double epsilon)
{
    om_attrs attr = {.axis = om_axis(g, axis, om_rank(x)), .epsilon = epsilon};
    om_sizes shape = om_sizes_part(om_sizes_of(x), attr.axis, om_rank(x));
    if (fits(gamma, shape) && fits(beta, shape))
        return with_parameters(g, OM_LAYER_NORM, x, gamma, beta, shape, &attr);
    return scale_and_shift(g, om_build(g, OM_LAYER_NORM, &x, 1, &attr), gamma, beta);
}

om_value om_per_channel(om_graph *g, om_value vector, int rank)
{
    return om_reshape(g, vector, om_sizes_join(OM_SIZES(om_total(vector)), om_sizes_fill(rank - 2, 1)));
}

om_value om_instance_norm(om_graph *g, om_value x, om_value gamma, om_value beta, double epsilon)
{
    om_attrs attr = {.epsilon = epsilon};
    om_sizes shape = OM_SIZES(om_size_of(x, 1));
    if (fits(gamma, shape) && fits(beta, shape))
        return with_parameters(g, OM_INSTANCE_NORM, x, gamma, beta, shape, &attr);
    gamma = gamma ? om_per_channel(g, gamma, om_rank(x)) : NULL;
    beta = beta ? om_per_channel(g, beta, om_rank(x)) : NULL;
    return scale_and_shift(g, om_build(g, OM_INSTANCE_NORM, &x, 1, &attr), gamma, beta);
}

om_value om_matmul_t(om_graph *g, om_value x, om_value y, bool transpose_x, bool transpose_y)
{
    om_attrs attr = {.transpose_x = transpose_x, .transpose_y = transpose_y};
    return om_build(g, OM_MATMUL, (om_value[]){x, y}, 2, &attr);
}

om_value om_matmul(om_graph *g, om_value x, om_value y)
{
    bool row = om_rank(x) == 1;
    bool column = om_rank(y) == 1;
    om_value product =
        om_matmul_t(g, row ? om_unsqueeze(g, x, 0) : x, column ? om_unsqueeze(g, y, 1) : y, false, false);
    product = row ? om_squeeze(g, product, -2) : product;
    return column ? om_squeeze(g, product, -1) : product;
}

om_value om_linear(om_graph *g, om_value x, om_value weight, om_value bias)
{
    if (bias && !bias->known)
        return om_add(g, om_linear(g, x, weight, NULL), bias);
    return om_build(g, OM_LINEAR, (om_value[]){x, weight, bias}, 2 + !!bias, NULL);
}

om_value om_attention(om_graph *g, om_value query, om_value key, om_value value, om_value mask)
{
    return om_build(g, OM_ATTENTION, (om_value[]){query, key, value, mask}, 3 + !!mask, NULL);
}

static om_attrs window_attrs(om_graph *g, om_value x, const om_window *window)
{
    int spatial = om_rank(x) - 2;
    om_attrs attr = {.strides = window->strides.count ? window->strides : om_ints_fill(spatial, 1),
                     .dilations = window->dilations.count ? window->dilations : om_ints_fill(spatial, 1)};
    OM_SET_SIZES(g, &attr, pad, window->pad.count ? window->pad : om_sizes_fill(2 * spatial, 0));
    return attr;
}

om_value om_conv(om_graph *g, om_kind kind, om_value x, om_value weight, om_value bias, const om_window *window,
                 int64_t groups)
{
    if (bias && !bias->known)
        return om_add(g, om_conv(g, kind, x, weight, NULL, window, groups), om_per_channel(g, bias, om_rank(x)));
    om_attrs attr = window_attrs(g, x, window);
    attr.groups = (int)OM_MAX(OM_MIN(groups, INT32_MAX), INT32_MIN);
    return om_build(g, kind, (om_value[]){x, weight, bias}, 2 + !!bias, &attr);
}

om_value om_pooling(om_graph *g, om_kind kind, om_value x, om_ints kernel_sizes, const om_window *window,
                    bool exclude_padding)
{
    om_attrs attr = window_attrs(g, x, window);
    attr.kernel_sizes = kernel_sizes;
    attr.exclude_padding = exclude_padding;
    return om_build(g, kind, &x, 1, &attr);
}

om_value om_upsample(om_graph *g, om_kind kind, om_value x, int64_t height_factor, int64_t width_factor,
                     bool align_corners)
{
    om_attrs attr = {.strides = OM_INTS(height_factor, width_factor), .align_corners = align_corners};
    return om_build(g, kind, &x, 1, &attr);
}

om_value om_dequantize(om_graph *g, om_value data, om_value scale, om_value offset, int bits)
{
    offset = offset ? offset : om_like(g, data, 0);
    om_value in[] = {data, om_with_rank(g, scale, om_rank(data)), om_with_rank(g, offset, om_rank(data))};
    return om_build(g, OM_DEQUANTIZE, in, OM_COUNT(in), &(om_attrs){.bits = bits});
}
