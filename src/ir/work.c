#include "ir/work.h"

#include "ir/table.h"

enum { PER_OP = 20000, PER_ELEMENT = 8, PER_WEIGHT = 4 };

/* The multiply-adds for each element of the result. */
static om_size depth_of(om_value op)
{
    if (op->kind == OM_MATMUL)
        return om_size_of(op->in[0], op->attr->transpose_x ? -2 : -1);
    if (op->kind == OM_ATTENTION)
        return om_size_mul(2, om_size_of(op->in[1], -2));
    if (op->kind != OM_RECURRENT && !(om_op_defs[op->kind].half & OM_HALF_HEAVY))
        return om_fixed(0);
    return om_size_div(om_total(op->in[1]), om_size_of(op, om_access_of(op) == OM_ACCESS_WINDOW ? 1 : -1));
}

om_op_work om_work_of(om_value op)
{
    if (op->known || op->kind == OM_RESHAPE)
        return (om_op_work){0};
    om_size depth = depth_of(op);
    bool reads_weight = !om_same(depth, 0) && op->in[1]->known;
    return (om_op_work){PER_OP + (reads_weight ? PER_WEIGHT * (double)om_count(op->in[1]) : 0), om_total(op),
                        om_size_add(depth, PER_ELEMENT)};
}

double om_most_work(om_value op)
{
    om_op_work work = om_work_of(op);
    return work.fixed + (double)om_size_high(work.elements) * (double)om_size_high(work.each);
}
