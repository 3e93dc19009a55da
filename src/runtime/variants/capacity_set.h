/* The capacity programs of a model: which serves a call, and when to compile another.
 *
 * A call that none covers gets a new one as soon as two shapes have been seen. Now and then, a tighter one is added if
 * the padding so far would have repaid it. Compiles are rationed, so no pattern of calls keeps the compiler busy.
 *
 * The unit's lock is held on entry and on return. */
#ifndef OM_RUNTIME_VARIANTS_CAPACITY_SET_H
#define OM_RUNTIME_VARIANTS_CAPACITY_SET_H

#include "runtime/variants/capacity_choice.h"
#include "runtime/variants/capacity_memory.h"
#include "runtime/variants/loader.h"

/* Starts with its first two members. */
typedef struct om_capacity_set {
    om_loader *loader;
    om_variant_table *table;
    om_arena arena;
    om_capacity_programs programs;
    OM_LIST(om_digest) recalled; /* the kins that the cache has been asked about */
    om_survey_of_sizes survey;   /* if it has a contract */
    int64_t calls, next_review, attempts;
    om_error obstacle; /* why the latest program could not be made, or serves only some sizes */
    int failures;
    double work, useful_work; /* of all padded calls */
    double reviewed_work;     /* `work` at the latest review */
    double avoidable_work;    /* since then, on padding that nobody asked for */
} om_capacity_set;

void om_capacities_free(om_capacity_set *set);

/* What serves a call. With a program, the variant's outputs are typed, and om_capacities_finish must follow. */
typedef struct om_cover {
    om_capacity_program *program; /* or NULL */
    bool is_coming;               /* one is being compiled, so the variant needs none of its own */
    double work;                  /* of the call, without padding */
} om_cover;

/* With `only_declared`, it compiles no program but those that Dims asks for. */
om_status om_capacities_cover(om_capacity_set *set, om_variant *variant, om_load_mode mode, bool only_declared,
                              om_cover *out, om_error *error);
void om_capacities_finish(om_capacity_set *set, const om_cover *cover, bool served);

/* Appends members of a JSON object. */
void om_capacities_describe(const om_capacity_set *set, om_text *out);

#endif
