/* The padding rules of ops that mix the elements of an axis. Each first puts its neutral element in that padding. */
#include "ir/recurrence.h"
#include "passes/padding/padded.h"

static unsigned axis_bits(om_ints axes)
{
    unsigned bits = 0;
    for (int i = 0; i < axes.count; i++)
        bits |= 1U << axes.at[i];
    return bits;
}

static om_size count_along(const om_padded *x, unsigned axes, int64_t *capacity)
{
    om_size count = om_fixed(1);
    *capacity = 1;
    for (int axis = 0; axis < om_rank(x->value); axis++) {
        count = om_has_axis(axes, axis) ? om_size_mul(count, x->axes[axis].size) : count;
        *capacity *= om_has_axis(axes, axis) ? x->axes[axis].capacity : 1;
    }
    return count;
}

/* The slots of `axes` over their positions, in float32. */
static om_value slots_per_position(om_padder *p, const om_padded *x, unsigned axes)
{
    int64_t capacity;
    om_value count = om_cast(p->g, om_run_time_size(p, count_along(x, axes, &capacity)), OM_F32);
    return om_div(p->g, om_scalar(p->g, OM_F32, (double)capacity), count);
}

static om_value scaled(om_graph *g, om_value x, om_value factor)
{
    om_dtype wide = om_dtype_of(x) == OM_F64 ? OM_F64 : OM_F32;
    return om_cast(g, om_mul(g, om_cast(g, x, wide), om_cast(g, factor, wide)), om_dtype_of(x));
}

/* Of values with zeros for padding. A sum may overflow float16, so the mean of the slots is scaled instead. That rounds
 * twice, yet one selected element must be its own mean exactly: its unbiased variance is 0 / 0, and not infinite. */
static om_value float_mean(om_padder *p, const om_padded *x, om_ints axes, bool keep_dims)
{
    om_graph *g = p->g;
    int64_t capacity;
    om_size count = count_along(x, axis_bits(axes), &capacity);
    om_value mean =
        scaled(g, om_reduce(g, OM_REDUCE_MEAN, x->value, axes, keep_dims), slots_per_position(p, x, axis_bits(axes)));
    if (!om_is_from_data(count) || om_size_low(count) > 1)
        return mean;
    return om_select(g, om_binary_scalar(g, OM_EQUAL, om_run_time_size(p, count), 1),
                     om_reduce(g, OM_REDUCE_SUM, x->value, axes, keep_dims), mean);
}

static om_value mean_of(om_padder *p, om_padded x, om_ints axes, bool keep_dims)
{
    om_graph *g = p->g;
    int64_t capacity;
    x = om_fill_padding(p, x, axis_bits(axes), 0);
    if (om_is_float(om_dtype_of(x.value)))
        return float_mean(p, &x, axes, keep_dims);
    om_value count = om_run_time_size(p, om_size_max(count_along(&x, axis_bits(axes), &capacity), 1));
    return om_div(g, om_reduce(g, OM_REDUCE_SUM, x.value, axes, keep_dims), om_cast(g, count, om_dtype_of(x.value)));
}

static om_padded without_axes(const om_padded *x, unsigned axes, bool keep_dims, om_value value)
{
    om_padded out = {value};
    for (int axis = 0, at = 0; axis < om_rank(x->value); axis++)
        if (!om_has_axis(axes, axis) || keep_dims)
            out.axes[at++] = om_has_axis(axes, axis) ? om_dense_for(om_fixed(1)) : x->axes[axis];
    return out;
}

om_padded om_pad_reduction(om_padder *p, om_value op, om_padded *in)
{
    unsigned axes = axis_bits(op->attr->axes);
    int64_t capacity;
    if (op->kind == OM_REDUCE_MEAN && axes & om_padded_axes(in))
        return without_axes(in, axes, op->attr->keep_dims, mean_of(p, *in, op->attr->axes, op->attr->keep_dims));
    if (om_has_flag(op, OM_SELECTS) &&
        !om_is_float(om_dtype_of(op))) /* of no elements it is beyond Core ML's integers */
        om_assume_le(1, count_along(in, axes, &capacity));
    om_value x = om_fill_padding(p, *in, axes, om_neutral_element(op)).value;
    return without_axes(in, axes, op->attr->keep_dims, om_rebuild(p->g, op, &x));
}

om_padded om_pad_along_axis(om_padder *p, om_value op, om_padded *in)
{
    const om_layout *layout = &in->axes[op->attr->axis];
    bool reads_no_padding = op->kind == OM_CUMSUM && !op->attr->reverse && layout->kind == OM_DENSE;
    om_value x = om_fill_padding(p, *in, reads_no_padding ? 0 : 1U << op->attr->axis, om_neutral_element(op)).value;
    om_padded out = om_padded_like(in, om_rebuild(p->g, op, &x));
    out.fill = 0;
    out.filled = op->kind == OM_SOFTMAX && om_size_low(layout->size) > 0 ? 1U << op->attr->axis : 0;
    return out;
}

