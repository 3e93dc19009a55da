/* Infers element types, forms, equal shapes and settings, in one walk over the model. */
#include "lower/claim/facts.h"

enum { MAX_BODY_DEPTH = 64, TYPED_INPUTS = 32 };

om_node om_view_node(const om_facts *facts, const om_onnx_node *node, const om_onnx_op *row)
{
    return (om_node){facts->model, node, node->opset, row ? row->variant : 0, facts->elem_types, facts->is_fixed, NULL};
}

bool om_declared_type(const om_facts *facts, int value, om_type *out)
{
    const om_onnx_value *declared = &facts->model->values.at[value];
    if (facts->forms[value] || declared->rank < 0 || declared->rank > OM_MAX_RANK)
        return false;
    *out = (om_type){.dtype = om_onnx_dtype(facts->elem_types[value]), .rank = declared->rank};
    for (int i = 0; i < declared->rank; i++) {
        if (declared->dim[i] < 0)
            return false;
        out->dim[i] = declared->dim[i];
    }
    return out->dtype != OM_NO_DTYPE && om_type_check(out, NULL) == OM_OK;
}

bool om_is_short_list(const om_facts *facts, int value)
{
    om_type type;
    return om_declared_type(facts, value, &type) && type.rank <= 1 && om_type_count(&type) <= OM_MAX_INTS;
}

/* What the model declares wins over what is inferred. */
static void infer(om_facts *facts, int value, int elem_type, unsigned form)
{
    if (value == OM_ONNX_ABSENT)
        return;
    if (facts->elem_types[value] == OM_ONNX_UNDEFINED)
        facts->elem_types[value] = elem_type;
    facts->forms[value] |= form;
}

/* The shape source that all operands but the scalars share, or OM_ONNX_ABSENT. */
static int common_shape(const om_facts *facts, const om_onnx_node *node, const om_onnx_op *row)
{
    int common = OM_ONNX_ABSENT;
    for (int i = 0; i < node->n_in; i++) {
        if (node->in[i] == OM_ONNX_ABSENT || om_marks(row->unread, i))
            continue;
        const om_onnx_tensor *constant = facts->model->values.at[node->in[i]].constant;
        if (constant && constant->weight.type.rank == 0)
            continue;
        if (common != OM_ONNX_ABSENT && common != facts->shape_source[node->in[i]])
            return OM_ONNX_ABSENT;
        common = facts->shape_source[node->in[i]];
    }
    return common;
}

static bool reads_only(const bool *such, const om_onnx_node *node, const om_onnx_op *row)
{
    for (int i = 0; i < node->n_in; i++)
        if (node->in[i] != OM_ONNX_ABSENT && !om_marks(row->unread, i) && !such[node->in[i]])
            return false;
    return true;
}

static bool measures(const om_facts *facts, const om_onnx_node *node, om_operator op)
{
    bool found = op.row->draws;
    for (int i = 0; i < node->n_in; i++) {
        int value = node->in[i];
        if (value == OM_ONNX_ABSENT || om_marks(op.row->unread, i))
            continue;
        bool is_plenty = !facts->is_setting[value] && !om_is_short_list(facts, value) && !om_marks(op.row->known, i);
        found |= facts->is_measured[value] || (is_plenty && op.role >= OM_ROLE_COMPUTES);
    }
    return found;
}

static void infer_node(om_facts *facts, const om_onnx_node *node, om_operator op)
{
    const om_node n = om_view_node(facts, node, op.row);
    int in[TYPED_INPUTS];
    for (int i = 0; i < TYPED_INPUTS; i++)
        in[i] = om_input_elem_type(&n, i);
    unsigned form = op.row->form ? op.row->form(om_has_input(&n, 0) ? facts->forms[node->in[0]] : 0) : 0;
    int shape = op.role == OM_ROLE_ELEMENTWISE ? common_shape(facts, node, op.row) : OM_ONNX_ABSENT;
    bool is_setting = reads_only(facts->is_setting, node, op.row), is_fixed = reads_only(facts->is_fixed, node, op.row);
    for (int i = 0; i < node->n_out; i++) {
        if (node->out[i] == OM_ONNX_ABSENT)
            continue;
        infer(facts, node->out[i], op.row->result ? op.row->result(&n, in, i) : in[0], form);
        facts->is_setting[node->out[i]] = is_setting && !op.row->draws;
        facts->is_fixed[node->out[i]] = is_fixed && !op.row->draws;
        facts->is_measured[node->out[i]] = measures(facts, node, op);
        if (shape != OM_ONNX_ABSENT)
            facts->shape_source[node->out[i]] = shape;
    }
}

