#pragma once

#include <ATen/core/Tensor.h>
#include <laplace/export.h>

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace laplace {

/// The inputs of a network: one tensor, several in the order of its arguments, or several by name.
/// Axis 0 of each counts the examples.
struct LAPLACE_API Inputs {
  Inputs() = default;
  Inputs(at::Tensor tensor) : tensors{std::move(tensor)} {}
  Inputs(std::initializer_list<at::Tensor> in_order) : tensors(in_order) {}
  Inputs(std::vector<at::Tensor> in_order) : tensors(std::move(in_order)) {}

  /// As in `Inputs::named({{"input_ids", ids}, {"attention_mask", mask}})`.
  static Inputs named(const std::vector<std::pair<std::string, at::Tensor>>& by_name);

  std::vector<at::Tensor> tensors;  ///< Each is [N, ...].
  std::vector<std::string> names;   ///< Empty, or one for each tensor.
};

/// Some examples, with their targets where the call needs them.
struct Batch {
  Inputs inputs{};
  at::Tensor targets{};  ///< [N, ...], as Likelihood describes; or undefined.
};

/// Part `index`, from 0, of `count` contiguous parts of a data set.
struct Shard {
  std::int64_t index = 0;
  std::int64_t count = 1;
};

namespace detail {

LAPLACE_API Batch stack_examples(const std::vector<Batch>& examples);

template <typename Item>
Batch to_batch(const Item& item) {
  if constexpr (std::convertible_to<Item, Batch>) {
    return item;
  } else if constexpr (std::convertible_to<Item, at::Tensor>) {
    return {.inputs = item};
  } else if constexpr (requires { item.target; }) {
    return {.inputs = item.data, .targets = item.target};
  } else if constexpr (std::ranges::range<Item>) {  // a loader without the Stack transform
    std::vector<Batch> examples;
    examples.reserve(item.size());
    for (const auto& example : item) {
      examples.push_back(to_batch(example));
    }
    return stack_examples(examples);
  } else {
    const auto& [inputs, targets] = item;
    return {.inputs = inputs, .targets = targets};
  }
}

template <typename T>
concept Iterable = requires(T& batches) { batches.begin() != batches.end(); };

}  // namespace detail

/// A data set, read as a sequence of batches. The library regroups them, so their sizes do not matter.
class LAPLACE_API Data {
 public:
  /// Receives one batch.
  using Visitor = std::function<void(const Batch&)>;

  /// What is known of a data set before it is read.
  struct Description {
    std::string name{};                        ///< For messages, such as a file's path.
    std::optional<std::int64_t> rows{};        ///< For progress reports only: the rows that are seen count.
    std::int64_t first_row = 0;                ///< The first row's number, in a part of a larger set.
    bool repeatable = true;                    ///< Whether it can be read more than once.
    std::vector<std::string> feature_names{};  ///< A table's input columns. A fit keeps them.
    std::vector<std::string> target_names{};   ///< A table's target columns. A fit keeps them.
    std::vector<std::string> class_names{};    ///< The classes in output order. A fit keeps them.
    Shard shard{};                             ///< Which part of a larger set this is.
    std::string checksum{};                    ///< Of that whole set. Shards and checkpoints must agree on it.
    /// Tensors with no rows, in the form of every batch. A wrong or oversized shape is then refused before a row is
    /// read.
    Batch header{};
  };

  /// Tensors in memory, which are shared, not copied. Data to predict on has `{}` for its targets.
  /// Throws invalid_data if their numbers of rows differ.
  Data(Inputs inputs, at::Tensor targets);

  /// Any source: `read` passes each batch, in order, to the visitor that it is given.
  /// Throws invalid_argument if it is null.
  Data(std::function<void(const Visitor&)> read, Description description);

  /// A torch::data loader, or any range of Batch, torch::data::Example or (inputs, targets) pairs.
  /// A temporary is taken over. Any other range is not copied, and must outlive this object.
  template <detail::Iterable Range>
  Data(Range&& batches) {  // NOLINT(bugprone-forwarding-reference-overload): Data itself is not iterable
    if constexpr (!std::is_reference_v<Range> && std::move_constructible<Range>) {
      read_from(std::make_shared<Range>(std::forward<Range>(batches)));
    } else {
      read_from(&batches);
    }
  }

  /// What torch::data::make_data_loader returns, by the same rule.
  template <detail::Iterable Loader>
  Data(const std::unique_ptr<Loader>& loader) : Data(*loader) {}
  template <detail::Iterable Loader>
  Data(std::unique_ptr<Loader>&& loader) {
    read_from(std::shared_ptr<Loader>(std::move(loader)));
  }

  /// Passes each batch to `visit`. Throws what the source or `visit` throws.
  void for_each(const Visitor& visit) const { read_(visit); }

  /// What is known without reading.
  [[nodiscard]] const Description& description() const { return description_; }

 private:
  template <typename Pointer>
  void read_from(const Pointer& batches) {
    read_ = [batches](const Visitor& visit) {
      for (auto&& item : *batches) {
        visit(detail::to_batch(item));
      }
    };
    // A loader's iterators are single-pass, but it starts again when asked.
    description_.repeatable = std::ranges::forward_range<decltype(*batches)> || requires { batches->options(); };
  }

  std::function<void(const Visitor&)> read_;
  Description description_;
};

}  // namespace laplace
