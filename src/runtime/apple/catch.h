/* Catches what Apple's frameworks throw, which C cannot. catch.m is part of the library on Apple's systems, and of the
 * stand-in elsewhere. */
#ifndef OM_RUNTIME_APPLE_CATCH_H
#define OM_RUNTIME_APPLE_CATCH_H

#include <stdbool.h>

/* Calls `function`, and gives whether it threw. `*exception` is then the autoreleased object, or NULL for one of C++.
 */
typedef bool om_catcher(void (*function)(void *), void *context, void **exception);

om_catcher om_objc_catch;

#endif
