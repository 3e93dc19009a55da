/* W -> dequantize(round(W / s), s), with a scale s for each output channel, or for each row of a gathered table.
 * The scale maps the channel's largest magnitude to 127. */
#include "passes/pass.h"

#include <math.h>

#include "base/memo.h"
#include "ir/print.h"
#include "passes/precision/weights.h"

static om_value materialise_once(om_graph *g, om_value value)
{
    om_digest key = om_digest_add_string(value->digest, "elements");
    const void *known = om_memo_get(g->memo, key);
    const void *elements = known ? known : om_force(g, value);
    if (elements && !known)
        om_memo_put(g->memo, key, elements, om_type_bytes(&value->type));
    return elements ? om_const(g, &(om_tensor){value->type, (void *)elements}) : value;
}

static om_value compress(om_graph *g, om_value weight, int channel_axis)
{
    om_ints others = {0};
    for (int i = 0; i < om_rank(weight); i++)
        if (i != channel_axis)
            om_push(&others, i);
    /* The floor keeps a channel of zeros from dividing by zero, and is a float16 that is not zero. */
    double least = om_dtype_of(weight) == OM_F16 ? 0x1p-24 : 0x1p-126;
    om_value largest = om_reduce(g, OM_REDUCE_MAX, om_unary(g, OM_ABS, weight), others, true);
    om_value scale = materialise_once(g, om_clip(g, om_binary_scalar(g, OM_REAL_DIV, largest, 127), least, INFINITY));
    om_value steps = om_clip(g, om_unary(g, OM_ROUND, om_div(g, weight, scale)), -127, 127);
    return om_dequantize(g, om_cast(g, steps, OM_I8), scale, NULL, 8);
}

static om_value compress_operand(om_pass *p, om_value op, om_value *in)
{
    const bool *weights = p->context;
    om_weight_place place = om_weight_place_of(op);
    if (place.operand >= 0 && weights[op->in[place.operand]->id])
        in[place.operand] = compress(p->g, in[place.operand], place.channel_axis);
    return om_rebuild(p->g, op, in);
}

void om_compress_weights(om_graph *g)
{
    const bool *weights = om_find_weights(g);
    if (weights && om_translate(g, compress_operand, weights))
        om_graph_dump(g, "compress_weights");
}
