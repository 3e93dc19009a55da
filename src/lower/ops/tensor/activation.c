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
    if (om_is_float(om_dtype_of(x)) && om_count(slope) == 1 && om_rank(slope) <= om_rank(x) &&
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

static void lower_swish(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_value scaled = om_times(g, x, om_attr_real(g, n, "alpha", 1));
    om_set_output(g, n, 0, om_mul(g, x, om_unary(g, OM_SIGMOID, scaled)));
}

static void lower_gelu(om_graph *g, const om_node *n)
{
    static const char *const modes[] = {[OM_GELU_EXACT] = "none", [OM_GELU_TANH] = "tanh", NULL};
    om_value x = om_input(g, n, 0);
    om_set_output(g, n, 0, om_gelu(g, x, (om_gelu_mode)om_attr_choice(g, n, "approximate", modes)));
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
    if (om_count(x) == 0)
        return x;
    om_value best = om_arg_reduce(g, OM_REDUCE_ARGMAX, x, axis, true);
    om_value is_best = om_binary(g, OM_EQUAL, om_positions(g, OM_I32, om_shape(x), axis), best);
    return om_cast(g, is_best, om_dtype_of(x));
}

enum { SOFTMAX, LOG_SOFTMAX, HARDMAX };

/* Before opset 13 these work on all the axes from `axis` on, as if they were one. */
static void lower_along_axis(om_graph *g, const om_node *n)
{
    static om_value (*const functions[])(om_graph *, om_value, int) = {
        [SOFTMAX] = om_softmax, [LOG_SOFTMAX] = om_log_softmax, [HARDMAX] = hardmax};
    om_value x = om_input(g, n, 0);
    int axis = om_attr_axis(g, n, "axis", n->opset < 13 ? 1 : -1, om_rank(x));
    om_ints shape = om_shape(x);
    if (n->opset < 13) {
        om_ints merged = om_ints_part(shape, 0, axis);
        om_push(&merged, om_ints_product(om_ints_part(shape, axis, shape.count)));
        x = om_reshape(g, x, merged);
    }
    om_set_output(g, n, 0, om_reshape(g, functions[n->variant](g, x, axis), shape));
}

const om_onnx_op om_activation_ops[] = {
    {"Celu", 12, .lower = lower_celu},
    {"Elu", 6, .lower = lower_elu},
    {"Gelu", 20, .lower = lower_gelu},
    {"HardSigmoid", 6, .lower = lower_hard_sigmoid},
    {"HardSwish", 14, .lower = lower_hard_swish},
    {"Hardmax", 1, .lower = lower_along_axis, .variant = HARDMAX},
    {"LeakyRelu", 6, .lower = lower_leaky_relu},
    {"LogSoftmax", 1, .lower = lower_along_axis, .variant = LOG_SOFTMAX},
    {"Mish", 18, .lower = lower_mish},
    {"PRelu", 7, .lower = lower_prelu},
    {"Relu", 6, .lower = lower_relu},
    {"Selu", 6, .lower = lower_selu},
    {"Shrink", 9, .lower = lower_shrink},
    {"Sigmoid", 6, .lower = om_lower_unary, .variant = OM_SIGMOID},
    {"Softmax", 1, .lower = lower_along_axis, .variant = SOFTMAX},
    {"Softplus", 1, .lower = lower_softplus},
    {"Softsign", 1, .lower = lower_softsign},
    {"Swish", 24, .lower = lower_swish},
    {"Tanh", 6, .lower = om_lower_unary, .variant = OM_TANH},
    {"ThresholdedRelu", 1, .lower = lower_thresholded_relu},
    {0},
};
