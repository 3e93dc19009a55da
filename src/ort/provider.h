/* The execution provider of one session, and the kernel that runs each of its partitions. */
#ifndef OM_ORT_PROVIDER_H
#define OM_ORT_PROVIDER_H

#include <stdatomic.h>

#include "ort/api.h"
#include "ort/compatibility.h"
#include "ort/fallback.h"
#include "runtime/runner.h"

typedef struct om_ort_kernel om_ort_kernel;

/* The session's settings for precompiled models. */
typedef struct om_context_settings {
    bool enabled, embed;
    const char *file;        /* the precompiled model's path, or "" */
    const char *name_prefix; /* for its nodes */
} om_context_settings;

typedef struct om_provider {
    OrtEp base;
    const OrtApi *api;
    int ort_release;      /* 27 for ONNX Runtime 1.27 */
    int terminate_offset; /* of the flag in an OrtRunOptions, or -1 */
    bool has_own_threads; /* the option Threads is set */
    om_compatibility compatibility;
    const OrtLogger *logger;
    om_arena arena;
    om_context_settings context;
    om_runtime *runtime;
    /* ONNX Runtime answers an error from CreateEp or GetCapability by quietly running the model on the CPU. So such an
     * error is kept here, a node is claimed, and Compile fails with it. */
    om_error kept;
    const char *unmatched_keep; /* a name in KeepFp32 or ScaleFp16 that the graph lacked when it was last offered */
    OM_LIST(om_ort_kernel *) kernels;
    _Atomic(const char *) idle_cause; /* why the latest offer left it without a node, until that has been told */
    bool told_idle;
} om_provider;

struct om_ort_kernel {
    OrtNodeComputeInfo base;
    om_provider *provider;
    const char *name;
    om_onnx_model *model;
    om_runner *runner;
    om_cpu_fallback *fallback; /* NULL under Strict */
    /* The fused node's index for each input and output of the model. */
    const int *inputs, *outputs;

    om_options options; /* the session's, on top of a precompiled model's */
    om_archive shipped;
    om_mapping payload;
    om_arena arena;
};

/* `units` apply unless an option names others. NULL only if memory ran out. */
om_provider *om_provider_create(const OrtApi *api, int ort_release, om_compute_units units,
                                const OrtSessionOptions *session_options, const OrtLogger *logger);
void om_provider_destroy(om_provider *provider);

/* GetCapability. */
om_status om_provider_claim(om_provider *provider, const OrtGraph *graph, OrtEpGraphSupportInfo *support,
                            om_error *error);

/* Gives the warning that the provider takes nothing, if one is due. */
void om_provider_tell_idle(om_provider *provider);

/* Compile, for one partition. The provider owns the kernel. `context_node` may be NULL. */
om_status om_provider_compile(om_provider *provider, const OrtGraph *graph, const OrtNode *fused, om_ort_kernel **out,
                              OrtNode **context_node, om_error *error);
void om_ort_kernel_destroy(om_ort_kernel *kernel);

#endif
