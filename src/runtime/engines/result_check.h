/* Compares one call's result on the device with the host's. */
#ifndef OM_RUNTIME_ENGINES_RESULT_CHECK_H
#define OM_RUNTIME_ENGINES_RESULT_CHECK_H

#include "runtime/engines/padded_call.h"
#include "runtime/runtime.h"

/* Gives the host's answers to a call. */
typedef struct om_host_reference {
    om_status (*run)(void *context, const om_tensor *inputs, om_outputs outputs, om_error *error);
    void *context;
} om_host_reference;

typedef struct om_result_check {
    const om_boundary *boundary;
    const om_tensor *inputs;
    void *const *outputs;
    om_host_reference reference;
    const om_padded_call *padded;      /* NULL unless the two above have padding, which is then not compared */
    bool half_precision;               /* the device computes some of it in float16 */
    bool excuses_overflow, overflowed; /* the caller mends a result that is not finite; and this one is so */
    om_tensor *expected;               /* starts as NULL */
} om_result_check;

/* What a right result for this call would show, as a set of bits that is never empty: for each input, that it is not
 * all zeros, and that its elements differ. Zeros and ones, as in a warm-up, hide most faults. Inputs are not read for
 * the bits in `known`, which the result includes. */
uint64_t om_result_check_evidence(const om_result_check *check, uint64_t known);

/* Computes the expected result, once. A failure means that the call is at fault, not the device. */
om_status om_result_check_prepare(om_result_check *check, om_error *error);
/* After that: OM_DEVICE_ERROR if the frame's outputs are wrong, unless it sets `overflowed`. */
om_status om_result_check_compare(om_result_check *check, const om_frame *frame, om_error *error);
void om_result_check_free(om_result_check *check);

#endif
