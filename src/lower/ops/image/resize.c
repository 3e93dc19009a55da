/* Resize and Upsample, one axis at a time. On the last two axes, whole factors use Core ML's upsampling and halving
 * its pool, where those give the same values. Otherwise each result element gathers its sources, with precomputed
 * indices and weights; a matrix product would be shorter, but would spread one NaN or infinity over the whole image.
 *
 * Coordinates are computed in float, in the order that ONNX Runtime uses, because nearest rounds them. */
#include "lower/ops/layers/layers.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef enum { NEAREST, LINEAR, CUBIC } interpolation;
typedef enum { HALF_PIXEL, SYMMETRIC, PYTORCH_HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC, TF_HALF_PIXEL, CROP } transform;
typedef enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL, OPSET_10 } rounding;
typedef enum { STRETCH, NOT_LARGER, NOT_SMALLER } aspect_policy;

typedef struct resized_axis {
    int64_t in, out;
    float scale, start, end; /* start and end bound the region of interest, from 0 to 1 */
} resized_axis;

typedef struct resize {
    interpolation mode;
    transform transform;
    rounding rounding;
    bool antialias, exclude_outside;
    double cubic_a, extrapolation;
    resized_axis axes[OM_MAX_RANK];
} resize;

/* The antialiasing filters of ONNX Runtime and PyTorch skip an axis that keeps its size, whatever the scale. */
static bool is_untouched(const resize *r, const resized_axis *a)
{
    return a->in == a->out && (a->scale == 1 || r->antialias) &&
           (r->transform != CROP || (a->start == 0 && a->end == 1));
}

/* Where element `index` of the result lies in the source. */
static float source_of(const resize *r, const resized_axis *a, int64_t index)
{
    float x = (float)index, in = (float)a->in, out = (float)a->out;
    if (is_untouched(r, a))
        return x;
    switch (r->transform) {
    case SYMMETRIC:
        return (float)(in / 2 * (1 - out / (a->scale * in)) + (x + 0.5) / a->scale - 0.5);
    case PYTORCH_HALF_PIXEL:
        return a->out > 1 ? (x + 0.5F) / a->scale - 0.5F : 0;
    case ALIGN_CORNERS:
        return a->out > 1 ? x * (in - 1) / (out - 1) : 0;
    case ASYMMETRIC:
        return x / a->scale;
    case TF_HALF_PIXEL:
        return (x + 0.5F) / a->scale;
    case CROP:
        if (a->out == 1)
            return 0.5F * (a->start + a->end) * (in - 1);
        return a->start * (in - 1) + x * (a->end - a->start) * (in - 1) / (out - 1);
    default:
        return (x + 0.5F) / a->scale - 0.5F;
    }
}

static double clamped(const resized_axis *a, double position)
{
    return fmin(fmax(position, 0), (double)(a->in - 1));
}

static double nearest_source(const resize *r, const resized_axis *a, int64_t index)
{
    float x = source_of(r, a, index), below = floorf(x);
    bool up = r->rounding == PREFER_FLOOR ? x - below > 0.5F
              : r->rounding == PREFER_CEIL
                  ? x - below >= 0.5F
                  : x > below && (r->rounding == CEIL || (r->rounding == OPSET_10 && a->scale < 1));
    return clamped(a, (double)below + up);
}

static double filter(const resize *r, double distance)
{
    double d = fabs(distance), a = r->cubic_a;
    if (r->mode == LINEAR)
        return fmax(1 - d, 0);
    if (d < 1)
        return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? (((d - 5) * d + 8) * d - 4) * a : 0;
}

static om_value pick_nearest(om_graph *g, const resize *r, om_value x, int axis)
{
    const resized_axis *a = &r->axes[axis];
    double *at = om_new_table(g, a->out, 1);
    if (!at)
        return x;
    bool evenly_spaced = true;
    for (int64_t i = 0; i < a->out; i++) {
        at[i] = nearest_source(r, a, i);
        evenly_spaced = evenly_spaced && (i == 0 || (at[i] > at[i - 1] && at[i] - at[i - 1] == at[1] - at[0]));
    }
    if (evenly_spaced)
        return om_slice_axis(g, x, axis, (int64_t)at[0], a->out, a->out > 1 ? (int64_t)(at[1] - at[0]) : 1);
    return om_gather(g, x, om_const_reals(g, OM_I32, OM_INTS(a->out), at), axis);
}

