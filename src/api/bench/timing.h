/* Timing something again and again, and the table of the results. */
#ifndef OM_API_BENCH_TIMING_H
#define OM_API_BENCH_TIMING_H

#include "api/model.h"

/* A row of the table, in milliseconds. */
typedef struct om_timing {
    const char *name;
    double first_call; /* with loading and compiling */
    OM_LIST(double) times;
} om_timing;

double om_now_ms(void);

/* Adds the time since `start`. */
om_status om_add_time(om_job *job, om_timing *timing, double start, om_error *error);

/* Calls `run` as often as Runs says, or else `fewest` times and then more for a while. */
om_status om_repeat(om_job *job, int fewest, om_status (*run)(void *context, om_error *error), void *context,
                    om_error *error);

/* Ends the report's first line and starts the table. Adds the members "engine" and "threads". */
void om_report_timing_head(om_job *job, om_model *model);
/* Adds a row and the member `key`, and gives the median. Sorts the times. */
double om_report_timing(om_job *job, om_timing *timing, const char *key);
void om_report_timing_foot(om_job *job, om_model *model);

#endif
