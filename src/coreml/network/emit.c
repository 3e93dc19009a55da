/* Emits a legalised graph as a list of layers, which pass values to each other by name. */
#include "base/map.h"
#include "coreml/description.h"
#include "coreml/names.h"
#include "coreml/network/emitter.h"
#include "coreml/network/fields.h"
#include "ir/constant.h"
#include "ir/table.h"

typedef struct {
    om_encoder *out;
    om_graph *g;
    const char **names; /* by id; an output's is set before its layer is emitted */
    om_map features;
    int n_layers, spec_version;
} emitter;

/* Every value is a float, and legalisation has truncated those that become integers. So these ops need no layer. */
static om_value without_aliases(om_value value)
{
    while (!om_is_leaf(value) && (value->kind == OM_COPY || (value->kind == OM_CAST && value->type.dtype != OM_BOOL)))
        value = value->in[0];
    return value;
}

/* The name of a layer serves for its output too, so it must not be a feature's. */
static const char *next_name(emitter *e, const om_origin *origin)
{
    const char *name = NULL;
    do
        name = om_name_for(&e->g->arena, origin, e->n_layers++);
    while (name && om_map_get_name(&e->features, name) >= 0);
    if (!name)
        om_out_of_memory(e->g);
    return name ? name : "";
}

/* The inputs have names already. Returns the name of the output, which is `output` unless that is NULL. */
static const char *put_layer(emitter *e, om_value op, const om_layer_choice *layer, const om_value *inputs,
                             const char *output)
{
    const char *name = next_name(e, op->origin);
    om_text *text = &e->out->text;
    om_nesting whole = om_begin_nested(e->out, NETWORK_LAYER);
    size_t label = om_begin_message(text, LAYER_NAME);
    om_text_puts(text, name);
    om_text_puts(text, om_can_grow(op) ? INTEGER_MARK : "");
    om_end_message(text, label);
    for (int i = 0; i < layer->n_in; i++)
        om_put_string(text, LAYER_INPUT, e->names[without_aliases(inputs[i])->id]);
    om_put_string(text, LAYER_OUTPUT, output ? output : name);
    om_nesting parameters = om_begin_nested(e->out, layer->kind);
    if (layer->put)
        layer->put(e->out, op, layer);
    om_end_nested(e->out, parameters);
    om_end_nested(e->out, whole);
    e->spec_version = OM_MAX(e->spec_version, layer->spec_version);
    return output ? output : name;
}

/* A constant gets a layer only once something takes it as an input. */
static void load_if_constant(emitter *e, om_value value)
{
    value = without_aliases(value);
    if (e->names[value->id])
        return;
    om_layer_choice layer = om_choose_layer(e->g, value);
    e->names[value->id] = put_layer(e, value, &layer, value->in, NULL);
}

static bool has_own_layer(om_value value)
{
    return value->kind != OM_INPUT && !om_is_layer_data(value) && without_aliases(value) == value;
}

static void emit_op(emitter *e, om_value op)
{
    e->g->origin = op->origin;
    om_layer_choice layer = om_choose_layer(e->g, op);
    for (int i = 0; i < layer.n_in; i++)
        load_if_constant(e, op->in[i]);
    e->names[op->id] = put_layer(e, op, &layer, op->in, e->names[op->id]);
    e->g->origin = NULL;
}

static void name_features(emitter *e, const om_port *ports, int count, bool inputs)
{
    for (const om_port *port = ports; port < ports + count; port++) {
        if (port->route != OM_ROUTE_PROGRAM)
            continue;
        om_value value = without_aliases(port->value);
        if (inputs || (has_own_layer(value) && !e->names[value->id]))
            e->names[value->id] = om_feature_name(port);
        if (!om_map_put_name(&e->g->arena, &e->features, om_feature_name(port), 1))
            om_out_of_memory(e->g);
    }
}

/* Each output must come from a layer of its own. */
static void copy_outputs(emitter *e)
{
    om_layer_choice copy = om_copy_layer();
    for (int i = 0; i < e->g->outputs.count && !om_failed(e->g); i++) {
        const om_port *port = &e->g->outputs.at[i];
        if (port->route != OM_ROUTE_PROGRAM || e->names[without_aliases(port->value)->id] == om_feature_name(port))
            continue;
        load_if_constant(e, port->value);
        put_layer(e, port->value, &copy, &port->value, om_feature_name(port));
    }
}

uint32_t om_scaler_bias_field(om_feature_kind kind, int channel)
{
    if (kind == OM_FEATURE_GREY)
        return SCALER_GREY;
    return (uint32_t)(kind == OM_FEATURE_BGR ? SCALER_BLUE + channel : SCALER_RED - channel);
}

static void put_preprocessing(om_text *text, const om_port *port, const om_image *image)
{
    size_t preprocessing = om_begin_message(text, NETWORK_PREPROCESSING);
    om_put_string(text, PREPROCESSING_FEATURE, om_feature_name(port));
    size_t scaler = om_begin_message(text, PREPROCESSING_SCALER);
    om_put_float(text, SCALER_SCALE, (float)image->scale[0]);
    for (int channel = 0; channel < om_dim(port->value, 1); channel++)
        om_put_float(text, om_scaler_bias_field(image->kind, channel), (float)image->bias[channel]);
    om_end_message(text, scaler);
    om_end_message(text, preprocessing);
}

static void put_classes(om_text *text, const om_port *port, const om_classes *classes)
{
    size_t labels = om_begin_message(text, NETWORK_STRING_LABELS);
    for (int i = 0; i < classes->count; i++)
        om_put_string(text, PARAM_LIST, classes->labels[i]);
    om_end_message(text, labels);
    om_put_string(text, NETWORK_SCORES, om_feature_name(port));
}

int om_network_emit(om_encoder *out, const om_write_options *options)
{
    om_graph *g = out->g;
    om_schedule schedule = om_schedule_create(g);
    emitter e = {.out = out, .g = g, .names = OM_GRAPH_NEW(g, const char *, om_op_count(g))};
    if (e.names) {
        name_features(&e, g->inputs.at, g->inputs.count, true);
        name_features(&e, g->outputs.at, g->outputs.count, false);
        for (int i = 0; i < schedule.count && !om_failed(g); i++)
            if (has_own_layer(schedule.at[i]))
                emit_op(&e, schedule.at[i]);
        copy_outputs(&e);
    }
    om_schedule_free(&schedule);

    for (const om_port *port = g->inputs.at; port < OM_END(g->inputs); port++)
        if (port->route == OM_ROUTE_PROGRAM && om_image_named(options->images, options->n_images, port->name))
            put_preprocessing(&out->text, port, om_image_named(options->images, options->n_images, port->name));
    om_put_int(&out->text, NETWORK_ARRAY_MAPPING, EXACT_MAPPING);
    om_put_int(&out->text, NETWORK_IMAGE_MAPPING, EXACT_MAPPING);
    for (const om_port *port = g->outputs.at; port < OM_END(g->outputs); port++)
        if (om_is_classified(options, port))
            put_classes(&out->text, port, &options->classes);
    return e.spec_version;
}
