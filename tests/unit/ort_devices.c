/* Which of ONNX Runtime's hardware devices the provider takes, on machines that the tests do not run on. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "ort/devices.h"

struct OrtHardwareDevice {
    OrtHardwareDeviceType type;
    uint32_t vendor;
};

static const OrtHardwareDevice cpu = {OrtHardwareDeviceType_CPU, 0x106B}, gpu = {OrtHardwareDeviceType_GPU, 0x106B},
                               npu = {OrtHardwareDeviceType_NPU, 0x106B},
                               other_gpu = {OrtHardwareDeviceType_GPU, 0x10DE};

static OrtHardwareDeviceType type_of(const OrtHardwareDevice *device)
{
    return device->type;
}

static uint32_t vendor_of(const OrtHardwareDevice *device)
{
    return device->vendor;
}

static OrtStatus *create(OrtHardwareDeviceType type, uint32_t vendor, uint32_t id, const char *name,
                         const OrtKeyValuePairs *metadata, OrtHardwareDevice **out)
{
    (void)id, (void)name, (void)metadata;
    *out = test_malloc(sizeof **out);
    **out = (OrtHardwareDevice){type, vendor};
    return NULL;
}

static void release(OrtHardwareDevice *device)
{
    test_free(device);
}

static const OrtEpApi *get_ep_api(void)
{
    static const OrtEpApi ep_api = {.CreateHardwareDevice = create, .ReleaseHardwareDevice = release};
    return &ep_api;
}

static const OrtApi api = {
    .HardwareDevice_Type = type_of, .HardwareDevice_VendorId = vendor_of, .GetEpApi = get_ep_api};

static void apple_silicon_offers_its_accelerators(void **state)
{
    (void)state;
    om_ort_devices devices = {0};
    assert_null(om_ort_devices_choose(&api, (const OrtHardwareDevice *[]){&cpu, &npu, &gpu}, 3, true, &devices));
    assert_true(devices.count == 2 && devices.at[0] == &gpu && devices.at[1] == &npu);
    assert_int_equal(om_ort_devices_units(&api, &devices, devices.at, 2), OM_UNITS_ALL);
    assert_int_equal(om_ort_devices_units(&api, &devices, &devices.at[0], 1), OM_UNITS_CPU_AND_GPU);
    assert_int_equal(om_ort_devices_units(&api, &devices, &devices.at[1], 1), OM_UNITS_CPU_AND_NEURAL_ENGINE);
    om_ort_devices_free(&api, &devices);
}

static void an_apple_system_that_lists_only_its_cpu_keeps_all_units(void **state)
{
    (void)state;
    om_ort_devices devices = {0};
    for (int again = 0; again < 2; again++)
        assert_null(om_ort_devices_choose(&api, (const OrtHardwareDevice *[]){&cpu}, 1, true, &devices));
    assert_true(devices.count == 1 && devices.at[0]->type == OrtHardwareDeviceType_GPU);
    assert_int_equal(om_ort_devices_units(&api, &devices, devices.at, 1), OM_UNITS_ALL);
    om_ort_devices_free(&api, &devices);
}

static void other_systems_offer_the_cpu(void **state)
{
    (void)state;
    om_ort_devices devices = {0};
    assert_null(om_ort_devices_choose(&api, (const OrtHardwareDevice *[]){&other_gpu, &cpu}, 2, false, &devices));
    assert_true(devices.count == 1 && devices.at[0] == &cpu);
    assert_int_equal(om_ort_devices_units(&api, &devices, devices.at, 1), OM_UNITS_ALL);
    om_ort_devices_free(&api, &devices);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(apple_silicon_offers_its_accelerators),
        cmocka_unit_test(an_apple_system_that_lists_only_its_cpu_keeps_all_units),
        cmocka_unit_test(other_systems_offer_the_cpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
