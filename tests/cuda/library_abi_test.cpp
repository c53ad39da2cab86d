// Compares Tenon's declarations with NVIDIA's headers, where those are installed.

#include "backends/cuda/library_abi.h"

#include <gtest/gtest.h>

#if __has_include(<cublasLt.h>) && __has_include(<cudnn.h>) && __has_include(<cupti.h>)
#ifdef __MINGW32__
#define __pragma(text) _Pragma(#text)  // NVIDIA's headers take any compiler for Windows to be Microsoft's.
#endif
#include <cublasLt.h>
#include <cudnn_graph.h>
#include <cupti_activity.h>

namespace tenon::test {
namespace {

namespace ours = backends::cuda::abi;

struct AbiConstant {
  const char* name;
  int64_t ours, theirs;
};

#define TENON_SAME(name) \
  AbiConstant { #name, ours::name, ::name }

TEST(LibraryAbi, Constants) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  const std::vector constants{TENON_SAME(CUDA_R_32F),
                              TENON_SAME(CUDA_R_16F),
                              TENON_SAME(CUDA_R_16BF),
                              TENON_SAME(CUBLAS_OP_T),
                              TENON_SAME(CUBLAS_COMPUTE_32F),
                              TENON_SAME(CUBLAS_COMPUTE_32F_FAST_TF32),
                              TENON_SAME(CUBLASLT_EPILOGUE_DEFAULT),
                              TENON_SAME(CUBLASLT_EPILOGUE_RELU),
                              TENON_SAME(CUBLASLT_EPILOGUE_BIAS),
                              TENON_SAME(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE),
                              TENON_SAME(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT),
                              TENON_SAME(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET),
                              TENON_SAME(CUBLASLT_MATMUL_DESC_TRANSA),
                              TENON_SAME(CUBLASLT_MATMUL_DESC_EPILOGUE),
                              TENON_SAME(CUBLASLT_MATMUL_DESC_BIAS_POINTER),
                              TENON_SAME(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE),
                              TENON_SAME(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES),
                              TENON_SAME(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK),
                              TENON_SAME(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                              TENON_SAME(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
                              TENON_SAME(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES),
                              TENON_SAME(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES),
                              TENON_SAME(CUDNN_STATUS_BAD_PARAM),
                              TENON_SAME(CUDNN_STATUS_INTERNAL_ERROR),
                              TENON_SAME(CUDNN_DATA_FLOAT),
                              TENON_SAME(CUDNN_DATA_HALF),
                              TENON_SAME(CUDNN_DATA_BFLOAT16),
                              TENON_SAME(CUDNN_CROSS_CORRELATION),
                              TENON_SAME(CUDNN_PROPAGATE_NAN),
                              TENON_SAME(CUDNN_POINTWISE_ADD),
                              TENON_SAME(CUDNN_POINTWISE_RELU_FWD),
                              TENON_SAME(CUDNN_HEUR_MODE_A),
                              TENON_SAME(CUDNN_NUMERICAL_NOTE_TENSOR_CORE),
                              TENON_SAME(CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP),
                              TENON_SAME(CUDNN_BEHAVIOR_NOTE_SUPPORTS_CUDA_GRAPH_NATIVE_API),
                              TENON_SAME(CUDNN_BEHAVIOR_NOTE_CUBLASLT_DEPENDENCY),
                              TENON_SAME(CUDNN_BACKEND_POINTWISE_DESCRIPTOR),
                              TENON_SAME(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR),
                              TENON_SAME(CUDNN_BACKEND_ENGINE_DESCRIPTOR),
                              TENON_SAME(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR),
                              TENON_SAME(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR),
                              TENON_SAME(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR),
                              TENON_SAME(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR),
                              TENON_SAME(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR),
                              TENON_SAME(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR),
                              TENON_SAME(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR),
                              TENON_SAME(CUDNN_BACKEND_TENSOR_DESCRIPTOR),
                              TENON_SAME(CUDNN_TYPE_HANDLE),
                              TENON_SAME(CUDNN_TYPE_DATA_TYPE),
                              TENON_SAME(CUDNN_TYPE_BOOLEAN),
                              TENON_SAME(CUDNN_TYPE_INT64),
                              TENON_SAME(CUDNN_TYPE_FLOAT),
                              TENON_SAME(CUDNN_TYPE_VOID_PTR),
                              TENON_SAME(CUDNN_TYPE_CONVOLUTION_MODE),
                              TENON_SAME(CUDNN_TYPE_HEUR_MODE),
                              TENON_SAME(CUDNN_TYPE_NAN_PROPOGATION),
                              TENON_SAME(CUDNN_TYPE_NUMERICAL_NOTE),
                              TENON_SAME(CUDNN_TYPE_POINTWISE_MODE),
                              TENON_SAME(CUDNN_TYPE_BACKEND_DESCRIPTOR),
                              TENON_SAME(CUDNN_TYPE_BEHAVIOR_NOTE),
                              TENON_SAME(CUDNN_ATTR_POINTWISE_MODE),
                              TENON_SAME(CUDNN_ATTR_POINTWISE_MATH_PREC),
                              TENON_SAME(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION),
                              TENON_SAME(CUDNN_ATTR_CONVOLUTION_COMP_TYPE),
                              TENON_SAME(CUDNN_ATTR_CONVOLUTION_CONV_MODE),
                              TENON_SAME(CUDNN_ATTR_CONVOLUTION_DILATIONS),
                              TENON_SAME(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
                              TENON_SAME(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS),
                              TENON_SAME(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
                              TENON_SAME(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS),
                              TENON_SAME(CUDNN_ATTR_ENGINEHEUR_MODE),
                              TENON_SAME(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH),
                              TENON_SAME(CUDNN_ATTR_ENGINEHEUR_RESULTS),
                              TENON_SAME(CUDNN_ATTR_ENGINECFG_ENGINE),
                              TENON_SAME(CUDNN_ATTR_EXECUTION_PLAN_HANDLE),
                              TENON_SAME(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG),
                              TENON_SAME(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE),
                              TENON_SAME(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA),
                              TENON_SAME(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA),
                              TENON_SAME(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC),
                              TENON_SAME(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W),
                              TENON_SAME(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X),
                              TENON_SAME(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y),
                              TENON_SAME(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR),
                              TENON_SAME(CUDNN_ATTR_OPERATION_POINTWISE_XDESC),
                              TENON_SAME(CUDNN_ATTR_OPERATION_POINTWISE_BDESC),
                              TENON_SAME(CUDNN_ATTR_OPERATION_POINTWISE_YDESC),
                              TENON_SAME(CUDNN_ATTR_OPERATIONGRAPH_HANDLE),
                              TENON_SAME(CUDNN_ATTR_OPERATIONGRAPH_OPS),
                              TENON_SAME(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
                              TENON_SAME(CUDNN_ATTR_TENSOR_DATA_TYPE),
                              TENON_SAME(CUDNN_ATTR_TENSOR_DIMENSIONS),
                              TENON_SAME(CUDNN_ATTR_TENSOR_STRIDES),
                              TENON_SAME(CUDNN_ATTR_TENSOR_UNIQUE_ID),
                              TENON_SAME(CUDNN_ATTR_TENSOR_IS_VIRTUAL),
                              TENON_SAME(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS),
                              TENON_SAME(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS),
                              TENON_SAME(CUDNN_ATTR_VARIANT_PACK_WORKSPACE),
                              TENON_SAME(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE),
                              TENON_SAME(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE),
                              TENON_SAME(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL),
                              TENON_SAME(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)};
#pragma GCC diagnostic pop
  for (const AbiConstant& constant : constants) EXPECT_EQ(constant.ours, constant.theirs) << constant.name;
}

#undef TENON_SAME

TEST(LibraryAbi, Structs) {
  EXPECT_EQ(sizeof(ours::cublasLtMatmulHeuristicResult_t), sizeof(cublasLtMatmulHeuristicResult_t));
  EXPECT_EQ(offsetof(ours::cublasLtMatmulHeuristicResult_t, workspaceSize),
            offsetof(cublasLtMatmulHeuristicResult_t, workspaceSize));
  EXPECT_EQ(offsetof(ours::CUpti_ActivityKernel, start), offsetof(CUpti_ActivityKernel9, start));
  EXPECT_EQ(offsetof(ours::CUpti_ActivityKernel, end), offsetof(CUpti_ActivityKernel9, end));
  EXPECT_EQ(offsetof(ours::CUpti_ActivityKernel, name), offsetof(CUpti_ActivityKernel9, name));
  EXPECT_EQ(offsetof(ours::CUpti_ActivityKernel, graphNodeId), offsetof(CUpti_ActivityKernel9, graphNodeId));
}

}  // namespace
}  // namespace tenon::test
#endif
