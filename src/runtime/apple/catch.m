#include "runtime/apple/catch.h"

#include <stddef.h>

bool om_objc_catch(void (*function)(void *), void *context, void **exception)
{
    *exception = NULL;
    @try {
        function(context);
        return false;
    } @catch (id thrown) {
        *exception = thrown;
    } @catch (...) {
    }
    return true;
}
