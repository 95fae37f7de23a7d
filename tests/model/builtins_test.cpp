#include "model/ops/builtins.h"

#include <gtest/gtest.h>

namespace laplace::test {
namespace {

using detail::list_of;
using detail::tuple_of;

c10::IValue call_builtin(std::string_view name, detail::Operands operands) {
  return detail::find_builtin(name)->run(operands);
}

TEST(Builtins, FollowPython) {
  struct Case {
    std::string_view name;
    std::vector<c10::IValue> operands;
    c10::IValue expected;
  };
  const c10::IValue none;
  const auto digits = tuple_of({0, 1, 2, 3, 4});
  const std::vector<Case> cases{
      {"add", {2, 3}, 5},
      {"add", {2, 0.5}, 2.5},
      {"div", {1, 2}, 0.5},
      {"floordiv", {-7, 2}, -4},
      {"floordiv", {7.0, -2}, -4.0},
      {"mod", {-7, 3}, 2},
      {"mod", {7, -3}, -2},
      {"pow", {3, 5}, 243},
      {"pow", {2, -1}, 0.5},
      {"round", {2.5}, 2.0},
      {"int", {-2.7}, -2},
      {"ceil", {-2.7}, -2},
      {"max", {digits}, 4},
      {"min", {3, 1.5}, 1.5},
      {"sum", {digits}, 10},
      {"and", {true, false}, false},
      {"eq", {1, 1.0}, true},
      {"eq", {digits, list_of({0, 1})}, false},
      {"range_length", {0, 7, 3}, 3},
      {"range_length", {4, -1, -1}, 5},
      {"range_length", {4, 0, 1}, 0},
      {"getitem", {digits, -2}, 3},
      {"slice", {digits, -3, INT64_MAX, 2}, tuple_of({2, 4})},
      {"slice", {digits, none, 1, -1}, tuple_of({4, 3, 2})},
      {"repeat", {tuple_of({1}), 2}, tuple_of({1, 1})},
      {"insert", {list_of({1}), 9, 2}, none},
      {"get_entry", {call_builtin("set_entry", {list_of({"a", 1, "b", 2}), "b", 3}), "b"}, 3},
      {"format", {"{}.{}", "{}", 7}, "{}.7"},
  };
  for (const auto& [name, operands, expected] : cases) {
    EXPECT_TRUE(detail::identical_values(call_builtin(name, operands), expected)) << name << ", for " << expected;
  }
}

TEST(Builtins, FailWhereTheResultWouldBeWrongOrEndless) {
  EXPECT_THROW(call_builtin("mul", {INT64_MAX, 2}), c10::Error);
  EXPECT_THROW(call_builtin("floordiv", {INT64_MIN, -1}), c10::Error);
  EXPECT_THROW(call_builtin("mod", {1, 0}), c10::Error);
  EXPECT_THROW(call_builtin("floor", {1e300}), c10::Error);
  EXPECT_THROW(call_builtin("getitem", {tuple_of({1}), 1}), c10::Error);
  EXPECT_THROW(call_builtin("getitem", {1, 0}), c10::Error);
  EXPECT_THROW(call_builtin("append", {tuple_of({1}), 1}), c10::Error);
  const auto list = list_of({});
  EXPECT_THROW(call_builtin("append", {list, list}), c10::Error);
  const auto nest = [] {
    auto nested = list_of({});
    for (int depth = 0; depth < 100; ++depth) {
      nested = list_of(nested);
    }
  };
  EXPECT_THROW(nest(), c10::Error);
}

}  // namespace
}  // namespace laplace::test
