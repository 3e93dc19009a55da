/* For a converted file that is more than the ONNX model: what it should make of the reference's outputs. */
#ifndef OM_API_VERIFY_FINISH_H
#define OM_API_VERIFY_FINISH_H

#include "api/verify/diagnose.h"

/* Fills `app` from the options, which repeat those of the conversion, and from the file, which tells of a classifier.
 * Fails if the two models' inputs and outputs then do not correspond. */
om_status om_find_app(om_verification *verification, const om_tensor *inputs, om_error *error);

/* Sets `finished` from `want`. */
om_status om_finish_expected(om_verification *verification, om_attempt *attempt, om_error *error);

#endif
