/* Walks the layers of a network, and binds its features. */
#include <math.h>
#include <stdlib.h>

#include "coreml/names.h"
#include "coreml/network/emitter.h"
#include "coreml/network/raise/raiser.h"

int om_axis_param(om_layer_raiser *r, uint32_t field)
{
    return om_axis(r->g, om_int_param(r->params, field), om_rank(r->x));
}

const double *om_shaping_values(om_layer_raiser *r, int index)
{
    if (!r->in[index]->known) {
        r->needs_values |= !om_failed(r->g);
        om_fail(r->g, OM_UNSUPPORTED, "the shape of its output depends on the values of its input %d", index);
    }
    return om_force_reals(r->g, r->in[index]);
}

om_ints om_shaping_input(om_layer_raiser *r, int index)
{
    const double *values = om_shaping_values(r, index);
    om_ints list = {0};
    for (int64_t i = 0; values && i < OM_MIN(om_count(r->in[index]), OM_MAX_INTS); i++)
        om_push(&list, (int64_t)fmin(fmax(values[i], -INT32_MAX), INT32_MAX));
    return list;
}

om_value om_unknown_mode(om_layer_raiser *r)
{
    return om_fail(r->g, OM_INVALID, "its mode is missing, or is not one of Core ML's");
}

typedef struct {
    om_graph *g;
    const om_network *network;
    om_value *blobs;
    om_message_reader reader;
    bool ours, needs_values;
} walk;

static om_value blob_value(const walk *w, int blob, const char *name)
{
    return blob >= 0 && w->blobs[blob] ? w->blobs[blob] : om_fail(w->g, OM_INVALID, "no layer gives '%s'", name);
}

static void raise_layer(walk *w, const om_layer *layer, int position)
{
    om_graph *g = w->g;
    om_set_origin(g, layer->kind->name, layer->name, w->ours ? om_node_in_name(layer->name) : position);
    if (!om_layer_has_its_operands(layer))
        om_fail(g, OM_INVALID, "it cannot have %d inputs and %d outputs", layer->in.count, layer->out.count);
    om_value *in = OM_GRAPH_NEW(g, om_value, (int64_t)layer->in.count + layer->out.count);
    if (!in)
        return;
    om_dtype dtype = w->ours && layer->integers ? OM_I32 : OM_F32;
    for (int i = 0; i < layer->in.count; i++)
        in[i] = om_ml_cast(g, blob_value(w, layer->in.at[i], w->network->blobs.at[layer->in.at[i]]), dtype);
    om_layer_raiser r = {g,  layer,      om_params_of(&w->reader, layer), layer->kind->variant, layer->in.count,
                         in, .x = in[0], .out = in + layer->in.count,     .ours = w->ours};
    if (r.x && om_rank(r.x) < layer->kind->least_rank)
        om_fail(g, OM_INVALID, "it needs an input of %d axes or more", layer->kind->least_rank);
    om_weight_slot slots[OM_MAX_WEIGHT_SLOTS];
    for (int i = 0, count = om_weight_slots(&w->reader, layer, slots); i < count; i++)
        r.weights[i] = om_raise_weights(g, &slots[i]);
    if (om_failed(g))
        return;

    r.out[0] = layer->kind->raise(&r);
    w->needs_values = r.needs_values;
    for (int i = 0; i < layer->out.count; i++) {
        om_value value = r.out[i] ? r.out[i] : om_fail(g, OM_INVALID, "it has more outputs than results");
        w->blobs[layer->out.at[i]] = om_with_rank(g, om_cast(g, value, OM_F32), OM_MAX(om_rank(value), 1));
    }
}

static om_value preprocessed(om_graph *g, om_value image, om_feature_kind kind, om_params preprocessing)
{
    om_ints shape = om_shape(image);
    if (om_has_param(preprocessing, PREPROCESSING_MEAN)) {
        om_weight_slot mean = {"mean image", om_nested_params(preprocessing, PREPROCESSING_MEAN), shape, -1};
        return om_sub(g, image, om_raise_weights(g, &mean));
    }
    om_params scaler = om_nested_params(preprocessing, PREPROCESSING_SCALER);
    if (!scaler.message.data)
        return image;
    double bias[3];
    int channels = kind == OM_FEATURE_GREY ? 1 : OM_COUNT(bias);
    for (int i = 0; i < channels; i++)
        bias[i] = om_float_param(scaler, om_scaler_bias_field(kind, i));
    om_value scaled = om_binary_scalar(g, OM_MUL, image, om_float_param(scaler, SCALER_SCALE));
    return om_add(g, scaled, om_const_reals(g, OM_F32, OM_INTS(channels, 1, 1), bias));
}

