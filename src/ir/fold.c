/* Computing known values, with the executor's kernels. */
#include "ir/internal.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"

enum { PIECE = 1 << 20 };

/* A chain of large constants keeps every so many of its links, or each would be computed from the chain's start. */
enum { CHECKPOINT_DEPTH = 12, CHECKPOINT_MIB = 256 };

static void run_kernel(om_graph *g, const om_op *op, const om_tensor *in, om_tensor out)
{
    om_error cause;
    om_call call = {.kind = op->kind,
                    .attr = op->attr,
                    .in = in,
                    .n_in = op->n_in,
                    .out = out,
                    .scratch = &g->state->scratch,
                    .error = &cause};
    /* A file must not depend on which processor of a family wrote it. A cast rounds alike on all. */
    call.isa = op->kind == OM_CAST ? OM_ISA_BEST : OM_ISA_BASE;
    om_kernel *kernel = om_op_defs[op->kind].kernel;
    om_status status = om_has_flag(op, OM_FLOAT32_KERNEL) ? om_run_widened(kernel, &call) : kernel(&call);
    if (status != OM_OK)
        om_fail(g, status, "%s", cause.message);
}

static void release_pages(om_value op)
{
    if (op->weight && op->weight->mapped && om_count(op) > OM_SMALL_CONSTANT)
        om_release_pages(op->weight->data, om_type_bytes(&op->type));
}

/* Computes `op` into `out`, from operands whose data is at hand. */
static void compute(om_graph *g, const om_op *op, void *out)
{
    if (op->weight) {
        memcpy(out, op->weight->data, om_type_bytes(&op->type));
        release_pages(op);
        return;
    }
    om_tensor few[OM_MAX_OPERANDS];
    om_tensor *in = op->n_in <= OM_MAX_OPERANDS ? few : calloc((size_t)op->n_in, sizeof *in);
    if (!in) {
        om_out_of_memory(g);
        return;
    }
    for (int i = 0; i < op->n_in; i++)
        in[i] = (om_tensor){op->in[i]->type, (void *)om_cell_of(op->in[i])->data};
    run_kernel(g, op, in, (om_tensor){op->type, out});
    for (int i = 0; i < op->n_in; i++)
        release_pages(op->in[i]);
    if (in != few)
        free(in);
}

static bool has_data(om_value op)
{
    return om_cell_of(op)->data != NULL;
}

static void drop_temporary(om_cell *cell)
{
    if (cell->temporary) {
        free((void *)cell->data);
        cell->data = NULL;
        cell->temporary = false;
    }
    cell->readers = 0;
}

/* Gives the graph memory from malloc to keep. On failure it is freed. */
static bool keep_data(om_graph *g, void *data)
{
    if (OM_APPEND(&g->arena, &g->state->forced, data))
        return true;
    free(data);
    om_out_of_memory(g);
    return false;
}

static void checkpoint_if_deep(om_graph *g, om_value op)
{
    om_cell *cell = om_cell_of(op);
    cell->depth = 0;
    for (int i = 0; i < op->n_in; i++)
        cell->depth = OM_MAX(cell->depth, om_cell_of(op->in[i])->temporary ? om_cell_of(op->in[i])->depth + 1 : 1);
    size_t bytes = g->state->checkpoint_bytes + om_type_bytes(&op->type);
    /* What has no readers is the result, which goes to the caller. */
    if (cell->depth < CHECKPOINT_DEPTH || !cell->readers || bytes > (size_t)CHECKPOINT_MIB << 20)
        return;
    g->state->checkpoint_bytes = bytes;
    cell->temporary = false;
    if (!keep_data(g, (void *)cell->data))
        cell->data = NULL;
}

static void compute_temporary(om_graph *g, om_value op)
{
    size_t operand_bytes = op->weight ? om_type_bytes(&op->type) : 0;
    for (int i = 0; i < op->n_in; i++)
        operand_bytes += om_type_bytes(&op->in[i]->type);
    if (!om_check_folded_size(g, &op->type, operand_bytes))
        return;
    void *data = om_alloc_aligned(om_type_bytes(&op->type));
    if (!data) {
        om_out_of_memory(g);
        return;
    }
    compute(g, op, data);
    om_cell_of(op)->data = data;
    om_cell_of(op)->temporary = true;
    checkpoint_if_deep(g, op);
    for (int i = 0; i < op->n_in; i++)
        if (--om_cell_of(op->in[i])->readers == 0)
            drop_temporary(om_cell_of(op->in[i]));
}

