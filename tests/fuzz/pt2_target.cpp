// The torch.export importer. pt2_input.h describes an input; one that starts with "0" names the first output.
#include <algorithm>
#include <array>

#include "core/text.h"
#include "fuzz/memory.h"
#include "fuzz/pt2_input.h"
#include "fuzz/target.h"
#include "fuzz/wrapping.h"
#include "model/ops/op_table.h"
#include "model/sources.h"

namespace laplace::fuzz {
namespace {

Outcome run_pt2(std::string_view input) {
  const MemoryFile file(pt2_file(input));
  std::shared_ptr<detail::Model> model;
  try {
    // Expanded tensors may take 64 MiB.
    within_memory((80U << 20U) + (256 * input.size()),
                  [&] { model = detail::read_model_file(file.path(), input.starts_with('0') ? "0" : ""); });
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_file && error.code() != ErrorCode::unsupported_network) {
      throw;
    }
    return Outcome::refused;
  }
  detail::stored_model(model->store({}, 1));  // or else a fit could write an archive that nothing loads
  return Outcome::accepted;
}

/// The first place after `label` from a random point on, going round; or else the end.
std::size_t place_after(std::string_view text, std::string_view label, Dice& dice) {
  auto place = text.find(label, dice.below(text.size()));
  place = place == std::string_view::npos ? text.find(label) : place;
  return place == std::string_view::npos ? text.size() : place + label.size();
}

/// Changes one value or item, and leaves the JSON well formed.
std::string mutate_pt2(std::string input, Dice& dice) {
  constexpr auto labels = std::to_array<std::string_view>({"\": ", "\": ", "\": ", "\": [", "}, ", "\"as_int\": "});
  constexpr auto oddities = std::to_array<std::string_view>(
      {"null", "true", "false", "[]", "{}", "\"\"", "1e308", "\"NaN\"", "18446744073709551615", R"({"as_ints": []})",
       R"({"as_none": true})", R"({"as_tensors": []})", R"({"as_string": "{}"})", R"({"as_bool": true})"});
  const auto label = dice.among(labels);
  const auto start = place_after(input, label, dice);
  const std::string old(json_value(input, start));
  const auto key = input.substr(std::min(input.rfind('"', start - label.size() - 1), start));
  std::string value;
  if (const bool is_item = !label.ends_with(": "); is_item && dice.one_in(2)) {
    if (input.compare(start + old.size(), 2, ", ") == 0 && dice.one_in(2)) {
      return input.erase(start, old.size() + 2);
    }
    value = old + ", " + old;
  } else if (key.starts_with("\"target\"") && dice.one_in(2)) {
    value = detail::text("\"torch.ops.aten.{}.default\"", dice.among(detail::storable_ops()));
  } else if (old.size() > 1 && old.starts_with('"') && !dice.one_in(3)) {
    value = '"' + dice.mutated(old.substr(1, old.size() - 2)) + '"';
  } else if (old.find_first_not_of("-0123456789") == std::string::npos && !dice.one_in(8)) {
    value = std::to_string(dice.integer());
  } else if (dice.one_in(4)) {
    value = dice.among(oddities);
  } else {
    value = json_value(input, place_after(input, dice.one_in(4) ? label : key.substr(0, key.find(": ") + 2), dice));
  }
  return input.replace(start, old.size(), value);
}

std::vector<std::string> pt2_seeds() {
  std::vector<std::string> inputs;
  for (const std::string name : {"mlp.pt2", "mlp.decomposed", "bounded.pt2", "guarded.pt2", "keywords.pt2", "tied.pt2",
                                 "higher_order.pt2", "in_place.pt2", "recurrent.pt2", "tuple.pt2", "dict.pt2"}) {
    inputs.push_back((name == "tuple.pt2" || name == "dict.pt2" ? "0" : "") + pt2_input(name));
  }
  return inputs;
}

}  // namespace

const Target pt2_target{"pt2", 1U << 16U, run_pt2, pt2_seeds, mutate_pt2};

}  // namespace laplace::fuzz
