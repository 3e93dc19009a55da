/* Comparisons, logic, Where and casts. */
#include <math.h>

#include <string.h>

#include "lower/scope.h"

static void lower_where(om_graph *g, const om_node *n)
{
    om_value condition = om_input(g, n, 0);
    om_value x = om_input(g, n, 1);
    om_set_output(g, n, 0, om_select(g, condition, x, om_input(g, n, 2)));
}

static void lower_is_nan(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_set_output(g, n, 0, om_binary(g, OM_NOT_EQUAL, x, x));
}

static void lower_is_inf(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    bool positive = om_attr_int(g, n, "detect_positive", 1), negative = om_attr_int(g, n, "detect_negative", 1);
    if (positive && negative)
        x = om_unary(g, OM_ABS, x);
    om_set_output(g, n, 0,
                  positive || negative ? om_binary_scalar(g, OM_EQUAL, x, positive ? INFINITY : -INFINITY)
                                       : om_fill(g, OM_BOOL, om_sizes_of(x), 0));
}

static const char *refuse_cast(const om_node *n)
{
    return om_is_four_bit(om_yields_cast_target(n, NULL, 0)) ? "Core ML cannot cast to four-bit integers" : NULL;
}

/* BitShift long took only unsigned types, so exporters cast for its sake. Each call is then checked for negatives. */
static bool is_for_shifting(const om_node *n)
{
    const om_onnx_graph *graph = &n->model->graph;
    for (const om_onnx_node *node = graph->nodes; node < graph->nodes + graph->n_nodes && om_wants_output(n, 0); node++)
        if (node->n_in && node->in[0] == n->onnx->out[0] && strcmp(node->op_type, "BitShift") == 0)
            return true;
    return false;
}

static bool is_small_constant(const om_node *n)
{
    double value;
    return om_initializer_scalar(n, 0, &value) && om_type_count(&om_initializer_input(n, 0)->weight.type) == 1 &&
           value >= 0 && value <= OM_MAX_EXACT_INTEGER;
}

static bool cast_wraps(const om_node *n)
{
    return om_dtype_in(om_onnx_dtype(om_input_elem_type(n, 0)), OM_SIGNED) &&
           om_is_wide_unsigned(om_yields_cast_target(n, NULL, 0)) && !is_for_shifting(n) && !is_small_constant(n);
}

static void lower_cast(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_dtype dtype = om_onnx_dtype(om_attr_elem_type(g, n, "to", OM_ONNX_UNDEFINED));
    if (dtype == OM_NO_DTYPE)
        om_fail(g, OM_INVALID, "attribute 'to' must name an element type");
    dtype = dtype == OM_F64 && om_is_narrowed(&n->scope->facts, n->onnx) ? OM_F32 : dtype;
    om_set_output(g, n, 0, om_cast(g, x, dtype));
}

static void lower_cast_like(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_set_output(g, n, 0, om_cast(g, x, om_dtype_of(om_input(g, n, 1))));
}

#define COMPARISON(kind)                                                                                 \
    .lower = om_lower_binary, .variant = (kind), .result = om_yields_bool, .any_high = OM_EVERY_OPERAND, \
    .any_low = OM_EVERY_OPERAND
#define CAST                                                                     \
    .refuse = refuse_cast, .wraps = cast_wraps, .result = om_yields_cast_target, \
    .note = "not to four-bit integers; from a signed integer to uint32 or uint64 only where it folds, or for BitShift"

const om_onnx_op om_logic_ops[] = {
    {"And", 7, .lower = om_lower_binary, .variant = OM_LOGICAL_AND, .inputs = 2},
    {"Cast", 6, .lower = lower_cast, CAST, .conditioning = OM_NEEDS_UNROUNDED, .inputs = 1,
     .attributes = "round_mode saturate to"},
    {"CastLike", 15, .lower = lower_cast_like, .unread = OM_OPERAND(1), CAST, .inputs = 2,
     .attributes = "round_mode saturate"},
    {"Equal", 7, COMPARISON(OM_EQUAL), .conditioning = OM_NEEDS_UNROUNDED, .inputs = 2},
    {"Greater", 7, COMPARISON(OM_GREATER), .conditioning = OM_NEEDS_UNROUNDED, .inputs = 2},
    {"GreaterOrEqual", 12, COMPARISON(OM_GREATER_EQUAL), .conditioning = OM_NEEDS_UNROUNDED, .inputs = 2},
    {"IsInf", 10, .lower = lower_is_inf, .result = om_yields_bool, .inputs = 1,
     .attributes = "detect_negative detect_positive"},
    {"IsNaN", 9, .lower = lower_is_nan, .result = om_yields_bool, .inputs = 1},
    {"Less", 7, COMPARISON(OM_LESS), .conditioning = OM_NEEDS_UNROUNDED, .inputs = 2},
    {"LessOrEqual", 12, COMPARISON(OM_LESS_EQUAL), .conditioning = OM_NEEDS_UNROUNDED, .inputs = 2},
    {"Not", 1, .lower = om_lower_unary, .variant = OM_LOGICAL_NOT, .inputs = 1},
    {"Or", 7, .lower = om_lower_binary, .variant = OM_LOGICAL_OR, .inputs = 2},
    {"Where", 9, .lower = lower_where, .result = om_yields_second, .conditioning = OM_PICKS, .inputs = 3},
    {"Xor", 7, .lower = om_lower_binary, .variant = OM_LOGICAL_XOR, .inputs = 2},
    {0},
};
