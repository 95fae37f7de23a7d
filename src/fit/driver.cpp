#include "fit/driver.h"

#include <utility>

#include <set>

#include "fit/checks/refusals.h"
#include "fit/distributed/team.h"
#include "fit/records/checkpoint.h"
#include "fit/records/identity.h"
#include "fit/stages.h"
#include "fit/subset.h"
#include "fit/summing.h"

namespace laplace::detail {
namespace {

/// The fit must start again, with what it has added to its Hindsight.
struct Restart {};

/// Runs the passes that the stages ask for, alone or in a team, and keeps the checkpoint.
class Driver {
 public:
  Driver(Runner& runner, const Data& data, const Options& options, const Fit* earlier, Hindsight& hindsight)
      : runner_(runner),
        data_(data),
        options_(options),
        execution_(options.execution),
        hindsight_(hindsight),
        stages_(runner, options, earlier, hindsight) {
    if (earlier == nullptr) {
      stages_.name_after(data.description());
    }
  }

  Fit run() && {
    while (!stages_.is_done()) {
      auto sums = pass();
      if (execution_.team) {
        stages_.end_pass(summed_over(*execution_.team, std::exchange(sums, {})), is_leader());
        follow_leader();
      } else {
        stages_.end_pass(std::move(sums), /*is_leader=*/true);
      }
    }
    return std::move(stages_).result();
  }

  FitShare share() && {
    auto sums = pass();
    auto fit = std::move(stages_).result();
    fit.rows = static_cast<std::int64_t>(sums.tensor("rows").item<double>());
    return {.fit = std::move(fit), .source = source_, .sums = std::move(sums)};
  }

 private:
  [[nodiscard]] bool is_leader() const { return data_.description().shard.index == 0; }

  /// One process factorises for all: on two CPUs an eigenvector may differ in sign, and sums would then be nonsense.
  void follow_leader() {
    const auto state = from_leader(*execution_.team, is_leader() ? stages_.fitter_state() : Record());
    if (!is_leader()) {
      stages_.restore_fitter(state);
    }
  }

  void start(const Slice& sample) {
    stages_.survey(sample, data_.description().rows);
    source_ = source_of(options_, stages_.fit(), data_.description());
    if (execution_.checkpoint) {
      auto own = source_;
      own.put_integer("shard", data_.description().shard.index);
      checkpointer_.emplace(*execution_.checkpoint, own, execution_);
    }
    stages_.begin(checkpointer_ ? checkpointer_->stage() : Record());
    if (checkpointer_) {
      checkpointer_->require_form(stages_.fit().store_form());
    }
    if (execution_.team) {
      for (const auto& own : {source_, stages_.fit().store_form()}) {
        if (const auto difference = difference_of(own, from_leader(*execution_.team, own))) {
          fail(ErrorCode::invalid_argument, "process {} has {} than process 0; give all the same inputs and options",
               data_.description().shard.index, *difference);
        }
      }
      follow_leader();
    }
    has_started_ = true;
  }

  /// What keeps the fit from starting again; empty if nothing does.
  [[nodiscard]] std::string_view hindrance() const {
    if (execution_.team || data_.description().shard.count > 1) {
      return "other processes share the fit";
    }
    if (execution_.checkpoint) {
      return "the checkpoint holds them";
    }
    return data_.description().repeatable ? "" : "the data can be read only once";
  }

  /// Runs one pass and returns its sums. If an audit fails, or later rows use the weights in a new way, it throws
  /// Restart where the fit can start again, and otherwise fails or warns.
  Record pass() {
    const auto learn = [&] {
      auto names = stages_.learn_later_uses(hindsight_);
      if (!names.empty() && hindrance().empty()) {
        throw Restart();  // NOLINT(*-exception-baseclass): with_restarts catches it
      }
      return names;
    };
    Record sums;
    try {
      sums = pass_within_memory();
    } catch (const AuditFailure& failure) {
      const bool needs_new_selection = !failure.precautions.dense.empty() && stages_.is_update();
      if (!hindrance().empty() || needs_new_selection) {
        failure.stop(needs_new_selection ? "an update keeps the form of its fit" : hindrance());
      }
      hindsight_.precautions.apart |= failure.precautions.apart;
      hindsight_.precautions.dense.insert(failure.precautions.dense.begin(), failure.precautions.dense.end());
      hindsight_.causes.push_back(failure.cause);
      if (std::ssize(hindsight_.causes) == most_attempts) {
        failure.stop("that has been tried");
      }
      throw Restart();  // NOLINT(*-exception-baseclass)
    } catch (const Error& error) {
      if (error.code() == ErrorCode::unsupported_network) {  // as when a layer with Kronecker factors gets another use
        (void)learn();
      }
      throw;
    }
    if (const auto names = learn(); !names.empty()) {
      stages_.warn_of_later_uses(names);
    }
    return sums;
  }

