/* Turns a graph into instructions.
 *
 * Some things are made only when an instruction asks for them: constants, and the results of slices, tiles and
 * transposes, which a chain can read through instead. Float16 is stored as float32 that has been rounded, so that the
 * float32 kernels run it with no conversions; it is stored as itself only in ports and constants, and in what is moved
 * straight out of them. The first error is recorded in the graph, and after it nothing more is emitted. */
#include "base/map.h"
#include "exec/executable.h"
#include "exec/fuse.h"
#include "exec/quantised.h"
#include "ir/constant.h"
#include "ir/table.h"

/* Where a value is stored. */
typedef struct home {
    int buffer[2]; /* in its own dtype, and widened; 0 if it is not */
    int output;    /* 1 + the number of an output that it is, or 0 */
} home;

typedef struct emitter {
    om_executable *e;
    om_graph *g;
    om_fusion fusion;
    home *homes; /* by id */
    om_map kept_numbers;
    OM_LIST(const void *) kept;
} emitter;

static const om_attrs no_attrs;

/* The first error stands. */
static void *out_of_memory(emitter *em)
{
    if (!om_failed(em->g))
        (void)om_no_memory(&em->g->error);
    return NULL;
}

static void *allocate(emitter *em, om_arena *arena, int count, size_t size)
{
    void *memory = om_failed(em->g) ? NULL : om_arena_alloc(arena, (size_t)count, size);
    return memory ? memory : out_of_memory(em);
}

/* Copies into the executable. Equal bytes are kept once, and a model's layers repeat, so executables are small. */
static const void *keep(emitter *em, const void *items, int count, size_t item_size)
{
    size_t size = (size_t)count * item_size;
    int number = om_map_get(&em->kept_numbers, items, size);
    if (number >= 0)
        return em->kept.at[number];
    const void *copy = om_arena_copy(&em->e->arena, items, size);
    om_arena *temporary = &em->fusion.arena;
    if (!copy || !OM_APPEND(temporary, &em->kept, copy) ||
        !om_map_put(temporary, &em->kept_numbers, copy, size, em->kept.count - 1))
        return out_of_memory(em);
    return copy;
}

static const om_attrs *keep_attrs(emitter *em, om_value op)
{
    return om_op_defs[op->kind].attrs[0].name ? keep(em, op->attr, 1, sizeof *op->attr) : &no_attrs;
}

static int add_buffer(emitter *em, om_buffer buffer)
{
    if (OM_APPEND(&em->e->arena, &em->e->buffers, buffer))
        return em->e->buffers.count - 1;
    out_of_memory(em);
    return 0;
}

/* `op` is the op that its errors name, or NULL. */
static void add_instruction(emitter *em, om_instruction instruction, om_value op)
{
    if (op && om_is_checked(&em->fusion, op))
        instruction.integers = om_count(op);
    if (op && op->origin && (instruction.call || instruction.integers > 0))
        instruction.origin = om_arena_printf(&em->e->arena, "%s '%s'", op->origin->op_type, op->origin->name);
    if (!om_failed(em->g) && !OM_APPEND(&em->e->arena, &em->e->instructions, instruction))
        out_of_memory(em);
}

static home *home_of(const emitter *em, om_value value)
{
    return &em->homes[om_base_of(&em->fusion, value)->id];
}

static om_type stored_type(om_value value, om_dtype dtype)
{
    om_type type = value->type;
    type.dtype = dtype;
    return type;
}

static int add_temporary(emitter *em, om_value value, om_dtype dtype)
{
    return add_buffer(em, (om_buffer){.place = OM_PLACE_WORKSPACE, .size = om_count(value) * om_dtype_size(dtype)});
}

static int add_port(emitter *em, om_place place, int number)
{
    return add_buffer(em, (om_buffer){.place = place, .at = (size_t)number});
}

/* The buffer that `value` is about to be written to: the caller's own, if it is an output. */
static int define(emitter *em, om_value value, om_dtype dtype)
{
    home *h = home_of(em, value);
    bool widened = dtype != om_dtype_of(value);
    h->buffer[widened] =
        h->output && !widened ? add_port(em, OM_PLACE_OUTPUT, h->output - 1) : add_temporary(em, value, dtype);
    return h->buffer[widened];
}

