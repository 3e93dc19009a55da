/* Resize and Upsample, one axis at a time. On the last two axes, whole factors use Core ML's upsampling and halving
 * its pool, where those give the same values. Otherwise each result element gathers its sources; a matrix product would
 * be shorter, but would spread one NaN or infinity over the whole image. */
#include "lower/ops/image/coordinates.h"
#include "lower/ops/layers/layers.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { LONGEST_PERIODIC = 1 << 20 }; /* float32 rounds the coordinates of a whole factor alike up to here */

typedef enum { NEAREST, LINEAR, CUBIC } interpolation;
typedef enum { STRETCH, NOT_LARGER, NOT_SMALLER } aspect_policy;

typedef struct resize {
    interpolation mode;
    om_transform transform;
    om_rounding rounding;
    bool antialias, exclude_outside;
    double cubic_a, extrapolation;
    om_resized_axis axes[OM_MAX_RANK];
} resize;

static bool is_untouched(const om_resized_axis *a)
{
    return om_same(a->copied, 1);
}

static om_size keeps_size(const om_resized_axis *a)
{
    return om_size_min(om_size_at_most(a->in, a->out), om_size_at_most(a->out, a->in));
}

/* ONNX Runtime and PyTorch both copy when no size changes, whatever the scales, and their antialiasing filters skip
 * any axis that keeps its size. */
static void find_copied_axes(resize *r, int rank)
{
    om_size all = om_fixed(r->transform != OM_CROP);
    for (int i = 0; i < rank; i++)
        all = om_size_min(all, keeps_size(&r->axes[i]));
    for (om_resized_axis *a = r->axes; a < r->axes + rank; a++) {
        bool whole = r->transform != OM_CROP || (a->start == 0 && a->end == 1);
        a->copied = whole && (a->scale == 1 || a->scale == 0 || r->antialias) ? keeps_size(a) : all;
    }
}

static om_value polynomial(om_graph *g, om_value x, const double coefficients[4])
{
    om_value y = om_like(g, x, coefficients[0]);
    for (int i = 1; i < 4; i++)
        y = om_plus(g, om_mul(g, y, x), coefficients[i]);
    return y;
}

static om_value filter(om_graph *g, const resize *r, om_value distance)
{
    om_value d = om_unary(g, OM_ABS, distance);
    double a = r->cubic_a;
    if (r->mode == LINEAR)
        return om_unary(g, OM_RELU, om_sub(g, om_like(g, d, 1), d));
    om_value far =
        om_zero_unless(g, om_binary_scalar(g, OM_LESS, d, 2), polynomial(g, d, (double[]){a, -5 * a, 8 * a, -4 * a}));
    return om_select(g, om_binary_scalar(g, OM_LESS, d, 1), polynomial(g, d, (double[]){a + 2, -a - 3, 0, 1}), far);
}

static om_value pick_nearest(om_graph *g, const resize *r, om_value x, int axis)
{
    const om_resized_axis *a = &r->axes[axis];
    om_value sources = om_cast(g, om_nearest_sources(g, a, r->transform, r->rounding), OM_I32);
    const int64_t *at = sources->known ? om_force_ints(g, sources) : NULL;
    bool evenly_spaced = at != NULL;
    for (int64_t i = 1; evenly_spaced && i < om_pin(a->out); i++)
        evenly_spaced = at[i] > at[i - 1] && at[i] - at[i - 1] == at[1] - at[0];
    if (evenly_spaced)
        return om_slice_axis(g, x, axis, at[0], a->out, om_pin(a->out) > 1 ? at[1] - at[0] : 1);
    return om_gather(g, x, sources, axis);
}

/* How many elements to each side a filter may reach, at any sizes. */
static int64_t reach_of(const resize *r, const om_resized_axis *a)
{
    double least = a->scale != 0 ? a->scale : (float)OM_MAX(om_size_low(a->out), 1) / (float)om_size_high(a->in);
    return (int64_t)fmin(ceil((r->mode == CUBIC ? 2 : 1) / (r->antialias ? fmin(least, 1) : 1)), OM_MAX_TABLE);
}

