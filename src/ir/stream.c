/* Hands out the elements of a large known value in pieces, computing no more of it at a time than it must. */
#include "ir/internal.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memo.h"
#include "ir/table.h"
#include "kernels/walk.h"

enum { PIECE = 1 << 20 };

static bool stream_bytes(const char *data, size_t size, bool mapped, om_sink *sink, void *context)
{
    for (size_t done = 0; done < size; done += PIECE) {
        size_t piece = OM_MIN(size - done, PIECE);
        bool more = sink(context, data + done, piece);
        if (mapped)
            om_release_pages(data + done, piece);
        if (!more)
            return false;
    }
    return true;
}

/* Applies an elementwise op to a stream, so that a weight is narrowed or compressed without being held whole. */
typedef struct {
    om_graph *g;
    om_value op;
    om_sink *sink;
    void *context;
    char *in, *out;
    const float *rows; /* the second operand of an op that compresses */
    int64_t position;  /* in elements */
} filter;

enum { FILTER_ELEMENTS = 1 << 15, LONGEST_FILTER_CHAIN = 4 };

/* Takes whole runs, or a part of one, from the `count` elements at hand. Gives how many it took, and their rows. */
static int64_t take_runs(const filter *f, int64_t count, om_tensor *rows)
{
    om_value all = f->op->in[1];
    int64_t length = om_count(f->op) / om_dim(all, 0), rest = length - f->position % length;
    int64_t runs = rest == length ? count / length : 0;
    *rows = (om_tensor){om_type_make(OM_F32, OM_INTS(OM_MAX(runs, 1), om_dim(all, 1))),
                        (void *)(f->rows + f->position / length * om_dim(all, 1))};
    return runs ? runs * length : OM_MIN(count, rest);
}

static bool apply_filter(void *context, const void *data, size_t size)
{
    filter *f = context;
    om_dtype from = om_dtype_of(f->op->in[0]);
    for (size_t done = 0; done < size;) {
        om_tensor in[2];
        int64_t count = (int64_t)OM_MIN((size - done) / om_dtype_size(from), FILTER_ELEMENTS);
        count = f->rows ? take_runs(f, count, &in[1]) : count;
        in[0] = (om_tensor){om_type_make(from, OM_INTS(count)), (char *)data + done};
        om_tensor out = {om_type_make(om_dtype_of(f->op), OM_INTS(count)), f->out};
        if ((uintptr_t)data % om_dtype_size(from) != 0)
            in[0].data = memcpy(f->in, in[0].data, om_type_bytes(&in[0].type));
        om_run_folding(f->g, f->op, in, out);
        if (om_failed(f->g) || !f->sink(f->context, f->out, om_type_bytes(&out.type)))
            return false;
        done += om_type_bytes(&in[0].type);
        f->position += count;
    }
    return true;
}

/* A weight that is transposed, scaled or summed is made a slab at a time, which stays in the cache until it has been
 * used. A slab is a range along one axis. */
typedef struct slab {
    int axis;
    int64_t first, count;
} slab;

enum { SLAB_BYTES = 1 << 18, FEWEST_ROWS = 32, DEEPEST_CUT = 7 };

static const char *data_at_hand(om_value value)
{
    return value->weight ? value->weight->data : om_cell_of(value)->data;
}

static int first_long_axis(om_value value)
{
    int axis = 0;
    while (axis < om_rank(value) - 1 && om_dim(value, axis) == 1)
        axis++;
    return axis;
}

static bool reduces(om_value op)
{
    return om_access_of(op) == OM_ACCESS_REDUCTION;
}

/* The largest of the value and what it is computed from, which is more than the value if there is a reduction. */
static size_t working_size(om_value value, int depth)
{
    size_t size = om_type_bytes(&value->type);
    for (int k = 0; k < value->n_in && k < OM_MAX_OPERANDS && depth < DEEPEST_CUT && !data_at_hand(value); k++) {
        const size_t operand = working_size(value->in[k], depth + 1);
        size = OM_MAX(size, operand);
    }
    return size;
}

