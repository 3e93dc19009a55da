/* Recognising positions: integer values whose elements count along one axis. */
#include "ir/internal.h"

enum { DEEPEST = 12, LONGEST_CONSTANT = 1 << 20, LARGEST_STEP = 1 << 20 };

static bool ramp_of(om_graph *g, om_value value, om_ramp *out, int depth);

static bool constant_ramp(om_graph *g, om_value value, om_ramp *out)
{
    int64_t count = om_count(value);
    int axis = om_ints_find(om_shape(value), count);
    const int64_t *at = count && count <= LONGEST_CONSTANT ? om_force_ints(g, value) : NULL;
    for (int64_t i = 0; at && i < count; i++)
        if (at[i] > OM_MAX_ELEMENTS || at[i] < -OM_MAX_ELEMENTS || (i && at[i] - at[i - 1] != at[1] - at[0]))
            return false;
    if (!at)
        return false;
    int64_t step = count > 1 ? at[1] - at[0] : 0;
    *out = (om_ramp){step ? axis : -1, om_fixed(at[0]), step};
    return !step || axis >= 0;
}

/* The axis of `to` that is `axis` of `from`, if a reshape between them leaves that whole; else -1. */
static int axis_after_reshape(om_value from, int axis, om_value to)
{
    om_size before = om_sizes_product(om_sizes_part(om_sizes_of(from), 0, axis));
    for (int i = 0; i < om_rank(to); i++)
        if (om_same(om_size_of(to, i), om_size_of(from, axis)) &&
            om_same(om_sizes_product(om_sizes_part(om_sizes_of(to), 0, i)), before))
            return i;
    return -1;
}

/* Carries the ramp of the first operand through an op that only moves it. */
static bool follow(om_value op, om_ramp *ramp)
{
    om_value x = op->in[0];
    int axis = ramp->axis;
    if (axis < 0)
        return om_has_flag(op, OM_MOVES) && op->n_in == 1;
    if (op->kind == OM_RESHAPE)
        ramp->axis = axis_after_reshape(x, axis, op);
    else if (op->kind == OM_TRANSPOSE)
        ramp->axis = om_ints_find(op->attr->perm, axis);
    else if (op->kind == OM_TILE)
        return om_same(om_size_of(op, axis), om_size_of(x, axis));
    else if (op->kind != OM_SLICE)
        return false;
    if (op->kind == OM_SLICE) {
        ramp->first = om_size_add(ramp->first, om_size_mul(OM_ATTR_SIZES(op->attr, begin).at[axis], ramp->step));
        ramp->step *= op->attr->strides.at[axis];
    }
    return ramp->axis >= 0;
}

static bool arithmetic(om_graph *g, om_value op, om_ramp *out, int depth)
{
    om_ramp in[2];
    for (int i = 0; i < 2; i++) {
        if (!ramp_of(g, op->in[i], &in[i], depth + 1))
            return false;
        in[i].axis += in[i].axis < 0 ? 0 : om_rank(op) - om_rank(op->in[i]);
    }
    if (in[0].axis >= 0 && in[1].axis >= 0)
        return false;
    int64_t sign = op->kind == OM_SUB ? -1 : 1;
    *out = (om_ramp){OM_MAX(in[0].axis, in[1].axis), om_size_add(in[0].first, om_size_mul(in[1].first, sign)),
                     in[0].step + sign * in[1].step};
    if (op->kind != OM_MUL)
        return true;
    om_size factor = in[in[0].axis >= 0].first;
    out->first = om_size_mul(in[0].first, in[1].first);
    out->step = om_varies(factor) ? 0 : om_pin(om_size_mul(out->step, factor));
    return out->axis < 0 || out->step;
}

static bool ramp_of(om_graph *g, om_value value, om_ramp *out, int depth)
{
    if (depth > DEEPEST || !om_dtype_in(om_dtype_of(value), OM_ONLY(OM_I32) | OM_ONLY(OM_I64)))
        return false;
    bool found = false;
    if (value->known && value->kind != OM_TILE) {
        found = constant_ramp(g, value, out);
    } else if (value->kind == OM_IOTA) {
        *out = (om_ramp){0, om_fixed(0), 1};
        found = true;
    } else if (value->kind == OM_SIZES_VALUE) {
        *out = (om_ramp){-1, OM_ATTR_SIZES(value->attr, size).at[0], 0};
        found = om_is_single(value);
    } else if (value->kind == OM_ADD || value->kind == OM_SUB || value->kind == OM_MUL) {
        found = arithmetic(g, value, out, depth);
    } else if (value->n_in == 1) {
        found = ramp_of(g, value->in[0], out, depth + 1) && (value->kind == OM_CAST || follow(value, out));
    }
    return found && out->step <= LARGEST_STEP && out->step >= -LARGEST_STEP;
}

bool om_is_ramp(om_graph *g, om_value value, om_ramp *out)
{
    return (value->known || value->from_sizes) && ramp_of(g, value, out, 0);
}

/* Elements that are first + the sum of steps[axis] * position, where no step is negative. */
typedef struct {
    om_size first;
    om_sizes steps;
} lattice;

