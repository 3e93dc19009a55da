#include "passes/padding/layout.h"

static om_value value_of_atom(om_padder *p, const om_atom *atom)
{
    if (atom->kind == OM_ATOM_SYMBOL)
        return p->symbols[atom->id];
    if (atom->kind == OM_ATOM_COUNT)
        return om_clip(p->g, p->witnesses[om_pin(atom->a)], atom->bounds.low, atom->bounds.high);
    om_value a = om_run_time_size(p, atom->a);
    if (atom->kind == OM_ATOM_DIV) {
        om_value quotient = om_binary(p->g, OM_FLOOR_DIV, a, om_run_time_size(p, om_size_max(atom->b, 1)));
        return om_mul(p->g, quotient, om_run_time_size(p, om_size_at_most(1, atom->b)));
    }
    return om_binary(p->g, atom->kind == OM_ATOM_MIN ? OM_MINIMUM : OM_MAXIMUM, a, om_run_time_size(p, atom->b));
}

om_value om_run_time_size(om_padder *p, om_size size)
{
    om_graph *g = p->g;
    if (om_size_low(size) == om_size_high(size))
        return om_scalar(g, OM_I32, (double)om_size_low(size));
    if (om_size_low(size) < INT32_MIN || om_size_high(size) > INT32_MAX)
        return om_fail(g, OM_UNSUPPORTED, "it computes %s, which may not fit in 32 bits", om_size_spell(size).text);
    const om_expr *expr = size.expr;
    int known = om_map_get(&p->sizes, &expr->digest, sizeof expr->digest);
    if (known >= 0)
        return p->values.at[known];
    om_value sum = om_scalar(g, OM_I32, 0);
    for (const om_term *term = expr->terms; term < expr->terms + expr->count; term++) {
        om_value product = om_scalar(g, OM_I32, (double)term->coefficient);
        for (int i = 0; i < term->degree; i++)
            product = om_mul(g, value_of_atom(p, term->atoms[i]), product);
        sum = om_add(g, product, sum);
    }
    if (!OM_APPEND(&g->arena, &p->values, sum) ||
        !om_map_put(&g->arena, &p->sizes, &expr->digest, sizeof expr->digest, p->values.count - 1))
        return om_out_of_memory(g);
    return sum;
}

om_layout om_dense(om_size size, int64_t capacity)
{
    return (om_layout){OM_DENSE, size, capacity};
}

om_layout om_dense_for(om_size size)
{
    return om_dense(size, OM_MAX(om_size_high(size), 0));
}

om_layout om_masked(om_size size, om_value mask)
{
    return (om_layout){OM_MASKED, size, om_count(mask), .mask = mask};
}

static om_layout pair(om_graph *g, om_layout whole, om_layout first, om_layout second)
{
    om_layout *parts = OM_GRAPH_NEW(g, om_layout, 2);
    if (!parts)
        return om_dense(whole.size, whole.capacity);
    parts[0] = first;
    parts[1] = second;
    return (om_layout){whole.kind, whole.size, whole.capacity, parts, parts + 1, 1 + OM_MAX(first.depth, second.depth)};
}

static bool is_unit(const om_layout *layout)
{
    return layout->capacity == 1 && !om_has_padding(layout);
}

om_layout om_merged(om_graph *g, om_layout outer, om_layout inner)
{
    om_layout whole = {OM_MERGED, om_size_mul(outer.size, inner.size),
                       om_ints_product(OM_INTS(outer.capacity, inner.capacity))};
    if (is_unit(&outer) || is_unit(&inner))
        return is_unit(&outer) ? inner : outer;
    if ((outer.kind == OM_DENSE && !om_has_padding(&inner)) || !whole.capacity)
        return om_dense(whole.size, whole.capacity);
    /* One form for each arrangement: the nesting is to the right. */
    if (outer.kind == OM_MERGED)
        return om_merged(g, *outer.first, om_merged(g, *outer.second, inner));
    if (inner.kind == OM_MERGED && outer.kind == OM_DENSE && !om_has_padding(inner.first))
        return om_merged(g, om_merged(g, outer, *inner.first), *inner.second);
    return pair(g, whole, outer, inner);
}