/* The dtype in which to store a result when either will do. */
static om_dtype result_dtype(const emitter *em, om_value value)
{
    return home_of(em, value)->output ? om_dtype_of(value) : om_held_dtype(om_dtype_of(value));
}

static bool is_view(om_value op)
{
    return op->kind == OM_TRANSPOSE || op->kind == OM_SLICE || op->kind == OM_TILE;
}

static bool is_stored(const emitter *em, om_value value)
{
    return home_of(em, value)->buffer[0] || home_of(em, value)->buffer[1];
}

static bool is_deferred_view(const emitter *em, om_value base)
{
    return is_view(base) && !base->known && om_count(base) > 0 && !is_stored(em, base);
}

/* The dtype in which a value can be had without a conversion. */
static om_dtype dtype_at_hand(const emitter *em, om_value value)
{
    om_value base = om_base_of(&em->fusion, value);
    if (is_deferred_view(em, base))
        base = base->in[0];
    return home_of(em, base)->buffer[1] ? OM_F32 : om_dtype_of(base);
}

static void view_in_order(om_view *view, int64_t count, int64_t step)
{
    *view = (om_view){0};
    om_walk_add(&view->walk, count, step, 1);
}

static bool is_in_order(const om_view *view)
{
    return view->first == 0 && (view->walk.depth == 0 || (view->walk.depth == 1 && view->walk.loop[0].from == 1));
}

static void add_chain(emitter *em, om_chain chain, const int *in, int out, om_value op)
{
    unsigned overwrites = 0;
    for (int i = 0; i < chain.n_sources; i++) {
        bool fits = om_dtype_size(chain.sources[i].dtype) == om_dtype_size(chain.dtype);
        for (int k = 0; k < chain.n_sources; k++)
            fits = fits && (in[k] != in[i] || is_in_order(&chain.sources[k].view));
        overwrites |= (unsigned)fits << i;
    }
    chain.sources = keep(em, chain.sources, chain.n_sources, sizeof *chain.sources);
    chain.links = keep(em, chain.links, chain.n_links, sizeof *chain.links);
    om_instruction instruction = {.n_in = chain.n_sources, .out = out, .overwrites = overwrites};
    instruction.in = keep(em, in, chain.n_sources, sizeof *in);
    instruction.chain = keep(em, &chain, 1, sizeof chain);
    add_instruction(em, instruction, op);
}

/* Copies elements between buffers, rounding them to the dtype of `value` on the way. */
static void emit_conversion(emitter *em, om_value value, int in, om_dtype from, int out, om_dtype to)
{
    om_source source = {.dtype = from};
    view_in_order(&source.view, om_count(value), 1);
    om_link link = {OM_CAST, om_dtype_of(value), &no_attrs, 1, {0}};
    add_chain(em, (om_chain){om_count(value), to, 1, 1, &source, &link}, &in, out, NULL);
}

static void emit_kernel(emitter *em, om_value op);

/* A buffer that holds `value` as `dtype`, which is its own or, for float16, float32. */
static int operand(emitter *em, om_value value, om_dtype dtype)
{
    om_value base = om_base_of(&em->fusion, value);
    home *h = home_of(em, base);
    bool widened = dtype != om_dtype_of(base);
    if (om_count(base) == 0 || om_failed(em->g))
        return 0;
    if (is_deferred_view(em, base))
        emit_kernel(em, base);
    if (!h->buffer[widened] && base->known) {
        const void *data = om_exec_constant(em->e, em->g, base, dtype);
        h->buffer[widened] = add_buffer(em, (om_buffer){.place = OM_PLACE_CONSTANT, .data = data});
    } else if (!h->buffer[widened]) {
        int out = define(em, base, dtype);
        emit_conversion(em, base, h->buffer[!widened], widened ? OM_F16 : OM_F32, out, dtype);
    }
    return h->buffer[widened];
}

/* Single kernels. */

static bool is_gather(om_kind kind)
{
    return kind == OM_GATHER || kind == OM_GATHER_ALONG_AXIS || kind == OM_GATHER_ND;
}

static bool is_scatter(om_kind kind)
{
    return kind == OM_SCATTER || kind == OM_SCATTER_ALONG_AXIS;
}