static bool is_uniform(const lattice *l)
{
    return om_all_same(l->steps, om_sizes_fill(l->steps.count, 0));
}

static bool lattice_of(om_graph *g, om_value x, lattice *out, int depth);

static bool combine_lattices(om_graph *g, om_value op, lattice *out, int depth)
{
    lattice in[2];
    for (int i = 0; i < 2; i++) {
        if (!lattice_of(g, op->in[i], &in[i], depth + 1))
            return false;
        in[i].steps = om_sizes_join(om_sizes_fill(om_rank(op) - in[i].steps.count, 0), in[i].steps);
    }
    bool adds = op->kind == OM_ADD;
    int other = is_uniform(&in[1]);
    *out = in[!other];
    out->first = adds ? om_size_add(out->first, in[other].first) : om_size_mul(out->first, in[other].first);
    for (int axis = 0; axis < om_rank(op); axis++) {
        om_size step = out->steps.at[axis];
        out->steps.at[axis] = adds ? om_size_add(step, in[other].steps.at[axis]) : om_size_mul(step, in[other].first);
    }
    return adds || is_uniform(&in[other]);
}

static bool lattice_of(om_graph *g, om_value x, lattice *out, int depth)
{
    om_ramp ramp;
    lattice inner;
    *out = (lattice){.steps = om_sizes_fill(om_rank(x), 0)};
    if (ramp_of(g, x, &ramp, depth) && ramp.step >= 0 && om_surely_le(0, ramp.first)) {
        out->first = ramp.first;
        out->steps.at[OM_MAX(ramp.axis, 0)] = om_fixed(ramp.step);
        return true;
    }
    if (depth > DEEPEST || !x->from_sizes)
        return false;
    if (x->kind == OM_ADD || x->kind == OM_MUL)
        return combine_lattices(g, x, out, depth);
    if (x->kind != OM_RESHAPE || !lattice_of(g, x->in[0], &inner, depth + 1))
        return false;
    out->first = inner.first;
    for (int axis = 0; axis < inner.steps.count; axis++) {
        int after = axis_after_reshape(x->in[0], axis, x);
        if (om_same(inner.steps.at[axis], 0) || om_is_unit(x->in[0], axis))
            continue;
        if (after < 0)
            return false;
        out->steps.at[after] = inner.steps.at[axis];
    }
    return true;
}

om_value om_gather_by_lattice(om_graph *g, const om_op *op)
{
    om_value indices = op->in[1]->kind == OM_RESHAPE ? op->in[1]->in[0] : op->in[1];
    lattice l;
    if (om_size_low(om_total(op)) < 1 || !lattice_of(g, indices, &l, 0))
        return NULL;
    om_size largest = l.first, count = om_fixed(1);
    bool in_order = true;
    for (int axis = om_rank(indices) - 1; axis >= 0; axis--) {
        largest = om_size_add(largest, om_size_mul(l.steps.at[axis], om_size_sub(om_size_of(indices, axis), 1)));
        in_order &= om_is_unit(indices, axis) || om_same(l.steps.at[axis], count);
        count = om_size_mul(count, om_size_of(indices, axis));
    }
    if (in_order)
        return om_reshape(g, om_narrow(g, op->in[0], op->attr->axis, l.first, count), om_sizes_of(op));
    if (!g->speculative && !om_require_le(1, om_size_sub(om_size_of(op->in[0], op->attr->axis), largest)))
        om_type_error(g, op, "the index %s is out of range", om_size_spell(largest).text);
    return NULL;
}

/* A gather_nd as a slice, which is how PyTorch exports the indexing of a mask. Each coordinate must be a ramp, and
 * those that count must do so in the order of the axes. */
om_value om_simplify_ramp_lookup(om_graph *g, const om_op *op)
{
    om_value x = op->in[0];
    om_value indices = op->in[1];
    int lookups = om_rank(indices) - 1;
    if (!indices->from_sizes || indices->kind != OM_CONCAT || indices->attr->axis != lookups ||
        !om_same(om_size_of(indices, -1), indices->n_in))
        return NULL;
    om_sizes shape = om_sizes_join(om_sizes_fill(lookups, 1), om_sizes_part(om_sizes_of(op), lookups, om_rank(op)));
    om_ramp ramps[OM_MAX_RANK];
    for (int i = 0, last = -1; i < indices->n_in; last = OM_MAX(last, ramps[i].axis), i++) {
        om_ramp *ramp = &ramps[i];
        if (!om_is_ramp(g, indices->in[i], ramp) || !om_surely_le(0, ramp->first) || ramp->step < 0 ||
            (ramp->axis >= 0 && ramp->axis <= last))
            return NULL;
    }
    for (int i = 0; i < indices->n_in; i++) {
        int axis = ramps[i].axis;
        if (axis >= 0)
            shape.at[axis] = om_size_of(indices, axis);
        x = om_slice_axis(g, x, i, ramps[i].first, axis < 0 ? om_fixed(1) : shape.at[axis], OM_MAX(ramps[i].step, 1));
    }
    return om_broadcast(g, om_reshape(g, x, shape), om_sizes_of(op));
}