/* Of equal elements the first wins, so padding that lies last never does. */
om_padded om_pad_ordering(om_padder *p, om_value op, om_padded *in)
{
    unsigned axis = 1U << op->attr->axis;
    *in = om_fill_padding(p, om_make_dense(p, *in, op->attr->axis), axis, om_neutral_element(op));
    om_value y = om_rebuild(p->g, op, &in->value);
    return op->kind == OM_ARGSORT ? om_padded_like(in, y) : without_axes(in, axis, op->attr->keep_dims, y);
}

/* Deviations that are stretched by the root of slots / positions, with zeros for padding, have the true variance and a
 * mean of 0. So the op itself still does the norm, with its own epsilon. */
om_padded om_pad_norm(om_padder *p, om_value op, om_padded *in)
{
    om_graph *g = p->g;
    int rank = om_rank(op);
    om_ints axes = om_ints_part(om_ints_iota(rank), op->kind == OM_LAYER_NORM ? op->attr->axis : 2, rank);
    om_value operands[OM_MAX_OPERANDS];
    for (int i = 0; i < op->n_in; i++)
        operands[i] = in[i].value;
    if (!(axis_bits(axes) & om_padded_axes(in)))
        return om_padded_like(in, om_rebuild(g, op, operands));
    in->value = om_cast(g, in->value, OM_F32);
    om_value stretch = om_unary(g, OM_SQRT, slots_per_position(p, in, axis_bits(axes)));
    om_value deviations = om_mul(g, om_sub(g, in->value, mean_of(p, *in, axes, true)), stretch);
    deviations = om_fill_padding(p, om_padded_like(in, deviations), axis_bits(axes), 0).value;
    om_value y = om_div(g, om_build(g, op->kind, &deviations, 1, op->attr), stretch);
    for (int i = 1; i < op->n_in; i++) {
        om_value parameter = op->kind == OM_LAYER_NORM ? operands[i] : om_per_channel(g, operands[i], rank);
        y = om_binary(g, i == 1 ? OM_MUL : OM_ADD, y, om_cast(g, parameter, OM_F32));
    }
    return om_padded_like(in, om_cast(g, y, om_dtype_of(op)));
}

om_padded om_pad_linear(om_padder *p, om_value op, om_padded *in)
{
    om_value operands[] = {in[0].value, in[1].value, op->n_in > 2 ? in[2].value : NULL};
    om_padded out = om_padded_like(in, om_rebuild(p->g, op, operands));
    out.axes[om_rank(op) - 1] = in[1].axes[0];
    return out;
}

/* A 0 in one factor does not cancel a NaN in the other, so both get zeros. A finite constant needs none. */
static void zero_padding(om_padder *p, om_padded *x, int axis)
{
    if (!x->value->known || !isfinite(om_magnitude(om_range_of(p->g, x->value))))
        *x = om_fill_padding(p, *x, 1U << axis, 0);
}

static om_layout align_pair(om_padder *p, om_padded *in, int first_axis, int second_axis)
{
    om_layout layout = om_align(p, in, (int[]){first_axis, second_axis}, 2);
    in[0] = om_arrange(p, in[0], first_axis, layout);
    in[1] = om_arrange(p, in[1], second_axis, layout);
    return layout;
}

om_padded om_pad_matmul(om_padder *p, om_value op, om_padded *in)
{
    om_padded out = {0};
    int rank = om_rank(op), last[] = {om_rank(op->in[0]) - 1, om_rank(op->in[1]) - 1};
    int summed[] = {last[0] - op->attr->transpose_x, last[1] - !op->attr->transpose_y};
    om_align_leading(p, in, 2, rank, 2, &out);
    align_pair(p, in, summed[0], summed[1]);
    zero_padding(p, &in[0], summed[0]);
    if (in[0].value->known)
        in[1] = om_fill_padding(p, in[1], 1U << summed[1], 0);
    else if (!in[1].is_finite)

        zero_padding(p, &in[1], summed[1]);
    out.value = om_rebuild(p->g, op, (om_value[]){in[0].value, in[1].value});
    for (int i = 0; i < 2; i++)
        out.axes[rank - 2 + i] = in[i].axes[2 * last[i] - 1 - summed[i]];
    return out;
}

/* Minus infinity for the keys that are padding. Where the mask is known to hold a number there, a sum does that, and no
 * condition need cross into the program. */
static om_value mask_padded_keys(om_padder *p, om_value op, const om_padded *mask, const om_layout *keys)
{
    om_graph *g = p->g;
    int rank = mask ? om_rank(mask->value) : 0;
    om_value occupied = om_with_rank(g, om_occupied_slots(p, keys), OM_MAX(rank, 1));
    bool adds = rank && om_has_axis(mask->filled, rank - 1) && mask->fill <= 0;
    om_value masked =
        om_select(g, occupied, mask && !adds ? mask->value : om_like(g, op, 0), om_like(g, op, -INFINITY));
    return adds ? om_add(g, mask->value, masked) : masked;
}

