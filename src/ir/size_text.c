/* Sizes as text. */
#include "ir/polynomial.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEEPEST = 32 };

static bool is_full(const om_spelling *out)
{
    return strlen(out->text) == sizeof out->text - 1;
}

static void put(om_spelling *out, const char *more)
{
    size_t used = strlen(out->text);
    (void)snprintf(out->text + used, sizeof out->text - used, "%s", more);
    if (is_full(out))
        memcpy(out->text + sizeof out->text - sizeof "...", "...", sizeof "...");
}

static void put_number(om_spelling *out, int64_t number, const char *after)
{
    char digits[sizeof "-9223372036854775808 * "];
    (void)snprintf(digits, sizeof digits, "%" PRId64 "%s", number, after);
    put(out, digits);
}

static void spell(om_spelling *out, om_size size);

static void spell_factor(om_spelling *out, om_size size)
{
    bool plain = !size.expr || om_symbol_of(size) >= 0;
    put(out, plain ? "" : "(");
    spell(out, size);
    put(out, plain ? "" : ")");
}

static void spell_atom(om_spelling *out, const om_atom *atom, bool alone)
{
    if (atom->name) {
        put(out, atom->name);
    } else if (atom->kind == OM_ATOM_DIV) {
        put(out, alone ? "" : "(");
        spell_factor(out, atom->a);
        put(out, " / ");
        spell_factor(out, atom->b);
        put(out, alone ? "" : ")");
    } else {
        put(out, atom->kind == OM_ATOM_MIN ? "min(" : "max(");
        spell(out, atom->a);
        put(out, ", ");
        spell(out, atom->b);
        put(out, ")");
    }
}

static void spell_term(om_spelling *out, const om_term *term, bool first)
{
    int64_t magnitude = term->coefficient < 0 ? -term->coefficient : term->coefficient;
    const char *minus = !first ? " - " : term->degree ? "0 - " : "-"; /* -a / 2 would round the other way */
    put(out, term->coefficient < 0 ? minus : first ? "" : " + ");
    if (magnitude != 1 || !term->degree)
        put_number(out, magnitude, term->degree ? " * " : "");
    for (int k = 0; k < term->degree; k++) {
        put(out, k ? " * " : "");
        spell_atom(out, term->atoms[k], magnitude == 1 && term->degree == 1);
    }
}

/* Stops once the text is full, since an expression shares its parts and its text cannot. */
static void spell(om_spelling *out, om_size size)
{
    if (!size.expr)
        put_number(out, size.hint, "");
    bool first = true;
    for (int negative = 0; size.expr && negative < 2; negative++) {
        for (int i = 0; i < size.expr->count && !is_full(out); i++) {
            if ((size.expr->terms[i].coefficient < 0) == negative) {
                spell_term(out, &size.expr->terms[i], first);
                first = false;
            }
        }
    }
}

om_spelling om_size_spell(om_size size)
{
    om_spelling text = {0};
    spell(&text, size);
    return text;
}

om_spelling om_sizes_spell(om_sizes list)
{
    om_spelling text = {0};
    put(&text, "[");
    for (int i = 0; i < list.count; i++) {
        put(&text, i ? "," : "");
        spell(&text, list.at[i]);
    }
    put(&text, "]");
    return text;
}

static void put_relation(om_spelling *out, om_relation relation, bool turned)
{
    static const char *const signs[] = {[OM_IS_EQUAL] = " == ", [OM_IS_UNEQUAL] = " != ", [OM_IS_AT_MOST] = " <= "};
    put(out, turned && relation == OM_IS_AT_MOST ? " >= " : signs[relation]);
}

/* The quotient a / d, if `p` is  sign * (a % d - *value). */
static const om_atom *find_remainder(const om_polynomial *p, int64_t sign, int64_t *value)
{
    for (const om_term *term = p->terms; term < p->terms + p->count; term++) {
        const om_atom *atom = term->degree == 1 ? term->atoms[0] : NULL;
        if (!atom || atom->kind != OM_ATOM_DIV || om_varies(atom->b))
            continue;
        om_polynomial rest = *p;
        om_polynomial_add(&rest, &(om_term){-sign}, atom->a);
        om_polynomial_add_term(&rest, &(om_term){sign * atom->b.hint, 1, {atom}});
        *value = rest.count ? -sign * rest.terms[0].coefficient : 0;
        if (!rest.overgrown && (!rest.count || !rest.terms[0].degree))
            return atom;
    }
    return NULL;
}

/* The terms that have this sign, as if they were positive. False if there are none. */
static bool spell_side(om_spelling *out, const om_polynomial *p, int64_t sign)
{
    bool first = true;
    for (int i = 0; i < p->count && p->terms[i].degree; i++) {
        om_term term = p->terms[i];
        term.coefficient *= sign;
        if (term.coefficient > 0)
            spell_term(out, &term, first);
        first &= term.coefficient < 0;
    }
    return !first;
}

