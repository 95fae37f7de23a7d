#include "flags/completion.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace laplace::cli {
namespace {

/// A flag, or with no names the arguments that follow no flag.
struct CompletedFlag {
  std::vector<std::string> names;
  std::string help;
  std::string choices;  ///< Separated by blanks.
  bool takes_value = false;
  bool takes_file = false;
  bool repeats = false;
};

struct CompletedCommand {
  std::string name;
  std::string help;
  std::vector<CompletedFlag> flags;
};

struct CompletedProgram {
  std::vector<CompletedFlag> flags;
  std::vector<CompletedCommand> commands;
};

std::string accepted_values(CLI::Option& option) {
  try {
    return option.get_validator(0)->get_name();
  } catch (const CLI::OptionNotFound&) {
    return {};
  }
}

std::vector<CompletedFlag> completed_flags(CLI::App& command) {
  std::vector<CompletedFlag> flags;
  for (auto* option : command.get_options()) {
    auto& flag = flags.emplace_back();
    for (const auto& name : option->get_snames()) {
      flag.names.push_back('-' + name);
    }
    for (const auto& name : option->get_lnames()) {
      flag.names.push_back("--" + name);
    }
    const auto kind = option->get_type_name();
    flag.help = option->get_description();
    flag.choices = accepted_values(*option);
    flag.takes_value = option->get_items_expected_max() > 0;
    flag.takes_file = kind == "FILE" || kind == "ARCHIVE" || (flag.names.empty() && flag.choices.empty());
    flag.repeats = option->get_expected_max() > 1;
  }
  return flags;
}

/// Puts a backslash before each of the special characters.
std::string backslashed(std::string_view text, std::string_view special) {
  std::string result;
  for (const char letter : text) {
    if (letter == '\\' || special.find(letter) != std::string_view::npos) {
      result += '\\';
    }
    result += letter;
  }
  return result;
}

// Bash splits "--flag=value" into three words.
constexpr auto kBashScript = R"sh(_laplace() {{
  local cur=$2 previous=$3 flags= words=
  if [[ $previous == = ]]; then previous=${{COMP_WORDS[COMP_CWORD - 2]}}; fi
  if ((COMP_CWORD == 1)); then
    flags='{}' words='{}'
  else
    case ${{COMP_WORDS[1]}} in
{}    esac
  fi
  if [[ $cur == -* ]]; then words=$flags; fi
  COMPREPLY=()
  if [[ $words == / ]]; then
    compopt -o default
  else
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$cur")
  fi
}}
complete -F _laplace laplace
)sh";

std::string bash_names(const std::vector<CompletedFlag>& flags) {
  std::vector<std::string> names;
  for (const auto& flag : flags) {
    names.insert(names.end(), flag.names.begin(), flag.names.end());
  }
  return fmt::format("{}", fmt::join(names, " "));
}

std::string bash_script(const CompletedProgram& program) {
  std::vector<std::string> names;
  std::string cases;
  for (const auto& command : program.commands) {
    names.push_back(command.name);
    cases += fmt::format("      {})\n        flags='{}'\n        case $previous in\n", command.name,
                         bash_names(command.flags));
    std::string otherwise = "$flags";
    for (const auto& flag : command.flags) {
      const auto words = fmt::format("'{}'", flag.takes_file ? "/" : flag.choices);
      if (flag.names.empty()) {
        otherwise = words;
      } else if (flag.takes_value) {
        cases += fmt::format("          {}) flags= words={} ;;\n", fmt::join(flag.names, " | "), words);
      }
    }
    cases += fmt::format("          *) words={} ;;\n        esac\n        ;;\n", otherwise);
  }
  return fmt::format(kBashScript, bash_names(program.flags), fmt::join(names, " "), cases);
}

// The end serves both a file on $fpath and one that is sourced.
constexpr auto kZshScript = R"sh(#compdef laplace
_laplace() {{
  local curcontext=$curcontext state line
  local -a commands=(
{}  )
  _arguments -C{} \
    '1: :{{_describe command commands}}' '*:: :->flags' && return
  [[ $state == flags ]] || return
  case $words[1] in
{}  esac
}}
if [[ $funcstack[1] == _laplace ]]; then _laplace "$@"; else compdef _laplace laplace; fi
)sh";

std::string zsh_quoted(std::string_view text) {
  return '"' + backslashed(text, "\"$`") + '"';
}

std::string zsh_specifications(const std::vector<CompletedFlag>& flags) {
  std::string text;
  for (const auto& flag : flags) {
    const auto choices = flag.choices.empty() ? " " : '(' + flag.choices + ')';
    const auto value = flag.takes_value ? ":value:" + (flag.takes_file ? "_files" : choices) : "";
    const std::string repeats = flag.repeats ? "*" : "";
    if (flag.names.empty()) {
      text += " \\\n    " + zsh_quoted(repeats + value);
    }
    for (const auto& name : flag.names) {
      const auto* joint = flag.takes_value && name.starts_with("--") ? "=" : "";
      text += " \\\n    " +
              zsh_quoted(fmt::format("{}{}{}[{}]{}", repeats, name, joint, backslashed(flag.help, "[]:"), value));
    }
  }
  return text;
}

std::string zsh_script(const CompletedProgram& program) {
  std::string commands;
  std::string cases;
  for (const auto& command : program.commands) {
    commands += fmt::format("    {}\n", zsh_quoted(command.name + ':' + command.help));
    cases += fmt::format("  {}) _arguments{} ;;\n", command.name, zsh_specifications(command.flags));
  }
  return fmt::format(kZshScript, commands, zsh_specifications(program.flags), cases);
}

std::string fish_lines(const std::vector<CompletedFlag>& flags, const std::string& condition) {
  std::string text;
  for (const auto& flag : flags) {
    text += fmt::format("complete -c laplace -n '{}'", condition);
    for (const auto& name : flag.names) {
      text += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
    }
    if (flag.takes_value) {
      text += flag.names.empty() ? "" : " -r";
      text += flag.takes_file ? " -F" : fmt::format(" -f -a '{}'", flag.choices);
    }
    text += fmt::format(" -d '{}'\n", backslashed(flag.help, "'"));
  }
  return text;
}

std::string fish_script(const CompletedProgram& program) {
  auto text = "complete -c laplace -f\n" + fish_lines(program.flags, "__fish_use_subcommand");
  for (const auto& command : program.commands) {
    text += fmt::format("complete -c laplace -n __fish_use_subcommand -a {} -d '{}'\n", command.name,
                        backslashed(command.help, "'"));
    text += fish_lines(command.flags, "__fish_seen_subcommand_from " + command.name);
  }
  return text;
}

constexpr std::array kShells{std::pair("bash", &bash_script), std::pair("zsh", &zsh_script),
                             std::pair("fish", &fish_script)};

}  // namespace

std::vector<std::string> completion_shells() {
  std::vector<std::string> names;
  for (const auto& shell : kShells) {
    names.emplace_back(shell.first);
  }
  return names;
}

std::string completion_script(CLI::App& app, const std::string& shell) {
  CompletedProgram program{.flags = completed_flags(app), .commands = {}};
  for (auto* command : app.get_subcommands([](CLI::App* /*any*/) { return true; })) {
    program.commands.push_back(
        {.name = command->get_name(), .help = command->get_description(), .flags = completed_flags(*command)});
  }
  return std::ranges::find(kShells, shell, [](const auto& row) { return row.first; })->second(program);
}

}  // namespace laplace::cli
