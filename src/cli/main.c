/* The `onemil` command: a job of onemil.h for each verb. Results go to stdout, and all else to stderr. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/stage.h"
#include "cli/arguments.h"
#include "cli/selftest/selftest.h"
#include "cli/terminal.h"

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };

static om_status do_job(const om_arguments *arguments, const om_config *config, om_result **out, om_error *error)
{
    const char *first = arguments->operands[0];
    switch (arguments->verb) {
    case OM_EXPLAIN:
        return om_explain(first, config, out, error);
    case OM_CONVERT:
        return om_convert(first, arguments->output, config, out, error);
    case OM_RUN:
        return om_run(first, arguments->output, config, out, error);
    case OM_VERIFY:
        return om_verify(first, arguments->operands[1], config, out, error);
    case OM_BENCH:
        return om_bench(first, config, out, error);
    case OM_SELFTEST:
        om_terminal_defer_signals(); /* so that it ends its children and removes their files */
        return om_selftest(first ? first : "", arguments->output ? arguments->output : "onemil-selftest.json", config,
                           out, error);
    default:
        return om_manage_cache(first ? first : "list", config, out, error);
    }
}

/* A slip such as `--html model.onnx` must not cost the user a file. */
static om_status write_page(const char *path, const char *page, om_error *error)
{
    if (om_exists(path) && !om_path_has_suffix(path, ".html") && !om_path_has_suffix(path, ".htm"))
        return om_error_set(error, OM_IO_ERROR, "'%s' already exists and is not a .html file; choose another", path);
    om_terminal_defer_signals();
    return om_publish_file(path, page, strlen(page), error);
}

/* Core ML prints diagnostics on standard output, from any thread and at any time. So results get a descriptor of their
 * own, and standard output becomes standard error. */
static om_status set_results_apart(FILE **results, om_error *error)
{
    FILE *own = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w");
    if (!own)
        return om_error_errno(error, "write to", "stdout");
    *results = own;
    (void)dup2(STDERR_FILENO, STDOUT_FILENO);
    return OM_OK;
}

static om_status perform(const om_arguments *arguments, const om_config *config, om_terminal *terminal, FILE *results,
                         om_error *error)
{
    om_result *result = NULL;
    om_status status = do_job(arguments, config, &result, error);
    om_terminal_clear(terminal);
    if (status == OM_OK && arguments->html)
        status = write_page(arguments->html, om_result_html(result), error);
    if (result && arguments->json)
        fprintf(results, "%s\n", om_result_json(result));
    else if (status == OM_UNSUPPORTED)
        fputs(om_result_text(result), stderr);
    else if (!arguments->quiet)
        fputs(om_result_text(result), results);
    om_result_destroy(result);
    return status;
}

static om_status obey(int argc, char **argv, om_config *config, om_arguments *arguments, om_terminal *terminal,
                      FILE **results, om_error *error)
{
    OM_TRY(om_parse_arguments(argc, argv, config, arguments, error));
    if (arguments->version) {
        printf("onemil %s\n", om_version());
    } else if (arguments->help) {
        om_print_help(arguments->verb, stdout);
    } else if (arguments->verb == OM_NO_VERB) {
        om_print_help(OM_NO_VERB, stderr);
        return om_error_set(error, OM_BAD_OPTION, "name a command");
    } else {
        OM_TRY(set_results_apart(results, error));
        if (arguments->verb == OM_SELFTEST && om_selftest_serve(config, *results))
            return OM_OK;
        om_terminal_attach(terminal, config, arguments->quiet);
        return perform(arguments, config, terminal, *results, error);
    }
    return OM_OK;
}

int main(int argc, char **argv)
{
    om_config *config = NULL;
    om_arguments arguments = {.verb = OM_NO_VERB};
    om_terminal terminal = {0};
    FILE *results = stdout;
    om_error error;
    /* ONNX Runtime, which `verify` and `bench` load, reports to its maker before its API can tell it not to. */
    (void)setenv("ORT_DISABLE_TELEMETRY", "1", false);
    om_status status = om_config_create(&config, &error);
    if (status == OM_OK)
        status = obey(argc, argv, config, &arguments, &terminal, &results, &error);
    om_config_destroy(config);
    if ((fflush(results) != 0 || ferror(results)) && status == OM_OK)
        status = om_error_errno(&error, "write to", "stdout");
    if (status != OM_OK)
        om_terminal_say(&terminal, "error", error.message);
    if (status == OM_BAD_OPTION && argc > 1)
        fprintf(stderr, "See `onemil %s%s--help`.\n", om_verb_name(arguments.verb),
                arguments.verb == OM_NO_VERB ? "" : " ");
    om_terminal_deliver_signal();
    return status == OM_OK ? EXIT_DONE : status == OM_BAD_OPTION ? EXIT_USAGE : EXIT_FAILED;
}
