#include "api/verify/verdict.h"

#include <math.h>

#include "api/format.h"

void om_describe_errors(om_text *text, const om_difference *difference, const om_allowance *allowance)
{
    if (difference->largest == 0) {
        om_text_puts(text, "equal\n");
        return;
    }
    om_text_printf(text, "largest error %.3g, relative %.3g, SNR %.1f dB", difference->largest, difference->relative,
                   difference->snr);
    if (allowance->relative > allowance->plain)
        om_text_printf(text, "; quantisation explains %.3g and %.1f dB", allowance->relative,
                       -20 * log10(allowance->noise));
    om_text_puts(text, "\n");
}

void om_record_errors(om_verification *verification, bool passed, const om_difference *difference,
                      const om_allowance *allowance)
{
    om_text *json = &verification->job->json;
    verification->tolerance = fmax(verification->tolerance, allowance->relative);
    om_emit_bool(json, "passed", passed);
    om_emit_real(json, "largest_error", difference->largest);
    om_emit_real(json, "relative_error", difference->relative);
    om_emit_real(json, "tolerance", allowance->relative);
    om_emit_real(json, "snr_db", difference->snr);
}

void om_report_verdict(om_verification *verification, bool passed)
{
    om_job *job = verification->job;
    const char *engine = om_engine_name(om_model_engine(verification->subject));
    double plain = verification->losses.tracer.tolerance;
    om_text_printf(&job->text, "%s on engine %s, with a relative tolerance of %g%s\n", passed ? "Passed" : "Failed",
                   engine, plain, verification->tolerance > plain ? " and what quantisation explains" : "");
    om_emit_string(&job->json, "engine", engine);
    om_emit_real(&job->json, "tolerance", verification->tolerance);
    om_emit_bool(&job->json, "passed", passed);
}

om_status om_refuse_output(const om_verification *verification, int output, const om_allowance *allowance,
                           om_error *error)
{
    return om_error_set(error, OM_DIFFERENT,
                        "output '%s' differs from the reference by more than the tolerance of %g%s",
                        verification->signature.outputs.at[output].name, allowance->plain,
                        allowance->relative > allowance->plain ? " and what quantisation explains" : "");
}
