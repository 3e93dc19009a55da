/* Runs chains, and the kernels that are chains: the elementwise ops and dequantize. */
#include "kernels/chain.h"

#include <string.h>

#include "kernels/kernels.h"
#include "kernels/rows.h"

enum { BLOCK_BYTES = 4096, REGISTERS = OM_MAX_SOURCES + OM_MAX_LINKS };
_Static_assert(REGISTERS <= 32, "a set of registers is a uint32_t");

/* The extra cache line keeps buffers from sharing the low bits of their addresses, which stalls loads. */
typedef struct buffer {
    _Alignas(64) union {
        char bytes[BLOCK_BYTES + 64];
        float floats[BLOCK_BYTES / sizeof(float)];
    };
} buffer;

typedef struct job {
    const om_chain *chain;
    const void *const *data;
    char *out;
    const om_float_rows *floats;
    int64_t block;
    int64_t cut;            /* no block crosses a multiple of this, so that long rows are read where they lie */
    int slot[OM_MAX_LINKS]; /* each link's buffer */
} job;

static void collect(char *to, const char *from, const om_walk *walk, om_cursor *at, int64_t count, int64_t width)
{
    int last = walk->depth - 1;
    om_loop inner = walk->loop[last];
    while (count > 0) {
        int64_t n = OM_MIN(count, inner.size - at->at[last]);
        om_copy_loop(to, from + at->from * width, (om_loop){n, inner.from, 1}, (size_t)width);
        to += n * width;
        count -= n;
        at->at[last] += n - 1;
        at->from += (n - 1) * inner.from;
        at->to += (n - 1) * inner.to;
        om_walk_next(walk, at);
    }
}

/* A short row that repeats, such as a bias, is collected once and then doubled. */
static void collect_repeating(char *to, const char *from, const om_walk *walk, om_cursor *at, int64_t count,
                              int64_t width)
{
    bool repeats = walk->depth == 2 && walk->loop[0].from == 0;
    int64_t done = repeats ? OM_MIN(count, walk->loop[1].size) : count;
    collect(to, from, walk, at, done, width);
    for (; done < count; done *= 2)
        memcpy(to + done * width, to, (size_t)(OM_MIN(done, count - done) * width));
}

/* Elements [begin, begin + count) of a source: where they lie if that is possible, else in `own`. */
static om_row fetch(const job *j, int index, int64_t begin, int64_t count, buffer *own, buffer *spare)
{
    const om_source *source = &j->chain->sources[index];
    const om_walk *walk = &source->view.walk;
    int64_t width = (int64_t)om_dtype_size(source->dtype);
    const char *first = (const char *)j->data[index] + source->view.first * width;
    om_row row = {first, om_held_dtype(source->dtype), 0};
    if (walk->depth > 0) {
        om_cursor at;
        om_walk_seek(walk, begin, &at);
        om_loop inner = walk->loop[walk->depth - 1];
        if (at.at[walk->depth - 1] + count <= inner.size && (inner.from == 0 || inner.from == 1)) {
            row.data = first + at.from * width;
            row.step = (int)inner.from;
        } else {
            buffer *to = source->dtype == OM_F16 ? spare : own;
            collect_repeating(to->bytes, first, walk, &at, count, width);
            row.data = to;
            row.step = 1;
        }
    }
    if (source->dtype == OM_F16) {
        j->floats->widen(own->floats, row.data, row.step ? count : 1);
        row.data = own;
    }
    return row;
}

/* Leaves a float16 result unrounded. If every operand is a single element, so is the result. */
static om_row apply(const job *j, const om_link *link, const om_row *registers, int64_t count, void *to)
{
    om_row in[3] = {0}, result = {to, om_held_dtype(link->dtype), 0};
    for (int k = 0; k < link->n_in; k++) {
        in[k] = registers[link->in[k]];
        result.step |= in[k].step;
    }
    if (result.step == 0) {
        count = 1;
        in[0].step = 1;
    }
    if (link->kind == OM_CAST && in[0].dtype == result.dtype)
        result.data = in[0].data;
    else
        om_row_apply(j->floats, link->kind, link->attr, result.dtype, to, in, count);
    return result;
}

