/* A state is large and a call changes little of it, so its updates work in the caller's buffer where they can. */
#include "exec/plan.h"
#include "ir/table.h"

static bool lists(const int *buffers, int count, int buffer)
{
    for (int i = 0; i < count; i++)
        if (buffers[i] == buffer)
            return true;
    return false;
}

/* The buffer of which `contents` is an update, if that update is the last to need it. Else 0. */
static int replaced_buffer(const om_exec_plan *plan, const int *staged, int contents)
{
    const om_planned_step *maker = plan->steps.at, *end = maker + plan->steps.count;
    while (maker < end && maker->out != contents)
        maker++;
    if (maker == end || maker->copies || !om_has_flag(maker->op, OM_UPDATES) ||
        plan->buffers.at[contents].place != OM_PLACE_WORKSPACE)
        return 0;
    int replaced = maker->in[0];
    bool needed = lists(maker->in + 1, maker->n_in - 1, replaced) || lists(staged, om_count_states(plan->g), replaced);
    for (const om_planned_step *later = maker + 1; later < end && !needed; later++)
        needed = lists(later->in, later->n_in, replaced);
    return needed ? 0 : replaced;
}

bool om_exec_update_in_place(om_exec_plan *plan, const int *staged, int index)
{
    int origin = staged[index];
    for (int earlier; (earlier = replaced_buffer(plan, staged, origin)) != 0;)
        origin = earlier;
    om_planned_buffer own = plan->buffers.at[origin];
    if (own.place != OM_PLACE_INPUT || own.port != plan->g->inputs.count - om_count_states(plan->g) + index)
        return false;
    for (int contents = staged[index], earlier; contents != origin; contents = earlier) {
        earlier = replaced_buffer(plan, staged, contents);
        plan->buffers.at[contents] = own;
    }
    return true;
}
