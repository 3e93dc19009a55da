/* What each input of a decoder is for. Its declaration suggests that, and for a cache the graph must bear it out. */
#include <string.h>

#include "compile/compile.h"
#include "compile/decoder.h"
#include "ir/build.h"
#include "ir/guard.h"
#include "lower/lower.h"

/* Sizes that a model is unlikely to have for another reason. */
enum { PROBED_PAST = 7, PROBED_TOKENS = 3, USUAL_WIDTH = 64, WIDEST = 1 << 16 };

static const om_onnx_value *declared_input(const om_decoder *d, int index)
{
    return &d->model->values.at[d->model->graph.inputs[index]];
}

static om_dtype dtype_of(const om_onnx_value *declared)
{
    return declared->form == OM_ONNX_TENSOR && declared->rank >= 0 && declared->rank <= OM_MAX_RANK
               ? om_onnx_dtype(declared->elem_type)
               : OM_NO_DTYPE;
}

static om_decoder_role role_by_declaration(const om_onnx_value *v)
{
    if (dtype_of(v) == OM_BOOL && (!v->rank || (v->rank == 1 && v->dim[0] == 1)))
        return OM_ROLE_BRANCH;
    if (strstr(v->name, "mask"))
        return v->rank == 2 ? OM_ROLE_MASK : OM_ROLE_PLAIN;
    if (strstr(v->name, "position") && om_is_integer(dtype_of(v)) && v->rank)
        return OM_ROLE_POSITIONS;
    return OM_ROLE_PLAIN;
}

static int find_tokens(const om_decoder *d)
{
    int embeddings = -1;
    for (int i = 0; i < d->model->graph.n_inputs; i++) {
        const om_onnx_value *v = declared_input(d, i);
        if (role_by_declaration(v) == OM_ROLE_PLAIN && om_is_integer(dtype_of(v)) && v->rank == 2 &&
            !strstr(v->name, "type"))
            return i;
        embeddings = embeddings < 0 && v->rank == 3 && strstr(v->name, "embed") ? i : embeddings;
    }
    return embeddings;
}

static bool same_name(const char *a, const char *b)
{
    return *a && strcmp(a, b) == 0;
}

static om_decoder_axis open_axis(om_decoder_input *input, const om_onnx_value *v, int axis, const om_onnx_value *tokens)
{
    bool is_last = axis + 1 == v->rank;
    if (input->role == OM_ROLE_POSITIONS && is_last)
        return OM_AXIS_NEW;
    if (!axis || same_name(v->dim_name[axis], tokens->dim_name[0]))
        return OM_AXIS_FIXED; /* the batch */
    if (input->role == OM_ROLE_MASK)
        return OM_AXIS_TOTAL;
    if (v == tokens || same_name(v->dim_name[axis], tokens->dim_name[1]))
        return OM_AXIS_NEW;
    if (input->role == OM_ROLE_CACHE)
        return OM_AXIS_WIDTH;
    input->role = OM_ROLE_CACHE;
    return OM_AXIS_PAST;
}

static om_status describe_input(om_decoder *d, int index, const om_dims *dims, int tokens, om_error *error)
{
    static const bool yes = true;
    const om_onnx_value *v = declared_input(d, index);
    om_decoder_input *input = &d->inputs[index];
    if (!dtype_of(v))
        return om_dims_bind(&(om_dims){0}, 0, v, &input->usual.type, error);
    input->role = index == tokens ? OM_ROLE_TOKENS : role_by_declaration(v);
    input->usual =
        (om_tensor){{.dtype = dtype_of(v), .rank = v->rank}, input->role == OM_ROLE_BRANCH ? (void *)&yes : NULL};
    for (int axis = 0; axis < v->rank; axis++) {
        const om_dim_sizes *sizes = om_dims_find_axis(dims, v->name, axis, v->dim_name[axis]);
        int64_t size = v->dim[axis] < 0 && sizes ? om_smallest(sizes) : v->dim[axis];
        if (sizes && sizes->count > 1)
            return om_error_set(error, OM_BAD_OPTION, "--kv-cache chooses what varies, so give '%s' one size",
                                sizes->name);
        om_push(&input->axes, size < 0 ? open_axis(input, v, axis, declared_input(d, tokens)) : OM_AXIS_FIXED);
        input->usual.type.dim[axis] = size >= 0 ? size : input->axes.at[axis] == OM_AXIS_TOTAL ? 2 : 1;
    }
    if (input->role == OM_ROLE_MASK && input->axes.at[1] != OM_AXIS_TOTAL)
        input->role = OM_ROLE_PLAIN; /* an encoder's */
    return OM_OK;
}

