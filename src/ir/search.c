/* Branch and bound over the symbols' intervals. */
#include "ir/polynomial.h"

#include <math.h>
#include <stdlib.h>

#include "base/budget.h"

enum { MOST_BOXES = OM_BUDGET(1 << 22) };

typedef struct {
    const om_domain *domain;
    int n_symbols;
    om_condition *conditions; /* the goals first */
    om_interval symbols[OM_MAX_SYMBOLS];
    om_box box;
} search;

typedef enum { NEVER, SOMETIMES, ALWAYS } truth;

static truth truth_of(const om_condition *condition, om_box *box)
{
    om_interval slack = om_size_bounds(condition->slack, box);
    if (condition->relation == OM_IS_AT_MOST)
        return slack.low >= 0 ? ALWAYS : slack.high < 0 ? NEVER : SOMETIMES;
    if (slack.low > 0 || slack.high < 0)
        return condition->relation == OM_IS_EQUAL ? NEVER : ALWAYS;
    if (slack.low < slack.high)
        return SOMETIMES;
    return condition->relation == OM_IS_EQUAL ? ALWAYS : NEVER;
}

static int widest_symbol(const search *s, uint64_t among)
{
    int widest = -1;
    double width = 0;
    for (int i = 0; i < s->n_symbols; i++) {
        if (among >> i & 1 && s->symbols[i].high - s->symbols[i].low > width) {
            widest = i;
            width = s->symbols[i].high - s->symbols[i].low;
        }
    }
    return widest;
}

/* The conditions before `first` hold in the whole box. Leaves the box at the sizes that it finds. */
static om_search_result descend(search *s, int first, int count, uint64_t changed)
{
    if (++s->box.stamp > MOST_BOXES)
        return OM_SEARCH_TOO_LONG;
    int open = count;
    for (int i = first; i < count; i++) {
        const om_expr *slack = s->conditions[i].slack.expr;
        /* Once a condition is open, the later ones matter only if the last split has just made them false. */
        if (open < count && slack && !(slack->symbols & changed))
            continue;
        truth t = truth_of(&s->conditions[i], &s->box);
        if (t == NEVER)
            return OM_NO_SUCH_SIZES;
        open = t == SOMETIMES ? OM_MIN(open, i) : open;
    }
    if (open == count)
        return OM_SIZES_FOUND;

    int symbol = widest_symbol(s, s->conditions[open].slack.expr->symbols);
    if (symbol < 0)
        return OM_SEARCH_TOO_LONG; /* the numbers are beyond a double's precision */
    om_interval whole = s->symbols[symbol];
    double middle = floor((whole.low + whole.high) / 2);
    om_interval halves[] = {{whole.low, middle}, {middle + 1, whole.high}};
    for (int i = 0; i < 2; i++) {
        s->symbols[symbol] = halves[i ^ ((double)s->domain->preferred[symbol] > middle)];
        om_search_result result = descend(s, open, count, (uint64_t)1 << symbol);
        if (result != OM_NO_SUCH_SIZES)
            return result;
    }
    s->symbols[symbol] = whole;
    return OM_NO_SUCH_SIZES;
}

om_domain om_domain_of(const om_graph *g)
{
    om_domain domain = {0};
    for (int i = 0; i < om_symbol_count(g); i++) {
        domain.symbols[i] = om_symbol(g, i)->bounds;
        domain.preferred[i] = om_symbol(g, i)->hint;
    }
    return domain;
}

static uint64_t symbols_of(const om_condition *condition)
{
    return condition->slack.expr ? condition->slack.expr->symbols : 0;
}