/* The axis of operand `k` that goes with `axis` of the op; negative if the operand is the same all along that. */
static int operand_axis(om_value op, int k, int axis)
{
    if (op->kind == OM_TRANSPOSE)
        return (int)op->attr->perm.at[axis];
    if (reduces(op))
        return axis;
    const int own = op->kind == OM_RESHAPE ? first_long_axis(op->in[0]) : axis - (om_rank(op) - om_rank(op->in[k]));
    return own >= 0 && om_dim(op->in[k], own) == om_dim(op, axis) ? own : -1;
}

static bool can_cut(om_value value, int axis, int depth)
{
    if (data_at_hand(value))
        return true;
    bool can = depth < DEEPEST_CUT &&
               (value->kind == OM_TRANSPOSE || om_is_elementwise(value) ||
                (reduces(value) && axis < value->attr->axes.at[0]) ||
                (value->kind == OM_RESHAPE && axis == first_long_axis(value) && operand_axis(value, 0, axis) >= 0));
    for (int k = 0; can && k < value->n_in; k++) {
        const int own = operand_axis(value, k, axis);
        can = own < 0 ? om_type_bytes(&value->in[k]->type) <= SLAB_BYTES : can_cut(value->in[k], own, depth + 1);
    }
    return can;
}

static om_type slab_type(om_value value, slab part)
{
    om_type type = value->type;
    type.dim[part.axis] = part.count;
    return type;
}

/* Reads a slab of `source`, or of its transposition by `perm`, where that lies. */
static void copy_slab(om_value source, const om_ints *perm, slab part, om_tensor out)
{
    const size_t width = om_dtype_size(out.type.dtype);
    const char *from = data_at_hand(source);
    om_walk walk = {0};
    for (int i = 0; i < out.type.rank; i++) {
        const int64_t stride = om_span(&source->type, 1 + (perm ? (int)perm->at[i] : i), om_rank(source));
        from += i == part.axis ? (size_t)(part.first * stride) * width : 0;
        om_walk_add(&walk, out.type.dim[i], stride, om_span(&out.type, i + 1, out.type.rank));
    }
    om_copy_walk(out.data, from, &walk, width, NULL);
    const size_t size = om_type_bytes(&out.type), unfinished = ((uintptr_t)from + size) % OM_HUGE_PAGE;
    if (!perm && part.axis == first_long_axis(source) && source->weight && source->weight->mapped && size > unfinished)
        om_release_pages(from, size - unfinished);
}

static void *make_slab(om_graph *g, om_value value, slab part);

static void compute_slab(om_graph *g, om_value value, slab part, om_tensor out)
{
    om_tensor in[OM_MAX_OPERANDS] = {0};
    void *made[OM_MAX_OPERANDS] = {0};
    for (int k = 0; k < value->n_in; k++) {
        if (k > 0 && value->in[k] == value->in[0]) {
            in[k] = in[0];
            continue;
        }
        const slab own = {operand_axis(value, k, part.axis), part.first, part.count};
        made[k] = own.axis < 0 ? NULL : make_slab(g, value->in[k], own);
        in[k] = own.axis < 0 ? (om_tensor){value->in[k]->type, (void *)om_force(g, value->in[k])}
                             : (om_tensor){slab_type(value->in[k], own), made[k]};
    }
    if (!om_failed(g))
        om_run_folding(g, value, in, out);
    for (int k = 0; k < value->n_in; k++)
        free(made[k]);
}

/* A reduction is small beside what it reads, and is asked for by each pass that scans it, so it is remembered. */
static void recall_slab(om_graph *g, om_value value, slab part, om_tensor out)
{
    const om_digest key = om_digest_add_ints(value->digest, OM_INTS(part.axis, part.first, part.count));
    const void *known = om_memo_get(g->memo, key);
    if (known) {
        memcpy(out.data, known, om_type_bytes(&out.type));
        return;
    }
    compute_slab(g, value, part, out);
    if (!om_failed(g))
        om_memo_put(g->memo, key, out.data, om_type_bytes(&out.type));
}

