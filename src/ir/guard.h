/* Guards: the conditions on its symbols under which a graph is right. size.h says how they arise.
 *
 * Each guard was recorded with all earlier ones holding. So for given sizes the first that fails decides: a requirement
 * means that the model does not take them, and an assumption that this graph does not. */
#ifndef OM_IR_GUARD_H
#define OM_IR_GUARD_H

#include "ir/expression.h"

typedef enum { OM_IS_EQUAL, OM_IS_UNEQUAL, OM_IS_AT_MOST } om_relation;

typedef struct om_condition {
    om_size a;
    om_relation relation;
    om_size b;
    om_size slack; /* b - a */
} om_condition;

typedef enum {
    OM_REQUIRED,
    OM_BROADCAST, /* an equality that is required, unless a or b is 1; there it is assumed */
    OM_ASSUMED
} om_guard_kind;

typedef struct om_guard {
    om_guard_kind kind;
    om_condition condition;
    const om_origin *origin; /* may be NULL */
    const char *reason;      /* for an assumption that is Core ML's demand, not the lowering's choice; else NULL */
} om_guard;

typedef struct om_guards {
    const om_guard *at;
    int count;
} om_guards;

/* Valid until the next is recorded. */
om_guards om_guards_of(const om_graph *g);

/* The differences that om_usually_eq has been told of; the first few. */
om_sizes om_usually_zero(const om_graph *g);

om_condition om_condition_of(om_size a, om_relation relation, om_size b);
om_condition om_negated(om_condition condition);
bool om_holds_at(om_point point, const om_condition *condition);
/* "seq <= 512". */
om_spelling om_condition_spell(const om_condition *condition);
/* For people only, since it may join comparisons: "seq <= 3 or seq >= 8". */
om_spelling om_condition_describe(const om_condition *condition);
/* The reverse of om_condition_spell, as om_size_parse. */
bool om_condition_parse(const char *text, om_name_finder *find, void *context, om_condition *out);

/* With the current origin. One that is there already, or always holds, is dropped. */
void om_record_guard(om_guard_kind kind, om_condition condition, const char *reason);

/* The first guard that fails, or NULL. */
const om_guard *om_failed_guard(const om_graph *g, om_point point);
/* Whether that failure shows that the model itself does not take the sizes. */
bool om_is_models_own(const om_guard *guard, om_point point);

/* Of two sizes that are required to be equal. */
om_size om_simpler(om_size a, om_size b);
bool om_require_broadcast(om_size a, om_size b);
/* Assumes a <= b, for the sake of a limit that `reason` states. False if that fails at the hints. */
bool om_assume_limit(om_size a, om_size b, const char *reason);

/* Looking for sizes, by splitting the symbols' intervals until bounds decide. It never samples. */

/* The sizes to look among: for each symbol an interval, and the value that it should be near. */
typedef struct om_domain {
    om_interval symbols[OM_MAX_SYMBOLS];
    int64_t preferred[OM_MAX_SYMBOLS];
} om_domain;

typedef enum { OM_NO_SUCH_SIZES, OM_SIZES_FOUND, OM_SEARCH_TOO_LONG } om_search_result;

/* All that the symbols may be, with the hints preferred. */
om_domain om_domain_of(const om_graph *g);

/* Looks for sizes that meet the `goals`, and the requirements among the first `n_guards` guards. `found` gets a value
 * for each symbol. Running out of memory is recorded in `g`. */
om_search_result om_find_sizes(om_graph *g, const om_domain *domain, const om_condition *goals, int n_goals,
                               int n_guards, int64_t *found);

/* Looks for sizes that the model may take and the graph does not. `*guard` is then the position of the one that
 * they break, or that could not be proved; else it is the number of guards. */
om_search_result om_find_unserved_sizes(om_graph *g, const om_domain *domain, int *guard, int64_t *found);

typedef struct om_multiples {
    uint64_t symbols; /* a bit for each */
    int64_t factor;
} om_multiples;

/* The least factor whose multiples, for the symbols that the requirements divide, are sure to meet all requirements.
 * No symbols if there is none. */
om_status om_find_multiples(const om_graph *g, om_multiples *out, om_error *error);

/* What a symbol must be, in terms of the others, for the varying size `zero` to be 0. False if no size says that. */
bool om_solve_for(om_graph *g, om_size zero, int symbol, om_size *out);

#endif
