/* Computing known values, with the executor's kernels. */
#include "ir/internal.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"

/* A chain of large constants keeps every so many of its links, or each would be computed from the chain's start. */
enum { CHECKPOINT_DEPTH = 12, CHECKPOINT_MIB = 256 };

void om_run_folding(om_graph *g, const om_op *op, const om_tensor *in, om_tensor out)
{
    om_error cause;
    om_call call = {.kind = op->kind,
                    .attr = op->attr,
                    .in = in,
                    .n_in = op->n_in,
                    .out = out,
                    .scratch = &g->state->scratch,
                    .error = &cause};
    /* A file must not depend on which processor of a family wrote it. These round alike on all. */
    call.isa = op->kind == OM_CAST || op->kind == OM_MUL ? OM_ISA_BEST : OM_ISA_BASE;
    om_kernel *kernel = om_op_defs[op->kind].kernel;
    om_status status = om_has_flag(op, OM_FLOAT32_KERNEL) ? om_run_widened(kernel, &call) : kernel(&call);
    if (status != OM_OK)
        om_fail(g, status, "%s", cause.message);
}

void om_release_constant(om_value op)
{
    if (op->weight && op->weight->mapped && om_count(op) > OM_SMALL_CONSTANT)
        om_release_pages(op->weight->data, om_type_bytes(&op->type));
}

/* Computes `op` into `out`, from operands whose data is at hand. */
static void compute(om_graph *g, const om_op *op, void *out)
{
    if (op->weight) {
        memcpy(out, op->weight->data, om_type_bytes(&op->type));
        om_release_constant(op);
        return;
    }
    om_tensor few[OM_MAX_OPERANDS] = {0};
    om_tensor *in = op->n_in <= OM_MAX_OPERANDS ? few : calloc((size_t)op->n_in, sizeof *in);
    if (!in) {
        om_out_of_memory(g);
        return;
    }
    for (int i = 0; i < op->n_in; i++)
        in[i] = (om_tensor){op->in[i]->type, (void *)om_cell_of(op->in[i])->data};
    om_run_folding(g, op, in, (om_tensor){op->type, out});
    for (int i = 0; i < op->n_in; i++)
        om_release_constant(op->in[i]);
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

bool om_expect_known(om_graph *g, om_value value)
{
    if (!value->known)
        om_fail(g, OM_UNSUPPORTED, "a value that must be known when the program is compiled is computed from data");
    return !om_failed(g);
}

void *om_evaluate(om_graph *g, om_value value)
{
    if (!om_expect_known(g, value))
        return NULL;
    if (!has_data(value))
        return evaluate(g, value);
    void *copy = om_alloc_aligned(om_type_bytes(&value->type));
    if (!copy) {
        om_out_of_memory(g);
        return NULL;
    }
    memcpy(copy, om_cell_of(value)->data, om_type_bytes(&value->type));
    om_release_constant(value);
    return copy;
}

const void *om_force(om_graph *g, om_value value)
{
    if (!om_expect_known(g, value))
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
