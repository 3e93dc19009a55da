/* The ranges of constants, and the walk that applies the rules of range_rules.c. */
#include "ir/internal.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "base/memo.h"
#include "kernels/rows.h"

enum { BLOCK = 1024, MOST_FACTORS = 4 };

typedef struct {
    om_dtype dtype;
    om_range range;
    double largest_finite;
} scan;

/* The quick way through a block of ordinary weights. False, with nothing changed, if it holds an infinity or NaN. */
static bool scan_floats(scan *s, const char *data)
{
    const om_float_rows *rows = OM_FOR_ISA(om_float_rows, OM_ISA_BEST);
    float aligned[BLOCK];
    const void *floats = (uintptr_t)data % sizeof(float) == 0 ? data : memcpy(aligned, data, sizeof aligned);
    for (size_t ahead = sizeof aligned; ahead < 2 * sizeof aligned; ahead += 64) /* the next block, on another page */
        __builtin_prefetch((const void *)((uintptr_t)data + ahead));
    om_range block = {rows->fold(OM_MINIMUM, floats, BLOCK), rows->fold(OM_MAXIMUM, floats, BLOCK), false};
    if (!isfinite(block.low) || !isfinite(block.high))
        return false;
    s->range = (om_range){fmin(s->range.low, block.low), fmax(s->range.high, block.high), false};
    s->largest_finite = fmax(s->largest_finite, om_magnitude(block));
    return true;
}

static bool scan_piece(void *context, const void *data, size_t size)
{
    scan *s = context;
    size_t width = om_dtype_size(s->dtype);
    for (size_t done = 0; done < size / width; done += BLOCK) {
        if (s->dtype == OM_F32 && !s->range.integral && done + BLOCK <= size / width &&
            scan_floats(s, (const char *)data + done * width))
            continue;
        alignas(double) char aligned[BLOCK * sizeof(double)];
        double values[BLOCK];
        size_t count = OM_MIN(size / width - done, BLOCK);
        memcpy(aligned, (const char *)data + done * width, count * width);
        om_convert_elements(OM_F64, values, s->dtype, aligned, count);
        scan local = *s;
        for (size_t i = 0; i < count; i++) {
            double magnitude = fabs(values[i]);
            local.range.low = values[i] < local.range.low ? values[i] : local.range.low;
            local.range.high = values[i] > local.range.high ? values[i] : local.range.high;
            if (magnitude > local.largest_finite && magnitude < INFINITY)
                local.largest_finite = magnitude;
        }
        for (size_t i = 0; i < count && local.range.integral && om_is_float(s->dtype); i++)
            local.range.integral = values[i] == floor(values[i]);
        *s = local;
    }
    return true;
}

static scan begin_scan(om_dtype dtype)
{
    return (scan){dtype, {INFINITY, -INFINITY, true}, 0};
}

/* Where there was no element, or only NaN, any range is true. */
static om_range end_scan(const scan *s)
{
    return s->range.low <= s->range.high ? s->range : (om_range){0, 0, s->range.integral};
}

om_range om_tensor_range(const om_tensor *tensor)
{
    scan s = begin_scan(tensor->type.dtype);
    scan_piece(&s, tensor->data, om_type_bytes(&tensor->type));
    return end_scan(&s);
}

static om_cell *scan_constant(om_graph *g, om_value value, int depth);

/* Rounding keeps the order of numbers, so the ends of a weight that is scaled are its ends, scaled. That spares making
 * it. False where only its elements can tell: if they may be whole, or not all finite. */
static bool scale_scan(om_graph *g, om_value value, int depth, scan *out)
{
    double factor;
    if (value->kind != OM_MUL || om_dtype_of(value) != OM_F32 || om_count(value) <= BLOCK || depth == MOST_FACTORS ||
        !om_is_splat(g, value->in[1], &factor))
        return false;
    const om_range ends = scan_constant(g, value->in[0], depth + 1)->range;
    const float a = (float)ends.low * (float)factor, b = (float)ends.high * (float)factor;
    if (!isfinite(a) || !isfinite(b) || (a == floorf(a) && b == floorf(b)))
        return false;
    out->range = (om_range){fminf(a, b), fmaxf(a, b), false};
    out->largest_finite = om_magnitude(out->range);
    return true;
}

