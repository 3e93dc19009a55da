/* Each of Core ML's rules passes one program, and fails its twin. */
#include <stdlib.h>
#include <string.h>

#include "coreml/program/rules.h"
#include "support/graphs.h"

/* A program is statements between semicolons:
 *
 *     ios16                      the opset, else ios18
 *     x:fp32[2,3]                an input
 *     s:fp16[2,3]*               a state
 *     write_state input=s data=x an op without a result
 *     y:fp32[2,3] relu x=x       an op. The last one's result is returned, unless there is
 *     return y x
 *
 * An argument is a name, 'word, false, true, 1, a list such as 0,1 or 3, (both int32), or a typed constant such as
 * fp32[2]:0.5,1, whose last element repeats. After a type, @ puts it in the weight file and ! in the wrong field.
 * A + before an argument makes it an attribute. <good|bad> gives the two twins. */
typedef struct {
    const char *rule, *twins;
} example;

#define X "x:fp32[2,3]; "
#define Y X "y:fp32[2,3] "
#define IMAGE "x:fp32[1,4,5,5]; "
#define ONE_TO_ONE "x=x strides=1,1 groups=1 "
#define UNPADDED "pad_type='valid pad=0,0,0,0 "
#define CONV ONE_TO_ONE UNPADDED "dilations=1,1 "
#define SLICE "slice_by_index x=x begin_mask=bool[2]:0 "
#define GATHER "gather x=x axis=0 batch_dims=0 validate_indices=false "
#define MATMUL "matmul transpose_x=false transpose_y=false "
#define AFFINE "constexpr_affine_dequantize +quantized_data=int8[2,3]:1 +zero_point=int8[]:0 "
#define ADD_W "; y:fp32[2,3] add x=x y=w"
#define STATE "x:fp16[2,3]; s:fp16[2,3]*; r:fp16[2,3] read_state input=s; t:fp16[2,3] add x=r y=x; "
#define WRITE_T "write_state input=s data=t; "
#define RELU_X "y:fp16[2,3] relu x=x"
#define UPDATE "slice_update x=r update=x stride=1, begin_mask=bool[1]:0 end_mask=bool[1]:0 squeeze_mask=bool[1]:0 "

