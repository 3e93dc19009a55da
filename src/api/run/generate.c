/* Makes up inputs that a model accepts. Noise in a token id or a mask would only test the error paths. */
#include "api/run/sample.h"

#include <string.h>

#include "api/run/dimensions.h"
#include "api/run/open_inputs.h"

static bool only_rearranges(const om_onnx_node *node)
{
    static const char *const types[] = {"Cast",    "Expand", "Flatten",   "Identity", "Reshape",
                                        "Squeeze", "Slice",  "Transpose", "Unsqueeze"};
    for (int i = 0; i < OM_COUNT(types); i++)
        if (strcmp(node->op_type, types[i]) == 0)
            return node->n_in > 0 && node->n_out > 0 && node->out[0] != OM_ONNX_ABSENT;
    return false;
}

/* The entries along the gathered axis of a Gather's data, or 0 if the model does not say. */
static int64_t table_size(const om_onnx_model *model, const om_onnx_node *gather)
{
    const om_onnx_attr *attr = om_onnx_find_attr(gather, "axis");
    const om_onnx_value *table = &model->values.at[gather->in[0]];
    int64_t axis = attr && attr->type == OM_ONNX_ATTR_INT ? attr->ints[0] : 0;
    if (axis < 0 && table->rank > 0)
        axis += table->rank;
    return axis >= 0 && axis < table->rank ? OM_MAX(table->dim[axis], 0) : 0;
}

/* For each input, the size of the smallest table that it indexes, or 0. NULL if memory ran out. */
static int64_t *find_tables(om_arena *arena, const om_onnx_model *model, int n_inputs)
{
    int64_t *sizes = OM_NEW(arena, int64_t, n_inputs);
    if (!sizes || !model)
        return sizes;
    int *source = OM_NEW(arena, int, model->values.count); /* by value: an input plus one */
    if (!source)
        return NULL;
    for (int i = 0; i < n_inputs; i++)
        source[model->graph.inputs[i]] = i + 1;
    for (int i = 0; i < model->graph.n_nodes; i++) {
        const om_onnx_node *node = &model->graph.nodes[i];
        if (node->n_in < 1 || node->in[0] == OM_ONNX_ABSENT)
            continue;
        if (only_rearranges(node))
            source[node->out[0]] = source[node->in[0]];
        if (strncmp(node->op_type, "Gather", strlen("Gather")) != 0 || node->n_in < 2 ||
            node->in[1] == OM_ONNX_ABSENT || !source[node->in[1]])
            continue;
        int64_t size = table_size(model, node), *smallest = &sizes[source[node->in[1]] - 1];
        if (size && (!*smallest || size < *smallest))
            *smallest = size;
    }
    return sizes;
}

/* What GroupQueryAttention gives for a padded token means nothing, and differs between runtimes. */
static bool defines_padded_tokens(const om_onnx_model *model)
{
    for (int i = 0; model && i < model->graph.n_nodes; i++)
        if (strcmp(model->graph.nodes[i].op_type, "GroupQueryAttention") == 0)
            return false;
    return true;
}

/* Uniform in [0, 1), from a 64-bit linear congruential generator. */
static double next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (double)(*state >> 40) / (1 << 24);
}

/* An element is `low + span * random`, or follows its place along the last axis. */
typedef struct recipe {
    enum { NOISE, MASK, POSITIONS } kind;
    double low, span;
} recipe;

static recipe choose_recipe(const om_slot *slot, const om_tensor *tensors, int index, int64_t table, bool pads)
{
    const om_type *type = &tensors[index].type, *first = &tensors[0].type;
    if (slot->feature && slot->feature->below)
        return (recipe){NOISE, 0, om_type_count(type) == 1 ? 0 : (double)slot->feature->below};
    if (om_slot_is_image(slot) || (type->dtype == OM_U8 && !table && !strcasestr(slot->name, "mask")))
        return (recipe){NOISE, 0, 256};
    if (strcasestr(slot->name, "mask"))
        return pads ? (recipe){.kind = MASK} : (recipe){NOISE, 1, 0};
    if (om_is_float(type->dtype))
        return om_type_count(type) == 1 ? (recipe){NOISE, 0.5, 0.5} : (recipe){NOISE, -1, 2};
    if (strcasestr(slot->name, "position"))
        return (recipe){POSITIONS, 0, table ? (double)table : INT32_MAX};
    if (table)
        return (recipe){NOISE, 0, OM_MIN((double)table, om_dtype_highest(type->dtype))};
    if (strcasestr(slot->name, "len") && first->rank > 1)
        return (recipe){NOISE, (double)first->dim[1], 0};
    return om_type_count(type) == 1 ? (recipe){NOISE, 1, 0} : (recipe){NOISE, 0, 2};
}

static void fill(om_tensor *tensor, recipe how, bool whole, uint64_t *state)
{
    const om_type *type = &tensor->type;
    int64_t count = om_type_count(type), length = type->rank ? type->dim[type->rank - 1] : 1;
    char *next = tensor->data;
    for (int64_t i = 0; i < count; i++, next += om_dtype_size(type->dtype)) {
        double value = how.low + how.span * next_random(state);
        if (how.kind == MASK)
            value = i % length < length - length / 4; /* padded on the right */
        else if (how.kind == POSITIONS)
            value = (double)(i % length % (int64_t)how.span);
        else if (whole)
            value = (double)(int64_t)value;
        om_convert_elements(type->dtype, next, OM_F64, &value, 1);
    }
}

om_status om_fill_inputs(om_job *job, const om_onnx_model *model, om_slots inputs, om_known_table known,
                         om_tensor *tensors, om_error *error)
{
    int64_t *tables = find_tables(&job->arena, model, inputs.count);
    if (!tables)
        return om_no_memory(error);
    if (known.size && (!tables[known.input] || known.size < tables[known.input]))
        tables[known.input] = known.size;
    bool pads = defines_padded_tokens(model);
    uint64_t state = 1;
    for (int i = 0; i < inputs.count; i++) {
        const om_slot *slot = &inputs.at[i];
        om_type type = tensors[i].type;
        if (tensors[i].data || om_slot_is_optional(slot))
            continue;
        OM_TRY(om_tensor_alloc(&type, &tensors[i], error));
        fill(&tensors[i], choose_recipe(slot, tensors, i, tables[i], pads),
             om_slot_is_image(slot) || !om_is_float(type.dtype), &state);
    }
    return OM_OK;
}

om_status om_generate_inputs(om_job *job, const om_onnx_model *model, om_slots inputs, om_sizing sizing,
                             om_tensor *tensors, om_error *error)
{
    if (model) {
        OM_TRY(om_size_inputs(job, inputs, (om_sizing){sizing.largest}, tensors, error));
        OM_TRY(om_settle_inputs(job, model, inputs, tensors, error));
    }
    OM_TRY(om_guess_inputs(job, model, inputs, sizing, tensors, error));
    om_names open = {0};
    OM_TRY(om_explain_open_inputs(job, NULL, inputs, tensors, &open, error));
    if (open.count)
        return om_error_set(error, OM_UNSUPPORTED, "%s", open.at[0]);
    return om_fill_inputs(job, model, inputs, (om_known_table){0}, tensors, error);
}
