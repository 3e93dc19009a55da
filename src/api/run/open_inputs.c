#include "api/run/open_inputs.h"

#include <inttypes.h>
#include <string.h>

#include "api/format.h"
#include "api/run/dimensions.h"
#include "base/map.h"

static const char *dim_name(const om_slot *input, int axis)
{
    return input->dim_names ? input->dim_names[axis] : "";
}

static bool is_open(const om_job *job, const om_slot *input, int axis)
{
    return input->type.dim[axis] < 0 &&
           !om_dims_find_axis(&job->config->options.dims, input->name, axis, dim_name(input, axis));
}

/* Whether --dim can name each open axis. */
static bool has_names(const om_job *job, const om_slot *input)
{
    for (int axis = 0; axis < input->type.rank; axis++)
        if (is_open(job, input, axis) && (!*dim_name(input, axis) || strchr(dim_name(input, axis), ';')))
            return false;
    return input->type.rank >= 0;
}

/* `named` has the dimensions that are in `out` already. */
static void suggest(om_job *job, const om_slot *input, const om_type *example, om_map *named, om_text *out)
{
    if (!has_names(job, input)) {
        om_text_printf(out, " --shape %s=%s", om_spell_for_shell(input->name).text, example->dtype ? "" : "AxBxC");
        for (int axis = 0; axis < example->rank; axis++)
            om_text_printf(out, "%s%" PRId64, axis ? "x" : "", example->dim[axis]);
        return;
    }
    for (int axis = 0; axis < input->type.rank; axis++) {
        const char *name = dim_name(input, axis);
        if (!is_open(job, input, axis) || om_map_get_name(named, name) >= 0)
            continue;
        om_text_printf(out, " --dim %s=%" PRId64, om_spell_for_shell(name).text, example->dim[axis]);
        out->failed |= !om_map_put_name(&job->arena, named, name, 1);
    }
}

static om_status add_line(om_job *job, om_names *lines, const char *line, om_error *error)
{
    return line && OM_APPEND(&job->arena, lines, line) ? OM_OK : om_no_memory(error);
}

om_status om_explain_open_inputs(om_job *job, const om_onnx_model *model, om_slots inputs, const om_tensor *tensors,
                                 om_names *lines, om_error *error)
{
    om_tensor *examples = om_arena_copy(&job->arena, tensors, (size_t)inputs.count * sizeof *tensors);
    if (!examples)
        return om_no_memory(error);
    OM_TRY(om_guess_inputs(job, model, inputs, (om_sizing){0}, examples, error));
    const om_slot *first = NULL;
    int others = 0;
    for (int i = 0; i < inputs.count; i++) {
        const om_slot *input = &inputs.at[i];
        if (!tensors[i].type.dtype && !input->type.dtype)
            OM_TRY(add_line(
                job, lines,
                om_arena_printf(
                    &job->arena,
                    "input '%s' is not a tensor of numbers, as Core ML needs; export the model with such an input",
                    input->name),
                error));
        else if (!tensors[i].type.dtype && first)
            others++;
        else if (!tensors[i].type.dtype)
            first = input;
    }
    if (!first)
        return OM_OK;

    om_text text = {0};
    om_map named = {0};
    om_text_printf(&text, "input '%s' is %s", first->name, om_spell_open_type(&first->type, first->dim_names).text);
    if (others)
        om_text_printf(&text, ", and the sizes of %s are open too", om_spell_count(others, "other input").text);
    om_text_puts(&text, "; give the sizes that you need, as in");
    for (int i = 0; i < inputs.count; i++)
        if (!tensors[i].type.dtype && inputs.at[i].type.dtype)
            suggest(job, &inputs.at[i], &examples[i].type, &named, &text);
    const char *line = text.failed ? NULL : om_arena_string(&job->arena, text.data, text.size);
    om_text_free(&text);
    return add_line(job, lines, line, error);
}