static om_value interpolate(om_graph *g, const resize *r, om_value x, int axis)
{
    const om_resized_axis *a = &r->axes[axis];
    int64_t reach = reach_of(r, a);
    om_value centres = om_source_coordinates(g, a, r->transform);
    om_dtype wide = centres->known && !om_varies(a->in) ? OM_F64 : OM_F32;
    if (!om_may_tabulate(g, 2 * reach, a->out.hint))
        return x;
    centres = om_cast(g, centres, wide);
    om_value offsets = om_cast(g, om_unsqueeze(g, om_progression(g, 2 * reach, (double)(1 - reach), 1), 1), wide);
    om_value positions = om_add(g, offsets, om_unary(g, OM_FLOOR, centres));
    om_value inside = om_within_axis(g, a, positions), distances = om_sub(g, positions, centres);
    if (r->antialias) {
        om_value squeeze =
            om_binary_size(g, OM_MAXIMUM, om_binary_scalar(g, OM_MINIMUM, om_scale_of(g, a), 1), a->copied);
        distances = om_mul(g, distances, om_cast(g, squeeze, wide));
    }
    om_value weights = filter(g, r, distances);
    if (r->exclude_outside)
        weights = om_zero_unless(g, om_binary(g, OM_EQUAL, inside, positions), weights);
    if (r->exclude_outside || r->antialias) {
        om_value totals = om_reduce(g, OM_REDUCE_SUM, weights, OM_INTS(0), true);
        weights =
            om_div(g, weights, om_select(g, om_binary_scalar(g, OM_EQUAL, totals, 0), om_like(g, totals, 1), totals));
    }
    om_sizes shape = om_sizes_of(x);
    shape.at[axis] = a->out;
    om_value sources = om_gather(g, om_fold_to_3d(g, x, axis, axis + 1), om_cast(g, inside, OM_I32), 1);
    om_value factors = om_unsqueeze(g, om_cast(g, weights, om_dtype_of(x)), 2);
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
    if (!is_image_axis(x, axis) || r->mode != LINEAR || r->antialias || r->transform > OM_PYTORCH_HALF_PIXEL)
        return 1;
    const om_resized_axis *a = &r->axes[axis];
    bool centred = r->transform == OM_HALF_PIXEL ||
                   (r->transform == OM_SYMMETRIC ? om_same(a->in, om_size_mul(2, a->out)) : om_surely_le(2, a->out));
    return a->scale == 0.5F && om_same(a->out, om_size_div(a->in, 2)) && centred ? 2 : 1;
}

/* Whether each element is repeated `factor` times. Where the size varies, three elements stand for all: the coordinates
 * have that period. */
static bool repeats_elements(om_graph *g, const resize *r, om_resized_axis a, int64_t factor)
{
    if (om_varies(a.in) && (r->transform == OM_ALIGN_CORNERS || a.scale != (float)factor))
        return false;
    om_size out = a.out;
    if (om_varies(a.in))
        a = (om_resized_axis){om_fixed(3), om_fixed(3 * factor), a.scale};
    const int64_t *at = om_force_ints(g, om_cast(g, om_nearest_sources(g, &a, r->transform, r->rounding), OM_I32));
    for (int64_t i = 0; at && i < om_pin(a.out); i++)
        if (at[i] != i / factor)
            return false;
    return at && (!om_varies(out) || om_assume_le(out, LONGEST_PERIODIC));
}

/* The factor by which Core ML's upsampling gives exactly this axis, or 1. */
static int64_t whole_factor(om_graph *g, const resize *r, om_value x, int axis)
{
    if (!is_image_axis(x, axis) || r->mode == CUBIC || r->transform == OM_CROP)
        return 1;
    const om_resized_axis *a = &r->axes[axis];
    om_size quotient;
    if (!om_divides(a->in, a->out, &quotient) || om_varies(quotient) || om_pin(quotient) < 2)
        return 1;
    int64_t factor = om_pin(quotient);
    bool exact = r->mode == LINEAR ? a->scale == (float)factor && r->transform <= OM_ALIGN_CORNERS
                                   : repeats_elements(g, r, *a, factor);
    return exact ? factor : 1;
}