/* How a kernel sees the float16 operands and result of `op`. */
static om_dtype half_as(const emitter *em, om_value op)
{
    if (op->kind == OM_CONCAT)
        return result_dtype(em, op);
    return om_has_flag(op, OM_MOVES) ? dtype_at_hand(em, op->in[0]) : OM_F32;
}

static om_type kernel_type(om_value value, om_dtype half)
{
    return stored_type(value, om_dtype_of(value) == OM_F16 ? half : om_dtype_of(value));
}

/* `in` is NULL on failure. */
static om_kernel_call describe_call(emitter *em, om_value op, om_dtype half)
{
    om_type few[OM_MAX_OPERANDS];
    om_type *types = op->n_in <= OM_MAX_OPERANDS ? few : allocate(em, &em->fusion.arena, op->n_in, sizeof *types);
    for (int i = 0; types && i < op->n_in; i++)
        types[i] = kernel_type(op->in[i], half);
    return (om_kernel_call){.kernel = om_op_defs[op->kind].kernel,
                            .kind = op->kind,
                            .attr = keep_attrs(em, op),
                            .n_in = op->n_in,
                            .in = types ? keep(em, types, op->n_in, sizeof *types) : NULL,
                            .out = kernel_type(op, half)};
}

static bool can_overwrite_first(om_value op, const int *in)
{
    bool can = om_has_flag(op, OM_IN_PLACE);
    for (int i = 1; can && i < op->n_in; i++)
        can = in[i] != in[0];
    return can;
}

/* The operand that the kernel of `op` may take in a layout of its own. */
static int weight_position(om_value op)
{
    return op->kind != OM_GATHER;
}

static void pack_weight(emitter *em, om_value op, om_kernel_call *planned)
{
    om_value weight = op->in[weight_position(op)];
    if (!weight->known || om_count(weight) == 0 || !planned->in)
        return;
    om_tensor in[OM_MAX_OPERANDS];
    for (int i = 0; i < planned->n_in; i++)
        in[i] = (om_tensor){.type = planned->in[i]};
    om_call call = {.kind = op->kind,
                    .attr = op->attr,
                    .in = in,
                    .n_in = op->n_in,
                    .out = {.type = planned->out},
                    .sgemm = em->e->sgemm};
    om_quantised_weight codes;
    om_weight_layout layout;
    bool quantised = om_describe_quantised(weight, &codes);
    if (quantised && op->kind != OM_GATHER)
        planned->input_step = call.input_step = om_quantisation_step(em->g, op->in[0]);
    if ((quantised && om_quantised_layout(&call, &codes, &layout)) ||
        (op->kind != OM_GATHER && om_dense_layout(&call, &layout)))
        planned->packed = om_exec_packed(em->e, em->g, weight, &layout);
    if (planned->packed && op->kind == OM_GATHER)
        planned->kernel = om_run_lookup;
}

static void emit_kernel(emitter *em, om_value op)
{
    om_kernel_call described = describe_call(em, op, half_as(em, op));
    if (op->kind == OM_GATHER || op->kind == OM_RECURRENT)
        pack_weight(em, op, &described);
    const om_kernel_call *call = keep(em, &described, 1, sizeof described);
    int *in = allocate(em, &em->e->arena, op->n_in, sizeof *in);
    if (!in)
        return;
    for (int i = 0; i < op->n_in; i++)
        in[i] = call->packed && i == weight_position(op) ? 0 : operand(em, op->in[i], call->in[i].dtype);

    om_instruction instruction = {.call = call, .n_in = op->n_in, .in = in, .overwrites = can_overwrite_first(op, in)};
    if (em->fusion.checks_integers && (is_gather(op->kind) || is_scatter(op->kind)) && call->in[1].dtype == OM_I32)
        instruction.indices = om_count(op->in[1]);
    bool rounds = om_dtype_of(op) == OM_F16 && !om_has_flag(op, OM_MOVES | OM_SELECTS);
    instruction.out = rounds ? add_temporary(em, op, OM_F32) : define(em, op, call->out.dtype);
    add_instruction(em, instruction, op);
    if (rounds)
        emit_conversion(em, op, instruction.out, OM_F32, define(em, op, result_dtype(em, op)), result_dtype(em, op));
}

