/* starve memory|disk|interrupt SPACING VERB ARGUMENTS...: does a job of the command once for each time that it needs
 * the resource, and refuses it that time. An allocation fails once; a disk stays full; the user interrupts.
 *
 * The job must either report the shortage and leave the folder "out" as it was, or give exactly its usual result.
 * The folder "cache" must stay usable. After the first SPACING requests, ever more are passed over. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "harness.h"
#include "runtime/cache/disk.h"
#include "support/allocations.h"

typedef enum { MEMORY, DISK, INTERRUPT } resource;

static const struct {
    const char *name;
    om_status status;
} resources[] = {{"memory", OM_NO_MEMORY}, {"disk", OM_IO_ERROR}, {"interrupt", OM_INTERRUPTED}};

static resource scarce;
static atomic_int requests, first_refused; /* for those but memory */

static bool has_run_out(resource wanted)
{
    return wanted == scarce && first_refused && ++requests >= first_refused;
}

#define WRAP_DISK(type, name, parameters, arguments, failure) \
    type __real_##name parameters;                            \
    type __wrap_##name parameters                             \
    {                                                         \
        if (!has_run_out(DISK))                               \
            return __real_##name arguments;                   \
        errno = ENOSPC;                                       \
        return failure;                                       \
    }

WRAP_DISK(ssize_t, write, (int fd, const void *data, size_t size), (fd, data, size), -1)
WRAP_DISK(int, mkdir, (const char *path, mode_t mode), (path, mode), -1)
WRAP_DISK(char *, mkdtemp, (char *path), (path), NULL)

static bool goes_on(void *context, const char *step, uint64_t done, uint64_t total)
{
    (void)context, (void)step, (void)done, (void)total;
    return !has_run_out(INTERRUPT);
}

typedef struct job {
    om_arguments arguments;
    om_config *config;
} job;

/* Summed, since files come in no order. */
static om_status add_file(void *context, const char *path, const char *relative, const struct stat *info,
                          om_error *error)
{
    om_mapping file = {0};
    if (S_ISREG(info->st_mode))
        OM_TRY(om_map_file(path, &file, error));
    *(uint64_t *)context += om_digest_add_string(om_digest_bytes(file.data, file.size), relative).low;
    om_unmap(&file);
    return OM_OK;
}

static uint64_t digest_output(void)
{
    om_error error;
    uint64_t sum = 0;
    fuzz_require(om_walk_files("out", add_file, &sum, &error), &error);
    return sum;
}

/* Makes a file differ from what the job would write. To a Core ML model, the two bytes are an unknown field. */
static om_status mark_file(void *context, const char *path, const char *relative, const struct stat *info,
                           om_error *error)
{
    (void)context, (void)relative;
    if (!S_ISREG(info->st_mode))
        return OM_OK;
    FILE *file = fopen(path, "ab");
    bool written = file && fputs("  ", file) >= 0;
    return file && fclose(file) == 0 && written ? OM_OK : om_error_errno(error, "write", path);
}

static uint64_t mark_output(void)
{
    om_error error;
    fuzz_require(om_walk_files("out", mark_file, NULL, &error), &error);
    return digest_output();
}

static int first_free_descriptor(void)
{
    int descriptor = dup(STDERR_FILENO);
    close(descriptor);
    return descriptor;
}

static om_status do_job(const om_arguments *a, const om_config *config, om_result **out, om_error *error)
{
    switch (a->verb) {
    case OM_EXPLAIN:
        return om_explain(a->operands[0], config, out, error);
    case OM_CONVERT:
        return om_convert(a->operands[0], a->output, config, out, error);
    case OM_VERIFY:
        return om_verify(a->operands[0], a->operands[1], config, out, error);
    case OM_BENCH:
        return om_bench(a->operands[0], config, out, error);
    default:
        return om_run(a->operands[0], a->output, config, out, error);
    }
}

/* `outcome` gets a digest of the output, with explain's report. `reached` tells whether a request was refused. */
static om_status attempt(const job *j, int victim, uint64_t *outcome, bool *reached, om_error *error)
{
    const om_arguments *a = &j->arguments;
    om_result *result = NULL;
    int descriptor = first_free_descriptor();
    allocations = requests = 0;
    *(scarce == MEMORY ? &doomed : &first_refused) = victim;
    om_status status = do_job(a, j->config, &result, error);
    *reached = (scarce == MEMORY ? allocations : requests) >= victim;
    doomed = first_refused = 0;
    *outcome = digest_output();
    if (a->verb == OM_EXPLAIN && status == OM_OK)
        *outcome += om_digest_add_string((om_digest){0}, om_result_json(result)).low;
    om_result_destroy(result);
    if (first_free_descriptor() != descriptor)
        fuzz_finding("a file was left open", "");
    return status;
}

static uint64_t succeed(const job *j)
{
    om_error error;
    uint64_t outcome = 0;
    bool reached = false;
    fuzz_require(attempt(j, 0, &outcome, &reached, &error), &error);
    return outcome;
}

static const char *judge(om_status status, const om_error *error, uint64_t outcome, uint64_t usual, uint64_t earlier)
{
    if (status == OM_OK)
        return outcome == usual ? NULL : "it succeeded with another result";
    if (status != resources[scarce].status)
        return error->message;
    return outcome == earlier ? NULL : "it failed, but changed the output";
}

static int starve(const job *j, int spacing)
{
    enum { CACHE_CHECK_SPACING = 8 };
    uint64_t usual = succeed(j), earlier = mark_output();
    int failures = 0, faults = 0;
    bool reached = true;
    for (int victim = 1; reached; victim += 1 + victim / spacing) {
        om_error error;
        uint64_t outcome = 0;
        fuzz_require(om_remove_tree("cache", &error), &error);
        om_status status = attempt(j, victim, &outcome, &reached, &error);
        const char *fault = judge(status, &error, outcome, usual, earlier);
        failures += status != OM_OK;
        bool again = !fault && status != OM_OK && failures % CACHE_CHECK_SPACING == 0 && om_exists("cache");
        if (again && succeed(j) != usual)
            fault = "the next job, with the same cache, gave another result";
        if (fault)
            (void)printf("request %d: %s\n", victim, fault);
        faults += fault != NULL;
        if (again || fault || status == OM_OK)
            earlier = mark_output();
    }
    (void)printf("%d failures\n", failures);
    return faults != 0;
}

int main(int argc, char **argv)
{
    om_error error;
    job j;
    int spacing = argc > 3 ? (int)strtol(argv[2], NULL, 10) : 0;
    while (spacing > 0 && scarce <= INTERRUPT && strcmp(argv[1], resources[scarce].name) != 0)
        scarce++;
    if (spacing < 1 || scarce > INTERRUPT)
        fuzz_finding("usage", "starve memory|disk|interrupt SPACING VERB ARGUMENTS...");
    fuzz_require(om_config_create(&j.config, &error), &error);
    fuzz_require(om_config_set(j.config, "ModelCacheDirectory", "cache", &error), &error);
    fuzz_require(om_parse_arguments(argc - 2, argv + 2, j.config, &j.arguments, &error), &error);
    om_config_on_progress(j.config, goes_on, NULL);
    int status = starve(&j, spacing);
    om_config_destroy(j.config);
    return status;
}
