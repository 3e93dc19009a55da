/* `onemil selftest`: tries each op and each form that we emit on this machine's Core ML, and writes a file for a bug
 * report. The command starts itself once for each trial. */
#ifndef OM_CLI_SELFTEST_SELFTEST_H
#define OM_CLI_SELFTEST_SELFTEST_H

#include <stdio.h>

#include "onemil.h"

/* Tries the probes whose names begin with `prefix`. OM_DIFFERENT, with a result, if any fails. */
om_status om_selftest(const char *prefix, const char *report, const om_config *config, om_result **out,
                      om_error *error);

/* Whether om_selftest has started this process. If so, this has run its trial. */
bool om_selftest_serve(om_config *config, FILE *record);

#endif
