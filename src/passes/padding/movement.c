/* The padding rules of ops that mix nothing: they only carry layouts along. */
#include "passes/padding/padded.h"

enum { DEEPEST_LAYOUT = 4, MOST_FACTORS = OM_MAX_RANK * (DEEPEST_LAYOUT + 2) };

/* Where one operand has padding and the others are single constants, the op does to the fill what it does to any
 * element. */
static void carry_fill(om_graph *g, om_value op, const om_padded *in, om_padded *out)
{
    om_value fills[OM_MAX_OPERANDS];
    const om_padded *source = NULL;
    for (int i = 0; i < op->n_in; i++) {
        double element = in[i].fill;
        bool is_source = in[i].filled && !source && om_same_sizes(op->in[i], op);
        if (!is_source && !om_is_splat(g, in[i].value, &element))
            return;
        source = is_source ? &in[i] : source;
        fills[i] = om_like(g, in[i].value, element);
    }
    if (source && om_is_splat(g, om_rebuild(g, op, fills), &out->fill))
        out->filled = source->filled;
}

/* Junk that becomes an integer could pass for an overflow. */
om_padded om_pad_elementwise(om_padder *p, om_value op, om_padded *in)
{
    om_padded out = {0};
    om_value values[OM_MAX_OPERANDS];
    if (op->kind == OM_CAST && om_is_integer(om_dtype_of(op)) && om_is_float(om_dtype_of(op->in[0])) &&
        !in->value->known)
        in[0] = om_fill_padding(p, in[0], OM_ALL_AXES, 0);
    om_align_leading(p, in, op->n_in, om_rank(op), 0, &out);
    for (int i = 0; i < op->n_in; i++)
        values[i] = in[i].value;
    out.value = om_rebuild(p->g, op, values);
    carry_fill(p->g, op, in, &out);
    return out;
}

/* The layouts that a reshape merges, the last at the top. */
typedef struct {
    int count;
    om_layout at[MOST_FACTORS];
} factors;

static void push_factors(factors *f, const om_layout *layout)
{
    if (layout->kind == OM_MERGED && f->count < MOST_FACTORS - OM_MAX_RANK) {
        push_factors(f, layout->first);
        push_factors(f, layout->second);
    } else if (f->count < MOST_FACTORS) {
        f->at[f->count++] = *layout;
    }
}

/* The fixed number that `part` is multiplied by to give `whole`, or 0. A model that splits an axis into blocks demands
 * that it divides, so `2 * (n / 2)` is taken for n. */
static int64_t times_in(om_size whole, om_size part)
{
    om_size quotient;
    if (om_divides(part, whole, &quotient))
        return om_varies(quotient) ? 0 : om_pin(quotient);
    bool related = !om_is_from_data(whole) && !om_is_from_data(part) && om_varies(whole) && om_varies(part) &&
                   whole.expr->symbols == part.expr->symbols && part.hint > 0;
    int64_t times = related && whole.hint % part.hint == 0 ? whole.hint / part.hint : 0;
    return times && om_assume_eq(whole, om_size_mul(part, times)) ? times : 0;
}

/* Takes the layout of an axis of `size` off the front of the factors, from `*next` on. */
static bool take_axis(om_graph *g, factors *f, int *next, om_size size, om_layout *out)
{
    *out = om_dense_for(om_fixed(1));
    for (om_size missing = size, rest; !om_same(missing, 1); missing = rest) {
        om_layout *factor = &f->at[*next];
        if (*next == f->count)
            return false;
        if (om_divides(factor->size, missing, &rest)) {
            *out = om_merged(g, *out, *factor);
            ++*next;
            continue;
        }
        int64_t times = factor->kind == OM_DENSE ? times_in(factor->size, missing) : 0;
        if (!times || factor->capacity % times != 0)
            return false;
        *out = om_merged(g, *out, om_dense(missing, factor->capacity / times));
        *factor = om_dense_for(om_fixed(times));
        *next += times == 1;
        return true;
    }
    return true;
}

static om_layout merge_axes(om_graph *g, const om_layout *axes, int begin, int end)
{
    om_layout all = om_dense_for(om_fixed(1));
    for (int axis = end - 1; axis >= begin; axis--)
        all = om_merged(g, axes[axis], all);
    return all;
}

static om_value reshape_to(om_graph *g, om_value x, const om_layout *axes, int rank)
{
    om_ints shape = {0};
    for (int axis = 0; axis < rank; axis++)
        om_push(&shape, axes[axis].capacity);
    return om_reshape(g, x, shape);
}