  Record pass_within_memory() {
    for (;;) {
      try {
        const auto subset = stages_.subset_size();
        return subset == 0
                   ? try_pass(data_, /*is_whole=*/true)
                   : try_pass(random_subset(data_, stages_.fit().rows, subset, options_.seed), /*is_whole=*/false);
      } catch (const SpoiledSums& spoiled) {
        if (spoiled.rows == 1 || !data_.description().repeatable) {
          fail(ErrorCode::too_large, "the device ran out of memory with {} rows in a batch; set a lower memory budget",
               spoiled.rows);
        }
        execution_.batch_size = spoiled.rows / 2;
      }
    }
  }

  Record try_pass(const Data& data, bool is_whole) {
    Record sums;
    std::optional<Summing> summing;
    Checkpointer* keeper = nullptr;
    const auto schedule = [&](const Slice& sample) {
      if (!has_started_) {
        start(sample);
      }
      if (!summing) {
        summing.emplace(stages_.task());
        keeper = is_whole && checkpointer_ ? &*checkpointer_ : nullptr;
        sums = keeper != nullptr ? keeper->begin_pass() : Record();
      }
      return plan_schedule(stages_.fit().cost(runner_, sample.batch.inputs, sample.first_row), stages_.task().demand,
                           runner_, execution_);
    };
    const auto work = [&](const Slice& slice) {
      if (keeper != nullptr) {
        return keeper->see(slice, [&](const Slice& rest) { summing->add(rest); }, data.description().first_row);
      }
      summing->add(slice);
      return Delivery();
    };
    const auto on_rest = [&](std::int64_t rows_done) {
      stages_.observe(rows_done);
      if (keeper != nullptr && keeper->is_due()) {
        summing->empty_into(sums);
        sums = widened(sums);
        keeper->save(stages_.fit().store_form(), stages_.state(), sums);
      }
    };
    run_pass(data,
             {.stage = "fit",
              .needs_targets = true,
              .check_header =
                  [&](const Inputs& header) { InputForm::check_header(runner_.model(), header, options_.likelihood); },
              .schedule = schedule,
              .work = work,
              .on_rest = on_rest},
             execution_);
    summing.value().empty_into(sums);
    if (keeper != nullptr) {
      keeper->end_pass();
    }
    return sums;
  }

  Runner& runner_;
  const Data& data_;
  const Options& options_;
  Execution execution_;
  Hindsight& hindsight_;
  Stages stages_;
  bool has_started_ = false;
  Record source_;
  std::optional<Checkpointer> checkpointer_;
};

/// Calls `finish` on a new Driver until it ends without a Restart. A message that repeats reaches the user only once.
template <typename Finish>
auto with_restarts(Runner& runner, const Data& data, Options options, const Fit* earlier, const Finish& finish) {
  std::set<std::string> heard;
  if (options.execution.on_message) {
    options.execution.on_message = [&heard, listener = options.execution.on_message](const Message& message) {
      if (heard.insert(message.text).second) {
        listener(message);
      }
    };
  }
  Hindsight hindsight;
  for (;;) {
    try {
      return finish(Driver(runner, data, options, earlier, hindsight));
    } catch (const Restart&) {  // NOLINT(bugprone-empty-catch): the loop goes on
    }
  }
}

}  // namespace

Fit fit_curvature(Runner& runner, const Data& data, const Options& options) {
  require_passes(options, data.description());
  return with_restarts(runner, data, options, nullptr, [](Driver&& driver) { return std::move(driver).run(); });
}

Fit update_curvature(Runner& runner, const Fit& earlier, const Data& data, const Options& options) {
  require_updatable(options);
  return with_restarts(runner, data, options, &earlier, [](Driver&& driver) { return std::move(driver).run(); });
}

FitShare fit_share(Runner& runner, const Data& data, const Options& options) {
  require_shardable(options, data.description());
  return with_restarts(runner, data, options, nullptr, [](Driver&& driver) { return std::move(driver).share(); });
}

Fit finish_share(Runner& runner, FitShare share, const Options& options) {
  require_shardable(options, {});
  share.fit.rows = 0;
  Stages stages(runner, options, &share.fit);
  stages.begin({});
  stages.end_pass(std::move(share.sums), /*is_leader=*/true);
  return std::move(stages).result();
}

}  // namespace laplace::detail