om_layout om_joined(om_graph *g, om_layout first, om_layout second)
{
    om_layout whole = {OM_JOINED, om_size_add(first.size, second.size), first.capacity + second.capacity};
    if (!first.capacity || !second.capacity)
        return first.capacity ? first : second;
    if (!om_has_padding(&first) && second.kind == OM_DENSE)
        return om_dense(whole.size, whole.capacity);
    return pair(g, whole, first, second);
}

static bool same_part(const om_layout *a, const om_layout *b)
{
    return om_same(a->size, b->size) && om_same_slots(a, b);
}

bool om_same_slots(const om_layout *a, const om_layout *b)
{
    return a->kind == b->kind && a->capacity == b->capacity && a->mask == b->mask &&
           (!a->first || (same_part(a->first, b->first) && same_part(a->second, b->second)));
}

static om_value flat(om_graph *g, om_kind kind, om_value outer, om_value inner)
{
    return om_reshape(g, om_binary(g, kind, om_unsqueeze(g, outer, 1), inner),
                      OM_INTS(om_count(outer) * om_count(inner)));
}

om_value om_occupied_slots(om_padder *p, const om_layout *layout)
{
    om_graph *g = p->g;
    if (!om_has_padding(layout))
        return om_fill(g, OM_BOOL, OM_INTS(layout->capacity), 1);
    if (layout->kind == OM_DENSE)
        return om_binary(g, OM_LESS, om_iota(g, OM_I32, layout->capacity), om_run_time_size(p, layout->size));
    if (layout->kind == OM_MASKED)
        return layout->mask;
    om_value first = om_occupied_slots(p, layout->first), second = om_occupied_slots(p, layout->second);
    return layout->kind == OM_MERGED ? flat(g, OM_LOGICAL_AND, first, second) : om_concat2(g, first, second, 0);
}

om_value om_slot_positions(om_padder *p, const om_layout *layout)
{
    om_graph *g = p->g;
    if (layout->kind == OM_DENSE)
        return om_iota(g, OM_I32, layout->capacity);
    if (layout->kind == OM_MASKED)
        return om_cumsum(g, om_cast(g, layout->mask, OM_I32), 0, true, false);
    om_value first = om_slot_positions(p, layout->first), second = om_slot_positions(p, layout->second);
    if (layout->kind == OM_MERGED)
        return flat(g, OM_ADD, om_mul(g, first, om_run_time_size(p, layout->second->size)), second);
    return om_concat2(g, first, om_add(g, second, om_run_time_size(p, layout->first->size)), 0);
}

/* The slot of each position. The padding goes to one more entry. */
static om_value slot_table(om_padder *p, const om_layout *masked)
{
    om_graph *g = p->g;
    om_value entries =
        om_select(g, masked->mask, om_slot_positions(p, masked), om_scalar(g, OM_I32, (double)masked->capacity));
    om_value zeros = om_fill(g, OM_I32, OM_INTS(masked->capacity + 1), 0);
    return om_scatter(g, zeros, entries, om_iota(g, OM_I32, masked->capacity), 0, OM_SCATTER_UPDATE);
}

om_value om_slots_of(om_padder *p, const om_layout *layout, om_value positions)
{
    om_graph *g = p->g;
    if (layout->kind == OM_DENSE)
        return om_clip(g, positions, 0, (double)OM_MAX(layout->capacity - 1, 0));
    if (layout->kind == OM_MASKED)
        return om_gather(g, slot_table(p, layout), om_clip(g, positions, 0, (double)layout->capacity - 1), 0);
    if (layout->kind == OM_MERGED) {
        om_value inner = om_run_time_size(p, om_size_max(layout->second->size, 1));
        om_value quotient = om_binary(g, OM_FLOOR_DIV, positions, inner);
        om_value start =
            om_binary_scalar(g, OM_MUL, om_slots_of(p, layout->first, quotient), (double)layout->second->capacity);
        return om_add(g, start, om_slots_of(p, layout->second, om_sub(g, positions, om_mul(g, quotient, inner))));
    }
    om_value later = om_sub(g, positions, om_run_time_size(p, layout->first->size));
    om_value second =
        om_binary_scalar(g, OM_ADD, om_slots_of(p, layout->second, later), (double)layout->first->capacity);
    return om_select(g, om_binary_scalar(g, OM_LESS, later, 0), om_slots_of(p, layout->first, positions), second);
}
