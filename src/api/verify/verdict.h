/* How `verify` words and records what it has found. */
#ifndef OM_API_VERIFY_VERDICT_H
#define OM_API_VERIFY_VERDICT_H

#include "api/verify/diagnose.h"

/* Ends an output's line. */
void om_describe_errors(om_text *text, const om_difference *difference, const om_allowance *allowance);
/* The same as members of the output's object. */
void om_record_errors(om_verification *verification, bool passed, const om_difference *difference,
                      const om_allowance *allowance);

/* After all outputs. */
void om_report_verdict(om_verification *verification, bool passed);
/* OM_DIFFERENT. */
om_status om_refuse_output(const om_verification *verification, int output, const om_allowance *allowance,
                           om_error *error);

#endif
