/* Which values must be known when a variant is compiled: the operands that lowerings read, what Core ML cannot
 * compute, and all that these are computed from. */
#include "lower/claim/facts.h"
#include "lower/lower.h"

typedef struct need_walk {
    om_facts *facts;
    bool *marks; /* by value */
    bool folding, stops_at_data;
    bool again; /* a carried value became needed after its body had been walked */
} need_walk;

static void need(need_walk *walk, int value)
{
    if (value != OM_ONNX_ABSENT)
        walk->marks[value] = true;
}

static bool is_needed(const need_walk *walk, int value)
{
    return value != OM_ONNX_ABSENT && walk->marks[value];
}

static void need_in_graph(need_walk *walk, const om_onnx_graph *graph);

static void need_in_body(need_walk *walk, const om_onnx_node *node, const om_flow *flow, const om_onnx_graph *body)
{
    if (flow->kind == OM_FLOW_LOOP && !walk->facts->is_measured[body->outputs[0]])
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

bool om_makes_data(const om_facts *facts, const om_onnx_node *node, om_operator op)
{
    const om_node n = om_view_node(facts, node, op.row);
    return op.role == OM_ROLE_LAYER ||
           (op.role == OM_ROLE_COMPUTES && om_is_float(om_onnx_dtype(om_input_elem_type(&n, 0))));
}

static void need_in_node(need_walk *walk, const om_onnx_node *node, om_operator op)
{
    const om_onnx_op *row = op.row;
    bool folds = walk->folding && om_must_fold(walk->facts, node, row), wanted = false;
    for (int k = 0; k < node->n_out; k++) {
        if (folds)
            need(walk, node->out[k]);
        wanted = wanted || is_needed(walk, node->out[k]);
    }
    om_flow flow = om_flow_of(node);
    unsigned known = om_known_operands(walk->facts, node, row, &flow);
    bool reads_all = wanted && (flow.kind == OM_FLOW_NONE || flow.kind == OM_FLOW_IF) &&
                     !(walk->stops_at_data && om_makes_data(walk->facts, node, op));
    for (int k = 0; k < node->n_in; k++)
        if (om_marks(known, k) || (reads_all && !om_marks(row->unread, k)))
            need(walk, node->in[k]);
    for (int b = 0; b < flow.n_bodies; b++)
        need_in_body(walk, node, &flow, flow.bodies[b]);
}

static void need_in_graph(need_walk *walk, const om_onnx_graph *graph)
{
    for (int i = graph->n_nodes - 1; i >= 0; i--) {
        om_operator op = om_find_operator(&walk->facts->operators, &graph->nodes[i]);
        if (op.row && op.row->lower)
            need_in_node(walk, &graph->nodes[i], op);
    }
}

static void need_in_model(need_walk walk)
{
    do {
        walk.again = false;
        need_in_graph(&walk, &walk.facts->model->graph);
    } while (walk.again);
}

om_status om_find_needs(om_facts *facts, om_arena *arena, bool folding, om_error *error)
{
    const om_onnx_model *model = facts->model;
    OM_TRY(om_find_large(facts, arena, error));
    facts->needed = OM_NEW(arena, bool, model->values.count);
    facts->decides = OM_NEW(arena, bool, model->values.count);
    if (!facts->needed || !facts->decides)
        return om_no_memory(error);
    need_in_model((need_walk){facts, facts->needed, folding});
    need_in_model((need_walk){facts, facts->decides, folding, .stops_at_data = true});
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
