/* Raises a function op by op, and holds each result to the type that the file declares. */
#include "base/budget.h"
#include "coreml/names.h"
#include "coreml/program/raise/raiser.h"

/* Loops are unrolled, and one that never ends must not take all memory. */
enum { MAX_LOOPED_STEPS = OM_BUDGET(1000000) };

static const om_raise_row *const families[] = {
    om_raise_arithmetic_ops, om_raise_shape_ops,       om_raise_index_ops,   om_raise_layer_ops, om_raise_image_ops,
    om_raise_recurrent_ops,  om_raise_compression_ops, om_raise_control_ops, om_raise_state_ops,
};

static bool index_rows(om_raiser *r)
{
    om_arena *arena = &r->g->arena;
    for (int i = 0; i < OM_COUNT(families); i++)
        for (const om_raise_row *row = families[i]; row->type; row++)
            if (!om_map_put_name(arena, &r->types, row->type, r->rows.count) || !OM_APPEND(arena, &r->rows, row))
                return false;
    return true;
}

static bool shape_fits(const om_mil_type *declared, om_value value)
{
    bool fits = declared->rank == OM_MIL_UNKNOWN || declared->rank == om_rank(value);
    for (int i = 0; fits && i < declared->rank; i++)
        fits = declared->dim[i] == OM_MIL_UNKNOWN || declared->dim[i] == om_dim(value, i);
    return fits;
}

static om_value as_declared(om_raiser *r, om_value value, const om_mil_type *declared)
{
    om_dtype dtype = declared->dtype->dtype;
    if ((declared->kind != OM_MIL_TENSOR && declared->kind != OM_MIL_STATE) || dtype == OM_NO_DTYPE)
        return value;
    if (r->row && r->row->wide && om_is_float(dtype) && om_is_float(om_dtype_of(value)))
        value = om_cast(r->g, value, dtype);
    /* coremltools does not always tell a scalar from [1]. */
    if (!r->ours && om_count(value) == 1 && om_mil_count(declared) == 1)
        value = om_reshape(r->g, value, om_ints_fill(declared->rank, 1));
    if (om_dtype_of(value) != dtype || !shape_fits(declared, value))
        return om_fail(r->g, OM_INVALID, "the file declares %s where the value is %s", om_mil_spell(declared).text,
                       om_type_spell(&value->type).text);
    return value;
}

void om_set_result(om_raiser *r, int index, om_value value)
{
    if (index < r->op->n_outputs)
        r->values[r->op->outputs[index]->id] = as_declared(r, value, &r->op->outputs[index]->type);
}

bool om_take_step(om_raiser *r)
{
    if (++r->steps > (int64_t)r->function->vars.count + MAX_LOOPED_STEPS)
        om_fail(r->g, OM_UNSUPPORTED, "its loop has run %d ops, which is onemil's limit", MAX_LOOPED_STEPS);
    return !om_failed(r->g);
}

static void raise_op(om_raiser *r, const om_mil_op *op, int position)
{
    om_graph *g = r->g;
    om_set_origin(g, op->type, op->name, r->ours ? om_node_in_name(op->name) : position);
    int row = om_map_get_name(&r->types, op->type);
    if (row < 0) {
        om_fail(g, OM_UNSUPPORTED, "onemil does not run the op '%s'", op->type);
        return;
    }
    if (!om_take_step(r))
        return;
    r->op = op;
    r->row = r->rows.at[row];
    for (int i = 0; i < op->n_outputs; i++)
        r->values[op->outputs[i]->id] = NULL;
    om_set_result(r, 0, r->row->raise(r));
    for (int i = 0; i < op->n_outputs; i++)
        if (!r->values[op->outputs[i]->id])
            om_fail(g, OM_INVALID, "it declares %d results, which is more than it has", op->n_outputs);
}

void om_raise_block(om_raiser *r, const om_mil_block *block, const om_value *inputs)
{
    const om_mil_op *outer = r->op;
    const om_raise_row *outer_row = r->row;
    const om_origin *outer_origin = r->g->origin;
    for (int i = 0; i < block->inputs.count; i++)
        r->values[block->inputs.at[i]->id] = inputs[i];
    for (int i = 0; i < block->ops.count && !om_failed(r->g); i++)
        if (!om_mil_is(block->ops.at[i], "const"))
            raise_op(r, block->ops.at[i], i);
    r->op = outer;
    r->row = outer_row;
    r->g->origin = outer_origin;
}

