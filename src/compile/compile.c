#include "compile/compile.h"

#include "ir/constant.h"
#include "ir/print.h"
#include "lower/lower.h"
#include "passes/passes.h"

enum { DEFAULT_IOS = 17 };

om_recipe om_recipe_of(const om_options *options)
{
    return (om_recipe){.target = {options->format, options->ios ? options->ios : DEFAULT_IOS, false},
                       .half_precision = options->half_precision,
                       .keep_fp32 = options->keep_fp32};
}

om_status om_compile_graph(const om_onnx_model *model, const om_tensor *inputs, om_graph **out, om_error *error)
{
    OM_TRY(om_graph_create(out, error));
    om_lower(*out, model, inputs, NULL);
    om_graph_dump(*out, "lower");
    om_optimise(*out);
    om_check_constants(*out);
    om_status status = om_graph_status(*out, error);
    if (status != OM_OK) {
        om_graph_destroy(*out);
        *out = NULL;
    }
    return status;
}

void om_compile_precision(om_graph *g, const om_recipe *recipe)
{
    if (recipe->half_precision)
        om_use_half_precision(g, recipe->keep_fp32.at, recipe->keep_fp32.count);
    else
        om_widen_named(g, recipe->keep_fp32.at, recipe->keep_fp32.count);
}

om_status om_compile_legalise(om_graph *g, const om_recipe *recipe, om_error *error)
{
    g->memo = recipe->memo;
    om_choose_recurrent_forms(g, &recipe->target);
    om_compile_precision(g, recipe);
    om_compression compression = recipe->compression;
    compression.one_palette |= !om_has_blocks(&recipe->target);
    om_compress_weights(g, &compression);
    om_legalise(g, &recipe->target);
    return om_graph_status(g, error);
}
