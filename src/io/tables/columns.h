#pragma once

#include <laplace/io.h>

#include <string>
#include <vector>

namespace laplace::detail {

/// What each column of a table is used for, by position.
struct TableColumns {
  std::vector<std::size_t> features{};
  std::vector<std::size_t> targets{};
  std::vector<std::size_t> kept{};
  std::vector<std::size_t> must_be_blank{};  ///< Unnamed columns that would be features if they had names.
  Data::Description description{};           ///< The names only.
};

/// The names that `options` lead one to expect in the header.
std::vector<std::string> expected_columns(const ReadOptions& options);

/// Throws invalid_data or invalid_argument.
TableColumns choose_columns(const std::string& file, std::vector<std::string> names, const ReadOptions& options);

}  // namespace laplace::detail
