/* Arithmetic, element by element. */
#include <math.h>

#include "lower/scope.h"

void om_lower_unary(om_graph *g, const om_node *n)
{
    om_set_output(g, n, 0, om_unary(g, (om_kind)n->variant, om_input(g, n, 0)));
}

void om_lower_binary(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_set_output(g, n, 0, om_binary(g, (om_kind)n->variant, x, om_input(g, n, 1)));
}

static void lower_identity(om_graph *g, const om_node *n)
{
    om_set_output_item(n, 0, om_input_item(g, n, 0));
}

static unsigned same_form(unsigned first)
{
    return first;
}

static const char *refuse_dropout(const om_node *n)
{
    double training = 1, ratio = 1;
    bool idle = !om_has_input(n, 2) || (om_initializer_scalar(n, 2, &training) && training == 0) ||
                (om_initializer_scalar(n, 1, &ratio) && ratio == 0);
    return idle ? NULL : "Dropout in training mode draws random numbers";
}

static int dropout_result(const om_node *n, const int *in, int output)
{
    return output == 0 || n->opset < 10 ? in[0] : om_onnx_elem_type(OM_BOOL);
}

static void lower_dropout(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_set_output(g, n, 0, x);
    if (om_wants_output(n, 1))
        om_set_output(g, n, 1, om_fill(g, n->opset < 10 ? om_dtype_of(x) : OM_BOOL, om_sizes_of(x), 1));
}

static void lower_neg(om_graph *g, const om_node *n)
{
    om_set_output(g, n, 0, om_neg(g, om_input(g, n, 0)));
}

static void lower_reciprocal(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_set_output(g, n, 0, om_div(g, om_like(g, x, 1), x));
}

static void lower_erf(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_value erf = om_unary(g, OM_ERF, om_is_float(om_dtype_of(x)) ? x : om_as_wide_float(g, x));
    om_set_output(g, n, 0, om_cast(g, erf, om_dtype_of(x)));
}

/* Near 0 the logarithms of asinh and atanh lose all relative precision, and x + c x^3 has it. */
static om_value with_series_near_zero(om_graph *g, om_value x, double c, om_value elsewhere)
{
    om_value square = om_mul(g, x, x);
    om_value factor = om_plus(g, om_times(g, square, c), 1);
    om_value near = om_binary_scalar(g, OM_LESS, square, 1e-3);
    return om_select(g, near, om_mul(g, x, factor), elsewhere);
}

/* log(x + sqrt(x^2 + c)), for c = 1 or -1. Where the square would leave float16, log(2x) is as good. */
static om_value log_of_root_sum(om_graph *g, om_value x, double c)
{
    om_value root = om_unary(g, OM_SQRT, om_plus(g, om_mul(g, x, x), c));
    om_value near = om_unary(g, OM_LOG, om_add(g, x, root));
    om_value far = om_plus(g, om_unary(g, OM_LOG, x), M_LN2);
    return om_select(g, om_binary_scalar(g, OM_GREATER, x, 250), far, near);
}

static void lower_acosh(om_graph *g, const om_node *n)
{
    om_value given = om_input(g, n, 0);
    om_value x = om_as_wide_float(g, given);
    /* Below -1 the sum can round to 0, whose logarithm is not NaN. */
    x = om_binary_scalar(g, OM_MAXIMUM, x, 0);
    om_set_output(g, n, 0, om_cast(g, log_of_root_sum(g, x, -1), om_dtype_of(given)));
}

static void lower_asinh(om_graph *g, const om_node *n)
{
    om_value given = om_input(g, n, 0);
    om_value x = om_as_wide_float(g, given);
    om_value magnitude = log_of_root_sum(g, om_unary(g, OM_ABS, x), 1);
    om_value y = om_mul(g, om_unary(g, OM_SIGN, x), magnitude);
    om_set_output(g, n, 0, om_cast(g, with_series_near_zero(g, x, -1.0 / 6, y), om_dtype_of(given)));
}

static void lower_atanh(om_graph *g, const om_node *n)
{
    om_value given = om_input(g, n, 0);
    om_value x = om_as_wide_float(g, given);
    om_value below = om_sub(g, om_like(g, x, 1), x);
    om_value ratio = om_div(g, om_plus(g, x, 1), below);
    om_value y = om_times(g, om_unary(g, OM_LOG, ratio), 0.5);
    om_set_output(g, n, 0, om_cast(g, with_series_near_zero(g, x, 1.0 / 3, y), om_dtype_of(given)));
}

