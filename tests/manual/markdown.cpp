#include "markdown.h"

#include <cctype>
#include <fstream>
#include <optional>
#include <regex>
#include <stdexcept>

namespace manual {
namespace {

void add_anchor(Page& page, const std::string& heading) {
  std::string anchor;
  for (const unsigned char letter : heading) {
    if (std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == ' ') {
      anchor += letter == ' ' ? '-' : static_cast<char>(std::tolower(letter));
    }
  }
  auto unique = anchor;
  for (int repeat = 1; !page.anchors.insert(unique).second; ++repeat) {
    unique = anchor + '-' + std::to_string(repeat);
  }
}

void add_links(Page& page, int line, const std::string& text) {
  static const std::regex code("`[^`]*`");
  static const std::regex link(R"((?:\]\(|^\[[^\]]+\]: +)([^) ]*))");
  const auto prose = std::regex_replace(text, code, "code");
  for (std::sregex_iterator found(prose.begin(), prose.end(), link), end; found != end; ++found) {
    page.links.push_back({line, found->str(1)});
  }
}

}  // namespace

void fail(const Page& page, int line, const std::string& what) {
  throw std::runtime_error(page.path.string() + ':' + std::to_string(line) + ": " + what);
}

Page read_page(const std::filesystem::path& path) {
  static const std::regex fence("( *)(```+|~~~+) *(.*)");
  static const std::regex heading("#+ +(.*)");
  Page page{.path = path};
  std::ifstream file(path);
  if (!file) {
    fail(page, 1, "cannot be read");
  }
  std::optional<std::string> closing;  // of the block that is open
  std::size_t indent = 0;
  bool after_blank = true;
  int line = 1;
  for (std::string text; std::getline(file, text); after_blank = text.empty(), ++line) {
    std::smatch match;
    if (closing == text) {
      closing.reset();
    } else if (closing) {
      page.blocks.back().text += text.substr(std::min(indent, text.size())) + '\n';
    } else if (std::regex_match(text, match, fence)) {
      closing = match.str(1) + match.str(2);
      indent = match.length(1);
      page.blocks.push_back({{line + 1, ""}, match.str(3)});
    } else if ((after_blank && text.starts_with("    ")) || text.find("```") != std::string::npos) {
      fail(page, line, "code needs a fence of its own, with a language");
    } else {
      if (std::regex_match(text, match, heading)) {
        add_anchor(page, match.str(1));
      }
      add_links(page, line, text);
    }
  }
  if (closing) {
    fail(page, page.blocks.back().line - 1, "the fence is not closed");
  }
  return page;
}

}  // namespace manual
