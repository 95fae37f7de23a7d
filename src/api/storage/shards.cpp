#include <laplace/laplace.h>

#include <map>

#include "api/storage/storage.h"
#include "api/tuner.h"
#include "api/validation.h"
#include "fit/driver.h"
#include "fit/records/identity.h"
#include "fit/records/options_record.h"
#include "fit/records/pass_sums.h"
#include "fit/records/value_records.h"
#include "linalg/linalg.h"

// A fit in parts, each in a file of its own.
namespace laplace {

using detail::fail;
using detail::Record;

namespace {

struct ShardFile {
  std::filesystem::path path;
  Record identity;  ///< What identity_of gives.
};

/// What the shards of one fit agree on, without the sums, which are read one shard at a time.
Record identity_of(const Record& shard) {
  auto identity = shard.part("shard");
  (void)identity.take_part("sums");
  return identity;
}

/// Throws invalid_file if it is no longer the file that was opened.
Record read_again(const ShardFile& shard) {
  auto record = detail::read_archive(shard.path).record;
  if (identity_of(record).first_difference(shard.identity)) {
    fail(ErrorCode::invalid_file, "{} changed while it was merged; merge again", shard.path.string());
  }
  return record;
}

/// Opens the shard files, keyed by shard index, so that their sums are always added in the same order.
std::map<std::int64_t, ShardFile> open_shards(const std::vector<std::filesystem::path>& paths) {
  std::map<std::int64_t, ShardFile> shards;
  std::int64_t count = 0;
  for (const auto& path : paths) {
    const auto record = detail::read_archive(path).record;
    if (!record.has("shard/index")) {
      fail(ErrorCode::invalid_file, "{} is not a shard of a fit; give the files that fit --shard wrote", path.string());
    }
    const auto index = detail::reading(path, [&] {
      count = record.integer("shard/source/count_of_shards", 1);
      return record.integer("shard/index", 0, count - 1);
    });
    const ShardFile own{.path = path, .identity = identity_of(record)};
    for (const auto* part : {"source", "form"}) {
      const auto& other = shards.empty() ? own : shards.begin()->second;
      if (const auto difference = detail::difference_of(own.identity.part(part), other.identity.part(part))) {
        fail(ErrorCode::invalid_file, "{} is of a fit with {} than {}; give the shards of one fit", path.string(),
             *difference, other.path.string());
      }
    }
    if (const auto [place, is_new] = shards.try_emplace(index, own); !is_new) {
      fail(ErrorCode::invalid_file, "shard {}/{} is repeated, in {} and {}; give each once", index, count,
           place->second.path.string(), path.string());
    }
  }
  constexpr std::size_t most_named = 100;
  std::vector<std::string> missing;
  for (std::int64_t index = 0; index < count && missing.size() < most_named; ++index) {
    if (!shards.contains(index)) {
      missing.push_back(detail::text("{}/{}", index, count));
    }
  }
  if (!missing.empty()) {
    fail(ErrorCode::invalid_file, "{} of the {} shards {} missing: {}; fit what is missing, and give all",
         count - std::ssize(shards), count, missing.size() == 1 ? "is" : "are", detail::list_text(missing, most_named));
  }
  return shards;
}

}  // namespace

void Laplace::fit_shard(const Data& data, const std::filesystem::path& path) const {
  detail::guarded([&] {
    detail::Runner runner(*state_->model, state_->options.execution.autocast);
    const detail::PlainMode mode;
    const auto partial = fit_one_shard(runner, data, state_->options);
    Record record;
    record.put_integer("shard/index", data.description().shard.index);
    record.put_part("shard/source", partial.source);
    record.put_part("shard/form", partial.fit.store_form());
    record.put_part("shard/sums", partial.sums);
    record.put_part("options", detail::store_options(state_->options));
    record.put_part("fit", partial.fit.store());
    runner.set_examples(detail::single_items);
    record.put_part("network", store_network(runner, partial.fit, path));
    write_fit_file(path, record);
  });
}

Laplace merge(const std::vector<std::filesystem::path>& paths, const Execution& execution, at::Device device) {
  if (paths.empty()) {
    fail(ErrorCode::invalid_argument, "there is nothing to merge; give the files that fit_shard wrote");
  }
  detail::validate(execution);
  detail::linalg::require_device(device);
  return detail::guarded([&] {
    const detail::PlainMode mode;
    auto state = std::make_unique<Laplace::State>();
    detail::ShardFit partial{};
    for (const auto& [index, shard] : open_shards(paths)) {
      const auto record = read_again(shard);
      const bool is_first = state->model == nullptr;
      state->model = is_first ? network_in(record, shard.path) : state->model;
      detail::reading(shard.path, [&] {
        if (is_first) {
          std::tie(partial.fit, state->options) = read_fit(record, *state->model, true);
        } else {
          partial.fit.audits.add(detail::read_audits(record.part("fit")));
          detail::add_new(partial.fit.messages, detail::read_messages(record.part("fit/messages")));
        }
        partial.sums.add(widened(record.part("shard/sums")));
      });
    }
    state->options.execution = execution;
    state->options.execution.team.reset();
    state->model->to(device);
    std::shared_ptr<const detail::Fit> found;
    {
      detail::Runner runner(*state->model, execution.autocast, partial.fit.output);
      runner.set_examples(detail::examples_of(partial.fit.likelihood));
      found = std::make_shared<detail::Fit>(finish_shards(runner, std::move(partial), state->options));
    }
    adopt_fit(*state, found);
    return Laplace(std::move(state));
  });
}

}  // namespace laplace
