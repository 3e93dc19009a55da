/* The members of a family whose dimensions are all lists. */
#ifndef OM_COMPILE_MEMBERS_H
#define OM_COMPILE_MEMBERS_H

#include "compile/family.h"

typedef struct om_members {
    OM_LIST(om_ints) taken; /* the usual one first */
    int combinations;
} om_members;

/* Those combinations of sizes that the model takes, since its dimensions may depend on each other, with the sizes that
 * they give to open dimensions. A listed size that is in none of them is an error. */
om_status om_list_members(const om_family *f, om_arena *arena, om_members *out, om_error *error);
/* Lowers the model at the smallest size of each dimension that is not open. */
om_status om_try_smallest_member(const om_family *f, om_error *error);

#endif
