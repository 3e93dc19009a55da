/* Whether sizes from data are worth keeping inside a partition.
 *
 * The table cannot tell: something must bound the size, every later node must cope with it, and the room for it must
 * not multiply the work. So the model is lowered once for ordinary sizes. Whatever that leaves in doubt keeps its cut.
 */
#include <string.h>

#include "ir/work.h"
#include "lower/claim/claim.h"
#include "lower/scope.h"

enum {
    ORDINARY_SIZE = 256,
    NEGLIGIBLE_WORK = 16 << 20,
    WORK_PER_PADDED_WORK = 8 /* what an accelerator gains on products, it does not gain on masks and gathers */
};

typedef struct {
    const om_claims *claims;
    om_refusal *verdicts;
    om_graph *g;
    om_scope scope;
} trial;

static int64_t ordinary_size(const om_onnx_value *declared, int axis)
{
    bool is_batch = strstr(declared->dim_name[axis], "batch") || (axis == 0 && declared->rank >= 3);
    return declared->dim[axis] >= 0 ? declared->dim[axis] : is_batch ? 1 : ORDINARY_SIZE;
}

/* For a value that the trial does not compute. It stays unset if it declares too little. */
static void make_up(trial *t, int value)
{
    const om_facts *facts = t->claims->facts;
    const om_onnx_value *declared = &facts->model->values.at[value];
    om_type type = {om_onnx_dtype(facts->elem_types[value]), declared->rank};
    t->scope.items[value] = (om_item){0};
    if (type.dtype == OM_NO_DTYPE || facts->forms[value] || type.rank < 0 || type.rank > OM_MAX_RANK)
        return;
    for (int axis = 0; axis < type.rank; axis++)
        type.dim[axis] = ordinary_size(declared, axis);
    bool is_known = facts->needed[value] && om_is_short_list(facts, value);
    if (om_type_check(&type, NULL) == OM_OK)
        t->scope.items[value] = om_tensor_item(is_known ? om_fill(t->g, type.dtype, om_type_shape(&type), 1)
                                                        : om_add_input(t->g, declared->name, &type));
}

static bool any_has_count(const trial *t, const int *values, int count)
{
    for (int k = 0; k < count; k++)
        if (values[k] != OM_ONNX_ABSENT && t->scope.items[values[k]].kind == OM_ITEM_TENSOR &&
            om_has_count(t->scope.items[values[k]].tensor))
            return true;
    return false;
}

static void decline(trial *t, int begin, int end, const char *cause, const char *remedy)
{
    for (int i = begin; i < end; i++)
        if (t->claims->counts[i] && !t->verdicts[i].cause)
            t->verdicts[i] = (om_refusal){cause ? cause : "a size depends on data", remedy};
}

static void blame(trial *t, int index, bool was_tried)
{
    static const char remedy[] = "keep a fixed shape with a mask, Where or TopK, or convert with --bound";
    const om_onnx_node *node = &t->claims->facts->model->graph.nodes[index];
    const char *why = was_tried ? t->g->error.message : "a shape is unknown";
    if (any_has_count(t, node->in, node->n_in) || any_has_count(t, node->captured, node->n_captured))
        decline(t, 0, index + 1,
                om_arena_printf(t->claims->arena, "a size depends on data, which a later node cannot take (%s)", why),
                remedy);
    else if (t->g->error.status == OM_UNSUPPORTED)
        decline(t, index, index + 1, "a size depends on data, and nothing bounds it closely", remedy);
    else
        decline(t, index, index + 1,
                "a size depends on data, and the shapes before it are too open to tell what it may cost",
                "give the inputs' shapes in the model");
}

static void try_node(trial *t, int index)
{
    om_graph *g = t->g;
    const om_onnx_node *node = &t->claims->facts->model->graph.nodes[index];
    bool is_ours = om_is_claimed(t->claims, index) && !t->claims->reads_data[index];
    bool is_tried = is_ours && om_are_set(&t->scope, node->in, node->n_in) &&
                    om_are_set(&t->scope, node->captured, node->n_captured);
    t->scope.top = index;
    if (is_tried)
        om_lower_node(g, &t->scope, node);
    bool is_lowered = is_tried && !om_failed(g);
    if (g->error.status == OM_NO_MEMORY)
        return;
    if (is_ours && !is_lowered)
        blame(t, index, is_tried);
    g->error = (om_error){0};
    t->scope.unrolled = 0;
    for (int k = 0; k < node->n_out; k++) {
        int value = node->out[k];
        if (value != OM_ONNX_ABSENT && !is_lowered)
            make_up(t, value);
        else if (value != OM_ONNX_ABSENT && t->scope.items[value].kind == OM_ITEM_TENSOR)
            om_add_output(g, "", t->scope.items[value].tensor);
    }
}

static void weigh(trial *t)
{
    double work[2] = {0};
    om_schedule schedule = om_schedule_create(t->g);
    for (int i = 0; i < schedule.count; i++) {
        om_value op = schedule.at[i];
        bool is_padded = om_has_count(op) || (op->n_in && om_has_count(op->in[0])) ||
                         (op->origin && t->claims->counts[op->origin->index]);
        work[is_padded] += om_most_work(op);
    }
    om_schedule_free(&schedule);
    if (work[true] > NEGLIGIBLE_WORK && work[true] * WORK_PER_PADDED_WORK > work[false])
        decline(t, 0, t->claims->facts->model->graph.n_nodes,
                "a size depends on data, and room for the most that it can be would cost more than the cut",
                "select from fewer elements, with TopK for instance; `onemil convert` keeps the model whole");
}

om_status om_try_counts(const om_claims *claims, om_refusal *verdicts, om_error *error)
{
    const om_onnx_model *model = claims->facts->model;
    if (!memchr(claims->counts, true, (size_t)model->graph.n_nodes))
        return OM_OK;
    trial t = {claims, verdicts};
    OM_TRY(om_graph_create(&t.g, error));
    if (om_open_scope(t.g, model, &t.g->arena, &t.scope)) {
        for (int i = 0; i < model->graph.n_inputs; i++)
            make_up(&t, model->graph.inputs[i]);
        for (int i = 0; i < model->graph.n_nodes && !om_failed(t.g); i++)
            try_node(&t, i);
        weigh(&t);
    }
    om_status status = om_graph_status(t.g, error);
    om_graph_destroy(t.g);
    return status;
}
