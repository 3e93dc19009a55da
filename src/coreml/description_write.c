/* Describes a graph's ports as Core ML features, and encodes the description. */
#include <string.h>

#include "coreml/description.h"
#include "coreml/fields.h"
#include "coreml/names.h"

static const om_source_port *source_of(const om_interface *interface, int feature)
{
    const om_source_port *port = interface->source_inputs;
    while (port->feature != feature)
        port++;
    return port;
}

static om_status make_image(const om_image *image, const om_interface *interface, om_feature *inputs, om_error *error)
{
    for (int i = 0; i < interface->n_inputs; i++) {
        om_feature *feature = &inputs[i];
        if (strcmp(feature->source_name, image->name) != 0)
            continue;
        const om_type *type = &feature->source_type;
        int channels = image->kind == OM_FEATURE_GREY ? 1 : 3;
        if (!om_is_image(image->kind) || !om_is_float(type->dtype) || type->rank != 4 || type->dim[0] != 1 ||
            type->dim[1] != channels || (source_of(interface, i)->varying & 3))
            return om_error_set(error, OM_BAD_OPTION,
                                "input '%s' is %s, so it cannot be this image: that needs floats of shape [1,%d,H,W]%s",
                                image->name, om_type_spell(type).text, channels,
                                source_of(interface, i)->varying & 3 ? ", in which only H and W vary" : "");
        feature->kind = image->kind;
        feature->type.dtype = OM_F32;
        return OM_OK;
    }
    return om_error_set(error, OM_BAD_OPTION, "the model reads no input '%s' to make an image of; check the name",
                        image->name);
}

/* Returns the number of features. */
static int describe_ports(const om_port *ports, int count, om_feature *features, om_source_port *sources)
{
    int n = 0;
    for (int i = 0; i < count; i++) {
        const om_port *port = &ports[i];
        bool crosses = port->route == OM_ROUTE_PROGRAM;
        sources[i] = (om_source_port){port->name, port->type, crosses ? n : -1, 0, port->true_sizes};
        sources[i].is_size = port->hidden && port->true_sizes;
        sources[i].role = port->role;
        if (crosses)
            features[n++] = (om_feature){.name = om_feature_name(port),
                                         .type = port->value->type,
                                         .source_name = port->name,
                                         .source_type = port->type,
                                         .below = port->below};
    }
    return n;
}

static const om_feature *describe_states(om_graph *g, int count)
{
    om_feature *states = OM_GRAPH_NEW(g, om_feature, count);
    for (int i = 0; states && i < count; i++) {
        const om_port *after = &g->outputs.at[g->outputs.count - count + i], *before = om_state_input(g, after);
        if (!before->is_state || strcmp(before->name, after->name) != 0 || before->expressions ||
            !om_type_equal(&before->type, &after->value->type))
            om_fail(g, OM_INTERNAL, "state '%s' has no input of its name and type; please report this", after->name);
        states[i] = (om_feature){om_feature_name(before), before->type, before->name, before->type, OM_FEATURE_STATE};
    }
    return states;
}

/* `shapes` is NULL for outputs, whose shapes are left out: Core ML pads a result that is not of the declared one. */
static void make_flexible(om_graph *g, const om_port *ports, int count, const om_shape_set *shapes,
                          om_feature *features, om_source_port *sources)
{
    for (int i = 0; i < count; i++) {
        if (!ports[i].expressions)
            continue;
        sources[i].varying = om_varying(om_port_sizes(&ports[i]));
        sources[i].sizes = om_spell_each(g, om_port_sizes(&ports[i]));
        if (shapes)
            sources[i].type = om_type_make(sources[i].type.dtype, shapes[i].usual);
        if (sources[i].feature < 0)
            continue;
        om_feature *feature = &features[sources[i].feature];
        const om_shape_set *set = shapes ? &shapes[i] : &(om_shape_set){0};
        feature->flexible = true;
        feature->type = om_type_make(feature->type.dtype, set->usual);
        feature->source_type = sources[i].type;
        feature->n_shapes = set->count;
        feature->shapes = set->shapes;
        feature->lower = set->lower;
        feature->upper = set->upper;
    }
}

