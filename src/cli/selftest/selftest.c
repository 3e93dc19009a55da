#include "cli/selftest/selftest.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/libraries.h"
#include "base/stage.h"
#include "cli/selftest/findings.h"

/* Tells a child its trial: "PROBE SETUP FOLDER", the first two as numbers. */
#define ASSIGNMENT "ONEMIL_SELFTEST_TRIAL"

enum { MOST_CHILDREN = 4, SECONDS_PER_TRIAL = 180 };

#ifdef __APPLE__
extern char **environ;
#endif

typedef struct child {
    pid_t process; /* 0 while the slot is free */
    om_trial *trial;
    om_path folder;
} child;

typedef struct selftest {
    om_job *job;
    om_runtime *runtime;
    int target; /* 0 where the system has no ML Programs */
    om_path program;
    om_stage stage;
    om_trials trials;
    child children[MOST_CHILDREN];
} selftest;

bool om_selftest_serve(om_config *config, FILE *record)
{
    char *rest = getenv(ASSIGNMENT);
    if (!rest)
        return false;
    unsigned long probe = strtoul(rest, &rest, 10), setup = strtoul(rest, &rest, 10);
    alarm(SECONDS_PER_TRIAL);
    if (probe < (unsigned long)om_probe_count && setup < (unsigned long)om_setup_count && *rest &&
        chdir(rest + 1) == 0 &&
        setenv("TMPDIR", rest + 1, true) == 0) /* so that what a crash leaves goes with the folder */
        om_trial_run(&om_probes[probe], &om_setups[setup], config, record);
    return true;
}

static bool applies(const selftest *s, const om_probe *probe, const om_setup *setup)
{
    if (!s->runtime->device && setup->units != OM_UNITS_CPU_ONLY) /* elsewhere the units are all the same */
        return false;
    if (setup->kind != OM_NETWORK && s->target < OM_MAX(probe->oldest_ios, OM_OLDEST_IOS))
        return false;
    return (!probe->kinds || probe->kinds & setup->kind) &&
           !(probe->avoids_neural_engine && om_setup_has_neural_engine(setup));
}

static om_status list_trials(selftest *s, const char *prefix, om_error *error)
{
    for (const om_probe *probe = om_probes; probe < om_probes + om_probe_count; probe++)
        for (const om_setup *setup = om_setups; setup < om_setups + om_setup_count; setup++)
            if (strncmp(probe->name, prefix, strlen(prefix)) == 0 && applies(s, probe, setup) &&
                !OM_APPEND(&s->job->arena, &s->trials, (om_trial){probe, setup}))
                return om_no_memory(error);
    if (s->trials.count)
        return OM_OK;
    return om_error_set(error, OM_BAD_OPTION,
                        "no probe for this system begins with '%s'; try conv, flexible or weights, or none for all",
                        prefix);
}

/* Gives 0 or an errno. */
static int spawn(selftest *s, child *c, const char *record, const char *log)
{
    char target[16];
    (void)snprintf(target, sizeof target, "ios%d", OM_MAX(s->target, OM_OLDEST_IOS));
    const char *words[] = {"onemil",   "selftest", "--engine", om_engine_name(s->runtime->engine),
                           "--target", target,     NULL};
    posix_spawn_file_actions_t files;
    int problem = posix_spawn_file_actions_init(&files);
    if (problem)
        return problem;
    if (!(problem = posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, record, O_WRONLY | O_CREAT, 0600)) &&
        !(problem = posix_spawn_file_actions_addopen(&files, STDERR_FILENO, log, O_WRONLY | O_CREAT, 0600)))
        problem = posix_spawn(&c->process, s->program.text, &files, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&files);
    return problem;
}

static om_status start_child(selftest *s, child *c, om_trial *trial, om_error *error)
{
    om_path record, log, assignment;
    *c = (child){.trial = trial};
    OM_TRY(om_path_format(&c->folder, error, "%s/%d", s->stage.folder.text, (int)(trial - s->trials.at)));
    OM_TRY(om_path_format(&record, error, "%s/record", c->folder.text));
    OM_TRY(om_path_format(&log, error, "%s/log", c->folder.text));
    OM_TRY(om_path_format(&assignment, error, "%d %d %s", (int)(trial->probe - om_probes),
                          (int)(trial->setup - om_setups), c->folder.text));
    OM_TRY(om_make_folders(c->folder.text, error));
    if (setenv(ASSIGNMENT, assignment.text, true) == 0 && (errno = spawn(s, c, record.text, log.text)) == 0)
        return OM_OK;
    c->process = 0;
    return om_error_errno(error, "start", s->program.text);
}

