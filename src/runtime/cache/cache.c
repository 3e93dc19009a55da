#include "runtime/cache/cache.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "runtime/cache/admin.h"
#include "runtime/cache/disk.h"

enum {
    SMALLEST_SHARED = 16 << 10,
    PIECE = 4 << 20,
    HEX_LENGTH = 32,
    TRIMS_PER_FILL = 4096 /* how often the folder is measured while as many bytes as its limit are written */
};

struct om_cache {
    om_path folder; /* "" if the user has none */
    uint64_t limit;
    om_pool *pool;
    om_log log;
    atomic_bool warned, trimmed;
};

const char *om_cache_kind_name(om_cache_kind kind)
{
    static const char *const names[] = {"programs", "compiled", "weights", "verdicts"};
    return names[kind];
}

om_status om_cache_open(const char *folder, uint64_t limit, om_pool *pool, om_log log, om_cache **out, om_error *error)
{
    om_cache *cache = *out = calloc(1, sizeof *cache);
    if (!cache)
        return om_no_memory(error);
    cache->limit = limit;
    cache->pool = pool;
    cache->log = log;
    if (om_cache_folder(folder, &cache->folder, NULL) != OM_OK) {
        cache->folder.text[0] = '\0';
        return OM_OK;
    }
    for (int kind = 0; kind < OM_CACHE_KINDS; kind++) {
        om_path path;
        if (om_path_format(&path, NULL, "%s/%s", cache->folder.text, om_cache_kind_name(kind)) == OM_OK)
            om_sweep_stages(path.text);
    }
    return OM_OK;
}

void om_cache_close(om_cache *cache)
{
    /* An earlier trim had to spare the entries that were then in use. */
    if (cache && cache->trimmed)
        (void)om_cache_trim(cache->folder.text, cache->limit, NULL, NULL);
    free(cache);
}

static om_status place_of(const om_cache *cache, const char *part, om_digest key, om_path *out, om_error *error)
{
    if (!cache->folder.text[0])
        return om_error_set(error, OM_IO_ERROR, "there is no usable cache folder");
    OM_TRY(om_path_format(out, error, "%s/%s", cache->folder.text, part));
    OM_TRY(om_make_folders(out->text, error));
    return om_path_format(out, error, "%s/%s/%s", cache->folder.text, part, om_digest_hex(key).text);
}

om_status om_cache_path(const om_cache *cache, om_cache_kind kind, om_digest key, om_path *out, om_error *error)
{
    return place_of(cache, om_cache_kind_name(kind), key, out, error);
}

typedef struct pieces {
    om_mapping file;
    om_digest *digests;
} pieces;

static void digest_pieces(void *context, int64_t begin, int64_t end, int thread)
{
    (void)thread;
    const pieces *p = context;
    for (int64_t i = begin; i < end; i++) {
        size_t offset = (size_t)i * PIECE;
        p->digests[i] = om_digest_mapped(p->file.data + offset, OM_MIN(p->file.size - offset, PIECE));
    }
}

/* A digest of its pieces' digests, so that all cores can work on one weight file. */
static om_status digest_file(const om_cache *cache, const char *path, om_digest *out, om_error *error)
{
    pieces p;
    OM_TRY(om_map_file(path, &p.file, error));
    size_t count = (p.file.size + PIECE - 1) / PIECE;
    p.digests = calloc(count + 1, sizeof *p.digests);
    om_status status = p.digests ? OM_OK : om_no_memory(error);
    if (p.digests) {
        om_parallel_for(cache->pool, (int64_t)count, 1, digest_pieces, &p);
        *out = om_digest_bytes(p.digests, count * sizeof *p.digests);
    }
    free(p.digests);
    om_unmap(&p.file);
    return status;
}

/* Makes `path` a link to the shared file with its contents, or makes it that file if there is no sound one.
 * A failure costs only space. */
