/* The outputs by which a program tells its caller what the data have decided. */
#include "ir/count.h"
#include "passes/padding/padded.h"

/* Its position. Equal sizes share an output. */
static int add_scalar_output(om_graph *g, const char *stem, om_port_role role, om_value scalar)
{
    om_value value = om_reshape(g, scalar, OM_INTS(1));
    for (int i = 0; i < g->outputs.count; i++)
        if (g->outputs.at[i].role == role && g->outputs.at[i].value == value)
            return i;
    om_add_output(g, om_unused_port_name(g, stem), value);
    if (om_failed(g))
        return 0;
    g->outputs.at[g->outputs.count - 1].role = role;
    return g->outputs.count - 1;
}

om_padded om_count_output_axis(om_padder *p, int output, om_padded x, int axis)
{
    om_graph *g = p->g;
    int count = add_scalar_output(g, "count", OM_HOLDS_COUNT, om_run_time_size(p, x.axes[axis].size));
    om_port *port = &g->outputs.at[output];
    const char **sizes =
        om_failed(g) ? NULL : om_arena_copy(&g->arena, port->true_sizes, (size_t)port->type.rank * sizeof *sizes);
    if (!sizes) {
        om_out_of_memory(g);
        return x;
    }
    sizes[axis] = g->outputs.at[count].name;
    port->true_sizes = sizes;
    port->counted_by[axis] = count;
    return om_fill_padding(p, x, 1U << axis, 0);
}

static om_value is_broken(om_padder *p, om_run_time_check check)
{
    static const om_kind opposites[] = {
        [OM_IS_EQUAL] = OM_NOT_EQUAL, [OM_IS_UNEQUAL] = OM_EQUAL, [OM_IS_AT_MOST] = OM_LESS};
    om_value broken =
        om_binary_scalar(p->g, opposites[check.condition.relation], om_run_time_size(p, check.condition.slack), 0);
    return check.when < 0 ? broken : om_binary(p->g, OM_LOGICAL_AND, p->witnesses[check.when], broken);
}

/* The first that fails is the cause of any others. */
void om_add_fault_output(om_padder *p)
{
    om_graph *g = p->g;
    int count = om_failed(g) ? 0 : om_check_count(g);
    om_value fault = om_scalar(g, OM_I32, 0);
    for (int i = 0; i < count; i++)
        if (!OM_APPEND(&g->arena, &g->faults, om_check_at(g, i).message))
            om_out_of_memory(g);
    for (int i = count - 1; i >= 0; i--)
        fault = om_select(g, is_broken(p, om_check_at(g, i)), om_scalar(g, OM_I32, i + 1), fault);
    if (!om_is_all(g, fault, 0))
        add_scalar_output(g, "fault", OM_HOLDS_FAULT, fault);
}
