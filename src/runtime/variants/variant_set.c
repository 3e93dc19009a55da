/* A shape is compiled at its second sighting, while fewer than eight are loaded. After that it must displace the least
 * recently used one, by being seen `patience` times while that one is not seen at all. Patience doubles whenever the
 * displaced program had not repaid its compile, so no pattern of calls keeps the compiler busy for nothing.
 *
 * Where Dims asks for a flexible program, that is loaded like a variant and stays. A shape that fits it is bound to it
 * at its first sighting, which compiles nothing and takes none of the eight places. */
#include "runtime/variants/variant_set.h"

#include <stdlib.h>

#include "base/json.h"

enum {
    MOST_LOADED = 8,            /* programs, and as many host executables */
    MOST_BOUND_ON_DEVICE = 128, /* there a bound shape holds only its boundary; on the simulator, an executable */
    MOST_REMEMBERED = 512,
    LEAST_PATIENCE = 2,
    MOST_PATIENCE = 1024,
    CALLS_THAT_REPAY = 32
};

typedef struct slot {
    om_digest key;
    om_variant *variant;
} slot;

/* All under the unit's lock. */
struct om_variant_set {
    om_unit *unit;
    pthread_cond_t loaded;
    om_arena arena;
    OM_LIST(slot) slots;
    om_variant *flexible; /* in no slot, and NULL until it is needed */
    om_family family;     /* its shapes */
    int64_t clock, patience;
    bool untidy; /* there may be more to unload */
    int64_t calls, host_calls, compiles;
    om_engine last_engine;
};

om_status om_variants_create(om_unit *unit, om_variant_set **out, om_error *error)
{
    om_variant_set *set = *out = malloc(sizeof *set);
    if (!set)
        return om_no_memory(error);
    *set = (om_variant_set){.unit = unit,
                            .loaded = PTHREAD_COND_INITIALIZER,
                            .patience = LEAST_PATIENCE,
                            .last_engine = unit->runtime->engine};
    return OM_OK;
}

void om_variants_stop(om_variant_set *set)
{
    om_worker_cancel(&set->unit->runtime->worker, set);
}

void om_variants_destroy(om_variant_set *set)
{
    if (!set)
        return;
    for (int i = 0; i < set->slots.count; i++)
        om_variant_destroy(set->slots.at[i].variant);
    if (set->flexible)
        om_variant_destroy(set->flexible);
    om_arena_free(&set->arena);
    pthread_cond_destroy(&set->loaded);
    free(set);
}

static bool has_program(const om_variant *variant)
{
    return variant->state == OM_VARIANT_LOADING || variant->state == OM_VARIANT_LOADED;
}

static bool takes_a_place(const om_variant *variant)
{
    return has_program(variant) && !variant->bound;
}

static bool is_bound(const om_variant *variant)
{
    return has_program(variant) && variant->bound;
}

static bool has_host(const om_variant *variant)
{
    return variant->host != NULL;
}

static bool is_bare(const om_variant *variant)
{
    return !has_program(variant) && !has_host(variant);
}

typedef struct census {
    int count;
    slot *oldest; /* of those without users */
} census;

static census count_where(const om_variant_set *set, bool (*test)(const om_variant *))
{
    census c = {0};
    for (int i = 0; i < set->slots.count; i++) {
        slot *s = &set->slots.at[i];
        if (!test(s->variant))
            continue;
        c.count++;
        if (!s->variant->users && (!c.oldest || s->variant->last_used < c.oldest->variant->last_used))
            c.oldest = s;
    }
    return c;
}

static void unload(om_variant *variant)
{
    om_program_destroy(variant->program);
    variant->program = NULL;
    variant->streak = 0;
    if (variant->state == OM_VARIANT_LOADED)
        variant->state = OM_VARIANT_COLD;
}

