/* What a Core ML file says to people: the model's metadata and the descriptions of its features. */
#ifndef OM_COREML_CAPTIONS_H
#define OM_COREML_CAPTIONS_H

#include "base/text.h"
#include "coreml/coreml.h"

/* Appends them as members of a JSON object, named as coremltools' MLModel names them. */
void om_coreml_emit_captions(const om_coreml_file *file, om_text *out);

#endif
