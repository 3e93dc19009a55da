/* Shapes and tensor types. */
#include "base/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"

void om_push(om_ints *list, int64_t value)
{
    if (list->count < OM_MAX_INTS)
        list->at[list->count++] = value;
}

om_ints om_ints_fill(int count, int64_t value)
{
    om_ints list = {0};
    for (int i = 0; i < OM_MIN(count, OM_MAX_INTS); i++)
        om_push(&list, value);
    return list;
}

om_ints om_ints_iota(int count)
{
    om_ints list = {0};
    for (int i = 0; i < OM_MIN(count, OM_MAX_INTS); i++)
        om_push(&list, i);
    return list;
}

om_ints om_ints_part(om_ints list, int begin, int end)
{
    om_ints part = {0};
    for (int i = OM_MAX(begin, 0); i < OM_MIN(end, list.count); i++)
        om_push(&part, list.at[i]);
    return part;
}

om_ints om_ints_join(om_ints first, om_ints second)
{
    for (int i = 0; i < second.count; i++)
        om_push(&first, second.at[i]);
    return first;
}

int64_t om_ints_product(om_ints list)
{
    if (om_ints_find(list, 0) >= 0)
        return 0;
    int64_t product = 1;
    for (int i = 0; i < list.count; i++)
        if (__builtin_mul_overflow(product, list.at[i], &product))
            return INT64_MAX;
    return product;
}

int om_ints_find(om_ints list, int64_t value)
{
    for (int i = 0; i < list.count; i++)
        if (list.at[i] == value)
            return i;
    return -1;
}

bool om_ints_equal(om_ints a, om_ints b)
{
    return a.count == b.count && memcmp(a.at, b.at, (size_t)a.count * sizeof *a.at) == 0;
}

bool om_broadcast_shapes(om_ints a, om_ints b, om_ints *out)
{
    const om_ints *shorter = a.count < b.count ? &a : &b;
    *out = a.count < b.count ? b : a;
    int64_t *tail = out->at + out->count - shorter->count;
    for (int i = 0; i < shorter->count; i++) {
        if (tail[i] == 1)
            tail[i] = shorter->at[i];
        else if (shorter->at[i] != 1 && shorter->at[i] != tail[i])
            return false;
    }
    return true;
}

om_type om_type_make(om_dtype dtype, om_ints shape)
{
    om_type type = {.dtype = dtype, .rank = shape.count};
    memcpy(type.dim, shape.at, (size_t)OM_MIN(shape.count, OM_MAX_RANK) * sizeof *shape.at);
    return type;
}

om_ints om_type_shape(const om_type *type)
{
    om_ints shape = {.count = OM_MAX(OM_MIN(type->rank, OM_MAX_RANK), 0)};
    memcpy(shape.at, type->dim, (size_t)shape.count * sizeof *shape.at);
    return shape;
}

om_status om_type_check(const om_type *type, om_error *error)
{
    if (type->dtype == OM_NO_DTYPE || (unsigned)type->dtype > OM_F64)
        return om_error_set(error, OM_INVALID, "a tensor has no valid element type");
    if (type->rank < 0 || type->rank > OM_MAX_RANK)
        return om_error_set(error, OM_UNSUPPORTED, "a tensor has rank %d, and the limit is %d", type->rank,
                            OM_MAX_RANK);
    /* The other dimensions of an empty tensor count too, so that no product of dimensions overflows. */
    int64_t count = 1;
    for (int i = 0; i < type->rank; i++) {
        if (type->dim[i] < 0)
            return om_error_set(error, OM_INVALID, "%s has a negative dimension", om_type_spell(type).text);
        if (__builtin_mul_overflow(count, OM_MAX(type->dim[i], 1), &count) || count > OM_MAX_ELEMENTS)
            return om_error_set(error, OM_UNSUPPORTED, "%s is too large: the limit is %" PRId64 " elements",
                                om_type_spell(type).text, OM_MAX_ELEMENTS);
    }
    return OM_OK;
}

int64_t om_type_count(const om_type *type)
{
    int64_t count = 1;
    for (int i = 0; i < type->rank; i++)
        count *= type->dim[i];
    return count;
}

size_t om_type_bytes(const om_type *type)
{
    return (size_t)om_type_count(type) * om_dtype_size(type->dtype);
}

bool om_same_shape(const om_type *a, const om_type *b)
{
    return a->rank == b->rank && memcmp(a->dim, b->dim, (size_t)a->rank * sizeof *a->dim) == 0;
}

bool om_type_equal(const om_type *a, const om_type *b)
{
    return a->dtype == b->dtype && om_same_shape(a, b);
}

static om_spelling spell(const char *prefix, om_ints list)
{
    om_spelling out;
    size_t length = (size_t)snprintf(out.text, sizeof out.text, "%s[", prefix);
    for (int i = 0; i < list.count; i++)
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%" PRId64, i ? "," : "", list.at[i]);
    memcpy(out.text + length, "]", sizeof "]");
    return out;
}

om_spelling om_type_spell(const om_type *type)
{
    return spell(om_dtype_name(type->dtype), om_type_shape(type));
}

om_spelling om_ints_spell(om_ints list)
{
    return spell("", list);
}

void *om_alloc_aligned(size_t size)
{
    void *data = NULL;
    if (posix_memalign(&data, size >= OM_HUGE_PAGE ? OM_HUGE_PAGE : 64, OM_MAX(size, 1)) != 0)
        return NULL;
    om_prefer_huge_pages(data, size);
    return data;
}

om_status om_tensor_alloc(const om_type *type, om_tensor *out, om_error *error)
{
    *out = (om_tensor){.type = *type};
    OM_TRY(om_type_check(&out->type, error));
    out->data = om_alloc_aligned(om_type_bytes(&out->type));
    return out->data ? OM_OK : om_no_memory(error);
}

om_ints om_list_axes(unsigned axes)
{
    om_ints list = {0};
    for (int axis = 0; axis < OM_MAX_RANK; axis++)
        if (om_has_axis(axes, axis))
            om_push(&list, axis);
    return list;
}