/* Near 0, where 1 + x loses the digits of x: x + c[0] x^2 + c[1] x^3 + c[2] x^4. */
static om_value with_quartic_near_zero(om_graph *g, om_value x, const double *c, om_value elsewhere)
{
    om_value factor = om_plus(g, om_times(g, x, c[2]), c[1]);
    factor = om_plus(g, om_mul(g, x, om_plus(g, om_mul(g, x, factor), c[0])), 1);
    om_value near = om_binary_scalar(g, OM_LESS, om_unary(g, OM_ABS, x), om_dtype_of(x) == OM_F64 ? 1e-3 : 0.04);
    return om_select(g, near, om_mul(g, x, factor), elsewhere);
}

static void lower_expm1(om_graph *g, const om_node *n)
{
    static const double series[] = {1.0 / 2, 1.0 / 6, 1.0 / 24};
    om_value given = om_input(g, n, 0), x = om_as_wide_float(g, given);
    om_value y = with_quartic_near_zero(g, x, series, om_plus(g, om_unary(g, OM_EXP, x), -1));
    om_set_output(g, n, 0, om_cast(g, y, om_dtype_of(given)));
}

static void lower_log1p(om_graph *g, const om_node *n)
{
    static const double series[] = {-1.0 / 2, 1.0 / 3, -1.0 / 4};
    om_value given = om_input(g, n, 0), x = om_as_wide_float(g, given);
    om_value y = with_quartic_near_zero(g, x, series, om_unary(g, OM_LOG, om_plus(g, x, 1)));
    om_set_output(g, n, 0, om_cast(g, y, om_dtype_of(given)));
}

static void lower_div(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_set_output(g, n, 0, om_div(g, x, om_input(g, n, 1)));
}

/* a - quotient * b. A known b is split into two halves of 12 bits, so that for quotients below 4096 no product rounds
 * and fmod(1, 0.1f) is 0.09999999 as in C, not 0. */
static om_value subtract_multiple(om_graph *g, om_value a, om_value quotient, om_value b)
{
    if (!b->known)
        return om_sub(g, a, om_mul(g, quotient, b));
    om_value scaled = om_times(g, b, 4097);
    om_value high = om_sub(g, scaled, om_sub(g, scaled, b));
    om_value rest = om_sub(g, a, om_mul(g, quotient, high));
    om_value low = om_sub(g, b, high);
    return om_sub(g, rest, om_mul(g, quotient, low));
}

static om_value float_remainder(om_graph *g, om_value x, om_value y)
{
    om_value a = om_unary(g, OM_ABS, x);
    om_value b = om_unary(g, OM_ABS, y);
    om_value quotient = om_unary(g, OM_FLOOR, om_div(g, a, b));
    om_value r = subtract_multiple(g, a, quotient, b);
    om_value overshot = om_binary_scalar(g, OM_LESS, r, 0); /* the division rounded up to a whole number */
    r = om_select(g, overshot, om_add(g, r, b), r);
    r = om_mul(g, om_unary(g, OM_SIGN, x), r);
    return om_select(g, om_binary(g, OM_LESS, a, b), x, r); /* an infinite y has made r NaN */
}

/* From the remainder that has the sign of the dividend to the one that has the sign of the divisor, y. */
static om_value with_sign_of(om_graph *g, om_value remainder, om_value y)
{
    om_value opposed = om_binary_scalar(g, OM_LESS, om_mul(g, remainder, om_unary(g, OM_SIGN, y)), 0);
    return om_select(g, opposed, om_add(g, remainder, y), remainder);
}

static void lower_mod(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_value y = om_input(g, n, 1);
    bool truncates = om_attr_flag(g, n, "fmod");
    if (om_is_float(om_dtype_of(x))) {
        om_value wide = om_as_wide_float(g, x), divisor = om_cast(g, y, om_dtype_of(wide));
        om_value r = float_remainder(g, wide, divisor);
        om_set_output(g, n, 0, om_cast(g, truncates ? r : with_sign_of(g, r, divisor), om_dtype_of(x)));
    } else if (truncates) {
        om_value multiple = om_mul(g, om_div(g, x, y), y);
        om_set_output(g, n, 0, om_sub(g, x, multiple));
    } else {
        om_set_output(g, n, 0, om_floor_mod(g, x, y));
    }
}

