/* select(c, a, f(int(x)))  ->  select(c, a, f(int(select(c, 0, x)))), where x comes from sizes and has no bound
 *
 * T5 puts each distance in a bucket by its logarithm, and drops that of 0 only after the cast. No integer stands for
 * an infinity, so the elements that are dropped anyway become 0 before it. */
#include "passes/optimise/optimise.h"

#include "ir/range.h"

enum { MOST_OPS = 8 }; /* in f */

static om_value guarded(om_pass *p, om_value value, om_value condition, int branch, int depth)
{
    om_graph *g = p->g;
    if (depth > MOST_OPS || !value->from_sizes || !om_is_elementwise(value) || !om_is_integer(om_dtype_of(value)) ||
        !om_same_sizes(value, condition) || !om_has_one_use(p, value))
        return NULL;
    om_value x = value->in[0];
    if (value->kind == OM_CAST && om_is_float(om_dtype_of(x))) {
        if ((om_is(x, OM_SELECT) && x->in[0] == condition) || isfinite(om_magnitude(om_range_of(g, x))))
            return NULL;
        om_value zero = om_like(g, x, 0);
        return om_with_operand(g, value, 0, om_select(g, condition, branch == 1 ? x : zero, branch == 1 ? zero : x));
    }
    int index = x->known && value->n_in > 1;
    om_value operand = guarded(p, value->in[index], condition, branch, depth + 1);
    return operand ? om_with_operand(g, value, index, operand) : NULL;
}

om_value om_guard_cast(om_pass *p, om_value op)
{
    for (int branch = 1; op->kind == OM_SELECT && branch <= 2; branch++) {
        om_value value = guarded(p, op->in[branch], op->in[0], branch, 0);
        if (value)
            return om_with_operand(p->g, op, branch, value);
    }
    return NULL;
}
