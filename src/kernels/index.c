/* Gathers and scatters. Every index is checked before any is used. */
#include <inttypes.h>
#include <string.h>

#include "kernels/kernels.h"
#include "kernels/rows.h"
#include "kernels/walk.h"

static inline int64_t index_at(const om_tensor *indices, int64_t i)
{
    return indices->type.dtype == OM_I32 ? ((const int32_t *)indices->data)[i] : ((const int64_t *)indices->data)[i];
}

static inline int64_t position_at(const om_tensor *indices, int64_t i, int64_t size)
{
    int64_t index = index_at(indices, i);
    return index < 0 ? index + size : index;
}

om_status om_check_indices(const om_call *call, int first_axis, int axes)
{
    const om_tensor *indices = &call->in[1];
    int64_t count = om_type_count(&indices->type);
    for (int a = 0; a < axes; a++) {
        int64_t size = call->in[0].type.dim[first_axis + a];
        for (int64_t i = a; i < count; i += axes) {
            int64_t index = index_at(indices, i);
            if (index < -size || index >= size)
                return om_error_set(call->error, OM_INVALID,
                                    "index %" PRId64 " is out of range for an axis of size %" PRId64
                                    "; check the inputs that it comes from",
                                    index, size);
        }
    }
    return OM_OK;
}

/* Copies `count` elements from position `from` of the data to position `to` of the result. */
static inline void take(const om_call *call, int64_t to, int64_t from, int64_t count, size_t width)
{
    char *out = (char *)call->out.data + (size_t)to * width;
    const char *in = (const char *)call->in[0].data + (size_t)from * width;
    if ((size_t)count * width == sizeof(float))
        memcpy(out, in, sizeof(float));
    else
        memcpy(out, in, (size_t)count * width);
}

/* An item is one index, for one position of the outer axes. */
static void gather_runs(void *context, int64_t begin, int64_t end, int thread)
{
    (void)thread;
    const om_call *call = context;
    om_split x = om_split_at(&call->in[0].type, call->attr->axis);
    size_t width = om_dtype_size(call->out.type.dtype);
    int64_t count = om_type_count(&call->in[1].type), outer = begin / count, k = begin % count;
    for (int64_t i = begin; i < end; i++) {
        take(call, i * x.inner, (outer * x.size + position_at(&call->in[1], k, x.size)) * x.inner, x.inner, width);
        if (++k == count) {
            k = 0;
            outer++;
        }
    }
}

/* The same, where each index takes one element of four bytes. */
static void gather_words(void *context, int64_t begin, int64_t end, int thread)
{
    (void)thread;
    const om_call *call = context;
    const om_tensor indices = call->in[1];
    const int64_t size = call->in[0].type.dim[call->attr->axis], count = om_type_count(&indices.type);
    char *out = call->out.data;
    for (int64_t outer = begin / count, i = begin; i < end; outer++) {
        const char *row = (const char *)call->in[0].data + 4 * outer * size;
        for (int64_t first = outer * count, last = OM_MIN(first + count, end); i < last; i++)
            memcpy(out + 4 * i, row + 4 * position_at(&indices, i - first, size), 4);
    }
}

om_status om_run_gather(const om_call *call)
{
    OM_TRY(om_check_indices(call, call->attr->axis, 1));
    om_call shared = *call;
    int64_t run = om_split_at(&call->in[0].type, call->attr->axis).inner;
    om_task *task = run == 1 && om_dtype_size(call->out.type.dtype) == 4 ? gather_words : gather_runs;
    om_parallel_for(call->pool, om_type_count(&call->out.type) / run, om_grain(run + 4), task, &shared);
    return OM_OK;
}

/* For each index, `from` is the place in the data that it addresses when it is 0. */
static om_walk walk_along_axis(const om_call *call)
{
    om_split x = om_split_at(&call->in[0].type, call->attr->axis);
    om_walk walk = {0};
    om_walk_add(&walk, x.outer, x.size * x.inner, 0);
    om_walk_add(&walk, call->in[1].type.dim[call->attr->axis], 0, 0);
    om_walk_add(&walk, x.inner, 1, 0);
    return walk;
}

