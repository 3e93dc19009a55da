/* The constants of all graphs become initializers of the top one, so each value needs a name that no other has. */
#include "onnx/write.h"

#include <string.h>

#include "base/map.h"

enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8, OPSET_DOMAIN = 1, OPSET_VERSION = 2, IR_VERSION = 10 };
enum { GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_INITIALIZER = 5 };
enum { GRAPH_INPUT = 11, GRAPH_OUTPUT = 12, GRAPH_VALUE_INFO = 13 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_OP_TYPE = 4, NODE_ATTRIBUTE = 5, NODE_DOMAIN = 7 };
enum { ATTR_NAME = 1, ATTR_FLOAT = 2, ATTR_INT = 3, ATTR_STRING = 4, ATTR_TENSOR = 5, ATTR_GRAPH = 6 };
enum { ATTR_FLOATS = 7, ATTR_INTS = 8, ATTR_STRINGS = 9, ATTR_TYPE_PROTO = 14, ATTR_TYPE = 20, IS_TYPE_PROTO = 13 };
enum { TENSOR_DIMS = 1, TENSOR_DATA_TYPE = 2, TENSOR_NAME = 8, TENSOR_RAW_DATA = 9 };
enum { TENSOR_EXTERNAL_DATA = 13, TENSOR_DATA_LOCATION = 14, LOCATION_EXTERNAL = 1, ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { INFO_NAME = 1, INFO_TYPE = 2, TYPE_TENSOR = 1, TYPE_SEQUENCE = 4, TYPE_OPTIONAL = 9, CONTAINER_ELEMENT = 1 };
enum { TYPE_ELEM_TYPE = 1, TYPE_SHAPE = 2, SHAPE_DIM = 1, DIM_VALUE = 1, DIM_NAME = 2 };

/* ONNX Runtime infers shapes before it has any external data, so whatever could decide one stays in the model. */
enum { SMALLEST_EXTERNAL = 64 << 10 };

/* A TensorProto: its fields up to the header of its data, and that data. */
typedef struct tensor_parts {
    om_bytes head, data;
} tensor_parts;

typedef struct encoder {
    const om_onnx_model *model;
    om_onnx_export *export; /* NULL unless the model is for ONNX Runtime */
    bool with_shapes;       /* for `export` */
    om_arena *arena;
    bool failed;
    const char **names;
    om_map taken, node_names, domains;
    const om_onnx_graph **makers; /* by value: the graph whose input it is, or whose node gives it */
    om_text graph, head;
    OM_LIST(tensor_parts) initializers;
} encoder;

static const char *unique_name(encoder *e, om_map *taken, const char *name, int suffix)
{
    while (name && om_map_get_name(taken, name) >= 0)
        name = om_arena_printf(e->arena, "%s#%d", name, suffix);
    e->failed |= !name || !om_map_put_name(e->arena, taken, name, suffix);
    return name ? name : "";
}

static void name_value(encoder *e, int value)
{
    if (!e->names[value])
        e->names[value] = unique_name(e, &e->taken, e->model->values.at[value].name, value);
}

/* The model's inputs and outputs choose first. */
static void name_values(encoder *e)
{
    const om_onnx_graph *graph = &e->model->graph;
    for (int i = 0; i < graph->n_inputs; i++)
        name_value(e, graph->inputs[i]);
    for (int i = 0; i < graph->n_outputs; i++)
        name_value(e, graph->outputs[i]);
    for (int i = 0; i < e->model->values.count; i++)
        name_value(e, i);
}

static om_bytes tensor_data(encoder *e, const om_onnx_tensor *tensor)
{
    const om_weight *weight = &tensor->weight;
    size_t size = weight->type.dtype == OM_NO_DTYPE ? 0 : om_type_bytes(&weight->type);
    if (tensor->elem_type != OM_ONNX_INT4 && tensor->elem_type != OM_ONNX_UINT4)
        return (om_bytes){weight->data, size};
    uint8_t *packed = OM_NEW(e->arena, uint8_t, (size + 1) / 2);
    e->failed |= !packed;
    for (size_t i = 0; packed && i < size; i++)
        packed[i / 2] |= (uint8_t)((((const uint8_t *)weight->data)[i] & 15U) << i % 2 * 4);
    return (om_bytes){packed, packed ? (size + 1) / 2 : 0};
}

static void put_external_data(encoder *e, om_text *out, om_bytes data)
{
    om_onnx_data_file file = {om_arena_printf(e->arena, "weight%d", e->export->files.count), data};
    e->failed |= !file.name || !OM_APPEND(e->arena, &e->export->files, file);
    size_t entry = om_begin_message(out, TENSOR_EXTERNAL_DATA);
    om_put_string(out, ENTRY_KEY, "location");
    om_put_string(out, ENTRY_VALUE, file.name ? file.name : "");
    om_end_message(out, entry);
    om_put_int(out, TENSOR_DATA_LOCATION, LOCATION_EXTERNAL);
}

static tensor_parts encode_tensor(encoder *e, const char *name, const om_onnx_tensor *tensor, bool may_be_external)
{
    om_bytes data = tensor_data(e, tensor);
    om_text head = {0};
    om_put_packed_ints(&head, TENSOR_DIMS, tensor->weight.type.dim, (size_t)tensor->weight.type.rank);
    om_put_int(&head, TENSOR_DATA_TYPE, tensor->elem_type);
    om_put_string(&head, TENSOR_NAME, name);
    if (may_be_external && data.size >= SMALLEST_EXTERNAL) {
        put_external_data(e, &head, data);
        data.size = 0;
    } else {
        om_put_header(&head, TENSOR_RAW_DATA, data.size);
    }
    const uint8_t *copy = head.failed ? NULL : om_arena_copy(e->arena, head.data, head.size);
    tensor_parts parts = {{copy, copy ? head.size : 0}, data};
    e->failed |= !copy;
    om_text_free(&head);
    return parts;
}

static void put_tensor_type(om_text *out, const om_onnx_value *value)
{
    size_t tensor = om_begin_message(out, TYPE_TENSOR);
    om_put_int(out, TYPE_ELEM_TYPE, value->elem_type);
    if (value->rank >= 0) {
        size_t shape = om_begin_message(out, TYPE_SHAPE);
        for (int axis = 0; axis < value->rank; axis++) {
            size_t dim = om_begin_message(out, SHAPE_DIM);
            if (value->dim[axis] >= 0)
                om_put_int(out, DIM_VALUE, value->dim[axis]);
            else if (*value->dim_name[axis])
                om_put_string(out, DIM_NAME, value->dim_name[axis]);
            om_end_message(out, dim);
        }
        om_end_message(out, shape);
    }
    om_end_message(out, tensor);
}

/* An optional's content, or any other value. */
static void put_content_type(om_text *out, uint32_t field, const om_onnx_value *value)
{
    size_t type = om_begin_message(out, field);
    if (value->form == OM_ONNX_SEQUENCE || value->form == OM_ONNX_OPTIONAL_SEQUENCE) {
        size_t sequence = om_begin_message(out, TYPE_SEQUENCE);
        size_t element = om_begin_message(out, CONTAINER_ELEMENT);
        put_tensor_type(out, value);
        om_end_message(out, element);
        om_end_message(out, sequence);
    } else if (value->elem_type != OM_ONNX_UNDEFINED) {
        put_tensor_type(out, value);
    }
    om_end_message(out, type);
}

static void put_type(om_text *out, const om_onnx_value *value)
{
    if (value->form != OM_ONNX_OPTIONAL && value->form != OM_ONNX_OPTIONAL_SEQUENCE) {
        put_content_type(out, INFO_TYPE, value);
        return;
    }
    size_t type = om_begin_message(out, INFO_TYPE);
    size_t optional = om_begin_message(out, TYPE_OPTIONAL);
    put_content_type(out, CONTAINER_ELEMENT, value);
    om_end_message(out, optional);
    om_end_message(out, type);
}

static void put_value_info(encoder *e, const om_onnx_graph *graph, uint32_t field, int index, const char *name)
{
    om_onnx_value value = e->model->values.at[index];
    if (e->export && !e->with_shapes && (graph == &e->model->graph || field == GRAPH_VALUE_INFO))
        value.rank = -1;
    size_t info = om_begin_message(&e->graph, field);
    om_put_string(&e->graph, INFO_NAME, name);
    if (!e->export || value.elem_type != OM_ONNX_UNDEFINED) /* ONNX Runtime infers a type, but refuses an empty one */
        put_type(&e->graph, &value);
    om_end_message(&e->graph, info);
}

static void put_graph(encoder *e, const om_onnx_graph *graph);

static void put_attribute(encoder *e, const om_onnx_attr *attr)
{
    om_text *out = &e->graph;
    size_t begun = om_begin_message(out, NODE_ATTRIBUTE);
    om_put_string(out, ATTR_NAME, attr->name);
    om_put_int(out, ATTR_TYPE, attr->type);
    for (int i = 0; i < attr->count; i++) {
        if (attr->type == OM_ONNX_ATTR_FLOAT || attr->type == OM_ONNX_ATTR_FLOATS)
            om_put_float(out, attr->type == OM_ONNX_ATTR_FLOAT ? ATTR_FLOAT : ATTR_FLOATS, attr->floats[i]);
        else if (attr->type == OM_ONNX_ATTR_INT || attr->type == OM_ONNX_ATTR_INTS)
            om_put_int(out, attr->type == OM_ONNX_ATTR_INT ? ATTR_INT : ATTR_INTS, attr->ints[i]);
        else if (attr->type == OM_ONNX_ATTR_STRING || attr->type == OM_ONNX_ATTR_STRINGS)
            om_put_string(out, attr->type == OM_ONNX_ATTR_STRING ? ATTR_STRING : ATTR_STRINGS, attr->strings[i]);
    }
    if (attr->type == OM_ONNX_ATTR_TENSOR) {
        tensor_parts parts = encode_tensor(e, attr->name, attr->tensor, false);
        om_put_header(out, ATTR_TENSOR, parts.head.size + parts.data.size);
        om_text_append(out, parts.head.data, parts.head.size);
        om_text_append(out, parts.data.data, parts.data.size);
    } else if (attr->type == OM_ONNX_ATTR_GRAPH) {
        size_t body = om_begin_message(out, ATTR_GRAPH);
        put_graph(e, attr->graph);
        om_end_message(out, body);
    }
    om_end_message(out, begun);
}

/* The model holds no attribute that is a type, but that of an Optional follows from its result. */
static void put_optional_type(om_text *out, const om_onnx_value *result)
{
    size_t begun = om_begin_message(out, NODE_ATTRIBUTE);
    om_put_string(out, ATTR_NAME, "type");
    om_put_int(out, ATTR_TYPE, IS_TYPE_PROTO);
    put_content_type(out, ATTR_TYPE_PROTO, result);
    om_end_message(out, begun);
}

static void note_domain(encoder *e, const om_onnx_node *node)
{
    if (om_map_get_name(&e->domains, node->domain) >= 0)
        return;
    e->failed |= !om_map_put_name(e->arena, &e->domains, node->domain, 0);
    size_t opset = om_begin_message(&e->head, MODEL_OPSET);
    om_put_string(&e->head, OPSET_DOMAIN, node->domain);
    om_put_int(&e->head, OPSET_VERSION, node->opset);
    om_end_message(&e->head, opset);
}

static void put_node(encoder *e, const om_onnx_graph *graph, const om_onnx_node *node)
{
    om_text *out = &e->graph;
    note_domain(e, node);
    size_t begun = om_begin_message(out, GRAPH_NODE);
    for (int i = 0; i < node->n_in; i++)
        om_put_string(out, NODE_INPUT, node->in[i] == OM_ONNX_ABSENT ? "" : e->names[node->in[i]]);
    for (int i = 0; i < node->n_out; i++)
        om_put_string(out, NODE_OUTPUT, node->out[i] == OM_ONNX_ABSENT ? "" : e->names[node->out[i]]);
    om_put_string(out, NODE_NAME,
                  e->export ? unique_name(e, &e->node_names, node->name, (int)e->node_names.count) : node->name);
    om_put_string(out, NODE_OP_TYPE, node->op_type);
    om_put_string(out, NODE_DOMAIN, node->domain);
    for (int i = 0; i < node->n_attrs; i++)
        if (node->attrs[i].type != OM_ONNX_ATTR_OTHER)
            put_attribute(e, &node->attrs[i]);
    if (e->export && strcmp(node->op_type, "Optional") == 0 && node->n_out && node->out[0] != OM_ONNX_ABSENT)
        put_optional_type(out, &e->model->values.at[node->out[0]]);
    om_end_message(out, begun);
    for (int i = 0; i < node->n_out; i++) {
        if (node->out[i] == OM_ONNX_ABSENT)
            continue;
        e->makers[node->out[i]] = graph;
        if (!e->export || e->model->values.at[node->out[i]].elem_type != OM_ONNX_UNDEFINED)
            put_value_info(e, graph, GRAPH_VALUE_INFO, node->out[i], e->names[node->out[i]]);
    }
}

/* The name of a copy of the value. */
static const char *put_identity(encoder *e, int value)
{
    const char *name = unique_name(e, &e->taken, e->names[value], value);
    size_t begun = om_begin_message(&e->graph, GRAPH_NODE);
    om_put_string(&e->graph, NODE_INPUT, e->names[value]);
    om_put_string(&e->graph, NODE_OUTPUT, name);
    om_put_string(&e->graph, NODE_OP_TYPE, "Identity");
    om_end_message(&e->graph, begun);
    return name;
}

static void put_graph(encoder *e, const om_onnx_graph *graph)
{
    if (e->export)
        om_put_string(&e->graph, GRAPH_NAME, "partition");
    for (int i = 0; i < graph->n_inputs; i++) {
        e->makers[graph->inputs[i]] = graph;
        put_value_info(e, graph, GRAPH_INPUT, graph->inputs[i], e->names[graph->inputs[i]]);
    }
    for (int i = 0; i < graph->n_nodes; i++)
        put_node(e, graph, &graph->nodes[i]);
    for (int i = 0; i < graph->n_outputs; i++) {
        /* ONNX Runtime refuses a body that returns a value from around it, which its constants now are. */
        int value = graph->outputs[i];
        bool needs_copy = e->export && graph != &e->model->graph && e->makers[value] != graph;
        put_value_info(e, graph, GRAPH_OUTPUT, value, needs_copy ? put_identity(e, value) : e->names[value]);
    }
}

/* The size of the GraphProto. */
static size_t encode(encoder *e)
{
    e->names = OM_NEW(e->arena, const char *, e->model->values.count);
    e->makers = OM_NEW(e->arena, const om_onnx_graph *, e->model->values.count);
    e->failed = !e->names || !e->makers;
    if (e->failed)
        return 0;
    name_values(e);
    om_put_int(&e->head, MODEL_IR_VERSION, IR_VERSION);
    put_graph(e, &e->model->graph);
    size_t size = e->graph.size;
    for (int i = 0; i < e->model->values.count; i++) {
        if (!e->model->values.at[i].constant)
            continue;
        tensor_parts parts = encode_tensor(e, e->names[i], e->model->values.at[i].constant, e->export != NULL);
        size_t tensor_size = parts.head.size + parts.data.size;
        size += om_varint_size(GRAPH_INITIALIZER << 3) + om_varint_size(tensor_size) + tensor_size;
        e->failed |= !OM_APPEND(e->arena, &e->initializers, parts);
    }
    om_put_header(&e->head, MODEL_GRAPH, size);
    e->failed |= e->head.failed || e->graph.failed;
    return size;
}

static void write_header(encoder *e, om_writer *writer, uint32_t field, size_t size)
{
    om_text header = {0};
    om_put_header(&header, field, size);
    om_write(writer, header.data, header.size);
    e->failed |= header.failed;
    om_text_free(&header);
}

om_status om_onnx_write(const om_onnx_model *model, uint32_t field, om_writer *writer, om_error *error)
{
    om_arena arena = {0};
    encoder e = {.model = model, .arena = &arena};
    size_t graph_size = encode(&e);
    if (!e.failed) {
        write_header(&e, writer, field, e.head.size + graph_size);
        om_write(writer, e.head.data, e.head.size);
        om_write(writer, e.graph.data, e.graph.size);
    }
    for (int i = 0; i < e.initializers.count && !e.failed; i++) {
        const tensor_parts *parts = &e.initializers.at[i];
        write_header(&e, writer, GRAPH_INITIALIZER, parts->head.size + parts->data.size);
        om_write(writer, parts->head.data, parts->head.size);
        om_write(writer, parts->data.data, parts->data.size);
    }
    om_text_free(&e.head);
    om_text_free(&e.graph);
    om_arena_free(&arena);
    return e.failed ? om_no_memory(error) : OM_OK;
}

om_status om_onnx_export_model(const om_onnx_model *model, bool with_shapes, om_arena *arena, om_onnx_export *out,
                               om_error *error)
{
    *out = (om_onnx_export){0};
    encoder e = {.model = model, .export = out, .with_shapes = with_shapes, .arena = arena};
    encode(&e);
    om_text_append(&e.head, e.graph.data, e.graph.size);
    for (int i = 0; i < e.initializers.count; i++) {
        const tensor_parts *parts = &e.initializers.at[i];
        om_put_header(&e.head, GRAPH_INITIALIZER, parts->head.size + parts->data.size);
        om_text_append(&e.head, parts->head.data, parts->head.size);
        om_text_append(&e.head, parts->data.data, parts->data.size);
    }
    if (!e.failed && !e.head.failed)
        out->model = (om_bytes){om_arena_copy(arena, e.head.data, e.head.size), e.head.size};
    om_text_free(&e.head);
    om_text_free(&e.graph);
    return out->model.data ? OM_OK : om_no_memory(error);
}
