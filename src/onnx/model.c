/* The life of an om_onnx_model, and ONNX's element types. */
#include "onnx/model.h"

#include <stdlib.h>
#include <string.h>

#include "base/wildcard.h"

/* By TensorProto.DataType. */
static const struct {
    const char *name;
    om_dtype dtype;
} elem_types[] = {
    {"undefined", OM_NO_DTYPE},
    {"float32", OM_F32},
    {"uint8", OM_U8},
    {"int8", OM_I8},
    {"uint16", OM_U16},
    {"int16", OM_I16},
    {"int32", OM_I32},
    {"int64", OM_I64},
    {"string", OM_NO_DTYPE},
    {"bool", OM_BOOL},
    {"float16", OM_F16},
    {"float64", OM_F64},
    {"uint32", OM_U32},
    {"uint64", OM_U64},
    {"complex64", OM_NO_DTYPE},
    {"complex128", OM_NO_DTYPE},
    {"bfloat16", OM_NO_DTYPE},
    {"float8e4m3fn", OM_NO_DTYPE},
    {"float8e4m3fnuz", OM_NO_DTYPE},
    {"float8e5m2", OM_NO_DTYPE},
    {"float8e5m2fnuz", OM_NO_DTYPE},
    {"uint4", OM_U8},
    {"int4", OM_I8},
    {"float4e2m1", OM_NO_DTYPE},
    {"float8e8m0", OM_NO_DTYPE},
    {"uint2", OM_NO_DTYPE},
    {"int2", OM_NO_DTYPE},
};

static bool is_listed(int elem_type)
{
    return elem_type >= 0 && elem_type < OM_COUNT(elem_types);
}

om_dtype om_onnx_dtype(int elem_type)
{
    return is_listed(elem_type) ? elem_types[elem_type].dtype : OM_NO_DTYPE;
}

int om_onnx_elem_type(om_dtype dtype)
{
    for (int i = 0; i < OM_COUNT(elem_types); i++)
        if (elem_types[i].dtype == dtype)
            return i;
    return OM_ONNX_UNDEFINED;
}

const char *om_onnx_elem_name(int elem_type)
{
    return is_listed(elem_type) ? elem_types[elem_type].name : "an unknown type";
}

void om_onnx_unpack_nibbles(int elem_type, const uint8_t *packed, size_t count, uint8_t *out)
{
    unsigned sign = elem_type == OM_ONNX_INT4 ? 8 : 0;
    for (size_t i = 0; i < count; i++)
        out[i] = (uint8_t)((((packed[i / 2] >> (i % 2 * 4)) & 15U) ^ sign) - sign);
}

om_status om_onnx_model_create(om_onnx_model **out, om_error *error)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return om_no_memory(error);
    (*out)->producer = "";
    (*out)->doc = "";
    return OM_OK;
}

void om_onnx_model_destroy(om_onnx_model *model)
{
    if (!model)
        return;
    for (int i = 0; i < model->mappings.count; i++)
        om_unmap(&model->mappings.at[i]);
    om_arena_free(&model->arena);
    free(model);
}

const om_onnx_attr *om_onnx_find_attr(const om_onnx_node *node, const char *name)
{
    for (int i = 0; i < node->n_attrs; i++)
        if (strcmp(node->attrs[i].name, name) == 0)
            return &node->attrs[i];
    return NULL;
}

bool om_names_a_node(const om_onnx_graph *graph, const char *name)
{
    for (int n = 0; n < graph->n_nodes; n++) {
        const om_onnx_node *node = &graph->nodes[n];
        if (om_matches(name, node->name) || om_matches(name, node->op_type))
            return true;
        for (int i = 0; i < node->n_attrs; i++)
            if (node->attrs[i].type == OM_ONNX_ATTR_GRAPH && om_names_a_node(node->attrs[i].graph, name))
                return true;
    }
    return false;
}
