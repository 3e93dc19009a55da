/* Judges each node by its row, and follows which values can be known when a variant is compiled. */
#include "lower/claim/claim.h"

#include <string.h>

/* One node of the top-level graph, with its bodies. */
typedef struct judgement {
    om_claims *claims;
    const int *outer; /* by value: the last top-level node, counted from 1, that reads or captures it */
    int number;       /* this node's, likewise */
    om_refusal refusal;
    bool reads_data, counts;
    bool again; /* a carried value got worse after its body had been judged */
} judgement;

static om_level level_of(const judgement *j, int value)
{
    return value == OM_ONNX_ABSENT ? OM_LEVEL_FOLDS : j->claims->levels[value];
}

/* Whether the value got worse. */
static bool raise_level(judgement *j, int value, om_level level)
{
    if (value == OM_ONNX_ABSENT || level <= j->claims->levels[value])
        return false;
    j->claims->levels[value] = level;
    return true;
}

/* The first reason stands. One from a body names the node that has it. */
static void refuse(judgement *j, const om_onnx_node *node, om_refusal refusal)
{
    if (j->refusal.cause || !refusal.cause)
        return;
    j->refusal = refusal;
    if (node == &j->claims->facts->model->graph.nodes[j->number - 1])
        return;
    const char *cause =
        om_arena_printf(j->claims->arena, "its body holds %s '%s': %s", node->op_type, node->name, refusal.cause);
    if (cause)
        j->refusal.cause = cause;
}

static void require_known(judgement *j, const om_onnx_node *node, int value)
{
    if (level_of(j, value) != OM_LEVEL_DATA)
        return;
    if (j->claims->options->standalone)
        refuse(j, node,
               (om_refusal){"an operand that decides shapes or control flow depends on the values of the inputs",
                            "export with that operand constant, or run the model through ONNX Runtime"});
    else if (j->outer[value] == j->number)
        j->reads_data = true;
    else
        refuse(j, node,
               (om_refusal){"an operand that decides shapes or control flow is computed from data inside the body",
                            "compute that operand outside the control flow, or set EnableOnSubgraphs=1"});
}

static void judge_graph(judgement *j, const om_onnx_graph *graph);

static void judge_body(judgement *j, const om_onnx_node *node, const om_flow *flow, const om_onnx_graph *body)
{
    for (int k = 0; k < body->n_inputs; k++) {
        bool is_condition = flow->kind == OM_FLOW_LOOP && k == 1; /* known, as the loop has come this far */
        if (!is_condition)
            raise_level(j, body->inputs[k], level_of(j, om_flow_source(flow, node, k)));
    }
    judge_graph(j, body);
    for (int k = 0; k < flow->n_carried; k++)
        j->again |= raise_level(j, body->inputs[flow->first_carried + k], level_of(j, body->outputs[k]));
    for (int k = 0; k < node->n_out; k++) {
        int result = k + flow->output_shift;
        raise_level(j, node->out[k], level_of(j, body->outputs[result]));
        if (result < flow->n_carried)
            raise_level(j, node->out[k], level_of(j, body->inputs[flow->first_carried + result]));
    }
    if (flow->kind != OM_FLOW_LOOP || level_of(j, body->outputs[0]) != OM_LEVEL_DATA)
        return;
    j->counts = true;
    for (int k = 0; k < node->n_out; k++)
        raise_level(j, node->out[k], OM_LEVEL_DATA);
    if (!j->claims->options->standalone && !j->claims->facts->is_measured[body->outputs[0]])
        refuse(j, node,
               (om_refusal){"the number of rounds depends on data, so the loop cannot be unrolled",
                            "export with a fixed trip count, or set EnableOnSubgraphs=1 to run its body on Core ML"});
}

/* Whether all that it reads is in the key for another node's sake, as is an image's size that is given in floats. */
static bool adds_nothing_to_key(const judgement *j, const om_onnx_node *node)
{
    for (int k = 0; k < node->n_in; k++)
        if (level_of(j, node->in[k]) == OM_LEVEL_KEYED && !j->claims->facts->decides[node->in[k]])
            return false;
    return true;
}

/* The level of what a node computes from its own inputs. */
static om_level judge_inputs(judgement *j, const om_onnx_node *node, om_operator op, const om_flow *flow)
{
    /* A converted file has no key, so it selects on whatever condition is not built in. */
    bool selects = j->claims->options->standalone && om_may_select(j->claims->facts, flow);
    unsigned known = selects ? 0 : om_known_operands(j->claims->facts, node, op.row, flow);
    om_level level = op.row->draws ? OM_LEVEL_DATA : OM_LEVEL_FOLDS;
    for (int k = 0; k < node->n_in; k++) {
        om_level own = level_of(j, node->in[k]);
        bool is_counted = om_marks(op.row->counted, k) && (j->claims->options->standalone || !om_marks(known, k));
        j->counts |= own != OM_LEVEL_FOLDS && (is_counted || om_marks(op.row->selecting, k));
        if (is_counted)
            level = OM_MAX(level, own);
        else if (om_marks(known, k))
            require_known(j, node, node->in[k]);
        else if (!om_marks(op.row->unread, k) && (flow->kind == OM_FLOW_NONE || flow->kind == OM_FLOW_IF))
            level = OM_MAX(level, level_of(j, node->in[k]));
    }
    bool makes_data = om_makes_data(j->claims->facts, node, op) && !adds_nothing_to_key(j, node);
    return level == OM_LEVEL_KEYED && makes_data ? OM_LEVEL_DATA : level;
}

