/* Looking up one field of a small protobuf message. As in protobuf, the last of a repeated field counts. */
#ifndef OM_COREML_MESSAGE_H
#define OM_COREML_MESSAGE_H

#include "base/wire.h"

typedef struct om_message_reader {
    om_arena *arena;
    om_wire_fault fault;
    om_error *error;
} om_message_reader;

/* A missing field has NULL data, is 0, or is "". */
om_bytes om_field_bytes(om_message_reader *reader, om_bytes message, uint32_t field);
int64_t om_field_int(om_message_reader *reader, om_bytes message, uint32_t field);
/* A copy in the arena; NULL if memory ran out. */
const char *om_field_string(om_message_reader *reader, om_bytes message, uint32_t field);
int om_field_count(om_message_reader *reader, om_bytes message, uint32_t field);

#endif
