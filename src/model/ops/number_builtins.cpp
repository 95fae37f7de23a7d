#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "model/ops/builtins.h"

namespace laplace::detail {
namespace {

bool is_whole(const c10::IValue& value) {
  return value.isInt() || value.isBool();
}
bool are_whole(Operands x) {
  return std::ranges::all_of(x, is_whole);
}
std::int64_t whole_of(const c10::IValue& value) {
  return scalar_of(value).toLong();
}
double real_of(const c10::IValue& value) {
  return scalar_of(value).toDouble();
}
bool truth_of(const c10::IValue& value) {
  return scalar_of(value).toBool();
}

std::int64_t truncated(double value) {
  TORCH_CHECK(std::abs(value) < 0x1p63, value, " is not in the range of an integer");
  return static_cast<std::int64_t>(value);
}

std::int64_t checked_product(std::int64_t a, std::int64_t b) {
  TORCH_CHECK(!__builtin_mul_overflow(a, b, &a), "an integer overflowed");
  return a;
}

std::int64_t checked_difference(std::int64_t a, std::int64_t b) {
  TORCH_CHECK(!__builtin_sub_overflow(a, b, &a), "an integer overflowed");
  return a;
}

std::int64_t floor_quotient(std::int64_t a, std::int64_t b) {
  TORCH_CHECK(b != 0, "division by zero");
  if (b == -1) {
    return checked_difference(0, a);
  }
  return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

c10::IValue add_numbers(Operands x) {
  c10::IValue sum = 0;
  for (const auto& term : x) {
    if (is_whole(sum) && is_whole(term)) {
      sum = checked_difference(sum.toInt(), checked_difference(0, whole_of(term)));
    } else {
      sum = real_of(sum) + real_of(term);
    }
  }
  return sum;
}

c10::IValue subtract_numbers(Operands x) {
  return are_whole(x) ? c10::IValue(checked_difference(whole_of(x[0]), whole_of(x[1]))) : real_of(x[0]) - real_of(x[1]);
}

c10::IValue multiply_numbers(Operands x) {
  return are_whole(x) ? c10::IValue(checked_product(whole_of(x[0]), whole_of(x[1]))) : real_of(x[0]) * real_of(x[1]);
}

c10::IValue floor_divide_numbers(Operands x) {
  return are_whole(x) ? c10::IValue(floor_quotient(whole_of(x[0]), whole_of(x[1])))
                      : std::floor(real_of(x[0]) / real_of(x[1]));
}

c10::IValue remainder_of_numbers(Operands x) {
  return subtract_numbers({x[0], multiply_numbers({floor_divide_numbers(x), x[1]})});
}

c10::IValue power_of_numbers(Operands x) {
  if (!are_whole(x) || whole_of(x[1]) < 0) {
    return std::pow(real_of(x[0]), real_of(x[1]));
  }
  std::int64_t result = 1;
  auto base = whole_of(x[0]);
  for (auto exponent = whole_of(x[1]); exponent > 0; exponent /= 2) {
    result = exponent % 2 == 1 ? checked_product(result, base) : result;
    base = exponent > 1 ? checked_product(base, base) : base;
  }
  return result;
}

c10::IValue negate_number(Operands x) {
  return multiply_numbers({x[0], -1});
}

template <typename Order>
bool in_order(const c10::IValue& a, const c10::IValue& b) {
  return is_whole(a) && is_whole(b) ? Order{}(whole_of(a), whole_of(b)) : Order{}(real_of(a), real_of(b));
}

template <typename Order>
c10::IValue compare_numbers(Operands x) {
  return in_order<Order>(x[0], x[1]);
}

// Python's min or max, by `Order`: of the operands, or of the items of a single operand that is a sequence.
template <typename Order>
c10::IValue first_in_order(Operands x) {
  const auto items = x.size() == 1 ? x[0].toListRef() : x;
  TORCH_CHECK(!items.empty(), "an empty sequence has no least or greatest item");
  return scalar_of(*std::ranges::min_element(items, in_order<Order>));
}

template <typename Operation>
c10::IValue combine_bits(Operands x) {
  const auto bits = Operation{}(whole_of(x[0]), whole_of(x[1]));
  return x[0].isBool() && x[1].isBool() ? c10::IValue(bits != 0) : c10::IValue(bits);
}

c10::IValue round_to_even(Operands x) {
  return std::nearbyint(real_of(x[0]));
}

c10::IValue length_of_range(Operands x) {
  const auto steps = floor_quotient(checked_difference(x[0].toInt(), x[1].toInt()), x[2].toInt());
  return std::max<std::int64_t>(0, checked_difference(0, steps));
}

constexpr auto number_table = std::to_array<Builtin>({
    {"add", 2, 2, add_numbers},
    {"sum", 1, 1, [](Operands x) { return add_numbers(x[0].toListRef()); }},
    {"sub", 2, 2, subtract_numbers},
    {"mul", 2, 2, multiply_numbers},
    {"div", 2, 2, [](Operands x) -> c10::IValue { return real_of(x[0]) / real_of(x[1]); }},
    {"floordiv", 2, 2, floor_divide_numbers},
    {"mod", 2, 2, remainder_of_numbers},
    {"pow", 2, 2, power_of_numbers},
    {"neg", 1, 1, negate_number},
    {"abs", 1, 1, [](Operands x) -> c10::IValue { return real_of(x[0]) < 0 ? negate_number(x) : scalar_of(x[0]); }},
    {"min", 1, Builtin::many, first_in_order<std::less<>>},
    {"max", 1, Builtin::many, first_in_order<std::greater<>>},
    {"floor", 1, 1, [](Operands x) -> c10::IValue { return truncated(std::floor(real_of(x[0]))); }},
    {"ceil", 1, 1, [](Operands x) -> c10::IValue { return truncated(std::ceil(real_of(x[0]))); }},
    {"round", 1, 1, round_to_even},
    {"sqrt", 1, 1, [](Operands x) -> c10::IValue { return std::sqrt(real_of(x[0])); }},
    {"exp", 1, 1, [](Operands x) -> c10::IValue { return std::exp(real_of(x[0])); }},
    {"log", 1, 1, [](Operands x) -> c10::IValue { return std::log(real_of(x[0])); }},
    {"number", 1, 1, [](Operands x) -> c10::IValue { return scalar_of(x[0]); }},
    {"int", 1, 1, [](Operands x) -> c10::IValue { return whole_of(x[0]); }},
    {"float", 1, 1, [](Operands x) -> c10::IValue { return real_of(x[0]); }},
    {"bool", 1, 1, [](Operands x) -> c10::IValue { return truth_of(x[0]); }},
    {"not", 1, 1, [](Operands x) -> c10::IValue { return !truth_of(x[0]); }},
    {"and", 2, 2, combine_bits<std::bit_and<>>},
    {"or", 2, 2, combine_bits<std::bit_or<>>},
    {"xor", 2, 2, combine_bits<std::bit_xor<>>},
    {"eq", 2, 2, [](Operands x) -> c10::IValue { return equal_values(x[0], x[1]); }},
    {"ne", 2, 2, [](Operands x) -> c10::IValue { return !equal_values(x[0], x[1]); }},
    {"lt", 2, 2, compare_numbers<std::less<>>},
    {"le", 2, 2, compare_numbers<std::less_equal<>>},
    {"gt", 2, 2, compare_numbers<std::greater<>>},
    {"ge", 2, 2, compare_numbers<std::greater_equal<>>},
    {"choose", 3, 3, [](Operands x) -> c10::IValue { return scalar_of(truth_of(x[0]) ? x[1] : x[2]); }},
    {"any", 1, 1, [](Operands x) -> c10::IValue { return std::ranges::any_of(x[0].toListRef(), truth_of); }},
    {"all", 1, 1, [](Operands x) -> c10::IValue { return std::ranges::all_of(x[0].toListRef(), truth_of); }},
    {"range_length", 3, 3, length_of_range},
});

}  // namespace

std::span<const Builtin> number_builtins() {
  return number_table;
}

at::Scalar scalar_of(const c10::IValue& value) {
  TORCH_CHECK(value.isTensor() || value.isScalar(), "expected a number, and got ", value.tagKind());
  return value.isTensor() ? value.toTensor().item() : value.toScalar();
}

bool equal_values(const c10::IValue& a, const c10::IValue& b) {
  if (a.isList() && b.isList()) {
    return std::ranges::equal(a.toListRef(), b.toListRef(), equal_values);
  }
  if ((is_whole(a) || a.isDouble()) && (is_whole(b) || b.isDouble())) {
    return in_order<std::equal_to<>>(a, b);
  }
  TORCH_CHECK(!a.isTensor() && !b.isTensor(), "tensors in sequences cannot be compared");
  return identical_values(a, b);
}

bool identical_values(const c10::IValue& a, const c10::IValue& b) {
  if (a.isList() && b.isList()) {
    return std::ranges::equal(a.toListRef(), b.toListRef(), identical_values);
  }
  if (a.isDouble() && b.isDouble() && std::isnan(a.toDouble())) {
    return std::isnan(b.toDouble());
  }
  return !a.isTensor() && a.tagKind() == b.tagKind() && a == b;
}

}  // namespace laplace::detail
