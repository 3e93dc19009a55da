/* Small integer tensors that come from sizes. Each element stays an expression through Shape, Gather, Concat and
 * arithmetic, so that the Reshape at the end of such a chain knows what it is given. */
#include "ir/internal.h"

#include <stdlib.h>

om_value om_size_tensor(om_graph *g, om_dtype dtype, om_ints shape, om_sizes elements)
{
    if (!om_varying(elements))
        return om_const_ints(g, dtype, shape, om_hints(elements).at);
    om_attrs attr = {.dtype = om_is_float(dtype) ? OM_I64 : dtype, .shape = shape};
    OM_SET_SIZES(g, &attr, size, elements);
    return om_cast(g, om_build(g, OM_SIZES_VALUE, NULL, 0, &attr), dtype);
}

om_value(om_size_value)(om_graph *g, om_dtype dtype, om_size size)
{
    if (!om_varies(size))
        return om_scalar(g, dtype, (double)om_pin(size));
    return om_size_tensor(g, dtype, (om_ints){0}, OM_SIZES(size));
}

om_value om_size_list(om_graph *g, om_dtype dtype, om_sizes sizes)
{
    return om_size_tensor(g, dtype, OM_INTS(sizes.count), sizes);
}

static bool is_small(om_value value)
{
    return !value->expressions && om_count(value) <= OM_MAX_INTS && !om_is_float(om_dtype_of(value));
}

bool om_holds_sizes(om_graph *g, om_value value, om_sizes *elements)
{
    *elements = value->kind == OM_SIZES_VALUE ? OM_ATTR_SIZES(value->attr, size) : (om_sizes){0};
    if (!value->known || !is_small(value))
        return value->kind == OM_SIZES_VALUE;
    const int64_t *items = om_count(value) ? om_force_ints(g, value) : NULL;
    for (int i = 0; items && i < om_count(value); i++)
        om_sizes_push(elements, items[i]);
    return !om_failed(g);
}

/* A constant in the shape of `value` that numbers its elements, from `first`. */
static om_value numbered(om_graph *g, om_value value, int64_t first)
{
    om_value numbers = om_binary_scalar(g, OM_ADD, om_iota(g, OM_I64, om_count(value)), (double)first);
    return om_reshape(g, numbers, om_shape(value));
}

static bool read_numbers(om_graph *g, om_value numbers, om_ints *out)
{
    om_sizes at;
    if (!numbers->known || !om_holds_sizes(g, numbers, &at))
        return false;
    *out = om_pin_all(at);
    return true;
}

/* The op itself moves the numbers of the elements. */
bool om_moved_elements(om_graph *g, const om_op *op, om_ints *out)
{
    om_value *in = OM_GRAPH_NEW(g, om_value, op->n_in);
    int64_t count = 0;
    for (int i = 0; in && i < op->n_in; i++) {
        bool is_data = i == 0 || om_has_flag(op, OM_VARIADIC);
        if (!is_data && !op->in[i]->known) /* indices that follow the sizes */
            return false;
        in[i] = is_data ? numbered(g, op->in[i], count) : op->in[i];
        count += is_data ? om_count(op->in[i]) : 0;
    }
    bool fixed =
        in && !op->attr->expressions[0] && !op->attr->expressions[1] && op->kind != OM_COPY && op->kind != OM_PAD;
    return fixed && read_numbers(g, om_build(g, op->kind, in, op->n_in, op->attr), out);
}

bool om_broadcast_elements(om_graph *g, om_value operand, const om_op *op, om_ints *out)
{
    return read_numbers(g, om_broadcast(g, numbered(g, operand, 0), om_shape(op)), out);
}

static om_sizes pick(om_sizes from, om_ints positions)
{
    om_sizes picked = {0};
    for (int i = 0; i < positions.count; i++)
        om_sizes_push(&picked, from.at[positions.at[i]]);
    return picked;
}

