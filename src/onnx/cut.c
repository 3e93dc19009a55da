#include "onnx/cut.h"

#include <string.h>

#include "base/text.h"

typedef OM_LIST(int) values;

static bool is_named(const om_onnx_model *model, int value, const char *name, size_t length)
{
    const char *own = value == OM_ONNX_ABSENT ? "" : model->values.at[value].name;
    return length && strncmp(own, name, length) == 0 && !own[length];
}

static int find_value(const om_onnx_model *model, const char *name, size_t length)
{
    const om_onnx_graph *graph = &model->graph;
    for (int i = 0; i < graph->n_outputs + graph->n_inputs; i++) {
        int value = i < graph->n_outputs ? graph->outputs[i] : graph->inputs[i - graph->n_outputs];
        if (is_named(model, value, name, length))
            return value;
    }
    for (const om_onnx_node *node = graph->nodes; node < graph->nodes + graph->n_nodes; node++)
        for (int k = 0; k < node->n_out; k++)
            if (is_named(model, node->out[k], name, length))
                return node->out[k];
    return OM_ONNX_ABSENT;
}

/* A viewer shows a node's name before its result's, so that is the usual mistake. Else the model's last values. */
static om_status refuse(const om_onnx_model *model, const char *name, int length, om_error *error)
{
    enum { SHOWN = 6 };
    const om_onnx_graph *graph = &model->graph;
    om_text names = {0};
    for (int n = graph->n_nodes - 1, shown = 0; n >= 0; n--) {
        const om_onnx_node *node = &graph->nodes[n];
        const char *result = node->n_out && node->out[0] != OM_ONNX_ABSENT ? model->values.at[node->out[0]].name : NULL;
        if (result && strncmp(node->name, name, (size_t)length) == 0 && !node->name[length]) {
            om_text_free(&names);
            return om_error_set(error, OM_BAD_OPTION, "--outputs names the node '%s'; name its result, '%s'",
                                node->name, result);
        }
        if (result && shown < SHOWN)
            om_text_printf(&names, "%s'%s'", shown++ ? ", " : "", result);
    }
    om_error_format(error, OM_BAD_OPTION,
                    "--outputs names '%.*s', which is no value of the model; its last values are %s", length, name,
                    om_text_string(&names));
    om_text_free(&names);
    return OM_BAD_OPTION;
}

/* A whole list may be one name that has a comma. */
static om_status add_outputs(om_onnx_model *model, const char *list, bool *needed, values *outputs, om_error *error)
{
    const char *separators = find_value(model, list, strlen(list)) == OM_ONNX_ABSENT ? "," : "";
    for (size_t length; *list; list += length + (list[length] != '\0')) {
        length = strcspn(list, separators);
        int value = find_value(model, list, length);
        if (value == OM_ONNX_ABSENT)
            return refuse(model, list, (int)length, error);
        if (!needed[value] && !OM_APPEND(&model->arena, outputs, value))
            return om_no_memory(error);
        needed[value] = true;
    }
    return OM_OK;
}

static void mark(bool *needed, const int *list, int count)
{
    for (int i = 0; i < count; i++)
        if (list[i] != OM_ONNX_ABSENT)
            needed[list[i]] = true;
}

static bool is_needed(const om_onnx_node *node, const bool *needed)
{
    for (int i = 0; i < node->n_out; i++)
        if (node->out[i] != OM_ONNX_ABSENT && needed[node->out[i]])
            return true;
    return false;
}

om_status om_onnx_cut(om_onnx_model *model, const char *const *lists, int count, om_error *error)
{
    om_onnx_graph *graph = &model->graph;
    bool *needed = OM_NEW(&model->arena, bool, model->values.count);
    om_onnx_node *nodes = OM_NEW(&model->arena, om_onnx_node, graph->n_nodes);
    int *inputs = OM_NEW(&model->arena, int, graph->n_inputs);
    if (!needed || !nodes || !inputs)
        return om_no_memory(error);
    values outputs = {0};
    for (int i = 0; i < count; i++)
        OM_TRY(add_outputs(model, lists[i], needed, &outputs, error));

    int first = graph->n_nodes, n_inputs = 0;
    for (int n = graph->n_nodes - 1; n >= 0; n--) {
        const om_onnx_node *node = &graph->nodes[n];
        if (!is_needed(node, needed))
            continue;
        nodes[--first] = *node;
        mark(needed, node->in, node->n_in);
        mark(needed, node->captured, node->n_captured);
    }
    for (int i = 0; i < graph->n_inputs; i++)
        if (needed[graph->inputs[i]])
            inputs[n_inputs++] = graph->inputs[i];
    model->uncut = *graph;
    *graph = (om_onnx_graph){graph->n_nodes - first, n_inputs, outputs.count, nodes + first, inputs, outputs.at};
    return OM_OK;
}