static om_value interpolate(om_graph *g, const resize *r, om_value x, int axis)
{
    const resized_axis *a = &r->axes[axis];
    double squeeze = r->antialias ? fmin(a->scale, 1) : 1;
    int64_t reach = (int64_t)fmin(ceil((r->mode == CUBIC ? 2 : 1) / squeeze), OM_MAX_TABLE), taps = 2 * reach;
    double *indices = om_new_table(g, taps, a->out), *weights = om_new_table(g, taps, a->out);
    if (!indices || !weights)
        return x;
    for (int64_t i = 0; i < a->out; i++) {
        double centre = source_of(r, a, i), total = 0;
        for (int64_t k = 0; k < taps; k++) {
            double position = floor(centre) + (double)(k + 1 - reach), inside = clamped(a, position);
            double weight = r->exclude_outside && inside != position ? 0 : filter(r, (position - centre) * squeeze);
            indices[k * a->out + i] = inside;
            weights[k * a->out + i] = weight;
            total += weight;
        }
        for (int64_t k = 0; k < taps && total != 0; k++)
            weights[k * a->out + i] /= total;
    }
    om_ints shape = om_shape(x);
    shape.at[axis] = a->out;
    om_value rows = om_fold_to_3d(g, x, axis, axis + 1);
    om_value sources = om_gather(g, rows, om_const_reals(g, OM_I32, OM_INTS(taps, a->out), indices), 1);
    om_value factors = om_const_reals(g, om_dtype_of(x), OM_INTS(taps, a->out, 1), weights);
    om_value terms = om_mul(g, sources, factors);
    if (r->antialias) /* the outer taps lie beyond the filter, and a NaN there is no part of the result */
        terms = om_zero_unless(g, om_binary_scalar(g, OM_NOT_EQUAL, factors, 0), terms);
    return om_reshape(g, om_reduce(g, OM_REDUCE_SUM, terms, OM_INTS(1), false), shape);
}

static bool is_image_axis(om_value x, int axis)
{
    return axis >= 0 && axis >= om_rank(x) - 2 && om_is_float(om_dtype_of(x));
}

/* 2 if each element of the result is the mean of a pair along this axis, else 1. */
static int64_t pooled_factor(const resize *r, om_value x, int axis)
{
    if (!is_image_axis(x, axis) || r->mode != LINEAR || r->antialias || r->transform > PYTORCH_HALF_PIXEL)
        return 1;
    const resized_axis *a = &r->axes[axis];
    return a->scale == 0.5F && a->in == 2 * a->out && source_of(r, a, 0) == 0.5F ? 2 : 1;
}

/* The factor by which Core ML's upsampling gives exactly this axis, or 1. */
static int64_t whole_factor(const resize *r, om_value x, int axis)
{
    if (!is_image_axis(x, axis) || r->mode == CUBIC || r->transform == CROP)
        return 1;
    const resized_axis *a = &r->axes[axis];
    if (a->out <= a->in || a->in == 0 || a->out % a->in != 0 || a->out > OM_MAX_TABLE)
        return 1;
    int64_t factor = a->out / a->in;
    if (r->mode == LINEAR)
        return a->scale == (float)factor && r->transform <= ALIGN_CORNERS ? factor : 1;
    for (int64_t i = 0; i < a->out; i++)
        if ((int64_t)nearest_source(r, a, i) != i / factor)
            return 1;
    return factor;
}

/* The part of the resizing that Core ML's own layers do, which leaves rank 4. */
static om_value by_layers(om_graph *g, const resize *r, om_value x)
{
    int last = om_rank(x) - 1;
    om_window down = {.strides = OM_INTS(pooled_factor(r, x, last - 1), pooled_factor(r, x, last))};
    int64_t height_factor = whole_factor(r, x, last - 1), width_factor = whole_factor(r, x, last);
    om_value y = om_rank(x) <= 4 ? om_with_rank(g, x, 4)
                                 : om_reshape(g, x, OM_INTS(om_dim(x, 0), -1, om_dim(x, -2), om_dim(x, -1)));
    if (om_ints_product(down.strides) > 1)
        y = om_pooling(g, OM_AVG_POOL, y, down.strides, &down, false);
    if (height_factor == 1 && width_factor == 1)
        return y;
    return om_upsample(g, r->mode == NEAREST ? OM_UPSAMPLE_NEAREST : OM_UPSAMPLE_BILINEAR, y, height_factor,
                       width_factor, r->mode == LINEAR && r->transform == ALIGN_CORNERS);
}

