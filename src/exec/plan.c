/* Lists the steps that run a graph, and the buffers between them.
 *
 * Some things get a buffer only when a step asks for them: constants, and the results of slices, tiles and transposes,
 * which a chain can read through instead. Float16 is stored as float32 that has been rounded, so that the float32
 * kernels run it with no conversions; it is stored as itself only in ports and constants, and in what is moved straight
 * out of them. The first error is recorded in the graph, and after it nothing more is listed. */
#include "exec/plan.h"

#include "exec/quantised.h"
#include "ir/constant.h"
#include "ir/table.h"

/* Where a value is stored. */
typedef struct home {
    int buffer[2]; /* in its own dtype, and widened; 0 if it is not */
    int output;    /* 1 + the number of an output that it is, or 0 */
} home;

typedef struct planner {
    om_exec_plan *plan;
    om_graph *g;
    const om_fusion *fusion;
    om_arena *arena;
    home *homes; /* by id */
} planner;

/* NULL on failure. */
static int *new_operands(planner *p, int count)
{
    int *in = om_failed(p->g) ? NULL : OM_NEW(p->arena, int, count);
    if (!in)
        om_out_of_memory(p->g);
    return in;
}

static int add_buffer(planner *p, om_planned_buffer buffer)
{
    if (OM_APPEND(p->arena, &p->plan->buffers, buffer))
        return p->plan->buffers.count - 1;
    om_out_of_memory(p->g);
    return 0;
}

static bool op_varies(om_value op)
{
    bool varies = op->expressions || op->attr->expressions[0] || op->attr->expressions[1] || op->attr->expressions[2];
    for (int i = 0; i < op->n_in; i++)
        varies |= op->in[i]->expressions != NULL;
    return varies;
}

static void add_step(planner *p, om_planned_step step)
{
    step.varies = op_varies(step.op);
    for (int i = 0; step.group && i < step.group->n_ops; i++)
        step.varies |= op_varies(step.group->ops[i]);
    for (int i = 0; step.group && i < step.group->n_in; i++)
        step.varies |= step.read_through >> i & 1 && op_varies(step.group->in[i].value);
    if (!om_failed(p->g) && !OM_APPEND(p->arena, &p->plan->steps, step))
        om_out_of_memory(p->g);
}

static home *home_of(const planner *p, om_value value)
{
    return &p->homes[om_base_of(p->fusion, value)->id];
}

static int add_temporary(planner *p, om_value value, om_dtype dtype)
{
    return add_buffer(p, (om_planned_buffer){OM_PLACE_WORKSPACE, 0, value, dtype});
}

static int add_port(planner *p, om_place place, int number, om_value value)
{
    return add_buffer(p, (om_planned_buffer){place, number, value, om_dtype_of(value)});
}

static int add_constant(planner *p, om_value value, om_dtype dtype)
{
    return add_buffer(p, (om_planned_buffer){OM_PLACE_CONSTANT, 0, value, dtype});
}

/* The buffer that `value` is about to be written to: the caller's own, if it is an output. */
static int define(planner *p, om_value value, om_dtype dtype)
{
    home *h = home_of(p, value);
    bool widened = dtype != om_dtype_of(value);
    h->buffer[widened] =
        h->output && !widened ? add_port(p, OM_PLACE_OUTPUT, h->output - 1, value) : add_temporary(p, value, dtype);
    return h->buffer[widened];
}

/* The dtype in which to store a result when either will do. */
static om_dtype result_dtype(const planner *p, om_value value)
{
    return home_of(p, value)->output ? om_dtype_of(value) : om_held_dtype(om_dtype_of(value));
}

static bool is_view(om_value op)
{
    return op->kind == OM_TRANSPOSE || op->kind == OM_SLICE || op->kind == OM_TILE;
}

static bool is_stored(const planner *p, om_value value)
{
    return home_of(p, value)->buffer[0] || home_of(p, value)->buffer[1];
}

static bool is_deferred_view(const planner *p, om_value base)
{
    return is_view(base) && !base->known && !om_is_empty(base) && !is_stored(p, base);
}

/* The dtype in which a value can be had without a conversion. */
static om_dtype dtype_at_hand(const planner *p, om_value value)
{
    om_value base = om_base_of(p->fusion, value);
    if (is_deferred_view(p, base))
        base = base->in[0];
    return home_of(p, base)->buffer[1] ? OM_F32 : om_dtype_of(base);
}

static void plan_copy(planner *p, om_value value, int from, int to)
{
    int *in = new_operands(p, 1);
    if (in)
        *in = from;
    add_step(p, (om_planned_step){.op = value, .copies = true, .n_in = 1, .out = to, .in = in});
}

