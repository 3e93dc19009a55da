/* Finishing the scores of a classifier or a segmenter. */
#ifndef OM_API_APP_SCORES_H
#define OM_API_APP_SCORES_H

#include "api/app/app.h"

/* Whether the model has made probabilities of it already. */
bool om_is_probability(om_graph *g, om_value value);

void om_finish_classifier(om_app *app, om_graph *g);
void om_finish_segmenter(const om_app *app, om_graph *g);

#endif
