/* The session's report: a JSON object with a section for each partition, and the file that it is kept in. */
#ifndef OM_RUNTIME_REPORT_H
#define OM_RUNTIME_REPORT_H

#include <pthread.h>

#include "base/arena.h"
#include "base/digest.h"
#include "base/file.h"
#include "base/text.h"

/* Appends members to a partition's JSON object. Called with the report locked. */
typedef void om_describer(void *context, om_text *out);

typedef struct om_report_section {
    om_describer *describe; /* NULL once the partition has left */
    void *context;
    om_text final_text;
} om_report_section;

typedef struct om_report {
    pthread_mutex_t lock;
    const char *engine;
    om_digest_text session; /* tells its partitions from those of others that share the file */
    om_path file;           /* "" for none */
    om_arena arena;
    OM_LIST(om_report_section) sections;
    int64_t calls, written_at;
} om_report;

void om_report_init(om_report *report);
/* Writes the file a last time. */
void om_report_free(om_report *report);
/* Writes the file, if `file` is not "", so that a bad path, or a file that is no report, is an error now. */
om_status om_report_start(om_report *report, const char *engine, const char *file, om_error *error);

om_status om_report_join(om_report *report, om_describer *describe, void *context, om_error *error);
/* The section stays as it is now. */
void om_report_leave(om_report *report, const void *context);

void om_report_print(om_report *report, om_text *out);
/* Brings the file up to date. */
void om_report_changed(om_report *report);
/* The same after a call; but after the first thousand, at most once a second. */
void om_report_called(om_report *report);

#endif
