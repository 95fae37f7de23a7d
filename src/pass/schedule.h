#pragma once

#include <laplace/data.h>
#include <laplace/options.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <string_view>
#include <vector>

#include "jacobian/linearization.h"

/// Chooses the batch size and the number of workers for a pass over the data, from the measured Cost of one example,
/// the job's Demand and the memory budget.
namespace laplace::detail {

/// How a pass batches examples of one shape.
struct Schedule {
  std::int64_t rows = 1;     ///< Examples in each batch.
  std::int64_t workers = 1;  ///< Batches that run at once. With 1, all threads cooperate on each op.
  double bytes = 0;          ///< Memory for the gradients that one worker backpropagates at a time.
};

/// The backward passes and the memory that a job needs for each example.
struct Demand {
  std::int64_t cotangents = 1;  ///< Vectors to backpropagate for each output vector (term).
  bool terms_together = false;  ///< One backward pass takes the sum over all of an example's output vectors.
  bool takes_head = false;      ///< The job needs no backward pass if the Jacobian is a last layer's Head.
  std::int64_t group = 1;       ///< Gradients that must be held at once, such as all C for a covariance.
  double gradient_bytes = 0;    ///< Working memory for each backpropagated gradient.
  double head_bytes = 0;        ///< Working memory for each output vector, when nothing is backpropagated.
  double term_bytes = 0;        ///< Working memory that each output vector always needs.
  double worker_bytes = 0;      ///< Memory that a worker holds throughout and touches in each batch, such as its sums.
  bool differentiable = false;  ///< The results keep their autograd graph, which rules out parallel workers.
  std::int64_t vectors = 0;     ///< Vectors in a matrix-free product, or 0. They cap the number of backward passes.
  bool is_hessian = false;      ///< The job takes Hessian-vector products: a backward pass for each of `vectors`.
  std::int64_t forward_passes = 1;  ///< For each example. Used only to estimate the time.
  bool squares_inputs = false;  ///< The job sums or applies dense Kronecker factors of layer inputs, which adds time.
  std::string_view to_need_less = "or choose fewer weights";  ///< Advice that ends the too_large message.
};

/// Bytes that a call may use on `device`: Execution::memory if it is set, or else half of the device's limit.
double memory_budget(const Execution& execution, at::Device device);

/// Number of backward passes that the job takes for each example; 0 if a Head makes them unnecessary.
double backward_passes(const Cost& cost, const Demand& demand);

/// Sizes batches to stay in the cache on a CPU and to fill a GPU, within the memory budget. Throws too_large if a
/// single example does not fit.
Schedule plan_schedule(const Cost& cost, const Demand& demand, const Runner& runner, const Execution& execution);

/// Remembers the Cost of one example for each input shape, since measuring it runs the network. A cache is valid for
/// one network and one Selection. Thread-safe.
class CostCache {
 public:
  /// Cost of an example shaped like those in `given`. `adapt` must return `given` as the network takes it, and is
  /// called only for a new shape.
  Cost of(const Runner& runner, const Selection& selection, const Inputs& given, const std::function<Tensors()>& adapt);

 private:
  std::mutex mutex_;
  std::map<std::vector<Shape>, Cost> costs_;
};

}  // namespace laplace::detail