static om_value power_by_squaring(om_graph *g, om_value x, om_value y, int exponent)
{
    om_sizes shape;
    if (!om_broadcast_sizes(om_sizes_of(x), om_sizes_of(y), &shape))
        return om_fail(g, OM_INVALID, "the base and the exponent do not broadcast");
    om_value power = om_like(g, x, 1);
    for (; exponent > 0; exponent /= 2) {
        if (exponent % 2)
            power = om_mul(g, power, x);
        x = om_mul(g, x, x);
    }
    return om_broadcast(g, power, shape);
}

static om_value integer_power(om_graph *g, om_value x, om_value y)
{
    double exponent = 0;
    if (om_is_splat(g, y, &exponent) && exponent >= 0 && exponent < 64 && exponent == floor(exponent))
        return power_by_squaring(g, x, y, (int)exponent);
    if (om_is_integer(om_dtype_of(y)))
        return om_binary(g, OM_POW, x, om_cast(g, y, om_dtype_of(x)));
    om_dtype real = x->known && y->known ? OM_F64 : OM_F32;
    om_value base = om_cast(g, x, real);
    om_value power = om_binary(g, OM_POW, base, om_cast(g, y, real));
    /* The cast truncates, so a whole power that came out a little short would lose 1. */
    om_value whole = om_unary(g, OM_FLOOR, om_plus(g, power, 0.5));
    om_value miss = om_unary(g, OM_ABS, om_sub(g, power, whole));
    om_value slack = om_times(g, om_unary(g, OM_ABS, whole), real == OM_F32 ? 2e-6 : 0);
    om_value snapped = om_select(g, om_binary(g, OM_LESS, miss, slack), whole, power);
    return om_cast(g, snapped, om_dtype_of(x));
}

static void lower_pow(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_value y = om_input(g, n, 1);
    if (om_is_integer(om_dtype_of(x))) {
        om_set_output(g, n, 0, integer_power(g, x, y));
        return;
    }
    om_value base = om_dtype_of(x) == om_dtype_of(y) ? x : om_as_wide_float(g, x);
    om_value power = om_binary(g, OM_POW, base, om_cast(g, y, om_dtype_of(base)));
    om_set_output(g, n, 0, om_cast(g, power, om_dtype_of(x)));
}

static void lower_variadic(om_graph *g, const om_node *n)
{
    om_value result = om_input(g, n, 0);
    for (int i = 1; i < om_input_count(n); i++)
        result = om_binary(g, (om_kind)n->variant, result, om_input(g, n, i));
    om_set_output(g, n, 0, result);
}

static void lower_mean(om_graph *g, const om_node *n)
{
    om_value first = om_input(g, n, 0), sum = om_as_wide_float(g, first);
    for (int i = 1; i < om_input_count(n); i++)
        sum = om_add(g, sum, om_as_wide_float(g, om_input(g, n, i)));
    om_set_output(g, n, 0, om_cast(g, om_binary_scalar(g, OM_REAL_DIV, sum, om_input_count(n)), om_dtype_of(first)));
}

static om_value bound_by(om_graph *g, om_kind kind, om_value x, om_value bound)
{
    return bound ? om_binary(g, kind, x, om_reshape(g, bound, (om_ints){0})) : x;
}

static void lower_clip(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_value low = om_optional_input(g, n, 1);
    om_value high = om_optional_input(g, n, 2);
    if (om_is_float(om_dtype_of(x)) && (!low || low->known) && (!high || high->known)) {
        double from = om_input_real(g, n, 1, om_attr_real(g, n, "min", -INFINITY));
        double to = om_input_real(g, n, 2, om_attr_real(g, n, "max", INFINITY));
        om_set_output(g, n, 0, om_clip(g, x, from, to));
        return;
    }
    x = bound_by(g, OM_MAXIMUM, x, low);
    om_set_output(g, n, 0, bound_by(g, OM_MINIMUM, x, high));
}

static bool subtraction_wraps(const om_node *n)
{
    return om_is_wide_unsigned(om_input_elem_type(n, 0));
}

#define WRAP_NOTE "uint32 and uint64 only where it folds"

