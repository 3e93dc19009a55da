/* The MIL for reshapes, slices and tiles. Where sizes vary, each takes a form with constant arguments if it has one,
 * since a program that computes no size can run on every compute unit. */
#include "coreml/program/emitter.h"
#include "ir/build.h"
#include "ir/guard.h"

static void begin_op(om_emitter *e, const char *type, om_mil_var *x)
{
    e->op.type = type;
    om_arg(e, "x", x);
}

/* Ends a step whose type has the axes `unknown` open, as well as those that vary. */
static om_mil_var *finish_open(om_emitter *e, om_dtype dtype, om_sizes shape, unsigned unknown)
{
    om_mil_type type = om_emitted_type(dtype, shape);
    for (int axis = 0; axis < type.rank; axis++)
        type.dim[axis] = om_has_axis(unknown, axis) ? OM_MIL_UNKNOWN : type.dim[axis];
    return om_finish_op(e, NULL, &type);
}

/* A -1 stands for the only size that varies, or else for one that would take arithmetic. */
static void begin_reshape(om_emitter *e, om_mil_var *x, om_sizes shape)
{
    om_ints varying = om_list_axes(om_varying(shape));
    int64_t open = varying.count == 1 ? varying.at[0] : -1;
    for (int i = 0; i < varying.count; i++) {
        om_size size = shape.at[varying.at[i]];
        if (!om_find_axis(e, size).value && (open < 0 || om_size_high(size) > om_size_high(shape.at[open])))
            open = varying.at[i];
    }
    if (open >= 0)
        shape.at[open] = om_fixed(-1);
    begin_op(e, "reshape", x);
    om_arg_sizes(e, "shape", shape);
}

void om_restore_fixed_axes(om_emitter *e, om_value op, unsigned unknown)
{
    om_sizes shape = om_sizes_of(op);
    if (unknown & ~om_varying(shape))
        begin_reshape(e, finish_open(e, om_dtype_of(op), shape, unknown), shape);
}

/* Whether `to` is `from` without the axes of size 1 at `dropped`, and with new ones at `added`. */
static bool differ_in_units(om_sizes from, om_sizes to, unsigned *dropped, unsigned *added)
{
    *dropped = *added = 0;
    for (int i = 0, k = 0; i < from.count || k < to.count;) {
        if (i < from.count && k < to.count && om_same(from.at[i], to.at[k])) {
            i++;
            k++;
        } else if (i < from.count && om_same(from.at[i], 1)) {
            *dropped |= 1U << i++;
        } else if (k < to.count && om_same(to.at[k], 1)) {
            *added |= 1U << k++;
        } else {
            return false;
        }
    }
    return true;
}

static void change_units(om_emitter *e, om_value op, unsigned dropped, unsigned added)
{
    om_mil_var *x = om_emit_value(e, op->in[0]);
    om_sizes between = {0};
    for (int axis = 0; axis < om_rank(op); axis++)
        if (!om_has_axis(added, axis))
            om_sizes_push(&between, om_size_of(op, axis));
    if (dropped) {
        begin_op(e, "squeeze", x);
        om_arg_ints(e, "axes", om_list_axes(dropped));
    }
    if (added) {
        begin_op(e, "expand_dims", dropped ? om_finish_step(e, om_dtype_of(op), between) : x);
        om_arg_ints(e, "axes", om_list_axes(added));
    }
}

/* The axis of the operand at which the second of the result's two axes begins, or 0. */
static int flattened_at(om_value op)
{
    om_sizes from = om_sizes_of(op->in[0]);
    for (int axis = 1; om_rank(op) == 2 && axis < from.count; axis++)
        if (om_same(om_sizes_product(om_sizes_part(from, 0, axis)), om_size_of(op, 0)))
            return axis;
    return 0;
}

