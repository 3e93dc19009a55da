#include "runtime/engines/device_program.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/lock.h"
#include "runtime/cache/verdict.h"
#include "runtime/engines/compute_units.h"

#define BUNDLE_NAME "model.mlmodelc"

enum {
    ERRORS_BORNE = 2, /* in a row, by compute units that have worked */
    FIRST_REST = 64,  /* calls before units that gave errors are tried again; it doubles each time */
    LONGEST_REST = 16384
};

struct om_device_program {
    om_unit *unit;
    om_notes *notes;
    om_digest key; /* the package's, and the OS build */
    om_entry entry;
    om_path bundle;
    om_compute_units asked;
    atomic_bool failed;

    pthread_mutex_t lock; /* for all below */
    om_device_options options;
    om_device_model *model; /* NULL while all compute units rest */
    bool has_predicted;     /* the model has returned from a prediction */
    uint64_t evidence;      /* of the results that were right on these units, now or in an earlier process */
    int errors;             /* in a row */
    unsigned doubted;       /* a bit for the units whose errors this session has recorded */
    int rest, rest_left;    /* in calls; none are left unless some units rest */
    om_error fault;         /* the first since the units that were asked for */
};

static om_digest verdict_key(const om_device_program *program)
{
    enum { VERDICT_FORMAT = 2 }; /* the first refused a program for any one error */
    const om_device_options *options = &program->options;
    int32_t facts[] = {VERDICT_FORMAT, (int32_t)options->compute_units, options->fast_prediction,
                       options->low_precision_accumulation};
    return om_digest_add(program->key, facts, sizeof facts);
}

typedef struct compilation {
    const om_device_program *program;
    const om_package *package;
} compilation;

static om_status compile_file(const om_device_program *program, const char *file, const char *bundle, om_error *error)
{
    om_runtime *runtime = program->unit->runtime;
    om_crash_marker marker;
    om_crash_marker_begin(runtime->cache, program->key, &marker);
    om_status status = om_device_compile(runtime->device, file, bundle, error);
    om_crash_marker_end(&marker);
    if (status == OM_DEVICE_ERROR)
        om_verdict_doubt(runtime->cache, program->key, error->message);
    return status;
}

static om_status compile_package(void *context, const char *folder, om_error *error)
{
    const compilation *c = context;
    if (om_verdict_read(c->program->unit->runtime->cache, c->program->key, error).standing == OM_REFUSED)
        return OM_DEVICE_ERROR;
    om_path bundle;
    OM_TRY(om_path_format(&bundle, error, "%s/" BUNDLE_NAME, folder));
    om_entry entry;
    om_path file;
    om_status status = om_package_open(c->package, &entry, &file, error);
    if (status == OM_OK)
        status = compile_file(c->program, file.text, bundle.text, error);
    om_entry_close(&entry);
    return status;
}

/* A compiled bundle is not tied to an OS build, so a shipped one is worth trying on any. */
static om_digest portable_key(const om_package *package)
{
    return om_digest_add_string(package->key, BUNDLE_NAME);
}

static om_status fetch_bundle(om_device_program *program, const om_package *package, bool afresh, om_error *error)
{
    compilation c = {program, package};
    om_entry_request request = {OM_CACHE_COMPILED, program->key, package->label, compile_package, &c, false};
    if (afresh) {
        om_entry_discard(&program->entry);
        OM_TRY(om_cache_get(program->unit->runtime->cache, &request, &program->entry, error));
        program->entry.built = true;
    } else {
        OM_TRY(om_unit_fetch(program->unit, &request, portable_key(package), &program->entry, error));
    }
    return om_path_format(&program->bundle, error, "%s/" BUNDLE_NAME, program->entry.folder.text);
}

static om_status load_once(om_device_program *program, om_error *error)
{
    om_runtime *runtime = program->unit->runtime;
    om_crash_marker marker;
    om_crash_marker_begin(runtime->cache, verdict_key(program), &marker);
    om_status status = om_device_load(runtime->device, program->bundle.text, &program->options, &program->model, error);
    om_crash_marker_end(&marker);
    return status;
}

