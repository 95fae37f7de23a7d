#pragma once

#include <laplace/data.h>

#include <string>
#include <vector>

#include "core/notes.h"
#include "core/record.h"
#include "jacobian/forward/runner.h"

namespace laplace::detail {

/// The inputs that the network was fitted with, and the way from a user's tensors to them.
class InputForm {
 public:
  struct Input {
    std::string name;
    at::ScalarType dtype;
    Shape shape;  ///< Of one example of the first batch.
  };

  /// Takes what the network records, and finds the rest by trying it on `sample`. Also settles OutputForm::merged.
  /// Throws invalid_data.
  static InputForm learn(Runner& runner, const Inputs& sample, std::int64_t first_row, Notes& notes);

  /// Throws invalid_data if the network records a shape that single items or pairs like those of `header` cannot have.
  static void check_header(const Model& model, const Inputs& header, Likelihood likelihood);

  /// The tensors in the network's order, types and shapes, on its device. Those that come from the CPU are checked to
  /// be finite. Throws invalid_data.
  [[nodiscard]] Tensors adapt(const Inputs& given, const Runner& runner, std::int64_t first_row,
                              bool keep_graph = false) const;

  /// Whether `given` has two items for each example, rather than one.
  [[nodiscard]] bool holds_pairs(const Inputs& given) const;

  /// What to warn of if the network is a trace, and `given` has another size than it was traced with.
  [[nodiscard]] std::optional<std::string> size_warning(const Inputs& given, const Runner& runner) const;

  /// Made-up inputs: numbers between 0 and 1, and `integer` for every integer.
  [[nodiscard]] Tensors synthetic(std::int64_t rows, std::int64_t integer, at::Device device) const;

  [[nodiscard]] const std::vector<Input>& inputs() const { return inputs_; }

  [[nodiscard]] Record store() const;
  static InputForm read(const Record& record);

 private:
  [[nodiscard]] Tensors adapt_items(const Inputs& given, const Runner& runner, std::int64_t first_row,
                                    bool keep_graph) const;
  /// For an example that is not of the fitted shape: another length or image size, where the network may take one.
  [[nodiscard]] Shape other_shape(std::size_t input, at::IntArrayRef given, const Runner& runner) const;

  std::vector<Input> inputs_;
};

/// The first or the second item of each pair. Throws invalid_data unless `pairs` are [N, 2, ...].
Inputs items_of(Inputs pairs, std::int64_t side);

}  // namespace laplace::detail
