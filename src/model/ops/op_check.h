#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

#include <vector>

namespace laplace::detail {

/// Checks the arguments that LibTorch's kernels take on trust, and that would crash or hang them. The fuzzer found
/// these, so there may be more. Values are read only from tensors on the CPU.
class OpCheck {
 public:
  class Call;
  using Rule = void (*)(const Call&);

  /// The schema must outlive the check.
  explicit OpCheck(const c10::FunctionSchema& schema);

  /// Throws c10::Error, as the kernel should.
  void run(const torch::jit::Stack& arguments) const;

 private:
  const c10::FunctionSchema* schema_;
  std::vector<Rule> rules_;
};

}  // namespace laplace::detail
