#include "runtime/variants/capacity_program.h"

#include <stdlib.h>
#include <string.h>

#include "compile/capacity.h"

om_status om_capacity_create(om_unit *unit, const om_tensor *example, const om_extent *extent,
                             om_capacity_program **out, om_error *error)
{
    om_capacity_program *program = *out = calloc(1, sizeof *program);
    if (!program)
        return om_no_memory(error);
    om_status status = om_variant_create(unit, example, &program->variant, error);
    if (status == OM_OK && extent)
        status = om_capacity_set_extent(program, extent, error);
    if (status != OM_OK) {
        om_capacity_destroy(program);
        *out = NULL;
    }
    return status;
}

om_status om_capacity_set_extent(om_capacity_program *program, const om_extent *extent, om_error *error)
{
    om_variant *variant = program->variant;
    om_ints *axes = om_arena_copy(&variant->arena, extent->axes, (size_t)variant->unit->n_inputs * sizeof *axes);
    om_family family;
    if (!axes)
        return om_no_memory(error);
    OM_TRY(om_extent_family(extent, variant, &variant->arena, &family, error));
    om_text text = {0};
    om_family_describe(&family, &text);
    const char *label = text.failed ? NULL : om_arena_string(&variant->arena, om_text_string(&text), text.size);
    om_text_free(&text);
    if (!label)
        return om_no_memory(error);
    variant->label = label;
    program->extent = (om_extent){axes, extent->lower, extent->upper};
    return OM_OK;
}

void om_capacity_destroy(om_capacity_program *program)
{
    if (program->variant)
        om_variant_destroy(program->variant);
    om_contract_free(&program->contract);
    om_point_free(&program->point);
    free(program);
}

bool om_extent_read(const om_extent *extent, const om_variant *example, const om_tensor *inputs, om_ints *sizes)
{
    *sizes = om_ints_fill(extent->upper.count, -1);
    for (int i = 0; i < example->unit->n_inputs; i++) {
        for (int axis = 0; axis < inputs[i].type.rank; axis++) {
            int64_t dim = extent->axes[i].at[axis], size = inputs[i].type.dim[axis];
            if (dim >= 0 && sizes->at[dim] < 0)
                sizes->at[dim] = size;
            if (size != (dim < 0 ? example->inputs[i].type.dim[axis] : sizes->at[dim]))
                return false;
        }
    }
    return true;
}

bool om_extent_covers(const om_extent *extent, om_ints sizes)
{
    for (int k = 0; k < sizes.count; k++)
        if (extent->upper.at[k] >= 0 && (sizes.at[k] < extent->lower.at[k] || sizes.at[k] > extent->upper.at[k]))
            return false;
    return true;
}

bool om_capacity_is_for(const om_capacity_program *program, const om_variant *variant)
{
    om_ints sizes;
    return program->extent.axes && om_digest_equal(program->variant->kin, variant->kin) &&
           om_extent_read(&program->extent, program->variant, variant->inputs, &sizes) &&
           om_extent_covers(&program->extent, sizes);
}

/* That of its first axis, unless that has none or an earlier dimension has it. */
static const char *dim_name(const om_family *f, int input, int axis, om_arena *arena)
{
    const om_onnx_value *declared = &f->model->values.at[f->model->graph.inputs[input]];
    const char *name = declared->rank == f->inputs[input].type.rank ? declared->dim_name[axis] : "";
    for (int k = 0; k < f->n_dims; k++)
        name = f->dims[k].name && strcmp(f->dims[k].name, name) == 0 ? "" : name;
    return *name ? name : om_arena_printf(arena, "%s.%d", declared->name, axis);
}

om_status om_extent_family(const om_extent *extent, const om_variant *example, om_arena *arena, om_family *out,
                           om_error *error)
{
    const om_unit *unit = example->unit;
    *out = (om_family){unit->model, unit->recipe, example->inputs, extent->axes, extent->upper.count};
    om_extent_read(extent, example, example->inputs, &out->usual);
    for (int i = 0; i < unit->n_inputs; i++) {
        for (int axis = 0; axis < example->inputs[i].type.rank; axis++) {
            int64_t k = extent->axes[i].at[axis];
            if (k < 0 || out->dims[k].name)
                continue;
            int64_t ends[] = {extent->lower.at[k], extent->upper.at[k]};
            om_dim_sizes dim = {dim_name(out, i, axis, arena), ends[0] < ends[1],
                                ends[1] < 0 ? 0 : 1 + (ends[0] < ends[1]), om_arena_copy(arena, ends, sizeof ends)};
            if (!dim.name || !dim.sizes)
                return om_no_memory(error);
            out->dims[k] = dim;
        }
    }
    return OM_OK;
}

om_status om_capacity_compile(om_capacity_program *program, om_graph **out, om_error *error)
{
    om_arena arena = {0};
    om_family family;
    *out = NULL;
    om_contract_free(&program->contract);
    om_point_free(&program->point);
    om_status status = om_extent_family(&program->extent, program->variant, &arena, &family, error);
    if (status == OM_OK)
        status = om_capacity_for_host(&family, out, &program->contract, error);
    om_arena_free(&arena);
    om_ints largest = {0};
    for (int k = 0; status == OM_OK && k < family.n_dims; k++)
        om_push(&largest, (int64_t)om_symbol(program->contract.sizes, k)->bounds.high);
    if (status == OM_OK)
        status = om_point_create(program->contract.sizes, largest.at, &program->point, error);
    if (status == OM_OK)
        program->work = om_work_at(&program->contract, program->point);
    if (status != OM_OK) {
        om_contract_free(&program->contract);
        om_graph_destroy(*out);
        *out = NULL;
    }
    return status;
}