om_status om_describe_graph(om_graph *g, const om_write_options *options, const char *name, om_interface *out,
                            om_error *error)
{
    int n_states = om_count_states(g);
    int n_in = g->inputs.count - n_states;
    int n_out = g->outputs.count - n_states;
    om_feature *features = OM_GRAPH_NEW(g, om_feature, n_in + n_out);
    om_source_port *sources = OM_GRAPH_NEW(g, om_source_port, n_in + n_out);
    if (!features || !sources)
        return om_graph_status(g, error);

    *out = (om_interface){.function = name,
                          .inputs = features,
                          .outputs = features + n_in,
                          .n_source_inputs = n_in,
                          .n_source_outputs = n_out,
                          .source_inputs = sources,
                          .source_outputs = sources + n_in,
                          .n_states = n_states,
                          .states = describe_states(g, n_states)};
    out->n_inputs = describe_ports(g->inputs.at, n_in, features, sources);
    out->n_outputs = describe_ports(g->outputs.at, n_out, features + n_in, sources + n_in);
    if (options->flexible) {
        make_flexible(g, g->inputs.at, n_in, options->flexible, features, sources);
        make_flexible(g, g->outputs.at, n_out, NULL, features + n_in, sources + n_in);
    }
    out->n_faults = g->faults.count;
    out->faults = g->faults.at;
    out->n_conditions = g->conditions.count;
    out->conditions = g->conditions.at;
    OM_TRY(om_graph_status(g, error));
    for (int i = 0; i < options->n_images; i++)
        OM_TRY(make_image(&options->images[i], out, features, error));
    return om_describe_outputs(g, options, out, error);
}

static void put_shape(om_text *out, const om_feature *feature, om_ints shape)
{
    if (om_is_image(feature->kind)) {
        om_put_int(out, IMAGE_WIDTH, shape.at[3]);
        om_put_int(out, IMAGE_HEIGHT, shape.at[2]);
    } else if (shape.count) {
        om_put_packed_ints(out, ARRAY_SHAPE, shape.at, (size_t)shape.count);
    }
}

static void put_range(om_text *out, uint32_t field, const om_feature *feature, int axis)
{
    size_t range = om_begin_message(out, field);
    om_put_int(out, RANGE_LOWER, feature->lower.at[axis]);
    om_put_int(out, RANGE_UPPER, feature->upper.at[axis]);
    om_end_message(out, range);
}

static void put_flexibility(om_text *out, const om_feature *feature)
{
    size_t message = om_begin_message(out, feature->n_shapes ? FLEXIBLE_LIST : FLEXIBLE_RANGE);
    for (int i = 0; i < feature->n_shapes; i++) {
        size_t item = om_begin_message(out, FLEXIBLE_ITEM);
        put_shape(out, feature, feature->shapes[i]);
        om_end_message(out, item);
    }
    if (feature->lower.count && om_is_image(feature->kind)) {
        put_range(out, IMAGE_WIDTH, feature, 3);
        put_range(out, IMAGE_HEIGHT, feature, 2);
    } else {
        for (int axis = 0; axis < feature->lower.count; axis++)
            put_range(out, FLEXIBLE_ITEM, feature, axis);
    }
    om_end_message(out, message);
}

static void put_shapeless_type(om_text *out, om_feature_kind kind)
{
    size_t message = om_begin_message(out, kind == OM_FEATURE_SCORES  ? FEATURE_DICTIONARY
                                           : kind == OM_FEATURE_LABEL ? FEATURE_STRING
                                                                      : FEATURE_DOUBLE);
    if (kind == OM_FEATURE_SCORES)
        om_put_string(out, DICTIONARY_STRING_KEYS, "");
    om_end_message(out, message);
}

static void put_state_type(om_text *out, const om_feature *feature)
{
    size_t state = om_begin_message(out, FEATURE_STATE), array = om_begin_message(out, STATE_ARRAY);
    put_shape(out, feature, om_type_shape(&feature->type));
    om_put_int(out, ARRAY_DTYPE, om_array_dtype_code(feature->type.dtype));
    om_end_message(out, array);
    om_end_message(out, state);
}

