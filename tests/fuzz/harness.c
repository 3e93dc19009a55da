/* The table of targets, the scratch folder, and what counts as a finding. */
#include "harness.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "runtime/cache/disk.h"

enum { PROCESSOR_SECONDS = 20 };

static const fuzz_target targets[] = {
    {"onnx", fuzz_onnx, true, 1, UINT32_MAX},
    {"program", fuzz_coreml, true, 1, UINT32_MAX},
    {"network", fuzz_coreml, true, 1, UINT32_MAX},
    {"weights", fuzz_coreml, true, FUZZ_MANIFEST_FIELD, FUZZ_WEIGHTS_FIELD},
    {"payload", fuzz_payload, true, 1, UINT32_MAX},
    {"tensor", fuzz_tensor, true, 1, UINT32_MAX},
    {"options", fuzz_options, false},
};

static om_stage scratch;

void fuzz_finding(const char *what, const char *detail)
{
    (void)fprintf(stderr, "finding: %s: %s\n", what, detail);
    abort();
}

bool fuzz_accepted(om_status status, const om_error *error)
{
    if (status == OM_OK)
        return true;
    if (status != error->status || !*error->message)
        fuzz_finding("a failure without its message", error->message);
    if (status == OM_INTERNAL || status == OM_NO_MEMORY)
        fuzz_finding(status == OM_INTERNAL ? "an internal error" : "no memory", error->message);
    return false;
}

void fuzz_require(om_status status, const om_error *error)
{
    if (status != OM_OK)
        fuzz_finding("a step that must succeed", error->message);
}

static void remove_scratch(void)
{
    om_stage_discard(&scratch);
}

static void end_slow_input(int signal)
{
    static const char message[] = "finding: the input takes too long\n";
    (void)signal;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    abort();
}

const fuzz_target *fuzz_start(int argc, char **argv)
{
    static const char flag[] = "--target=";
    for (int i = 0; argc > 1 && strncmp(argv[1], flag, strlen(flag)) == 0 && i < OM_COUNT(targets); i++) {
        if (strcmp(argv[1] + strlen(flag), targets[i].name) != 0)
            continue;
        om_error error;
        fuzz_require(om_stage_temporary(&scratch, "input", &error), &error);
        (void)atexit(remove_scratch);
        (void)signal(SIGPROF, end_slow_input);
        return &targets[i];
    }
    (void)fprintf(stderr, "the first argument must be %sNAME, where NAME is one of:", flag);
    for (int i = 0; i < OM_COUNT(targets); i++)
        (void)fprintf(stderr, " %s", targets[i].name);
    (void)fputc('\n', stderr);
    exit(2);
}

/* The clock on the wall, which libFuzzer goes by, would blame an input for a busy machine. */
static void limit_processor_time(int seconds)
{
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = seconds}, NULL);
}

bool fuzz_one(const fuzz_target *target, om_bytes input)
{
    om_error error;
    limit_processor_time(PROCESSOR_SECONDS);
    bool accepted = target->function(input);
    limit_processor_time(0);
    fuzz_require(om_remove_tree(scratch.path.text, &error), &error);
    return accepted;
}

om_path fuzz_path(const char *name)
{
    om_error error;
    om_path path;
    om_path parent;
    fuzz_require(om_path_format(&path, &error, "%s/%s", scratch.path.text, name), &error);
    fuzz_require(om_path_parent(path.text, &parent, &error), &error);
    fuzz_require(om_make_folders(parent.text, &error), &error);
    return path;
}

om_path fuzz_file(const char *name, om_bytes contents)
{
    om_error error;
    om_path path = fuzz_path(name);
    fuzz_require(om_write_file(path.text, contents.data, contents.size, &error), &error);
    return path;
}

om_config *fuzz_config(void)
{
    om_error error;
    om_config *config = NULL;
    fuzz_require(om_config_create(&config, &error), &error);
    fuzz_require(om_config_set(config, "Threads", "1", &error), &error);
    fuzz_require(om_config_set(config, "Engine", "simulator", &error), &error);
    fuzz_require(om_config_set(config, "ModelCacheDirectory", fuzz_path("cache").text, &error), &error);
    return config;
}
