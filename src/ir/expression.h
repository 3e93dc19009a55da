/* What a size that varies is made of, for those who evaluate, print or emit one.
 *
 * An expression is a polynomial with integer coefficients, over atoms: symbols, and the operations that a polynomial
 * cannot say. */
#ifndef OM_IR_EXPRESSION_H
#define OM_IR_EXPRESSION_H

#include "ir/graph.h"

enum { OM_MAX_SYMBOLS = 64, OM_MAX_TERMS = 64, OM_MAX_DEGREE = 8 };

typedef struct om_interval {
    double low, high;
} om_interval;

typedef enum { OM_ATOM_SYMBOL, OM_ATOM_DIV, OM_ATOM_MIN, OM_ATOM_MAX, OM_ATOM_COUNT } om_atom_kind;

typedef struct om_atom {
    om_atom_kind kind;
    int id;           /* above those of the atoms within it. A symbol's is its number, since symbols come first */
    uint64_t key;     /* orders atoms by their content, so that no form depends on the order of building */
    om_size a, b;     /* of a count (count.h): the number of its witness, and the most that it can be */
    const char *name; /* a symbol's or a count's */
    int64_t hint;
    om_interval bounds;
    uint64_t symbols; /* a bit for each that it depends on */
    bool from_data;   /* it is a count, or holds one */
} om_atom;

typedef struct om_term {
    int64_t coefficient;
    int degree;
    const om_atom *atoms[OM_MAX_DEGREE]; /* by key */
} om_term;

struct om_expr {
    om_graph *g;
    int id; /* an index for side tables */
    om_digest digest;
    om_interval bounds;
    uint64_t symbols;
    bool from_data;
    int count;
    const om_term *terms; /* the highest degree first, so a constant term is last */
};

static inline bool om_is_from_data(om_size size)
{
    return size.expr && size.expr->from_data;
}

/* Adds a symbol that lies in [low, high]. All symbols are added before any other expression is made. */
om_size om_add_symbol(om_graph *g, const char *name, int64_t low, int64_t high, int64_t hint);
int om_symbol_count(const om_graph *g);
const om_atom *om_symbol(const om_graph *g, int number);
/* The number of the symbol that `size` is, or -1. */
int om_symbol_of(om_size size);
int om_expression_count(const om_graph *g);

om_size om_size_of_atom(om_graph *g, const om_atom *atom);
/* `size` with each symbol replaced by its entry in `symbols`, which may belong to another graph. Here and at
 * a point, a count is the most that it can be. */
om_size om_substitute(om_size size, const om_size *symbols);

/* It does not depend on the hints. */
om_digest om_digest_add_sizes(om_digest digest, om_sizes list);

/* A value for each symbol, and with them for each atom. Reading it changes nothing, so threads may share the graph. */
typedef struct om_point {
    int64_t *atoms; /* by id */
} om_point;

om_status om_point_create(const om_graph *g, const int64_t *symbols, om_point *out, om_error *error);
void om_point_free(om_point *point);
/* For a point in the caller's own memory. */
size_t om_point_bytes(const om_graph *g);
void om_point_move(const om_graph *g, const int64_t *symbols, om_point point);
int64_t om_size_at(om_point point, om_size size);
om_ints om_sizes_at(om_point point, om_sizes list);
/* With numbers in the place of expressions. */
om_attrs om_attrs_at(om_point point, const om_attrs *attrs);

/* Reads what om_size_spell writes, and what exporters write for a dimension: + - * / // %, parentheses, min, max and
 * floor. `find` gives the size that a name stands for. False if the text is none of that. */
typedef bool om_name_finder(void *context, const char *name, size_t length, om_size *out);
bool om_size_parse(const char *text, om_name_finder *find, void *context, om_size *out);

#endif
