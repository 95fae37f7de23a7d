#include "model/import/output_choice.h"

#include <algorithm>

#include "core/text.h"

namespace laplace::detail {

OutputChoice OutputChoice::child(std::size_t index, const std::string& key) const {
  const auto number = std::to_string(index);
  const std::string dot = position.empty() ? "" : ".";
  return {name + dot + (key.empty() ? number : key), position + dot + number};
}

std::size_t pick_output(const std::vector<OutputChoice>& choices, const std::string& output) {
  if (choices.size() == 1 && output.empty()) {
    return 0;
  }
  for (const auto spelling : {&OutputChoice::name, &OutputChoice::position}) {
    if (const auto found = std::ranges::find(choices, output, spelling); found != choices.end()) {
      return static_cast<std::size_t>(found - choices.begin());
    }
  }
  if (choices.empty()) {
    fail(ErrorCode::unsupported_network, "the network returns no tensor");
  }
  if (choices[0].name.empty()) {
    fail(ErrorCode::unsupported_network, "the network returns one tensor, so there is no output '{}'. Name none",
         output);
  }
  std::vector<std::string> names;
  std::ranges::transform(choices, std::back_inserter(names), &OutputChoice::name);
  fail(ErrorCode::unsupported_network, "the network has {}. Choose one with --output or `output`: {}",
       output.empty() ? "several outputs" : text("no output '{}'", output), list_text(names));
}

}  // namespace laplace::detail
