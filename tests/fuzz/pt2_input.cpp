#include "fuzz/pt2_input.h"

#include "core/text.h"
#include "fixtures/folder.h"
#include "fuzz/wrapping.h"
#include "model/import/zip_file.h"

namespace laplace::fuzz {
namespace {

constexpr std::string_view member_mark = "\n@@";

/// Without the notes that are most of an exported graph.
std::string without_notes(std::string json) {
  for (const std::string_view key :
       {"\"stack_trace\": ", "\"torch_fn\": ", "\"from_node\": ", "\"source_fn_stack\": ", "\"custom\": "}) {
    for (auto place = json.find(key); place != std::string::npos; place = json.find(key, place + 1)) {
      json.replace(place + key.size(), json_value(json, place + key.size()).size(), "\"\"");
    }
  }
  return json;
}

}  // namespace

std::string pt2_input(const std::string& fixture) {
  const detail::ZipFile file(std::filesystem::path(LAPLACE_FIXTURES) / fixture);
  std::string input;
  for (const auto& [entry, index] : file.entries()) {
    if (entry.starts_with("models/") || entry.starts_with("data/weights") || entry.starts_with("data/constants")) {
      input += detail::text("{}{}\n{}", member_mark, entry, without_notes(file.string(entry)));
    }
  }
  return input;
}

std::string pt2_file(std::string_view input) {
  Members members{{"model/archive_format", "pt2"}};  // so that the input is never taken for TorchScript
  for (auto start = input.find(member_mark); start != std::string_view::npos;) {
    const auto from = start + member_mark.size();
    start = input.find(member_mark, from);
    const auto member = input.substr(from, start - from);
    const auto name = member.substr(0, std::min<std::size_t>(member.find('\n'), 200));
    members.emplace_back("model/" + std::string(name), member.substr(std::min(name.size() + 1, member.size())));
  }
  return as_zip(members);
}

std::string_view json_value(std::string_view text, std::size_t start) {
  int depth = 0;
  bool quoted = false;
  auto end = start;
  for (; end < text.size(); ++end) {
    const char letter = text[end];
    if (quoted) {
      quoted = letter != '"';
      end += letter == '\\' ? 1 : 0;
    } else if (letter == '{' || letter == '[') {
      ++depth;
    } else if (letter == '}' || letter == ']' ? --depth < 0 : (letter == ',' || letter == '\n') && depth == 0) {
      break;
    } else {
      quoted = letter == '"';
    }
  }
  return text.substr(start, end - start);
}

}  // namespace laplace::fuzz
