/* om_manage_cache: lists or clears the cache of compiled programs. */
#include <string.h>
#include <time.h>

#include "api/format.h"
#include "api/job.h"
#include "runtime/cache/admin.h"

static void report_item(om_job *job, const om_cache_item *item)
{
    time_t seconds = (time_t)(item->last_used / 1000000000);
    struct tm local;
    char date[32] = "";
    if (localtime_r(&seconds, &local))
        (void)strftime(date, sizeof date, "%Y-%m-%d %H:%M", &local);
    om_text_printf(&job->text, "%s  %10s  %-8s  ", date, om_spell_bytes(item->bytes).text, item->kind);
    om_say(&job->text, "", item->label ? item->label : "", "\n");

    om_emit_open(&job->json, NULL, '{');
    om_emit_string(&job->json, "kind", item->kind);
    om_emit_string(&job->json, "label", item->label);
    om_emit_string(&job->json, "path", item->path);
    om_emit_count(&job->json, "bytes", (int64_t)item->bytes);
    om_emit_count(&job->json, "last_used", seconds);
    om_emit_close(&job->json, '}');
}

static om_status manage(om_job *job, om_error *error)
{
    bool clear = strcmp(job->path, "clear") == 0;
    if (!clear && strcmp(job->path, "list") != 0)
        return om_error_set(error, OM_BAD_OPTION, "the cache has no action '%s'; there are list and clear", job->path);
    om_path folder;
    om_cache_items items = {0};
    uint64_t freed = 0, total = 0;
    OM_TRY(om_cache_folder(job->config->options.cache_folder, &folder, error));
    if (clear)
        OM_TRY(om_cache_clear(folder.text, &freed, error));
    OM_TRY(om_cache_list(folder.text, &job->arena, &items, error));

    om_emit_open(&job->json, NULL, '{');
    om_emit_string(&job->json, "folder", folder.text);
    if (clear) {
        om_text_printf(&job->text, "Freed %s.%s\n", om_spell_bytes(freed).text, items.count ? " Still in use:" : "");
        om_emit_count(&job->json, "freed", (int64_t)freed);
    }
    om_emit_open(&job->json, "entries", '[');
    for (int i = 0; i < items.count; i++) {
        report_item(job, &items.at[i]);
        total += items.at[i].bytes;
    }
    om_emit_close(&job->json, ']');
    om_emit_count(&job->json, "bytes", (int64_t)total);
    om_emit_close(&job->json, '}');
    om_say(&job->text, "", folder.text, ": ");
    om_text_printf(&job->text, "%s, %s\n", om_spell_count(items.count, "item").text, om_spell_bytes(total).text);
    return OM_OK;
}

om_status om_manage_cache(const char *action, const om_config *config, om_result **out, om_error *error)
{
    return om_job_do(manage, action, NULL, config, out, error);
}