/* The part of the resizing that Core ML's own layers do, which leaves rank 4. */
static om_value by_layers(om_graph *g, const resize *r, om_value x, om_ints down, om_ints up)
{
    if (om_ints_product(down) == 1 && om_ints_product(up) == 1)
        return x;
    om_size middle = om_sizes_product(om_sizes_part(om_sizes_of(x), 1, om_rank(x) - 2));
    om_value y = om_rank(x) <= 4
                     ? om_with_rank(g, x, 4)
                     : om_reshape(g, x, OM_SIZES(om_size_of(x, 0), middle, om_size_of(x, -2), om_size_of(x, -1)));
    if (om_ints_product(down) > 1)
        y = om_pooling(g, OM_AVG_POOL, y, down, &(om_window){.strides = down}, false);
    if (om_ints_product(up) == 1)
        return y;
    return om_upsample(g, r->mode == NEAREST ? OM_UPSAMPLE_NEAREST : OM_UPSAMPLE_BILINEAR, y, up.at[0], up.at[1],
                       r->mode == LINEAR && r->transform == OM_ALIGN_CORNERS);
}

static om_value extrapolate(om_graph *g, const resize *r, om_value y, int axis)
{
    om_value sources = om_source_coordinates(g, &r->axes[axis], r->transform);
    om_value inside = om_binary(g, OM_EQUAL, om_within_axis(g, &r->axes[axis], sources), sources);
    return om_select(g, om_along(g, inside, axis, om_rank(y)), y, om_like(g, y, r->extrapolation));
}

static om_value resized(om_graph *g, resize *r, om_value x)
{
    int rank = om_rank(x);
    om_sizes shape = {0};
    for (int i = 0; i < rank; i++)
        om_sizes_push(&shape, r->axes[i].out);
    for (int i = 0; i < rank; i++)
        if (om_assume_le(shape.at[i], 0))
            return om_fill(g, om_dtype_of(x), shape, 0);
    if (!OM_REQUIRE(g, om_require_le(1, om_total(x)), "an empty tensor cannot be resized to %s",
                    om_sizes_spell(shape).text))
        return x;
    find_copied_axes(r, rank);
    om_ints down = OM_INTS(1, 1), up = down;
    om_value y = x;
    for (int i = 0; i < rank; i++) {
        if (is_untouched(&r->axes[i]) || !om_may_tabulate(g, 1, r->axes[i].out.hint))
            continue;
        int64_t pooled = pooled_factor(r, x, i), whole = whole_factor(g, r, x, i);
        if (pooled == 1 && whole == 1) {
            y = r->mode == NEAREST ? pick_nearest(g, r, y, i) : interpolate(g, r, y, i);
            continue;
        }
        down.at[i + 2 - rank] = pooled;
        up.at[i + 2 - rank] = whole;
    }
    y = om_reshape(g, by_layers(g, r, y, down, up), shape);
    for (int i = 0; i < rank && r->transform == OM_CROP; i++)
        if (!is_untouched(&r->axes[i]))
            y = extrapolate(g, r, y, i);
    return y;
}

/* `size` is a float32 scalar, which is truncated. */
static void set_size(om_graph *g, om_resized_axis *a, float scale, om_value size)
{
    om_sizes out;
    if (!OM_REQUIRE(g, scale > 0 && scale * (float)a->in.hint < (float)OM_MAX_ELEMENTS,
                    "a scale of %g is not positive, or makes an axis too long", scale))
        return;
    a->scale = scale;
    size = om_cast(g, size, OM_I64);
    if (om_holds_sizes(g, size, &out) || om_holds_sizes(g, om_freeze(g, size), &out))
        a->out = out.at[0];
}

static void set_scales(om_graph *g, resize *r, om_ints axes, om_value scales)
{
    const double *values = om_force_reals(g, scales);
    if (!values || !OM_REQUIRE(g, om_count(scales) == axes.count, "there are %" PRId64 " scales for %d axes",
                               om_count(scales), axes.count))
        return;
    for (int i = 0; i < axes.count; i++) {
        om_resized_axis *a = &r->axes[axes.at[i]];
        if (values[i] != 1)
            set_size(g, a, (float)values[i], om_times(g, om_size_value(g, OM_F32, a->in), (float)values[i]));
    }
}

