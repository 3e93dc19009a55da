/* Arithmetic on sizes, which keeps expressions in their normal form. */
#include "ir/polynomial.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_ATOMS = 4096 }; /* which bounds the depth of every recursion over them */

static int64_t evaluate(const om_term *terms, int count, const int64_t *atoms)
{
    int64_t total = 0;
    for (const om_term *term = terms; term < terms + count; term++) {
        int64_t value = term->coefficient;
        for (int i = 0; i < term->degree; i++)
            value = om_saturating_mul(value, atoms ? atoms[term->atoms[i]->id] : term->atoms[i]->hint);
        total = om_saturating_add(total, value);
    }
    return total;
}

static om_digest digest_of(const om_polynomial *p)
{
    om_digest digest = {0};
    for (const om_term *term = p->terms; term < p->terms + p->count; term++) {
        uint64_t words[1 + OM_MAX_DEGREE] = {(uint64_t)term->coefficient};
        for (int i = 0; i < term->degree; i++)
            words[1 + i] = term->atoms[i]->key;
        digest = om_digest_add(digest, words, (size_t)(1 + term->degree) * sizeof *words);
    }
    return digest;
}

/* A narrow range can leave a strided axis with one size. Core ML cannot tell that, so we keep it varying too, unless it
 * is 1, which broadcasts. */
static bool has_quotient(const om_polynomial *p)
{
    for (const om_term *term = p->terms; term < p->terms + p->count; term++)
        for (int i = 0; i < term->degree; i++)
            if (term->atoms[i]->kind == OM_ATOM_DIV && term->atoms[i]->bounds.low > 1)
                return true;
    return false;
}

/* Takes no overgrown polynomial. */
static om_size intern(om_graph *g, const om_polynomial *p)
{
    int64_t hint = evaluate(p->terms, p->count, NULL);
    if (!p->count || !p->terms[0].degree)
        return om_fixed(hint);
    struct om_symbols *table = g->symbols;
    om_expr expr = {g, table->expressions.count, digest_of(p), .count = p->count};
    int found = om_map_get(&table->expressions_by_digest, &expr.digest, sizeof expr.digest);
    if (found >= 0)
        return (om_size){hint, table->expressions.at[found]};
    expr.bounds = om_polynomial_bounds(p, &(om_box){0});
    if (expr.bounds.low == expr.bounds.high && !has_quotient(p))
        return om_fixed(hint);
    for (int i = 0; i < p->count; i++)
        for (int k = 0; k < p->terms[i].degree; k++) {
            expr.symbols |= p->terms[i].atoms[k]->symbols;
            expr.from_data |= p->terms[i].atoms[k]->from_data;
        }
    expr.terms = om_arena_copy(&g->arena, p->terms, (size_t)p->count * sizeof *p->terms);
    const om_expr *kept = expr.terms ? om_arena_copy(&g->arena, &expr, sizeof expr) : NULL;
    if (kept && OM_APPEND(&g->arena, &table->expressions, kept) &&
        om_map_put(&g->arena, &table->expressions_by_digest, &kept->digest, sizeof kept->digest, kept->id))
        return (om_size){hint, kept};
    om_out_of_memory(g);
    return om_fixed(hint);
}

om_size om_size_of_atom(om_graph *g, const om_atom *atom)
{
    om_polynomial p;
    om_polynomial_clear(&p);
    om_polynomial_add_term(&p, &(om_term){1, 1, {atom}});
    return intern(g, &p);
}

om_size om_add_atom(om_graph *g, om_atom atom)
{
    struct om_symbols *table = g->symbols;
    atom.id = table->atoms.count;
    const om_atom *kept = om_arena_copy(&g->arena, &atom, sizeof atom);
    if (kept && OM_APPEND(&g->arena, &table->atoms, kept) &&
        om_map_put(&g->arena, &table->atoms_by_key, &kept->key, sizeof kept->key, kept->id))
        return om_size_of_atom(g, kept);
    om_out_of_memory(g);
    return om_fixed(atom.hint);
}

om_size om_add_symbol(om_graph *g, const char *name, int64_t low, int64_t high, int64_t hint)
{
    g->symbols = g->symbols ? g->symbols : OM_GRAPH_NEW(g, struct om_symbols, 1);
    int number = om_symbol_count(g);
    if (number >= OM_MAX_SYMBOLS) {
        om_fail(g, OM_UNSUPPORTED, "more than %d dimensions vary; give some of them one size", OM_MAX_SYMBOLS);
        return om_fixed(hint);
    }
    name = om_arena_printf(&g->arena, "%s", name);
    if (!name)
        om_out_of_memory(g);
    if (om_failed(g))
        return om_fixed(hint);
    om_size size = om_add_atom(g, (om_atom){.key = (uint64_t)number,
                                            .name = name,
                                            .hint = hint,
                                            .bounds = {(double)low, (double)high},
                                            .symbols = (uint64_t)1 << number});
    g->symbols->n_symbols = g->symbols->atoms.count;
    return size;
}