/* Puts conditions on few symbols before those on many, after the goals, so that the cheap ones prune first. */
static int gather_conditions(const om_graph *g, const om_condition *goals, int n_goals, int n_guards, om_condition *out)
{
    om_guards guards = om_guards_of(g);
    int count = 0;
    for (; count < n_goals; count++)
        out[count] = goals[count];
    for (int several = 0; several < 2; several++) {
        for (int i = 0; i < n_guards; i++) {
            uint64_t symbols = symbols_of(&guards.at[i].condition);
            if (guards.at[i].kind != OM_ASSUMED && ((symbols & (symbols - 1)) != 0) == several)
                out[count++] = guards.at[i].condition;
        }
    }
    return count;
}

om_search_result om_find_sizes(om_graph *g, const om_domain *domain, const om_condition *goals, int n_goals,
                               int n_guards, int64_t *found)
{
    search s = {domain, om_symbol_count(g), calloc((size_t)n_goals + (size_t)n_guards + 1, sizeof *s.conditions)};
    s.box = (om_box){s.symbols, calloc(g->symbols ? (size_t)g->symbols->atoms.count + 1 : 1, sizeof *s.box.atoms), 0};
    for (int i = 0; i < s.n_symbols; i++)
        s.symbols[i] = domain->symbols[i];
    om_search_result result = OM_SEARCH_TOO_LONG;
    if (s.conditions && s.box.atoms)
        result = descend(&s, 0, gather_conditions(g, goals, n_goals, n_guards, s.conditions), UINT64_MAX);
    else
        om_out_of_memory(g);
    for (int i = 0; i < s.n_symbols; i++)
        found[i] = (int64_t)fmin(fmax((double)domain->preferred[i], s.symbols[i].low), s.symbols[i].high);
    free(s.conditions);
    free(s.box.atoms);
    return result;
}

static om_search_result find_breach(om_graph *g, const om_domain *domain, om_guard guard, int index, int64_t *found)
{
    om_condition goals[] = {{{0}}, om_negated(guard.condition)};
    if (guard.kind == OM_ASSUMED)
        return om_find_sizes(g, domain, &goals[1], 1, index, found);
    om_search_result result = OM_NO_SUCH_SIZES;
    for (int side = 0; side < 2 && guard.kind == OM_BROADCAST && result == OM_NO_SUCH_SIZES; side++) {
        goals[0] = om_condition_of(side ? guard.condition.b : guard.condition.a, OM_IS_EQUAL, om_fixed(1));
        result = om_find_sizes(g, domain, goals, OM_COUNT(goals), index, found);
    }
    return result;
}

om_search_result om_find_unserved_sizes(om_graph *g, const om_domain *domain, int *guard, int64_t *found)
{
    for (*guard = 0; *guard < om_guards_of(g).count; ++*guard) {
        om_search_result result = find_breach(g, domain, om_guards_of(g).at[*guard], *guard, found);
        if (result != OM_NO_SUCH_SIZES)
            return result;
    }
    return OM_NO_SUCH_SIZES;
}

bool om_solve_for(om_graph *g, om_size zero, int symbol, om_size *out)
{
    om_size symbols[OM_MAX_SYMBOLS];
    for (int i = 0; i < om_symbol_count(g); i++)
        symbols[i] = om_size_of_atom(g, om_symbol(g, i));
    for (int i = 0; i < zero.expr->count; i++)
        for (int k = 0; k < zero.expr->terms[i].degree; k++)
            if (zero.expr->terms[i].atoms[k]->kind != OM_ATOM_SYMBOL &&
                zero.expr->terms[i].atoms[k]->symbols >> symbol & 1)
                return false;
    om_size unknown = symbols[symbol];
    symbols[symbol] = om_fixed(0);
    om_size rest = om_substitute(zero, symbols);
    symbols[symbol] = om_fixed(1);
    om_size factor = om_size_sub(om_substitute(zero, symbols), rest);
    if (!om_same(zero, om_size_add(om_size_mul(factor, unknown), rest)))
        return false;
    if (om_size_high(factor) < 0)
        return om_divides(om_size_sub(0, factor), rest, out);
    return om_size_low(factor) > 0 && om_divides(factor, om_size_sub(0, rest), out);
}
