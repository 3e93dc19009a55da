/* What `convert` makes of a family: a static model, one flexible program, or a function for each member. */
#ifndef OM_API_CONVERT_CONVERSION_H
#define OM_API_CONVERT_CONVERSION_H

#include "api/job.h"
#include "compile/merge.h"

/* The job owns all of it. */
typedef struct om_conversion {
    om_family family; /* its target is the file's */
    om_graph *graph;  /* the model's, the template's or the default function's */
    om_merge *merge;  /* for a flexible program */
    OM_LIST(om_named_graph) functions;
    om_error obstacle; /* why there are functions */
} om_conversion;

/* OM_UNSUPPORTED names what prevents it, and the remedy. */
om_status om_conversion_compile(om_job *job, const om_family *family, om_conversion *out, om_error *error);
om_status om_conversion_write(const om_conversion *conversion, om_write_options options, const char *path,
                              om_error *error);
/* Says which sizes it takes and how that was checked, in the text and as the member "shapes". */
void om_conversion_report(om_job *job, const om_conversion *conversion);

#endif
