#pragma once

#include <fmt/ranges.h>
#include <laplace/options.h>

#include <CLI/CLI.hpp>
#include <optional>
#include <string>
#include <vector>

#include "flags/numbers.h"
#include "refuse.h"

namespace laplace::cli {

template <typename Number>
Number parse_flag_number(const std::string& flag, const std::string& typed) {
  const auto value = number_in<Number>(typed);
  if (!value) {
    refuse("{} takes a {} number, not '{}'", flag, std::is_integral_v<Number> ? "whole" : "finite", typed);
  }
  return *value;
}

template <typename Choice>
std::vector<std::string> choices_of() {
  const auto names = valid_names<Choice>();
  return {names.begin(), names.end()};
}

/// Declares one command's flags.
class Flags {
 public:
  Flags(CLI::App& app, const std::string& name, const std::string& purpose, const std::string& examples)
      : command_(app.add_subcommand(name, purpose)->footer(examples)) {}

  void group(const std::string& title) { command_->option_defaults()->group(title); }

  CLI::Option* text(const std::string& name, const std::string& kind, std::string& to, const std::string& help) {
    // An unset shell variable must not pass for a flag that was left out.
    return each(name, kind, help, [name, &to](const std::string& typed) {
      to = typed;
      if (typed.empty()) {
        refuse("{} is empty; give it a value", name);
      }
    });
  }

  CLI::Option* choice(const std::string& name, const std::vector<std::string>& choices, std::string& to,
                      const std::string& help) {
    const auto listed = fmt::format("{}", fmt::join(choices, ", "));
    const auto check = [=](const std::string& typed) {
      if (std::ranges::count(choices, typed) == 0) {
        refuse("{} takes one of {}, not '{}'", name, listed, typed);
      }
      return std::string();
    };
    // Shell completion reads the choices from the validator's name.
    return each(name, "NAME", help + ": " + listed, [&to](const std::string& typed) { to = typed; })
        ->check(check, "", fmt::format("{}", fmt::join(choices, " ")));
  }

  template <typename Target>
  void whole(const std::string& name, Target& to, std::int64_t least, const std::string& help) {
    each(name, "N", help, [name, least, &to](const std::string& typed) {
      to = parse_flag_number<std::int64_t>(name, typed);
      if (to < least) {
        refuse("{} must be at least {}, not {}", name, least, typed);
      }
    });
  }

  void positive(const std::string& name, std::optional<double>& to, const std::string& help) {
    each(name, "X", help, [name, &to](const std::string& typed) {
      to = parse_flag_number<double>(name, typed);
      if (to <= 0) {
        refuse("{} must be above 0, not {}", name, typed);
      }
    });
  }

  void seconds(const std::string& name, std::optional<double>& to, const std::string& help) {
    each(name, "SECONDS", help, [name, &to](const std::string& typed) {
      to = parse_flag_number<double>(name, typed);
      if (to < 0) {
        refuse("{} must be at least 0, not {}", name, typed);
      }
    });
  }

  /// Keeps each value whole, where list splits it.
  CLI::Option* several(const std::string& name, const std::string& kind, std::vector<std::string>& to,
                       const std::string& help) {
    const auto store = [&to](const std::vector<std::string>& values) { to = values; };
    return command_->add_option_function<std::vector<std::string>>(name, store, help)
        ->type_name(kind)
        ->allow_extra_args(!name.starts_with('-'));
  }

  /// Takes "a,b", and may be repeated. "\," is a comma within a name.
  void list(const std::string& name, const std::string& kind, std::vector<std::string>& to, const std::string& help) {
    const auto split = [name, &to](const std::vector<std::string>& values) {
      for (const auto& typed : values) {
        to.emplace_back();
        for (std::size_t i = 0; i < typed.size(); ++i) {
          if (typed[i] == ',') {
            to.emplace_back();
          } else {
            to.back() += typed[typed.compare(i, 2, "\\,") == 0 ? ++i : i];
          }
        }
      }
      for (auto& item : to) {
        if (CLI::detail::trim(item).empty()) {
          refuse("{} lists an empty name", name);
        }
      }
    };
    command_->add_option_function<std::vector<std::string>>(name, split, help)
        ->type_name(kind)
        ->allow_extra_args(false);
  }

  void on(const std::string& name, bool& to, const std::string& help) { command_->add_flag(name, to, help); }

 private:
  CLI::Option* each(const std::string& name, const std::string& kind, const std::string& help,
                    const std::function<void(const std::string&)>& store) {
    return command_->add_option_function<std::string>(name, store, help)->type_name(kind);
  }

  CLI::App* command_;
};

}  // namespace laplace::cli