static void plan_kernel(planner *p, om_value op);

/* A buffer that holds `value` as `dtype`, which is its own or, for float16, float32. */
static int operand(planner *p, om_value value, om_dtype dtype)
{
    om_value base = om_base_of(p->fusion, value);
    home *h = home_of(p, base);
    bool widened = dtype != om_dtype_of(base);
    if (om_is_empty(base) || om_failed(p->g))
        return 0;
    if (is_deferred_view(p, base))
        plan_kernel(p, base);
    if (!h->buffer[widened] && base->known)
        h->buffer[widened] = add_constant(p, base, dtype);
    else if (!h->buffer[widened])
        plan_copy(p, base, h->buffer[!widened], define(p, base, dtype));
    return h->buffer[widened];
}

/* Single kernels. */

/* How a kernel sees the float16 operands and result of `op`. */
static om_dtype half_as(const planner *p, om_value op)
{
    if (op->kind == OM_CONCAT)
        return result_dtype(p, op);
    if (om_has_flag(op, OM_UPDATES))
        return OM_F16;
    return om_has_flag(op, OM_MOVES) ? dtype_at_hand(p, op->in[0]) : OM_F32;
}

static om_dtype kernel_dtype(om_value value, om_dtype half)
{
    return om_dtype_of(value) == OM_F16 ? half : om_dtype_of(value);
}

/* With room for `more`. A weight may well be packed, so nothing else counts on finding it in its buffer. */
static int *plan_operands(planner *p, om_value op, om_dtype half, int more)
{
    int *in = new_operands(p, op->n_in + more);
    for (int i = 0; in && i < op->n_in; i++) {
        om_value value = op->in[i];
        bool is_weight = i == om_weight_position(op) && value->known && !om_is_empty(value);
        in[i] = (is_weight ? add_constant : operand)(p, value, kernel_dtype(value, half));
    }
    return in;
}

static void plan_kernel(planner *p, om_value op)
{
    om_planned_step step = {.op = op, .n_in = op->n_in, .half = half_as(p, op)};
    step.in = plan_operands(p, op, step.half, 0);
    bool rounds = om_dtype_of(op) == OM_F16 && !om_has_flag(op, OM_MOVES | OM_SELECTS | OM_UPDATES);
    step.out = rounds ? add_temporary(p, op, OM_F32) : define(p, op, kernel_dtype(op, step.half));
    add_step(p, step);
    if (rounds)
        plan_copy(p, op, step.out, define(p, op, result_dtype(p, op)));
}

/* Groups. */

static om_value last_of(const om_group *group)
{
    return group->ops[group->n_ops - 1];
}

static void plan_dense(planner *p, om_planned_step *step)
{
    const om_group *group = step->group;
    om_value op = group->ops[0];
    int *in = plan_operands(p, op, OM_F32, group->n_in);
    for (int i = 0; in && i < group->n_in; i++)
        in[op->n_in + i] = operand(p, group->in[i].value, OM_F32);
    step->in = in;
    step->n_in += op->n_in;
    step->input_step = op->in[1]->kind == OM_DEQUANTIZE ? om_quantisation_step(p->g, op->in[0]) : 0;
    step->out = define(p, step->op, OM_F32);
}

static void plan_attention(planner *p, om_planned_step *step)
{
    int *in = new_operands(p, step->n_in);
    for (int i = 0; in && i < step->n_in; i++)
        in[i] = operand(p, step->group->in[i].value, OM_F32);
    step->in = in;
    step->out = define(p, step->op, OM_F32);
}

static void plan_top(planner *p, om_planned_step *step)
{
    step->n_in = 1;
    step->in = plan_operands(p, step->group->ops[0], OM_F32, 0);
    step->out = define(p, step->op, OM_I32);
}

/* Whether `value` is a view of its operand that is not stored, and reads well a block at a time. */
static bool can_read_through(const planner *p, om_value value)
{
    bool blown_up = value->kind == OM_TILE && value->known && !om_is_leaf(value);
    if (!blown_up && !is_deferred_view(p, value))
        return false;
    om_view view;
    om_view_of(&view, value->kind, value->attr, &value->in[0]->type, &value->type);
    return value->kind != OM_TRANSPOSE || view.walk.depth == 0 || view.walk.loop[view.walk.depth - 1].from == 1;
}

static void plan_chain(planner *p, om_planned_step *step)
{
    int *in = new_operands(p, step->n_in);
    for (int i = 0; in && i < step->n_in; i++) {
        om_use use = step->group->in[i];
        bool through = !use.reader && om_same_count(use.value, step->op) && can_read_through(p, use.value);
        om_value source = through ? use.value->in[0] : use.value;
        step->read_through |= (unsigned)through << i;
        in[i] = operand(p, source, dtype_at_hand(p, source));
    }
    step->in = in;
    step->out = define(p, step->op, result_dtype(p, step->op));
}

