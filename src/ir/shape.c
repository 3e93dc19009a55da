/* The sizes of ops, ports and attributes. */
#include "ir/internal.h"

#include <stdio.h>

static om_sizes join(const int64_t *hints, int count, const om_expr *const *expressions)
{
    om_sizes sizes = {OM_MIN(count, OM_MAX_INTS)};
    for (int i = 0; i < sizes.count; i++)
        sizes.at[i] = (om_size){hints[i], expressions ? expressions[i] : NULL};
    return sizes;
}

om_sizes om_sizes_of(om_value x)
{
    return join(x->type.dim, x->type.rank, x->expressions);
}

om_size om_total(om_value x)
{
    return x->expressions ? om_sizes_product(om_sizes_of(x)) : om_fixed(om_type_count(&x->type));
}

om_sizes om_port_sizes(const om_port *port)
{
    return join(port->type.dim, port->type.rank, port->expressions);
}

bool om_is_empty(om_value x)
{
    for (int i = 0; i < om_rank(x); i++)
        if (om_same(om_size_of(x, i), 0))
            return true;
    return false;
}

bool om_same_sizes(om_value a, om_value b)
{
    bool same = om_rank(a) == om_rank(b);
    for (int i = 0; same && i < om_rank(a); i++)
        same = om_same(om_size_of(a, i), om_size_of(b, i));
    return same;
}

om_spelling om_value_spell(om_value x)
{
    om_spelling out;
    (void)snprintf(out.text, sizeof out.text, "%.8s%.340s", om_dtype_name(om_dtype_of(x)),
                   om_sizes_spell(om_sizes_of(x)).text);
    return out;
}

static int slot_of(size_t offset)
{
    return offset == offsetof(om_attrs, shape) ? 0 : offset == offsetof(om_attrs, size) ? 1 : 2;
}

om_sizes om_attr_sizes(const om_attrs *attrs, size_t offset)
{
    const om_ints *list = (const om_ints *)((const char *)attrs + offset);
    return join(list->at, list->count, attrs->expressions[slot_of(offset)]);
}

om_attrs om_attrs_at(om_point point, const om_attrs *attrs)
{
    static const size_t lists[] = {offsetof(om_attrs, shape), offsetof(om_attrs, size), offsetof(om_attrs, pad)};
    om_attrs numbers = *attrs;
    for (int i = 0; i < OM_COUNT(lists); i++) {
        if (attrs->expressions[slot_of(lists[i])])
            *(om_ints *)((char *)&numbers + lists[i]) = om_sizes_at(point, om_attr_sizes(attrs, lists[i]));
        numbers.expressions[slot_of(lists[i])] = NULL;
    }
    return numbers;
}

const om_expr *const *om_keep_expressions(om_graph *g, const om_sizes *sizes)
{
    const om_expr **kept = om_varying(*sizes) ? OM_GRAPH_NEW(g, const om_expr *, sizes->count) : NULL;
    for (int i = 0; kept && i < sizes->count; i++)
        kept[i] = sizes->at[i].expr;
    return kept;
}

void om_set_sizes(om_graph *g, om_attrs *attrs, size_t offset, om_sizes sizes)
{
    *(om_ints *)((char *)attrs + offset) = om_hints(sizes);
    attrs->expressions[slot_of(offset)] = om_keep_expressions(g, &sizes);
}

const char *const *om_spell_each(om_graph *g, om_sizes shape)
{
    const char **texts = OM_GRAPH_NEW(g, const char *, shape.count);
    for (int i = 0; texts && i < shape.count; i++) {
        texts[i] = om_arena_printf(&g->arena, "%s", om_size_spell(shape.at[i]).text);
        if (!texts[i])
            om_out_of_memory(g);
    }
    return texts;
}
