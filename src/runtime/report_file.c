#include "runtime/report_file.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "base/lock.h"
#include "base/process.h"
#include "base/stage.h"

void om_report_open_partition(om_text *out, const char *session, bool in_use)
{
    om_emit_open(out, NULL, '{');
    om_emit_string(out, "session", session);
    if (in_use)
        om_emit_count(out, "process", getpid());
}

static bool belongs_to(const om_json *partition, const char *session)
{
    const char *its = om_json_string(partition, "session");
    return its && strcmp(its, session) == 0;
}

static bool any_in_use(const om_json *partitions)
{
    for (const om_json *partition = partitions; partition; partition = partition->next) {
        const om_json *process = om_json_get(partition, "process", OM_JSON_NUMBER);
        if (process && process->number > 0 && process->number <= INT_MAX && om_process_lives((pid_t)process->number))
            return true;
    }
    return false;
}

static void emit_partitions(om_text *out, const char *json, size_t size)
{
    if (!size)
        return;
    om_emit_line(out, 1);
    om_text_append(out, json, size);
}

/* The session's partitions keep their place among `earlier` ones. */
static void format(const om_report_contents *contents, const om_json *earlier, om_text *out)
{
    om_emit_open(out, NULL, '{');
    om_emit_string(out, "version", ONEMIL_VERSION);
    om_emit_string(out, "engine", contents->engine);
    om_emit_open(out, "partitions", '[');
    for (; earlier && !belongs_to(earlier, contents->session); earlier = earlier->next)
        emit_partitions(out, earlier->text, earlier->size);
    emit_partitions(out, contents->partitions, strlen(contents->partitions));
    for (; earlier; earlier = earlier->next)
        if (!belongs_to(earlier, contents->session))
            emit_partitions(out, earlier->text, earlier->size);
    om_text_puts(out, "\n]}\n");
}

void om_report_format(const om_report_contents *contents, om_text *out)
{
    format(contents, NULL, out);
}

/* An empty file counts as a report without partitions. */
static om_status find_partitions(om_arena *arena, const char *path, om_mapping file, const om_json **first,
                                 om_error *error)
{
    if (!file.size)
        return OM_OK;
    const om_json *root = NULL;
    if (om_json_parse(arena, (const char *)file.data, file.size, &root, NULL) == OM_NO_MEMORY)
        return om_no_memory(error);
    const om_json *partitions = om_json_get(root, "partitions", OM_JSON_ARRAY);
    if (!partitions || !om_json_string(root, "version") || !om_json_string(root, "engine"))
        return om_error_set(error, OM_BAD_OPTION, "'%s' is not a report, so it is not replaced; name another file",
                            path);
    *first = partitions->first;
    return OM_OK;
}

static om_status merge(const char *path, const om_report_contents *contents, om_report_step step, om_text *out,
                       om_error *error)
{
    om_mapping file = {0};
    struct stat info;
    if (stat(path, &info) == 0 && S_ISREG(info.st_mode)) /* what else is wrong with the path, publishing tells */
        OM_TRY(om_map_file(path, &file, error));
    om_arena arena = {0};
    const om_json *earlier = NULL;
    om_status status = find_partitions(&arena, path, file, &earlier, error);
    if (status == OM_OK)
        format(contents, step == OM_REPORT_UPDATE || any_in_use(earlier) ? earlier : NULL, out);
    om_arena_free(&arena);
    om_unmap(&file);
    return out->failed ? om_no_memory(error) : status;
}

static bool differ_in_digits_alone(const char *a, const char *b, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (a[i] != b[i] && !(isdigit((unsigned char)a[i]) && isdigit((unsigned char)b[i])))
            return false;
    return true;
}

static bool overwrite(const char *path, const om_text *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return false;
    bool written = write(fd, text->data, text->size) == (ssize_t)text->size;
    return close(fd) == 0 && written;
}

/* Replacing a file takes longer than a small model's call, and most calls only raise some counts. A reader finds a
 * whole report even while digits are being overwritten. False if more has changed, or the file is shared. */
static bool update_counts(const char *path, int lock, const om_report_contents *contents)
{
    om_text text = {0};
    om_report_format(contents, &text);
    char *old = text.failed ? NULL : calloc(text.size + 2, 1);
    bool updated = old && pread(lock, old, text.size + 1, 0) == (ssize_t)text.size && strstr(old, contents->session) &&
                   differ_in_digits_alone(old, text.data, text.size) && overwrite(path, &text);
    free(old);
    om_text_free(&text);
    return updated;
}

static om_status replace(const char *path, const om_report_contents *contents, om_report_step step, om_error *error)
{
    om_text text = {0};
    om_status status = merge(path, contents, step, &text, error);
    if (status == OM_OK)
        status = om_publish_file(path, text.data, text.size, error);
    om_text_free(&text);
    return status;
}

om_status om_report_write(const char *path, const om_report_contents *contents, om_report_step step, om_error *error)
{
    om_path folder;
    if (step == OM_REPORT_BEGIN && om_path_parent(path, &folder, NULL) == OM_OK)
        om_sweep_stages(folder.text);
    int lock = om_lock_for_update(path);
    om_status status = update_counts(path, lock, contents) ? OM_OK : replace(path, contents, step, error);
    om_unlock(&lock);
    return status;
}