/* Variants in use are spared, and get their turn at a later release. */
static void tidy(om_variant_set *set)
{
    census programs;
    census bound;
    census hosts;
    int most_bound = set->unit->runtime->device ? MOST_BOUND_ON_DEVICE : MOST_LOADED;
    while ((programs = count_where(set, takes_a_place)).count > MOST_LOADED && programs.oldest)
        unload(programs.oldest->variant);
    while ((bound = count_where(set, is_bound)).count > most_bound && bound.oldest)
        unload(bound.oldest->variant);
    while ((hosts = count_where(set, has_host)).count > MOST_LOADED && hosts.oldest)
        om_variant_drop_host(hosts.oldest->variant);
    set->untidy = programs.count > MOST_LOADED || bound.count > most_bound || hosts.count > MOST_LOADED;
}

static om_status add_variant(om_variant_set *set, om_digest key, const om_tensor *inputs, om_variant **out,
                             om_error *error)
{
    OM_TRY(om_variant_create(set->unit, inputs, out, error));
    slot *stale = set->slots.count >= MOST_REMEMBERED ? count_where(set, is_bare).oldest : NULL;
    if (stale) {
        om_variant_destroy(stale->variant);
        *stale = (slot){key, *out};
    } else if (!OM_APPEND(&set->arena, &set->slots, (slot){key, *out})) {
        om_variant_destroy(*out);
        *out = NULL;
        return om_no_memory(error);
    }
    return OM_OK;
}

static om_status acquire(om_variant_set *set, const om_tensor *inputs, om_variant **out, om_error *error)
{
    om_digest key = om_variant_key(set->unit, inputs);
    *out = NULL;
    for (int i = 0; i < set->slots.count && !*out; i++)
        if (om_digest_equal(set->slots.at[i].key, key))
            *out = set->slots.at[i].variant;
    if (!*out)
        OM_TRY(add_variant(set, key, inputs, out, error));
    (*out)->users++;
    (*out)->last_used = ++set->clock;
    return OM_OK;
}

static void release(om_variant_set *set, om_variant *variant)
{
    if (variant->state == OM_VARIANT_LOADED && om_program_is_lost(variant->program)) {
        variant->state = OM_VARIANT_REFUSED;
        if (variant->bound)
            set->flexible->state = OM_VARIANT_REFUSED;
    }
    if (--variant->users == 0 && variant->state == OM_VARIANT_REFUSED && variant->program &&
        !set->unit->options->strict)
        unload(variant);
    /* With one shape, a host that has checked or stood in for the program would only hold a second copy of the
     * weights. With many, it keeps them packed for the next new shape. */
    if (!variant->users && set->unit->single && variant->calls_since_load && !variant->needs_host)
        om_variant_drop_host(variant);
    if (set->untidy)
        tidy(set);
}

om_status om_variants_acquire(om_variant_set *set, const om_tensor *inputs, om_variant **out, om_error *error)
{
    pthread_mutex_lock(&set->unit->lock);
    om_status status = acquire(set, inputs, out, error);
    pthread_mutex_unlock(&set->unit->lock);
    return status;
}

void om_variants_release(om_variant_set *set, om_variant *variant)
{
    if (!variant)
        return;
    pthread_mutex_lock(&set->unit->lock);
    set->untidy |= has_host(variant);
    release(set, variant);
    pthread_mutex_unlock(&set->unit->lock);
}

/* Whether Dims names one of its dimensions, and lists the size of each that it names. */
static bool is_declared(const om_variant *variant)
{
    const om_unit *unit = variant->unit;
    bool named = false;
    for (int i = 0; i < unit->n_inputs; i++) {
        const om_onnx_value *input = om_unit_input(unit, i);
        const om_type *type = &variant->inputs[i].type;
        if (unit->known[i])
            return false;
        for (int axis = 0; axis < type->rank && type->rank == input->rank; axis++) {
            const om_dim_sizes *dim = om_dims_find(&unit->options->dims, input->dim_name[axis]);
            bool listed = !dim;
            for (int k = 0; dim && k < dim->count; k++)
                listed |= dim->sizes[k] == type->dim[axis];
            if (!listed)
                return false;
            named |= dim != NULL;
        }
    }
    return named;
}

