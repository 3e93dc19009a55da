/* Type rules of the elementwise, movement, indexing and reduction ops. */
#include "ir/internal.h"

#include <inttypes.h>

static om_sized_type like_first(const om_op *op, om_sizes shape)
{
    return (om_sized_type){om_dtype_of(op->in[0]), shape};
}

static bool expect_axis(om_graph *g, const om_op *op)
{
    if (op->attr->axis < 0 || op->attr->axis >= om_rank(op->in[0]))
        om_type_error(g, op, "axis %d is out of range", op->attr->axis);
    return !om_failed(g);
}

static bool expect_mode(om_graph *g, const om_op *op, int last)
{
    if (op->attr->mode < 0 || op->attr->mode > last)
        om_type_error(g, op, "there is no mode %d", op->attr->mode);
    return !om_failed(g);
}

static bool same_off_axis(om_value a, om_value b, int axis)
{
    bool same = om_rank(a) == om_rank(b);
    for (int i = 0; same && i < om_rank(a); i++)
        same = i == axis || om_require_eq(om_size_of(a, i), om_size_of(b, i));
    return same;
}

om_sized_type om_type_input(om_graph *g, const om_op *op)
{
    (void)g;
    return (om_sized_type){op->attr->dtype, OM_ATTR_SIZES(op->attr, shape)};
}

om_sized_type om_type_same(om_graph *g, const om_op *op)
{
    (void)g;
    return om_type_of(op->in[0]);
}

om_sized_type om_type_cast(om_graph *g, const om_op *op)
{
    (void)g;
    return (om_sized_type){op->attr->dtype, om_sizes_of(op->in[0])};
}

static om_sized_type broadcast_type(om_graph *g, const om_op *op, om_dtype dtype)
{
    om_sizes shape = om_sizes_of(op->in[0]);
    for (int i = 1; i < op->n_in; i++)
        if (!om_broadcast_sizes(shape, om_sizes_of(op->in[i]), &shape))
            return om_type_error(g, op, "the dimensions do not broadcast");
    return (om_sized_type){dtype, shape};
}

om_sized_type om_type_binary(om_graph *g, const om_op *op)
{
    return broadcast_type(g, op, om_dtype_of(op->in[0]));
}

om_sized_type om_type_comparison(om_graph *g, const om_op *op)
{
    return broadcast_type(g, op, OM_BOOL);
}

om_sized_type om_type_select(om_graph *g, const om_op *op)
{
    return broadcast_type(g, op, om_dtype_of(op->in[1]));
}

/* Sizes that both have are left out, so that the guard says only what differs. */
static bool require_same_count(om_sizes a, om_sizes b)
{
    for (int i = 0; i < a.count; i++)
        for (int k = 0; k < b.count && om_size_low(a.at[i]) > 0; k++)
            if (om_same(a.at[i], b.at[k]))
                a.at[i] = b.at[k] = om_fixed(1);
    return om_require_eq(om_sizes_product(a), om_sizes_product(b));
}

om_sized_type om_type_reshape(om_graph *g, const om_op *op)
{
    om_sizes shape = OM_ATTR_SIZES(op->attr, shape);
    if (om_expect_sizes(g, op, "the shape", shape, shape.count) && !require_same_count(shape, om_sizes_of(op->in[0])))
        return om_type_error(g, op, "%s has another number of elements", om_sizes_spell(shape).text);
    return like_first(op, shape);
}

om_sized_type om_type_transpose(om_graph *g, const om_op *op)
{
    om_sized_type out = om_type_of(op->in[0]);
    const om_ints *perm = &op->attr->perm;
    for (int i = 0; i < OM_MAX(out.shape.count, perm->count); i++) {
        int position = om_ints_find(*perm, i);
        if (position < 0 || perm->count != out.shape.count)
            return om_type_error(g, op, "%s is not a permutation of the axes", om_ints_spell(*perm).text);
        out.shape.at[position] = om_size_of(op->in[0], i);
    }
    return out;
}

/* Where a slice takes nothing, its bounds mean nothing. */
static bool require_unless_empty(om_size a, om_size b, om_size count)
{
    return om_surely_le(a, b) ||
           om_require_le(om_size_mul(a, om_size_min(count, 1)), om_size_mul(b, om_size_min(count, 1)));
}