static const example examples[] = {
    {"opset", "<ios17|ios18>; spec8; " Y "relu x=x"},
    {"names", X "<y|y.1>:fp32[2,3] relu x=x"},
    {"names", X "<y7|7y>:fp32[2,3] relu x=x"},
    {"names", X "<states|state>:fp32[2,3] relu x=x"},
    {"names", Y "relu x=x; <z|y>:fp32[2,3] relu x=y"},
    {"inputs-read", "z:fp32[2,3]; " Y "add x=x y=<z|x>"},
    {"outputs-computed", Y "relu x=x; return y <|x>"},
    {"outputs-computed", Y "relu x=x; return y <|y>"},
    {"outputs-computed", "c:fp32[1] const fp32[1]:2; " Y "add x=x y=c; return y <|c>"},

    {"rank-limit", X "t:fp32[<|1,>1,1,1,2,3] reshape x=x shape=<|1,>1,1,1,2,3; y:fp32[6] reshape x=t shape=6,"},
    {"no-empty", "c:fp32[<1|0>,3] const fp32[<1|0>,3]:2; " Y "add x=x y=c"},
    {"no-scalars", X "s:fp32[<1,1|>] reduce_sum x=x axes=0,1 keep_dims=<true|false>; y:fp32[2,3] add x=x y=s"},
    {"trusted-ops", Y "<relu|softplus> x=x"},
    {"trusted-ops", "<ios18|ios17>; x:fp32[1,2,3]; y:fp32[1,2,3] scaled_dot_product_attention query=x key=x value=x"},
    {"all-parameters", Y "gelu x=x <mode='EXACT|>"},
    {"known-parameters", "<ios17|ios16>; " Y GATHER "indices=1,0"},
    {"known-parameters", Y "relu x=x <|x=x>"},
    {"dtypes", "x:<fp32|int32>[2]; y:<fp32|int32>[2] relu x=x"},
    {"dtypes", Y "add x=x y=<fp32|fp16>[]:1"},
    {"constant-parameters", "b:fp32[3]; " X "t:fp32[2,3] add x=x y=b; "
                            "y:fp32[2,3] linear x=t weight=fp32[3,3]:1 bias=<fp32[3]:0|b>"},
    {"folded", X "w:fp32[2,3] relu x=<x|fp32[2,3]:1>" ADD_W},
    {"storage", "w:fp32[2,3] const fp32[2,3]<|!>:1; x:fp32[2,3]" ADD_W},
    {"storage", "<ios18|ios17>; x:int32[10]; c:int32[10] const int32[10]@:1; y:int32[10] add x=x y=c"},
    {"storage", Y "add x=x y=fp32[2,3]<|@>:1"},
    {"large-immediate", "x:fp32[70000]; c:fp32[70000] const fp32[70000]<@|>:1; y:fp32[70000] add x=x y=c"},
    {"constexpr-operands", X "w:fp32[2,3] " AFFINE "+scale=fp32[]:1 <+|>axis=0" ADD_W},

    {"exact-integers", "x:int32[2]; y:int32[2] add x=x y=<16777216|16777217>"},
    {"same-type-cast", X "y:<fp16|fp32>[2,3] cast x=x dtype='<fp16|fp32>"},
    {"cast-target", X "t:<fp16|uint8>[2,3] cast x=x dtype='<fp16|uint8>; y:fp32[2,3] cast x=t dtype='fp32"},
    {"select-shapes", Y "select cond=bool[2,3]:1,0 a=x b=fp32[<2,3|>]:0"},
    {"no-epsilon", Y "rsqrt x=x epsilon=fp32[]:<0|1e-12>"},
    {"half-epsilon", "x:fp16[2,3]; y:fp16[2,3] layer_norm x=x axes=1, epsilon=fp16[]:<1e-5|1e-12>"},
    {"pow-base", Y "pow x=fp32[]:<3|2> y=x"},
    {"clip-bounds", Y "clip x=x alpha=fp32[]:1 beta=fp32[]:<2|1>"},
    {"log-of-softmax", "x:fp16[3]; s:fp16[3] <sigmoid|softmax axis=0> x=x; y:fp16[3] log x=s epsilon=fp16[]:0"},
    {"negative-indices", Y GATHER "indices=0,<1|-1>"},
    {"gather-nd-indices", "i:int32[2,1]; " X "t:fp32[2,3] gather_nd x=x indices=<int32[2,1]:1,0|i> batch_dims=0 "
                          "validate_indices=false; j:int32[2,1] abs x=i; return t j"},
    {"gather-rank", X "y:fp32[<1,|>3] " GATHER "indices=1<,|>"},
    {"gather-rank", "x:fp32[2,2,2,2<|,2>]; y:fp32[1,2,2,2<|,2>] " GATHER "indices=1,"},
    {"slice-bounds", Y SLICE "begin=0,0 end=2,<3|4> stride=1,1 end_mask=bool[2]:0 squeeze_mask=bool[2]:0"},
    {"slice-bounds",
     "x:fp32[1,3]; y:fp32[1,3] " SLICE "begin=0,0 end=0,0 stride=<1|-1>,1 end_mask=bool[2]:1 squeeze_mask=bool[2]:0"},
    {"squeeze-mask",
     X "y:fp32[<1,|>3] " SLICE "begin=0,0 end=1,3 stride=1,1 end_mask=bool[2]:0 squeeze_mask=bool[2]:<0|1>,0"},
    {"resolved-shape", Y "reshape x=x shape=<2|0>,3"},
    {"resolved-shape", Y "reshape x=x shape=<2|-1>,3"},
    {"tile-counts", Y "tile x=x reps=1,<1|>"},
    {"computed-tile", "n:int32[2]; " Y "tile x=x reps=<1,1|n>; m:int32[2] abs x=n; return y m"},
    {"sliced-bools", "n:int32[2]; y:<fp32|bool>[2,3] slice_by_index x=<fp32|bool>[2,3]:1 begin=0,0 end=n stride=1,1 "
                     "begin_mask=bool[2]:0 end_mask=bool[2]:0 squeeze_mask=bool[2]:0"},
    {"pad-amounts", X "y:fp32[2,<4|2>] pad x=x pad=0,<1|-1> mode='constant constant_val=fp32[]:0"},
    {"pad-modes", X "y:fp32[2,6] pad x=x pad=0,3 mode='<replicate|reflect> constant_val=fp32[]:0"},
    {"pad-modes",
     "x:fp32[2,2,2]; y:fp32[3,2,2] pad x=x pad=1,0,0,0,0,0 mode='<constant|reflect> constant_val=fp32[]:0"},
    {"explicit-padding", IMAGE "y:fp32[1,4,5,5] max_pool x=x kernel_sizes=1,1 strides=1,1 pad_type='<custom|same> "
                               "pad=0,0,0,0 ceil_mode=false"},
    {"explicit-padding",
     IMAGE "y:fp32[1,4,5,5] max_pool x=x kernel_sizes=1,1 strides=1,1 " UNPADDED "ceil_mode=<false|true>"},
    {"computed-weights", IMAGE "y:fp32[1,1,1,1] conv " ONE_TO_ONE UNPADDED "dilations=2,2 weight=<fp32[1,4,3,3]:1|x>"},
    {"computed-weights", "ios16; x:fp32[1,1,2,2]; y:fp32[1,1,3,3] conv_transpose " CONV "weight=<fp32[1,1,2,2]:1|x>"},
    {"weights-off-cpu", IMAGE "y:fp32[1,1,1,1] conv " CONV "weight=<fp32[1,4,5,5]:1|x>"},
    {"texture-size", "x:fp32[1,1,1,1638<4|5>]; y:fp32[1,1,1,1638<4|5>] conv " CONV "weight=fp32[1,1,1,1]:1"},
    {"grouped-activation", IMAGE "c:fp32[1,4,5,5] conv x=x strides=1,1 dilations=1,1 " UNPADDED
                                 "groups=<4|2> weight=fp32[4,<1|2>,1,1]:1; y:fp32[1,4,5,5] relu x=c"},
    {"transpose-padding", IMAGE "y:fp32[1,1,5,<5|4>] conv_transpose " ONE_TO_ONE
                                "dilations=1,1 weight=fp32[4,1,1,1]:1 pad_type='custom pad=0,0,0,<0|1>"},
    {"transpose-direction",
     "x:fp32[1,1,<1,4|4,1>]; y:fp32[1,1,<1,5|5,1>] conv_transpose " CONV "weight=fp32[1,1,<1,2|2,1>]:1"},
    {"pool-windows", IMAGE "y:fp32[1,4,4,<5|6>] max_pool x=x kernel_sizes=2,2 strides=1,1 pad_type='custom "
                           "pad=0,0,0,<1|2> ceil_mode=false"},
    {"operand-ranks", X "y:fp32[2<,1|>] " MATMUL "x=x y=fp32[3<,1|>]:1"},
    {"attention-mask", "x:fp32[1,2,3]; y:fp32[1,2,3] scaled_dot_product_attention query=x key=x value=x "
                       "attn_mask=fp32[1,2,<2|1>]:0"},
    {"fused-attention", "x:fp32[<9|10>,2,2]; a:fp32[<9|10>,2,2] " MATMUL "x=x y=x; b:fp32[<9|10>,2,2] add x=a y=x; "
                        "s:fp32[<9|10>,2,2] softmax x=b axis=2; y:fp32[<9|10>,2,2] " MATMUL "x=s y=x"},
    {"layer-norm-axes", Y "layer_norm x=x axes=<-1|0>, epsilon=fp32[]:1e-5"},
    {"reduction-axes", X "y:fp32[2,1] reduce_max x=x axes=<1,|int32[0]:0> keep_dims=true"},
    {"affine-scale", X "w:fp32[2,3] " AFFINE "+scale=fp32[<2|1>]:1 +axis=0" ADD_W},

    {"state-feature", "spec<9|8>; " STATE WRITE_T RELU_X},
    {"state-feature", "x:fp16[3]; s:<fp16|fp32>[3]*; r:<fp16|fp32>[3] read_state input=s; y:fp16[3] add x=x y=r"},
    {"state-operands", STATE "u:fp16[6] reshape x=t shape=6,; write_state input=s data=<t|u>; " RELU_X},
    {"state-operands", STATE "write_state input=<s|x> data=t; " RELU_X},
    {"written-constant", STATE "c:fp16[2,3] const fp16[2,3]:0; write_state input=s data=<t|c>; " RELU_X},
    {"written-output", STATE WRITE_T RELU_X "; return y <|t>"},
    {"written-output", "x:fp32[3]; s:fp16[3]*; y:fp32[3] relu x=x; h:fp16[3] cast x=<x|y> dtype='fp16; "
                       "write_state input=s data=h; return y"},
    {"read-again", STATE WRITE_T "a:fp16[2,3] read_state input=s; y:fp16[2,3] relu x=<a|t>"},
    {"reads-before-writes", STATE WRITE_T "y:fp16[2,3] relu x=<x|r>"},
    {"state-width",
     "x:fp16[1]; s:fp16[<256|270>]*; r:fp16[<256|270>] read_state input=s; y:fp16[<256|270>] add x=r y=x"},
    {"state-update-size", "x:fp16[<64|128>]; s:fp16[256]*; r:fp16[256] read_state input=s; t:fp16[256] " UPDATE
                          "begin=0, end=<64|128>,; " WRITE_T "y:fp16[<64|128>] relu x=x"},
    {"state-count", "x:fp16[1]; s:fp16[2]*; b:fp16[2]*; <|c:fp16[2]*;> r:fp16[2] read_state input=s; "
                    "q:fp16[2] read_state input=b; y:fp16[2] " UPDATE "begin=0, end=1,"},
    {"state-palettes", STATE "w:fp16[2,3] constexpr_lut_to_dense indices=<uint8|uint4>[2,3]:0 lut=fp16[1,1,16,1]:1; "
                             "y:fp16[2,3] add x=t y=w"},
};

