/* The variants of a model that Dims declares. A member is named by its sizes: one for each dimension that varies. */
#ifndef OM_COMPILE_FAMILY_H
#define OM_COMPILE_FAMILY_H

#include "base/text.h"
#include "compile/compile.h"

enum { OM_MAX_VARYING = 7 }; /* each has two sizes at least, and Dims has OM_MAX_COMBINATIONS at most */

/* It borrows all that it points to. */
typedef struct om_family {
    const om_onnx_model *model;
    om_recipe recipe;
    const om_tensor *inputs; /* as om_lower takes them, but for the dimensions that vary */
    int n_dims;
    om_dim_sizes dims[OM_MAX_VARYING];
    OM_LIST(om_ints) listed; /* see om_family_list */
    /* Sees each graph before it is legalised. May be NULL. */
    om_status (*prepare)(void *context, om_graph *g, om_error *error);
    void *context;
} om_family;

/* The dimensions that vary are those that have several sizes in `dims` and belong to an input without data. */
om_family om_family_of(const om_onnx_model *model, const om_dims *dims, const om_tensor *inputs, om_recipe recipe);

static inline int64_t om_smallest(const om_dim_sizes *dim)
{
    return dim->sizes[0];
}

static inline int64_t om_largest(const om_dim_sizes *dim)
{
    return dim->sizes[dim->count - 1];
}

/* The position in `dims` of an input's axis, or -1 if it does not vary. */
int om_family_dim_at(const om_family *f, int input, int axis);
om_ints om_family_shape(const om_family *f, om_ints sizes, int input);
/* Whether a member has inputs of these shapes. */
bool om_family_has(const om_family *f, const om_tensor *inputs);
bool om_family_has_range(const om_family *f);
/* Saturates at INT64_MAX. */
int64_t om_family_count(const om_family *f);
/* The first dimension changes fastest. */
om_ints om_family_member(const om_family *f, int64_t index);
/* How many sizes a dimension has, and one of them. */
int64_t om_dim_length(const om_dim_sizes *dim);
int64_t om_dim_size(const om_dim_sizes *dim, int64_t index);

/* "batch=1, seq=64". */
om_spelling om_family_spell(const om_family *f, om_ints sizes);
/* Appends "batch=1,2,4 and seq=8:64". */
void om_family_describe(const om_family *f, om_text *out);

/* The legalised variant for any sizes. OM_INVALID if the model itself does not take them. `*out` is NULL on failure. */
om_status om_family_compile(const om_family *f, om_ints sizes, om_graph **out, om_error *error);

/* For a family without a range: fills `listed` with the members that the model takes, since its dimensions may depend
 * on each other. A size that is in none of them is an error. */
om_status om_family_list(om_family *f, om_arena *arena, om_error *error);

/* The oldest target on which one program can enumerate the members; above OM_NEWEST_IOS if there is none. */
int om_family_ios_to_enumerate(const om_family *f);

#endif
