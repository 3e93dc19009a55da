/* Reads a ModelDescription: the features of each function, with their flexible shapes. */
#include <string.h>

#include "coreml/description.h"
#include "coreml/fields.h"
#include "coreml/message.h"

/* A ModelDescription and a FunctionDescription hold the same things under different numbers. */
typedef struct {
    uint32_t input, output, label, state;
} signature_fields;

/* For an image, `channels` is not 0, and `message` has a width and a height in place of a shape. */
static om_ints read_shape(om_message_reader *r, om_bytes message, int64_t channels)
{
    if (channels) {
        int64_t height = om_field_int(r, message, IMAGE_HEIGHT);
        int64_t width = om_field_int(r, message, IMAGE_WIDTH);
        return OM_INTS(1, channels, height, width);
    }
    om_ints shape = {0};
    for (om_wire w = om_wire_open(message, &r->fault); om_wire_next(&w);)
        if (w.field == ARRAY_SHAPE)
            for (om_wire_items items = om_wire_repeated(&w, OM_WIRE_VARINT); om_wire_item(&items);)
                om_push(&shape, (int64_t)items.number);
    return shape;
}

static void push_range(om_message_reader *r, om_bytes range, om_feature *feature)
{
    om_push(&feature->lower, om_field_int(r, range, RANGE_LOWER));
    om_push(&feature->upper, om_field_int(r, range, RANGE_UPPER));
}

static void read_ranges(om_message_reader *r, om_bytes message, int64_t channels, om_feature *feature)
{
    if (channels) {
        feature->lower = feature->upper = OM_INTS(1, channels);
        push_range(r, om_field_bytes(r, message, IMAGE_HEIGHT), feature);
        push_range(r, om_field_bytes(r, message, IMAGE_WIDTH), feature);
        return;
    }
    for (om_wire w = om_wire_open(message, &r->fault); om_wire_next(&w);)
        if (w.field == FLEXIBLE_ITEM)
            push_range(r, om_wire_bytes(&w), feature);
}

static om_status read_shapes(om_message_reader *r, om_bytes message, int64_t channels, om_feature *feature)
{
    om_bytes list = om_field_bytes(r, message, FLEXIBLE_LIST);
    om_ints *shapes = OM_NEW(r->arena, om_ints, om_field_count(r, list, FLEXIBLE_ITEM));
    if (!shapes)
        return om_no_memory(r->error);
    for (om_wire w = om_wire_open(list, &r->fault); om_wire_next(&w);)
        if (w.field == FLEXIBLE_ITEM)
            shapes[feature->n_shapes++] = read_shape(r, om_wire_bytes(&w), channels);
    feature->shapes = shapes;

    om_bytes ranges = om_field_bytes(r, message, FLEXIBLE_RANGE);
    if (ranges.size)
        read_ranges(r, ranges, channels, feature);
    feature->flexible = feature->n_shapes > 0 || feature->lower.count > 0;

    om_ints shape = read_shape(r, message, channels);
    if (shape.count == 0 && feature->flexible)
        shape = feature->n_shapes ? shapes[0] : feature->lower;
    if (shape.count > OM_MAX_RANK)
        return om_error_set(r->error, OM_INVALID, "it has more than %d axes", OM_MAX_RANK);
    feature->type = om_type_make(feature->type.dtype, shape);
    return om_type_check(&feature->type, r->error);
}

static om_status read_array(om_message_reader *r, om_bytes message, om_feature *feature)
{
    int64_t code = om_field_int(r, message, ARRAY_DTYPE);
    for (om_dtype dtype = OM_BOOL; dtype <= OM_F64; dtype++)
        if (code != 0 && om_array_dtype_code(dtype) == code)
            feature->type.dtype = dtype;
    if (feature->type.dtype == OM_NO_DTYPE)
        return om_error_set(r->error, OM_INVALID, "its array type %lld is not one of Core ML's", (long long)code);
    return read_shapes(r, message, 0, feature);
}

