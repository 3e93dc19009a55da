/* Normalisations. Statistics are computed in float32 whatever the dtype of the data. */
#include "lower/ops/layers/layers.h"

#include <inttypes.h>

static double epsilon_of(om_graph *g, const om_node *n)
{
    return om_attr_real(g, n, "epsilon", 1e-5F);
}

static om_value mean_square(om_graph *g, om_value x, om_ints axes)
{
    return om_reduce(g, OM_REDUCE_MEAN, om_mul(g, x, x), axes, true);
}

static om_value inverse_root(om_graph *g, om_value variance, double epsilon)
{
    return om_unary(g, OM_RSQRT, om_plus(g, variance, epsilon));
}

om_statistics om_statistics_of(om_graph *g, om_value x, int axis, double epsilon, bool centred)
{
    om_ints axes = om_axes_from(x, axis);
    om_value wide = om_as_f32(g, x), mean = om_reduce(g, OM_REDUCE_MEAN, wide, axes, true);
    om_value variance = mean_square(g, centred ? om_sub(g, wide, mean) : wide, axes);
    mean = centred ? mean : om_fill(g, OM_F32, om_sizes_of(mean), 0);
    return (om_statistics){mean, inverse_root(g, variance, epsilon)};
}

/* A parameter of BatchNormalization, lined up with the channels. Before opset 9 it may span the later axes too. */
static om_value per_channel(om_graph *g, const om_node *n, int index, om_value x)
{
    om_sizes shape = om_attr_int(g, n, "spatial", 1) ? OM_SIZES(om_size_of(x, 1)) : om_sizes_from(x, 1);
    om_value parameter = om_required_input(g, n, index, shape);
    om_ints ones = om_ints_fill(OM_MAX(om_rank(x) - 1 - shape.count, 0), 1);
    return om_reshape(g, om_as_f32(g, parameter), om_sizes_join(shape, ones));
}

static void set_running_statistic(om_graph *g, const om_node *n, int output, om_value current)
{
    double momentum = om_attr_real(g, n, "momentum", 0.9F);
    om_value before = om_input(g, n, output + 2), kept = om_times(g, om_as_f32(g, before), momentum);
    om_value added = om_times(g, om_reshape(g, current, om_sizes_of(before)), 1 - momentum);
    om_set_output(g, n, output, om_cast(g, om_add(g, kept, added), om_dtype_of(before)));
}

static void lower_batch_norm(om_graph *g, const om_node *n)
{
    om_value x = om_ranked_input(g, n, 0, 1, OM_MAX_RANK), wide = om_as_f32(g, x);
    om_value gamma = per_channel(g, n, 1, x), beta = per_channel(g, n, 2, x);
    om_value mean = per_channel(g, n, 3, x), variance = per_channel(g, n, 4, x);
    if (om_attr_flag(g, n, "training_mode")) {
        om_ints axes = om_ints_join(OM_INTS(0), om_axes_from(x, 2));
        mean = om_reduce(g, OM_REDUCE_MEAN, wide, axes, true);
        variance = mean_square(g, om_sub(g, wide, mean), axes);
        set_running_statistic(g, n, 1, mean);
        set_running_statistic(g, n, 2, variance);
    }
    om_value scale = om_mul(g, gamma, inverse_root(g, variance, epsilon_of(g, n)));
    if (om_dtype_of(x) == OM_F16) { /* x * scale and the shift would each round by more than their difference */
        om_value centre = om_cast(g, mean, OM_F16);
        x = om_sub(g, x, centre);
        mean = om_sub(g, mean, om_as_f32(g, centre));
    }
    om_value shift = om_cast(g, om_sub(g, beta, om_mul(g, mean, scale)), om_dtype_of(x));
    om_value scaled = om_mul(g, x, om_cast(g, scale, om_dtype_of(x)));
    om_set_output(g, n, 0, om_add(g, scaled, shift));
}

static const char *refuse_old_training(const om_node *n)
{
    for (int i = 1; i < om_output_count(n); i++)
        if (om_wants_output(n, i) && (i > 2 || !om_attr_flag(NULL, n, "training_mode")))
            return "its statistics outputs are for training";
    return NULL;
}

static int batch_norm_result(const om_node *n, const int *in, int output)
{
    return output > 0 && om_has_input(n, 3) ? in[3] : in[0];
}

static void lower_instance_norm(om_graph *g, const om_node *n)
{
    om_value x = om_ranked_input(g, n, 0, 3, OM_MAX_RANK);
    om_value gamma = om_as_f32(g, om_input(g, n, 1)), beta = om_as_f32(g, om_input(g, n, 2));
    om_value y = om_instance_norm(g, om_as_f32(g, x), gamma, beta, epsilon_of(g, n));
    om_set_output(g, n, 0, om_cast(g, y, om_dtype_of(x)));
}

