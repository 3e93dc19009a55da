#include "ort/provider.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/interrupt.h"
#include "runtime/services.h"

#define OPTION_PREFIX "ep." OM_PROVIDER_NAME "."

static const char *get_name(const OrtEp *self)
{
    (void)self;
    return OM_PROVIDER_NAME;
}

static OrtStatus *get_capability(OrtEp *self, const OrtGraph *graph, OrtEpGraphSupportInfo *support)
{
    om_provider *provider = (om_provider *)self;
    om_error error = {0};
    return om_to_ort(provider->api, om_provider_claim(provider, graph, support, &error), &error);
}

static OrtStatus *compile(OrtEp *self, const OrtGraph **graphs, const OrtNode **fused, size_t count,
                          OrtNodeComputeInfo **kernels, OrtNode **context_nodes)
{
    om_provider *provider = (om_provider *)self;
    om_error error = provider->kept;
    om_status status = error.status;
    if (provider->unmatched_keep)
        om_warn(&provider->runtime->log,
                "ScaleFp16 or KeepFp32 names '%s', which is no node or operator type of the graph as ONNX Runtime has "
                "optimised it; "
                "check the spelling, or turn graph optimisation off",
                provider->unmatched_keep);
    provider->unmatched_keep = NULL;
    bool exporting = provider->context.enabled && context_nodes;
    for (size_t i = 0; i < count && status == OM_OK; i++) {
        om_ort_kernel *kernel = NULL;
        status =
            om_provider_compile(provider, graphs[i], fused[i], &kernel, exporting ? &context_nodes[i] : NULL, &error);
        kernels[i] = (OrtNodeComputeInfo *)kernel;
    }
    return om_to_ort(provider->api, status, &error);
}

/* Kernels go with the provider, since ONNX Runtime does not give back those of a Compile that failed. */
static void release_kernels(OrtEp *self, OrtNodeComputeInfo **kernels, size_t count)
{
    (void)self, (void)kernels, (void)count;
}

/* ONNX Runtime looks at a run's terminate flag only between nodes, and a partition is one node. Its API sets the flag
 * but cannot read it, so this finds the byte that setting it changes. */
static int find_terminate_flag(const OrtApi *api)
{
    enum { SEARCHED = 64 }; /* the struct holds a string and a hash table, and is larger */
    OrtRunOptions *options = NULL;
    if (om_from_ort(api, api->CreateRunOptions(&options), NULL) != OM_OK)
        return -1;
    const volatile unsigned char *bytes = (const unsigned char *)options;
    int found = -1;
    for (int offset = 0; offset < SEARCHED && found < 0; offset++) {
        bool set = om_from_ort(api, api->RunOptionsSetTerminate(options), NULL) == OM_OK && bytes[offset] == 1;
        if (om_from_ort(api, api->RunOptionsUnsetTerminate(options), NULL) == OM_OK && set && bytes[offset] == 0)
            found = offset;
    }
    api->ReleaseRunOptions(options);
    return found;
}

/* These two are called on the thread that runs the nodes, unless the session's execution mode is parallel. */
static OrtStatus *start_run(OrtEp *self, const OrtRunOptions *options)
{
    om_provider *provider = (om_provider *)self;
    om_provider_tell_idle(provider);
    if (provider->terminate_offset >= 0)
        om_interrupt_watch((const bool *)options + provider->terminate_offset);
    return NULL;
}

static OrtStatus *end_run(OrtEp *self, const OrtRunOptions *options, bool sync_stream)
{
    (void)self, (void)options, (void)sync_stream;
    om_interrupt_watch(NULL);
    return NULL;
}

static const char *get_compatibility(OrtEp *self, const OrtGraph *graph)
{
    (void)graph;
    return ((om_provider *)self)->compatibility.text;
}

static void write_warning(void *context, const char *message)
{
    const om_provider *provider = context;
    const OrtApi *api = provider->api;
    (void)om_from_ort(
        api, api->Logger_LogMessage(provider->logger, ORT_LOGGING_LEVEL_WARNING, message, "onemil", 0, "onemil"), NULL);
}

static om_status take_entry(om_provider *provider, om_options *options, const char *key, const char *value,
                            om_error *error)
{
    om_context_settings *context = &provider->context;
    if (strncasecmp(key, OPTION_PREFIX, strlen(OPTION_PREFIX)) == 0)
        return om_options_set(options, key + strlen(OPTION_PREFIX), value, error);
    if (strcmp(key, "ep.context_enable") == 0)
        context->enabled = strcmp(value, "1") == 0;
    else if (strcmp(key, "ep.context_embed_mode") == 0)
        context->embed = strcmp(value, "1") == 0;
    else if (strcmp(key, "ep.context_file_path") == 0)
        context->file = om_arena_string(&provider->arena, value, strlen(value));
    else if (strcmp(key, "ep.context_node_name_prefix") == 0)
        context->name_prefix = om_arena_string(&provider->arena, value, strlen(value));
    return context->file && context->name_prefix ? OM_OK : om_no_memory(error);
}

static om_status start(om_provider *provider, om_options *options, om_compute_units units,
                       const OrtSessionOptions *session_options, om_error *error)
{
    const OrtApi *api = provider->api;
    OM_TRY(om_options_read_environment(options, error));
    OrtKeyValuePairs *entries = NULL;
    OM_ORT_TRY(api, GetSessionOptionsConfigEntries(session_options, &entries));
    const char *const *keys = NULL;
    const char *const *values = NULL;
    size_t count = 0;
    api->GetKeyValuePairs(entries, &keys, &values, &count);
    om_status status = OM_OK;
    for (size_t i = 0; i < count && status == OM_OK; i++)
        status = take_entry(provider, options, keys[i], values[i], error);
    api->ReleaseKeyValuePairs(entries);
    OM_TRY(status);
    if (units != OM_UNITS_ALL && !om_options_given(options, "MLComputeUnits"))
        OM_TRY(om_options_set(options, "MLComputeUnits", om_compute_units_name(units), error));
    provider->has_own_threads = om_options_given(options, "Threads") != NULL;
    OM_TRY(om_runtime_create(options, (om_log){write_warning, provider}, &provider->runtime, error));
    provider->compatibility = om_compatibility_of(provider->runtime);
    return OM_OK;
}

om_provider *om_provider_create(const OrtApi *api, int ort_release, om_compute_units units,
                                const OrtSessionOptions *session_options, const OrtLogger *logger)
{
    om_provider *provider = malloc(sizeof *provider);
    if (!provider)
        return NULL;
    *provider = (om_provider){.base = {.ort_version_supported = OM_ORT_VERSION,
                                       .GetName = get_name,
                                       .GetCapability = get_capability,
                                       .Compile = compile,
                                       .ReleaseNodeComputeInfos = release_kernels,
                                       .OnRunStart = start_run,
                                       .OnRunEnd = end_run,
                                       .GetCompiledModelCompatibilityInfo = get_compatibility},
                              .api = api,
                              .ort_release = ort_release,
                              .terminate_offset = find_terminate_flag(api),
                              .logger = logger,
                              .context = {.file = "", .name_prefix = ""}};
    om_options options;
    om_options_init(&options);
    om_error error = {0};
    if (start(provider, &options, units, session_options, &error) != OM_OK)
        provider->kept = error;
    om_options_free(&options);
    return provider;
}

void om_provider_destroy(om_provider *provider)
{
    if (!provider)
        return;
    for (int i = 0; i < provider->kernels.count; i++)
        om_ort_kernel_destroy(provider->kernels.at[i]);
    om_runtime_destroy(provider->runtime);
    om_arena_free(&provider->arena);
    free(provider);
}