/* The leading term is on the left and the constant on the right, and no term with a symbol is negative. */
static void spell_clause(om_spelling *out, const om_clause *c)
{
    const om_polynomial *p = &c->slack;
    int64_t sign = p->terms[0].coefficient < 0 ? -1 : 1;
    int64_t value;
    const om_atom *quotient = find_remainder(p, sign, &value);
    if (quotient) {
        spell_factor(out, quotient->a);
        put(out, " % ");
        spell(out, quotient->b);
    } else {
        spell_side(out, p, sign);
        value = p->terms[p->count - 1].degree ? 0 : -sign * p->terms[p->count - 1].coefficient;
    }
    put_relation(out, c->relation, sign > 0);
    bool has_terms = !quotient && spell_side(out, p, -sign);
    if (value || !has_terms)
        spell_term(out, &(om_term){value}, !has_terms);
}

static om_spelling spell_condition(const om_condition *condition, int most_clauses)
{
    om_spelling text = {0};
    om_clauses list;
    if (om_clauses_of(condition, &list) && list.count <= most_clauses) {
        for (int i = 0; i < list.count; i++) {
            put(&text, !i ? "" : list.any ? " or " : " and ");
            spell_clause(&text, &list.at[i]);
        }
        return text;
    }
    bool turn = !condition->a.expr;
    spell(&text, turn ? condition->b : condition->a);
    put_relation(&text, condition->relation, turn);
    spell(&text, turn ? condition->a : condition->b);
    return text;
}

om_spelling om_condition_spell(const om_condition *condition)
{
    return spell_condition(condition, 1);
}

om_spelling om_condition_describe(const om_condition *condition)
{
    return spell_condition(condition, OM_MAX_CLAUSES);
}

typedef struct {
    const char *at;
    om_name_finder *find;
    void *context;
    int depth;
    bool failed;
} parser;

static bool accept(parser *p, const char *token)
{
    p->at += strspn(p->at, " ");
    bool found = strncmp(p->at, token, strlen(token)) == 0;
    p->at += found ? strlen(token) : 0;
    return found;
}

static om_size parse_sum(parser *p);

static om_size parse_until(parser *p, const char *token)
{
    om_size size = parse_sum(p);
    p->failed |= !accept(p, token);
    return size;
}

static om_size parse_unsigned(parser *p)
{
    if (accept(p, "(") || accept(p, "floor("))
        return parse_until(p, ")");
    bool least = accept(p, "min(") || accept(p, "Min(");
    if (least || accept(p, "max(") || accept(p, "Max(")) {
        om_size a = parse_until(p, ",");
        om_size b = parse_until(p, ")");
        return least ? om_size_min(a, b) : om_size_max(a, b);
    }
    om_size size = {0};
    size_t length = 0;
    while (p->at[length] == '_' || isalnum((unsigned char)p->at[length]))
        length++;
    if (length && strspn(p->at, "0123456789") == length)
        size = om_fixed(strtoll(p->at, NULL, 10));
    else
        p->failed |= !length || !p->find(p->context, p->at, length, &size);
    p->at += length;
    return size;
}

static om_size parse_factor(parser *p)
{
    return accept(p, "-") ? om_size_sub(0, parse_unsigned(p)) : parse_unsigned(p);
}

static om_size parse_product(parser *p)
{
    om_size size = parse_factor(p);
    while (!p->failed) {
        bool divides = accept(p, "//") || accept(p, "/");
        bool multiplies = !divides && accept(p, "*");
        if (!divides && !multiplies && !accept(p, "%"))
            break;
        om_size other = parse_factor(p);
        size = divides ? om_size_div(size, other) : multiplies ? om_size_mul(size, other) : om_size_mod(size, other);
    }
    return size;
}

static om_size parse_sum(parser *p)
{
    p->failed |= ++p->depth > DEEPEST;
    om_size size = p->failed ? om_fixed(0) : parse_product(p);
    for (bool adds; !p->failed && ((adds = accept(p, "+")) || accept(p, "-"));) {
        om_size other = parse_product(p);
        size = adds ? om_size_add(size, other) : om_size_sub(size, other);
    }
    p->depth--;
    return size;
}

bool om_size_parse(const char *text, om_name_finder *find, void *context, om_size *out)
{
    parser p = {text, find, context, 0, false};
    *out = parse_sum(&p);
    return !p.failed && !p.at[strspn(p.at, " ")];
}

bool om_condition_parse(const char *text, om_name_finder *find, void *context, om_condition *out)
{
    parser p = {text, find, context, 0, false};
    om_size a = parse_sum(&p);
    bool turn = accept(&p, ">=");
    om_relation relation = turn || accept(&p, "<=") ? OM_IS_AT_MOST : accept(&p, "!=") ? OM_IS_UNEQUAL : OM_IS_EQUAL;
    om_size b;
    if (p.failed || (relation == OM_IS_EQUAL && !accept(&p, "==")) || !om_size_parse(p.at, find, context, &b))
        return false;
    *out = om_condition_of(turn ? b : a, relation, turn ? a : b);
    return true;
}
