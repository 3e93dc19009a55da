/* Finds the shared libraries that jobs load when they need ONNX Runtime. */
#ifndef OM_API_LIBRARIES_H
#define OM_API_LIBRARIES_H

#include <onnxruntime_c_api.h>

#include "api/config.h"
#include "base/file.h"

/* The one that OrtLibrary or $ONEMIL_ORT_LIBRARY names, or else one that Python or the system has.
 * OM_UNSUPPORTED if none was named and there is none. */
om_status om_load_onnxruntime(const om_config *config, const OrtApiBase **out, om_error *error);

/* onemil's own shared library, which is the plugin: the running one, or the one installed with this program. */
om_status om_find_plugin(om_path *out, om_error *error);

/* The file of the running program. */
bool om_find_program(om_path *out);

#endif
