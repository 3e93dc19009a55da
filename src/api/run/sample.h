/* The tensors that a job feeds a model: read from the files that the options name, or sized and made up. */
#ifndef OM_API_RUN_SAMPLE_H
#define OM_API_RUN_SAMPLE_H

#include "api/job.h"
#include "api/slot.h"

/* The job owns its tensors. */
typedef struct om_sample {
    const char *folder;  /* NULL without Data */
    bool is_picture;     /* `folder` is then the file of the first input */
    om_tensor *inputs;   /* one that no file gave has no data, and no dtype until it is sized */
    om_tensor *expected; /* NULL unless they were asked for and the folder has them */
} om_sample;

typedef OM_LIST(om_sample) om_samples;

/* One sample, or one for each test_data_set_N folder or picture if Data names a folder of those. */
om_status om_read_samples(om_job *job, const om_signature *signature, bool with_outputs, om_samples *out,
                          om_error *error);

/* The remedy for a search that has none. */
const char *om_how_to_give_samples(const om_config *config);

/* OM_INVALID if an input that the model reads has no file. */
om_status om_require_inputs(om_slots inputs, const om_sample *sample, om_error *error);

typedef struct om_sizing {
    bool largest;      /* of the sizes that Dims gives, rather than the smallest */
    bool guess;        /* a size for each dimension that stays open */
    om_slots defaults; /* a Core ML file's inputs, whose shapes come before guesses */
    bool varies;       /* from those shapes, along the axes that the file leaves open */
} om_sizing;

/* Types the inputs that have no type yet from Shape, Dims and the dimensions that they share with other inputs.
 * Those that stay open keep OM_NO_DTYPE. */
om_status om_size_inputs(om_job *job, om_slots inputs, om_sizing sizing, om_tensor *tensors, om_error *error);

/* An input that indexes a table of at most `size` entries; 0 if none is known. */
typedef struct om_known_table {
    int input;
    int64_t size;
} om_known_table;

/* Fills the inputs that have a type and no data with values that suit what they are: token ids within their table,
 * masks, positions, or noise. Always the same values. `model` may be NULL. */
om_status om_fill_inputs(om_job *job, const om_onnx_model *model, om_slots inputs, om_known_table known,
                         om_tensor *tensors, om_error *error);
/* Sizes them first. */
om_status om_generate_inputs(om_job *job, const om_onnx_model *model, om_slots inputs, om_sizing sizing,
                             om_tensor *tensors, om_error *error);

/* A copy of `tensors` as om_lower takes them: with data only where lowering needs it. */
om_status om_lowering_inputs(om_job *job, const om_onnx_model *model, const om_tensor *tensors, om_tensor **out,
                             bool **needed, om_error *error);

/* Appends " (x float32[1,4], ...)" to the text, and the member "inputs". */
void om_report_inputs(om_job *job, om_slots inputs, const om_tensor *tensors);

#endif
