// Holds the README and the manual to the product. Every code block is fenced, and names one of these languages:
//
//   cpp          Compiles as a function's body, or as a program if it has a main. It may use the names in blocks.cpp.
//                The README's also runs.
//   python       Runs, with the names in manual_setting.py.
//   sh           Parses, and its make targets and its paths under scripts/ and examples/ exist. Each `laplace …` and
//                `sbatch X.sbatch …` runs, in the page's order, among the files that manual_setting.py makes: as one
//                process, on the CPU, and with `--shard I/N` for every I. Nothing else runs.
//   cmake, make  Only in building.md and installing.md, which the packaging checks cover.
//   text         Is not code: output, a listing, a grammar.
//
// Anything else fails, and so does a relative link to a file or a heading that is not there.
//
// manual_check extract FOLDER PAGE...                    writes FOLDER/blocks.inc and FOLDER/blocks.py
// manual_check links PAGE...
// manual_check run ROOT PROGRAM INPUTS SCRATCH PAGE...

#include <fstream>
#include <iostream>
#include <span>
#include <sstream>

#include "markdown.h"
#include "shell.h"

namespace manual {
namespace {

using Words = std::span<const std::string>;

/// Includes go first, and #line makes the compiler's errors name the page.
void add_cpp(const Page& page, const Block& block, const std::string& name, std::string& includes, std::string& code) {
  const bool is_program = block.text.find("int main(") != std::string::npos;
  const auto place = [&](int line) { return "#line " + std::to_string(line) + " \"" + page.path.string() + "\"\n"; };
  code += is_program ? "namespace " + name + " {\n" : "inline void " + name + "() {\n";
  code += place(block.line);
  std::istringstream lines(block.text);
  int line = block.line;
  for (std::string text; std::getline(lines, text); ++line) {
    if (text.starts_with("#include")) {
      includes += place(line) + text + '\n';
      text.clear();
    }
    code += text + '\n';
  }
  code += "}\n";
}

void extract(const std::filesystem::path& folder, Words paths) {
  std::string includes;
  std::string cpp;
  std::string python;
  int number = 0;
  for (const auto& path : paths) {
    const auto page = read_page(path);
    const auto name = page.path.filename();
    for (const auto& block : page.blocks) {
      const auto& language = block.language;
      const bool is_packaging =
          (language == "cmake" || language == "make") && (name == "building.md" || name == "installing.md");
      if (language == "cpp") {
        add_cpp(page, block, name == "README.md" ? "readme" : "block_" + std::to_string(++number), includes, cpp);
      } else if (language == "python") {
        python += "# " + path + ':' + std::to_string(block.line) + '\n' + block.text;
      } else if (language != "sh" && language != "text" && !is_packaging) {
        fail(page, block.line - 1, "nothing checks the language '" + language + "'; see tests/manual/check.cpp");
      }
    }
  }
  std::ofstream(folder / "blocks.inc") << includes << cpp;
  std::ofstream(folder / "blocks.py") << python;
}

int check_links(const Page& page) {
  int count = 0;
  for (const auto& [line, link] : page.links) {
    if (link.starts_with("https://")) {
      continue;
    }
    ++count;
    const auto mark = link.find('#');
    const auto target = mark == 0 ? page.path : page.path.parent_path() / link.substr(0, mark);
    if (!std::filesystem::exists(target)) {
      fail(page, line, "no file for the link " + link);
    }
    if (mark != std::string::npos && !read_page(target).anchors.contains(link.substr(mark + 1))) {
      fail(page, line, "no heading for the link " + link);
    }
  }
  return count;
}

/// Goes on after a page that fails. Finding nothing to check is a failure too.
template <typename Check>
int check_each(Words paths, const Check& check) {
  int count = 0;
  bool failed = false;
  for (const auto& path : paths) {
    try {
      count += check(read_page(path));
    } catch (const std::exception& error) {
      std::cerr << error.what() << '\n';
      failed = true;
    }
  }
  std::cerr << "checked " << count << '\n';
  return failed || count == 0 ? 1 : 0;
}

int run(Words words) {
  if (words.size() > 2 && words[0] == "extract") {
    extract(words[1], words.subspan(2));
    return 0;
  }
  if (words.size() > 1 && words[0] == "links") {
    return check_each(words.subspan(1), check_links);
  }
  if (words.size() > 5 && words[0] == "run") {
    const Setting setting{.root = words[1], .program = words[2], .inputs = words[3], .scratch = words[4]};
    return check_each(words.subspan(5), [&](const Page& page) { return check_shell(page, setting); });
  }
  std::cerr << "usage: see tests/manual/check.cpp\n";
  return 2;
}

}  // namespace
}  // namespace manual

int main(int argc, char** argv) try {
  return manual::run(std::vector<std::string>(argv + 1, argv + argc));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
