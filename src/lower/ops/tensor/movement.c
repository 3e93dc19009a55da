/* Operators that crop, pad or rearrange a tensor. */
#include <math.h>

#include "lower/lowering.h"

/* The axes that `count` entries of a list refer to: those given, or else the first ones. */
static om_ints axes_for(om_graph *g, om_ints given, int count, int rank)
{
    om_ints axes = om_distinct_axes(g, given.count ? given : om_ints_iota(count), rank);
    if (axes.count != count)
        om_fail(g, OM_INVALID, "'axes' has %d entries, but the other lists call for %d", axes.count, count);
    return om_failed(g) ? (om_ints){0} : axes;
}

/* ---- Slice ---- */

typedef struct span {
    om_size begin, size;
    int64_t step;
} span;

static om_size clamped_bound(om_size bound, om_size length, om_size lowest, om_size highest)
{
    if (om_surely_le(OM_MAX_ELEMENTS, bound))
        return om_size_max(highest, lowest);
    if (om_surely_le(bound, -OM_MAX_ELEMENTS - 1))
        return lowest;
    om_size from_start = om_size_add(bound, om_size_mul(length, om_size_at_most(bound, -1)));
    return om_size_max(om_size_min(from_start, highest), lowest);
}

static span resolve_span(om_size length, om_size start, om_size end, int64_t step)
{
    bool forward = step > 0;
    om_size last = forward ? length : om_size_sub(length, 1);
    /* As in ONNX Runtime, the largest integer means "to the end" in either direction. */
    if (!forward && (om_same(end, INT64_MAX) || om_same(end, INT32_MAX)))
        end = om_fixed(INT64_MIN);
    start = clamped_bound(start, length, om_fixed(0), last);
    end = clamped_bound(end, length, om_fixed(forward ? 0 : -1), last);
    step = OM_MAX(OM_MIN(step, OM_MAX_ELEMENTS), -OM_MAX_ELEMENTS);
    om_size reach = om_size_max(forward ? om_size_sub(end, start) : om_size_sub(start, end), 0);
    om_size size = om_size_ceil_div(reach, forward ? step : -step);
    size = forward || om_surely_le(1, length) ? size : om_size_min(size, length);
    return (span){om_same(size, 0) ? size : start, size, om_surely_le(size, 1) ? 1 : step};
}

/* clamped_bound for a value. */
static om_value clamped_value(om_graph *g, om_value bound, om_size length, om_size lowest, om_size highest)
{
    bound = om_clip(g, bound, -(double)om_size_high(length) - 1, (double)om_size_high(length));
    return om_clip_to_sizes(g, om_wrap_indices(g, bound, om_size_value(g, om_dtype_of(bound), length)), lowest,
                            highest);
}

static om_value unreshaped(om_value x)
{
    return x->kind == OM_RESHAPE && !x->known ? unreshaped(x->in[0]) : x;
}

/* How long x[start:end] can be. A window of x[start:start + 4] is common. */
static om_size longest_span(om_graph *g, om_size length, om_value start, om_value end)
{
    double width;
    end = unreshaped(end);
    for (int i = 0; end->kind == OM_ADD && !end->known && i < 2; i++)
        if (unreshaped(end->in[i]) == unreshaped(start) && om_is_splat(g, end->in[1 - i], &width) && width >= 0)
            return om_size_min(length, (int64_t)fmin(width, OM_MAX_ELEMENTS));
    return length;
}