/* Records an error of the present compute units, once in a session. */
static void doubt(om_device_program *program, const om_error *cause)
{
    unsigned bit = 1U << program->options.compute_units;
    if (!(program->doubted & bit) && om_exists(program->bundle.text)) /* the system may have emptied the cache */
        om_verdict_doubt(program->unit->runtime->cache, verdict_key(program), cause->message);
    program->doubted |= bit;
}

/* Leaves the present compute units. False if there are no others to try. */
static bool step_down(om_device_program *program, const om_error *cause)
{
    om_compute_units *units = &program->options.compute_units;
    if (program->fault.status == OM_OK)
        om_error_format(&program->fault, OM_DEVICE_ERROR, "with MLComputeUnits=%s, %s", om_compute_units_name(*units),
                        cause->message);
    om_device_release(program->model);
    program->model = NULL;
    return !program->unit->options->strict && om_fewer_compute_units(program->asked, *units, units);
}

static om_status give_up(om_device_program *program, om_error *error)
{
    program->failed = !program->rest_left;
    return om_error_set(error, OM_DEVICE_ERROR, "%s", program->fault.message);
}

/* Loads with the most compute units that work. Given the package, it blames a bundle of an earlier day first. */
static om_status load(om_device_program *program, const om_package *package, om_error *error)
{
    om_error cause = {0};
    do {
        om_verdict verdict = om_verdict_read(program->unit->runtime->cache, verdict_key(program), &cause);
        if (verdict.standing == OM_REFUSED)
            continue;
        program->evidence = verdict.evidence;
        program->has_predicted = verdict.standing == OM_TRUSTED;
        program->errors = 0;
        om_status status = load_once(program, &cause);
        if (status == OM_DEVICE_ERROR && package && !program->entry.built) {
            OM_TRY(fetch_bundle(program, package, true, error));
            status = load_once(program, &cause);
        }
        if (status != OM_DEVICE_ERROR)
            return status == OM_OK ? OM_OK : om_error_set(error, status, "%s", cause.message);
        doubt(program, &cause);
        if (program->evidence) /* a load that has never worked can take minutes to fail, and is not repeated */
            program->rest_left = program->rest;
    } while (step_down(program, &cause));
    return give_up(program, error);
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
static char *profile(const om_device_program *program)
{
    om_runtime *runtime = program->unit->runtime;
    plan p = {program->unit, {0}};
    om_error error = {0};
    om_emit_open(&p.json, NULL, '[');
    om_status status =
        om_device_plan(runtime->device, program->bundle.text, &program->options, add_to_plan, &p, &error);
    om_emit_close(&p.json, ']');
    if (status != OM_OK)
        om_warn(&runtime->log, "%s: there is no compute plan: %s", program->unit->name, error.message);
    if (status != OM_OK || p.json.failed)
        om_text_free(&p.json);
    return p.json.data;
}

/* After a load that worked. */
static void update_notes(om_device_program *program)
{
    om_unit *unit = program->unit;
    const char *units = om_compute_units_name(program->options.compute_units);
    char *json = unit->options->profile_compute_plan ? profile(program) : NULL;
    pthread_mutex_lock(&unit->lock);
    program->notes->compute_units = units;
    program->notes->cached = !program->entry.built;
    free(program->notes->plan);
    program->notes->plan = json;
    if (program->fault.status == OM_OK && program->doubted) { /* the units that were asked for work again */
        free(program->notes->fallback);
        program->notes->fallback = NULL;
    }
    pthread_mutex_unlock(&unit->lock);
    if (program->fault.status != OM_OK) {
        char outcome[64];
        (void)snprintf(outcome, sizeof outcome, "using MLComputeUnits=%s instead", units);
        om_unit_fall_back(unit, program->notes, OM_FALLBACK_ENGINE, program->fault.message, outcome);
    }
}

static om_status start(om_device_program *program, const om_package *package, om_error *error)
{
    OM_TRY(fetch_bundle(program, package, false, error));
    OM_TRY(load(program, package, error));
    update_notes(program);
    OM_TRY(om_unit_collect(program->unit, portable_key(package), &program->entry, error));
    om_unlock_if_descriptors_are_scarce(&program->entry.lock);
    return OM_OK;
}

om_status om_device_program_open(om_unit *unit, const om_package *package, om_compute_units compute_units,
                                 om_notes *notes, om_device_program **out, om_error *error)
{
    om_device_program *program = *out = malloc(sizeof *program);
    if (!program)
        return om_no_memory(error);
    *program = (om_device_program){.unit = unit,
                                   .notes = notes,
                                   .key = om_digest_add_string(om_unit_cache_key(unit, package->key),
                                                               om_device_system(unit->runtime->device)->build),
                                   .entry.lock = -1,
                                   .asked = compute_units,
                                   .rest = FIRST_REST,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .options = om_runtime_device_options(unit->runtime)};
    program->options.compute_units = compute_units;
    om_status status = start(program, package, error);
    if (status != OM_OK) {
        om_device_program_close(program);
        *out = NULL;
    }
    return status;
}

void om_device_program_close(om_device_program *program)
{
    if (!program)
        return;
    om_device_release(program->model);
    om_entry_close(&program->entry);
    pthread_mutex_destroy(&program->lock);
    free(program);
}

/* Core ML builds some GPU programs only at the first prediction, and has aborted there. */
static om_status predict_once(om_device_program *program, const om_frame *frame, om_error *error)
{
    om_crash_marker marker;
    marker.lock = -1;
    if (!program->has_predicted)
        om_crash_marker_begin(program->unit->runtime->cache, verdict_key(program), &marker);
    om_status status = om_device_predict(program->model, NULL, frame->inputs, frame->n_inputs, frame->outputs,
                                         frame->n_outputs, error);
    om_crash_marker_end(&marker);
    program->has_predicted = true;
    return status;
}

/* Compares the result with the host's if the call shows something new. OM_DEVICE_ERROR if it is wrong. */
static om_status check_result(om_device_program *program, const om_frame *frame, om_result_check *check,
                              om_error *error)
{
    uint64_t evidence = om_result_check_evidence(check, program->evidence);
    if (evidence == program->evidence)
        return OM_OK;
    OM_TRY(om_result_check_prepare(check, error));
    om_status status = om_result_check_compare(check, frame, error);
    om_cache *cache = program->unit->runtime->cache;
    if (status == OM_OK && !check->overflowed)
        om_verdict_trust(cache, verdict_key(program), program->evidence = evidence);
    else if (status == OM_DEVICE_ERROR) /* a call beyond Core ML's integers says nothing of the device */
        om_verdict_refuse(cache, verdict_key(program), error->message);
    return status;
}

/* One try on the present compute units. `*leave` says that others should take over. */
static om_status attempt(om_device_program *program, const om_frame *frame, om_result_check *check, bool *leave,
                         om_error *error)
{
    om_status status = predict_once(program, frame, error);
    if (status == OM_OK) {
        program->errors = 0;
        status = check_result(program, frame, check, error);
        *leave = status == OM_DEVICE_ERROR;
    } else if (status == OM_DEVICE_ERROR) {
        OM_TRY(om_result_check_prepare(check, error)); /* the call may be at fault */
        if (program->unit->options->strict || (program->evidence && ++program->errors <= ERRORS_BORNE))
            return status;
        doubt(program, error);
        program->rest_left = program->rest;
        *leave = true;
    }
    return status;
}

static om_status end_rest(om_device_program *program, om_error *error)
{
    om_device_release(program->model);
    program->model = NULL;
    program->options.compute_units = program->asked;
    program->fault.status = OM_OK;
    program->rest = OM_MIN(2 * program->rest, LONGEST_REST);
    return load(program, NULL, error);
}

static om_status predict(om_device_program *program, const om_frame *frame, om_result_check *check, om_error *error)
{
    bool reloaded = program->rest_left && --program->rest_left == 0;
    if (reloaded)
        OM_TRY(end_rest(program, error));
    while (program->model) {
        bool leave = false;
        om_status status = attempt(program, frame, check, &leave, error);
        if (!leave) {
            if (reloaded)
                update_notes(program);
            return status;
        }
        reloaded = step_down(program, error) && load(program, NULL, error) == OM_OK;
    }
    return give_up(program, error);
}

om_status om_device_program_predict(om_device_program *program, const om_frame *frame, om_result_check *check,
                                    om_error *error)
{
    pthread_mutex_lock(&program->lock);
    om_status status = predict(program, frame, check, error);
    pthread_mutex_unlock(&program->lock);
    return status;
}

bool om_device_program_has_failed(const om_device_program *program)
{
    return program->failed;
}
