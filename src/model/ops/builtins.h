#pragma once

#include <ATen/core/ivalue.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

/// The ops of a Program that are not ATen's: arithmetic on sizes, sequences, and checks. They follow Python's rules.
/// Their names are part of the file format, so the tables only grow.
namespace laplace::detail {

using Operands = c10::ArrayRef<c10::IValue>;

inline constexpr std::size_t longest_sequence = 1 << 20;

struct Builtin {
  enum class Effect : std::uint8_t {
    none,
    shares,  ///< The result may be an operand, hold one, or be held by one.
    writes,  ///< The same, and changes the first operand.
    stops,   ///< May end the forward pass, and so is never dead code.
  };
  static constexpr std::size_t many = SIZE_MAX;

  std::string_view name;
  std::size_t least_operands;
  std::size_t most_operands;
  c10::IValue (*run)(Operands);
  Effect effect = Effect::none;
};

/// Null if there is none of that name.
const Builtin* find_builtin(std::string_view name);

std::span<const Builtin> number_builtins();
std::span<const Builtin> sequence_builtins();

/// A sequence that cannot change, and so may be shared between threads.
c10::IValue tuple_of(Operands items);
/// A sequence that can change until it is put into another one.
c10::IValue list_of(Operands items);
bool is_changeable(const c10::IValue& value);

/// Python's == on anything but tensors.
bool equal_values(const c10::IValue& a, const c10::IValue& b);
/// Equal, and of one type: 1 is not 1.0.
bool identical_values(const c10::IValue& a, const c10::IValue& b);
/// A number, a truth value or a tensor of one element.
at::Scalar scalar_of(const c10::IValue& value);

}  // namespace laplace::detail