om_sized_type om_type_slice(om_graph *g, const om_op *op)
{
    om_value x = op->in[0];
    om_sizes begin = OM_ATTR_SIZES(op->attr, begin);
    om_sizes size = OM_ATTR_SIZES(op->attr, size);
    const om_ints *strides = &op->attr->strides;
    if (!om_expect_sizes(g, op, "size", size, om_rank(x)) || om_same(om_sizes_product(size), 0))
        return like_first(op, size);
    if (!om_expect_ints(g, op, "strides", strides, om_rank(x), -OM_MAX_ELEMENTS) ||
        !om_expect_ints(g, op, "begin", &op->attr->begin, om_rank(x), -OM_MAX_ELEMENTS))
        return om_type_of(x);
    for (int i = 0; i < om_rank(x); i++) {
        om_size last = om_size_add(begin.at[i], om_size_mul(om_size_sub(size.at[i], 1), strides->at[i]));
        bool forward = strides->at[i] > 0;
        if (!strides->at[i] || !require_unless_empty(om_fixed(0), forward ? begin.at[i] : last, size.at[i]) ||
            !require_unless_empty(om_size_add(forward ? last : begin.at[i], 1), om_size_of(x, i), size.at[i]))
            return om_type_error(g, op, "elements %s to %s of axis %d are out of range",
                                 om_size_spell(begin.at[i]).text, om_size_spell(last).text, i);
    }
    return like_first(op, size);
}

om_sized_type om_type_concat(om_graph *g, const om_op *op)
{
    om_sized_type out = om_type_of(op->in[0]);
    int axis = op->attr->axis;
    for (int i = 1; expect_axis(g, op) && i < op->n_in; i++) {
        if (!same_off_axis(op->in[0], op->in[i], axis))
            return om_type_error(g, op, "the dimensions of operand %d differ off axis %d", i, axis);
        om_size joined = om_size_add(out.shape.at[axis], om_size_of(op->in[i], axis));
        for (int k = 0; k < out.shape.count; k++)
            out.shape.at[k] = k == axis ? joined : om_simpler(out.shape.at[k], om_size_of(op->in[i], k));
    }
    return out;
}

om_sized_type om_type_tile(om_graph *g, const om_op *op)
{
    om_sized_type out = om_type_of(op->in[0]);
    om_sizes reps = OM_ATTR_SIZES(op->attr, reps);
    if (om_expect_sizes(g, op, "reps", reps, out.shape.count))
        for (int i = 0; i < reps.count; i++)
            out.shape.at[i] = om_size_mul(out.shape.at[i], reps.at[i]);
    return out;
}

om_sized_type om_type_pad(om_graph *g, const om_op *op)
{
    om_sized_type out = om_type_of(op->in[0]);
    om_sizes pad = OM_ATTR_SIZES(op->attr, pad);
    int mode = op->attr->mode;
    if (!om_expect_sizes(g, op, "pad", pad, 2 * out.shape.count) || !expect_mode(g, op, OM_PAD_REPLICATE))
        return out;
    for (int i = 0; i < out.shape.count; i++) {
        om_size most = om_size_max(pad.at[2 * i], pad.at[2 * i + 1]);
        om_size needed = mode == OM_PAD_REFLECT ? om_size_add(most, 1) : om_fixed(1);
        if (mode != OM_PAD_CONSTANT && !require_unless_empty(needed, out.shape.at[i], most))
            return om_type_error(g, op, "axis %d is too short to pad in this mode", i);
        out.shape.at[i] = om_size_add(out.shape.at[i], om_size_add(pad.at[2 * i], pad.at[2 * i + 1]));
    }
    return out;
}

/* Indices that are already known are checked now, so that the error comes with the model, not with each call. */
static void check_indices(om_graph *g, const om_op *op, om_sizes sizes)
{
    om_value indices = op->in[1];
    if (om_failed(g) || om_is_empty(indices))
        return;
    bool folds = op->in[0]->known && op->in[op->n_in - 1]->known; /* the kernel checks those, when they are needed */
    if (!indices->expressions && om_same(om_sizes_product(sizes), 0))
        om_type_error(g, op, "every index is out of range, because the axis is empty");
    /* Repeats of an index need no second look, and could be too many to compute. */
    while (sizes.count == 1 && indices->known && (indices->kind == OM_TILE || indices->kind == OM_RESHAPE))
        indices = indices->in[0];
    om_tensor tensor = {indices->type, indices->known && !folds ? (void *)om_force(g, indices) : NULL};
    for (int axis = 0; tensor.data && axis < sizes.count; axis++) {
        int64_t farthest = 0; /* from its end of the axis */
        for (int64_t i = axis; i < om_count(indices); i += sizes.count) {
            int64_t index = om_element_int(&tensor, i);
            farthest = (index < 0 ? ~index : index) > (farthest < 0 ? ~farthest : farthest) ? index : farthest;
        }
        if (!om_require_le(om_size_add(farthest < 0 ? ~farthest : farthest, 1), sizes.at[axis]))
            om_type_error(g, op, "index %" PRId64 " is out of range for an axis of size %s", farthest,
                          om_size_spell(sizes.at[axis]).text);
    }
}

static void check_axis_indices(om_graph *g, const om_op *op)
{
    if (expect_axis(g, op))
        check_indices(g, op, OM_SIZES(om_size_of(op->in[0], op->attr->axis)));
}

