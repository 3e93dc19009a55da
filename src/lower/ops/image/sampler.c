/* Reads images at coordinates that are computed from data. */
#include "lower/ops/image/sampler.h"

static om_value one_minus(om_graph *g, om_value x)
{
    return om_sub(g, om_like(g, x, 1), x);
}

/* The cubic convolution kernel, with a = -0.75, at a distance of `d` (near) and of 1 + d (far). */
static om_value cubic_near(om_graph *g, om_value d)
{
    om_value slope = om_plus(g, om_times(g, d, 1.25), -2.25);
    return om_plus(g, om_mul(g, slope, om_mul(g, d, d)), 1);
}

static om_value cubic_far(om_graph *g, om_value d)
{
    om_value rest = one_minus(g, d);
    return om_times(g, om_mul(g, d, om_mul(g, rest, rest)), -0.75);
}

om_taps om_taps_at(om_graph *g, om_value x, om_interpolation mode)
{
    if (mode == OM_TAP_NEAREST)
        return (om_taps){1, {om_unary(g, OM_ROUND, x)}, .weight = {om_like(g, x, 1)}};
    om_value below = om_unary(g, OM_FLOOR, x), past = om_sub(g, x, below), short_of = one_minus(g, past);
    om_taps t = {2, {below, om_plus(g, below, 1)}, .weight = {short_of, past}};
    if (mode == OM_TAP_LINEAR)
        return t;
    t.count = 4;
    t.position[2] = om_plus(g, below, -1);
    t.position[3] = om_plus(g, below, 2);
    t.weight[0] = cubic_near(g, past);
    t.weight[1] = cubic_near(g, short_of);
    t.weight[2] = cubic_far(g, past);
    t.weight[3] = cubic_far(g, short_of);
    return t;
}

/* Mirrors about the centres of the outermost pixels, or about their outer edges. */
static om_value reflected(om_graph *g, om_value position, om_size size, bool about_centres)
{
    om_size period = om_size_max(om_size_mul(2, om_size_sub(size, about_centres)), 1);
    om_value phase = om_floor_mod(g, position, om_size_value(g, om_dtype_of(position), period));
    om_value back = om_sub(g, om_size_value(g, om_dtype_of(phase), om_size_sub(period, !about_centres)), phase);
    return om_binary(g, OM_MINIMUM, phase, back);
}

om_taps om_confine_taps(om_graph *g, om_taps t, om_size size, om_outside mode, bool align_corners)
{
    for (int k = 0; k < t.count; k++) {
        om_value position =
            mode == OM_OUTSIDE_REFLECTION ? reflected(g, t.position[k], size, align_corners) : t.position[k];
        om_value inside = om_clip_to_sizes(g, position, om_fixed(0), om_size_max(om_size_sub(size, 1), 0));
        if (mode == OM_OUTSIDE_ZEROS)
            t.valid[k] = om_binary(g, OM_EQUAL, inside, position);
        t.position[k] = om_cast(g, inside, OM_I32);
    }
    return t;
}

om_sampler om_sampler_of(om_graph *g, om_value images, om_kind combine)
{
    om_sampler s = {.sizes = om_sizes_from(images, 2), .combine = combine};
    om_value channels_last = om_swap_axes(g, om_fold_to_3d(g, images, 1, 2), 1, 2);
    s.pixels = om_reshape(
        g, channels_last,
        OM_SIZES(om_size_mul(om_size_of(channels_last, 0), om_size_of(channels_last, 1)), om_size_of(images, 1)));
    return s;
}

om_value om_blend(om_graph *g, const om_sampler *s, int axis, om_value row)
{
    if (axis == s->sizes.count || om_failed(g))
        return om_gather(g, s->pixels, row, 0);
    const om_taps *t = &s->axes[axis];
    om_value first = om_binary_size(g, OM_MUL, row, s->sizes.at[axis]), total = NULL;
    for (int k = 0; k < t->count; k++) {
        om_value value = om_blend(g, s, axis + 1, om_add(g, first, t->position[k]));
        om_value term = om_mul(g, value, om_unsqueeze(g, om_cast(g, t->weight[k], om_dtype_of(value)), -1));
        term = t->valid[k] ? om_zero_unless(g, om_unsqueeze(g, t->valid[k], -1), term) : term;
        total = total ? om_binary(g, s->combine, total, term) : term;
    }
    return total;
}
