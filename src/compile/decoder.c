/* The steps of a decoder. Attention reads the packed cache as it was, beside the new rows, and one write at the end
 * stores the rows of all layers. So no op reads what has just been written, which the Neural Engine has refused. */
#include "compile/decoder.h"

#include <inttypes.h>
#include <string.h>

#include "compile/proof.h"
#include "ir/count.h"
#include "passes/padding/padding.h"
#include "passes/pass.h"

enum { PACKS = OM_CACHE_PACKS, WIDTH_MULTIPLE = 32, USUAL_PAST = 11, USUAL_TOKENS = 3 };

#define FEWER_SLOTS "give --kv-cache no more slots than the model has positions"

const char *const om_decoder_forms[] = {"state", "stateless", "swift-transformers", NULL};

const char *const om_pack_names[] = {OM_KEY_CACHE, OM_VALUE_CACHE};
const char *const om_new_row_names[] = {"newKeys", "newValues"};

/* One cache, seen as [heads, slots, width]. */
typedef struct {
    int input, axis; /* its port, and its axis of slots there */
    int64_t heads, width, first_head;
} cache;

typedef struct {
    om_graph *g;
    om_decoder_form form;
    int64_t slots;
    int n_caches;
    cache *caches;
    int64_t heads, width;     /* of each row of a pack */
    int64_t all_heads[PACKS]; /* in each pack */
    om_value packs[PACKS];
    om_value *replacements; /* by the index of an earlier input */
} step;

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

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

static void add_cache(step *s, om_value all, om_value rows)
{
    om_value heads = as_heads(s->g, rows, all->attr->axis);
    int64_t *used = &s->all_heads[s->n_caches % PACKS];
    cache c = {all->in[0]->attr->index, all->attr->axis, om_dim(heads, 0), om_dim(heads, 2), *used};
    s->caches[s->n_caches++] = c;
    *used += c.heads;
    s->heads = common_divisor(s->heads, c.heads);
    s->width = OM_MAX(s->width, (c.width + WIDTH_MULTIPLE - 1) / WIDTH_MULTIPLE * WIDTH_MULTIPLE);
}