enum { MAX_TEST_PORTS = 4, MAX_TEST_ARGS = 10 };

typedef struct {
    om_mil_program program;
    om_mil_function *function;
    om_feature inputs[MAX_TEST_PORTS], outputs[MAX_TEST_PORTS], states[MAX_TEST_PORTS];
    om_interface interface;
    om_description description;
} model;

static char *twin(om_arena *arena, const char *twins, bool bad)
{
    char *text = OM_NEW(arena, char, strlen(twins) + 1);
    char *out = text;
    bool kept = true;
    for (const char *c = twins; *c; c++) {
        if (strchr("<|>", *c))
            kept = *c == '>' || (*c == '|') == bad;
        else if (kept)
            *out++ = *c;
    }
    return text;
}

/* Reads "fp32[2,3]", and moves past it. */
static om_mil_type read_type(char **text)
{
    char *at = strchr(*text, '[');
    *at++ = '\0';
    const om_mil_dtype *dtype = om_mil_dtype_named(*text);
    om_ints shape = {0};
    while (*at != ']')
        om_push(&shape, strtol(at + (*at == ','), &at, 10));
    *text = at + 1;
    return om_mil_tensor_type(dtype, shape);
}

static om_mil_var *constant(model *m, char *text)
{
    om_arena *arena = &m->program.arena;
    om_mil_data *data = OM_NEW(arena, om_mil_data, 1);
    om_mil_type type = {.dtype = om_mil_dtype_of(OM_I32)};
    if (*text == '\'') {
        type.dtype = om_mil_dtype_of(OM_NO_DTYPE);
        *data = (om_mil_data){.n_strings = 1, .strings = om_arena_copy(arena, &(char *){text + 1}, sizeof text)};
    } else if (strchr(text, '[')) {
        type = read_type(&text);
    } else if (*text == 't' || strcmp(text, "false") == 0) {
        type.dtype = om_mil_dtype_of(OM_BOOL);
        text = *text == 't' ? "1" : "0";
    } else if (strchr(text, ',')) {
        type.rank = 1;
        for (const char *c = text; *c; c++)
            type.dim[0] += c == text || c[-1] == ',';
    }
    data->storage = *text == '@' ? OM_MIL_BLOB : *text == '!' ? OM_MIL_BYTES : type.dtype->immediate;

    size_t size = (size_t)type.dtype->bits / 8;
    size_t count = size ? (size_t)om_mil_count(&type) : 0;
    uint8_t *elements = om_arena_alloc(arena, count, size);
    double element = 0;
    for (size_t i = 0; i < count; i++) {
        text += strspn(text, "@!:,");
        element = *text ? strtod(text, &text) : element;
        om_convert_elements(type.dtype->dtype, elements + i * size, OM_F64, &element, 1);
    }
    data->bytes = (om_bytes){elements, count * size};
    om_mil_var *var = om_mil_add_var(&m->program, m->function, NULL, &type);
    var->data = data;
    return var;
}

