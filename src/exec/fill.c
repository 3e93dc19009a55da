/* Turns a plan into instructions, for one set of sizes. The first error is recorded in the graph. */
#include "base/map.h"
#include "exec/plan.h"
#include "exec/quantised.h"
#include "ir/table.h"

typedef struct filler {
    om_executable *e;
    om_exec_plan *plan;
    om_graph *g;
    om_point point; /* without atoms for the hints */
    om_arena temporary;
    om_map kept_numbers;
    OM_LIST(const void *) kept;
} filler;

static const om_attrs no_attrs;

static void *out_of_memory(filler *f)
{
    om_out_of_memory(f->g);
    return NULL;
}

/* Copies into the executable. Equal bytes are kept once, and a model's layers repeat, so executables are small. */
static const void *keep(filler *f, const void *items, int count, size_t item_size)
{
    size_t size = (size_t)count * item_size;
    int number = om_map_get(&f->kept_numbers, items, size);
    if (number >= 0 && number < f->kept.count)
        return f->kept.at[number];
    const void *copy = om_arena_copy(&f->e->arena, items, size);
    if (!copy || !OM_APPEND(&f->temporary, &f->kept, copy) ||
        !om_map_put(&f->temporary, &f->kept_numbers, copy, size, f->kept.count - 1))
        return out_of_memory(f);
    return copy;
}

static om_type type_of(const filler *f, om_value value)
{
    om_type type = value->type;
    for (int i = 0; value->expressions && f->point.atoms && i < type.rank; i++)
        type.dim[i] = om_size_at(f->point, om_size_of(value, i));
    return type;
}

static int64_t count_of(const filler *f, om_value value)
{
    om_type type = type_of(f, value);
    return om_type_count(&type);
}

static const om_attrs *keep_attrs(filler *f, om_value op)
{
    if (!om_op_defs[op->kind].attrs[0].name)
        return &no_attrs;
    om_attrs attr = f->point.atoms ? om_attrs_at(f->point, op->attr) : *op->attr;
    const om_attrs *kept = keep(f, &attr, 1, sizeof attr);
    return kept ? kept : &no_attrs;
}

/* Chains. */

static void view_in_order(om_view *view, int64_t count, int64_t step)
{
    *view = (om_view){0};
    om_walk_add(&view->walk, count, step, 1);
}

static bool is_in_order(const om_view *view)
{
    return view->first == 0 && (view->walk.depth == 0 || (view->walk.depth == 1 && view->walk.loop[0].from == 1));
}

static om_dtype stored_dtype(const filler *f, int buffer)
{
    return f->plan->buffers.at[buffer].dtype;
}

static om_instruction keep_chain(filler *f, om_chain chain, const int *in)
{
    om_instruction instruction = {0};
    for (int i = 0; i < chain.n_sources; i++) {
        bool fits = om_dtype_size(chain.sources[i].dtype) == om_dtype_size(chain.dtype);
        for (int k = 0; k < chain.n_sources; k++)
            fits = fits && (in[k] != in[i] || is_in_order(&chain.sources[k].view));
        instruction.overwrites |= (unsigned)fits << i;
    }
    chain.sources = keep(f, chain.sources, chain.n_sources, sizeof *chain.sources);
    instruction.chain = keep(f, &chain, 1, sizeof chain);
    return instruction;
}

static om_instruction fill_copy(filler *f, const om_planned_step *step)
{
    om_source source = {.dtype = stored_dtype(f, step->in[0])};
    view_in_order(&source.view, count_of(f, step->op), 1);
    const om_link *link = keep(f, &(om_link){OM_CAST, om_dtype_of(step->op), &no_attrs, 1, {0}}, 1, sizeof *link);
    return keep_chain(f, (om_chain){count_of(f, step->op), stored_dtype(f, step->out), 1, 1, &source, link}, step->in);
}

