/* max(mean(x * x) - mean(x)^2, 0)  ->  mean((x - mean(x))^2)
 *
 * Flax spells a variance so, with or without the maximum. The difference cancels more digits than float16 has, and
 * the centred form is the one that safe_norms.c knows. */
#include "passes/precision/safe_forms.h"

/* The operand of an op of that kind, unless the user has named the op. */
static om_value operand_of(const om_rewriter *r, om_value op, om_kind kind)
{
    return op && om_is(op, kind) && !r->notes[op->id].named ? op->in[0] : NULL;
}

static om_value squared_in(const om_rewriter *r, om_value op)
{
    om_value x = operand_of(r, op, OM_MUL);
    return x && x == op->in[1] ? x : NULL;
}

om_value om_safe_variance(const om_rewriter *r, om_value op)
{
    om_graph *g = r->g;
    bool clamps = operand_of(r, op, OM_RELU) || (operand_of(r, op, OM_MAXIMUM) && om_is_all(g, op->in[1], 0));
    om_value difference = clamps ? op->in[0] : op, moment = operand_of(r, difference, OM_SUB);
    if (!moment || !om_wants_safe_norm(r, op) || !om_same_sizes(moment, op))
        return NULL;
    om_value x = squared_in(r, operand_of(r, moment, OM_REDUCE_MEAN)), mean = squared_in(r, difference->in[1]);
    if (!x || operand_of(r, mean, OM_REDUCE_MEAN) != x || !om_same_sizes(mean, moment) ||
        !om_ints_equal(mean->attr->axes, moment->attr->axes))
        return NULL;
    x = om_replaced(r, x);
    om_value centred = om_sub(g, x, om_reduce(g, OM_REDUCE_MEAN, x, mean->attr->axes, true));
    return om_with_operand(g, moment, 0, om_mul(g, centred, centred));
}