static om_value raise_constant(om_graph *g, const om_mil_var *var)
{
    const om_mil_dtype *dtype = var->type.dtype;
    if (var->data->storage == OM_MIL_STRINGS)
        return om_fail(g, OM_INVALID, "it has a string or a list of labels where a tensor belongs");
    om_type type = {.dtype = dtype->dtype, .rank = var->type.rank};
    for (int i = 0; i < type.rank; i++)
        type.dim[i] = var->type.dim[i];
    if (dtype->bits < 8)
        return om_unpack_bits(g, &type, dtype->bits, false, var->data->bytes);
    om_digest digest = var->data->digest ? *var->data->digest : (om_digest){0};
    return om_const_view(g, &(om_weight){type, var->data->bytes.data, digest, var->data->storage == OM_MIL_BLOB});
}

om_value om_raised_var(om_raiser *r, const om_mil_var *var)
{
    om_value *value = &r->values[var->id];
    if (!*value)
        *value = var->data ? raise_constant(r->g, var) : om_fail(r->g, OM_INVALID, "'%s' has no value", var->name);
    return *value;
}

/* The description and the program may list the inputs in different orders. */
static void bind_inputs(om_raiser *r, const om_interface *interface, const om_value *given, om_value *bound)
{
    om_graph *g = r->g;
    const om_mil_vars *vars = &r->function->body.inputs;
    om_map features = {0};
    for (int i = 0; i < interface->n_inputs; i++)
        if (!om_map_put_name(&g->arena, &features, interface->inputs[i].name, i))
            om_out_of_memory(g);
    for (int i = 0; i < interface->n_states; i++)
        if (!om_map_put_name(&g->arena, &features, interface->states[i].name, interface->n_inputs + i))
            om_out_of_memory(g);
    for (int i = 0; i < vars->count && !om_failed(g); i++) {
        const om_mil_type *declared = &vars->at[i]->type;
        int at = om_map_get_name(&features, vars->at[i]->name);
        bool is_state = at >= interface->n_inputs;
        om_set_origin(g, is_state ? "state" : "input", vars->at[i]->name, -1);
        if (at < 0 || declared->kind != (is_state ? OM_MIL_STATE : OM_MIL_TENSOR) ||
            declared->dtype->dtype == OM_NO_DTYPE) {
            om_fail(g, OM_INVALID, "the description has no feature that fits it");
            return;
        }
        om_value value = is_state ? given[at] : om_cast(g, given[at], declared->dtype->dtype);
        if (!is_state && om_is_image(interface->inputs[at].kind) && declared->rank == 3)
            value = om_squeeze(g, value, 0);
        bound[i] = as_declared(r, value, declared);
    }
}

om_raise_result om_mil_raise(om_graph *g, const om_coreml_file *file, const om_interface *interface,
                             const om_value *inputs, om_value *outputs)
{
    const om_mil_function *function = om_mil_find_function(file->body, interface->function);
    om_raiser r = {.g = g, .function = function, .ours = file->description.ours};
    if (!index_rows(&r))
        om_out_of_memory(g);
    r.values = OM_GRAPH_NEW(g, om_value, function->vars.count);
    om_value *bound = OM_GRAPH_NEW(g, om_value, function->body.inputs.count);
    if (!r.values || !bound)
        return OM_RAISE_FAILED;

    bind_inputs(&r, interface, inputs, bound);
    om_raise_block(&r, &function->body, bound);
    g->origin = NULL;
    for (int i = 0; i < interface->n_outputs; i++) {
        const char *name = interface->outputs[i].name;
        int id = om_map_get_name(&function->names, name);
        outputs[i] = id < 0 ? om_fail(g, OM_INVALID, "the program has no output '%s'", name)
                            : om_raised_var(&r, function->vars.at[id]);
    }
    for (int i = 0; i < interface->n_states; i++)
        outputs[interface->n_outputs + i] =
            om_final_contents(&r, interface->states[i].name, inputs[interface->n_inputs + i]);
    return r.needs_values ? OM_RAISE_NEEDS_VALUES : om_failed(g) ? OM_RAISE_FAILED : OM_RAISED;
}