om_sizes om_decoder_shape(const om_decoder_input *input, om_size past, om_size tokens)
{
    om_sizes shape = {0};
    for (int axis = 0; axis < input->axes.count; axis++) {
        om_size sizes[] = {om_fixed(input->usual.type.dim[axis]), past, tokens, om_size_add(past, tokens), om_fixed(0)};
        om_sizes_push(&shape, sizes[input->axes.at[axis]]);
    }
    return shape;
}

static om_value make_input(om_graph *g, const om_decoder *d, int index, om_size past, om_size tokens, bool has_cache)
{
    const om_decoder_input *input = &d->inputs[index];
    om_dtype dtype = input->usual.type.dtype;
    om_sizes shape = om_decoder_shape(input, past, tokens);
    for (int axis = 0; axis < shape.count; axis++)
        if (input->axes.at[axis] == OM_AXIS_WIDTH)
            shape.at[axis] = om_size_of_atom(g, om_symbol(g, 0));
    switch (input->role) {
    case OM_ROLE_MASK:
    case OM_ROLE_BRANCH:
        return om_fill(g, dtype, shape, input->role == OM_ROLE_MASK || has_cache);
    case OM_ROLE_POSITIONS:
        return om_broadcast(g, om_binary_size(g, OM_ADD, om_iota(g, dtype, tokens), past), shape);
    default:
        return input->usual.data ? om_const(g, &input->usual)
                                 : om_add_sized_input(g, declared_input(d, index)->name, dtype, shape);
    }
}

void om_decoder_lower(om_graph *g, const om_decoder *d, om_size past, om_size tokens, bool has_cache)
{
    om_value *inputs = OM_GRAPH_NEW(g, om_value, d->model->graph.n_inputs);
    for (int i = 0; inputs && i < d->model->graph.n_inputs; i++)
        inputs[i] = make_input(g, d, i, past, tokens, has_cache);
    if (!om_failed(g))
        om_lower_onto(g, d->model, inputs);
}

om_value om_appended_rows(om_graph *g, om_value output)
{
    if (output->kind != OM_CONCAT || output->known || output->in[0]->kind != OM_INPUT ||
        !om_varies(om_size_of(output->in[0], output->attr->axis)))
        return NULL;
    return om_concat(g, output->in + 1, output->n_in - 1, output->attr->axis);
}

static om_status refuse_open_input(const om_decoder *d, int index, om_error *error)
{
    const om_onnx_value *v = declared_input(d, index);
    int axis = v->rank - 1;
    while (d->inputs[index].axes.at[axis] != OM_AXIS_PAST)
        axis--;
    om_error name;
    om_error_format(&name, OM_OK, *v->dim_name[axis] ? "%s" : "%s.%d", *v->dim_name[axis] ? v->dim_name[axis] : v->name,
                    axis);
    return om_error_set(error, OM_UNSUPPORTED,
                        "input '%s' is no cache, since no output is that input with a row appended for each token; "
                        "give its size with --dim '%s=N'",
                        v->name, name.message);
}

static int find_return(om_graph *g, const char *input, om_size tokens)
{
    for (int i = 0; i < g->outputs.count; i++) {
        om_value all = g->outputs.at[i].value, rows = om_appended_rows(g, all);
        if (rows && !rows->expressions && om_same(om_size_of(rows, all->attr->axis), tokens) &&
            strcmp(g->inputs.at[all->in[0]->attr->index].name, input) == 0)
            return i;
    }
    return -1;
}

/* Whether something that sizes alone decide tells the new tokens apart for each key. */
static bool has_causal_mask(om_graph *g)
{
    om_schedule schedule = om_schedule_create(g);
    bool found = false;
    for (int i = 0; i < schedule.count; i++) {
        om_value op = schedule.at[i];
        found |= op->from_sizes && !om_is_broadcast(op) && om_varies(om_size_of(op, -1)) &&
                 om_same(om_size_of(op, -2), PROBED_TOKENS);
    }
    om_schedule_free(&schedule);
    return found;
}

