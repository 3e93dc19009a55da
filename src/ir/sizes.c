/* Lists of sizes. */
#include "ir/guard.h"

om_sizes om_fixed_sizes(om_ints list)
{
    om_sizes sizes = {list.count};
    for (int i = 0; i < list.count; i++)
        sizes.at[i].hint = list.at[i];
    return sizes;
}

void(om_sizes_push)(om_sizes *list, om_size size)
{
    if (list->count < OM_MAX_INTS)
        list->at[list->count++] = size;
}

om_sizes(om_sizes_fill)(int count, om_size size)
{
    om_sizes list = {0};
    for (int i = 0; i < OM_MIN(count, OM_MAX_INTS); i++)
        om_sizes_push(&list, size);
    return list;
}

om_sizes om_sizes_part(om_sizes list, int begin, int end)
{
    om_sizes part = {0};
    for (int i = OM_MAX(begin, 0); i < OM_MIN(end, list.count); i++)
        om_sizes_push(&part, list.at[i]);
    return part;
}

om_sizes(om_sizes_join)(om_sizes first, om_sizes second)
{
    for (int i = 0; i < second.count; i++)
        om_sizes_push(&first, second.at[i]);
    return first;
}

om_size om_sizes_product(om_sizes list)
{
    om_size product = om_fixed(1);
    for (int i = 0; i < list.count; i++)
        product = om_size_mul(product, list.at[i]);
    return product;
}

unsigned om_varying(om_sizes list)
{
    unsigned bits = 0;
    for (int i = 0; i < list.count; i++)
        bits |= (unsigned)om_varies(list.at[i]) << i;
    return bits;
}

bool(om_all_same)(om_sizes a, om_sizes b)
{
    bool same = a.count == b.count;
    for (int i = 0; same && i < a.count; i++)
        same = om_same(a.at[i], b.at[i]);
    return same;
}

bool(om_require_all_eq)(om_sizes a, om_sizes b)
{
    bool equal = a.count == b.count;
    for (int i = 0; equal && i < a.count; i++)
        equal = om_require_eq(a.at[i], b.at[i]);
    return equal;
}

om_ints om_pin_all(om_sizes list)
{
    om_ints values = {list.count};
    for (int i = 0; i < list.count; i++)
        values.at[i] = om_pin(list.at[i]);
    return values;
}

om_ints om_hints(om_sizes list)
{
    om_ints values = {list.count};
    for (int i = 0; i < list.count; i++)
        values.at[i] = list.at[i].hint;
    return values;
}

bool om_broadcast_sizes(om_sizes a, om_sizes b, om_sizes *out)
{
    om_sizes shorter = a.count < b.count ? a : b;
    *out = a.count < b.count ? b : a;
    for (int i = 0; i < shorter.count; i++) {
        om_size *size = &out->at[out->count - shorter.count + i];
        if (om_same(shorter.at[i], 1))
            continue;
        if (!om_same(*size, 1) && !om_require_broadcast(*size, shorter.at[i]))
            return false;
        *size = om_same(*size, 1) ? shorter.at[i] : om_simpler(*size, shorter.at[i]);
    }
    return true;
}

bool om_broadcasts_to(om_sizes from, om_sizes to)
{
    bool fits = from.count <= to.count;
    for (int i = 0; fits && i < from.count; i++) {
        om_size size = to.at[to.count - from.count + i];
        fits = om_same(from.at[i], 1) ||
               (om_same(size, 1) ? om_require_eq(from.at[i], 1) : om_require_broadcast(from.at[i], size));
    }
    return fits;
}
