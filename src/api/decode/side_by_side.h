/* Feeds a package and its ONNX model the same tokens, and compares their outputs after each call. Each side keeps its
 * own cache, so errors add up as they would in an app. */
#ifndef OM_API_DECODE_SIDE_BY_SIDE_H
#define OM_API_DECODE_SIDE_BY_SIDE_H

#include "api/decode/source.h"
#include "base/compare.h"

/* Of one output in one call, without the padding. */
typedef struct om_step_difference {
    om_decoder_call call;
    int output; /* of the ONNX model */
    om_difference difference;
} om_step_difference;

typedef struct om_step_differences {
    OM_LIST(om_step_difference) steps; /* in the order of the calls */
    int64_t choices, same_choices;     /* rows of logits, and those whose largest is the same on both sides */
} om_step_differences;

/* After a prompt that the user gave, the tokens are those that the model itself finds likeliest. */
om_status om_run_side_by_side(om_decoder_package *package, om_decoder_source *source, om_step_differences *out,
                              om_error *error);

#endif
