#pragma once

#include "model/model.h"
#include "model/program/graph.h"
#include "model/program/plan.h"

namespace laplace::detail {

/// A network that is a Graph of ATen ops, and so runs without the code that defined it. Model files are read into one,
/// and an archive holds one. It keeps no state, so several threads can run batches through it at once.
class Program : public Model {
 public:
  /// Throws invalid_file if the graph is not valid.
  explicit Program(Graph graph) : graph_(std::move(graph)), plan_(graph_) {}

  [[nodiscard]] std::vector<Parameter> parameters() const override { return with_role(TensorRole::parameter); }
  [[nodiscard]] std::vector<Parameter> buffers() const override { return with_role(TensorRole::buffer); }
  [[nodiscard]] std::vector<InputSpec> inputs() const override { return graph_.inputs; }
  [[nodiscard]] BatchLimits batch_limits() const override { return graph_.batch; }
  [[nodiscard]] std::vector<std::string> warnings() const override { return graph_.warnings; }
  [[nodiscard]] bool is_stateless() const override { return true; }

  [[nodiscard]] std::shared_ptr<void> evaluation_mode() const override { return {}; }
  /// Throws invalid_data for inputs that do not fit the signature, and when an op fails.
  [[nodiscard]] at::Tensor forward(const Tensors& inputs) const override;
  void to(at::Device device) override;

  [[nodiscard]] Record store(const Tensors& examples, std::int64_t largest_batch) const override;

 protected:
  [[nodiscard]] const Graph& graph() const { return graph_; }

 private:
  [[nodiscard]] std::vector<Parameter> with_role(TensorRole role) const;

  Graph graph_;
  Plan plan_;
};

}  // namespace laplace::detail
