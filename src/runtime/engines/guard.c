#include "runtime/engines/guard.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "runtime/cache/verdict.h"

#define BUNDLE_NAME "model.mlmodelc"

struct om_guard {
    om_unit *unit;
    om_notes *notes;
    om_digest key; /* the package's, and the OS build */
    om_entry entry;
    om_path bundle;
    atomic_bool lost;

    pthread_mutex_t lock; /* for all below */
    om_device_options options;
    om_device_model *model;
    bool trusted;   /* a result with these options has been found right, now or in an earlier process */
    bool has_run;   /* this loaded model has returned from a prediction */
    om_error fault; /* the first */
    bool untold;    /* there has been a fault since the notes were last written */
};

static om_digest verdict_key(const om_guard *guard)
{
    const om_device_options *options = &guard->options;
    int32_t facts[] = {(int32_t)options->compute_units, options->fast_prediction, options->low_precision_accumulation};
    return om_digest_add(guard->key, facts, sizeof facts);
}

typedef struct compilation {
    const om_guard *guard;
    const om_package *package;
} compilation;

static om_status compile_file(const om_guard *guard, const char *file, const char *bundle, om_error *error)
{
    om_runtime *runtime = guard->unit->runtime;
    om_crash_marker trial;
    om_crash_marker_begin(runtime->cache, guard->key, &trial);
    om_status status = om_device_compile(runtime->device, file, bundle, error);
    om_crash_marker_end(&trial);
    if (status == OM_DEVICE_ERROR)
        om_verdict_write(runtime->cache, guard->key, error->message);
    return status;
}

static om_status compile_package(void *context, const char *folder, om_error *error)
{
    const compilation *c = context;
    if (om_verdict_read(c->guard->unit->runtime->cache, c->guard->key, error) == OM_REFUSED)
        return OM_DEVICE_ERROR;
    om_path bundle;
    OM_TRY(om_path_format(&bundle, error, "%s/" BUNDLE_NAME, folder));
    om_entry entry;
    om_path file;
    om_status status = om_package_open(c->package, &entry, &file, error);
    if (status == OM_OK)
        status = compile_file(c->guard, file.text, bundle.text, error);
    om_entry_close(&entry);
    return status;
}

/* A compiled bundle is not tied to an OS build, so a shipped one is worth trying on any. */
static om_digest portable_key(const om_package *package)
{
    return om_digest_add_string(package->key, BUNDLE_NAME);
}

static om_status fetch_bundle(om_guard *guard, const om_package *package, bool afresh, om_error *error)
{
    compilation c = {guard, package};
    om_entry_request request = {OM_CACHE_COMPILED, guard->key, package->label, compile_package, &c, false};
    if (afresh) {
        om_entry_discard(&guard->entry);
        OM_TRY(om_cache_get(guard->unit->runtime->cache, &request, &guard->entry, error));
        guard->entry.built = true;
    } else {
        OM_TRY(om_unit_fetch(guard->unit, &request, portable_key(package), &guard->entry, error));
    }
    return om_path_format(&guard->bundle, error, "%s/" BUNDLE_NAME, guard->entry.folder.text);
}

static om_status load_once(om_guard *guard, om_error *error)
{
    om_runtime *runtime = guard->unit->runtime;
    om_crash_marker trial;
    om_crash_marker_begin(runtime->cache, verdict_key(guard), &trial);
    om_status status = om_device_load(runtime->device, guard->bundle.text, &guard->options, &guard->model, error);
    om_crash_marker_end(&trial);
    guard->has_run = false;
    return status;
}

/* Gives up the present compute units. False if there are no others to try. */
static bool step_down(om_guard *guard, const om_error *cause)
{
    om_compute_units units = guard->options.compute_units;
    if (guard->fault.status == OM_OK)
        om_error_format(&guard->fault, OM_DEVICE_ERROR, "with MLComputeUnits=%s, %s", om_compute_units_name(units),
                        cause->message);
    guard->untold = true;
    om_device_release(guard->model);
    guard->model = NULL;
    if (units == OM_UNITS_CPU_ONLY || guard->unit->options->strict)
        return false;
    guard->options.compute_units = units == OM_UNITS_ALL ? OM_UNITS_CPU_AND_GPU : OM_UNITS_CPU_ONLY;
    return true;
}

static om_status give_up(om_guard *guard, om_error *error)
{
    guard->lost = true;
    return om_error_set(error, OM_DEVICE_ERROR, "%s", guard->fault.message);
}

/* Loads with the most compute units that work. Given the package, it blames a bundle of an earlier day first. */
static om_status load(om_guard *guard, const om_package *package, om_error *error)
{
    om_cache *cache = guard->unit->runtime->cache;
    om_error cause = {0};
    do {
        om_verdict verdict = om_verdict_read(cache, verdict_key(guard), &cause);
        if (verdict == OM_REFUSED)
            continue;
        guard->trusted = verdict == OM_TRUSTED;
        om_status status = load_once(guard, &cause);
        if (status == OM_DEVICE_ERROR && package && !guard->entry.built) {
            OM_TRY(fetch_bundle(guard, package, true, error));
            status = load_once(guard, &cause);
        }
        if (status != OM_DEVICE_ERROR)
            return status == OM_OK ? OM_OK : om_error_set(error, status, "%s", cause.message);
        om_verdict_write(cache, verdict_key(guard), cause.message);
    } while (step_down(guard, &cause));
    return give_up(guard, error);
}

typedef struct plan {
    const om_unit *unit;
    om_text json;
} plan;

