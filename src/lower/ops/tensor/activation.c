/* Activation functions, and the softmax family. */
#include "lower/lowering.h"

static om_value positive_part(om_graph *g, om_value x)
{
    return om_is_float(om_dtype_of(x)) ? om_unary(g, OM_RELU, x) : om_binary_scalar(g, OM_MAXIMUM, x, 0);
}

static void lower_relu(om_graph *g, const om_node *n)
{
    om_set_output(g, n, 0, positive_part(g, om_input(g, n, 0)));
}

static void lower_leaky_relu(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_set_output(g, n, 0, om_leaky_relu(g, x, om_attr_real(g, n, "alpha", 0.01F)));
}

static void lower_prelu(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_value slope = om_input(g, n, 1);
    double alpha = 0;
    if (om_is_float(om_dtype_of(x)) && om_is_single(slope) && om_rank(slope) <= om_rank(x) &&
        om_is_splat(g, slope, &alpha)) {
        om_set_output(g, n, 0, om_leaky_relu(g, x, alpha));
        return;
    }
    om_value negative = om_mul(g, om_binary_scalar(g, OM_MINIMUM, x, 0), slope);
    om_set_output(g, n, 0, om_add(g, positive_part(g, x), negative));
}

static void lower_elu(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_value y = om_exponential_unit(g, om_as_wide_float(g, x), om_attr_real(g, n, "alpha", 1), 1);
    om_set_output(g, n, 0, om_cast(g, y, om_dtype_of(x)));
}

static void lower_celu(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    double alpha = om_attr_real(g, n, "alpha", 1);
    om_value y = om_exponential_unit(g, om_as_wide_float(g, x), alpha, alpha);
    om_set_output(g, n, 0, om_cast(g, y, om_dtype_of(x)));
}

static void lower_selu(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    double alpha = om_attr_real(g, n, "alpha", OM_SELU_ALPHA);
    om_value y = om_exponential_unit(g, om_as_wide_float(g, x), alpha, 1);
    y = om_times(g, y, om_attr_real(g, n, "gamma", OM_SELU_GAMMA));
    om_set_output(g, n, 0, om_cast(g, y, om_dtype_of(x)));
}

static void lower_thresholded_relu(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_set_output(g, n, 0, om_thresholded_relu(g, x, om_attr_real(g, n, "alpha", 1)));
}

static void lower_shrink(om_graph *g, const om_node *n)
{
    om_value given = om_input(g, n, 0);
    om_value x = om_as_wide_float(g, given);
    double threshold = om_attr_real(g, n, "lambd", 0.5), bias = om_attr_real(g, n, "bias", 0);
    om_value above = om_binary_scalar(g, OM_GREATER, x, threshold);
    om_value lowered = om_binary_scalar(g, OM_SUB, x, bias);
    om_value y = om_zero_unless(g, above, lowered);
    om_value below = om_binary_scalar(g, OM_LESS, x, -threshold);
    y = om_select(g, below, om_plus(g, x, bias), y);
    om_set_output(g, n, 0, om_cast(g, y, om_dtype_of(given)));
}

static void lower_hard_sigmoid(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    double alpha = om_attr_real(g, n, "alpha", 0.2F);
    om_set_output(g, n, 0, om_sigmoid_hard(g, x, alpha, om_attr_real(g, n, "beta", 0.5)));
}

static void lower_hard_swish(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_set_output(g, n, 0, om_mul(g, x, om_sigmoid_hard(g, x, 1.0F / 6, 0.5)));
}

enum { PLAIN, GATING };

/* In GeGLU and SwiGLU the activation gates a second input. */
static void set_activation(om_graph *g, const om_node *n, om_value y)
{
    om_value gated = n->variant == GATING ? om_required_input(g, n, 1, om_sizes_of(y)) : NULL;
    y = gated ? om_mul(g, y, om_cast(g, gated, om_dtype_of(y))) : y;
    om_set_output(g, n, 0, om_cast(g, y, om_dtype_of(om_input(g, n, 0))));
}

static void lower_swish(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_value scaled = om_times(g, x, om_attr_real(g, n, "alpha", 1));
    set_activation(g, n, om_mul(g, x, om_unary(g, OM_SIGMOID, scaled)));
}

static void lower_gelu(om_graph *g, const om_node *n)
{
    static const char *const modes[] = {[OM_GELU_EXACT] = "none", [OM_GELU_TANH] = "tanh", NULL};
    om_value x = om_input(g, n, 0);
    x = n->variant == GATING ? om_as_wide_float(g, x) : x;
    set_activation(g, n, om_gelu(g, x, (om_gelu_mode)om_attr_choice(g, n, "approximate", modes)));
}

static void lower_softplus(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_value y = om_softplus(g, om_as_wide_float(g, x));
    om_set_output(g, n, 0, om_cast(g, y, om_dtype_of(x)));
}

