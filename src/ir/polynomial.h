/* Expressions while they are worked on, and their bounds. Only the files of ir/ that deal in sizes need this. */
#ifndef OM_IR_POLYNOMIAL_H
#define OM_IR_POLYNOMIAL_H

#include "base/map.h"
#include "ir/count.h"
#include "ir/guard.h"

struct om_symbols {
    int n_symbols;
    OM_LIST(const om_atom *) atoms;
    OM_LIST(const om_expr *) expressions;
    om_map atoms_by_key, expressions_by_digest, guards_by_condition;
    OM_LIST(om_guard) guards;
    om_sizes usually_zero;
    OM_LIST(om_value) witnesses;
    OM_LIST(om_run_time_check) checks;
};

/* Its terms are in order and none is 0. Too large a one is `overgrown`, and then means nothing. */
typedef struct om_polynomial {
    int count;
    bool overgrown;
    om_term terms[OM_MAX_TERMS];
} om_polynomial;

static inline void om_polynomial_clear(om_polynomial *p)
{
    p->count = 0;
    p->overgrown = false;
}

void om_polynomial_add_term(om_polynomial *p, const om_term *term);
/* p += factor * size, where `factor` is any term. */
void om_polynomial_add(om_polynomial *p, const om_term *factor, om_size size);
void om_polynomial_of(om_polynomial *p, om_size size);
/* The quotient of two terms, if there is one. */
bool om_term_divides(const om_term *divisor, const om_term *term, om_term *quotient);

/* Bounds where each symbol lies in an interval of `symbols`, or in its own if that is NULL. `atoms` has an entry for
 * each atom, and remembers its bounds for as long as `stamp` stays the same. */
typedef struct om_box {
    const om_interval *symbols;
    struct om_atom_bounds {
        om_interval bounds;
        int64_t stamp;
    } * atoms;
    int64_t stamp;
} om_box;

om_interval om_polynomial_bounds(const om_polynomial *p, om_box *box);
om_interval om_size_bounds(om_size size, om_box *box);
/* From the bounds of its operands. */
om_interval om_atom_bounds(const om_atom *atom, om_box *box);

/* The slack stands in the relation to 0: it is 0, is not, or is at least that. */
typedef struct om_clause {
    om_relation relation;
    om_polynomial slack;
} om_clause;

enum { OM_MAX_CLAUSES = 4 };

/* All of them hold, or `any` does. */
typedef struct om_clauses {
    bool any;
    int count;
    om_clause at[OM_MAX_CLAUSES];
} om_clauses;

/* The same within the symbols' ranges, with as few minima and maxima as can be. False if no such list says it. */
bool om_clauses_of(const om_condition *condition, om_clauses *out);

/* Gives the atom an id, and keeps it. */
om_size om_add_atom(om_graph *g, om_atom atom);
/* Takes the place of a guard whose sizes come from data. */
void om_guard_at_run_time(om_guard_kind kind, om_condition condition);

/* The graph that either belongs to, or NULL. */
static inline om_graph *om_graph_of(om_size a, om_size b)
{
    return a.expr ? a.expr->g : b.expr ? b.expr->g : NULL;
}

int64_t om_saturating_add(int64_t a, int64_t b);
int64_t om_saturating_mul(int64_t a, int64_t b);
int64_t om_common_divisor(int64_t a, int64_t b);
int64_t om_apply_atom(om_atom_kind kind, int64_t a, int64_t b);

#endif
