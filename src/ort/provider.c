#include "ort/provider.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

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
                "KeepFp32 names '%s', which is no node or operator type of the graph as ONNX Runtime has optimised it; "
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

static OrtStatus *start_run(OrtEp *self, const OrtRunOptions *options)
{
    (void)options;
    om_provider_tell_idle((om_provider *)self);
    return NULL;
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

static om_status start(om_provider *provider, om_options *options, const OrtSessionOptions *session_options,
                       om_error *error)
{
    const OrtApi *api = provider->api;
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
    return om_runtime_create(options, (om_log){write_warning, provider}, &provider->runtime, error);
}

om_provider *om_provider_create(const OrtApi *api, int ort_release, const OrtSessionOptions *session_options,
                                const OrtLogger *logger)
{
    om_provider *provider = malloc(sizeof *provider);
    if (!provider)
        return NULL;
    *provider = (om_provider){.base = {.ort_version_supported = OM_ORT_VERSION,
                                       .GetName = get_name,
                                       .GetCapability = get_capability,
                                       .Compile = compile,
                                       .ReleaseNodeComputeInfos = release_kernels,
                                       .OnRunStart = start_run},
                              .api = api,
                              .ort_release = ort_release,
                              .logger = logger,
                              .context = {.file = "", .name_prefix = ""}};
    om_options options;
    om_options_init(&options);
    om_error error = {0};
    if (start(provider, &options, session_options, &error) != OM_OK)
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
