/* The template of om_inner. */
#include "kernels/dense/cell_simd.h"
#include "kernels/dense/epilogue_simd.h"
#include "kernels/dense/multiply_simd.h"
#include "kernels/dense/pack_simd.h"
#include "kernels/dense/softmax_simd.h"
#include "kernels/dense/stencil_simd.h"
#include "kernels/dense/winograd_simd.h"

const om_inner OM_PER_ISA(om_inner) = {
    .lanes = OM_LANES,
    .panel = PANEL,
    .multiply = multiply,
    .multiply_by_dots = multiply_by_dots,
    .pack = pack,
    .unfold = unfold,
    .gather = gather,
    .transpose = transpose,
    .widen = widen,
    .finish = finish,
    .softmax = softmax,
    .stencil = apply_stencil,
    .finish_step = finish_step,
    .reset_state = reset_state,
    .filters_to_terms = filters_to_terms,
    .image_to_terms = image_to_terms,
    .terms_to_image = terms_to_image,
};
