/* The names of a model's classes, from a file as people save one, or from the model's metadata. */
#ifndef OM_API_APP_LABELS_H
#define OM_API_APP_LABELS_H

#include "api/job.h"

/* A label for each line; or JSON: a list, an object from numbers to labels, or one that has that as "id2label"; or such
 * an object as Python prints it. Labels are made to differ, with a warning. They live in the job's arena. */
om_status om_read_labels(om_job *job, const char *path, om_names *out, om_error *error);
/* The same for text in UTF-8. `source` names it in messages. */
om_status om_parse_labels(om_job *job, const char *text, const char *source, om_names *out, om_error *error);

#endif
