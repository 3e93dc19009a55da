#include "runtime/cache/verdict.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/text.h"
#include "runtime/cache/disk.h"

#define TRUSTED "trusted\n"
#define REFUSED "refused\n"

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
        om_verdict_write(cache, key, "a process ended while Core ML was preparing this program");
        unlink(marker.text);
    }
    om_unlock(&lock);
}

static bool starts_with(const om_mapping *file, const char *word)
{
    return file->size >= strlen(word) && memcmp(file->data, word, strlen(word)) == 0;
}

om_verdict om_verdict_read(const om_cache *cache, om_digest key, om_error *cause)
{
    record_crash(cache, key);
    om_path path;
    om_mapping file;
    if (om_cache_path(cache, OM_CACHE_VERDICTS, key, &path, NULL) != OM_OK ||
        om_map_file(path.text, &file, NULL) != OM_OK)
        return OM_UNTRIED;
    (void)utimensat(AT_FDCWD, path.text, NULL, 0);
    om_verdict verdict = starts_with(&file, TRUSTED)   ? OM_TRUSTED
                         : starts_with(&file, REFUSED) ? OM_REFUSED
                                                       : OM_UNTRIED;
    if (verdict == OM_REFUSED)
        om_error_format(cause, OM_DEVICE_ERROR, "%.*s (remembered; `onemil cache clear` makes it try again)",
                        (int)OM_MIN(file.size - strlen(REFUSED), 800), (const char *)file.data + strlen(REFUSED));
    om_unmap(&file);
    return verdict;
}

void om_verdict_write(const om_cache *cache, om_digest key, const char *cause)
{
    om_text text = {0};
    om_text_printf(&text, "%s%s", cause ? REFUSED : TRUSTED, cause ? cause : "");
    om_path path;
    if (!text.failed && om_cache_path(cache, OM_CACHE_VERDICTS, key, &path, NULL) == OM_OK)
        (void)om_publish_file(path.text, text.data, text.size, NULL);
    om_text_free(&text);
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
