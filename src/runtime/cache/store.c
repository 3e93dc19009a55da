#include "runtime/cache/store.h"

#include "base/map.h"
#include "runtime/services.h"

#define FILE_NAME "weights.bin"

enum { ALIGNMENT = 64, SMALLEST_FILE = 64 << 10 };

typedef struct layout {
    om_stored_bytes *blobs;
    int count;
    size_t *offsets;
    int *first; /* the first blob with the same contents */
    size_t size;
    om_digest key;
} layout;

static void digest_blobs(void *context, int64_t begin, int64_t end, int thread)
{
    (void)thread;
    om_stored_bytes *blobs = context;
    for (int64_t i = begin; i < end; i++)
        blobs[i].digest = om_digest_bytes(blobs[i].data, blobs[i].size);
}

static om_status lay_out(layout *l, om_arena *arena, om_error *error)
{
    l->offsets = OM_NEW(arena, size_t, l->count);
    l->first = OM_NEW(arena, int, l->count);
    if (!l->offsets || !l->first)
        return om_no_memory(error);
    l->key = om_digest_add_string((om_digest){0}, "weights 1");
    om_map seen = {0};
    for (int i = 0; i < l->count; i++) {
        const om_digest *digest = &l->blobs[i].digest;
        l->first[i] = om_map_get(&seen, digest, sizeof *digest);
        if (l->first[i] >= 0)
            continue;
        if (!om_map_put(arena, &seen, digest, sizeof *digest, i))
            return om_no_memory(error);
        l->first[i] = i;
        l->offsets[i] = l->size;
        l->size += (l->blobs[i].size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        l->key = om_digest_add(l->key, digest, sizeof *digest);
    }
    return OM_OK;
}

static om_status write_blobs(void *context, const char *folder, om_error *error)
{
    const layout *l = context;
    om_path path;
    om_writer *writer = NULL;
    OM_TRY(om_path_format(&path, error, "%s/" FILE_NAME, folder));
    OM_TRY(om_writer_open(path.text, &writer, error));
    for (int i = 0; i < l->count; i++) {
        if (l->first[i] == i)
            om_write(writer, l->blobs[i].data, l->blobs[i].size);
        om_write_padding(writer, ALIGNMENT);
    }
    return om_writer_close(writer, error);
}

static bool map_from_cache(om_cache *cache, const char *label, layout *l, om_mapping *mapping)
{
    om_entry_request request = {OM_CACHE_WEIGHTS, l->key, label, write_blobs, l, .only_in_cache = true};
    om_entry entry;
    om_path path;
    if (om_cache_get(cache, &request, &entry, NULL) == OM_OK &&
        om_path_format(&path, NULL, "%s/" FILE_NAME, entry.folder.text) == OM_OK)
        (void)om_map_file(path.text, mapping, NULL);
    om_entry_close(&entry);
    if (mapping->size != l->size)
        om_unmap(mapping);
    return mapping->data != NULL;
}

om_status om_store(om_runtime *runtime, const char *label, om_stored_bytes *blobs, int count, om_arena *arena,
                   om_mapping *mapping, om_error *error)
{
    *mapping = (om_mapping){0};
    size_t total = 0;
    for (int i = 0; i < count; i++)
        total += blobs[i].size;
    om_parallel_for(total < SMALLEST_FILE ? NULL : runtime->pool, count, 1, digest_blobs, blobs);
    om_arena scratch = {0};
    layout l = {.blobs = blobs, .count = count};
    om_status status = lay_out(&l, &scratch, error);
    bool mapped = status == OM_OK && l.size >= SMALLEST_FILE && map_from_cache(runtime->cache, label, &l, mapping);
    for (int i = 0; i < count && status == OM_OK; i++) {
        om_stored_bytes *blob = &blobs[i];
        if (l.first[i] != i)
            blob->data = blobs[l.first[i]].data;
        else
            blob->data = mapped ? mapping->data + l.offsets[i] : om_arena_copy(arena, blob->data, blob->size);
        blob->mapped = mapped;
        if (!blob->data)
            status = om_no_memory(error);
    }
    om_arena_free(&scratch);
    return status;
}
