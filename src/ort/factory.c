/* The plugin's entry points, and the factory that offers the provider to ONNX Runtime. */
#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "ort/devices.h"
#include "ort/provider.h"

#define EXPORT __attribute__((visibility("default")))

typedef struct factory {
    OrtEpFactory base;
    const OrtApi *api;
    int ort_release;
    om_ort_devices devices;
} factory;

static const char *get_name(const OrtEpFactory *self)
{
    (void)self;
    return OM_PROVIDER_NAME;
}

static const char *get_vendor(const OrtEpFactory *self)
{
    (void)self;
    return "onemil";
}

static uint32_t get_vendor_id(const OrtEpFactory *self)
{
    (void)self;
    return 0;
}

static const char *get_version(const OrtEpFactory *self)
{
    (void)self;
    return ONEMIL_VERSION;
}

static OrtStatus *get_supported_devices(OrtEpFactory *self, const OrtHardwareDevice *const *devices, size_t n_devices,
                                        OrtEpDevice **offers, size_t most_offers, size_t *n_offers)
{
    factory *f = (factory *)self;
    OrtStatus *status = om_ort_devices_choose(f->api, devices, n_devices, OM_APPLE_SYSTEM, &f->devices);
    for (*n_offers = 0; !status && *n_offers < OM_MIN(most_offers, (size_t)f->devices.count); *n_offers += !status)
        status = f->api->GetEpApi()->CreateEpDevice(self, f->devices.at[*n_offers], NULL, NULL, &offers[*n_offers]);
    return status;
}

static OrtStatus *validate_compatibility(OrtEpFactory *self, const OrtHardwareDevice *const *devices, size_t n_devices,
                                         const char *text, OrtCompiledModelCompatibility *out)
{
    (void)self, (void)devices, (void)n_devices;
    *out = om_compatibility_check(text);
    return NULL;
}

static OrtStatus *create_ep(OrtEpFactory *self, const OrtHardwareDevice *const *devices,
                            const OrtKeyValuePairs *const *metadata, size_t n_devices,
                            const OrtSessionOptions *session_options, const OrtLogger *logger, OrtEp **out)
{
    (void)metadata;
    const factory *f = (factory *)self;
    om_compute_units units = om_ort_devices_units(f->api, &f->devices, devices, n_devices);
    *out = (OrtEp *)om_provider_create(f->api, f->ort_release, units, session_options, logger);
    return *out ? NULL : f->api->CreateStatus(ORT_FAIL, "onemil: out of memory");
}

static void release_ep(OrtEpFactory *self, OrtEp *ep)
{
    (void)self;
    om_provider_destroy((om_provider *)ep);
}

static OrtStatus *create_data_transfer(OrtEpFactory *self, OrtDataTransferImpl **out)
{
    (void)self;
    *out = NULL;
    return NULL;
}

static bool is_stream_aware(const OrtEpFactory *self)
{
    (void)self;
    return false;
}

/* ONNX Runtime closes a plugin when it is unregistered, which may be before its sessions end and before Core ML has
 * called back for the last time. Other systems see to this when the library is linked. */
static void stay_loaded(void)
{
#ifdef __APPLE__
    Dl_info self;
    if (dladdr((void *)stay_loaded, &self))
        (void)dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
#endif
}

/* 27 for "1.27.0". Asking GetApi for a version that it lacks would print a complaint. */
static int release_of(const OrtApiBase *base)
{
    const char *version = base->GetVersionString();
    return strncmp(version, "1.", 2) == 0 ? (int)strtol(version + 2, NULL, 10) : INT_MAX;
}

EXPORT OrtStatus *CreateEpFactories(const char *registered_name, const OrtApiBase *base, const OrtLogger *logger,
                                    OrtEpFactory **factories, size_t most_factories, size_t *n_factories)
{
    (void)registered_name, (void)logger;
    const OrtApi *api = base->GetApi(OM_ORT_VERSION);
    if (!api)
        return base->GetApi(1)->CreateStatus(ORT_FAIL, "onemil needs ONNX Runtime 1.24 or later; update it");
    factory *created = most_factories ? malloc(sizeof *created) : NULL;
    if (!created)
        return api->CreateStatus(ORT_FAIL, "onemil: there is no room for its factory");
    *created = (factory){{.ort_version_supported = OM_ORT_VERSION,
                          .GetName = get_name,
                          .GetVendor = get_vendor,
                          .GetVendorId = get_vendor_id,
                          .GetVersion = get_version,
                          .GetSupportedDevices = get_supported_devices,
                          .CreateEp = create_ep,
                          .ReleaseEp = release_ep,
                          .ValidateCompiledModelCompatibilityInfo = validate_compatibility,
                          .CreateDataTransfer = create_data_transfer,
                          .IsStreamAware = is_stream_aware},
                         api,
                         release_of(base)};
    stay_loaded();
    factories[0] = &created->base;
    *n_factories = 1;
    return NULL;
}

EXPORT OrtStatus *ReleaseEpFactory(OrtEpFactory *self)
{
    factory *f = (factory *)self;
    om_ort_devices_free(f->api, &f->devices);
    free(f);
    return NULL;
}
