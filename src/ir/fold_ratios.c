/* Float arithmetic on sizes that ends in an integer, as exporters write int(height * scale) and ceil(length / 7).
 *
 * Each element is followed as a ratio of two sizes. That is what float32 computes as long as nothing is rounded, and
 * one rounded quotient still lies between the same two whole numbers. */
#include "ir/internal.h"

#include <float.h>
#include <math.h>

#include "ir/target.h"

enum { MOST_STEPS = 400, LARGEST_DENOMINATOR = 1 << 12, MOST_TRIED = 1 << 20 };

typedef struct {
    om_size above, below; /* `below` is positive */
    bool rounded;         /* only rounding to a whole number may follow */
    double factor;        /* if it is a constant */
    bool moved_halves;    /* that rounding may only be up or down */
} ratio;

typedef struct {
    int count;
    ratio at[OM_MAX_INTS];
} ratios;

/* The simplest fraction that rounds to the float32 `x`. */
static bool ratio_of_constant(double x, ratio *out)
{
    for (int64_t below = 1; fabs(x) < OM_MAX_EXACT_INTEGER && below <= LARGEST_DENOMINATOR; below++) {
        double above = round(x * (double)below);
        if ((float)(above / (double)below) == (float)x) {
            *out = (ratio){om_fixed((int64_t)above), om_fixed(below),
                           (below & (below - 1)) != 0 || above / (double)below != x, x, .moved_halves = true};
            return true;
        }
    }
    return false;
}

static bool is_exact(ratio *r)
{
    if (!om_varies(r->below) && om_divides(r->below, r->above, &r->above))
        r->below = om_fixed(1);
    om_size largest = om_size_max(om_size_max(r->above, om_size_sub(0, r->above)), r->below);
    return om_assume_le(largest, OM_MAX_EXACT_INTEGER);
}

/* A constant such as 0.3 is not the fraction that it stands for, so the product is compared at each size that can be:
 * both must lie alike among the multiples of 1 / `parts`. */
static bool rounds_alike(ratio exact, ratio constant, int64_t parts)
{
    om_size size = exact.above;
    int64_t above = om_pin(constant.above) * parts, below = om_pin(constant.below) * om_pin(exact.below);
    float factor = (float)(constant.factor * (double)parts / (double)om_pin(exact.below));
    if (om_size_low(size) < 0 || above < 0 || om_size_high(size) > MOST_TRIED)
        return false;
    for (int64_t n = om_size_low(size); n <= om_size_high(size); n++) {
        float product = (float)n * factor;
        if ((int64_t)product != n * above / below || (product == floorf(product)) != (n * above % below == 0))
            return false;
    }
    return true;
}

static bool multiply(ratio a, ratio b, ratio *out)
{
    if (a.rounded && !om_varies(a.above) && om_varies(b.above))
        return multiply(b, a, out);
    if (a.rounded || (b.rounded && (b.factor == 0 || !rounds_alike(a, b, 1))))
        return false;
    *out = (ratio){om_size_mul(a.above, b.above), om_size_mul(a.below, b.below), b.rounded};
    out->moved_halves = b.rounded && !rounds_alike(a, b, 2);
    return is_exact(out);
}

static bool divide(ratio a, ratio b, ratio *out)
{
    if (a.rounded || b.rounded || om_size_low(b.above) < 1)
        return false;
    *out = (ratio){om_size_mul(a.above, b.below), om_size_mul(a.below, b.above)};
    bool exact = is_exact(out);
    out->rounded = om_varies(out->below) || (om_pin(out->below) & (om_pin(out->below) - 1)) != 0;
    return exact;
}

static bool add(om_kind kind, ratio a, ratio b, ratio *out)
{
    if (a.rounded || b.rounded)
        return false;
    om_size below = om_size_max(a.below, b.below); /* both are powers of two */
    om_size x = om_size_mul(a.above, om_size_div(below, a.below));
    om_size y = om_size_mul(b.above, om_size_div(below, b.below));
    om_size above = kind == OM_ADD       ? om_size_add(x, y)
                    : kind == OM_SUB     ? om_size_sub(x, y)
                    : kind == OM_MAXIMUM ? om_size_max(x, y)
                                         : om_size_min(x, y);
    *out = (ratio){above, below};
    return is_exact(out);
}

/* Halves go to the even neighbour. */
static om_size nearest_whole(ratio a)
{
    om_size above = om_size_add(om_size_mul(a.above, 2), a.below), below = om_size_mul(a.below, 2);
    om_size up = om_size_div(above, below);
    return om_size_sub(up, om_size_min(om_size_at_most(om_size_mod(above, below), 0), om_size_mod(up, 2)));
}

