#include "compile/decoder_packs.h"

#include <string.h>

#include "compile/proof.h"
#include "ir/count.h"
#include "ir/polynomial.h"

enum { WIDTH_MULTIPLE = 32 };

#define FEWER_SLOTS "give --kv-cache no more slots than the model has positions"

const char *const om_decoder_forms[] = {"state", "stateless", "swift-transformers", NULL};

const char *const om_pack_names[] = {OM_KEY_CACHE, OM_VALUE_CACHE};
const char *const om_new_row_names[] = {"newKeys", "newValues"};

/* Keys may be stored transposed. */
static bool has_slots_last(om_value x, int axis)
{
    return axis + 1 == om_rank(x);
}

static om_value with_width_last(om_graph *g, om_value x, int axis)
{
    return has_slots_last(x, axis) ? om_swap_axes(g, x, -1, -2) : x;
}

static om_value as_heads(om_graph *g, om_value x, int axis)
{
    int at = axis - has_slots_last(x, axis);
    return om_fold_to_3d(g, with_width_last(g, x, axis), at, at + 1);
}

static void add_cache(om_decoder_build *s, om_value all, om_value rows)
{
    om_value heads = as_heads(s->g, rows, all->attr->axis);
    int64_t *used = &s->all_heads[s->n_caches % OM_CACHE_PACKS];
    om_packed_cache c = {all->in[0]->attr->index, all->attr->axis, om_dim(heads, 0), om_dim(heads, 2), *used};
    s->caches[s->n_caches++] = c;
    *used += c.heads;
    s->heads = om_common_divisor(s->heads, c.heads);
    s->width = OM_MAX(s->width, (c.width + WIDTH_MULTIPLE - 1) / WIDTH_MULTIPLE * WIDTH_MULTIPLE);
}

static void keep_new_rows(om_decoder_build *s, const om_decoder *d)
{
    om_graph *g = s->g;
    int count = g->outputs.count - om_witness_count(g);
    const om_port *ports = g->outputs.at;
    s->caches = OM_GRAPH_NEW(g, om_packed_cache, d->n_caches);
    memset(&g->outputs, 0, sizeof g->outputs);
    for (int i = 0; i < count; i++) {
        om_value value = ports[i].value;
        bool follows_past = false;
        for (int axis = 0; axis < om_rank(value); axis++)
            follows_past |= om_varies(om_size_of(value, axis)) && om_symbol_of(om_size_of(value, axis)) != 1;
        if ((!follows_past || om_has_count(value)) && !value->known && value->kind != OM_INPUT)
            om_add_output(g, ports[i].name, value);
    }
    for (int i = 0; i < d->model->graph.n_inputs && !om_failed(g); i++) {
        if (d->inputs[i].role != OM_ROLE_CACHE)
            continue;
        const om_port *port = &ports[d->inputs[i].output];
        om_value rows = om_appended_rows(g, port->value);
        if (!rows || rows->known) {
            om_fail(g, OM_UNSUPPORTED,
                    "at this number of tokens, '%s' is not its cache with rows appended; use --prefill 0", port->name);
            return;
        }
        add_cache(s, port->value, rows);
        om_add_output(g, port->name, rows);
    }
}

static int count_packs(const om_decoder_build *s)
{
    return OM_MIN(s->n_caches, OM_CACHE_PACKS);
}

void om_add_packs(om_decoder_build *s)
{
    for (int i = 0; i < count_packs(s) && !om_failed(s->g); i++) {
        om_type type = om_type_make(OM_F16, OM_INTS(s->all_heads[i] / s->heads, s->heads, s->slots, s->width));
        s->packs[i] = (s->form == OM_DECODER_STATELESS ? om_add_input : om_add_state)(s->g, om_pack_names[i], &type);
    }
}

om_value om_unpack_cache(const om_decoder_build *s, int index, om_value like, om_size slots)
{
    om_graph *g = s->g;
    const om_packed_cache *c = &s->caches[index];
    om_sizes shape = om_sizes_of(like);
    shape.at[c->axis] = slots;
    if (has_slots_last(like, c->axis)) {
        shape.at[c->axis] = shape.at[c->axis - 1];
        shape.at[c->axis - 1] = slots;
    }
    om_value part = om_slice(g, s->packs[index % OM_CACHE_PACKS], OM_INTS(c->first_head / s->heads, 0, 0, 0),
                             OM_SIZES(c->heads / s->heads, s->heads, slots, c->width), om_ints_fill(4, 1));
    return om_cast(g, with_width_last(g, om_reshape(g, part, shape), c->axis), om_dtype_of(like));
}

