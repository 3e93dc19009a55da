#include "compile/members.h"

#include "compile/symbolic.h"

/* The first dimension changes fastest. An open one is -1. */
static om_ints combination(const om_family *f, int index)
{
    om_ints sizes = {0};
    for (const om_dim_sizes *dim = f->dims; dim < f->dims + f->n_dims; dim++) {
        om_push(&sizes, om_is_open(dim) ? -1 : dim->sizes[index % dim->count]);
        index /= OM_MAX(dim->count, 1);
    }
    return sizes;
}

static om_status close_dims(const om_family *f, om_ints *sizes, om_error *error)
{
    om_family member = *f;
    for (int k = 0; k < f->n_dims; k++)
        if (!om_is_open(&f->dims[k]))
            member.dims[k] = (om_dim_sizes){f->dims[k].name, false, 1, &sizes->at[k]};
    om_symbolic symbolic;
    OM_TRY(om_symbolic_lower(&member, &symbolic, error));
    om_status status = om_symbolic_sizes(&symbolic, *sizes, sizes, error);
    om_graph_destroy(symbolic.graph);
    return status;
}

static om_status try_member(const om_family *f, om_ints *sizes, om_error *error)
{
    if (om_family_has_open_dim(f))
        return close_dims(f, sizes, error);
    om_graph *g;
    om_status status = om_family_lower(f, *sizes, &g, error);
    om_graph_destroy(g);
    return status;
}

om_status om_try_smallest_member(const om_family *f, om_error *error)
{
    om_ints sizes = combination(f, 0);
    return try_member(f, &sizes, error);
}

static bool is_taken(const om_members *members, int dim, int64_t size)
{
    for (int i = 0; i < members->taken.count; i++)
        if (members->taken.at[i].at[dim] == size)
            return true;
    return false;
}

om_status om_list_members(const om_family *f, om_arena *arena, om_members *out, om_error *error)
{
    *out = (om_members){.combinations = 1};
    for (int k = 0; k < f->n_dims; k++)
        out->combinations *= OM_MAX(f->dims[k].count, 1);
    for (int i = 0; i < out->combinations; i++) {
        om_ints sizes = combination(f, i);
        bool usual = om_ints_equal(sizes, f->usual);
        om_status status = try_member(f, &sizes, error);
        if (status == OM_INVALID)
            continue;
        OM_TRY(status);
        if (!OM_APPEND(arena, &out->taken, sizes))
            return om_no_memory(error);
        for (int at = out->taken.count - 1; usual && at; at--) {
            out->taken.at[at] = out->taken.at[at - 1];
            out->taken.at[at - 1] = sizes;
        }
    }
    for (int i = 0; i < out->combinations; i++) {
        om_ints sizes = combination(f, i);
        for (int k = 0; k < f->n_dims; k++)
            if (!out->taken.count || (!om_is_open(&f->dims[k]) && !is_taken(out, k, sizes.at[k])))
                return try_member(f, &sizes, error);
    }
    return OM_OK;
}
