/* Carries a call's tensors across the edge of a legalised program, by the routes of its ports. */
#ifndef OM_RUNTIME_ENGINES_BOUNDARY_H
#define OM_RUNTIME_ENGINES_BOUNDARY_H

#include "compile/crops.h"
#include "compile/overflow.h"
#include "runtime/device.h"

typedef struct om_crossing {
    const char *name, *feature;
    om_type type, feature_type;
    om_route route;
    int source;
    const void *constant; /* for OM_ROUTE_CONSTANT */
    size_t offset;        /* of its converted copy in a frame, if the dtypes differ */
    size_t own_offset;    /* of noise or a hidden output in a frame */
    om_port_role role;
    int draw;
} om_crossing;

typedef struct om_boundary {
    om_arena arena;
    int n_inputs, n_outputs;
    int n_noises;          /* inputs that follow those, and that the boundary fills */
    const om_crops *crops; /* unless it is NULL, the outputs are its results */
    int n_hidden_outputs;  /* they follow the model's */
    om_crossing *inputs, *outputs;
    const om_overflow_check *overflow;       /* may be NULL */
    int n_input_features, n_output_features; /* without output features there is no program to run */
    size_t frame_size;
} om_boundary;

/* Starts a zeroed boundary from the optimised graph, which may get a hidden output. Free it even after a failure. */
om_status om_boundary_watch_integers(om_boundary *boundary, om_graph *g, om_error *error);
/* Completes it from the legalised graph, of which it copies what it needs. */
om_status om_boundary_init(om_boundary *boundary, om_graph *g, om_error *error);
void om_boundary_free(om_boundary *boundary);

/* OM_UNSUPPORTED if an input holds a number that Core ML would change, or could lead to one. */
om_status om_boundary_check(const om_boundary *boundary, const om_tensor *inputs, om_error *error);

/* The features of one call, named for Core ML and as plain pointers for the executor. */
typedef struct om_frame {
    int n_inputs, n_outputs;
    om_binding *inputs, *outputs;
    void **input_data, **output_data;
    void **results; /* the caller's outputs, then the hidden ones */
} om_frame;

/* Converts the inputs. `memory` has `frame_size` bytes. What needs no conversion is used where it is. */
om_frame om_boundary_enter(const om_boundary *boundary, const om_tensor *inputs, void *const *outputs, void *memory);
/* Completes the outputs once the program has filled the frame's. OM_UNSUPPORTED if it turns out that an integer may
 * have passed Core ML's limit on the way. */
om_status om_boundary_leave(const om_boundary *boundary, const om_frame *frame, const om_tensor *inputs,
                            om_error *error);

#endif
