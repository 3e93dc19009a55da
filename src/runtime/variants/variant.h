/* A model for one set of input shapes and known values: its host executable and its program, each made on demand. */
#ifndef OM_RUNTIME_VARIANTS_VARIANT_H
#define OM_RUNTIME_VARIANTS_VARIANT_H

#include <stdatomic.h>

#include "runtime/engines/program.h"

typedef enum { OM_VARIANT_COLD, OM_VARIANT_LOADING, OM_VARIANT_LOADED, OM_VARIANT_REFUSED } om_variant_state;

typedef struct om_variant om_variant;

/* Makes a variant's program, without the unit's lock. If there can be none, it notes why and leaves `*out` NULL. It
 * fails if the model does not lower for these inputs, which the host could not mend either, and under Strict. */
typedef struct om_program_builder {
    om_status (*build)(void *context, om_variant *variant, om_program **out, om_error *error);
    void *context;
} om_program_builder;

struct om_variant {
    om_unit *unit;
    om_arena arena;
    om_tensor *inputs; /* as om_lower takes them */
    const char *label; /* the inputs, for people */

    om_digest kin; /* equal for variants that differ only in sizes */

    pthread_mutex_t building; /* held to set the next three. Only a variant without users loses its host */
    atomic_bool typed;
    om_type *outputs;
    const om_crops *crops; /* the host's. Where results are cropped, `outputs` means nothing */
    _Atomic(om_executable *) host;

    _Atomic uint64_t sound_mask; /* a digest of where its outputs last had -inf, as the host's did; or 0 */

    /* Under the unit's lock. */
    om_variant_state state;
    om_program *program; /* stays while the variant has users */
    om_notes notes;
    int users;
    bool needs_host;           /* the program has passed a call on to the host */
    int64_t calls, host_calls; /* finished ones */
    int64_t padded_calls;      /* those of them that a capacity program served */
    int64_t calls_since_load;
    int64_t last_used;          /* on the clock of its table */
    int64_t misses, first_miss; /* calls while cold, and when the first of them was */
    om_program_builder builder; /* while it is loading */
    om_work_item job;
};

static inline bool om_variant_has_program(const om_variant *variant)
{
    return variant->state == OM_VARIANT_LOADING || variant->state == OM_VARIANT_LOADED;
}

static inline bool om_variant_has_host(const om_variant *variant)
{
    return variant->host != NULL;
}

om_digest om_variant_key(const om_unit *unit, const om_tensor *inputs);

om_digest om_variant_kin(const om_unit *unit, const om_tensor *inputs);

om_status om_variant_create(om_unit *unit, const om_tensor *inputs, om_variant **out, om_error *error);
void om_variant_destroy(om_variant *variant);

/* Sets `outputs`, for a capacity program whose contract has admitted the inputs at this point. */
void om_variant_take_contract(om_variant *variant, const om_contract *contract, om_point point);
/* Sets `outputs` and `host`. */
om_status om_variant_build_host(om_variant *variant, om_error *error);
/* For a variant without users. */
void om_variant_drop_host(om_variant *variant);

/* Runs on `program`, or on the host if that is NULL or, without Strict, cannot serve this call. */
om_status om_variant_run(om_variant *variant, om_program *program, const om_tensor *inputs, om_outputs outputs,
                         bool *on_host, om_error *error);
om_status om_variant_run_on_host(om_variant *variant, const om_tensor *inputs, om_outputs outputs, om_error *error);

/* Compiles a static program for the variant alone. */
om_program_builder om_own_program_builder(void);

/* Appends members of a JSON object. The caller holds the unit's lock. */
void om_variant_describe(const om_variant *variant, om_text *out);

#endif