static om_status read_state(om_message_reader *r, om_bytes message, om_feature *feature)
{
    feature->kind = OM_FEATURE_STATE;
    OM_TRY(read_array(r, om_field_bytes(r, message, STATE_ARRAY), feature));
    if (feature->flexible || feature->type.rank == 0 || om_type_count(&feature->type) == 0)
        return om_error_set(r->error, OM_INVALID, "a state needs one fixed shape, with at least one element");
    return OM_OK;
}

static om_status read_image(om_message_reader *r, om_bytes message, om_feature *feature)
{
    int64_t colours = om_field_int(r, message, IMAGE_COLOURS);
    if (colours == COLOURS_RGB || colours == COLOURS_BGR)
        feature->kind = colours == COLOURS_RGB ? OM_FEATURE_RGB : OM_FEATURE_BGR;
    else if (colours == COLOURS_GREY || colours == COLOURS_GREY_HALF)
        feature->kind = OM_FEATURE_GREY;
    else
        return om_error_set(r->error, OM_INVALID, "its colour space %lld is not one of Core ML's", (long long)colours);
    feature->type.dtype = colours == COLOURS_GREY_HALF ? OM_F16 : OM_F32;
    return read_shapes(r, message, feature->kind == OM_FEATURE_GREY ? 1 : 3, feature);
}

/* `label` is the name of a classifier's answer; NULL for an input, or in any other model. */
static om_status read_feature_type(om_message_reader *r, om_bytes message, const char *label, om_feature *feature)
{
    for (om_wire w = om_wire_open(message, &r->fault); om_wire_next(&w);) {
        if (w.field == FEATURE_ARRAY)
            return read_array(r, om_wire_bytes(&w), feature);
        if (w.field == FEATURE_STATE)
            return read_state(r, om_wire_bytes(&w), feature);
        if (w.field == FEATURE_IMAGE)
            return read_image(r, om_wire_bytes(&w), feature);
        if (w.field == FEATURE_DOUBLE) {
            feature->kind = OM_FEATURE_NUMBER;
            feature->type = om_type_make(OM_F64, OM_INTS(1));
            return OM_OK;
        }
        if (label && w.field == FEATURE_DICTIONARY) {
            feature->kind = OM_FEATURE_SCORES;
            feature->type.dtype = OM_F32;
            return OM_OK;
        }
        if (label && (w.field == FEATURE_INT64 || w.field == FEATURE_STRING) && strcmp(label, feature->name) == 0) {
            feature->kind = OM_FEATURE_LABEL;
            feature->type = om_type_make(OM_I64, OM_INTS(1));
            return OM_OK;
        }
    }
    return om_error_set(r->error, OM_UNSUPPORTED,
                        "onemil runs only features that are arrays, images, states or class labels");
}

static om_status read_features(om_message_reader *r, om_bytes message, uint32_t field, const char *label,
                               om_feature **out, int *count)
{
    *out = OM_NEW(r->arena, om_feature, om_field_count(r, message, field));
    if (!*out)
        return om_no_memory(r->error);
    for (om_wire w = om_wire_open(message, &r->fault); om_wire_next(&w);) {
        if (w.field != field)
            continue;
        om_feature *feature = &(*out)[(*count)++];
        feature->name = om_field_string(r, om_wire_bytes(&w), FEATURE_NAME);
        if (!feature->name)
            return om_no_memory(r->error);
        om_status status = read_feature_type(r, om_field_bytes(r, w.bytes, FEATURE_TYPE), label, feature);
        if (status != OM_OK) {
            om_error_prefix(r->error, "feature '%s'", feature->name);
            return status;
        }
        feature->source_name = feature->name;
        feature->source_type = feature->type;
    }
    return OM_OK;
}

static om_status expect_states(om_message_reader *r, const om_feature *features, int count, bool states)
{
    for (int i = 0; i < count; i++)
        if ((features[i].kind == OM_FEATURE_STATE) != states)
            return om_error_set(r->error, OM_INVALID, "feature '%s' is %s", features[i].name,
                                states ? "listed as a state, but is none" : "a state, but is not listed as one");
    return OM_OK;
}

static const om_source_port *as_source_ports(om_arena *arena, const om_feature *features, int count)
{
    om_source_port *ports = OM_NEW(arena, om_source_port, count);
    for (int i = 0; ports && i < count; i++)
        ports[i] = (om_source_port){features[i].name, features[i].type, i, 0};
    return ports;
}