static om_cell *scan_constant(om_graph *g, om_value value, int depth)
{
    while (value->kind == OM_TILE || value->kind == OM_RESHAPE || value->kind == OM_TRANSPOSE)
        value = value->in[0];
    om_cell *cell = om_cell_of(value);
    if (cell->scanned)
        return cell;
    scan s = begin_scan(om_dtype_of(value));
    om_memo *memo = om_count(value) > BLOCK ? g->memo : NULL;
    const scan *known = om_memo_get(memo, value->digest);
    if (known)
        s = *known;
    else if (scale_scan(g, value, depth, &s) || om_stream(g, value, scan_piece, &s))
        om_memo_put(memo, value->digest, &s, sizeof s);
    cell->range = end_scan(&s);
    cell->largest_finite = s.largest_finite;
    cell->has_range = cell->scanned = true;
    return cell;
}

double om_largest_finite(om_graph *g, om_value value)
{
    return scan_constant(g, value, 0)->largest_finite;
}

om_range om_dtype_range(om_dtype dtype)
{
    if (om_is_float(dtype))
        return (om_range){-INFINITY, INFINITY, false};
    return (om_range){om_dtype_lowest(dtype), om_dtype_highest(dtype), true};
}

om_range om_settle_range(om_value op, om_range range)
{
    om_range whole = om_dtype_range(om_dtype_of(op));
    if (om_is_float(om_dtype_of(op)))
        return range.low <= range.high ? range : (om_range){whole.low, whole.high, range.integral};
    if (range.low >= whole.low && range.high <= whole.high)
        return (om_range){trunc(range.low), trunc(range.high), true};
    return whole;
}

/* A rule that asks for a range that is not there yet runs again once it is. So the walk keeps its own stack, and
 * follows only the operands that the rules ask for. */
typedef struct {
    om_ranges ranges;
    om_graph *g;
    om_value missing;
} walk;

static om_range look_up(om_ranges *ranges, om_value value)
{
    walk *w = (walk *)ranges;
    if (om_cell_of(value)->has_range)
        return om_cell_of(value)->range;
    if (w->missing)
        return om_dtype_range(om_dtype_of(value));
    if (value->known && (!om_has_flag(value, OM_DECOMPRESSES) || om_is_leaf(value)))
        return scan_constant(w->g, value, 0)->range;
    if (value->kind == OM_INPUT && value->attr->index < w->g->inputs.count) /* it may be carried in a wider dtype */
        return om_settle_range(value, om_dtype_range(w->g->inputs.at[value->attr->index].type.dtype));
    w->missing = value;
    return om_dtype_range(om_dtype_of(value));
}

om_range om_range_of(om_graph *g, om_value value)
{
    walk w = {{look_up}, g, NULL};
    om_range range = look_up(&w.ranges, value);
    if (!w.missing)
        return range;
    om_arena arena = {0};
    OM_LIST(om_value) stack = {0};
    while ((w.missing || stack.count) && !om_failed(g)) {
        if (w.missing && !OM_APPEND(&arena, &stack, w.missing)) {
            om_out_of_memory(g);
            break;
        }
        om_value op = stack.at[stack.count - 1];
        w.missing = NULL;
        range = om_settle_range(op, om_op_defs[op->kind].range(&w.ranges, op));
        if (!w.missing) {
            om_cell_of(op)->range = range;
            om_cell_of(op)->has_range = true;
            stack.count--;
        }
    }
    om_arena_free(&arena);
    return om_failed(g) ? om_dtype_range(om_dtype_of(value)) : range;
}

static om_range analyse(om_ranges *ranges, om_value value)
{
    return om_range_of(((walk *)ranges)->g, value);
}

om_range om_unwrapped_range_of(om_graph *g, om_value op)
{
    walk w = {{analyse}, g, NULL};
    return om_op_defs[op->kind].range(&w.ranges, op);
}