static om_value slice_by_data(om_graph *g, const om_node *n, om_value x, int axis, om_value start, om_value end,
                              int64_t step)
{
    bool forward = step > 0;
    step = OM_MAX(OM_MIN(step, OM_MAX_EXACT_INTEGER), -OM_MAX_EXACT_INTEGER);
    om_size length = om_size_of(x, axis), last = forward ? length : om_size_sub(length, 1);
    int64_t stride = forward ? step : -step;
    om_size most = om_size_ceil_div(forward ? longest_span(g, length, start, end) : length, stride);
    if (!forward && (om_is_all(g, end, (double)INT64_MAX) || om_is_all(g, end, INT32_MAX)))
        end = om_like(g, end, -INFINITY);
    start = om_reshape(g, clamped_value(g, start, length, om_fixed(0), last), (om_ints){0});
    end = om_reshape(g, clamped_value(g, end, length, om_fixed(forward ? 0 : -1), last), (om_ints){0});
    om_value reach = om_plus(g, forward ? om_sub(g, end, start) : om_sub(g, start, end), (double)stride - 1);
    om_size size = om_bounded_size(g, n, om_binary_scalar(g, OM_FLOOR_DIV, reach, (double)stride), most);
    if (step == 1 && om_is_all(g, start, 0))
        return om_narrow(g, x, axis, 0, size);
    return om_gather(g, x, om_add(g, om_times(g, om_iota(g, om_dtype_of(start), size), (double)step), start), axis);
}

static void lower_slice_by_data(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0), starts = om_ranked_input(g, n, 1, 1, 1);
    int count = (int)OM_MIN(om_count(starts), OM_MAX_RANK + 1);
    om_value ends = om_required_input(g, n, 2, OM_INTS(count));
    om_ints steps = om_has_input(n, 4) ? om_input_ints(g, n, 4) : om_ints_fill(count, 1);
    om_ints axes = axes_for(g, om_list_operand(g, n, "axes", 3, n->variant), count, om_rank(x));
    if (!OM_REQUIRE(g, steps.count == count && om_ints_find(steps, 0) < 0,
                    "there must be a step for each start, and none may be 0"))
        return;
    for (int i = 0; i < axes.count; i++)
        x = slice_by_data(g, n, x, (int)axes.at[i], om_element_of(g, starts, i), om_element_of(g, ends, i),
                          steps.at[i]);
    om_set_output(g, n, 0, x);
}

static void lower_slice(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    int moved_in = n->variant; /* the opset from which the bounds are inputs */
    if (n->opset < moved_in ? !om_has_attr(n, "starts") : !om_has_input(n, 1))
        om_fail(g, OM_INVALID, "'starts' is missing");
    if (n->opset >= moved_in && (om_is_data(om_input(g, n, 1)) || om_is_data(om_input(g, n, 2)))) {
        lower_slice_by_data(g, n);
        return;
    }
    om_sizes starts = om_sizes_operand(g, n, "starts", 1, moved_in);
    om_sizes ends = om_sizes_operand(g, n, "ends", 2, moved_in);
    om_ints steps = om_has_input(n, 4) ? om_input_ints(g, n, 4) : om_ints_fill(starts.count, 1);
    if (ends.count != starts.count || steps.count != starts.count)
        om_fail(g, OM_INVALID, "'starts', 'ends' and 'steps' have %d, %d and %d entries, but must have equally many",
                starts.count, ends.count, steps.count);
    if (om_ints_find(steps, 0) >= 0)
        om_fail(g, OM_INVALID, "a step is 0");
    om_ints axes = axes_for(g, om_list_operand(g, n, "axes", 3, moved_in), starts.count, om_rank(x));

    om_sizes begin = om_sizes_fill(om_rank(x), 0), size = om_sizes_of(x);
    om_ints strides = om_ints_fill(om_rank(x), 1);
    for (int i = 0; i < axes.count; i++) {
        int64_t axis = axes.at[i];
        span part = resolve_span(size.at[axis], starts.at[i], ends.at[i], steps.at[i]);
        begin.at[axis] = part.begin;
        size.at[axis] = part.size;
        strides.at[axis] = part.step;
    }
    om_set_output(g, n, 0, om_slice(g, x, begin, size, strides));
}

/* ---- Pad ---- */

enum { PAD_WRAP = OM_PAD_REPLICATE + 1 };