om_value om_group_norm(om_graph *g, om_value x, om_value gamma, om_value beta, int64_t groups, double epsilon)
{
    int64_t channels = om_dim(x, 1), entries = om_count(gamma);
    if (!OM_REQUIRE(g, channels % groups == 0, "%" PRId64 " channels do not make %" PRId64 " groups", channels,
                    groups) ||
        !OM_REQUIRE(g, (entries == channels || entries == groups) && om_count(beta) == entries,
                    "the scale and the bias must have an entry for each of the %" PRId64 " channels", channels) ||
        om_is_empty(x))
        return x;
    gamma = om_as_f32(g, gamma);
    beta = om_as_f32(g, beta);
    om_value y = om_reshape(
        g, om_as_f32(g, x),
        OM_SIZES(om_size_of(x, 0), groups, om_size_mul(channels / groups, om_sizes_product(om_sizes_from(x, 2)))));
    if (entries == groups)
        return om_cast(g, om_reshape(g, om_instance_norm(g, y, gamma, beta, epsilon), om_sizes_of(x)), om_dtype_of(x));
    y = om_reshape(g, om_instance_norm(g, y, NULL, NULL, epsilon), om_sizes_of(x));
    y = om_mul(g, y, om_per_channel(g, gamma, om_rank(x)));
    return om_cast(g, om_add(g, y, om_per_channel(g, beta, om_rank(x))), om_dtype_of(x));
}

static void lower_group_norm(om_graph *g, const om_node *n)
{
    om_value x = om_ranked_input(g, n, 0, 2, OM_MAX_RANK), gamma = om_input(g, n, 1), beta = om_input(g, n, 2);
    int64_t groups = om_attr_size(g, n, "num_groups", 0);
    om_set_output(g, n, 0, om_group_norm(g, x, gamma, beta, groups, epsilon_of(g, n)));
}

/* ONNX Runtime also takes a flat scale or bias for several normalised axes. */
static om_value norm_parameter(om_graph *g, om_value parameter, om_value x, int axis)
{
    om_sizes normalised = om_sizes_from(x, axis);
    if (!parameter)
        return NULL;
    bool is_flat = om_rank(parameter) == 1 && normalised.count > 1 && !om_is_single(parameter) &&
                   !om_assume_eq(om_total(parameter), om_size_of(x, -1));
    if (!is_flat && om_broadcasts_to(om_sizes_of(parameter), om_sizes_of(x)))
        return om_as_f32(g, parameter);
    if (om_assume_eq(om_total(parameter), om_sizes_product(normalised)))
        return om_reshape(g, om_as_f32(g, parameter), normalised);
    return om_fail(g, OM_INVALID, "a scale or bias of %s does not broadcast to the data, which is %s",
                   om_value_spell(parameter).text, om_value_spell(x).text);
}

om_value om_standardise(om_graph *g, om_value x, om_value gamma, om_value beta, int axis, double epsilon)
{
    gamma = norm_parameter(g, gamma, x, axis);
    beta = norm_parameter(g, beta, x, axis);
    return om_cast(g, om_layer_norm(g, om_as_f32(g, x), gamma, beta, axis, epsilon), om_dtype_of(x));
}

static int stash_type(const om_node *n)
{
    return om_attr_elem_type(NULL, n, "stash_type", om_onnx_elem_type(OM_F32));
}

static void set_statistic(om_graph *g, const om_node *n, int output, om_value value)
{
    if (om_wants_output(n, output))
        om_set_output(g, n, output, om_cast(g, value, om_onnx_dtype(stash_type(n))));
}

static void lower_layer_norm(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0), gamma = om_input(g, n, 1), beta = om_optional_input(g, n, 2);
    int axis = om_attr_axis(g, n, "axis", -1, om_rank(x));
    om_set_output(g, n, 0, om_standardise(g, x, gamma, beta, axis, epsilon_of(g, n)));
    if (om_output_count(n) == 1)
        return;
    om_statistics s = om_statistics_of(g, x, axis, epsilon_of(g, n), true);
    set_statistic(g, n, 1, s.mean);
    set_statistic(g, n, 2, s.inverse_deviation);
}

static int layer_norm_result(const om_node *n, const int *in, int output)
{
    return output == 0 ? in[0] : stash_type(n);
}

static om_value inverse_rms(om_graph *g, om_value x, int axis, double epsilon)
{
    return om_statistics_of(g, x, axis, epsilon, false).inverse_deviation;
}

om_value om_rms_norm(om_graph *g, om_value x, om_value gamma, int axis, double epsilon)
{
    om_value wide = om_as_f32(g, x), y = om_mul(g, wide, inverse_rms(g, x, axis, epsilon));
    return om_cast(g, om_mul(g, y, norm_parameter(g, gamma, x, axis)), om_dtype_of(gamma));
}

static void lower_rms_norm(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0), gamma = om_input(g, n, 1);
    int axis = om_attr_axis(g, n, "axis", -1, om_rank(x));
    om_set_output(g, n, 0, om_rms_norm(g, x, gamma, axis, epsilon_of(g, n)));
    set_statistic(g, n, 1, inverse_rms(g, x, axis, epsilon_of(g, n)));
}

