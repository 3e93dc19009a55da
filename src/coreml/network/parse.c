/* Reads a NeuralNetwork, or the classifier or regressor that holds the same fields, into a list of layers. */
#include <inttypes.h>
#include <string.h>

#include "coreml/fields.h"
#include "coreml/names.h"
#include "coreml/network/network.h"

/* The kinds that we do not run, listed to be refused by name. */
/* clang-format off */
static const struct {
    uint32_t field;
    const char *name;
} other_kinds[] = {
    {150, "embedding"}, {212, "cropResize"}, {270, "dot"}, {280, "reduce"}, {340, "sequenceRepeat"}, {350, "slice"},
    {400, "simpleRecurrent"}, {410, "gru"}, {420, "uniDirectionalLSTM"}, {430, "biDirectionalLSTM"}, {500, "custom"},
    {605, "branch"}, {615, "loop"}, {620, "loopBreak"}, {625, "loopContinue"},
    {1170, "randomNormalLike"}, {1175, "randomNormalStatic"}, {1180, "randomNormalDynamic"},
    {1190, "randomUniformLike"}, {1195, "randomUniformStatic"}, {1200, "randomUniformDynamic"},
    {1210, "randomBernoulliLike"}, {1215, "randomBernoulliStatic"}, {1220, "randomBernoulliDynamic"},
    {1230, "categoricalDistribution"}, {1313, "whereNonZero"}, {1400, "NonMaximumSuppression"},
};
/* clang-format on */

static om_status find_kind(om_layer *layer, uint32_t field, om_error *error)
{
    static const om_layer_kind *const families[] = {om_movement_layers, om_arithmetic_layers, om_weighted_layers,
                                                    om_image_layers, om_pattern_layers};
    for (int i = 0; i < OM_COUNT(families); i++)
        for (layer->kind = families[i]; layer->kind->name; layer->kind++)
            if (layer->kind->field == field)
                return OM_OK;
    for (int i = 0; i < OM_COUNT(other_kinds); i++)
        if (other_kinds[i].field == field)
            return om_error_set(error, OM_UNSUPPORTED, "layer '%s': onemil does not run the layer kind '%s'",
                                layer->name, other_kinds[i].name);
    return om_error_set(error, OM_INVALID, "layer '%s' is of no kind that Core ML has; convert the model again",
                        layer->name);
}

/* -1 if memory ran out. */
static int blob_number(om_arena *arena, om_network *network, om_bytes name)
{
    const char *text = om_arena_string(arena, (const char *)name.data, name.size);
    int number = text ? om_map_get_name(&network->blob_numbers, text) : -1;
    if (number >= 0 || !text)
        return number;
    number = network->blobs.count;
    bool added =
        OM_APPEND(arena, &network->blobs, text) && om_map_put_name(arena, &network->blob_numbers, text, number);
    return added ? number : -1;
}

/* The name stays NULL if memory ran out. */
static void read_name(om_message_reader *r, om_bytes message, om_layer *layer)
{
    om_bytes name = om_field_bytes(r, message, LAYER_NAME);
    size_t mark = strlen(INTEGER_MARK);
    layer->integers = name.size > mark && memcmp(name.data + name.size - mark, INTEGER_MARK, mark) == 0;
    layer->name = om_arena_string(r->arena, (const char *)name.data, name.size - (layer->integers ? mark : 0));
}

static om_status parse_layer(om_message_reader *r, om_network *network, om_bytes message)
{
    om_layer layer = {0};
    read_name(r, message, &layer);
    uint32_t kind = 0;
    bool enough_memory = layer.name != NULL;
    for (om_wire w = om_wire_open(message, &r->fault); enough_memory && om_wire_next(&w);) {
        if (w.field >= FIRST_LAYER_KIND) {
            kind = w.field;
            layer.params = om_wire_bytes(&w);
        } else if (w.field == LAYER_INPUT || w.field == LAYER_OUTPUT) {
            om_bytes name = om_wire_bytes(&w);
            int blob = r->fault ? 0 : blob_number(r->arena, network, name);
            enough_memory = blob >= 0 && (w.field == LAYER_INPUT ? OM_APPEND(r->arena, &layer.in, blob)
                                                                 : OM_APPEND(r->arena, &layer.out, blob));
        }
    }
    if (!enough_memory)
        return om_no_memory(r->error);
    OM_TRY(find_kind(&layer, kind, r->error));
    return OM_APPEND(r->arena, &network->layers, layer) ? OM_OK : om_no_memory(r->error);
}

