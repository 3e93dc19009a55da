/* Looks up fields of protobuf messages. */
#include "coreml/message.h"

om_bytes om_field_bytes(om_message_reader *reader, om_bytes message, uint32_t field)
{
    om_bytes found = {0};
    for (om_wire w = om_wire_open(message, &reader->fault); om_wire_next(&w);)
        if (w.field == field)
            found = om_wire_bytes(&w);
    return found;
}

int64_t om_field_int(om_message_reader *reader, om_bytes message, uint32_t field)
{
    int64_t found = 0;
    for (om_wire w = om_wire_open(message, &reader->fault); om_wire_next(&w);)
        if (w.field == field)
            found = om_wire_int(&w);
    return found;
}

int om_field_count(om_message_reader *reader, om_bytes message, uint32_t field)
{
    int count = 0;
    for (om_wire w = om_wire_open(message, &reader->fault); om_wire_next(&w);)
        count += w.field == field;
    return count;
}

const char *om_field_string(om_message_reader *reader, om_bytes message, uint32_t field)
{
    om_bytes bytes = om_field_bytes(reader, message, field);
    return bytes.size ? om_arena_string(reader->arena, (const char *)bytes.data, bytes.size) : "";
}