/* Counts a sighting of a cold variant. */
static bool earns_a_place(om_variant_set *set, om_variant *variant)
{
    census programs = count_where(set, takes_a_place);
    if (programs.count < MOST_LOADED) {
        variant->streak_start = variant->streak ? variant->streak_start : set->clock;
        return ++variant->streak >= LEAST_PATIENCE || is_declared(variant);
    }
    if (!programs.oldest)
        return false;
    const om_variant *rival = programs.oldest->variant;
    if (!variant->streak || variant->streak_start < rival->last_used) {
        variant->streak = 0;
        variant->streak_start = set->clock;
    }
    if (++variant->streak < set->patience)
        return false;
    set->patience = rival->calls_since_load >= CALLS_THAT_REPAY ? OM_MAX(set->patience / 2, LEAST_PATIENCE)
                                                                : OM_MIN(set->patience * 2, MOST_PATIENCE);
    return true;
}

/* Without it each shape still runs on the chosen engine, so this is no error, even under Strict. */
static om_program *merge(om_variant *flexible)
{
    om_program *program;
    om_error cause;
    if (om_program_merge(flexible->unit, flexible->family, flexible->label, &flexible->notes, &program, &cause) !=
        OM_OK) {
        om_error_prefix(&cause, "no one program serves %s", flexible->label);
        om_unit_retreat(flexible->unit, &flexible->notes, OM_RETREAT_FLEXIBLE, cause.message,
                        "each shape is compiled by itself");
    }
    return program;
}

static om_status make_program(om_variant_set *set, om_variant *variant, om_program **program, om_error *error)
{
    om_unit *unit = set->unit;
    om_graph *g = NULL;
    om_error cause = {0};
    om_status status = OM_OK;
    OM_TRY(om_compile_graph(unit->model, variant->inputs, &g, error));
    if (!variant->bound) {
        if (om_program_create(unit, g, variant->label, &variant->notes, program, &cause) != OM_OK)
            status = om_variant_refuse(variant, &cause, error);
    } else if (om_program_bind(set->flexible->program, g, program, &cause) != OM_OK) {
        om_error_prefix(&cause, "the flexible program does not serve %s", variant->label);
        om_unit_retreat(unit, &variant->notes, OM_RETREAT_FLEXIBLE, cause.message,
                        "such a shape is compiled by itself");
    }
    om_graph_destroy(g);
    return status;
}

/* Takes a loading variant to its next state. The caller does not hold the lock. It fails if the model does not lower
 * for these inputs, which the host could not mend either, and under Strict. */
static om_status compile(om_variant_set *set, om_variant *variant, om_error *error)
{
    om_unit *unit = set->unit;
    om_program *program = variant->family ? merge(variant) : NULL;
    om_status status = variant->family ? OM_OK : make_program(set, variant, &program, error);
    pthread_mutex_lock(&unit->lock);
    variant->program = program;
    variant->state = program                              ? OM_VARIANT_LOADED
                     : status == OM_OK && !variant->bound ? OM_VARIANT_REFUSED
                                                          : OM_VARIANT_COLD;
    variant->misfit |= variant->bound && !program && status == OM_OK;
    variant->bound &= program != NULL;
    variant->calls_since_load = 0;
    set->compiles += program && !variant->bound;
    tidy(set);
    pthread_cond_broadcast(&set->loaded);
    pthread_mutex_unlock(&unit->lock);
    om_report_changed(&unit->runtime->report);
    return status;
}

/* A failure leaves the variant cold, so the next call meets it again and reports it. */
static void compile_in_background(void *set, void *variant)
{
    (void)compile(set, variant, NULL);
    om_variants_release(set, variant);
}

/* Starts on a cold variant. The lock is held on entry and on return. */
static om_status load(om_variant_set *set, om_variant *variant, bool in_background, om_error *error)
{
    variant->state = OM_VARIANT_LOADING;
    variant->job = (om_work_item){compile_in_background, set, variant, NULL};
    if (in_background && om_worker_submit(&set->unit->runtime->worker, &variant->job)) {
        variant->users++;
        return OM_OK;
    }
    pthread_mutex_unlock(&set->unit->lock);
    om_status status = compile(set, variant, error);
    pthread_mutex_lock(&set->unit->lock);
    return status;
}