int om_symbol_count(const om_graph *g)
{
    return g->symbols ? g->symbols->n_symbols : 0;
}

const om_atom *om_symbol(const om_graph *g, int number)
{
    return g->symbols->atoms.at[number];
}

int om_expression_count(const om_graph *g)
{
    return g->symbols ? g->symbols->expressions.count : 0;
}

int om_symbol_of(om_size size)
{
    const om_term *term = size.expr && size.expr->count == 1 ? size.expr->terms : NULL;
    bool lone = term && term->coefficient == 1 && term->degree == 1;
    return lone && term->atoms[0]->kind == OM_ATOM_SYMBOL ? term->atoms[0]->id : -1;
}

static om_digest add_digest(om_digest digest, om_size size)
{
    return size.expr ? om_digest_add(digest, &size.expr->digest, sizeof size.expr->digest)
                     : om_digest_add(digest, &size.hint, sizeof size.hint);
}

om_digest om_digest_add_sizes(om_digest digest, om_sizes list)
{
    digest = om_digest_add(digest, &list.count, sizeof list.count);
    for (int i = 0; i < list.count; i++)
        digest = add_digest(digest, list.at[i]);
    return digest;
}

static uint64_t key_of(om_atom_kind kind, om_size a, om_size b)
{
    om_digest digest = add_digest(add_digest(om_digest_bytes(&kind, sizeof kind), a), b);
    return digest.low | (uint64_t)1 << 63; /* after the symbols */
}

static om_size make_atom(om_atom_kind kind, om_size a, om_size b)
{
    om_graph *g = om_graph_of(a, b);
    if (!g || g->symbols->atoms.count >= MOST_ATOMS) {
        int64_t first = om_pin(a);
        return om_fixed(om_apply_atom(kind, first, om_pin(b)));
    }
    bool swap = kind != OM_ATOM_DIV && (!a.expr || (b.expr && key_of(kind, b, a) < key_of(kind, a, b)));
    om_atom atom = {kind, .a = swap ? b : a, .b = swap ? a : b, .hint = om_apply_atom(kind, a.hint, b.hint)};
    atom.key = key_of(kind, atom.a, atom.b);
    int found = om_map_get(&g->symbols->atoms_by_key, &atom.key, sizeof atom.key);
    if (found >= 0)
        return om_size_of_atom(g, g->symbols->atoms.at[found]);
    atom.bounds = om_atom_bounds(&atom, &(om_box){0});
    atom.symbols = (a.expr ? a.expr->symbols : 0) | (b.expr ? b.expr->symbols : 0);
    atom.from_data = om_is_from_data(a) || om_is_from_data(b);
    return om_add_atom(g, atom);
}

static om_size add_multiple(om_size a, int64_t factor, om_size b)
{
    om_graph *g = om_graph_of(a, b);
    if (g) {
        om_polynomial p;
        om_polynomial_of(&p, a);
        om_polynomial_add(&p, &(om_term){factor}, b);
        if (!p.overgrown)
            return intern(g, &p);
    }
    int64_t first = om_pin(a);
    return om_fixed(om_saturating_add(first, om_saturating_mul(factor, om_pin(b))));
}

/* A detector adds up a count for each class. Those cannot be pinned, so a long sum of them becomes one atom. */
om_size(om_size_add)(om_size a, om_size b)
{
    enum { LONG_SUM = OM_MAX_TERMS / 4 };
    if (a.expr && a.expr->from_data && a.expr->count >= LONG_SUM)
        a = make_atom(OM_ATOM_MAX, a, om_fixed(om_size_low(a)));
    return add_multiple(a, 1, b);
}

om_size(om_size_sub)(om_size a, om_size b)
{
    return add_multiple(a, -1, b);
}

om_size(om_size_mul)(om_size a, om_size b)
{
    if (!a.expr)
        return b.expr ? add_multiple(om_fixed(0), a.hint, b) : om_fixed(om_saturating_mul(a.hint, b.hint));
    om_polynomial p;
    om_polynomial_clear(&p);
    for (int i = 0; i < a.expr->count; i++)
        om_polynomial_add(&p, &a.expr->terms[i], b);
    return p.overgrown ? om_size_mul(om_pin(a), b) : intern(a.expr->g, &p);
}

