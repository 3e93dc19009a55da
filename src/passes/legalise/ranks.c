/* Core ML's tensors have one to five axes. A value outside that range is carried in any shape that holds its elements
 * in order, and each op views its operands in a shape that suits it; the builder merges the reshapes. */
#include "passes/legalise/legalise.h"

#include "passes/view.h"

om_sizes om_legal_shape(om_sizes shape)
{
    int merged = OM_MAX(shape.count - OM_COREML_MAX_RANK + 1, 1);
    return om_sizes_join(OM_SIZES(om_sizes_product(om_sizes_part(shape, 0, merged))),
                         om_sizes_part(shape, merged, shape.count));
}

static bool fits(om_value value)
{
    return om_rank(value) >= 1 && om_rank(value) <= OM_COREML_MAX_RANK;
}

/* x, which has the elements of `shape`, as [before, axes [begin, end), after]. */
static om_value view_3d(om_graph *g, om_value x, om_sizes shape, int begin, int end)
{
    return om_fold_to_3d(g, om_reshape(g, x, shape), begin, end);
}

/* Tiles x, which has the elements of `shape`, an axis at a time. */
static om_value tile_by_axis(om_graph *g, om_value x, om_sizes shape, om_sizes reps)
{
    for (int i = 0; i < shape.count; i++) {
        x = om_tile(g, view_3d(g, x, shape, i, i + 1), OM_SIZES(1, reps.at[i], 1));
        shape.at[i] = om_size_mul(shape.at[i], reps.at[i]);
    }
    return x;
}

static om_value broadcast_by_axis(om_graph *g, om_value x, om_sizes shape, om_sizes full)
{
    shape = om_sizes_join(om_sizes_fill(full.count - shape.count, 1), shape);
    for (int i = 0; i < full.count; i++)
        full.at[i] = om_same(shape.at[i], 1) ? full.at[i] : om_fixed(1);
    return tile_by_axis(g, x, shape, full);
}

/* Neighbouring axes merge where each operand is broadcast along both or along neither. */
static om_value fit_elementwise(om_graph *g, om_value op, const om_value *in)
{
    om_sizes shapes[OM_MAX_OPERANDS] = {{0}};
    unsigned previous = 0;
    for (int axis = -om_rank(op); axis < 0; axis++) {
        unsigned present = 0;
        for (int i = 0; i < op->n_in; i++)
            present |= (unsigned)!om_is_unit(op->in[i], axis) << i;
        for (int i = 0; present && i < op->n_in; i++) {
            if (present != previous)
                om_sizes_push(&shapes[i], 1);
            om_size *last = &shapes[i].at[shapes[i].count - 1];
            *last = om_size_mul(*last, om_size_of(op->in[i], axis));
        }
        previous = present ? present : previous;
    }
    om_value operands[OM_MAX_OPERANDS];
    for (int i = 0; i < op->n_in; i++) {
        if (shapes[i].count && shapes[i].count <= OM_COREML_MAX_RANK)
            operands[i] = om_reshape(g, in[i], shapes[i]);
        else
            operands[i] =
                om_reshape(g, broadcast_by_axis(g, in[i], om_sizes_of(op->in[i]), om_sizes_of(op)), OM_SIZES(-1));
    }
    return om_rebuild(g, op, operands);
}

static om_value fit_transpose(om_graph *g, om_value op, om_value x)
{
    om_sizes shape;
    om_ints perm;
    om_merge_transposed_axes(op, &shape, &perm);
    if (perm.count <= OM_COREML_MAX_RANK)
        return om_transpose(g, om_reshape(g, x, shape), perm);
    /* Each axis in turn moves to the end of those that are in place. `shape` keeps the others, with 1 for the moved. */
    om_size placed = om_fixed(1);
    for (int i = 0; i < perm.count; i++) {
        int axis = (int)perm.at[i];
        om_sizes view = OM_SIZES(placed, om_sizes_product(om_sizes_part(shape, 0, axis)), shape.at[axis], -1);
        x = om_swap_axes(g, om_reshape(g, x, view), 1, 2);
        placed = om_size_mul(placed, shape.at[axis]);
        shape.at[axis] = om_fixed(1);
    }
    return x;
}

