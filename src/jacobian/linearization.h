#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "jacobian/assembly.h"
#include "jacobian/audit/audit.h"
#include "jacobian/cotangents.h"
#include "jacobian/forward/runner.h"

namespace laplace::detail {

/// What one example costs.
struct Cost {
  double forward_bytes = 0;
  double column_bytes = 0;  ///< For each cotangent that is pulled back.
  double column_flops = 0;
  std::int64_t terms = 1;
  bool has_head = false;
  bool local_terms = false;  ///< One backward pass serves all the terms. Only `measure` finds it.
  std::int64_t ops = 0;      ///< Of a forward pass, whatever the batch.
  double forward_flops = 0;
  double input_bytes = 0;  ///< Of the inputs of all the chosen layers, as patches.
  double input_flops = 0;  ///< To multiply each of those inputs by a square matrix, as a Kronecker factor's basis is.
};

/// The network's output for one batch, and the means to pull cotangents back to the chosen weights.
class Linearization {
 public:
  /// What one thread needs to linearise batches, and what it has learnt from those that it has seen.
  struct Context {
    const Runner& runner;
    const Selection& selection;
    double bytes = 1 << 28;     ///< For the cotangents of one chunk of columns.
    double gradient_bytes = 0;  ///< What the visitor needs for each gradient.
    double memo_bytes = 0;      ///< The most that Jacobian::memo may hold.
    Tap::Options tap{};
    /// A lone example that runs beside copies of itself gets the positions that it has in a batch, and none of theirs.
    bool drops_padding = false;
    std::shared_ptr<Audit> audit{};          ///< Null for no audits.
    bool notes_later_uses = false;           ///< For Audit::take_later_uses.
    std::set<Shape> inseparable{};           ///< Example shapes whose gradients were last found one example at a time.
    std::optional<bool> has_weight_graph{};  ///< Whether one was found to be right.
  };

  /// What the visitor of for_each takes from a linearisation.
  enum class Needs : std::uint8_t {
    output,  ///< The output alone, or a final_head.
    head,    ///< The head if there is one, and otherwise gradients.
    gradients,
  };

  /// For a visitor that pulls back unless it `takes_head` and there is one.
  static Needs needs_of(bool takes_head) { return takes_head ? Needs::head : Needs::gradients; }

  /// Calls `visit` for the whole batch, if the ops prove that its examples stay apart as far as `visit` needs, and
  /// otherwise for each example in turn. Some batches are audited first. Throws AuditFailure.
  static void for_each(Context& context, const Tensors& inputs, Needs needs,
                       const std::function<void(Linearization&, std::int64_t first_row)>& visit);

  /// `inputs` has a single row, or as many as for_each allows.
  Linearization(Context& context, const Tensors& inputs);

  /// [B, terms, C].
  [[nodiscard]] Tensor output() const { return context_.tap.differentiable ? output_ : output_.detach(); }
  [[nodiscard]] const Shape& output_shape() const { return output_shape_; }
  [[nodiscard]] const Tap& tap() const { return tap_; }
  [[nodiscard]] Context& context() const { return context_; }
  [[nodiscard]] const Tensors& inputs() const { return inputs_; }
  [[nodiscard]] Cost cost() const;
  /// The cost, with Cost::local_terms.
  [[nodiscard]] Cost measure() const;
  /// The op that may make one example's output depend on another example; empty if the ops prove that none does.
  [[nodiscard]] const std::string& obstacle() const { return obstacle_; }
  /// Finds where the examples lie at each site, which pull_back needs for a batch. False if that is not proved.
  bool separate();
  /// Whether each term depends only on the position of the same number at every site.
  [[nodiscard]] bool terms_are_local() const;
  /// How many backward passes pull_back has taken.
  [[nodiscard]] std::int64_t pulled_columns() const { return pulled_columns_; }

  [[nodiscard]] bool has_head() const { return has_head_; }
  /// The whole Jacobian, if the output is the result of the one chosen layer.
  [[nodiscard]] std::optional<Head> head() const { return has_head_ ? final_head() : std::nullopt; }
  /// The last layer's part of the Jacobian, if the output is that layer's result and its weights have no other use.
  [[nodiscard]] std::optional<Head> final_head() const;

  /// Calls `visit` with the gradients of all cotangents, in chunks whose columns are a multiple of `group`. Side by
  /// side, the chunks' [R, K] hold the order of [B, terms, cotangents].
  void pull_back(const Cotangents& cotangents, const std::function<void(const Jacobian&)>& visit,
                 std::int64_t group = 1);

  /// Whether the output depends on each site.
  [[nodiscard]] std::vector<bool> reached_sites() const;

 private:
  [[nodiscard]] bool ends_in_head(const Tensor& output) const;
  [[nodiscard]] Rows rows_at(std::size_t site) const;
  [[nodiscard]] Tensors gradients(const Tensor& cotangent) const;
  [[nodiscard]] std::optional<std::size_t> find_sweep_start(const Tensor& output) const;
  /// Each gives what stack_columns does, for every target.
  [[nodiscard]] Tensors swept(const Tensor& cotangents) const;
  [[nodiscard]] Tensors backpropagated(const Tensor& cotangents) const;
  [[nodiscard]] Jacobian assemble(const Tensors& stacked, bool row_for_each_term) const;

  Context& context_;
  Tensors inputs_;
  std::vector<Treatment> treatments_;
  Tap tap_;
  std::int64_t padded_rows_;
  Shape output_shape_;
  Tensor output_;
  bool ends_in_head_ = false;
  bool has_head_ = false;
  std::optional<std::size_t> sweep_start_;  // where the tape can stand in for autograd
  std::vector<Edge> targets_;               // the sites, then those of dense_parameters_
  std::vector<std::size_t> dense_parameters_;
  std::string obstacle_;
  std::vector<std::optional<Layout>> proved_layouts_;
  std::vector<Layout> layouts_;  // empty for a single example
  mutable std::optional<bool> terms_are_local_;
  std::int64_t pulled_columns_ = 0;
};

}  // namespace laplace::detail