/* out / in, or 0 if that varies. */
static float ratio_of(om_size out, om_size in)
{
    bool fixed = om_same(om_size_mul(out, in.hint), om_size_mul(in, out.hint));
    return !fixed ? 0 : in.hint ? (float)out.hint / (float)in.hint : 1;
}

static void set_sizes(om_graph *g, resize *r, om_ints axes, om_sizes sizes, aspect_policy policy)
{
    if (!OM_REQUIRE(g, sizes.count == axes.count, "there are %d sizes for %d axes", sizes.count, axes.count))
        return;
    float common = policy == NOT_LARGER ? INFINITY : 0;
    for (int i = 0; i < axes.count; i++) {
        om_resized_axis *a = &r->axes[axes.at[i]];
        if (!om_assume_eq(sizes.at[i], 0))
            om_positive_size(g, "sizes", sizes.at[i]);
        a->out = policy == STRETCH ? sizes.at[i] : om_fixed(om_pin(sizes.at[i]));
        a->in = policy == STRETCH ? a->in : om_fixed(om_pin(a->in));
        a->scale = om_failed(g) ? 1 : ratio_of(a->out, a->in);
        common = policy == NOT_LARGER ? fminf(common, a->scale) : fmaxf(common, a->scale);
    }
    for (int i = 0; i < axes.count && policy != STRETCH; i++) {
        om_resized_axis *a = &r->axes[axes.at[i]];
        set_size(g, a, common, om_scalar(g, OM_F32, roundf(common * (float)om_pin(a->in))));
    }
}

static void set_region(om_graph *g, resize *r, om_ints axes, om_value roi)
{
    if (om_count(roi) == 0 || !OM_REQUIRE(g, om_count(roi) == 2 * (int64_t)axes.count,
                                          "'roi' must have a start and an end for %d axes", axes.count))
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
static void set_resized(om_graph *g, const om_node *n, resize *r, om_value x)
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
    resize r = {.mode = (interpolation)om_attr_choice(g, n, "mode", modes), OM_ASYMMETRIC, OM_AS_OPSET_10};
    r.cubic_a = om_attr_real(g, n, "cubic_coeff_a", -0.75);
    for (int i = 0; i < om_rank(x); i++)
        r.axes[i] = (om_resized_axis){om_size_of(x, i), om_size_of(x, i), .scale = 1, .end = 1};
    return r;
}

/* Also Resize at opset 10. */
static void lower_upsample(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0), listed = om_attr_vector(g, n, "scales");
    om_value scales = listed ? listed : om_known_input(g, n, 1);
    resize r = begin_resize(g, n, x);
    set_scales(g, &r, om_axes_from(x, 0), scales);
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
    r.transform = (om_transform)om_attr_choice(g, n, "coordinate_transformation_mode", transforms);
    if (r.mode == NEAREST)
        r.rounding = (om_rounding)om_attr_choice(g, n, "nearest_mode", roundings);
    r.antialias = om_attr_flag(g, n, "antialias");
    r.exclude_outside = om_attr_flag(g, n, "exclude_outside");
    r.extrapolation = om_attr_real(g, n, "extrapolation_value", 0);

    om_ints axes = om_distinct_axes(g, om_attr_ints(g, n, "axes", om_axes_from(x, 0)), om_rank(x));
    bool by_scales = scales && om_count(scales) > 0, by_sizes = sizes && om_count(sizes) > 0;
    if (!OM_REQUIRE(g, by_scales != by_sizes, "exactly one of 'scales' and 'sizes' must be given"))
        return;
    aspect_policy policy = (aspect_policy)om_attr_choice(g, n, "keep_aspect_ratio_policy", policies);
    if (by_scales)
        set_scales(g, &r, axes, om_known_input(g, n, 2));
    else
        set_sizes(g, &r, axes, om_input_sizes(g, n, 3), policy);
    if (r.transform == OM_CROP && om_has_input(n, 1))
        set_region(g, &r, axes, om_known_input(g, n, 1));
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
