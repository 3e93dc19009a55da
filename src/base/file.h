/* Mapped input files, buffered output files, and folders. */
#ifndef OM_BASE_FILE_H
#define OM_BASE_FILE_H

#include "base/error.h"

typedef struct om_mapping {
    const uint8_t *data; /* read-only; NULL for an empty file */
    size_t size;
} om_mapping;

/* Maps a regular file. A folder, pipe or device is an error that says so. The mapping follows whatever is later written
 * into the file, and faults if that is cut short. */
om_status om_map_file(const char *path, om_mapping *out, om_error *error);
/* Maps a private copy, which nothing can change. It is for a user's files whose contents are known by their digests, or
 * are read long after opening. */
om_status om_map_snapshot(const char *path, om_mapping *out, om_error *error);
/* One of those two. */
typedef om_status om_file_mapper(const char *path, om_mapping *out, om_error *error);
/* The mmap behind every om_mapping. NULL, with errno set, on failure. */
void *om_map_pages(size_t size, int protection, int flags, int fd);
void om_unmap(om_mapping *mapping);
/* Drops part of an om_mapping, and what is near it, from resident memory. It stays readable. */
void om_release_pages(const void *data, size_t size);

/* Tells whether a file has been written into since, as far as its size and date show. */
typedef struct om_file_stamp {
    const char *path;
    uint64_t inode, size; /* 0 if there was no file */
    int64_t seconds, nanoseconds;
} om_file_stamp;

/* Borrows `path`. */
om_file_stamp om_stamp_file(const char *path);
/* False too if the file has been removed, or replaced by another, which leaves a mapping of it as it was. */
bool om_was_rewritten(const om_file_stamp *stamp);

/* A new file. It keeps the first error, so check only om_writer_close. */
typedef struct om_writer om_writer;
om_status om_writer_open(const char *path, om_writer **out, om_error *error);
/* A hint that the file will have `size` bytes, which halves the time that ext4 takes to write it. */
void om_writer_reserve(om_writer *writer, uint64_t size);
void om_write(om_writer *writer, const void *data, size_t size);
/* Writes zeros up to the next multiple of `alignment`. */
void om_write_padding(om_writer *writer, size_t alignment);
bool om_writer_failed(const om_writer *writer);
/* Frees the writer in any case. */
om_status om_writer_close(om_writer *writer, om_error *error);
om_status om_write_file(const char *path, const void *data, size_t size, om_error *error);

typedef struct om_path {
    char text[4096];
} om_path;

/* Fails if the path is too long. */
om_status om_path_format(om_path *path, om_error *error, const char *format, ...) OM_PRINTF(3, 4);
/* The folder that holds `path`; "." if it names none. */
om_status om_path_parent(const char *path, om_path *out, om_error *error);
/* The last part of a path that does not end in a slash. */
const char *om_path_name(const char *path);
/* Ignores letter case and trailing slashes. */
bool om_path_has_suffix(const char *path, const char *suffix);

bool om_exists(const char *path);
bool om_is_folder(const char *path);
/* Like mkdir -p. */
om_status om_make_folders(const char *path, om_error *error);
/* Removes a file, or a folder and all in it, without following links. A missing path is fine. */
om_status om_remove_tree(const char *path, om_error *error);

/* Calls `visit` for each entry but "." and "..", in no order, until it fails. */
typedef om_status om_entry_visitor(void *context, const char *path, const char *name, om_error *error);
om_status om_list_folder(const char *path, om_entry_visitor *visit, void *context, om_error *error);

#endif