static void view_source(filler *f, om_use use, bool read_through, int64_t count, om_view *view)
{
    const om_type type = type_of(f, use.value);
    if (use.reader || read_through) {
        const om_type other = type_of(f, use.reader ? use.reader : use.value->in[0]);
        if (use.reader)
            om_view_broadcast(view, &type, &other);
        else
            om_view_of(view, use.value->kind, keep_attrs(f, use.value), &other, &type);
    } else {
        view_in_order(view, count, om_type_count(&type) == count);
    }
}

static const om_link *keep_links(filler *f, const om_group *group)
{
    om_link links[OM_MAX_LINKS] = {0};
    for (int i = 0; i < group->n_ops; i++) {
        om_value op = group->ops[i];
        links[i] = (om_link){op->kind, om_dtype_of(op), keep_attrs(f, op), op->n_in, {0}};
        for (int k = 0; k < op->n_in; k++)
            links[i].in[k] = om_chain_operand(&f->plan->fusion, group, op, k);
    }
    return keep(f, links, group->n_ops, sizeof *links);
}

static om_instruction fill_chain(filler *f, const om_planned_step *step)
{
    const om_group *group = step->group;
    const int64_t count = count_of(f, step->op);
    om_source sources[OM_MAX_SOURCES] = {0};
    for (int i = 0; i < group->n_in; i++) {
        sources[i].dtype = stored_dtype(f, step->in[i]);
        view_source(f, group->in[i], step->read_through >> i & 1, count, &sources[i].view);
    }
    const om_link *links = step->usual.chain ? step->usual.chain->links : keep_links(f, group);
    return keep_chain(f, (om_chain){count, stored_dtype(f, step->out), group->n_in, group->n_ops, sources, links},
                      step->in);
}

/* Calls of kernels. */

static om_type kernel_type(const filler *f, om_value value, om_dtype half)
{
    om_type type = type_of(f, value);
    type.dtype = type.dtype == OM_F16 ? half : type.dtype;
    return type;
}

/* `in` is NULL on failure. */
static om_kernel_call describe_call(filler *f, om_value op, om_dtype half)
{
    om_type few[OM_MAX_OPERANDS];
    om_type *types = op->n_in <= OM_MAX_OPERANDS ? few : OM_NEW(&f->temporary, om_type, op->n_in);
    for (int i = 0; types && i < op->n_in; i++)
        types[i] = kernel_type(f, op->in[i], half);
    return (om_kernel_call){.kernel = om_op_defs[op->kind].kernel,
                            .kind = op->kind,
                            .attr = keep_attrs(f, op),
                            .n_in = op->n_in,
                            .in = types ? keep(f, types, op->n_in, sizeof *types) : out_of_memory(f),
                            .out = kernel_type(f, op, half)};
}

static void pack_weight(filler *f, om_value op, om_kernel_call *planned)
{
    om_value weight = om_weight_position(op) >= 0 ? op->in[om_weight_position(op)] : NULL;
    if (!weight || !weight->known || om_is_empty(weight) || !planned->in || om_failed(f->g))
        return;
    om_tensor in[OM_MAX_OPERANDS];
    for (int i = 0; i < planned->n_in; i++)
        in[i] = (om_tensor){.type = planned->in[i]};
    om_call call = {
        op->kind, planned->attr, in, op->n_in, {planned->out}, .sgemm = f->e->sgemm, .input_step = planned->input_step};
    om_quantised_weight codes;
    om_weight_layout layout;
    if ((om_describe_quantised(weight, &codes) && om_quantised_layout(&call, &codes, &layout)) ||
        (op->kind != OM_GATHER && om_dense_layout(&call, &layout)))
        planned->packed = om_exec_packed(f->e, f->g, weight, &layout);
    if (planned->packed && op->kind == OM_GATHER)
        planned->kernel = om_run_lookup;
}

static bool is_indexing(om_kind kind)
{
    return kind == OM_GATHER || kind == OM_GATHER_ALONG_AXIS || kind == OM_GATHER_ND || kind == OM_SCATTER ||
           kind == OM_SCATTER_ALONG_AXIS;
}