/* `value` has no data yet. Each intermediate lives until its last reader has run. */
static void *evaluate(om_graph *g, om_value value)
{
    om_reached walk = om_reach(g, &value, 1, has_data);
    for (int i = 0; i < walk.count; i++)
        for (int k = 0; k < walk.at[i]->n_in && !has_data(walk.at[i]); k++)
            om_cell_of(walk.at[i]->in[k])->readers++;

    const om_origin *caller = g->origin;
    for (int i = 0; i < walk.count && !om_failed(g); i++) {
        g->origin = walk.at[i]->origin ? walk.at[i]->origin : caller;
        if (!has_data(walk.at[i]))
            compute_temporary(g, walk.at[i]);
    }
    g->origin = caller;

    void *result = NULL;
    if (!om_failed(g)) {
        result = (void *)om_cell_of(value)->data;
        om_cell_of(value)->data = NULL;
        om_cell_of(value)->temporary = false;
    }
    for (int i = 0; i < walk.count; i++)
        drop_temporary(om_cell_of(walk.at[i]));
    free(walk.at);
    return result;
}

static bool expect_known(om_graph *g, om_value value)
{
    if (!value->known)
        om_fail(g, OM_UNSUPPORTED, "a value that must be known when the program is compiled is computed from data");
    return !om_failed(g);
}

void *om_evaluate(om_graph *g, om_value value)
{
    if (!expect_known(g, value))
        return NULL;
    if (!has_data(value))
        return evaluate(g, value);
    void *copy = om_alloc_aligned(om_type_bytes(&value->type));
    if (!copy) {
        om_out_of_memory(g);
        return NULL;
    }
    memcpy(copy, om_cell_of(value)->data, om_type_bytes(&value->type));
    release_pages(value);
    return copy;
}

const void *om_force(om_graph *g, om_value value)
{
    if (!expect_known(g, value))
        return NULL;
    if (!has_data(value)) {
        void *data = evaluate(g, value);
        om_cell_of(value)->data = data && keep_data(g, data) ? data : NULL;
    }
    return om_cell_of(value)->data;
}

om_value om_fold(om_graph *g, const om_op *op)
{
    for (int i = 0; i < op->n_in; i++)
        om_force(g, op->in[i]);
    om_tensor result = {op->type, om_alloc_aligned(om_type_bytes(&op->type))};
    if (!result.data)
        return om_out_of_memory(g);
    if (!om_failed(g))
        compute(g, op, result.data);
    om_value folded = om_const(g, &result);
    free(result.data);
    return folded;
}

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
        in[0] = (om_tensor){om_type_make(from, OM_INTS(count)), f->in};
        om_tensor out = {om_type_make(om_dtype_of(f->op), OM_INTS(count)), f->out};
        memcpy(f->in, (const char *)data + done, om_type_bytes(&in[0].type));
        run_kernel(f->g, f->op, in, out);
        if (om_failed(f->g) || !f->sink(f->context, f->out, om_type_bytes(&out.type)))
            return false;
        done += om_type_bytes(&in[0].type);
        f->position += count;
    }
    return true;
}

static bool stream(om_graph *g, om_value value, om_sink *sink, void *context, int depth)
{
    size_t size = om_type_bytes(&value->type);
    if (value->weight)
        return stream_bytes(value->weight->data, size, value->weight->mapped && size > PIECE / 64, sink, context);
    if (has_data(value))
        return stream_bytes(om_cell_of(value)->data, size, false, sink, context);
    if (value->kind == OM_RESHAPE)
        return stream(g, value->in[0], sink, context, depth);

    const float *rows = om_has_flag(value, OM_COMPRESSES) ? om_force(g, value->in[1]) : NULL;
    bool filters = (rows || (om_is_elementwise(value) && value->n_in == 1)) && depth < LONGEST_FILTER_CHAIN;
    size_t buffer_size = FILTER_ELEMENTS * sizeof(int64_t);
    char *data = filters ? om_alloc_aligned(2 * buffer_size) : evaluate(g, value);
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
    return expect_known(g, value) && stream(g, value, sink, context, 0);
}
