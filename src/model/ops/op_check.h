#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

#include <vector>

namespace laplace::detail {

/// Validates the arguments of one ATen op before a Program runs it. A program may come from an untrusted file, and some
/// of LibTorch's kernels crash or hang on arguments that they do not check. The rules cover the cases that fuzzing
/// found, so there may be more. A tensor's values are checked only if it is on the CPU.
class OpCheck {
 public:
  class Call;
  using Rule = void (*)(const Call&);

  /// Collects the rules that apply to the op. `schema` must outlive the check.
  explicit OpCheck(const c10::FunctionSchema& schema);

  /// Throws c10::Error if `arguments` break a rule, as the kernel itself should.
  void run(const torch::jit::Stack& arguments) const;

 private:
  const c10::FunctionSchema* schema_;
  std::vector<Rule> rules_;
};

}  // namespace laplace::detail
