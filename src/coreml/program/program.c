/* The ML Program format, as coreml.h reaches it. */
#include "coreml/program/program.h"

#include "coreml/detector.h"
#include "coreml/fields.h"
#include "coreml/names.h"
#include "coreml/package.h"

typedef struct {
    const om_mil_program *program;
    const om_description *description;
} draft;

static void check_draft(om_checker *checker, const void *subject)
{
    const draft *d = subject;
    om_check_features(checker, d->description);
    om_mil_check(checker, d->program, d->description);
}

static om_status create_package(const om_text *model, const char *path, om_path *weight_file, om_error *error)
{
    if (model->failed)
        return om_no_memory(error);
    if (model->size > OM_MAX_MODEL_BYTES)
        return om_error_set(
            error, OM_UNSUPPORTED,
            "the program is over 2 GiB even without its weights; split the model, or use smaller shapes");
    return om_package_create(path, (om_bytes){(const uint8_t *)model->data, model->size}, weight_file, error);
}

om_status om_mil_write(const om_mil_program *program, const om_blobs *blobs, const om_description *description,
                       const om_write_options *options, const char *path, om_error *error)
{
    OM_TRY(om_check_strictly(check_draft, &(draft){program, description}, true, error));
    om_text model = {0};
    om_description_encode(description, &model);
    size_t message = om_begin_message(&model, MODEL_PROGRAM);
    om_mil_encode(program, &model);
    om_end_message(&model, message);
    if (options->classes.count && !options->classes.probabilities)
        om_wrap_in_detector(description, &options->classes, &model);

    om_path weight_file;
    om_status status = create_package(&model, path, &weight_file, error);
    om_text_free(&model);
    OM_TRY(status);
    return om_blobs_write(blobs, options, weight_file.text, error);
}

static om_status write_functions(const om_named_graph *functions, int count, const om_write_options *options,
                                 om_description *description, const char *path, om_error *error)
{
    om_mil_program program = {0};
    om_blobs blobs = {0};
    description->spec_version = om_mil_spec_version(options->target.ios);
    om_status status = OM_OK;
    for (int i = 0; i < count && status == OM_OK; i++)
        status = om_mil_emit(&program, &blobs, functions[i].graph, options, functions[i].name, error);
    if (status == OM_OK)
        status = om_mil_write(&program, &blobs, description, options, path, error);
    om_arena_free(&blobs.arena);
    om_arena_free(&program.arena);
    return status;
}

static om_status write_program(om_graph *g, const om_write_options *options, om_description *description,
                               const char *path, om_error *error)
{
    return write_functions(&(om_named_graph){description->functions->function, g}, 1, options, description, path,
                           error);
}

om_status om_coreml_write_functions(const om_named_graph *functions, int count, const om_write_options *options,
                                    const char *path, om_error *error)
{
    om_interface *interfaces = OM_GRAPH_NEW(functions->graph, om_interface, count);
    if (!interfaces)
        return om_graph_status(functions->graph, error);
    for (int i = 0; i < count; i++)
        OM_TRY(om_describe_graph(functions[i].graph, options, functions[i].name, &interfaces[i], error));
    om_description description = {
        .n_functions = count, .functions = interfaces, .metadata = options->metadata, .ours = true};
    return write_functions(functions, count, options, &description, path, error);
}

/* A classifier's labels are an operand of its last op. */
static void find_labels(const om_mil_function *function, om_interface *interface)
{
    for (int i = 0; i < function->body.ops.count; i++) {
        const om_mil_op *op = function->body.ops.at[i];
        const om_mil_var *classes = om_mil_is(op, "classify") ? om_mil_operand(op, "classes") : NULL;
        if (classes && classes->data) {
            interface->n_labels = classes->data->n_strings;
            interface->labels = classes->data->strings;
            interface->string_labels = classes->type.dtype->dtype == OM_NO_DTYPE;
        }
    }
}

static om_status parse_program(om_coreml_file *file, uint32_t field, om_bytes message, om_error *error)
{
    (void)field;
    om_mil_program *program = OM_NEW(&file->arena, om_mil_program, 1);
    if (!program)
        return om_no_memory(error);
    file->body = program;
    OM_TRY(om_mil_parse(program, file, message, error));

    for (int i = 0; i < file->description.n_functions; i++) {
        om_interface *interface = &file->description.functions[i];
        const om_mil_function *function = om_mil_find_function(program, interface->function);
        if (!function)
            return om_error_set(error, OM_INVALID, "the program has no function '%s'", interface->function);
        find_labels(function, interface);
        /* When coremltools compresses a package of ours, it keeps our metadata and adds ops of its own. */
        for (int k = 0; k < function->body.ops.count; k++) {
            const om_mil_op *op = function->body.ops.at[k];
            file->description.ours &= om_mil_is(op, "const") || om_is_our_name(op->name);
        }
    }
    return OM_OK;
}

static void close_program(void *body)
{
    om_mil_program *program = body;
    om_arena_free(&program->arena);
}

static void check_program(om_checker *checker, const om_coreml_file *file)
{
    om_mil_check(checker, file->body, &file->description);
}

static int source_node(const om_coreml_file *file, const char *value_name)
{
    const om_mil_function *function =
        om_mil_find_function(file->body, om_default_function(&file->description)->function);
    int id = om_map_get_name(&function->names, value_name);
    const om_mil_op *op = id < 0 ? NULL : function->vars.at[id]->producer;
    return op ? om_node_in_name(op->name) : -1;
}

static void visit_ops(const om_coreml_file *file, om_op_visitor *visit, void *context)
{
    const om_mil_function *function =
        om_mil_find_function(file->body, om_default_function(&file->description)->function);
    for (int i = 0; i < function->body.ops.count; i++) {
        const om_mil_op *op = function->body.ops.at[i];
        if (!om_mil_is(op, "const"))
            visit(context, op->type, op->n_outputs && op->outputs[0]->type.dtype->dtype == OM_F16);
    }
}

const om_format_def om_program_format = {
    .write = write_program,
    .parse = parse_program,
    .close = close_program,
    .check = check_program,
    .raise = om_mil_raise,
    .source_node = source_node,
    .visit_ops = visit_ops,
};
