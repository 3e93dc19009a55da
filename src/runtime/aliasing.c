#include "runtime/aliasing.h"

#include <string.h>

typedef struct om_buffer_use {
    char *data; /* the caller's */
    size_t size;
    void *substitute; /* where the result is computed, or NULL */
} om_buffer_use;

static om_workspace_pool *pool_of(const om_unaliased_outputs *outputs)
{
    return &outputs->unit->runtime->substitutes;
}

om_status om_unaliased_begin(om_unaliased_outputs *outputs, const om_unit *unit, const om_tensor *inputs,
                             om_outputs callers, om_error *error)
{
    *outputs = (om_unaliased_outputs){.unit = unit, .callers = callers, .count = unit->n_inputs};
    size_t ports = (size_t)unit->n_inputs + (size_t)unit->n_outputs;
    outputs->buffers = om_workspace_take(pool_of(outputs), ports * sizeof *outputs->buffers);
    if (!outputs->buffers)
        return om_no_memory(error);
    for (int i = 0; i < unit->n_inputs; i++)
        outputs->buffers[i] = (om_buffer_use){inputs[i].data, om_type_bytes(&inputs[i].type), NULL};
    return OM_OK;
}

static bool overlap(const om_buffer_use *a, const om_buffer_use *b)
{
    uintptr_t start_a = (uintptr_t)a->data;
    uintptr_t start_b = (uintptr_t)b->data;
    return OM_MAX(start_a, start_b) < OM_MIN(start_a + a->size, start_b + b->size);
}

static om_status allocate(void *context, int index, const om_type *type, void **data, om_error *error)
{
    om_unaliased_outputs *outputs = context;
    OM_TRY(outputs->callers.allocate(outputs->callers.context, index, type, data, error));
    om_buffer_use *output = &outputs->buffers[outputs->count++];
    *output = (om_buffer_use){*data, om_type_bytes(type), NULL};
    for (const om_buffer_use *other = outputs->buffers; other < output; other++) {
        if (overlap(other, output)) {
            *data = output->substitute = om_workspace_take(pool_of(outputs), output->size);
            return *data ? OM_OK : om_no_memory(error);
        }
    }
    return OM_OK;
}

om_outputs om_unaliased_allocator(om_unaliased_outputs *outputs)
{
    return (om_outputs){allocate, outputs};
}

void om_unaliased_end(om_unaliased_outputs *outputs, om_status status)
{
    int first = outputs->unit->n_inputs;
    for (int i = first; i < outputs->count && status == OM_OK; i++)
        if (outputs->buffers[i].substitute)
            memcpy(outputs->buffers[i].data, outputs->buffers[i].substitute, outputs->buffers[i].size);
    for (int i = outputs->count - 1; i >= first; i--)
        om_workspace_give(pool_of(outputs), outputs->buffers[i].substitute);
    om_workspace_give(pool_of(outputs), outputs->buffers);
}
