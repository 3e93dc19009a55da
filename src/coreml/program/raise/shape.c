/* Ops that make tensors from shapes, or move elements without reading indices. */
#include "coreml/program/raise/raiser.h"

static om_value raise_identity(om_raiser *r)
{
    return om_operand(r, "x");
}

static om_value raise_shape(om_raiser *r)
{
    return om_const_list(r->g, OM_I32, om_shape(om_operand(r, "x")));
}

static om_value filled(om_raiser *r, om_ints shape)
{
    om_value value = om_optional(r, "value");
    return om_broadcast(r->g, value ? value : om_scalar(r->g, OM_F32, 0), shape);
}

static om_value raise_fill(om_raiser *r)
{
    return filled(r, om_known_ints(r, om_operand(r, "shape"), "shape"));
}

static om_value raise_fill_like(om_raiser *r)
{
    return filled(r, om_shape(om_operand(r, "ref_tensor")));
}

static om_value raise_range(om_raiser *r)
{
    om_dtype dtype = om_dtype_of(om_operand(r, "start"));
    double start = om_param_real(r, "start", 0);
    double end = om_param_real(r, "end", 0);
    return om_ml_range(r->g, dtype, start, end, om_param_real(r, "step", 1));
}

/* A 0 copies a dimension of x. From ios17 they are matched from the right; before, the ranks had to agree. */
static om_value raise_reshape(om_raiser *r)
{
    om_value x = om_operand(r, "x");
    om_ints shape = om_known_ints(r, om_operand(r, "shape"), "shape");
    for (int i = 0; i < shape.count && om_count(x) > 0; i++)
        if (shape.at[i] == 0)
            shape.at[i] = om_dim(x, i - shape.count);
    return om_reshape(r->g, x, shape);
}

static om_value raise_reshape_like(om_raiser *r)
{
    static const char *const names[] = {"begins", "ends", "end_masks"};
    om_value x = om_operand(r, "x");
    int count;
    const om_value *references = om_operands(r, "ref_tensors", &count);
    om_ints lists[OM_COUNT(names)] = {0};
    for (int k = 0; k < OM_COUNT(names); k++) {
        int n;
        const om_value *items = om_operands(r, names[k], &n);
        for (int i = 0; i < n; i++)
            lists[k] = om_ints_join(lists[k], om_known_ints(r, items[i], names[k]));
        if (lists[k].count != count)
            return om_fail(r->g, OM_INVALID, "'%s' needs an item for each of its tensors", names[k]);
    }
    om_ints shape = {0};
    for (int i = 0; i < count; i++) {
        int rank = om_rank(references[i]);
        int begin = (int)lists[0].at[i];
        int end = lists[2].at[i] ? rank : (int)lists[1].at[i];
        om_ints part =
            om_ints_part(om_shape(references[i]), begin < 0 ? begin + rank : begin, end < 0 ? end + rank : end);
        shape = om_ints_join(shape, part);
    }
    return om_reshape(r->g, x, shape);
}

static om_value raise_expand_dims(om_raiser *r)
{
    om_value x = om_operand(r, "x");
    return om_ml_expand_dims(r->g, x, om_known_ints(r, om_operand(r, "axes"), "axes"));
}

static om_value raise_squeeze(om_raiser *r)
{
    om_value x = om_operand(r, "x");
    return om_ml_squeeze(r->g, x, om_param_ints(r, "axes", om_ints_iota(om_rank(x))));
}

static om_value raise_flatten2d(om_raiser *r)
{
    om_value x = om_operand(r, "x");
    return om_ml_flatten_2d(r->g, x, om_param_int(r, "axis", 1));
}

static om_value raise_transpose(om_raiser *r)
{
    om_value x = om_operand(r, "x");
    return om_ml_transpose(r->g, x, om_param_ints(r, "perm", (om_ints){0}));
}

static om_value raise_reverse(om_raiser *r)
{
    om_value x = om_operand(r, "x");
    om_ints axes = om_param_ints(r, "axes", om_ints_iota(om_rank(x)));
    for (int i = 0; i < axes.count; i++)
        x = om_flip(r->g, x, (int)axes.at[i]);
    return x;
}

/* The part of x that the op's begin, end, stride and masks pick. */
static om_value sliced(om_raiser *r, om_value x)
{
    om_ml_bounds bounds;
    bounds.begin = om_param_each(r, "begin", om_rank(x), 0);
    bounds.end = om_param_each(r, "end", om_rank(x), 0);
    bounds.strides = om_param_each(r, "stride", om_rank(x), 1);
    bounds.from_start = om_param_each(r, "begin_mask", om_rank(x), false);
    bounds.to_end = om_param_each(r, "end_mask", om_rank(x), false);
    bounds.squeezed = om_param_each(r, "squeeze_mask", om_rank(x), false);
    return om_ml_slice(r->g, x, &bounds);
}

