#include "flags/index_file.h"

#include <laplace/io.h>

#include <cmath>
#include <fstream>
#include <sstream>

#include "flags/numbers.h"
#include "refuse.h"

namespace laplace::cli {
namespace {

/// numpy.savetxt writes 12 as 1.2e+01.
bool is_index(double value) {
  return value >= 0 && value < 0x1p53 && value == std::floor(value);
}

std::vector<std::int64_t> indices_in_array(const std::string& path) {
  std::vector<std::int64_t> indices;
  read_data(path, {.with_targets = false}).for_each([&](const Batch& batch) {
    const auto& values = batch.inputs.tensors.at(0);
    if (values.scalar_type() == at::kBool || values.numel() != values.size(0)) {
      refuse("'{}' must hold one vector of indices; numpy.flatnonzero makes that of a mask", path);
    }
    const auto numbers = values.to(at::kDouble).contiguous();
    for (const auto value : std::span(numbers.const_data_ptr<double>(), numbers.numel())) {
      if (!is_index(value)) {
        refuse("'{}', row {}: {} is not an index; give whole numbers from 0", path, indices.size(), value);
      }
      indices.push_back(static_cast<std::int64_t>(value));
    }
  });
  return indices;
}

std::vector<std::int64_t> indices_in_text(const std::string& path, std::string content) {
  for (const std::string_view mark : {"\xEF\xBB\xBF", "\xFF\xFE", "\xFE\xFF"}) {
    content.erase(0, content.starts_with(mark) ? mark.size() : 0);
  }
  std::erase(content, '\0');  // which leaves ASCII of UTF-16
  if (content.find('\n') == std::string::npos) {
    std::ranges::replace(content, '\r', '\n');
  }
  std::vector<std::int64_t> indices;
  std::istringstream lines(content);
  std::int64_t number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    line.resize(std::min(line.find('#'), line.size()));
    std::ranges::replace_if(
        line, [](char symbol) { return std::string_view(",;[]\"").find(symbol) != std::string_view::npos; }, ' ');
    std::istringstream words(line);
    for (std::string word; words >> word;) {
      const auto value = number_in<double>(word).value_or(-1);
      if (!is_index(value)) {
        refuse("'{}', line {}: '{:.40}' is not an index; give whole numbers from 0, and begin other text with #", path,
               number, word);
      }
      indices.push_back(static_cast<std::int64_t>(value));
    }
  }
  return indices;
}

}  // namespace

std::vector<std::int64_t> read_index_file(const std::string& path) {
  std::error_code ignored;
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path, ignored)) {
    refuse("cannot read the indices in '{}'; name an npy or text file", path);
  }
  std::ostringstream content;
  content << file.rdbuf();
  auto indices =
      content.view().starts_with("\x93NUMPY") ? indices_in_array(path) : indices_in_text(path, content.str());
  if (indices.empty()) {
    refuse("'{}' holds no indices; list at least one", path);
  }
  return indices;
}

}  // namespace laplace::cli