/* Removes what negative amounts call for, and leaves the positive amounts in `pad`. */
static om_value crop(om_graph *g, om_value x, om_sizes *pad)
{
    om_sizes begin = {0}, size = {0};
    for (int axis = 0; axis < om_rank(x); axis++) {
        om_size *amount = &pad->at[2 * (int64_t)axis], length = om_size_of(x, axis);
        om_size total = om_size_add(length, om_size_add(amount[0], amount[1]));
        if (!om_require_le(0, total))
            return om_fail(g, OM_INVALID, "'pads' removes more than the %s elements of axis %d",
                           om_size_spell(length).text, axis);
        om_size removed = om_size_add(om_size_min(amount[0], 0), om_size_min(amount[1], 0));
        om_size kept = om_size_max(om_size_add(length, removed), 0), added = om_size_sub(total, kept);
        om_sizes_push(&begin, om_size_max(om_size_sub(0, amount[0]), 0));
        om_sizes_push(&size, kept);
        amount[0] = om_size_min(om_size_max(amount[0], 0), added);
        amount[1] = om_size_sub(added, amount[0]);
    }
    return om_slice(g, x, begin, size, om_ints_fill(om_rank(x), 1));
}

static om_value pad_with_tensor(om_graph *g, om_value x, int axis, const om_size *amount, om_value filler)
{
    om_value parts[3] = {NULL, x, NULL};
    om_sizes shape = om_sizes_of(x);
    for (int side = 0; side < 2; side++) {
        shape.at[axis] = amount[side];
        parts[side ? 2 : 0] = om_broadcast(g, filler, shape);
    }
    return om_concat(g, parts, 3, axis);
}

/* Any amount of wrapping or reflection, as a gather of the positions that repeat with that period. */
static om_value pad_periodically(om_graph *g, om_value x, int axis, const om_size *amount, bool reflect)
{
    om_size length = om_size_of(x, axis);
    om_size period = reflect ? om_size_max(om_size_sub(om_size_mul(length, 2), 2), 1) : length;
    om_value at = om_iota(g, OM_I64, om_size_add(length, om_size_add(amount[0], amount[1])));
    at = om_binary_size(g, OM_SUB, at, amount[0]);
    om_value whole = om_size_value(g, OM_I64, period);
    at = om_floor_mod(g, at, whole);
    if (reflect)
        at = om_binary(g, OM_MINIMUM, at, om_sub(g, whole, at));
    return om_gather(g, x, at, axis);
}

static om_value pad_from_inside(om_graph *g, om_value x, om_sizes pad, int mode)
{
    for (int axis = 0; axis < om_rank(x); axis++) {
        om_size *amount = &pad.at[2 * (int64_t)axis], most = om_size_max(amount[0], amount[1]);
        om_size length = om_size_of(x, axis);
        if (!om_require_le(om_size_min(most, 1), length))
            return om_fail(g, OM_INVALID, "axis %d is empty, so it can only be padded with a constant", axis);
        bool goes_round = mode == PAD_WRAP || (mode == OM_PAD_REFLECT && !om_surely_le(om_size_add(most, 1), length));
        if (goes_round && !om_same(most, 0)) {
            x = pad_periodically(g, x, axis, amount, mode == OM_PAD_REFLECT);
            amount[0] = amount[1] = om_fixed(0);
        }
    }
    return mode == PAD_WRAP ? x : om_pad(g, x, pad, (om_pad_mode)mode, 0);
}

static om_value pad_with_constant(om_graph *g, const om_node *n, om_value x, om_sizes pad)
{
    om_value filler = om_optional_input(g, n, 2);
    if (!filler || om_is_empty(filler))
        return om_pad(g, x, pad, OM_PAD_CONSTANT, om_attr_real(g, n, "value", 0));
    if (filler->known && (om_is_float(om_dtype_of(x)) || om_is_all(g, filler, 0)))
        return om_pad(g, x, pad, OM_PAD_CONSTANT, om_input_real(g, n, 2, 0));
    filler = om_reshape(g, filler, (om_ints){0});
    for (int axis = 0; axis < om_rank(x); axis++)
        x = pad_with_tensor(g, x, axis, &pad.at[2 * (int64_t)axis], filler);
    return x;
}