static om_value raise_slice_by_index(om_raiser *r)
{
    return sliced(r, om_operand(r, "x"));
}

static om_value raise_slice_by_size(om_raiser *r)
{
    om_value x = om_operand(r, "x");
    om_ints begin = om_param_each(r, "begin", om_rank(x), 0);
    om_ints size = om_param_each(r, "size", om_rank(x), -1);
    for (int i = 0; i < om_rank(x); i++) {
        begin.at[i] += begin.at[i] < 0 ? om_dim(x, i) : 0;
        size.at[i] = size.at[i] == -1 ? om_dim(x, i) - begin.at[i] : size.at[i];
    }
    return om_slice(r->g, x, begin, size, om_ints_fill(om_rank(x), 1));
}

/* The bounds `name`, which may be computed, as positions from 0 to the size of each axis. Masked ones are `usual`. */
static om_value block_bounds(om_raiser *r, om_value x, const char *name, const char *mask, om_ints usual)
{
    om_graph *g = r->g;
    om_value sizes = om_const_list(g, OM_I32, om_shape(x));
    om_value given = om_wrap_indices(g, om_cast(g, om_operand(r, name), OM_I32), sizes);
    om_value inside = om_binary(g, OM_MINIMUM, om_binary_scalar(g, OM_MAXIMUM, given, 0), sizes);
    om_value masked = om_const_list(g, OM_BOOL, om_param_each(r, mask, om_rank(x), false));
    return om_select(g, masked, om_const_list(g, OM_I32, usual), inside);
}

/* Without strides the update is one block, whose place need not be known. */
static om_value update_block(om_raiser *r, om_value x)
{
    om_graph *g = r->g;
    om_ints squeezed = om_param_each(r, "squeeze_mask", om_rank(x), false);
    om_value update = om_operand(r, "update");
    om_value begin = block_bounds(r, x, "begin", "begin_mask", om_ints_fill(om_rank(x), 0));
    om_value end = block_bounds(r, x, "end", "end_mask", om_shape(x));
    end = om_select(g, om_const_list(g, OM_BOOL, squeezed), om_binary_scalar(g, OM_ADD, begin, 1), end);
    om_ints shape = {0};
    for (int i = 0, kept = 0; i < om_rank(x); i++)
        om_push(&shape, squeezed.at[i] ? 1 : om_dim(update, kept++));
    return om_build(g, OM_SLICE_UPDATE, (om_value[]){x, om_reshape(g, update, shape), begin, end}, 4, NULL);
}

static om_value raise_slice_update(om_raiser *r)
{
    om_graph *g = r->g;
    om_value x = om_operand(r, "x");
    if (om_ints_equal(om_param_each(r, "stride", om_rank(x), 1), om_ints_fill(om_rank(x), 1)))
        return update_block(r, x);
    om_value places = sliced(r, om_reshape(g, om_iota(g, OM_I32, om_count(x)), om_shape(x)));
    om_value update = om_reshape(g, om_operand(r, "update"), OM_INTS(-1));
    om_value flat = om_reshape(g, x, OM_INTS(-1));
    om_value updated = om_scatter(g, flat, om_reshape(g, places, OM_INTS(-1)), update, 0, OM_SCATTER_UPDATE);
    return om_reshape(g, updated, om_shape(x));
}

static om_value raise_split(om_raiser *r)
{
    om_graph *g = r->g;
    om_value x = om_operand(r, "x");
    int axis = om_param_axis(r, "axis", om_rank(x), 0);
    int count = OM_MAX(r->op->n_outputs, 1);
    om_value given = om_optional(r, "split_sizes");
    const int64_t *sizes = given && om_need_known(r, given, "split_sizes") ? om_force_ints(g, given) : NULL;
    if (given ? om_count(given) != count : om_dim(x, axis) % count != 0)
        return om_fail(g, OM_INVALID, "it cannot split an axis of %lld into its %d results", (long long)om_dim(x, axis),
                       count);
    om_value first = x;
    int64_t begin = 0;
    for (int i = 0; i < count && !om_failed(g); i++) {
        om_value part = om_narrow(g, x, axis, begin, sizes ? sizes[i] : om_dim(x, axis) / count);
        om_set_result(r, i, part);
        begin += om_dim(part, axis);
        first = i == 0 ? part : first;
    }
    return first;
}

static om_value raise_stack(om_raiser *r)
{
    int count;
    const om_value *values = om_operands(r, "values", &count);
    return om_ml_stack(r->g, values, count, om_param_axis(r, "axis", om_rank(values[0]) + 1, 0));
}

