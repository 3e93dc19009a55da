/* Making constants, and asking about them. fold.c and stream.c compute them. */
#include "ir/internal.h"

#include <math.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

static bool check_type(om_graph *g, const om_type *type)
{
    om_error cause;
    if (om_type_check(type, &cause) != OM_OK)
        om_fail(g, cause.status, "%s", cause.message);
    return !om_failed(g);
}

static om_value add_const(om_graph *g, om_weight weight, bool copy)
{
    if (!check_type(g, &weight.type))
        return om_placeholder(g);
    size_t size = om_type_bytes(&weight.type);
    if (om_digest_equal(weight.digest, (om_digest){0}))
        weight.digest = (weight.mapped ? om_digest_mapped : om_digest_bytes)(weight.data, size);
    int64_t words[2 + OM_MAX_RANK] = {OM_CONST, weight.type.dtype};
    memcpy(words + 2, weight.type.dim, (size_t)weight.type.rank * sizeof *words);
    om_digest digest = om_digest_add(weight.digest, words, (size_t)(2 + weight.type.rank) * sizeof *words);
    om_value found = om_find_op(g, digest);
    if (found)
        return found;

    if (copy || !size) {
        weight.data = om_arena_copy(&g->arena, weight.data, size);
        weight.mapped = false;
    }
    om_op op = {
        .kind = OM_CONST, .known = true, .type = weight.type, .attr = om_placeholder(g)->attr, .digest = digest};
    op.weight = om_arena_copy(&g->arena, &weight, sizeof weight);
    if (!weight.data || !op.weight)
        return om_out_of_memory(g);
    om_value added = om_add_op(g, &op);
    if (!om_failed(g) && (uintptr_t)weight.data % om_dtype_size(weight.type.dtype) == 0)
        om_cell_of(added)->data = weight.data;
    return added;
}

om_value om_const_view(om_graph *g, const om_weight *weight)
{
    om_weight view = *weight;
    view.borrowed = true;
    return add_const(g, view, false);
}

om_value om_const(om_graph *g, const om_tensor *tensor)
{
    return add_const(g, (om_weight){.type = tensor->type, .data = tensor->data}, true);
}

om_value om_reshape_const(om_graph *g, om_value constant, const om_type *type)
{
    om_weight view = *constant->weight;
    view.type = *type;
    return add_const(g, view, false);
}

om_value om_materialise(om_graph *g, om_value value)
{
    if (value->kind == OM_CONST)
        return value;
    return add_const(g, (om_weight){.type = value->type, .data = om_force(g, value)}, false);
}

static om_value convert_const(om_graph *g, om_type type, om_dtype from, const void *values)
{
    if (!check_type(g, &type))
        return om_placeholder(g);
    om_tensor tensor = {type, om_alloc_aligned(om_type_bytes(&type))};
    if (!tensor.data)
        return om_out_of_memory(g);
    om_convert_elements(type.dtype, tensor.data, from, values, (size_t)om_type_count(&type));
    om_value result = om_const(g, &tensor);
    free(tensor.data);
    return result;
}

om_value om_const_reals(om_graph *g, om_dtype dtype, om_ints shape, const double *values)
{
    return convert_const(g, om_type_make(dtype, shape), OM_F64, values);
}

om_value om_const_ints(om_graph *g, om_dtype dtype, om_ints shape, const int64_t *values)
{
    return convert_const(g, om_type_make(dtype, shape), OM_I64, values);
}

om_value om_const_list(om_graph *g, om_dtype dtype, om_ints values)
{
    return om_const_ints(g, dtype, OM_INTS(values.count), values.at);
}

om_value om_scalar(om_graph *g, om_dtype dtype, double value)
{
    if (om_is_integer(dtype))
        value = fmin(fmax(value, om_dtype_lowest(dtype)), om_dtype_highest(dtype));
    return om_const_reals(g, dtype, (om_ints){0}, &value);
}

