/* x / sqrt(mean(x * x) + epsilon)  ->  y / sqrt(mean(y * y) + (sqrt(epsilon) / m)^2),  where y = x / m
 *
 * The two are equal for any m. With m in proportion to the largest magnitude in the row, no square overflows and none
 * that matters vanishes. Core ML's own norms are not used, since nobody has published the range in which they are
 * safe. The same goes for a sum (an L2 norm), for a weighted sum (StyleGAN's demodulation), and after centring (layer,
 * group and instance norms). */
#include "passes/precision/safe_forms.h"

#include <math.h>

#include "ir/range.h"
#include "passes/precision/layers.h"
#include "passes/scaling.h"

/* A root below this is lost among float16's subnormals. */
#define NEGLIGIBLE 0x1p-20

/* factor * max(sqrt(statistic(x * x) + epsilon) + offset, floor) */
typedef struct {
    om_value x; /* float16, among the replacements */
    om_ints axes;
    om_value weights; /* known, [roots, the last axis of x]; NULL for a mean */
    double factor, epsilon, offset, floor;
} root;

/* The root is scale * rest * its factor. */
typedef struct {
    om_value scale, rest; /* with the rank of x */
    bool inverse;         /* `rest` is the reciprocal */
} parts;

static double power_of_two_below(double value)
{
    return exp2(floor(log2(value)));
}

/* The largest magnitude in a rescaled row. The sum of its squares stays below 2^15 where that leaves the mean a normal
 * number even for a row with one spike. */
static double peak_for(const root *n)
{
    double count = om_most_along(n->x, n->axes);
    double peak = fmax(power_of_two_below(sqrt(0x1p15 / count)), 2 * power_of_two_below(sqrt(count / 0x1p14)));
    return n->weights ? 1 : fmin(peak, 64);
}

static om_value over(om_graph *g, double constant, om_value scale)
{
    return om_div(g, om_like(g, scale, constant), scale);
}

static parts split_root(om_graph *g, const root *n)
{
    double peak = peak_for(n), epsilon = sqrt(n->epsilon);
    double least = fmax(fmax(epsilon, fmax(n->offset, n->floor)) / peak, OM_LEAST_NORMAL_HALF);
    om_value largest = om_reduce(g, OM_REDUCE_MAX, om_unary(g, OM_ABS, n->x), n->axes, true);
    om_value scale = om_binary_scalar(g, OM_MAXIMUM, om_binary_scalar(g, OM_MUL, largest, 1 / peak), least);
    om_value y = om_div(g, n->x, scale), squares = om_mul(g, y, y);
    om_value sum = n->weights ? om_linear(g, squares, om_cast(g, n->weights, OM_F16), NULL)
                              : om_reduce(g, OM_REDUCE_MEAN, squares, n->axes, true);
    if (epsilon > NEGLIGIBLE)
        sum = om_add(g, sum, om_mul(g, over(g, epsilon, scale), over(g, epsilon, scale)));
    /* A device may flush a subnormal epsilon, and a row of zeros must still give zeros. */
    if (epsilon < OM_LEAST_NORMAL_HALF || n->weights)
        sum = om_binary_scalar(g, OM_MAXIMUM, sum, OM_LEAST_NORMAL_HALF);
    if (fmax(n->offset, n->floor) <= NEGLIGIBLE)
        return (parts){scale, om_unary(g, OM_RSQRT, sum), true};
    om_value rest = om_unary(g, OM_SQRT, sum);
    rest = n->offset > 0 ? om_add(g, rest, over(g, n->offset, scale)) : rest;
    return (parts){scale, n->floor > 0 ? om_binary(g, OM_MAXIMUM, rest, over(g, n->floor, scale)) : rest, false};
}

/* `scaled` is what is divided by the root, once it has been divided by the scale. */
static om_value finish(om_graph *g, om_value scaled, const root *n, parts p, om_sizes shape)
{
    om_value rest = om_binary_scalar(g, OM_MUL, p.rest, p.inverse ? 1 / n->factor : n->factor);
    return om_binary(g, p.inverse ? OM_MUL : OM_REAL_DIV, scaled, om_reshape(g, rest, shape));
}

