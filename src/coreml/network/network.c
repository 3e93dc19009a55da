/* The NeuralNetwork format, as coreml.h reaches it. */
#include "coreml/network/network.h"

#include "coreml/fields.h"
#include "coreml/names.h"
#include "coreml/network/emitter.h"

static om_status check_written(const char *path, om_error *error)
{
    om_coreml_file *file = NULL;
    OM_TRY(om_coreml_open(path, &file, error));
    om_status status = om_coreml_check(file, error);
    om_coreml_close(file);
    return status;
}

static om_status write_network(om_graph *g, const om_write_options *options, om_description *description,
                               const char *path, om_error *error)
{
    om_encoder encoder = {.g = g};
    om_text head = {0};
    description->spec_version = om_network_emit(&encoder, options);
    om_description_encode(description, &head);
    uint32_t kind = options->classes.probabilities ? MODEL_CLASSIFIER : MODEL_NETWORK;
    om_status status = om_encoder_write(&encoder, &head, kind, options, path, error);
    om_text_free(&head);
    om_text_free(&encoder.text);
    OM_TRY(status);
    return check_written(path, error);
}

/* A compute plan knows a layer by its own name, and ours tell their node. */
static int source_node(const om_coreml_file *file, const char *layer_name)
{
    (void)file;
    return om_node_in_name(layer_name);
}

static void visit_ops(const om_coreml_file *file, om_op_visitor *visit, void *context)
{
    const om_network *network = file->body;
    for (int i = 0; i < network->layers.count; i++)
        visit(context, network->layers.at[i].kind->name, false);
}

const om_format_def om_network_format = {
    .write = write_network,
    .parse = om_network_parse,
    .check = om_network_check,
    .raise = om_network_raise,
    .source_node = source_node,
    .visit_ops = visit_ops,
};