/* The mask is the same for every layer, so each needs only zeros in its keys and values. */
om_padded om_pad_attention(om_padder *p, om_value op, om_padded *in)
{
    om_graph *g = p->g;
    enum { QUERY, KEY, VALUE, MASK };
    int rank = om_rank(op), rows = rank - 2, mask_rank = op->n_in > MASK ? om_rank(op->in[MASK]) : 0;
    om_padded out = {0};
    om_align_leading(p, in, op->n_in, rank, 2, &out);
    om_layout keys = align_pair(p, in + KEY, rows, rows);
    om_value mask = op->n_in > MASK ? in[MASK].value : NULL;
    for (int axis = OM_MAX(mask_rank - 2, 0); axis < mask_rank; axis++) {
        if (!om_same(in[MASK].axes[axis].size, 1))
            in[MASK] = om_arrange(p, in[MASK], axis, axis == mask_rank - 1 ? keys : in[QUERY].axes[rows]);
        mask = in[MASK].value;
    }
    bool may_lack_keys = om_is_from_data(keys.size);
    if (om_has_padding(&keys)) {
        om_assume_le(!may_lack_keys, keys.size);
        mask = mask_padded_keys(p, op, mask ? &in[MASK] : NULL, &keys);
    }
    for (int i = KEY; i <= VALUE; i++)
        in[i] = om_fill_padding(p, in[i], in[i].is_finite ? 0 : 1U << rows, 0);
    out.value = om_attention(g, in[QUERY].value, in[KEY].value, in[VALUE].value, mask);
    if (may_lack_keys)
        out.value = om_select(g, om_binary_scalar(g, OM_GREATER, om_run_time_size(p, keys.size), 0), out.value,
                              om_like(g, op, 0));
    out.axes[rows] = in[QUERY].axes[rows];
    out.axes[rank - 1] = in[VALUE].axes[rank - 1];
    return out;
}

/* Whether the window of a real result may read padding. Fast convolutions mix each tile of overlapping windows. */
static bool reaches_padding(om_value op, int spatial, om_size after)
{
    if (op->kind == OM_CONV)
        return !om_same(after, 0) || om_dim(op->in[1], 2 + spatial) > op->attr->strides.at[spatial];
    return op->kind == OM_CONV_TRANSPOSE || !om_same(after, 0);
}

om_padded om_pad_window(om_padder *p, om_value op, om_padded *in)
{
    om_graph *g = p->g;
    om_attrs attr = *op->attr;
    om_sizes pad = OM_ATTR_SIZES(op->attr, pad);
    unsigned reached = 0;
    for (int axis = 2; axis < om_rank(op); axis++) {
        om_layout dense = om_make_dense(p, *in, axis).axes[axis];
        if (op->kind == OM_UPSAMPLE_BILINEAR && om_has_padding(&dense) && attr.strides.at[axis - 2] > 1) {
            om_value last = om_run_time_size(p, om_size_sub(dense.size, 1));
            *in = om_take(p, *in, axis, dense, om_binary(g, OM_MINIMUM, om_slot_positions(p, &dense), last));
        }
        *in = om_arrange(p, *in, axis, dense);
        if (!pad.count)
            continue;
        om_size *after = &pad.at[2 * axis - 3];
        reached |= (unsigned)reaches_padding(op, axis - 2, *after) << axis;
        *after = om_fixed(op->kind == OM_CONV_TRANSPOSE ? om_size_low(*after) : om_size_high(*after));
    }
    OM_SET_SIZES(g, &attr, pad, pad);
    om_value operands[OM_MAX_OPERANDS] = {om_fill_padding(p, *in, reached, om_neutral_element(op)).value};
    for (int i = 1; i < op->n_in; i++)
        operands[i] = in[i].value;
    om_padded out = {om_build(g, op->kind, operands, op->n_in, &attr), {in->axes[0]}};
    for (int axis = 1; axis < om_rank(op); axis++)
        out.axes[axis] =
            axis == 1 && op->n_in == 1 ? in->axes[1] : om_dense(om_size_of(op, axis), om_dim(out.value, axis));
    return out;
}

/* Its layouts are those of its hidden states. A step never sees a later one, so only the last cell needs care. */
om_padded om_pad_recurrence(om_padder *p, om_value op, om_padded *in)
{
    om_padded both[] = {om_make_dense(p, in[0], 0), in[3]};
    align_pair(p, both, 1, 1);
    om_value fed = both[0].value;
    if (p->cell_is_read[op->id] && om_has_padding(&both[0].axes[0]))
        fed = om_pause_lstm(p->g, fed, om_occupied(p, &both[0], 1));
    om_value value = om_rebuild(p->g, op, (om_value[]){fed, in[1].value, in[2].value, both[1].value});
    return (om_padded){value, {both[0].axes[0], both[0].axes[1], both[1].axes[2]}};
}

om_padded om_pad_result(om_padder *p, om_value op, om_padded *in)
{
    om_value value = om_rebuild(p->g, op, &in->value);
    return op->attr->index ? without_axes(in, 1, false, value) : om_padded_like(in, value);
}