static void lower_mish(om_graph *g, const om_node *n)
{
    om_value given = om_input(g, n, 0);
    om_value x = om_as_wide_float(g, given);
    om_value gate = om_unary(g, OM_TANH, om_softplus(g, x));
    om_set_output(g, n, 0, om_cast(g, om_mul(g, x, gate), om_dtype_of(given)));
}

static void lower_softsign(om_graph *g, const om_node *n)
{
    om_set_output(g, n, 0, om_softsign(g, om_input(g, n, 0)));
}

static om_value hardmax(om_graph *g, om_value x, int axis)
{
    if (om_is_empty(x))
        return x;
    om_value best = om_arg_reduce(g, OM_REDUCE_ARGMAX, x, axis, true);
    om_value is_best = om_binary(g, OM_EQUAL, om_positions(g, OM_I32, om_sizes_of(x), axis), best);
    return om_cast(g, is_best, om_dtype_of(x));
}

/* In float16 the sum would round to 1, and the logarithm of a probability near 1 to 0. */
static om_value log_softmax(om_graph *g, om_value x, int axis)
{
    return om_cast(g, om_log_softmax(g, om_as_wide_float(g, x), axis), om_dtype_of(x));
}

enum { SOFTMAX, LOG_SOFTMAX, HARDMAX };

/* Before opset 13 these work on all the axes from `axis` on, as if they were one. */
static void lower_along_axis(om_graph *g, const om_node *n)
{
    static om_value (*const functions[])(om_graph *, om_value, int) = {
        [SOFTMAX] = om_softmax, [LOG_SOFTMAX] = log_softmax, [HARDMAX] = hardmax};
    om_value x = om_input(g, n, 0);
    int axis = om_attr_axis(g, n, "axis", n->opset < 13 ? 1 : -1, om_rank(x));
    om_sizes shape = om_sizes_of(x);
    if (n->opset < 13) {
        om_sizes merged = om_sizes_part(shape, 0, axis);
        om_sizes_push(&merged, om_sizes_product(om_sizes_from(x, axis)));
        x = om_reshape(g, x, merged);
    }
    om_set_output(g, n, 0, om_reshape(g, functions[n->variant](g, x, axis), shape));
}

const om_onnx_op om_activation_ops[] = {
    {"Celu", 12, .lower = lower_celu, .inputs = 1, .attributes = "alpha"},
    {"Elu", 6, .lower = lower_elu, .inputs = 1, .attributes = "alpha"},
    {"GeGLU", 29, .lower = lower_gelu, .variant = GATING, .inputs = 2, .attributes = "approximate"},
    {"Gelu", 20, .lower = lower_gelu, .inputs = 1, .attributes = "approximate"},
    {"HardSigmoid", 6, .lower = lower_hard_sigmoid, .inputs = 1, .attributes = "alpha beta"},
    {"HardSwish", 14, .lower = lower_hard_swish, .inputs = 1},
    {"Hardmax", 1, .lower = lower_along_axis, .variant = HARDMAX, .inputs = 1, .attributes = "axis"},
    {"LeakyRelu", 6, .lower = lower_leaky_relu, .inputs = 1, .attributes = "alpha"},
    {"LogSoftmax", 1, .lower = lower_along_axis, .variant = LOG_SOFTMAX, .inputs = 1, .attributes = "axis"},
    {"Mish", 18, .lower = lower_mish, .inputs = 1},
    {"PRelu", 7, .lower = lower_prelu, .inputs = 2},
    {"Relu", 6, .lower = lower_relu, .conditioning = OM_PICKS, .inputs = 1},
    {"Selu", 6, .lower = lower_selu, .inputs = 1, .attributes = "alpha gamma"},
    {"Shrink", 9, .lower = lower_shrink, .inputs = 1, .attributes = "bias lambd"},
    {"Sigmoid", 6, .lower = om_lower_unary, .variant = OM_SIGMOID, .conditioning = OM_SATURATES, .inputs = 1},
    {"Softmax", 1, .lower = lower_along_axis, .variant = SOFTMAX, .conditioning = OM_SATURATES, .inputs = 1,
     .attributes = "axis"},
    {"Softplus", 1, .lower = lower_softplus, .inputs = 1},
    {"Softsign", 1, .lower = lower_softsign, .inputs = 1},
    {"SwiGLU", 28, .lower = lower_swish, .variant = GATING, .inputs = 2, .attributes = "alpha"},
    {"Swish", 24, .lower = lower_swish, .inputs = 1, .attributes = "alpha"},
    {"Tanh", 6, .lower = om_lower_unary, .variant = OM_TANH, .conditioning = OM_SATURATES, .inputs = 1},
    {"ThresholdedRelu", 1, .lower = lower_thresholded_relu, .inputs = 1, .attributes = "alpha"},
    {0},
};
