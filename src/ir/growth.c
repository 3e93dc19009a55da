/* Limits on how much folding may make out of a small file. */
#include "ir/internal.h"

#include <stdlib.h>

#include "base/budget.h"

/* Folding makes no more than this, in one constant or in all, out of constants that are much smaller. */
enum { MAX_FOLDED_MIB = OM_BUDGET(1024), ORDINARY_GROWTH = 16 };

static bool is_too_much(double bytes, double source_bytes)
{
    return bytes > (double)((size_t)MAX_FOLDED_MIB << 20) && bytes > ORDINARY_GROWTH * source_bytes;
}

bool om_check_folded_size(om_graph *g, const om_type *type, size_t operand_bytes)
{
    if (is_too_much((double)om_type_bytes(type), (double)operand_bytes))
        om_fail(g, OM_UNSUPPORTED, "the constant %s is too large to compute: the limit is %d MiB",
                om_type_spell(type).text, MAX_FOLDED_MIB);
    return !om_failed(g);
}

double om_count_sources(const om_op *op)
{
    double sources = 0;
    for (int i = 0; i < op->n_in; i++)
        sources += om_cell_of(op->in[i])->sources;
    return op->n_in && sources < (double)om_count(op) ? sources : (double)om_count(op);
}

bool om_is_blown_up(const om_op *op)
{
    enum { LARGE = 1 << 25, GROWTH = 64 };
    /* A tile is never stored anyway, and no program computes in float64. */
    if (om_count(op) < LARGE || op->kind == OM_TILE || om_dtype_of(op) == OM_F64)
        return false;
    return (double)om_count(op) > GROWTH * om_count_sources(op);
}

static bool never(om_value op)
{
    (void)op;
    return false;
}

static double stored_bytes(om_graph *g, const om_schedule *schedule)
{
    double bytes = 0;
    om_reached all = om_reach(g, schedule->at, schedule->count, never);
    for (int i = 0; i < all.count; i++)
        bytes += all.at[i]->weight ? (double)om_type_bytes(&all.at[i]->type) : 0;
    free(all.at);
    return bytes;
}

void om_check_constants(om_graph *g)
{
    om_schedule schedule = om_schedule_create(g);
    om_value largest = NULL;
    double bytes = 0;
    for (int i = 0; i < schedule.count; i++) {
        om_value op = schedule.at[i];
        if (!om_is_leaf(op) || op->weight)
            continue;
        bytes += (double)om_type_bytes(&op->type);
        largest = largest && om_count(largest) >= om_count(op) ? largest : op;
    }
    if (largest && is_too_much(bytes, 0) && is_too_much(bytes, stored_bytes(g, &schedule))) {
        g->origin = largest->origin;
        om_fail(g, OM_UNSUPPORTED,
                "its constant %s and the others that the model computes come to %.0f MiB, and the limit is %d MiB; "
                "use smaller shapes, or make the constants inputs of the model",
                om_type_spell(&largest->type).text, bytes / 0x1p20, MAX_FOLDED_MIB);
        g->origin = NULL;
    }
    om_schedule_free(&schedule);
}
