/* The bridge to Apple's Core ML, implemented in apple/. It holds no policy: caching, retries and the lock around
 * each model are its callers'. Any thread may call it, with no autorelease pool of its own.
 * What Core ML refuses or throws is OM_DEVICE_ERROR, with Core ML's own words. */
#ifndef OM_RUNTIME_DEVICE_H
#define OM_RUNTIME_DEVICE_H

#include "compile/options.h"
#include "coreml/coreml.h"

typedef struct om_system {
    int ios;                    /* the iOS release with the same Core ML: 17 for macOS 14 */
    char build[208];            /* changes with the OS build and the machine model */
    char release[64], chip[64]; /* for people; empty if the system does not tell */
} om_system;

typedef struct om_device om_device;

/* OM_UNSUPPORTED if this system has no Core ML. */
om_status om_device_open(om_device **out, om_error *error);
/* After its models are released. Takes NULL. */
void om_device_close(om_device *device);
const om_system *om_device_system(const om_device *device);

/* Compiles a .mlpackage or .mlmodel into the new .mlmodelc folder `compiled`, leaving nothing elsewhere. */
om_status om_device_compile(om_device *device, const char *source, const char *compiled, om_error *error);

/* How often a flexible model is told that its shapes change. Ignored where the system is too old for it. */
typedef enum { OM_RESHAPES_UNSAID, OM_RESHAPES_FREQUENT, OM_RESHAPES_INFREQUENT } om_reshape_hint;

typedef struct om_device_options {
    om_compute_units compute_units;
    bool fast_prediction; /* ignored where the system is too old for it */
    bool low_precision_accumulation;
    const char *function; /* of a multifunction package; NULL for its default */
    om_reshape_hint reshapes;
} om_device_options;

typedef struct om_device_model om_device_model;

om_status om_device_load(om_device *device, const char *compiled, const om_device_options *options,
                         om_device_model **out, om_error *error);
/* Takes NULL. */
void om_device_release(om_device_model *model);

/* An array feature's value is float16, float32, float64, int8 or int32. Any other's is as om_feature_kind says. */
typedef struct om_binding {
    const char *name;
    om_tensor tensor;
    om_feature_kind kind;
    const om_interface *classifier; /* for a label or its scores: the function that has the labels */
} om_binding;

/* An MLState: the contents of all the states of a model. It may outlive the model and the device. One thread at a time.
 */
typedef struct om_device_state om_device_state;

om_status om_device_state_create(om_device_model *model, om_device_state **out, om_error *error);
/* Takes NULL. */
void om_device_state_release(om_device_state *state);
/* `contents` has data, and as many elements as the state of that name. Its dtype is converted. */
om_status om_device_state_read(om_device_state *state, const char *name, const om_tensor *contents, om_error *error);
om_status om_device_state_write(om_device_state *state, const char *name, const om_tensor *contents, om_error *error);

/* One thread at a time for each model. `state` is NULL unless the model has states.
 * Core ML keeps no pointer into the buffers afterwards.
 * An output with data is filled, converted to its dtype; it is an error if Core ML returns another element count.
 * An output whose data is NULL gets Core ML's type and memory from om_tensor_alloc, which the caller frees even if
 * the call fails. */
om_status om_device_predict(om_device_model *model, om_device_state *state, const om_binding *inputs, int n_inputs,
                            om_binding *outputs, int n_outputs, om_error *error);

typedef struct om_planned_op {
    const char *op, *output; /* the operator and the name of its first result */
    const char *device;      /* "CPU", "GPU" or "NeuralEngine" */
    double cost;             /* its estimated share of the whole, 0 to 1 */
} om_planned_op;

/* The strings last only for the call. */
typedef void om_plan_visitor(void *context, const om_planned_op *op);

/* Visits each op that Core ML places on a device, in order. OM_UNSUPPORTED where the system cannot tell. */
om_status om_device_plan(om_device *device, const char *compiled, const om_device_options *options,
                         om_plan_visitor *visit, void *context, om_error *error);

#endif