static void scale_constants(root *n, double by)
{
    n->epsilon *= by * by;
    n->offset *= by;
    n->floor *= by;
}

/* The norm of x - mean(x). Halving is exact, and keeps the difference finite. */
static om_value centred_norm(om_graph *g, root n)
{
    om_value half = om_binary_scalar(g, OM_MUL, n.x, 0.5);
    n.x = om_sub(g, half, om_reduce(g, OM_REDUCE_MEAN, half, n.axes, true));
    scale_constants(&n, 0.5);
    parts p = split_root(g, &n);
    return finish(g, om_div(g, n.x, p.scale), &n, p, om_sizes_of(p.rest));
}

static om_value narrowed(const om_rewriter *r, om_value old)
{
    return om_cast(r->g, om_replaced(r, old), OM_F16);
}

static om_value native_norm(const om_rewriter *r, om_value op)
{
    om_graph *g = r->g;
    bool by_channel = op->kind == OM_INSTANCE_NORM;
    om_ints axes = om_ints_part(om_ints_iota(om_rank(op)), by_channel ? 2 : op->attr->axis, om_rank(op));
    if (!om_may_narrow(r, op->in[0]) || !(op->attr->epsilon >= 0 && op->attr->epsilon <= OM_LARGEST_HALF))
        return NULL;
    root n = {.x = narrowed(r, op->in[0]), .axes = axes, .factor = 1, .epsilon = op->attr->epsilon};
    om_value y = om_cast(g, centred_norm(g, n), om_dtype_of(op));
    for (int i = 1; i < op->n_in; i++) {
        om_value parameter = om_replaced(r, op->in[i]);
        y = om_binary(g, i == 1 ? OM_MUL : OM_ADD, y,
                      by_channel ? om_per_channel(g, parameter, om_rank(op)) : parameter);
    }
    return y;
}

/* A walk from a root to the squares in it, which fails at an op that the user has named. */
typedef struct {
    const om_rewriter *r;
    om_value at;
    bool named;
} cursor;

static void move_to(cursor *c, om_value next)
{
    for (;; next = next->in[0]) {
        c->named |= c->r->notes[next->id].named;
        if (!om_is(next, OM_RESHAPE))
            break;
    }
    c->at = next;
}

static bool take(cursor *c, om_kind kind)
{
    bool found = om_is(c->at, kind);
    if (found)
        move_to(c, c->at->in[0]);
    return found;
}

/* The constant of an op on a value and a positive scalar, or `otherwise` if that is not next. */
static double take_scalar(cursor *c, om_kind kind, double otherwise)
{
    double scalar = 0;
    return om_is_scalar_op(c->r->g, c->at, kind, &scalar) && scalar > 0 && take(c, kind) ? scalar : otherwise;
}

static double take_factor(cursor *c)
{
    double factor = 1;
    for (om_value before = NULL; before != c->at;) {
        before = c->at;
        factor *= take_scalar(c, OM_MUL, 1);
        factor /= take_scalar(c, OM_REAL_DIV, 1);
    }
    return factor;
}

static double take_floor(cursor *c)
{
    om_graph *g = c->r->g;
    om_value op = c->at;
    if (om_is(op, OM_CLIP) && op->attr->alpha >= 0 && op->attr->beta >= 0x1p64 && take(c, OM_CLIP))
        return op->attr->alpha;
    /* LpNormalization's guard against a norm of 0, which the safe form has of itself. */
    if (om_is(op, OM_SELECT) && om_is(op->in[0], OM_EQUAL) && op->in[0]->in[0] == op->in[2] &&
        om_is_all(g, op->in[0]->in[1], 0) && om_is_all(g, op->in[1], 1))
        move_to(c, op->in[2]);
    return take_scalar(c, OM_MAXIMUM, 0);
}

