/* non_maximum_suppression. The IR has no such op, so the boxes are chosen here, from known values. */
#include <math.h>

#include "coreml/program/raise/raiser.h"
#include "coreml/suppression.h"

/* The chosen rows of x [n, boxes, ...], and zeros for each -1. */
static om_value pick_rows(om_graph *g, om_value x, om_value chosen)
{
    om_value rows = om_broadcast(g, om_unsqueeze(g, chosen, 2), OM_INTS(om_dim(x, 0), om_dim(chosen, 1), om_dim(x, 2)));
    om_value padded = om_pad_axis(g, x, 1, 1, 0, 0);
    return om_gather_along_axis(g, padded, om_binary_scalar(g, OM_ADD, rows, 1), 1);
}

/* From ios17 the boxes lie along the last axis. */
static om_value boxes_by_row(om_raiser *r, om_value x)
{
    return r->function->ios >= 17 ? om_swap_axes(r->g, x, 1, 2) : x;
}

om_value om_raise_suppression(om_raiser *r)
{
    om_graph *g = r->g;
    om_value boxes = boxes_by_row(r, om_operand(r, "boxes"));
    om_value scores = boxes_by_row(r, om_operand(r, "scores"));
    om_suppression l = {.overlap = om_param_real(r, "iou_threshold", 0)};
    l.least_score = om_param_real(r, "score_threshold", -INFINITY);
    l.most = om_param_size(r, "max_boxes");
    l.per_class = om_param_flag(r, "per_class_suppression", false);
    l.tie_suppresses = r->function->ios >= 17; /* So Apple's tests have it, though not its documentation. */
    int64_t images = om_dim(scores, 0);
    int64_t count = om_dim(scores, 1);
    if (om_rank(scores) != 3 || !om_ints_equal(om_shape(boxes), OM_INTS(images, count, 4)) ||
        images * l.most > OM_MAX_ELEMENTS)
        return om_fail(g, OM_INVALID, "its boxes, scores and max_boxes do not fit together");
    if (!om_need_known(r, boxes, "boxes") || !om_need_known(r, scores, "scores"))
        return boxes;

    int64_t *chosen = OM_GRAPH_NEW(g, int64_t, images * l.most);
    int64_t *survivors = OM_GRAPH_NEW(g, int64_t, images);
    if (om_failed(g))
        return boxes;
    for (int64_t i = 0; i < images; i++)
        survivors[i] = om_suppress(g, om_squeeze(g, om_narrow(g, boxes, 0, i, 1), 0),
                                   om_squeeze(g, om_narrow(g, scores, 0, i, 1), 0), &l, chosen + i * l.most);

    om_value positions = om_const_ints(g, OM_I32, OM_INTS(images, l.most), chosen);
    om_set_result(r, 1, boxes_by_row(r, pick_rows(g, scores, positions)));
    om_set_result(r, 2, positions);
    om_set_result(r, 3, om_const_ints(g, OM_I32, OM_INTS(images), survivors));
    return boxes_by_row(r, pick_rows(g, boxes, positions));
}
