/* An executable's life, and the loop that runs its instructions. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/interrupt.h"
#include "exec/plan.h"
#include "exec/store.h"
#include "ir/target.h"

static om_status create(om_exec_plan *plan, om_point point, om_executable **out, om_error *error)
{
    om_executable *e = calloc(1, sizeof *e);
    if (!e)
        return om_no_memory(error);
    e->store = plan->options.store;
    e->pool = plan->options.pool;
    e->sgemm = om_exec_store_sgemm(e->store);
    om_exec_fill(e, plan, point);
    om_status status = om_graph_status(plan->g, error);
    if (status == OM_OK)
        status = om_exec_plan_memory(e, error);
    if (status == OM_OK)
        *out = e;
    else
        om_executable_destroy(e);
    return status;
}

om_status om_exec_plan_create(om_graph *g, const om_exec_options *options, om_exec_plan **out, om_error *error)
{
    om_exec_plan *plan = *out = calloc(1, sizeof *plan);
    if (!plan)
        return om_no_memory(error);
    plan->g = g;
    plan->options = *options;
    om_exec_plan_steps(plan);
    om_status status = create(plan, (om_point){0}, &plan->usual, error);
    if (status != OM_OK) {
        om_exec_plan_destroy(plan);
        *out = NULL;
    }
    return status;
}

void om_exec_plan_destroy(om_exec_plan *plan)
{
    if (!plan)
        return;
    om_executable_destroy(plan->usual);
    om_arena_free(&plan->fusion.arena);
    free(plan);
}

om_status om_exec_plan_fill(om_exec_plan *plan, om_point point, om_executable **out, om_error *error)
{
    *out = NULL;
    om_status status = create(plan, point, out, error);
    plan->g->error = (om_error){0}; /* other sizes may fare better */
    return status;
}

om_status om_executable_create(om_graph *g, const om_exec_options *options, om_executable **out, om_error *error)
{
    *out = NULL;
    om_exec_plan *plan = NULL;
    OM_TRY(om_exec_plan_create(g, options, &plan, error));
    *out = plan->usual;
    plan->usual = NULL;
    om_exec_plan_destroy(plan);
    return OM_OK;
}

void om_executable_destroy(om_executable *executable)
{
    if (!executable)
        return;
    for (int i = 0; i < executable->shared.count; i++)
        om_exec_store_release(executable->store, executable->shared.at[i]);
    om_arena_free(&executable->arena);
    free(executable);
}

/* One run. */
typedef struct frame {
    const om_executable *e;
    const void *const *inputs;
    void *const *outputs;
    void *workspace;
    om_error *error;
} frame;

static void *address(const frame *f, int number)
{
    const om_buffer *buffer = &f->e->buffers.at[number];
    switch (buffer->place) {
    case OM_PLACE_WORKSPACE:
        return (char *)f->workspace + buffer->at;
    case OM_PLACE_INPUT:
        return (void *)f->inputs[buffer->at];
    case OM_PLACE_OUTPUT:
        return f->outputs[buffer->at];
    default:
        return (void *)buffer->data;
    }
}

static void run_chain(const frame *f, const om_instruction *instruction)
{
    const void *data[OM_MAX_SOURCES];
    for (int i = 0; i < instruction->n_in; i++)
        data[i] = address(f, instruction->in[i]);
    om_chain_run(instruction->chain, data, address(f, instruction->out), f->e->pool, OM_ISA_BEST);
}

static om_status run_dense(const frame *f, const om_instruction *instruction, const om_call *call)
{
    const om_epilogue *planned = instruction->call->epilogue;
    const int *operand = instruction->in + call->n_in;
    om_epilogue epilogue;
    epilogue.count = planned->count;
    for (int i = 0; i < planned->count; i++) {
        epilogue.step[i] = planned->step[i];
        if (planned->step[i].kind >= OM_ADD)
            epilogue.step[i].operand = address(f, *operand++);
    }
    return om_run_dense(call, instruction->call->packed, &epilogue);
}

static om_status run_kernel(const frame *f, const om_instruction *instruction)
{
    const om_kernel_call *planned = instruction->call;
    om_tensor *in = f->workspace;
    for (int i = 0; i < planned->n_in; i++)
        in[i] = (om_tensor){planned->in[i], address(f, instruction->in[i])};
    om_call call = {.kind = planned->kind,
                    .attr = planned->attr,
                    .in = in,
                    .n_in = planned->n_in,
                    .out = {planned->out, address(f, instruction->out)},
                    .pool = f->e->pool,
                    .scratch = om_workspace_scratch(f->workspace),
                    .error = f->error,
                    .sgemm = f->e->sgemm,
                    .packed = planned->packed,
                    .input_step = planned->input_step};
    return planned->epilogue ? run_dense(f, instruction, &call) : planned->kernel(&call);
}

/* The first element outside [low, high], or NULL. */
static const int32_t *find_outside(const int32_t *values, int64_t count, int32_t low, int32_t high)
{
    for (int64_t i = 0; i < count; i++)
        if (values[i] < low || values[i] > high)
            return &values[i];
    return NULL;
}

static om_status run_instruction(const frame *f, const om_instruction *instruction)
{
    OM_TRY(om_interrupt_check(f->error));
    const int32_t *fault = NULL;
    if (instruction->indices > 0)
        fault = find_outside(address(f, instruction->in[1]), instruction->indices, 0, INT32_MAX);
    if (fault)
        return om_error_set(f->error, OM_DEVICE_ERROR,
                            "index %" PRId32 " is negative, which Core ML takes as out of range and answers wrongly; "
                            "check the inputs that it comes from",
                            *fault);

    if (instruction->chain)
        run_chain(f, instruction);
    else
        OM_TRY(run_kernel(f, instruction));

    if (instruction->integers > 0)
        fault = find_outside(address(f, instruction->out), instruction->integers, -OM_MAX_EXACT_INTEGER,
                             OM_MAX_EXACT_INTEGER);
    if (fault)
        return om_error_set(f->error, OM_DEVICE_ERROR,
                            "the int32 result %" PRId32 " is beyond %d, and Core ML may compute it inexactly in "
                            "float32; use the host engine for integers this large",
                            *fault, OM_MAX_EXACT_INTEGER);
    return OM_OK;
}

om_status om_executable_run(om_executable *executable, const void *const *inputs, void *const *outputs, om_error *error)
{
    om_workspace_pool *workspaces = om_exec_store_workspaces(executable->store);
    frame f = {executable, inputs, outputs, om_workspace_take(workspaces, executable->workspace_size), error};
    if (!f.workspace)
        return om_no_memory(error);
    om_status status = OM_OK;
    for (int i = 0; i < executable->instructions.count && status == OM_OK; i++) {
        const om_instruction *instruction = &executable->instructions.at[i];
        status = run_instruction(&f, instruction);
        if (status != OM_OK && instruction->origin)
            om_error_prefix(error, "%s", instruction->origin);
    }
    om_workspace_give(workspaces, f.workspace);
    return status;
}
