#include "runtime/engines/padded_call.h"

#include <string.h>

#include "passes/padding/padding.h"

om_status om_padding_hoist(om_padding *padding, om_runtime *runtime, om_graph *g, om_error *error)
{
    int first = padding->contract->n_inputs;
    om_hoisted hoisted = om_hoist_sizes(g, first);
    om_graph part = *g;
    memset(&g->outputs, 0, sizeof g->outputs);
    g->inputs.count = first + padding->contract->given.count;
    for (int i = 0; i < hoisted.count; i++)
        om_add_output(g, "", hoisted.at[i]);
    om_status status = om_graph_status(g, error);
    if (status == OM_OK && hoisted.count)
        status = om_runtime_executable(runtime, g, false, &padding->from_sizes, error);
    g->inputs = part.inputs;
    g->outputs = part.outputs;
    return status;
}

void om_padding_free(om_padding *padding)
{
    om_executable_destroy(padding->from_sizes);
}

static bool is_used_as_it_is(const om_padded_call *call, int input)
{
    const om_crossing *c = &call->boundary->inputs[input];
    return input < call->padding->contract->n_inputs && om_same_shape(&c->type, &call->given[input].type);
}

static om_type true_output_type(const om_padded_call *call, int index)
{
    const om_contract_output *output = &call->padding->contract->outputs[index];
    return om_type_make(output->dtype, om_sizes_at(call->point, output->shape));
}

static bool is_written_in_place(const om_padded_call *call, int output)
{
    om_type type = true_output_type(call, output);
    return call->padding->contract->outputs[output].appended_to < 0 &&
           om_same_shape(&type, &call->boundary->outputs[output].type);
}

/* Places the program's tensors in `memory`, or with NULL only counts their bytes. */
static size_t lay_out(om_padded_call *call, char *memory)
{
    const om_boundary *b = call->boundary;
    size_t inputs_size = (size_t)b->n_inputs * sizeof(om_tensor);
    size_t size = om_workspace_round(inputs_size + (size_t)(b->n_inputs + b->n_outputs) * sizeof(void *));
    call->inputs = (om_tensor *)memory;
    call->outputs = memory ? (void **)(memory + inputs_size) : NULL;
    for (int i = 0; i < b->n_inputs; i++) {
        bool own = !is_used_as_it_is(call, i);
        if (memory)
            call->inputs[i] = (om_tensor){b->inputs[i].type, own ? memory + size : call->given[i].data};
        size += own ? om_workspace_round(om_type_bytes(&b->inputs[i].type)) : 0;
    }
    for (int i = 0; i < b->n_outputs; i++) {
        if (memory)
            call->outputs[i] = is_written_in_place(call, i) ? call->wanted[i] : memory + size;
        size += om_workspace_round(om_type_bytes(&b->outputs[i].type));
    }
    return size;
}

om_status om_padded_call_begin(om_padded_call *call, om_error *error)
{
    const om_contract *contract = call->padding->contract;
    size_t point_size = om_workspace_round(om_point_bytes(contract->sizes));
    call->memory = om_workspace_take(call->pool, point_size + lay_out(call, NULL));
    if (!call->memory)
        return om_no_memory(error);
    call->point = (om_point){call->memory};
    if (!om_contract_admits(contract, call->given, call->point))
        return om_error_set(error, OM_INTERNAL,
                            "a capacity program got sizes that it does not serve; please report this");
    lay_out(call, (char *)call->memory + point_size);
    void **data = call->outputs + call->boundary->n_outputs;
    for (int i = 0; i < call->boundary->n_inputs; i++) {
        int hidden = i - contract->n_inputs;
        data[i] = call->inputs[i].data;
        if (hidden < 0 && !is_used_as_it_is(call, i))
            om_pad_with_zeros(&call->inputs[i], &call->given[i]);
        else if (hidden >= 0 && hidden < contract->given.count)
            *(int32_t *)data[i] = (int32_t)om_size_at(call->point, contract->given.at[hidden]);
    }
    if (!call->padding->from_sizes)
        return OM_OK;
    return om_executable_run(call->padding->from_sizes, (const void *const *)data,
                             data + contract->n_inputs + contract->given.count, error);
}

om_tensor om_padded_call_crop(const om_padded_call *call, int index)
{
    const om_contract_output *output = &call->padding->contract->outputs[index];
    om_tensor whole = {true_output_type(call, index), call->wanted[index]};
    om_ints extents = om_type_shape(&whole.type), at = om_ints_fill(extents.count, 0);
    if (is_written_in_place(call, index))
        return whole;
    if (output->appended_to >= 0) {
        const om_tensor *earlier = &call->given[output->appended_to];
        om_copy_block(&whole, at, earlier, om_type_shape(&earlier->type));
        at.at[output->axis] = earlier->type.dim[output->axis];
        extents.at[output->axis] -= at.at[output->axis];
    }
    om_copy_block(&whole, at, &(om_tensor){call->boundary->outputs[index].type, call->outputs[index]}, extents);
    return whole;
}

void om_padded_call_end(om_padded_call *call)
{
    if (call->memory)
        om_workspace_give(call->pool, call->memory);
}
