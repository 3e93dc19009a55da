/* The memory plan. It plays the instructions against an allocator of offsets, in which each step takes constant time:
 * blocks are linked by address so that free neighbours merge, and free blocks are listed by the logarithm of their
 * size. The block freed last is tried first, since it is likely still in cache. */
#include <stdlib.h>

#include "exec/executable.h"

enum { ALIGNMENT = 64, CLASSES = 64, CANDIDATES = 8 };

typedef struct block {
    size_t offset, size;
    bool is_free;
    struct block *below, *above;
    struct block *next, **back; /* in its free list; `back` points to the pointer to this block */
} block;

typedef struct heap {
    block *unused; /* each allocation needs at most one new block */
    block *top;    /* the block at the highest offset */
    block *free_lists[CLASSES];
} heap;

static size_t aligned(size_t size)
{
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static int class_of(size_t size)
{
    return CLASSES - 1 - __builtin_clzll(size);
}

static void list(heap *h, block *b)
{
    b->is_free = true;
    b->back = &h->free_lists[class_of(b->size)];
    b->next = *b->back;
    if (b->next)
        b->next->back = &b->next;
    *b->back = b;
}

static void unlist(block *b)
{
    b->is_free = false;
    *b->back = b->next;
    if (b->next)
        b->next->back = b->back;
}

static block *insert_above(heap *h, block *b, size_t size)
{
    block *added = h->unused++;
    *added = (block){.offset = b->offset + b->size, .size = size, .below = b, .above = b->above};
    *(b->above ? &b->above->below : &h->top) = added;
    b->above = added;
    return added;
}

static void absorb_above(heap *h, block *b)
{
    b->size += b->above->size;
    b->above = b->above->above;
    *(b->above ? &b->above->below : &h->top) = b;
}

static block *best_fit(const heap *h, size_t size)
{
    block *best = NULL;
    for (int c = class_of(size); c < CLASSES && !best; c++) {
        block *b = h->free_lists[c];
        for (int tried = 0; b && tried < CANDIDATES; tried++, b = b->next)
            if (b->size >= size && (!best || b->size < best->size))
                best = b;
    }
    return best;
}

static block *allocate(heap *h, size_t size)
{
    block *b = best_fit(h, size);
    if (!b && !h->top->is_free)
        return insert_above(h, h->top, size);
    b = b ? b : h->top;
    unlist(b);
    size_t had = b->size;
    b->size = size;
    if (had > size)
        list(h, insert_above(h, b, had - size));
    return b;
}

static void release(heap *h, block *b)
{
    if (b->above && b->above->is_free) {
        unlist(b->above);
        absorb_above(h, b);
    }
    if (b->below->is_free) {
        b = b->below;
        unlist(b);
        absorb_above(h, b);
    }
    list(h, b);
}

typedef struct life {
    int last_reader;
    block *block; /* while it is in the workspace */
} life;

/* Takes the block of an operand that dies here and that the instruction can overwrite. */
static block *inherit(const om_instruction *instruction, int now, life *lives, size_t size)
{
    for (int k = 0; k < instruction->n_in && instruction->overwrites >> k != 0; k++) {
        life *operand = &lives[instruction->in[k]];
        block *b = operand->block;
        if (instruction->overwrites >> k & 1 && b && operand->last_reader == now && b->size == size) {
            operand->block = NULL;
            return b;
        }
    }
    return NULL;
}

/* What an instruction may overwrite with an output is made in that output to begin with. A state's buffer is not free
 * for that, since it holds an input too. */
static void build_in_outputs(om_executable *e, const life *lives)
{
    for (int now = e->instructions.count - 1; now >= 0; now--) {
        const om_instruction *instruction = &e->instructions.at[now];
        const om_buffer *result = &e->buffers.at[instruction->out];
        if (result->place != OM_PLACE_OUTPUT || result->at >= e->n_plain_outputs)
            continue;
        for (int k = 0; k < instruction->n_in && instruction->overwrites >> k != 0; k++) {
            om_buffer *operand = &e->buffers.at[instruction->in[k]];
            if (instruction->overwrites >> k & 1 && operand->place == OM_PLACE_WORKSPACE &&
                operand->size == result->size && lives[instruction->in[k]].last_reader == now) {
                *operand = *result;
                break;
            }
        }
    }
}

static void release_if_dead(heap *h, life *buffer, int now)
{
    if (buffer->block && buffer->last_reader <= now) {
        release(h, buffer->block);
        buffer->block = NULL;
    }
}

static void play(om_executable *e, life *lives, block *blocks)
{
    int widest = 1;
    for (int i = 0; i < e->instructions.count; i++) {
        const om_instruction *instruction = &e->instructions.at[i];
        widest = OM_MAX(widest, instruction->n_in);
        for (int k = 0; k < instruction->n_in; k++)
            lives[instruction->in[k]].last_reader = i;
    }
    build_in_outputs(e, lives);
    blocks[0] = (block){.size = aligned((size_t)widest * sizeof(om_tensor))};
    heap h = {.unused = blocks + 1, .top = blocks};

    for (int i = 0; i < e->instructions.count; i++) {
        const om_instruction *instruction = &e->instructions.at[i];
        om_buffer *result = &e->buffers.at[instruction->out];
        if (result->place == OM_PLACE_WORKSPACE) {
            block *b = inherit(instruction, i, lives, aligned(result->size));
            b = b ? b : allocate(&h, aligned(result->size));
            lives[instruction->out].block = b;
            result->at = b->offset;
        }
        for (int k = 0; k < instruction->n_in; k++)
            release_if_dead(&h, &lives[instruction->in[k]], i);
        release_if_dead(&h, &lives[instruction->out], i);
    }
    e->workspace_size = h.top->offset + h.top->size;
}

om_status om_exec_plan_memory(om_executable *e, om_error *error)
{
    life *lives = calloc((size_t)e->buffers.count, sizeof *lives);
    block *blocks = calloc((size_t)e->instructions.count + 1, sizeof *blocks);
    om_status status = lives && blocks ? OM_OK : om_no_memory(error);
    if (status == OM_OK)
        play(e, lives, blocks);
    free(lives);
    free(blocks);
    return status;
}
