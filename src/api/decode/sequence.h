/* The tokens that `verify` and `bench` feed a decoder: a prompt, and then one at a time. */
#ifndef OM_API_DECODE_SEQUENCE_H
#define OM_API_DECODE_SEQUENCE_H

#include "api/decode/package.h"

typedef struct om_sequence {
    om_tensor *tokens; /* all of them, along axis 1 */
    int64_t prompt, total;
    bool is_given; /* the prompt is the user's */
} om_sequence;

/* Reads the files that the options name, into a tensor for each slot. The job owns them. */
om_status om_read_decoder_inputs(om_job *job, om_slots slots, om_tensor **out, om_error *error);

/* Makes up the inputs that have a type and no data. `inputs[tokens]` is a prompt, or has the type of one token, and
 * becomes the sequence. `model` may be NULL. */
om_status om_make_sequence(const om_decoder_package *package, const om_onnx_model *model, om_slots slots,
                           om_tensor *inputs, int tokens, om_sequence *out, om_error *error);

/* The call that follows `start` tokens. */
om_decoder_call om_next_call(om_decoder_package *package, const om_sequence *sequence, int64_t start);

/* Appends "a prompt of 100 tokens and 32 more, in a cache of 2048", and the same as members. */
void om_report_sequence(const om_decoder_package *package, const om_sequence *sequence);

/* Refuses the options that only a decoder package takes. */
om_status om_refuse_decoder_options(const om_config *config, om_error *error);

#endif