static void plan_group(planner *p, const om_group *group)
{
    static void (*const planners[])(planner *, om_planned_step *) = {[OM_GROUP_CHAIN] = plan_chain,
                                                                     [OM_GROUP_DENSE] = plan_dense,
                                                                     [OM_GROUP_ATTENTION] = plan_attention,
                                                                     [OM_GROUP_TOP] = plan_top};
    om_planned_step step = {group, last_of(group), .n_in = group->n_in};
    planners[group->form](p, &step);
    add_step(p, step);
}

/* The whole graph. */

static void plan_op(planner *p, om_value op)
{
    const om_op_def *def = &om_op_defs[op->kind];
    if (op->n_in && !def->kernel) {
        om_fail(p->g, OM_INTERNAL, "%s is only for writing, and cannot be run; please report this", def->name);
        return;
    }
    const om_group *group = p->fusion->usage[op->id].group;
    if (op->known || om_is_empty(op) || om_base_of(p->fusion, op) != op || (group && last_of(group) != op))
        return;
    if (op->kind == OM_INPUT) {
        home_of(p, op)->buffer[0] = add_port(p, OM_PLACE_INPUT, op->attr->index, op);
    } else if (group) {
        plan_group(p, group);
    } else if (!is_view(op) || home_of(p, op)->output) {
        plan_kernel(p, op);
    } else {
        /* The view waits. Its operand does not, which bounds the recursion between `operand` and `plan_kernel`. */
        om_value source = om_base_of(p->fusion, op->in[0]);
        if (is_deferred_view(p, source))
            plan_kernel(p, source);
    }
}

/* An output is in place already, unless it is an input, a constant or another output. */
static void plan_output(planner *p, om_value value, int number)
{
    int in = operand(p, value, om_dtype_of(value));
    if (in != 0 && (p->plan->buffers.at[in].place != OM_PLACE_OUTPUT || p->plan->buffers.at[in].port != number))
        plan_copy(p, value, in, add_port(p, OM_PLACE_OUTPUT, number, value));
}

/* The new contents of a state. Those that are the old contents of another are set aside, before that one changes. */
static int stage_state(planner *p, const om_port *output)
{
    om_value contents = output->value, base = om_base_of(p->fusion, contents);
    int buffer = operand(p, contents, om_dtype_of(contents));
    if (base->kind != OM_INPUT || base == om_state_input(p->g, output)->value)
        return buffer;
    int aside = add_temporary(p, contents, om_dtype_of(contents));
    plan_copy(p, contents, buffer, aside);
    return aside;
}

/* A state that cannot be updated in place is replaced last, when nothing reads it any more. */
static void plan_states(planner *p, int count)
{
    int first = p->g->outputs.count - count, *staged = new_operands(p, count);
    const om_port *outputs = p->g->outputs.at + first;
    for (int i = 0; staged && i < count; i++)
        staged[i] = stage_state(p, &outputs[i]);
    for (int i = 0; staged && i < count && !om_failed(p->g); i++)
        if (!om_exec_update_in_place(p->plan, staged, i))
            plan_copy(p, outputs[i].value, staged[i], add_port(p, OM_PLACE_OUTPUT, first + i, outputs[i].value));
}

static void plan_graph(planner *p, const om_schedule *schedule)
{
    const om_port *outputs = p->g->outputs.at;
    int n_states = om_count_states(p->g), n_outputs = p->g->outputs.count - n_states;
    add_constant(p, NULL, OM_NO_DTYPE);
    for (int i = 0; i < n_outputs; i++)
        home_of(p, outputs[i].value)->output = i + 1;
    for (int i = 0; i < schedule->count && !om_failed(p->g); i++)
        plan_op(p, schedule->at[i]);
    for (int i = 0; i < n_outputs; i++)
        plan_output(p, outputs[i].value, i);
    if (n_states)
        plan_states(p, n_states);
}

void om_exec_plan_steps(om_exec_plan *plan)
{
    om_schedule schedule = om_schedule_create(plan->g);
    planner p = {plan, plan->g, &plan->fusion, &plan->fusion.arena};
    plan->fusion.checks_integers = plan->options.refuse_device_faults;
    if (!om_failed(p.g)) {
        p.homes = OM_NEW(p.arena, home, schedule.id_count);
        if (p.homes && om_fuse(&plan->fusion, p.g, &schedule))
            plan_graph(&p, &schedule);
        else
            om_out_of_memory(p.g);
    }
    om_schedule_free(&schedule);
}
