/* The nodes that keep a model from being whole, grouped by cause. */
#ifndef OM_API_FALLBACKS_H
#define OM_API_FALLBACKS_H

#include "api/job.h"
#include "lower/lower.h"

typedef struct om_fallback {
    const char *cause, *remedy;
    bool on_cpu; /* otherwise the nodes run on Core ML, but start a new partition */
    OM_LIST(int) nodes;
} om_fallback;

typedef struct om_coverage {
    om_partitioning partitioning;
    OM_LIST(om_fallback) fallbacks; /* in the order of their first nodes */
    int cpu_nodes;
} om_coverage;

/* The options give `claim` its format and `require_static_shapes`. */
om_status om_find_coverage(om_arena *arena, const om_onnx_model *model, const om_options *options,
                           om_claim_options claim, om_coverage *out, om_error *error);

static inline bool om_is_whole(const om_coverage *coverage)
{
    return coverage->partitioning.count <= 1 && !coverage->cpu_nodes;
}

/* OM_UNSUPPORTED, naming the first obstacle, unless the model is whole. */
om_status om_require_whole(const om_onnx_model *model, const om_coverage *coverage, om_error *error);

/* These append to the text, and add a member to the JSON: "nodes", `key` and "fallbacks". */
void om_report_nodes(om_job *job, const om_onnx_model *model, const int *nodes, int count);
void om_report_lines(om_job *job, const char *key, const om_names *lines);
void om_report_fallbacks(om_job *job, const om_onnx_model *model, const om_coverage *coverage);

#endif