om_sized_type om_type_gather(om_graph *g, const om_op *op)
{
    check_axis_indices(g, op);
    om_sizes x = om_sizes_of(op->in[0]);
    int axis = om_failed(g) ? 0 : op->attr->axis;
    om_sizes leading = om_sizes_join(om_sizes_part(x, 0, axis), om_sizes_of(op->in[1]));
    return like_first(op, om_sizes_join(leading, om_sizes_part(x, axis + 1, x.count)));
}

om_sized_type om_type_gather_along_axis(om_graph *g, const om_op *op)
{
    check_axis_indices(g, op);
    if (!same_off_axis(op->in[0], op->in[1], op->attr->axis))
        return om_type_error(g, op, "the dimensions differ off axis %d", op->attr->axis);
    return like_first(op, om_sizes_of(op->in[1]));
}

om_sized_type om_type_gather_nd(om_graph *g, const om_op *op)
{
    om_sizes x = om_sizes_of(op->in[0]);
    om_value indices = op->in[1];
    int64_t depth = om_dim(indices, -1);
    if (om_rank(indices) == 0 || depth < 1 || depth > x.count)
        return om_type_error(g, op, "the last dimension of the indices must be from 1 to %d", x.count);
    check_indices(g, op, om_sizes_part(x, 0, (int)depth));
    om_sizes leading = om_sizes_part(om_sizes_of(indices), 0, om_rank(indices) - 1);
    return like_first(op, om_sizes_join(leading, om_sizes_part(x, (int)depth, x.count)));
}

static om_sized_type scatter_type(om_graph *g, const om_op *op, om_sized_type gathered)
{
    if (expect_mode(g, op, OM_SCATTER_MIN) && !om_require_all_eq(gathered.shape, om_sizes_of(op->in[2])))
        return om_type_error(g, op, "the updates must be %s%s", om_dtype_name(gathered.dtype),
                             om_sizes_spell(gathered.shape).text);
    return om_type_of(op->in[0]);
}

om_sized_type om_type_scatter(om_graph *g, const om_op *op)
{
    if (om_rank(op->in[1]) != 1)
        return om_type_error(g, op, "the indices must have rank 1");
    return scatter_type(g, op, om_type_gather(g, op));
}

om_sized_type om_type_scatter_along_axis(om_graph *g, const om_op *op)
{
    return scatter_type(g, op, om_type_gather_along_axis(g, op));
}

om_sized_type om_type_slice_update(om_graph *g, const om_op *op)
{
    int rank = om_rank(op->in[0]);
    bool fits = rank > 0 && om_rank(op->in[1]) == rank;
    for (int i = 0; fits && i < rank; i++)
        fits = om_require_le(om_size_of(op->in[1], i), om_size_of(op->in[0], i));
    if (!fits)
        return om_type_error(g, op, "the update must have the axes of x, and fit in it");
    for (int k = 2; k < op->n_in; k++)
        if (om_rank(op->in[k]) != 1 || om_dim(op->in[k], 0) != rank)
            return om_type_error(g, op, "its bounds need an item for each axis");
    return om_type_of(op->in[0]);
}

static om_sizes reduced_shape(const om_op *op, om_ints axes)
{
    om_sizes shape = {0};
    for (int i = 0; i < om_rank(op->in[0]); i++) {
        if (om_ints_find(axes, i) < 0)
            om_sizes_push(&shape, om_size_of(op->in[0], i));
        else if (op->attr->keep_dims)
            om_sizes_push(&shape, 1);
    }
    return shape;
}

om_sized_type om_type_reduce(om_graph *g, const om_op *op)
{
    const om_ints *axes = &op->attr->axes;
    bool ascending = axes->count > 0 && axes->at[0] >= 0;
    for (int i = 1; i < axes->count; i++)
        ascending &= axes->at[i] > axes->at[i - 1];
    if (!ascending || axes->at[axes->count - 1] >= om_rank(op->in[0]))
        return om_type_error(g, op, "axes %s are out of range or order", om_ints_spell(*axes).text);
    return like_first(op, reduced_shape(op, *axes));
}

om_sized_type om_type_arg_reduce(om_graph *g, const om_op *op)
{
    om_sizes shape = reduced_shape(op, OM_INTS(op->attr->axis));
    if (expect_axis(g, op) &&
        !require_unless_empty(om_fixed(1), om_size_of(op->in[0], op->attr->axis), om_sizes_product(shape)))
        return om_type_error(g, op, "axis %d is empty", op->attr->axis);
    return (om_sized_type){OM_I32, shape};
}

om_sized_type om_type_along_axis(om_graph *g, const om_op *op)
{
    expect_axis(g, op);
    return om_type_of(op->in[0]);
}

om_sized_type om_type_argsort(om_graph *g, const om_op *op)
{
    expect_axis(g, op);
    return (om_sized_type){OM_I32, om_sizes_of(op->in[0])};
}
