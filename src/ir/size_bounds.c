/* Bounds on expressions. Plain interval arithmetic forgets that  n - n / 2  has the same n twice, so two steps keep
 * such connections: a minimum or maximum is taken case by case, and a quotient counts as a fraction less a small
 * remainder. */
#include "ir/polynomial.h"

#include <math.h>

enum { MOST_CASES = 4 }; /* minima and maxima that are split, one within the other */

static om_interval sum(om_interval a, om_interval b)
{
    return (om_interval){a.low + b.low, a.high + b.high};
}

static om_interval product(om_interval a, om_interval b)
{
    double corners[] = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
    return (om_interval){fmin(fmin(corners[0], corners[1]), fmin(corners[2], corners[3])),
                         fmax(fmax(corners[0], corners[1]), fmax(corners[2], corners[3]))};
}

static om_interval just(double value)
{
    return (om_interval){value, value};
}

static om_interval overlap(om_interval a, om_interval b)
{
    return (om_interval){fmax(a.low, b.low), fmin(a.high, b.high)};
}

static om_interval extreme(bool least, om_interval a, om_interval b)
{
    if (least)
        return (om_interval){fmin(a.low, b.low), fmin(a.high, b.high)};
    return (om_interval){fmax(a.low, b.low), fmax(a.high, b.high)};
}

om_interval om_atom_bounds(const om_atom *atom, om_box *box)
{
    om_interval a = om_size_bounds(atom->a, box);
    om_interval b = om_size_bounds(atom->b, box);
    if (atom->kind != OM_ATOM_DIV)
        return extreme(atom->kind == OM_ATOM_MIN, a, b);
    if (b.high < 1)
        return just(0);
    double least = fmax(b.low, 1);
    om_interval q = {floor(fmin(a.low / least, a.low / b.high)), floor(fmax(a.high / least, a.high / b.high))};
    return b.low < 1 ? (om_interval){fmin(q.low, 0), fmax(q.high, 0)} : q;
}

static om_interval bounds_of(const om_atom *atom, om_box *box)
{
    if (!box->symbols || atom->kind == OM_ATOM_COUNT)
        return atom->bounds;
    if (atom->kind == OM_ATOM_SYMBOL)
        return box->symbols[atom->id];
    struct om_atom_bounds *known = &box->atoms[atom->id];
    if (known->stamp != box->stamp)
        *known = (struct om_atom_bounds){om_atom_bounds(atom, box), box->stamp};
    return known->bounds;
}

static om_interval termwise(const om_term *terms, int count, om_box *box)
{
    om_interval total = just(0);
    for (const om_term *term = terms; term < terms + count; term++) {
        om_interval value = just((double)term->coefficient);
        for (int i = 0; i < term->degree; i++)
            value = product(value, bounds_of(term->atoms[i], box));
        total = sum(total, value);
    }
    return total;
}

/* A term that is a multiple of one atom that can be taken apart. The newest, since it may hold the others. */
static const om_term *find_linear(const om_polynomial *p)
{
    const om_term *found = NULL;
    for (const om_term *term = p->terms; term < p->terms + p->count; term++) {
        const om_atom *atom = term->degree == 1 ? term->atoms[0] : NULL;
        if (!atom || atom->name || (atom->kind == OM_ATOM_DIV && atom->b.expr))
            continue;
        found = found && found->atoms[0]->id > atom->id ? found : term;
    }
    return found;
}

/* scale * (p without the term) + the term's coefficient * size */
static void replace(om_polynomial *out, const om_polynomial *p, const om_term *term, int64_t scale, om_size size)
{
    om_polynomial_clear(out);
    for (int i = 0; i < p->count; i++) {
        om_term other = p->terms[i];
        other.coefficient = &p->terms[i] == term ? 0 : om_saturating_mul(other.coefficient, scale);
        om_polynomial_add_term(out, &other);
    }
    om_polynomial_add(out, &(om_term){term->coefficient}, size);
}

static om_interval refine(const om_polynomial *p, om_box *box, int cases)
{
    if (p->overgrown)
        return (om_interval){-INFINITY, INFINITY};
    om_interval plain = termwise(p->terms, p->count, box);
    bool lone = p->count == 1 || (p->count == 2 && p->terms[1].degree == 0);
    const om_term *term = plain.low == plain.high || lone ? NULL : find_linear(p);
    if (!term || (term->atoms[0]->kind != OM_ATOM_DIV && cases == MOST_CASES))
        return plain;

    const om_atom *atom = term->atoms[0];
    om_polynomial next;
    if (atom->kind == OM_ATOM_DIV) { /* d * (a / d) is a, less a remainder */
        double d = (double)atom->b.hint;
        replace(&next, p, term, atom->b.hint, atom->a);
        om_interval remainder = product(just((double)-term->coefficient), (om_interval){0, d - 1});
        om_interval scaled = sum(refine(&next, box, cases), remainder);
        return overlap(plain, (om_interval){ceil(scaled.low / d), floor(scaled.high / d)});
    }
    replace(&next, p, term, 1, atom->a);
    om_interval first = refine(&next, box, cases + 1);
    replace(&next, p, term, 1, atom->b);
    bool least = (atom->kind == OM_ATOM_MIN) == (term->coefficient > 0);
    return overlap(plain, extreme(least, first, refine(&next, box, cases + 1)));
}

om_interval om_polynomial_bounds(const om_polynomial *p, om_box *box)
{
    return refine(p, box, 0);
}

om_interval om_size_bounds(om_size size, om_box *box)
{
    if (!size.expr)
        return just((double)size.hint);
    if (!box->symbols)
        return size.expr->bounds;
    om_interval plain = overlap(size.expr->bounds, termwise(size.expr->terms, size.expr->count, box));
    if (plain.low == plain.high)
        return plain;
    om_polynomial p;
    om_polynomial_of(&p, size);
    return overlap(plain, refine(&p, box, 0));
}
