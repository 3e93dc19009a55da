#include "api/verify/comparable.h"

#include <string.h>

#include "kernels/noise.h"

#define NO_SPREAD 1e-30 /* a scale must be above 0 */

typedef struct {
    om_job *job;
    bool draws, rounds, out_of_memory;
} holder;

static void *copy(holder *h, const void *data, size_t size)
{
    void *copied = om_arena_copy(&h->job->arena, data, size);
    h->out_of_memory |= !copied;
    return copied;
}

static double real(const om_onnx_node *node, const char *name, double if_absent)
{
    const om_onnx_attr *attr = om_onnx_find_attr(node, name);
    return attr && attr->type == OM_ONNX_ATTR_FLOAT ? attr->floats[0] : if_absent;
}

static bool has_integer(const om_onnx_node *node, const char *name, int64_t value, bool if_absent)
{
    const om_onnx_attr *attr = om_onnx_find_attr(node, name);
    return attr ? attr->type == OM_ONNX_ATTR_INT && attr->ints[0] == value : if_absent;
}

static void set_real(holder *h, om_onnx_node *node, const char *name, double value)
{
    om_onnx_attr *attrs = OM_NEW(&h->job->arena, om_onnx_attr, node->n_attrs + 1);
    h->out_of_memory |= !attrs;
    if (!attrs)
        return;
    int count = 0;
    for (int i = 0; i < node->n_attrs; i++)
        if (strcmp(node->attrs[i].name, name) != 0)
            attrs[count++] = node->attrs[i];
    attrs[count] =
        (om_onnx_attr){name, OM_ONNX_ATTR_FLOAT, 1, .floats = copy(h, &(float){(float)value}, sizeof(float))};
    node->attrs = attrs;
    node->n_attrs = count + 1;
}

static void become(om_onnx_node *node, const char *op_type, const om_onnx_attr *attr)
{
    node->op_type = op_type;
    node->attrs = attr;
    node->n_attrs = attr != NULL;
}

/* With every uniform number at a half, a coin is its chance rounded, and a sample is the likeliest class. */
static bool hold_node(holder *h, om_onnx_node *node)
{
    static const int64_t one = 1;
    static const om_onnx_attr class_axis = {"axis", OM_ONNX_ATTR_INT, 1, .ints = &one};
    bool flips = strcmp(node->op_type, "Bernoulli") == 0, samples = strcmp(node->op_type, "Multinomial") == 0;
    if (strncmp(node->op_type, "RandomNormal", strlen("RandomNormal")) == 0) {
        set_real(h, node, "mean", real(node, "mean", 0) + OM_HELD_NORMAL * real(node, "scale", 1));
        set_real(h, node, "scale", NO_SPREAD);
    } else if (strncmp(node->op_type, "RandomUniform", strlen("RandomUniform")) == 0) {
        double value = real(node, "low", 0) + OM_HELD_UNIFORM * (real(node, "high", 1) - real(node, "low", 0));
        set_real(h, node, "low", value);
        set_real(h, node, "high", value);
    } else if (flips && !om_onnx_find_attr(node, "dtype")) {
        become(node, "Round", NULL);
    } else if (samples && has_integer(node, "sample_size", 1, true) &&
               has_integer(node, "dtype", om_onnx_elem_type(OM_I64), false)) {
        become(node, "ArgMax", &class_axis);
    } else {
        if (flips || samples)
            om_warn(&h->job->config->log,
                    "the reference draws its own numbers for %s '%s', so what follows will differ", node->op_type,
                    node->name);
        return false;
    }
    return true;
}

/* Level 1 is float32, and so is 0. */
static bool ask_for_full_accuracy(om_onnx_attr *attr)
{
    static const int64_t full = 1;
    if (strcmp(attr->name, "accuracy_level") != 0 || attr->type != OM_ONNX_ATTR_INT || attr->ints[0] <= full)
        return false;
    attr->ints = &full;
    return true;
}

static void hold_graph(holder *h, om_onnx_graph *graph)
{
    om_onnx_node *nodes = copy(h, graph->nodes, (size_t)graph->n_nodes * sizeof *nodes);
    graph->nodes = nodes;
    for (om_onnx_node *node = nodes; nodes && node < nodes + graph->n_nodes; node++) {
        om_onnx_attr *attrs = copy(h, node->attrs, (size_t)node->n_attrs * sizeof *attrs);
        for (int i = 0; attrs && i < node->n_attrs; i++) {
            h->rounds |= ask_for_full_accuracy(&attrs[i]);
            node->attrs = attrs;
            om_onnx_graph *body = attrs[i].type == OM_ONNX_ATTR_GRAPH ? copy(h, attrs[i].graph, sizeof *body) : NULL;
            if (!body)
                continue;
            hold_graph(h, body);
            attrs[i].graph = body;
        }
        if (!node->domain[0] && !om_onnx_find_attr(node, "seed"))
            h->draws |= hold_node(h, node);
    }
}

om_status om_make_comparable(om_job *job, const om_onnx_model **model, om_error *error)
{
    holder h = {job};
    om_onnx_model *held = copy(&h, *model, sizeof *held);
    if (held)
        hold_graph(&h, &held->graph);
    if (!held || h.out_of_memory)
        return om_no_memory(error);
    if (!h.draws && !h.rounds)
        return OM_OK;
    if (h.rounds)
        om_warn(&job->config->log,
                "the model's accuracy_level allows rounded activations; to compare, neither side rounds them");
    if (h.draws)
        om_warn(&job->config->log, "the model draws random numbers; to compare, both sides always draw the same one");
    held->is_rewritten = true;
    *model = held;
    return OM_OK;
}
