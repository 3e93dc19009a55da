/* The file that a report is kept in. Sessions in any process may share one: each replaces its own partitions in it and
 * keeps the others'. */
#ifndef OM_RUNTIME_REPORT_FILE_H
#define OM_RUNTIME_REPORT_FILE_H

#include "base/text.h"

typedef struct om_report_contents {
    const char *engine;
    const char *session;
    const char *partitions; /* JSON objects with commas between them, or "" */
} om_report_contents;

/* Opens the JSON object of a partition, with the members that tell whose it is. */
void om_report_open_partition(om_text *out, const char *session, bool in_use);

void om_report_format(const om_report_contents *contents, om_text *out);

typedef enum {
    OM_REPORT_BEGIN, /* an earlier report goes, unless one of its partitions is still in use */
    OM_REPORT_UPDATE
} om_report_step;

/* Fails, and leaves the file alone, if it holds anything but a report. */
om_status om_report_write(const char *path, const om_report_contents *contents, om_report_step step, om_error *error);

#endif
