/* Runs a package that `convert --kv-cache` wrote, in any of its forms, as an app would. */
#ifndef OM_API_DECODE_PACKAGE_H
#define OM_API_DECODE_PACKAGE_H

#include "api/model.h"

/* One function, and the tensors of its latest call. */
typedef struct om_decoder_function {
    const om_interface *interface; /* NULL if the package has no such function */
    const char *name;              /* OM_DECODE, OM_PREFILL or OM_ENCODE */
    int64_t width;                 /* the most tokens in a call */
    om_tensor *inputs, *outputs;   /* by feature */
} om_decoder_function;

typedef struct om_decoder_package {
    om_job *job;
    om_model *model;
    om_decoder_form form;
    const char *tokens; /* the source name of that input */
    int64_t slots;
    int64_t room; /* for tokens that come one at a time: fewer than the slots if every call must be padded */
    om_decoder_function decode, prefill, encode;
} om_decoder_package;

bool om_is_decoder_package(const om_model *model);

/* For a model of which that holds. If the options choose a function, no other takes tokens. */
om_status om_decoder_package_open(om_job *job, om_model *model, om_decoder_package *out, om_error *error);

/* Whether the driver fills the input of this source name by itself. */
bool om_is_step_input(const om_decoder_package *package, const char *name);

/* Copies all other inputs, such as an encoder's keys, from the `tensors` whose slots have their names. */
om_status om_decoder_package_hold(om_decoder_package *package, om_slots slots, const om_tensor *tensors,
                                  om_error *error);
/* Runs `encode`, and holds its results in the same way. */
om_status om_decoder_package_encode(om_decoder_package *package, om_error *error);

typedef struct om_decoder_call {
    om_decoder_function *function;
    int64_t start, count; /* the tokens in the cache, and the new ones */
} om_decoder_call;

/* The call that takes the most of `wanted` tokens. `start` is less than the package's room. */
om_decoder_call om_plan_call(om_decoder_package *package, int64_t start, int64_t wanted);
/* `tokens` is the whole sequence, along axis 1. The results stay in the function's `outputs` until its next call. */
om_status om_decoder_package_run(om_decoder_package *package, om_decoder_call call, const om_tensor *tokens,
                                 om_error *error);

/* Whether an output only brings new rows back to the cache. */
bool om_is_new_rows(const om_decoder_package *package, const om_feature *output);

/* Frees `*tensor` and makes it anew, with zeros. */
om_status om_reset_tensor(om_tensor *tensor, om_type type, om_error *error);
/* Puts the call's tokens at the start of `to`, in its dtype. */
void om_copy_tokens(const om_tensor *to, const om_tensor *tokens, int64_t start, int64_t count);

#endif