static om_value raise_concat(om_raiser *r)
{
    int count;
    const om_value *values = om_operands(r, "values", &count);
    if (om_rank(values[0]) == 0)
        return om_ml_stack(r->g, values, count, 0);
    int axis = om_param_axis(r, "axis", om_rank(values[0]), 0);
    return om_ml_concat(r->g, values, count, axis, om_param_flag(r, "interleave", false));
}

static om_value raise_tile(om_raiser *r)
{
    om_value x = om_operand(r, "x");
    return om_tile(r->g, x, om_param_each(r, "reps", om_rank(x), 1));
}

/* The amounts are for the last axes. */
static om_value raise_pad(om_raiser *r)
{
    om_value x = om_operand(r, "x");
    om_ints pad = om_known_ints(r, om_operand(r, "pad"), "pad");
    om_pad_mode mode = (om_pad_mode)om_param_choice(r, "mode", om_mil_pad_modes, OM_PAD_CONSTANT);
    if (pad.count % 2 != 0 || pad.count > 2 * om_rank(x))
        return om_fail(r->g, OM_INVALID, "it has %d amounts for %d axes", pad.count, om_rank(x));
    pad = om_ints_join(om_ints_fill(2 * om_rank(x) - pad.count, 0), pad);
    return om_pad(r->g, x, pad, mode, om_param_real(r, "constant_val", 0));
}

static om_value raise_crop(om_raiser *r)
{
    om_value x = om_operand(r, "x");
    om_ints height = om_param_each(r, "crop_height", 2, 0);
    return om_ml_crop(r->g, x, om_ints_join(height, om_param_each(r, "crop_width", 2, 0)));
}

static om_value raise_to_space(om_raiser *r)
{
    om_value x = om_operand(r, "x");
    int64_t size = om_param_size(r, r->row->variant == OM_BLOCKS_AFTER_CHANNELS ? "upscale_factor" : "block_size");
    return om_move_blocks(r->g, x, OM_INTS(size, size), (om_block_place)r->row->variant, true);
}

static om_value raise_to_depth(om_raiser *r)
{
    om_value x = om_operand(r, "x");
    int64_t size = om_param_size(r, r->row->variant == OM_BLOCKS_AFTER_CHANNELS ? "downscale_factor" : "block_size");
    return om_move_blocks(r->g, x, OM_INTS(size, size), (om_block_place)r->row->variant, false);
}

static om_value raise_space_to_batch(om_raiser *r)
{
    om_value x = om_operand(r, "x");
    om_ints pad = om_ints_join(om_ints_fill(4, 0), om_param_each(r, "paddings", 4, 0));
    om_value padded = om_pad(r->g, x, pad, OM_PAD_CONSTANT, 0);
    return om_move_blocks(r->g, padded, om_param_each(r, "block_shape", 2, 1), (om_block_place)r->row->variant, false);
}

static om_value raise_batch_to_space(om_raiser *r)
{
    om_value x = om_operand(r, "x");
    om_value image =
        om_move_blocks(r->g, x, om_param_each(r, "block_shape", 2, 1), (om_block_place)r->row->variant, true);
    return om_ml_crop(r->g, image, om_param_each(r, "crops", 4, 0));
}

const om_raise_row om_raise_shape_ops[] = {
    {"identity", .raise = raise_identity},
    {"shape", .raise = raise_shape},
    {"fill", .raise = raise_fill},
    {"fill_like", .raise = raise_fill_like},
    {"range_1d", .raise = raise_range},
    {"reshape", .raise = raise_reshape},
    {"reshape_like", .raise = raise_reshape_like},
    {"expand_dims", .raise = raise_expand_dims},
    {"squeeze", .raise = raise_squeeze},
    {"flatten2d", .raise = raise_flatten2d},
    {"transpose", .raise = raise_transpose},
    {"reverse", .raise = raise_reverse},
    {"slice_by_index", .raise = raise_slice_by_index},
    {"slice_by_size", .raise = raise_slice_by_size},
    {"slice_update", .raise = raise_slice_update},
    {"split", .raise = raise_split},
    {"stack", .raise = raise_stack},
    {"concat", .raise = raise_concat},
    {"tile", .raise = raise_tile},
    {"pad", .raise = raise_pad},
    {"crop", .raise = raise_crop},
    {"depth_to_space", raise_to_space, .variant = OM_BLOCKS_BEFORE_CHANNELS},
    {"space_to_depth", raise_to_depth, .variant = OM_BLOCKS_BEFORE_CHANNELS},
    {"pixel_shuffle", raise_to_space, .variant = OM_BLOCKS_AFTER_CHANNELS},
    {"pixel_unshuffle", raise_to_depth, .variant = OM_BLOCKS_AFTER_CHANNELS},
    {"batch_to_space", raise_batch_to_space, .variant = OM_BLOCKS_BEFORE_BATCH},
    {"space_to_batch", raise_space_to_batch, .variant = OM_BLOCKS_BEFORE_BATCH},
    {0},
};
