#include "api/app/settings.h"

#include <string.h>
#include <strings.h>

bool om_skip_word(const char **text, const char *word)
{
    bool found = strncasecmp(*text, word, strlen(word)) == 0;
    if (found)
        *text += strlen(word);
    return found;
}

/* Names such as "input:0" hold a colon themselves, so the longest that fits is taken. */
om_status om_skip_slot(const char **text, om_slots slots, const char *option, const char *role, int *index,
                       om_error *error)
{
    size_t longest = 0;
    *index = -1;
    for (int i = 0; i < slots.count; i++) {
        size_t length = strlen(slots.at[i].name);
        if (length > longest && strncmp(*text, slots.at[i].name, length) == 0 && strchr(":,", (*text)[length])) {
            *index = i;
            longest = length;
        }
    }
    *text += longest;
    return *index >= 0 ? OM_OK : om_refuse_name(slots, *text, option, role, error);
}
