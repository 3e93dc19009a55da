/* Walks a model and hands each node to its row's lowering. */
#include "lower/lower.h"

#include "lower/scope.h"
#include "lower/size_inputs.h"

static const char *name_of(const om_scope *scope, int value)
{
    return scope->facts.model->values.at[value].name;
}

om_item om_item_of(om_graph *g, om_scope *scope, int value)
{
    const om_onnx_tensor *constant = scope->facts.model->values.at[value].constant;
    if (scope->items[value].kind != OM_ITEM_UNSET)
        return scope->items[value];
    if (!constant)
        return om_tensor_item(om_fail(g, OM_INVALID, "nothing computes '%s'", name_of(scope, value)));
    if (om_onnx_dtype(constant->elem_type) == OM_NO_DTYPE)
        return om_tensor_item(om_fail(g, OM_UNSUPPORTED, "'%s' is a %s tensor, which Core ML does not have",
                                      name_of(scope, value), om_onnx_elem_name(constant->elem_type)));
    om_weight weight = constant->weight;
    weight.name = name_of(scope, value);
    om_item item = om_tensor_item(om_const_view(g, &weight));
    if (!om_failed(g))
        scope->items[value] = item;
    return item;
}

om_value om_tensor_of(om_graph *g, om_scope *scope, int value)
{
    om_item item = om_item_of(g, scope, value);
    if (item.kind != OM_ITEM_TENSOR)
        return om_fail(g, OM_INVALID, "'%s' must be a tensor, not a sequence or an optional", name_of(scope, value));
    return item.tensor;
}

bool om_unroll(om_graph *g, om_scope *scope, int64_t count)
{
    scope->unrolled += count;
    if (scope->unrolled > OM_MAX_UNROLLED)
        om_fail(g, OM_UNSUPPORTED, "loops and sequences unroll to more than %d nodes; use fewer rounds in one call",
                OM_MAX_UNROLLED);
    return !om_failed(g);
}

void om_lower_node(om_graph *g, om_scope *scope, const om_onnx_node *node)
{
    om_set_origin(g, node->op_type, node->name, scope->top);
    om_note_taken(g);
    const om_onnx_op *row = om_find_operator(&scope->facts.operators, node).row;
    om_node n = om_view_node(&scope->facts, node, row);
    om_refusal refusal = om_refusal_of(&g->arena, row, &n);
    if (refusal.cause || !row) {
        om_fail(g, OM_UNSUPPORTED, "%s; %s", refusal.cause, refusal.remedy);
        return;
    }

    n.scope = scope;
    for (int k = 0; k < node->n_out; k++)
        om_set_output_item(&n, k, (om_item){0}); /* an earlier round of a loop has set them */
    const om_onnx_op *outer_row = scope->row;
    scope->row = row;
    row->lower(g, &n);
    scope->row = outer_row;
    for (int k = 0; k < node->n_out && !om_failed(g); k++)
        if (om_wants_output(&n, k) && scope->items[node->out[k]].kind == OM_ITEM_UNSET)
            om_fail(g, OM_INVALID, "it lists %d outputs, but the operator gives no output %d", node->n_out, k);
}

void om_lower_body(om_graph *g, om_scope *scope, const om_onnx_graph *body)
{
    const om_origin *owner = g->origin;
    om_unroll(g, scope, OM_MAX(body->n_nodes, 1));
    for (int i = 0; i < body->n_nodes && !om_failed(g); i++)
        om_lower_node(g, scope, &body->nodes[i]);
    g->origin = owner;
}

bool om_open_scope(om_graph *g, const om_onnx_model *model, om_arena *arena, om_scope *scope)
{
    om_error error = {0};
    *scope = (om_scope){.items = OM_NEW(arena, om_item, model->values.count)};
    om_status status = scope->items ? om_infer_facts(model, arena, &scope->facts, &error) : om_no_memory(&error);
    if (status != OM_OK)
        om_fail(g, status, "%s", error.message);
    return status == OM_OK && !om_failed(g);
}

static void set_input(om_graph *g, om_scope *scope, int value, const om_tensor *given, const om_sizes *shape)
{
    const char *name = name_of(scope, value);
    int declared = scope->facts.elem_types[value];
    if (scope->facts.forms[value])
        om_fail(g, OM_UNSUPPORTED, "input '%s' is not a tensor; pass plain tensors to the model", name);
    if (declared != OM_ONNX_UNDEFINED && om_onnx_dtype(declared) != given->type.dtype)
        om_fail(g, OM_INVALID, "input '%s' is declared as %s, but is given as %s", name, om_onnx_elem_name(declared),
                om_dtype_name(given->type.dtype));
    om_value input =
        shape ? om_add_sized_input(g, name, given->type.dtype, *shape) : om_add_input(g, name, &given->type);
    scope->items[value] =
        om_tensor_item(given->data ? om_const(g, given) : om_read_size_input(g, scope->facts.model, value, input));
}

static void add_output(om_graph *g, om_scope *scope, int value)
{
    om_item item = om_item_of(g, scope, value);
    if (item.kind == OM_ITEM_TENSOR)
        om_add_output(g, name_of(scope, value), item.tensor);
    else
        om_fail(g, OM_UNSUPPORTED, "output '%s' is not a tensor; return plain tensors from the model",
                name_of(scope, value));
}

