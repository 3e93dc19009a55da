/* What Core ML cannot compute, so that it can only be folded: float64, and integers that it would round. */
#include <string.h>

#include "lower/claim/facts.h"

enum { TOO_HIGH = 1, TOO_LOW = 2 };
enum { CHUNK = 256 }; /* of elements that are aligned and converted at once */

static unsigned large_sides(const om_onnx_tensor *tensor)
{
    const om_weight *weight = &tensor->weight;
    om_dtype dtype = om_onnx_dtype(tensor->elem_type);
    if (!om_is_integer(dtype) || om_dtype_highest(dtype) <= OM_MAX_EXACT_INTEGER || !weight->data)
        return 0;
    size_t size = om_dtype_size(dtype), count = (size_t)om_type_count(&weight->type);
    unsigned sides = 0;
    for (size_t done = 0; done < count; done += CHUNK) {
        uint64_t aligned[CHUNK];
        double elements[CHUNK];
        size_t length = OM_MIN(count - done, CHUNK);
        memcpy(aligned, (const char *)weight->data + done * size, length * size);
        om_convert_elements(OM_F64, elements, dtype, aligned, length);
        for (size_t i = 0; i < length; i++)
            sides |= elements[i] > OM_MAX_EXACT_INTEGER ? TOO_HIGH : elements[i] < -OM_MAX_EXACT_INTEGER ? TOO_LOW : 0;
    }
    return sides;
}

static bool computes_with(const om_onnx_node *node, const om_onnx_op *row, int index)
{
    return node->in[index] != OM_ONNX_ABSENT && !om_marks(row->known | row->unread, index);
}

static bool wraps(const om_facts *facts, const om_onnx_node *node, const om_onnx_op *row)
{
    const om_node n = om_view_node(facts, node, row);
    return row->wraps && row->wraps(&n);
}

/* Most arithmetic on a large integer tames a "to the end" marker, so only moves and operators with one operand hand it
 * on. Where that is wrong, legalisation finds the constant and refuses it. */
static unsigned large_results(const om_facts *facts, const om_onnx_node *node, om_operator op)
{
    unsigned sides = wraps(facts, node, op.row) ? TOO_HIGH : 0;
    for (int i = 0; i < node->n_attrs; i++)
        if (node->attrs[i].type == OM_ONNX_ATTR_TENSOR)
            sides |= large_sides(node->attrs[i].tensor);
    for (int i = 0; i < node->n_in; i++) {
        unsigned given = computes_with(node, op.row, i) ? facts->large[node->in[i]] : 0;
        if (op.role == OM_ROLE_MOVES)
            sides |= given;
        else if (given && op.role == OM_ROLE_ELEMENTWISE && node->n_in == 1)
            sides = TOO_HIGH | TOO_LOW;
    }
    return sides;
}

static void mark_large(om_facts *facts, int value, unsigned sides)
{
    if (value == OM_ONNX_ABSENT)
        return;
    om_dtype dtype = om_onnx_dtype(facts->elem_types[value]);
    if (om_is_integer(dtype) && om_dtype_highest(dtype) > OM_MAX_EXACT_INTEGER)
        facts->large[value] |= sides;
}

static void spread_large(om_facts *facts, const om_onnx_graph *graph)
{
    for (int i = 0; i < graph->n_nodes; i++) {
        const om_onnx_node *node = &graph->nodes[i];
        om_flow flow = om_flow_of(node);
        for (int b = 0; b < flow.n_bodies; b++) {
            const om_onnx_graph *body = flow.bodies[b];
            for (int k = 0; k < body->n_inputs; k++) {
                int source = om_flow_source(&flow, node, k);
                mark_large(facts, body->inputs[k], source == OM_ONNX_ABSENT ? 0 : facts->large[source]);
            }
            spread_large(facts, body);
            for (int k = 0; k < node->n_out; k++)
                mark_large(facts, node->out[k], facts->large[body->outputs[k + flow.output_shift]]);
        }
        om_operator op = om_find_operator(&facts->operators, node);
        unsigned sides = op.row ? large_results(facts, node, op) : 0;
        for (int k = 0; k < node->n_out; k++)
            mark_large(facts, node->out[k], sides);
    }
}

om_status om_find_large(om_facts *facts, om_arena *arena, om_error *error)
{
    const om_onnx_model *model = facts->model;
    facts->large = OM_NEW(arena, unsigned, model->values.count);
    if (!facts->large)
        return om_no_memory(error);
    for (int i = 0; i < model->values.count; i++)
        facts->large[i] = model->values.at[i].constant ? large_sides(model->values.at[i].constant) : 0;
    spread_large(facts, &model->graph);
    return OM_OK;
}

static const om_refusal *beyond_core_ml(const om_facts *facts, const om_onnx_node *node, int value,
                                        unsigned harmless_sides)
{
    static const om_refusal float64 = {"Core ML has no float64 arithmetic, and float32 might change these answers",
                                       "export the model in float32"};
    static const om_refusal large = {"it computes with an integer constant beyond 2^24, which Core ML would round",
                                     "use smaller integers, or move this arithmetic out of the model"};
    if (value == OM_ONNX_ABSENT)
        return NULL;
    if (om_onnx_dtype(facts->elem_types[value]) == OM_F64 && !om_is_narrowed(facts, node))
        return &float64;
    return facts->large[value] & ~harmless_sides ? &large : NULL;
}

const om_refusal *om_must_fold(const om_facts *facts, const om_onnx_node *node, const om_onnx_op *row)
{
    static const om_refusal wrapping = {"a negative number would wrap to a uint32 or uint64 that Core ML cannot hold",
                                        "compute with signed integers"};
    const om_node n = om_view_node(facts, node, row);
    const om_refusal *refusal = wraps(facts, node, row) ? &wrapping : row->must_fold ? row->must_fold(&n) : NULL;
    bool has_bodies = om_flow_of(node).kind != OM_FLOW_NONE; /* whose own nodes answer for what they read */
    for (int i = 0; !refusal && !has_bodies && i < node->n_in; i++) {
        unsigned harmless = (om_marks(row->any_high, i) ? TOO_HIGH : 0) | (om_marks(row->any_low, i) ? TOO_LOW : 0);
        if (computes_with(node, row, i))
            refusal = beyond_core_ml(facts, node, node->in[i], harmless);
    }
    for (int i = 0; !refusal && i < node->n_out; i++)
        refusal = beyond_core_ml(facts, node, node->out[i], 0);
    return refusal;
}