bool(om_divides)(om_size b, om_size a, om_size *quotient)
{
    om_graph *g = om_graph_of(a, b);
    if (om_same(b, 0) || (!g && om_apply_atom(OM_ATOM_DIV, a.hint, b.hint) * b.hint != a.hint))
        return false;
    if (!g && quotient)
        *quotient = om_fixed(a.hint / b.hint);
    if (!g)
        return true;
    om_polynomial rest;
    om_polynomial result;
    om_polynomial_of(&rest, a);
    om_polynomial_clear(&result);
    const om_term *leading = b.expr ? b.expr->terms : &(om_term){b.hint};
    while (rest.count) {
        om_term term;
        if (rest.overgrown || result.overgrown || !om_term_divides(leading, rest.terms, &term))
            return false;
        om_polynomial_add_term(&result, &term);
        term.coefficient = -term.coefficient;
        om_polynomial_add(&rest, &term, b);
    }
    if (rest.overgrown || result.overgrown)
        return false;
    if (quotient)
        *quotient = intern(g, &result);
    return true;
}

/* `rest` has coefficients in [0, divisor). */
static om_size divide_remainder(om_graph *g, om_polynomial *rest, int64_t divisor)
{
    int64_t common = divisor;
    for (int i = 0; i < rest->count && rest->terms[i].degree; i++)
        common = om_common_divisor(common, rest->terms[i].coefficient);
    om_polynomial reduced;
    om_polynomial_clear(&reduced);
    const om_atom *inner = NULL;
    for (om_term *term = rest->terms; term < rest->terms + rest->count; term++) {
        term->coefficient /= common;
        const om_atom *atom = term->coefficient == 1 && term->degree == 1 ? term->atoms[0] : NULL;
        if (!inner && atom && atom->kind == OM_ATOM_DIV && !atom->b.expr && atom->b.hint <= OM_MAX_ELEMENTS / divisor)
            inner = atom;
        else
            om_polynomial_add_term(&reduced, term);
    }
    om_size others = intern(g, &reduced);
    if (!inner)
        return make_atom(OM_ATOM_DIV, others, om_fixed(divisor / common));
    /* (a / e + b) / d  is  (a + b e) / (d e), which keeps a chain of strided layers to one division. */
    return om_size_div(om_size_add(inner->a, om_size_mul(others, inner->b)), divisor / common * inner->b.hint);
}

om_size(om_size_div)(om_size a, om_size b)
{
    om_size quotient;
    if (om_size_low(b) > 0 && om_divides(b, a, &quotient))
        return quotient;
    if (!a.expr || b.expr || b.hint <= 0 || b.hint > OM_MAX_ELEMENTS)
        return make_atom(OM_ATOM_DIV, a, b);
    om_polynomial whole;
    om_polynomial rest;
    om_polynomial_clear(&whole);
    om_polynomial_clear(&rest);
    for (int i = 0; i < a.expr->count; i++) {
        om_term term = a.expr->terms[i];
        term.coefficient = om_apply_atom(OM_ATOM_DIV, term.coefficient, b.hint);
        om_polynomial_add_term(&whole, &term);
        term.coefficient = a.expr->terms[i].coefficient - term.coefficient * b.hint;
        om_polynomial_add_term(&rest, &term);
    }
    /* Rounding -n down is rounding n up, and this gives both one form: that with the smaller leading coefficient. */
    if (rest.count && rest.terms[0].degree && 2 * rest.terms[0].coefficient > b.hint)
        return om_size_sub(0, om_size_div(om_size_sub(b.hint - 1, a), b));
    quotient = intern(a.expr->g, &whole);
    return om_size_add(quotient, divide_remainder(a.expr->g, &rest, b.hint));
}

om_size(om_size_ceil_div)(om_size a, om_size b)
{
    return om_size_add(om_size_div(om_size_sub(a, 1), b), om_size_at_most(1, b));
}

om_size(om_size_mod)(om_size a, om_size b)
{
    return om_size_sub(a, om_size_mul(om_size_div(a, b), b));
}

static om_interval bounds(om_size size)
{
    return om_size_bounds(size, &(om_box){0});
}

bool(om_surely_le)(om_size a, om_size b)
{
    if (a.hint > b.hint || (!a.expr && !b.expr))
        return a.hint <= b.hint;
    if (bounds(a).high <= bounds(b).low)
        return true;
    om_polynomial difference;
    om_polynomial_of(&difference, b);
    om_polynomial_add(&difference, &(om_term){-1}, a);
    return om_polynomial_bounds(&difference, &(om_box){0}).low >= 0;
}

