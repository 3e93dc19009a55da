/* The stages that an ML Program goes through:
 *
 *     graph - emit - program - check - encode - file - parse - program - check - raise - graph */
#ifndef OM_COREML_PROGRAM_PROGRAM_H
#define OM_COREML_PROGRAM_PROGRAM_H

#include "coreml/format.h"
#include "coreml/program/blobs.h"

/* Adds a legalised graph to `program` as the function `name`, and its weights to `blobs`. Both then borrow from it. */
om_status om_mil_emit(om_mil_program *program, om_blobs *blobs, om_graph *g, const om_write_options *options,
                      const char *name, om_error *error);

/* Checks an emitted program, and creates its package. */
om_status om_mil_write(const om_mil_program *program, const om_blobs *blobs, const om_description *description,
                       const om_write_options *options, const char *path, om_error *error);

/* Appends the fields of a Program message. The program has no nested blocks. */
void om_mil_encode(const om_mil_program *program, om_text *out);
/* Reads a Program message. The program borrows from `file`, which maps its weight files. */
om_status om_mil_parse(om_mil_program *program, om_coreml_file *file, om_bytes message, om_error *error);

void om_mil_check(om_checker *checker, const om_mil_program *program, const om_description *description);

/* See om_format_def. */
om_raise_result om_mil_raise(om_graph *g, const om_coreml_file *file, const om_interface *interface,
                             const om_value *inputs, om_value *outputs);

#endif
