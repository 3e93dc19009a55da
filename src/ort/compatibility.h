/* The line that ONNX Runtime keeps in a precompiled model's metadata, by which an app can ask whether the model suits a
 * system without opening it:
 *
 *     onemil payload=1 version=0.1.0 coreml=18 target=0
 *
 * `coreml` is the newest opset of the Core ML that compiled the programs, or 0 if none did. `target` is the opset that
 * the option Target fixed, or 0. Later releases may add to the end. */
#ifndef OM_ORT_COMPATIBILITY_H
#define OM_ORT_COMPATIBILITY_H

#include "ort/api.h"
#include "runtime/runtime.h"

typedef struct om_compatibility {
    char text[96];
} om_compatibility;

om_compatibility om_compatibility_of(const om_runtime *runtime);
OrtCompiledModelCompatibility om_compatibility_check(const char *text);

#endif
