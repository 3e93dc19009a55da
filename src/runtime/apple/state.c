/* Core ML's state objects. */
#include <stdlib.h>

#include "runtime/apple/bridge.h"
#include "runtime/apple/features.h"

typedef struct creation {
    om_device_model *model;
    om_device_state *state;
} creation;

static om_status create(const om_objc *objc, void *context, om_error *error)
{
    const creation *c = context;
    if (!om_objc_can(objc, c->model->model, OM_SEL_new_state))
        return om_error_set(error, OM_UNSUPPORTED, "a model with state needs macOS 15 or iOS 18");
    c->state->state = OM_SEND(objc, c->model->model, new_state);
    return c->state->state ? OM_OK : om_objc_refusal(objc, NULL, "Core ML cannot make a state", error);
}

om_status om_device_state_create(om_device_model *model, om_device_state **out, om_error *error)
{
    if (!(*out = malloc(sizeof **out)))
        return om_no_memory(error);
    **out = (om_device_state){.objc = *model->objc};
    om_status status = om_objc_perform(model->objc, create, &(creation){model, *out}, error);
    if (status != OM_OK) {
        om_device_state_release(*out);
        *out = NULL;
    }
    return status;
}

static om_status release(const om_objc *objc, void *context, om_error *error)
{
    (void)error;
    OM_SEND(objc, ((om_device_state *)context)->state, release);
    return OM_OK;
}

void om_device_state_release(om_device_state *state)
{
    if (state)
        (void)om_objc_perform(&state->objc, release, state, NULL);
    free(state);
}

typedef struct visit {
    om_device_state *state;
    const char *name;
    om_tensor contents;
    bool writes;
    om_error *error;
    om_status status;
} visit;

/* The array is valid only until this returns. */
static void on_array(om_block *block, om_id array)
{
    visit *v = block->context;
    const om_objc *objc = &v->state->objc;
    v->status = v->writes ? om_array_write(objc, array, &v->contents, v->error)
                          : om_array_read(objc, array, &v->contents, v->error);
}

static om_status visit_array(const om_objc *objc, void *context, om_error *error)
{
    visit *v = context;
    om_id name = NULL;
    OM_TRY(om_objc_string(objc, v->name, &name, error));
    v->error = error;
    v->status = om_error_set(error, OM_DEVICE_ERROR, "Core ML did not give its array");
    om_block block = om_block_for_state_array(objc, on_array, v);
    OM_SEND(objc, v->state->state, state_array, name, &block);
    return v->status;
}

om_status om_device_state_read(om_device_state *state, const char *name, const om_tensor *contents, om_error *error)
{
    return om_objc_perform(&state->objc, visit_array, &(visit){state, name, *contents, false}, error);
}

om_status om_device_state_write(om_device_state *state, const char *name, const om_tensor *contents, om_error *error)
{
    return om_objc_perform(&state->objc, visit_array, &(visit){state, name, *contents, true}, error);
}
