/* What a Model message says in either format: its version, features and metadata. */
#ifndef OM_COREML_DESCRIPTION_H
#define OM_COREML_DESCRIPTION_H

#include <string.h>

#include "base/wire.h"
#include "coreml/coreml.h"

typedef struct om_description {
    int spec_version;
    int n_functions, default_function;
    om_interface *functions;
    om_model_metadata metadata; /* for writing */
    bool ours;
} om_description;

static inline const om_interface *om_default_function(const om_description *description)
{
    return &description->functions[description->default_function];
}

/* The features of a legalised graph, as the function `name`. They live in the graph's arena. */
om_status om_describe_graph(om_graph *g, const om_write_options *options, const char *name, om_interface *out,
                            om_error *error);
/* Makes its image outputs images, and its probabilities a classifier's two features. */
om_status om_describe_outputs(om_graph *g, const om_write_options *options, om_interface *interface, om_error *error);
/* The image whose port has this source name, or NULL. */
const om_image *om_image_named(const om_image *images, int count, const char *name);
/* An image's scales or biases as a float32 constant: a scalar if they are equal, and else [1, channels, 1, 1]. */
om_value om_per_channel_factors(om_graph *g, const double *factors, int channels);

#define OM_CLASS_LABEL "classLabel"

static inline bool om_is_classified(const om_write_options *options, const om_port *output)
{
    return options->classes.probabilities && strcmp(options->classes.probabilities, output->name) == 0;
}

/* Appends the fields of a Model that precede its program or network. */
void om_description_encode(const om_description *description, om_text *out);
/* Reads a ModelDescription into all but `spec_version`. */
om_status om_description_parse(om_arena *arena, om_bytes message, om_description *out, om_error *error);

/* Appends a Metadata message's fields: the user's, and our record of the source model's ports. */
void om_metadata_encode(const om_description *description, om_text *out);
/* Fills in what the features were in the source model, and `ours`. */
om_status om_metadata_parse(om_arena *arena, om_bytes message, om_description *description, om_error *error);

/* Whether the input `feature` takes this shape. */
bool om_feature_takes(const om_feature *feature, om_ints shape);

static inline bool om_is_image(om_feature_kind kind)
{
    return kind == OM_FEATURE_RGB || kind == OM_FEATURE_BGR || kind == OM_FEATURE_GREY;
}

static inline int om_image_channels(om_feature_kind kind)
{
    return kind == OM_FEATURE_GREY ? 1 : 3;
}

#endif
