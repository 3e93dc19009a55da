/* Looks inside a program, on the executor, for the first ONNX node whose result is wrong. */
#ifndef OM_API_VERIFY_TRACE_H
#define OM_API_VERIFY_TRACE_H

#include "api/reference.h"
#include "base/compare.h"
#include "coreml/coreml.h"
#include "exec/exec.h"

/* A graph and a tensor for each of its inputs. */
typedef struct om_fed_graph {
    om_graph *graph;
    const om_tensor *inputs;
} om_fed_graph;

typedef struct om_tracer {
    om_job *job;
    const om_onnx_model *model;
    double tolerance;
    om_exec_options exec;
    om_target target; /* the options', at first */
    om_scales scales; /* for every graph, so that their values can be compared; none at first */
} om_tracer;

/* Lasts until the job ends. */
om_status om_tracer_init(om_job *job, const om_onnx_model *model, double tolerance, om_tracer *out, om_error *error);

/* Lowers and optimises the model, in half precision unless `keep_fp32` is NULL. The caller destroys the graph. */
om_status om_trace_compile(const om_tracer *tracer, const om_tensor *inputs, const om_names *keep_fp32,
                           om_fed_graph *out, om_error *error);

/* The same in half precision, rounded wherever the emitted program would be on the simulator. */
om_status om_trace_compile_as_emitted(const om_tracer *tracer, const om_tensor *inputs, const om_names *keep_fp32,
                                      om_fed_graph *out, om_error *error);

/* Gives a float16 graph the Neural Engine's arithmetic, if the options choose that unit. */
void om_trace_imitate(const om_tracer *tracer, om_graph *g);

/* Fills a zeroed tensor for each output of the graph that holds data, cropped to its counts. Those of the counts and
 * the fault stay as they are. The caller frees their data, also after a failure. */
om_status om_trace_run(const om_tracer *tracer, om_fed_graph fed, om_tensor *outputs, om_error *error);
/* The same, but its executable replaces `*latest`, which may be NULL, and takes over the weights that both have. */
om_status om_trace_run_after(const om_tracer *tracer, om_fed_graph fed, om_executable **latest, om_tensor *outputs,
                             om_error *error);

typedef struct om_divergence {
    const om_onnx_node *node; /* NULL if none was found */
    om_difference difference;
} om_divergence;

/* These find the earliest node that is out of tolerance and whose error reaches output `output` with no right result
 * in between, so that a difference that heals is not blamed. */

/* Between two graphs that were made from the model. */
om_status om_trace_graphs(const om_tracer *tracer, om_fed_graph got, om_fed_graph want, int output, om_divergence *out,
                          om_error *error);
/* Between the model as we lower it, or as `split` runs it if that is not NULL, and as the reference does. */
om_status om_trace_values(const om_tracer *tracer, om_reference *split, om_reference *reference,
                          const om_tensor *inputs, int output, om_divergence *out, om_error *error);

#endif
