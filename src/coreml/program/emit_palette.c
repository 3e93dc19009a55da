/* A palettised weight, in the forms of ios16 and of ios18. */
#include <stdio.h>

#include "coreml/program/emitter.h"
#include "ir/build.h"

/* Before ios18 the indices are plain bytes, however many share one. */
static om_mil_var *emit_indices(om_emitter *e, om_value indices, int bits)
{
    char name[sizeof "uint-2147483648"];
    (void)snprintf(name, sizeof name, "uint%d", e->function->ios < 18 ? 8 : bits);
    om_ints shape = e->function->ios < 18 ? OM_INTS((om_count(indices) * bits + 7) / 8) : om_shape(indices);
    om_mil_type type = om_mil_tensor_type(om_mil_dtype_named(name), shape);
    om_mil_data data = {.storage = OM_MIL_BLOB, .record = om_blobs_add(e->blobs, e->g, indices, type.dtype, bits)};
    om_mil_var *var = om_mil_add_var(e->program, e->function, NULL, &type);
    if (var)
        var->data = om_arena_copy(&e->program->arena, &data, sizeof data);
    if (!var || !var->data || !data.record)
        om_out_of_memory(e->g);
    return var;
}

void om_emit_palette(om_emitter *e, om_value op)
{
    om_graph *g = e->g;
    om_value lut = op->in[1];
    om_arg(e, "indices", emit_indices(e, op->in[0], op->attr->bits));
    if (e->function->ios >= 18) {
        om_ints shape = om_ints_fill(om_rank(op) + 2, 1);
        shape.at[0] = om_dim(lut, 0);
        shape.at[om_rank(op)] = om_dim(lut, 1);
        om_arg(e, "lut", om_emit_literal(e, om_reshape(g, lut, shape), 0));
        return;
    }
    om_arg(e, "lut", om_emit_literal(e, om_reshape(g, lut, OM_INTS(om_dim(lut, 1))), 0));
    om_arg(e, "shape", om_emit_literal(e, om_const_list(g, OM_U32, om_shape(op)), 0));
    for (int i = 0; i < e->op.n_args; i++)
        e->op.args[i].attribute = true;
}