static bool take_power(cursor *c, double exponent)
{
    double found = 0;
    return om_is_scalar_op(c->r->g, c->at, OM_POW, &found) && found == exponent && take(c, OM_POW);
}

/* Up to the square root of a divisor, or of a multiplier if `inverse`. */
static bool take_root(cursor *c, bool inverse, root *n)
{
    n->factor = inverse ? 1 / take_factor(c) : 1;
    if (inverse && (take(c, OM_RSQRT) || take_power(c, -0.5)))
        return true;
    if (inverse && !(om_is(c->at, OM_REAL_DIV) && om_is_all(c->r->g, c->at->in[0], 1)))
        return false;
    if (inverse)
        move_to(c, c->at->in[1]);
    n->floor = take_floor(c);
    n->offset = take_scalar(c, OM_ADD, 0);
    double factor = take_factor(c);
    n->factor *= factor;
    scale_constants(n, 1 / factor);
    return take(c, OM_SQRT) || take_power(c, 0.5);
}

/* What the sum is, as a multiple of the statistic that is computed instead; 0 if it is of no use. */
static double take_sum(cursor *c, root *n, double *epsilon)
{
    om_graph *g = c->r->g;
    om_value op = c->at;
    if (take(c, OM_REDUCE_MEAN) || take(c, OM_REDUCE_SUM)) {
        n->axes = op->attr->axes;
        om_size count = om_fixed(1);
        for (int i = 0; i < n->axes.count && op->kind == OM_REDUCE_SUM; i++)
            count = om_size_mul(count, om_size_of(op->in[0], (int)n->axes.at[i]));
        return om_varies(count) ? 0 : (double)om_pin(count);
    }
    if (!om_is(op, OM_LINEAR) || !om_is_leaf(op->in[1]) || (op->n_in > 2 && !om_is_splat(g, op->in[2], epsilon)))
        return 0;
    om_range range = om_range_of(g, op->in[1]);
    if (range.low < 0 || !(range.high > 0 && range.high < INFINITY) || *epsilon < 0 || !take(c, OM_LINEAR))
        return 0;
    /* As large as the Neural Engine's sums allow, since its smallest products vanish. */
    double gain = power_of_two_below(0x1p14 / (range.high * (double)om_dim(op->in[1], 1)));
    n->axes = OM_INTS(om_rank(op) - 1);
    n->weights = om_binary_scalar(g, OM_MUL, om_cast(g, op->in[1], OM_F32), gain);
    return 1 / gain;
}

static om_value unreshaped(om_value x)
{
    return om_is(x, OM_RESHAPE) ? x->in[0] : x;
}

/* Gives the value whose squares are summed, or NULL. */
static om_value match_root(const om_rewriter *r, om_value value, bool inverse, root *n)
{
    cursor c = {.r = r};
    move_to(&c, value);
    if (!take_root(&c, inverse, n))
        return NULL;
    double floor = sqrt(take_floor(&c)), bias = 0;
    n->epsilon = take_scalar(&c, OM_ADD, 0);
    double factor = take_factor(&c);
    om_value sum = c.at;
    double multiple = factor * take_sum(&c, n, &bias);
    if (!(multiple > 0) || c.named || (floor > 0 && n->offset > 0) || !om_is(c.at, OM_MUL) ||
        c.at->in[0] != c.at->in[1])
        return NULL;
    n->floor = fmax(n->floor, floor);
    n->epsilon += factor * bias;
    n->factor *= sqrt(multiple);
    scale_constants(n, 1 / sqrt(multiple));
    om_value x = om_is(c.at->in[0], OM_ABS) ? c.at->in[0]->in[0] : c.at->in[0];
    if (!om_may_narrow(r, x) || !(n->factor > 0x1p-10 && n->factor < 0x1p10) ||
        fmax(sqrt(n->epsilon), fmax(n->offset, n->floor)) > 256)
        return NULL;
    n->x = om_reshape(r->g, narrowed(r, x), om_sizes_of(sum->in[0]));
    return x;
}

