/* Whether an If can run both branches and select, which decides whether its condition must be known. */
#include <string.h>

#include "lower/claim/facts.h"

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
