/* A converted file as Xcode and Swift will see it. */
#ifndef OM_API_CONVERT_SWIFT_H
#define OM_API_CONVERT_SWIFT_H

#include "api/slot.h"

/* Appends the features, what each was in ONNX where that differs, and a call of the class that Xcode generates.
 * `function` is the one that the signature describes, in a package that has several; else NULL. */
void om_print_swift_interface(om_text *out, const char *path, const char *function, bool cpu_and_gpu,
                              const om_signature *signature);

/* Xcode names the class after the file. */
void om_print_swift_class(om_text *out, const char *path);

#endif
