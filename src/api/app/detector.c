#include "api/app/detector.h"

#include <string.h>

#include "api/app/settings.h"
#include "api/format.h"
#include "ir/build.h"

static bool parse_fraction(const char **text, double *out)
{
    return om_parse_real(text, out) && *out >= 0 && *out <= 1;
}

static bool parse_setting(const char **text, om_detection *d)
{
    static const char *const forms[] = {"xywh", "xyxy", "yxyx"}, *const units[] = {"pixels", "fractions"};
    const struct {
        const char *word;
        bool *flag;
    } flags[] = {{"sigmoid", &d->sigmoid},
                 {"softmax", &d->softmax},
                 {"background=first", &d->background_first},
                 {"background=last", &d->background_last}};
    const char *start = *text;
    if (om_skip_word(text, "iou="))
        return parse_fraction(text, &d->iou_threshold);
    if (om_skip_word(text, "confidence="))
        return parse_fraction(text, &d->confidence_threshold);
    for (int i = 0; i < OM_COUNT(forms) && *text == start; i++)
        d->form = om_skip_word(text, forms[i]) ? (om_box_form)(OM_BOXES_XYWH + i) : d->form;
    for (int i = 0; i < OM_COUNT(units) && *text == start; i++)
        d->unit = om_skip_word(text, units[i]) ? (om_box_unit)(OM_IN_PIXELS + i) : d->unit;
    for (int i = 0; i < OM_COUNT(flags) && *text == start; i++)
        *flags[i].flag |= om_skip_word(text, flags[i].word);
    return *text != start;
}

om_status om_parse_detection(const char *text, om_slots outputs, om_detection *out, om_error *error)
{
    const char *rest = text;
    *out = (om_detection){
        .yolo = !strchr(text, ',') && om_skip_word(&rest, "yolo"), .iou_threshold = 0.45, .confidence_threshold = 0.25};
    bool sound = out->yolo || strchr(text, ',');
    if (sound && !out->yolo) {
        OM_TRY(om_skip_slot(&rest, outputs, "--detector", "output", &out->boxes, error));
        sound = om_skip_word(&rest, ",");
        if (sound)
            OM_TRY(om_skip_slot(&rest, outputs, "--detector", "output", &out->scores, error));
    }
    while (sound && *rest)
        sound = om_skip_word(&rest, ":") && parse_setting(&rest, out);
    if (sound && (out->yolo || (out->form && out->unit)) && !(out->sigmoid && out->softmax))
        return OM_OK;
    return om_error_set(
        error, OM_BAD_OPTION,
        "--detector cannot be '%s'; it takes yolo, or BOXES,SCORES:xywh|xyxy|yxyx:pixels|fractions, and then "
        "[:sigmoid|softmax][:background=first|last][:iou=T][:confidence=T]",
        text);
}

/* Each is a matrix with a row for each box. */
typedef struct head {
    om_value boxes, scores;
    om_box_form form;
} head;

static om_value columns(om_graph *g, om_value rows, int64_t first, int64_t count)
{
    return om_narrow(g, rows, 1, first, count);
}

/* NULL if it has a batch, or is no table of floats. */
static om_value as_matrix(om_graph *g, om_value x)
{
    om_ints sizes = {0};
    for (int axis = 0; axis < om_rank(x); axis++)
        if (om_dim(x, axis) != 1 || om_rank(x) - axis + sizes.count <= 2)
            om_push(&sizes, om_dim(x, axis));
    return sizes.count == 2 && om_is_float(om_dtype_of(x)) ? om_cast(g, om_reshape(g, x, sizes), OM_F32) : NULL;
}

/* Corners, a score and a class, as YOLOv10 and later give their 300 best. */
static head split_end_to_end(om_graph *g, om_value rows, int classes)
{
    om_value distance = om_unary(g, OM_ABS, om_sub(g, columns(g, rows, 5, 1), om_iota(g, OM_F32, classes)));
    om_value chosen = om_cast(g, om_binary_scalar(g, OM_LESS, distance, 0.5), OM_F32);
    return (head){columns(g, rows, 0, 4), om_mul(g, chosen, columns(g, rows, 4, 1)), OM_BOXES_XYXY};
}

