#include "runtime/engines/state.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

enum { MAX_STATES_SHOWN = 4 };

static om_status fill(om_state *state, const om_interface *function, om_device_model *model, om_error *error)
{
    state->contents = OM_NEW(&state->arena, om_binding, function->n_states);
    if (!state->contents)
        return om_no_memory(error);
    for (const om_feature *f = function->states; f < function->states + function->n_states; f++) {
        om_binding *b = &state->contents[state->count++];
        *b = (om_binding){om_arena_string(&state->arena, f->name, strlen(f->name)), {f->type}, OM_FEATURE_STATE};
        if (!b->name || (!model && !(b->tensor.data = calloc(om_type_bytes(&f->type), 1))))
            return om_no_memory(error);
    }
    return model ? om_device_state_create(model, &state->device, error) : OM_OK;
}

om_status om_state_create(const om_interface *function, om_device_model *model, om_state **out, om_error *error)
{
    if (!(*out = malloc(sizeof **out)))
        return om_no_memory(error);
    **out = (om_state){.process = getpid(), .lock = PTHREAD_MUTEX_INITIALIZER};
    om_status status = fill(*out, function, model, error);
    if (status != OM_OK) {
        om_state_free(*out);
        *out = NULL;
    }
    return status;
}

/* Core ML does not survive a fork. */
static bool is_inherited(const om_state *state)
{
    return state->device && state->process != getpid();
}

void om_state_free(om_state *state)
{
    if (!state)
        return;
    if (!is_inherited(state))
        om_device_state_release(state->device);
    for (int i = 0; i < state->count; i++)
        free(state->contents[i].tensor.data);
    pthread_mutex_destroy(&state->lock);
    om_arena_free(&state->arena);
    free(state);
}

const om_binding *om_state_find(const om_state *state, const char *name)
{
    for (int i = 0; i < state->count; i++)
        if (strcmp(state->contents[i].name, name) == 0)
            return &state->contents[i];
    return NULL;
}

static void list_item(om_text *list, int index, const char *name, const om_type *type)
{
    if (index < MAX_STATES_SHOWN)
        om_text_printf(list, "%s'%s' %s", index ? ", " : "", name, om_type_spell(type).text);
    else if (index == MAX_STATES_SHOWN)
        om_text_puts(list, " and more");
}

static om_text list_contents(const om_state *state)
{
    om_text list = {0};
    om_text_puts(&list, state->count ? "" : "nothing");
    for (int i = 0; i < state->count; i++)
        list_item(&list, i, state->contents[i].name, &state->contents[i].tensor.type);
    return list;
}

static om_status refuse_layout(const om_state *state, const om_interface *function, om_error *error)
{
    om_text held = list_contents(state), needed = {0};
    om_text_puts(&needed, function->n_states ? "" : "nothing");
    for (int i = 0; i < function->n_states; i++)
        list_item(&needed, i, function->states[i].name, &function->states[i].type);
    om_error_format(error, OM_INVALID, "the state holds %s, but function '%s' keeps %s; make a state from this model",
                    om_text_string(&held), function->function, om_text_string(&needed));
    om_text_free(&held);
    om_text_free(&needed);
    return OM_INVALID;
}

static om_status check_process(const om_state *state, om_error *error)
{
    if (!is_inherited(state))
        return OM_OK;
    return om_error_set(error, OM_UNSUPPORTED, "Core ML holds the state in the parent process; make another here");
}

om_status om_state_check(const om_state *state, const om_interface *function, bool on_device, om_error *error)
{
    if (!state && function->n_states)
        return om_error_set(error, OM_BAD_OPTION,
                            "the model keeps the state '%s' between calls, and this call has none; make one with "
                            "make_state() and pass it as state=, or in C use om_model_run_with_state",
                            function->states->name);
    if (!state)
        return OM_OK;
    bool same = state->count == function->n_states;
    for (const om_feature *f = function->states; same && f < function->states + function->n_states; f++) {
        const om_binding *held = om_state_find(state, f->name);
        same = held && om_type_equal(&held->tensor.type, &f->type);
    }
    if (!same)
        return refuse_layout(state, function, error);
    OM_TRY(check_process(state, error));
    if (state->count && on_device != (state->device != NULL))
        return om_error_set(error, OM_INVALID,
                            "the state was made for another engine; make one from this model, and copy the contents");
    return OM_OK;
}

om_status om_state_lookup(const om_state *state, const char *name, const om_binding **out, om_error *error)
{
    if (!state || !name)
        return om_error_set(error, OM_BAD_OPTION, "the %s is NULL", state ? "name" : "state");
    if ((*out = om_state_find(state, name)))
        return check_process(state, error);
    om_text held = list_contents(state);
    om_error_format(error, OM_BAD_OPTION, "there is no state '%s'; this one holds %s", name, om_text_string(&held));
    om_text_free(&held);
    return OM_BAD_OPTION;
}

om_status om_state_exchange(om_state *state, const om_binding *held, const om_tensor *theirs, bool writes,
                            om_error *error)
{
    om_error cause;
    om_status status = OM_OK;
    const om_tensor *to = writes ? &held->tensor : theirs, *from = writes ? theirs : &held->tensor;
    pthread_mutex_lock(&state->lock);
    if (state->device)
        status = (writes ? om_device_state_write : om_device_state_read)(state->device, held->name, theirs, &cause);
    else
        om_convert_elements(to->type.dtype, to->data, from->type.dtype, from->data, (size_t)om_type_count(&to->type));
    pthread_mutex_unlock(&state->lock);
    return status == OM_OK ? OM_OK : om_error_set(error, status, "state '%s': %s", held->name, cause.message);
}
