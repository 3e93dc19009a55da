/* Arithmetic that Core ML lacks, or computes differently from one compute unit to the next. */
#include "passes/legalise/legalise.h"

#include <math.h>

/* Core ML sends ties to even on the CPU, but away from zero elsewhere. Every step here is exact. */
static om_value round_to_even(om_graph *g, om_value x)
{
    om_value below = om_unary(g, OM_FLOOR, x);
    om_value fraction = om_sub(g, x, below);
    om_value half = om_binary_scalar(g, OM_MUL, below, 0.5);
    om_value odd = om_binary(g, OM_NOT_EQUAL, half, om_unary(g, OM_FLOOR, half));
    om_value tie_up = om_binary(g, OM_LOGICAL_AND, om_binary_scalar(g, OM_EQUAL, fraction, 0.5), odd);
    om_value up = om_binary(g, OM_LOGICAL_OR, om_binary_scalar(g, OM_GREATER, fraction, 0.5), tie_up);
    return om_add(g, below, om_cast(g, up, om_dtype_of(x)));
}

/* Core ML promises nothing on ties, so take the least position that holds the extreme. */
static om_value first_extreme(om_graph *g, om_value op)
{
    om_value x = op->in[0];
    om_ints axis = OM_INTS(op->attr->axis);
    om_size size = om_size_of(x, op->attr->axis);
    om_value extreme = om_reduce(g, op->kind == OM_REDUCE_ARGMAX ? OM_REDUCE_MAX : OM_REDUCE_MIN, x, axis, true);
    om_value positions = om_along(g, om_iota(g, OM_I32, size), op->attr->axis, om_rank(x));
    /* A miss counts as the last position, which is in range even if a NaN leaves no hit. */
    om_value missed = om_cast(g, om_binary(g, OM_NOT_EQUAL, x, extreme), OM_I32);
    om_value candidates = om_binary(g, OM_MAXIMUM, om_binary_size(g, OM_MUL, missed, om_size_sub(size, 1)), positions);
    return om_reduce(g, OM_REDUCE_MIN, candidates, axis, op->attr->keep_dims);
}

static bool holds_two(om_graph *g, om_value x)
{
    const double *elements = x->known ? om_force_reals(g, x) : NULL;
    for (int64_t i = 0; elements && i < om_count(x); i++)
        if (elements[i] == 2)
            return true;
    return false;
}

/* Core ML takes pow(2, y) for y squared. Where a constant base is 2 the result is exp(y ln 2) instead. */
static om_value float_power(om_graph *g, om_value base, om_value y, bool whole)
{
    if (!holds_two(g, base))
        return om_binary(g, OM_POW, base, y);
    om_value power = om_unary(g, OM_EXP, om_binary_scalar(g, OM_MUL, om_cast(g, y, OM_F32), M_LN2));
    if (whole) {
        /* The exponential is a few ulps off, which beyond 2^20 is more than rounding mends. */
        om_value table = om_binary(g, OM_POW, om_scalar(g, OM_F32, 2), om_iota(g, OM_F32, 26));
        om_value shifted = om_binary_scalar(g, OM_ADD, om_cast(g, om_clip(g, y, -1, 25), OM_I64), 1);
        power = om_gather(g, om_concat2(g, om_const_list(g, OM_F32, OM_INTS(0)), table, 0), shifted, 0);
    }
    om_value is_two = om_binary_scalar(g, OM_EQUAL, base, 2);
    om_value others = om_binary(g, OM_POW, om_select(g, is_two, om_like(g, base, 1), base), y);
    return om_select(g, is_two, om_cast(g, power, om_dtype_of(base)), others);
}

/* Core ML may compute it in float32, and come out just short of the integer. A negative exponent gives a half at
 * most, which must still truncate to 0. */
static om_value integer_power(om_graph *g, om_value op)
{
    om_value base = om_cast(g, op->in[0], OM_F32);
    om_value power = float_power(g, base, om_cast(g, op->in[1], OM_F32), true);
    om_value nudge = om_binary_scalar(g, OM_MUL, om_unary(g, OM_SIGN, power), 0.4);
    return om_cast(g, om_add(g, power, nudge), op->type.dtype);
}

static om_value integer_mean(om_graph *g, om_value op)
{
    om_value sum = om_reduce(g, OM_REDUCE_SUM, om_cast(g, op->in[0], OM_I64), op->attr->axes, op->attr->keep_dims);
    om_size count = om_size_div(om_total(op->in[0]), om_total(op));
    return om_cast(g, om_div(g, sum, om_size_value(g, OM_I64, count)), op->type.dtype);
}

om_value om_legalise_math(om_pass *p, om_value op)
{
    om_graph *g = p->g;
    om_value x = op->n_in ? op->in[0] : op;
    switch (op->kind) {
    case OM_ROUND:
        return round_to_even(g, x);
    case OM_REDUCE_ARGMAX:
    case OM_REDUCE_ARGMIN:
        return first_extreme(g, op);
    case OM_POW:
        if (om_is_integer(op->type.dtype))
            return op->known ? NULL : integer_power(g, op);
        return holds_two(g, x) ? float_power(g, x, op->in[1], false) : NULL;
    case OM_CLIP:
        return om_clip(g, x, op->attr->alpha, op->attr->beta);
    case OM_RELU:
        return om_is_float(op->type.dtype) ? NULL : om_binary_scalar(g, OM_MAXIMUM, x, 0);
    case OM_REDUCE_MEAN:
        return om_is_float(op->type.dtype) ? NULL : integer_mean(g, op);
    case OM_EQUAL:
    case OM_NOT_EQUAL:
        if (om_dtype_of(x) != OM_BOOL)
            return NULL;
        x = om_binary(g, OM_LOGICAL_XOR, x, op->in[1]);
        return op->kind == OM_EQUAL ? om_unary(g, OM_LOGICAL_NOT, x) : x;
    case OM_CAST:
        /* Nothing documents whether a cast to bool goes by way of an integer, which would make 0.5 false. */
        return op->type.dtype == OM_BOOL && om_is_float(om_dtype_of(x)) ? om_binary_scalar(g, OM_NOT_EQUAL, x, 0)
                                                                        : NULL;
    default:
        return NULL;
    }
}
