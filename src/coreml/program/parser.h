/* What the two halves of the parser share. */
#ifndef OM_COREML_PROGRAM_PARSER_H
#define OM_COREML_PROGRAM_PARSER_H

#include "coreml/message.h"
#include "coreml/program/fields.h"
#include "coreml/program/program.h"

/* Reads a ValueType message. */
om_status om_mil_parse_type(om_message_reader *r, om_bytes message, om_mil_type *out);
/* Reads a Value message into the type and data of `var`. */
om_status om_mil_parse_value(om_message_reader *r, om_coreml_file *file, om_bytes message, om_mil_var *var);

#endif
