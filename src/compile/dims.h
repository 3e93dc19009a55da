/* Sizes for a model's named dimensions: "seq=64,128;batch=1;height=32:1024". "x.3" is axis 3 of input x. */
#ifndef OM_COMPILE_DIMS_H
#define OM_COMPILE_DIMS_H

#include "onnx/model.h"

enum { OM_MAX_COMBINATIONS = 128 }; /* as many shapes as Core ML lets an input list */

typedef struct om_dim_sizes {
    const char *name;
    bool range; /* MIN:MAX; `sizes` then holds the two ends */
    int count;
    const int64_t *sizes; /* ascending and distinct */
} om_dim_sizes;

/* Starts as {0}. */
typedef OM_LIST(om_dim_sizes) om_dims;

/* Adds the items of `text`, each NAME=N, NAME=A,B,C or NAME=MIN:MAX, with ';' between them. */
om_status om_dims_parse(om_arena *arena, const char *text, om_dims *dims, om_error *error);

/* NULL if `name` has no sizes. */
const om_dim_sizes *om_dims_find(const om_dims *dims, const char *name);

/* The sizes of an input's axis: those given for "INPUT.AXIS", or else for the axis's name. NULL if there are none. */
const om_dim_sizes *om_dims_find_axis(const om_dims *dims, const char *input, int axis, const char *name);
bool om_dim_has(const om_dim_sizes *dim, int64_t size);

static inline int64_t om_smallest(const om_dim_sizes *dim)
{
    return dim->sizes[0];
}

static inline int64_t om_largest(const om_dim_sizes *dim)
{
    return dim->sizes[dim->count - 1];
}

bool om_any_range(const om_dim_sizes *dims, int count);

/* Refuses a name that no input of the model has, and lists those that it has. */
om_status om_dims_check(const om_dims *dims, const om_onnx_model *model, om_error *error);

/* The ways to pick one size for each name: 1 to OM_MAX_COMBINATIONS. Number 0 picks the smallest of each. */
int om_dims_combinations(const om_dims *dims);

/* The type of `input` under one combination. OM_UNSUPPORTED if its dtype, rank or a dimension stays open. */
om_status om_dims_bind(const om_dims *dims, int combination, const om_onnx_value *input, om_type *out, om_error *error);

#endif
