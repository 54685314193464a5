#include "cases.h"

#include <fnmatch.h>

#include <sstream>
#include <string_view>

namespace heddle::tools {
namespace {

/// Each `{a,b}` in the name multiplies the row, and `$1`, `$2` and so on stand for the choices made.
struct Row {
  std::string_view name;
  std::string_view formula;
  std::string_view torch = {};
};

// Sizes are awkward on purpose: they leave lanes, warps and tiles partly filled. Data for a maximum is
// negative, so that an idle lane's 0 would win. Cases named "large" grow in a bundle until they measure
// bandwidth. Those named "timed" keep a card's matrix units busy, and are too slow for anything else.
// clang-format off
constexpr Row rows[] = {
    // Element by element.
    {"{Abs,Atan,Asinh,Ceil,Celu,Cos,Cosh,Dropout,Elu,Erf,Exp,Expm1,Floor,Gelu,HardSigmoid,HardSwish,Identity,"
     "LeakyRelu,Mish,Neg,Relu,Round,Selu,Shrink,Sigmoid,Sign,Sin,Sinh,Softplus,Softsign,Swish,Tanh,"
     "ThresholdedRelu}/f32", "$1(f32[7,149])"},
    {"{Acos,Asin,Atanh,Tan}/f32", "$1(f32[7,149]{-0.9,0.9})"},
    {"{Acosh,Log,Log1p,Reciprocal,Sqrt}/f32", "$1(f32[7,149]{1,9})"},
    {"{Erf,Exp,Relu,Sigmoid,Tanh}/{f16,bf16,f64}", "$1($2[8,136])"},
    {"{IsInf,IsNaN}/f32", "$1(Log(Floor(f32[7,149])))"},
    {"{Relu,ReduceMax,Softmax}/nan", "$1(Sqrt(f32[9,13]{-0.2,4}))"},
    {"{Add,Mul,Max}/{f16,bf16,f32,f64,i8,i64}", "$1($2[3,5,37]{-9,9}, $2[5,1]{-9,9})"},
    {"{Sub,Min,Mean,Sum,PRelu,GeGLU,SwiGLU}/f32", "$1(f32[5,37], f32[5,37])"},
    {"{Div,Pow}/{f32,f64}", "$1($2[5,37]{0.5,3}, $2[37]{0.5,3})"},
    {"{Div,Mod,BitwiseAnd,BitwiseOr,BitwiseXor}/{i32,i64}", "$1($2[5,37]{-99,99}, $2[37]{-5,5})"},
    {"{Equal,Greater,GreaterOrEqual,Less,LessOrEqual}/f32", "$1(Floor(f32[5,37]), Floor(f32[37]))"},
    {"{And,Or,Xor}/bool", "$1(bool[5,37], bool[37])"},
    {"Not/bool", "Not(bool[5,37])"},
    {"BitwiseNot/u8", "BitwiseNot(u8[5,37]{0,256})"},
    {"BitShift/{LEFT,RIGHT}", "BitShift<direction='$1'>(u32[5,37]{0,9999}, u32[37]{0,16})"},
    {"BitCast/f32", "BitCast<to=i32>(f32[5,37])"},
    {"Cast/f32/{bool,i8,u8,i64,f16,bf16,f64}", "Cast<to=$1>(f32[5,37]{-300,300})"},
    {"Cast/{bool,i64,f16,bf16,f64}/f32", "Cast<to=f32>($1[5,37])"},
    {"CastLike/f16", "CastLike(f32[5,37], f16(0))"},
    {"Clip/{f16,f32}", "Clip($1[5,37], $1(-1), $1(0.5))"},
    {"Where/{f16,f32}", "Where(bool[5,1,37], $1[3,37], $1[5,3,1])"},
    {"Add/scalar", "Add(f32[], f32[])"},
    {"Add/empty", "Add(f32[0,3], f32[3])"},
    {"Identity/large", "Identity(f32[16^4096,4096])", "x[0].clone()"},
    {"Mul/large/{f16,f32}", "Mul(Relu(Add(x=$1[16^4096,4096], const $1[4096])), x)", "(x[0] + x[1]).relu() * x[0]"},

    // Reductions and losses.
    {"ReduceMax/f32/{1,11,16,26,32,33,49,64,96,128,1000,1024,4097}", "ReduceMax(f32[5,$1]{-9,-1}, [1])",
     "x[0].amax(1)"},
    {"ReduceSum/{f16,bf16,f32,f64}/{11,33,1000,4097}", "ReduceSum($1[7,$2], [1])", "x[0].sum(1)"},
    {"ReduceSum/{i32,i64}/{49,1000}", "ReduceSum($1[7,$2]{-999999,999999}, [1])"},
    {"ReduceMax/{f16,bf16,f64,i32,i64}/26", "ReduceMax($1[16,26]{-999,-1}, [1])"},
    {"ReduceMin/{f16,bf16,f32,f64}/{11,1000}", "ReduceMin($1[5,$2]{1,9}, [1])", "x[0].amin(1)"},
    {"ReduceProd/{f16,bf16,f32,f64}/{11,96}", "ReduceProd($1[5,$2]{0.8,1.25}, [1])", "x[0].prod(1)"},
    {"ReduceMean/axis{0,1,2}", "ReduceMean(f32[37,5,49], [$1])", "x[0].mean($1)"},
    {"ReduceMean/outer", "ReduceMean<keepdims=0>(f32[37,5,49], [0,2])", "x[0].mean((0, 2))"},
    {"ReduceMean/all", "ReduceMean(f32[67,311]{0,2})", "x[0].mean()"},
    {"{ReduceL1,ReduceL2,ReduceLogSum,ReduceLogSumExp,ReduceSumSquare}/f32", "$1(f32[7,131]{0.1,3}, [1])"},
    {"ReduceSum/twice", "ReduceSum(Mul(Sub(x=f32[5,1000], ReduceMax(x, [1])), x), [1])"},
    {"ReduceSum/broadcast", "Div(x=f32[16,26]{1,2}, ReduceSum(x, [1]))", "x[0] / x[0].sum(1, keepdim=True)"},
    {"ReduceSum/large", "ReduceSum(f32[16^4096,4096], [1])", "x[0].sum(1)"},
    {"{ArgMax,ArgMin}/{f16,f32,f64,i64}/{26,1000}", "$1<axis=1>($2[7,$3]{-99,-1})"},
    {"ArgMax/last-tie", "ArgMax<axis=1, select_last_index=1>(Floor(f32[7,131]))"},
    {"ArgMin/fused", "Add(ArgMin<axis=1>(Abs(f32[3,49,5])), [1])"},
    {"{CumSum,CumProd}/f32", "$1(f32[5,37]{0.5,1.5}, i64(1))"},
    {"CumSum/{f32,i64}/long", "CumSum<reverse=1>($1[3,4097]{0,9}, i64(1))", "x[0].flip(1).cumsum(1).flip(1)"},
    {"LogCumSumExp/{37,300}", "LogCumSumExp<axis=1>(f32[5,$1]{-9,9})", "x[0].logcumsumexp(1)"},
    {"{NegativeLogLikelihoodLoss,SoftmaxCrossEntropyLoss}/f32", "$1(f32[13,37]{1,3}, i64[13]{0,37})"},

    // Softmax and norms.
    {"Softmax/f32/{1,11,16,26,32,33,49,64,96,128,1000,1024,4097}", "Softmax(f32[5,$1]{-9,-1})", "x[0].softmax(-1)"},
    {"Softmax/{f16,bf16,f64}/{11,33,128,1000,4097}", "Softmax($1[5,$2])", "x[0].softmax(-1)"},
    {"Softmax/plus-one/{f16,bf16,f32,f64}", "Add(Softmax($1[16,16]), $1(1))", "x[0].softmax(-1) + 1"},
    {"Softmax/fused/{26,1000}", "Log(Softmax(Add(Mul(f32[2,8,$1], f32(0.5)), f32[$1])))",
     "(x[0] * 0.5 + x[1]).softmax(-1).log()"},
    {"Softmax/axis{0,1,2}", "Softmax<axis=$1>(f32[11,33,5,7])", "x[0].softmax($1)"},
    {"Softmax/long", "Softmax(f32[2,70001]{-9,9})", "x[0].softmax(-1)"},
    {"Softmax/huge-values", "Softmax(f32[5,49]{990,1000})"},
    {"Softmax/twice", "Softmax(Softmax(f32[5,1000]{-9,9}))", "x[0].softmax(-1).softmax(-1)"},
    {"Softmax/large/{f16,f32}", "Softmax($1[16^4096,4096])", "x[0].softmax(-1)"},
    {"Softmax/large/short-rows", "Softmax(f32[512^131072,128])", "x[0].softmax(-1)"},
    {"LogSoftmax/{f16,bf16,f32,f64}/{26,1000}", "LogSoftmax($1[5,$2])", "x[0].log_softmax(-1)"},
    {"LayerNormalization/{f16,bf16,f32,f64}/{26,384}", "LayerNormalization($1[7,$2], const $1[$2], const $1[$2])",
     "F.layer_norm(x[0], ($2,), x[1], x[2])"},
    {"LayerNormalization/statistics", "LayerNormalization(f32[3,4097]{9,11}, f32[4097])#3"},
    {"LayerNormalization/large", "LayerNormalization(f32[16^4096,4096], const f32[4096], const f32[4096])",
     "F.layer_norm(x[0], (4096,), x[1], x[2])"},
    {"RMSNormalization/{f16,f32}/{49,1000}", "RMSNormalization($1[7,$2], const $1[$2])", "F.rms_norm(x[0], ($2,), x[1])"},
    {"RMSNormalization/large", "RMSNormalization(f32[16^4096,4096], const f32[4096])", "F.rms_norm(x[0], (4096,), x[1])"},
    {"BatchNormalization/f32", "BatchNormalization(f32[2,5,7,9], f32[5], f32[5], f32[5], f32[5]{0.5,2})"},
    {"GroupNormalization/f32", "GroupNormalization<num_groups=3>(f32[2,6,7,9], f32[6], f32[6])",
     "F.group_norm(x[0], 3, x[1], x[2])"},
    {"InstanceNormalization/f32", "InstanceNormalization(f32[2,5,7,9], f32[5], f32[5])"},
    {"{Hardmax,LpNormalization,MeanVarianceNormalization}/f32", "$1(f32[2,5,7,11])"},
    {"LRN/f32", "LRN<size=3, alpha=0.5>(f32[2,5,7,9])"},

    // Matrix products and attention.
    {"MatMul/{f16,bf16,f32,f64}", "MatMul($1[37,53], $1[53,71])", "x[0] @ x[1]"},
    {"MatMul/i32", "MatMul(i32[37,53]{-99,99}, i32[53,71]{-99,99})"},
    {"MatMul/weights/{1,64,130}", "MatMul(f32[$1,96], const f32[96,136])", "x[0] @ x[1]"},
    {"MatMul/batched", "MatMul(f32[2,3,17,33], f32[3,33,19])", "x[0] @ x[1]"},
    {"MatMul/vector", "MatMul(f32[37,301], f32[301])", "x[0] @ x[1]"},
    {"MatMul/fused", "Relu(Add(MatMul(f32[37,53], const f32[53,71]), const f32[71]))", "(x[0] @ x[1] + x[2]).relu()"},
    {"MatMul/large", "MatMul(f32[32^8192,512], const f32[512,512])", "x[0] @ x[1]"},
    {"MatMul/aligned/{f16,bf16}", "MatMul($1[128,96], $1[96,128])", "x[0] @ x[1]"},
    {"MatMul/fused/{f16,bf16}", "Relu(Add(MatMul($1[70,88], const $1[88,136]), const $1[136]))", "(x[0] @ x[1] + x[2]).relu()"},
    {"MatMul/batched/f16", "MatMul(f16[2,3,40,64], f16[3,64,24])", "x[0] @ x[1]"},
    {"MatMul/thin/{f16,bf16}/{1,7}", "MatMul($1[$2,520], const $1[520,136])", "x[0] @ x[1]"},
    {"MatMul/deep/f16", "MatMul(f16[24,2056], f16[2056,16])", "x[0] @ x[1]"},
    {"MatMul/timed/{f16,bf16}/4096", "MatMul($1[31^4096,4096], $1[4096,29^4096])", "x[0] @ x[1]"},
    {"MatMul/timed/{f16,bf16}/thin/{1,16}", "MatMul($1[$2,4096], $1[4096,29^14336])", "x[0] @ x[1]"},
    {"MatMul/timed/f16/deep", "MatMul(f16[31^128,16384], f16[16384,13^128])", "x[0] @ x[1]"},
    {"MatMul/timed/f16/fused", "Gelu(Add(MatMul(f16[31^4096,1024]{-0.2,0.2}, f16[1024,29^4096]), f16[29^4096]))",
     "F.gelu(torch.addmm(x[2], x[0], x[1]))"},
    {"MatMul/timed/f32/4096", "MatMul(f32[31^4096,4096], f32[4096,29^4096])", "x[0] @ x[1]"},
    {"Gemm/transposed/{0,1}{0,1}", "Gemm<transA=$1, transB=$2, alpha=0.5, beta=2.0>(f32[45,45], f32[45,45], f32[45])"},
    {"Einsum/f32", "Einsum<equation='bik,bjk->bji'>(f32[3,17,21], f32[3,19,21])", "torch.einsum('bik,bjk->bji', *x)"},
    {"Attention/{f16,f32}", "Attention<is_causal=1>($1[2,3,19,16]{-1,1}, $1[2,3,19,16]{-1,1}, $1[2,3,19,16])",
     "F.scaled_dot_product_attention(*x, is_causal=True)"},
    {"Attention/{f16,bf16}/head{64,128}/causal{0,1}",
     "Attention<is_causal=$3>($1[1,2,83,$2]{-1,1}, $1[1,2,83,$2]{-1,1}, $1[1,2,83,$2]{-0.5,1.5})",
     "F.scaled_dot_product_attention(*x, is_causal=bool($3))"},
    {"Attention/grouped/f16", "Attention(f16[1,4,5,64]{-1,1}, f16[1,2,150,64]{-1,1}, f16[1,2,150,64]{-0.5,1.5}, f16[5,150])",
     "F.scaled_dot_product_attention(*x, enable_gqa=True)"},
    {"Attention/timed/{f16,bf16}/head{64,128}/causal{0,1}",
     "Attention<is_causal=$3>($1[1^16,1^16,1024,$2]{-1,1}, $1[1^16,1^16,1024,$2]{-1,1}, $1[1^16,1^16,1024,$2]{-0.9,1.1})",
     "F.scaled_dot_product_attention(*x, is_causal=bool($3))"},
    {"RotaryEmbedding/f32", "RotaryEmbedding(f32[2,3,7,16], f32[11,8], f32[11,8], i64[2,7]{0,11})"},
    {"LinearAttention/f32", "LinearAttention<q_num_heads=4, kv_num_heads=2>(f32[2,9,20], f32[2,9,10]{-0.5,0.5}, "
     "f32[2,9,38], _, f32[2,9,2]{-1,0}, f32[2,9,2]{0,1})#2"},
    {"GroupedMatMul/f32", "GroupedMatMul(f32[13,37], const f32[4,37,45], i64[13,2]{0,4})"},
    {"Det/f32", "Det(f32[37,5,5])", "x[0].det()"},

    // Convolution and pooling.
    {"Conv/3x3/{f16,f32}", "Conv<pads=[1,1,1,1]>($1[2,5,13,11], const $1[19,5,3,3], const $1[19])",
     "F.conv2d(*x, padding=1)"},
    {"Conv/1x1", "Relu(Conv(f32[1,24,14,14], const f32[40,24,1,1]))", "F.conv2d(*x).relu()"},
    {"Conv/wide/{f16,bf16}", "Relu(Conv<pads=[1,1,1,1]>($1[1,32,9,10], const $1[40,32,3,3], const $1[40]))",
     "F.conv2d(*x, padding=1).relu()"},
    {"Conv/timed/{f16,bf16}/3x3", "Conv<pads=[1,1,1,1]>($1[1^64,128,28,28], const $1[128,128,3,3])", "F.conv2d(*x, padding=1)"},
    {"Conv/timed/f16/1x1", "Conv(f16[1^64,1024,14,14], const f16[256,1024,1,1])", "F.conv2d(*x)"},
    {"Conv/strided", "Conv<strides=[2,2], dilations=[1,2], pads=[0,1,2,1]>(f32[1,3,23,21], f32[7,3,5,3])"},
    {"Conv/depthwise", "Conv<group=12, pads=[1,1,1,1]>(f32[1,12,15,13], const f32[12,1,3,3])",
     "F.conv2d(*x, padding=1, groups=12)"},
    {"Conv/grouped-1d", "Conv<group=2>(f32[2,6,41], const f32[10,3,4])", "F.conv1d(*x, groups=2)"},
    {"Conv/3d", "Conv(f32[1,3,5,7,6], const f32[5,3,2,3,2])", "F.conv3d(*x)"},
    {"ConvTranspose/f32", "ConvTranspose<strides=[2,2]>(f32[1,5,7,6], const f32[5,3,3,3])",
     "F.conv_transpose2d(*x, stride=2)"},
    {"{AveragePool,LpPool,MaxPool}/f32", "$1<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(f32[2,5,13,11]{-9,-1})"},
    {"MaxPool/indices", "MaxPool<kernel_shape=[2,3]>(f32[1,3,9,11])#2"},
    {"{GlobalAveragePool,GlobalLpPool,GlobalMaxPool}/f32", "$1(f32[2,37,7,7]{-9,-1})"},
    {"Col2Im/f32", "Col2Im(f32[1,12,20], [5,6], [2,2])"},
    {"DeformConv/f32", "DeformConv(f32[1,3,9,11], const f32[5,3,3,2], f32[1,12,7,10])"},
    {"CausalConvWithState/f32", "CausalConvWithState(f32[2,5,37], const f32[5,1,4], _, f32[2,5,3])#2"},
    {"MaxUnpool/f32", "MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(f32[2,3,5,7], i64[2,3,5,7]{0,840})"},

    // Fourier transforms, resizing and sampling.
    {"DFT/{21,400}", "DFT(f32[3,$1,2])"},
    {"STFT/f32", "STFT(f32[2,67,1], i64(5), f32[12])"},
    {"MelWeightMatrix/f32", "Add(MelWeightMatrix(i64(13), i64(64), i64(16000), f32(60), f32(7600)), f32[13])"},
    {"{BlackmanWindow,HammingWindow,HannWindow}/f32", "Add($1(i64(37)), f32[37])"},
    {"Resize/{nearest,linear,cubic}", "Resize<mode='$1'>(f32[1,3,7,9], _, _, [1,3,13,20])"},
    {"GridSample/f32", "GridSample(f32[2,3,7,9], f32[2,5,6,2]{-1.2,1.2})", "F.grid_sample(*x, align_corners=False)"},
    {"AffineGrid/f32", "AffineGrid(f32[2,2,3], [2,3,7,9])"},

    // Moving data.
    {"Transpose/{u8,f16,f32,f64}", "Transpose($1[67,45]{0,99})"},
    {"Transpose/aligned", "Transpose(f32[64,128])", "x[0].T.contiguous()"},
    {"Transpose/4d", "Transpose<perm=[0,3,1,2]>(f32[2,7,9,35])", "x[0].permute(0, 3, 1, 2).contiguous()"},
    {"Transpose/large", "Transpose<perm=[0,2,1]>(f32[1^256,256,256])", "x[0].mT.contiguous()"},
    {"Concat/axis{0,1}", "Concat<axis=$1>(f32[13,13], Neg(f32[13,13]), f32[13,13])"},
    {"Split/f32", "Split<axis=1>(f32[5,37], [11,1,25])#3"},
    {"Slice/f32", "Slice(f32[13,37], [1,35], [12,2], [0,1], [2,-3])"},
    {"Pad/{constant,reflect,edge,wrap}", "Pad<mode='$1'>(f32[5,37], [1,3,2,4])"},
    {"{Expand,Tile}/f32", "$1(f32[3,1,7], [3,5,1])"},
    {"Reshape/f32", "Reshape(Transpose(f32[6,35]), [7,-1])"},
    {"{Squeeze,Unsqueeze}/f32", "$1(f32[5,1,37], [1])"},
    {"Flatten/f32", "Flatten(f32[5,3,7])"},
    {"{DepthToSpace,SpaceToDepth}/f32", "$1<blocksize=2>(f32[2,12,6,10])"},
    {"CenterCropPad/f32", "CenterCropPad(f32[13,7], [8,12])"},

    // Gather and scatter.
    {"Gather/{f16,f32}/axis{0,1}", "Gather<axis=$2>($1[37,40], i64[3,7]{-37,37})"},
    {"GatherElements/f32", "GatherElements<axis=1>(f32[7,37], i32[7,11]{-37,37})"},
    {"GatherND/f32", "GatherND(f32[7,7,5], i64[13,2]{0,7})"},
    {"ScatterElements/f32", "ScatterElements<axis=1, reduction='add'>(f32[7,13], i64[7,9]{0,13}, f32[7,9])"},
    {"ScatterND/f32", "ScatterND<reduction='max'>(f32[13,7], i64[9,1]{0,13}, f32[9,7])"},
    {"ScatterND/rows/{add,mean}", "ScatterND<reduction='$1'>(f32[61,37], i64[99,1]{0,61}, f32[99,37])"},
    {"ScatterElements/many/{none,add,mul,max,mean}",
     "ScatterElements<axis=1, reduction='$1'>(f32[7,149], i64[7,99]{0,149}, f32[7,99])"},
    {"TensorScatter/f32", "TensorScatter(f32[2,3,11,5], f32[2,3,2,5], i64[2]{0,9})"},
    {"ReverseSequence/f32", "ReverseSequence(f32[11,5,3], i64[5]{1,12})"},

    // Sorting, selecting and boxes.
    {"TopK/{f16,f32,i64}/{5,70}", "TopK($1[3,1000]{-99,99}, [$2])#2", "x[0].topk($2)"},
    {"TopK/long", "TopK(Floor(f32[3,20011]{-999,999}), [7])#2", "x[0].floor().topk(7)"},
    {"TopK/axis0", "TopK<axis=0, largest=0>(f32[49,37], [49])#2"},
    {"NonZero/bool", "NonZero(bool[7,149])", "x[0].nonzero()"},
    {"Compress/f32", "Compress<axis=0>(f32[300,7], bool[300])"},
    {"Unique/sorted{0,1}", "Unique<sorted=$1>(i32[301]{-50,50})#4"},
    {"NonMaxSuppression/f32", "NonMaxSuppression(Floor(f32[2,149,4]{0,30}), f32[2,3,149], [40], f32(0.2917))"},
    {"RoiAlign/samples{0,2}",
     "RoiAlign<output_height=3, output_width=2, sampling_ratio=$1>(f32[2,5,13,11], f32[7,4]{0,10}, i64[7]{0,2})"},
    {"MaxRoiPool/f32", "MaxRoiPool<pooled_shape=[3,2]>(f32[9,5,13,11], f32[7,5]{0,9})"},
    {"TfIdfVectorizer/i64", "TfIdfVectorizer<mode='TF', min_gram_length=1, max_gram_length=2, max_skip_count=1, "
     "pool_int64s=[2,0,1,1,2], ngram_counts=[0,1], ngram_indexes=[2,0,1]>(i64[5,37]{0,3})"},

    // Random draws, which are the same on every target.
    {"{Bernoulli,RandomNormalLike,RandomUniformLike}/f32", "Add($1(x=f32[5,37]{0,1}), x)"},
    {"{RandomNormal,RandomUniform}/f32", "Add($1<shape=[5,37]>(), f32[37])"},
    {"Dropout/training", "Dropout(f32[5,37], f32(0.25), bool(1))#2"},
    {"Multinomial/f32", "Multinomial<sample_size=7>(f32[5,149])"},

    // Control flow and sequences.
    {"If/f32", "If<then_branch=(){Relu(f32[5,37])}, else_branch=(){Neg(f32[7,37])}>(bool[])"},
    {"Loop/counted", "Loop<body=(i,c,h){c, Tanh(MatMul(h, const f32[37,37]{-0.2,0.2})), Neg(h)}>(i64(7), _, f32[5,37])#2"},
    {"Loop/growing", "Loop<body=(i,c,h){Less(i, i64[]{3,6}), Concat<axis=0>(h, f32[2,37])}>(i64(20), bool(1), f32[5,37])"},
    {"Scan/f32", "Scan<num_scan_inputs=1, body=(h,x){Add(h, x), Mul(h, x)}>(f32[37], f32[11,37])#2"},
    {"RNN/f32", "RNN(f32[7,3,11], const f32[1,19,11]{-0.3,0.3}, const f32[1,19,19]{-0.3,0.3})#2"},
    {"GRU/reset{0,1}", "GRU<linear_before_reset=$1, direction='reverse'>(f32[7,3,11], const f32[1,57,11]{-0.3,0.3}, "
     "const f32[1,57,19]{-0.3,0.3}, const f32[1,114], i32[3]{1,8})#2"},
    {"LSTM/{f16,f32}", "LSTM<direction='bidirectional'>($1[7,3,11], const $1[2,76,11]{-0.3,0.3}, "
     "const $1[2,76,19]{-0.3,0.3}, const $1[2,152], _, $1[2,3,19], $1[2,3,19])#3"},
    {"{SplitToSequence,SequenceAt}/f32", "SequenceAt(SplitToSequence(f32[37,5], i64(2)), i64[]{-19,19})"},
    {"{ConcatFromSequence,SequenceConstruct,SequenceErase}/f32",
     "ConcatFromSequence<axis=0>(SequenceErase(SequenceConstruct(f32[5,37], f32[2,37], f32[3,37]), i64[]{0,3}))"},
    {"{SequenceEmpty,SequenceInsert}/f32", "ConcatFromSequence<axis=1, new_axis=1>("
     "Loop<body=(i,c,s){c, SequenceInsert(s, Gather(f32[20,37], i))}>(i64(20), _, SequenceEmpty()))"},
    {"SequenceMap/f32", "ConcatFromSequence<axis=0>(SequenceMap<body=(a){Softmax(a)}>(SplitToSequence(f32[20,37])))"},
    {"SequenceLength/f32", "Add(SequenceLength(SplitToSequence(f32[5,37])), i64[2])"},
    {"{Optional,OptionalGetElement,OptionalHasElement}/f32",
     "Where(OptionalHasElement(o=Optional(f32[5,37])), OptionalGetElement(o), f32[37])"},

    // Constants and shapes.
    {"{Shape,Size}/f32", "Add($1(f32[5,37]), i64[2])"},
    {"ConstantOfShape/f32", "Add(ConstantOfShape([5,37]), f32[37])"},
    {"Constant/f32", "Add(Constant<value_float=1.5>(), f32[37])"},
    {"Range/f32", "Mul(Range(f32(1), f32(75), f32(2)), f32[37])"},
    {"EyeLike/f32", "Add(EyeLike<k=1>(x=f32[13,17]), x)"},
    {"OneHot/f32", "OneHot(i64[5,7]{-11,11}, i64(11), f32[2])"},
    {"Trilu/f32", "Trilu(f32[2,13,17], i64(2))", "x[0].triu(2)"},

    // Quantization. Scales are powers of two, so that no result hangs on how a product is rounded.
    {"QuantizeLinear/{i8,u8}", "QuantizeLinear(f32[5,37]{-40,40}, f32(0.25), $1(3))"},
    {"DequantizeLinear/i8", "DequantizeLinear(i8[5,37]{-128,128}, f32[37], i8[37])"},
    {"DynamicQuantizeLinear/f32", "DynamicQuantizeLinear(Clip(f32[5,37]{-20,70}, f32(-8), f32(55.75)))#3"},
    {"{Pack,Unpack}/u8", "Unpack<bits=3>(Pack<bits=3>(u8[5,37]{0,8}), i64(37))"},
    {"DequantizePacked/q4_k", "DequantizePacked<format='gguf:q4_k', shape=[2,256]>(u8[288]{0,64})"},
    {"MatMulInteger/u8", "MatMulInteger(u8[17,37]{0,256}, const i8[37,19]{-128,128}, u8(7))"},
    {"ConvInteger/u8", "ConvInteger(u8[1,3,9,11]{0,256}, const u8[5,3,3,3]{0,256}, u8(7))"},
    {"QLinearMatMul/u8",
     "QLinearMatMul(u8[17,37]{0,16}, f32(0.5), u8(7), const u8[37,19]{0,16}, f32(0.25), u8(8), f32(1), u8(128))"},
    {"QLinearConv/u8",
     "QLinearConv(u8[1,3,9,11]{0,16}, f32(0.5), u8(7), const u8[5,3,3,3]{0,16}, f32(0.25), u8(8), f32(1), u8(128))"},
};
// clang-format on

std::string replace_all(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

void expand(const Case& row, int choice_number, std::vector<Case>& cases) {
  const size_t open = row.name.find('{');
  if (open == std::string::npos) {
    cases.push_back(row);
    return;
  }
  const size_t close = row.name.find('}', open);
  const std::string placeholder{'$', static_cast<char>('0' + choice_number)};
  std::istringstream choices(row.name.substr(open + 1, close - open - 1));
  for (std::string choice; getline(choices, choice, ',');) {
    expand({row.name.substr(0, open) + choice + row.name.substr(close + 1),
            replace_all(row.formula, placeholder, choice), replace_all(row.torch, placeholder, choice)},
           choice_number + 1, cases);
  }
}

}  // namespace

std::vector<Case> select_cases(const std::string& pattern, bool is_for_a_card) {
  std::vector<Case> cases;
  for (const Row& row : rows)
    expand({std::string(row.name), std::string(row.formula), std::string(row.torch)}, 1, cases);
  const auto matches = [&](const std::string& text) {
    return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
  };
  const bool takes_timed = is_for_a_card || pattern.find("timed") != std::string::npos;
  std::erase_if(cases, [&](const Case& candidate) {
    if (!takes_timed && candidate.name.find("/timed/") != std::string::npos) return true;
    return !matches(candidate.name) && !matches(candidate.name.substr(0, candidate.name.find('/')));
  });
  return cases;
}

}  // namespace heddle::tools
