#include "ir/compressed.h"

#include "ir/internal.h"

om_sized_type om_type_runs(om_graph *g, const om_op *op)
{
    om_value x = op->in[0], rows = op->in[1];
    int bits = op->attr->bits;
    if (bits < 1 || bits > 8)
        return om_type_error(g, op, "it has 1 to 8 bits, not %d", bits);
    int64_t whole = op->kind == OM_LUT_TO_DENSE ? om_dim(x, 0) : om_count(x);
    if (om_rank(rows) != 2 || !om_dim(rows, 0) || whole % om_dim(rows, 0) != 0 ||
        om_dim(rows, 1) != (op->kind == OM_QUANTIZE ? 1 : 1 << bits))
        return om_type_error(g, op, "the second operand has no row for each run of the first");
    om_dtype dtype = op->kind == OM_QUANTIZE ? OM_I8 : op->kind == OM_PALETTIZE ? OM_U8 : om_dtype_of(rows);
    return (om_sized_type){dtype, om_sizes_of(x)};
}

om_range om_range_entries(om_ranges *ranges, om_value op)
{
    return ranges->of(ranges, op->in[1]);
}

om_value om_by_runs(om_graph *g, om_kind kind, om_value x, om_value rows, int bits)
{
    return om_build(g, kind, (om_value[]){x, rows}, 2, &(om_attrs){.bits = bits});
}

bool om_is_compressed(om_value value)
{
    return om_has_flag(value, OM_DECOMPRESSES) && value->known && !om_is_leaf(value);
}

om_value om_move_palette(om_graph *g, const om_op *move)
{
    om_value x = move->in[0];
    int64_t tables = om_dim(x->in[1], 0);
    bool keeps_runs = move->kind == OM_RESHAPE ? om_dim(move, 0) % tables == 0 : move->attr->perm.at[0] == 0;
    return tables == 1 || keeps_runs ? om_rebuild(g, x, (om_value[]){om_rebuild(g, move, x->in), x->in[1]}) : NULL;
}

om_value om_source_constant(om_value value)
{
    while (value->n_in) {
        om_value largest = value->in[0];
        for (int i = 1; i < value->n_in; i++)
            if (om_count(value->in[i]) > om_count(largest))
                largest = value->in[i];
        value = largest;
    }
    return value;
}