/* Groups. */

static om_value last_of(const om_group *group)
{
    return group->ops[group->n_ops - 1];
}

static void emit_dense(emitter *em, const om_group *group)
{
    om_value op = group->ops[0];
    om_kernel_call described = describe_call(em, op, OM_F32);
    int *in = allocate(em, &em->e->arena, op->n_in + group->n_in, sizeof *in);
    if (!in || !described.in)
        return;
    described.epilogue = keep(em, group->epilogue, 1, sizeof *group->epilogue);
    pack_weight(em, op, &described);
    const om_kernel_call *call = keep(em, &described, 1, sizeof described);
    for (int i = 0; i < op->n_in; i++)
        in[i] = i == 1 && described.packed ? 0 : operand(em, op->in[i], OM_F32);
    for (int i = 0; i < group->n_in; i++)
        in[op->n_in + i] = operand(em, group->in[i].value, OM_F32);
    int out = define(em, last_of(group), OM_F32);
    add_instruction(em, (om_instruction){.call = call, .n_in = op->n_in + group->n_in, .in = in, .out = out}, op);
}

static om_status run_attention_group(const om_call *call)
{
    return om_run_scaled_attention(call, (float)call->attr->alpha, !call->attr->transpose_y);
}

/* The matrices of `value`, under the batch axes of `like`. */
static om_type rebatched(om_value value, om_value like)
{
    om_type type = like->type;
    type.dim[type.rank - 2] = om_dim(value, -2);
    type.dim[type.rank - 1] = om_dim(value, -1);
    return type;
}

static void emit_attention(emitter *em, const om_group *group)
{
    /* Reshapes may have regrouped the batch axes along the way. Those that the mask broadcasts to are the ones that
     * matter. */
    om_value last = last_of(group), like = group->n_in > 3 ? group->in[3].reader : last;
    om_type types[OM_MAX_OPERANDS];
    int in[OM_MAX_OPERANDS];
    for (int i = 0; i < group->n_in; i++) {
        om_value value = group->in[i].value;
        types[i] = group->in[i].reader ? value->type : rebatched(value, like);
        in[i] = operand(em, value, OM_F32);
    }
    om_attrs attr = {.alpha = group->scale, .transpose_y = group->ops[0]->attr->transpose_y};
    om_kernel_call call = {
        .kernel = run_attention_group, .kind = OM_ATTENTION, .n_in = group->n_in, .out = rebatched(last, like)};
    call.attr = keep(em, &attr, 1, sizeof attr);
    call.in = keep(em, types, group->n_in, sizeof *types);
    om_instruction instruction = {.n_in = group->n_in, .out = define(em, last, OM_F32)};
    instruction.call = keep(em, &call, 1, sizeof call);
    instruction.in = keep(em, in, group->n_in, sizeof *in);
    add_instruction(em, instruction, last);
}

static void emit_top(emitter *em, const om_group *group)
{
    om_value op = group->ops[0];
    om_kernel_call call = describe_call(em, op, OM_F32);
    call.out = last_of(group)->type;
    int in = operand(em, op->in[0], om_held_dtype(om_dtype_of(op->in[0])));
    om_instruction instruction = {.n_in = 1, .out = define(em, last_of(group), OM_I32)};
    instruction.call = keep(em, &call, 1, sizeof call);
    instruction.in = keep(em, &in, 1, sizeof in);
    add_instruction(em, instruction, op);
}

/* Describes `value` as a view of its operand, if it is one that is not stored and reads well a block at a time. */
static bool read_through(const emitter *em, om_value value, om_view *view)
{
    bool blown_up = value->kind == OM_TILE && value->known && !om_is_leaf(value);
    if (!blown_up && !is_deferred_view(em, value))
        return false;
    om_view_of(view, value->kind, value->attr, &value->in[0]->type, &value->type);
    return value->kind != OM_TRANSPOSE || view->walk.depth == 0 || view->walk.loop[view->walk.depth - 1].from == 1;
}

