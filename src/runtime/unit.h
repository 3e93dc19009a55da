/* The model that a runner serves, with what all of its variants have in common. */
#ifndef OM_RUNTIME_UNIT_H
#define OM_RUNTIME_UNIT_H

#include "compile/compile.h"
#include "runtime/cache/archive.h"
#include "runtime/host_plans.h"
#include "runtime/mends.h"

/* Each kind is warned of once. */
typedef enum {
    OM_FALLBACK_ENGINE,
    OM_FALLBACK_INPUT,
    OM_FALLBACK_HALF_INTEGERS,
    OM_FALLBACK_OVERFLOW,
    OM_FALLBACK_SHAPES
} om_fallback_kind;

/* What the report says of a variant's program. */
typedef struct om_notes {
    const char *compute_units; /* NULL where Core ML plays no part */
    bool cached;
    char *fallback; /* from malloc, or NULL */
    char *plan;     /* a JSON array from malloc, or NULL */
} om_notes;

typedef struct om_unit {
    om_runtime *runtime;
    const om_onnx_model *model;
    const char *name;
    const om_options *options;
    om_recipe recipe;
    om_mends mends; /* the latest replaces the recipe's `keep_fp32` */
    int n_inputs, n_outputs;
    bool *known;    /* by input: lowering needs its value */
    bool *is_size;  /* by input: its value reaches the variants as a shape; see lower/size_inputs.h */
    bool has_sizes; /* any is */
    bool single;    /* the model declares one shape for each input, and none is known */
    om_arena arena;
    om_host_plans *host_plans; /* made by the runner, and again after a fork */

    const om_archive *shipped; /* precompiled entries, or NULL */
    om_archive *collected;     /* while the runner is created, it gets each entry that is loaded; or NULL */

    pthread_mutex_t lock; /* for `warned`, all notes, and the state of all variants */
    unsigned warned;
} om_unit;

/* Free it even after a failure. */
om_status om_unit_init(om_unit *unit, om_runtime *runtime, const om_options *options, const om_onnx_model *model,
                       const char *name, om_error *error);
void om_unit_free(om_unit *unit);

static inline const om_onnx_value *om_unit_input(const om_unit *unit, int index)
{
    return &unit->model->values.at[unit->model->graph.inputs[index]];
}

static inline const char *om_unit_output_name(const om_unit *unit, int index)
{
    return unit->model->values.at[unit->model->graph.outputs[index]].name;
}

/* Notes why the model does not run as asked, and what happens instead. The caller does not hold the lock. */
void om_unit_fall_back(om_unit *unit, om_notes *notes, om_fallback_kind kind, const char *cause, const char *outcome);

/* Nothing shows that a shipped program computes what its key says, so a model that ships any has keys of its own. */
om_digest om_unit_cache_key(const om_unit *unit, om_digest key);
/* om_cache_get, where an entry that was shipped under `portable_key` need not be built. */
om_status om_unit_fetch(const om_unit *unit, const om_entry_request *request, om_digest portable_key, om_entry *out,
                        om_error *error);
/* Offers an entry to a precompiled model in the making. */
om_status om_unit_collect(const om_unit *unit, om_digest portable_key, const om_entry *entry, om_error *error);

#endif
