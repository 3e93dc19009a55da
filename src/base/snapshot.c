/* Mappings of private copies of files. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __APPLE__
#include <sys/clonefile.h>
#endif

#include "base/stage.h"

enum { LARGEST_IN_MEMORY = 4 << 20, PIECE = 4 << 20 };

static om_status copy_file(const char *path, om_mapping original, const char *copy)
{
#ifdef __APPLE__
    /* Within a volume this takes neither time nor space. */
    if (clonefile(path, copy, 0) == 0)
        return OM_OK;
#else
    (void)path;
#endif
    om_writer *writer = NULL;
    OM_TRY(om_writer_open(copy, &writer, NULL));
    for (size_t done = 0; done < original.size; done += PIECE) {
        size_t piece = OM_MIN(original.size - done, PIECE);
        om_write(writer, original.data + done, piece);
        om_release_pages(original.data + done, piece);
    }
    return om_writer_close(writer, NULL);
}

/* The copy loses its name at once, so it goes with the mapping or the process. */
static om_status copy_to_disk(const char *path, om_mapping original, om_mapping *out)
{
    om_stage stage;
    OM_TRY(om_stage_temporary(&stage, "snapshot", NULL));
    om_status status = copy_file(path, original, stage.path.text);
    if (status == OM_OK)
        status = om_map_file(stage.path.text, out, NULL);
    om_stage_discard(&stage);
    return status;
}

static om_status read_exactly(const char *path, char *data, size_t size, om_error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return om_error_errno(error, "open", path);
    om_status status = OM_OK;
    for (size_t done = 0; done < size && status == OM_OK;) {
        ssize_t got = read(fd, data + done, OM_MIN(size - done, PIECE));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            status =
                om_error_set(error, OM_IO_ERROR, "'%s' shrank while it was read; try again once it is written", path);
        else if (errno != EINTR)
            status = om_error_errno(error, "read", path);
    }
    close(fd);
    return status;
}

/* Shared memory, since om_release_pages would erase private memory. */
static om_status copy_to_memory(const char *path, size_t size, om_mapping *out, om_error *error)
{
    char *data = om_map_pages(size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
    if (!data)
        return om_no_memory(error);
    *out = (om_mapping){(const uint8_t *)data, size};
    om_status status = read_exactly(path, data, size, error);
    if (status != OM_OK)
        om_unmap(out);
    return status;
}

om_status om_map_snapshot(const char *path, om_mapping *out, om_error *error)
{
    om_mapping original;
    *out = (om_mapping){0};
    OM_TRY(om_map_file(path, &original, error));
    size_t size = original.size;
    bool on_disk = size > LARGEST_IN_MEMORY && copy_to_disk(path, original, out) == OM_OK;
    om_unmap(&original);
    return on_disk || !size ? OM_OK : copy_to_memory(path, size, out, error);
}
