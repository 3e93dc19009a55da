#include "runtime/report.h"

#include <time.h>

#include "base/json.h"
#include "runtime/cache/disk.h"

enum { CALLS_WRITTEN_AT_ONCE = 1000 };

void om_report_init(om_report *report)
{
    *report = (om_report){.lock = PTHREAD_MUTEX_INITIALIZER};
}

static void print(const om_report *report, om_text *out)
{
    om_emit_open(out, NULL, '{');
    om_emit_string(out, "version", ONEMIL_VERSION);
    om_emit_string(out, "engine", report->engine);
    om_emit_open(out, "partitions", '[');
    for (int i = 0; i < report->sections.count; i++) {
        const om_report_section *section = &report->sections.at[i];
        om_emit_line(out, 1);
        if (section->describe)
            section->describe(section->context, out);
        else
            om_emit_json(out, NULL, om_text_string(&section->final_text));
        out->failed |= section->final_text.failed;
    }
    om_text_puts(out, "\n]}\n");
}

static om_status write_file(om_report *report, om_error *error)
{
    om_text text = {0};
    print(report, &text);
    om_status status =
        text.failed ? om_no_memory(error) : om_publish_file(report->file.text, text.data, text.size, error);
    om_text_free(&text);
    report->written_at = time(NULL);
    return status;
}

void om_report_free(om_report *report)
{
    om_report_changed(report);
    for (int i = 0; i < report->sections.count; i++)
        om_text_free(&report->sections.at[i].final_text);
    om_arena_free(&report->arena);
    pthread_mutex_destroy(&report->lock);
}

om_status om_report_start(om_report *report, const char *engine, const char *file, om_error *error)
{
    report->engine = engine;
    if (!*file)
        return OM_OK;
    om_status status = om_absolute_path(file, &report->file, error);
    if (status == OM_OK)
        status = write_file(report, error);
    if (status != OM_OK) {
        report->file.text[0] = '\0';
        om_error_prefix(error, "option ReportFile");
    }
    return status;
}

om_status om_report_join(om_report *report, om_describer *describe, void *context, om_error *error)
{
    pthread_mutex_lock(&report->lock);
    bool added = OM_APPEND(&report->arena, &report->sections, (om_report_section){describe, context, {0}});
    pthread_mutex_unlock(&report->lock);
    return added ? OM_OK : om_no_memory(error);
}

void om_report_leave(om_report *report, const void *context)
{
    pthread_mutex_lock(&report->lock);
    for (int i = 0; i < report->sections.count; i++) {
        om_report_section *section = &report->sections.at[i];
        if (section->describe && section->context == context) {
            section->describe(section->context, &section->final_text);
            section->describe = NULL;
        }
    }
    pthread_mutex_unlock(&report->lock);
}

void om_report_print(om_report *report, om_text *out)
{
    pthread_mutex_lock(&report->lock);
    print(report, out);
    pthread_mutex_unlock(&report->lock);
}

/* A report that can no longer be written is no reason to fail a call. */
static void update(om_report *report, bool after_call)
{
    if (!report->file.text[0])
        return;
    pthread_mutex_lock(&report->lock);
    if (!after_call || ++report->calls <= CALLS_WRITTEN_AT_ONCE || time(NULL) != report->written_at)
        (void)write_file(report, NULL);
    pthread_mutex_unlock(&report->lock);
}

void om_report_changed(om_report *report)
{
    update(report, false);
}

void om_report_called(om_report *report)
{
    update(report, true);
}