om_size(om_size_min)(om_size a, om_size b)
{
    if (om_surely_le(a, b))
        return a;
    return om_surely_le(b, a) ? b : make_atom(OM_ATOM_MIN, a, b);
}

om_size(om_size_max)(om_size a, om_size b)
{
    if (om_surely_le(a, b))
        return b;
    return om_surely_le(b, a) ? a : make_atom(OM_ATOM_MAX, a, b);
}

om_size(om_size_at_most)(om_size a, om_size b)
{
    if (om_surely_le(a, b))
        return om_fixed(1);
    if (!om_graph_of(a, b) || bounds(a).low > bounds(b).high)
        return om_fixed(0);
    return om_size_min(om_size_max(om_size_add(om_size_sub(b, a), 1), 0), 1);
}

static int64_t saturated(double bound)
{
    return fabs(bound) < 0x1p62 ? (int64_t)bound : bound < 0 ? INT64_MIN : INT64_MAX;
}

int64_t om_size_low(om_size size)
{
    return size.expr ? saturated(size.expr->bounds.low) : size.hint;
}

int64_t om_size_high(om_size size)
{
    return size.expr ? saturated(size.expr->bounds.high) : size.hint;
}

typedef struct {
    const om_size *symbols;
    struct {
        om_size size;
        bool done;
    } * atoms;
} substitution;

static om_size substitute(substitution *s, om_size size);

static om_size substitute_atom(substitution *s, const om_atom *atom)
{
    if (atom->kind == OM_ATOM_SYMBOL)
        return s->symbols[atom->id];
    if (atom->kind == OM_ATOM_COUNT)
        return substitute(s, atom->b);
    if (!s->atoms[atom->id].done) {
        om_size a = substitute(s, atom->a);
        om_size b = substitute(s, atom->b);
        s->atoms[atom->id].size = atom->kind == OM_ATOM_DIV   ? om_size_div(a, b)
                                  : atom->kind == OM_ATOM_MIN ? om_size_min(a, b)
                                                              : om_size_max(a, b);
        s->atoms[atom->id].done = true;
    }
    return s->atoms[atom->id].size;
}

static om_size substitute(substitution *s, om_size size)
{
    om_size total = size.expr ? om_fixed(0) : size;
    for (int i = 0; size.expr && i < size.expr->count; i++) {
        const om_term *term = &size.expr->terms[i];
        om_size value = om_fixed(term->coefficient);
        for (int k = 0; k < term->degree; k++)
            value = om_size_mul(value, substitute_atom(s, term->atoms[k]));
        total = om_size_add(total, value);
    }
    return total;
}

om_size om_substitute(om_size size, const om_size *symbols)
{
    if (!size.expr)
        return size;
    substitution s = {symbols, calloc((size_t)size.expr->g->symbols->atoms.count, sizeof *s.atoms)};
    if (!s.atoms) {
        om_out_of_memory(size.expr->g);
        return om_fixed(size.hint);
    }
    size = substitute(&s, size);
    free(s.atoms);
    return size;
}

static int atom_count(const om_graph *g)
{
    return g->symbols ? g->symbols->atoms.count : 0;
}

size_t om_point_bytes(const om_graph *g)
{
    return ((size_t)atom_count(g) + 1) * sizeof(int64_t);
}

void om_point_move(const om_graph *g, const int64_t *symbols, om_point point)
{
    for (int i = 0; i < atom_count(g); i++) {
        const om_atom *atom = g->symbols->atoms.at[i];
        point.atoms[i] = atom->kind == OM_ATOM_SYMBOL ? symbols[i]
                         : atom->kind == OM_ATOM_COUNT
                             ? om_size_at(point, atom->b)
                             : om_apply_atom(atom->kind, om_size_at(point, atom->a), om_size_at(point, atom->b));
    }
}

om_status om_point_create(const om_graph *g, const int64_t *symbols, om_point *out, om_error *error)
{
    out->atoms = calloc(1, om_point_bytes(g));
    if (!out->atoms)
        return om_no_memory(error);
    om_point_move(g, symbols, *out);
    return OM_OK;
}

void om_point_free(om_point *point)
{
    free(point->atoms);
    point->atoms = NULL;
}

int64_t om_size_at(om_point point, om_size size)
{
    return size.expr ? evaluate(size.expr->terms, size.expr->count, point.atoms) : size.hint;
}

om_ints om_sizes_at(om_point point, om_sizes list)
{
    om_ints values = {list.count};
    for (int i = 0; i < list.count; i++)
        values.at[i] = om_size_at(point, list.at[i]);
    return values;
}
