/* The features that are more than arrays: images, and a classifier's label and dictionary. */
#include "coreml/description.h"
#include "ir/constant.h"

const om_image *om_image_named(const om_image *images, int count, const char *name)
{
    for (int i = 0; i < count; i++)
        if (strcmp(images[i].name, name) == 0)
            return &images[i];
    return NULL;
}

om_value om_per_channel_factors(om_graph *g, const double *factors, int channels)
{
    bool equal = channels == 1 || (factors[0] == factors[1] && factors[0] == factors[2]);
    return om_const_reals(g, OM_F32, equal ? (om_ints){0} : OM_INTS(1, channels, 1, 1), factors);
}

/* An image must declare a size, so one that varies is 1 by 1 and unbounded, as coremltools has it. */
static void make_image(om_feature *feature, om_feature_kind kind)
{
    feature->kind = kind;
    if (!feature->flexible)
        return;
    feature->lower = OM_INTS(1, om_image_channels(kind), 1, 1);
    feature->upper = OM_INTS(1, om_image_channels(kind), -1, -1);
    feature->type = om_type_make(OM_F32, feature->lower);
}

om_status om_describe_outputs(om_graph *g, const om_write_options *options, om_interface *interface, om_error *error)
{
    om_feature *features = OM_GRAPH_NEW(g, om_feature, interface->n_outputs + 1);
    om_source_port *ports = OM_GRAPH_NEW(g, om_source_port, interface->n_source_outputs + 1);
    if (!features || !ports)
        return om_graph_status(g, error);
    const om_type label_type = om_type_make(OM_I64, OM_INTS(1));
    const om_feature label = {OM_CLASS_LABEL, label_type, OM_CLASS_LABEL, label_type, OM_FEATURE_LABEL};
    int n_features = 0, n_ports = 0;
    for (int i = 0; i < interface->n_source_outputs; i++) {
        om_source_port port = interface->source_outputs[i];
        if (port.feature < 0) {
            ports[n_ports++] = port;
            continue;
        }
        om_feature feature = interface->outputs[port.feature];
        const om_image *image = om_image_named(options->image_outputs, options->n_image_outputs, port.name);
        if (image)
            make_image(&feature, image->kind);
        /* coremltools puts the label first in an ML Program, and last in a NeuralNetwork. */
        bool classified = om_is_classified(options, &g->outputs.at[i]);
        int label_after = classified && options->target.format == OM_NEURAL_NETWORK,
            label_before = classified && !label_after;
        if (classified) {
            feature.kind = OM_FEATURE_SCORES;
            features[n_features + label_after] = label;
            ports[n_ports + label_after] =
                (om_source_port){.name = label.name, .type = label_type, .feature = n_features + label_after};
        }
        port.feature = n_features + label_before;
        features[port.feature] = feature;
        ports[n_ports + label_before] = port;
        n_features += 1 + classified;
        n_ports += 1 + classified;
    }
    interface->outputs = features;
    interface->n_outputs = n_features;
    interface->source_outputs = ports;
    interface->n_source_outputs = n_ports;
    return OM_OK;
}
