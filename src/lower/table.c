/* The ONNX operator table: the rows of all families, and finding a node's row. */
#include "lower/table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OM_FAMILY(name, title, role) extern const om_onnx_op om_##name##_ops[];
#include "lower/families.def"
#undef OM_FAMILY

const om_op_family om_op_families[] = {
#define OM_FAMILY(name, title, role) {title, role, om_##name##_ops},
#include "lower/families.def"
#undef OM_FAMILY
    {0},
};

bool om_index_operators(om_arena *arena, om_operator_index *index)
{
    for (const om_op_family *family = om_op_families; family->rows; family++) {
        for (const om_onnx_op *row = family->rows; row->name; row++) {
            const char *key = om_arena_printf(arena, "%s:%s", row->domain ? row->domain : "", row->name);
            if (!key || !om_map_put_name(arena, &index->positions, key, index->operators.count) ||
                !OM_APPEND(arena, &index->operators, (om_operator){row, family->role}))
                return false;
        }
    }
    return true;
}

om_operator om_find_operator(const om_operator_index *index, const om_onnx_node *node)
{
    char key[128]; /* longer than any row's. Printing into it would take an eighth of a small model's conversion */
    if (strlen(node->domain) + strlen(node->op_type) + sizeof ":" > sizeof key)
        return (om_operator){NULL, OM_ROLE_COMPUTES};
    stpcpy(stpcpy(stpcpy(key, node->domain), ":"), node->op_type);
    int position = om_map_get_name(&index->positions, key);
    return position < 0 ? (om_operator){NULL, OM_ROLE_COMPUTES} : index->operators.at[position];
}

static const char *or_else(const char *text, const char *fallback)
{
    return text ? text : fallback;
}

static om_refusal refuse_opset(om_arena *arena, const om_onnx_op *row, int opset)
{
    bool too_new = !row->domain && opset > OM_NEWEST_OPSET;
    if (opset >= row->since && !too_new)
        return (om_refusal){0};
    const char *cause = too_new ? om_arena_printf(arena, "opset %d is newer than onemil knows", opset)
                                : om_arena_printf(arena, "%s is taken from opset %d on, and the model has opset %d",
                                                  row->name, row->since, opset);
    const char *remedy = om_arena_printf(arena, "export with an opset from %d to %d, or use onnx.version_converter",
                                         OM_MAX(row->since, 7), OM_NEWEST_OPSET);
    return (om_refusal){or_else(cause, "the opset is not supported"), or_else(remedy, "export with another opset")};
}

static bool takes_attribute(const om_onnx_op *row, const om_onnx_attr *attr)
{
    size_t length = strlen(attr->name);
    for (const char *word = or_else(row->attributes, ""); *word; word += strcspn(word, " "), word += *word == ' ') {
        if (strcspn(word, " =") != length || strncmp(word, attr->name, length) != 0)
            continue;
        return word[length] != '=' ||
               (attr->type == OM_ONNX_ATTR_INT && attr->ints[0] == strtoll(word + length + 1, NULL, 10));
    }
    return strncmp(attr->name, "__", 2) == 0; /* ONNX leaves such names to tools, and gives them no meaning */
}

static om_refusal refuse_unknown_parts(om_arena *arena, const om_onnx_op *row, const om_node *n)
{
    static const char remedy[] = "export the model without that feature";
    for (int i = row->inputs; i < om_input_count(n); i++)
        if (om_has_input(n, i))
            return (om_refusal){
                or_else(om_arena_printf(arena, "onemil does not take its input %d", i), "it has an unknown input"),
                remedy};
    for (int i = OM_MAX(row->outputs, 1); i < om_output_count(n); i++)
        if (om_wants_output(n, i))
            return (om_refusal){
                or_else(om_arena_printf(arena, "onemil does not give its output %d", i), "it has an unknown output"),
                remedy};
    for (int i = 0; i < n->onnx->n_attrs; i++) {
        const om_onnx_attr *attr = &n->onnx->attrs[i];
        if (takes_attribute(row, attr))
            continue;
        const char *cause =
            om_arena_printf(arena, "onemil does not take its attribute '%s' with this value", attr->name);
        return (om_refusal){or_else(cause, "it has an unknown attribute"), remedy};
    }
    return (om_refusal){0};
}

static om_refusal refuse_values(om_arena *arena, const om_node *n, const int *values, int count)
{
    for (int i = 0; i < count; i++) {
        if (values[i] == OM_ONNX_ABSENT)
            continue;
        if (n->model->values.at[values[i]].rank > OM_MAX_RANK)
            return (om_refusal){"a tensor has a rank above 8", "merge neighbouring axes before exporting"};
        int elem_type = n->elem_types[values[i]];
        if (elem_type == OM_ONNX_UNDEFINED || om_onnx_dtype(elem_type) != OM_NO_DTYPE)
            continue;
        const char *cause = om_arena_printf(arena, "Core ML has no %s tensors", om_onnx_elem_name(elem_type));
        return (om_refusal){or_else(cause, "Core ML lacks an element type"),
                            elem_type == OM_ONNX_STRING ? "turn text into numbers before calling the model"
                                                        : "export the model in float32 or float16"};
    }
    return (om_refusal){0};
}

static om_refusal refuse_first_dtype(om_arena *arena, const om_onnx_op *row, const om_node *n)
{
    om_dtype dtype = om_onnx_dtype(om_input_elem_type(n, 0));
    if (!row->dtypes || dtype == OM_NO_DTYPE || om_dtype_in(dtype, row->dtypes))
        return (om_refusal){0};
    const char *cause = om_arena_printf(arena, "%s is not taken for %s", row->name, om_dtype_name(dtype));
    return (om_refusal){or_else(cause, "the dtype is not supported"), "cast its input to another dtype"};
}

om_refusal om_refusal_of(om_arena *arena, const om_onnx_op *row, const om_node *n)
{
    const om_onnx_node *node = n->onnx;
    if (!row) {
        const char *cause = om_arena_printf(arena, "onemil has no lowering for %s%s%s", node->domain,
                                            node->domain[0] ? "." : "", node->op_type);
        return (om_refusal){or_else(cause, "the operator is unknown"),
                            "export this part of the model with standard ONNX operators"};
    }
    if (!row->lower)
        return *row->unsupported;

    om_refusal refusal = refuse_opset(arena, row, node->opset);
    if (!refusal.cause)
        refusal = refuse_values(arena, n, node->in, node->n_in);
    if (!refusal.cause)
        refusal = refuse_values(arena, n, node->out, node->n_out);
    if (!refusal.cause)
        refusal = refuse_first_dtype(arena, row, n);
    if (!refusal.cause)
        refusal = refuse_unknown_parts(arena, row, n);
    if (!refusal.cause && row->refuse)
        refusal = (om_refusal){row->refuse(n), "export the model with another form of this operator"};
    return refusal.cause ? refusal : (om_refusal){0};
}
