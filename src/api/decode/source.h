/* Runs a decoder's ONNX model as its exporter meant: each call takes the caches that the one before returned. */
#ifndef OM_API_DECODE_SOURCE_H
#define OM_API_DECODE_SOURCE_H

#include "api/decode/sequence.h"

typedef struct om_decoder_source {
    om_reference *reference; /* the caller sets one of these two, to run the model */
    om_model *model;

    om_signature signature;
    om_decoder decoder;
    om_sequence sequence;
    om_tensor *inputs, *outputs; /* of the latest call */
    bool starts_without_cache;   /* a merged model takes its other branch first */
} om_decoder_source;

/* Finds what the model's inputs are for, and gives them and the package the same values: those in the files that the
 * options name, or made-up ones of the sizes that the package has. */
om_status om_decoder_source_open(om_decoder_package *package, const om_onnx_model *onnx, om_decoder_source *out,
                                 om_error *error);

/* Where `inputs` has tokens, adds what it lacks to be a first call: masks, positions and empty caches. A merged model
 * takes the branch that has a cache, as in a package. */
om_status om_complete_prompt(const om_decoder *decoder, om_tensor *inputs, om_error *error);

/* Sets `inputs` for these tokens. Unless `start` is 0, they follow those of the latest call. */
om_status om_decoder_source_feed(om_decoder_source *source, const om_decoder_package *package, int64_t start,
                                 int64_t count, om_error *error);
om_status om_decoder_source_run(om_decoder_source *source, om_error *error);

#endif
