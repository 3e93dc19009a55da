#include "cli/selftest/findings.h"

#include <ctype.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "base/json.h"

enum { MOST_TOLD = 12 };

/* These folders may have spaces in their names. */
static size_t known_folder_at(const char *text)
{
    const char *folders[] = {getenv("TMPDIR"), getenv("HOME")};
    size_t length = 0;
    for (int i = 0; i < OM_COUNT(folders); i++)
        if (folders[i] && strncmp(text, folders[i], strlen(folders[i])) == 0)
            length = OM_MAX(length, strlen(folders[i]));
    return length;
}

static const char *without_paths(om_arena *arena, const char *text)
{
    om_text kept = {0};
    for (const char *at = text; *at;) {
        if (*at == '/' && (at == text || !isalnum((unsigned char)at[-1]))) {
            at += known_folder_at(at);
            at += strcspn(at, " '\"");
            om_text_puts(&kept, "PATH");
        } else {
            om_text_append(&kept, at++, 1);
        }
    }
    const char *copy = kept.failed ? NULL : om_arena_string(arena, om_text_string(&kept), kept.size);
    om_text_free(&kept);
    return copy;
}

static const char *describe_end(om_arena *arena, char *log, int wait_status)
{
    if (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGALRM)
        return "it did not finish in time";
    const char *last = "";
    for (const char *line = NULL; (line = strsep(&log, "\n"));)
        last = *line ? line : last;
    om_text words = {0};
    om_text_printable(&words, last);
    const char *text = om_arena_printf(arena, "the process %s %d%s%.600s",
                                       WIFSIGNALED(wait_status) ? "died of signal" : "ended with status",
                                       WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status),
                                       *last ? ": " : "", om_text_string(&words));
    om_text_free(&words);
    return text ? without_paths(arena, text) : NULL;
}

/* False if memory ran out. The trial points into `line`. */
static bool read_line(om_arena *arena, const char *kind, char *line, om_trial *trial)
{
    if (strcmp(kind, "step") == 0)
        trial->step = line;
    if (strcmp(kind, "fail") == 0)
        return (trial->failure = without_paths(arena, line)) != NULL;
    if (strcmp(kind, "op") == 0 && !om_names_have(&trial->ops, line))
        return OM_APPEND(arena, &trial->ops, line);
    if (strcmp(kind, "place") != 0)
        return true;
    om_trial_op placement = {.op = strsep(&line, " ")};
    placement.actual = strsep(&line, " ");
    placement.expected = line;
    return !line || OM_APPEND(arena, &trial->plan, placement);
}

om_status om_trial_read(om_arena *arena, char *record, char *log, int wait_status, om_trial *trial, om_error *error)
{
    bool ended = false;
    trial->step = "start";
    for (char *line = NULL; (line = strsep(&record, "\n"));) {
        const char *kind = strsep(&line, " ");
        ended |= strcmp(kind, "end") == 0;
        if (line && !read_line(arena, kind, line, trial))
            return om_no_memory(error);
    }
    if (!trial->failure && !(ended && wait_status == 0) && !(trial->failure = describe_end(arena, log, wait_status)))
        return om_no_memory(error);
    return OM_OK;
}

/* Whether a trial with the op has passed in the same setup. */
static bool is_cleared(om_trials trials, const om_setup *setup, const char *op)
{
    for (const om_trial *t = trials.at; t < OM_END(trials); t++)
        if (t->setup == setup && !t->failure && om_names_have(&t->ops, op))
            return true;
    return false;
}

static bool includes(const om_names *all, const om_names *some)
{
    for (int i = 0; i < some->count; i++)
        if (!om_names_have(all, some->at[i]))
            return false;
    return true;
}

/* A failure points to the ops that have not passed elsewhere, or to fewer of them if those fail by themselves. */
static bool find_suspects(om_arena *arena, om_trials trials)
{
    om_trial *end = OM_END(trials);
    for (om_trial *t = trials.at; t < end; t++)
        for (int i = 0; t->failure && i < t->ops.count; i++)
            if (!is_cleared(trials, t->setup, t->ops.at[i]) && !OM_APPEND(arena, &t->suspects, t->ops.at[i]))
                return false;
    for (om_trial *t = trials.at; t < end; t++)
        for (const om_trial *other = trials.at; other < end; other++)
            if (other->setup == t->setup && other->suspects.count && includes(&t->suspects, &other->suspects))
                t->suspects = other->suspects;
    return true;
}

