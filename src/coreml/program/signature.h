/* The MIL ops that we emit, with the parameters that we write. The checker lets no other op into a file of ours. */
#ifndef OM_COREML_PROGRAM_SIGNATURE_H
#define OM_COREML_PROGRAM_SIGNATURE_H

#include "base/tensor.h"

enum {
    OM_PARAM_CONSTANT = 1,
    OM_PARAM_OPTIONAL = 2, /* it has no default, so it may be left out */
    OM_PARAM_VARIADIC = 4,
    OM_PARAM_IOS17 = 8 /* earlier opsets lack it */
};

/* The "dtype" of a string. */
#define OM_STRINGS OM_ONLY(OM_NO_DTYPE)

typedef struct om_mil_param {
    const char *name;
    om_dtypes dtypes; /* 0 for the op's own: all such parameters have one dtype */
    unsigned flags;
} om_mil_param;

enum { OM_MAX_MIL_PARAMS = 12 };

typedef struct om_mil_signature {
    const char *type;
    om_dtypes dtypes;
    om_mil_param params[OM_MAX_MIL_PARAMS];
    int since_ios; /* 0 if every target has it */
} om_mil_signature;

/* Ends with a row whose type is NULL. */
extern const om_mil_signature om_mil_signatures[];

#endif
