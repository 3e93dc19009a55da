#include "passes/precision/neural_engine.h"

#include "passes/precision/layers.h"

double om_neural_engine_gain(om_value op)
{
    if (om_dtype_of(op) != OM_F16 || op->known)
        return 1;
    if (op->kind == OM_SLICE && om_rank(op) > 0)
        return om_same(OM_ATTR_SIZES(op->attr, begin).at[om_rank(op) - 1], 0) ? 1 : 16;
    return om_op_defs[op->kind].half & OM_HALF_HEAVY ? 2 : 1;
}

/* Scaling up and down again changes only what overflows. */
static om_value overflow_early(om_pass *p, om_value op, om_value *in)
{
    double gain = om_neural_engine_gain(op);
    om_value result = om_rebuild(p->g, op, in);
    return gain == 1 ? result : om_binary_scalar(p->g, OM_MUL, om_binary_scalar(p->g, OM_MUL, result, gain), 1 / gain);
}

void om_imitate_neural_engine(om_graph *g)
{
    om_translate(g, overflow_early, NULL);
}
