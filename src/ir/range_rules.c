/* The range rules of the op table. A rule asks for no operand that could not narrow its answer, since the answer may
 * cost a scan of a weight. */
#include "ir/internal.h"

static const om_range anything = {-INFINITY, INFINITY, false};

static om_range operand(om_ranges *ranges, om_value op, int index)
{
    return ranges->of(ranges, op->in[index]);
}

static double longest(om_value x, int axis)
{
    return (double)om_size_high(om_size_of(x, axis));
}

static om_range point(double value)
{
    return (om_range){value, value, value == floor(value)};
}

static om_range around_zero(double magnitude)
{
    return (om_range){-magnitude, magnitude, true};
}

static bool is_anything(om_range range)
{
    return range.low == -INFINITY && range.high == INFINITY && !range.integral;
}

static om_range hull(om_range a, om_range b)
{
    return (om_range){fmin(a.low, b.low), fmax(a.high, b.high), a.integral && b.integral};
}

static om_range sum(om_range a, om_range b)
{
    return (om_range){a.low + b.low, a.high + b.high, a.integral && b.integral};
}

static om_range negated(om_range a)
{
    return (om_range){-a.high, -a.low, a.integral};
}

/* 0 * inf is NaN, which fmin and fmax pass over. */
static om_range product(om_range a, om_range b)
{
    double corners[] = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
    return (om_range){fmin(fmin(corners[0], corners[1]), fmin(corners[2], corners[3])),
                      fmax(fmax(corners[0], corners[1]), fmax(corners[2], corners[3])), a.integral && b.integral};
}

static om_range greater(om_range a, om_range b)
{
    return (om_range){fmax(a.low, b.low), fmax(a.high, b.high), a.integral && b.integral};
}

static om_range lesser(om_range a, om_range b)
{
    return (om_range){fmin(a.low, b.low), fmin(a.high, b.high), a.integral && b.integral};
}

/* Any sum of up to `count` terms. */
static om_range sums(om_range term, double count)
{
    return product(term, (om_range){0, count, true});
}

/* Any product of up to `count` whole numbers. */
static om_range products(om_range factor, double count)
{
    double largest = pow(fmax(om_magnitude(factor), 1), count);
    return (om_range){factor.low < 0 ? -largest : 0, largest, true};
}

/* Rounding can carry a float a little past exact bounds, and past the end of its dtype to infinity. */
static om_range computed(om_value op, om_range range)
{
    om_dtype dtype = om_dtype_of(op);
    if (!om_is_float(dtype) || (range.integral && om_magnitude(range) <= (dtype == OM_F16 ? 0x1p11 : 0x1p24)))
        return range;
    double limit = om_dtype_highest(dtype);
    range.low = range.low < -limit ? -INFINITY : fmax(range.low - fabs(range.low) / 1024, -limit);
    range.high = range.high > limit ? INFINITY : fmin(range.high + fabs(range.high) / 1024, limit);
    return range;
}

/* The error of a long sum of floats grows with its length, so only one that stays exact keeps its bounds. */
static om_range accumulated(om_value op, om_range range)
{
    bool exact = !om_is_float(om_dtype_of(op)) || (range.integral && om_magnitude(range) <= 0x1p24);
    return exact ? computed(op, range) : (om_range){-INFINITY, INFINITY, range.integral};
}

om_range om_range_any(om_ranges *ranges, om_value op)
{
    (void)ranges;
    return om_dtype_range(om_dtype_of(op));
}

om_range om_range_unit(om_ranges *ranges, om_value op)
{
    (void)ranges;
    return computed(op, (om_range){-1, 1, false});
}

om_range om_range_fraction(om_ranges *ranges, om_value op)
{
    (void)ranges;
    return computed(op, (om_range){0, 1, false});
}

om_range om_range_moved(om_ranges *ranges, om_value op)
{
    if (om_is_empty(op->in[0]) && !om_has_flag(op, OM_VARIADIC))
        return om_range_any(ranges, op);
    om_range range = operand(ranges, op, 0);
    for (int i = 1; i < op->n_in && om_has_flag(op, OM_VARIADIC) && !is_anything(range); i++)
        range = hull(range, operand(ranges, op, i));
    return range;
}

om_range om_range_updated(om_ranges *ranges, om_value op)
{
    om_range kept = operand(ranges, op, 0);
    return is_anything(kept) ? kept : hull(kept, operand(ranges, op, 1));
}