static bool fold_movement(om_graph *g, const om_op *op, om_sizes *out)
{
    om_sizes all = {0}, own;
    om_ints from;
    for (int i = 0; i < (om_has_flag(op, OM_VARIADIC) ? op->n_in : 1); i++) {
        if (!om_holds_sizes(g, op->in[i], &own))
            return false;
        all = om_sizes_join(all, own);
    }
    if (!om_moved_elements(g, op, &from))
        return false;
    *out = pick(all, from);
    return true;
}

static om_size is_equal(om_size a, om_size b)
{
    return om_size_min(om_size_at_most(a, b), om_size_at_most(b, a));
}

/* A truth is 0 or 1. False for an op that expressions cannot say. */
static bool combine(om_kind kind, const om_size *in, om_size *out)
{
    om_size a = in[0];
    om_size b = in[1];
    switch (kind) {
    case OM_CAST:
        *out = a;
        return true;
    case OM_ABS:
    case OM_RELU:
        *out = om_size_max(a, kind == OM_ABS ? om_size_sub(0, a) : om_fixed(0));
        return true;
    case OM_ADD:
    case OM_REDUCE_SUM:
        *out = om_size_add(a, b);
        return true;
    case OM_SUB:
        *out = om_size_sub(a, b);
        return true;
    case OM_MUL:
    case OM_REDUCE_PROD:
        *out = om_size_mul(a, b);
        return true;
    case OM_POW:
        *out = om_size_mul(a, a);
        return om_same(b, 2);
    case OM_FLOOR_DIV:
        if (om_varies(b) && om_divides(b, a, out))
            return true; /* where the divisor is 0, ONNX has no answer */
        *out = om_size_high(b) < 0 ? om_size_div(om_size_sub(0, a), om_size_sub(0, b)) : om_size_div(a, b);
        return om_size_high(b) < 0 || om_size_low(b) >= 0;
    case OM_MINIMUM:
    case OM_REDUCE_MIN:
    case OM_LOGICAL_AND:
        *out = om_size_min(a, b);
        return true;
    case OM_MAXIMUM:
    case OM_REDUCE_MAX:
    case OM_LOGICAL_OR:
        *out = om_size_max(a, b);
        return true;
    case OM_LOGICAL_NOT:
        *out = om_size_sub(1, a);
        return true;
    case OM_EQUAL:
        *out = is_equal(a, b);
        return true;
    case OM_NOT_EQUAL:
    case OM_LOGICAL_XOR:
        *out = om_size_sub(1, is_equal(a, b));
        return true;
    case OM_LESS_EQUAL:
    case OM_GREATER_EQUAL:
        *out = kind == OM_LESS_EQUAL ? om_size_at_most(a, b) : om_size_at_most(b, a);
        return true;
    case OM_LESS:
    case OM_GREATER:
        *out = om_size_sub(1, kind == OM_LESS ? om_size_at_most(b, a) : om_size_at_most(a, b));
        return true;
    case OM_SELECT:
        *out = om_varies(a) ? om_size_add(om_size_mul(a, om_size_sub(b, in[2])), in[2]) : om_pin(a) ? b : in[2];
        return true;
    default:
        return false;
    }
}

/* A number such as INT64_MAX may stand beside sizes, and be compared with them, but is no part of an expression. */
static bool is_moderate(om_size size)
{
    return om_size_low(size) > -((int64_t)1 << 36) && om_size_high(size) < (int64_t)1 << 36;
}

static bool combine_moderate(const om_op *op, const om_size *in, om_size *out)
{
    bool only_compares = !om_has_flag(op, OM_GROWS) && (op->kind != OM_SELECT || !om_varies(in[0]));
    bool passes = op->kind == OM_CAST || (op->kind == OM_MUL && (om_same(in[0], 1) || om_same(in[1], 1)));
    if (!only_compares && !passes && !(is_moderate(in[0]) && is_moderate(in[1]) && is_moderate(in[2])))
        return false;
    if (op->kind == OM_CAST && om_dtype_of(op) == OM_BOOL)
        return combine(OM_NOT_EQUAL, in, out);
    return combine(op->kind, in, out) && (passes || only_compares || is_moderate(*out));
}

