/* What the files of the bridge share. */
#ifndef OM_RUNTIME_APPLE_BRIDGE_H
#define OM_RUNTIME_APPLE_BRIDGE_H

#include "runtime/apple/objc.h"
#include "runtime/device.h"

struct om_device {
    om_objc objc;
    om_system system;
};

struct om_device_model {
    const om_objc *objc;
    om_id model;    /* retained */
    om_id backings; /* retained: the arrays that are offered for its outputs, by name. NULL if it takes none */
};

struct om_device_state {
    om_objc objc; /* a copy, since the device may be closed first */
    om_id state;  /* retained */
};

/* An MLModelConfiguration. */
om_status om_device_configuration(const om_objc *objc, const om_device_options *options, om_id *out, om_error *error);

#endif
