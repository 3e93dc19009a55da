/* One call of om_convert, om_verify or their kin. The job owns what the work opens and allocates, so that the work can
 * return at its first failure. */
#ifndef OM_API_JOB_H
#define OM_API_JOB_H

#include "api/config.h"
#include "base/text.h"
#include "coreml/coreml.h"

typedef struct om_job {
    const om_config *config;
    const char *path;  /* the first argument: the model, as a rule */
    const char *other; /* the second, or NULL */
    om_text text, json, html;
    om_arena arena;
    OM_LIST(struct om_cleanup) cleanups;
} om_job;

typedef om_status om_work(om_job *job, om_error *error);

/* Does the work, hands its texts over as the result and releases the rest. `error` is not NULL for the work. */
om_status om_job_do(om_work *work, const char *path, const char *other, const om_config *config, om_result **out,
                    om_error *error);

/* Ends a job that om_job_do did not begin. Its texts stay. */
void om_job_release(om_job *job);

/* Fails if memory ran out while the texts were written. Work that has output reports, checks, and then publishes. */
om_status om_job_check_report(const om_job *job, om_error *error);

/* Has `release(thing)` called when the job ends, the latest first; or at once, if this fails. */
om_status om_job_own(om_job *job, void (*release)(void *thing), void *thing, om_error *error);
om_status om_job_own_graph(om_job *job, om_graph *g, om_error *error);

/* Zeroed tensors, whose data is freed when the job ends. */
om_status om_job_tensors(om_job *job, int count, om_tensor **out, om_error *error);

/* Reads the ONNX model at the job's path, and checks the options that name parts of it. */
om_status om_job_read_onnx(om_job *job, const om_onnx_model **out, om_error *error);
/* The same for a model that om_job_open_model is to get. */
om_status om_job_read_onnx_to_run(om_job *job, const om_onnx_model **out, om_error *error);
/* The file stays open until the job ends. */
om_status om_job_open_coreml(om_job *job, const char *path, om_coreml_file **out, om_error *error);

/* Tells the caller's handler. OM_INTERRUPTED if that asks to stop. */
om_status om_job_progress(const om_job *job, const char *step, uint64_t done, uint64_t total, om_error *error);

#endif
