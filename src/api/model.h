/* What an om_model holds: an ONNX model on a runner or in ONNX Runtime, or a Core ML file on a file runner. */
#ifndef OM_API_MODEL_H
#define OM_API_MODEL_H

#include "api/reference.h"
#include "api/slot.h"
#include "coreml/package.h"
#include "runtime/engines/file_runner.h"
#include "runtime/runner.h"

struct om_model {
    om_runtime *runtime; /* NULL for a model that splits, where the plugin has its own */
    om_engine engine;
    om_onnx_model *own_onnx; /* NULL if a job owns it */
    om_runner *runner;
    om_file_runner *file;
    om_reference *split; /* only in a job, which owns it */
    om_state *state;     /* only in a job or a trial: it serves the calls that bring none */
    om_signature signature;
    om_text json;
    om_arena arena;
};

/* Opens `onnx`, or the Core ML file at `path` if that is NULL, until the job ends. With `strict`, no call retreats
 * from the chosen engine. A model that splits runs in ONNX Runtime, with the plugin. */
om_status om_job_open_model(om_job *job, const char *path, const om_onnx_model *onnx, bool strict, om_model **out,
                            om_error *error);

/* Like om_model_run, but on the chosen engine even for a new shape. The job owns the outputs. */
om_status om_job_run_model(om_job *job, om_model *model, const om_tensor *inputs, om_tensor **outputs, om_error *error);

/* The engine that answered the latest call. */
om_engine om_model_engine(om_model *model);

#endif
