#include "fit/records/checkpoint.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "core/atomic_file.h"
#include "core/batch.h"
#include "fit/records/identity.h"
#include "fit/records/options_record.h"
#include "serialization/archive.h"

namespace laplace::detail {

Checkpointer::Checkpointer(const Checkpoint& settings, Record source, const Execution& execution)
    : settings_(settings), source_(std::move(source)), execution_(execution) {
  const AtomicFile trial(settings.path);  // a place that cannot be written should fail now
  if (!std::filesystem::exists(settings.path)) {
    return;
  }
  saved_ = read_archive(settings.path).record.part("checkpoint");
  if (!saved_.has("digests") || saved_.integers("digests").size() != 4) {
    fail(ErrorCode::invalid_file, "{} is no checkpoint; name a new file for it", settings.path.string());
  }
  if (const auto difference = difference_of(source_, saved_.part("source"))) {
    refuse(*difference);
  }
  const auto& digests = saved_.integers("digests");
  resumed_ = {.rows = digests[0], .hash = static_cast<std::uint64_t>(digests[1])};
  whole_ = {.rows = digests[2], .hash = static_cast<std::uint64_t>(digests[3])};
  saved_.require(resumed_.rows > 0, "digests");
  Notes(execution.on_message).note("resuming from {}, {} rows into a pass", settings.path.string(), resumed_.rows);
}

void Checkpointer::refuse(std::string_view difference) const {
  fail(ErrorCode::invalid_file,
       "the checkpoint {} is of a fit with {}; give that fit's inputs, or remove the file to start anew",
       settings_.path.string(), difference);
}

void Checkpointer::require_form(const Record& form) const {
  if (const auto difference = saved_.values().empty() ? std::nullopt : difference_of(form, saved_.part("form"))) {
    refuse(*difference);
  }
}

std::optional<Record> Checkpointer::begin_pass() {
  seen_ = {};
  return resumed_.rows > 0 ? std::optional(saved_.part("sums")) : std::nullopt;
}

Checkpointer::Digest Checkpointer::digest_of(const Batch& batch) {
  auto tensors = batch.inputs.tensors;
  tensors.push_back(batch.targets);
  std::vector<std::uint64_t> hashes(batch.targets.size(0));
  for (const auto& tensor : hashes.empty() ? Tensors() : tensors) {
    const auto values = tensor.detach().cpu().to_dense().contiguous();
    const auto bytes = bytes_of(values);
    const auto row_bytes = bytes.size() / hashes.size();
    for (std::size_t row = 0; row < hashes.size(); ++row) {
      hashes[row] = hash_bytes(bytes.substr(row * row_bytes, row_bytes), hashes[row]);
    }
  }
  return {.rows = std::ssize(hashes), .hash = std::reduce(hashes.begin(), hashes.end())};
}

Delivery Checkpointer::see(const Slice& slice, const std::function<void(const Slice&)>& add,
                           std::int64_t first_row_of_data) {
  const auto rows = count_rows(slice.batch);
  const auto old_rows = std::clamp<std::int64_t>(resumed_.rows - (slice.first_row - first_row_of_data), 0, rows);
  auto rest = slice;
  rest.batch = some_rows(slice.batch, old_rows, rows);
  rest.first_row += old_rows;
  if (old_rows < rows) {
    add(rest);
  }
  return [this, parts = std::array{digest_of(some_rows(slice.batch, 0, old_rows)), digest_of(rest.batch)}] {
    for (const auto& part : parts) {
      seen_ = {.rows = seen_.rows + part.rows, .hash = seen_.hash + part.hash};
      if (seen_.rows == resumed_.rows && seen_ != resumed_) {
        refuse("other data, or its rows in another order");
      }
    }
  };
}

void Checkpointer::end_pass() {
  if (seen_.rows < resumed_.rows || (whole_.rows > 0 && seen_ != whole_)) {
    refuse("other data, or data that changes from pass to pass");
  }
  whole_ = seen_;
  resumed_ = {};
  saved_ = {};
}

bool Checkpointer::is_due() const {
  return seen_.rows > resumed_.rows &&
         (std::chrono::duration<double>(Clock::now() - saved_at_).count() >= settings_.seconds ||
          (execution_.cancelled && execution_.cancelled()));
}

void Checkpointer::save(const Record& form, const Record& stage, const Record& sums) {
  Record record;
  record.put_part("checkpoint/source", source_);
  record.put_part("checkpoint/form", form);
  record.put_part("checkpoint/stage", stage);
  record.put_part("checkpoint/sums", sums);
  record.put("checkpoint/digests", Record::Integers{seen_.rows, static_cast<std::int64_t>(seen_.hash), whole_.rows,
                                                    static_cast<std::int64_t>(whole_.hash)});
  write_fit_file(settings_.path, record);
  saved_at_ = Clock::now();
}

}  // namespace laplace::detail