static om_status read_interface(om_message_reader *r, om_bytes message, signature_fields fields, om_interface *out)
{
    const char *label = om_field_string(r, message, fields.label);
    if (!label || !out->function)
        return om_no_memory(r->error);
    om_feature *states = NULL;
    om_feature *inputs = NULL;
    om_feature *outputs = NULL;
    OM_TRY(read_features(r, message, fields.input, NULL, &inputs, &out->n_inputs));
    OM_TRY(read_features(r, message, fields.output, *label ? label : NULL, &outputs, &out->n_outputs));
    OM_TRY(read_features(r, message, fields.state, NULL, &states, &out->n_states));
    OM_TRY(expect_states(r, inputs, out->n_inputs, false));
    OM_TRY(expect_states(r, outputs, out->n_outputs, false));
    OM_TRY(expect_states(r, states, out->n_states, true));
    for (int i = 0; i < out->n_outputs; i++)
        outputs[i].flexible |= om_type_count(&outputs[i].type) == 0 || outputs[i].type.rank == 0;

    out->inputs = inputs;
    out->outputs = outputs;
    out->states = states;
    out->n_source_inputs = out->n_inputs;
    out->n_source_outputs = out->n_outputs;
    out->source_inputs = as_source_ports(r->arena, inputs, out->n_inputs);
    out->source_outputs = as_source_ports(r->arena, outputs, out->n_outputs);
    return out->source_inputs && out->source_outputs ? OM_OK : om_no_memory(r->error);
}

static om_status read_functions(om_message_reader *r, om_bytes message, om_description *out)
{
    static const signature_fields of_model = {DESCRIPTION_INPUT, DESCRIPTION_OUTPUT, DESCRIPTION_LABEL,
                                              DESCRIPTION_STATE};
    static const signature_fields of_function = {SIGNATURE_INPUT, SIGNATURE_OUTPUT, SIGNATURE_LABEL, SIGNATURE_STATE};

    int count = om_field_count(r, message, DESCRIPTION_FUNCTION);
    const char *default_name = om_field_string(r, message, DESCRIPTION_DEFAULT_FUNCTION);
    out->functions = OM_NEW(r->arena, om_interface, count + 1);
    if (!out->functions || !default_name)
        return om_no_memory(r->error);
    if (count == 0) {
        out->functions[out->n_functions++].function = "main";
        return read_interface(r, message, of_model, out->functions);
    }
    for (om_wire w = om_wire_open(message, &r->fault); om_wire_next(&w);) {
        if (w.field != DESCRIPTION_FUNCTION)
            continue;
        om_interface *interface = &out->functions[out->n_functions];
        interface->function = om_field_string(r, om_wire_bytes(&w), SIGNATURE_NAME);
        OM_TRY(read_interface(r, w.bytes, of_function, interface));
        if (strcmp(interface->function, default_name) == 0)
            out->default_function = out->n_functions;
        out->n_functions++;
    }
    return OM_OK;
}

om_status om_description_parse(om_arena *arena, om_bytes message, om_description *out, om_error *error)
{
    om_message_reader r = {.arena = arena, .error = error};
    om_status status = read_functions(&r, message, out);
    om_bytes metadata = om_field_bytes(&r, message, DESCRIPTION_METADATA);
    if (r.fault != OM_WIRE_SOUND)
        return om_error_set(error, OM_INVALID, "the model's description is damaged; convert the model again");
    OM_TRY(status);
    return om_metadata_parse(arena, metadata, out, error);
}

bool om_feature_takes(const om_feature *feature, om_ints shape)
{
    if (!feature->flexible)
        return om_ints_equal(shape, om_type_shape(&feature->type));
    for (int i = 0; i < feature->n_shapes; i++)
        if (om_ints_equal(shape, feature->shapes[i]))
            return true;
    if (feature->n_shapes > 0 || shape.count != feature->lower.count)
        return false;
    for (int i = 0; i < shape.count; i++)
        if (shape.at[i] < feature->lower.at[i] || (feature->upper.at[i] >= 0 && shape.at[i] > feature->upper.at[i]))
            return false;
    return true;
}