/* The operand that a select takes throughout a block, or -1. Only a condition that repeats is worth a look. */
static int sole_choice(const job *j, const om_link *link, int64_t begin, int64_t count)
{
    if (link->kind != OM_SELECT || link->in[0] >= OM_MAX_SOURCES)
        return -1;
    const om_view *view = &j->chain->sources[link->in[0]].view;
    const om_walk *walk = &view->walk;
    const uint8_t *condition = (const uint8_t *)j->data[link->in[0]] + view->first;
    if (walk->depth == 0)
        return link->in[*condition ? 1 : 2];
    const int last = walk->depth - 1;
    const om_loop inner = walk->loop[last];
    if (inner.from != 0)
        return -1;
    om_cursor at;
    om_walk_seek(walk, begin, &at);
    const bool holds = condition[at.from];
    while ((count -= inner.size - at.at[last]) > 0) {
        at.at[last] = inner.size - 1;
        om_walk_next(walk, &at);
        if ((condition[at.from] != 0) != holds)
            return -1;
    }
    return link->in[holds ? 1 : 2];
}

/* A bit for each register that a block needs. A cache or a padded batch is mostly one side of a select. */
static uint32_t find_needs(const job *j, int64_t begin, int64_t count, int choices[OM_MAX_LINKS])
{
    const om_chain *chain = j->chain;
    uint32_t needs = 1U << (OM_MAX_SOURCES + chain->n_links - 1);
    for (int i = chain->n_links - 1; i >= 0; i--) {
        const om_link *link = &chain->links[i];
        if (!(needs >> (OM_MAX_SOURCES + i) & 1))
            continue;
        choices[i] = sole_choice(j, link, begin, count);
        for (int k = 0; k < link->n_in; k++)
            needs |= 1U << (choices[i] < 0 ? link->in[k] : choices[i]);
    }
    return needs;
}

static void run_block(const job *j, int64_t begin, int64_t count, buffer *buffers, buffer *spare)
{
    const om_chain *chain = j->chain;
    size_t width = om_dtype_size(chain->dtype);
    char *out = j->out + (size_t)begin * width;
    om_row registers[REGISTERS], result = {0};
    int choices[OM_MAX_LINKS] = {0};
    const uint32_t needs = find_needs(j, begin, count, choices);
    for (int i = 0; i < chain->n_sources; i++)
        if (needs >> i & 1)
            registers[i] = fetch(j, i, begin, count, &buffers[i], spare);

    for (int i = 0; i < chain->n_links; i++) {
        const om_link *link = &chain->links[i];
        if (!(needs >> (OM_MAX_SOURCES + i) & 1))
            continue;
        bool last = i == chain->n_links - 1;
        void *to = last && chain->dtype != OM_F16 ? out : buffers[OM_MAX_SOURCES + j->slot[i]].bytes;
        result = choices[i] >= 0 ? registers[choices[i]] : apply(j, link, registers, count, to);
        int64_t n = result.step ? count : 1;
        if (last && chain->dtype == OM_F16)
            j->floats->narrow((void *)out, result.data, n);
        else if (link->dtype == OM_F16)
            j->floats->round_half(to, result.data, n);
        else if (result.data != to)
            om_copy_loop(to, result.data, (om_loop){n, 1, 1}, om_dtype_size(result.dtype));
        result.data = to;
        registers[OM_MAX_SOURCES + i] = result;
    }
    if (result.step == 0 && count > 1)
        om_copy_loop(out + width, out, (om_loop){count - 1, 0, 1}, width);
}

static void run_blocks(void *context, int64_t begin, int64_t end, int thread)
{
    (void)thread;
    const job *j = context;
    buffer buffers[REGISTERS], spare;
    end = OM_MIN(end * j->block, j->chain->count);
    for (int64_t at = begin * j->block, count = 0; at < end; at += count) {
        count = OM_MIN(OM_MIN(j->block, end - at), j->cut - at % j->cut);
        run_block(j, at, count, buffers, &spare);
    }
}

