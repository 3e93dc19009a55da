/* The dtypes, and conversion between them. */
#include "base/tensor.h"

#include <float.h>
#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    size_t size;
    double lowest, highest;
} dtypes[] = {
    [OM_NO_DTYPE] = {"undefined", 1, 0, 0},
    [OM_BOOL] = {"bool", 1, 0, 1},
    [OM_I8] = {"int8", 1, INT8_MIN, INT8_MAX},
    [OM_U8] = {"uint8", 1, 0, UINT8_MAX},
    [OM_I16] = {"int16", 2, INT16_MIN, INT16_MAX},
    [OM_U16] = {"uint16", 2, 0, UINT16_MAX},
    [OM_I32] = {"int32", 4, INT32_MIN, INT32_MAX},
    [OM_U32] = {"uint32", 4, 0, UINT32_MAX},
    [OM_I64] = {"int64", 8, (double)INT64_MIN, (double)INT64_MAX},
    [OM_U64] = {"uint64", 8, 0, (double)UINT64_MAX},
    [OM_F16] = {"float16", 2, -65504, 65504},
    [OM_F32] = {"float32", 4, -FLT_MAX, FLT_MAX},
    [OM_F64] = {"float64", 8, -DBL_MAX, DBL_MAX},
};

size_t om_dtype_size(om_dtype dtype)
{
    return dtypes[dtype].size;
}

const char *om_dtype_name(om_dtype dtype)
{
    return dtypes[(unsigned)dtype <= OM_F64 ? dtype : OM_NO_DTYPE].name;
}

om_dtype om_dtype_named(const char *name)
{
    for (int i = 0; i < OM_COUNT(dtypes); i++)
        if (strcmp(dtypes[i].name, name) == 0)
            return (om_dtype)i;
    return OM_NO_DTYPE;
}

double om_dtype_lowest(om_dtype dtype)
{
    return dtypes[dtype].lowest;
}

double om_dtype_highest(om_dtype dtype)
{
    return dtypes[dtype].highest;
}

typedef union {
    float value;
    uint32_t bits;
} float_bits;

/* Neither conversion branches, so that loops over them vectorise. */
static inline uint32_t choose(bool condition, uint32_t a, uint32_t b)
{
    uint32_t mask = 0U - condition;
    return (a & mask) | (b & ~mask);
}

static inline float widen_half(uint16_t bits)
{
    uint32_t magnitude = bits & 0x7FFFU;
    uint32_t normal = (magnitude << 13) + choose(magnitude >= 0x7C00, 224U << 23, 112U << 23);
    float_bits subnormal = {.value = (float)(int32_t)magnitude * 0x1p-24F};
    float_bits out = {.bits = choose(magnitude < 0x400, subnormal.bits, normal) | (bits & 0x8000U) << 16};
    return out.value;
}

static inline uint16_t narrow_to_half(float value)
{
    float_bits in = {.value = value};
    float_bits magnitude = {.bits = in.bits & 0x7FFFFFFFU};
    /* A float near 0.5 has the spacing of half subnormals, so the addition does the rounding. */
    float_bits subnormal = {.value = magnitude.value + 0.5F};
    uint32_t normal = (magnitude.bits - (112U << 23) + 0xFFF + (magnitude.bits >> 13 & 1)) >> 13;
    uint32_t finite = choose(magnitude.bits < 113U << 23, subnormal.bits - (126U << 23), normal);
    uint32_t beyond = choose(magnitude.bits > 255U << 23, 0x7E00, 0x7C00);
    return (uint16_t)(choose(magnitude.bits < 143U << 23, finite, beyond) | (in.bits >> 16 & 0x8000));
}

float om_half_to_float(uint16_t bits)
{
    return widen_half(bits);
}

uint16_t om_float_to_half(float value)
{
    return narrow_to_half(value);
}

/* Saturates, except that values from 2^63 on keep their bits as uint64 if that is where they are going. */
static int64_t truncate_real(double value, om_dtype to)
{
    if (fabs(value) < 0x1p63)
        return (int64_t)value;
    if (isnan(value))
        return 0;
    if (value < 0)
        return INT64_MIN;
    if (to != OM_U64)
        return INT64_MAX;
    return (int64_t)(value < 0x1p64 ? (uint64_t)value : UINT64_MAX);
}

#define CONVERT(to_type, from_type, expression)      \
    for (size_t i = 0; i < count; i++) {             \
        from_type x = ((const from_type *)in)[i];    \
        ((to_type *)out)[i] = (to_type)(expression); \
    }                                                \
    break