static int rms_norm_result(const om_node *n, const int *in, int output)
{
    return output == 0 ? in[om_has_input(n, 1) ? 1 : 0] : stash_type(n);
}

static void lower_lp_norm(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0), wide = om_as_f32(g, x);
    om_ints axis = OM_INTS(om_attr_axis(g, n, "axis", -1, om_rank(x)));
    int64_t order = om_attr_int(g, n, "p", 2);
    if (!OM_REQUIRE(g, order == 1 || order == 2, "'p' is %" PRId64 ", but must be 1 or 2", order))
        return;
    om_value sum =
        om_reduce(g, OM_REDUCE_SUM, order == 1 ? om_unary(g, OM_ABS, wide) : om_mul(g, wide, wide), axis, true);
    om_value norm = order == 1 ? sum : om_unary(g, OM_SQRT, sum), is_zero = om_binary_scalar(g, OM_EQUAL, norm, 0);
    om_value divisor = om_select(g, is_zero, om_like(g, norm, 1), norm);
    om_set_output(g, n, 0, om_cast(g, om_div(g, wide, divisor), om_dtype_of(x)));
}

/* The mean over neighbouring channels is a pool down an image whose rows are the channels. */
static void lower_lrn(om_graph *g, const om_node *n)
{
    om_value x = om_ranked_input(g, n, 0, 2, OM_MAX_RANK), wide = om_as_f32(g, x);
    int64_t size = om_attr_size(g, n, "size", 0);
    om_window window = {.pad = OM_SIZES((size - 1) / 2, size / 2, 0, 0)};
    om_value squares = om_unsqueeze(g, om_fold_to_3d(g, om_mul(g, wide, wide), 1, 2), 1);
    om_value mean =
        om_reshape(g, om_pooling(g, OM_AVG_POOL, squares, OM_INTS(size, 1), &window, false), om_sizes_of(x));
    om_value base = om_times(g, mean, om_attr_real(g, n, "alpha", 1e-4F));
    base = om_plus(g, base, om_attr_real(g, n, "bias", 1));
    om_value factor = om_binary_scalar(g, OM_POW, base, -om_attr_real(g, n, "beta", 0.75));
    om_set_output(g, n, 0, om_cast(g, om_mul(g, wide, factor), om_dtype_of(x)));
}

/* Before opset 9 it had two flags in place of its axes. */
static void lower_mean_variance_norm(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0), wide = om_as_f32(g, x);
    om_ints axes = om_attr_ints(g, n, "axes", OM_INTS(0, 2, 3));
    if (axes.count == 0 || om_attr_flag(g, n, "across_channels"))
        axes = om_axes_from(x, 0);
    om_value centred = om_sub(g, wide, om_reduce(g, OM_REDUCE_MEAN, wide, axes, true));
    om_value deviation =
        om_plus(g, om_unary(g, OM_SQRT, mean_square(g, centred, axes)), om_attr_real(g, n, "epsilon", 1e-9));
    om_value y = om_attr_int(g, n, "normalize_variance", 1) ? om_div(g, centred, deviation) : centred;
    om_set_output(g, n, 0, om_cast(g, y, om_dtype_of(x)));
}

const om_onnx_op om_norm_ops[] = {
    {"BatchNormalization", 7, lower_batch_norm, .dtypes = OM_FLOATS, .refuse = refuse_old_training,
     .result = batch_norm_result, .inputs = 5, .outputs = 5, .attributes = "epsilon momentum spatial training_mode"},
    {"GroupNormalization", 18, lower_group_norm, .dtypes = OM_FLOATS, .inputs = 3,
     .attributes = "epsilon num_groups stash_type"},
    {"InstanceNormalization", 6, lower_instance_norm, .dtypes = OM_FLOATS, .inputs = 3, .attributes = "epsilon"},
    /* ONNX Runtime had this one, and has the next, in the standard domain at every opset. */
    {"LayerNormalization", 1, lower_layer_norm, .dtypes = OM_FLOATS, .result = layer_norm_result, .inputs = 3,
     .outputs = 3, .attributes = "axis epsilon stash_type"},
    {"SimplifiedLayerNormalization", 1, lower_rms_norm, .dtypes = OM_FLOATS, .result = rms_norm_result, .inputs = 2,
     .outputs = 2, .attributes = "axis epsilon stash_type"},
    {"LpNormalization", 1, lower_lp_norm, .dtypes = OM_FLOATS, .inputs = 1, .attributes = "axis p"},
    {"LRN", 1, lower_lrn, .dtypes = OM_FLOATS, .inputs = 1, .attributes = "alpha beta bias size"},
    {"MeanVarianceNormalization", 1, lower_mean_variance_norm, .dtypes = OM_FLOATS, .inputs = 1,
     .attributes = "across_channels axes epsilon normalize_variance"},
    {"RMSNormalization", 23, lower_rms_norm, .dtypes = OM_FLOATS, .result = rms_norm_result, .inputs = 2,
     .attributes = "axis epsilon stash_type"},
    {0},
};