/* Always right: the axes that change are merged, and gathered into the order that the new ones need. */
static om_padded reshape_by_gathering(om_padder *p, om_value op, const om_padded *x)
{
    om_graph *g = p->g;
    int from = om_rank(x->value), to = om_rank(op), before = 0, after = 0;
    om_padded out = {0}, rows = {0};
    for (; before < OM_MIN(from, to) && om_same(x->axes[before].size, om_size_of(op, before)); before++)
        out.axes[before] = x->axes[before];
    for (; before + after < OM_MIN(from, to) && om_same(x->axes[from - 1 - after].size, om_size_of(op, -1 - after));
         after++)
        out.axes[to - 1 - after] = x->axes[from - 1 - after];
    for (int axis = before; axis < to - after; axis++)
        out.axes[axis] = om_dense_for(om_size_of(op, axis));
    rows.axes[0] = merge_axes(g, x->axes, 0, before);
    rows.axes[1] = merge_axes(g, x->axes, before, from - after);
    rows.axes[2] = merge_axes(g, x->axes, from - after, from);
    rows.value = reshape_to(g, x->value, rows.axes, 3);
    out.value = reshape_to(g, om_arrange(p, rows, 1, merge_axes(g, out.axes, before, to - after)).value, out.axes, to);
    return out;
}

om_padded om_pad_reshape(om_padder *p, om_value op, om_padded *in)
{
    om_layout all = merge_axes(p->g, in->axes, 0, om_rank(in->value));
    factors f = {0};
    push_factors(&f, &all);
    om_padded out = {.fill = in->fill};
    int next = 0;
    int64_t slots = 1;
    for (int axis = 0; axis < om_rank(op); axis++) {
        if (!take_axis(p->g, &f, &next, om_size_of(op, axis), &out.axes[axis]))
            return reshape_by_gathering(p, op, in);
        slots *= out.axes[axis].capacity;
    }
    if (slots != all.capacity || (next < f.count && !om_same(merge_axes(p->g, f.at, next, f.count).size, 1)))
        return reshape_by_gathering(p, op, in);
    out.value = reshape_to(p->g, in->value, out.axes, om_rank(op));
    out.filled = om_padded_axes(in) & ~in->filled ? 0 : om_padded_axes(&out);
    return out;
}

om_padded om_pad_transpose(om_padder *p, om_value op, om_padded *in)
{
    om_padded out = {om_rebuild(p->g, op, &in->value), .fill = in->fill};
    for (int axis = 0; axis < om_rank(op); axis++) {
        out.axes[axis] = in->axes[op->attr->perm.at[axis]];
        out.filled |= (unsigned)om_has_axis(in->filled, (int)op->attr->perm.at[axis]) << axis;
    }
    return out;
}

/* first, first + step, ... for the slots of a dense layout. */
static om_value progression(om_padder *p, const om_layout *layout, om_size first, int64_t step)
{
    om_value steps = om_binary_scalar(p->g, OM_MUL, om_iota(p->g, OM_I32, layout->capacity), (double)step);
    return om_add(p->g, steps, om_run_time_size(p, first));
}

static om_padded slice_axis(om_padder *p, om_padded x, int axis, om_size begin, om_size size, int64_t stride)
{
    om_layout layout = om_dense_for(size);
    const om_layout *whole = &x.axes[axis];
    if (om_same(begin, 0) && stride == 1 && om_same(size, whole->size))
        return x;
    if (om_varies(begin) || whole->kind != OM_DENSE || (stride < 0 && om_varies(size)))
        return om_take(p, x, axis, layout, progression(p, &layout, begin, stride));
    if (stride > 0)
        layout.capacity = OM_MIN(layout.capacity, (whole->capacity - om_pin(begin) + stride - 1) / stride);
    x.value = om_slice_axis(p->g, x.value, axis, begin, layout.capacity, stride);
    x.axes[axis] = layout;
    x.filled &= ~(1U << axis);
    return x;
}

om_padded om_pad_slice(om_padder *p, om_value op, om_padded *in)
{
    for (int axis = 0; axis < om_rank(op); axis++)
        *in = slice_axis(p, *in, axis, OM_ATTR_SIZES(op->attr, begin).at[axis], om_size_of(op, axis),
                         op->attr->strides.at[axis]);
    return *in;
}

om_padded om_pad_concat(om_padder *p, om_value op, om_padded *in)
{
    om_graph *g = p->g;
    int *axes = OM_GRAPH_NEW(g, int, op->n_in), along = op->attr->axis;
    om_value *values = OM_GRAPH_NEW(g, om_value, op->n_in);
    if (!axes || !values)
        return *in;
    om_padded out = {0};
    for (int axis = 0; axis < om_rank(op); axis++) {
        for (int i = 0; i < op->n_in; i++)
            axes[i] = axis;
        out.axes[axis] = axis == along ? om_dense_for(om_fixed(0)) : om_align(p, in, axes, op->n_in);
    }
    int count = 0;
    for (int i = 0; i < op->n_in && !om_failed(g); i++) {
        for (int axis = 0; axis < om_rank(op); axis++) /* a size that varies beside a size of 1 */
            in[i] = axis == along ? in[i] : om_arrange(p, in[i], axis, out.axes[axis]);
        values[count++] = in[i].value;
        out.axes[along] = om_joined(g, out.axes[along], in[i].axes[along]);
        if (out.axes[along].depth <= DEEPEST_LAYOUT)
            continue;
        if (om_is_from_data(out.axes[along].size)) {
            out.axes[along] = om_masked(out.axes[along].size, om_occupied_slots(p, &out.axes[along]));
            continue;
        }
        out.value = om_concat(g, values, count, along);
        out = om_make_dense(p, out, along);
        values[0] = out.value;
        count = 1;
    }
    out.value = om_concat(g, values, count, along);
    return out;
}

