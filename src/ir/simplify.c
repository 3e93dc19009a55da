/* What the builder simplifies among the ops that move data. Every rule is exact, and looks only at an op's operands;
 * rewrites that depend on who else uses a value belong to passes/. */
#include "ir/internal.h"

/* A known tile of one element: only its shape matters. */
static bool is_fill(om_value x)
{
    return x->kind == OM_TILE && x->known && om_count(x->in[0]) == 1;
}

static om_value refill(om_graph *g, om_value fill, const om_op *op)
{
    return om_broadcast(g, om_reshape(g, fill->in[0], (om_ints){0}), om_shape(op));
}

static bool is_compressed(om_value x)
{
    return x->kind == OM_DEQUANTIZE && x->known;
}

/* How many neighbouring elements of axes [begin, end) of `data` share an entry of `parameter`.
 * 0 if those that share one are not neighbours. */
static int64_t run_length(om_value data, om_value parameter, int begin, int end)
{
    int64_t run = 1;
    bool varies = false;
    for (int i = end - 1; i >= begin; i--) {
        int64_t block = om_dim(data, i) / om_dim(parameter, i);
        if (varies && block > 1)
            return 0;
        run *= block;
        varies |= om_dim(parameter, i) > 1;
    }
    return run;
}

/* The scale or offset that serves `data` once that has `shape`, or NULL if there is none. The two shapes are cut into
 * the shortest stretches of axes that hold the same elements. */
static om_value reshape_parameter(om_graph *g, om_value data, om_value parameter, om_ints shape)
{
    om_ints out = om_ints_fill(shape.count, 1);
    for (int from = 0, to = 0; from < om_rank(data) && to < shape.count;) {
        int from_begin = from;
        int to_begin = to;
        int64_t have = om_dim(data, from++);
        int64_t want = shape.at[to++];
        while (have != want) {
            if (have < want)
                have *= om_dim(data, from++);
            else
                want *= shape.at[to++];
        }
        int64_t run = run_length(data, parameter, from_begin, from);
        for (int i = to - 1; i >= to_begin; i--) {
            int64_t block = OM_MIN(run, shape.at[i]);
            if (!run || shape.at[i] % block || run % block)
                return NULL;
            out.at[i] = shape.at[i] / block;
            run /= block;
        }
    }
    return om_reshape(g, parameter, out);
}

om_value om_simplify_reshape(om_graph *g, const om_op *op)
{
    om_value x = op->in[0];
    if (om_same_shape(&x->type, &op->type))
        return x;
    if (x->kind == OM_CONST)
        return om_reshape_const(g, x, &op->type);
    if (x->kind == OM_RESHAPE)
        return om_rebuild(g, op, x->in);
    if (is_fill(x))
        return refill(g, x, op);
    if (x->kind == OM_LUT_TO_DENSE)
        return om_move_palette(g, op);
    if (!is_compressed(x))
        return NULL;
    om_value scale = reshape_parameter(g, x, x->in[1], op->attr->shape);
    om_value offset = reshape_parameter(g, x, x->in[2], op->attr->shape);
    return scale && offset ? om_rebuild(g, x, (om_value[]){om_rebuild(g, op, x->in), scale, offset}) : NULL;
}

om_value om_simplify_transpose(om_graph *g, const om_op *op)
{
    om_value x = op->in[0];
    om_ints perm = op->attr->perm;
    bool reorders = false;
    for (int64_t i = 0, last = -1; i < perm.count; i++) {
        if (op->type.dim[i] > 1) {
            reorders |= perm.at[i] < last;
            last = perm.at[i];
        }
    }
    if (!reorders || is_fill(x))
        return om_reshape(g, x, om_shape(op));
    if (x->kind == OM_TRANSPOSE) {
        for (int i = 0; i < perm.count; i++)
            perm.at[i] = x->attr->perm.at[perm.at[i]];
        return om_transpose(g, x->in[0], perm);
    }
    if (x->kind == OM_LUT_TO_DENSE)
        return om_move_palette(g, op);
    if (!is_compressed(x))
        return NULL;
    om_value turned[3];
    for (int i = 0; i < OM_COUNT(turned); i++)
        turned[i] = om_transpose(g, x->in[i], perm);
    return om_rebuild(g, x, turned);
}

static bool takes_whole_axis(const om_op *slice, int axis)
{
    return slice->attr->size.at[axis] == om_dim(slice->in[0], axis) && slice->attr->strides.at[axis] == 1;
}

/* The same part of a scale or offset, or NULL if the slice cuts across its blocks. */
static om_value slice_parameter(om_graph *g, const om_op *slice, om_value parameter)
{
    om_attrs a = *slice->attr;
    for (int i = 0; i < om_rank(parameter); i++) {
        if (om_dim(parameter, i) == om_dim(slice->in[0], i))
            continue;
        if (om_dim(parameter, i) > 1 && !takes_whole_axis(slice, i))
            return NULL;
        a.begin.at[i] = 0;
        a.size.at[i] = om_dim(parameter, i);
        a.strides.at[i] = 1;
    }
    return om_build(g, OM_SLICE, &parameter, 1, &a);
}