static om_value extrapolate(om_graph *g, const resize *r, om_value y, int axis)
{
    const resized_axis *a = &r->axes[axis];
    double *inside = om_new_table(g, a->out, 1);
    if (!inside)
        return y;
    for (int64_t i = 0; i < a->out; i++)
        inside[i] = clamped(a, source_of(r, a, i)) == source_of(r, a, i);
    om_value keep = om_along(g, om_const_reals(g, OM_BOOL, OM_INTS(a->out), inside), axis, om_rank(y));
    return om_select(g, keep, y, om_like(g, y, r->extrapolation));
}

static om_value resized(om_graph *g, const resize *r, om_value x)
{
    int rank = om_rank(x);
    om_ints shape = {0};
    for (int i = 0; i < rank; i++)
        om_push(&shape, r->axes[i].out);
    if (om_ints_product(shape) == 0)
        return om_fill(g, om_dtype_of(x), shape, 0);
    if (!OM_REQUIRE(g, om_count(x) > 0, "an empty tensor cannot be resized to %s", om_ints_spell(shape).text))
        return x;
    /* ONNX Runtime and PyTorch both copy when no size changes, whatever the scales. */
    if (r->transform != CROP && om_ints_equal(shape, om_shape(x)))
        return x;

    om_value y = x;
    for (int i = 0; i < rank; i++)
        if (!is_untouched(r, &r->axes[i]) && whole_factor(r, x, i) == 1 && pooled_factor(r, x, i) == 1)
            y = r->mode == NEAREST ? pick_nearest(g, r, y, i) : interpolate(g, r, y, i);
    y = om_reshape(g, by_layers(g, r, y), shape);
    for (int i = 0; i < rank && r->transform == CROP; i++)
        if (!is_untouched(r, &r->axes[i]))
            y = extrapolate(g, r, y, i);
    return y;
}

static void set_size(om_graph *g, resized_axis *a, float scale, float size)
{
    if (!OM_REQUIRE(g, scale > 0 && size < (float)OM_MAX_ELEMENTS,
                    "a scale of %g is not positive, or makes an axis too long", scale))
        return;
    a->scale = scale;
    a->out = (int64_t)size;
}

static void set_scales(om_graph *g, resize *r, om_ints axes, const double *scales, int64_t count)
{
    if (!scales || !OM_REQUIRE(g, count == axes.count, "there are %" PRId64 " scales for %d axes", count, axes.count))
        return;
    for (int i = 0; i < axes.count; i++) {
        resized_axis *a = &r->axes[axes.at[i]];
        set_size(g, a, (float)scales[i], (float)scales[i] * (float)a->in);
    }
}

static void set_sizes(om_graph *g, resize *r, om_ints axes, om_ints sizes, aspect_policy policy)
{
    if (!OM_REQUIRE(g, sizes.count == axes.count, "there are %d sizes for %d axes", sizes.count, axes.count))
        return;
    float common = policy == NOT_LARGER ? INFINITY : 0;
    for (int i = 0; i < axes.count; i++) {
        resized_axis *a = &r->axes[axes.at[i]];
        a->out = sizes.at[i] == 0 ? 0 : om_checked_size(g, "sizes", sizes.at[i]);
        a->scale = a->in ? (float)a->out / (float)a->in : 1;
        common = policy == NOT_LARGER ? fminf(common, a->scale) : fmaxf(common, a->scale);
    }
    for (int i = 0; i < axes.count && policy != STRETCH; i++) {
        resized_axis *a = &r->axes[axes.at[i]];
        set_size(g, a, common, roundf(common * (float)a->in));
    }
}

static void set_region(om_graph *g, resize *r, om_ints axes, om_value roi)
{
    if (!roi || om_count(roi) == 0 ||
        !OM_REQUIRE(g, om_count(roi) == 2 * (int64_t)axes.count, "'roi' must have a start and an end for %d axes",
                    axes.count))
        return;
    const double *bounds = om_force_reals(g, roi);
    for (int i = 0; bounds && i < axes.count; i++) {
        r->axes[axes.at[i]].start = (float)bounds[i];
        r->axes[axes.at[i]].end = (float)bounds[axes.count + i];
    }
}

static const char *refuse_wide_integers(const om_node *n)
{
    om_dtype dtype = om_onnx_dtype(om_input_elem_type(n, 0));
    bool nearest = strcmp(om_attr_string(NULL, n, "mode", "nearest"), "nearest") == 0;
    bool taken = nearest || dtype == OM_NO_DTYPE || om_dtype_in(dtype, OM_FLOATS | OM_BYTES);
    return taken ? NULL : "of integers, only int8 and uint8 are interpolated";
}

