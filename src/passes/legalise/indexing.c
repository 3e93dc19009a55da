/* Gathers and scatters. From ios17 Core ML reads a negative index as 0, its gather_nd can return the first slice for
 * every index that is not constant, and an index beyond 2^24 loses its low bits. */
#include "passes/legalise/legalise.h"

#include "ir/range.h"

/* select(i < 0, i + n, i) is negative only if i was out of range. */
static bool is_wrapped(om_graph *g, om_value indices, om_size size)
{
    if (!om_is(indices, OM_SELECT) || !om_is(indices->in[0], OM_LESS) || !om_is(indices->in[1], OM_ADD))
        return false;
    om_value test = indices->in[0];
    om_value sum = indices->in[1];
    return test->in[0] == indices->in[2] && sum->in[0] == indices->in[2] && om_is_all(g, test->in[1], 0) &&
           (om_varies(size) ? sum->in[1] == om_size_value(g, om_dtype_of(sum), size)
                            : om_is_all(g, sum->in[1], (double)om_pin(size)));
}

/* A table of bytes is stored as a compressed weight; as integers it would take four times the room. */
static bool is_byte_table(om_value x)
{
    enum { LARGE_TABLE = 4096 };
    return x->known && om_dtype_in(om_dtype_of(x), OM_ONLY(OM_I8) | OM_ONLY(OM_U8)) && om_count(x) >= LARGE_TABLE &&
           om_rank(x) <= OM_COREML_MAX_RANK && om_is_leaf(x);
}

static om_value legal_axis_indices(om_graph *g, om_value op, bool may_be_negative)
{
    om_size size = om_size_of(op->in[0], op->attr->axis);
    if (!op->in[1]->known && !om_assume_limit(size, om_fixed(OM_MAX_EXACT_INTEGER), OM_COUNTS_EXACTLY))
        return om_fail(g, OM_UNSUPPORTED, "it indexes %s places, and " OM_COUNTS_EXACTLY, om_size_spell(size).text);
    om_value indices = op->in[1];
    if (may_be_negative && om_range_of(g, indices).low < 0 && !is_wrapped(g, indices, size))
        indices = om_wrap_indices(g, indices, om_size_value(g, om_dtype_of(indices), size));
    if (op->kind != OM_GATHER || !is_byte_table(op->in[0]))
        return om_with_operand(g, op, 1, indices);
    om_value table = om_dequantize(g, op->in[0], om_scalar(g, OM_F32, 1), NULL, 8);
    return om_cast(g, om_gather(g, table, indices, op->attr->axis), op->type.dtype);
}

static om_value legal_gather_nd(om_graph *g, om_value op, const om_target *target)
{
    om_value x = op->in[0];
    om_value indices = op->in[1];
    int rank = OM_MAX(OM_MAX(om_rank(x), om_rank(indices)), om_rank(op));
    om_sizes sizes = om_sizes_part(om_sizes_of(x), 0, (int)om_dim(indices, -1));
    if (indices->known && !om_varying(sizes) && target->format == OM_ML_PROGRAM && om_rank(op) > 0 &&
        rank <= OM_COREML_MAX_RANK) {
        om_value wrapped = om_wrap_indices(g, indices, om_size_list(g, om_dtype_of(indices), sizes));
        return om_with_operand(g, op, 1, om_is_leaf(wrapped) ? wrapped : om_materialise(g, wrapped));
    }
    om_value linear = om_gather_nd_linear(g, x, indices, 0);
    om_value gather = linear->kind == OM_RESHAPE ? linear->in[0] : linear;
    /* The gather may have become a slice of x, or even x. */
    if (gather->kind != OM_GATHER || gather->id <= x->id)
        return linear;
    /* A position made from several coordinates has been wrapped already. */
    return om_reshape(g, legal_axis_indices(g, gather, om_dim(indices, -1) == 1), om_sizes_of(op));
}

om_value om_legalise_indexing(om_pass *p, om_value op)
{
    switch (op->kind) {
    case OM_GATHER:
    case OM_GATHER_ALONG_AXIS:
    case OM_SCATTER:
    case OM_SCATTER_ALONG_AXIS:
        return legal_axis_indices(p->g, op, true);
    case OM_GATHER_ND:
        return legal_gather_nd(p->g, op, p->context);
    default:
        return NULL;
    }
}
