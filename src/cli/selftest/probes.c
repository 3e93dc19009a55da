#include "cli/selftest/probes.h"

/* An fp32 ML Program never runs on the Neural Engine, and a NeuralNetwork is float16 anywhere but on the CPU. */
const om_setup om_setups[] = {
    {OM_FP32_PROGRAM, "fp32", OM_UNITS_CPU_ONLY},
    {OM_FP32_PROGRAM, "fp32", OM_UNITS_CPU_AND_GPU},
    {OM_FP16_PROGRAM, "fp16", OM_UNITS_CPU_ONLY},
    {OM_FP16_PROGRAM, "fp16", OM_UNITS_CPU_AND_GPU},
    {OM_FP16_PROGRAM, "fp16", OM_UNITS_CPU_AND_NEURAL_ENGINE},
    {OM_FP16_PROGRAM, "fp16", OM_UNITS_ALL},
    {OM_NETWORK, "NeuralNetwork", OM_UNITS_CPU_ONLY},
    {OM_NETWORK, "NeuralNetwork", OM_UNITS_ALL},
};
const int om_setup_count = OM_COUNT(om_setups);

/* Core ML keeps a light program on the CPU, so most operands come from a convolution. It only moves values, which
 * float16 holds exactly, so even a comparison must give the host's answer. */
#define MOVED(input) "Conv(" input ",![64,64,3,3],pads=[1,1,1,1])"
#define X MOVED("x[1,64,32,32]")
#define Y MOVED("y[1,64,32,32]")
#define SQUARE MOVED("x[1,64,n,n]")
#define HALF "Div(Shape(x[1,64,n,n],start=3),2)"
#define POSITIVE(x) "Add(Abs(" x "),0.5)"
#define MASK(x) "Greater(" x ",0.)"
#define RMS_NORM(x) "Div(" x ",Sqrt(Add(ReduceMean(Pow(" x ",2.),[-1]),0.00001)))"
#define ATTENTION "MatMul(Softmax(Mul(MatMul(" X ",Transpose(" Y ",perm=[0,1,3,2])),0.125)),z[1,64,32,32])"
#define PRODUCT "MatMul(x[1,64,32,32],y[1,64,32,32])" /* unlike X, it is the same each time */
#define LAYERS "MatMul(Reshape(Conv(x[1,128,16,16],?[128,128,3,3],pads=[1,1,1,1]),[128,256]),?[256,512])"
/* Causal attention without a softmax. Its caches are x and y. */
#define WORDS "Reshape(Gather(?[8,256],i[1,n]),[1,-1,4,64])"
#define HEADS "Transpose(" WORDS ",perm=[0,2,1,3])"
#define CACHE(past) "^Concat(" past "[1,4,m,64]," HEADS ",axis=2)"
#define SCORES "Mul(MatMul(" HEADS ",Transpose(" CACHE("x") ",perm=[0,1,3,2])),0.015625)"
#define DECODER "MatMul(Trilu(" SCORES ",Gather(Shape(x[1,4,m,64]),2),upper=0)," CACHE("y") ")"

enum { PROGRAMS = OM_FP32_PROGRAM | OM_FP16_PROGRAM };