static void gather_elements(void *context, int64_t begin, int64_t end, int thread)
{
    (void)thread;
    const om_call *call = context;
    om_split x = om_split_at(&call->in[0].type, call->attr->axis);
    size_t width = om_dtype_size(call->out.type.dtype);
    om_walk walk = walk_along_axis(call);
    om_cursor at;
    om_walk_seek(&walk, begin, &at);
    const om_tensor data = call->in[0], indices = call->in[1];
    const om_call own = {.in = &data, .out = call->out}; /* which the stores cannot alias */
    const om_loop inner = walk.depth > 0 ? walk.loop[walk.depth - 1] : (om_loop){1};
    for (int64_t i = begin; i < end; om_walk_seek(&walk, i, &at)) {
        const int64_t stop = OM_MIN(i - i % inner.size + inner.size, end);
        for (int64_t from = at.from; i < stop; i++, from += inner.from)
            take(&own, i, from + position_at(&indices, i, x.size) * x.inner, 1, width);
    }
}

om_status om_run_gather_along_axis(const om_call *call)
{
    OM_TRY(om_check_indices(call, call->attr->axis, 1));
    om_call shared = *call;
    om_parallel_for(call->pool, om_type_count(&call->out.type), om_grain(4), gather_elements, &shared);
    return OM_OK;
}

om_status om_run_gather_nd(const om_call *call)
{
    const om_type *x = &call->in[0].type, *indices = &call->in[1].type;
    int axes = (int)indices->dim[indices->rank - 1];
    OM_TRY(om_check_indices(call, 0, axes));
    size_t width = om_dtype_size(x->dtype);
    int64_t run = om_span(x, axes, x->rank), count = om_type_count(&call->out.type) / run;
    for (int64_t i = 0; i < count; i++) {
        int64_t position = 0;
        for (int a = 0; a < axes; a++)
            position = position * x->dim[a] + position_at(&call->in[1], i * axes + a, x->dim[a]);
        take(call, i * run, position * run, run, width);
    }
    return OM_OK;
}

/* Applies `count` updates from position `from` to position `to` of the result. */
static void put(const om_call *call, int64_t to, int64_t from, int64_t count, size_t width)
{
    static const om_kind combiners[] = {[OM_SCATTER_ADD] = OM_ADD,
                                        [OM_SCATTER_MUL] = OM_MUL,
                                        [OM_SCATTER_MAX] = OM_MAXIMUM,
                                        [OM_SCATTER_MIN] = OM_MINIMUM};
    char *out = (char *)call->out.data + (size_t)to * width;
    const char *updates = (const char *)call->in[2].data + (size_t)from * width;
    if (call->attr->mode == OM_SCATTER_UPDATE)
        memcpy(out, updates, (size_t)count * width);
    else
        om_row_combine(combiners[call->attr->mode], call->out.type.dtype, out, updates, count);
}

/* A scatter's result may be its data, which is then updated in place. */
static om_status begin_scatter(const om_call *call)
{
    OM_TRY(om_check_indices(call, call->attr->axis, 1));
    if (call->out.data != call->in[0].data)
        memcpy(call->out.data, call->in[0].data, om_type_bytes(&call->out.type));
    return OM_OK;
}

om_status om_run_scatter(const om_call *call)
{
    OM_TRY(begin_scatter(call));
    om_split x = om_split_at(&call->out.type, call->attr->axis);
    size_t width = om_dtype_size(call->out.type.dtype);
    int64_t count = om_type_count(&call->in[1].type);
    for (int64_t outer = 0; outer < x.outer; outer++)
        for (int64_t k = 0; k < count; k++)
            put(call, (outer * x.size + position_at(&call->in[1], k, x.size)) * x.inner, (outer * count + k) * x.inner,
                x.inner, width);
    return OM_OK;
}

om_status om_run_scatter_along_axis(const om_call *call)
{
    OM_TRY(begin_scatter(call));
    om_split x = om_split_at(&call->out.type, call->attr->axis);
    size_t width = om_dtype_size(call->out.type.dtype);
    int64_t count = om_type_count(&call->in[1].type);
    om_walk walk = walk_along_axis(call);
    om_cursor at = {0};
    for (int64_t i = 0; i < count; i++, om_walk_next(&walk, &at))
        put(call, at.from + position_at(&call->in[1], i, x.size) * x.inner, i, 1, width);
    return OM_OK;
}
