/* Core ML's files, in either format: writing a legalised graph, and raising a file back into the IR. */
#ifndef OM_COREML_COREML_H
#define OM_COREML_COREML_H

#include "base/pool.h"
#include "ir/graph.h"
#include "ir/target.h"

/* What Core ML calls a feature's type. Here each is a tensor. */
typedef enum {
    OM_FEATURE_ARRAY,
    OM_FEATURE_RGB, /* an image: [1, channels, height, width] with values 0 to 255, the channels in this order */
    OM_FEATURE_BGR,
    OM_FEATURE_GREY,
    OM_FEATURE_LABEL,  /* a classifier's answer, int64 [1]: the label, or its position if labels are strings */
    OM_FEATURE_SCORES, /* a classifier's dictionary: a score for each label, in order */
    OM_FEATURE_NUMBER, /* a detector's threshold, float64 [1] */
    OM_FEATURE_STATE   /* an array that lasts from call to call */
} om_feature_kind;

/* Makes a float port of shape [1, 3 or 1, H, W] an image. For an input the writer adds the arithmetic, so the graph is
 * unchanged and sees pixel * scale + bias. An output gives value * scale + bias, which the graph must compute. */
typedef struct om_image {
    const char *name;         /* the port's, as in the source model */
    om_feature_kind kind;     /* RGB, BGR or GREY */
    double scale[3], bias[3]; /* by channel; a NeuralNetwork takes only the first scale */
} om_image;

/* What Core ML makes of a model's scores. */
typedef struct om_classes {
    int count; /* 0 if the model is neither a classifier nor a detector */
    const char *const *labels;
    /* A classifier's float32 output, by its name in the source model. NULL for a detector, whose two outputs are
     * float32 scores [boxes, labels] and boxes [boxes, 4], which go to a stage of non-maximum suppression. */
    const char *probabilities;
    double iou_threshold, confidence_threshold;
} om_classes;

typedef struct om_property {
    const char *key, *value;
} om_property;

/* What Xcode shows. Any string may be NULL. */
typedef struct om_model_metadata {
    const char *description, *author, *version, *licence;
    const om_property *properties; /* of equal keys the last is kept; keys that begin with "onemil." are dropped */
    int n_properties;
} om_model_metadata;

/* The shapes that an input of a flexible program takes. */
typedef struct om_shape_set {
    om_ints usual;
    int count; /* it takes these shapes, */
    const om_ints *shapes;
    om_ints lower, upper; /* or, if there are none, sizes in these inclusive bounds */
} om_shape_set;

typedef struct om_write_options {
    om_target target;
    const om_shape_set *flexible; /* by input, for an ML Program whose sizes vary; else NULL */
    const om_image *images, *image_outputs;
    int n_images, n_image_outputs;
    om_classes classes;
    om_model_metadata metadata;
    /* Told of the weight bytes written so far; may be NULL. Returning false stops the write with OM_INTERRUPTED. */
    bool (*progress)(void *context, uint64_t done, uint64_t total);
    /* Whether a constant goes into the program itself, however large; may be NULL. Keeping those that depend on shapes
     * there gives the variants of a model equal weight files. */
    bool (*keep_inline)(void *context, om_value leaf);
    void *context;
} om_write_options;

/* Checks the graph against Core ML's rules and creates `path`: a .mlpackage folder or a .mlmodel file. The features
 * are the ports with OM_ROUTE_PROGRAM, in order, and the metadata records every port's name and type in the source
 * model. Equal graphs give equal bytes. A failure may leave part of the output, so write inside an om_stage. */
om_status om_coreml_write(om_graph *g, const om_write_options *options, const char *path, om_error *error);

/* Whether the program for a legalised graph would compute a size from a shape, which the Neural Engine cannot. `*first`
 * is then the first node that needs one, or NULL. What keeps it from being written is recorded in `g`. */
bool om_coreml_computes_sizes(om_graph *g, const om_target *target, const om_origin **first);

typedef struct om_named_graph {
    const char *name;
    om_graph *graph;
} om_named_graph;

/* The same for variants of one model, as an ios18 package whose functions share their weights. The first is the
 * default. */
om_status om_coreml_write_functions(const om_named_graph *functions, int count, const om_write_options *options,
                                    const char *path, om_error *error);

typedef struct om_feature {
    const char *name;
    om_type type;            /* as Core ML takes it; for a flexible input, its default shape */
    const char *source_name; /* from our metadata; else the same as `name` and `type` */
    om_type source_type;
    om_feature_kind kind;
    double usual_number; /* what an OM_FEATURE_NUMBER is unless it is given */
    bool flexible;       /* an input that takes other shapes, or an output whose shape only om_coreml_raise tells */
    int n_shapes;        /* a flexible input takes these shapes, */
    const om_ints *shapes;
    om_ints lower, upper; /* or, if there are none, sizes in these inclusive bounds. An upper bound of -1 is no bound */
    int64_t below;        /* from our metadata: if positive, an input whose elements lie in [0, below) */
} om_feature;

/* An input or output of the source model. */
typedef struct om_source_port {
    const char *name;
    om_type type;
    int feature;      /* its position among the features; -1 if it has none, as for an input that nothing reads */
    unsigned varying; /* in a flexible program of ours, a bit for each axis whose size in `type` is only an example */
    const char *const *sizes; /* by axis, as om_size_spell writes them; may be NULL */
    bool is_size;             /* an input of a capacity program that holds the size `sizes[0]` */
    om_port_role role;
} om_source_port;

