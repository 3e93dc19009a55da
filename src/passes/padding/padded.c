#include "passes/padding/padded.h"

#include "ir/target.h"

unsigned om_padded_axes(const om_padded *x)
{
    unsigned axes = 0;
    for (int axis = 0; axis < om_rank(x->value); axis++)
        axes |= (unsigned)om_has_padding(&x->axes[axis]) << axis;
    return axes;
}

om_padded om_padded_like(const om_padded *like, om_value value)
{
    om_padded result = *like;
    result.value = value;
    result.filled = 0;
    return result;
}

static bool is_broadcast_along(om_value value, int axis)
{
    return om_is_broadcast(value) && om_dim(value->in[0], axis) == 1;
}

om_padded om_take(om_padder *p, om_padded x, int axis, om_layout layout, om_value positions)
{
    om_graph *g = p->g;
    om_ints shape = om_shape(x.value);
    shape.at[axis] = layout.capacity;
    if (!x.axes[axis].capacity)
        x.value = om_fill(g, om_dtype_of(x.value), shape, 0);
    else if (is_broadcast_along(x.value, axis))
        x.value = om_broadcast(g, x.value->in[0], shape);
    else
        x.value = om_gather(g, x.value, om_slots_of(p, &x.axes[axis], positions), axis);
    x.axes[axis] = layout;
    x.filled &= ~(1U << axis);
    return x;
}

om_padded om_arrange(om_padder *p, om_padded x, int axis, om_layout layout)
{
    int64_t more = layout.capacity - x.axes[axis].capacity;
    if (om_same_slots(&x.axes[axis], &layout))
        return x;
    if (x.axes[axis].kind != OM_DENSE || layout.kind != OM_DENSE)
        return om_take(p, x, axis, layout, om_slot_positions(p, &layout));
    double fill = om_has_axis(x.filled, axis) ? x.fill : 0;
    x.value =
        more > 0 ? om_pad_axis(p->g, x.value, axis, 0, more, fill) : om_narrow(p->g, x.value, axis, 0, layout.capacity);
    x.axes[axis] = layout;
    return x;
}

om_padded om_make_dense(om_padder *p, om_padded x, int axis)
{
    return x.axes[axis].kind == OM_DENSE ? x : om_arrange(p, x, axis, om_dense_for(x.axes[axis].size));
}

static bool takes_part(const om_padded *x, int axis)
{
    return axis >= 0 && !om_same(x->axes[axis].size, 1);
}

/* The one that would cost most to rearrange keeps its layout. */
om_layout om_align(om_padder *p, om_padded *operands, const int *axes, int count)
{
    int best = -1;
    for (int i = 0; i < count; i++) {
        const om_padded *x = &operands[i], *other = &operands[OM_MAX(best, 0)];
        bool costlier = x->from_data != other->from_data ? x->from_data : om_count(x->value) > om_count(other->value);
        best = takes_part(x, axes[i]) && (best < 0 || costlier) ? i : best;
    }
    if (best < 0)
        return om_dense_for(om_fixed(1));
    om_layout layout = operands[best].axes[axes[best]];
    for (int i = 0; i < count; i++)
        if (takes_part(&operands[i], axes[i]))
            operands[i] = om_arrange(p, operands[i], axes[i], layout);
    return layout;
}

void om_align_leading(om_padder *p, om_padded *operands, int count, int rank, int skip, om_padded *out)
{
    for (int axis = 0; axis < rank - skip; axis++) {
        int axes[OM_MAX_OPERANDS];
        for (int i = 0; i < count; i++)
            axes[i] = OM_MAX(axis - rank + om_rank(operands[i].value), -1);
        out->axes[axis] = om_align(p, operands, axes, count);
    }
}

om_value om_occupied(om_padder *p, const om_padded *x, unsigned axes)
{
    om_value all = om_scalar(p->g, OM_BOOL, 1);
    axes &= om_padded_axes(x);
    for (int axis = 0; axis < om_rank(x->value); axis++)
        if (om_has_axis(axes, axis))
            all = om_binary(p->g, OM_LOGICAL_AND,
                            om_along(p->g, om_occupied_slots(p, &x->axes[axis]), axis, om_rank(x->value)), all);
    return all;
}

om_padded om_fill_padding(om_padder *p, om_padded x, unsigned axes, double fill)
{
    axes &= om_padded_axes(&x);
    if (!axes || (!(axes & ~x.filled) && x.fill == fill))
        return x;
    x.value = om_select(p->g, om_occupied(p, &x, axes), x.value, om_like(p->g, x.value, fill));
    x.filled = axes;
    x.fill = fill;
    return x;
}

/* An integer's extremes are those that Core ML can hold, and every call is checked to lie within them. */
double om_neutral_element(om_value op)
{
    om_dtype dtype = om_dtype_of(op->in[0]);
    bool lowest = om_has_flag(op, OM_NEUTRAL_LOWEST) || (op->kind == OM_ARGSORT && !op->attr->ascending);
    if (!lowest && !om_has_flag(op, OM_NEUTRAL_HIGHEST))
        return om_has_flag(op, OM_NEUTRAL_ONE);
    if (om_is_float(dtype))
        return lowest ? -INFINITY : INFINITY;
    return lowest ? fmax(om_dtype_lowest(dtype), -OM_MAX_EXACT_INTEGER)
                  : fmin(om_dtype_highest(dtype), OM_MAX_EXACT_INTEGER);
}
