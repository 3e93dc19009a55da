/* What `verify` examines, and the search for the cause once it has found a difference. */
#ifndef OM_API_VERIFY_DIAGNOSE_H
#define OM_API_VERIFY_DIAGNOSE_H

#include "api/app/app.h"
#include "api/model.h"
#include "api/reference.h"
#include "api/run/sample.h"
#include "api/verify/tolerance.h"

typedef struct om_verification {
    om_job *job;
    const om_onnx_model *onnx;
    om_signature signature; /* the ONNX model's */
    om_model *subject;      /* the same model on onemil, or the converted file */
    om_reference *reference;
    om_app app; /* what the conversion made of the inputs and outputs */
    om_losses losses;
    double tolerance; /* the widest that any output was given */
} om_verification;

/* One sample on both sides. */
typedef struct om_attempt {
    const om_tensor *inputs;         /* as the ONNX model takes them */
    const om_tensor *subject_inputs; /* as the subject does */
    const om_tensor *want;           /* as the ONNX model gives them */
    const om_tensor *finished;       /* as the subject should */
    om_allowance *allowances;        /* by output */
} om_attempt;

/* The converted file's program for these inputs, which the job owns; without a graph if it cannot be raised. */
om_status om_raise_converted(om_job *job, const om_tensor *subject_inputs, om_graph **out, const om_tensor **features,
                             om_error *error);

/* Reports where output `output` goes wrong and what to try, in the text and as the member "divergence". */
om_status om_diagnose(om_verification *verification, const om_attempt *attempt, int output, om_error *error);

#endif
