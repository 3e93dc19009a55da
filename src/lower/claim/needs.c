/* Which values must be known when a variant is compiled: the operands that lowerings read, what Core ML cannot
 * compute, and all that these are computed from. */
#include <string.h>

#include "lower/claim/facts.h"
#include "lower/lower.h"

/* ---- Selecting ---- */

static const om_onnx_value *best_declaration(const om_facts *facts, int value)
{
    const om_onnx_value *values = facts->model->values.at;
    return values[value].rank >= 0 ? &values[value] : &values[facts->shape_source[value]];
}

static bool agree_in_shape(const om_facts *facts, int first, int second)
{
    if (facts->forms[first] || facts->forms[second])
        return false;
    if (facts->shape_source[first] == facts->shape_source[second])
        return true;
    const om_onnx_value *a = best_declaration(facts, first), *b = best_declaration(facts, second);
    if (a->rank < 0 || a->rank != b->rank)
        return false;
    for (int i = 0; i < a->rank; i++) {
        bool same_name = a->dim[i] < 0 && a->dim_name[i][0] && strcmp(a->dim_name[i], b->dim_name[i]) == 0;
        if (a->dim[i] != b->dim[i] || (a->dim[i] < 0 && !same_name))
            return false;
    }
    return true;
}

/* A computed shape or bound may be valid only when its branch is taken, so such a branch cannot run unasked. */
static bool runs_unasked(const om_facts *facts, const om_onnx_graph *branch)
{
    for (int i = 0; i < branch->n_nodes; i++) {
        const om_onnx_node *node = &branch->nodes[i];
        const om_onnx_op *row = om_find_operator(&facts->operators, node).row;
        om_flow flow = om_flow_of(node);
        if (!row || (flow.kind != OM_FLOW_NONE && !om_can_select(facts, &flow)))
            return false;
        for (int k = 0; flow.kind == OM_FLOW_NONE && k < node->n_in; k++)
            if (om_marks(row->known, k) && node->in[k] != OM_ONNX_ABSENT &&
                !facts->model->values.at[node->in[k]].constant)
                return false;
    }
    return true;
}

bool om_can_select(const om_facts *facts, const om_flow *flow)
{
    if (flow->kind != OM_FLOW_IF)
        return false;
    for (int k = 0; k < flow->bodies[0]->n_outputs; k++)
        if (!agree_in_shape(facts, flow->bodies[0]->outputs[k], flow->bodies[1]->outputs[k]))
            return false;
    return runs_unasked(facts, flow->bodies[0]) && runs_unasked(facts, flow->bodies[1]);
}

unsigned om_known_operands(const om_facts *facts, const om_onnx_op *row, const om_flow *flow)
{
    if (flow->kind == OM_FLOW_SCAN)
        return flow->input_shift ? OM_OPERAND(0) : 0;
    return om_can_select(facts, flow) ? 0 : row->known;
}

/* ---- Large integers ---- */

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

static const om_refusal *beyond_core_ml(const om_facts *facts, int value, unsigned harmless_sides)
{
    static const om_refusal float64 = {"Core ML has no float64 arithmetic", "export the model in float32"};
    static const om_refusal large = {"it computes with an integer constant beyond 2^24, which Core ML would round",
                                     "use smaller integers, or move this arithmetic out of the model"};
    if (value == OM_ONNX_ABSENT)
        return NULL;
    if (om_onnx_dtype(facts->elem_types[value]) == OM_F64)
        return &float64;
    return facts->large[value] & ~harmless_sides ? &large : NULL;
}

const om_refusal *om_must_fold(const om_facts *facts, const om_onnx_node *node, const om_onnx_op *row)
{
    static const om_refusal wrapping = {"a negative number would wrap to a uint32 or uint64 that Core ML cannot hold",
                                        "compute with signed integers"};
    const om_refusal *refusal = wraps(facts, node, row) ? &wrapping : row->unsupported;
    bool has_bodies = om_flow_of(node).kind != OM_FLOW_NONE; /* whose own nodes answer for what they read */
    for (int i = 0; !refusal && !has_bodies && i < node->n_in; i++) {
        unsigned harmless = (om_marks(row->any_high, i) ? TOO_HIGH : 0) | (om_marks(row->any_low, i) ? TOO_LOW : 0);
        if (computes_with(node, row, i))
            refusal = beyond_core_ml(facts, node->in[i], harmless);
    }
    for (int i = 0; !refusal && i < node->n_out; i++)
        refusal = beyond_core_ml(facts, node->out[i], 0);
    return refusal;
}

