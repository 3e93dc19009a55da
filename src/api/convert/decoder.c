/* `convert --kv-cache`. */
#include <inttypes.h>
#include <string.h>

#include "api/convert/conversion.h"

enum { USUAL_PREFILL = 64, MOST_NEURAL_ENGINE_SLOTS = 16384 };

static om_status choose_form(const om_config *config, om_conversion *p, om_error *error)
{
    om_target *target = &p->family.recipe.target;
    bool has_state = !config->options.ios || target->ios >= OM_FIRST_IOS_WITH_FUNCTIONS;
    if (target->format != OM_ML_PROGRAM)
        return om_error_set(error, OM_BAD_OPTION, "--kv-cache needs an output that ends in .mlpackage");
    p->form = config->has_decoder_form ? config->decoder_form : has_state ? OM_DECODER_STATE : OM_DECODER_STATELESS;
    if (p->form != OM_DECODER_STATELESS && !has_state)
        return om_error_set(error, OM_BAD_OPTION,
                            "Core ML has state from ios18 on; use --target ios18 or --decoder stateless");
    target->ios = has_state ? OM_MAX(target->ios, OM_FIRST_IOS_WITH_FUNCTIONS) : target->ios;
    return OM_OK;
}

static om_status choose_prefill(const om_config *config, om_conversion *p, om_error *error)
{
    p->prefill = config->has_prefill     ? config->prefill
                 : p->decoder->is_causal ? OM_MIN(USUAL_PREFILL, config->kv_cache / 2)
                                         : 0;
    if (p->prefill >= config->kv_cache)
        return om_error_set(error, OM_BAD_OPTION, "--prefill must be less than --kv-cache, %d", config->kv_cache);
    if (!p->decoder->is_causal && (p->prefill > 1 || p->form == OM_DECODER_SWIFT_TRANSFORMERS))
        return om_error_set(error, OM_UNSUPPORTED,
                            "the model takes one token at a time, since it does not hide later tokens from earlier "
                            "ones; use --decoder state --prefill 0");
    return OM_OK;
}

static om_status add_function(om_job *job, om_conversion *p, const char *name, om_graph *g, om_error *error)
{
    OM_TRY(om_job_own_graph(job, g, error));
    return OM_APPEND(&job->arena, &p->functions, ((om_named_graph){name, g})) ? OM_OK : om_no_memory(error);
}

static om_status add_step(om_job *job, om_conversion *p, const char *name, int64_t tokens, om_error *error)
{
    om_graph *g;
    OM_TRY(om_decoder_step(p->decoder, p->form, job->config->kv_cache, tokens, &g, error));
    return add_function(job, p, name, g, error);
}

/* Before ios18 a package has one function. */
static om_status keep_chosen_function(const om_job *job, om_conversion *p, om_error *error)
{
    const char *name = job->config->function ? job->config->function : OM_DECODE;
    if (!job->config->function && p->family.recipe.target.ios >= OM_FIRST_IOS_WITH_FUNCTIONS)
        return OM_OK;
    for (int i = 0; i < p->functions.count; i++) {
        if (strcmp(p->functions.at[i].name, name) == 0) {
            p->functions.at[0] = p->functions.at[i];
            p->functions.count = 1;
            return OM_OK;
        }
    }
    return om_error_set(error, OM_BAD_OPTION, "this decoder has no function '%s'; use --function " OM_DECODE "%s%s",
                        name, p->prefill ? " or " OM_PREFILL : "", p->encodes ? " or " OM_ENCODE : "");
}

static om_status compile_static(om_job *job, om_conversion *p, om_error *error)
{
    om_graph *encode;
    OM_TRY(add_step(job, p, OM_DECODE, 1, error));
    if (p->prefill)
        OM_TRY(add_step(job, p, OM_PREFILL, p->prefill, error));
    OM_TRY(om_decoder_encode(p->decoder, p->functions.at[0].graph, &encode, error));
    p->encodes = encode != NULL;
    if (encode)
        OM_TRY(add_function(job, p, OM_ENCODE, encode, error));
    OM_TRY(keep_chosen_function(job, p, error));
    for (int i = 0; i < p->functions.count; i++) {
        OM_TRY(om_job_progress(job, "compiling", (uint64_t)i, (uint64_t)p->functions.count, error));
        OM_TRY(om_family_legalise(&p->family, p->functions.at[i].graph, error));
    }
    p->graph = p->functions.at[0].graph;
    return OM_OK;
}

static om_status compile_flexible(om_job *job, om_conversion *p, om_error *error)
{
    om_shape_set *shapes = OM_NEW(&job->arena, om_shape_set, OM_FLEXIBLE_STEP_INPUTS);
    if (!shapes)
        return om_no_memory(error);
    OM_TRY(om_decoder_flexible_step(p->decoder, job->config->kv_cache, &p->graph, shapes, error));
    OM_TRY(om_job_own_graph(job, p->graph, error));
    OM_TRY(om_family_legalise(&p->family, p->graph, error));
    const om_origin *computer;
    om_coreml_computes_sizes(p->graph, &p->family.recipe.target, &computer);
    p->flexible.shapes = shapes;
    return om_decoder_prove(p->graph, error);
}

om_status om_compile_decoder(om_job *job, const om_family *family, const om_decoder *decoder, om_conversion *out,
                             om_error *error)
{
    *out = (om_conversion){.family = *family, .decoder = decoder};
    OM_TRY(choose_form(job->config, out, error));
    OM_TRY(choose_prefill(job->config, out, error));
    OM_TRY(om_job_progress(job, "compiling", 0, 0, error));
    if (out->form == OM_DECODER_SWIFT_TRANSFORMERS)
        return compile_flexible(job, out, error);
    if (job->config->kv_cache > MOST_NEURAL_ENGINE_SLOTS)
        om_warn(&job->config->log, "attention over more than %d slots is reported to leave the Neural Engine",
                MOST_NEURAL_ENGINE_SLOTS);
    return compile_static(job, out, error);
}
