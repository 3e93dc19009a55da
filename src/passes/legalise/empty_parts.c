/* Core ML has no empty tensors, but a roll, a shift or a padding to a multiple joins parts of which one is empty at
 * some sizes. Such a join becomes a gather from what the parts were cut from or filled with. */
#include "passes/legalise/legalise.h"

/* Position i of a part is position first + step * i of its source. */
typedef struct {
    om_value source;
    om_size first;
    int64_t step;
} part;

static part part_of(om_graph *g, om_value x, int axis)
{
    if (om_surely_le(1, om_size_of(x, axis)))
        return (part){x, .step = 1};
    om_sizes shape = om_sizes_of(x);
    if (om_is(x, OM_TILE) && om_is_unit(x->in[0], axis)) {
        om_sizes reps = OM_ATTR_SIZES(x->attr, reps);
        reps.at[axis] = om_fixed(1);
        return (part){om_tile(g, x->in[0], reps), .step = 0};
    }
    if (!om_is(x, OM_SLICE))
        return (part){x, .step = 1};
    om_sizes begin = OM_ATTR_SIZES(x->attr, begin);
    om_ints strides = x->attr->strides;
    part cut = {NULL, begin.at[axis], strides.at[axis]};
    begin.at[axis] = om_fixed(0);
    strides.at[axis] = 1;
    shape.at[axis] = om_size_of(x->in[0], axis);
    cut.source = om_slice(g, x->in[0], begin, shape, strides);
    return cut;
}

static bool needs_source(om_graph *g, om_value x, int axis)
{
    return part_of(g, x, axis).source != x;
}

static om_value gathered(om_graph *g, om_value join)
{
    int axis = join->attr->axis, n_sources = 0;
    om_value *sources = OM_GRAPH_NEW(g, om_value, join->n_in);
    om_value positions = om_iota(g, OM_I32, om_size_of(join, axis)), indices = NULL;
    om_size begin = om_fixed(0);
    for (int i = 0; sources && i < join->n_in; i++) {
        part p = part_of(g, join->in[i], axis);
        int k = 0;
        for (; k < n_sources && sources[k] != p.source; k++)
            p.first = om_size_add(p.first, om_size_of(sources[k], axis));
        sources[k] = p.source;
        n_sources += k == n_sources;
        om_value own = om_binary_size(g, OM_ADD, om_binary_scalar(g, OM_MUL, positions, (double)p.step),
                                      om_size_sub(p.first, om_size_mul(begin, p.step)));
        indices = indices ? om_select(g, om_binary_size(g, OM_LESS, positions, begin), indices, own) : own;
        begin = om_size_add(begin, om_size_of(join->in[i], axis));
    }
    return indices ? om_gather(g, om_concat(g, sources, n_sources, axis), indices, axis) : NULL;
}

static om_value without_empty_parts(om_graph *g, om_value join)
{
    for (int i = 0; om_is(join, OM_CONCAT) && i < join->n_in; i++)
        if (needs_source(g, join->in[i], join->attr->axis))
            return gathered(g, join);
    return join;
}

static om_value pad_by_joining(om_graph *g, om_value op)
{
    om_value x = op->in[0];
    om_sizes pad = OM_ATTR_SIZES(op->attr, pad);
    for (int axis = 0; axis < om_rank(x); axis++) {
        if (!needs_source(g, x, axis))
            continue;
        om_value parts[] = {NULL, x, NULL};
        om_sizes shape = om_sizes_of(x);
        for (int side = 0; side < 2; side++) {
            shape.at[axis] = pad.at[2 * axis + side];
            pad.at[2 * axis + side] = om_fixed(0);
            parts[side ? 2 : 0] = om_fill(g, om_dtype_of(x), shape, op->attr->alpha);
        }
        x = without_empty_parts(g, om_concat(g, parts, OM_COUNT(parts), axis));
    }
    return x == op->in[0] ? op : om_pad(g, x, pad, OM_PAD_CONSTANT, op->attr->alpha);
}

om_value om_legalise_empty_parts(om_pass *p, om_value op)
{
    bool pads = om_is(op, OM_PAD) && op->attr->mode == OM_PAD_CONSTANT;
    om_value result = pads ? pad_by_joining(p->g, op) : without_empty_parts(p->g, op);
    return result == op ? NULL : result;
}
