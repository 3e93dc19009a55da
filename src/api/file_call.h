/* One call of a Core ML file in terms of its source model: its inputs and outputs, at their true sizes. */
#ifndef OM_API_FILE_CALL_H
#define OM_API_FILE_CALL_H

#include "runtime/engines/file_runner.h"

/* Fills a tensor for each input feature. Padded copies and sizes live in `arena`; the rest is borrowed. */
om_status om_file_features(const om_interface *function, const om_tensor *inputs, om_arena *arena, om_tensor *features,
                           om_error *error);

/* Chooses the function, pads for a capacity program, and crops. The caller frees `outputs`, also after a failure. */
om_status om_run_file(om_file_runner *runner, om_state *state, const om_tensor *inputs, om_tensor *outputs,
                      om_error *error);

#endif