static om_value pack_rows(const om_decoder_build *s, int pack, const om_port *rows)
{
    om_graph *g = s->g;
    om_value *parts = OM_GRAPH_NEW(g, om_value, s->n_caches);
    int count = 0;
    for (int i = pack; parts && i < s->n_caches; i += OM_CACHE_PACKS) {
        const om_packed_cache *c = &s->caches[i];
        om_value part = as_heads(g, om_cast(g, rows[i].value, OM_F16), c->axis);
        part = om_reshape(g, part, OM_SIZES(c->heads / s->heads, s->heads, om_size_of(part, 1), c->width));
        parts[count++] = om_pad_axis(g, part, 3, 0, s->width - c->width, 0);
    }
    return parts ? om_concat(g, parts, count, 0) : rows->value;
}

void om_store_rows(const om_decoder_build *s, om_value start)
{
    om_graph *g = s->g;
    om_value rows[OM_CACHE_PACKS];
    if (om_failed(g))
        return;
    g->outputs.count -= s->n_caches;
    for (int i = 0; i < count_packs(s); i++)
        rows[i] = pack_rows(s, i, OM_END(g->outputs));
    for (int i = 0; i < count_packs(s); i++) {
        if (s->form == OM_DECODER_STATELESS)
            om_add_output(g, om_new_row_names[i], rows[i]);
        else
            om_add_state_output(g, om_slice_update(g, s->packs[i], rows[i], start, OM_SLOT_AXIS));
    }
}

int om_cache_at_port(const om_decoder_build *s, int input)
{
    for (int i = 0; i < s->n_caches; i++)
        if (s->caches[i].input == input)
            return i;
    return -1;
}

om_value om_replace_input(om_pass *p, om_value op, om_value *in)
{
    const om_decoder_build *s = p->context;
    return op->kind == OM_INPUT ? s->replacements[op->attr->index] : om_rebuild(p->g, op, in);
}

const char *om_tokens_name(const om_decoder *d)
{
    int i = 0;
    while (d->inputs[i].role != OM_ROLE_TOKENS)
        i++;
    return om_is_integer(d->inputs[i].usual.type.dtype) ? d->model->values.at[d->model->graph.inputs[i]].name : "";
}

const om_port *om_keep_plain_inputs(om_decoder_build *s, const om_decoder *d, const char *tokens)
{
    om_graph *g = s->g;
    const om_port *ports = g->inputs.at;
    int count = g->inputs.count;
    s->replacements = OM_GRAPH_NEW(g, om_value, count);
    memset(&g->inputs, 0, sizeof g->inputs);
    for (int i = 0; i < count && !om_failed(g); i++)
        if (om_cache_at_port(s, i) < 0)
            s->replacements[i] =
                om_add_sized_input(g, strcmp(ports[i].name, om_tokens_name(d)) == 0 ? tokens : ports[i].name,
                                   ports[i].type.dtype, om_port_sizes(&ports[i]));
    return ports;
}

om_status om_decoder_prove(om_graph *g, om_error *error)
{
    om_domain domain = om_domain_of(g);
    for (int i = 0; i < om_guards_of(g).count && !om_failed(g); i++) {
        om_guard guard = om_guards_of(g).at[i];
        om_condition broken = om_negated(guard.condition);
        int64_t found[OM_MAX_SYMBOLS];
        bool is_premise = !guard.origin && guard.kind == OM_REQUIRED;
        if (is_premise || om_find_sizes(g, &domain, &broken, 1, i, found) == OM_NO_SUCH_SIZES)
            continue;
        om_error cause;
        om_guard_explain(&guard, &cause);
        return om_error_set(
            error, OM_UNSUPPORTED, "no one program serves every length of the cache, since %s; %s", cause.message,
            guard.kind == OM_ASSUMED ? "list the lengths that you need with --dim instead" : FEWER_SLOTS);
    }
    return om_graph_status(g, error);
}

om_status om_end_decoder_graph(om_status status, om_graph **g)
{
    if (status != OM_OK) {
        om_graph_destroy(*g);
        *g = NULL;
    }
    return status;
}

/* The model has lowered for a few tokens already, so what it cannot do now is so many. */
om_status om_lower_step(om_decoder_build *s, const om_decoder *d, om_size past, om_size tokens, om_error *error)
{
    om_graph *g = s->g;
    om_decoder_lower(g, d, past, tokens, true);
    if (g->error.status == OM_INVALID)
        return om_error_set(error, OM_UNSUPPORTED, "%s; " FEWER_SLOTS, g->error.message);
    keep_new_rows(s, d);
    om_add_witness_outputs(g);
    om_tie_embeddings(g);
    return om_compile_optimise(g, error);
}
