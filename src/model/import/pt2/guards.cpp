#include "model/import/pt2/guards.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <stdexcept>

#include "model/ops/builtins.h"

namespace laplace::detail::pt2 {
namespace {

struct GuardOperator {
  std::string_view token;
  std::string_view builtin;
  int precedence;
};

// A token comes before those that it starts with.
constexpr auto guard_operators = std::to_array<GuardOperator>({
    {"or", "or", 1},
    {"and", "and", 2},
    {"==", "eq", 3},
    {"!=", "ne", 3},
    {"<=", "le", 3},
    {">=", "ge", 3},
    {"<", "lt", 3},
    {">", "gt", 3},
    {"+", "add", 4},
    {"-", "sub", 4},
    {"**", "pow", 7},
    {"//", "floordiv", 5},
    {"/", "div", 5},
    {"*", "mul", 5},
    {"%", "mod", 5},
});

constexpr auto guard_functions = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"(", "number"},
    {"max(", "max"},
    {"min(", "min"},
    {"abs(", "abs"},
    {"int(", "int"},
    {"math.floor(", "floor"},
    {"math.ceil(", "ceil"},
    {"math.trunc(", "int"},
    {"math.sqrt(", "sqrt"},
    {"torch._sym_sqrt(", "sqrt"},
    {"torch.sym_float(", "float"},
    {"torch.sym_max(", "max"},
    {"torch.sym_min(", "min"},
    {"torch.sym_ite(", "choose"},
    {"Integer(", "number"},
    {"Add(", "add"},
    {"Mul(", "mul"},
    {"Pow(", "pow"},
    {"FloorDiv(", "floordiv"},
    {"Mod(", "mod"},
    {"PythonMod(", "mod"},
    {"Max(", "max"},
    {"Min(", "min"},
});

// Throws invalid_argument at anything that it cannot read.
class GuardParser {
 public:
  GuardParser(std::string_view code, const SizeNames& names) : names_(names), rest_(code) {}

  SizeFormula parse() {
    auto formula = expression(1);
    expect(rest_.empty());
    return formula;
  }

 private:
  static void expect(bool understood) {
    if (!understood) {
      throw std::invalid_argument("not a condition on sizes");
    }
  }

  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    const bool found = rest_.starts_with(token);
    rest_.remove_prefix(found ? token.size() : 0);
    return found;
  }

  // What comes before `end`, which is taken too.
  std::string_view take_up_to(std::string_view end) {
    const auto part = rest_.substr(0, rest_.find(end));
    rest_.remove_prefix(part.size());
    expect(take(end));
    return part;
  }

  template <typename Number>
  Number number() {
    Number value{};
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    expect(error == std::errc());
    rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
    return value;
  }

  // A formula is walked by recursion, so its size is bounded.
  SizeFormula applied(std::string_view builtin, std::vector<SizeFormula> operands) {
    constexpr int most_operations = 256;
    const auto* found = find_builtin(builtin);
    expect(++operations_ <= most_operations && operands.size() >= found->least_operands &&
           operands.size() <= found->most_operands);
    return {.builtin = builtin, .operands = std::move(operands)};
  }

  SizeFormula expression(int least_precedence) {
    expect(++depth_ <= deepest_block);
    auto formula = operand();
    while (take("")) {
      const auto* next =
          std::ranges::find_if(guard_operators, [&](const auto& op) { return rest_.starts_with(op.token); });
      if (next == guard_operators.end() || next->precedence < least_precedence) {
        break;
      }
      take(next->token);
      formula = applied(next->builtin, {std::move(formula), expression(next->precedence + 1)});
    }
    --depth_;
    return formula;
  }

  SizeFormula call(std::string_view builtin) {
    std::vector operands{expression(1)};
    while (take(",")) {
      if (operands.size() == 2 && builtin != "choose") {  // SymPy's sums and products have any number
        operands = {applied(builtin, std::move(operands))};
      }
      operands.push_back(expression(1));
    }
    expect(take(")"));
    return applied(builtin, std::move(operands));
  }

  SizeFormula operand() {
    for (const auto& [token, builtin] : guard_functions) {
      if (take(token)) {
        return call(builtin);
      }
    }
    if (take("not ")) {
      return applied("not", {expression(3)});
    }
    if (take("-")) {
      return applied("neg", {expression(6)});
    }
    if (take("Symbol('")) {
      const auto symbol = names_.symbols.find(take_up_to("'"));
      take_up_to(")");
      expect(symbol != names_.symbols.end());
      return symbol->second;
    }
    if (rest_.starts_with("L[")) {
      const auto input = names_.inputs.find(take_up_to(".size()["));
      const auto axis = number<std::int64_t>();
      expect(input != names_.inputs.end() && take("]"));
      return {.axis = Axis(input->second, axis)};
    }
    const auto after_digits = rest_.substr(std::min(rest_.find_first_not_of("0123456789"), rest_.size()));
    return {.number =
                after_digits.starts_with('.') ? c10::IValue(number<double>()) : c10::IValue(number<std::int64_t>())};
  }

  const SizeNames& names_;
  std::string_view rest_;
  int depth_ = 0;
  int operations_ = 0;
};

}  // namespace

c10::IValue SizeFormula::evaluate(const std::function<std::int64_t(Axis)>& size_of) const {
  if (builtin.empty()) {
    return axis ? c10::IValue(size_of(*axis)) : number;
  }
  std::vector<c10::IValue> values;
  std::ranges::transform(operands, std::back_inserter(values), [&](const auto& one) { return one.evaluate(size_of); });
  return find_builtin(builtin)->run(values);
}

ValueId SizeFormula::emit(GraphBuilder& builder, const std::function<ValueId(Axis)>& size_of) const {
  if (builtin.empty()) {
    return axis ? size_of(*axis) : builder.constant(number);
  }
  Values values;
  std::ranges::transform(operands, std::back_inserter(values),
                         [&](const auto& one) { return one.emit(builder, size_of); });
  return builder.builtin(builtin, values);
}

std::vector<Axis> SizeFormula::axes() const {
  std::vector<Axis> all(axis ? 1 : 0, axis.value_or(Axis()));
  for (const auto& operand : operands) {
    std::ranges::copy(operand.axes(), std::back_inserter(all));
  }
  return all;
}

std::optional<SizeFormula> parse_formula(std::string_view code, const SizeNames& names) {
  try {
    return GuardParser(code, names).parse();
  } catch (const std::invalid_argument&) {
    return std::nullopt;
  }
}

}  // namespace laplace::detail::pt2