/* ONNX lists all the amounts before and then all those after; the IR has a pair for each axis. */
static om_sizes pad_pairs(om_graph *g, const om_node *n, int rank)
{
    om_sizes given = om_sizes_operand(g, n, "pads", 1, 11), pad = om_sizes_fill(2 * rank, 0);
    om_ints axes = om_has_input(n, 3) ? om_distinct_axes(g, om_input_ints(g, n, 3), rank) : om_ints_iota(rank);
    if (given.count != 2 * axes.count)
        om_fail(g, OM_INVALID, "'pads' has %d entries for %d axes, but needs two for each", given.count, axes.count);
    for (int i = 0; i < given.count && !om_failed(g); i++) {
        if (om_size_low(given.at[i]) > OM_MAX_ELEMENTS || om_size_high(given.at[i]) < -OM_MAX_ELEMENTS)
            om_fail(g, OM_INVALID, "'pads' holds %s, which is larger than any tensor", om_size_spell(given.at[i]).text);
        else
            pad.at[2 * axes.at[i % axes.count] + i / axes.count] = given.at[i];
    }
    return pad;
}

static void lower_pad(om_graph *g, const om_node *n)
{
    static const char *const modes[] = {[OM_PAD_CONSTANT] = "constant",
                                        [OM_PAD_REFLECT] = "reflect",
                                        [OM_PAD_REPLICATE] = "edge",
                                        [PAD_WRAP] = "wrap",
                                        NULL};
    om_value x = om_input(g, n, 0);
    int mode = om_attr_choice(g, n, "mode", modes);
    om_sizes pad = pad_pairs(g, n, om_rank(x));
    x = crop(g, x, &pad);
    om_set_output(g, n, 0,
                  mode == OM_PAD_CONSTANT ? pad_with_constant(g, n, x, pad) : pad_from_inside(g, x, pad, mode));
}

static void lower_center_crop_pad(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_sizes sizes = om_input_sizes(g, n, 1), pad = om_sizes_fill(2 * om_rank(x), 0);
    om_ints axes = axes_for(g, om_attr_ints(g, n, "axes", om_ints_iota(om_rank(x))), sizes.count, om_rank(x));
    for (int i = 0; i < axes.count; i++) {
        if (!om_require_le(0, sizes.at[i]) || om_size_low(sizes.at[i]) > OM_MAX_ELEMENTS) {
            om_fail(g, OM_INVALID, "%s is not a shape", om_sizes_spell(sizes).text);
            return;
        }
        om_size growth = om_size_sub(sizes.at[i], om_size_of(x, (int)axes.at[i]));
        om_size before =
            om_size_add(om_size_div(om_size_max(growth, 0), 2), om_size_ceil_div(om_size_min(growth, 0), 2));
        pad.at[2 * axes.at[i]] = before;
        pad.at[2 * axes.at[i] + 1] = om_size_sub(growth, before);
    }
    x = crop(g, x, &pad);
    om_set_output(g, n, 0, om_pad(g, x, pad, OM_PAD_CONSTANT, 0));
}

/* ---- The rest ---- */

static void lower_trilu(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    if (om_rank(x) < 2)
        om_fail(g, OM_INVALID, "the input is %s, but must have two axes or more", om_value_spell(x).text);
    om_sizes matrix = OM_SIZES(om_size_of(x, -2), om_size_of(x, -1));
    om_value diagonal = om_positions(g, OM_I64, matrix, 0);
    if (om_has_input(n, 1)) {
        om_value k = om_reshape(g, om_input(g, n, 1), (om_ints){0});
        diagonal =
            om_add(g, diagonal, om_clip(g, k, (double)-om_size_high(matrix.at[0]), (double)om_size_high(matrix.at[1])));
    }
    om_kind side = om_attr_int(g, n, "upper", 1) ? OM_GREATER_EQUAL : OM_LESS_EQUAL;
    om_value kept = om_binary(g, side, om_positions(g, OM_I64, matrix, 1), diagonal);
    om_set_output(g, n, 0, om_zero_unless(g, kept, x));
}

/* 1 on failure. */
static int64_t block_size(om_graph *g, const om_node *n, om_value x)
{
    int64_t block = om_attr_int(g, n, "blocksize", 0);
    if (om_rank(x) != 4)
        om_fail(g, OM_INVALID, "the input is %s, but must be an image of rank 4", om_value_spell(x).text);
    if (block < 1 || block > UINT16_MAX)
        om_fail(g, OM_INVALID, "attribute 'blocksize' must be from 1 to %d", UINT16_MAX);
    return om_failed(g) ? 1 : block;
}

