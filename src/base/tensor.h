/* Dtypes, shapes, and conversion between dtypes. */
#ifndef OM_BASE_TENSOR_H
#define OM_BASE_TENSOR_H

#include "base/error.h"

/* No tensor has more elements, and no dimension is larger, so a product of two counts cannot overflow. */
#define OM_MAX_ELEMENTS ((int64_t)INT32_MAX)

/* Sets of dtypes. */
typedef unsigned om_dtypes;
#define OM_ONLY(dtype) (1U << (dtype))
#define OM_FLOATS (OM_ONLY(OM_F16) | OM_ONLY(OM_F32) | OM_ONLY(OM_F64))
#define OM_SIGNED (OM_ONLY(OM_I8) | OM_ONLY(OM_I16) | OM_ONLY(OM_I32) | OM_ONLY(OM_I64))
#define OM_UNSIGNED (OM_ONLY(OM_U8) | OM_ONLY(OM_U16) | OM_ONLY(OM_U32) | OM_ONLY(OM_U64))
#define OM_INTEGERS (OM_SIGNED | OM_UNSIGNED)
#define OM_NUMERIC (OM_FLOATS | OM_INTEGERS)
#define OM_ANY (OM_NUMERIC | OM_ONLY(OM_BOOL))

static inline bool om_dtype_in(om_dtype dtype, om_dtypes set)
{
    return (OM_ONLY(dtype) & set) != 0;
}

static inline bool om_is_float(om_dtype dtype)
{
    return om_dtype_in(dtype, OM_FLOATS);
}

static inline bool om_is_integer(om_dtype dtype)
{
    return om_dtype_in(dtype, OM_INTEGERS);
}

size_t om_dtype_size(om_dtype dtype);
/* NumPy's spelling: "float32", "int64", "bool". */
const char *om_dtype_name(om_dtype dtype);
/* OM_NO_DTYPE if there is none of that name. */
om_dtype om_dtype_named(const char *name);
/* The finite range. */
double om_dtype_lowest(om_dtype dtype);
double om_dtype_highest(om_dtype dtype);
/* Whether converting `value` would at most round it. */
bool om_dtype_holds(om_dtype dtype, double value);

/* A short list, passed by value: a shape, axes, strides, pads. */
#define OM_MAX_INTS (2 * OM_MAX_RANK)
typedef struct om_ints {
    int count;
    int64_t at[OM_MAX_INTS];
} om_ints;

#define OM_INTS(...) ((om_ints){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})

/* A full list stays as it is. It is then too long for a shape, so the op that takes it fails. */
void om_push(om_ints *list, int64_t value);
om_ints om_ints_fill(int count, int64_t value);
/* 0, 1, ..., count - 1. */
om_ints om_ints_iota(int count);
/* Items [begin, end), clamped to the list. */
om_ints om_ints_part(om_ints list, int begin, int end);
om_ints om_ints_join(om_ints first, om_ints second);
/* Saturates at INT64_MAX. */
int64_t om_ints_product(om_ints list);
/* The position of `value`, or -1. */
int om_ints_find(om_ints list, int64_t value);
bool om_ints_equal(om_ints a, om_ints b);
/* A set of axes is a bit for each. */
static inline bool om_has_axis(unsigned axes, int axis)
{
    return axes >> axis & 1;
}

om_ints om_list_axes(unsigned axes);
/* NumPy's rule. False if the shapes do not broadcast. */
bool om_broadcast_shapes(om_ints a, om_ints b, om_ints *out);

/* `shape` has at most OM_MAX_RANK items. */
om_type om_type_make(om_dtype dtype, om_ints shape);
om_ints om_type_shape(const om_type *type);
/* Refuses a bad dtype or rank, a negative dimension and too many elements. The functions below assume it passed. */
om_status om_type_check(const om_type *type, om_error *error);
int64_t om_type_count(const om_type *type);
size_t om_type_bytes(const om_type *type);
bool om_same_shape(const om_type *a, const om_type *b);
bool om_type_equal(const om_type *a, const om_type *b);

/* For messages: printf("%s", om_type_spell(&type).text) gives "float32[1,3,224,224]". */
typedef struct om_spelling {
    char text[352];
} om_spelling;
om_spelling om_type_spell(const om_type *type);
om_spelling om_ints_spell(om_ints list);

float om_half_to_float(uint16_t bits);
/* Rounds to nearest even; overflows to infinity. */
uint16_t om_float_to_half(float value);

/* ONNX's Cast. Floats truncate to integers (NaN gives 0), integers wrap, and anything but 0 is true.
 * The buffers are aligned for their dtypes and do not overlap. */
void om_convert_elements(om_dtype to, void *out, om_dtype from, const void *in, size_t count);
double om_element_double(const om_tensor *tensor, int64_t index);
int64_t om_element_int(const om_tensor *tensor, int64_t index);

/* Uninitialised and 64-byte aligned; release `out->data` with free(). */
om_status om_tensor_alloc(const om_type *type, om_tensor *out, om_error *error);
/* The same for bytes. NULL only if memory runs out. */
void *om_alloc_aligned(size_t size);

/* Whether `inner` has the rank of `outer`, and no larger dimension. */
bool om_fits_within(const om_type *inner, const om_type *outer);
/* Copies the block of shape `extents` at the start of `from` to the position `at` in `to`, which has its dtype and
 * rank. */
void om_copy_block(const om_tensor *to, om_ints at, const om_tensor *from, om_ints extents);
/* Puts `from` at the start of `to`, and zeros in the rest. */
void om_pad_with_zeros(const om_tensor *to, const om_tensor *from);

#endif