static bool fold_elementwise(om_graph *g, const om_op *op, om_sizes *out)
{
    om_sizes operands[3] = {{0}};
    for (int k = 0; k < op->n_in; k++) {
        om_ints from;
        if (!om_holds_sizes(g, op->in[k], &operands[k]) || !om_broadcast_elements(g, op->in[k], op, &from))
            return false;
        operands[k] = pick(operands[k], from);
    }
    *out = operands[0];
    for (int i = 0; i < out->count; i++)
        if (!combine_moderate(op, (om_size[]){operands[0].at[i], operands[1].at[i], operands[2].at[i]}, &out->at[i]))
            return false;
    return true;
}

static bool fold_reduction(om_graph *g, const om_op *op, om_sizes *out)
{
    if (!om_is_single(op) || !om_holds_sizes(g, op->in[0], out) || !out->count)
        return false;
    for (; out->count > 1; out->count--)
        if (!combine_moderate(op, (om_size[]){out->at[0], out->at[out->count - 1], {0}}, &out->at[0]))
            return false;
    return true;
}

/* Whether the dtype holds them without wrapping. A size is taken to fit in 32 bits, as every dimension does. */
static bool fit(om_dtype dtype, om_sizes elements)
{
    for (int i = 0; i < elements.count; i++) {
        om_size size = elements.at[i];
        if (dtype == OM_I32 && om_varies(size) && om_assume_le(INT32_MIN, size) && om_assume_le(size, INT32_MAX))
            continue;
        if ((double)om_size_low(size) < om_dtype_lowest(dtype) || (double)om_size_high(size) > om_dtype_highest(dtype))
            return false;
    }
    return true;
}

om_value om_fold_sizes(om_graph *g, const om_op *op)
{
    om_sizes elements;
    bool folded = false;
    if (!g->symbols || !op->n_in || !is_small(op))
        return NULL;
    if (op->kind == OM_CAST && om_is_integer(om_dtype_of(op)) && om_is_float(om_dtype_of(op->in[0])))
        folded = om_truncate_ratios(g, op->in[0], &elements);
    else if (om_has_flag(op, OM_MOVES))
        folded = fold_movement(g, op, &elements);
    else if (om_is_elementwise(op))
        folded = fold_elementwise(g, op, &elements);
    else if (om_access_of(op) == OM_ACCESS_REDUCTION)
        folded = fold_reduction(g, op, &elements);
    return folded && fit(om_dtype_of(op), elements) ? om_size_tensor(g, om_dtype_of(op), om_shape(op), elements) : NULL;
}

static bool is_known(om_value value)
{
    return value->known;
}

/* `op` on other operands, with its sizes pinned. */
static om_value frozen(om_graph *g, om_value op, const om_value *in)
{
    om_attrs attr = *op->attr;
    for (const om_attr_def *def = om_op_defs[op->kind].attrs; def < om_op_defs[op->kind].attrs + OM_MAX_ATTRS; def++)
        if (def->name && def->type == OM_ATTR_SIZE_LIST)
            om_set_sizes(g, &attr, def->offset, om_fixed_sizes(om_pin_all(om_attr_sizes(op->attr, def->offset))));
    if (op->kind == OM_SIZES_VALUE)
        return om_const_ints(g, attr.dtype, attr.shape, attr.size.at);
    return op->kind == OM_IOTA ? om_iota(g, attr.dtype, attr.shape.at[0]) : om_build(g, op->kind, in, op->n_in, &attr);
}

om_value om_freeze(om_graph *g, om_value value)
{
    if (!value->from_sizes)
        return value;
    om_reached walk = om_reach(g, &value, 1, is_known);
    om_value *by_id = calloc((size_t)value->id + 1, sizeof *by_id);
    for (int i = 0; by_id && i < walk.count; i++) {
        om_value op = walk.at[i];
        om_value *in = OM_GRAPH_NEW(g, om_value, op->n_in);
        for (int k = 0; in && !op->known && k < op->n_in; k++)
            in[k] = by_id[op->in[k]->id];
        by_id[op->id] = op->known || !in ? op : frozen(g, op, in);
    }
    value = by_id && walk.count ? by_id[value->id] : om_out_of_memory(g);
    free(by_id);
    free(walk.at);
    return value;
}