static om_block_place block_place(om_graph *g, const om_node *n)
{
    static const char *const modes[] = {"DCR", "CRD", NULL};
    return om_attr_choice(g, n, "mode", modes) ? OM_BLOCKS_AFTER_CHANNELS : OM_BLOCKS_BEFORE_CHANNELS;
}

static void lower_depth_to_space(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    int64_t b = block_size(g, n, x);
    if (!om_require_eq(om_size_mod(om_size_of(x, 1), b * b), 0))
        om_fail(g, OM_INVALID, "the %s channels are not a multiple of blocksize squared",
                om_size_spell(om_size_of(x, 1)).text);
    om_set_output(g, n, 0, om_move_blocks(g, x, OM_INTS(b, b), block_place(g, n), true));
}

static void lower_space_to_depth(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    int64_t b = block_size(g, n, x);
    if (!om_require_eq(om_size_mod(om_size_of(x, 2), b), 0) || !om_require_eq(om_size_mod(om_size_of(x, 3), b), 0))
        om_fail(g, OM_INVALID, "the height and width of %s are not multiples of blocksize", om_value_spell(x).text);
    om_set_output(g, n, 0, om_move_blocks(g, x, OM_INTS(b, b), block_place(g, n), false));
}

static void lower_reverse_sequence(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_value lengths = om_input(g, n, 1);
    int64_t time_axis = om_attr_int(g, n, "time_axis", 0), batch_axis = om_attr_int(g, n, "batch_axis", 1);
    if (om_rank(x) < 2 || (time_axis != 0 && time_axis != 1) || batch_axis != 1 - time_axis) {
        om_fail(g, OM_INVALID, "'time_axis' and 'batch_axis' must be the first two axes of the input");
        return;
    }
    om_sizes shape = om_sizes_of(x), grid = om_sizes_part(shape, 0, 2), per_row = grid;
    per_row.at[time_axis] = om_fixed(1);
    lengths = om_reshape(g, lengths, per_row);
    om_value time = om_positions(g, om_dtype_of(lengths), grid, (int)time_axis);
    om_value mirrored = om_sub(g, om_binary_scalar(g, OM_SUB, lengths, 1), time);
    om_value source = om_select(g, om_binary(g, OM_LESS, time, lengths), mirrored, time);
    source = om_reshape(g, source, om_sizes_join(grid, om_sizes_fill(shape.count - 2, 1)));
    om_set_output(g, n, 0, om_gather_along_axis(g, x, om_broadcast(g, source, shape), (int)time_axis));
}

const om_onnx_op om_movement_ops[] = {
    {"CenterCropPad", 18, .lower = lower_center_crop_pad, .known = OM_OPERAND(1), .inputs = 2, .attributes = "axes"},
    {"DepthToSpace", 1, .lower = lower_depth_to_space, .inputs = 1, .attributes = "blocksize mode"},
    {"DynamicSlice", 1, lower_slice, 1, .known = OM_OPERAND(1) | OM_OPERAND(2) | OM_OPERAND(3), .inputs = 4},
    {"Pad", 2, .lower = lower_pad, .known = OM_OPERAND(1) | OM_OPERAND(3), .inputs = 4,
     .attributes = "mode pads value"},
    {"ReverseSequence", 10, .lower = lower_reverse_sequence, .indices = OM_OPERAND(1), .inputs = 2,
     .attributes = "batch_axis time_axis"},
    {"Slice", 1, lower_slice, 10, .counted = OM_OPERAND(1) | OM_OPERAND(2),
     .known = OM_OPERAND(1) | OM_OPERAND(2) | OM_OPERAND(3) | OM_OPERAND(4), .inputs = 5,
     .attributes = "axes ends starts"},
    {"SpaceToDepth", 1, .lower = lower_space_to_depth, .inputs = 1, .attributes = "blocksize mode"},
    {"Trilu", 14, .lower = lower_trilu, .inputs = 2, .attributes = "upper"},
    {"Trilu", 1, .lower = lower_trilu, .domain = OM_MICROSOFT, .inputs = 2, .attributes = "upper"},
    {0},
};
