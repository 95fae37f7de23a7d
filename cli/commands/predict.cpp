#include <fmt/ranges.h>

#include <deque>
#include <iostream>

#include "commands/commands.h"
#include "commands/outputs.h"
#include "commands/results.h"
#include "flags/settings.h"
#include "refuse.h"
#include "system/launch.h"
#include "system/signals.h"

namespace laplace::cli {
namespace {

// The bounds on a mutual information that was not asked for. It factorises a C × C matrix for each term, then samples.
constexpr std::int64_t kMostFreeLogits = 2000;
constexpr std::int64_t kMostFreeClasses = 100;

/// The --keep cells of rows that are read and not yet predicted.
using KeptRows = std::deque<std::vector<std::string>>;

/// The number of output values for the first row of `data`. Only running the network tells whether it has an output for
/// every token or pixel, or was given pairs.
std::int64_t outputs_of_a_row(const Laplace& posterior, const Data& data) {
  struct Found {
    Batch batch;
  };

  const auto read_first_row = [&](const Data::Visitor& visit) {
    try {
      data.for_each([](const Batch& batch) { throw Found{batch}; });  // NOLINT(hicpp-exception-baseclass)
    } catch (Found& found) {
      for (auto& tensor : found.batch.inputs.tensors) {
        tensor = tensor.narrow(0, 0, 1);
      }
      visit(found.batch);
    }
  };
  auto description = data.description();
  description.rows = 1;
  std::int64_t count = 0;
  posterior.predict(Data(read_first_row, description),
                    [&](const Prediction& prediction) { count = prediction.mean().numel(); }, {.fields = {"mean"}});
  return count;
}

/// Whether the job is small enough to add the mutual information unasked. It counts the rows of the whole file, so that
/// all shards write the same fields.
bool mutual_information_is_cheap(const Laplace& posterior, const Arguments& arguments, const Data& data,
                                 ReadOptions reading, const PredictOptions& options) {
  const auto classes = posterior.summary().n_outputs;
  auto rows = data.description().rows.value_or(1);
  if (classes > kMostFreeClasses || options.mc_samples > PredictOptions().mc_samples ||
      classes > kMostFreeLogits / rows) {
    return false;
  }
  if (std::exchange(reading.shard, std::nullopt)) {
    rows = read_data(arguments.data, reading).description().rows.value_or(1);
  }
  return outputs_of_a_row(posterior, data) <= kMostFreeLogits / rows;
}

void check_prediction_flags(const Arguments& arguments) {
  if (arguments.out != "-") {
    check_output(arguments.out, arguments);
  }
  if (!names_predictions(arguments.out)) {
    refuse("cannot write '{}': end its name in .safetensors, .npz, .csv or .tsv, or give - for stdout", arguments.out);
  }
  if (!names_a_table(arguments.out) && !arguments.keep.empty()) {
    refuse("--keep copies text, which '{}' cannot hold; write a .csv or .tsv file", arguments.out);
  }
  if (arguments.interval >= 1) {
    refuse("--interval takes a level between 0 and 1, such as 0.95, not {}", *arguments.interval);
  }
}

/// The flags that change the results by more than rounding, but for those that the data's checksum covers.
std::string result_flags(const Arguments& arguments, const Summary& summary, const PredictOptions& options) {
  auto words = summary.has_noise ? fmt::format("--interval {}", arguments.interval_level())
                                 : fmt::format("--link {} --mc-samples {}",
                                               to_string(options.link.value_or(summary.link)), options.mc_samples);
  words += fmt::format(" --seed {}", options.seed);
  words += options.mutual_information ? " --mutual-information" : "";
  words += options.covariance ? " --covariance" : "";
  words += arguments.samples ? fmt::format(" --samples {}", *arguments.samples) : "";
  words += options.fast.value_or(summary.fast) == summary.fast ? "" : summary.fast ? " --exact" : " --fast";
  words += options.top > 0 ? fmt::format(" --top {}", options.top) : "";
  words += options.fields.empty() ? "" : fmt::format(" --fields {}", fmt::join(options.fields, ","));
  words += arguments.autocast.empty() ? "" : " --autocast " + arguments.autocast;
  return words;
}

/// Puts the kept columns first. One that is called like a result, such as "class", becomes "input_class".
void prepend_kept(std::vector<Field>& fields, const std::vector<std::string>& names, KeptRows& kept,
                  std::int64_t rows) {
  for (auto column = names.size(); column-- > 0;) {
    Field field{.name = names[column]};
    while (std::ranges::count(fields, field.name, &Field::name) > 0) {
      field.name.insert(0, "input_");
    }
    for (std::int64_t row = 0; row < rows; ++row) {
      field.text.push_back(std::move(kept.at(row)[column]));
    }
    fields.insert(fields.begin(), std::move(field));
  }
  kept.erase(kept.begin(), kept.begin() + std::min(rows, std::ssize(kept)));
}

}  // namespace

void run_predict(const Arguments& typed, Console& console) {
  const auto shard = chosen_shard(typed);
  const auto arguments = with_shard_names(typed, shard);
  check_prediction_flags(arguments);
  auto options = predict_options(arguments);
  const auto posterior = load_archive(arguments, console);
  const auto summary = posterior.summary();

  KeptRows kept;
  auto reading = read_options(arguments, console, names_of(summary));
  reading.with_targets = false;
  reading.on_kept = [&kept](std::vector<std::string> cells) { kept.push_back(std::move(cells)); };
  reading.shard = shard;
  const auto data = read_data(arguments.data, reading);
  const auto rows = data.description().rows.value_or(0);

  const Results results(arguments, summary,
                        summary.likelihood == Likelihood::reward && outputs_of_a_row(posterior, data) == 2);
  if (results.may_add_information(options) && !options.mutual_information && !arguments.no_mutual_information) {
    options.mutual_information = mutual_information_is_cheap(posterior, arguments, data, reading, options);
    if (!options.mutual_information) {
      console.show(Message{.text = "mutual_information is left out of a job this large; --mutual-information adds it"});
    }
  }
  kept.clear();

  std::optional<ResultPart> part;
  if (shard) {
    part = {.data = data.description(),
            .archive = arguments.archive,
            .settings = result_flags(arguments, summary, options)};
  }
  const bool to_stdout = arguments.out == "-";
  const WritingScope writing;
  auto writer = to_stdout ? Writer(std::cout, rows, part) : Writer(arguments.out, rows, part);
  const auto write = [&](const Prediction& prediction) {
    auto fields = results.of(prediction, options);
    prepend_kept(fields, arguments.keep, kept,
                 fields.front().values.defined() ? fields.front().values.size(0) : std::ssize(fields.front().text));
    if (to_stdout) {
      console.clear_bar();
    }
    writer.write(fields);
  };
  posterior.predict(data, write, options);
  stop_if_interrupted();
  writer.commit();
  if (!to_stdout) {
    console.say(fmt::format("wrote {}: {} rows", arguments.out, rows));
  }
}

}  // namespace laplace::cli
