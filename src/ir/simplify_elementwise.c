/* What the builder simplifies among the elementwise ops. Every rule is exact, but for the sign of a zero. */
#include "ir/internal.h"

#include <math.h>

/* Whether every value of `from` is a value of `to`. */
static bool holds(om_dtype to, om_dtype from)
{
    static const double exact_integers[] = {[OM_F16] = 0x1p11, [OM_F32] = 0x1p24, [OM_F64] = 0x1p53};
    if (om_is_float(from))
        return om_is_float(to) && om_dtype_size(to) >= om_dtype_size(from);
    if (om_is_float(to))
        return om_dtype_highest(from) <= exact_integers[to];
    return om_dtype_lowest(to) <= om_dtype_lowest(from) && om_dtype_highest(to) >= om_dtype_highest(from);
}

static om_value simplify_cast(om_graph *g, const om_op *op)
{
    om_value x = op->in[0];
    if (om_dtype_of(x) == op->type.dtype)
        return x;
    if (x->kind == OM_CAST && holds(om_dtype_of(x), om_dtype_of(x->in[0])))
        return om_rebuild(g, op, x->in);
    return NULL;
}

/* The position of the operand that the op gives back unchanged, or -1. */
static int passed_operand(om_graph *g, const om_op *op)
{
    double constant = 0;
    if (op->kind == OM_SELECT) {
        if (op->in[1] == op->in[2])
            return 1;
        return om_is_splat(g, op->in[0], &constant) ? (constant ? 1 : 2) : -1;
    }
    if (op->n_in != 2 || !om_is_splat(g, op->in[1], &constant))
        return -1;
    switch (op->kind) {
    case OM_ADD:
    case OM_SUB:
    case OM_LOGICAL_XOR:
        return constant == 0 ? 0 : -1;
    case OM_FLOOR_DIV:
        return constant == 1 && om_is_integer(op->type.dtype) ? 0 : -1;
    case OM_MUL:
    case OM_REAL_DIV:
    case OM_POW:
        return constant == 1 ? 0 : -1;
    case OM_LOGICAL_AND:
        return constant ? 0 : 1;
    case OM_LOGICAL_OR:
        return constant ? 1 : 0;
    case OM_MAXIMUM:
        return constant == -INFINITY ? 0 : -1;
    case OM_MINIMUM:
        return constant == INFINITY ? 0 : -1;
    default:
        return -1;
    }
}

/* The op broadcasts for itself, so it reads operands as they were before a broadcast, and its result is broadcast
 * instead if that is still needed. */
static om_value sink_broadcasts(om_graph *g, const om_op *op)
{
    om_value in[OM_MAX_OPERANDS];
    bool found = false;
    for (int i = 0; i < op->n_in; i++) {
        bool broadcast = om_is_broadcast(op->in[i]);
        in[i] = broadcast ? op->in[i]->in[0] : op->in[i];
        found |= broadcast;
    }
    return found ? om_broadcast(g, om_rebuild(g, op, in), om_sizes_of(op)) : NULL;
}

om_value om_simplify_elementwise(om_graph *g, const om_op *op)
{
    om_value x = op->in[0];
    if (om_has_flag(op, OM_COMMUTATIVE) && x->known && !op->in[1]->known)
        return om_binary(g, op->kind, op->in[1], x);
    if (op->kind == OM_LOGICAL_NOT && x->kind == OM_LOGICAL_NOT)
        return x->in[0];
    int passed = passed_operand(g, op);
    if (passed >= 0)
        return om_broadcast(g, op->in[passed], om_sizes_of(op));
    om_value simpler = op->kind == OM_CAST ? simplify_cast(g, op) : NULL;
    return simpler ? om_broadcast(g, simpler, om_sizes_of(op)) : sink_broadcasts(g, op);
}
