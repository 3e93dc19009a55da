/* Claiming by format. Both formats express every operator of today's table, so this marks a row itself. */
#include "lower/claim/claim.h"
#include "support/samples.h"

static void a_row_can_refuse_neural_network_alone(void **state)
{
    om_arena *arena = &((sampler *)*state)->arena;
    static const int ports[] = {0, 1};
    static const om_onnx_node node = {"clip", "", "Relu", 17, .n_in = 1, .n_out = 1, .in = &ports[0], .out = &ports[1]};
    om_onnx_value values[] = {{"x", OM_ONNX_TENSOR, om_onnx_elem_type(OM_F32), .rank = -1}, {.name = "y", .rank = -1}};
    om_onnx_model model = {.graph = {1, 1, 1, &node, &ports[0], &ports[1]}};
    model.values.at = values;
    model.values.count = OM_COUNT(values);
    om_facts facts;
    assert_int_equal(om_infer_facts(&model, arena, &facts, NULL), OM_OK);
    assert_int_equal(om_find_needs(&facts, arena, false, NULL), OM_OK);

    const om_onnx_op *row = om_find_operator(&facts.operators, &node).row;
    om_onnx_op marked = *row;
    marked.no_neural_network = "it has no such layer";
    for (int i = 0; i < facts.operators.operators.count; i++)
        if (facts.operators.operators.at[i].row == row)
            facts.operators.operators.at[i].row = &marked;

    om_refusal refusals[2] = {0};
    for (om_format format = OM_ML_PROGRAM; format <= OM_NEURAL_NETWORK; format++) {
        bool reads_data = false;
        om_level levels[OM_COUNT(values)] = {0};
        om_claims claims = {&facts, &(om_claim_options){.format = format}, arena, &refusals[format], &reads_data,
                            levels};
        assert_int_equal(om_claim(&claims, NULL), OM_OK);
    }
    assert_null(refusals[OM_ML_PROGRAM].cause);
    assert_string_equal(refusals[OM_NEURAL_NETWORK].cause, marked.no_neural_network);
    assert_string_equal(refusals[OM_NEURAL_NETWORK].remedy, "use the ML Program format");
}

int main(void)
{
    const struct CMUnitTest tests[] = {SAMPLER_TEST(a_row_can_refuse_neural_network_alone)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
