#include "runtime/engines/simulator.h"

#include "ir/build.h"

static om_status read_back(const om_unit *unit, const char *path, om_coreml_file **out, om_error *error)
{
    OM_TRY(om_coreml_open(path, out, error));
    OM_TRY(om_coreml_check(*out, error));
    om_coreml_digest_weights(*out, unit->runtime->pool);
    return OM_OK;
}

om_status om_simulator_open(om_unit *unit, const om_package *package, om_notes *notes, om_simulated_file *out,
                            om_error *error)
{
    om_entry entry;
    om_path path;
    *out = (om_simulated_file){.shipped = om_archive_has(unit->shipped, package->key)};
    om_status status = om_package_open(package, &entry, &path, error);
    if (status == OM_OK)
        status = read_back(unit, path.text, &out->file, error);
    if (status == OM_OK)
        status = om_unit_collect(unit, package->key, &entry, error);
    pthread_mutex_lock(&unit->lock);
    notes->cached = status == OM_OK && !entry.built;
    pthread_mutex_unlock(&unit->lock);
    om_entry_close(&entry);
    return status;
}

static om_status raise_file(om_coreml_file *file, const om_boundary *boundary, om_graph *g, om_error *error)
{
    const om_interface *interface = om_coreml_interface(file);
    if (interface->n_inputs != boundary->n_input_features || interface->n_outputs != boundary->n_output_features)
        return om_error_set(error, OM_INTERNAL, "the emitted file does not have the program's features");
    om_tensor *inputs = OM_GRAPH_NEW(g, om_tensor, boundary->n_input_features);
    for (int i = 0, feature = 0; inputs && i < boundary->n_inputs + boundary->n_noises; i++)
        if (boundary->inputs[i].route == OM_ROUTE_PROGRAM)
            inputs[feature++].type = boundary->inputs[i].feature_type;
    if (inputs)
        om_coreml_raise(g, file, interface, inputs);
    for (int i = 0, feature = 0; !om_failed(g) && i < boundary->n_outputs + boundary->n_hidden_outputs; i++) {
        const om_crossing *c = &boundary->outputs[i];
        if (c->route != OM_ROUTE_PROGRAM)
            continue;
        om_port *port = &g->outputs.at[feature++];
        if (om_type_count(&port->type) != om_type_count(&c->feature_type))
            return om_error_set(error, OM_INTERNAL, "the emitted file gives output '%s' as %s, not %s", c->name,
                                om_type_spell(&port->type).text, om_type_spell(&c->feature_type).text);
        port->value = om_cast(g, port->value, c->feature_type.dtype);
        port->type = port->value->type;
    }
    return om_graph_status(g, error);
}

/* A graph holds equal constants once. So a table that is read in place, such as the embeddings, is then the model's own
 * in every program, rather than one more mapping of the same bytes. */
static void add_model_constants(om_graph *g, const om_onnx_model *model)
{
    for (int i = 0; i < model->values.count; i++) {
        const om_onnx_tensor *constant = model->values.at[i].constant;
        if (constant && constant->weight.data && om_type_check(&constant->weight.type, NULL) == OM_OK)
            om_const_view(g, &constant->weight);
    }
}

om_status om_simulator_prepare(const om_unit *unit, const om_simulated_file *file, const om_boundary *boundary,
                               om_executable **out, om_error *error)
{
    om_graph *g = NULL;
    OM_TRY(om_graph_create(&g, error));
    add_model_constants(g, unit->model);
    om_status status = raise_file(file->file, boundary, g, error);
    if (status == OM_INTERNAL && file->shipped) {
        om_error_prefix(error,
                        "the precompiled program does not belong to this model, so compile the ONNX model again");
        status = error->status = OM_INVALID;
    }
    om_imitate_units(unit->runtime, g);
    if (status == OM_OK)
        status = om_runtime_executable(unit->runtime, g, true, out, error);
    om_graph_destroy(g);
    return status;
}
