#include "passes/fingerprint.h"

#include <stdlib.h>

#include "ir/window.h"
#include "passes/view.h"

enum { LONGEST_CHAIN = 2 * OM_MAX_RANK + 4, DEEPEST = 32, LARGEST_COMPUTED = 1 << 22 };

static om_digest add_int(om_digest digest, int64_t value)
{
    return om_digest_add(digest, &value, sizeof value);
}

/* Padding beyond the last window is never read. */
static om_ints padding_in_use(om_value op)
{
    om_ints pad = op->attr->pad;
    for (int i = 0; 2 * i < pad.count; i++) {
        int64_t reach = (om_dim(op, i + 2) - 1) * op->attr->strides.at[i] + om_window_extent(op, i);
        pad.at[2 * i + 1] = OM_MAX(reach - pad.at[2 * i] - om_dim(op->in[0], i + 2), 0);
    }
    return pad;
}

static om_digest add_attributes(om_digest digest, om_value op)
{
    static const size_t sizes[] = {[OM_ATTR_INT] = sizeof(int),
                                   [OM_ATTR_BOOL] = sizeof(bool),
                                   [OM_ATTR_REAL] = sizeof(double),
                                   [OM_ATTR_DTYPE] = sizeof(om_dtype)};
    om_attrs attr = *op->attr;
    if (om_has_window(op))
        attr.pad = padding_in_use(op);
    const om_attr_def *defs = om_op_defs[op->kind].attrs;
    for (int i = 0; i < OM_MAX_ATTRS && defs[i].name; i++) {
        const void *field = (const char *)&attr + defs[i].offset;
        digest = defs[i].type == OM_ATTR_INTS ? om_digest_add_ints(digest, *(const om_ints *)field)
                                              : om_digest_add(digest, field, sizes[defs[i].type]);
    }
    return digest;
}

/* The result as runs of elements, each with the set of operands that are not broadcast along it. */
static om_digest add_broadcasting(om_digest digest, om_value op)
{
    om_ints sizes = {0};
    om_ints operands = {0};
    for (int axis = -om_rank(op); axis < 0; axis++) {
        int64_t present = 0;
        for (int i = 0; i < op->n_in; i++)
            present |= (int64_t)(om_dim(op->in[i], axis) > 1) << i;
        if (present && (!operands.count || operands.at[operands.count - 1] != present)) {
            om_push(&operands, present);
            om_push(&sizes, 1);
        }
        if (present)
            sizes.at[sizes.count - 1] *= om_dim(op, axis);
    }
    return om_digest_add_ints(om_digest_add_ints(digest, sizes), operands);
}

static om_digest add_shapes(om_digest digest, om_value op)
{
    if (om_is_elementwise(op))
        return add_broadcasting(digest, op);
    /* A dense layer takes its operand row by row, however the rows are arranged. */
    bool by_rows =
        op->kind == OM_LINEAR || (op->kind == OM_MATMUL && om_rank(op->in[1]) == 2 && !op->attr->transpose_x);
    for (int i = by_rows; i < op->n_in; i++)
        digest = om_digest_add_ints(digest, om_shape(op->in[i]));
    return add_int(digest, om_count(op));
}

static om_digest of_op(om_fingerprints *f, om_value op)
{
    om_digest digest = add_shapes(add_attributes(add_int((om_digest){0}, op->kind), op), op);
    for (int i = 0; i < op->n_in; i++) {
        om_digest operand = om_fingerprint(f, op->in[i]);
        digest = om_digest_add(digest, &operand, sizeof operand);
    }
    return digest;
}

static om_digest of_transpose(om_fingerprints *f, om_value op)
{
    om_value chain[LONGEST_CHAIN];
    om_value source = op;
    int length = 0;
    for (; length < LONGEST_CHAIN && om_is_layout(source); source = source->in[0])
        chain[length++] = source;
    om_strided_view view;
    if (!om_follow_layouts(chain, length, &view))
        return of_op(f, op);
    om_digest digest = om_fingerprint(f, source);
    return view.sizes.count > 1 ? om_digest_add_ints(om_digest_add_ints(digest, view.sizes), view.steps) : digest;
}

/* Without the operand's axes of size 1. */
static om_digest of_slice(om_fingerprints *f, om_value op)
{
    const om_attrs *a = op->attr;
    om_digest digest = add_int(om_fingerprint(f, op->in[0]), op->kind);
    for (int axis = 0; axis < om_rank(op); axis++)
        if (om_dim(op->in[0], axis) != 1)
            digest = om_digest_add_ints(
                digest, OM_INTS(om_dim(op->in[0], axis), a->begin.at[axis], a->size.at[axis], a->strides.at[axis]));
    return digest;
}

static bool is_worth_computing(const om_fingerprints *f, om_value value)
{
    return f->weights && value->known && (om_is_leaf(value) || value->kind == OM_TILE) &&
           om_count(value) <= LARGEST_COMPUTED && om_map_get(f->weights, &value->digest, sizeof value->digest) < 0;
}

static om_digest of_elements(om_graph *g, om_value value)
{
    void *elements = om_evaluate(g, value);
    om_digest digest = elements ? om_digest_bytes(elements, om_type_bytes(&value->type)) : value->digest;
    free(elements);
    return add_int(digest, om_dtype_of(value));
}

static om_digest work_out(om_fingerprints *f, om_value value)
{
    if (value->kind == OM_CONST)
        return add_int(value->weight->digest, om_dtype_of(value));
    if (is_worth_computing(f, value))
        return of_elements(f->g, value);
    if (value->kind == OM_RESHAPE)
        return om_fingerprint(f, value->in[0]);
    if (om_is_leaf(value) && value->kind != OM_TILE)
        return value->digest;
    if (value->kind == OM_SLICE)
        return of_slice(f, value);
    return value->kind == OM_TRANSPOSE ? of_transpose(f, value) : of_op(f, value);
}

om_digest om_fingerprint(om_fingerprints *f, om_value value)
{
    int at = om_map_get(&f->positions, &value->digest, sizeof value->digest);
    if (at >= 0)
        return f->known.at[at];
    if (f->depth == DEEPEST || om_failed(f->g))
        return value->digest;
    f->depth++;
    om_digest digest = work_out(f, value);
    f->depth--;
    om_arena *arena = &f->g->arena;
    if (!OM_APPEND(arena, &f->known, digest) ||
        !om_map_put(arena, &f->positions, &value->digest, sizeof value->digest, f->known.count - 1))
        om_out_of_memory(f->g);
    return digest;
}
