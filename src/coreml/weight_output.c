#include "coreml/weight_output.h"

#include <string.h>

#include "ir/constant.h"

static bool write_bytes(void *context, const void *data, size_t size)
{
    om_weight_output *out = context;
    om_write(out->writer, data, size);
    out->done += size;
    if (out->options->progress && !out->options->progress(out->options->context, out->done, out->total))
        out->interrupted = true;
    return !out->interrupted && !om_writer_failed(out->writer);
}

enum { OCTET = 8 }; /* so many elements fill `bits` bytes */

typedef struct packer {
    om_weight_output *out;
    om_bit_packing packing;
    size_t count;
    uint8_t elements[1 << 15];
} packer;

static uint64_t pack_octet(const uint8_t *elements, om_bit_packing packing)
{
    uint64_t word = 0, mask = (1U << packing.bits) - 1;
#pragma GCC unroll 8
    for (int k = 0; k < OCTET; k++)
        word = word << packing.bits |
               ((unsigned)(elements[packing.high_first ? k : OCTET - 1 - k] + packing.excess) & mask);
    return packing.high_first ? __builtin_bswap64(word << (64 - OCTET * packing.bits)) : word;
}

/* Packs in place. The bits after the last element are zeros. */
static bool flush(packer *p)
{
    om_bit_packing packing = p->packing;
    size_t count = p->count, bits = (size_t)packing.bits;
    memset(p->elements + count, -packing.excess, -count % OCTET);
    for (size_t i = 0; i * OCTET < count; i++) {
        uint64_t word = pack_octet(p->elements + i * OCTET, packing);
        memcpy(p->elements + i * bits, &word, sizeof word);
    }
    p->count = 0;
    return write_bytes(p->out, p->elements, (count * bits + 7) / 8);
}

static bool pack(void *context, const void *data, size_t size)
{
    packer *p = context;
    for (size_t done = 0; done < size;) {
        size_t piece = OM_MIN(size - done, sizeof p->elements - p->count);
        memcpy(p->elements + p->count, (const char *)data + done, piece);
        done += piece;
        p->count += piece;
        if (p->count == sizeof p->elements && !flush(p))
            return false;
    }
    return true;
}

size_t om_packed_size(om_value value, om_bit_packing packing)
{
    size_t size = om_type_bytes(&value->type);
    return packing.bits ? (size * (size_t)packing.bits + 7) / 8 : size;
}

bool om_write_weight(om_weight_output *out, om_graph *g, om_value value, om_bit_packing packing)
{
    if (packing.bits % 8 == 0 && !packing.excess)
        return om_stream(g, value, write_bytes, out);
    packer p = {.out = out, .packing = packing};
    return om_stream(g, value, pack, &p) && flush(&p);
}

om_status om_finish_weights(om_weight_output *out, om_error *error)
{
    OM_TRY(om_writer_close(out->writer, error));
    return out->interrupted ? om_error_set(error, OM_INTERRUPTED, "stopped while writing the weights") : OM_OK;
}