static head split_yolo(om_graph *g, const om_detection *d, int classes, const char *labels_source)
{
    enum { END_TO_END_BOXES = 300, END_TO_END_COLUMNS = 6 };
    const om_port *port = g->outputs.at;
    om_value x = as_matrix(g, port->value);
    if (x && om_dim(x, 1) == END_TO_END_COLUMNS && (d->end_to_end || om_dim(x, 0) == END_TO_END_BOXES))
        return split_end_to_end(g, x, classes);
    if (x && om_dim(x, 0) == 4 + classes) { /* YOLOv8 */
        x = om_swap_axes(g, x, 0, 1);
        return (head){columns(g, x, 0, 4), columns(g, x, 4, classes), OM_BOXES_XYWH};
    }
    if (x && om_dim(x, 1) == 5 + classes) /* YOLOv5, whose fifth column says whether there is an object at all */
        return (head){columns(g, x, 0, 4), om_mul(g, columns(g, x, 5, classes), columns(g, x, 4, 1)), OM_BOXES_XYWH};
    om_value none = om_fail(
        g, OM_BAD_OPTION,
        "%s has %s, so --detector yolo needs [1,%d,boxes] or [1,boxes,%d], but output '%s' is %s; give a label for "
        "each class, or name the boxes and the scores. Core ML's detectors have no masks or key points",
        labels_source, om_spell_count(classes, "label").text, 4 + classes, 5 + classes, port->name,
        om_type_spell(&port->type).text);
    return (head){none, none};
}

static head find_named(om_graph *g, const om_detection *d)
{
    const om_port *boxes = &g->outputs.at[d->boxes], *scores = &g->outputs.at[d->scores];
    head h = {as_matrix(g, boxes->value), as_matrix(g, scores->value)};
    bool turned = h.boxes && om_dim(h.boxes, 1) != 4;
    if (turned)
        h.boxes = om_swap_axes(g, h.boxes, 0, 1);
    /* Scores lie as the boxes do, unless they fit only the other way. */
    if (h.boxes && h.scores && turned == (om_dim(h.scores, turned) == om_dim(h.boxes, 0)))
        h.scores = om_swap_axes(g, h.scores, 0, 1);
    if (!h.boxes || !h.scores || !om_ints_equal(om_shape(h.boxes), OM_INTS(om_dim(h.scores, 0), 4)))
        h.boxes = h.scores = om_fail(
            g, OM_BAD_OPTION,
            "--detector needs boxes [1,boxes,4] and then scores [1,boxes,classes], but '%s' is %s and '%s' is %s",
            boxes->name, om_type_spell(&boxes->type).text, scores->name, om_type_spell(&scores->type).text);
    return h;
}

/* Centre x, centre y, width and height, as fractions of the image. */
static om_value convert_boxes(om_graph *g, om_value boxes, om_box_form form, om_box_unit unit, om_value image)
{
    if (form == OM_BOXES_YXYX)
        boxes = om_gather(g, boxes, om_const_list(g, OM_I32, OM_INTS(1, 0, 3, 2)), 1);
    if (form != OM_BOXES_XYWH) {
        om_value low = columns(g, boxes, 0, 2), high = columns(g, boxes, 2, 2);
        boxes = om_concat2(g, om_binary_scalar(g, OM_MUL, om_add(g, low, high), 0.5), om_sub(g, high, low), 1);
    }
    double x = 1 / (double)om_dim(image, 3), y = 1 / (double)om_dim(image, 2);
    return unit == OM_IN_FRACTIONS ? boxes
                                   : om_mul(g, boxes, om_const_reals(g, OM_F32, OM_INTS(4), (double[]){x, y, x, y}));
}

void om_finish_detector(om_graph *g, const om_detection *detection, om_value image, int classes, int width,
                        const char *labels_source)
{
    const om_detection *d = detection;
    int backgrounds = d->background_first + d->background_last;
    head h = d->yolo ? split_yolo(g, d, classes + backgrounds, labels_source) : find_named(g, d);
    if (om_dim(h.scores, 1) != classes + backgrounds)
        om_fail(g, OM_BAD_OPTION,
                "%s has %s, but the model scores %lld classes%s; give a label for each, or leave out a background with "
                "background=first or background=last",
                labels_source, om_spell_count(classes, "label").text, (long long)om_dim(h.scores, 1) - backgrounds,
                backgrounds ? " beside the background" : "");
    om_value scores = d->softmax   ? om_softmax(g, h.scores, 1)
                      : d->sigmoid ? om_unary(g, OM_SIGMOID, h.scores)
                                   : h.scores;
    scores = om_pad_axis(g, columns(g, scores, d->background_first, classes), 1, 0, width - classes, 0);
    om_value boxes = convert_boxes(g, h.boxes, d->form ? d->form : h.form, d->unit, image);
    g->outputs.count = 0;
    om_add_output(g, "raw_confidence", scores);
    om_add_output(g, "raw_coordinates", boxes);
}
