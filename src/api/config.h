/* What an om_config holds: the provider's options, and those that only the jobs read. */
#ifndef OM_API_CONFIG_H
#define OM_API_CONFIG_H

#include "compile/compile.h"
#include "compile/decoder.h"
#include "onemil.h"
#include "runtime/log.h"

/* NAME=VALUE, about one input or output. */
typedef struct om_assignment {
    const char *name, *value;
} om_assignment;

typedef OM_LIST(om_assignment) om_assignments;

struct om_config {
    om_options options;
    bool auto_precision, force, segmenter;
    om_weight_format weights;
    const char *default_dims, *default_keep_fp32,
        *default_scales; /* from ONEMIL_OPTIONS: a list that is set replaces them */
    om_dims capacities;  /* Dims has a range for each */
    om_onnx_bounds bounds;
    om_assignments shapes, input_files, renames;
    om_names images, image_outputs, outputs;
    om_dtype io_precision;                                         /* OM_NO_DTYPE unless set */
    const char *labels, *detector, *data, *ort_library, *function; /* NULL unless set */
    double tolerance;                                              /* 0 unless set */
    int runs;                                                      /* likewise */
    int kv_cache, prefill;                                         /* likewise */
    int prompt_tokens, new_tokens;                                 /* likewise */
    bool has_prefill, has_decoder_form;
    om_decoder_form decoder_form;
    om_log log;
    om_progress_handler *progress;
    void *progress_context;
    om_arena arena;
};

/* `config`, or else `defaults` once it is filled, which needs no freeing. */
const om_config *om_config_or_defaults(const om_config *config, om_config *defaults);

/* Sets the recipe's compression. int4 raises its target to ios18, unless the user has chosen one. */
om_status om_apply_weights_option(const om_config *config, om_recipe *recipe, om_error *error);

/* "1x3x224x224", "1,3,224,224" or either in brackets. */
bool om_parse_shape(const char *text, om_ints *lower, om_ints *upper);
/* A finite decimal or a fraction such as 1/255, whatever the locale. Moves `*text` past it. */
bool om_parse_real(const char **text, double *out);

#endif
