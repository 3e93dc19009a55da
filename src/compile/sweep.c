#include "compile/sweep.h"

static bool has_branches(const om_family *f)
{
    return om_names_a_node(&f->model->graph, "If") || om_names_a_node(&f->model->graph, "Loop");
}

om_sweep om_sweep_of(const om_family *f)
{
    om_sweep sweep = {.family = f, .count = 1 << f->n_dims, .through = om_family_member(f, 0)};
    for (int k = 0; k < f->n_dims; k++) {
        sweep.longest = OM_MAX(sweep.longest, om_dim_length(&f->dims[k]));
        sweep.count += om_dim_length(&f->dims[k]);
    }
    sweep.count += 2 * sweep.longest;
    int64_t members = f->listed.count ? f->listed.count : om_family_count(f);
    /* A branch may test any function of the sizes, so no member stands for another. */
    sweep.exhaustive = members <= OM_MAX(sweep.count, OM_MAX_EXHAUSTIVE) || has_branches(f);
    sweep.count = sweep.exhaustive ? members : sweep.count;
    return sweep;
}

static om_ints on_diagonal(const om_family *f, int64_t step, bool crossed)
{
    om_ints sizes = {0};
    for (int k = 0; k < f->n_dims; k++) {
        int64_t length = om_dim_length(&f->dims[k]);
        om_push(&sizes, om_dim_size(&f->dims[k], crossed && k % 2 ? length - 1 - step % length : step % length));
    }
    return sizes;
}

om_ints om_sweep_at(const om_sweep *sweep, int64_t index)
{
    const om_family *f = sweep->family;
    if (sweep->exhaustive)
        return f->listed.count ? f->listed.at[index] : om_family_member(f, index);
    if (index < 2 * sweep->longest)
        return on_diagonal(f, index % sweep->longest, index >= sweep->longest);
    index -= 2 * sweep->longest;
    om_ints sizes = sweep->through;
    for (int k = 0; k < f->n_dims; k++) {
        if (index < om_dim_length(&f->dims[k])) {
            sizes.at[k] = om_dim_size(&f->dims[k], index);
            return sizes;
        }
        index -= om_dim_length(&f->dims[k]);
    }
    for (int k = 0; k < f->n_dims; k++)
        sizes.at[k] = index >> k & 1 ? om_largest(&f->dims[k]) : om_smallest(&f->dims[k]);
    return sizes;
}
