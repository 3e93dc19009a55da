/* Whether an If can run both branches and select, which decides whether its condition must be known. */
#include <string.h>

#include "lower/claim/facts.h"

static const om_onnx_value *best_declaration(const om_facts *facts, int value)
{
    const om_onnx_value *values = facts->model->values.at;
    return values[value].rank >= 0 ? &values[value] : &values[facts->shape_source[value]];
}

/* How far two values are known to have one shape. Each is stronger than the one before. */
typedef enum {
    SHAPES_UNRELATED,
    SHAPES_NAMED_ALIKE, /* no proof: exporters give one name to sizes that differ, as in a merged decoder */
    SHAPES_EQUAL
} agreement;

static agreement compare_shapes(const om_facts *facts, int first, int second)
{
    if (facts->forms[first] || facts->forms[second])
        return SHAPES_UNRELATED;
    if (facts->shape_source[first] == facts->shape_source[second])
        return SHAPES_EQUAL;
    const om_onnx_value *a = best_declaration(facts, first), *b = best_declaration(facts, second);
    if (a->rank < 0 || a->rank != b->rank)
        return SHAPES_UNRELATED;
    agreement found = SHAPES_EQUAL;
    for (int i = 0; i < a->rank; i++) {
        bool same_name = a->dim[i] < 0 && a->dim_name[i][0] && strcmp(a->dim_name[i], b->dim_name[i]) == 0;
        if (a->dim[i] != b->dim[i] || (a->dim[i] < 0 && !same_name))
            return SHAPES_UNRELATED;
        if (same_name)
            found = SHAPES_NAMED_ALIKE;
    }
    return found;
}

static agreement compare_branches(const om_facts *facts, const om_flow *flow)
{
    agreement weakest = SHAPES_EQUAL;
    for (int k = 0; k < flow->bodies[0]->n_outputs; k++) {
        agreement found = compare_shapes(facts, flow->bodies[0]->outputs[k], flow->bodies[1]->outputs[k]);
        weakest = OM_MIN(weakest, found);
    }
    return weakest;
}

/* A computed shape or bound may be valid only when its branch is taken, so such a branch cannot run unasked. */
static bool runs_unasked(const om_facts *facts, const om_onnx_graph *branch)
{
    for (int i = 0; i < branch->n_nodes; i++) {
        const om_onnx_node *node = &branch->nodes[i];
        const om_onnx_op *row = om_find_operator(&facts->operators, node).row;
        om_flow flow = om_flow_of(node);
        if (!row || (flow.kind != OM_FLOW_NONE && !om_may_select(facts, &flow)))
            return false;
        for (int k = 0; flow.kind == OM_FLOW_NONE && k < node->n_in; k++)
            if (om_marks(row->known, k) && node->in[k] != OM_ONNX_ABSENT &&
                !facts->model->values.at[node->in[k]].constant)
                return false;
    }
    return true;
}

bool om_may_select(const om_facts *facts, const om_flow *flow)
{
    return flow->kind == OM_FLOW_IF && compare_branches(facts, flow) != SHAPES_UNRELATED &&
           runs_unasked(facts, flow->bodies[0]) && runs_unasked(facts, flow->bodies[1]);
}

/* Names are relied on only where the other choice is to cut the partition. A setting can join the key instead. */
static bool selects(const om_facts *facts, const om_onnx_node *node, const om_flow *flow)
{
    if (!om_may_select(facts, flow))
        return false;
    bool on_setting = node->n_in && node->in[0] != OM_ONNX_ABSENT && facts->is_setting[node->in[0]];
    return !on_setting || compare_branches(facts, flow) == SHAPES_EQUAL;
}

unsigned om_known_operands(const om_facts *facts, const om_onnx_node *node, const om_onnx_op *row, const om_flow *flow)
{
    if (flow->kind == OM_FLOW_SCAN)
        return flow->input_shift ? OM_OPERAND(0) : 0;
    unsigned known = selects(facts, node, flow) ? 0 : row->known;
    for (int k = 0; k < node->n_in; k++)
        if (om_marks(row->counted, k) && node->in[k] != OM_ONNX_ABSENT && facts->is_measured[node->in[k]])
            known &= ~OM_OPERAND(k);
    return known;
}
