#include "ort/devices.h"

enum { APPLE_VENDOR = 0x106B };

static void add_first(const OrtApi *api, const OrtHardwareDevice *const *found, size_t n_found,
                      OrtHardwareDeviceType type, om_ort_devices *devices)
{
    for (size_t i = 0; i < n_found; i++) {
        if (api->HardwareDevice_Type(found[i]) == type &&
            (type == OrtHardwareDeviceType_CPU || api->HardwareDevice_VendorId(found[i]) == APPLE_VENDOR)) {
            devices->at[devices->count++] = found[i];
            return;
        }
    }
}

OrtStatus *om_ort_devices_choose(const OrtApi *api, const OrtHardwareDevice *const *found, size_t n_found,
                                 bool apple_system, om_ort_devices *devices)
{
    devices->count = 0;
    /* A provider that is asked for by name gets its first device, and float32, the default, cannot use the NPU. */
    add_first(api, found, n_found, OrtHardwareDeviceType_GPU, devices);
    add_first(api, found, n_found, OrtHardwareDeviceType_NPU, devices);
    if (devices->count)
        return NULL;
    if (!apple_system) {
        add_first(api, found, n_found, OrtHardwareDeviceType_CPU, devices);
        return NULL;
    }
    /* On Intel Macs and iOS, ONNX Runtime finds only the CPU. */
    OrtStatus *status = devices->own ? NULL
                                     : api->GetEpApi()->CreateHardwareDevice(OrtHardwareDeviceType_GPU, APPLE_VENDOR, 0,
                                                                             "Apple", NULL, &devices->own);
    if (!status)
        devices->at[devices->count++] = devices->own;
    return status;
}

void om_ort_devices_free(const OrtApi *api, om_ort_devices *devices)
{
    if (devices->own)
        api->GetEpApi()->ReleaseHardwareDevice(devices->own);
    *devices = (om_ort_devices){0};
}

om_compute_units om_ort_devices_units(const OrtApi *api, const om_ort_devices *offered,
                                      const OrtHardwareDevice *const *selected, size_t n_selected)
{
    if (n_selected != 1 || offered->count == 1) /* all that there is, listed or not */
        return OM_UNITS_ALL;
    return api->HardwareDevice_Type(selected[0]) == OrtHardwareDeviceType_NPU ? OM_UNITS_CPU_AND_NEURAL_ENGINE
                                                                              : OM_UNITS_CPU_AND_GPU;
}