void om_emit_reshape(om_emitter *e, om_value op)
{
    om_sizes shape = om_sizes_of(op);
    bool several = om_list_axes(om_varying(shape)).count > 1;
    unsigned dropped = 0;
    unsigned added = 0;
    if (several && differ_in_units(om_sizes_of(op->in[0]), shape, &dropped, &added) && (dropped || added)) {
        change_units(e, op, dropped, added);
    } else if (several && flattened_at(op)) {
        begin_op(e, "flatten2d", om_emit_value(e, op->in[0]));
        om_arg_int(e, "axis", flattened_at(op));
    } else {
        begin_reshape(e, om_emit_value(e, op->in[0]), shape);
    }
}

/* One axis of a slice in Python's manner: a negative bound counts from the end. */
typedef struct {
    om_size begin, end;
    int64_t stride;
    bool to_end; /* `end` is then 0 */
} cut;

static const cut whole = {.stride = 1, .to_end = true};

static void begin_slice(om_emitter *e, om_mil_var *x, const cut *cuts, int rank)
{
    om_sizes begin = {0}, end = {0};
    om_ints strides = {0}, from_start = {0}, to_end = {0};
    for (int i = 0; i < rank; i++) {
        om_sizes_push(&begin, cuts[i].begin);
        om_sizes_push(&end, cuts[i].end);
        om_push(&strides, cuts[i].stride);
        om_push(&to_end, cuts[i].to_end);
    }
    /* Once the list is computed, only the mask tells Core ML that an axis keeps its size. */
    for (int i = 0; i < rank; i++)
        om_push(&from_start, om_varying(begin) && om_same(begin.at[i], 0));
    begin_op(e, "slice_by_index", x);
    om_arg_sizes(e, "begin", begin);
    om_arg_sizes(e, "end", end);
    om_arg_ints(e, "stride", strides);
    om_arg_bools(e, "begin_mask", from_start);
    om_arg_bools(e, "end_mask", to_end);
    om_arg_bools(e, "squeeze_mask", om_ints_fill(rank, false));
}

/* A position as a constant that counts from the start or from the end, if it is one. */
static bool constant_bound(om_size position, om_size length, om_size *out)
{
    *out = om_varies(position) ? om_size_sub(position, length) : position;
    return !om_varies(*out) && (om_pin(*out) < 0) == om_varies(position);
}

static bool constant_cut(om_value op, int axis, cut *out)
{
    om_size length = om_size_of(op->in[0], axis);
    om_size size = om_size_of(op, axis);
    om_size begin = OM_ATTR_SIZES(op->attr, begin).at[axis];
    int64_t stride = op->attr->strides.at[axis];
    int64_t sign = stride < 0 ? -1 : 1;
    *out = (cut){.stride = stride};
    if (!constant_bound(begin, length, &out->begin))
        return false;
    om_size end = om_size_add(begin, om_size_add(om_size_mul(om_size_sub(size, 1), stride), sign));
    om_size room = stride < 0 ? om_size_add(begin, 1) : om_size_sub(length, begin);
    out->to_end = om_same(size, om_size_ceil_div(room, stride * sign));
    if (out->to_end || constant_bound(end, length, &out->end))
        return true;
    /* With a stride, the bound may lie beyond the last element. */
    for (int64_t spare = 0; spare < OM_MIN(stride, OM_MAX_INTS); spare++) {
        out->end = om_fixed(end.hint + spare - length.hint);
        if (om_pin(out->end) < 0 && om_same(size, om_size_ceil_div(om_size_add(room, out->end), stride)))
            return true;
    }
    return false;
}

/* The same elements, always forwards: a bound before the first element cannot be said. */
static cut computed_cut(om_value op, int axis)
{
    om_size begin = OM_ATTR_SIZES(op->attr, begin).at[axis];
    int64_t stride = op->attr->strides.at[axis];
    om_size last = om_size_add(begin, om_size_mul(om_size_sub(om_size_of(op, axis), 1), stride));
    return stride < 0 ? (cut){last, om_size_add(begin, 1), -stride} : (cut){begin, om_size_add(last, 1), stride};
}