static om_status read_text(selftest *s, const child *c, const char *name, char **out, om_error *error)
{
    om_path path;
    om_mapping file;
    OM_TRY(om_path_format(&path, error, "%s/%s", c->folder.text, name));
    OM_TRY(om_map_file(path.text, &file, error));
    *out = om_arena_string(&s->job->arena, file.size ? (const char *)file.data : "", file.size);
    om_unmap(&file);
    return *out ? OM_OK : om_no_memory(error);
}

static om_status finish_child(selftest *s, child *c, om_error *error)
{
    int wait_status = 0;
    pid_t process = c->process;
    c->process = 0;
    if (waitpid(process, &wait_status, 0) != process)
        return om_error_errno(error, "wait for", s->program.text);
    char *record = NULL, *log = NULL;
    OM_TRY(read_text(s, c, "record", &record, error));
    OM_TRY(read_text(s, c, "log", &log, error));
    (void)om_remove_tree(c->folder.text, NULL);
    return om_trial_read(&s->job->arena, record, log, wait_status, c->trial, error);
}

static om_status run_trials(selftest *s, om_error *error)
{
    int width = OM_MIN(om_core_count(), MOST_CHILDREN);
    for (int i = 0; i < s->trials.count + width; i++) {
        child *c = &s->children[i % width];
        if (c->process)
            OM_TRY(finish_child(s, c, error));
        OM_TRY(om_job_progress(s->job, "testing", (uint64_t)i, (uint64_t)s->trials.count, error));
        if (i < s->trials.count)
            OM_TRY(start_child(s, c, &s->trials.at[i], error));
    }
    return OM_OK;
}

static void release(void *thing)
{
    selftest *s = thing;
    for (child *c = s->children; c < s->children + MOST_CHILDREN; c++)
        if (c->process && kill(c->process, SIGKILL) == 0)
            (void)waitpid(c->process, NULL, 0);
    om_stage_discard(&s->stage);
    om_runtime_destroy(s->runtime);
}

/* Before the minutes that the trials take. */
static om_status check_report_path(const char *path, om_error *error)
{
    om_mapping file = {0};
    size_t length = strlen(OM_FINDINGS_OPENING);
    bool free_to_take = !om_exists(path) || (om_map_file(path, &file, NULL) == OM_OK && file.size >= length &&
                                             memcmp(file.data, OM_FINDINGS_OPENING, length) == 0);
    om_unmap(&file);
    if (!free_to_take)
        return om_error_set(error, OM_IO_ERROR, "'%s' already exists and is no earlier report; name another with -o",
                            path);
    om_stage stage;
    OM_TRY(om_stage_begin(&stage, path, error));
    om_stage_discard(&stage);
    return OM_OK;
}

static om_status choose_target(selftest *s, om_error *error)
{
    int newest = s->runtime->device ? OM_MIN(om_device_system(s->runtime->device)->ios, OM_NEWEST_IOS) : OM_NEWEST_IOS;
    int asked = s->job->config->options.ios;
    if (asked > newest)
        return om_error_set(error, OM_BAD_OPTION, "this system cannot run the target ios%d; leave out --target", asked);
    s->target = asked ? asked : newest < OM_OLDEST_IOS ? 0 : newest;
    return OM_OK;
}

static om_status work(om_job *job, om_error *error)
{
    const char *report = job->other;
    selftest *s = OM_NEW(&job->arena, selftest, 1);
    if (!s)
        return om_no_memory(error);
    s->job = job;
    OM_TRY(om_job_own(job, release, s, error));
    OM_TRY(om_runtime_create(&job->config->options, job->config->log, &s->runtime, error));
    if (s->runtime->engine == OM_ENGINE_HOST)
        return om_error_set(error, OM_BAD_OPTION,
                            "the self-test compares with 'host'; use the engine 'coreml' or 'simulator'");
    if (!om_find_program(&s->program))
        return om_error_set(error, OM_IO_ERROR, "the command cannot find its own file, to start it again");
    OM_TRY(choose_target(s, error));
    OM_TRY(list_trials(s, job->path, error));
    OM_TRY(check_report_path(report, error));
    OM_TRY(om_stage_temporary(&s->stage, "selftest", error));
    (void)unsetenv("ONEMIL_OPTIONS"); /* Every machine runs the same trials. */
    OM_TRY(run_trials(s, error));

    int failed = om_report_findings(job, s->runtime, s->target, s->trials);
    om_text_puts(&job->text, "Wrote ");
    om_text_printable(&job->text, report);
    om_text_puts(&job->text, ", which holds nothing personal. Please attach it to a bug report, even if all passed.\n");
    OM_TRY(om_job_check_report(job, error));
    OM_TRY(om_publish_file(report, job->json.data, job->json.size, error));
    return failed ? om_error_set(error, OM_DIFFERENT, "%d of %d trials failed", failed, s->trials.count) : OM_OK;
}

om_status om_selftest(const char *prefix, const char *report, const om_config *config, om_result **out, om_error *error)
{
    return om_job_do(work, prefix, report, config, out, error);
}