static bool bound(om_kind kind, ratio a, double limit, ratio *out)
{
    ratio b;
    *out = a;
    return fabs(limit) >= FLT_MAX ? (limit < 0) == (kind == OM_MAXIMUM)
                                  : ratio_of_constant(limit, &b) && add(kind, a, b, out);
}

static bool combine(om_value op, ratio a, ratio b, ratio *out)
{
    om_kind kind = op->kind;
    switch (kind) {
    case OM_ROUND:
        *out = (ratio){nearest_whole(a), om_fixed(1)};
        a.above = om_size_mul(a.above, 4); /* a quotient then has the bits to tell it from a half */
        return !a.rounded || (!a.moved_halves && is_exact(&a));
    case OM_ABS:
        *out =
            (ratio){om_size_max(a.above, om_size_sub(0, a.above)), a.below, a.rounded, .moved_halves = a.moved_halves};
        return true;
    case OM_RELU:
        return bound(OM_MAXIMUM, a, 0, out);
    case OM_CLIP:
        return bound(OM_MAXIMUM, a, op->attr->alpha, &b) && bound(OM_MINIMUM, b, op->attr->beta, out);
    case OM_CAST:
        *out = a;
        return true;
    case OM_FLOOR:
    case OM_CEIL:
        *out =
            (ratio){kind == OM_FLOOR ? om_size_div(a.above, a.below) : om_size_ceil_div(a.above, a.below), om_fixed(1)};
        return true;
    case OM_MUL:
        return multiply(a, b, out);
    case OM_REAL_DIV:
        return divide(a, b, out);
    case OM_ADD:
    case OM_SUB:
    case OM_MAXIMUM:
    case OM_MINIMUM:
        return add(kind, a, b, out);
    default:
        return false;
    }
}

static bool follow(om_graph *g, om_value x, int *steps, ratios *out);

static bool follow_movement(om_graph *g, om_value op, int *steps, ratios *out)
{
    ratios all = {0}, own;
    om_ints from;
    for (int k = 0; k < (om_has_flag(op, OM_VARIADIC) ? op->n_in : 1); k++) {
        if (!follow(g, op->in[k], steps, &own) || all.count + own.count > OM_MAX_INTS)
            return false;
        for (int i = 0; i < own.count; i++)
            all.at[all.count++] = own.at[i];
    }
    if (!om_moved_elements(g, op, &from))
        return false;
    for (out->count = 0; out->count < from.count; out->count++)
        out->at[out->count] = all.at[from.at[out->count]];
    return true;
}

static bool follow_elementwise(om_graph *g, om_value op, int *steps, ratios *out)
{
    ratios in[2];
    om_ints from[2] = {{0}};
    int last = op->n_in - 1;
    for (int k = 0; k <= last; k++)
        if (k > 1 || !follow(g, op->in[k], steps, &in[k]) || !om_broadcast_elements(g, op->in[k], op, &from[k]))
            return false;
    for (out->count = 0; out->count < from[0].count; out->count++)
        if (!combine(op, in[0].at[from[0].at[out->count]], in[last].at[from[last].at[out->count]],
                     &out->at[out->count]))
            return false;
    return true;
}

static bool follow(om_graph *g, om_value x, int *steps, ratios *out)
{
    om_sizes sizes;
    if (x->expressions || om_count(x) > OM_MAX_INTS || om_dtype_of(x) == OM_F16 || ++*steps > MOST_STEPS)
        return false;
    out->count = (int)om_count(x);
    bool followed = om_holds_sizes(g, x, &sizes);
    for (int i = 0; followed && i < sizes.count; i++) {
        out->at[i] = (ratio){sizes.at[i], om_fixed(1)};
        followed = is_exact(&out->at[i]);
    }
    if (!om_is_float(om_dtype_of(x)))
        return followed;
    if (!x->known)
        return om_has_flag(x, OM_MOVES) ? follow_movement(g, x, steps, out)
                                        : om_is_elementwise(x) && follow_elementwise(g, x, steps, out);
    const double *values = om_force_reals(g, x);
    for (int i = 0; values && i < out->count; i++)
        if (!ratio_of_constant(values[i], &out->at[i]) || (out->at[i].rounded && om_dtype_of(x) != OM_F32))
            return false;
    return values != NULL;
}

bool om_truncate_ratios(om_graph *g, om_value x, om_sizes *out)
{
    ratios all = {0};
    if (!follow(g, x, &(int){0}, &all))
        return false;
    *out = (om_sizes){0};
    for (const ratio *r = all.at; r < OM_END(all); r++) {
        om_size magnitude_below = om_size_div(om_size_max(om_size_sub(0, r->above), 0), r->below);
        om_sizes_push(out, om_same(r->below, 1)
                               ? r->above
                               : om_size_sub(om_size_div(om_size_max(r->above, 0), r->below), magnitude_below));
    }
    return true;
}