om_range om_range_position(om_ranges *ranges, om_value op)
{
    (void)ranges;
    return (om_range){0, longest(op->in[0], op->attr->axis) - 1, true};
}

om_range om_range_pad(om_ranges *ranges, om_value op)
{
    return hull(operand(ranges, op, 0), point(op->attr->alpha));
}

om_range om_range_abs(om_ranges *ranges, om_value op)
{
    om_range x = operand(ranges, op, 0);
    return (om_range){fmax(fmax(x.low, -x.high), 0), om_magnitude(x), x.integral};
}

om_range om_range_exp(om_ranges *ranges, om_value op)
{
    om_range x = operand(ranges, op, 0);
    return computed(op, (om_range){0, exp(x.high), false});
}

om_range om_range_sqrt(om_ranges *ranges, om_value op)
{
    om_range x = operand(ranges, op, 0);
    return computed(op, (om_range){sqrt(fmax(x.low, 0)), sqrt(fmax(x.high, 0)), false});
}

om_range om_range_cast(om_ranges *ranges, om_value op)
{
    return om_dtype_of(op) == OM_BOOL ? om_range_any(ranges, op) : computed(op, operand(ranges, op, 0));
}

om_range om_range_rounded(om_ranges *ranges, om_value op)
{
    om_range x = operand(ranges, op, 0);
    return (om_range){floor(x.low), ceil(x.high), true};
}

om_range om_range_clip(om_ranges *ranges, om_value op)
{
    return lesser(greater(operand(ranges, op, 0), point(op->attr->alpha)), point(op->attr->beta));
}

om_range om_range_relu(om_ranges *ranges, om_value op)
{
    return greater(operand(ranges, op, 0), point(0));
}

/* The range of the integer `value` wherever `condition` is true. */
static om_range where_true(om_ranges *ranges, om_value value, om_range range, om_value condition, int depth)
{
    enum { DEEPEST = 3 };
    if (condition->known)
        return range;
    if (condition->kind == OM_LOGICAL_AND && depth < DEEPEST) {
        range = where_true(ranges, value, range, condition->in[0], depth + 1);
        return where_true(ranges, value, range, condition->in[1], depth + 1);
    }
    bool above = condition->kind == OM_GREATER || condition->kind == OM_GREATER_EQUAL;
    bool below = condition->kind == OM_LESS || condition->kind == OM_LESS_EQUAL;
    if ((!above && !below) || condition->in[0] != value)
        return range;
    om_range bound = operand(ranges, condition, 1);
    return above ? greater(range, point(bound.low)) : lesser(range, point(bound.high));
}

om_range om_range_select(om_ranges *ranges, om_value op)
{
    om_range a = operand(ranges, op, 1);
    if (om_is_integer(om_dtype_of(op)))
        a = where_true(ranges, op->in[1], a, op->in[0], 0);
    return is_anything(a) ? a : hull(a, operand(ranges, op, 2));
}

om_range om_range_add(om_ranges *ranges, om_value op)
{
    om_range x = operand(ranges, op, 0);
    return is_anything(x) ? x : computed(op, sum(x, operand(ranges, op, 1)));
}

/* The quotient in  floor_div(x, y) * y, which differs from x by less than y; NULL if `op` is no such product. */
static om_value rounded_quotient(om_value op)
{
    bool multiple = !op->known && op->kind == OM_MUL && om_is_integer(om_dtype_of(op));
    for (int i = 0; multiple && i < 2; i++)
        if (!op->in[i]->known && op->in[i]->kind == OM_FLOOR_DIV && op->in[i]->in[1] == op->in[1 - i])
            return op->in[i];
    return NULL;
}

om_range om_range_sub(om_ranges *ranges, om_value op)
{
    om_range x = operand(ranges, op, 0);
    om_value quotient = rounded_quotient(op->in[1]);
    if (!quotient || quotient->in[0] != op->in[0])
        return is_anything(x) ? x : computed(op, sum(x, negated(operand(ranges, op, 1))));
    om_range y = operand(ranges, quotient, 1);
    om_range remainder = {fmin(y.low + 1, 0), fmax(y.high - 1, 0), true};
    return y.low <= 0 && y.high >= 0 ? hull(remainder, x) : remainder;
}

om_range om_range_mul(om_ranges *ranges, om_value op)
{
    om_range x = operand(ranges, op, 0);
    om_value quotient = rounded_quotient(op);
    if (!quotient)
        return is_anything(x) ? x : computed(op, product(x, operand(ranges, op, 1)));
    om_range y = hull(operand(ranges, quotient, 1), point(0));
    return hull(sum(operand(ranges, quotient, 0), negated(y)), point(0));
}

