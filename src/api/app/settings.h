/* Reading an option of the form NAME:word:key=value. */
#ifndef OM_API_APP_SETTINGS_H
#define OM_API_APP_SETTINGS_H

#include "api/slot.h"

/* Moves `*text` past `word`, in any letter case, if it begins so. */
bool om_skip_word(const char **text, const char *word);
/* The same for the name of one of `slots`, which a colon, a comma or the end follows. `role` is "input" or "output". */
om_status om_skip_slot(const char **text, om_slots slots, const char *option, const char *role, int *index,
                       om_error *error);

#endif