/* A test holds that together they have every op and layer that we emit. */
/* clang-format off */
const om_probe om_probes[] = {
    {"conv", X},
    {"conv_grouped", "Conv(" X ",?[64,16,3,3],?[64],group=4,strides=[2,2],dilations=[2,2],pads=[1,2,1,2])"},
    {"conv_1d", "Conv(x[1,64,256],?[64,64,5])"},
    {"conv_3d", "Conv(x[1,16,8,16,16],?[16,16,3,3,3])"},
    {"conv_transpose", "ConvTranspose(" X ",?[64,16,3,3],strides=[2,2],pads=[1,1,1,1])"},
    {"linear", "Add(MatMul(x[1,128,256],?[256,256]),?[256])"},
    {"matmul", "MatMul(" X "," Y ")"},
    {"attention", ATTENTION},
    {"attention_fused", ATTENTION, PROGRAMS, "FuseAttention=1"},
    {"softmax", "Softmax(" X ")"},
    {"layer_norm", "LayerNormalization(" X ",?[32],?[32])"},
    {"instance_norm", "InstanceNormalization(" X ",?[64],?[64])"},
    {"max_pool", "MaxPool(" X ",kernel_shape=[3,3],strides=[2,2],pads=[1,1,1,1])"},
    {"max_pool_3d", "MaxPool(x[1,16,8,16,16],kernel_shape=[2,2,2])"},
    {"avg_pool", "AveragePool(" X ",kernel_shape=[3,3],pads=[1,1,1,1])"},
    {"upsample_nearest", "Resize(" X ",_,[1.,1.,2.,2.],mode=nearest)"},
    {"upsample_bilinear", "Resize(" X ",_,[1.,1.,2.,2.],mode=linear)"},
    {"lstm_unrolled", "LSTM(x[4,2,32],?[1,128,32],?[1,128,32],hidden_size=32)"},

    {"abs", "Abs(" X ")"},
    {"acos", "Acos(" X ")"},
    {"asin", "Asin(" X ")"},
    {"atan", "Atan(" X ")"},
    {"cast", "Cast(Mul(" X ",8.),to=6)"},
    {"ceil", "Ceil(" X ")"},
    {"clip", "Clip(" X ",-0.25,0.5)"},
    {"cos", "Cos(" X ")"},
    {"cosh", "Cosh(" X ")"},
    {"erf", "Erf(" X ")"},
    {"exp", "Exp(" X ")"},
    {"floor", "Floor(" X ")"},
    {"gelu", "Gelu(" X ")"},
    {"gelu_tanh", "Gelu(" X ",approximate=tanh)"},
    {"leaky_relu", "LeakyRelu(" X ",alpha=0.25)"},
    {"log", "Log(" POSITIVE(X) ")"},
    {"relu", "Relu(" X ")"},
    {"round", "Round(Mul(" X ",4.))"},
    {"rsqrt", "Reciprocal(Sqrt(" POSITIVE(X) "))"},
    {"sigmoid", "Sigmoid(" X ")"},
    {"sigmoid_hard", "HardSigmoid(" X ",alpha=0.75)"},
    {"sign", "Sign(" X ")"},
    {"silu", "Mul(x[1,64,32,32],Sigmoid(x[1,64,32,32]))"},
    {"sin", "Sin(" X ")"},
    {"sinh", "Sinh(" X ")"},
    {"sqrt", "Sqrt(" POSITIVE(X) ")"},
    {"tan", "Tan(" X ")"},
    {"tanh", "Tanh(" X ")"},

    {"add", "Add(" X "," Y ")"},
    {"add_broadcast", "Add(" X ",y[32,1])"},
    {"add_integers", "Add(i[64,32],j[64,32])"},
    {"sub", "Sub(" X "," Y ")"},
    {"mul", "Mul(" X "," Y ")"},
    {"mul_broadcast", "Mul(" X ",y[32,1])"},
    {"scale_and_shift", "Add(Mul(Abs(" X "),?[64,1,1]),?[64,1,1])"},
    {"real_div", "Div(" X "," POSITIVE(Y) ")"},
    {"floor_div", "Div(Sub(i[64,32],4),Add(j[64,32],1))"},
    {"pow", "Pow(" POSITIVE(X) "," Y ")"},
    {"maximum", "Max(" X "," Y ")"},
    {"minimum", "Min(" X "," Y ")"},
    {"equal", "Equal(i[64,32],j[64,32])"},
    {"not_equal", "Cast(i[64,32],to=9)"},
    {"less", "Less(" X "," Y ")"},
    {"less_equal", "LessOrEqual(" X "," Y ")"},
    {"greater", "Greater(" X "," Y ")"},
    {"greater_equal", "GreaterOrEqual(" X "," Y ")"},
    {"logical_not", "Not(Or(" MASK(X) "," MASK(Y) "))"},
    {"logical_and", "And(" MASK(X) "," MASK(Y) ")"},
    {"logical_or", "Or(" MASK(X) "," MASK(Y) ")"},
    {"logical_xor", "Xor(" MASK(X) "," MASK(Y) ")"},
    {"select", "Where(" MASK(X) "," Y ",z[1,64,32,32])"},

    {"reshape", "Reshape(" X ",[8,8,1024])"},
    {"transpose", "Transpose(" X ",perm=[0,2,3,1])"},
    {"slice", "Slice(" X ",[3,30],[60,1],[1,3],[2,-3])"},
    {"concat", "Concat(" X "," Y ",axis=1)"},
    {"tile", "Tile(" X ",[1,1,2,3])"},
    {"pad", "Pad(" X ",[0,1,2,3,0,3,2,1],0.5)"},
    {"pad_reflect", "Pad(" X ",[0,0,2,3,0,0,2,1],mode=reflect)"},
    {"gather", "Gather(?[8,256],i[4,64])"},
    {"gather_along_axis", "GatherElements(" X ",i[1,64,32,8],axis=3)"},
    {"gather_nd", "GatherND(" X ",Reshape([0,5,0,63,0,7],[3,2]))"},
    {"scatter", "ScatterND(x[8,64],i[4,1],y[4,64],reduction=add)"},
    {"scatter_along_axis", "ScatterElements(x[64,8],i[64,1],y[64,1],axis=1)"},

    {"reduce_sum", "ReduceSum(" X ",[1])"},
    {"reduce_mean", "ReduceMean(" X ",[2,3])"},
    {"reduce_max", "ReduceMax(" X ",[3])"},
    {"reduce_min", "ReduceMin(" X ",[3])"},
    {"reduce_prod", "ReduceProd(x[256,3],[1])"},
    {"argmax", "ArgMax(" X ",axis=1)"},
    {"cumsum", "CumSum(" X ",3)"},
    {"argsort", "TopK(" X ",[4])#1"},

    /* Norms of values whose squares overflow float16, and of values so small that the epsilon matters. */
    {"fp16_layer_norm_large", MOVED("LayerNormalization(Mul(" X ",3000.),?[32],?[32])"), OM_FP16_PROGRAM},
    {"fp16_layer_norm_small", MOVED("LayerNormalization(Mul(" X ",0.004),?[32],?[32])"), OM_FP16_PROGRAM},
    {"fp16_rms_norm_large", MOVED(RMS_NORM("Mul(" PRODUCT ",1000.)")), OM_FP16_PROGRAM},
    {"fp16_rms_norm_small", MOVED(RMS_NORM("Mul(" PRODUCT ",0.002)")), OM_FP16_PROGRAM},
    {"fp16_quantize", MOVED("DequantizeLinear(QuantizeLinear(" X ",0.015625),0.015625)"), OM_FP16_PROGRAM},
    {"fp16_group_norm_large", MOVED("GroupNormalization(Mul(" X ",3000.),?[64],?[64],num_groups=8)"), OM_FP16_PROGRAM},

    {"weights_int8", LAYERS, OM_FP16_PROGRAM, "Weights=int8"},
    {"weights_int8_ios16", LAYERS, OM_FP16_PROGRAM, "Weights=int8 Target=ios16"},
    {"weights_int4", LAYERS, OM_FP16_PROGRAM, "Weights=int4", .oldest_ios = 18},
    {"weights_palette8", LAYERS, OM_FP16_PROGRAM, "Weights=palette8"},
    {"weights_palette6", LAYERS, OM_FP16_PROGRAM, "Weights=palette6"},
    {"weights_palette4", LAYERS, OM_FP16_PROGRAM, "Weights=palette4"},
    {"weights_palette4_ios16", LAYERS, OM_FP16_PROGRAM, "Weights=palette4 Target=ios16"},

    {"classifier", "Softmax(Gemm(x[1,256],![64,256],transB=1))", 0, "Labels=" OM_PROBE_LABELS},
    {"image_input", "Conv(p[1,3,64,64],![16,3,3,3])", 0, "Image=p:rgb"},
    {"fp16_features", "Cast(" X ",to=10)", OM_FP16_PROGRAM, "IoPrecision=fp16"},

    {"flexible_range", "Relu(" SQUARE ")", PROGRAMS, "Dims=n=2:64", {2, 38, 64}},
    {"flexible_list", "Relu(" SQUARE ")", PROGRAMS, "Dims=n=8,16,32", {8, 16, 32}},
    {"flexible_flatten", "Flatten(" SQUARE ",axis=3)", PROGRAMS, "Dims=n=2:64", {2, 38, 64}},
    {"flexible_axes", "Unsqueeze(Relu(Squeeze(" SQUARE ",[0])),[3])", PROGRAMS, "Dims=n=2:64", {2, 38, 64}},
    {"flexible_expand", "Concat(" SQUARE ",Expand(y[1,64,1,1],Shape(" SQUARE ")),axis=1)", PROGRAMS, "Dims=n=2:64", {2, 38, 64}},
    {"flexible_depth_to_space", "DepthToSpace(" SQUARE ",blocksize=2)", PROGRAMS, "Dims=n=2:64", {2, 38, 64}},
    {"flexible_pixel_shuffle", "DepthToSpace(" SQUARE ",blocksize=2,mode=CRD)", PROGRAMS, "Dims=n=2:64", {2, 38, 64}},
    {"flexible_space_to_depth", "SpaceToDepth(" SQUARE ",blocksize=2)", PROGRAMS, "Dims=n=8,16,32", {8, 16, 32}},
    {"flexible_pixel_unshuffle", "Reshape(Transpose(Reshape(" SQUARE ",Concat([1,64]," HALF ",[2]," HALF ",[2],axis=0)),perm=[0,1,3,5,2,4]),Concat([1,256]," HALF "," HALF ",axis=0))", PROGRAMS, "Dims=n=8,16,32", {8, 16, 32}},
    {"flexible_table", "Add(x[n,64],Slice(?[64,64],[0],Slice(Shape(x[n,64]),[0],[1]),[0]))", PROGRAMS, "Dims=n=1:64", {1, 38, 64}, 0, true},
    {"flexible_triangle", "Trilu(" SQUARE ")", PROGRAMS, "Dims=n=1:64", {1, 38, 64}, 0, true},
    {"flexible_fill", "Concat(x[n,n],ConstantOfShape(Mul(Shape(x[n,n]),[1,2])),axis=1)", PROGRAMS, "Dims=n=1:64", {1, 38, 64}, 0, true},
    {"flexible_lstm", "LSTM(x[n,2,8],?[1,32,8],?[1,32,8],hidden_size=8)", PROGRAMS, "Dims=n=1:64", {1, 38, 64}, 0, true},
    {"flexible_loop", "GRU(x[n,2,8],?[1,24,8],?[1,24,8],hidden_size=8)", PROGRAMS, "Dims=n=1:64", {1, 38, 64}, 0, true},

    {"capacity_conv", "Relu(" SQUARE ")", PROGRAMS, "Capacity=n=64", {2, 38, 64}},
    {"capacity_softmax", "ReduceMean(Softmax(" SQUARE "),[2])", PROGRAMS, "Capacity=n=64", {2, 38, 64}},
    {"capacity_functions", "Relu(" SQUARE ")", PROGRAMS, "Capacity=n=16,64", {2, 38, 16}, 18},

    /* Each is fed a prompt and then single tokens, up to its last slot. */
    {"state_decode", DECODER, PROGRAMS, "KvCache=32 Prefill=0", .oldest_ios = 18},
    {"state_prefill", DECODER, PROGRAMS, "KvCache=32 Prefill=6", .oldest_ios = 18},
    {"state_flexible", DECODER, PROGRAMS, "KvCache=32 Decoder=swift-transformers", {0}, 18, true},
    {"stateless_decode", DECODER, PROGRAMS, "KvCache=32 Prefill=0 Decoder=stateless"},
};
/* clang-format on */
const int om_probe_count = OM_COUNT(om_probes);
