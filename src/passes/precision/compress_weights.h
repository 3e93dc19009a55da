/* Stores the learned weights of convolutions, matrix products and embeddings in fewer bits. */
#ifndef OM_PASSES_PRECISION_COMPRESS_WEIGHTS_H
#define OM_PASSES_PRECISION_COMPRESS_WEIGHTS_H

#include "ir/graph.h"
#include "ir/target.h"

typedef struct om_weight_format {
    int bits;     /* 0 for floats */
    bool palette; /* else integers, with a scale for each channel if they have 8 bits, and for each block if 4 */
} om_weight_format;

/* "float", "int8", "palette4" and so on. */
const char *om_weight_format_name(om_weight_format format);
/* In any letter case. False if there is none of that name. */
bool om_parse_weight_format(const char *name, om_weight_format *out);

typedef struct om_weight_choice {
    om_digest weight; /* of its om_source_constant, which is the same for all shapes and precisions */
    om_weight_format format;
} om_weight_choice;

typedef struct om_compression {
    om_weight_format format; /* of the weights that have no choice of their own */
    const om_weight_choice *choices;
    int n_choices;
    bool one_palette; /* for each weight, not for each group of its rows */
} om_compression;

enum { OM_FIRST_IOS_WITH_BLOCKS = 18 };

/* Whether the target has palettes for groups of rows, and scales for blocks. */
static inline bool om_has_blocks(const om_target *target)
{
    return target->format == OM_ML_PROGRAM && target->ios >= OM_FIRST_IOS_WITH_BLOCKS;
}

/* Comes after the choice of precision. */
void om_compress_weights(om_graph *g, const om_compression *compression);

#endif
