/* Patterns for names, in which * stands for any run of characters. Unlike fnmatch, brackets are plain characters. */
#ifndef OM_BASE_WILDCARD_H
#define OM_BASE_WILDCARD_H

#include <stdbool.h>

bool om_matches(const char *pattern, const char *name);

#endif
