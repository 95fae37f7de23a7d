#include <algorithm>
#include <array>

#include "core/text.h"
#include "model/import/pt2/pt2.h"

namespace laplace::detail::pt2 {
namespace {

const Json& only_value(const Json& json) {
  if (!json.is_object() || json.size() != 1) {
    fail(ErrorCode::invalid_file, "its graph is damaged: a {} stands where one choice should", json.type_name());
  }
  return json.front();
}

}  // namespace

void check_json_limits(std::string_view json) {
  constexpr std::size_t most_bytes = 256U << 20U;
  constexpr int deepest = 1024;  // copying or comparing a value recurses; a nested graph takes 7 levels
  if (json.size() > most_bytes) {
    fail(ErrorCode::invalid_file, "its graph has {} of JSON, and the limit is {}",
         bytes_text(static_cast<double>(json.size())), bytes_text(most_bytes));
  }
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < json.size(); ++i) {
    const char letter = json[i];
    if (quoted) {
      quoted = letter != '"';
      i += letter == '\\' ? 1 : 0;
    } else if (letter == '"') {
      quoted = true;
    } else if (letter == '}' || letter == ']') {
      --depth;
    } else if ((letter == '{' || letter == '[') && ++depth > deepest) {
      fail(ErrorCode::invalid_file, "its JSON is nested past the limit of {} levels", deepest);
    }
  }
}

Json parse_json(std::string_view json, const Json::parser_callback_t& callback) {
  check_json_limits(json);
  return Json::parse(json, callback);
}

std::int64_t integer_of(const Json& number) {
  if (!number.is_number_integer()) {
    fail(ErrorCode::invalid_file, "its graph is damaged: a {} stands where an integer should",
         number.is_number() ? "real number" : number.type_name());
  }
  // Too large a bound or end of a slice must not wrap round.
  return number.is_number_unsigned()
             ? static_cast<std::int64_t>(std::min<std::uint64_t>(number.get<std::uint64_t>(), INT64_MAX))
             : number.get<std::int64_t>();
}

std::int64_t example_size(const Json& size) {
  return integer_of((size.contains("as_expr") ? size.at("as_expr").at("hint") : size).at("as_int"));
}

Union::Union(const Json& json) : value(only_value(json)) {
  kind = json.begin().key();
}

at::ScalarType dtype_of(const Json& number) {
  constexpr std::array dtypes{at::kByte,          at::kChar,  at::kShort,   at::kInt,         at::kLong,
                              at::kHalf,          at::kFloat, at::kDouble,  at::kComplexHalf, at::kComplexFloat,
                              at::kComplexDouble, at::kBool,  at::kBFloat16};
  const auto code = integer_of(number);
  if (code < 1 || code > std::ssize(dtypes)) {
    fail(ErrorCode::unsupported_network,
         "the network uses a rare element type (number {}), such as float8. Convert it to bfloat16 or wider", code);
  }
  return dtypes.at(static_cast<std::size_t>(code - 1));
}

}  // namespace laplace::detail::pt2
