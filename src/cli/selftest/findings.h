/* From what the trials left behind to the self-test's report. */
#ifndef OM_CLI_SELFTEST_FINDINGS_H
#define OM_CLI_SELFTEST_FINDINGS_H

#include "api/job.h"
#include "cli/selftest/trial.h"
#include "runtime/services.h"

/* How the report's file begins. */
#define OM_FINDINGS_OPENING "{\"selftest\""

/* Fills in a trial from its record, its standard error and its status from waitpid. No path stays in what it keeps,
 * since one may hold the user's name. Changes the texts. */
om_status om_trial_read(om_arena *arena, char *record, char *log, int wait_status, om_trial *trial, om_error *error);

/* Writes the job's text and JSON. Gives the number of trials that failed. */
int om_report_findings(om_job *job, const om_runtime *runtime, int target, om_trials trials);

#endif
