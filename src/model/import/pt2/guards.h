#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/building/graph_builder.h"

/// The conditions on its inputs' sizes under which the exporter followed a network.
namespace laplace::detail::pt2 {

/// An input's number, and one of its axes.
using Axis = std::pair<std::size_t, std::int64_t>;

/// Arithmetic on sizes: a builtin with its operands, the size of an axis, or a number.
struct SizeFormula {
  std::string_view builtin{};
  std::vector<SizeFormula> operands{};
  std::optional<Axis> axis{};
  c10::IValue number{};

  /// Throws c10::Error, as for a division by zero.
  [[nodiscard]] c10::IValue evaluate(const std::function<std::int64_t(Axis)>& size_of) const;
  [[nodiscard]] ValueId emit(GraphBuilder& builder, const std::function<ValueId(Axis)>& size_of) const;
  /// Those that it reads, with repeats.
  [[nodiscard]] std::vector<Axis> axes() const;
};

/// What the names in a formula stand for.
struct SizeNames {
  std::map<std::string, std::size_t, std::less<>> inputs{};  ///< By ExportedInput::spellings.
  std::map<std::string, SizeFormula, std::less<>> symbols{};
};

/// Reads Python such as "(L['x'].size()[1] % 2) == 0", or SymPy's form such as "Mul(Integer(2), Symbol('s0'))".
/// Nothing for anything else.
std::optional<SizeFormula> parse_formula(std::string_view code, const SizeNames& names);

}  // namespace laplace::detail::pt2