static om_value fit_slice_or_pad(om_graph *g, om_value op, om_value x)
{
    const om_attrs *a = op->attr;
    om_sizes shape = om_sizes_of(op->in[0]);
    om_sizes begin = OM_ATTR_SIZES(a, begin);
    om_sizes pad = OM_ATTR_SIZES(a, pad);
    for (int i = 0; i < shape.count; i++) {
        x = view_3d(g, x, shape, i, i + 1);
        if (op->kind == OM_SLICE)
            x = om_slice_axis(g, x, 1, begin.at[i], om_size_of(op, i), a->strides.at[i]);
        else
            x = om_pad(g, x, OM_SIZES(0, 0, pad.at[2 * i], pad.at[2 * i + 1], 0, 0), (om_pad_mode)a->mode, a->alpha);
        shape.at[i] = om_size_of(op, i);
    }
    return x;
}

static om_value fit_reduction(om_graph *g, om_value op, om_value x)
{
    const om_ints *axes = &op->attr->axes;
    om_sizes shape = om_sizes_of(op->in[0]);
    if (fits(op->in[0]))
        return om_reduce(g, op->kind, x, *axes, true);
    for (int i = 0; i < axes->count;) {
        int begin = (int)axes->at[i];
        int end = begin;
        for (; i < axes->count && axes->at[i] == end; i++)
            end++;
        x = om_reduce(g, op->kind, view_3d(g, x, shape, begin, end), OM_INTS(1), true);
        for (int axis = begin; axis < end; axis++)
            shape.at[axis] = om_fixed(1);
    }
    return x;
}

/* An op that works along one axis. The indices of a plain gather or scatter become a vector. */
static om_value fit_axis_op(om_graph *g, om_value op, const om_value *in)
{
    om_attrs attr = *op->attr;
    om_value *operands = OM_GRAPH_NEW(g, om_value, op->n_in);
    bool vector_indices = op->kind == OM_GATHER || op->kind == OM_SCATTER;
    /* A gather from five axes fails in some forms, even when its result has no more. */
    bool keep_axes = op->kind == OM_GATHER && om_rank(op->in[0]) < OM_COREML_MAX_RANK;
    for (int i = 0; operands && i < op->n_in; i++) {
        if (vector_indices && i == 1)
            operands[i] = om_reshape(g, in[i], OM_SIZES(-1));
        else
            operands[i] = keep_axes ? in[i] : view_3d(g, in[i], om_sizes_of(op->in[i]), attr.axis, attr.axis + 1);
    }
    attr.axis = keep_axes ? attr.axis : 1;
    return om_build(g, op->kind, operands, op->n_in, &attr);
}

/* The batch axes become one. An operand that has a single matrix keeps it. */
static om_value fit_matmul(om_graph *g, om_value op, const om_value *in)
{
    om_value operands[2];
    for (int i = 0; i < 2; i++) {
        om_sizes matrix = OM_SIZES(om_size_of(op->in[i], -2), om_size_of(op->in[i], -1));
        om_sizes full = om_sizes_join(om_sizes_part(om_sizes_of(op), 0, om_rank(op) - 2), matrix);
        bool single = om_same(om_total(in[i]), om_sizes_product(matrix));
        operands[i] = single ? in[i] : broadcast_by_axis(g, in[i], om_sizes_of(op->in[i]), full);
        operands[i] = om_reshape(g, operands[i], om_sizes_join(OM_SIZES(-1), matrix));
    }
    return om_rebuild(g, op, operands);
}