/* Without `inputs`, the scope has them already. */
static void lower_model(om_graph *g, om_scope *scope, const om_tensor *inputs, const om_sizes *shapes, om_value *values)
{
    const om_onnx_graph *graph = &scope->facts.model->graph;
    for (int i = 0; inputs && i < graph->n_inputs; i++)
        set_input(g, scope, graph->inputs[i], &inputs[i], shapes ? &shapes[i] : NULL);
    for (int i = 0; i < graph->n_nodes && !om_failed(g); i++) {
        scope->top = i;
        om_lower_node(g, scope, &graph->nodes[i]);
    }
    g->origin = NULL;
    for (int i = 0; i < graph->n_outputs && !om_failed(g); i++)
        add_output(g, scope, graph->outputs[i]);
    om_add_witness_outputs(g);
    for (int i = 0; values && i < scope->facts.model->values.count; i++)
        values[i] = scope->items[i].kind == OM_ITEM_TENSOR ? scope->items[i].tensor : NULL;
}

void om_lower(om_graph *g, const om_onnx_model *model, const om_tensor *inputs, om_value *values)
{
    om_arena arena = {0};
    om_scope scope;
    if (om_open_scope(g, model, &arena, &scope))
        lower_model(g, &scope, inputs, NULL, values);
    om_arena_free(&arena);
}

void om_lower_sized(om_graph *g, const om_onnx_model *model, const om_tensor *inputs, const om_sizes *shapes)
{
    om_arena arena = {0};
    om_scope scope;
    if (om_open_scope(g, model, &arena, &scope))
        lower_model(g, &scope, inputs, shapes, NULL);
    om_arena_free(&arena);
    g->speculative = true;
}

void om_lower_onto(om_graph *g, const om_onnx_model *model, const om_value *inputs)
{
    om_arena arena = {0};
    om_scope scope;
    if (om_open_scope(g, model, &arena, &scope)) {
        for (int i = 0; i < model->graph.n_inputs; i++)
            scope.items[model->graph.inputs[i]] = om_tensor_item(inputs[i]);
        lower_model(g, &scope, NULL, NULL, NULL);
    }
    om_arena_free(&arena);
    g->speculative = true;
}

/* ---- Going on past obstacles ---- */

bool om_are_set(const om_scope *scope, const int *values, int count)
{
    for (int k = 0; k < count; k++)
        if (values[k] != OM_ONNX_ABSENT && scope->items[values[k]].kind == OM_ITEM_UNSET &&
            !scope->facts.model->values.at[values[k]].constant)
            return false;
    return true;
}

/* Forgets the graph's error, unless memory ran out. */
static void recover(om_graph *g)
{
    if (g->error.status != OM_NO_MEMORY)
        g->error = (om_error){0};
    g->origin = NULL;
}

static void expose(om_graph *g, om_scope *scope, const int *values, int count)
{
    for (int k = 0; k < count; k++)
        if (values[k] != OM_ONNX_ABSENT && scope->items[values[k]].kind == OM_ITEM_TENSOR &&
            !scope->items[values[k]].tensor->known)
            add_output(g, scope, values[k]);
}

/* An int64 that is made from something unknown may be one of its sizes, and as an input it would look like data. */
static void pass_over(om_graph *g, om_scope *scope, const om_onnx_node *node, bool has_operands)
{
    expose(g, scope, node->in, node->n_in);
    expose(g, scope, node->captured, node->n_captured);
    for (int k = 0; k < node->n_out; k++) {
        int value = node->out[k];
        om_type type;
        if (value == OM_ONNX_ABSENT)
            continue;
        scope->items[value] = om_declared_type(&scope->facts, value, &type) && (has_operands || type.dtype != OM_I64)
                                  ? om_tensor_item(om_add_input(g, name_of(scope, value), &type))
                                  : (om_item){0};
    }
}

static void lower_what_fits(om_graph *g, om_scope *scope, const om_placement *skip, om_obstacle_sink *sink,
                            void *context)
{
    const om_onnx_graph *graph = &scope->facts.model->graph;
    for (int i = 0; i < graph->n_nodes && !om_failed(g); i++) {
        const om_onnx_node *node = &graph->nodes[i];
        bool has_operands =
            om_are_set(scope, node->in, node->n_in) && om_are_set(scope, node->captured, node->n_captured);
        bool tried = has_operands && !(skip && skip[i].partition < 0);
        scope->top = i;
        if (tried)
            om_lower_node(g, scope, node);
        if (tried && !om_failed(g))
            continue;
        if (tried && g->error.status != OM_NO_MEMORY)
            sink(context, i, &g->error);
        recover(g);
        pass_over(g, scope, node, has_operands);
    }
    g->origin = NULL;
    for (int i = 0; i < graph->n_outputs && !om_failed(g); i++) {
        add_output(g, scope, graph->outputs[i]);
        recover(g);
    }
    om_add_witness_outputs(g);
}

void om_lower_past_obstacles(om_graph *g, const om_onnx_model *model, const om_tensor *inputs, const om_placement *skip,
                             om_obstacle_sink *sink, void *context)
{
    om_arena arena = {0};
    om_scope scope;
    if (om_open_scope(g, model, &arena, &scope)) {
        for (int i = 0; i < model->graph.n_inputs; i++) {
            if (inputs[i].type.dtype != OM_NO_DTYPE)
                set_input(g, &scope, model->graph.inputs[i], &inputs[i], NULL);
            if (om_failed(g))
                scope.items[model->graph.inputs[i]] = (om_item){0};
            recover(g);
        }
        lower_what_fits(g, &scope, skip, sink, context);
    }
    om_arena_free(&arena);
}
