#include "ir/print.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ir/constant.h"
#include "ir/guard.h"
#include "ir/table.h"

enum { LONGEST_LITERAL = 8 };

static void print_constant(om_graph *g, om_value value, om_text *out)
{
    const void *data = om_count(value) <= LONGEST_LITERAL ? om_force(g, value) : NULL;
    if (!data || om_rank(value) > 1)
        om_text_puts(out, om_type_spell(&value->type).text);
    if (!data)
        return;
    om_tensor tensor = {value->type, (void *)data};
    om_text_puts(out, om_rank(value) ? "{" : "");
    for (int64_t i = 0; i < om_count(value); i++) {
        om_text_puts(out, i ? "," : "");
        if (om_is_float(om_dtype_of(value)))
            om_text_printf(out, "%g", om_element_double(&tensor, i));
        else
            om_text_printf(out, "%" PRId64, om_element_int(&tensor, i));
    }
    om_text_puts(out, om_rank(value) ? "}" : "");
}

static void print_operand(om_graph *g, om_value value, const int *numbers, om_text *out)
{
    if (om_is_leaf(value))
        print_constant(g, value, out);
    else
        om_text_printf(out, "%%%d", numbers[value->id]);
}

static void print_attr(const om_attr_def *def, const om_attrs *attrs, om_text *out)
{
    const void *field = (const char *)attrs + def->offset;
    om_text_printf(out, "%s=", def->name);
    switch (def->type) {
    case OM_ATTR_INT:
        om_text_printf(out, "%d", *(const int *)field);
        break;
    case OM_ATTR_BOOL:
        om_text_puts(out, *(const bool *)field ? "true" : "false");
        break;
    case OM_ATTR_REAL:
        om_text_printf(out, "%g", *(const double *)field);
        break;
    case OM_ATTR_INTS:
        om_text_puts(out, om_ints_spell(*(const om_ints *)field).text);
        break;
    case OM_ATTR_SIZE_LIST:
        om_text_puts(out, om_sizes_spell(om_attr_sizes(attrs, def->offset)).text);
        break;
    case OM_ATTR_DTYPE:
        om_text_puts(out, om_dtype_name(*(const om_dtype *)field));
        break;
    }
}

static void print_op(om_graph *g, om_value op, const int *numbers, om_text *out)
{
    const om_op_def *def = &om_op_defs[op->kind];
    om_text_printf(out, "%%%d: %s = %s", numbers[op->id], om_value_spell(op).text, def->name);
    if (op->kind == OM_INPUT) {
        om_text_puts(out, " ");
        om_text_json(out, g->inputs.at[op->attr->index].name);
        om_text_puts(out, "\n");
        return;
    }
    om_text_puts(out, "(");
    for (int i = 0; i < op->n_in; i++) {
        om_text_puts(out, i ? ", " : "");
        print_operand(g, op->in[i], numbers, out);
    }
    for (int i = 0; i < OM_MAX_ATTRS && def->attrs[i].name; i++) {
        om_text_puts(out, i || op->n_in ? ", " : "");
        print_attr(&def->attrs[i], op->attr, out);
    }
    om_text_puts(out, ")\n");
}

static void print_output(om_graph *g, const om_port *port, const int *numbers, om_text *out)
{
    om_text_puts(out, "output ");
    om_text_json(out, port->name);
    om_text_puts(out, " = ");
    if (port->route == OM_ROUTE_PROGRAM)
        print_operand(g, port->value, numbers, out);
    else if (port->route == OM_ROUTE_CONSTANT)
        print_constant(g, port->value, out);
    else if (port->route == OM_ROUTE_NONE)
        om_text_puts(out, "nothing");
    else
        om_text_printf(out, "%s %d", port->route == OM_ROUTE_INPUT ? "input" : "output", port->source);
    om_text_puts(out, "\n");
}

static void print_guard(const om_guard *guard, om_text *out)
{
    om_text_printf(out, "%s %s", guard->kind == OM_ASSUMED ? "assume" : "require",
                   om_condition_spell(&guard->condition).text);
    if (guard->origin)
        om_text_printf(out, " for %s '%s'", guard->origin->op_type, guard->origin->name);
    om_text_puts(out, "\n");
}

void om_graph_print(om_graph *g, om_text *out)
{
    om_schedule schedule = om_schedule_create(g);
    int *numbers = calloc((size_t)schedule.id_count, sizeof *numbers);
    out->failed |= !numbers;
    for (int i = 0, next = 0; numbers && i < schedule.count; i++) {
        if (om_is_leaf(schedule.at[i]))
            continue;
        numbers[schedule.at[i]->id] = next++;
        print_op(g, schedule.at[i], numbers, out);
    }
    for (int i = 0; numbers && i < g->outputs.count && !om_failed(g); i++)
        print_output(g, &g->outputs.at[i], numbers, out);
    for (int i = 0; i < om_guards_of(g).count; i++)
        print_guard(&om_guards_of(g).at[i], out);
    if (om_failed(g))
        om_text_printf(out, "error: %s\n", g->error.message);
    free(numbers);
    om_schedule_free(&schedule);
}

static bool is_listed(const char *list, const char *name)
{
    for (size_t length; list && *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(name) && memcmp(list, name, length) == 0)
            return true;
    }
    return false;
}

void om_graph_dump(om_graph *g, const char *pass)
{
    const char *wanted = getenv("ONEMIL_DUMP");
    if (!is_listed(wanted, pass) && !is_listed(wanted, "all"))
        return;
    om_text text = {0};
    om_text_printf(&text, "# after %s\n", pass);
    om_graph_print(g, &text);
    (void)fputs(om_text_string(&text), stderr);
    om_text_free(&text);
}
