/* The rules for a function with states. They concern several ops at once, and their order. */
#include "coreml/program/rules.h"

enum { WIDTH_MULTIPLE = 32, MOST_SLICED_STATES = 2, LONGEST_UPDATE = 127 };

typedef struct {
    om_checker *checker;
    const om_mil_function *function;
    const om_interface *interface;
    int *last_use; /* by var id: the position of the last op of the body that takes it */
} subject;

static bool same_contents(const om_mil_type *a, const om_mil_type *b)
{
    bool same = a->dtype == b->dtype && a->rank == b->rank;
    for (int i = 0; same && i < a->rank; i++)
        same = a->dim[i] == b->dim[i];
    return same;
}

/* `contents` is what it reads or writes. Gives whether the op is sound enough to check further. */
static bool check_operands(const subject *s, const om_mil_op *op, const om_mil_var *contents, int n_outputs)
{
    const om_mil_var *state = om_mil_operand(op, "input");
    bool sound = state && contents && state->type.kind == OM_MIL_STATE && op->n_outputs == n_outputs &&
                 same_contents(&state->type, &contents->type);
    om_look_at(s->checker, op->type, op->name, "state-operands", OM_RULE_DEVICE);
    if (!sound)
        om_violate(s->checker, "it needs a state, and %s of exactly that type", n_outputs ? "a result" : "data");
    return sound;
}

static void check_update_size(const subject *s, const om_mil_op *op)
{
    const om_mil_var *update = om_mil_operand(op, "update");
    const om_mil_type *whole = &op->outputs[0]->type;
    om_look_at(s->checker, op->type, op->name, "state-update-size", OM_RULE_CAUTION);
    for (int axis = -2; update && axis < 0; axis++) {
        int64_t size = om_mil_dim(&update->type, axis);
        if (size > LONGEST_UPDATE && size < om_mil_dim(whole, axis))
            om_violate(s->checker, "it writes %lld slots of a state at once, which has failed on the Neural Engine",
                       (long long)size);
    }
}

static void check_write(const subject *s, const om_mil_op *op, int position)
{
    const om_mil_var *data = om_mil_operand(op, "data");
    if (!check_operands(s, op, data, 0))
        return;
    om_look_at(s->checker, op->type, op->name, "written-constant", OM_RULE_DEVICE);
    if (om_mil_is_fixed(data))
        om_violate(s->checker, "it writes a constant, which has crashed Core ML at loading");
    const om_mil_var *wide = om_mil_is(data->producer, "cast") ? om_mil_operand(data->producer, "x") : NULL;
    om_look_at(s->checker, op->type, op->name, "written-output", OM_RULE_HOUSE);
    if (om_mil_returns(s->function, data) || om_mil_returns(s->function, wide))
        om_violate(s->checker, "it writes an output, which has crashed Core ML or come back as zeros");
    om_look_at(s->checker, op->type, op->name, "read-again", OM_RULE_HOUSE);
    if (s->last_use[data->id] > position)
        om_violate(s->checker, "a later op takes the value that it wrote, which the Neural Engine has refused");
    if (om_mil_is(data->producer, "slice_update"))
        check_update_size(s, data->producer);
}

/* Core ML may update a state in place, so what was read from it is of no use after the next write. */
static void check_read(const subject *s, const om_mil_op *op, int position)
{
    if (!check_operands(s, op, op->n_outputs ? op->outputs[0] : NULL, 1) || !s->checker->ours)
        return;
    om_mil_op *const *ops = s->function->body.ops.at;
    om_look_at(s->checker, op->type, op->name, "reads-before-writes", OM_RULE_HOUSE);
    for (int i = position; i < s->last_use[op->outputs[0]->id]; i++)
        if (om_mil_is(ops[i], "write_state") && om_mil_operand(ops[i], "input") == om_mil_operand(op, "input"))
            om_violate(s->checker, "its result is used after the state has been written");
}

static bool has_small_palette(const om_mil_op *op)
{
    const om_mil_var *indices = om_mil_is(op, "constexpr_lut_to_dense") ? om_mil_operand(op, "indices") : NULL;
    return indices && indices->type.dtype->bits == 4;
}

static void check_whole(const subject *s)
{
    const om_mil_block *body = &s->function->body;
    bool slices = false, palettes = false, ranged = false, fixed = false;
    for (int i = 0; i < body->ops.count; i++) {
        slices |= om_mil_is(body->ops.at[i], "slice_update");
        palettes |= has_small_palette(body->ops.at[i]);
    }
    for (const om_feature *f = s->interface->inputs; f < s->interface->inputs + s->interface->n_inputs; f++) {
        ranged |= f->lower.count > 0;
        fixed |= !f->flexible;
    }
    om_look_at(s->checker, "function", s->function->name, "state-count", OM_RULE_CAUTION);
    if (slices && s->interface->n_states > MOST_SLICED_STATES)
        om_violate(s->checker, "it updates slices of %d states, and more than %d have failed or gone wrong",
                   s->interface->n_states, MOST_SLICED_STATES);
    om_look_at(s->checker, "function", s->function->name, "state-ranges", OM_RULE_CAUTION);
    if (ranged && fixed)
        om_violate(s->checker, "it has a state, a fixed input and one with a range, which has made Core ML abort");
    om_look_at(s->checker, "function", s->function->name, "state-palettes", OM_RULE_CAUTION);
    if (palettes)
        om_violate(s->checker, "a state beside 4-bit palettes has crashed Core ML after some hundred calls; "
                               "use other weights, such as int4");
}

static void check_width(const subject *s, const om_feature *state)
{
    int64_t width = state->type.dim[OM_MAX(state->type.rank, 1) - 1];
    om_look_at(s->checker, "state", state->name, "state-width", OM_RULE_CAUTION);
    if (width > WIDTH_MULTIPLE && width % WIDTH_MULTIPLE != 0)
        om_violate(s->checker,
                   "its last axis is %lld, and one that is no multiple of %d has failed on the Neural Engine",
                   (long long)width, WIDTH_MULTIPLE);
}

static void note_uses(const subject *s, const om_mil_op *op, int position)
{
    for (int a = 0; a < op->n_args; a++)
        for (int k = 0; k < op->args[a].count; k++)
            s->last_use[op->args[a].at[k]->id] = position;
}

void om_check_states(om_checker *checker, om_arena *arena, const om_mil_function *function,
                     const om_interface *interface)
{
    const om_mil_block *body = &function->body;
    subject s = {checker, function, interface, OM_NEW(arena, int, function->vars.count)};
    checker->out_of_memory |= !s.last_use;
    for (int i = 0; s.last_use && i < body->ops.count; i++)
        note_uses(&s, body->ops.at[i], i);
    for (int i = 0; s.last_use && i < body->ops.count; i++) {
        if (om_mil_is(body->ops.at[i], "write_state"))
            check_write(&s, body->ops.at[i], i);
        else if (om_mil_is(body->ops.at[i], "read_state"))
            check_read(&s, body->ops.at[i], i);
    }
    for (int i = 0; i < interface->n_states; i++)
        check_width(&s, &interface->states[i]);
    if (interface->n_states)
        check_whole(&s);
}
