/* Operators that keep as many elements as the data decide. */
#include "lower/lowering.h"

enum { WIDEST_UNIQUE_ROW = 64 };

/* The int32 positions at which a bool vector is true. */
static om_value positions_of(om_graph *g, const om_node *n, om_value mask)
{
    if (!mask->known) {
        om_value positions = om_non_zero(g, mask);
        om_size all = om_size_of(positions, 0);
        if (om_bound_of(n, false) < 0)
            return positions;
        om_fail_for_bound(
            g, n, "the number of elements",
            om_binary_scalar(g, OM_GREATER, om_size_value(g, OM_I32, all), (double)om_bound_of(n, false)));
        return om_narrow(g, positions, 0, 0, om_size_min(all, om_bound_of(n, false)));
    }
    const uint8_t *is_set = om_count(mask) ? om_force(g, mask) : NULL;
    int64_t *kept = OM_GRAPH_NEW(g, int64_t, om_count(mask)), count = 0;
    for (int64_t i = 0; is_set && kept && i < om_count(mask); i++)
        if (is_set[i])
            kept[count++] = i;
    return om_const_ints(g, OM_I32, OM_INTS(count), kept);
}

static om_value flattened(om_graph *g, om_value x)
{
    return om_reshape(g, x, OM_SIZES(om_total(x)));
}

static void lower_non_zero(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0), coordinates[OM_MAX_RANK];
    x = om_with_rank(g, om_cast(g, x, OM_BOOL), OM_MAX(om_rank(x), 1));
    om_value rest = om_unsqueeze(g, positions_of(g, n, flattened(g, x)), 0);
    for (int axis = om_rank(x) - 1; axis >= 0; axis--) {
        om_value size = om_size_value(g, OM_I32, om_size_max(om_size_of(x, axis), 1));
        bool is_outermost = om_same(om_sizes_product(om_sizes_part(om_sizes_of(x), 0, axis)), 1);
        coordinates[axis] = is_outermost ? rest : om_floor_mod(g, rest, size);
        rest = is_outermost ? om_fill(g, OM_I32, om_sizes_of(rest), 0) : om_binary(g, OM_FLOOR_DIV, rest, size);
    }
    om_set_output(g, n, 0, om_cast(g, om_concat(g, coordinates, om_rank(x), 0), OM_I64));
}

static void lower_compress(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0), condition = flattened(g, om_cast(g, om_input(g, n, 1), OM_BOOL));
    x = om_has_attr(n, "axis") ? x : flattened(g, x);
    int axis = om_attr_axis(g, n, "axis", 0, om_rank(x));
    condition = om_narrow(g, condition, 0, 0, om_size_min(om_size_of(condition, 0), om_size_of(x, axis)));
    om_set_output(g, n, 0, om_gather(g, x, positions_of(g, n, condition), axis));
}

/* The distinct elements of a vector, numbered in ascending order. Nothing rests on how a sort orders equal ones. */
typedef struct {
    om_value is_first; /* for each place in the sorted vector, whether it differs from the one before */
    om_value numbers;  /* for each element */
} ranking;

static ranking rank_elements(om_graph *g, om_value keys)
{
    om_value places = om_iota(g, OM_I32, om_size_of(keys, 0)), order = om_argsort(g, keys, 0, true);
    om_value sorted = om_gather(g, keys, order, 0);
    om_value before = om_gather(g, sorted, om_binary_scalar(g, OM_MAXIMUM, om_plus(g, places, -1), 0), 0);
    om_value differs = om_binary(g, OM_NOT_EQUAL, sorted, before);
    om_value numbers = om_cumsum(g, om_cast(g, differs, OM_I32), 0, false, false);
    return (ranking){om_binary(g, OM_LOGICAL_OR, differs, om_binary_scalar(g, OM_EQUAL, places, 0)),
                     om_scatter(g, om_fill(g, OM_I32, om_sizes_of(keys), 0), order, numbers, 0, OM_SCATTER_UPDATE)};
}

/* Rows compare by their first column, then by the next. */
static ranking rank_rows(om_graph *g, om_value rows)
{
    ranking ranks = {0};
    int64_t width = om_dim(rows, 1);
    if (width < 1 || width > WIDEST_UNIQUE_ROW)
        om_fail(g, OM_UNSUPPORTED, "it compares slices of %lld elements, and may have 1 to %d", (long long)width,
                WIDEST_UNIQUE_ROW);
    for (int64_t k = 0; !k || (k < width && !om_failed(g)); k++) {
        ranking own = rank_elements(g, om_squeeze(g, om_narrow(g, rows, 1, k, 1), 1));
        ranks = k ? rank_elements(
                        g, om_add(g, om_binary_size(g, OM_MUL, om_cast(g, ranks.numbers, OM_I64), om_size_of(rows, 0)),
                                  om_cast(g, own.numbers, OM_I64)))
                  : own;
    }
    return ranks;
}

static void lower_unique(om_graph *g, const om_node *n)
{
    om_value x = om_has_attr(n, "axis") ? om_input(g, n, 0) : flattened(g, om_input(g, n, 0));
    int axis = om_attr_axis(g, n, "axis", 0, om_rank(x));
    om_size length = om_size_of(x, axis);
    om_value rows = om_move_axis(g, om_dtype_of(x) == OM_BOOL ? om_cast(g, x, OM_I32) : x, axis, 0);
    ranking ranks = rank_rows(g, om_reshape(g, rows, OM_SIZES(length, om_sizes_product(om_sizes_from(rows, 1)))));
    om_size count = om_size_of(positions_of(g, n, ranks.is_first), 0);
    om_value zeros = om_fill(g, OM_I32, OM_SIZES(length), 0), numbers = ranks.numbers;
    om_value last = om_plus_size(g, zeros, om_size_sub(length, 1));
    om_value first =
        om_narrow(g, om_scatter(g, last, numbers, om_iota(g, OM_I32, length), 0, OM_SCATTER_MIN), 0, 0, count);
    om_value totals = om_narrow(g, om_scatter(g, zeros, numbers, om_plus(g, zeros, 1), 0, OM_SCATTER_ADD), 0, 0, count);
    if (!om_attr_int(g, n, "sorted", 1)) {
        om_value order = om_argsort(g, first, 0, true);
        first = om_gather(g, first, order, 0);
        totals = om_gather(g, totals, order, 0);
        numbers =
            om_gather(g, om_scatter(g, zeros, order, om_iota(g, OM_I32, count), 0, OM_SCATTER_UPDATE), numbers, 0);
    }
    om_set_output(g, n, 0, om_gather(g, x, first, axis));
    om_set_output(g, n, 1, om_cast(g, first, OM_I64));
    om_set_output(g, n, 2, om_cast(g, numbers, OM_I64));
    om_set_output(g, n, 3, om_cast(g, totals, OM_I64));
}

const om_onnx_op om_selection_ops[] = {
    {"Compress", 9, .lower = lower_compress, .selecting = OM_OPERAND(1), .inputs = 2, .attributes = "axis"},
    {"NonZero", 9, .lower = lower_non_zero, .selecting = OM_OPERAND(0), .result = om_yields_int64, .inputs = 1},
    {"Unique", 11, .lower = lower_unique, .selecting = OM_OPERAND(0), .result = om_yields_with_indices,
     .note = "along an axis, slices of up to 64 elements", .inputs = 1, .outputs = 4, .attributes = "axis sorted"},
    {0},
};
