/* The file is a list of int64. A program is the number of its dimensions, the ends of each, and for each axis of each
 * input its dimension and its size in the example. */
#include "runtime/variants/capacity_memory.h"

#include <string.h>

#include "base/stage.h"

static om_status file_of(const om_variant *kin, om_path *out)
{
    const om_unit *unit = kin->unit;
    const om_onnx_graph *graph = &unit->model->graph;
    om_digest key = om_digest_add_string(kin->kin, "capacities 1");
    for (const om_onnx_node *node = graph->nodes; node < graph->nodes + graph->n_nodes; node++)
        key = om_digest_add_string(om_digest_add_string(key, node->op_type), node->name);
    for (int i = 0; i < unit->model->values.count; i++)
        if (unit->model->values.at[i].constant)
            key = om_digest_add(key, &unit->model->values.at[i].constant->weight.digest, sizeof key);
    return om_cache_path(unit->runtime->cache, OM_CACHE_VERDICTS, key, out, NULL);
}

static void put(om_text *out, int64_t number)
{
    om_text_append(out, (const char *)&number, sizeof number);
}

static void put_program(om_text *out, const om_capacity_program *program)
{
    const om_extent *extent = &program->extent;
    put(out, extent->upper.count);
    for (int k = 0; k < extent->upper.count; k++) {
        put(out, extent->lower.at[k]);
        put(out, extent->upper.at[k]);
    }
    for (int i = 0; i < program->variant->unit->n_inputs; i++) {
        for (int axis = 0; axis < extent->axes[i].count; axis++) {
            put(out, extent->axes[i].at[axis]);
            put(out, program->variant->inputs[i].type.dim[axis]);
        }
    }
}

void om_remember_capacities(const om_capacity_programs *programs, const om_variant *kin)
{
    om_text text = {0};
    for (int i = 0; i < programs->count; i++) {
        const om_capacity_program *program = programs->at[i];
        if (program->extent.axes && !program->declared && program->variant->state != OM_VARIANT_REFUSED &&
            om_digest_equal(program->variant->kin, kin->kin))
            put_program(&text, program);
    }
    om_path path;
    if (text.size && !text.failed && file_of(kin, &path) == OM_OK)
        (void)om_publish_file(path.text, text.data, text.size, NULL);
    om_text_free(&text);
}

typedef struct {
    om_mapping file;
    size_t at;
    bool damaged;
} reader;

static int64_t take(reader *r, int64_t low, int64_t high)
{
    int64_t number = low;
    r->damaged |= r->at + sizeof number > r->file.size;
    if (!r->damaged)
        memcpy(&number, r->file.data + r->at, sizeof number);
    r->at += sizeof number;
    r->damaged |= number < low || number > high;
    return r->damaged ? low : number;
}

static void take_program(reader *r, const om_variant *kin, om_extent *extent, om_tensor *example)
{
    int count = (int)take(r, 1, OM_MAX_VARYING);
    unsigned unused = (1U << count) - 1;
    extent->lower = extent->upper = (om_ints){0};
    for (int k = 0; k < count; k++) {
        om_push(&extent->lower, take(r, 0, INT32_MAX));
        om_push(&extent->upper, take(r, -1, INT32_MAX));
    }
    for (int i = 0; i < kin->unit->n_inputs; i++) {
        example[i] = kin->inputs[i];
        extent->axes[i] = (om_ints){0};
        for (int axis = 0; axis < example[i].type.rank; axis++) {
            bool known = kin->unit->known[i];
            int64_t dim = take(r, -1, known ? -1 : count - 1), *size = &example[i].type.dim[axis];
            *size = take(r, known ? *size : 0, known ? *size : INT32_MAX);
            unused &= dim < 0 ? ~0U : ~(1U << dim);
            om_push(&extent->axes[i], dim);
        }
        r->damaged |= om_type_check(&example[i].type, NULL) != OM_OK;
    }
    om_ints sizes;
    r->damaged = r->damaged || unused ||
                 !om_extent_read(extent, &(om_variant){.unit = kin->unit, .inputs = example}, example, &sizes) ||
                 !om_extent_covers(extent, sizes);
}

static om_status take_programs(reader *r, om_capacity_programs *programs, om_arena *arena, int most,
                               const om_variant *kin, om_error *error)
{
    om_extent extent = {OM_NEW(arena, om_ints, kin->unit->n_inputs)};
    om_tensor *example = OM_NEW(arena, om_tensor, kin->unit->n_inputs);
    if (!extent.axes || !example)
        return om_no_memory(error);
    while (r->at < r->file.size && programs->count < most) {
        om_capacity_program *program;
        take_program(r, kin, &extent, example);
        if (r->damaged)
            break;
        OM_TRY(om_capacity_create(kin->unit, example, &extent, &program, error));
        if (!OM_APPEND(arena, programs, program)) {
            om_capacity_destroy(program);
            return om_no_memory(error);
        }
    }
    return OM_OK;
}

om_status om_recall_capacities(om_capacity_programs *programs, om_arena *arena, int most, const om_variant *kin,
                               om_error *error)
{
    om_path path;
    reader r = {0};
    if (file_of(kin, &path) != OM_OK || om_map_file(path.text, &r.file, NULL) != OM_OK)
        return OM_OK;
    om_status status = take_programs(&r, programs, arena, most, kin, error);
    om_unmap(&r.file);
    return status;
}
