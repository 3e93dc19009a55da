#include "api/decode/sequence.h"

#include <inttypes.h>
#include <string.h>

#include "api/format.h"
#include "api/run/sample.h"

/* At the usual width of `prefill`, such a prompt is a whole call and a padded one. */
enum { USUAL_PROMPT = 100, USUAL_NEW_TOKENS = 32 };

om_status om_refuse_decoder_options(const om_config *config, om_error *error)
{
    if (!config->prompt_tokens && !config->new_tokens)
        return OM_OK;
    return om_error_set(error, OM_BAD_OPTION, "%s is for a package that `convert --kv-cache` wrote",
                        config->prompt_tokens ? "--prompt-tokens" : "--new-tokens");
}

om_status om_read_decoder_inputs(om_job *job, om_slots slots, om_tensor **out, om_error *error)
{
    om_samples samples;
    if (job->config->data)
        return om_error_set(error, OM_BAD_OPTION,
                            "a decoder makes its own cache, so it takes no --data; give a prompt with --input "
                            "NAME=FILE");
    OM_TRY(om_read_samples(job, &(om_signature){slots}, false, &samples, error));
    *out = samples.at[0].inputs;
    return OM_OK;
}

static om_status choose_lengths(const om_decoder_package *package, const om_tensor *given, om_sequence *s,
                                om_error *error)
{
    const om_config *config = package->job->config;
    s->is_given = given->data != NULL;
    if (s->is_given && config->prompt_tokens)
        return om_error_set(error, OM_BAD_OPTION, "--input gives the prompt, so leave out --prompt-tokens");
    if (s->is_given && (given->type.dim[0] != 1 || !om_type_count(&given->type)))
        return om_error_set(error, OM_INVALID, "the prompt is %s, but must be a batch of 1 with a token or more",
                            om_type_spell(&given->type).text);
    int64_t spare = package->room - (config->new_tokens ? config->new_tokens : package->room / 2);
    s->prompt = s->is_given             ? given->type.dim[1]
                : config->prompt_tokens ? config->prompt_tokens
                                        : OM_MAX(OM_MIN(USUAL_PROMPT, spare), 1);
    int64_t more = config->new_tokens ? config->new_tokens : OM_MIN(USUAL_NEW_TOKENS, package->room - s->prompt);
    s->total = s->prompt + OM_MAX(more, 1);
    if (s->total <= package->room)
        return OM_OK;
    return om_error_set(error, OM_BAD_OPTION,
                        "a prompt of %s and %" PRId64 " more do not fit, since the package has room for %" PRId64
                        "; shorten the prompt or lower --new-tokens",
                        om_spell_count(s->prompt, "token").text, s->total - s->prompt, package->room);
}

/* As its logits tell, or 0. The ONNX model does not always show how large its table of embeddings is. */
static int64_t count_words(const om_decoder_package *package)
{
    int at = om_slot_index(package->model->signature.outputs, "logits");
    const om_type *type = at < 0 ? NULL : package->model->signature.outputs.at[at].usual;
    return type && type->rank ? type->dim[type->rank - 1] : 0;
}

om_status om_make_sequence(const om_decoder_package *package, const om_onnx_model *model, om_slots slots,
                           om_tensor *inputs, int tokens, om_sequence *out, om_error *error)
{
    om_tensor *prompt;
    *out = (om_sequence){&inputs[tokens]};
    OM_TRY(choose_lengths(package, out->tokens, out, error));
    OM_TRY(om_job_tensors(package->job, 1, &prompt, error));
    *prompt = *out->tokens;
    out->tokens->data = NULL;
    out->tokens->type.dim[1] = out->total;
    OM_TRY(om_type_check(&out->tokens->type, error));
    OM_TRY(om_fill_inputs(package->job, model, slots, (om_known_table){tokens, count_words(package)}, inputs, error));
    if (out->is_given)
        om_copy_tokens(out->tokens, prompt, 0, out->prompt);
    return OM_OK;
}

om_decoder_call om_next_call(om_decoder_package *package, const om_sequence *sequence, int64_t start)
{
    return om_plan_call(package, start, OM_MAX(sequence->prompt - start, 1));
}

void om_report_sequence(const om_decoder_package *package, const om_sequence *sequence)
{
    om_job *job = package->job;
    int64_t more = sequence->total - sequence->prompt;
    om_text_printf(&job->text, "a %s prompt of %s and %" PRId64 " more, in a cache of %" PRId64,
                   sequence->is_given ? "given" : "generated", om_spell_count(sequence->prompt, "token").text, more,
                   package->slots);
    om_emit_string(&job->json, "form", om_decoder_forms[package->form]);
    om_emit_count(&job->json, "slots", package->slots);
    om_emit_count(&job->json, "prompt_tokens", sequence->prompt);
    om_emit_count(&job->json, "new_tokens", more);
}