static om_status load_and_wait(om_variant_set *set, om_variant *variant, om_error *error)
{
    while (variant->state == OM_VARIANT_LOADING)
        pthread_cond_wait(&set->loaded, &set->unit->lock);
    return variant->state == OM_VARIANT_COLD ? load(set, variant, false, error) : OM_OK;
}

/* Lists that fit the eight places are served best by static programs, and so are the sizes that PadDims pads to. */
static bool wants_flexible(const om_unit *unit, const om_family *family)
{
    return unit->recipe.target.format == OM_ML_PROGRAM && unit->runtime->engine != OM_ENGINE_HOST &&
           (om_family_has_range(family) || (om_family_count(family) > MOST_LOADED && !unit->options->pad_dims.count));
}

/* The dimensions that Dims leaves open keep the sizes that they have in these inputs. */
static om_status add_flexible(om_variant_set *set, const om_tensor *inputs, om_error *error)
{
    om_unit *unit = set->unit;
    om_variant *flexible = NULL;
    OM_TRY(om_variant_create(unit, inputs, &flexible, error));
    set->family = om_family_of(unit->model, &unit->options->dims, flexible->inputs, unit->recipe);
    om_text label = {0};
    om_family_describe(&set->family, &label);
    flexible->label = label.failed ? NULL : om_arena_string(&flexible->arena, label.data, label.size);
    om_text_free(&label);
    if (!flexible->label) {
        om_variant_destroy(flexible);
        return om_no_memory(error);
    }
    flexible->family = &set->family;
    flexible->users = 1; /* the variants that are bound to it */
    set->flexible = flexible;
    return OM_OK;
}

typedef enum { IN_BACKGROUND, HERE, HERE_OR_WAIT } manner;

/* Loads the flexible program if it is meant for these inputs, which have data only where they are known. `*serves`
 * tells whether it is loaded or on its way. The lock is held on entry and on return. */
static om_status load_flexible(om_variant_set *set, const om_tensor *inputs, manner how, bool *serves, om_error *error)
{
    om_unit *unit = set->unit;
    om_family family = om_family_of(unit->model, &unit->options->dims, inputs, unit->recipe);
    *serves = wants_flexible(unit, &family) && om_family_has(set->flexible ? &set->family : &family, inputs);
    if (!*serves)
        return OM_OK;
    if (!set->flexible)
        OM_TRY(add_flexible(set, inputs, error));
    if (how == HERE_OR_WAIT)
        OM_TRY(load_and_wait(set, set->flexible, error));
    else if (set->flexible->state == OM_VARIANT_COLD)
        OM_TRY(load(set, set->flexible, how == IN_BACKGROUND, error));
    *serves = has_program(set->flexible);
    return OM_OK;
}

/* Binds a cold variant if it fits. `*pending` tells that it may, once the flexible program is loaded. */
static om_status try_flexible(om_variant_set *set, om_variant *variant, manner how, bool *pending, om_error *error)
{
    bool serves = false;
    if (variant->state == OM_VARIANT_COLD && !variant->misfit)
        OM_TRY(load_flexible(set, variant->inputs, how, &serves, error));
    *pending = serves && set->flexible->state == OM_VARIANT_LOADING;
    if (variant->state != OM_VARIANT_COLD)
        return OM_OK;
    variant->bound = serves && !*pending;
    return variant->bound ? load(set, variant, false, error) : OM_OK;
}

om_status om_variants_prepare_flexible(om_variant_set *set, const om_tensor *inputs, bool in_background, bool *serves,
                                       om_error *error)
{
    pthread_mutex_lock(&set->unit->lock);
    om_status status = load_flexible(set, inputs, in_background ? IN_BACKGROUND : HERE_OR_WAIT, serves, error);
    pthread_mutex_unlock(&set->unit->lock);
    return status;
}

static om_status load_now(om_variant_set *set, om_variant *variant, om_error *error)
{
    bool pending;
    OM_TRY(try_flexible(set, variant, HERE_OR_WAIT, &pending, error));
    return load_and_wait(set, variant, error);
}

