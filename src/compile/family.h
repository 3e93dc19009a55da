/* A model together with the sizes that its inputs may have. A member is named by its sizes: one for each dimension that
 * varies. */
#ifndef OM_COMPILE_FAMILY_H
#define OM_COMPILE_FAMILY_H

#include "base/text.h"
#include "compile/compile.h"

enum { OM_MAX_VARYING = OM_MAX_INTS };

/* It borrows all that it points to. */
typedef struct om_family {
    const om_onnx_model *model;
    om_recipe recipe;
    const om_tensor *inputs; /* as om_lower takes them, but for the axes that vary */
    const om_ints *axes;     /* by input and axis: a position in `dims`, or -1 */
    int n_dims;
    om_dim_sizes dims[OM_MAX_VARYING]; /* one without sizes is open: the model must tie it to the others */
    om_ints usual;                     /* the sizes that a program should take by default */
    bool hints_are_usual;              /* lower for the usual sizes, rather than for ordinary ones */
                                       /* Sees each graph before it is legalised. May be NULL. */
    om_status (*prepare)(void *context, om_graph *g, om_error *error);
    void *context;
} om_family;

/* What varies is each axis that has several sizes in `dims`, unless its input has data. An input without a dtype has
 * the shape that the model declares, with an open dimension wherever nothing gives a size. The others say what is
 * usual. */
om_status om_family_create(om_arena *arena, const om_onnx_model *model, const om_dims *dims, const om_tensor *inputs,
                           om_family *out, om_error *error);

static inline bool om_is_open(const om_dim_sizes *dim)
{
    return !dim->count;
}

bool om_family_has_range(const om_family *f);
bool om_family_has_open_dim(const om_family *f);

/* The shape of an input, given a size for each dimension. */
om_sizes om_family_shape(const om_family *f, om_sizes sizes, int input);

/* "batch=1, seq=64". */
om_spelling om_family_spell(const om_family *f, om_ints sizes);
/* Appends "batch=1,2,4 and seq=8:64". */
void om_family_describe(const om_family *f, om_text *out);

/* The optimised graph of one member. OM_INVALID if the model does not take its sizes. `*out` is NULL on failure. */
om_status om_family_lower(const om_family *f, om_ints sizes, om_graph **out, om_error *error);
/* Prepares and legalises an optimised graph. */
om_status om_family_legalise(const om_family *f, om_graph *g, om_error *error);

#endif