om_range om_range_real_div(om_ranges *ranges, om_value op)
{
    om_range x = operand(ranges, op, 0);
    om_range y = is_anything(x) ? x : operand(ranges, op, 1);
    return y.low > 0 || y.high < 0 ? computed(op, product(x, (om_range){1 / y.high, 1 / y.low, false})) : anything;
}

om_range om_range_floor_div(om_ranges *ranges, om_value op)
{
    if (om_is_float(om_dtype_of(op)))
        return anything;
    om_range x = operand(ranges, op, 0);
    om_range y = operand(ranges, op, 1);
    if (y.low <= 0)
        return y.low == 0 ? hull(x, point(0)) : around_zero(om_magnitude(x));
    return (om_range){floor(fmin(x.low / y.low, x.low / y.high)), floor(fmax(x.high / y.low, x.high / y.high)), true};
}

om_range om_range_pow(om_ranges *ranges, om_value op)
{
    if (om_is_float(om_dtype_of(op)))
        return anything;
    return products(operand(ranges, op, 0), fmax(operand(ranges, op, 1).high, 0));
}

om_range om_range_maximum(om_ranges *ranges, om_value op)
{
    om_range x = operand(ranges, op, 0);
    return greater(x, operand(ranges, op, 1));
}

om_range om_range_minimum(om_ranges *ranges, om_value op)
{
    om_range x = operand(ranges, op, 0);
    return lesser(x, operand(ranges, op, 1));
}

/* How many elements of the operand meet in one of the result. */
static double terms_of(om_value op)
{
    if (om_access_of(op) != OM_ACCESS_REDUCTION)
        return longest(op->in[0], op->attr->axis);
    double count = 1;
    for (int i = 0; i < op->attr->axes.count; i++)
        count *= longest(op->in[0], (int)op->attr->axes.at[i]);
    return count;
}

om_range om_range_sum(om_ranges *ranges, om_value op)
{
    return accumulated(op, sums(operand(ranges, op, 0), terms_of(op)));
}

/* An integer mean passes through its sum. */
om_range om_range_mean(om_ranges *ranges, om_value op)
{
    return om_is_float(om_dtype_of(op)) ? anything : om_range_sum(ranges, op);
}

om_range om_range_product(om_ranges *ranges, om_value op)
{
    return om_is_float(om_dtype_of(op)) ? anything : products(operand(ranges, op, 0), terms_of(op));
}

/* Sums of products of the first two operands, and a bias. */
om_range om_range_dot(om_ranges *ranges, om_value op)
{
    om_value weight = op->in[1];
    double terms = op->kind == OM_MATMUL
                       ? longest(weight, op->attr->transpose_y ? -1 : -2)
                       : (double)om_size_high(om_sizes_product(om_sizes_part(om_sizes_of(weight), 1, om_rank(weight))));
    om_range range = operand(ranges, op, 0);
    if (range.integral)
        range = sums(product(range, operand(ranges, op, 1)), terms);
    if (range.integral && op->n_in > 2)
        range = sum(range, hull(operand(ranges, op, 2), point(0)));
    return accumulated(op, range);
}

om_range om_range_scatter(om_ranges *ranges, om_value op)
{
    om_range data = operand(ranges, op, 0);
    if (is_anything(data))
        return data;
    om_range update = operand(ranges, op, 2);
    double count = longest(op->in[2], op->attr->axis);
    if (op->attr->mode == OM_SCATTER_ADD)
        return accumulated(op, sum(data, sums(update, count)));
    if (op->attr->mode == OM_SCATTER_MUL)
        return om_is_float(om_dtype_of(op)) ? anything : product(data, products(update, count));
    return hull(data, update);
}

om_range om_range_dequantize(om_ranges *ranges, om_value op)
{
    return product(around_zero(UINT8_MAX), operand(ranges, op, 1));
}

om_range om_range_sizes(om_ranges *ranges, om_value op)
{
    (void)ranges;
    om_sizes elements = OM_ATTR_SIZES(op->attr, size);
    om_range range = {INFINITY, -INFINITY, true};
    for (int i = 0; i < elements.count; i++)
        range =
            hull(range, (om_range){(double)om_size_low(elements.at[i]), (double)om_size_high(elements.at[i]), true});
    return range;
}

om_range om_range_iota(om_ranges *ranges, om_value op)
{
    (void)ranges;
    return (om_range){0, longest(op, 0) - 1, true};
}