static bool infer_graph(om_facts *facts, const om_onnx_graph *graph, int depth);

static bool infer_body(om_facts *facts, const om_onnx_node *node, const om_flow *flow, const om_onnx_graph *body,
                       int depth)
{
    if (flow->kind == OM_FLOW_LOOP) {
        infer(facts, body->inputs[0], om_onnx_elem_type(OM_I64), 0);
        infer(facts, body->inputs[1], om_onnx_elem_type(OM_BOOL), 0);
    }
    bool maps = flow->kind == OM_FLOW_MAP;
    for (int k = 0; k < body->n_inputs; k++) {
        int source = om_flow_source(flow, node, k);
        if (source == OM_ONNX_ABSENT)
            continue;
        infer(facts, body->inputs[k], facts->elem_types[source], maps ? 0 : facts->forms[source]);
        facts->is_measured[body->inputs[k]] = facts->is_measured[source];
    }
    if (!infer_graph(facts, body, depth + 1))
        return false;
    bool data_choose =
        flow->kind == OM_FLOW_IF && node->n_in && node->in[0] != OM_ONNX_ABSENT && facts->is_measured[node->in[0]];
    for (int k = 0; k < node->n_out; k++) {
        int result = body->outputs[k + flow->output_shift];
        infer(facts, node->out[k], facts->elem_types[result], maps ? OM_FORM_SEQUENCE : facts->forms[result]);
        if (node->out[k] != OM_ONNX_ABSENT)
            facts->is_measured[node->out[k]] |= facts->is_measured[result] || data_choose;
    }
    return true;
}

/* False if bodies nest too deeply. */
static bool infer_graph(om_facts *facts, const om_onnx_graph *graph, int depth)
{
    if (depth > MAX_BODY_DEPTH)
        return false;
    for (int i = 0; i < graph->n_nodes; i++) {
        const om_onnx_node *node = &graph->nodes[i];
        om_flow flow = om_flow_of(node);
        for (int b = 0; b < flow.n_bodies; b++)
            if (!infer_body(facts, node, &flow, flow.bodies[b], depth))
                return false;
        om_operator op = om_find_operator(&facts->operators, node);
        if (op.row && flow.kind == OM_FLOW_NONE)
            infer_node(facts, node, op);
    }
    return true;
}

om_status om_infer_facts(const om_onnx_model *model, om_arena *arena, om_facts *out, om_error *error)
{
    int count = model->values.count;
    *out = (om_facts){.model = model};
    out->elem_types = OM_NEW(arena, int, count);
    out->forms = OM_NEW(arena, unsigned, count);
    out->shape_source = OM_NEW(arena, int, count);
    out->is_setting = OM_NEW(arena, bool, count);
    out->is_fixed = OM_NEW(arena, bool, count);
    out->is_measured = OM_NEW(arena, bool, count);
    if (!out->is_measured || !out->is_fixed || !out->elem_types || !out->forms || !out->shape_source ||
        !out->is_setting || !om_index_operators(arena, &out->operators))
        return om_no_memory(error);

    for (int i = 0; i < count; i++) {
        const om_onnx_value *value = &model->values.at[i];
        out->elem_types[i] = value->constant ? value->constant->elem_type : value->elem_type;
        if (value->form != OM_ONNX_TENSOR)
            out->forms[i] = value->form == OM_ONNX_SEQUENCE ? OM_FORM_SEQUENCE : OM_FORM_OPTIONAL;
        out->shape_source[i] = i;
        out->is_fixed[i] = out->is_setting[i] = value->constant != NULL;
    }
    for (int i = 0; i < model->graph.n_inputs; i++) {
        int input = model->graph.inputs[i];
        out->is_setting[input] = om_is_short_list(out, input) && !om_is_float(om_onnx_dtype(out->elem_types[input]));
    }
    if (!infer_graph(out, &model->graph, 0))
        return om_error_set(error, OM_UNSUPPORTED, "control flow nests more than %d deep; flatten the model",
                            MAX_BODY_DEPTH);
    return om_find_narrowed(out, arena, error);
}
