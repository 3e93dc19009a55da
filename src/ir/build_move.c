/* Convenient forms of the ops that move data. */
#include "ir/build.h"

/* What -1 stands for. Sizes that both have cancel first, since their product may be long. */
static om_size remaining_size(om_sizes all, om_sizes others)
{
    for (int i = 0; i < others.count; i++)
        for (int k = 0; k < all.count && om_varies(others.at[i]); k++)
            if (om_divides(others.at[i], all.at[k], &all.at[k]))
                others.at[i] = om_fixed(1);
    return om_size_div(om_sizes_product(all), om_sizes_product(others));
}

om_value(om_reshape)(om_graph *g, om_value x, om_sizes shape)
{
    for (int open = 0; open < shape.count; open++) {
        if (!om_same(shape.at[open], -1))
            continue;
        om_sizes asked = shape;
        shape.at[open] = om_fixed(1);
        bool fits = true;
        for (int i = 0; i < shape.count && fits; i++)
            fits = om_require_le(1, shape.at[i]);
        shape.at[open] = remaining_size(om_sizes_of(x), shape);
        if (!fits || (!x->expressions && !om_varying(shape) && !om_same(om_sizes_product(shape), om_total(x))))
            return om_fail(g, OM_INVALID, "%s cannot be reshaped to %s", om_value_spell(x).text,
                           om_sizes_spell(asked).text);
    }
    om_attrs attr = {0};
    OM_SET_SIZES(g, &attr, shape, shape);
    return om_build(g, OM_RESHAPE, &x, 1, &attr);
}

om_value om_unsqueeze(om_graph *g, om_value x, int axis)
{
    axis = om_axis(g, axis, om_rank(x) + 1);
    om_sizes shape = om_sizes_part(om_sizes_of(x), 0, axis);
    om_sizes_push(&shape, 1);
    return om_reshape(g, x, om_sizes_join(shape, om_sizes_part(om_sizes_of(x), axis, om_rank(x))));
}

om_value om_squeeze(om_graph *g, om_value x, int axis)
{
    axis = om_axis(g, axis, om_rank(x));
    if (!om_require_eq(om_size_of(x, axis), 1))
        return om_fail(g, OM_INVALID, "axis %d of %s cannot be removed, because its size is not 1", axis,
                       om_value_spell(x).text);
    om_sizes shape = om_sizes_of(x);
    return om_reshape(g, x, om_sizes_join(om_sizes_part(shape, 0, axis), om_sizes_part(shape, axis + 1, shape.count)));
}

om_value om_with_rank(om_graph *g, om_value x, int rank)
{
    return om_rank(x) >= rank ? x
                              : om_reshape(g, x, om_sizes_join(om_sizes_fill(rank - om_rank(x), 1), om_sizes_of(x)));
}

om_value om_fold_to_3d(om_graph *g, om_value x, int begin, int end)
{
    om_sizes shape = om_sizes_of(x);
    return om_reshape(g, x,
                      OM_SIZES(om_sizes_product(om_sizes_part(shape, 0, begin)),
                               om_sizes_product(om_sizes_part(shape, begin, end)),
                               om_sizes_product(om_sizes_part(shape, end, shape.count))));
}

om_value om_transpose(om_graph *g, om_value x, om_ints perm)
{
    for (int i = 0; i < perm.count; i++)
        perm.at[i] = om_axis(g, perm.at[i], om_rank(x));
    return om_build(g, OM_TRANSPOSE, &x, 1, &(om_attrs){.perm = perm});
}

om_value om_swap_axes(om_graph *g, om_value x, int a, int b)
{
    om_ints perm = om_ints_iota(om_rank(x));
    perm.at[om_axis(g, a, om_rank(x))] = b;
    perm.at[om_axis(g, b, om_rank(x))] = a;
    return om_transpose(g, x, perm);
}

om_value om_move_axis(om_graph *g, om_value x, int from, int to)
{
    from = om_axis(g, from, om_rank(x));
    to = om_axis(g, to, om_rank(x));
    om_ints perm = {0};
    for (int i = 0, other = 0; i < om_rank(x); i++) {
        other += other == from;
        om_push(&perm, i == to ? from : other++);
    }
    return om_transpose(g, x, perm);
}

om_value om_move_blocks(om_graph *g, om_value x, om_ints block, om_block_place place, bool into_image)
{
    /* Orders of the axes [N, C, H, block height, W, block width]. */
    static const om_ints orders[] = {[OM_BLOCKS_BEFORE_BATCH] = {6, {3, 5, 0, 1, 2, 4}},
                                     [OM_BLOCKS_BEFORE_CHANNELS] = {6, {0, 3, 5, 1, 2, 4}},
                                     [OM_BLOCKS_AFTER_CHANNELS] = {6, {0, 1, 3, 5, 2, 4}}};
    om_ints order = orders[place];
    int64_t bh = block.at[0];
    int64_t bw = block.at[1];
    if (om_rank(x) != 4)
        return om_fail(g, OM_INVALID, "it needs an image of 4 axes, not %s", om_value_spell(x).text);
    if (bh < 1 || bw < 1 || bh * bw > OM_MAX_ELEMENTS)
        return om_fail(g, OM_INVALID, "its block size is out of range");
    int holder = place == OM_BLOCKS_BEFORE_BATCH ? 0 : 1;
    om_sizes in = om_sizes_of(x);
    om_sizes out = in;
    out.at[holder] = into_image ? om_size_div(in.at[holder], bh * bw) : om_size_mul(in.at[holder], bh * bw);
    out.at[2] = into_image ? om_size_mul(in.at[2], bh) : om_size_div(in.at[2], bh);
    out.at[3] = into_image ? om_size_mul(in.at[3], bw) : om_size_div(in.at[3], bw);

    om_sizes image = into_image ? out : in;
    om_sizes parts =
        OM_SIZES(image.at[0], image.at[1], om_size_div(image.at[2], bh), bh, om_size_div(image.at[3], bw), bw);
    om_sizes moved = parts;
    om_ints back = order;
    for (int i = 0; i < order.count; i++) {
        moved.at[i] = parts.at[order.at[i]];
        back.at[order.at[i]] = i;
    }
    om_value split = om_reshape(g, x, into_image ? moved : parts);
    return om_reshape(g, om_transpose(g, split, into_image ? back : order), out);
}