static void put_type(om_text *out, const om_feature *feature)
{
    static const int colours[] = {
        [OM_FEATURE_RGB] = COLOURS_RGB, [OM_FEATURE_BGR] = COLOURS_BGR, [OM_FEATURE_GREY] = COLOURS_GREY};
    if (feature->kind == OM_FEATURE_STATE) {
        put_state_type(out, feature);
        return;
    }
    bool image = om_is_image(feature->kind);
    if (!image && feature->kind != OM_FEATURE_ARRAY) {
        put_shapeless_type(out, feature->kind);
        return;
    }
    size_t message = om_begin_message(out, image ? FEATURE_IMAGE : FEATURE_ARRAY);
    put_shape(out, feature, om_type_shape(&feature->type));
    if (image)
        om_put_int(out, IMAGE_COLOURS, colours[feature->kind]);
    else
        om_put_int(out, ARRAY_DTYPE, om_array_dtype_code(feature->type.dtype));
    if (feature->n_shapes || feature->lower.count)
        put_flexibility(out, feature);
    om_end_message(out, message);
}

static void put_features(om_text *out, uint32_t field, const om_feature *features, int count)
{
    for (const om_feature *feature = features; feature < features + count; feature++) {
        size_t message = om_begin_message(out, field);
        om_put_string(out, FEATURE_NAME, feature->name);
        if (feature->below > 0) {
            size_t text = om_begin_message(out, FEATURE_DESCRIPTION);
            om_text_printf(out, "Must be from 0 to %lld. Core ML does not check this.", (long long)feature->below - 1);
            om_end_message(out, text);
        }
        size_t type = om_begin_message(out, FEATURE_TYPE);
        put_type(out, feature);
        om_end_message(out, type);
        om_end_message(out, message);
    }
}

/* The field after `label` names the dictionary. */
static void put_predicted_names(om_text *out, uint32_t label, const om_interface *interface)
{
    for (const om_feature *f = interface->outputs; f < interface->outputs + interface->n_outputs; f++)
        if (f->kind == OM_FEATURE_LABEL || f->kind == OM_FEATURE_SCORES)
            om_put_string(out, label + (f->kind == OM_FEATURE_SCORES), f->name);
}

static void put_function(om_text *out, const om_interface *interface)
{
    size_t message = om_begin_message(out, DESCRIPTION_FUNCTION);
    om_put_string(out, SIGNATURE_NAME, interface->function);
    put_features(out, SIGNATURE_INPUT, interface->inputs, interface->n_inputs);
    put_features(out, SIGNATURE_OUTPUT, interface->outputs, interface->n_outputs);
    put_predicted_names(out, SIGNATURE_LABEL, interface);
    put_features(out, SIGNATURE_STATE, interface->states, interface->n_states);
    om_end_message(out, message);
}

void om_description_encode(const om_description *description, om_text *out)
{
    const om_interface *interface = &description->functions[description->default_function];
    om_put_int(out, MODEL_VERSION, description->spec_version);
    size_t message = om_begin_message(out, MODEL_DESCRIPTION);
    if (strcmp(interface->function, "main") == 0) {
        put_features(out, DESCRIPTION_INPUT, interface->inputs, interface->n_inputs);
        put_features(out, DESCRIPTION_OUTPUT, interface->outputs, interface->n_outputs);
        put_predicted_names(out, DESCRIPTION_LABEL, interface);
        put_features(out, DESCRIPTION_STATE, interface->states, interface->n_states);
    } else {
        for (int i = 0; i < description->n_functions; i++)
            put_function(out, &description->functions[i]);
        om_put_string(out, DESCRIPTION_DEFAULT_FUNCTION, interface->function);
    }
    if (interface->n_source_inputs) { /* a later stage of a pipeline has no source */
        size_t metadata = om_begin_message(out, DESCRIPTION_METADATA);
        om_metadata_encode(description, out);
        om_end_message(out, metadata);
    }
    om_end_message(out, message);
}