static om_mil_var *value(model *m, char *text)
{
    int id = om_map_get_name(&m->function->names, text);
    return id < 0 ? constant(m, text) : m->function->vars.at[id];
}

static void read_op(model *m, om_mil_var *result, const char *type, char **rest)
{
    om_arena *arena = &m->program.arena;
    om_mil_op *op = OM_NEW(arena, om_mil_op, 1);
    *op = (om_mil_op){.type = type, .name = result ? result->name : "", .n_outputs = result != NULL};
    op->outputs = om_arena_copy(arena, &result, sizeof result);
    op->args = OM_NEW(arena, om_mil_arg, MAX_TEST_ARGS);
    if (result)
        result->producer = op;
    assert_true(OM_APPEND(arena, &m->function->body.ops, op));
    for (char *word; (word = strtok_r(NULL, " ", rest));) {
        char *given = strchr(word, '=');
        if (!given && result) {
            result->data = constant(m, word)->data;
            continue;
        }
        assert_non_null(given);
        *given = '\0';
        om_mil_var *var = value(m, given + 1);
        bool attribute = *word == '+';
        op->args[op->n_args++] = (om_mil_arg){word + attribute, attribute, 1, om_arena_copy(arena, &var, sizeof var)};
    }
}

static void read_statement(model *m, char *statement)
{
    om_arena *arena = &m->program.arena;
    om_mil_block *body = &m->function->body;
    char *rest = NULL;
    char *word = strtok_r(statement, " ", &rest);
    char *colon = strchr(word, ':');
    if (strncmp(word, "ios", 3) == 0) {
        m->function->ios = (int)strtol(word + 3, NULL, 10);
    } else if (strncmp(word, "spec", 4) == 0) {
        m->description.spec_version = (int)strtol(word + 4, NULL, 10);
    } else if (strcmp(word, "write_state") == 0) {
        read_op(m, NULL, word, &rest);
    } else if (!colon) {
        while ((word = strtok_r(NULL, " ", &rest)))
            assert_true(OM_APPEND(arena, &body->outputs, value(m, word)));
    } else {
        *colon++ = '\0';
        om_mil_type type = read_type(&colon);
        type.kind = *colon == '*' ? OM_MIL_STATE : OM_MIL_TENSOR;
        om_mil_var *var = om_mil_add_var(&m->program, m->function, word, &type);
        const char *op_type = strtok_r(NULL, " ", &rest);
        if (op_type)
            read_op(m, var, op_type, &rest);
        else
            assert_true(OM_APPEND(arena, &body->inputs, var));
        assert_true(om_map_put_name(arena, &m->function->names, word, var->id));
    }
}