/* A slice that lies within one operand of a concat reads that operand. */
static om_value slice_concat(om_graph *g, const om_op *op)
{
    om_value x = op->in[0];
    om_attrs a = *op->attr;
    int axis = x->attr->axis;
    int part = 0;
    while (a.begin.at[axis] >= om_dim(x->in[part], axis))
        a.begin.at[axis] -= om_dim(x->in[part++], axis);
    int64_t last = a.begin.at[axis] + (a.size.at[axis] - 1) * a.strides.at[axis];
    /* Going on into a nested concat could recurse as deep as the model is long. */
    if (last < 0 || last >= om_dim(x->in[part], axis) || x->in[part]->kind == OM_CONCAT ||
        x->in[part]->kind == OM_SLICE)
        return NULL;
    return om_build(g, OM_SLICE, &x->in[part], 1, &a);
}

om_value om_simplify_slice(om_graph *g, const om_op *op)
{
    om_value x = op->in[0];
    om_attrs a = *op->attr;
    bool whole = true;
    for (int i = 0; i < om_rank(x); i++) {
        whole &= takes_whole_axis(op, i);
        a.strides.at[i] = a.size.at[i] == 1 ? 1 : a.strides.at[i];
    }
    if (whole)
        return x;
    if (!om_ints_equal(a.strides, op->attr->strides))
        return om_build(g, OM_SLICE, &x, 1, &a);
    if (x->kind == OM_SLICE) {
        for (int i = 0; i < om_rank(x); i++) {
            a.begin.at[i] = x->attr->begin.at[i] + a.begin.at[i] * x->attr->strides.at[i];
            a.strides.at[i] *= x->attr->strides.at[i];
        }
        return om_build(g, OM_SLICE, x->in, 1, &a);
    }
    if (x->kind == OM_CONCAT)
        return slice_concat(g, op);
    if (is_fill(x))
        return refill(g, x, op);
    if (!is_compressed(x))
        return NULL;
    om_value scale = slice_parameter(g, op, x->in[1]);
    om_value offset = slice_parameter(g, op, x->in[2]);
    return scale && offset ? om_rebuild(g, x, (om_value[]){om_rebuild(g, op, x->in), scale, offset}) : NULL;
}

om_value om_simplify_concat(om_graph *g, const om_op *op)
{
    int count = 0;
    for (int i = 0; i < op->n_in; i++)
        count += om_count(op->in[i]) > 0;
    if (count == op->n_in)
        return count == 1 ? op->in[0] : NULL;
    om_value *kept = OM_GRAPH_NEW(g, om_value, count);
    for (int i = 0, k = 0; kept && i < op->n_in; i++)
        if (om_count(op->in[i]) > 0)
            kept[k++] = op->in[i];
    return om_build(g, OM_CONCAT, kept, count, op->attr);
}

om_value om_simplify_tile(om_graph *g, const om_op *op)
{
    om_value x = op->in[0];
    if (om_count(op) == om_count(x))
        return x;
    if (x->kind != OM_TILE)
        return NULL;
    om_ints reps = op->attr->reps;
    for (int i = 0; i < reps.count; i++)
        reps.at[i] *= x->attr->reps.at[i];
    return om_tile(g, x->in[0], reps);
}

om_value om_simplify_pad(om_graph *g, const om_op *op)
{
    if (om_count(op->in[0]) == 0)
        return om_fill(g, op->type.dtype, om_shape(op), op->attr->alpha);
    return om_count(op) == om_count(op->in[0]) ? op->in[0] : NULL;
}

/* Known indices that are evenly spaced, a scalar among them, make a slice. */
om_value om_simplify_gather(om_graph *g, const om_op *op)
{
    om_value x = op->in[0];
    int64_t size = om_dim(x, op->attr->axis);
    const int64_t *index = op->in[1]->known && om_count(op->in[1]) <= size ? om_force_ints(g, op->in[1]) : NULL;
    if (!index)
        return NULL;
    int64_t count = om_count(op->in[1]);
    for (int64_t i = 0; i < count; i++)
        if (index[i] < -size || index[i] >= size)
            return NULL;
    int64_t first = (index[0] + size) % size;
    int64_t step = count > 1 ? (index[1] + size) % size - first : 1;
    for (int64_t i = 1; i < count; i++)
        if (!step || (index[i] + size) % size != first + i * step)
            return NULL;
    return om_reshape(g, om_slice_axis(g, x, op->attr->axis, first, count, step), om_shape(op));
}

om_value om_simplify_scatter(om_graph *g, const om_op *op)
{
    (void)g;
    return om_count(op->in[1]) ? NULL : op->in[0];
}

/* A reduction of single elements, or an upsampling by 1. */
om_value om_simplify_same_count(om_graph *g, const om_op *op)
{
    return om_count(op) == om_count(op->in[0]) ? om_reshape(g, op->in[0], om_shape(op)) : NULL;
}

/* The padding of an empty image still has results. */
om_value om_simplify_conv(om_graph *g, const om_op *op)
{
    if (om_count(op->in[0]))
        return NULL;
    om_value bias = op->n_in > 2 ? om_per_channel(g, op->in[2], om_rank(op)) : om_scalar(g, op->type.dtype, 0);
    return om_broadcast(g, bias, om_shape(op));
}

om_value om_simplify_attention(om_graph *g, const om_op *op)
{
    return om_count(op->in[2]) ? NULL : om_fill(g, op->type.dtype, om_shape(op), 0);
}