static void share_file(const om_cache *cache, const char *path, om_digest digest)
{
    om_path shared;
    om_path twin;
    if (place_of(cache, OM_CACHE_SHARED, digest, &shared, NULL) != OM_OK || link(path, shared.text) == 0 ||
        errno != EEXIST || om_path_format(&twin, NULL, "%s~", path) != OM_OK || link(shared.text, twin.text) != 0)
        return;
    om_digest found;
    if (digest_file(cache, twin.text, &found, NULL) == OM_OK && om_digest_equal(found, digest))
        (void)rename(twin.text, path);
    else if (unlink(twin.text) == 0 && link(path, twin.text) == 0)
        (void)rename(twin.text, shared.text);
    unlink(twin.text);
}

typedef struct survey {
    om_digest sum; /* a sum, since folders list their files in no order */
    uint64_t bytes;
} survey;

typedef struct large_file {
    const char *path;
    om_digest digest;
} large_file;

typedef struct surveyor {
    survey found;
    const om_cache *cache;
    bool sharing;
    om_arena arena;
    OM_LIST(large_file) large;
} surveyor;

static om_status survey_file(void *context, const char *path, const char *relative, const struct stat *info,
                             om_error *error)
{
    surveyor *s = context;
    if (strcmp(relative, OM_CACHE_SEAL) == 0)
        return OM_OK;
    om_digest contents = {0};
    if (!S_ISDIR(info->st_mode)) {
        OM_TRY(digest_file(s->cache, path, &contents, error));
        s->found.bytes += (uint64_t)info->st_size;
    }
    om_digest named = om_digest_add_string(contents, relative);
    s->found.sum.low += named.low;
    s->found.sum.high += named.high;
    if (!s->sharing || !S_ISREG(info->st_mode) || info->st_size < SMALLEST_SHARED)
        return OM_OK;
    large_file file = {om_arena_string(&s->arena, path, strlen(path)), contents};
    return file.path && OM_APPEND(&s->arena, &s->large, file) ? OM_OK : om_no_memory(error);
}

/* Digests an entry's files, and shares the large ones if asked to. */
static om_status survey_entry(const om_cache *cache, const char *folder, om_digest key, bool share, survey *out,
                              om_error *error)
{
    surveyor s = {.found.sum = key, .cache = cache, .sharing = share};
    om_status status = om_walk_files(folder, survey_file, &s, error);
    for (int i = 0; i < s.large.count && status == OM_OK; i++)
        share_file(cache, s.large.at[i].path, s.large.at[i].digest);
    om_arena_free(&s.arena);
    *out = s.found;
    return status;
}

static om_status seal_entry(const om_cache *cache, const om_entry_request *request, const char *folder, uint64_t *bytes,
                            om_error *error)
{
    survey found;
    om_path path;
    OM_TRY(survey_entry(cache, folder, request->key, true, &found, error));
    OM_TRY(om_path_format(&path, error, "%s/" OM_CACHE_SEAL, folder));
    om_text seal = {0};
    om_text_printf(&seal, "%s\n", om_digest_hex(found.sum).text);
    om_text_printable(&seal, request->label);
    om_status status = seal.failed ? om_no_memory(error) : om_write_file(path.text, seal.data, seal.size, error);
    *bytes = found.bytes + seal.size;
    om_text_free(&seal);
    return status;
}

static bool is_intact(const om_cache *cache, const char *folder, om_digest key)
{
    om_path path;
    om_mapping seal;
    if (om_path_format(&path, NULL, "%s/" OM_CACHE_SEAL, folder) != OM_OK ||
        om_map_file(path.text, &seal, NULL) != OM_OK)
        return false;
    survey found;
    bool intact = seal.size > HEX_LENGTH && survey_entry(cache, folder, key, false, &found, NULL) == OM_OK &&
                  memcmp(seal.data, om_digest_hex(found.sum).text, HEX_LENGTH) == 0;
    om_unmap(&seal);
    return intact;
}

