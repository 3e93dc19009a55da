/* A decoder's static step: a capacity program whose size input is the number of cached tokens. */
#include "compile/decoder_packs.h"
#include "ir/count.h"
#include "passes/padding/padding.h"

/* The size input that padding has added becomes OM_START. */
static void pack_static_caches(om_decoder_build *s, const om_decoder *d, int64_t tokens)
{
    om_graph *g = s->g;
    if (om_failed(g))
        return;
    int last = g->inputs.count - 1;
    g->inputs.at[last].name = OM_START;
    const om_port *earlier = om_keep_plain_inputs(s, d, OM_TOKENS);
    if (om_failed(g))
        return;
    g->inputs.at[g->inputs.count - 1].below = s->slots - tokens + 1;
    om_add_packs(s);
    for (int i = 0; i < s->n_caches && !om_failed(g); i++)
        s->replacements[s->caches[i].input] =
            om_unpack_cache(s, i, earlier[s->caches[i].input].value, om_fixed(s->slots - tokens));
    om_translate(g, om_replace_input, s);
    om_store_rows(s, om_clip(g, s->replacements[last], 0, (double)(s->slots - tokens)));
}

static om_status refuse_count(const char *cause, om_error *error)
{
    return om_error_set(error, OM_UNSUPPORTED,
                        "a decoder has no output for a count or a fault (%s); use --capacity instead of --kv-cache",
                        cause);
}

static om_status build_step(om_decoder_build *s, const om_decoder *d, int64_t tokens, om_error *error)
{
    om_graph *g = s->g;
    int64_t most = s->slots - tokens;
    OM_TRY(
        om_lower_step(s, d, om_add_symbol(g, OM_START, 0, most, OM_MIN(most, OM_USUAL_PAST)), om_fixed(tokens), error));
    int n_outputs = g->outputs.count - om_witness_count(g);
    om_pad_to_capacity(g, &(om_padding_options){.inputs_are_finite = true});
    if (g->outputs.count > n_outputs && !om_failed(g))
        return refuse_count(g->faults.count ? g->faults.at[0] : "the size of an output comes from data", error);
    OM_TRY(om_decoder_prove(g, error));
    om_forget_symbols(g);
    pack_static_caches(s, d, tokens);
    om_optimise(g);
    return om_graph_status(g, error);
}

om_status om_decoder_step(const om_decoder *d, om_decoder_form form, int64_t slots, int64_t tokens, om_graph **out,
                          om_error *error)
{
    OM_TRY(om_graph_create(out, error));
    return om_end_decoder_graph(build_step(&(om_decoder_build){*out, form, slots}, d, tokens, error), out);
}
