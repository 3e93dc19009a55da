/* Mapped input files and buffered output files. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"

/* Touching a page may bring in all the others of its huge page. A mapping consists of whole ones, so that those can be
 * released too. */
static size_t in_huge_pages(size_t size)
{
    return (size + OM_HUGE_PAGE - 1) / OM_HUGE_PAGE * OM_HUGE_PAGE;
}

void *om_map_pages(size_t size, int protection, int flags, int fd)
{
    const size_t length = in_huge_pages(size);
    char *room = mmap(NULL, length + OM_HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return NULL;
    const size_t lead = -(uintptr_t)room % OM_HUGE_PAGE;
    if (mmap(room + lead, length, protection, flags | MAP_FIXED, fd, 0) == MAP_FAILED) {
        const int cause = errno;
        munmap(room, length + OM_HUGE_PAGE);
        errno = cause;
        return NULL;
    }
    if (lead)
        munmap(room, lead);
    munmap(room + lead + length, OM_HUGE_PAGE - lead);
    return room + lead;
}

static om_status map_open_file(int fd, const char *path, om_mapping *out, om_error *error)
{
    struct stat info;
    if (fstat(fd, &info) != 0)
        return om_error_errno(error, "read", path);
    if (S_ISDIR(info.st_mode))
        return om_error_set(error, OM_INVALID, "'%s' is a folder, not a file", path);
    if (!S_ISREG(info.st_mode))
        return om_error_set(error, OM_INVALID, "'%s' is a pipe or device; save its contents to a file first", path);
    if (info.st_size == 0)
        return OM_OK;
    void *data = om_map_pages((size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd);
    if (!data)
        return om_error_errno(error, "map", path);
    *out = (om_mapping){data, (size_t)info.st_size};
    return OM_OK;
}

om_status om_map_file(const char *path, om_mapping *out, om_error *error)
{
    *out = (om_mapping){0};
    /* Without O_NONBLOCK, opening a pipe would wait for its writer. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return om_error_errno(error, "open", path);
    om_status status = map_open_file(fd, path, out, error);
    close(fd);
    return status;
}

void om_unmap(om_mapping *mapping)
{
    if (mapping->data)
        munmap((void *)mapping->data, in_huge_pages(mapping->size));
    *mapping = (om_mapping){0};
}

void om_release_pages(const void *data, size_t size)
{
    size_t lead = (uintptr_t)data % OM_HUGE_PAGE;
    if (size)
        madvise((char *)data - lead, in_huge_pages(size + lead), MADV_DONTNEED);
}

om_file_stamp om_stamp_file(const char *path)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return (om_file_stamp){path};
#ifdef __APPLE__
    struct timespec date = info.st_mtimespec;
#else
    struct timespec date = info.st_mtim;
#endif
    return (om_file_stamp){path, info.st_ino, (uint64_t)info.st_size, date.tv_sec, date.tv_nsec};
}

bool om_was_rewritten(const om_file_stamp *stamp)
{
    om_file_stamp now = om_stamp_file(stamp->path);
    return now.inode == stamp->inode &&
           (now.size != stamp->size || now.seconds != stamp->seconds || now.nanoseconds != stamp->nanoseconds);
}

enum { BUFFER_SIZE = 256 << 10 };

struct om_writer {
    int fd;
    int failure; /* the first errno */
    uint64_t offset;
    size_t buffered;
    char buffer[BUFFER_SIZE];
    char path[];
};

om_status om_writer_open(const char *path, om_writer **out, om_error *error)
{
    *out = NULL;
    om_writer *writer = malloc(sizeof *writer + strlen(path) + 1);
    if (!writer)
        return om_no_memory(error);
    /* Truncating a file, even an empty one, makes ext4 flush it when it is closed. */
    struct stat info;
    int truncate = stat(path, &info) == 0 && info.st_size > 0 ? O_TRUNC : 0;
    writer->fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | truncate, 0666);
    if (writer->fd < 0) {
        om_status status = om_error_errno(error, "create", path);
        free(writer);
        return status;
    }
    writer->failure = 0;
    writer->offset = 0;
    writer->buffered = 0;
    memcpy(writer->path, path, strlen(path) + 1);
    *out = writer;
    return OM_OK;
}

void om_writer_reserve(om_writer *writer, uint64_t size)
{
#ifdef FALLOC_FL_KEEP_SIZE
    if (size > BUFFER_SIZE) /* if there is no room, writing tells */
        (void)fallocate(writer->fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)size);
#else
    (void)writer, (void)size;
#endif
}

static void write_through(om_writer *writer, const char *data, size_t size)
{
    while (size && !writer->failure) {
        ssize_t written = write(writer->fd, data, OM_MIN(size, (size_t)1 << 30));
        if (written > 0) {
            data += written;
            size -= (size_t)written;
        } else if (written == 0 || errno != EINTR) {
            writer->failure = written ? errno : EIO;
        }
    }
}

static void flush(om_writer *writer)
{
    write_through(writer, writer->buffer, writer->buffered);
    writer->buffered = 0;
}

void om_write(om_writer *writer, const void *data, size_t size)
{
    writer->offset += size;
    if (size > BUFFER_SIZE - writer->buffered)
        flush(writer);
    if (size > BUFFER_SIZE) {
        write_through(writer, data, size);
    } else if (size) {
        memcpy(writer->buffer + writer->buffered, data, size);
        writer->buffered += size;
    }
}

void om_write_padding(om_writer *writer, size_t alignment)
{
    static const char zeros[64];
    while (writer->offset % alignment)
        om_write(writer, zeros, OM_MIN(alignment - writer->offset % alignment, sizeof zeros));
}

bool om_writer_failed(const om_writer *writer)
{
    return writer->failure != 0;
}

om_status om_writer_close(om_writer *writer, om_error *error)
{
    flush(writer);
    if (close(writer->fd) != 0 && !writer->failure)
        writer->failure = errno;
    errno = writer->failure;
    om_status status = writer->failure ? om_error_errno(error, "write", writer->path) : OM_OK;
    free(writer);
    return status;
}

om_status om_write_file(const char *path, const void *data, size_t size, om_error *error)
{
    om_writer *writer = NULL;
    OM_TRY(om_writer_open(path, &writer, error));
    om_write(writer, data, size);
    return om_writer_close(writer, error);
}
