#include "compile/compile.h"

#include "ir/constant.h"
#include "ir/count.h"
#include "ir/print.h"
#include "lower/lower.h"
#include "passes/padding/padding.h"
#include "passes/passes.h"

enum { DEFAULT_IOS = 17 };

om_recipe om_recipe_of(const om_options *options)
{
    om_target target = {.format = options->format,
                        .ios = options->ios ? options->ios : DEFAULT_IOS,
                        .fuses_attention = om_options_given(options, "FuseAttention")
                                               ? options->fuse_attention
                                               : options->compute_units == OM_UNITS_CPU_AND_GPU};
    return (om_recipe){.target = target,
                       .half_precision = options->half_precision,
                       .keep_fp32 = options->keep_fp32,
                       .scales = options->scales};
}

om_status om_compile_optimise(om_graph *g, om_error *error)
{
    om_graph_dump(g, "lower");
    om_optimise(g);
    om_check_constants(g);
    return om_graph_status(g, error);
}

om_status om_compile_counts(om_graph *g, om_error *error)
{
    if (!om_witness_count(g))
        return om_graph_status(g, error);
    om_pad_to_capacity(g, &(om_padding_options){.keeps_ports = true});
    if (!om_symbol_count(g))
        om_forget_symbols(g);
    om_optimise(g);
    return om_graph_status(g, error);
}

om_status om_compile_graph(const om_onnx_model *model, const om_tensor *inputs, om_graph **out, om_error *error)
{
    OM_TRY(om_graph_create(out, error));
    om_lower(*out, model, inputs, NULL);
    om_status status = om_compile_optimise(*out, error);
    if (status == OM_OK)
        status = om_compile_counts(*out, error);
    if (status != OM_OK) {
        om_graph_destroy(*out);
        *out = NULL;
    }
    return status;
}

void om_compile_precision(om_graph *g, const om_recipe *recipe)
{
    if (!recipe->half_precision) {
        om_widen_named(g, recipe->keep_fp32.at, recipe->keep_fp32.count);
        return;
    }
    om_rescale(g, recipe->scales);
    om_use_half_precision(g, recipe->keep_fp32.at, recipe->keep_fp32.count);
}

void om_compile_forms(om_graph *g, const om_recipe *recipe)
{
    g->memo = recipe->memo;
    om_choose_recurrent_forms(g, &recipe->target);
    om_compile_precision(g, recipe);
    om_compression compression = recipe->compression;
    compression.one_palette |= !om_has_blocks(&recipe->target);
    om_compress_weights(g, &compression);
}

om_status om_compile_legalise(om_graph *g, const om_recipe *recipe, om_error *error)
{
    om_compile_forms(g, recipe);
    om_legalise(g, &recipe->target);
    return om_graph_status(g, error);
}