/* Without the exact mapping, an input has the axes [sequence, batch, channels, height, width]. */
static om_value bound_input(walk *w, const om_feature *feature, om_value given)
{
    om_graph *g = w->g;
    om_value x = om_cast(g, given, OM_F32);
    bool image = om_is_image(feature->kind);
    for (om_wire step = om_wire_open(w->network->message, &w->reader.fault); image && om_wire_next(&step);) {
        om_params p = {&w->reader, step.field == NETWORK_PREPROCESSING ? om_wire_bytes(&step) : (om_bytes){0}};
        om_bytes name = om_nested_params(p, PREPROCESSING_FEATURE).message;
        if (p.message.size && (!name.size || om_bytes_equal(name, feature->name)))
            x = preprocessed(g, x, feature->kind, p);
    }
    if (image ? w->network->exact_images : w->network->exact_arrays)
        return x;
    return om_with_rank(g, om_rank(x) == 1 ? om_reshape(g, x, OM_INTS(-1, 1, 1)) : x, OM_COREML_MAX_RANK);
}

/* See OM_FEATURE_LABEL and OM_FEATURE_SCORES. */
static om_value classified(const walk *w, const om_interface *interface, om_feature_kind kind)
{
    om_graph *g = w->g;
    om_value scores = om_reshape(g, blob_value(w, w->network->scores, "the classifier's scores"), OM_INTS(-1));
    if (om_count(scores) != interface->n_labels)
        return om_fail(g, OM_INVALID, "the classifier has %d labels for %lld scores", interface->n_labels,
                       (long long)om_count(scores));
    if (kind == OM_FEATURE_SCORES)
        return scores;
    om_value best = om_arg_reduce(g, OM_REDUCE_ARGMAX, scores, 0, false);
    int64_t *labels = interface->string_labels ? NULL : OM_GRAPH_NEW(g, int64_t, interface->n_labels);
    for (int i = 0; labels && i < interface->n_labels; i++)
        labels[i] = strtoll(interface->labels[i], NULL, 10);
    return labels ? om_gather(g, om_const_ints(g, OM_I64, om_shape(scores), labels), best, 0) : best;
}

static om_value bound_output(const walk *w, const om_interface *interface, const om_feature *feature)
{
    if (feature->kind == OM_FEATURE_LABEL || feature->kind == OM_FEATURE_SCORES)
        return classified(w, interface, feature->kind);
    om_value y = blob_value(w, om_map_get_name(&w->network->blob_numbers, feature->name), feature->name);
    bool as_declared = !w->network->exact_arrays || om_is_image(feature->kind);
    if (as_declared && feature->type.rank > 0 && om_count(y) == om_type_count(&feature->type))
        return om_reshape(w->g, y, om_type_shape(&feature->type));
    if (w->ours && !om_same_shape(&y->type, &feature->type))
        return om_fail(w->g, OM_INVALID, "output '%s' has the shape %s, not the one that it declares", feature->name,
                       om_ints_spell(om_shape(y)).text);
    return y;
}

om_raise_result om_network_raise(om_graph *g, const om_coreml_file *file, const om_interface *interface,
                                 const om_value *inputs, om_value *outputs)
{
    const om_network *network = file->body;
    walk w = {g, network, OM_GRAPH_NEW(g, om_value, network->blobs.count), .ours = file->description.ours};
    if (!w.blobs)
        return OM_RAISE_FAILED;
    for (int i = 0; i < interface->n_inputs; i++) {
        int blob = om_map_get_name(&network->blob_numbers, interface->inputs[i].name);
        if (blob >= 0)
            w.blobs[blob] = bound_input(&w, &interface->inputs[i], inputs[i]);
    }
    for (int i = 0; i < network->layers.count && !om_failed(g) && w.reader.fault == OM_WIRE_SOUND; i++)
        raise_layer(&w, &network->layers.at[i], i);
    if (w.reader.fault != OM_WIRE_SOUND)
        om_fail(g, OM_INVALID, "its parameters are damaged; copy or convert the model again");
    g->origin = NULL;
    for (int i = 0; i < interface->n_outputs; i++)
        outputs[i] = bound_output(&w, interface, &interface->outputs[i]);
    return w.needs_values ? OM_RAISE_NEEDS_VALUES : om_failed(g) ? OM_RAISE_FAILED : OM_RAISED;
}
