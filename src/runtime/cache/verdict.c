#include "runtime/cache/verdict.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/text.h"
#include "runtime/cache/disk.h"

/* A verdict's file is one of these lines, then the evidence or the cause. */
static const char *const headings[] = {
    [OM_DOUBTED] = "doubted\n", [OM_TRUSTED] = "trusted\n", [OM_REFUSED] = "refused\n"};

static om_status marker_path(const om_cache *cache, om_digest key, om_path *out)
{
    return om_cache_path(cache, OM_CACHE_VERDICTS, om_digest_add_string(key, "trial"), out, NULL);
}

/* A marker is written once it is locked, and removed before it is unlocked, unless its process dies. */
static void record_crash(const om_cache *cache, om_digest key)
{
    om_path marker;
    int lock = marker_path(cache, key, &marker) == OM_OK ? om_lock_exclusive(marker.text) : -1;
    struct stat info;
    if (lock >= 0 && fstat(lock, &info) == 0 && info.st_size > 0) {
        om_verdict_refuse(cache, key, "a process ended while Core ML was preparing this program");
        unlink(marker.text);
    }
    om_unlock(&lock);
}

static om_verdict parse(const om_mapping *file, om_error *cause)
{
    for (om_standing standing = OM_DOUBTED; standing <= OM_REFUSED; standing++) {
        size_t length = strlen(headings[standing]);
        if (file->size < length || memcmp(file->data, headings[standing], length) != 0)
            continue;
        char rest[800] = {0};
        memcpy(rest, file->data + length, OM_MIN(file->size - length, sizeof rest - 1));
        if (standing == OM_REFUSED)
            om_error_format(cause, OM_DEVICE_ERROR, "%s (remembered; `onemil cache clear` makes it try again)", rest);
        return (om_verdict){standing, standing == OM_TRUSTED ? strtoull(rest, NULL, 16) : 0};
    }
    return (om_verdict){OM_UNTRIED};
}

om_verdict om_verdict_read(const om_cache *cache, om_digest key, om_error *cause)
{
    record_crash(cache, key);
    om_path path;
    om_mapping file;
    if (om_cache_path(cache, OM_CACHE_VERDICTS, key, &path, NULL) != OM_OK ||
        om_map_file(path.text, &file, NULL) != OM_OK)
        return (om_verdict){OM_UNTRIED};
    (void)utimensat(AT_FDCWD, path.text, NULL, 0);
    om_verdict verdict = parse(&file, cause);
    om_unmap(&file);
    return verdict;
}

static void write_verdict(const om_cache *cache, om_digest key, om_standing standing, const char *rest)
{
    om_text text = {0};
    om_text_printf(&text, "%s%s", headings[standing], rest);
    om_path path;
    if (!text.failed && om_cache_path(cache, OM_CACHE_VERDICTS, key, &path, NULL) == OM_OK)
        (void)om_publish_file(path.text, text.data, text.size, NULL);
    om_text_free(&text);
}

void om_verdict_trust(const om_cache *cache, om_digest key, uint64_t evidence)
{
    char digits[20];
    (void)snprintf(digits, sizeof digits, "%" PRIx64, evidence);
    write_verdict(cache, key, OM_TRUSTED, digits);
}

void om_verdict_refuse(const om_cache *cache, om_digest key, const char *cause)
{
    write_verdict(cache, key, OM_REFUSED, cause);
}

void om_verdict_doubt(const om_cache *cache, om_digest key, const char *cause)
{
    om_standing standing = om_verdict_read(cache, key, NULL).standing;
    if (standing == OM_UNTRIED || standing == OM_DOUBTED)
        write_verdict(cache, key, standing == OM_UNTRIED ? OM_DOUBTED : OM_REFUSED, cause);
}

void om_crash_marker_begin(const om_cache *cache, om_digest key, om_crash_marker *marker)
{
    marker->lock = -1;
    if (marker_path(cache, key, &marker->path) == OM_OK)
        marker->lock = open(marker->path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (marker->lock >= 0 && (flock(marker->lock, LOCK_SH) != 0 || write(marker->lock, "trial\n", 6) < 0))
        om_crash_marker_end(marker);
}

void om_crash_marker_end(om_crash_marker *marker)
{
    if (marker->lock >= 0)
        unlink(marker->path.text);
    om_unlock(&marker->lock);
}
