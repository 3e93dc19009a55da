/* The part of raising that both formats share: choosing a function, and giving each of its features a port. */
#include "coreml/compound/compound.h"
#include "coreml/format.h"

enum { MAX_SHAPES_SHOWN = 8 };

/* The position of the first input whose shape the function does not take, or -1. */
static int first_refused_input(const om_interface *interface, const om_tensor *inputs)
{
    for (int i = 0; i < interface->n_inputs; i++)
        if (!om_feature_takes(&interface->inputs[i], om_type_shape(&inputs[i].type)))
            return i;
    return -1;
}

/* The functions in a package of ours are one model at different sizes. */
int om_coreml_candidates(const om_coreml_file *file, const om_interface **out)
{
    const om_description *description = &file->description;
    const om_interface *usual = om_coreml_interface(file);
    bool open = description->ours && !file->function_chosen && !file->detector;
    for (int i = 0; open && i < description->n_functions; i++)
        open = description->functions[i].n_source_inputs == usual->n_source_inputs &&
               description->functions[i].n_source_outputs == usual->n_source_outputs;
    *out = open ? description->functions : usual;
    return open ? description->n_functions : 1;
}

static bool takes_sources(const om_interface *f, const om_tensor *inputs)
{
    for (int i = 0; i < f->n_source_inputs; i++) {
        const om_source_port *port = &f->source_inputs[i];
        bool left_out = port->feature < 0 && (!inputs[i].type.dtype || inputs[i].type.rank != port->type.rank);
        bool has_room = om_is_padded(port, f->inputs) && om_fits_within(&inputs[i].type, &port->type);
        if (!left_out && !has_room && !om_same_shape(&port->type, &inputs[i].type) &&
            (port->feature < 0 || !om_feature_takes(&f->inputs[port->feature], om_type_shape(&inputs[i].type))))
            return false;
    }
    return true;
}

static om_status refuse_sources(const om_interface *functions, int count, const om_tensor *inputs, om_error *error)
{
    om_text given = {0};
    om_text names = {0};
    for (int i = 0; i < OM_MIN(functions->n_source_inputs, MAX_SHAPES_SHOWN); i++)
        if (om_type_check(&inputs[i].type, NULL) == OM_OK)
            om_text_printf(&given, "%s'%s' %s", given.size ? ", " : "", functions->source_inputs[i].name,
                           om_ints_spell(om_type_shape(&inputs[i].type)).text);
    for (int i = 0; i < OM_MIN(count, MAX_SHAPES_SHOWN); i++)
        om_text_printf(&names, "%s'%s'", i ? ", " : "", functions[i].function);
    om_error_format(error, OM_INVALID, "no function takes %s; use the sizes of %s%s, or convert again with these",
                    om_text_string(&given), om_text_string(&names), count > MAX_SHAPES_SHOWN ? " or another" : "");
    om_text_free(&given);
    om_text_free(&names);
    return OM_INVALID;
}

om_status om_coreml_function_for(const om_coreml_file *file, const om_tensor *source_inputs, const om_interface **out,
                                 om_error *error)
{
    const om_interface *functions;
    int count = om_coreml_candidates(file, &functions);
    for (*out = functions; *out < functions + count; ++*out)
        if (count == 1 || takes_sources(*out, source_inputs))
            return OM_OK;
    return refuse_sources(functions, count, source_inputs, error);
}

static void refuse_shape(om_graph *g, const om_feature *feature, const om_type *given)
{
    om_text taken = {0};
    if (!feature->flexible)
        om_text_puts(&taken, om_ints_spell(om_type_shape(&feature->type)).text);
    else if (feature->n_shapes == 0)
        om_text_printf(&taken, "%s to %s", om_ints_spell(feature->lower).text, om_ints_spell(feature->upper).text);
    for (int i = 0; i < OM_MIN(feature->n_shapes, MAX_SHAPES_SHOWN); i++)
        om_text_printf(&taken, "%s%s", i ? " or " : "", om_ints_spell(feature->shapes[i]).text);
    om_fail(g, OM_INVALID, "input '%s' has shape %s, but the model takes %s%s", feature->name,
            om_ints_spell(om_type_shape(given)).text, om_text_string(&taken),
            feature->n_shapes > MAX_SHAPES_SHOWN ? " and others" : "");
    om_text_free(&taken);
}

om_raise_result om_coreml_raise(om_graph *g, const om_coreml_file *file, const om_interface *interface,
                                const om_tensor *inputs)
{
    if (file->detector && interface != om_coreml_detector_network(file))
        om_fail(g, OM_UNSUPPORTED, "a detector's pipeline is more than one program");
    int misfit = first_refused_input(interface, inputs);
    if (misfit >= 0)
        refuse_shape(g, &interface->inputs[misfit], &inputs[misfit].type);
    om_value *in = OM_GRAPH_NEW(g, om_value, interface->n_inputs + interface->n_states);
    om_value *out = OM_GRAPH_NEW(g, om_value, interface->n_outputs + interface->n_states);
    if (!in || !out)
        return OM_RAISE_FAILED;

    for (int i = 0; i < interface->n_inputs; i++) {
        om_value port = om_add_input(g, interface->inputs[i].name, &inputs[i].type);
        om_value given = inputs[i].data ? om_const(g, &inputs[i]) : port;
        in[i] = om_cast(g, given, interface->inputs[i].type.dtype);
    }
    for (int i = 0; i < interface->n_states; i++)
        in[interface->n_inputs + i] = om_add_state(g, interface->states[i].name, &interface->states[i].type);
    om_raise_result result = om_failed(g) ? OM_RAISE_FAILED : file->format->raise(g, file, interface, in, out);
    if (result != OM_RAISED)
        return result;

    g->origin = NULL;
    for (int i = 0; i < interface->n_outputs; i++) {
        /* Core ML returns a scalar as [1]. */
        om_value array = om_with_rank(g, out[i], OM_MAX(om_rank(out[i]), 1));
        om_add_output(g, interface->outputs[i].name, om_ml_cast(g, array, interface->outputs[i].type.dtype));
    }
    for (int i = 0; i < interface->n_states; i++)
        om_add_state_output(g, out[interface->n_outputs + i]);
    return om_failed(g) ? OM_RAISE_FAILED : OM_RAISED;
}