static int describe(const om_mil_vars *vars, om_feature *features)
{
    for (int i = 0; i < vars->count; i++) {
        const om_mil_type *type = &vars->at[i]->type;
        features[i] = (om_feature){.name = vars->at[i]->name, .type = {type->dtype->dtype, type->rank, {0}}};
        memcpy(features[i].type.dim, type->dim, sizeof type->dim);
    }
    return vars->count;
}

static void read_model(model *m, const char *twins, bool bad)
{
    *m = (model){.description = {.spec_version = om_mil_spec_version(18), .n_functions = 1}};
    m->description.functions = &m->interface;
    m->function = om_mil_add_function(&m->program, "main", 18);
    om_mil_block *body = &m->function->body;
    char *rest = NULL;
    for (char *s = strtok_r(twin(&m->program.arena, twins, bad), ";", &rest); s; s = strtok_r(NULL, ";", &rest))
        read_statement(m, s);
    if (body->outputs.count == 0 && body->ops.count > 0)
        assert_true(OM_APPEND(&m->program.arena, &body->outputs, body->ops.at[body->ops.count - 1]->outputs[0]));
    m->interface = (om_interface){.function = "main", .inputs = m->inputs, .outputs = m->outputs, .states = m->states};
    m->interface.n_inputs = describe(&body->inputs, m->inputs);
    for (int i = 0; i < body->inputs.count; i++) {
        if (body->inputs.at[i]->type.kind != OM_MIL_STATE)
            continue;
        m->inputs[i].kind = OM_FEATURE_STATE;
        m->states[m->interface.n_states++] = m->inputs[i];
        m->interface.n_inputs--;
    }
    m->interface.n_outputs = describe(&body->outputs, m->outputs);
}