/* ---- Needs ---- */

typedef struct need_walk {
    om_facts *facts;
    bool folding;
    bool again; /* a carried value became needed after its body had been walked */
} need_walk;

static void need(need_walk *walk, int value)
{
    if (value != OM_ONNX_ABSENT)
        walk->facts->needed[value] = true;
}

static bool is_needed(const need_walk *walk, int value)
{
    return value != OM_ONNX_ABSENT && walk->facts->needed[value];
}

static void need_in_graph(need_walk *walk, const om_onnx_graph *graph);

static void need_in_body(need_walk *walk, const om_onnx_node *node, const om_flow *flow, const om_onnx_graph *body)
{
    if (flow->kind == OM_FLOW_LOOP)
        need(walk, body->outputs[0]);
    for (int k = 0; k < node->n_out; k++) {
        if (!is_needed(walk, node->out[k]))
            continue;
        need(walk, body->outputs[k + flow->output_shift]);
        if (k + flow->output_shift < flow->n_carried) /* the loop may have no rounds */
            need(walk, body->inputs[flow->first_carried + k + flow->output_shift]);
    }
    need_in_graph(walk, body);
    for (int k = 0; k < body->n_inputs; k++)
        if (is_needed(walk, body->inputs[k]))
            need(walk, om_flow_source(flow, node, k));
    for (int k = 0; k < flow->n_carried; k++) {
        if (is_needed(walk, body->inputs[flow->first_carried + k]) && !is_needed(walk, body->outputs[k])) {
            need(walk, body->outputs[k]);
            walk->again = true;
        }
    }
}

static void need_in_node(need_walk *walk, const om_onnx_node *node, const om_onnx_op *row)
{
    bool folds = walk->folding && om_must_fold(walk->facts, node, row), wanted = false;
    for (int k = 0; k < node->n_out; k++) {
        if (folds)
            need(walk, node->out[k]);
        wanted = wanted || is_needed(walk, node->out[k]);
    }
    om_flow flow = om_flow_of(node);
    unsigned known = om_known_operands(walk->facts, row, &flow);
    bool reads_all = wanted && (flow.kind == OM_FLOW_NONE || flow.kind == OM_FLOW_IF);
    for (int k = 0; k < node->n_in; k++)
        if (om_marks(known, k) || (reads_all && !om_marks(row->unread, k)))
            need(walk, node->in[k]);
    for (int b = 0; b < flow.n_bodies; b++)
        need_in_body(walk, node, &flow, flow.bodies[b]);
}

static void need_in_graph(need_walk *walk, const om_onnx_graph *graph)
{
    for (int i = graph->n_nodes - 1; i >= 0; i--) {
        const om_onnx_op *row = om_find_operator(&walk->facts->operators, &graph->nodes[i]).row;
        if (row && row->lower)
            need_in_node(walk, &graph->nodes[i], row);
    }
}

om_status om_find_needs(om_facts *facts, om_arena *arena, bool folding, om_error *error)
{
    const om_onnx_model *model = facts->model;
    facts->large = OM_NEW(arena, unsigned, model->values.count);
    facts->needed = OM_NEW(arena, bool, model->values.count);
    if (!facts->large || !facts->needed)
        return om_no_memory(error);
    for (int i = 0; i < model->values.count; i++)
        facts->large[i] = model->values.at[i].constant ? large_sides(model->values.at[i].constant) : 0;
    spread_large(facts, &model->graph);

    need_walk walk = {facts, folding, true};
    while (walk.again) {
        walk.again = false;
        need_in_graph(&walk, &model->graph);
    }
    return OM_OK;
}

om_status om_find_known_inputs(const om_onnx_model *model, bool *known, om_error *error)
{
    om_arena arena = {0};
    om_facts facts;
    om_status status = om_infer_facts(model, &arena, &facts, error);
    if (status == OM_OK)
        status = om_find_needs(&facts, &arena, true, error);
    for (int i = 0; status == OM_OK && i < model->graph.n_inputs; i++)
        known[i] = facts.needed[model->graph.inputs[i]];
    om_arena_free(&arena);
    return status;
}
