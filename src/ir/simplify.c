/* What the builder simplifies among the ops that move data. Every rule is exact, and looks only at an op's operands;
 * rewrites that depend on who else uses a value belong to passes/. */
#include "ir/internal.h"

/* A tile of one constant: only its shape matters. */
static bool is_fill(om_value x)
{
    return x->kind == OM_TILE && x->in[0]->known && om_is_single(x->in[0]);
}

static om_value refill(om_graph *g, om_value fill, const om_op *op)
{
    return om_broadcast(g, om_reshape(g, fill->in[0], (om_ints){0}), om_sizes_of(op));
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
    if (om_same_sizes(x, op))
        return x;
    if (x->kind == OM_CONST && op->known)
        return om_reshape_const(g, x, &op->type);
    if (x->kind == OM_RESHAPE)
        return om_rebuild(g, op, x->in);
    if (is_fill(x))
        return refill(g, x, op);
    if (x->kind == OM_LUT_TO_DENSE && op->known)
        return om_move_palette(g, op);
    if (!is_compressed(x) || !op->known)
        return NULL;
    om_value scale = reshape_parameter(g, x, x->in[1], om_shape(op));
    om_value offset = reshape_parameter(g, x, x->in[2], om_shape(op));
    return scale && offset ? om_rebuild(g, x, (om_value[]){om_rebuild(g, op, x->in), scale, offset}) : NULL;
}

om_value om_simplify_transpose(om_graph *g, const om_op *op)
{
    om_value x = op->in[0];
    om_ints perm = op->attr->perm;
    bool reorders = false;
    for (int64_t i = 0, last = -1; i < perm.count; i++) {
        if (!om_is_unit(op, (int)i)) {
            reorders |= perm.at[i] < last;
            last = perm.at[i];
        }
    }
    if (!reorders || is_fill(x))
        return om_reshape(g, x, om_sizes_of(op));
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
    return om_same(om_size_of(slice, axis), om_size_of(slice->in[0], axis)) && slice->attr->strides.at[axis] == 1;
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
    int axis = x->attr->axis;
    om_sizes begin = OM_ATTR_SIZES(op->attr, begin);
    om_size *first = &begin.at[axis];
    int part = 0;
    while (part < x->n_in - 1 && om_surely_le(om_size_of(x->in[part], axis), *first))
        *first = om_size_sub(*first, om_size_of(x->in[part++], axis));
    om_size last = om_size_add(*first, om_size_mul(om_size_sub(om_size_of(op, axis), 1), op->attr->strides.at[axis]));
    om_size end = om_size_sub(om_size_of(x->in[part], axis), 1);
    /* Going on into a nested concat could recurse as deep as the model is long. */
    if (!om_surely_le(0, last) || !om_surely_le(last, end) || !om_surely_le(*first, end) ||
        x->in[part]->kind == OM_CONCAT || x->in[part]->kind == OM_SLICE)
        return NULL;
    return om_slice(g, x->in[part], begin, om_sizes_of(op), op->attr->strides);
}

om_value om_simplify_slice(om_graph *g, const om_op *op)
{
    om_value x = op->in[0];
    om_attrs a = *op->attr;
    bool whole = true;
    for (int i = 0; i < om_rank(x); i++) {
        whole &= takes_whole_axis(op, i);
        a.strides.at[i] = om_is_unit(op, i) ? 1 : a.strides.at[i];
    }
    if (whole)
        return x;
    if (!om_ints_equal(a.strides, op->attr->strides))
        return om_build(g, OM_SLICE, &x, 1, &a);
    if (x->kind == OM_SLICE) {
        om_sizes begin = OM_ATTR_SIZES(x->attr, begin);
        om_sizes within = OM_ATTR_SIZES(&a, begin);
        for (int i = 0; i < om_rank(x); i++) {
            begin.at[i] = om_size_add(begin.at[i], om_size_mul(within.at[i], x->attr->strides.at[i]));
            a.strides.at[i] *= x->attr->strides.at[i];
        }
        return om_slice(g, x->in[0], begin, om_sizes_of(op), a.strides);
    }
    if (x->kind == OM_CONCAT)
        return slice_concat(g, op);
    if (is_fill(x))
        return refill(g, x, op);
    if (!is_compressed(x) || !op->known)
        return NULL;
    om_value scale = slice_parameter(g, op, x->in[1]);
    om_value offset = slice_parameter(g, op, x->in[2]);
    return scale && offset ? om_rebuild(g, x, (om_value[]){om_rebuild(g, op, x->in), scale, offset}) : NULL;
}

om_value om_simplify_concat(om_graph *g, const om_op *op)
{
    int count = 0;
    for (int i = 0; i < op->n_in; i++)
        count += !om_is_empty(op->in[i]);
    if (count == op->n_in)
        return count == 1 ? op->in[0] : NULL;
    om_value *kept = OM_GRAPH_NEW(g, om_value, count);
    for (int i = 0, k = 0; kept && i < op->n_in; i++)
        if (!om_is_empty(op->in[i]))
            kept[k++] = op->in[i];
    return om_build(g, OM_CONCAT, kept, count, op->attr);
}

