/* What a format supplies to coreml.h, and what it is given in return. */
#ifndef OM_COREML_FORMAT_H
#define OM_COREML_FORMAT_H

#include "base/file.h"
#include "base/map.h"
#include "coreml/checker.h"

typedef struct om_format_def {
    /* Sets the description's version, checks the rules, and creates `path`. */
    om_status (*write)(om_graph *g, const om_write_options *options, om_description *description, const char *path,
                       om_error *error);
    /* Reads `message`, which is the Model's field `field`, into `file->body`. The description has been read. */
    om_status (*parse)(om_coreml_file *file, uint32_t field, om_bytes message, om_error *error);
    /* Frees what a body holds outside the file's arena, also after a failed parse. May be NULL. */
    void (*close)(void *body);
    /* The rules for features have been checked. */
    void (*check)(om_checker *checker, const om_coreml_file *file);
    /* Gets a value for each input feature, with that feature's dtype, and gives one for each output feature. In
     * both lists the states follow. */
    om_raise_result (*raise)(om_graph *g, const om_coreml_file *file, const om_interface *interface,
                             const om_value *inputs, om_value *outputs);
    /* See om_coreml_source_node. May be NULL. */
    int (*source_node)(const om_coreml_file *file, const char *value_name);
    void (*visit_ops)(const om_coreml_file *file, om_op_visitor *visit, void *context);
} om_format_def;

extern const om_format_def om_program_format, om_network_format;

typedef struct om_side_file {
    const char *name;
    om_mapping mapping;
} om_side_file;

typedef struct om_stored_weight {
    om_bytes bytes;
    om_digest digest; /* all zero until om_coreml_digest_weights */
} om_stored_weight;

struct om_coreml_file {
    om_arena arena;
    om_file_mapper *map;
    om_mapping model;
    om_path model_path;
    OM_LIST(om_side_file) side_files;
    OM_LIST(om_stored_weight *) weights;
    om_map weight_places;
    om_description description;   /* of the program or network, */
    struct om_detector *detector; /* and the pipeline around that, or NULL */
    bool function_chosen;
    const om_format_def *format;
    void *body;
};

/* Maps a file that the model names as "@model_path/...", for as long as the model is open. */
om_status om_coreml_side_file(om_coreml_file *file, om_bytes name, om_mapping *out, om_error *error);

/* Lists a part of a side file as a weight, once however many functions use it. Gives its digest's place, or NULL if
 * memory runs out. */
const om_digest *om_coreml_add_weight(om_coreml_file *file, om_bytes bytes);

/* Protobuf's limit on a message. */
#define OM_MAX_MODEL_BYTES ((size_t)INT32_MAX)

#endif