/* conv(image * style) / scale, as conv(image * (style / scale)), which keeps the convolution itself in range. */
static om_value demodulated(const om_rewriter *r, om_value conv, om_value style, const root *n, om_value scale)
{
    om_graph *g = r->g;
    if ((!om_is(conv, OM_CONV) && !om_is(conv, OM_CONV_TRANSPOSE)) || conv->n_in > 2 || !om_is(conv->in[0], OM_MUL) ||
        om_rank(n->x) != 2 || !om_same(om_size_of(n->x, 0), om_size_of(conv, 0)) || !om_may_narrow(r, conv))
        return NULL;
    for (int i = 0; i < 2; i++) {
        om_value factor = conv->in[0]->in[i];
        if (unreshaped(factor) != unreshaped(style) || om_rank(factor) != om_rank(conv) ||
            !om_all_same(om_sizes_part(om_sizes_of(factor), 0, 2), om_sizes_of(n->x)))
            continue;
        om_value scaled = om_cast(g, om_reshape(g, om_div(g, n->x, scale), om_sizes_of(factor)), om_dtype_of(conv));
        om_value in[] = {om_mul(g, om_replaced(r, conv->in[0]->in[1 - i]), scaled), om_replaced(r, conv->in[1])};
        const om_origin *own = g->origin;
        g->origin = conv->origin;
        om_value result = om_rebuild(g, conv, in);
        g->origin = own;
        return om_cast(g, result, OM_F16);
    }
    return NULL;
}

/* Whether the root, which has the shape of `value`, is the deviation of x = a - mean(a). */
static bool is_centred_on(om_value x, const root *n, om_value value)
{
    om_value mean = om_is(x, OM_SUB) ? x->in[1] : NULL;
    return mean && om_is(mean, OM_REDUCE_MEAN) && mean->in[0] == x->in[0] && mean->attr->keep_dims && !n->weights &&
           om_ints_equal(mean->attr->axes, n->axes) && om_same_sizes(x, n->x) && om_same_sizes(mean, value);
}

/* `op` is z times the reciprocal of a root, or z divided by the root. */
static om_value spelled_norm(const om_rewriter *r, om_value op, om_value z, om_value other)
{
    om_graph *g = r->g;
    root n = {0};
    om_value x = z->known || !om_same_sizes(z, op) ? NULL : match_root(r, other, op->kind == OM_MUL, &n);
    if (!x || !om_may_narrow(r, z))
        return NULL;
    om_sizes shape = om_sizes_of(other);
    if (z == x && is_centred_on(x, &n, other) && om_may_narrow(r, x->in[0])) {
        n.x = narrowed(r, x->in[0]);
        return centred_norm(g, n);
    }
    parts p = split_root(g, &n);
    bool by_sample = om_rank(other) == om_rank(z) && om_same(om_size_of(other, 0), om_size_of(n.x, 0));
    om_value scaled = n.weights && by_sample ? demodulated(r, z, x, &n, p.scale) : NULL;
    if (!scaled)
        scaled = om_div(g, narrowed(r, z), om_reshape(g, om_broadcast(g, p.scale, om_sizes_of(p.rest)), shape));
    return finish(g, scaled, &n, p, shape);
}

/* Flax's  z * (gamma / root). */
static om_value norm_with_gain(const om_rewriter *r, om_value op, om_value z, om_value other)
{
    om_value norm = spelled_norm(r, op, z, other);
    if (norm || !om_is(other, OM_MUL) || !other->in[1]->known || r->notes[other->id].named)
        return norm;
    norm = spelled_norm(r, op, z, other->in[0]);
    return norm ? om_mul(r->g, om_cast(r->g, norm, om_dtype_of(op)), other->in[1]) : NULL;
}

static om_value other_factor(om_value product, om_value factor)
{
    for (int i = 0; i < 2 && om_is(product, OM_MUL); i++)
        if (product->in[i] == factor)
            return product->in[1 - i];
    return NULL;
}