om_value om_simplify_tile(om_graph *g, const om_op *op)
{
    om_value x = op->in[0];
    if (om_same_sizes(op, x))
        return x;
    if (x->kind != OM_TILE)
        return NULL;
    om_sizes reps = OM_ATTR_SIZES(op->attr, reps);
    om_sizes inner = OM_ATTR_SIZES(x->attr, reps);
    for (int i = 0; i < reps.count; i++)
        reps.at[i] = om_size_mul(reps.at[i], inner.at[i]);
    return om_tile(g, x->in[0], reps);
}

om_value om_simplify_pad(om_graph *g, const om_op *op)
{
    if (om_is_empty(op->in[0]))
        return om_fill(g, op->type.dtype, om_sizes_of(op), op->attr->alpha);
    return om_same_sizes(op, op->in[0]) ? op->in[0] : NULL;
}

/* The position of a known index that is in range. */
static om_size position(int64_t index, om_size size)
{
    return index < 0 ? om_size_add(size, index) : om_fixed(index);
}

/* Known indices that are evenly spaced, a scalar among them, make a slice. */
static om_value gather_by_constants(om_graph *g, const om_op *op)
{
    om_value x = op->in[0];
    om_size size = om_size_of(x, op->attr->axis);
    int64_t count = om_count(op->in[1]);
    int64_t most = om_size_high(size);
    const int64_t *index = count <= most ? om_force_ints(g, op->in[1]) : NULL;
    if (!index)
        return NULL;
    for (int64_t i = 0; i < count; i++)
        if (index[i] < -most || index[i] >= most)
            return NULL;
    om_size first = position(index[0], size);
    om_size step = count > 1 ? om_size_sub(position(index[1], size), first) : om_fixed(1);
    for (int64_t i = 1; i < count; i++)
        if (om_varies(step) || om_same(step, 0) ||
            !om_same(position(index[i], size), om_size_add(first, i * om_pin(step))))
            return NULL;
    return om_reshape(g, om_slice_axis(g, x, op->attr->axis, first, count, om_pin(step)), om_sizes_of(op));
}

/* So do positions that count up to a size, as those of a position table do. */
static om_value gather_by_ramp(om_graph *g, const om_op *op, om_ramp ramp)
{
    int axis = op->attr->axis;
    om_value indices = op->in[1];
    om_size count = ramp.axis < 0 ? om_fixed(1) : om_size_of(indices, ramp.axis);
    if (!om_surely_le(0, ramp.first) || ramp.step < 0 || om_size_low(om_total(indices)) < OM_MIN(om_size_low(count), 1))
        return NULL;
    om_sizes shape = om_sizes_of(op);
    for (int i = 0; i < om_rank(indices); i++)
        shape.at[axis + i] = i == ramp.axis ? count : om_fixed(1);
    om_value part = om_slice_axis(g, op->in[0], axis, ramp.first, count, OM_MAX(ramp.step, 1));
    return om_broadcast(g, om_reshape(g, part, shape), om_sizes_of(op));
}

om_value om_simplify_gather(om_graph *g, const om_op *op)
{
    om_ramp ramp;
    if (op->in[1]->known)
        return gather_by_constants(g, op);
    om_value slice = om_is_ramp(g, op->in[1], &ramp) ? gather_by_ramp(g, op, ramp) : NULL;
    return slice || !op->in[1]->from_sizes ? slice : om_gather_by_lattice(g, op);
}

om_value om_simplify_scatter(om_graph *g, const om_op *op)
{
    (void)g;
    return om_is_empty(op->in[1]) ? op->in[0] : NULL;
}

/* A reduction of single elements, or an upsampling by 1. */
om_value om_simplify_same_count(om_graph *g, const om_op *op)
{
    return om_same(om_total(op), om_total(op->in[0])) ? om_reshape(g, op->in[0], om_sizes_of(op)) : NULL;
}

/* A count of ones, as of a mask that hides nothing, is a size. */
om_value om_simplify_reduction(om_graph *g, const om_op *op)
{
    double element;
    if (op->kind != OM_REDUCE_SUM || !op->in[0]->expressions || !om_is_integer(op->type.dtype) ||
        !om_is_splat(g, op->in[0], &element) || element != 1)
        return om_simplify_same_count(g, op);
    om_size count = om_fixed(1);
    for (int i = 0; i < op->attr->axes.count; i++)
        count = om_size_mul(count, om_size_of(op->in[0], (int)op->attr->axes.at[i]));
    return om_broadcast(g, om_size_value(g, op->type.dtype, count), om_sizes_of(op));
}

/* The padding of an empty image still has results. */
om_value om_simplify_conv(om_graph *g, const om_op *op)
{
    if (!om_is_empty(op->in[0]))
        return NULL;
    om_value bias = op->n_in > 2 ? om_per_channel(g, op->in[2], om_rank(op)) : om_scalar(g, op->type.dtype, 0);
    return om_broadcast(g, bias, om_sizes_of(op));
}

om_value om_simplify_attention(om_graph *g, const om_op *op)
{
    return om_is_empty(op->in[2]) ? om_fill(g, op->type.dtype, om_sizes_of(op), 0) : NULL;
}
