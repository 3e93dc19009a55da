#include "ir/count.h"

#include "ir/build.h"
#include "ir/polynomial.h"

/* Its number, or -1 if the graph has failed. */
static int add_witness(om_graph *g, om_value value)
{
    g->symbols = g->symbols ? g->symbols : OM_GRAPH_NEW(g, struct om_symbols, 1);
    if (om_failed(g))
        return -1;
    int count = g->symbols->witnesses.count;
    for (int i = count - 1; i >= 0; i--)
        if (g->symbols->witnesses.at[i] == value)
            return i;
    if (OM_APPEND(&g->arena, &g->symbols->witnesses, value))
        return count;
    om_out_of_memory(g);
    return -1;
}

/* Origins are made by the graph, and constant only to their readers. */
static void set_condition(const om_origin *origin, int witness)
{
    if (origin)
        ((om_origin *)origin)->condition = witness + 1;
}

static void witness_taken(om_graph *g)
{
    if (g->taken)
        set_condition(g->origin, add_witness(g, g->taken));
}

void om_note_taken(om_graph *g)
{
    if (om_witness_count(g))
        witness_taken(g);
}

int om_taken_witness(const om_graph *g)
{
    return g->origin && g->origin->condition <= om_witness_count(g) ? g->origin->condition - 1 : -1;
}

void om_note_shared(om_graph *g, om_value op)
{
    if (!op->origin || !op->origin->condition || op->origin->condition == om_taken_witness(g) + 1 || op->from_sizes)
        return;
    bool reads_count = om_has_count(op);
    for (int i = 0; i < op->n_in; i++)
        reads_count |= om_has_count(op->in[i]);
    if (reads_count)
        set_condition(op->origin, -1);
}

om_size om_new_count(om_graph *g, om_value value, om_size most)
{
    if (om_size_high(most) <= 0 || om_failed(g))
        return om_fixed(0);
    value = om_cast(g, om_reshape(g, value, (om_ints){0}), OM_I32);
    uint64_t key = om_digest_add_sizes(value->digest, OM_SIZES(most)).low | (uint64_t)1 << 63;
    int found = g->symbols ? om_map_get(&g->symbols->atoms_by_key, &key, sizeof key) : -1;
    if (found >= 0)
        return om_size_min(om_size_of_atom(g, g->symbols->atoms.at[found]), most);
    witness_taken(g);
    om_atom atom = {OM_ATOM_COUNT,    .key = key,        .a = om_fixed(add_witness(g, value)),
                    .b = most,        .hint = most.hint, .bounds = {0, (double)om_size_high(most)},
                    .from_data = true};
    atom.name = om_arena_printf(&g->arena, "count('%.60s')", g->origin ? g->origin->name : "");
    if (!atom.name)
        om_out_of_memory(g);
    return om_failed(g) ? om_fixed(0) : om_size_min(om_add_atom(g, atom), most);
}

om_size om_size_from_data(om_graph *g, om_value value, om_size most)
{
    om_sizes held;
    bool is_held = om_holds_sizes(g, om_reshape(g, value, (om_ints){0}), &held);
    /* In place of a size that is made of counts, a new one keeps expressions short. */
    return is_held && !om_is_from_data(held.at[0]) ? held.at[0] : om_new_count(g, value, most);
}

om_value om_non_zero(om_graph *g, om_value mask)
{
    om_value total = om_reduce(g, OM_REDUCE_SUM, om_cast(g, mask, OM_I32), OM_INTS(0), false);
    om_size count = om_size_from_data(g, total, om_size_of(mask, 0));
    if (om_same(count, om_size_of(mask, 0)))
        return om_iota(g, OM_I32, count);
    om_attrs attr = {.dtype = OM_I32};
    OM_SET_SIZES(g, &attr, shape, OM_SIZES(count));
    return om_build(g, OM_NON_ZERO, &mask, 1, &attr);
}

static void add_check(om_graph *g, om_condition condition, om_value when, const char *message)
{
    om_run_time_check check = {condition, when ? add_witness(g, when) : om_taken_witness(g)};
    for (int i = 0; i < om_check_count(g); i++) {
        om_run_time_check earlier = om_check_at(g, i);
        if (om_same(earlier.condition.slack, condition.slack) && earlier.condition.relation == condition.relation &&
            (earlier.when < 0 || earlier.when == check.when))
            return;
    }
    check.message = message && g->origin
                        ? om_arena_printf(&g->arena, "%s '%.200s': %s", g->origin->op_type, g->origin->name, message)
                        : message;
    if (!om_failed(g) && (!check.message || !OM_APPEND(&g->arena, &g->symbols->checks, check)))
        om_out_of_memory(g);
}

void om_fail_at_run_time(om_graph *g, om_value broken, const char *message)
{
    broken = om_reshape(g, broken, (om_ints){0});
    if (!om_is_all(g, broken, 0))
        add_check(g, om_condition_of(om_fixed(1), OM_IS_AT_MOST, om_fixed(0)),
                  g->taken ? om_binary(g, OM_LOGICAL_AND, g->taken, broken) : broken, message);
}

/* An assumption was made from the hints, which say nothing of a count. One that rules out only 0 is worth a check. */
void om_guard_at_run_time(om_guard_kind kind, om_condition condition)
{
    om_graph *g = condition.slack.expr->g;
    bool rules_out_zero = condition.relation == OM_IS_AT_MOST
                              ? om_same(condition.a, 1) || om_size_low(condition.slack) == -1
                              : condition.relation == OM_IS_UNEQUAL && om_same(condition.b, 0);
    om_spelling text = om_condition_spell(&condition);
    if (kind == OM_ASSUMED && !rules_out_zero)
        om_fail(g, OM_UNSUPPORTED, "it needs %s, and that size comes from data", text.text);
    else
        add_check(g, condition, g->taken,
                  om_arena_printf(&g->arena, "it needs %s, which fails for these inputs", text.text));
}

int om_check_count(const om_graph *g)
{
    return g->symbols ? g->symbols->checks.count : 0;
}

om_run_time_check om_check_at(const om_graph *g, int index)
{
    return g->symbols->checks.at[index];
}

int om_witness_count(const om_graph *g)
{
    return g->symbols ? g->symbols->witnesses.count : 0;
}

om_value om_witness(const om_graph *g, int number)
{
    return g->symbols->witnesses.at[number];
}

void om_add_witness_outputs(om_graph *g)
{
    for (int i = 0; i < om_witness_count(g); i++)
        om_add_hidden_output(g, "witness", om_witness(g, i));
}

void om_forget_witnesses(om_graph *g)
{
    if (g->symbols)
        g->symbols->witnesses.count = g->symbols->checks.count = 0;
}

static bool any_from_data(om_sizes sizes)
{
    for (int i = 0; i < sizes.count; i++)
        if (om_is_from_data(sizes.at[i]))
            return true;
    return false;
}

bool om_has_count(om_value value)
{
    return any_from_data(om_sizes_of(value)) ||
           (value->kind == OM_SIZES_VALUE && any_from_data(OM_ATTR_SIZES(value->attr, size)));
}