/* Small inputs join the key only for the sake of an operand that has to be known anyway. */
static bool folds(const judgement *j, const om_onnx_node *node)
{
    for (int k = 0; k < node->n_out; k++) {
        om_level level = level_of(j, node->out[k]);
        if (level == OM_LEVEL_DATA || (level == OM_LEVEL_KEYED && !j->claims->facts->needed[node->out[k]]))
            return false;
    }
    return true;
}

static void judge_node(judgement *j, const om_onnx_node *node)
{
    const om_facts *facts = j->claims->facts;
    om_operator op = om_find_operator(&facts->operators, node);
    const om_node n = om_view_node(facts, node, op.row);
    om_refusal refusal = om_refusal_of(j->claims->arena, op.row, &n);
    refuse(j, node, refusal);
    om_flow flow = om_flow_of(node);
    om_level level = refusal.cause ? OM_LEVEL_DATA : judge_inputs(j, node, op, &flow);
    for (int k = 0; k < node->n_out; k++)
        raise_level(j, node->out[k], level);
    if (refusal.cause)
        return;

    for (int b = 0; b < flow.n_bodies; b++)
        judge_body(j, node, &flow, flow.bodies[b]);
    const om_refusal *unless_folded = om_must_fold(facts, node, op.row);
    if (unless_folded && !folds(j, node))
        refuse(j, node, *unless_folded);
}

static void judge_graph(judgement *j, const om_onnx_graph *graph)
{
    for (int i = 0; i < graph->n_nodes; i++)
        judge_node(j, &graph->nodes[i]);
}

/* The level of a value that reaches a partition from outside. */
static om_level level_from_outside(const om_claims *claims, int value)
{
    return om_is_short_list(claims->facts, value) && !claims->options->standalone ? OM_LEVEL_KEYED : OM_LEVEL_DATA;
}

/* What would have folded in a partition depends on shapes alone, so it makes a steady key even from the CPU. */
static void leave_on_cpu(om_claims *claims, const om_onnx_node *node)
{
    for (int k = 0; k < node->n_out; k++) {
        int value = node->out[k];
        if (value != OM_ONNX_ABSENT)
            claims->levels[value] =
                claims->levels[value] == OM_LEVEL_DATA ? level_from_outside(claims, value) : OM_LEVEL_KEYED;
    }
}

static bool declares_static_shape(const om_facts *facts, int value)
{
    om_type type;
    return facts->model->values.at[value].constant || om_declared_type(facts, value, &type);
}

/* Notes the values as read by this node, and tells whether the shape of any may vary. */
static bool read_values(int *outer, int number, const bool *dynamic, const int *values, int count)
{
    bool any_dynamic = false;
    for (int k = 0; k < count; k++) {
        if (values[k] != OM_ONNX_ABSENT) {
            outer[values[k]] = number;
            any_dynamic = any_dynamic || dynamic[values[k]];
        }
    }
    return any_dynamic;
}

static void claim_node(om_claims *claims, int index, int *outer, bool *dynamic)
{
    const om_onnx_node *node = &claims->facts->model->graph.nodes[index];
    judgement j = {claims, outer, index + 1, claims->refusals[index], .again = true};
    bool varies = read_values(outer, j.number, dynamic, node->in, node->n_in);
    varies |= read_values(outer, j.number, dynamic, node->captured, node->n_captured);
    if (claims->options->taken && claims->options->taken[index])
        refuse(&j, node, (om_refusal){"another execution provider has it", "list onemil before that provider"});
    while (j.again) {
        j.again = false;
        judge_node(&j, node);
    }
    if (varies && claims->options->require_static_shapes)
        refuse(&j, node,
               (om_refusal){"an input has a dynamic shape, and RequireStaticInputShapes is set",
                            "fix the model's dimensions, or set RequireStaticInputShapes=0"});

    claims->refusals[index] = j.refusal;
    claims->reads_data[index] = j.reads_data && !j.refusal.cause;
    claims->counts[index] = j.counts && !j.refusal.cause && !folds(&j, node);
    if (j.refusal.cause)
        leave_on_cpu(claims, node);
    for (int k = 0; k < node->n_out; k++)
        if (node->out[k] != OM_ONNX_ABSENT && (varies || j.refusal.cause || j.reads_data || claims->counts[index]))
            dynamic[node->out[k]] = !declares_static_shape(claims->facts, node->out[k]);
}

om_status om_claim(om_claims *claims, om_error *error)
{
    const om_onnx_model *model = claims->facts->model;
    om_arena scratch = {0};
    int *outer = OM_NEW(&scratch, int, model->values.count);
    bool *dynamic = OM_NEW(&scratch, bool, model->values.count);
    if (!outer || !dynamic) {
        om_arena_free(&scratch);
        return om_no_memory(error);
    }
    memset(claims->levels, 0, (size_t)model->values.count * sizeof *claims->levels);
    for (int i = 0; i < model->graph.n_inputs; i++) {
        int value = model->graph.inputs[i];
        bool built_in = claims->options->built_in && claims->options->built_in[i];
        claims->levels[value] = built_in ? OM_LEVEL_FOLDS : level_from_outside(claims, value);
        dynamic[value] = !declares_static_shape(claims->facts, value);
    }
    for (int i = 0; i < model->graph.n_nodes; i++)
        claim_node(claims, i, outer, dynamic);
    om_arena_free(&scratch);
    return OM_OK;
}
