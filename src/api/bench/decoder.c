#include "api/bench/decoder.h"

#include "api/bench/timing.h"
#include "api/decode/sequence.h"
#include "api/format.h"

enum { FEWEST_GENERATIONS = 3 };

typedef struct {
    om_decoder_package package;
    om_sequence sequence;
    om_timing prompt, step;
} generation;

/* The tokens may have any length in a file, whatever a single call takes. */
static om_status make_inputs(generation *g, om_error *error)
{
    om_job *job = g->package.job;
    om_slots own = g->package.model->signature.inputs;
    om_slot *slots = om_arena_copy(&job->arena, own.at, (size_t)own.count * sizeof *own.at);
    int tokens = om_slot_index(own, g->package.tokens);
    om_tensor *inputs;
    if (!slots)
        return om_no_memory(error);
    slots[tokens].type = slots[tokens].feature->type;
    slots[tokens].type.dim[1] = -1;
    slots[tokens].feature = NULL;
    OM_TRY(om_read_decoder_inputs(job, (om_slots){slots, own.count}, &inputs, error));
    for (int i = 0; i < own.count; i++) {
        if (inputs[i].data && i != tokens && om_is_step_input(&g->package, slots[i].name))
            return om_error_set(error, OM_BAD_OPTION, "'%s' is made anew for each step, so --input cannot give it",
                                slots[i].name);
        if (!inputs[i].data)
            inputs[i].type = *slots[i].usual;
    }
    OM_TRY(om_make_sequence(&g->package, NULL, own, inputs, tokens, &g->sequence, error));
    return om_decoder_package_hold(&g->package, own, inputs, error);
}

/* Starting at 0 again forgets the earlier tokens. */
static om_status generate(generation *g, int64_t total, om_error *error)
{
    om_job *job = g->package.job;
    double began = om_now_ms();
    for (int64_t start = 0; start < total;) {
        om_decoder_call call = om_next_call(&g->package, &g->sequence, start);
        OM_TRY(om_decoder_package_run(&g->package, call, g->sequence.tokens, error));
        start += call.count;
        if (start < g->sequence.prompt)
            continue;
        OM_TRY(om_add_time(job, start == g->sequence.prompt ? &g->prompt : &g->step, began, error));
        OM_TRY(om_job_progress(job, "timing", (uint64_t)start, (uint64_t)g->sequence.total, error));
        began = om_now_ms();
    }
    return OM_OK;
}

static om_status generate_all(void *context, om_error *error)
{
    generation *g = context;
    return generate(g, g->sequence.total, error);
}

static void report(generation *g)
{
    om_job *job = g->package.job;
    om_emit_open(&job->json, NULL, '{');
    om_say(&job->text, "", job->path, ", with ");
    om_report_sequence(&g->package, &g->sequence);
    om_report_timing_head(job, g->package.model);
    double prompt = om_report_timing(job, &g->prompt, "first_token"),
           step = om_report_timing(job, &g->step, "next_token");
    double prompt_rate = 1e3 * (double)g->sequence.prompt / prompt, rate = 1e3 / step;
    om_text_printf(&job->text,
                   "\nAt the median, the first token comes after %.1f ms (%.1f tokens of the prompt a second), and "
                   "then %.1f tokens a second.",
                   prompt, prompt_rate, rate);
    om_emit_real(&job->json, "time_to_first_token_ms", prompt);
    om_emit_real(&job->json, "prompt_tokens_per_second", prompt_rate);
    om_emit_real(&job->json, "tokens_per_second", rate);
    om_emit_close(&job->json, '}');
    om_report_timing_foot(job, g->package.model);
}

om_status om_bench_decoder(om_job *job, om_model *model, double opening_ms, om_error *error)
{
    generation g = {.prompt.name = "to the first token", .step.name = "each further token"};
    OM_TRY(om_decoder_package_open(job, model, &g.package, error));
    OM_TRY(make_inputs(&g, error));
    OM_TRY(generate(&g, g.sequence.prompt + 1, error));
    g.prompt.first_call = opening_ms + g.prompt.times.at[0];
    g.step.first_call = g.step.times.at[0];
    g.prompt.times.count = g.step.times.count = 0;
    OM_TRY(om_repeat(job, FEWEST_GENERATIONS, generate_all, &g, error));
    report(&g);
    return OM_OK;
}
