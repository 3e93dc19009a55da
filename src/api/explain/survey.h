/* What `explain` finds out about a model: its partitions, and what compiling each of them shows. */
#ifndef OM_API_EXPLAIN_SURVEY_H
#define OM_API_EXPLAIN_SURVEY_H

#include "api/fallbacks.h"
#include "api/slot.h"
#include "compile/compile.h"

typedef OM_LIST(int) om_indices;

typedef struct om_part {
    om_indices nodes, inputs, outputs; /* the last two are values */
    int ops;                           /* in its Core ML program, constants aside; -1 if it was not compiled */
    int64_t weight_bytes;              /* likewise */
    int segments;                      /* likewise: the most stretches of float16 layers on one path */
    const char *problem;               /* why not, or NULL */
} om_part;

enum { OM_HINDRANCE_COUNT = 12 };

/* Something that is expected to keep ops off the Neural Engine. */
typedef struct om_hindrance {
    const char *cause, *remedy;
    int ops;
    om_indices nodes;
} om_hindrance;

/* Where Core ML says that it runs one op. */
typedef struct om_placed_op {
    const char *op, *device;
    int node; /* -1 if it is not known */
    double cost;
} om_placed_op;

typedef struct om_survey {
    const om_onnx_model *model;
    om_recipe recipe;
    om_coverage coverage;
    om_part *parts;
    om_type *types;   /* by value, as in an om_slot */
    om_slots slots;   /* the model's inputs, */
    om_tensor *given; /* and what the options say of them, as om_family_create takes it */
    om_names open_inputs;
    om_hindrance hindrances[OM_HINDRANCE_COUNT];
    OM_LIST(om_placed_op) plan; /* empty unless Core ML was asked */
} om_survey;

/* In the job's arena. A broken model is an error, while one that Core ML cannot hold is a part's `problem`. */
om_status om_survey_model(om_job *job, om_survey *out, om_error *error);

/* -1 if the type is not fully known. */
int64_t om_known_bytes(const om_type *type);

/* The model's node for the index of an origin in the part; -1 if there is none. */
int om_node_of_part(const om_part *part, int index);

/* neural_engine.c and plan.c. These take a part's legalised graph. */

/* Also counts the part's ops, weights and segments. */
om_status om_find_hindrances(om_arena *arena, om_survey *survey, om_part *part, om_graph *g, om_error *error);
/* Does nothing unless the engine is `coreml`. */
om_status om_ask_for_plan(om_job *job, om_survey *survey, const om_part *part, om_graph *g, om_error *error);

#endif
