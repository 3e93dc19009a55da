/* The stages that a NeuralNetwork goes through:
 *
 *     graph - emit - file - parse - network - check - raise - graph
 *
 * A parsed network is a list of layers whose parameters stay encoded in the mapped file. The writer too checks the
 * rules by parsing what it wrote, so they are judged on the bytes. */
#ifndef OM_COREML_NETWORK_NETWORK_H
#define OM_COREML_NETWORK_NETWORK_H

#include "base/map.h"
#include "coreml/format.h"
#include "coreml/network/fields.h"
#include "coreml/network/params.h"

typedef struct om_layer_raiser om_layer_raiser;

/* How the rank of a layer's output follows from its inputs and parameters. */
typedef enum {
    OM_RANK_UNKNOWN,
    OM_RANK_KEPT,
    OM_RANK_WIDEST,
    OM_RANK_LISTED,
    OM_RANK_REDUCED,
    OM_RANK_SLICED,
    OM_RANK_GATHERED
} om_rank_rule;

enum { OM_ANY_NUMBER = INT32_MAX };

/* A kind of layer that we run. The limits are those of Apple's validator. */
typedef struct om_layer_kind {
    uint32_t field;
    const char *name;
    om_value (*raise)(om_layer_raiser *r); /* gives the first output */
    int least_inputs, most_inputs;
    om_rank_rule rank;
    int variant;    /* tells apart the kinds that share a function; usually an om_kind */
    int least_rank; /* of the first input */
    bool several_outputs;
} om_layer_kind;

/* Each ends with a row whose name is NULL. */
extern const om_layer_kind om_arithmetic_layers[], om_movement_layers[], om_image_layers[], om_pattern_layers[],
    om_weighted_layers[];

/* Blobs, the values between layers, are numbered by name. */
typedef struct om_layer {
    const char *name;
    const om_layer_kind *kind;
    om_bytes params;
    OM_LIST(int) in, out;
    bool integers; /* its name had INTEGER_MARK */
} om_layer;

typedef struct om_network {
    om_bytes message;
    OM_LIST(om_layer) layers;
    OM_LIST(const char *) blobs;
    om_map blob_numbers;
    bool exact_arrays, exact_images; /* else inputs of that kind get five axes */
    int scores;                      /* the blob that a classifier judges by, or -1 */
} om_network;

/* The layer's parameters. Damage to them is recorded in the reader. */
static inline om_params om_params_of(om_message_reader *reader, const om_layer *layer)
{
    return (om_params){reader, layer->params};
}

/* Whether the layer has as many inputs and outputs as its kind takes. */
bool om_layer_has_its_operands(const om_layer *layer);

/* See om_format_def. A layer of a kind that we do not run is refused by name when the file is parsed. */
om_status om_network_parse(om_coreml_file *file, uint32_t field, om_bytes message, om_error *error);
void om_network_check(om_checker *checker, const om_coreml_file *file);
om_raise_result om_network_raise(om_graph *g, const om_coreml_file *file, const om_interface *interface,
                                 const om_value *inputs, om_value *outputs);

#endif
