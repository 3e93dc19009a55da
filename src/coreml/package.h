/* The .mlpackage folder and its manifest. */
#ifndef OM_COREML_PACKAGE_H
#define OM_COREML_PACKAGE_H

#include "base/file.h"
#include "base/wire.h"

/* How a program names the folder of its model file, and the weight file that we write. */
#define OM_MODEL_FOLDER "@model_path/"
#define OM_WEIGHT_FILE OM_MODEL_FOLDER "weights/weight.bin"

/* Whether `path` is a folder with a package's parts, whatever its name. */
bool om_is_package(const char *path);
/* Whether it is that, or has the extension of a Core ML model. */
bool om_is_coreml_path(const char *path);

/* Creates the package with its manifest and model, and tells where OM_WEIGHT_FILE belongs. */
om_status om_package_create(const char *path, om_bytes model, om_path *weight_file, om_error *error);

/* The path of a package's model file, which is inside the package. */
om_status om_package_find_model(const char *path, om_path *model, om_error *error);

#endif
