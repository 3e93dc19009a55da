/* onemil converts ONNX models to Core ML, and runs, checks and times them. docs/c-api.md is the guide.
 *
 * A function that can fail returns om_status and fills the om_error that is its last argument, which may be NULL.
 * Strings are UTF-8, and no function keeps a pointer that it is given, except a callback and its context. A function
 * that destroys something takes NULL. The library prints nothing and never ends the process. */
#ifndef ONEMIL_H
#define ONEMIL_H

#include <stdbool.h>
#include <stdint.h>

#include "onemil/types.h"

#define OM_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* "MAJOR.MINOR.PATCH", in static storage. */
OM_API const char *om_version(void);

/* ---- Options. Wherever a config is taken, NULL means the defaults. Threads may share one that nobody changes. */

typedef struct om_config om_config;

/* The caller destroys `*out`. */
OM_API om_status om_config_create(om_config **out, om_error *error);
OM_API void om_config_destroy(om_config *config);

/* Sets a provider option, such as "Precision", or one of the jobs', such as "Data". Letter case does not matter in a
 * key. Dims, KeepFp32, Shape, Input, Rename and Image add to their earlier values; the others replace them. */
OM_API om_status om_config_set(om_config *config, const char *key, const char *value, om_error *error);

/* Gets one line without a newline, which lasts for the call, on any thread. Without a handler, warnings are dropped. */
typedef void om_warning_handler(void *context, const char *message);
OM_API void om_config_on_warning(om_config *config, om_warning_handler *handler, void *context);

/* Called on the job's thread. `step` is "writing" from just before any output is created. `total` is 0 if it is not
 * known. Returning false ends the job with OM_INTERRUPTED, and leaves nothing behind. */
typedef bool om_progress_handler(void *context, const char *step, uint64_t done, uint64_t total);
OM_API void om_config_on_progress(om_config *config, om_progress_handler *handler, void *context);

/* ---- Jobs: what the command's verbs of the same names do.
 *
 * `out` may be NULL. Otherwise the caller destroys `*out`, whether or not the job succeeded: one that fails gives a
 * result too if it has more to say than fits an om_error, and else NULL. */

typedef struct om_result om_result;

/* These strings last as long as the result. The JSON may gain members in later releases; the text may change freely. */
OM_API const char *om_result_text(const om_result *result);
OM_API const char *om_result_json(const om_result *result);
/* A page that needs no other file. Empty but for om_explain. */
OM_API const char *om_result_html(const om_result *result);
OM_API void om_result_destroy(om_result *result);

/* Tells how an ONNX model is partitioned, and why. A model that splits is not a failure. */
OM_API om_status om_explain(const char *model, const om_config *config, om_result **out, om_error *error);

/* Writes a .mlpackage or .mlmodel, which appears whole or not at all. The result describes its interface, or with
 * OM_UNSUPPORTED lists every obstacle. */
OM_API om_status om_convert(const char *model, const char *output, const om_config *config, om_result **out,
                            om_error *error);

/* Runs a .onnx, .mlpackage or .mlmodel on the files that Input and Data name, and writes output_K.npy in `folder`. */
OM_API om_status om_run(const char *model, const char *folder, const om_config *config, om_result **out,
                        om_error *error);

/* Compares an ONNX model on onemil, or `converted` unless that is NULL, with ONNX Runtime or with stored outputs.
 * OM_DIFFERENT comes with a result that says where they part. */
OM_API om_status om_verify(const char *model, const char *converted, const om_config *config, om_result **out,
                           om_error *error);

/* Times a .onnx, .mlpackage or .mlmodel. */
OM_API om_status om_bench(const char *model, const om_config *config, om_result **out, om_error *error);

/* `action` is "list" or "clear". */
OM_API om_status om_manage_cache(const char *action, const om_config *config, om_result **out, om_error *error);

/* ---- Running a model on tensors in memory. */

typedef struct om_model om_model;

/* Opens a .mlpackage, a .mlmodel, or an ONNX model that onemil takes whole. The caller closes `*out`. The files must
 * not change until then, and the warning handler must stay valid. */
OM_API om_status om_model_open(const char *path, const om_config *config, om_model **out, om_error *error);
OM_API void om_model_close(om_model *model);

/* A converted model has the inputs and outputs of its ONNX source. Names last as long as the model. In a type, -1 is
 * a dimension or rank that is not fixed. An index out of range gives NULL, or a type with OM_NO_DTYPE. */
OM_API int om_model_input_count(const om_model *model);
OM_API const char *om_model_input_name(const om_model *model, int index);
OM_API om_type om_model_input_type(const om_model *model, int index);
OM_API int om_model_output_count(const om_model *model);
OM_API const char *om_model_output_name(const om_model *model, int index);
OM_API om_type om_model_output_type(const om_model *model, int index);
/* The same and more, such as the engine, Core ML's feature names and class labels. Lasts as long as the model. */
OM_API const char *om_model_json(const om_model *model);

/* Takes a tensor for each input, in order, converting dtypes where the values fit. Fills a tensor for each output,
 * which the caller releases with om_tensor_free; after a failure they hold nothing. Threads may share a model. */
OM_API om_status om_model_run(om_model *model, const om_tensor *inputs, int input_count, om_tensor *outputs,
                              int output_count, om_error *error);

/* ---- State: arrays that a Core ML model keeps from one call to the next, such as a decoder's cache. */

typedef struct om_state om_state;

/* As for inputs. Most models have none. */
OM_API int om_model_state_count(const om_model *model);
OM_API const char *om_model_state_name(const om_model *model, int index);
OM_API om_type om_model_state_type(const om_model *model, int index);

/* Makes all the model's states, filled with zeros. The caller destroys `*out`, before or after closing the model. It
 * serves every model on the same engine whose states have these names and types, such as the package's other functions.
 * Threads that share it take turns. */
OM_API om_status om_model_make_state(om_model *model, om_state **out, om_error *error);
OM_API void om_state_destroy(om_state *state);

/* om_model_run for a model with state, which the call changes. One whose inputs are refused leaves it as it was. */
OM_API om_status om_model_run_with_state(om_model *model, om_state *state, const om_tensor *inputs, int input_count,
                                         om_tensor *outputs, int output_count, om_error *error);

/* Copies out the state of this name. The caller releases `*out` with om_tensor_free. */
OM_API om_status om_state_read(om_state *state, const char *name, om_tensor *out, om_error *error);
/* Replaces it with a tensor of its shape, converting the dtype where the values fit. */
OM_API om_status om_state_write(om_state *state, const char *name, const om_tensor *contents, om_error *error);

/* ---- Tensors. */

/* Reads a NumPy .npy or an ONNX .pb file. The caller releases `*out` with om_tensor_free. */
OM_API om_status om_tensor_read(const char *path, om_tensor *out, om_error *error);
/* Creates or replaces a .npy file, which appears whole or not at all. */
OM_API om_status om_tensor_write(const char *path, const om_tensor *tensor, om_error *error);
/* Releases the data of a tensor that onemil filled, and zeroes it. */
OM_API void om_tensor_free(om_tensor *tensor);

#ifdef __cplusplus
}
#endif

#endif
