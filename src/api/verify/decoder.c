#include "api/verify/decoder.h"

#include <inttypes.h>
#include <math.h>

#include "api/decode/side_by_side.h"
#include "api/format.h"
#include "api/verify/verdict.h"

/* What compression loses is measured in one call, with up to so many tokens. */
enum { MOST_MEASURED_TOKENS = 256 };

typedef struct {
    om_verification *verification;
    om_decoder_package package;
    om_decoder_source source;
    om_step_differences found;
    om_allowance *allowances;        /* by output of the ONNX model */
    const om_step_difference *fault; /* the earliest */
} check;

static om_status raise_step(om_job *job, const om_model *subject, om_graph **out, om_error *error)
{
    const om_coreml_file *file = om_file_runner_file(subject->file);
    const om_interface *step = om_coreml_interface(file);
    om_tensor *inputs = OM_NEW(&job->arena, om_tensor, step->n_inputs);
    if (!inputs)
        return om_no_memory(error);
    for (int i = 0; i < step->n_inputs; i++)
        inputs[i].type = step->inputs[i].type;
    OM_TRY(om_graph_create(out, error));
    OM_TRY(om_job_own_graph(job, *out, error));
    om_coreml_raise(*out, file, step, inputs);
    return om_graph_status(*out, error);
}

/* After the steps. A model that takes one token at a time is measured on the last. */
static om_status find_allowances(check *c, om_error *error)
{
    om_verification *v = c->verification;
    om_graph *step = NULL;
    if (!(v->job->config->tolerance > 0))
        OM_TRY(raise_step(v->job, v->subject, &step, error));
    OM_TRY(om_losses_init(v->job, v->onnx, step, v->subject, &v->losses, error));
    if (c->source.decoder.is_causal)
        OM_TRY(om_decoder_source_feed(&c->source, &c->package, 0,
                                      OM_MIN(c->source.sequence.total, MOST_MEASURED_TOKENS), error));
    return om_allowances_for(&v->losses, &v->app, c->source.inputs, &c->allowances, error);
}

/* One output of one function, over all its calls. */
typedef struct {
    int calls;
    om_difference difference;                /* the largest errors, and the mean noise of a token */
    const om_step_difference *worst, *first; /* the first is the first that is too far off by itself, or NULL */
} summary;

static summary summarise(const check *c, const om_decoder_function *function, int output)
{
    summary s = {0};
    double noise = 0, tokens = 0;
    for (const om_step_difference *step = c->found.steps.at; step < OM_END(c->found.steps); step++) {
        if (step->call.function != function || step->output != output)
            continue;
        s.calls++;
        s.difference.largest = fmax(s.difference.largest, step->difference.largest);
        s.difference.relative = fmax(s.difference.relative, step->difference.relative);
        s.worst = s.worst && s.worst->difference.snr <= step->difference.snr ? s.worst : step;
        if (!s.first && step->difference.relative > c->allowances[output].relative)
            s.first = step;
        noise += (double)step->call.count * pow(10, -step->difference.snr / 10);
        tokens += (double)step->call.count;
    }
    s.difference.snr = noise > 0 ? -10 * log10(noise / tokens) : INFINITY;
    return s;
}

static void report_output(check *c, const om_decoder_function *function, int output)
{
    om_verification *v = c->verification;
    const om_allowance *allowance = &c->allowances[output];
    const char *name = v->signature.outputs.at[output].name;
    summary s = summarise(c, function, output);
    if (!s.calls)
        return;
    bool passed = om_is_allowed(allowance, &s.difference);
    const om_step_difference *fault = s.first ? s.first : s.worst;
    if (!passed && (!c->fault || fault < c->fault))
        c->fault = fault;
    om_text_printf(&v->job->text, "  %-9s ", passed ? "ok" : "DIFFERENT");
    om_say(&v->job->text, "", name, " from ");
    om_text_printf(&v->job->text, "%s, %s: ", function->name, om_spell_count(s.calls, "call").text);
    om_describe_errors(&v->job->text, &s.difference, allowance);
    om_emit_open(&v->job->json, NULL, '{');
    om_emit_string(&v->job->json, "name", name);
    om_emit_string(&v->job->json, "function", function->name);
    om_emit_count(&v->job->json, "calls", s.calls);
    om_record_errors(v, passed, &s.difference, allowance);
    om_emit_close(&v->job->json, '}');
}