static om_instruction fill_kernel(filler *f, const om_planned_step *step)
{
    om_value op = step->op;
    om_kernel_call call = describe_call(f, op, step->half);
    pack_weight(f, op, &call);
    om_instruction instruction = {.call = keep(f, &call, 1, sizeof call), .overwrites = om_has_flag(op, OM_IN_PLACE)};
    for (int i = 1; i < op->n_in; i++)
        instruction.overwrites &= step->in[i] != step->in[0];
    if (f->plan->fusion.checks_integers && is_indexing(op->kind) && om_dtype_of(op->in[1]) == OM_I32)
        instruction.indices = count_of(f, op->in[1]);
    return instruction;
}

/* Whether an operand can be read by the epilogue was judged at the hints, so other sizes may yet refuse. */
static const om_epilogue *keep_epilogue(filler *f, const om_group *group, const om_type *result)
{
    om_epilogue epilogue = *group->epilogue;
    const om_use *use = group->in;
    for (om_step *step = epilogue.step; step < epilogue.step + epilogue.count; step++) {
        if (step->kind < OM_ADD)
            continue;
        om_type operand = type_of(f, use->value), reader = type_of(f, use->reader);
        use++;
        if (!om_carry_shape(&operand, &reader, result) ||
            !om_step_locate(step, &(om_call){group->ops[0]->kind, .out = {*result}}, &operand))
            om_fail(f->g, OM_UNSUPPORTED, "these sizes need a plan of their own");
    }
    return keep(f, &epilogue, 1, sizeof epilogue);
}

static om_instruction fill_dense(filler *f, const om_planned_step *step)
{
    om_value op = step->group->ops[0];
    om_kernel_call call = describe_call(f, op, OM_F32);
    call.epilogue = keep_epilogue(f, step->group, &call.out);
    call.input_step = step->input_step;
    pack_weight(f, op, &call);
    return (om_instruction){.call = keep(f, &call, 1, sizeof call)};
}

static om_status run_attention_group(const om_call *call)
{
    return om_run_scaled_attention(call, (float)call->attr->alpha, !call->attr->transpose_y);
}

/* The matrices of `value`, under the batch axes of `like`. */
static om_type rebatched(const filler *f, om_value value, om_value like)
{
    om_type own = type_of(f, value), type = type_of(f, like);
    type.dim[type.rank - 2] = own.dim[own.rank - 2];
    type.dim[type.rank - 1] = own.dim[own.rank - 1];
    return type;
}

static om_instruction fill_attention(filler *f, const om_planned_step *step)
{
    /* Reshapes may have regrouped the batch axes along the way. Those that the mask broadcasts to are the ones that
     * matter. */
    const om_group *group = step->group;
    om_value like = group->n_in > 3 ? group->in[3].reader : step->op;
    om_type types[OM_MAX_OPERANDS];
    for (int i = 0; i < group->n_in; i++)
        types[i] = group->in[i].reader ? type_of(f, group->in[i].value) : rebatched(f, group->in[i].value, like);
    om_attrs attr = {.alpha = group->scale, .transpose_y = group->ops[0]->attr->transpose_y};
    om_kernel_call call = {
        .kernel = run_attention_group, .kind = OM_ATTENTION, .n_in = group->n_in, .out = rebatched(f, step->op, like)};
    call.attr = keep(f, &attr, 1, sizeof attr);
    call.in = keep(f, types, group->n_in, sizeof *types);
    return (om_instruction){.call = keep(f, &call, 1, sizeof call)};
}

static om_instruction fill_top(filler *f, const om_planned_step *step)
{
    om_kernel_call call = describe_call(f, step->group->ops[0], OM_F32);
    call.out = type_of(f, step->op);
    return (om_instruction){.call = keep(f, &call, 1, sizeof call)};
}

/* The whole plan. */