const om_onnx_op om_elementwise_ops[] = {
    {"Abs", 6, .lower = om_lower_unary, .variant = OM_ABS, .conditioning = OM_PICKS, .inputs = 1},
    {"Acos", 7, .lower = om_lower_unary, .variant = OM_ACOS, .inputs = 1},
    {"Acosh", 9, .lower = lower_acosh, .inputs = 1},
    {"Add", 7, .lower = om_lower_binary, .variant = OM_ADD, .conditioning = OM_ADDS, .inputs = 2},
    {"Asin", 7, .lower = om_lower_unary, .variant = OM_ASIN, .inputs = 1},
    {"Asinh", 9, .lower = lower_asinh, .inputs = 1},
    {"Atan", 7, .lower = om_lower_unary, .variant = OM_ATAN, .inputs = 1},
    {"Atanh", 9, .lower = lower_atanh, .inputs = 1},
    {"Ceil", 6, .lower = om_lower_unary, .variant = OM_CEIL, .conditioning = OM_NEEDS_UNROUNDED, .inputs = 1},
    {"Clip", 6, .lower = lower_clip, .any_low = OM_OPERAND(1), .any_high = OM_OPERAND(2), .conditioning = OM_PICKS,
     .inputs = 3, .attributes = "max min"},
    {"Cos", 7, .lower = om_lower_unary, .variant = OM_COS, .inputs = 1},
    {"Cosh", 9, .lower = om_lower_unary, .variant = OM_COSH, .inputs = 1},
    {"Div", 7, .lower = lower_div, .conditioning = OM_SCALES, .inputs = 2},
    {"Dropout", 7, .lower = lower_dropout, .unread = OM_OPERAND(1) | OM_OPERAND(2), .refuse = refuse_dropout,
     .result = dropout_result, .note = "not in training mode", .inputs = 3, .outputs = 2, .attributes = "ratio seed"},
    {"Erf", 9, .lower = lower_erf, .conditioning = OM_SATURATES, .inputs = 1},
    {"Exp", 6, .lower = om_lower_unary, .variant = OM_EXP, .conditioning = OM_SATURATES, .inputs = 1},
    {"Expm1", 29, .lower = lower_expm1, .inputs = 1},
    {"Floor", 6, .lower = om_lower_unary, .variant = OM_FLOOR, .conditioning = OM_NEEDS_UNROUNDED, .inputs = 1},
    {"Identity", 1, .lower = lower_identity, .form = same_form, .conditioning = OM_PICKS, .inputs = 1},
    {"Log", 6, .lower = om_lower_unary, .variant = OM_LOG, .conditioning = OM_NEEDS_UNROUNDED, .inputs = 1},
    {"Log1p", 29, .lower = lower_log1p, .inputs = 1},
    {"Max", 6, .lower = lower_variadic, .variant = OM_MAXIMUM, .any_low = OM_EVERY_OPERAND, .conditioning = OM_PICKS,
     .inputs = OM_VARIADIC},
    {"Mean", 6, .lower = lower_mean, .inputs = OM_VARIADIC},
    {"Min", 6, .lower = lower_variadic, .variant = OM_MINIMUM, .any_high = OM_EVERY_OPERAND, .conditioning = OM_PICKS,
     .inputs = OM_VARIADIC},
    {"Mod", 10, .lower = lower_mod, .wraps = subtraction_wraps,
     .note = WRAP_NOTE "; a float remainder is as precise as the dividend, not exact", .inputs = 2,
     .attributes = "fmod"},
    {"Mul", 7, .lower = om_lower_binary, .variant = OM_MUL, .conditioning = OM_SCALES, .inputs = 2},
    {"Neg", 6, .lower = lower_neg, .conditioning = OM_PICKS, .inputs = 1},
    {"Pow", 7, .lower = lower_pow, .note = "an integer to a float power that varies is exact only to 2^24",
     .conditioning = OM_SATURATES, .inputs = 2},
    {"Reciprocal", 6, .lower = lower_reciprocal, .conditioning = OM_SCALES, .inputs = 1},
    {"Round", 11, .lower = om_lower_unary, .variant = OM_ROUND, .conditioning = OM_NEEDS_UNROUNDED, .inputs = 1},
    {"Sign", 9, .lower = om_lower_unary, .variant = OM_SIGN, .conditioning = OM_NEEDS_UNROUNDED, .inputs = 1},
    {"Sin", 7, .lower = om_lower_unary, .variant = OM_SIN, .inputs = 1},
    {"Sinh", 9, .lower = om_lower_unary, .variant = OM_SINH, .inputs = 1},
    {"Sqrt", 6, .lower = om_lower_unary, .variant = OM_SQRT, .conditioning = OM_SCALES, .inputs = 1},
    {"Sub", 7, .lower = om_lower_binary, .variant = OM_SUB, .wraps = subtraction_wraps, .note = WRAP_NOTE,
     .conditioning = OM_ADDS, .inputs = 2},
    {"Sum", 6, .lower = lower_variadic, .variant = OM_ADD, .inputs = OM_VARIADIC},
    {"Tan", 7, .lower = om_lower_unary, .variant = OM_TAN, .inputs = 1},
    {0},
};
