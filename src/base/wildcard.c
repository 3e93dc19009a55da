#include "base/wildcard.h"

#include <stddef.h>

bool om_matches(const char *pattern, const char *name)
{
    const char *after_star = NULL, *resume = NULL;
    while (*name) {
        if (*pattern == '*') {
            after_star = ++pattern;
            resume = name;
        } else if (*pattern == *name) {
            pattern++;
            name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++resume;
        } else {
            return false;
        }
    }
    while (*pattern == '*')
        pattern++;
    return !*pattern;
}
