#include "api/file_call.h"

#include "kernels/noise.h"
#include "onemil.h"

typedef struct {
    const om_interface *function;
    om_state *state;
    const om_tensor *inputs;
    om_tensor *features, *results;
    om_arena *arena; /* for what is padded */
} file_call;

static om_status true_shape(const file_call *c, const om_source_port *port, om_ints *out, om_error *error)
{
    if (om_coreml_shape_of(c->function, port, c->inputs, c->results, out))
        return OM_OK;
    return om_error_set(error, OM_INVALID, "the size of '%s' cannot be told from the inputs; give them all",
                        port->name);
}

static om_status make_feature(file_call *c, int index, om_tensor *out, om_error *error)
{
    const om_source_port *port = &c->function->source_inputs[index];
    bool is_extra = index >= c->function->n_source_inputs;
    if (!is_extra && !om_is_padded(port, c->function->inputs)) {
        *out = c->inputs[index];
        return OM_OK;
    }
    om_type type = port->type;
    type.dtype = is_extra ? type.dtype : c->inputs[index].type.dtype;
    *out = (om_tensor){type, om_arena_alloc(c->arena, om_type_bytes(&type), 1)};
    if (!out->data)
        return om_no_memory(error);
    om_ints size;
    if (is_extra && om_is_noise(port->role)) {
        om_fill_with_noise(om_distribution_of(port->role), index, out);
    } else if (is_extra) {
        OM_TRY(true_shape(c, port, &size, error));
        *(int32_t *)out->data = (int32_t)size.at[0];
    } else if (om_fits_within(&c->inputs[index].type, &type)) {
        om_pad_with_zeros(out, &c->inputs[index]);
    } else {
        return om_error_set(error, OM_INVALID, "input '%s' does not fit in %s", port->name, om_type_spell(&type).text);
    }
    return OM_OK;
}

om_status om_file_features(const om_interface *function, const om_tensor *inputs, om_arena *arena, om_tensor *features,
                           om_error *error)
{
    file_call c = {.function = function, .inputs = inputs, .arena = arena};
    for (int i = 0; i < function->n_source_inputs + function->n_extra_inputs; i++)
        if (function->source_inputs[i].feature >= 0)
            OM_TRY(make_feature(&c, i, &features[function->source_inputs[i].feature], error));
    return OM_OK;
}

static om_status crop(const file_call *c, const om_source_port *port, om_tensor *output, om_error *error)
{
    om_ints shape;
    OM_TRY(true_shape(c, port, &shape, error));
    om_tensor padded = *output;
    om_type type = om_type_make(padded.type.dtype, shape);
    if (om_type_check(&type, NULL) != OM_OK || !om_fits_within(&type, &padded.type))
        return om_error_set(error, OM_INVALID, "the model does not take these sizes: output '%s' would be %s",
                            port->name, om_ints_spell(shape).text);
    om_tensor cropped;
    OM_TRY(om_tensor_alloc(&type, &cropped, error));
    om_copy_block(&cropped, (om_ints){0}, &padded, shape);
    om_tensor_free(&padded);
    *output = cropped;
    return OM_OK;
}

/* A flexible program cannot tell the shape of an output that is empty, or has more axes than Core ML takes. */
static void restore_shape(const file_call *c, const om_source_port *port, om_type *type)
{
    om_ints shape;
    if (!om_coreml_shape_of(c->function, port, c->inputs, NULL, &shape))
        return;
    om_type recorded = om_type_make(type->dtype, shape);
    if (om_type_check(&recorded, NULL) == OM_OK && om_type_count(&recorded) == om_type_count(type))
        *type = recorded;
}

static om_status take_output(file_call *c, const om_source_port *port, om_tensor *output, om_error *error)
{
    *output = port->feature < 0 ? (om_tensor){.type = port->type} : c->results[port->feature];
    if (port->feature >= 0)
        c->results[port->feature].data = NULL;
    restore_shape(c, port, &output->type);
    if (!output->data && om_type_count(&output->type))
        return om_error_set(error, OM_INVALID, "the file's metadata lists an output '%s' that it does not compute",
                            port->name);
    return port->feature >= 0 && om_is_padded(port, c->function->outputs) ? crop(c, port, output, error) : OM_OK;
}

static om_status check_fault(const file_call *c, om_error *error)
{
    const om_interface *f = c->function;
    const om_source_port *last =
        f->n_extra_outputs ? &f->source_outputs[f->n_source_outputs + f->n_extra_outputs - 1] : NULL;
    for (int i = 0; i < f->n_extra_outputs; i++)
        if (om_type_count(&c->results[last[-i].feature].type) != 1)
            return om_error_set(error, OM_INVALID, "the file's output '%s' is not one number", last[-i].name);
    double fault = last && last->role == OM_HOLDS_FAULT ? om_element_double(&c->results[last->feature], 0) : 0;
    if (fault == 0)
        return OM_OK;
    return om_error_set(error, OM_INVALID, "%s",
                        fault >= 1 && fault <= f->n_faults ? f->faults[(int)fault - 1]
                                                           : "the model has reported a fault");
}

/* A file's features are those of its source's inputs and outputs that were not dropped. */
static om_status run(file_call *c, om_file_runner *runner, om_tensor *outputs, om_error *error)
{
    const om_interface *f = c->function;
    OM_TRY(om_file_features(f, c->inputs, c->arena, c->features, error));
    OM_TRY(om_file_runner_run(runner, f, c->state, c->features, om_outputs_into(c->results), error));
    OM_TRY(check_fault(c, error));
    for (int i = 0; i < f->n_source_outputs; i++)
        OM_TRY(take_output(c, &f->source_outputs[i], &outputs[i], error));
    return OM_OK;
}

om_status om_run_file(om_file_runner *runner, om_state *state, const om_tensor *inputs, om_tensor *outputs,
                      om_error *error)
{
    om_arena arena = {0};
    file_call c = {.state = state, .inputs = inputs, .arena = &arena};
    om_renew_noise();
    OM_TRY(om_coreml_function_for(om_file_runner_file(runner), inputs, &c.function, error));
    OM_TRY(om_coreml_check_sizes(c.function, inputs, error));
    c.features = OM_NEW(&arena, om_tensor, c.function->n_inputs + c.function->n_outputs);
    if (!c.features)
        return om_no_memory(error);
    c.results = c.features + c.function->n_inputs;
    om_status status = run(&c, runner, outputs, error);
    for (int i = 0; i < c.function->n_outputs; i++)
        om_tensor_free(&c.results[i]);
    om_arena_free(&arena);
    return status;
}
