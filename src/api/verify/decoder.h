/* `verify` for a package that `convert --kv-cache` wrote: a prompt and then many steps, against the ONNX model. */
#ifndef OM_API_VERIFY_DECODER_H
#define OM_API_VERIFY_DECODER_H

#include "api/verify/diagnose.h"

/* Writes the whole report. OM_DIFFERENT if the package fails. */
om_status om_verify_decoder(om_verification *verification, om_error *error);

#endif