static int emit_source(emitter *em, om_use use, int64_t count, om_source *source)
{
    om_value value = use.value;
    if (use.reader)
        om_view_broadcast(&source->view, &value->type, &use.reader->type);
    else if (om_count(value) == count && read_through(em, value, &source->view))
        value = value->in[0];
    else
        view_in_order(&source->view, count, om_count(value) == count);
    source->dtype = dtype_at_hand(em, value);
    return operand(em, value, source->dtype);
}

static void emit_chain(emitter *em, const om_group *group)
{
    om_value last = last_of(group);
    om_source sources[OM_MAX_SOURCES] = {0};
    om_link links[OM_MAX_LINKS] = {0};
    int in[OM_MAX_SOURCES];
    for (int i = 0; i < group->n_in; i++)
        in[i] = emit_source(em, group->in[i], om_count(last), &sources[i]);
    for (int i = 0; i < group->n_ops; i++) {
        om_value op = group->ops[i];
        links[i] = (om_link){op->kind, om_dtype_of(op), keep_attrs(em, op), op->n_in, {0}};
        for (int k = 0; k < op->n_in; k++)
            links[i].in[k] = om_chain_operand(&em->fusion, group, op, k);
    }
    om_chain chain = {om_count(last), result_dtype(em, last), group->n_in, group->n_ops, sources, links};
    add_chain(em, chain, in, define(em, last, chain.dtype), last);
}

/* The whole graph. */

static void emit_op(emitter *em, om_value op)
{
    static void (*const emitters[])(emitter *, const om_group *) = {[OM_GROUP_CHAIN] = emit_chain,
                                                                    [OM_GROUP_DENSE] = emit_dense,
                                                                    [OM_GROUP_ATTENTION] = emit_attention,
                                                                    [OM_GROUP_TOP] = emit_top};
    const om_group *group = em->fusion.usage[op->id].group;
    if (op->known || om_count(op) == 0 || om_base_of(&em->fusion, op) != op || (group && last_of(group) != op))
        return;
    if (op->kind == OM_INPUT) {
        home_of(em, op)->buffer[0] = add_port(em, OM_PLACE_INPUT, op->attr->index);
    } else if (group) {
        emitters[group->form](em, group);
    } else if (!is_view(op) || home_of(em, op)->output) {
        emit_kernel(em, op);
    } else {
        /* The view waits. Its operand does not, which bounds the recursion between `operand` and `emit_kernel`. */
        om_value source = om_base_of(&em->fusion, op->in[0]);
        if (is_deferred_view(em, source))
            emit_kernel(em, source);
    }
}

/* An output is in place already, unless it is an input, a constant or another output. */
static void emit_output(emitter *em, om_value value, int number)
{
    om_dtype dtype = om_dtype_of(value);
    int in = operand(em, value, dtype);
    if (in != 0 && (em->e->buffers.at[in].place != OM_PLACE_OUTPUT || em->e->buffers.at[in].at != (size_t)number))
        emit_conversion(em, value, in, dtype, add_port(em, OM_PLACE_OUTPUT, number), dtype);
}

static void emit_graph(emitter *em, const om_schedule *schedule)
{
    const om_port *outputs = em->g->outputs.at;
    add_buffer(em, (om_buffer){.place = OM_PLACE_CONSTANT});
    for (int i = 0; i < em->g->outputs.count; i++)
        home_of(em, outputs[i].value)->output = i + 1;
    for (int i = 0; i < schedule->count && !om_failed(em->g); i++)
        emit_op(em, schedule->at[i]);
    for (int i = 0; i < em->g->outputs.count; i++)
        emit_output(em, outputs[i].value, i);
}

om_status om_exec_emit(om_executable *e, om_graph *g, bool refuse_device_faults, om_error *error)
{
    om_schedule schedule = om_schedule_create(g);
    emitter em = {.e = e, .g = g, .fusion = {.checks_integers = refuse_device_faults}};
    if (!om_failed(g)) {
        em.homes = OM_NEW(&em.fusion.arena, home, schedule.id_count);
        if (em.homes && om_fuse(&em.fusion, g, &schedule))
            emit_graph(&em, &schedule);
        else
            out_of_memory(&em);
    }
    om_arena_free(&em.fusion.arena);
    om_schedule_free(&schedule);
    return om_graph_status(g, error);
}
