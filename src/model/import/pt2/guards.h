#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/building/graph_builder.h"

/// Parses torch.export's guards: the conditions on the inputs' sizes under which the exported graph matches the
/// network. require_exported_sizes turns them into checks in the program.
namespace laplace::detail::pt2 {

/// The index of one of the network's inputs, and one of that input's axes.
using Axis = std::pair<std::size_t, std::int64_t>;

/// An expression tree over sizes. A node is a `builtin` with its `operands`, or else the size of an `axis`, or else a
/// `number`.
struct SizeFormula {
  std::string_view builtin{};
  std::vector<SizeFormula> operands{};
  std::optional<Axis> axis{};
  c10::IValue number{};

  /// The formula's value for the sizes that `size_of` gives. Throws c10::Error, as for a division by zero.
  [[nodiscard]] c10::IValue evaluate(const std::function<std::int64_t(Axis)>& size_of) const;
  /// Adds nodes that compute the formula when the network runs, and returns its value.
  [[nodiscard]] ValueId emit(GraphBuilder& builder, const std::function<ValueId(Axis)>& size_of) const;
  /// The axes whose sizes the formula reads, with repeats.
  [[nodiscard]] std::vector<Axis> axes() const;
};

/// What the names in a formula stand for.
struct SizeNames {
  /// Each input's index, under each of its ExportedInput::spellings.
  std::map<std::string, std::size_t, std::less<>> inputs{};
  /// The exporter's symbols, such as "s0", in terms of the inputs' sizes.
  std::map<std::string, SizeFormula, std::less<>> symbols{};
};

/// Parses Python such as "(L['x'].size()[1] % 2) == 0", or SymPy's form such as "Mul(Integer(2), Symbol('s0'))".
/// Returns nothing for code that it does not understand.
std::optional<SizeFormula> parse_formula(std::string_view code, const SizeNames& names);

}  // namespace laplace::detail::pt2
