#include <gtest/gtest.h>

#include "fuzz/op_call.h"
#include "support/expect.h"

namespace laplace::fuzz {
namespace {

// Each call, or one of its kind, crashed or hung LibTorch 2.10 or 2.14.
// With the good text in place of the bad one, it must still run.
struct OpFinding {
  std::string call;
  std::string bad;
  std::string good;
  std::string words;
};

TEST(OpFindings, AreRefusedBeforeTheyReachAKernel) {
  const std::string recurrent = " has_biases=false num_layers=1 dropout=0.0 train=false bidirectional=false";
  const std::vector<OpFinding> findings{
      {"_weight_norm v=float32:40x40x2 dim=0 g=float32:", "1", "40x1x1", "do not fit"},
      {"_weight_norm dim=1 g=float32:1x2 v=float32:", "0x2", "3x2", "do not fit"},
      {"_pad_packed_sequence data=float32:2x1 batch_first=true padding_value=1 total_length=-1 batch_sizes=", "int64:4",
       "int64:2*1", "batch sizes"},
      {"gru.data data=float32:3x2 hx=float32:1x1x2 params=[float32:6x2,float32:6x2]" + recurrent + " batch_sizes=",
       "int64:0", "int64:3*1", "batch sizes"},
      {"lstm.input input=float32:2x2x40 hx=[float32:1x2x9,float32:1x2x9] batch_first=false" + recurrent + " params=",
       "[float32:8x2,float32:8x2]", "[float32:36x40,float32:36x9]", "[36, 40]"},
      {"gru_cell input=float32:2x2 hx=float32:2x2 w_ih=float32:", "2x2 w_hh=float32:2x2", "6x2 w_hh=float32:6x2",
       "3 gates"},
      {"lstm_cell input=float32:2x2 hx=[float32:2x2,float32:2x2] w_ih=float32:", "2x2 w_hh=float32:2x2",
       "8x2 w_hh=float32:8x2", "4 gates"},
      {"gru.input input=float32:2x2x2 hx=float32:1x2x2 batch_first=false" + recurrent + " params=",
       "[float32:2x2,float32:2x2]", "[float32:6x2,float32:6x2]", "[6, 2]"},
      {"_upsample_bilinear2d_aa self=float32:2x2x2x2 output_size=[40,5] align_corners=false scales_h=", "1.0", "20.0",
       "scales_h"},
      {"conv2d input=float32:2x2x17x17 weight=float32:2x2x2x2 padding=", "[2147483647] stride=[2147483647]", "[9]",
       "padding"},
      {"max_pool2d self=float32:2x2x2x2 kernel_size=", "[2147483647] padding=[1073741823]", "[3] padding=[1]",
       "padding"},
      {"div.Tensor_mode other=int64:2*-1 rounding_mode='trunc self=int64:2*", "-9223372036854775808", "7", "overflow"},
      {"div_.Scalar_mode other=-1 rounding_mode='trunc self=int32:2*", "-2147483648", "7", "overflow"},
      {"embedding_bag weight=float32:2x2 indices=int64:4 offsets=int64:", "0", "2", "offsets"},
      {"linalg_matrix_power self=float32:2x2 n=", "-9223372036854775808", "-2", "overflow"},
      {"adaptive_avg_pool3d self=float32:2x2x2x2 output_size=", "[4611686018427387904,1,0]", "[3,1,1]", "empty"},
      {"pdist self=float32:", "0x2", "3x2", "empty"},
      {"scaled_dot_product_attention query=float32:2x2x2x2 value=float32:2x1x2x2 enable_gqa=true key=float32:",
       "2x0x2x2", "2x1x2x2", "no heads"},
  };
  for (const auto& finding : findings) {
    SCOPED_TRACE(finding.call);
    EXPECT_TRUE(test::fails_with(ErrorCode::invalid_data, {finding.words},
                                 [&] { run_op_call("aten::" + finding.call + finding.bad); }));
    EXPECT_NO_THROW(run_op_call("aten::" + finding.call + finding.good));
  }
}

TEST(OpFindings, LeaveADeepTwoWayLstmWithProjectionsAlone) {
  const auto cell = [](const std::string& inputs) {
    return "float32:12x" + inputs + ",float32:12x2,float32:12,float32:12,float32:2x3";
  };
  EXPECT_NO_THROW(run_op_call("aten::lstm.input input=float32:6x7x5 hx=[float32:4x6x2,float32:4x6x3] params=[" +
                              cell("5") + "," + cell("5") + "," + cell("4") + "," + cell("4") +
                              "] has_biases=true num_layers=2 dropout=0.0 train=false bidirectional=true "
                              "batch_first=true"));
}

}  // namespace
}  // namespace laplace::fuzz