static bool note(void *context, const om_violation *violation)
{
    om_text_printf(context, "[%s] %s\n", violation->rule, violation->message);
    return true;
}

static void check_model(om_checker *checker, const void *subject)
{
    const model *m = subject;
    om_check_features(checker, &m->description);
    om_mil_check(checker, &m->program, &m->description);
}

/* With no rule, nothing may be reported. */
static void assert_breaks(const model *m, bool ours, const char *rule, const char *context)
{
    om_text found = {0};
    om_text wanted = {0};
    check_model(&(om_checker){.visit = note, .context = &found, .ours = ours}, m);
    om_text_printf(&wanted, "[%s]", rule ? rule : "");
    if (rule ? !strstr(om_text_string(&found), wanted.data) : found.size > 0)
        fail_msg("%s\nshould break %s, but breaks\n%s", context, rule ? rule : "nothing", om_text_string(&found));
    om_text_free(&found);
    om_text_free(&wanted);
}

static void each_rule_tells_its_twins_apart(void **state)
{
    (void)state;
    for (int i = 0; i < OM_COUNT(examples); i++) {
        for (int bad = 0; bad <= 1; bad++) {
            model m;
            read_model(&m, examples[i].twins, bad);
            assert_breaks(&m, true, bad ? examples[i].rule : NULL, examples[i].twins);
            om_arena_free(&m.program.arena);
        }
    }
}

static void each_rule_has_twins(void **state)
{
    (void)state;
    const om_op_rule *tables[] = {om_form_rules, om_fault_rules};
    for (int t = 0; t < OM_COUNT(tables); t++) {
        for (const om_op_rule *rule = tables[t]; rule->name; rule++) {
            assert_true(rule - tables[t] < 64);
            bool found = false;
            for (int i = 0; i < OM_COUNT(examples); i++)
                found |= strcmp(examples[i].rule, rule->name) == 0;
            if (!found)
                fail_msg("no example breaks '%s'", rule->name);
        }
    }
}

