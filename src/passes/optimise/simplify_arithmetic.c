/* pow(x, 2) -> x * x      pow(x, 3) -> x * x * x      1 / sqrt(x) -> rsqrt(x)      x * a * b -> x * (a b)
 * x * y * a -> x * (y * a), where y is smaller      rsqrt(linear(x)) * a -> rsqrt(linear(x) / a^2)
 * A division by a constant stays one, since a quantiser that follows it sees the last bit. */
#include "passes/optimise/optimise.h"

#include "passes/scaling.h"

static bool is_smaller(om_value operand, om_value op)
{
    return !om_same(om_total(operand), om_total(op));
}

/* x * scale, with the scale nearer to something that can absorb it; NULL if it cannot move. */
static om_value push_scale(om_pass *p, om_value x, double scale)
{
    om_graph *g = p->g;
    double inner = 0;
    if (om_is_scalar_op(g, x, OM_MUL, &inner))
        return om_scaled(g, x, scale);
    if (!(scale > 0x1p-4 && scale < 0x1p4) || om_dtype_of(x) == OM_F16)
        return NULL;
    if (om_is(x, OM_MUL) && is_smaller(x->in[1], x) && om_has_one_use(p, x->in[1]))
        return om_with_operand(g, x, 1, om_scaled(g, x->in[1], scale));
    if (om_is(x, OM_RSQRT) && om_is(x->in[0], OM_LINEAR) && om_has_one_use(p, x->in[0]))
        return om_unary(g, OM_RSQRT, om_scaled(g, x->in[0], 1 / (scale * scale)));
    return NULL;
}

om_value om_simplify_arithmetic(om_pass *p, om_value op)
{
    om_graph *g = p->g;
    double scalar = 0;
    if (om_is_scalar_op(g, op, OM_POW, &scalar) && (scalar == 2 || scalar == 3)) {
        om_value square = om_mul(g, op->in[0], op->in[0]);
        return scalar == 2 ? square : om_mul(g, square, op->in[0]);
    }
    if (op->kind == OM_REAL_DIV && om_is(op->in[1], OM_SQRT) && om_is_all(g, op->in[0], 1))
        return om_broadcast(g, om_unary(g, OM_RSQRT, op->in[1]->in[0]), om_sizes_of(op));
    if (om_is_float(op->type.dtype) && om_is_scalar_op(g, op, OM_MUL, &scalar) && om_has_one_use(p, op->in[0]))
        return push_scale(p, op->in[0], scalar);
    return NULL;
}
