/* What only a graph whose sizes vary needs. */
#include <math.h>

#include "passes/legalise/legalise.h"
#include "passes/view.h"

enum { LONGEST_CHAIN = 3 };

static om_value follow_layouts(om_value op, om_strided_view *view)
{
    om_value chain[LONGEST_CHAIN];
    int length = 0;
    for (; length < LONGEST_CHAIN && om_is_layout(op); op = op->in[0])
        chain[length++] = op;
    return length && om_follow_layouts(chain, length, view) ? op : NULL;
}

/* The side of the blocks that would turn the image `from` into `to`, or 0. */
static int64_t block_side(om_value from, om_value to, bool into_image)
{
    om_size area;
    if (!om_divides(om_size_of(into_image ? to : from, 1), om_size_of(into_image ? from : to, 1), &area) ||
        om_varies(area))
        return 0;
    int64_t side = (int64_t)sqrt((double)om_pin(area));
    om_value image = into_image ? to : from;
    om_value blocks = into_image ? from : to;
    bool fits = side > 1 && side * side == om_pin(area) && om_same(om_size_of(from, 0), om_size_of(to, 0));
    for (int axis = 2; fits && axis < 4; axis++)
        fits = om_same(om_size_of(blocks, axis), om_size_div(om_size_of(image, axis), side));
    return fits ? side : 0;
}

/* Reshapes and a transpose that shuffle pixels -> Core ML's op for that, which needs no size to be computed. */
static om_value recognise_blocks(om_graph *g, om_value op)
{
    om_strided_view view;
    om_value x = om_rank(op) == 4 && om_is_float(om_dtype_of(op)) ? follow_layouts(op, &view) : NULL;
    for (int form = 0; x && om_rank(x) == 4 && form < 4; form++) {
        om_attrs attr = {.mode = form / 2 ? OM_BLOCKS_AFTER_CHANNELS : OM_BLOCKS_BEFORE_CHANNELS, .reverse = form % 2};
        attr.strides = om_ints_fill(2, block_side(x, op, !attr.reverse));
        if (!attr.strides.at[0])
            continue;
        om_strided_view other;
        om_value moved = om_move_blocks(g, x, attr.strides, (om_block_place)attr.mode, !attr.reverse);
        if (follow_layouts(moved, &other) == x && om_all_same(view.sizes, other.sizes) &&
            om_all_same(view.steps, other.steps))
            return om_build(g, OM_MOVE_BLOCKS, &x, 1, &attr);
    }
    return NULL;
}

/* A tile with computed counts has failed to load, so each such axis is broadcast along a new one. */
static om_value tile_by_broadcasts(om_graph *g, om_value op)
{
    om_value x = op->in[0];
    om_sizes reps = OM_ATTR_SIZES(op->attr, reps);
    for (int axis = 0; axis < reps.count; axis++) {
        if (!om_varies(reps.at[axis]) || om_is_unit(x, axis))
            continue;
        om_sizes shape = om_sizes_of(x);
        shape.at[axis] = om_size_of(op, axis);
        x = om_reshape(g, om_tile(g, om_fold_to_3d(g, x, axis, axis), OM_SIZES(1, reps.at[axis], 1)), shape);
        reps.at[axis] = om_fixed(1);
    }
    return x == op->in[0] ? NULL : om_tile(g, x, reps);
}

om_value om_legalise_sized(om_pass *p, om_value op)
{
    om_graph *g = p->g;
    if (om_is(op, OM_SLICE) && op->in[0]->known && om_dtype_of(op) == OM_BOOL) /* it crashes the GPU's compiler */
        return om_binary_scalar(g, OM_NOT_EQUAL, om_with_operand(g, op, 0, om_cast(g, op->in[0], OM_F16)), 0);
    if (om_is(op, OM_TILE))
        return tile_by_broadcasts(g, op);
    return op->expressions && op->kind == OM_RESHAPE ? recognise_blocks(g, op) : NULL;
}

void om_assume_nothing_is_empty(om_graph *g)
{
    om_schedule schedule = om_symbol_count(g) ? om_schedule_create(g) : (om_schedule){0};
    for (int i = 0; i < schedule.count; i++) {
        om_value op = schedule.at[i];
        g->origin = op->origin;
        for (int axis = 0; op->expressions && axis < om_rank(op); axis++)
            om_assume_limit(om_fixed(1), om_size_of(op, axis), "Core ML has no empty tensors");
    }
    g->origin = NULL;
    om_schedule_free(&schedule);
}