/* Makes one change to a sound model with two inputs, whose first may have any size on axis 0. */
#define ASSERT_CHANGE_BREAKS(rule, ...)                                           \
    do {                                                                          \
        model m;                                                                  \
        read_model(&m, "x:fp16[2,3]; z:fp16[3]; y:fp16[2,3] add x=x y=z", false); \
        m.function->body.inputs.at[0]->type.dim[0] = OM_MIL_UNKNOWN;              \
        m.inputs[0].flexible = true;                                              \
        m.inputs[0].lower = OM_INTS(1, 3);                                        \
        m.inputs[0].upper = OM_INTS(8, 3);                                        \
        (void)(__VA_ARGS__);                                                      \
        assert_breaks(&m, true, rule, #__VA_ARGS__);                              \
        om_arena_free(&m.program.arena);                                          \
    } while (0)

static void the_description_has_rules(void **state)
{
    (void)state;
    om_ints shapes[129];
    for (int i = 0; i < OM_COUNT(shapes); i++)
        shapes[i] = OM_INTS(i + 1, 3);
    ASSERT_CHANGE_BREAKS(NULL, 0);
    ASSERT_CHANGE_BREAKS("has-features", m.interface.n_inputs = 0);
    ASSERT_CHANGE_BREAKS("has-features", m.interface.n_outputs = 0);
    ASSERT_CHANGE_BREAKS("feature-dtype", m.inputs[1].type.dtype = OM_BOOL);
    ASSERT_CHANGE_BREAKS("feature-dtype", m.description.spec_version = 6);
    ASSERT_CHANGE_BREAKS("feature-shape", m.inputs[1].type.rank = 0);
    ASSERT_CHANGE_BREAKS("feature-shape", m.outputs[0].type.dim[0] = 0);
    ASSERT_CHANGE_BREAKS("default-shape", m.inputs[0].lower.at[0] = 3);
    ASSERT_CHANGE_BREAKS("finite-range", m.inputs[0].upper.at[0] = -1);
    ASSERT_CHANGE_BREAKS(NULL, m.inputs[0].shapes = shapes, m.inputs[0].n_shapes = 128);
    ASSERT_CHANGE_BREAKS("enumerated-shapes", m.inputs[0].shapes = shapes, m.inputs[0].n_shapes = 129);
    ASSERT_CHANGE_BREAKS("enumerated-shapes", m.inputs[0].shapes = shapes, m.inputs[0].n_shapes = 2,
                         m.inputs[1].flexible = true);
    ASSERT_CHANGE_BREAKS("description-agrees", m.outputs[0].name = "other");
    ASSERT_CHANGE_BREAKS("description-agrees", m.outputs[0].type.dim[1] = 4);
    ASSERT_CHANGE_BREAKS("description-agrees", m.inputs[1].type.dtype = OM_F32);
    ASSERT_CHANGE_BREAKS("description-agrees", m.inputs[0].flexible = false);
    ASSERT_CHANGE_BREAKS("description-agrees", m.interface.n_inputs = 1);
    ASSERT_CHANGE_BREAKS("state-ranges", m.states[0] = m.inputs[1], m.interface.n_states = 1);
}

static om_status check_strictly(const char *text, bool ours, om_error *error)
{
    model m;
    read_model(&m, text, false);
    om_status status = om_check_strictly(check_model, &m, ours, error);
    om_arena_free(&m.program.arena);
    return status;
}

static void levels_decide_what_fails(void **state)
{
    (void)state;
    om_error error;
    assert_int_equal(check_strictly(Y "softplus x=x", true, &error), OM_UNSUPPORTED);
    assert_int_equal(check_strictly(Y "softplus x=x", false, &error), OM_OK);
    assert_int_equal(check_strictly(IMAGE "y:fp32[1,1,1,1] conv " CONV "weight=x", true, &error), OM_OK);
    assert_int_equal(check_strictly(Y "pow x=fp32[]:2 y=x", false, &error), OM_UNSUPPORTED);
    assert_string_equal(error.message,
                        "pow 'y': with a constant base of 2, Core ML computes y^2 (Core ML rule 'pow-base')");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_rule_tells_its_twins_apart),
        cmocka_unit_test(each_rule_has_twins),
        cmocka_unit_test(the_description_has_rules),
        cmocka_unit_test(levels_decide_what_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
