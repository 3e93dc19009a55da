/* A decoder's flexible step, with the interface that swift-transformers expects. */
#include "compile/decoder_packs.h"
#include "compile/proof.h"
#include "ir/count.h"

enum { USUAL_TOKENS = 3 };

typedef struct {
    const om_decoder_build *step;
    om_size past;
} growth;

/* Core ML has no empty tensors, so the past is never cut out by itself. */
static om_value read_after_update(om_pass *p, om_value op, om_value *in)
{
    const growth *c = p->context;
    const om_decoder_build *s = c->step;
    om_graph *g = p->g;
    bool joins = op->kind == OM_CONCAT && op->in[0]->kind == OM_INPUT;
    int index = joins ? om_cache_at_port(s, op->in[0]->attr->index) : -1;
    if (index < 0 || op->attr->axis != s->caches[index].axis)
        return om_replace_input(&(om_pass){g, s}, op, in);
    int axis = op->attr->axis;
    om_value rows = om_concat(g, in + 1, op->n_in - 1, axis),
             room = om_unpack_cache(s, index, op->in[0], om_fixed(s->slots));
    return om_narrow(g, om_slice_update(g, room, rows, om_size_value(g, OM_I32, c->past), axis), axis, 0,
                     om_size_of(op, axis));
}

static om_shape_set ranged(om_ints leading, int64_t lower, int64_t upper)
{
    om_shape_set set = {.usual = leading, .upper = leading};
    om_push(&set.usual, lower);
    om_push(&set.upper, upper);
    set.lower = set.usual;
    return set;
}

/* The library's mask is one longer than the tokens so far, and holds only zeros. */
static om_status build_flexible_step(om_decoder_build *s, const om_decoder *d, om_error *error)
{
    om_graph *g = s->g;
    om_size mask = om_add_symbol(g, "mask", 2, s->slots + 1, OM_MIN(s->slots + 1, OM_USUAL_PAST));
    om_size tokens = om_add_symbol(g, "tokens", 1, s->slots, USUAL_TOKENS);
    om_size past = om_size_sub(om_size_sub(mask, 1), tokens);
    om_require_le(0, past);
    om_note_condition(g, om_condition_of(tokens, OM_IS_AT_MOST, om_size_sub(mask, 1)));
    OM_TRY(om_lower_step(s, d, past, tokens, error));
    if (om_witness_count(g))
        return om_error_set(error, OM_UNSUPPORTED,
                            "a size comes from data, which needs static functions; use --decoder state");
    const om_port *earlier = om_keep_plain_inputs(s, d, OM_FLEXIBLE_TOKENS);
    if (g->inputs.count != 1 || !*om_tokens_name(d) || s->n_caches < OM_CACHE_PACKS)
        return om_error_set(
            error, OM_UNSUPPORTED,
            "swift-transformers gives a model nothing but tokens, keys and values; use --decoder state");
    om_add_sized_input(g, OM_FLEXIBLE_MASK, OM_F16, OM_SIZES(1, 1, 1, mask));
    om_add_packs(s);
    for (int i = 0; i < s->n_caches && !om_failed(g); i++)
        s->replacements[s->caches[i].input] = om_unpack_cache(s, i, earlier[s->caches[i].input].value, past);
    om_translate(g, read_after_update, &(growth){s, .past = past});
    om_store_rows(s, om_size_value(g, OM_I32, past));
    g->outputs.at[0].name = "logits";
    om_optimise(g);
    return om_graph_status(g, error);
}

om_status om_decoder_flexible_step(const om_decoder *d, int64_t slots, om_graph **out, om_shape_set *shapes,
                                   om_error *error)
{
    shapes[0] = ranged(OM_INTS(1), 1, slots);
    shapes[1] = ranged(OM_INTS(1, 1, 1), 2, slots + 1);
    OM_TRY(om_graph_create(out, error));
    return om_end_decoder_graph(
        build_flexible_step(&(om_decoder_build){*out, OM_DECODER_SWIFT_TRANSFORMERS, slots}, d, error), out);
}
