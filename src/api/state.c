/* Reading and writing a state's arrays. */
#include "runtime/engines/state.h"
#include "onemil.h"

void om_state_destroy(om_state *state)
{
    om_state_free(state);
}

om_status om_state_read(om_state *state, const char *name, om_tensor *out, om_error *error)
{
    const om_binding *held;
    *out = (om_tensor){0};
    OM_TRY(om_state_lookup(state, name, &held, error));
    OM_TRY(om_tensor_alloc(&held->tensor.type, out, error));
    om_status status = om_state_exchange(state, held, out, false, error);
    if (status != OM_OK)
        om_tensor_free(out);
    return status;
}

static om_status check_contents(const om_binding *held, const om_tensor *given, om_error *error)
{
    const om_type *type = &held->tensor.type;
    if (!given || !given->data || om_type_check(&given->type, NULL) != OM_OK)
        return om_error_set(error, OM_INVALID, "state '%s' needs a tensor of %s", held->name, om_type_spell(type).text);
    if (!om_same_shape(type, &given->type))
        return om_error_set(error, OM_INVALID, "state '%s' is %s, but was given %s", held->name,
                            om_type_spell(type).text, om_type_spell(&given->type).text);
    for (int64_t i = 0, count = given->type.dtype == type->dtype ? 0 : om_type_count(type); i < count; i++) {
        double value = om_element_double(given, i);
        if (!om_dtype_holds(type->dtype, value))
            return om_error_set(error, OM_INVALID, "state '%s' is %s, which cannot hold the value %.10g", held->name,
                                om_dtype_name(type->dtype), value);
    }
    return OM_OK;
}

om_status om_state_write(om_state *state, const char *name, const om_tensor *contents, om_error *error)
{
    const om_binding *held;
    OM_TRY(om_state_lookup(state, name, &held, error));
    OM_TRY(check_contents(held, contents, error));
    return om_state_exchange(state, held, contents, true, error);
}
