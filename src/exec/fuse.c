/* Forms the groups: first each matrix product or convolution takes what it can of the ops that follow it, as attention
 * or as an epilogue, then the remaining elementwise ops form chains, from their last op backwards. Nothing is ever
 * computed twice. Where sizes vary, a group is formed only if it suits them all. */
#include "exec/fuse.h"

#include <math.h>

#include "ir/constant.h"
#include "ir/table.h"

_Static_assert(OM_MAX_SOURCES <= OM_MAX_EPILOGUE_STEPS, "a group has room for a chain's sources");

bool om_is_checked(const om_fusion *fusion, om_value op)
{
    return fusion->checks_integers && om_dtype_of(op) == OM_I32 && om_can_grow(op);
}

static om_usage *usage_of(const om_fusion *fusion, om_value value)
{
    return &fusion->usage[om_base_of(fusion, value)->id];
}

static bool is_computed(om_value op)
{
    return !op->known && !om_is_empty(op);
}

static void count_uses(om_fusion *fusion, const om_graph *g, const om_schedule *schedule)
{
    for (int i = 0; i < schedule->count; i++) {
        om_value op = schedule->at[i];
        if ((op->kind == OM_RESHAPE || op->kind == OM_COPY) && !om_is_leaf(op)) {
            fusion->usage[op->id].base = om_base_of(fusion, op->in[0]);
            continue;
        }
        for (int k = 0; k < op->n_in && !op->known; k++) {
            usage_of(fusion, op->in[k])->uses++;
            usage_of(fusion, op->in[k])->reader = op;
        }
    }
    for (int i = 0; i < g->outputs.count; i++)
        usage_of(fusion, g->outputs.at[i].value)->uses++;
}

static bool is_free_elementwise(const om_fusion *fusion, om_value op, om_value like)
{
    return om_is_elementwise(op) && is_computed(op) && om_same_count(op, like) && !fusion->usage[op->id].group;
}

static om_group *add_group(om_fusion *fusion, const om_group *draft)
{
    om_group *group = om_arena_copy(&fusion->arena, draft, sizeof *draft);
    for (int i = 0; i < draft->n_ops; i++)
        fusion->usage[draft->ops[i]->id].group = group;
    return group;
}

/* The op that alone needs `value`, or NULL. */
static om_value sole_reader(const om_fusion *fusion, om_value value)
{
    return fusion->usage[value->id].uses == 1 ? fusion->usage[value->id].reader : NULL;
}

/* Epilogues. */

bool om_carry_shape(om_type *operand, const om_type *reader, const om_type *result)
{
    const int64_t count = om_type_count(operand);
    if (om_same_shape(reader, result))
        return true;
    if (count == om_type_count(result))
        *operand = *result;
    else if (count == 1 || (count == operand->dim[operand->rank - 1] && count == result->dim[result->rank - 1]))
        *operand = om_type_make(OM_F32, OM_INTS(count));
    else
        return false;
    return true;
}

static bool fits_float32(om_value value)
{
    return om_held_dtype(om_dtype_of(value)) == OM_F32;
}

static bool append_rounding(om_epilogue *epilogue, const om_call *call, om_value op)
{
    return om_dtype_of(op) != OM_F16 || op->kind == OM_RELU ||
           om_epilogue_append(epilogue, call, OM_CAST, op->attr, NULL);
}

static bool extend_epilogue(const om_fusion *fusion, om_group *group, const om_call *call, om_value op)
{
    om_value operand = NULL;
    om_type shape;
    if (op->n_in > 2 || !fits_float32(op))
        return false;
    if (op->n_in == 2) {
        bool on_left = om_base_of(fusion, op->in[0]) == group->ops[group->n_ops - 1];
        operand = op->in[on_left ? 1 : 0];
        shape = operand->type;
        if ((!on_left && !om_has_flag(op, OM_COMMUTATIVE)) || !om_carry_shape(&shape, &op->type, &group->ops[0]->type))
            return false;
    }
    int before = group->epilogue->count;
    if ((op->kind != OM_CAST &&
         !om_epilogue_append(group->epilogue, call, op->kind, op->attr, operand ? &shape : NULL)) ||
        !append_rounding(group->epilogue, call, op)) {
        group->epilogue->count = before;
        return false;
    }
    if (operand)
        group->in[group->n_in++] = (om_use){operand, op};
    group->ops[group->n_ops++] = op;
    return true;
}

bool om_is_dense(om_value op)
{
    bool kind = op->kind == OM_MATMUL || op->kind == OM_LINEAR || op->kind == OM_CONV || op->kind == OM_CONV_TRANSPOSE;
    return kind && is_computed(op) && fits_float32(op);
}

