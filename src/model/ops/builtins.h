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

/// The most items in a sequence, or characters in a string, that a program may build. It bounds what a file can
/// allocate.
inline constexpr std::size_t longest_sequence = 1 << 20;

/// One op that a Program can run without ATen. It maps its operands to one result.
struct Builtin {
  /// What the op does besides computing its result, which remove_dead_code must respect.
  enum class Effect : std::uint8_t {
    none,
    shares,  ///< The result may be an operand, hold one, or be held by one.
    writes,  ///< The op changes its first operand, and may alias its operands as with `shares`.
    stops,   ///< The op may end the forward pass with an error, and so is never dead code.
  };
  static constexpr std::size_t many = SIZE_MAX;  ///< `most_operands` of an op with no limit.

  std::string_view name;
  std::size_t least_operands;
  std::size_t most_operands;
  c10::IValue (*run)(Operands);
  Effect effect = Effect::none;
};

/// The builtin of this name, from any table; null if there is none.
const Builtin* find_builtin(std::string_view name);

/// The table of ops on numbers, for find_builtin.
std::span<const Builtin> number_builtins();
/// The table of ops on lists, tuples, dictionaries and strings, for find_builtin.
std::span<const Builtin> sequence_builtins();

/// Makes an immutable sequence, which may be shared between threads.
c10::IValue tuple_of(Operands items);
/// Makes a mutable sequence. It becomes immutable once it is put into another, so that a program cannot build a cycle.
c10::IValue list_of(Operands items);
/// Whether `value` is a sequence from list_of that is still mutable.
bool is_changeable(const c10::IValue& value);

/// Python's == on anything but tensors.
bool equal_values(const c10::IValue& a, const c10::IValue& b);
/// Whether two values are equal and of one type: 1 is not 1.0. A NaN is identical to a NaN, and a tensor to nothing.
bool identical_values(const c10::IValue& a, const c10::IValue& b);
/// The value of a number, a truth value or a tensor of one element. Throws c10::Error for anything else.
at::Scalar scalar_of(const c10::IValue& value);

}  // namespace laplace::detail
