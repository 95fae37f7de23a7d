#include <algorithm>
#include <set>
#include <utility>

#include "posterior/gp/gp.h"

namespace laplace::detail {
namespace {

/// Keeps each run of gradients under a key that sorts by row.
class GpEstimator : public Estimator {
 public:
  void add_batch(const FitBatch& batch) override {
    int chunk = 0;
    batch.linearization.pull_back(batch.root, [&](const Jacobian& jacobian) {
      batch.has_added = true;
      runs_.put_part(text("{:012}.{:09}", batch.first_row, chunk++), store_run(jacobian));
    });
  }

  Record take_sums() override { return std::exchange(runs_, {}); }

 private:
  Record runs_;
};

bool have_one_form(const Record& a, const Record& b) {
  return std::ranges::equal(a.values(), b.values(), [](const auto& x, const auto& y) {
    return x.first == y.first &&
           std::get<Tensor>(x.second).sizes().slice(1) == std::get<Tensor>(y.second).sizes().slice(1);
  });
}

/// Joins runs of one form, since each pair of runs costs a product of its own.
std::vector<Record> joined_runs(const Record& sums) {
  constexpr std::int64_t most_gradients = 1024;
  std::set<std::string> keys;
  for (const auto& entry : sums.values()) {
    keys.insert(entry.first.substr(0, entry.first.find('/')));
  }
  std::vector<Record> runs;
  for (const auto& key : keys) {
    const auto run = sums.part(key);
    const auto open = std::ranges::find_if(runs, [&](const Record& other) {
      return other.tensor("rows").size(0) * other.tensor("rows").size(1) < most_gradients && have_one_form(run, other);
    });
    if (open == runs.end()) {
      runs.push_back(run);
      continue;
    }
    for (const auto& entry : run.values()) {
      open->put(entry.first, at::cat({open->tensor(entry.first), run.tensor(entry.first)}));
    }
  }
  return runs;
}

class GpFitter : public Fitter {
 public:
  explicit GpFitter(FitSetup setup) : setup_(std::move(setup)) {}

  [[nodiscard]] std::unique_ptr<Estimator> estimator() const override { return std::make_unique<GpEstimator>(); }

  std::shared_ptr<const FittedCurvature> end_pass(Record sums, Notes& notes) override {
    Gradients gradients;
    for (const auto& run : joined_runs(std::exchange(sums, {}))) {
      gradients.runs.push_back(read_run(run, *setup_.selection));
    }
    const auto ones = std::vector(setup_.selection->pieces.size(), 1.0);
    const auto pairs = kernel_eigenpairs(gradients.on(setup_.options.device()).kernel(ones));
    notes.warn(
        "the gp structure stores training inputs, as the chosen layers see them; share its archive only with those who "
        "may see that data");
    return gp_curvature(gradients.on(at::kCPU), {.values = pairs.values.cpu(), .vectors = pairs.vectors.cpu()},
                        setup_.selection);
  }

 private:
  FitSetup setup_;
};

}  // namespace

Footprint gp_footprint(const FitSetup& setup) {
  const auto rows = static_cast<double>(std::min(setup.size, setup.rows));
  const auto gradients = rows * setup.gradients;
  const auto dense_bytes = 8 * setup.gradients * static_cast<double>(setup.selection->count());
  return {.peak = (40 * gradients * gradients) + (3 * rows * std::min(setup.example_bytes, dense_bytes)),
          .cubes = gradients * gradients * gradients};
}

std::unique_ptr<Fitter> gp_fitter(const FitSetup& setup) {
  return std::make_unique<GpFitter>(setup);
}

}  // namespace laplace::detail
