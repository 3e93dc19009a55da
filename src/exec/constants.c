/* Gives an executable its constants: in place if they are borrowed and fit for use, else prepared once in the store. */
#include <stdlib.h>

#include "base/file.h"
#include "exec/executable.h"
#include "exec/quantised.h"
#include "exec/store.h"
#include "ir/constant.h"

/* Sharing a smaller constant would cost more than a copy. */
enum { PRIVATE_BYTES = 64 };
/* Reading a smaller one where it is mapped would keep the large weights around it resident. */
enum { MAPPED_BYTES = 1 << 18 };

static const om_weight *weight_behind(om_value value)
{
    while (value->kind == OM_RESHAPE || value->kind == OM_COPY)
        value = value->in[0];
    return value->kind == OM_CONST ? value->weight : NULL;
}

static void release_weight(om_value value)
{
    const om_weight *weight = weight_behind(value);
    if (weight && weight->mapped)
        om_release_pages(weight->data, om_type_bytes(&value->type));
}

static om_status convert(om_executable *e, om_graph *g, om_value value, om_dtype dtype, om_prepared *out)
{
    om_tensor own = {value->type, om_evaluate(g, value)}, converted = own;
    if (!own.data)
        return g->error.status;
    release_weight(value);
    om_status status = OM_OK;
    if (dtype != own.type.dtype) {
        om_type type = own.type;
        type.dtype = dtype;
        status = om_tensor_alloc(&type, &converted, &g->error);
        if (status == OM_OK)
            om_cast_tensor(&converted, &own, e->pool);
        free(own.data);
    }
    out->data = converted.data;
    return status;
}

/* The elements of a known value, which may be unaligned: in place if it is a weight. NULL on failure. */
static void *borrow(om_graph *g, om_value value)
{
    const om_weight *weight = weight_behind(value);
    return weight ? (void *)weight->data : om_evaluate(g, value);
}

static void give_back(om_value value, void *elements)
{
    if (!weight_behind(value))
        free(elements);
    release_weight(value);
}

static om_status pack_quantised(om_executable *e, om_graph *g, om_value value, const om_weight_layout *layout,
                                om_prepared *out)
{
    om_quantised_weight weight;
    om_describe_quantised(value, &weight);
    om_value pairs = om_may_be_paired(layout, &weight) ? om_paired_codes(g, value->in[0]) : NULL;
    weight.paired = pairs != NULL;
    weight.codes.data = borrow(g, pairs ? pairs : value->in[0]);
    weight.scale.data = om_evaluate(g, value->in[1]);
    weight.offset.data = om_evaluate(g, value->in[2]);
    om_status status =
        om_failed(g) ? g->error.status : om_pack_quantised(layout, &weight, e->pool, &out->packed, &g->error);
    give_back(pairs ? pairs : value->in[0], weight.codes.data);
    free(weight.scale.data);
    free(weight.offset.data);
    return status;
}

static om_status pack(om_executable *e, om_graph *g, om_value value, const om_weight_layout *layout, om_prepared *out)
{
    if (layout->bits)
        return pack_quantised(e, g, value, layout, out);
    om_tensor tensor = {value->type, borrow(g, value)};
    if (!tensor.data)
        return g->error.status;
    om_status status = om_pack(layout, &tensor, e->pool, &out->packed, &g->error);
    give_back(value, tensor.data);
    return status;
}

/* `value` in `layout`, or if that is NULL, as a plain array of `dtype`. */
static om_prepared share(om_executable *e, om_graph *g, om_value value, om_dtype dtype, const om_weight_layout *layout)
{
    om_digest key = layout ? om_digest_add(value->digest, layout, sizeof *layout)
                           : om_digest_add(value->digest, &dtype, sizeof dtype);
    om_prepared prepared = {0};
    if (om_failed(g))
        return prepared;
    if (!om_exec_store_find(e->store, key, &prepared)) {
        om_status status = layout ? pack(e, g, value, layout, &prepared) : convert(e, g, value, dtype, &prepared);
        if (status != OM_OK || om_exec_store_add(e->store, key, &prepared, &g->error) != OM_OK)
            return (om_prepared){0};
    }
    if (OM_APPEND(&e->arena, &e->shared, key))
        return prepared;
    om_exec_store_release(e->store, key);
    (void)om_no_memory(&g->error);
    return (om_prepared){0};
}

const void *om_exec_constant(om_executable *e, om_graph *g, om_value value, om_dtype dtype)
{
    const om_weight *weight = weight_behind(value);
    size_t count = (size_t)om_count(value), width = om_dtype_size(dtype);
    if (weight && weight->borrowed && dtype == om_dtype_of(value) && (uintptr_t)weight->data % width == 0 &&
        (!weight->mapped || count * width >= MAPPED_BYTES))
        return weight->data;
    if (count * width > PRIVATE_BYTES)
        return share(e, g, value, dtype, NULL).data;

    const void *elements = om_force(g, value);
    void *copy = elements ? om_arena_alloc(&e->arena, count, width) : NULL;
    if (copy)
        om_convert_elements(dtype, copy, om_dtype_of(value), elements, count);
    else if (elements)
        (void)om_no_memory(&g->error);
    return copy;
}

const om_packed *om_exec_packed(om_executable *e, om_graph *g, om_value weight, const om_weight_layout *layout)
{
    return share(e, g, weight, OM_NO_DTYPE, layout).packed;
}
