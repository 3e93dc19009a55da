/* Convenient forms of the gathers and scatters. */
#include "ir/build.h"

static om_value on_axis(om_graph *g, om_kind kind, const om_value *in, int n_in, int axis, om_scatter_mode mode)
{
    return om_build(g, kind, in, n_in, &(om_attrs){.axis = om_axis(g, axis, om_rank(in[0])), .mode = (int)mode});
}

om_value om_gather(om_graph *g, om_value x, om_value indices, int axis)
{
    return on_axis(g, OM_GATHER, (om_value[]){x, indices}, 2, axis, OM_SCATTER_UPDATE);
}

om_value om_gather_along_axis(om_graph *g, om_value x, om_value indices, int axis)
{
    return on_axis(g, OM_GATHER_ALONG_AXIS, (om_value[]){x, indices}, 2, axis, OM_SCATTER_UPDATE);
}

om_value om_scatter(om_graph *g, om_value data, om_value indices, om_value updates, int axis, om_scatter_mode mode)
{
    return on_axis(g, OM_SCATTER, (om_value[]){data, indices, updates}, 3, axis, mode);
}

om_value om_scatter_along_axis(om_graph *g, om_value data, om_value indices, om_value updates, int axis,
                               om_scatter_mode mode)
{
    return on_axis(g, OM_SCATTER_ALONG_AXIS, (om_value[]){data, indices, updates}, 3, axis, mode);
}

/* `others`, with the vector `item` in the place of the one at `axis`. */
static om_value bound_list(om_graph *g, om_sizes others, int axis, om_value item)
{
    om_value parts[] = {om_size_list(g, OM_I32, om_sizes_part(others, 0, axis)), item,
                        om_size_list(g, OM_I32, om_sizes_part(others, axis + 1, others.count))};
    return om_concat(g, parts, OM_COUNT(parts), 0);
}

om_value om_slice_update(om_graph *g, om_value x, om_value update, om_value position, int axis)
{
    axis = om_axis(g, axis, om_rank(x));
    om_value first = om_reshape(g, position, OM_INTS(1));
    om_value after = om_add(g, first, om_size_value(g, OM_I32, om_size_of(update, axis)));
    om_value begin = bound_list(g, om_fixed_sizes(om_ints_fill(om_rank(x), 0)), axis, first);
    om_value end = bound_list(g, om_sizes_of(x), axis, after);
    return om_build(g, OM_SLICE_UPDATE, (om_value[]){x, update, begin, end}, 4, NULL);
}

om_value om_wrap_indices(om_graph *g, om_value indices, om_value size)
{
    return om_select(g, om_binary_scalar(g, OM_LESS, indices, 0), om_add(g, indices, size), indices);
}

om_value(om_linear_index)(om_graph *g, om_value indices, om_sizes dims)
{
    if (om_rank(indices) == 0 || om_dim(indices, -1) != dims.count || !om_is_integer(om_dtype_of(indices)))
        return om_fail(g, OM_INVALID, "%s does not hold coordinates in %s", om_value_spell(indices).text,
                       om_sizes_spell(dims).text);
    if (dims.count == 1)
        return om_squeeze(g, indices, -1);
    om_sizes strides = dims;
    om_sizes beyond = dims; /* for each axis, a coordinate that leads past the end of the whole array */
    for (int i = 0; i < dims.count; i++) {
        strides.at[i] = om_sizes_product(om_sizes_part(dims, i + 1, dims.count));
        beyond.at[i] = om_sizes_product(om_sizes_part(dims, 0, i + 1));
    }
    om_value sizes = om_size_list(g, OM_I64, dims);
    om_value wrapped = om_wrap_indices(g, om_cast(g, indices, OM_I64), sizes);
    om_value inside = om_binary(g, OM_LOGICAL_AND, om_binary_scalar(g, OM_GREATER_EQUAL, wrapped, 0),
                                om_binary(g, OM_LESS, wrapped, sizes));
    om_value coordinates = om_select(g, inside, wrapped, om_size_list(g, OM_I64, beyond));
    om_value terms = om_mul(g, coordinates, om_size_list(g, OM_I64, strides));
    return om_reduce(g, OM_REDUCE_SUM, terms, OM_INTS(-1), false);
}