/* Of an axis whose size it does not know, coremltools infers the size after a cut in just these cases. */
static bool plainly_takes_one(cut c)
{
    int64_t begin = om_pin(c.begin);
    int64_t end = om_pin(c.end);
    if (c.to_end)
        return begin == (c.stride < 0 ? 0 : -1);
    if (c.stride < 0)
        return begin < 0 && end < 0 && begin - end <= -c.stride;
    return begin >= 0 && end >= 0 && end - begin <= c.stride;
}

/* The axes that need computed bounds are cut first, by an op of their own, so that the others keep their sizes. */
void om_emit_slice(om_emitter *e, om_value op)
{
    cut computed[OM_MAX_RANK];
    cut constant[OM_MAX_RANK];
    om_sizes between = om_sizes_of(op->in[0]);
    unsigned unknown = om_varying(between);
    bool any_computed = false;
    bool any_constant = false;
    for (int i = 0; i < om_rank(op); i++) {
        computed[i] = whole;
        if (constant_cut(op, i, &constant[i])) {
            any_constant |= !om_same(between.at[i], om_size_of(op, i)) || constant[i].stride != 1;
            continue;
        }
        computed[i] = computed_cut(op, i);
        constant[i] = op->attr->strides.at[i] < 0 ? (cut){om_fixed(-1), .stride = -1, .to_end = true} : whole;
        between.at[i] = om_size_of(op, i);
        unknown |= 1U << i;
        any_computed = true;
        any_constant |= constant[i].stride < 0;
    }
    om_mil_var *x = om_emit_value(e, op->in[0]);
    if (any_computed)
        begin_slice(e, x, computed, om_rank(op));
    if (any_constant || !any_computed) {
        begin_slice(e, any_computed ? finish_open(e, om_dtype_of(op), between, unknown) : x, constant, om_rank(op));
        for (int i = 0; i < om_rank(op); i++)
            unknown &= ~((unsigned)plainly_takes_one(constant[i]) << i);
    }
    om_restore_fixed_axes(e, op, unknown);
}

static void begin_fill_like(om_emitter *e, om_mil_var *like, om_value element)
{
    e->op.type = "fill_like";
    om_arg(e, "ref_tensor", like);
    om_arg(e, "value", om_emit_constant(e, element));
}

/* The latest tensor of exactly this shape, or NULL. */
static om_value find_tensor(const om_emitter *e, om_sizes shape)
{
    for (int i = e->varying.count - 1; i >= 0; i--)
        if (om_all_same(om_sizes_of(e->varying.at[i]), shape))
            return e->varying.at[i];
    return NULL;
}

/* Fills `line`, of which one axis varies, as long as the axis `like`. */
static void begin_line(om_emitter *e, om_sizes line, om_emitted_axis like, om_value element)
{
    om_sizes edge = om_sizes_fill(om_rank(like.value), 1);
    edge.at[like.axis] = om_size_of(like.value, like.axis);
    om_mil_var *x = om_emit_value(e, like.value);
    if (!om_all_same(edge, om_sizes_of(like.value))) {
        cut cuts[OM_MAX_RANK];
        for (int i = 0; i < edge.count; i++)
            cuts[i] = i == like.axis ? whole : (cut){.end = om_fixed(1), .stride = 1};
        begin_slice(e, x, cuts, edge.count);
        x = om_finish_step(e, om_dtype_of(like.value), edge);
    }
    begin_fill_like(e, x, element);
    if (!om_all_same(edge, line))
        begin_reshape(e, om_finish_step(e, om_dtype_of(element), edge), line);
}

static void begin_fill(om_emitter *e, om_sizes shape, om_value element)
{
    om_value like = find_tensor(e, shape);
    om_ints varying = om_list_axes(om_varying(shape));
    om_size length = shape.at[varying.at[0]];
    if (like) {
        begin_fill_like(e, om_emit_value(e, like), element);
    } else if (om_same(om_sizes_product(shape), length) && om_find_axis(e, length).value) {
        begin_line(e, shape, om_find_axis(e, length), element);
    } else {
        e->op.type = "fill";
        om_arg_sizes(e, "shape", shape);
        om_arg(e, "value", om_emit_constant(e, element));
    }
}

