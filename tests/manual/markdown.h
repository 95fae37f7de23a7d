#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace manual {

/// Some text of a page, and the line that it starts on.
struct Piece {
  int line = 0;
  std::string text{};
};

struct Block : Piece {
  std::string language{};
};

struct Page {
  std::filesystem::path path{};
  std::vector<Block> blocks{};
  std::vector<Piece> links{};
  std::set<std::string> anchors{};  ///< Of its headings, as GitHub makes them.
};

/// Throws for code that is not in a closed fence.
Page read_page(const std::filesystem::path& path);

/// Throws "PAGE:LINE: what".
[[noreturn]] void fail(const Page& page, int line, const std::string& what);

}  // namespace manual
