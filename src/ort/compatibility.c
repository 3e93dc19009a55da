#include "ort/compatibility.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/payload.h"
#include "runtime/services.h"

#define PREFIX "onemil payload="

static int newest_opset(const om_device *device)
{
    return device ? OM_MIN(om_device_system(device)->ios, OM_NEWEST_IOS) : 0;
}

om_compatibility om_compatibility_of(const om_runtime *runtime)
{
    om_compatibility line;
    (void)snprintf(line.text, sizeof line.text, PREFIX "%d version=" ONEMIL_VERSION " coreml=%d target=%d",
                   OM_PAYLOAD_FORMAT, newest_opset(runtime->device), runtime->options.ios);
    return line;
}

static long number_after(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    return found ? strtol(found + strlen(key), NULL, 10) : -1;
}

/* Whether a session here would use the programs in the payload, rather than compile its own. */
static bool programs_fit(const char *text)
{
    om_device *device = NULL;
    (void)om_device_open(&device, NULL);
    int here = newest_opset(device);
    om_device_close(device);
    long there = number_after(text, " coreml="), target = number_after(text, " target=");
    return strstr(text, " version=" ONEMIL_VERSION " ") &&
           (there == here || (there > 0 && target > 0 && target <= here));
}

OrtCompiledModelCompatibility om_compatibility_check(const char *text)
{
    if (strncmp(text, PREFIX, strlen(PREFIX)) != 0)
        return OrtCompiledModelCompatibility_EP_NOT_APPLICABLE;
    if (number_after(text, PREFIX) > OM_PAYLOAD_FORMAT)
        return OrtCompiledModelCompatibility_EP_UNSUPPORTED;
    return programs_fit(text) ? OrtCompiledModelCompatibility_EP_SUPPORTED_OPTIMAL
                              : OrtCompiledModelCompatibility_EP_SUPPORTED_PREFER_RECOMPILATION;
}