typedef struct om_interface {
    const char *function; /* "main", unless the file has several */
    int n_inputs, n_outputs;
    const om_feature *inputs, *outputs;
    int n_source_inputs, n_source_outputs; /* in a file that we did not write, these repeat the features */
    const om_source_port *source_inputs, *source_outputs;
    /* In a file that was read: the inputs of sizes and noise, and the outputs of counts and the fault, which follow the
     * source's own. */
    int n_extra_inputs, n_extra_outputs;
    int n_faults;
    const char *const *faults;
    int n_conditions; /* what the model demands of its sizes, as om_condition_spell writes it */
    const char *const *conditions;
    int n_labels; /* a classifier's; integers are spelled in decimal */
    const char *const *labels;
    bool string_labels;
    int n_states; /* arrays of fixed shapes that the caller keeps between calls; none of the above */
    const om_feature *states;
} om_interface;

/* An open file, with its weights mapped. Read-only, so threads may share it. */
typedef struct om_coreml_file om_coreml_file;

om_status om_coreml_open(const char *path, om_coreml_file **out, om_error *error);
/* The same from private copies of its files, so that they may change while it is open. */
om_status om_coreml_open_snapshot(const char *path, om_coreml_file **out, om_error *error);
void om_coreml_close(om_coreml_file *file);
/* That of the chosen function, or else of the default one. */
const om_interface *om_coreml_interface(const om_coreml_file *file);
/* Picks one function of a multifunction package. Call it before threads share the file. */
om_status om_coreml_choose_function(om_coreml_file *file, const char *name, om_error *error);
/* NULL if it has none of that name. */
const om_interface *om_coreml_find_function(const om_coreml_file *file, const char *name);
bool om_coreml_has_functions(const om_coreml_file *file);
/* The functions among which shapes may choose: all of them in a package of ours, unless one was chosen. */
int om_coreml_candidates(const om_coreml_file *file, const om_interface **out);
/* The first candidate that takes inputs of these shapes, one for each input of the source model. A sole candidate is
 * not asked. */
om_status om_coreml_function_for(const om_coreml_file *file, const om_tensor *source_inputs, const om_interface **out,
                                 om_error *error);
/* Refuses inputs, one for each of the source model's, whose sizes break the ties and conditions that a file of ours
 * records. */
om_status om_coreml_check_sizes(const om_interface *function, const om_tensor *source_inputs, om_error *error);
/* Whether the port is padded to a capacity, which is its `type`. */
bool om_is_padded(const om_source_port *port, const om_feature *features);
/* The shape that a port has for such inputs and for these output features, which may be NULL. False if the file does
 * not tell. */
bool om_coreml_shape_of(const om_interface *function, const om_source_port *port, const om_tensor *source_inputs,
                        const om_tensor *results, om_ints *out);
/* Hashes the weights on all threads, which each om_coreml_raise otherwise does on one. Call it before threads share the
 * file. */
void om_coreml_digest_weights(om_coreml_file *file, om_pool *pool);
/* Whether we wrote the file, and no other tool has rewritten it. */
bool om_coreml_is_ours(const om_coreml_file *file);

/* A detector is a pipeline of a network and Core ML's non-maximum suppression. Its interface is the pipeline's, and
 * only the network can be raised. This gives the network's, or NULL for a file of any other kind. */
const om_interface *om_coreml_detector_network(const om_coreml_file *file);
/* The rest of the pipeline. `inputs` and `outputs` have a tensor for each of its features, and `found` for each output
 * of the network. The caller frees the data of `outputs`, also after a failure. */
om_status om_coreml_suppress(const om_coreml_file *file, const om_tensor *inputs, const om_tensor *found,
                             om_tensor *outputs, om_error *error);

/* The om_origin index of the op that makes the value of this name, which is how a compute plan knows an op; or -1. */
int om_coreml_source_node(const om_coreml_file *file, const char *value_name);

/* `type` is an op's name in MIL, or a layer's kind. `half` tells that it gives float16 by its own type. */
typedef void om_op_visitor(void *context, const char *type, bool half);
/* Visits the ops of the chosen function, other than plain constants and those in nested blocks. */
void om_coreml_visit_ops(const om_coreml_file *file, om_op_visitor *visit, void *context);

/* Fails on the first of Core ML's rules that the file breaks. For a file that is not ours, treat that as a warning. */
om_status om_coreml_check(const om_coreml_file *file, om_error *error);

typedef struct om_violation {
    const char *rule;    /* its name in docs/fidelity.md */
    const char *message; /* the place and the cause; valid during the call */
    bool caution;        /* a fault that is unconfirmed or hits only some devices. om_coreml_check passes it */
} om_violation;

/* Returning false ends the search. */
typedef bool om_violation_visitor(void *context, const om_violation *violation);
/* Tells `visit` of every violation. Fails only if memory runs out. */
om_status om_coreml_violations(const om_coreml_file *file, om_violation_visitor *visit, void *context, om_error *error);

typedef enum {
    OM_RAISED,
    OM_RAISE_FAILED,
    OM_RAISE_NEEDS_VALUES /* a shape or a branch depends on data: raise again for each call, with every input's data */
} om_raise_result;

/* Builds one of the file's functions in the empty graph `g`, with a port for each feature and state. `inputs`
 * gives each input's type, whose shape must be one that the feature takes; any dtype is converted. An input whose data
 * is not NULL becomes a constant. Origins name the file's ops, and in a file of ours have the index of the source node.
 * The graph borrows the file's weights. Unless the result is OM_RAISED, `g` holds an error. */
om_raise_result om_coreml_raise(om_graph *g, const om_coreml_file *file, const om_interface *interface,
                                const om_tensor *inputs);

#endif