/* From malloc; NULL on failure, which is recorded. */
static void *make_slab(om_graph *g, om_value value, slab part)
{
    om_tensor out = {slab_type(value, part)};
    out.data = om_failed(g) ? NULL : malloc(om_type_bytes(&out.type));
    if (!out.data) {
        om_out_of_memory(g);
    } else if (data_at_hand(value)) {
        copy_slab(value, NULL, part, out);
    } else if (value->kind == OM_TRANSPOSE && data_at_hand(value->in[0])) {
        copy_slab(value->in[0], &value->attr->perm, part, out);
    } else if (reduces(value)) {
        recall_slab(g, value, part, out);
    } else {
        compute_slab(g, value, part, out);
    }
    return out.data;
}

static void release_sources(om_value value, int depth)
{
    om_release_constant(value);
    for (int k = 0; k < value->n_in && depth < DEEPEST_CUT; k++)
        release_sources(value->in[k], depth + 1);
}

static bool transposes(om_value value, int depth)
{
    bool found = value->kind == OM_TRANSPOSE;
    for (int k = 0; k < value->n_in && depth < DEEPEST_CUT && !found; k++)
        found = transposes(value->in[k], depth + 1);
    return found;
}

static bool stream_slabs(om_graph *g, om_value value, om_sink *sink, void *context)
{
    const int axis = first_long_axis(value);
    const int64_t rows = om_dim(value, axis), row_size = (int64_t)om_type_bytes(&value->type) / rows;
    const int64_t working_row = (int64_t)working_size(value, 0) / rows;
    /* A transposition reads whole tiles. Other slabs are small enough for malloc to reuse their memory. */
    const int64_t step = transposes(value, 0) ? OM_MAX(SLAB_BYTES / working_row / FEWEST_ROWS, 1) * FEWEST_ROWS
                                              : OM_MAX(SLAB_BYTES / 4 / working_row, 1);
    bool more = true;
    for (slab part = {axis}; more && part.first < rows; part.first += step) {
        part.count = OM_MIN(step, rows - part.first);
        void *data = make_slab(g, value, part);
        more = !om_failed(g) && stream_bytes(data, (size_t)(part.count * row_size), false, sink, context);
        free(data);
    }
    release_sources(value, 0);
    return more;
}

static bool stream(om_graph *g, om_value value, om_sink *sink, void *context, int depth)
{
    size_t size = om_type_bytes(&value->type);
    if (value->weight)
        return stream_bytes(value->weight->data, size, value->weight->mapped && size > PIECE / 64, sink, context);
    if (om_cell_of(value)->data)
        return stream_bytes(om_cell_of(value)->data, size, false, sink, context);
    if (value->kind == OM_RESHAPE)
        return stream(g, value->in[0], sink, context, depth);

    const float *rows = om_has_flag(value, OM_COMPRESSES) ? om_force(g, value->in[1]) : NULL;
    bool filters = (rows || (om_is_elementwise(value) && value->n_in == 1)) && depth < LONGEST_FILTER_CHAIN;
    if (!filters && om_count(value) > 1 && can_cut(value, first_long_axis(value), 0) && working_size(value, 0) > PIECE)
        return stream_slabs(g, value, sink, context);
    size_t buffer_size = FILTER_ELEMENTS * sizeof(int64_t);
    char *data = filters ? om_alloc_aligned(2 * buffer_size) : om_evaluate(g, value);
    if (!data) {
        om_out_of_memory(g);
        return false;
    }
    filter f = {g, value, sink, context, data, filters ? data + buffer_size : NULL, rows};
    bool done =
        filters ? stream(g, value->in[0], apply_filter, &f, depth + 1) : stream_bytes(data, size, false, sink, context);
    free(data);
    return done;
}

bool om_stream(om_graph *g, om_value value, om_sink *sink, void *context)
{
    return om_expect_known(g, value) && stream(g, value, sink, context, 0);
}
