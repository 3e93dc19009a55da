#include "runtime/cache/archive.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/cache/cache.h"
#include "runtime/cache/disk.h"

void om_archive_free(om_archive *archive)
{
    for (int i = 0; i < archive->mappings.count; i++)
        om_unmap(&archive->mappings.at[i]);
    om_arena_free(&archive->arena);
    *archive = (om_archive){0};
}

bool om_archive_has(const om_archive *archive, om_digest entry)
{
    for (int i = 0; archive && i < archive->files.count; i++)
        if (om_digest_equal(archive->files.at[i].entry, entry))
            return true;
    return false;
}

om_status om_archive_add_file(om_archive *archive, om_digest entry, om_bytes path, om_bytes contents, om_error *error)
{
    const char *name = om_arena_string(&archive->arena, (const char *)path.data, path.size);
    if (!name)
        return om_no_memory(error);
    if (!*name || *name == '/' || *name == '.' || strstr(name, "/."))
        return om_error_set(error, OM_INVALID, "it holds a file with the unsafe path '%s'", name);
    om_archive_file file = {entry, name, contents};
    return OM_APPEND(&archive->arena, &archive->files, file) ? OM_OK : om_no_memory(error);
}

typedef struct addition {
    om_archive *archive;
    om_digest entry;
} addition;

static om_status add_found(void *context, const char *path, const char *relative, const struct stat *info,
                           om_error *error)
{
    addition *a = context;
    if (strcmp(relative, OM_CACHE_SEAL) == 0)
        return OM_OK;
    om_path name;
    om_mapping mapping = {0};
    OM_TRY(om_path_format(&name, error, "%s%s", relative, S_ISDIR(info->st_mode) ? "/" : ""));
    if (!S_ISDIR(info->st_mode))
        OM_TRY(om_map_file(path, &mapping, error));
    if (!OM_APPEND(&a->archive->arena, &a->archive->mappings, mapping)) {
        om_unmap(&mapping);
        return om_no_memory(error);
    }
    return om_archive_add_file(a->archive, a->entry, (om_bytes){(const uint8_t *)name.text, strlen(name.text)},
                               (om_bytes){mapping.data, mapping.size}, error);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const om_archive_file *)a)->path, ((const om_archive_file *)b)->path);
}

om_status om_archive_add_folder(om_archive *archive, om_digest entry, const char *folder, om_error *error)
{
    if (om_archive_has(archive, entry))
        return OM_OK;
    int first = archive->files.count;
    om_status status = om_walk_files(folder, add_found, &(addition){archive, entry}, error);
    if (status != OM_OK)
        archive->files.count = first;
    /* Sorted, the same entry gives the same bytes everywhere, and a folder still comes before its contents. */
    if (archive->files.count > first)
        qsort(archive->files.at + first, (size_t)(archive->files.count - first), sizeof(om_archive_file),
              compare_paths);
    return status;
}

om_status om_archive_extract(const om_archive *archive, om_digest entry, const char *folder, om_error *error)
{
    for (int i = 0; i < archive->files.count; i++) {
        const om_archive_file *file = &archive->files.at[i];
        if (!om_digest_equal(file->entry, entry))
            continue;
        om_path path;
        OM_TRY(om_path_format(&path, error, "%s/%s", folder, file->path));
        if (file->path[strlen(file->path) - 1] == '/')
            OM_TRY(om_make_folders(path.text, error));
        else
            OM_TRY(om_write_file(path.text, file->contents.data, file->contents.size, error));
    }
    return OM_OK;
}