/* Links share buffers, so that a long chain stays in the first-level cache. */
static void assign_slots(job *j)
{
    const om_chain *chain = j->chain;
    int last_use[REGISTERS] = {0}, busy_until[OM_MAX_LINKS] = {0};
    for (int i = 0; i < chain->n_links; i++)
        for (int k = 0; k < chain->links[i].n_in; k++)
            last_use[chain->links[i].in[k]] = i;
    for (int i = 0; i < chain->n_links; i++) {
        int slot = 0;
        while (busy_until[slot] > i)
            slot++;
        j->slot[i] = slot;
        busy_until[slot] = last_use[OM_MAX_SOURCES + i] + 1;
    }
}

void om_chain_run(const om_chain *chain, const void *const *data, void *out, om_pool *pool, om_isa isa)
{
    job j = {chain, data, out, OM_FOR_ISA(om_float_rows, isa), BLOCK_BYTES / sizeof(float), chain->count, {0}};
    int64_t cost = 0;
    bool wide = false;
    for (int i = 0; i < chain->n_links; i++) {
        wide |= om_dtype_size(chain->links[i].dtype) > sizeof(float);
        cost += chain->links[i].kind < OM_ADD ? 2 : 1;
    }
    for (int i = 0; i < chain->n_sources; i++) {
        const om_walk *walk = &chain->sources[i].view.walk;
        wide |= om_dtype_size(chain->sources[i].dtype) > sizeof(float);
        if (walk->depth > 1 && walk->loop[walk->depth - 1].size >= j.block / 2)
            j.cut = OM_MIN(j.cut, walk->loop[walk->depth - 1].size);
    }
    j.block /= wide ? 2 : 1;
    assign_slots(&j);
    om_parallel_for(pool, (chain->count + j.block - 1) / j.block, om_grain(j.block * cost), run_blocks, &j);
}

om_status om_run_elementwise(const om_call *call)
{
    om_source sources[3];
    const void *data[3];
    for (int i = 0; i < call->n_in; i++) {
        sources[i].dtype = call->in[i].type.dtype;
        om_view_broadcast(&sources[i].view, &call->in[i].type, &call->out.type);
        data[i] = call->in[i].data;
    }
    om_dtype dtype = call->out.type.dtype;
    om_link link = {call->kind, dtype, call->attr, call->n_in, {0, 1, 2}};
    om_chain chain = {om_type_count(&call->out.type), dtype, call->n_in, 1, sources, &link};
    om_chain_run(&chain, data, call->out.data, call->pool, call->isa);
    return OM_OK;
}

void om_cast_tensor(const om_tensor *to, const om_tensor *from, om_pool *pool)
{
    static const om_attrs none;
    om_call call = {.kind = OM_CAST, .attr = &none, .in = from, .n_in = 1, .out = {from->type, to->data}, .pool = pool};
    call.out.type.dtype = to->type.dtype;
    if (om_type_count(&from->type) > 0)
        om_run_elementwise(&call);
}

om_status om_run_dequantize(const om_call *call)
{
    enum { DATA, SCALE, OFFSET, LINK = OM_MAX_SOURCES };
    const om_type *out = &call->out.type;
    om_source sources[3] = {0};
    const void *data[3];
    for (int i = 0; i < 3; i++) {
        const om_type *type = &call->in[i].type;
        sources[i].dtype = type->dtype;
        data[i] = call->in[i].data;
        for (int axis = 0; axis < out->rank; axis++) {
            om_walk_add(&sources[i].view.walk, type->dim[axis], om_span(type, axis + 1, type->rank), 0);
            om_walk_add(&sources[i].view.walk, out->dim[axis] / type->dim[axis], 0, 0);
        }
    }
    om_dtype held = om_held_dtype(out->dtype);
    const om_link links[] = {{OM_CAST, held, call->attr, 1, {DATA}},
                             {OM_CAST, held, call->attr, 1, {OFFSET}},
                             {OM_SUB, held, call->attr, 2, {LINK, LINK + 1}},
                             {OM_MUL, out->dtype, call->attr, 2, {LINK + 2, SCALE}}};
    om_chain chain = {om_type_count(out), out->dtype, 3, OM_COUNT(links), sources, links};
    om_chain_run(&chain, data, call->out.data, call->pool, call->isa);
    return OM_OK;
}