/* A tile with computed counts has failed to load, but a product with 1s broadcasts and keeps every value. */
static void emit_broadcast(om_emitter *e, om_value op, om_sizes reps)
{
    om_value source = op->in[0];
    om_dtype dtype = om_dtype_of(op);
    om_sizes shape = om_sizes_of(source);
    if (source->known && om_is_single(source) && (e->computes_sizes || find_tensor(e, om_sizes_of(op)))) {
        begin_fill(e, om_sizes_of(op), om_reshape(e->g, source, (om_sizes){0}));
        return;
    }
    om_mil_var *x = om_emit_value(e, source);
    om_sizes fixed = reps;
    for (int axis = 0; axis < reps.count; axis++) {
        fixed.at[axis] = om_varies(reps.at[axis]) ? om_fixed(1) : reps.at[axis];
        shape.at[axis] = om_size_mul(shape.at[axis], fixed.at[axis]);
    }
    if (!om_same(om_sizes_product(fixed), 1)) {
        begin_op(e, "tile", x);
        om_arg_sizes(e, "reps", fixed);
    }
    for (int axis = 0; axis < reps.count; axis++) {
        if (!om_varies(reps.at[axis]))
            continue;
        x = e->op.n_args ? om_finish_step(e, dtype, shape) : x;
        om_sizes line = om_sizes_fill(reps.count, 1);
        line.at[axis] = shape.at[axis] = reps.at[axis];
        begin_fill(e, line, om_like(e->g, op, 1));
        om_mil_var *ones = om_finish_step(e, dtype, line);
        begin_op(e, dtype == OM_BOOL ? "logical_and" : "mul", x);
        om_arg(e, "y", ones);
    }
}

void om_emit_tile(om_emitter *e, om_value op)
{
    om_sizes reps = OM_ATTR_SIZES(op->attr, reps);
    if (om_varying(reps)) {
        emit_broadcast(e, op, reps);
        return;
    }
    begin_op(e, "tile", om_emit_value(e, op->in[0]));
    om_arg_sizes(e, "reps", reps);
}

void om_emit_blocks(om_emitter *e, om_value op)
{
    static const struct {
        const char *type, *parameter;
        om_dtype dtype;
    } ops[][2] = {
        [OM_BLOCKS_BEFORE_CHANNELS] = {{"depth_to_space", "block_size", OM_I32},
                                       {"space_to_depth", "block_size", OM_I32}},
        [OM_BLOCKS_AFTER_CHANNELS] = {{"pixel_shuffle", "upscale_factor", OM_I32},
                                      {"pixel_unshuffle", "downscale_factor", OM_U32}},
    };
    const om_attrs *a = op->attr;
    om_value size = om_scalar(e->g, ops[a->mode][a->reverse].dtype, (double)a->strides.at[0]);
    e->op.type = ops[a->mode][a->reverse].type;
    om_arg(e, ops[a->mode][a->reverse].parameter, om_emit_constant(e, size));
}

void om_emit_sizes_value(om_emitter *e, om_value op)
{
    om_sizes shape = om_sizes_of(op);
    om_begin_size_list(e, OM_ATTR_SIZES(op->attr, size));
    if (shape.count > 1)
        begin_reshape(e, om_finish_step(e, OM_I32, OM_SIZES(om_total(op))), shape);
    if (om_dtype_of(op) == OM_BOOL) {
        begin_op(e, "cast", om_finish_step(e, OM_I32, shape));
        om_arg_string(e, "dtype", "bool");
    }
}

void om_emit_iota(om_emitter *e, om_value op)
{
    om_arg_int(e, "start", 0);
    om_arg(e, "end", om_emit_size(e, om_size_of(op, 0)));
    om_arg_int(e, "step", 1);
}