static void report_steps(check *c)
{
    om_job *job = c->verification->job;
    const char *reference = om_reference_name(c->source.reference);
    om_text_puts(&job->text, "A decoder, with ");
    om_report_sequence(&c->package, &c->source.sequence);
    om_text_printf(&job->text, ", against %s\n", reference);
    om_emit_string(&job->json, "reference", reference);
    om_emit_open(&job->json, "outputs", '[');
    for (int i = 0; i < c->source.signature.outputs.count; i++) {
        report_output(c, &c->package.prefill, i);
        report_output(c, &c->package.decode, i);
    }
    om_emit_close(&job->json, ']');
    if (!c->found.choices)
        return;
    om_text_printf(&job->text, "Both find the same next token likeliest at %" PRId64 " of %s.\n", c->found.same_choices,
                   om_spell_count(c->found.choices, "position").text);
    om_emit_count(&job->json, "choices", c->found.choices);
    om_emit_count(&job->json, "same_choices", c->found.same_choices);
}

/* The first ordinary input of floats, such as an encoder's output, unless a file gave it. */
static const char *find_noise(const check *c)
{
    const om_assignments *files = &c->verification->job->config->input_files;
    om_slots slots = c->source.signature.inputs;
    for (int i = 0; i < slots.count; i++) {
        if (c->source.decoder.inputs[i].role != OM_ROLE_PLAIN || !om_is_float(slots.at[i].type.dtype))
            continue;
        for (int k = 0; k < files->count; k++)
            if (om_slot_index(slots, files->at[k].name) == i)
                return NULL;
        return slots.at[i].name;
    }
    return NULL;
}

static void advise(const check *c)
{
    om_job *job = c->verification->job;
    const om_allowance *allowance = &c->allowances[c->fault->output];
    const char *noise = find_noise(c);
    if (noise)
        om_say(&job->text,
               "Generated inputs may be larger than real ones, and then lose more. Give real ones: --input ",
               om_spell_for_shell(noise).text, "=FILE\n");
    if (c->verification->losses.compressed.count && allowance->relative > allowance->plain)
        om_text_puts(&job->text, "If compression is the cause, convert with more bits, or without --weights.\n");
    else
        om_text_puts(&job->text,
                     "If float16 is the cause, convert with --precision auto, and a real prompt in --input.\n");
}

static void report_fault(const check *c)
{
    om_job *job = c->verification->job;
    const om_decoder_call *call = &c->fault->call;
    om_text_printf(&job->text, "\nIt goes wrong in %s, with %s in the cache: %g where the reference has %g.\n",
                   call->function->name, om_spell_count(call->start, "token").text, c->fault->difference.got,
                   c->fault->difference.want);
    advise(c);
    om_emit_open(&job->json, "divergence", '{');
    om_emit_string(&job->json, "function", call->function->name);
    om_emit_count(&job->json, "start", call->start);
    om_emit_close(&job->json, '}');
}

om_status om_verify_decoder(om_verification *verification, om_error *error)
{
    om_job *job = verification->job;
    check c = {verification};
    OM_TRY(om_decoder_package_open(job, verification->subject, &c.package, error));
    OM_TRY(om_decoder_source_open(&c.package, verification->onnx, &c.source, error));
    OM_TRY(om_reference_load(job, verification->onnx, false, &c.source.reference, error));
    OM_TRY(om_reference_open(c.source.reference, false, NULL, 0, error));
    OM_TRY(om_run_side_by_side(&c.package, &c.source, &c.found, error));
    OM_TRY(find_allowances(&c, error));

    om_emit_open(&job->json, NULL, '{');
    om_emit_open(&job->json, "decoder", '{');
    report_steps(&c);
    om_emit_close(&job->json, '}');
    om_report_verdict(verification, !c.fault);
    if (c.fault)
        report_fault(&c);
    om_emit_close(&job->json, '}');
    return c.fault ? om_refuse_output(verification, c.fault->output, &c.allowances[c.fault->output], error) : OM_OK;
}
