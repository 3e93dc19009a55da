/* The plugin's entry points, and the factory that offers the provider to ONNX Runtime. */
#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "ort/provider.h"

#define EXPORT __attribute__((visibility("default")))

typedef struct factory {
    OrtEpFactory base;
    const OrtApi *api;
    int ort_release;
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

/* The provider attaches to the CPU, which every machine lists, since its tensors are host memory. Core ML chooses
 * among the real devices. */
static OrtStatus *get_supported_devices(OrtEpFactory *self, const OrtHardwareDevice *const *devices, size_t n_devices,
                                        OrtEpDevice **offers, size_t most_offers, size_t *n_offers)
{
    const OrtApi *api = ((factory *)self)->api;
    *n_offers = 0;
    for (size_t i = 0; i < n_devices && most_offers; i++) {
        if (api->HardwareDevice_Type(devices[i]) != OrtHardwareDeviceType_CPU)
            continue;
        OrtStatus *status = api->GetEpApi()->CreateEpDevice(self, devices[i], NULL, NULL, offers);
        *n_offers = !status;
        return status;
    }
    return NULL;
}

static OrtStatus *create_ep(OrtEpFactory *self, const OrtHardwareDevice *const *devices,
                            const OrtKeyValuePairs *const *metadata, size_t n_devices,
                            const OrtSessionOptions *session_options, const OrtLogger *logger, OrtEp **out)
{
    (void)devices, (void)metadata, (void)n_devices;
    const OrtApi *api = ((factory *)self)->api;
    *out = (OrtEp *)om_provider_create(api, ((factory *)self)->ort_release, session_options, logger);
    return *out ? NULL : api->CreateStatus(ORT_FAIL, "onemil: out of memory");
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
    free(self);
    return NULL;
}