om_status om_variants_prepare(om_variant_set *set, const om_tensor *inputs, bool in_background, om_error *error)
{
    om_unit *unit = set->unit;
    om_variant *variant = NULL;
    OM_TRY(om_variants_acquire(set, inputs, &variant, error));
    om_status status = OM_OK;
    if (unit->runtime->engine != OM_ENGINE_HOST) {
        pthread_mutex_lock(&unit->lock);
        if (!in_background)
            status = load_now(set, variant, error);
        else if (variant->state == OM_VARIANT_COLD)
            status = load(set, variant, true, error);
        pthread_mutex_unlock(&unit->lock);
    } else if (!in_background) {
        status = om_variant_build_host(variant, error);
    }
    om_variants_release(set, variant);
    return status;
}

/* Applies the policy to one call. `*program` stays NULL if the host is to serve it. */
static om_status choose_program(om_variant_set *set, om_variant *variant, om_program **program, om_error *error)
{
    const om_unit *unit = set->unit;
    if (unit->runtime->engine == OM_ENGINE_HOST)
        return OM_OK;
    bool in_background = unit->runtime->device || unit->options->background_warmup;
    bool pending = false;
    if (unit->options->strict)
        OM_TRY(load_now(set, variant, error));
    else
        OM_TRY(try_flexible(set, variant, in_background ? IN_BACKGROUND : HERE, &pending, error));
    if (variant->state == OM_VARIANT_COLD && !pending && earns_a_place(set, variant))
        OM_TRY(load(set, variant, in_background, error));
    /* Under Strict a lost program stays, to repeat its error. */
    if (variant->state == OM_VARIANT_LOADED || unit->options->strict)
        *program = variant->program;
    return OM_OK;
}

static void count_call(om_variant_set *set, om_variant *variant, bool had_program, bool on_host)
{
    set->calls++;
    variant->calls++;
    set->host_calls += on_host;
    variant->host_calls += on_host;
    variant->calls_since_load += !on_host;
    if (variant->bound && !on_host)
        set->flexible->calls++;
    variant->needs_host |= had_program && on_host;
    set->last_engine = on_host ? OM_ENGINE_HOST : set->unit->runtime->engine;
}

om_status om_variants_run(om_variant_set *set, const om_tensor *inputs, om_outputs outputs, om_error *error)
{
    om_unit *unit = set->unit;
    om_variant *variant = NULL;
    om_program *program = NULL;
    pthread_mutex_lock(&unit->lock);
    om_status status = acquire(set, inputs, &variant, error);
    if (status == OM_OK)
        status = choose_program(set, variant, &program, error);
    if (status == OM_OK) {
        bool had_host = has_host(variant);
        bool on_host = false;
        pthread_mutex_unlock(&unit->lock);
        status = om_variant_run(variant, program, inputs, outputs, &on_host, error);
        pthread_mutex_lock(&unit->lock);
        set->untidy |= has_host(variant) && !had_host;
        if (status == OM_OK)
            count_call(set, variant, program != NULL, on_host);
    }
    if (variant)
        release(set, variant);
    pthread_mutex_unlock(&unit->lock);
    return status;
}

om_engine om_variants_last_engine(om_variant_set *set)
{
    pthread_mutex_lock(&set->unit->lock);
    om_engine engine = set->last_engine;
    pthread_mutex_unlock(&set->unit->lock);
    return engine;
}

void om_variants_describe(const om_variant_set *set, om_text *out)
{
    om_emit_count(out, "calls", set->calls);
    om_emit_count(out, "host_calls", set->host_calls);
    om_emit_count(out, "compiles", set->compiles);
    if (set->flexible)
        om_variant_describe(set->flexible, "flexible", out);
    om_emit_open(out, "variants", '[');
    for (int i = 0; i < set->slots.count; i++) {
        const om_variant *variant = set->slots.at[i].variant;
        if (!variant->calls && variant->state == OM_VARIANT_COLD && !variant->notes.compute_units)
            continue; /* it has only told the shapes of a padded call's outputs */
        om_emit_line(out, 2);
        om_variant_describe(variant, NULL, out);
    }
    om_emit_close(out, ']');
}