/* Opens the published entry if it is intact, and removes it if it is not. */
static bool find_entry(const om_cache *cache, const om_path *place, om_digest key, om_entry *entry)
{
    *entry = (om_entry){.folder = *place, .lock = om_lock_shared(place->text)};
    if (entry->lock < 0)
        return false;
    if (!is_intact(cache, place->text, key)) {
        om_entry_discard(entry);
        return false;
    }
    (void)futimens(entry->lock, NULL);
    return true;
}

/* Leaves a temporary entry that owns the stage and whose lock protects it, or nothing. */
static om_status build_in_stage(om_stage *stage, const om_entry_request *request, om_entry *entry, om_error *error)
{
    *entry = (om_entry){.folder = stage->path, .built = true, .temporary = true, .lock = -1};
    om_status status = om_make_folders(stage->path.text, error);
    entry->lock = om_lock_shared(stage->path.text);
    om_unlock(&stage->lock);
    if (status == OM_OK)
        status = request->build(request->context, stage->path.text, error);
    if (status != OM_OK)
        om_entry_close(entry);
    return status;
}

/* Measuring a full cache takes far longer than writing a small entry, so those do it by lot. */
static void trim_after_adding(om_cache *cache, om_digest key, uint64_t bytes)
{
    if (key.low % (cache->limit / TRIMS_PER_FILL + 1) >= bytes)
        return;
    cache->trimmed = true;
    (void)om_cache_trim(cache->folder.text, cache->limit, NULL, NULL);
}

static om_status build_in_cache(om_cache *cache, const om_entry_request *request, const om_path *place, om_entry *entry,
                                om_error *error)
{
    om_stage stage;
    OM_TRY(om_stage_begin(&stage, place->text, error));
    OM_TRY(build_in_stage(&stage, request, entry, error));
    uint64_t bytes = 0;
    om_status status = seal_entry(cache, request, stage.path.text, &bytes, error);
    if (status != OM_OK) {
        om_entry_close(entry);
        return status;
    }
    if (rename(stage.path.text, place->text) == 0) {
        om_stage_discard(&stage);
        entry->folder = *place;
        entry->temporary = false;
        trim_after_adding(cache, request->key, bytes);
        return OM_OK;
    }
    /* Another process won the race. Core ML's own cache goes by path, so its entry is better than ours. */
    om_entry theirs;
    if (find_entry(cache, place, request->key, &theirs)) {
        om_entry_close(entry);
        *entry = theirs;
        entry->built = true;
    }
    return OM_OK;
}

om_status om_cache_get(om_cache *cache, const om_entry_request *request, om_entry *out, om_error *error)
{
    *out = (om_entry){.lock = -1};
    om_path place;
    om_error cause = {0};
    om_status status = om_cache_path(cache, request->kind, request->key, &place, &cause);
    if (status != OM_OK)
        status = OM_IO_ERROR;
    else if (!find_entry(cache, &place, request->key, out))
        status = build_in_cache(cache, request, &place, out, &cause);
    if (status == OM_OK)
        return OM_OK;
    if (status == OM_IO_ERROR && !atomic_exchange(&cache->warned, true))
        om_warn(&cache->log, "%s. Models will be compiled at every start; set ModelCacheDirectory to a writable folder",
                cause.message);
    if (status != OM_IO_ERROR || request->only_in_cache)
        return om_error_set(error, status, "%s", cause.message);
    om_stage stage;
    OM_TRY(om_stage_temporary(&stage, om_digest_hex(request->key).text, error));
    return build_in_stage(&stage, request, out, error);
}

void om_entry_close(om_entry *entry)
{
    om_path stage;
    if (entry->temporary && om_path_parent(entry->folder.text, &stage, NULL) == OM_OK)
        (void)om_remove_tree(stage.text, NULL);
    entry->temporary = false;
    om_unlock(&entry->lock);
}

void om_entry_discard(om_entry *entry)
{
    bool published = entry->lock >= 0 && !entry->temporary;
    om_entry_close(entry);
    if (published)
        om_remove_unless_locked(entry->folder.text);
}
