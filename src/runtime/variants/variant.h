/* A model for one set of input shapes and known values: its host executable and its program, each made on demand. */
#ifndef OM_RUNTIME_VARIANTS_VARIANT_H
#define OM_RUNTIME_VARIANTS_VARIANT_H

#include <stdatomic.h>

#include "runtime/engines/program.h"

typedef enum { OM_VARIANT_COLD, OM_VARIANT_LOADING, OM_VARIANT_LOADED, OM_VARIANT_REFUSED } om_variant_state;

typedef struct om_variant {
    om_unit *unit;
    om_arena arena;
    om_tensor *inputs;       /* as om_lower takes them */
    const char *label;       /* the inputs, for people */
    const om_family *family; /* only the flexible program has one: its shapes */

    pthread_mutex_t building; /* held to set the next three. Only a variant without users loses its host */
    bool typed;
    om_type *outputs;
    _Atomic(om_executable *) host;

    /* Under the unit's lock. */
    om_variant_state state;
    om_program *program; /* stays while the variant has users */
    om_notes notes;
    int users;
    bool bound;                /* the flexible program serves it, or did when it was last loaded */
    bool misfit;               /* that program has been found not to */
    bool needs_host;           /* the program has passed a call on to the host */
    int64_t calls, host_calls; /* finished ones */
    int64_t calls_since_load;
    int64_t last_used;            /* on the clock of its set */
    int64_t streak, streak_start; /* sightings while cold, and when the first of them was */
    om_work_item job;

    _Atomic int64_t checked_padding; /* the most padding that has been shown to leave its answers alone */
} om_variant;

om_digest om_variant_key(const om_unit *unit, const om_tensor *inputs);

om_status om_variant_create(om_unit *unit, const om_tensor *inputs, om_variant **out, om_error *error);
void om_variant_destroy(om_variant *variant);

/* Sets `outputs`. */
om_status om_variant_infer(om_variant *variant, om_error *error);
/* Sets `outputs` and `host`. */
om_status om_variant_build_host(om_variant *variant, om_error *error);
/* For a variant without users. */
void om_variant_drop_host(om_variant *variant);

/* Runs on `program`, or on the host if that is NULL or, without Strict, cannot serve this call. */
om_status om_variant_run(om_variant *variant, om_program *program, const om_tensor *inputs, om_outputs outputs,
                         bool *on_host, om_error *error);
om_status om_variant_run_on_host(om_variant *variant, const om_tensor *inputs, om_outputs outputs, om_error *error);

/* Under Strict, fails with `cause`. Else notes it, and that the host serves the variant from now on. */
om_status om_variant_refuse(om_variant *variant, const om_error *cause, om_error *error);

/* Appends its JSON. The caller holds the unit's lock. */
void om_variant_describe(const om_variant *variant, const char *key, om_text *out);

#endif
