/* Activations, reductions and normalisation. */
#include "coreml/compound/compound.h"

om_value om_ml_cast(om_graph *g, om_value x, om_dtype dtype)
{
    bool saturates = om_dtype_of(x) == OM_F32 && dtype == OM_I32;
    return om_cast(g, saturates ? om_clip(g, x, -0x1p31, 0x1.fffffep30) : x, dtype);
}

om_value om_ml_affine(om_graph *g, om_value x, double scale, double shift)
{
    return om_binary_scalar(g, OM_ADD, om_binary_scalar(g, OM_MUL, x, scale), shift);
}

om_value om_ml_exp2(om_graph *g, om_value x)
{
    return om_binary(g, OM_POW, om_like(g, x, 2), x);
}

om_value om_ml_atanh(om_graph *g, om_value x)
{
    om_value one = om_like(g, x, 1);
    om_value above = om_add(g, one, x);
    om_value ratio = om_div(g, above, om_sub(g, one, x));
    return om_binary_scalar(g, OM_MUL, om_unary(g, OM_LOG, ratio), 0.5);
}

om_value om_ml_softsign(om_graph *g, om_value x)
{
    return om_div(g, x, om_binary_scalar(g, OM_ADD, om_unary(g, OM_ABS, x), 1));
}

static om_value below_zero(om_graph *g, om_value x, om_value replacement)
{
    return om_select(g, om_binary_scalar(g, OM_LESS, x, 0), replacement, x);
}

om_value om_ml_prelu(om_graph *g, om_value x, om_value alpha)
{
    return below_zero(g, x, om_mul(g, x, alpha));
}

om_value om_ml_elu(om_graph *g, om_value x, om_value alpha)
{
    return below_zero(g, x, om_mul(g, om_binary_scalar(g, OM_SUB, om_unary(g, OM_EXP, x), 1), alpha));
}

om_value om_ml_thresholded_relu(om_graph *g, om_value x, om_value alpha)
{
    om_value low = om_binary(g, OM_LESS, x, alpha);
    return om_select(g, low, om_like(g, x, 0), x);
}

om_value om_ml_scaled_tanh(om_graph *g, om_value x, om_value alpha, om_value beta)
{
    return om_mul(g, om_unary(g, OM_TANH, om_mul(g, x, beta)), alpha);
}

om_value om_ml_scaled_softplus(om_graph *g, om_value x, om_value alpha, om_value beta)
{
    return om_mul(g, om_softplus(g, om_mul(g, x, beta)), alpha);
}

om_value om_ml_reduce(om_graph *g, int kind, om_value x, om_ints axes, bool keep_dims)
{
    if (kind < OM_KIND_COUNT)
        return om_reduce(g, (om_kind)kind, x, axes, keep_dims);
    if (kind == OM_ML_L1_NORM || kind == OM_ML_SUM_SQUARE) {
        om_value terms = kind == OM_ML_L1_NORM ? om_unary(g, OM_ABS, x) : om_mul(g, x, x);
        return om_reduce(g, OM_REDUCE_SUM, terms, axes, keep_dims);
    }
    om_value real = om_cast(g, x, OM_F32);
    if (kind == OM_ML_L2_NORM)
        real = om_unary(g, OM_SQRT, om_ml_reduce(g, OM_ML_SUM_SQUARE, real, axes, keep_dims));
    else if (kind == OM_ML_LOG_SUM)
        real = om_unary(g, OM_LOG, om_reduce(g, OM_REDUCE_SUM, real, axes, keep_dims));
    else
        real = om_log_sum_exp(g, real, axes, keep_dims);
    return om_cast(g, real, om_dtype_of(x));
}

om_value om_ml_batch_norm(om_graph *g, om_value x, int axis, om_value gamma, om_value beta, om_value mean,
                          om_value variance, double epsilon)
{
    om_value scale = om_unary(g, OM_RSQRT, om_binary_scalar(g, OM_ADD, variance, epsilon));
    scale = om_lay_along(g, gamma ? om_mul(g, scale, gamma) : scale, x, axis);
    om_value y = om_mul(g, om_sub(g, x, om_lay_along(g, mean, x, axis)), scale);
    return beta ? om_add(g, y, om_lay_along(g, beta, x, axis)) : y;
}

om_value om_ml_l2_normalise(om_graph *g, om_value x, double epsilon)
{
    om_value sum = om_ml_reduce(g, OM_ML_SUM_SQUARE, x, OM_INTS(-3, -2, -1), true);
    return om_div(g, x, om_unary(g, OM_SQRT, om_binary_scalar(g, OM_ADD, sum, epsilon)));
}

om_value om_ml_local_response_norm(om_graph *g, om_value x, int axis, int64_t size, double alpha, double beta,
                                   double bias)
{
    om_value squares = om_unsqueeze(g, om_fold_to_3d(g, om_mul(g, x, x), axis, axis + 1), 1);
    om_window window = {.pad = OM_SIZES(size / 2, (size - 1) / 2, 0, 0)};
    om_value mean = om_reshape(g, om_pooling(g, OM_AVG_POOL, squares, OM_INTS(size, 1), &window, false), om_shape(x));
    return om_div(g, x, om_binary_scalar(g, OM_POW, om_ml_affine(g, mean, alpha, bias), beta));
}
