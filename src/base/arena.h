/* Memory that is freed all at once, and arrays that grow inside it. */
#ifndef OM_BASE_ARENA_H
#define OM_BASE_ARENA_H

#include "base/error.h"

/* Starts as {0}. Not thread-safe. */
typedef struct om_arena {
    struct om_arena_block *blocks;
    char *next;
    size_t left;
} om_arena;

/* Zeroed and 16-byte aligned. NULL only if memory runs out or count * size overflows; a count of 0 is fine. */
void *om_arena_alloc(om_arena *arena, size_t count, size_t size);
#define OM_NEW(arena, type, count) ((type *)om_arena_alloc(arena, (size_t)(count), sizeof(type)))

void *om_arena_copy(om_arena *arena, const void *data, size_t size);
/* A copy of `length` bytes with a terminator. */
char *om_arena_string(om_arena *arena, const char *text, size_t length);
char *om_arena_printf(om_arena *arena, const char *format, ...) OM_PRINTF(2, 3);
/* Leaves the arena empty and usable. */
void om_arena_free(om_arena *arena);

/* A hint for any large allocation: faulting it in by small pages costs more than filling it. */
enum { OM_HUGE_PAGE = 2 << 20 };
void om_prefer_huge_pages(void *data, size_t size);

/* A growing array, which starts as {0}. Growth moves the items. */
#define OM_LIST(type) \
    struct {          \
        type *at;     \
        int count;    \
        int capacity; \
    }

/* Just past its last item. An empty list may be NULL, to which C lets nothing be added. */
#define OM_END(list) ((list).count ? (list).at + (list).count : (list).at)

/* Appends an item; false if memory ran out. `list` is evaluated more than once. */
#define OM_APPEND(arena, list, ...)                                                               \
    (om_list_reserve(arena, &(list)->at, (list)->count, &(list)->capacity, sizeof *(list)->at) && \
     ((list)->at[(list)->count] = (__VA_ARGS__), ++(list)->count))

bool om_list_reserve(om_arena *arena, void *items_pointer, int count, int *capacity, size_t item_size);

#endif
