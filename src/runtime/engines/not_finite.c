#include "runtime/engines/not_finite.h"

#include <math.h>
#include <string.h>

/* Only an exponent of all ones carries into the sign bit. */
#define ALL_FINITE(word, exponent, step, sign)                                                 \
    {                                                                                          \
        word carried = 0;                                                                      \
        for (int64_t i = 0; i < count; i++) {                                                  \
            word bits;                                                                         \
            memcpy(&bits, (const char *)tensor->data + i * (int64_t)sizeof bits, sizeof bits); \
            carried |= (word)((bits & (exponent)) + (step));                                   \
        }                                                                                      \
        return !(carried & (sign));                                                            \
    }

bool om_is_all_finite(const om_tensor *tensor)
{
    int64_t count = om_type_count(&tensor->type);
    if (tensor->type.dtype == OM_F32)
        ALL_FINITE(uint32_t, 0x7F800000U, 0x00800000U, 0x80000000U)
    if (tensor->type.dtype == OM_F16)
        ALL_FINITE(uint16_t, 0x7C00U, 0x0400U, 0x8000U)
    return true;
}

bool om_lost_finite(const om_tensor *got, const om_tensor *expected)
{
    int64_t count = om_is_all_finite(got) ? 0 : om_type_count(&got->type);
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(om_element_double(got, i)) && isfinite(om_element_double(expected, i)))
            return true;
    return false;
}

bool om_is_masked(const om_tensor *tensor, om_digest *pattern)
{
    enum { WORD = 64 };
    int64_t count = om_type_count(&tensor->type);
    bool any_finite = false;
    uint64_t places = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = om_element_double(tensor, i);
        if (!(value < INFINITY))
            return false;
        any_finite |= value > -INFINITY;
        places = places << 1 | (value == -INFINITY);
        if (i % WORD == WORD - 1 || i == count - 1)
            *pattern = om_digest_add(*pattern, &places, sizeof places);
    }
    return any_finite;
}
