#include <ATen/ceil_div.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <numeric>

#include "core/atomic_file.h"
#include "core/tensor_memory.h"
#include "core/text.h"
#include "io/arrays/planned_array.h"
#include "io/encoding.h"

namespace laplace::detail {
namespace {

std::string json_string(const std::string& raw) {
  return nlohmann::json(to_utf8(raw)).dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace);
}

class SafetensorsSink final : public Sink {
 public:
  SafetensorsSink(const std::filesystem::path& path, std::int64_t rows) : Sink(rows), file_(path) {}

 private:
  void begin(const std::vector<Field>& fields) override {
    std::vector<PlannedArray> plans;
    plans.reserve(fields.size());
    for (const auto& field : fields) {
      plans.push_back(plan_array(field, total_rows()));
    }
    // The format allows no gaps, so the widest types go first to keep every tensor aligned.
    std::vector<std::size_t> order(fields.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair(-fields[i].values.element_size(), i); });

    std::string header;
    if (const auto mark = mark_text(); !mark.empty()) {
      header = text(R"({{"__metadata__":{{"{}":{}}})", kPartKey, json_string(mark));
    }
    std::uint64_t end = 0;
    next_.resize(fields.size());
    for (const auto i : order) {
      next_[i] = std::exchange(end, end + plans[i].bytes);
      header += text(R"({}{}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", header.empty() ? '{' : ',',
                     json_string(fields[i].name), plans[i].type.safetensors, plans[i].shape, next_[i], end);
    }
    header += '}';
    header.resize(at::round_up<std::size_t>(header.size(), 8), ' ');
    file_.append(packed(std::uint64_t{header.size()}) + header);
    for (auto& offset : next_) {
      offset += file_.size();
    }
  }

  void append(const std::vector<Field>& fields, std::int64_t /*rows*/) override {
    for (std::size_t i = 0; i < fields.size(); ++i) {
      file_.write_at(next_[i], bytes_of(fields[i].values));
      next_[i] += fields[i].values.nbytes();
    }
  }

  void finish() override { file_.commit(); }

  AtomicFile file_;
  std::vector<std::uint64_t> next_;
};

}  // namespace

std::unique_ptr<Sink> safetensors_sink(const std::filesystem::path& path, std::int64_t rows) {
  return std::make_unique<SafetensorsSink>(path, rows);
}

}  // namespace laplace::detail
