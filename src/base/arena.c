#include "base/arena.h"

#include <limits.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { ALIGNMENT = 16, FIRST_BLOCK = 4096, LARGEST_BLOCK = 16 << 20 };

struct om_arena_block {
    struct om_arena_block *next;
    size_t growth; /* the size of the next shared block */
    alignas(ALIGNMENT) char data[];
};

/* AddressSanitizer sees an overrun only if each allocation has a block of its own. */
#if defined(__SANITIZE_ADDRESS__)
#define SHARE_BLOCKS 0
#elif defined(__has_feature)
#define SHARE_BLOCKS (!__has_feature(address_sanitizer))
#else
#define SHARE_BLOCKS 1
#endif

void om_prefer_huge_pages(void *data, size_t size)
{
#ifdef MADV_HUGEPAGE
    size_t lead = -(uintptr_t)data % OM_HUGE_PAGE;
    if (size >= lead + OM_HUGE_PAGE)
        (void)madvise((char *)data + lead, (size - lead) / OM_HUGE_PAGE * OM_HUGE_PAGE, MADV_HUGEPAGE);
#else
    (void)data, (void)size;
#endif
}

static char *add_block(om_arena *arena, size_t size, size_t growth)
{
    struct om_arena_block *block = calloc(1, sizeof *block + size);
    if (!block)
        return NULL;
    om_prefer_huge_pages(block->data, size);
    block->next = arena->blocks;
    block->growth = growth;
    arena->blocks = block;
    return block->data;
}

void *om_arena_alloc(om_arena *arena, size_t count, size_t size)
{
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 4)
        return NULL;
    size_t padded = bytes ? (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT;
    if (padded > arena->left) {
        size_t growth = arena->blocks ? arena->blocks->growth : FIRST_BLOCK;
        if (!SHARE_BLOCKS || padded > growth / 4)
            return add_block(arena, bytes, growth);
        char *data = add_block(arena, growth, OM_MIN(2 * growth, LARGEST_BLOCK));
        if (!data)
            return NULL;
        arena->next = data;
        arena->left = growth;
    }
    void *result = arena->next;
    arena->next += padded;
    arena->left -= padded;
    return result;
}

void *om_arena_copy(om_arena *arena, const void *data, size_t size)
{
    void *copy = om_arena_alloc(arena, size, 1);
    return copy && size ? memcpy(copy, data, size) : copy;
}

char *om_arena_string(om_arena *arena, const char *text, size_t length)
{
    char *copy = om_arena_alloc(arena, length + 1, 1);
    return copy && length ? memcpy(copy, text, length) : copy;
}

char *om_arena_printf(om_arena *arena, const char *format, ...)
{
    char first[128]; /* most are names, which need not be formatted twice */
    va_list args;
    va_start(args, format);
    int length = vsnprintf(first, sizeof first, format, args);
    va_end(args);
    char *text = length < 0 ? NULL : om_arena_alloc(arena, (size_t)length + 1, 1);
    if (!text)
        return NULL;
    if ((size_t)length < sizeof first)
        return memcpy(text, first, (size_t)length);
    va_start(args, format);
    (void)vsnprintf(text, (size_t)length + 1, format, args);
    va_end(args);
    return text;
}

void om_arena_free(om_arena *arena)
{
    while (arena->blocks) {
        struct om_arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    *arena = (om_arena){0};
}

bool om_list_reserve(om_arena *arena, void *items_pointer, int count, int *capacity, size_t item_size)
{
    if (count < *capacity)
        return true;
    if (count > INT_MAX / 2)
        return false;
    int larger = OM_MAX(2 * count, 4);
    void *grown = om_arena_alloc(arena, (size_t)larger, item_size);
    if (!grown)
        return false;
    /* The list's pointer has the items' type, so it is read and written as bytes. */
    void *items = NULL;
    memcpy(&items, items_pointer, sizeof items);
    if (count)
        memcpy(grown, items, (size_t)count * item_size);
    memcpy(items_pointer, &grown, sizeof grown);
    *capacity = larger;
    return true;
}
