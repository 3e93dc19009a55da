/* om_bench: the latency of a model on onemil, and on ONNX Runtime's CPU provider beside it. */
#include "api/bench/decoder.h"
#include "api/bench/timing.h"
#include "api/decode/sequence.h"
#include "api/format.h"
#include "api/run/sample.h"

enum { FEWEST_RUNS = 10 };

typedef struct contestant {
    om_job *job;
    om_model *model; /* one of these two */
    om_reference *reference;
    om_tensor *inputs, *outputs;
    om_timing timing;
} contestant;

static om_status call(const contestant *c, om_error *error)
{
    if (c->reference)
        return om_reference_run(c->reference, c->inputs, NULL, error);
    int count = om_model_output_count(c->model);
    for (int i = 0; i < count; i++)
        om_tensor_free(&c->outputs[i]);
    return om_model_run(c->model, c->inputs, om_model_input_count(c->model), c->outputs, count, error);
}

static om_status time_call(void *context, om_error *error)
{
    contestant *c = context;
    double start = om_now_ms();
    OM_TRY(call(c, error));
    return om_add_time(c->job, &c->timing, start, error);
}

static void report(om_job *job, contestant *ours, contestant *theirs)
{
    om_emit_open(&job->json, NULL, '{');
    om_say(&job->text, "", job->path, "");
    om_report_inputs(job, ours->model->signature.inputs, ours->inputs);
    om_report_timing_head(job, ours->model);
    double median = om_report_timing(job, &ours->timing, "onemil");
    if (theirs) {
        double ratio = median / om_report_timing(job, &theirs->timing, "cpu_provider");
        om_text_printf(&job->text, "\nonemil takes %.2f times the CPU provider's median.", ratio);
    } else {
        om_emit_string(&job->json, "cpu_provider", NULL);
    }
    om_emit_close(&job->json, '}');
    om_report_timing_foot(job, ours->model);
}

static om_status time_reference(om_job *job, const om_onnx_model *onnx, contestant *c, om_error *error)
{
    OM_TRY(om_reference_load(job, onnx, false, &c->reference, error));
    c->timing.name = om_arena_printf(&job->arena, "%s CPU", om_reference_name(c->reference));
    if (!c->timing.name)
        return om_no_memory(error);
    double start = om_now_ms();
    OM_TRY(om_reference_open(c->reference, true, NULL, 0, error));
    OM_TRY(call(c, error));
    c->timing.first_call = om_now_ms() - start;
    return om_repeat(job, FEWEST_RUNS, time_call, c, error);
}

static om_status time_model(om_job *job, const om_onnx_model *onnx, contestant *c, om_error *error)
{
    om_samples samples;
    om_slots slots = c->model->signature.inputs;
    OM_TRY(om_read_samples(job, &c->model->signature, false, &samples, error));
    c->inputs = samples.at[0].inputs;
    OM_TRY(
        om_generate_inputs(job, onnx, slots, (om_sizing){.defaults = onnx ? (om_slots){0} : slots}, c->inputs, error));
    double start = om_now_ms();
    OM_TRY(om_job_run_model(job, c->model, c->inputs, &c->outputs, error));
    c->timing.first_call += om_now_ms() - start;
    OM_TRY(om_repeat(job, FEWEST_RUNS, time_call, c, error));
    c->timing.name = om_arena_printf(&job->arena, "onemil, %s%s", om_engine_name(om_model_engine(c->model)),
                                     c->model->split ? " and CPU" : "");
    return c->timing.name ? OM_OK : om_no_memory(error);
}

static om_status bench(om_job *job, om_error *error)
{
    const om_onnx_model *onnx = NULL;
    contestant ours = {job};
    double start = om_now_ms();
    if (!om_is_coreml_path(job->path))
        OM_TRY(om_job_read_onnx_to_run(job, &onnx, error));
    OM_TRY(om_job_open_model(job, job->path, onnx, false, &ours.model, error));
    ours.timing.first_call = om_now_ms() - start;
    if (om_is_decoder_package(ours.model))
        return om_bench_decoder(job, ours.model, ours.timing.first_call, error);
    OM_TRY(om_refuse_decoder_options(job->config, error));
    OM_TRY(time_model(job, onnx, &ours, error));

    contestant theirs = {job, .inputs = ours.inputs};
    om_status status = onnx ? time_reference(job, onnx, &theirs, error) : OM_OK;
    if (status == OM_UNSUPPORTED || status == OM_INVALID)
        om_warn(&job->config->log, "no times for the CPU provider: %s", error->message);
    else
        OM_TRY(status);
    report(job, &ours, onnx && status == OM_OK ? &theirs : NULL);
    return OM_OK;
}

om_status om_bench(const char *model, const om_config *config, om_result **out, om_error *error)
{
    return om_job_do(bench, model, NULL, config, out, error);
}
