#include "lower/ops/image/coordinates.h"

static om_value real(om_graph *g, om_size size)
{
    return om_size_value(g, OM_F32, size);
}

om_value om_scale_of(om_graph *g, const om_resized_axis *a)
{
    return a->scale != 0 ? om_scalar(g, OM_F32, a->scale) : om_div(g, real(g, a->out), real(g, a->in));
}

/* `a` where the size `truth` is 1, and `b` where it is 0. */
static om_value either(om_graph *g, om_size truth, om_value a, om_value b)
{
    return om_varies(truth) ? om_select(g, om_size_value(g, OM_BOOL, truth), a, b) : om_pin(truth) ? a : b;
}

/* ONNX Runtime does the last steps in double. A program that computes them has only float32. */
static om_value symmetric(om_graph *g, const om_resized_axis *a, om_value x)
{
    om_value scale = om_scale_of(g, a), in = real(g, a->in);
    om_value used = om_div(g, real(g, a->out), om_mul(g, scale, in));
    om_value offset = om_mul(g, om_times(g, in, 0.5), om_sub(g, om_like(g, used, 1), used));
    om_dtype wide = x->known && offset->known ? OM_F64 : OM_F32;
    om_value scaled = om_div(g, om_plus(g, om_cast(g, x, wide), 0.5), om_cast(g, scale, wide));
    return om_as_f32(g, om_plus(g, om_add(g, om_cast(g, offset, wide), scaled), -0.5));
}

static om_value cropped(om_graph *g, const om_resized_axis *a, om_value x)
{
    om_value last = real(g, om_size_sub(a->in, 1));
    om_value stretched = om_mul(g, om_binary_scalar(g, OM_MUL, x, a->end - a->start), last);
    om_value spread =
        om_add(g, om_times(g, last, a->start), om_div(g, stretched, real(g, om_size_max(om_size_sub(a->out, 1), 1))));
    om_value middle = om_broadcast(g, om_times(g, last, 0.5F * (a->start + a->end)), om_sizes_of(x));
    return either(g, om_size_at_most(a->out, 1), middle, spread);
}

static om_value transformed(om_graph *g, const om_resized_axis *a, om_transform transform, om_value x)
{
    switch (transform) {
    case OM_SYMMETRIC:
        return symmetric(g, a, x);
    case OM_CROP:
        return cropped(g, a, x);
    case OM_PYTORCH_HALF_PIXEL:
        return either(g, om_size_at_most(a->out, 1), x, transformed(g, a, OM_HALF_PIXEL, x));
    case OM_ALIGN_CORNERS:
        return om_div(g, om_mul(g, x, real(g, om_size_sub(a->in, 1))), real(g, om_size_max(om_size_sub(a->out, 1), 1)));
    case OM_ASYMMETRIC:
        return om_div(g, x, om_scale_of(g, a));
    default:
        return om_plus(g, om_div(g, om_plus(g, x, 0.5), om_scale_of(g, a)), transform == OM_HALF_PIXEL ? -0.5 : 0);
    }
}

om_value om_source_coordinates(om_graph *g, const om_resized_axis *a, om_transform transform)
{
    om_value x = om_iota(g, OM_F32, a->out);
    bool is_identity_anyway = a->scale == 0 && transform < OM_TF_HALF_PIXEL;
    return either(g, is_identity_anyway ? om_fixed(0) : a->copied, x, transformed(g, a, transform, x));
}

om_value om_within_axis(om_graph *g, const om_resized_axis *a, om_value positions)
{
    return om_clip_to_sizes(g, positions, om_fixed(0), om_size_sub(a->in, 1));
}

om_value om_nearest_sources(om_graph *g, const om_resized_axis *a, om_transform transform, om_rounding rounding)
{
    om_value x = om_source_coordinates(g, a, transform);
    if (rounding == OM_AS_OPSET_10)
        rounding = a->scale < 1 ? OM_ROUND_UP : OM_ROUND_DOWN;
    om_value nearest = om_unary(g, rounding == OM_ROUND_UP ? OM_CEIL : OM_FLOOR, x);
    if (rounding == OM_PREFER_FLOOR || rounding == OM_PREFER_CEIL) {
        const float slack = 1e-6F; /* within which ONNX Runtime sees a tie */
        om_value rest = om_sub(g, x, nearest);
        om_value up = rounding == OM_PREFER_FLOOR ? om_binary_scalar(g, OM_GREATER, rest, 0.5F + slack)
                                                  : om_binary_scalar(g, OM_GREATER_EQUAL, rest, 0.5F - slack);
        nearest = om_add(g, nearest, om_as_f32(g, up));
    }
    return om_within_axis(g, a, nearest);
}