/* Takes x * sigmoid_hard(x), where x is the group's last op. Not in float16, which would round the gate. */
static void extend_by_hard_swish(const om_fusion *fusion, om_group *group, const om_call *call)
{
    om_value x = group->ops[group->n_ops - 1], product = fusion->usage[x->id].reader;
    if (fusion->usage[x->id].uses != 2 || !product || product->kind != OM_MUL || om_dtype_of(x) != OM_F32 ||
        group->n_ops + 2 > OM_MAX_LINKS || !is_free_elementwise(fusion, product, x))
        return;
    om_value gate = product->in[product->in[0] == x], gated = product->in[product->in[0] != x];
    if (gated != x || gate->kind != OM_SIGMOID_HARD || gate->in[0] != x || sole_reader(fusion, gate) != product ||
        !om_epilogue_append(group->epilogue, call, gate->kind, gate->attr, NULL))
        return;
    group->epilogue->step[group->epilogue->count - 1].gates = true;
    group->ops[group->n_ops++] = gate;
    group->ops[group->n_ops++] = product;
    fusion->usage[gate->id].group = fusion->usage[product->id].group = group;
}

static bool form_dense(om_fusion *fusion, om_value op)
{
    om_group *group = add_group(fusion, &(om_group){.form = OM_GROUP_DENSE, .n_ops = 1, .ops = {op}});
    if (!group || !(group->epilogue = OM_NEW(&fusion->arena, om_epilogue, 1)))
        return false;
    om_call call = {.kind = op->kind, .attr = op->attr, .out = {.type = op->type}};
    call.out.type.dtype = OM_F32;
    append_rounding(group->epilogue, &call, op);
    for (om_value next = sole_reader(fusion, op); next && group->n_ops < OM_MAX_LINKS;
         next = sole_reader(fusion, next)) {
        if (!is_free_elementwise(fusion, next, op) || !extend_epilogue(fusion, group, &call, next))
            break;
        fusion->usage[next->id].group = group;
    }
    extend_by_hard_swish(fusion, group, &call);
    return true;
}

/* Attention, as it is spelled before ios18: matmul, [scale], [add a mask], softmax, matmul. Not in float16, where
 * each of those has to round. */

/* The op that alone needs the group's last, if it reads it as matrices of the same size and does not enlarge it. */
static om_value next_on_scores(const om_fusion *fusion, const om_group *group, int *position)
{
    om_value scores = group->ops[group->n_ops - 1], next = sole_reader(fusion, scores);
    if (!next || !is_computed(next) || fusion->usage[next->id].group)
        return NULL;
    *position = om_base_of(fusion, next->in[0]) != scores;
    om_value seen = next->kind == OM_MATMUL ? next->in[0] : next;
    bool fits = om_rank(seen) >= 2 && om_same_count(seen, scores) &&
                om_same(om_size_of(seen, -1), om_size_of(scores, -1)) &&
                om_same(om_size_of(seen, -2), om_size_of(scores, -2));
    return fits ? next : NULL;
}

static om_size matrices_in(om_value value)
{
    return om_sizes_product(om_sizes_part(om_sizes_of(value), 0, om_rank(value) - 2));
}

static bool is_plain_product(om_value op)
{
    return op->kind == OM_MATMUL && om_dtype_of(op) == OM_F32 && !op->attr->transpose_x && !om_is_empty(op->in[0]) &&
           om_same(matrices_in(op->in[0]), matrices_in(op)) && om_same(matrices_in(op->in[1]), matrices_in(op));
}

static bool is_scaling(om_graph *g, om_value op, int position, double *scale)
{
    double factor = 0;
    bool divides = op->kind == OM_REAL_DIV && position == 0;
    if ((op->kind != OM_MUL && !divides) || !om_is_splat(g, op->in[1 - position], &factor))
        return false;
    *scale = divides && factor != 0 ? 1 / factor : factor;
    return isnormal((float)*scale);
}

static bool match_attention(const om_fusion *fusion, om_graph *g, om_value op, om_group *group)
{
    enum { VALUE = 2, MASK = 3 };
    if (!is_plain_product(op))
        return false;
    *group = (om_group){OM_GROUP_ATTENTION, 1, MASK, {op}, {{op->in[0], NULL}, {op->in[1], NULL}}, NULL, 1};
    int position = 0;
    om_value next = next_on_scores(fusion, group, &position);
    if (next && is_scaling(g, next, position, &group->scale)) {
        group->ops[group->n_ops++] = next;
        next = next_on_scores(fusion, group, &position);
    }
    if (next && next->kind == OM_ADD) {
        group->in[group->n_in++] = (om_use){next->in[1 - position], next};
        group->ops[group->n_ops++] = next;
        next = next_on_scores(fusion, group, &position);
    }
    if (!next || next->kind != OM_SOFTMAX || next->attr->axis != om_rank(next) - 1)
        return false;
    group->ops[group->n_ops++] = next;
    next = next_on_scores(fusion, group, &position);
    if (!next || position != 0 || !is_plain_product(next) || next->attr->transpose_y)
        return false;
    group->in[VALUE].value = next->in[1];
    group->ops[group->n_ops++] = next;
    return true;
}