om_padded om_pad_tile(om_padder *p, om_value op, om_padded *in)
{
    om_ints reps = {0};
    for (int axis = 0; axis < om_rank(op); axis++) {
        om_layout copies = om_dense_for(OM_ATTR_SIZES(op->attr, reps).at[axis]);
        if (copies.capacity > 1 && in->axes[axis].depth >= DEEPEST_LAYOUT)
            *in = om_make_dense(p, *in, axis);
        om_push(&reps, copies.capacity);
        in->axes[axis] = om_merged(p->g, copies, in->axes[axis]);
    }
    return om_padded_like(in, om_tile(p->g, in->value, reps));
}

static om_padded pad_axis(om_padder *p, const om_attrs *attr, om_padded x, int axis, om_size before, om_size after)
{
    om_graph *g = p->g;
    om_size size = x.axes[axis].size;
    om_layout layout = om_dense_for(om_size_add(om_size_add(before, size), after));
    bool constant = attr->mode == OM_PAD_CONSTANT;
    if (!om_varies(before) && (constant || (!om_has_padding(&x.axes[axis]) && !om_varies(after)))) {
        x = om_fill_padding(p, om_make_dense(p, x, axis), om_same(after, 0) ? 0 : 1U << axis, attr->alpha);
        om_ints amounts = om_ints_fill(2 * om_rank(x.value), 0);
        amounts.at[2 * (size_t)axis] = om_pin(before);
        amounts.at[2 * axis + 1] = OM_MAX(layout.capacity - om_pin(before) - x.axes[axis].capacity, 0);
        x.value = om_pad(g, x.value, amounts, (om_pad_mode)attr->mode, attr->alpha);
        x.axes[axis] = om_dense(layout.size, om_dim(x.value, axis));
        x.filled &= constant && x.fill == attr->alpha ? OM_ALL_AXES : 0;
        return x;
    }
    om_value wanted = progression(p, &layout, om_size_sub(0, before), 1),
             last = om_run_time_size(p, om_size_sub(size, 1));
    om_value source = om_binary(g, OM_MINIMUM, om_binary_scalar(g, OM_MAXIMUM, wanted, 0), last);
    if (attr->mode == OM_PAD_REFLECT)
        source = om_sub(g, om_add(g, source, source), wanted);
    x = om_take(p, x, axis, layout, source);
    om_value inside = om_binary(g, OM_LOGICAL_AND, om_binary_scalar(g, OM_GREATER_EQUAL, wanted, 0),
                                om_binary(g, OM_LESS_EQUAL, wanted, last));
    inside = om_along(g, inside, axis, om_rank(x.value));
    return om_padded_like(&x, constant ? om_select(g, inside, x.value, om_like(g, x.value, attr->alpha)) : x.value);
}

om_padded om_pad_pad(om_padder *p, om_value op, om_padded *in)
{
    om_sizes pad = OM_ATTR_SIZES(op->attr, pad);
    for (int at = 0; at < pad.count; at += 2)
        if (!om_same(pad.at[at], 0) || !om_same(pad.at[at + 1], 0))
            *in = pad_axis(p, op->attr, *in, at / 2, pad.at[at], pad.at[at + 1]);
    return *in;
}

om_padded om_pad_sizes(om_padder *p, om_value op, om_padded *in)
{
    (void)in;
    om_graph *g = p->g;
    om_sizes sizes = OM_ATTR_SIZES(op->attr, size);
    om_value elements[OM_MAX_INTS];
    for (int i = 0; i < sizes.count; i++) {
        om_value element = om_varies(sizes.at[i]) ? om_run_time_size(p, sizes.at[i])
                                                  : om_const_ints(g, OM_I64, OM_INTS(1), &sizes.at[i].hint);
        elements[i] = om_cast(g, om_with_rank(g, element, 1), om_dtype_of(op));
    }
    om_padded out = {om_reshape(g, om_concat(g, elements, sizes.count, 0), om_shape(op))};
    for (int axis = 0; axis < om_rank(op); axis++)
        out.axes[axis] = om_dense_for(om_size_of(op, axis));
    return out;
}

om_padded om_pad_iota(om_padder *p, om_value op, om_padded *in)
{
    (void)in;
    om_layout layout = om_dense_for(om_size_of(op, 0));
    return (om_padded){om_iota(p->g, om_dtype_of(op), layout.capacity), {layout}};
}

om_padded om_pad_random(om_padder *p, om_value op, om_padded *in)
{
    (void)in;
    om_padded out = {0};
    om_attrs attr = {.dtype = OM_F32, .mode = op->attr->mode, .index = op->attr->index};
    for (int axis = 0; axis < om_rank(op); axis++) {
        out.axes[axis] = om_dense_for(om_size_of(op, axis));
        om_push(&attr.shape, out.axes[axis].capacity);
    }
    out.value = om_build(p->g, OM_RANDOM, NULL, 0, &attr);
    return out;
}
