#include "compile/crops.h"

om_status om_crops_of(const om_graph *g, om_arena *arena, const om_crops **out, om_error *error)
{
    om_crops crops = {.n_faults = g->faults.count};
    for (const om_port *port = g->outputs.at; port < OM_END(g->outputs) && !port->hidden; port++) {
        crops.n_results++;
        crops.n_outputs += port->role == OM_HOLDS_DATA;
    }
    *out = NULL;
    if (crops.n_outputs == crops.n_results)
        return OM_OK;
    crops.results = om_arena_copy(arena, g->outputs.at, (size_t)crops.n_results * sizeof *crops.results);
    crops.faults = OM_NEW(arena, const char *, crops.n_faults);
    bool copied = crops.results && crops.faults;
    for (int i = 0; copied && i < crops.n_faults; i++) {
        crops.faults[i] = om_arena_printf(arena, "%s", g->faults.at[i]);
        copied = crops.faults[i] != NULL;
    }
    *out = copied ? om_arena_copy(arena, &crops, sizeof crops) : NULL;
    return *out ? OM_OK : om_no_memory(error);
}

om_status om_allocate_results(const om_crops *crops, om_arena *arena, void ***out, om_error *error)
{
    *out = OM_NEW(arena, void *, crops->n_results);
    for (int i = 0; *out && i < crops->n_results; i++) {
        (*out)[i] = om_arena_alloc(arena, om_type_bytes(&crops->results[i].type), 1);
        *out = (*out)[i] ? *out : NULL;
    }
    return *out ? OM_OK : om_no_memory(error);
}

om_status om_cropped_type(const om_crops *crops, void *const *results, int index, om_type *out, om_error *error)
{
    int last = crops->n_results - 1;
    int32_t fault = crops->results[last].role == OM_HOLDS_FAULT ? *(const int32_t *)results[last] : 0;
    if (fault > 0 && fault <= crops->n_faults)
        return om_error_set(error, OM_INVALID, "%s", crops->faults[fault - 1]);
    const om_port *port = &crops->results[index];
    *out = port->type;
    for (int axis = 0; axis < out->rank; axis++) {
        out->dim[axis] = port->counted_by[axis] ? *(const int32_t *)results[port->counted_by[axis]] : out->dim[axis];
        if (fault || out->dim[axis] < 0 || out->dim[axis] > port->type.dim[axis])
            return om_error_set(error, OM_DEVICE_ERROR, "the program has given an impossible size for output %d",
                                index);
    }
    return OM_OK;
}

void om_copy_cropped(const om_crops *crops, void *const *results, int index, om_tensor *out)
{
    om_copy_block(out, om_ints_fill(out->type.rank, 0), &(om_tensor){crops->results[index].type, results[index]},
                  om_type_shape(&out->type));
}

om_status om_crop(const om_crops *crops, void *const *results, int index, om_tensor *out, om_error *error)
{
    om_type type;
    OM_TRY(om_cropped_type(crops, results, index, &type, error));
    OM_TRY(om_tensor_alloc(&type, out, error));
    om_copy_cropped(crops, results, index, out);
    return OM_OK;
}
