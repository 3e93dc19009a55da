#include "base/wire.h"

#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Weights are used where they lie in the file, which needs a little-endian machine."
#endif

enum { LONGEST_VARINT = 10, LARGEST_FIELD = (1 << 29) - 1 };

static bool set_fault(om_wire_fault *fault, om_wire_fault cause)
{
    if (*fault == OM_WIRE_SOUND)
        *fault = cause;
    return false;
}

static bool take_bytes(om_bytes *rest, uint64_t size, om_bytes *out, om_wire_fault *fault)
{
    if (size > rest->size)
        return set_fault(fault, OM_WIRE_TRUNCATED);
    *out = (om_bytes){rest->data, size};
    *rest = (om_bytes){rest->data + size, rest->size - size};
    return true;
}

static bool take_long_varint(om_bytes *rest, uint64_t *number, om_wire_fault *fault)
{
    *number = 0;
    for (int i = 0; i < LONGEST_VARINT; i++) {
        if (!rest->size)
            return set_fault(fault, OM_WIRE_TRUNCATED);
        uint8_t byte = *rest->data++;
        rest->size--;
        *number |= (uint64_t)(byte & 0x7F) << 7 * i;
        if (byte < 0x80)
            return true;
    }
    return set_fault(fault, OM_WIRE_MALFORMED);
}

/* Nearly every tag and length is one byte. */
static inline bool take_varint(om_bytes *rest, uint64_t *number, om_wire_fault *fault)
{
    if (!rest->size || *rest->data >= 0x80)
        return take_long_varint(rest, number, fault);
    *number = *rest->data++;
    rest->size--;
    return true;
}

static bool take_scalar(om_bytes *rest, om_wire_type type, uint64_t *number, om_bytes *bytes, om_wire_fault *fault)
{
    if (type == OM_WIRE_VARINT)
        return take_varint(rest, number, fault);
    if (type != OM_WIRE_FIXED32 && type != OM_WIRE_FIXED64)
        return set_fault(fault, OM_WIRE_MALFORMED);
    if (!take_bytes(rest, type == OM_WIRE_FIXED32 ? 4 : 8, bytes, fault))
        return false;
    *number = 0;
    memcpy(number, bytes->data, bytes->size);
    return true;
}

om_wire om_wire_open(om_bytes message, om_wire_fault *fault)
{
    return (om_wire){.rest = message, .fault = fault};
}

bool om_wire_next(om_wire *wire)
{
    uint64_t tag = 0;
    if (*wire->fault || !wire->rest.size || !take_varint(&wire->rest, &tag, wire->fault))
        return false;
    if (tag >> 3 == 0 || tag >> 3 > LARGEST_FIELD)
        return set_fault(wire->fault, OM_WIRE_MALFORMED);
    wire->field = (uint32_t)(tag >> 3);
    wire->type = (om_wire_type)(tag & 7);
    wire->number = 0;
    wire->bytes = (om_bytes){0};
    if (wire->type != OM_WIRE_BYTES)
        return take_scalar(&wire->rest, wire->type, &wire->number, &wire->bytes, wire->fault);
    uint64_t size = 0;
    return take_varint(&wire->rest, &size, wire->fault) && take_bytes(&wire->rest, size, &wire->bytes, wire->fault);
}

static bool expect(const om_wire *wire, om_wire_type type)
{
    return wire->type == type || set_fault(wire->fault, OM_WIRE_MALFORMED);
}

om_bytes om_wire_bytes(const om_wire *wire)
{
    return expect(wire, OM_WIRE_BYTES) ? wire->bytes : (om_bytes){0};
}

om_wire om_wire_enter(const om_wire *wire)
{
    return om_wire_open(om_wire_bytes(wire), wire->fault);
}

int64_t om_wire_int(const om_wire *wire)
{
    return expect(wire, OM_WIRE_VARINT) ? (int64_t)wire->number : 0;
}

float om_wire_float(const om_wire *wire)
{
    float value = 0;
    if (expect(wire, OM_WIRE_FIXED32))
        memcpy(&value, &wire->number, sizeof value);
    return value;
}

om_wire_items om_wire_repeated(const om_wire *wire, om_wire_type type)
{
    if (wire->type == type)
        return (om_wire_items){.number = wire->number, .type = type, .single = true, .fault = wire->fault};
    return (om_wire_items){.type = type, .rest = om_wire_bytes(wire), .fault = wire->fault};
}

bool om_wire_item(om_wire_items *items)
{
    if (items->single) {
        items->single = false;
        return true;
    }
    om_bytes bytes;
    return !*items->fault && items->rest.size &&
           take_scalar(&items->rest, items->type, &items->number, &bytes, items->fault);
}

bool om_bytes_equal(om_bytes bytes, const char *text)
{
    return bytes.size == strlen(text) && (!bytes.size || memcmp(bytes.data, text, bytes.size) == 0);
}

static size_t encode_varint(uint8_t *out, uint64_t value)
{
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        out[size++] = (uint8_t)(value | 0x80);
    out[size++] = (uint8_t)value;
    return size;
}

size_t om_varint_size(uint64_t value)
{
    uint8_t bytes[LONGEST_VARINT];
    return encode_varint(bytes, value);
}

void om_put_varint(om_text *out, uint64_t value)
{
    uint8_t bytes[LONGEST_VARINT];
    om_text_append(out, bytes, encode_varint(bytes, value));
}

static void put_tag(om_text *out, uint32_t field, om_wire_type type)
{
    om_put_varint(out, (uint64_t)field << 3 | type);
}

void om_put_int(om_text *out, uint32_t field, int64_t value)
{
    put_tag(out, field, OM_WIRE_VARINT);
    om_put_varint(out, (uint64_t)value);
}

void om_put_float(om_text *out, uint32_t field, float value)
{
    put_tag(out, field, OM_WIRE_FIXED32);
    om_text_append(out, &value, sizeof value);
}

void om_put_double(om_text *out, uint32_t field, double value)
{
    put_tag(out, field, OM_WIRE_FIXED64);
    om_text_append(out, &value, sizeof value);
}

void om_put_header(om_text *out, uint32_t field, size_t size)
{
    put_tag(out, field, OM_WIRE_BYTES);
    om_put_varint(out, size);
}

void om_put_bytes(om_text *out, uint32_t field, const void *data, size_t size)
{
    om_put_header(out, field, size);
    om_text_append(out, data, size);
}

void om_put_string(om_text *out, uint32_t field, const char *text)
{
    om_put_bytes(out, field, text, strlen(text));
}

void om_put_packed_ints(om_text *out, uint32_t field, const int64_t *values, size_t count)
{
    size_t begun = om_begin_message(out, field);
    for (size_t i = 0; i < count; i++)
        om_put_varint(out, (uint64_t)values[i]);
    om_end_message(out, begun);
}

/* One byte is set aside for the length, which serves most messages; a longer one is moved up when it ends. */
size_t om_begin_message(om_text *out, uint32_t field)
{
    om_put_header(out, field, 0);
    return out->size;
}

void om_end_message(om_text *out, size_t begun)
{
    uint8_t length[LONGEST_VARINT];
    size_t size = out->size - begun;
    size_t extra = encode_varint(length, size) - 1;
    om_text_append(out, length, extra);
    if (out->failed)
        return;
    if (extra)
        memmove(out->data + begun + extra, out->data + begun, size);
    memcpy(out->data + begun - 1, length, extra + 1);
}