static void load_ints(int64_t *restrict out, om_dtype from, const void *restrict in, size_t count)
{
    switch (from) {
    case OM_BOOL:
        CONVERT(int64_t, uint8_t, x != 0);
    case OM_I8:
        CONVERT(int64_t, int8_t, x);
    case OM_U8:
        CONVERT(int64_t, uint8_t, x);
    case OM_I16:
        CONVERT(int64_t, int16_t, x);
    case OM_U16:
        CONVERT(int64_t, uint16_t, x);
    case OM_I32:
        CONVERT(int64_t, int32_t, x);
    case OM_U32:
        CONVERT(int64_t, uint32_t, x);
    default:
        CONVERT(int64_t, int64_t, x);
    }
}

static void store_ints(om_dtype to, void *restrict out, const int64_t *restrict in, size_t count)
{
    switch (to) {
    case OM_BOOL:
        CONVERT(uint8_t, int64_t, x != 0);
    case OM_I8:
    case OM_U8:
        CONVERT(uint8_t, int64_t, x);
    case OM_I16:
    case OM_U16:
        CONVERT(uint16_t, int64_t, x);
    case OM_I32:
    case OM_U32:
        CONVERT(uint32_t, int64_t, x);
    case OM_F16:
        CONVERT(uint16_t, int64_t, narrow_to_half((float)x));
    case OM_F32:
        CONVERT(float, int64_t, x);
    case OM_F64:
        CONVERT(double, int64_t, x);
    default:
        CONVERT(int64_t, int64_t, x);
    }
}

static void load_reals(double *restrict out, om_dtype from, const void *restrict in, size_t count)
{
    switch (from) {
    case OM_F16:
        CONVERT(double, uint16_t, widen_half(x));
    case OM_F32:
        CONVERT(double, float, x);
    case OM_U64:
        CONVERT(double, uint64_t, x);
    default:
        CONVERT(double, double, x);
    }
}

/* To a float dtype or bool. */
static void store_reals(om_dtype to, void *restrict out, const double *restrict in, size_t count)
{
    switch (to) {
    case OM_BOOL:
        CONVERT(uint8_t, double, x != 0);
    case OM_F16:
        CONVERT(uint16_t, double, narrow_to_half((float)x));
    case OM_F32:
        CONVERT(float, double, x);
    default:
        CONVERT(double, double, x);
    }
}

/* Weights pass between these two by the gigabyte, so they skip the detour through double. */
static void convert_half(om_dtype to, void *restrict out, const void *restrict in, size_t count)
{
    switch (to) {
    case OM_F16:
        CONVERT(uint16_t, float, narrow_to_half(x));
    default:
        CONVERT(float, uint16_t, widen_half(x));
    }
}

enum { BLOCK = 256 };

static void convert_block(om_dtype to, void *out, om_dtype from, const void *in, size_t count)
{
    int64_t ints[BLOCK];
    double reals[BLOCK];
    if (!om_is_float(from) && !(from == OM_U64 && om_is_float(to))) {
        load_ints(ints, from, in, count);
        store_ints(to, out, ints, count);
        return;
    }
    load_reals(reals, from, in, count);
    if (!om_is_integer(to)) {
        store_reals(to, out, reals, count);
        return;
    }
    for (size_t i = 0; i < count; i++)
        ints[i] = truncate_real(reals[i], to);
    store_ints(to, out, ints, count);
}

void om_convert_elements(om_dtype to, void *out, om_dtype from, const void *in, size_t count)
{
    if (!count)
        return;
    if (to == from) {
        memcpy(out, in, count * om_dtype_size(to));
    } else if ((OM_ONLY(to) | OM_ONLY(from)) == (OM_ONLY(OM_F16) | OM_ONLY(OM_F32))) {
        convert_half(to, out, in, count);
    } else {
        for (size_t done = 0; done < count; done += BLOCK)
            convert_block(to, (char *)out + done * om_dtype_size(to), from,
                          (const char *)in + done * om_dtype_size(from), OM_MIN(count - done, BLOCK));
    }
}

static const void *element_at(const om_tensor *tensor, int64_t index)
{
    return (const char *)tensor->data + (size_t)index * om_dtype_size(tensor->type.dtype);
}

double om_element_double(const om_tensor *tensor, int64_t index)
{
    double value = 0;
    om_convert_elements(OM_F64, &value, tensor->type.dtype, element_at(tensor, index), 1);
    return value;
}

int64_t om_element_int(const om_tensor *tensor, int64_t index)
{
    int64_t value = 0;
    om_convert_elements(OM_I64, &value, tensor->type.dtype, element_at(tensor, index), 1);
    return value;
}

bool om_dtype_holds(om_dtype dtype, double value)
{
    if (om_is_float(dtype))
        return !isfinite(value) || fabs(value) <= om_dtype_highest(dtype);
    /* A 64-bit maximum rounds up as a double, and adding 1 then leaves it unchanged. */
    return value == floor(value) && value >= om_dtype_lowest(dtype) && value < om_dtype_highest(dtype) + 1;
}