om_value om_like(om_graph *g, om_value x, double value)
{
    return om_scalar(g, om_dtype_of(x), value);
}

om_value(om_fill)(om_graph *g, om_dtype dtype, om_sizes shape, double value)
{
    return om_broadcast(g, om_scalar(g, dtype, value), shape);
}

enum { IOTA_ROW = 1 << 16 };

/* A sum of row starts and columns, which takes no memory until it is needed. */
static om_value lazy_iota(om_graph *g, om_dtype dtype, int64_t count)
{
    om_value rows = om_unsqueeze(g, om_iota(g, OM_I32, (count - 1) / IOTA_ROW + 1), 1);
    om_value starts = om_binary_scalar(g, OM_MUL, rows, IOTA_ROW);
    om_value all = om_reshape(g, om_add(g, starts, om_iota(g, OM_I32, IOTA_ROW)), OM_INTS(-1));
    return om_cast(g, om_narrow(g, all, 0, 0, count), dtype);
}

static om_value varying_iota(om_graph *g, om_size count)
{
    om_attrs attr = {.dtype = OM_I32};
    OM_SET_SIZES(g, &attr, shape, OM_SIZES(count));
    om_require_le(0, count);
    return om_build(g, OM_IOTA, NULL, 0, &attr);
}

om_value(om_iota)(om_graph *g, om_dtype dtype, om_size length)
{
    if (om_varies(length))
        return om_cast(g, varying_iota(g, length), dtype);
    int64_t count = om_pin(length);
    om_type type = om_type_make(dtype, OM_INTS(count));
    if (!check_type(g, &type) || !om_check_folded_size(g, &type, 0))
        return om_placeholder(g);
    if (count > IOTA_ROW)
        return lazy_iota(g, dtype, count);
    int32_t *values = om_alloc_aligned((size_t)count * sizeof *values);
    if (!values)
        return om_out_of_memory(g);
    for (int32_t i = 0; i < count; i++)
        values[i] = i;
    om_value result = convert_const(g, type, OM_I32, values);
    free(values);
    return result;
}

bool om_is_leaf(om_value value)
{
    enum { LARGE_TILE = 4096, TILE_GROWTH = 8, LARGE_WEIGHT = 64 };
    if (!value->known || value->kind == OM_COPY)
        return false;
    if (value->kind == OM_TILE)
        return om_count(value) < LARGE_TILE || om_count(value) < TILE_GROWTH * om_count(value->in[0]);
    if (om_has_flag(value, OM_DECOMPRESSES))
        return om_count(value) < LARGE_WEIGHT || om_count(value) < 2 * om_count(value->in[1]);
    return true;
}

const int64_t *om_force_ints(om_graph *g, om_value value)
{
    return om_force(g, om_cast(g, value, OM_I64));
}

const double *om_force_reals(om_graph *g, om_value value)
{
    return om_force(g, om_cast(g, value, OM_F64));
}

bool om_is_splat(om_graph *g, om_value value, double *element)
{
    enum { LARGEST_SCAN = 1 << 16 };
    while ((value->known || value->from_sizes) && (value->kind == OM_TILE || value->kind == OM_RESHAPE))
        value = value->in[0];
    if (!value->known || om_count(value) == 0 || om_count(value) > (value->weight ? LARGEST_SCAN : 1))
        return false;
    /* A constant is read where it lies, aligned or not. */
    const char *data = value->weight ? value->weight->data : om_force(g, value);
    size_t size = om_dtype_size(om_dtype_of(value));
    if (!data || memcmp(data, data + size, om_type_bytes(&value->type) - size) != 0)
        return false;
    alignas(int64_t) char first[sizeof(int64_t)];
    om_convert_elements(OM_F64, element, om_dtype_of(value), memcpy(first, data, size), 1);
    return true;
}

bool om_is_all(om_graph *g, om_value value, double element)
{
    double found = 0;
    return om_is_splat(g, value, &found) && found == element;
}