/* Top k: a sort of which only the first indices are kept, so that the rest need no order. */

static bool match_top(const om_fusion *fusion, om_value op, om_group *group)
{
    om_value slice = op->kind == OM_ARGSORT && is_computed(op) ? sole_reader(fusion, op) : NULL;
    if (!slice || slice->kind != OM_SLICE || slice->in[0] != op || !is_computed(slice))
        return false;
    for (int i = 0; i < om_rank(op); i++) {
        bool whole = i == op->attr->axis || om_same(om_size_of(slice, i), om_size_of(op, i));
        if (!whole || !om_same(OM_ATTR_SIZES(slice->attr, begin).at[i], 0) || slice->attr->strides.at[i] != 1)
            return false;
    }
    *group = (om_group){.form = OM_GROUP_TOP, .n_ops = 2, .ops = {op, slice}};
    return true;
}

/* Chains. */

static om_use use_of(const om_fusion *fusion, om_value op, int k)
{
    if (om_is_single(op->in[k]) || om_same_count(op->in[k], op))
        return (om_use){om_base_of(fusion, op->in[k]), NULL};
    return (om_use){op->in[k], op};
}

int om_chain_operand(const om_fusion *fusion, const om_group *chain, om_value op, int k)
{
    om_use use = use_of(fusion, op, k);
    for (int i = 0; i < chain->n_ops; i++)
        if (chain->ops[i] == use.value)
            return OM_MAX_SOURCES + i;
    for (int i = 0; i < chain->n_in; i++)
        if (chain->in[i].value == use.value && chain->in[i].reader == use.reader)
            return i;
    return -1;
}

/* False if there are too many. */
static bool list_sources(const om_fusion *fusion, om_group *chain)
{
    chain->n_in = 0;
    for (int i = 0; i < chain->n_ops; i++) {
        for (int k = 0; k < chain->ops[i]->n_in; k++) {
            if (om_chain_operand(fusion, chain, chain->ops[i], k) >= 0)
                continue;
            if (chain->n_in == OM_MAX_SOURCES)
                return false;
            chain->in[chain->n_in++] = use_of(fusion, chain->ops[i], k);
        }
    }
    return true;
}

static int uses_within(const om_fusion *fusion, const om_group *chain, om_value value)
{
    int uses = 0;
    for (int i = 0; i < chain->n_ops; i++)
        for (int k = 0; k < chain->ops[i]->n_in; k++)
            uses += om_base_of(fusion, chain->ops[i]->in[k]) == value;
    return uses;
}

/* Turns a source into a link. It goes first, since all its readers are in the chain already. */
static bool absorb(om_fusion *fusion, om_group *chain, om_value op)
{
    if (chain->n_ops == OM_MAX_LINKS || !is_free_elementwise(fusion, op, chain->ops[0]) || om_is_checked(fusion, op) ||
        uses_within(fusion, chain, op) != fusion->usage[op->id].uses)
        return false;
    om_group longer = {.form = OM_GROUP_CHAIN, .n_ops = chain->n_ops + 1, .ops = {op}};
    for (int i = 0; i < chain->n_ops; i++)
        longer.ops[i + 1] = chain->ops[i];
    if (!list_sources(fusion, &longer))
        return false;
    *chain = longer;
    fusion->usage[op->id].group = chain;
    return true;
}

static bool form_chain(om_fusion *fusion, om_value last)
{
    om_group *chain = add_group(fusion, &(om_group){.form = OM_GROUP_CHAIN, .n_ops = 1, .ops = {last}});
    if (!chain)
        return false;
    list_sources(fusion, chain);
    for (int i = 0; i < chain->n_in;)
        i = absorb(fusion, chain, chain->in[i].value) ? 0 : i + 1;
    return true;
}

bool om_fuse(om_fusion *fusion, om_graph *g, const om_schedule *schedule)
{
    fusion->usage = OM_NEW(&fusion->arena, om_usage, schedule->id_count);
    if (!fusion->usage)
        return false;
    count_uses(fusion, g, schedule);
    for (int i = 0; i < schedule->count; i++) {
        om_value op = schedule->at[i];
        om_group group;
        if (fusion->usage[op->id].group)
            continue;
        if (match_top(fusion, op, &group) || (om_is_dense(op) && match_attention(fusion, g, op, &group))) {
            if (!add_group(fusion, &group))
                return false;
        } else if (om_is_dense(op) && !form_dense(fusion, op)) {
            return false;
        }
    }
    for (int i = schedule->count - 1; i >= 0; i--) {
        om_value op = schedule->at[i];
        if (is_free_elementwise(fusion, op, op) && !form_chain(fusion, op))
            return false;
    }
    return true;
}
