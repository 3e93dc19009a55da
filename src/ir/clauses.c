/* A condition as people would write it. A truth is a minimum of a maximum, and a clamped bound is much the same, so
 * each is taken case by case until plain comparisons remain. This builds no expression, and so records no guard. */
#include "ir/polynomial.h"

enum { DEEPEST = 8 };

static int64_t constant_of(const om_polynomial *p)
{
    return p->count && !p->terms[p->count - 1].degree ? p->terms[p->count - 1].coefficient : 0;
}

static void add_constant(om_polynomial *p, int64_t constant)
{
    om_polynomial_add_term(p, &(om_term){constant});
}

static void negate(om_polynomial *p)
{
    for (int i = 0; i < p->count; i++)
        p->terms[i].coefficient = -p->terms[i].coefficient;
}

static bool add_up_to(const om_polynomial *a, const om_polynomial *b, int64_t total)
{
    om_polynomial sum = *a;
    for (int i = 0; i < b->count; i++)
        om_polynomial_add_term(&sum, &b->terms[i]);
    add_constant(&sum, -total);
    return !sum.overgrown && !sum.count;
}

/* The newest, since it may hold the others. */
static const om_term *find_extreme(const om_polynomial *p)
{
    const om_term *found = NULL;
    for (const om_term *term = p->terms; term < p->terms + p->count; term++) {
        const om_atom *atom = term->degree == 1 ? term->atoms[0] : NULL;
        bool extreme = atom && (atom->kind == OM_ATOM_MIN || atom->kind == OM_ATOM_MAX);
        found = extreme && (!found || found->atoms[0]->id < atom->id) ? term : found;
    }
    return found;
}

/* Two bounds that meet become an equality, and two that leave out one number an inequality. */
static bool append(om_clauses *list, const om_clause *next)
{
    for (om_clause *old = list->at; old < OM_END(*list); old++) {
        if (old->relation == OM_IS_AT_MOST && next->relation == OM_IS_AT_MOST &&
            add_up_to(&old->slack, &next->slack, list->any ? -2 : 0)) {
            old->relation = list->any ? OM_IS_UNEQUAL : OM_IS_EQUAL;
            add_constant(&old->slack, list->any);
            return true;
        }
    }
    if (list->count == OM_MAX_CLAUSES)
        return false;
    list->at[list->count++] = *next;
    return true;
}

static void divide_by_common_factor(om_clause *c)
{
    int64_t common = 0;
    for (const om_term *term = c->slack.terms; term < c->slack.terms + c->slack.count; term++)
        if (term->degree || c->relation != OM_IS_AT_MOST)
            common = om_common_divisor(common, term->coefficient);
    int64_t constant = constant_of(&c->slack);
    add_constant(&c->slack, -constant);
    for (int i = 0; i < c->slack.count; i++)
        c->slack.terms[i].coefficient /= OM_MAX(common, 1);
    add_constant(&c->slack, om_apply_atom(OM_ATOM_DIV, constant, OM_MAX(common, 1)));
}

/* a / d >= k  is  a >= k d,  and  a / d <= k  is  a < (k + 1) d. */
static bool multiply_out(om_polynomial *p)
{
    int64_t constant = constant_of(p);
    om_term term = p->terms[0];
    if (p->count != 1 + (constant != 0) || term.degree != 1 || term.atoms[0]->kind != OM_ATOM_DIV ||
        om_varies(term.atoms[0]->b))
        return false;
    int64_t divisor = term.atoms[0]->b.hint;
    om_polynomial_clear(p);
    om_polynomial_add(p, &(om_term){term.coefficient}, term.atoms[0]->a);
    add_constant(p, om_saturating_mul(constant, divisor));
    add_constant(p, term.coefficient < 0 ? divisor - 1 : 0);
    return true;
}

static bool not_negative(const om_polynomial *slack, int depth, om_clauses *out);

static bool by_cases(const om_polynomial *slack, const om_term *term, int depth, om_clauses *out)
{
    const om_atom *atom = term->atoms[0];
    out->any = (atom->kind == OM_ATOM_MAX) == (term->coefficient > 0);
    om_clauses cases[2];
    for (int side = 0; side < 2; side++) {
        om_polynomial next = *slack;
        om_polynomial_add_term(&next, &(om_term){-term->coefficient, 1, {atom}});
        om_polynomial_add(&next, &(om_term){term->coefficient}, side ? atom->b : atom->a);
        if (!not_negative(&next, depth + 1, &cases[side]))
            return false;
    }
    for (int side = 0; side < 2; side++) {
        if (!cases[side].count) { /* it decides, or it leaves all to the other */
            *out = cases[side ^ (cases[side].any == out->any)];
            return true;
        }
    }
    for (const om_clauses *part = cases; part < cases + 2; part++)
        for (int i = 0; i < part->count; i++)
            if ((part->count > 1 && part->any != out->any) || !append(out, &part->at[i]))
                return false;
    return true;
}

static bool not_negative(const om_polynomial *slack, int depth, om_clauses *out)
{
    if (slack->overgrown || depth > DEEPEST)
        return false;
    om_interval bounds = om_polynomial_bounds(slack, &(om_box){0});
    out->count = 0;
    out->any = bounds.high < 0;
    if (bounds.low >= 0 || bounds.high < 0)
        return true;
    const om_term *extreme = find_extreme(slack);
    if (extreme)
        return by_cases(slack, extreme, depth, out);
    om_clause plain = {OM_IS_AT_MOST, *slack};
    divide_by_common_factor(&plain);
    return multiply_out(&plain.slack) ? not_negative(&plain.slack, depth + 1, out) : append(out, &plain);
}

bool om_clauses_of(const om_condition *condition, om_clauses *out)
{
    om_clause whole = {condition->relation};
    om_polynomial_of(&whole.slack, condition->slack);
    bool at_top = om_size_high(condition->slack) == 0;
    if (whole.relation != OM_IS_AT_MOST && (at_top || om_size_low(condition->slack) == 0) &&
        find_extreme(&whole.slack)) {
        if (at_top == (whole.relation == OM_IS_UNEQUAL))
            negate(&whole.slack);
        add_constant(&whole.slack, whole.relation == OM_IS_UNEQUAL ? -1 : 0);
        whole.relation = OM_IS_AT_MOST;
    }
    if (whole.relation == OM_IS_AT_MOST)
        return not_negative(&whole.slack, 0, out) && out->count;
    out->count = 0;
    out->any = false;
    divide_by_common_factor(&whole);
    return om_varies(condition->slack) && append(out, &whole);
}