/* A constant is prepared only if an instruction reads it as it is. */
static void prepare_constants(filler *f, const om_planned_step *step, const om_instruction *instruction)
{
    const om_kernel_call *call = instruction->call;
    const int packed = call && call->packed ? om_weight_position(step->group ? step->group->ops[0] : step->op) : -1;
    for (int i = 0; i < step->n_in && !om_failed(f->g); i++) {
        const om_planned_buffer *planned = &f->plan->buffers.at[step->in[i]];
        om_buffer *buffer = &f->e->buffers.at[step->in[i]];
        if (i != packed && planned->value && planned->place == OM_PLACE_CONSTANT && !buffer->data)
            buffer->data = om_exec_constant(f->e, f->g, planned->value, planned->dtype);
    }
}

static const char *keep_origin(filler *f, const om_planned_step *step)
{
    om_value op = step->group && step->group->form == OM_GROUP_DENSE ? step->group->ops[0] : step->op;
    if (step->usual.origin || !op->origin)
        return step->usual.origin;
    return om_arena_printf(&f->e->arena, "%s '%s'", op->origin->op_type, op->origin->name);
}

static om_instruction fill_step(filler *f, const om_planned_step *step)
{
    static om_instruction (*const of_group[])(filler *,
                                              const om_planned_step *) = {[OM_GROUP_CHAIN] = fill_chain,
                                                                          [OM_GROUP_DENSE] = fill_dense,
                                                                          [OM_GROUP_ATTENTION] = fill_attention,
                                                                          [OM_GROUP_TOP] = fill_top};
    om_instruction instruction = (step->group    ? of_group[step->group->form]
                                  : step->copies ? fill_copy
                                                 : fill_kernel)(f, step);
    instruction.n_in = step->n_in;
    instruction.in =
        step->usual.in ? step->usual.in : om_arena_copy(&f->e->arena, step->in, (size_t)step->n_in * sizeof *step->in);
    instruction.out = step->out;
    if (!instruction.in)
        out_of_memory(f);
    if (!step->copies && om_is_checked(&f->plan->fusion, step->op))
        instruction.integers = count_of(f, step->op);
    if (instruction.call || instruction.integers > 0)
        instruction.origin = keep_origin(f, step);
    prepare_constants(f, step, &instruction);
    return instruction;
}

static om_buffer fill_buffer(filler *f, int number)
{
    const om_planned_buffer *planned = &f->plan->buffers.at[number];
    om_buffer buffer = {.place = planned->place, .at = (size_t)planned->port};
    if (f->plan->usual && !planned->value->expressions) {
        buffer.size = f->plan->usual->buffers.at[number].size;
        buffer.data = f->plan->usual->buffers.at[number].data;
        return buffer;
    }
    om_type type = type_of(f, planned->value);
    type.dtype = planned->dtype;
    om_error cause;
    if (planned->value->expressions && om_type_check(&type, &cause) != OM_OK)
        om_fail(f->g, cause.status, "%s", cause.message);
    else
        buffer.size = om_type_bytes(&type);
    return buffer;
}

static void fill(filler *f)
{
    om_executable *e = f->e;
    const om_exec_plan *plan = f->plan;
    e->buffers.at = OM_NEW(&e->arena, om_buffer, plan->buffers.count);
    e->instructions.at = OM_NEW(&e->arena, om_instruction, plan->steps.count);
    if (!e->buffers.at || !e->instructions.at) {
        out_of_memory(f);
        return;
    }
    e->buffers.count = plan->buffers.count;
    e->n_plain_outputs = (size_t)(f->g->outputs.count - om_count_states(f->g));
    for (int i = 1; i < plan->buffers.count; i++)
        e->buffers.at[i] = fill_buffer(f, i);
    for (int i = 0; i < plan->steps.count && !om_failed(f->g); i++) {
        om_planned_step *step = &plan->steps.at[i];
        if (e->buffers.at[step->out].size == 0)
            continue;
        om_instruction *instruction = &e->instructions.at[e->instructions.count++];
        *instruction = plan->usual && !step->varies ? step->usual : fill_step(f, step);
        if (!plan->usual)
            step->usual = *instruction;
    }
}

void om_exec_fill(om_executable *e, om_exec_plan *plan, om_point point)
{
    filler f = {e, plan, plan->g, point};
    if (!om_failed(f.g))
        fill(&f);
    om_arena_free(&f.temporary);
}
