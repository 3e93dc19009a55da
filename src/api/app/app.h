/* What the options make of a model's inputs and outputs for an app: images, narrower floats, and a classifier, a
 * detector or a segmenter. */
#ifndef OM_API_APP_APP_H
#define OM_API_APP_APP_H

#include "api/app/detector.h"
#include "api/app/image.h"

typedef enum { OM_TASK_NONE, OM_TASK_CLASSIFY, OM_TASK_DETECT, OM_TASK_SEGMENT } om_task_kind;

/* It lives in the job's arena. */
typedef struct om_app {
    om_job *job;
    om_format format;
    om_images images, image_outputs;
    om_task_kind task;
    om_names labels;
    const char *labels_source;
    om_detection detection;
    /* The first graph settles these: */
    bool settled;
    const char *scores; /* the name of a classifier's output */
    bool adds_softmax;
} om_app;

/* Reads the options. `inputs` give the types of the model's inputs. */
om_status om_app_init(om_job *job, const om_onnx_model *model, const om_signature *signature, const om_tensor *inputs,
                      om_format format, om_app *out, om_error *error);

/* These rewrite an optimised graph. Errors are recorded in it. The outputs come first. */
void om_app_finish_outputs(om_app *app, om_graph *g);
void om_app_adapt_ports(const om_app *app, om_graph *g);

/* Tells the writer, once a graph has been rewritten. Adds to the metadata. */
om_status om_app_describe(const om_app *app, om_write_options *options, om_error *error);
/* Says what the model has become, if it has a task. */
void om_app_report(const om_app *app);

/* NULL if the model has no such metadata. The key's letter case, and "model_" before it, do not count. */
const char *om_find_property(const om_onnx_model *model, const char *key);

#endif
