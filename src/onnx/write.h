/* Writes an om_onnx_model back as a ModelProto. */
#ifndef OM_ONNX_WRITE_H
#define OM_ONNX_WRITE_H

#include "base/wire.h"
#include "onnx/model.h"

/* Writes it as field `field` of an enclosing message, so that om_onnx_parse reads it as the same model. Weights go to
 * the writer without being copied. */
om_status om_onnx_write(const om_onnx_model *model, uint32_t field, om_writer *writer, om_error *error);

typedef struct om_onnx_data_file {
    const char *name;
    om_bytes contents;
} om_onnx_data_file;

typedef struct om_onnx_export {
    om_bytes model;
    OM_LIST(om_onnx_data_file) files; /* its external data, which keeps it below protobuf's 2 GB */
} om_onnx_export;

/* Makes it a model that ONNX Runtime runs, with the same names for its inputs and outputs. Unless `with_shapes` is set,
 * only the inputs and outputs of bodies declare any. The result lives in `arena` and in the model. */
om_status om_onnx_export_model(const om_onnx_model *model, bool with_shapes, om_arena *arena, om_onnx_export *out,
                               om_error *error);

#endif
