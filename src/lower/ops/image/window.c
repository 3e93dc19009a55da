/* Reads and checks the attributes with which convolutions and pools step over an image. */
#include "lower/ops/image/window.h"

#include <inttypes.h>

#include "ir/window.h"

static om_ints checked_sizes(om_graph *g, const char *name, om_ints sizes, int count, int64_t lowest)
{
    bool valid = sizes.count == count;
    for (int i = 0; i < sizes.count; i++)
        valid = valid && sizes.at[i] >= lowest && sizes.at[i] <= OM_MAX_ELEMENTS;
    if (valid)
        return sizes;
    om_fail(g, OM_INVALID, "'%s' is %s, but must hold %d sizes from %" PRId64 " to %" PRId64, name,
            om_ints_spell(sizes).text, count, lowest, OM_MAX_ELEMENTS);
    return om_ints_fill(count, lowest);
}

om_ints om_attr_counts(om_graph *g, const om_node *n, const char *name, int count, int64_t lowest)
{
    om_ints sizes = om_attr_ints(g, n, name, (om_ints){0});
    return sizes.count ? checked_sizes(g, name, sizes, count, lowest) : om_ints_fill(count, lowest);
}

void om_set_pads(om_sliding *s, int axis, om_size before, om_size after)
{
    s->window.pad.at[2 * (size_t)axis] = before;
    s->window.pad.at[2 * (size_t)axis + 1] = after;
}

void om_share_pads(om_sliding *s, int axis, om_size total)
{
    om_size before = s->auto_pad == OM_SAME_UPPER ? om_size_div(total, 2) : om_size_ceil_div(total, 2);
    om_set_pads(s, axis, before, om_size_sub(total, before));
}

om_sliding om_read_sliding(om_graph *g, const om_node *n, om_ints kernel, int rank)
{
    static const char *const auto_pads[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", NULL};
    om_sliding s = {.kernel = checked_sizes(g, "kernel_shape", kernel, rank, 1)};
    s.window.strides = om_attr_counts(g, n, "strides", rank, 1);
    s.window.dilations = om_attr_counts(g, n, "dilations", rank, 1);
    s.window.pad = om_sizes_fill(2 * rank, 0);
    if (*om_attr_string(g, n, "auto_pad", ""))
        s.auto_pad = (om_auto_pad)om_attr_choice(g, n, "auto_pad", auto_pads);
    om_ints pads = om_attr_counts(g, n, "pads", 2 * rank, 0);
    for (int i = 0; i < rank; i++) {
        if (s.auto_pad == OM_PADS_GIVEN)
            om_set_pads(&s, i, om_fixed(pads.at[i]), om_fixed(pads.at[rank + i]));
        if (!OM_REQUIRE(g, om_dilated(&s, i) <= OM_MAX_ELEMENTS, "the dilated kernel is larger than any tensor"))
            s.window.dilations.at[i] = 1;
    }
    return s;
}

om_sliding om_slide_over(om_graph *g, const om_node *n, om_ints kernel, om_sizes image)
{
    om_sliding s = om_read_sliding(g, n, kernel, image.count);
    if (s.auto_pad != OM_SAME_UPPER && s.auto_pad != OM_SAME_LOWER)
        return s;
    for (int i = 0; i < image.count; i++)
        om_share_pads(&s, i, om_same_padding(image.at[i], om_dilated(&s, i), s.window.strides.at[i]));
    return s;
}

om_size om_window_count(const om_sliding *s, int axis, om_size size)
{
    om_size room = om_size_sub(om_padded_size(s, axis, size), om_dilated(s, axis));
    return om_size_max(om_size_add(om_size_div(room, s->window.strides.at[axis]), 1), 0);
}

om_size om_window_cover(const om_sliding *s, int axis, om_size count)
{
    return om_size_add(om_size_mul(om_size_sub(count, 1), s->window.strides.at[axis]), om_dilated(s, axis));
}
