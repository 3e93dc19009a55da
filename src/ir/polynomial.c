#include "ir/polynomial.h"

#include <string.h>

/* Sums of such coefficients, times sizes, stay exact in a double. */
#define LARGEST_COEFFICIENT ((int64_t)1 << 40)

int64_t om_saturating_add(int64_t a, int64_t b)
{
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? (a < 0 ? INT64_MIN : INT64_MAX) : sum;
}

int64_t om_saturating_mul(int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? ((a < 0) != (b < 0) ? INT64_MIN : INT64_MAX) : product;
}

int64_t om_common_divisor(int64_t a, int64_t b)
{
    return b ? om_common_divisor(b, a % b) : a < 0 ? -a : a;
}

int64_t om_apply_atom(om_atom_kind kind, int64_t a, int64_t b)
{
    if (kind == OM_ATOM_DIV)
        return b > 0 ? a / b - (a % b < 0) : 0;
    return kind == OM_ATOM_MIN ? OM_MIN(a, b) : OM_MAX(a, b);
}

/* The graded lexicographic order, which multiplication keeps, as long division needs. */
static int compare_terms(const om_term *a, const om_term *b)
{
    if (a->degree != b->degree)
        return a->degree > b->degree ? -1 : 1;
    for (int i = 0; i < a->degree; i++)
        if (a->atoms[i] != b->atoms[i])
            return a->atoms[i]->key < b->atoms[i]->key ? -1 : 1;
    return 0;
}

static bool is_too_large(int64_t coefficient)
{
    return coefficient > LARGEST_COEFFICIENT || coefficient < -LARGEST_COEFFICIENT;
}

void om_polynomial_add_term(om_polynomial *p, const om_term *term)
{
    p->overgrown |= is_too_large(term->coefficient);
    if (p->overgrown || !term->coefficient)
        return;
    om_term *at = p->terms;
    om_term *end = p->terms + p->count;
    while (at < end && compare_terms(at, term) < 0)
        at++;
    if (at < end && compare_terms(at, term) == 0) {
        at->coefficient += term->coefficient;
        p->overgrown |= is_too_large(at->coefficient);
        if (!at->coefficient) {
            memmove(at, at + 1, (size_t)(end - at - 1) * sizeof *at);
            p->count--;
        }
    } else if (p->count < OM_MAX_TERMS) {
        memmove(at + 1, at, (size_t)(end - at) * sizeof *at);
        *at = *term;
        p->count++;
    } else {
        p->overgrown = true;
    }
}

static void add_product(om_polynomial *p, const om_term *a, const om_term *b)
{
    om_term product = {om_saturating_mul(a->coefficient, b->coefficient)};
    p->overgrown |= a->degree + b->degree > OM_MAX_DEGREE;
    for (int i = 0, k = 0; !p->overgrown && (i < a->degree || k < b->degree);) {
        bool first = k == b->degree || (i < a->degree && a->atoms[i]->key <= b->atoms[k]->key);
        product.atoms[product.degree++] = first ? a->atoms[i++] : b->atoms[k++];
    }
    om_polynomial_add_term(p, &product);
}

void om_polynomial_add(om_polynomial *p, const om_term *factor, om_size size)
{
    if (!size.expr)
        add_product(p, factor, &(om_term){size.hint});
    for (int i = 0; size.expr && i < size.expr->count; i++)
        add_product(p, factor, &size.expr->terms[i]);
}

void om_polynomial_of(om_polynomial *p, om_size size)
{
    om_polynomial_clear(p);
    om_polynomial_add(p, &(om_term){1}, size);
}

bool om_term_divides(const om_term *divisor, const om_term *term, om_term *quotient)
{
    if (term->coefficient % divisor->coefficient)
        return false;
    *quotient = (om_term){term->coefficient / divisor->coefficient};
    int used = 0;
    for (int i = 0; i < term->degree; i++) {
        if (used < divisor->degree && divisor->atoms[used] == term->atoms[i])
            used++;
        else
            quotient->atoms[quotient->degree++] = term->atoms[i];
    }
    return used == divisor->degree;
}