/* Leaves the outputs that an app can use, followed by the new rows of each cache. */
static void keep_new_rows(step *s, const om_decoder *d)
{
    om_graph *g = s->g;
    int count = g->outputs.count - om_witness_count(g);
    const om_port *ports = g->outputs.at;
    s->caches = OM_GRAPH_NEW(g, cache, d->n_caches);
    memset(&g->outputs, 0, sizeof g->outputs);
    for (int i = 0; i < count; i++) {
        om_value value = ports[i].value;
        bool follows_past = false;
        for (int axis = 0; axis < om_rank(value); axis++)
            follows_past |= om_varies(om_size_of(value, axis)) && om_symbol_of(om_size_of(value, axis)) != 1;
        if (!follows_past && !value->known && value->kind != OM_INPUT)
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

static int count_packs(const step *s)
{
    return OM_MIN(s->n_caches, PACKS);
}

static void add_packs(step *s)
{
    for (int i = 0; i < count_packs(s) && !om_failed(s->g); i++) {
        om_type type = om_type_make(OM_F16, OM_INTS(s->all_heads[i] / s->heads, s->heads, s->slots, s->width));
        s->packs[i] = (s->form == OM_DECODER_STATELESS ? om_add_input : om_add_state)(s->g, om_pack_names[i], &type);
    }
}

/* The first slots of a cache, in the layout and dtype of `like`. */
static om_value unpack(const step *s, int index, om_value like, om_size slots)
{
    om_graph *g = s->g;
    const cache *c = &s->caches[index];
    om_sizes shape = om_sizes_of(like);
    shape.at[c->axis] = slots;
    if (has_slots_last(like, c->axis)) {
        shape.at[c->axis] = shape.at[c->axis - 1];
        shape.at[c->axis - 1] = slots;
    }
    om_value part = om_slice(g, s->packs[index % PACKS], OM_INTS(c->first_head / s->heads, 0, 0, 0),
                             OM_SIZES(c->heads / s->heads, s->heads, slots, c->width), om_ints_fill(4, 1));
    return om_cast(g, with_width_last(g, om_reshape(g, part, shape), c->axis), om_dtype_of(like));
}

static om_value pack_rows(const step *s, int pack, const om_port *rows)
{
    om_graph *g = s->g;
    om_value *parts = OM_GRAPH_NEW(g, om_value, s->n_caches);
    int count = 0;
    for (int i = pack; parts && i < s->n_caches; i += PACKS) {
        const cache *c = &s->caches[i];
        om_value part = as_heads(g, om_cast(g, rows[i].value, OM_F16), c->axis);
        part = om_reshape(g, part, OM_SIZES(c->heads / s->heads, s->heads, om_size_of(part, 1), c->width));
        parts[count++] = om_pad_axis(g, part, 3, 0, s->width - c->width, 0);
    }
    return parts ? om_concat(g, parts, count, 0) : rows->value;
}

/* Replaces the outputs with the new rows by one for each pack. */
static void store_rows(const step *s, om_value start)
{
    om_graph *g = s->g;
    om_value rows[PACKS];
    if (om_failed(g))
        return;
    g->outputs.count -= s->n_caches;
    for (int i = 0; i < count_packs(s); i++)
        rows[i] = pack_rows(s, i, g->outputs.at + g->outputs.count);
    for (int i = 0; i < count_packs(s); i++) {
        if (s->form == OM_DECODER_STATELESS)
            om_add_output(g, om_new_row_names[i], rows[i]);
        else
            om_add_state_output(g, om_slice_update(g, s->packs[i], rows[i], start, OM_SLOT_AXIS));
    }
}

static int cache_at_port(const step *s, int input)
{
    for (int i = 0; i < s->n_caches; i++)
        if (s->caches[i].input == input)
            return i;
    return -1;
}

static om_value replace_input(om_pass *p, om_value op, om_value *in)
{
    const step *s = p->context;
    return op->kind == OM_INPUT ? s->replacements[op->attr->index] : om_rebuild(p->g, op, in);
}

static const char *tokens_name(const om_decoder *d)
{
    int i = 0;
    while (d->inputs[i].role != OM_ROLE_TOKENS)
        i++;
    return om_is_integer(d->inputs[i].usual.type.dtype) ? d->model->values.at[d->model->graph.inputs[i]].name : "";
}

/* Starts the inputs afresh with those that are no cache. Returns the earlier ones. */
static const om_port *keep_plain_inputs(step *s, const om_decoder *d, const char *tokens)
{
    om_graph *g = s->g;
    const om_port *ports = g->inputs.at;
    int count = g->inputs.count;
    s->replacements = OM_GRAPH_NEW(g, om_value, count);
    memset(&g->inputs, 0, sizeof g->inputs);
    for (int i = 0; i < count && !om_failed(g); i++)
        if (cache_at_port(s, i) < 0)
            s->replacements[i] =
                om_add_sized_input(g, strcmp(ports[i].name, tokens_name(d)) == 0 ? tokens : ports[i].name,
                                   ports[i].type.dtype, om_port_sizes(&ports[i]));
    return ports;
}

/* The size input that padding has added becomes OM_START. */
static void pack_static_caches(step *s, const om_decoder *d, int64_t tokens)
{
    om_graph *g = s->g;
    if (om_failed(g))
        return;
    int last = g->inputs.count - 1;
    g->inputs.at[last].name = OM_START;
    const om_port *earlier = keep_plain_inputs(s, d, OM_TOKENS);
    if (om_failed(g))
        return;
    g->inputs.at[g->inputs.count - 1].below = s->slots - tokens + 1;
    add_packs(s);
    for (int i = 0; i < s->n_caches && !om_failed(g); i++)
        s->replacements[s->caches[i].input] =
            unpack(s, i, earlier[s->caches[i].input].value, om_fixed(s->slots - tokens));
    om_translate(g, replace_input, s);
    store_rows(s, om_clip(g, s->replacements[last], 0, (double)(s->slots - tokens)));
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

static om_status end_graph(om_status status, om_graph **g)
{
    if (status != OM_OK) {
        om_graph_destroy(*g);
        *g = NULL;
    }
    return status;
}

/* The model has lowered for a few tokens already, so what it cannot do now is so many. */
static om_status lower_step(step *s, const om_decoder *d, om_size past, om_size tokens, om_error *error)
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

static om_status refuse_count(const char *cause, om_error *error)
{
    return om_error_set(error, OM_UNSUPPORTED,
                        "a decoder has no output for a count or a fault (%s); use --capacity instead of --kv-cache",
                        cause);
}

static om_status build_step(step *s, const om_decoder *d, int64_t tokens, om_error *error)
{
    om_graph *g = s->g;
    int64_t most = s->slots - tokens;
    OM_TRY(lower_step(s, d, om_add_symbol(g, OM_START, 0, most, OM_MIN(most, USUAL_PAST)), om_fixed(tokens), error));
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
    return end_graph(build_step(&(step){*out, form, slots}, d, tokens, error), out);
}

/* ---- The interface of swift-transformers ---- */

typedef struct {
    const step *step;

    om_size past;
} growth;

/* Core ML has no empty tensors, so the past is never cut out by itself. */
static om_value read_after_update(om_pass *p, om_value op, om_value *in)
{
    const growth *c = p->context;
    const step *s = c->step;
    om_graph *g = p->g;
    bool joins = op->kind == OM_CONCAT && op->in[0]->kind == OM_INPUT;
    int index = joins ? cache_at_port(s, op->in[0]->attr->index) : -1;
    if (index < 0 || op->attr->axis != s->caches[index].axis)
        return replace_input(&(om_pass){g, s}, op, in);
    int axis = op->attr->axis;
    om_value rows = om_concat(g, in + 1, op->n_in - 1, axis), room = unpack(s, index, op->in[0], om_fixed(s->slots));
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
static om_status build_flexible_step(step *s, const om_decoder *d, om_error *error)
{
    om_graph *g = s->g;
    om_size mask = om_add_symbol(g, "mask", 2, s->slots + 1, OM_MIN(s->slots + 1, USUAL_PAST));
    om_size tokens = om_add_symbol(g, "tokens", 1, s->slots, USUAL_TOKENS);
    om_size past = om_size_sub(om_size_sub(mask, 1), tokens);
    om_require_le(0, past);
    om_note_condition(g, om_condition_of(tokens, OM_IS_AT_MOST, om_size_sub(mask, 1)));
    OM_TRY(lower_step(s, d, past, tokens, error));
    if (om_witness_count(g))
        return om_error_set(error, OM_UNSUPPORTED,
                            "a size comes from data, which needs static functions; use --decoder state");
    const om_port *earlier = keep_plain_inputs(s, d, OM_FLEXIBLE_TOKENS);
    if (g->inputs.count != 1 || !*tokens_name(d) || s->n_caches < PACKS)
        return om_error_set(
            error, OM_UNSUPPORTED,
            "swift-transformers gives a model nothing but tokens, keys and values; use --decoder state");
    om_add_sized_input(g, OM_FLEXIBLE_MASK, OM_F16, OM_SIZES(1, 1, 1, mask));
    add_packs(s);
    for (int i = 0; i < s->n_caches && !om_failed(g); i++)
        s->replacements[s->caches[i].input] = unpack(s, i, earlier[s->caches[i].input].value, past);
    om_translate(g, read_after_update, &(growth){s, .past = past});
    store_rows(s, om_size_value(g, OM_I32, past));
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
    return end_graph(build_flexible_step(&(step){*out, OM_DECODER_SWIFT_TRANSFORMERS, slots}, d, error), out);
}

/* ---- An encoder's keys and values ---- */

/* By id: whether a value depends on an input for which `marks` is true.  */
static bool *follow_inputs(om_graph *g, const bool *marks)
{
    om_schedule schedule = om_schedule_create(g);
    bool *depends = OM_GRAPH_NEW(g, bool, om_op_count(g));
    for (int i = 0; depends && i < schedule.count; i++) {
        om_value op = schedule.at[i];
        depends[op->id] = op->kind == OM_INPUT && marks[op->attr->index];
        for (int k = 0; k < op->n_in; k++)
            depends[op->id] |= depends[op->in[k]->id];
    }
    om_schedule_free(&schedule);
    return depends;
}

static bool reads(const om_graph *g, const om_schedule *schedule, const char *name)
{
    for (const om_port *port = g->inputs.at; port < g->inputs.at + g->inputs.count; port++)
        if (strcmp(port->name, name) == 0)
            return port->value->id < schedule->id_count && schedule->uses[port->value->id];
    return true; /* under another name */
}

/* Keeps the outputs that follow from what `decode` does not read. They are its other inputs, in order. */
static void keep_encoded(om_graph *g, om_graph *decode)
{
    om_schedule used = om_schedule_create(decode);
    bool *is_read = OM_GRAPH_NEW(g, bool, g->inputs.count);
    for (int i = 0; is_read && i < g->inputs.count; i++)
        is_read[i] = reads(decode, &used, g->inputs.at[i].name);
    const bool *depends = is_read ? follow_inputs(g, is_read) : NULL;
    int kept = 0, next = 0;
    for (int i = 0; depends && i < g->outputs.count; i++) {
        om_port port = g->outputs.at[i];
        if (port.value->known || depends[port.value->id])
            continue;
        while (next < decode->inputs.count && !(om_type_equal(&decode->inputs.at[next].type, &port.type) &&
                                                reads(decode, &used, decode->inputs.at[next].name)))
            next++;
        if (next < decode->inputs.count)
            port.name = om_arena_printf(&g->arena, "%s", decode->inputs.at[next++].name);
        if (!port.name)
            om_out_of_memory(g);
        g->outputs.at[kept++] = port;
    }
    g->outputs.count = kept;
    step s = {g, .replacements = OM_GRAPH_NEW(g, om_value, g->inputs.count)};
    const om_port *ports = g->inputs.at;
    int count = g->inputs.count;
    memset(&g->inputs, 0, sizeof g->inputs);
    for (int i = 0; i < count && !om_failed(g); i++)
        s.replacements[i] = is_read[i] ? NULL : om_add_input(g, ports[i].name, &ports[i].type);
    om_translate(g, replace_input, &s);
    om_schedule_free(&used);
}

om_status om_decoder_encode(const om_decoder *d, om_graph *decode, om_graph **out, om_error *error)
{
    bool is_merged = false, has_more = false;
    for (int i = 0; i < d->model->graph.n_inputs; i++) {
        is_merged |= d->inputs[i].role == OM_ROLE_BRANCH;
        has_more |= d->inputs[i].role == OM_ROLE_PLAIN;
    }
    *out = NULL;
    if (!is_merged || !has_more)
        return OM_OK;
    OM_TRY(om_graph_create(out, error));
    om_decoder_lower(*out, d, om_fixed(0), om_fixed(1), false);
    if (om_witness_count(*out))
        om_fail(*out, OM_UNSUPPORTED, "a size comes from data in the first step; convert the decoder that has a past");
    keep_encoded(*out, decode);
    OM_TRY(end_graph(om_compile_optimise(*out, error), out));
    if (!(*out)->outputs.count)
        end_graph(OM_UNSUPPORTED, out);
    return om_graph_status(decode, error);
}
