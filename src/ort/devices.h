/* The hardware devices that the provider is offered on, and the compute units that a choice among them means.
 *
 * On Apple's systems those are the Neural Engine and the GPU. The CPU is left to ONNX Runtime's own provider, which
 * would otherwise lose the policy PREFER_CPU to ours. Elsewhere the engines run on the CPU, and that is the device. */
#ifndef OM_ORT_DEVICES_H
#define OM_ORT_DEVICES_H

#include "compile/options.h"
#include "ort/api.h"

typedef struct om_ort_devices {
    int count;
    const OrtHardwareDevice *at[2];
    OrtHardwareDevice *own; /* one of them, if ONNX Runtime lists no GPU where there is one */
} om_ort_devices;

/* Chooses among those that ONNX Runtime has found. `devices` starts as {0}, and may be filled again. */
OrtStatus *om_ort_devices_choose(const OrtApi *api, const OrtHardwareDevice *const *found, size_t n_found,
                                 bool apple_system, om_ort_devices *devices);
void om_ort_devices_free(const OrtApi *api, om_ort_devices *devices);

om_compute_units om_ort_devices_units(const OrtApi *api, const om_ort_devices *offered,
                                      const OrtHardwareDevice *const *selected, size_t n_selected);

#endif
