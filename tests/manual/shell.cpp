#include "shell.h"

#include <cstdlib>
#include <fstream>
#include <regex>
#include <sstream>

namespace manual {
namespace {

std::string shell_word(const std::string& text) {
  return '\'' + std::regex_replace(text, std::regex("'"), R"('\'')") + '\'';
}

bool succeeds(const std::string& command) {
  return std::system(command.c_str()) == 0;  // NOLINT(bugprone-command-processor): these are the manual's commands
}

/// Without comments, and with continued lines joined.
std::vector<Piece> lines_of(const Block& block) {
  static const std::regex comment("(^| )#.*");
  std::vector<Piece> lines;
  std::istringstream stream(block.text);
  bool continued = false;
  int line = block.line;
  for (std::string text; std::getline(stream, text); ++line) {
    if (!continued) {
      lines.push_back({line, ""});
    }
    continued = text.ends_with('\\');
    lines.back().text += continued ? text.substr(0, text.size() - 1) : std::regex_replace(text, comment, "");
  }
  return lines;
}

std::vector<std::smatch> matches(const std::string& text, const std::regex& pattern) {
  return {std::sregex_iterator(text.begin(), text.end(), pattern), std::sregex_iterator()};
}

void check_names(const Page& page, const Piece& line, const std::filesystem::path& root) {
  static const std::regex path(R"((?:^| )((?:scripts|examples|\.ci)/[\w./-]+))");
  static const std::regex make(R"(^ *make((?: +(?:\w+=(?:"[^"]*"|\$\(.*\)|\S*)|[a-z][\w-]*))*))");
  static const std::regex word(R"(\w+=(?:"[^"]*"|\$\(.*\)|\S*)|(\S+))");
  for (const auto& match : matches(line.text, path)) {
    if (!std::filesystem::exists(root / match.str(1))) {
      fail(page, line.line, "there is no " + match.str(1));
    }
  }
  for (const auto& call : matches(line.text, make)) {
    const auto words = call.str(1);
    for (const auto& target : matches(words, word)) {
      if (target[1].matched && !succeeds("grep -q ^" + target.str(1) + ": " + shell_word(root / "Makefile"))) {
        fail(page, line.line, "the Makefile has no target " + target.str(1));
      }
    }
  }
}

/// The calls of the program in a line, in forms that one process on a CPU can run.
std::vector<std::string> calls_in(const std::string& line, const std::filesystem::path& root) {
  static const std::regex program(
      R"((?:^|[;&|(]) *(?:do +|\w+=\S* +)*(?:(?:srun|mpirun|env|time) .*?)??(?:\S*/)?\blaplace( [^;&|)>]*))");
  static const std::regex batch(R"(\bsbatch .*?([\w-]+\.sbatch)([^;&|)>]*))");
  static const std::regex gpu(R"(--device cuda\S*)");
  static const std::regex shard(R"(--shard \d+/(\d+))");
  std::vector<std::string> calls;
  for (const auto& match : matches(line, program)) {
    const auto call = "laplace" + std::regex_replace(match.str(1), gpu, "--device cpu");
    const auto shards = matches(call, shard);
    for (int i = 0; i < (shards.empty() ? 1 : std::stoi(shards[0].str(1))); ++i) {
      calls.push_back(std::regex_replace(call, shard, "--shard " + std::to_string(i) + "/$1"));
    }
  }
  for (const auto& match : matches(line, batch)) {
    calls.push_back("bash " + shell_word(root / "examples/slurm" / match.str(1)) + match.str(2));
  }
  return calls;
}

}  // namespace

int check_shell(const Page& page, const Setting& setting) {
  static const std::regex any_call(R"(\blaplace"? +(fit|predict|tune|merge|evaluate|inspect|verify|doctor)\b)");
  std::filesystem::remove_all(setting.scratch);
  std::filesystem::copy(setting.inputs, setting.scratch, std::filesystem::copy_options::recursive);
  const auto script = setting.scratch / "block.sh";
  // To `--shard auto`, this is an array of one job.
  const auto here = "cd " + shell_word(setting.scratch) +
                    " && export HOME=\"$PWD\" PATH=" + shell_word(setting.program.parent_path()) +
                    ":\"$PATH\" SLURM_ARRAY_TASK_ID=0 SLURM_ARRAY_TASK_COUNT=1 && bash -c ";
  int count = 0;
  for (const auto& block : page.blocks) {
    if (block.language != "sh") {
      continue;
    }
    std::ofstream(script) << block.text;
    if (!succeeds("bash -n " + shell_word(script))) {
      fail(page, block.line, "bash cannot parse this block");
    }
    for (const auto& line : lines_of(block)) {
      check_names(page, line, setting.root);
      const auto calls = calls_in(line.text, setting.root);
      if (calls.empty() && std::regex_search(line.text, any_call)) {
        fail(page, line.line, "cannot tell how to run this; start the command with laplace");
      }
      for (const auto& call : calls) {
        ++count;
        if (!succeeds(here + shell_word(call) + " </dev/null >/dev/null")) {
          fail(page, line.line, "this failed: " + call);
        }
      }
    }
  }
  return count;
}

}  // namespace manual