om_value(om_slice)(om_graph *g, om_value x, om_sizes begin, om_sizes size, om_ints strides)
{
    /* The stride of a single element means nothing, and exporters write INT64_MAX there. */
    for (int i = 0; i < OM_MIN(size.count, strides.count); i++)
        strides.at[i] = om_same(size.at[i], 1) ? 1 : strides.at[i];
    om_attrs attr = {.strides = strides};
    OM_SET_SIZES(g, &attr, begin, begin);
    OM_SET_SIZES(g, &attr, size, size);
    return om_build(g, OM_SLICE, &x, 1, &attr);
}

om_value(om_slice_axis)(om_graph *g, om_value x, int axis, om_size begin, om_size size, int64_t stride)
{
    om_sizes begins = om_sizes_fill(om_rank(x), 0);
    om_sizes sizes = om_sizes_of(x);
    om_ints strides = om_ints_fill(om_rank(x), 1);
    axis = om_axis(g, axis, om_rank(x));
    begins.at[axis] = begin;
    sizes.at[axis] = size;
    strides.at[axis] = stride;
    return om_slice(g, x, begins, sizes, strides);
}

om_value(om_narrow)(om_graph *g, om_value x, int axis, om_size begin, om_size size)
{
    return om_slice_axis(g, x, axis, begin, size, 1);
}

om_value om_flip(om_graph *g, om_value x, int axis)
{
    return om_slice_axis(g, x, axis, om_size_sub(om_size_of(x, axis), 1), om_size_of(x, axis), -1);
}

om_value om_concat(om_graph *g, const om_value *values, int count, int axis)
{
    if (om_failed(g) || count < 1 || !values[0])
        return om_fail(g, OM_INVALID, "there is nothing to concatenate");
    return om_build(g, OM_CONCAT, values, count, &(om_attrs){.axis = om_axis(g, axis, om_rank(values[0]))});
}

om_value om_concat2(om_graph *g, om_value first, om_value second, int axis)
{
    return om_concat(g, (om_value[]){first, second}, 2, axis);
}

om_value(om_tile)(om_graph *g, om_value x, om_sizes reps)
{
    om_attrs attr = {0};
    OM_SET_SIZES(g, &attr, reps, reps);
    return om_build(g, OM_TILE, &x, 1, &attr);
}

bool om_is_broadcast(om_value value)
{
    for (int i = 0; value->kind == OM_TILE && i < om_rank(value); i++)
        if (!om_is_unit(value->in[0], i) && !om_same(om_size_of(value, i), om_size_of(value->in[0], i)))
            return false;
    return value->kind == OM_TILE && !om_is_empty(value);
}

om_value(om_broadcast)(om_graph *g, om_value x, om_sizes shape)
{
    if (om_all_same(om_sizes_of(x), shape))
        return x;
    if (!om_broadcasts_to(om_sizes_of(x), shape))
        return om_fail(g, OM_INVALID, "the dimensions of %s do not broadcast to %s", om_value_spell(x).text,
                       om_sizes_spell(shape).text);
    x = om_with_rank(g, x, shape.count);
    om_sizes reps = shape;
    for (int i = 0; i < reps.count; i++)
        reps.at[i] = om_is_unit(x, i) ? shape.at[i] : om_fixed(1);
    return om_tile(g, x, reps);
}

om_value(om_pad)(om_graph *g, om_value x, om_sizes pad, om_pad_mode mode, double constant)
{
    om_attrs attr = {.mode = (int)mode, .alpha = mode == OM_PAD_CONSTANT ? constant : 0};
    OM_SET_SIZES(g, &attr, pad, pad);
    return om_build(g, OM_PAD, &x, 1, &attr);
}

om_value(om_pad_axis)(om_graph *g, om_value x, int axis, om_size before, om_size after, double constant)
{
    om_sizes pad = om_sizes_fill(2 * om_rank(x), 0);
    axis = om_axis(g, axis, om_rank(x));
    pad.at[2 * axis] = before;
    pad.at[2 * axis + 1] = after;
    return om_pad(g, x, pad, OM_PAD_CONSTANT, constant);
}

om_value om_along(om_graph *g, om_value vector, int axis, int rank)
{
    om_sizes shape = om_sizes_fill(rank, 1);
    if (axis >= 0 && axis < rank)
        shape.at[axis] = om_total(vector);
    return om_reshape(g, vector, shape);
}