/* A norm or linear layer, whose other operands are constants. */
static om_value fit_layer(om_graph *g, om_value op, const om_value *in)
{
    om_attrs attr = *op->attr;
    om_sizes shape = om_sizes_of(op->in[0]);
    int first_kept = op->kind == OM_LINEAR ? shape.count - 1 : attr.axis;
    om_sizes view = op->kind == OM_INSTANCE_NORM ? OM_SIZES(shape.at[0], shape.at[1], -1)
                                                 : OM_SIZES(om_sizes_product(om_sizes_part(shape, 0, first_kept)), -1);
    om_value operands[OM_MAX_OPERANDS] = {om_reshape(g, in[0], view)};
    for (int i = 1; i < op->n_in; i++) {
        operands[i] = op->kind == OM_LAYER_NORM ? om_reshape(g, in[i], OM_SIZES(-1)) : in[i];
    }
    attr.axis = 1;
    return om_build(g, op->kind, operands, op->n_in, &attr);
}

static bool is_legal(om_value op)
{
    for (int i = 0; i < op->n_in; i++) {
        bool scalar_constant = op->in[i]->known && om_rank(op->in[i]) == 0 && om_is_elementwise(op);
        if (!fits(op->in[i]) && !scalar_constant)
            return false;
    }
    switch (op->kind) {
    case OM_LINEAR:
        return om_rank(op) <= 3;
    case OM_INSTANCE_NORM:
        return om_rank(op) <= 4;
    case OM_GATHER:
        return fits(op) && (om_rank(op->in[0]) < OM_COREML_MAX_RANK || om_surely_le(2, om_total(op->in[1])));
    default:
        return fits(op);
    }
}

static om_value fit_source(om_graph *g, om_value op)
{
    om_attrs attr = *op->attr;
    OM_SET_SIZES(g, &attr, shape, om_legal_shape(om_sizes_of(op)));
    return om_build(g, op->kind, NULL, 0, &attr);
}

static om_value fit_op(om_graph *g, om_value op, const om_value *in)
{
    switch (om_access_of(op)) {
    case OM_ACCESS_NONE:
        return fit_source(g, op);
    case OM_ACCESS_ELEMENTWISE:
        return fit_elementwise(g, op, in);
    case OM_ACCESS_RESHAPE:
        return in[0];
    case OM_ACCESS_TRANSPOSE:
        return fit_transpose(g, op, in[0]);
    case OM_ACCESS_TILE:
        return tile_by_axis(g, in[0], om_sizes_of(op->in[0]), OM_ATTR_SIZES(op->attr, reps));
    case OM_ACCESS_EACH_AXIS:
        return fit_slice_or_pad(g, op, in[0]);
    case OM_ACCESS_REDUCTION:
        return fit_reduction(g, op, in[0]);
    case OM_ACCESS_ONE_AXIS:
        return fit_axis_op(g, op, in);
    case OM_ACCESS_ROWS:
        return fit_layer(g, op, in);
    case OM_ACCESS_MATMUL:
        return fit_matmul(g, op, in);
    case OM_ACCESS_WINDOW: /* an image always fits */
    case OM_ACCESS_OTHER:  /* earlier steps have left only those that fit */
        break;
    }
    return om_fail(g, OM_INTERNAL, "%s was left with a rank that Core ML refuses; please report this",
                   om_op_defs[op->kind].name);
}

static om_value fit(om_pass *p, om_value op, om_value *in)
{
    for (int i = 0; i < op->n_in; i++)
        if (om_is_empty(in[i]))
            return om_fail(p->g, OM_UNSUPPORTED, "an operand is empty, and Core ML has no empty tensors");
    if (is_legal(op))
        return om_rebuild(p->g, op, in);
    om_value result = fit_op(p->g, op, in);
    return fits(op) ? om_reshape(p->g, result, om_sizes_of(op)) : result;
}

void om_legalise_ranks(om_graph *g)
{
    om_translate(g, fit, NULL);
    for (int i = 0; i < g->outputs.count; i++) {
        om_port *port = &g->outputs.at[i];
        if (port->route == OM_ROUTE_PROGRAM)
            port->value = om_reshape(g, port->value, om_legal_shape(om_port_sizes(port)));
    }
}