static om_status probe(om_decoder *d, om_graph *g, int64_t tokens, om_error *error)
{
    om_size past = om_add_symbol(g, OM_START, 2, 2 * (int64_t)PROBED_PAST, PROBED_PAST);
    om_decoder_lower(g, d, past, om_fixed(tokens), true);
    OM_TRY(om_graph_status(g, error));
    d->is_causal = tokens > 1 && has_causal_mask(g);
    d->n_caches = 0;
    for (int i = 0; i < d->model->graph.n_inputs; i++) {
        if (d->inputs[i].role != OM_ROLE_CACHE)
            continue;
        d->inputs[i].output = find_return(g, declared_input(d, i)->name, om_fixed(tokens));
        OM_TRY(om_graph_status(g, error));
        if (d->inputs[i].output < 0)
            return refuse_open_input(d, i, error);
        d->n_caches++;
    }
    return om_graph_status(g, error);
}

/* onnxruntime-genai leaves the width of its caches open. The node that reads one demands it, even if it then fails. */
static om_status find_width(om_decoder *d, om_error *error)
{
    om_graph *g;
    OM_TRY(om_graph_create(&g, error));
    om_add_symbol(g, "width", 1, WIDEST, USUAL_WIDTH);
    om_decoder_lower(g, d, om_fixed(PROBED_PAST), om_fixed(1), true);
    int64_t found[OM_MAX_SYMBOLS] = {USUAL_WIDTH};
    if (g->error.status != OM_NO_MEMORY) {
        g->error = (om_error){0};
        om_domain domain = om_domain_of(g);
        om_find_sizes(g, &domain, NULL, 0, om_guards_of(g).count, found);
    }
    om_status status = om_graph_status(g, error);
    om_graph_destroy(g);
    for (om_decoder_input *input = d->inputs; input < d->inputs + d->model->graph.n_inputs; input++) {
        for (int axis; (axis = om_ints_find(input->axes, OM_AXIS_WIDTH)) >= 0;) {
            input->axes.at[axis] = OM_AXIS_FIXED;
            input->usual.type.dim[axis] = found[0];
        }
    }
    return status;
}

static om_status probe_for(om_decoder *d, int64_t tokens, om_error *error)
{
    om_graph *g;
    OM_TRY(om_graph_create(&g, error));
    om_status status = probe(d, g, tokens, error);
    om_graph_destroy(g);
    return status;
}

om_status om_decoder_find(om_arena *arena, const om_onnx_model *model, const om_dims *dims, const om_tensor *given,
                          om_decoder *out, om_error *error)
{
    *out = (om_decoder){model, OM_NEW(arena, om_decoder_input, model->graph.n_inputs + 1)};
    if (!out->inputs)
        return om_no_memory(error);
    int tokens = find_tokens(out);
    for (int i = 0; tokens >= 0 && i < model->graph.n_inputs; i++) {
        if (given[i].type.dtype)
            out->inputs[i] = (om_decoder_input){i == tokens ? OM_ROLE_TOKENS : OM_ROLE_PLAIN, given[i],
                                                om_ints_fill(given[i].type.rank, OM_AXIS_FIXED)};
        else
            OM_TRY(describe_input(out, i, dims, tokens, error));
        out->n_caches += out->inputs[i].role == OM_ROLE_CACHE;
    }
    if (!out->n_caches)
        return om_error_set(error, OM_UNSUPPORTED,
                            "--kv-cache needs a model that takes tokens and a cache whose length is open; export it "
                            "with its past, as optimum's task "
                            "text-generation-with-past does, and give that length no size");
    const om_decoder_input *ids = &out->inputs[tokens];
    if (ids->usual.type.dim[0] != 1 || ids->usual.type.dim[1] != 1)
        return om_error_set(
            error, OM_UNSUPPORTED,
            "a decoder has a batch of 1 and takes one token at a time or more, but '%s' is %s; leave its sizes open",
            declared_input(out, tokens)->name, om_type_spell(&ids->usual.type).text);
    for (int i = 0; i < model->graph.n_inputs; i++)
        if (om_ints_find(out->inputs[i].axes, OM_AXIS_WIDTH) >= 0)
            OM_TRY(find_width(out, error));
    om_status status = ids->axes.at[1] == OM_AXIS_NEW ? probe_for(out, PROBED_TOKENS, error) : OM_INVALID;
    return status == OM_INVALID ? probe_for(out, 1, error) : status;
}
