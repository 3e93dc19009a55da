/* attention(query, repeat(key), repeat(value), mask)  ->  attention(regrouped query, key, value, regrouped mask)
 * Exporters copy each head of a key and value for every head of the query that shares it. Instead, those heads of the
 * query become further positions of one head. */
#include "passes/optimise/optimise.h"

/* How many times each head of x is repeated, or 0 if x is no such repetition. */
static int64_t repeats_of(om_value x)
{
    if (!om_is(x, OM_RESHAPE) || !om_is(x->in[0], OM_TILE) || om_rank(x) < 3 || om_rank(x->in[0]) < 3)
        return 0;
    om_value tiled = x->in[0], once = tiled->in[0];
    for (int axis = -om_rank(tiled); axis < 0; axis++) {
        bool kept = om_same(om_size_of(tiled, axis), om_size_of(once, axis));
        if (axis == -3 ? !om_is_unit(once, axis)
                       : !kept || (axis > -3 && !om_same(om_size_of(x, axis), om_size_of(once, axis))))
            return 0;
    }
    if (om_varies(om_size_of(x, -3)) || om_varies(om_size_of(tiled, -3)))
        return 0;
    int64_t repeats = om_dim(tiled, -3);
    return repeats && om_dim(x, -3) % repeats == 0 ? repeats : 0;
}

static om_value with_heads(om_graph *g, om_value x, om_sizes shape, int64_t heads, om_size positions)
{
    shape.at[shape.count - 3] = om_fixed(heads);
    shape.at[shape.count - 2] = positions;
    return om_reshape(g, x, shape);
}

static om_value regrouped_mask(om_graph *g, om_value mask, om_value query, int64_t group)
{
    om_size queries = om_size_of(query, -2);
    if (om_is_unit(mask, -3) && om_is_unit(mask, -2))
        return mask;
    if (om_is_unit(mask, -3)) {
        om_ints reps = om_ints_fill(om_rank(mask), 1);
        reps.at[reps.count - 2] = group;
        return om_tile(g, mask, reps);
    }
    om_sizes shape = om_sizes_of(mask);
    shape.at[shape.count - 2] = queries;
    return with_heads(g, om_broadcast(g, mask, shape), shape, om_dim(query, -3) / group, om_size_mul(group, queries));
}

om_value om_group_heads(om_pass *p, om_value op)
{
    om_graph *g = p->g;
    int64_t group = op->kind == OM_ATTENTION ? repeats_of(op->in[1]) : 0;
    if (group < 2 || repeats_of(op->in[2]) != group)
        return NULL;
    om_value query = op->in[0], in[3];
    int64_t heads = om_dim(op->in[1], -3) / group;
    in[0] = with_heads(g, query, om_sizes_of(query), heads, om_size_mul(group, om_size_of(query, -2)));
    for (int i = 1; i < 3; i++)
        in[i] = with_heads(g, op->in[i]->in[0]->in[0], om_sizes_of(op->in[i]), heads, om_size_of(op->in[i], -2));
    om_value mask = op->n_in > 3 ? regrouped_mask(g, op->in[3], query, group) : NULL;
    return om_reshape(g, om_attention(g, in[0], in[1], in[2], mask), om_sizes_of(op));
}
