/* The padding rules of gathers and scatters. An index in the padding is made harmless, and a real one names a slot. */
#include "ir/count.h"
#include "passes/padding/padded.h"

/* The slots that the indices name along `axis` of x, which becomes dense. A real index that is out of range stays so.
 */
static om_padded slots_named(om_padder *p, om_padded *x, int axis, om_padded indices)
{
    om_graph *g = p->g;
    om_range range = om_range_of(g, indices.value);
    *x = om_make_dense(p, *x, axis);
    const om_layout *layout = &x->axes[axis];
    if (range.low < 0 || range.high >= (double)layout->capacity)
        indices = om_fill_padding(p, indices, OM_ALL_AXES, 0);
    if (!om_has_padding(layout))
        return indices;
    om_value size = om_cast(g, om_run_time_size(p, layout->size), om_dtype_of(indices.value));
    om_value slots = range.low < 0 ? om_wrap_indices(g, indices.value, size) : indices.value;
    if (!indices.from_data)
        return om_padded_like(&indices, slots);
    om_value inside = om_binary(g, OM_LOGICAL_AND, om_binary(g, OM_LESS, slots, size),
                                om_binary_scalar(g, OM_GREATER_EQUAL, slots, 0));
    inside = om_binary(g, OM_LOGICAL_OR, inside, om_unary(g, OM_LOGICAL_NOT, om_occupied(p, &indices, OM_ALL_AXES)));
    int taken = om_taken_witness(g);
    if (taken >= 0 && taken < p->n_ready) { /* else even index 0 could be out of range */
        slots = om_select(g, p->witnesses[taken], slots, om_like(g, slots, 0));
        inside = om_binary(g, OM_LOGICAL_OR, inside, om_unary(g, OM_LOGICAL_NOT, p->witnesses[taken]));
    }
    return om_padded_like(&indices, om_select(g, inside, slots, om_like(g, slots, (double)layout->capacity + 1)));
}

om_padded om_pad_gather(om_padder *p, om_value op, om_padded *in)
{
    int axis = op->attr->axis, rank = om_rank(op->in[1]);
    om_padded indices = slots_named(p, &in[0], axis, in[1]);
    om_padded out = {om_gather(p->g, in[0].value, indices.value, axis)};
    for (int i = 0; i < om_rank(op); i++)
        out.axes[i] = i < axis ? in[0].axes[i] : i < axis + rank ? indices.axes[i - axis] : in[0].axes[i - rank + 1];
    return out;
}

/* The operands share every axis but `axis`. */
static void align_others(om_padder *p, om_padded *in, int count, int axis)
{
    for (int i = 0; i < om_rank(in->value); i++) {
        om_layout layout = i == axis ? in->axes[i] : om_align(p, in, (int[]){i, i, i}, count);
        for (int k = 0; k < count && i != axis; k++)
            in[k] = om_arrange(p, in[k], i, layout);
    }
}

om_padded om_pad_gather_along_axis(om_padder *p, om_value op, om_padded *in)
{
    align_others(p, in, 2, op->attr->axis);
    om_padded indices = slots_named(p, &in[0], op->attr->axis, in[1]);
    return om_padded_like(&indices, om_gather_along_axis(p->g, in[0].value, indices.value, op->attr->axis));
}

om_padded om_pad_non_zero(om_padder *p, om_value op, om_padded *in)
{
    om_value mask = om_fill_padding(p, om_make_dense(p, *in, 0), OM_ALL_AXES, 0).value;
    return (om_padded){om_iota(p->g, OM_I32, om_count(mask)), {om_masked(om_size_of(op, 0), mask)}};
}

/* Whether the vector is 0, 1, ... count - 1. */
static bool counts_up(om_graph *g, om_value indices, int64_t count)
{
    const int64_t *at = indices->known && count && om_count(indices) == count ? om_force_ints(g, indices) : NULL;
    for (int64_t i = 0; at && i < count; i++)
        if (at[i] != i)
            return false;
    return at != NULL;
}

/* What was selected goes back to where it has lain all along. */
static om_value scatter_in_place(om_padder *p, om_value op, const om_padded *in)
{
    static const om_kind kinds[] = {[OM_SCATTER_ADD] = OM_ADD,
                                    [OM_SCATTER_MUL] = OM_MUL,
                                    [OM_SCATTER_MAX] = OM_MAXIMUM,
                                    [OM_SCATTER_MIN] = OM_MINIMUM};
    om_value updated = op->attr->mode == OM_SCATTER_UPDATE
                           ? in[2].value
                           : om_binary(p->g, kinds[op->attr->mode], in[0].value, in[2].value);
    return om_select(p->g, om_occupied(p, &in[2], 1U << op->attr->axis), updated, in[0].value);
}

/* Updates in the padding go to one more slot, which is then dropped. */
static om_padded scatter(om_padder *p, om_value op, om_padded *in)
{
    om_graph *g = p->g;
    int axis = op->attr->axis;
    om_padded indices = slots_named(p, &in[0], axis, in[1]);
    int64_t capacity = in[0].axes[axis].capacity;
    if (op->kind == OM_SCATTER && counts_up(g, indices.value, capacity))
        return om_padded_like(&in[0], scatter_in_place(p, op, in));
    om_value operands[] = {in[0].value, indices.value, in[2].value};
    if (om_padded_axes(&indices)) {
        if (om_range_of(g, indices.value).low < 0)
            indices.value = om_wrap_indices(g, indices.value, om_like(g, indices.value, (double)capacity));
        indices.filled = 0;
        operands[0] = om_pad_axis(g, in[0].value, axis, 0, 1, 0);
        operands[1] = om_fill_padding(p, indices, OM_ALL_AXES, (double)capacity).value;
    }
    return om_padded_like(&in[0], om_narrow(g, om_rebuild(g, op, operands), axis, 0, capacity));
}

om_padded om_pad_scatter(om_padder *p, om_value op, om_padded *in)
{
    om_padded data[] = {in[0], in[2]};
    align_others(p, data, 2, op->attr->axis);
    in[0] = data[0];
    in[1] = om_arrange(p, in[1], 0, data[1].axes[op->attr->axis]);
    in[2] = data[1];
    return scatter(p, op, in);
}

om_padded om_pad_scatter_along_axis(om_padder *p, om_value op, om_padded *in)
{
    align_others(p, in, 3, op->attr->axis);
    in[1] = om_arrange(p, in[1], op->attr->axis, in[2].axes[op->attr->axis]);
    return scatter(p, op, in);
}
