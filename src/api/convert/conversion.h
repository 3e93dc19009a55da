/* What `convert` makes of a family: a static model, one flexible program, or a function for each member. */
#ifndef OM_API_CONVERT_CONVERSION_H
#define OM_API_CONVERT_CONVERSION_H

#include "api/job.h"
#include "compile/decoder.h"
#include "compile/flexible.h"

enum { OM_FIRST_IOS_WITH_FUNCTIONS = 18 };

/* The job owns all of it. */
typedef struct om_conversion {
    om_family family;             /* its target is the file's */
    om_graph *graph;              /* the model's, or the default function's */
    om_members members;           /* unless a dimension has a range */
    om_flexible_program flexible; /* if it has a graph */
    OM_LIST(om_named_graph) functions;
    om_ints least;             /* for capacity programs: by dimension, the least size that they take */
    om_error obstacle;         /* why there are functions */
    const om_decoder *decoder; /* or NULL. With one, `functions` lists even a single one */
    om_decoder_form form;
    int64_t prefill;
    bool encodes; /* the decoder has the function OM_ENCODE, even if the package leaves it out */
} om_conversion;

/* "batch_1_seq_64", in the job's arena. NULL if memory ran out. */
const char *om_function_name(om_job *job, const om_family *f, om_ints sizes);
/* Always OM_UNSUPPORTED. */
om_status om_refuse_family(const om_family *f, const char *cause, const char *remedy, om_error *error);
/* capacities.c: a program for each combination of the job's capacities. */
om_status om_compile_capacities(om_job *job, om_conversion *conversion, om_error *error);

/* decoder.c, in place of om_conversion_compile. Of the family it needs only the recipe and `prepare`. */
om_status om_compile_decoder(om_job *job, const om_family *family, const om_decoder *decoder, om_conversion *out,
                             om_error *error);
/* decoder_report.c, in place of om_conversion_report and the Swift. */
void om_decoder_report(om_job *job, const om_conversion *p, const char *path);

/* OM_UNSUPPORTED names what prevents it, and the remedy. */
om_status om_conversion_compile(om_job *job, const om_family *family, om_conversion *out, om_error *error);
om_status om_conversion_write(const om_conversion *conversion, om_write_options options, const char *path,
                              om_error *error);
/* The default one, or NULL if the file has no named functions. */
const char *om_conversion_function(const om_conversion *conversion);
bool om_conversion_avoids_neural_engine(const om_conversion *conversion);
/* Says which sizes it takes and which compute units suit it, in the text and as the member "shapes". */
void om_conversion_report(om_job *job, const om_conversion *conversion);

#endif