static om_status parse_labels(om_params p, om_interface *interface)
{
    om_message_reader *r = p.reader;
    OM_LIST(const char *) labels = {0};
    uint32_t field = om_chosen_param(p, NETWORK_STRING_LABELS, NETWORK_INTEGER_LABELS);
    interface->string_labels = field == NETWORK_STRING_LABELS;
    for (om_wire w = om_wire_open(om_nested_params(p, field).message, &r->fault); om_wire_next(&w);) {
        om_wire_items items = interface->string_labels
                                  ? (om_wire_items){.single = w.type == OM_WIRE_BYTES, .fault = &r->fault}
                                  : om_wire_repeated(&w, OM_WIRE_VARINT);
        while (om_wire_item(&items)) {
            const char *label = interface->string_labels
                                    ? om_arena_string(r->arena, (const char *)w.bytes.data, w.bytes.size)
                                    : om_arena_printf(r->arena, "%" PRId64, (int64_t)items.number);
            if (!label || !OM_APPEND(r->arena, &labels, label))
                return om_no_memory(r->error);
        }
    }
    interface->n_labels = labels.count;
    interface->labels = labels.at;
    return OM_OK;
}

/* Unless it names a blob, a classifier judges by the output of its last layer. */
static om_status parse_classifier(om_params p, om_network *network, om_interface *interface)
{
    const char *scores = om_field_string(p.reader, p.message, NETWORK_SCORES);
    if (!scores)
        return om_no_memory(p.reader->error);
    const om_layer *last = network->layers.count ? &network->layers.at[network->layers.count - 1] : NULL;
    if (*scores)
        network->scores = om_map_get_name(&network->blob_numbers, scores);
    else if (last && last->out.count)
        network->scores = last->out.at[0];
    return parse_labels(p, interface);
}

static om_status parse_fields(om_params p, om_network *network, bool classifier, om_description *description)
{
    for (om_wire w = om_wire_open(p.message, &p.reader->fault); om_wire_next(&w);)
        if (w.field == NETWORK_LAYER)
            OM_TRY(parse_layer(p.reader, network, om_wire_bytes(&w)));
    network->exact_arrays = om_int_param(p, NETWORK_ARRAY_MAPPING) == EXACT_MAPPING;
    network->exact_images = om_int_param(p, NETWORK_IMAGE_MAPPING) == EXACT_MAPPING;
    /* When coremltools edits a file of ours, it keeps our metadata. */
    for (int i = 0; i < network->layers.count; i++)
        description->ours &= om_is_our_name(network->layers.at[i].name);
    return classifier ? parse_classifier(p, network, &description->functions[description->default_function]) : OM_OK;
}

om_status om_network_parse(om_coreml_file *file, uint32_t field, om_bytes message, om_error *error)
{
    om_network *network = OM_NEW(&file->arena, om_network, 1);
    if (!network)
        return om_no_memory(error);
    *network = (om_network){.message = message, .scores = -1};
    file->body = network;
    om_message_reader r = {.arena = &file->arena, .error = error};
    om_status status = parse_fields((om_params){&r, message}, network, field == MODEL_CLASSIFIER, &file->description);
    if (r.fault != OM_WIRE_SOUND)
        return om_error_set(error, OM_INVALID, "the network is damaged; copy or convert the model again");
    return status;
}

bool om_layer_has_its_operands(const om_layer *layer)
{
    const om_layer_kind *kind = layer->kind;
    return layer->in.count >= kind->least_inputs && layer->in.count <= kind->most_inputs &&
           (kind->several_outputs ? layer->out.count > 1 : layer->out.count == 1);
}