/* TensorFlow's  x * k + (beta - mean(x) * k),  where k = gamma / root(x - mean(x)). */
static om_value distributed_norm(const om_rewriter *r, om_value op, om_value product, om_value shift)
{
    om_graph *g = r->g;
    for (int i = 0; i < 2 && om_is(product, OM_MUL) && om_is(shift, OM_SUB) && shift->in[0]->known; i++) {
        om_value x = product->in[i], k = product->in[1 - i], mean = other_factor(shift->in[1], k);
        if (!mean || !om_is(k, OM_MUL) || !k->in[1]->known || !om_same_sizes(x, op) || !om_may_narrow(r, x))
            continue;
        root n = {0};
        om_value centred = match_root(r, k->in[0], true, &n);
        if (!centred || !is_centred_on(centred, &n, k->in[0]) || centred->in[0] != x || centred->in[1] != mean)
            continue;
        n.x = narrowed(r, x);
        return om_add(g, om_mul(g, om_cast(g, centred_norm(g, n), om_dtype_of(op)), k->in[1]), shift->in[0]);
    }
    return NULL;
}

/* ConvNeXt V2's  r / (mean(r) + offset),  where r is a root for each channel. Any common factor of r cancels. */
static om_value response_norm(const om_rewriter *r, om_value op)
{
    om_graph *g = r->g;
    cursor c = {.r = r};
    move_to(&c, op->in[1]);
    double offset = take_scalar(&c, OM_ADD, 0);
    om_value mean = c.at;
    root n = {0};
    if (c.named || !om_is(mean, OM_REDUCE_MEAN) || mean->in[0] != op->in[0] || !mean->attr->keep_dims ||
        !om_same_sizes(mean, op->in[1]) || !match_root(r, op->in[0], false, &n) || n.weights ||
        fmax(n.epsilon, fmax(n.offset, n.floor)) > 0 || offset / n.factor > 256)
        return NULL;
    offset /= n.factor;
    om_value largest = om_reduce(g, OM_REDUCE_MAX, om_unary(g, OM_ABS, n.x), n.axes, true);
    om_value top = om_reduce(g, OM_REDUCE_MAX, om_reshape(g, largest, om_sizes_of(op)), mean->attr->axes, true);
    top = om_binary_scalar(g, OM_MAXIMUM, top, fmax(offset, OM_LEAST_NORMAL_HALF));
    om_value scale = om_binary_scalar(g, OM_MUL, largest, 1 / peak_for(&n));
    scale = om_binary_scalar(g, OM_MAXIMUM, scale, OM_LEAST_NORMAL_HALF);
    om_value y = om_div(g, n.x, scale);
    om_value rest = om_unary(g, OM_SQRT, om_reduce(g, OM_REDUCE_MEAN, om_mul(g, y, y), n.axes, true));
    om_value roots =
        om_mul(g, om_div(g, om_reshape(g, scale, om_sizes_of(op)), top), om_reshape(g, rest, om_sizes_of(op)));
    om_value divisor = om_reduce(g, OM_REDUCE_MEAN, roots, mean->attr->axes, true);
    divisor = offset > NEGLIGIBLE ? om_add(g, divisor, over(g, offset, top)) : divisor;
    return om_div(g, roots, om_binary_scalar(g, OM_MAXIMUM, divisor, OM_LEAST_NORMAL_HALF));
}

om_value om_safe_norm(const om_rewriter *r, om_value op)
{
    if (!om_wants_safe_norm(r, op))
        return NULL;
    if (om_op_defs[op->kind].half & OM_HALF_NORM)
        return native_norm(r, op);
    om_value safe = op->kind == OM_REAL_DIV ? spelled_norm(r, op, op->in[0], op->in[1]) : NULL;
    if (!safe && op->kind == OM_REAL_DIV)
        safe = response_norm(r, op);
    for (int i = 0; i < 2 && !safe && (op->kind == OM_MUL || op->kind == OM_ADD); i++)
        safe = (op->kind == OM_MUL ? norm_with_gain : distributed_norm)(r, op, op->in[i], op->in[1 - i]);
    return safe ? om_cast(r->g, safe, om_dtype_of(op)) : NULL;
}
