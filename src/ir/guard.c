/* Recording guards, and evaluating them. */
#include "ir/polynomial.h"

om_guards om_guards_of(const om_graph *g)
{
    return g->symbols ? (om_guards){g->symbols->guards.at, g->symbols->guards.count} : (om_guards){0};
}

/* A number beyond all sizes stands for itself well enough, and cannot make an expression too large. */
static om_size moderate(om_size size)
{
    const int64_t huge = (int64_t)1 << 39;
    return size.expr ? size : om_fixed(OM_MIN(OM_MAX(size.hint, -huge), huge));
}

om_condition om_condition_of(om_size a, om_relation relation, om_size b)
{
    om_size varying = a.expr ? a : b;
    bool clamp = om_graph_of(a, b) && om_size_high(varying) < INT32_MAX && om_size_low(varying) > -INT32_MAX;
    return (om_condition){a, relation, b, clamp ? om_size_sub(moderate(b), moderate(a)) : om_size_sub(b, a)};
}

om_condition om_negated(om_condition condition)
{
    if (condition.relation == OM_IS_AT_MOST)
        return om_condition_of(om_size_add(moderate(condition.b), 1), OM_IS_AT_MOST, condition.a);
    condition.relation = condition.relation == OM_IS_EQUAL ? OM_IS_UNEQUAL : OM_IS_EQUAL;
    return condition;
}

static bool holds(om_relation relation, int64_t slack)
{
    return relation == OM_IS_AT_MOST ? slack >= 0 : (slack == 0) == (relation == OM_IS_EQUAL);
}

bool om_holds_at(om_point point, const om_condition *condition)
{
    return holds(condition->relation, om_size_at(point, condition->slack));
}

const om_guard *om_failed_guard(const om_graph *g, om_point point)
{
    om_guards guards = om_guards_of(g);
    for (int i = 0; i < guards.count; i++)
        if (!om_holds_at(point, &guards.at[i].condition))
            return &guards.at[i];
    return NULL;
}

bool om_is_models_own(const om_guard *guard, om_point point)
{
    if (guard->kind == OM_BROADCAST)
        return om_size_at(point, guard->condition.a) != 1 && om_size_at(point, guard->condition.b) != 1;
    return guard->kind == OM_REQUIRED;
}

static bool always_holds(const om_condition *condition)
{
    if (condition->relation == OM_IS_AT_MOST)
        return om_size_low(condition->slack) >= 0;
    bool may_be_equal = om_size_low(condition->slack) <= 0 && om_size_high(condition->slack) >= 0;
    return condition->relation == OM_IS_UNEQUAL && !may_be_equal;
}

void om_record_guard(om_guard_kind kind, om_condition condition, const char *reason)
{
    const om_expr *slack = condition.slack.expr;
    if (!slack || om_failed(slack->g) || always_holds(&condition))
        return;
    if (slack->from_data) {
        om_guard_at_run_time(kind, condition);
        return;
    }
    om_graph *g = slack->g;
    /* An equality is the same guard from either side. */
    bool turn = condition.relation != OM_IS_AT_MOST && slack->terms[0].coefficient < 0;
    const om_expr *normal = turn ? om_size_sub(0, condition.slack).expr : slack;
    int key[] = {normal ? normal->id : -1, (int)condition.relation};
    if (om_map_get(&g->symbols->guards_by_condition, key, sizeof key) >= 0)
        return;
    om_guard guard = {g->speculative ? OM_ASSUMED : kind, condition, g->origin, reason};
    const void *kept = om_arena_copy(&g->arena, key, sizeof key);
    if (!kept || !om_map_put(&g->arena, &g->symbols->guards_by_condition, kept, sizeof key, 0) ||
        !OM_APPEND(&g->arena, &g->symbols->guards, guard))
        om_out_of_memory(g);
}

static bool ask(om_guard_kind kind, om_size a, om_relation relation, om_size b)
{
    bool answer = relation == OM_IS_EQUAL ? a.hint == b.hint : a.hint <= b.hint;
    if (!om_graph_of(a, b) || om_same(a, b))
        return answer;
    om_condition condition = om_condition_of(a, relation, b);
    om_record_guard(kind, answer || kind != OM_ASSUMED ? condition : om_negated(condition), NULL);
    return answer;
}

bool(om_require_eq)(om_size a, om_size b)
{
    return ask(OM_REQUIRED, a, OM_IS_EQUAL, b);
}

bool(om_require_le)(om_size a, om_size b)
{
    return ask(OM_REQUIRED, a, OM_IS_AT_MOST, b);
}

bool(om_assume_eq)(om_size a, om_size b)
{
    return ask(OM_ASSUMED, a, OM_IS_EQUAL, b);
}

bool(om_assume_le)(om_size a, om_size b)
{
    return ask(OM_ASSUMED, a, OM_IS_AT_MOST, b);
}

void om_usually_eq(om_size a, om_size b)
{
    om_size zero = om_size_sub(a, b);
    om_sizes *list = zero.expr ? &zero.expr->g->symbols->usually_zero : NULL;
    if (list && !(list->count && om_same(list->at[list->count - 1], zero)))
        om_sizes_push(list, zero);
}

om_sizes om_usually_zero(const om_graph *g)
{
    return g->symbols ? g->symbols->usually_zero : (om_sizes){0};
}

bool om_assume_limit(om_size a, om_size b, const char *reason)
{
    om_record_guard(OM_ASSUMED, om_condition_of(a, OM_IS_AT_MOST, b), reason);
    return a.hint <= b.hint;
}

/* Arithmetic turns to this when an expression grows too large, so the guard's own subtraction must be sure to fit. */
int64_t om_pin_expression(om_size size)
{
    om_polynomial slack;
    om_polynomial_of(&slack, size);
    om_polynomial_add_term(&slack, &(om_term){-size.hint});
    if (slack.overgrown)
        om_fail(size.expr->g, OM_UNSUPPORTED,
                "a size is computed in too long a way; give the dimensions one size each");
    else
        om_assume_eq(size, size.hint);
    return size.hint;
}

/* Symbols are simpler than quotients, and numbers simplest of all. */
static int complexity(om_size size)
{
    int total = 0;
    for (int i = 0; size.expr && i < size.expr->count; i++)
        for (int k = 0; k < size.expr->terms[i].degree; k++)
            total += size.expr->terms[i].atoms[k]->name ? 1 : OM_MAX_TERMS;
    return total;
}

om_size om_simpler(om_size a, om_size b)
{
    return complexity(b) < complexity(a) ? b : a;
}

bool om_require_broadcast(om_size a, om_size b)
{
    return ask(OM_BROADCAST, a, OM_IS_EQUAL, b);
}