static void report_machine(om_job *job, const om_runtime *runtime, int target)
{
    struct utsname kernel = {0};
    (void)uname(&kernel);
    const om_system *system = runtime->device ? om_device_system(runtime->device) : NULL;
    om_emit_string(&job->json, "onemil", ONEMIL_VERSION);
    om_emit_string(&job->json, "engine", om_engine_name(runtime->engine));
    om_emit_count(&job->json, "target", target);
    om_emit_string(&job->json, "chip", system && *system->chip ? system->chip : kernel.machine);
    om_emit_string(&job->json, "os", kernel.sysname);
    om_emit_string(&job->json, "os_release", system ? system->release : NULL);
    om_emit_string(&job->json, "os_build", system ? system->build : NULL);
}

static void emit_names(om_text *json, const char *key, const om_names *names)
{
    om_emit_open(json, key, '[');
    for (int i = 0; i < names->count; i++)
        om_emit_string(json, NULL, names->at[i]);
    om_emit_close(json, ']');
}

static void open_trial(om_text *json, const om_trial *t)
{
    om_emit_line(json, 1);
    om_emit_open(json, NULL, '{');
    om_emit_string(json, "probe", t->probe->name);
    om_emit_string(json, "file", t->setup->name);
    om_emit_string(json, "compute_units", om_compute_units_name(t->setup->units));
}

static void tell_failure(om_text *text, const om_trial *t)
{
    om_text_printf(text, "FAILED %s (%s, %s) at %s: %s\n", t->probe->name, t->setup->name,
                   om_compute_units_name(t->setup->units), t->step, t->failure);
}

static int report_failures(om_job *job, om_trials trials)
{
    int failed = 0;
    om_emit_open(&job->json, "failures", '[');
    for (const om_trial *t = trials.at; t < OM_END(trials); t++) {
        if (!t->failure)
            continue;
        open_trial(&job->json, t);
        om_emit_string(&job->json, "step", t->step);
        om_emit_string(&job->json, "message", t->failure);
        emit_names(&job->json, "suspects", &t->suspects);
        om_emit_close(&job->json, '}');
        if (++failed <= MOST_TOLD)
            tell_failure(&job->text, t);
    }
    om_emit_close(&job->json, ']');
    if (failed > MOST_TOLD)
        om_text_printf(&job->text, "... and %d more.\n", failed - MOST_TOLD);
    return failed;
}

static void tell_suspects(om_job *job, om_trials trials)
{
    for (const om_setup *setup = om_setups; setup < om_setups + om_setup_count; setup++) {
        om_names told = {0};
        for (const om_trial *t = trials.at; t < OM_END(trials); t++)
            for (int i = 0; t->setup == setup && i < t->suspects.count; i++)
                if (!om_names_have(&told, t->suspects.at[i]))
                    job->text.failed |= !OM_APPEND(&job->arena, &told, t->suspects.at[i]);
        if (told.count)
            om_text_printf(&job->text, "Suspect ops (%s, %s):", setup->name, om_compute_units_name(setup->units));
        for (int i = 0; i < told.count; i++)
            om_text_printf(&job->text, " %s%s", told.at[i], i + 1 < told.count ? "," : "\n");
    }
}

static void report_trials(om_job *job, om_trials trials)
{
    int placed = 0, foreseen = 0;
    om_emit_open(&job->json, "trials", '[');
    for (const om_trial *t = trials.at; t < OM_END(trials); t++) {
        open_trial(&job->json, t);
        om_emit_bool(&job->json, "passed", !t->failure);
        emit_names(&job->json, "ops", &t->ops);
        om_emit_open(&job->json, "plan", '[');
        for (const om_trial_op *p = t->plan.at; p && p < OM_END(t->plan); p++, placed++) {
            om_emit_open(&job->json, NULL, '{');
            om_emit_string(&job->json, "op", p->op);
            om_emit_string(&job->json, "device", p->actual);
            om_emit_string(&job->json, "predicted", p->expected);
            om_emit_close(&job->json, '}');
            foreseen += strcmp(p->actual, p->expected) == 0;
        }
        om_emit_close(&job->json, ']');
        om_emit_close(&job->json, '}');
    }
    om_emit_close(&job->json, ']');
    if (placed)
        om_text_printf(&job->text, "Core ML placed %d of %d ops where onemil predicted.\n", foreseen, placed);
}

int om_report_findings(om_job *job, const om_runtime *runtime, int target, om_trials trials)
{
    job->json.failed |= !find_suspects(&job->arena, trials);
    om_emit_open(&job->json, NULL, '{');
    om_emit_count(&job->json, "selftest", 1);
    report_machine(job, runtime, target);
    int failed = report_failures(job, trials);
    tell_suspects(job, trials);
    om_text_printf(&job->text, "%d of %d trials passed on the engine '%s'.\n", trials.count - failed, trials.count,
                   om_engine_name(runtime->engine));
    report_trials(job, trials);
    om_emit_close(&job->json, '}');
    return failed;
}
