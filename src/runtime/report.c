#include "runtime/report.h"

#include <time.h>
#include <unistd.h>

#include "base/json.h"
#include "runtime/cache/disk.h"
#include "runtime/report_file.h"

enum { CALLS_WRITTEN_AT_ONCE = 1000 };

void om_report_init(om_report *report)
{
    *report = (om_report){.lock = PTHREAD_MUTEX_INITIALIZER};
}

/* Unique among the sessions of all processes. */
static om_digest_text name_session(const om_report *report)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t facts[] = {getpid(), now.tv_sec, now.tv_nsec, (intptr_t)report};
    return om_digest_hex(om_digest_bytes(facts, sizeof facts));
}

static void describe_section(const om_report *report, const om_report_section *section, bool in_use, om_text *out)
{
    om_report_open_partition(out, report->session.text, in_use);
    section->describe(section->context, out);
    om_emit_close(out, '}');
}

/* The result borrows `partitions`. */
static om_report_contents contents_of(const om_report *report, om_text *partitions)
{
    for (int i = 0; i < report->sections.count; i++) {
        const om_report_section *section = &report->sections.at[i];
        if (i)
            om_emit_line(partitions, 1);
        if (section->describe)
            describe_section(report, section, true, partitions);
        else
            om_emit_json(partitions, NULL, om_text_string(&section->final_text));
        partitions->failed |= section->final_text.failed;
    }
    return (om_report_contents){report->engine, report->session.text, om_text_string(partitions)};
}

static om_status write_file(om_report *report, om_report_step step, om_error *error)
{
    om_text text = {0};
    om_report_contents contents = contents_of(report, &text);
    om_status status = text.failed ? om_no_memory(error) : om_report_write(report->file.text, &contents, step, error);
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
    report->session = name_session(report);
    if (!*file)
        return OM_OK;
    om_status status = om_absolute_path(file, &report->file, error);
    if (status == OM_OK)
        status = write_file(report, OM_REPORT_BEGIN, error);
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
            describe_section(report, section, false, &section->final_text);
            section->describe = NULL;
        }
    }
    pthread_mutex_unlock(&report->lock);
}

void om_report_print(om_report *report, om_text *out)
{
    om_text text = {0};
    pthread_mutex_lock(&report->lock);
    om_report_contents contents = contents_of(report, &text);
    pthread_mutex_unlock(&report->lock);
    om_report_format(&contents, out);
    out->failed |= text.failed;
    om_text_free(&text);
}

/* A report that can no longer be written is no reason to fail a call. */
static void update(om_report *report, bool after_call)
{
    if (!report->file.text[0])
        return;
    pthread_mutex_lock(&report->lock);
    if (!after_call || ++report->calls <= CALLS_WRITTEN_AT_ONCE || time(NULL) != report->written_at)
        (void)write_file(report, OM_REPORT_UPDATE, NULL);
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