/* How coordinates along the last axis of `indices` divide the shapes. */
typedef struct {
    om_sizes lookups;   /* the other axes of the indices */
    om_sizes addressed; /* the axes of the data that the coordinates count along */
    om_sizes slice;     /* the axes that come after them */
} addressing;

static addressing address(om_graph *g, om_value x, om_value indices, int batch_dims)
{
    om_sizes shape = om_sizes_of(x);
    om_sizes lookups = om_sizes_part(om_sizes_of(indices), 0, om_rank(indices) - 1);
    int64_t end = batch_dims + om_dim(indices, -1);
    if (batch_dims < 0 || batch_dims >= om_rank(indices) || end <= batch_dims || end > shape.count ||
        !om_require_all_eq(om_sizes_part(shape, 0, batch_dims), om_sizes_part(lookups, 0, batch_dims))) {
        om_fail(g, OM_INVALID, "the dimensions of the indices %s do not fit the data %s with %d batch axes",
                om_value_spell(indices).text, om_value_spell(x).text, batch_dims);
        return (addressing){0};
    }
    return (addressing){lookups, om_sizes_part(shape, batch_dims, (int)end),
                        om_sizes_part(shape, (int)end, shape.count)};
}

om_value om_gather_nd_linear(om_graph *g, om_value x, om_value indices, int batch_dims)
{
    addressing a = address(g, x, indices, batch_dims);
    om_size batches = om_sizes_product(om_sizes_part(a.lookups, 0, batch_dims));
    om_size per_batch = om_sizes_product(om_sizes_part(a.lookups, batch_dims, a.lookups.count));
    indices = om_reshape(g, indices, OM_SIZES(batches, per_batch, a.addressed.count));
    if (!om_same(batches, 1) && !om_same(batches, 0)) {
        om_value batch = om_reshape(g, om_iota(g, om_dtype_of(indices), batches), OM_SIZES(batches, 1, 1));
        indices = om_concat2(g, om_tile(g, batch, OM_SIZES(1, per_batch, 1)), indices, -1);
        a.addressed = om_sizes_join(OM_SIZES(batches), a.addressed);
    }
    om_value rows = om_reshape(
        g, x, OM_SIZES(om_same(batches, 0) ? batches : om_sizes_product(a.addressed), om_sizes_product(a.slice)));
    om_value taken = om_gather(g, rows, om_linear_index(g, indices, a.addressed), 0);
    return om_reshape(g, taken, om_sizes_join(a.lookups, a.slice));
}

om_value om_gather_nd(om_graph *g, om_value x, om_value indices, int batch_dims)
{
    if (batch_dims)
        return om_gather_nd_linear(g, x, indices, batch_dims);
    return om_binary(g, OM_GATHER_ND, x, indices);
}

om_value om_scatter_nd(om_graph *g, om_value data, om_value indices, om_value updates, om_scatter_mode mode)
{
    addressing a = address(g, data, indices, 0);
    om_sizes expected = om_sizes_join(a.lookups, a.slice);
    if (!om_require_all_eq(om_sizes_of(updates), expected))
        return om_fail(g, OM_INVALID, "the updates are %s, but must have the shape %s", om_value_spell(updates).text,
                       om_sizes_spell(expected).text);
    om_size count = om_sizes_product(a.lookups);
    om_size width = om_sizes_product(a.slice);
    om_value rows = om_reshape(g, data, OM_SIZES(om_sizes_product(a.addressed), width));
    om_value positions = om_linear_index(g, om_reshape(g, indices, OM_SIZES(count, a.addressed.count)), a.addressed);
    om_value scattered = om_scatter(g, rows, positions, om_reshape(g, updates, OM_SIZES(count, width)), 0, mode);
    return om_reshape(g, scattered, om_sizes_of(data));
}