/* Bytes are interpolated in float32. ONNX Runtime truncates a plain linear result, and rounds otherwise. The nudge
 * keeps a level region from losing 1 to the rounding of its weights. */
static void set_resized(om_graph *g, const om_node *n, const resize *r, om_value x)
{
    om_dtype dtype = om_dtype_of(x);
    if (r->mode == NEAREST || om_is_float(dtype)) {
        om_set_output(g, n, 0, resized(g, r, x));
        return;
    }
    om_value y = resized(g, r, om_as_f32(g, x));
    y = r->mode == LINEAR && !r->antialias ? om_times(g, y, 1 + 0x1p-20) : om_unary(g, OM_ROUND, y);
    om_set_output(g, n, 0, om_cast(g, om_clip(g, y, om_dtype_lowest(dtype), om_dtype_highest(dtype)), dtype));
}

/* With the behaviour of opset 10, and no axis resized yet. */
static resize begin_resize(om_graph *g, const om_node *n, om_value x)
{
    static const char *const modes[] = {"nearest", "linear", "cubic", NULL};
    resize r = {.mode = (interpolation)om_attr_choice(g, n, "mode", modes), ASYMMETRIC, OPSET_10};
    r.cubic_a = om_attr_real(g, n, "cubic_coeff_a", -0.75);
    for (int i = 0; i < om_rank(x); i++)
        r.axes[i] = (resized_axis){om_dim(x, i), om_dim(x, i), .scale = 1, .end = 1};
    return r;
}

/* Also Resize at opset 10. */
static void lower_upsample(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0), listed = om_attr_vector(g, n, "scales");
    om_value scales = listed ? listed : om_input(g, n, 1);
    resize r = begin_resize(g, n, x);
    set_scales(g, &r, om_axes_from(x, 0), om_force_reals(g, scales), om_count(scales));
    set_resized(g, n, &r, x);
}

static void lower_resize(om_graph *g, const om_node *n)
{
    static const char *const transforms[] = {
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
        "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL};
    static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
    if (n->opset < 11) {
        lower_upsample(g, n);
        return;
    }
    om_value x = om_input(g, n, 0), scales = om_optional_input(g, n, 2), sizes = om_optional_input(g, n, 3);
    resize r = begin_resize(g, n, x);
    r.transform = (transform)om_attr_choice(g, n, "coordinate_transformation_mode", transforms);
    if (r.mode == NEAREST)
        r.rounding = (rounding)om_attr_choice(g, n, "nearest_mode", roundings);
    r.antialias = om_attr_flag(g, n, "antialias");
    r.exclude_outside = om_attr_flag(g, n, "exclude_outside");
    r.extrapolation = om_attr_real(g, n, "extrapolation_value", 0);

    om_ints axes = om_distinct_axes(g, om_attr_ints(g, n, "axes", om_axes_from(x, 0)), om_rank(x));
    bool by_scales = scales && om_count(scales) > 0, by_sizes = sizes && om_count(sizes) > 0;
    if (!OM_REQUIRE(g, by_scales != by_sizes, "exactly one of 'scales' and 'sizes' must be given"))
        return;
    aspect_policy policy = (aspect_policy)om_attr_choice(g, n, "keep_aspect_ratio_policy", policies);
    if (by_scales)
        set_scales(g, &r, axes, om_force_reals(g, scales), om_count(scales));
    else
        set_sizes(g, &r, axes, om_input_ints(g, n, 3), policy);
    if (r.transform == CROP)
        set_region(g, &r, axes, om_optional_input(g, n, 1));
    set_resized(g, n, &r, x);
}

#define INTEGER_MODES               \
    .refuse = refuse_wide_integers, \
    .note = "wider integers than bytes only in mode nearest; interpolated bytes may be off by 1"

const om_onnx_op om_resize_ops[] = {
    {"Resize", 10, lower_resize, .known = OM_OPERAND(1) | OM_OPERAND(2) | OM_OPERAND(3), INTEGER_MODES, .inputs = 4,
     .attributes = "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
                   "keep_aspect_ratio_policy mode nearest_mode"},
    {"Upsample", 7, lower_upsample, .known = OM_OPERAND(1), INTEGER_MODES, .inputs = 2, .attributes = "mode scales"},
    {0},
};