static void add_to_plan(void *context, const om_planned_op *op)
{
    plan *p = context;
    om_warn(&p->unit->runtime->log, "%s: %s '%s' runs on the %s, %.2f%% of the estimated cost", p->unit->name, op->op,
            op->output, op->device, 100 * op->cost);
    om_emit_open(&p->json, NULL, '{');
    om_emit_string(&p->json, "op", op->op);
    om_emit_string(&p->json, "output", op->output);
    om_emit_string(&p->json, "device", op->device);
    om_emit_real(&p->json, "cost", op->cost > 0 ? OM_MIN(op->cost, 1) : 0);
    om_emit_close(&p->json, '}');
}

/* JSON from malloc, or NULL. */
static char *profile(const om_guard *guard)
{
    om_runtime *runtime = guard->unit->runtime;
    plan p = {guard->unit, {0}};
    om_error error = {0};
    om_emit_open(&p.json, NULL, '[');
    om_status status = om_device_plan(runtime->device, guard->bundle.text, &guard->options, add_to_plan, &p, &error);
    om_emit_close(&p.json, ']');
    if (status != OM_OK)
        om_warn(&runtime->log, "%s: there is no compute plan: %s", guard->unit->name, error.message);
    if (status != OM_OK || p.json.failed)
        om_text_free(&p.json);
    return p.json.data;
}

/* After a load that worked. */
static void take_notes(om_guard *guard)
{
    om_unit *unit = guard->unit;
    const char *units = om_compute_units_name(guard->options.compute_units);
    char *json = unit->options->profile_compute_plan ? profile(guard) : NULL;
    pthread_mutex_lock(&unit->lock);
    guard->notes->compute_units = units;
    guard->notes->cached = !guard->entry.built;
    free(guard->notes->plan);
    guard->notes->plan = json;
    pthread_mutex_unlock(&unit->lock);
    if (guard->untold) {
        char outcome[64];
        (void)snprintf(outcome, sizeof outcome, "using MLComputeUnits=%s instead", units);
        om_unit_retreat(unit, guard->notes, OM_RETREAT_ENGINE, guard->fault.message, outcome);
    }
    guard->untold = false;
}

static om_status start(om_guard *guard, const om_package *package, om_error *error)
{
    OM_TRY(fetch_bundle(guard, package, false, error));
    OM_TRY(load(guard, package, error));
    take_notes(guard);
    return om_unit_collect(guard->unit, portable_key(package), &guard->entry, error);
}

om_status om_guard_open(om_unit *unit, const om_package *package, om_compute_units compute_units, om_notes *notes,
                        om_guard **out, om_error *error)
{
    om_guard *guard = *out = malloc(sizeof *guard);
    if (!guard)
        return om_no_memory(error);
    *guard = (om_guard){.unit = unit,
                        .notes = notes,
                        .key = om_digest_add_string(om_unit_cache_key(unit, package->key),
                                                    om_device_system(unit->runtime->device)->build),
                        .entry.lock = -1,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .options = om_runtime_device_options(unit->runtime)};
    guard->options.compute_units = compute_units;
    om_status status = start(guard, package, error);
    if (status != OM_OK) {
        om_guard_close(guard);
        *out = NULL;
    }
    return status;
}

void om_guard_close(om_guard *guard)
{
    if (!guard)
        return;
    om_device_release(guard->model);
    om_entry_close(&guard->entry);
    pthread_mutex_destroy(&guard->lock);
    free(guard);
}

/* Core ML builds some GPU programs only at the first prediction, and has aborted there. */
static om_status predict_once(om_guard *guard, const om_frame *frame, om_error *error)
{
    om_crash_marker trial;
    trial.lock = -1;
    if (!guard->has_run && !guard->trusted)
        om_crash_marker_begin(guard->unit->runtime->cache, verdict_key(guard), &trial);
    om_status status =
        om_predict_in_turn(guard->model, frame->inputs, frame->n_inputs, frame->outputs, frame->n_outputs, error);
    om_crash_marker_end(&trial);
    guard->has_run = true;
    return status;
}

/* OM_DEVICE_ERROR is the device's fault, and is remembered. */
static om_status predict_and_judge(om_guard *guard, const om_frame *frame, const om_judge *judge, om_error *error)
{
    om_status status = predict_once(guard, frame, error);
    if (status == OM_OK ? guard->trusted && !judge->insists : status != OM_DEVICE_ERROR)
        return status;
    OM_TRY(judge->solve(judge->context, error));
    if (status == OM_OK)
        status = judge->compare(judge->context, error);
    guard->trusted = status == OM_OK;
    om_verdict_write(guard->unit->runtime->cache, verdict_key(guard), guard->trusted ? NULL : error->message);
    return status;
}

static om_status predict(om_guard *guard, const om_frame *frame, const om_judge *judge, om_error *error)
{
    if (guard->lost)
        return give_up(guard, error);
    om_status status = OM_OK;
    while ((status = predict_and_judge(guard, frame, judge, error)) == OM_DEVICE_ERROR)
        if (!step_down(guard, error) || load(guard, NULL, error) != OM_OK)
            return give_up(guard, error);
    if (guard->untold)
        take_notes(guard);
    return status;
}

om_status om_guard_predict(om_guard *guard, const om_frame *frame, const om_judge *judge, om_error *error)
{
    pthread_mutex_lock(&guard->lock);
    om_status status = predict(guard, frame, judge, error);
    pthread_mutex_unlock(&guard->lock);
    return status;
}

bool om_guard_is_lost(const om_guard *guard)
{
    return guard->lost;
}
