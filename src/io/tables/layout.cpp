#include "io/tables/layout.h"

#include <algorithm>
#include <exception>
#include <map>
#include <set>

#include "core/text.h"
#include "io/encoding.h"
#include "io/numbers.h"
#include "io/tables/records.h"

namespace laplace::detail {
namespace {

constexpr std::size_t kSampleRows = 200;
constexpr std::size_t kSampleBytes = 1U << 20U;
constexpr std::size_t kLeastSampleRows = 4;

struct SampledRow {
  std::int64_t line = 0;
  std::vector<std::string> cells{};  ///< Up to the last that is not blank.
  std::size_t numbers = 0;
};

/// The first rows, as one separator splits them.
struct TableSample {
  char separator = ',';
  std::vector<SampledRow> rows{};
  std::size_t number_bytes = 0;  ///< In rows that the separator splits. The right one leaves the most.
  std::size_t split_rows = 0;
  std::exception_ptr failure{};  ///< What ended the sample early. Under a wrong separator it means nothing.
};

TableSample sample_table(const Bytes& bytes, char separator, std::int64_t first_line) {
  TableSample sample{.separator = separator};
  Records records(bytes, separator);
  std::size_t size = 0;
  try {
    while (sample.rows.size() < (size < kSampleBytes ? kSampleRows : kLeastSampleRows) && records.next()) {
      if (records.line() < first_line) {
        continue;
      }
      const bool is_split = records.cells().size() > 1;
      auto& row = sample.rows.emplace_back(SampledRow{.line = records.line()});
      for (const auto& cell : records.cells()) {
        row.cells.emplace_back(trimmed(cell.value()));
        size += cell.raw.size() + 1;
        if (is_number(cell.raw)) {
          ++row.numbers;
          sample.number_bytes += is_split ? cell.raw.size() : 0;
        }
      }
      sample.split_rows += is_split ? 1 : 0;
      if (separator == ' ' && row.cells.size() > 1 && row.cells.front() == "#") {  // how numpy.savetxt marks a header
        row.cells.erase(row.cells.begin());
      }
      while (!row.cells.empty() && row.cells.back().empty()) {
        row.cells.pop_back();
      }
    }
  } catch (const Error&) {
    sample.failure = std::current_exception();
  }
  return sample;
}

/// One name above rows like 1,5 heads one column with decimal commas.
bool is_one_column_with_commas(const TableSample& sample) {
  return sample.separator == ',' && sample.split_rows > 0 && sample.rows[0].cells.size() == 1 &&
         std::all_of(sample.rows.begin() + 1, sample.rows.end(),
                     [](const SampledRow& row) { return row.cells.size() <= 2 && row.numbers == row.cells.size(); });
}

TableSample best_sample(const Bytes& bytes, std::optional<std::int64_t> header_line) {
  const auto first_line = header_line.value_or(0);
  auto best = sample_table(bytes, ',', first_line);
  for (const char separator : {';', '\t', '|'}) {
    auto other = sample_table(bytes, separator, first_line);
    if (other.split_rows > 0 &&
        std::pair(other.number_bytes, other.split_rows) >= std::pair(best.number_bytes, best.split_rows)) {
      best = std::move(other);
    }
  }
  // Blanks part the cells only where nothing else finds a number, as in what numpy.savetxt writes.
  if (std::ranges::all_of(best.rows, [](const SampledRow& row) { return row.numbers == 0; })) {
    if (auto other = sample_table(bytes, ' ', first_line);
        !other.failure && other.number_bytes > 0 && best.split_rows <= 1) {
      return other;
    }
  }
  if (best.failure) {
    std::rethrow_exception(best.failure);
  }
  if (header_line != 0 && is_one_column_with_commas(best)) {
    return sample_table(bytes, '\t', first_line);
  }
  return best;
}

/// The row that holds the most `expected` names, and among equals the first of the widest. Null if no row holds any.
const SampledRow* header_by_names(const TableSample& sample, const std::vector<std::string>& expected) {
  std::set<std::string> keys;
  for (const auto& name : expected) {
    if (!is_number(name)) {
      keys.insert(loose_key(name));
    }
  }
  const SampledRow* best = nullptr;
  std::pair<std::ptrdiff_t, std::size_t> most{};
  for (const auto& row : sample.rows) {
    const std::pair score(
        std::ranges::count_if(row.cells, [&](const auto& cell) { return keys.contains(loose_key(cell)); }),
        row.cells.size());
    if (score.first > 0 && score > most) {
      best = &row;
      most = score;
    }
  }
  return best;
}

/// The first row that is as wide as rows with numbers usually are.
const SampledRow& header_by_width(const TableSample& sample) {
  std::map<std::size_t, std::size_t> counts;
  for (const auto& row : sample.rows) {
    counts[row.cells.size()] += row.numbers > 0 ? 1 : 0;
  }
  const auto usual =
      *std::ranges::max_element(counts, {}, [](const auto& entry) { return std::pair(entry.second, entry.first); });
  return *std::ranges::find_if(sample.rows, [&](const auto& row) { return row.cells.size() >= usual.first; });
}

}  // namespace

TableLayout find_layout(const Bytes& bytes, const std::vector<std::string>& expected,
                        std::optional<std::int64_t> header_line) {
  const auto sample = best_sample(bytes, header_line);
  if (header_line > 0 && (sample.rows.empty() || sample.rows[0].line != header_line)) {
    fail(ErrorCode::invalid_data, "'{}' has no header on line {}; correct --header", bytes.name, *header_line);
  }
  if (sample.rows.empty()) {
    fail(ErrorCode::invalid_data, "'{}' has no rows", bytes.name);
  }
  TableLayout layout{.separator = sample.separator};
  if (header_line == 0) {
    for (std::size_t column = 1; column <= sample.rows[0].cells.size(); ++column) {
      layout.names.push_back(std::to_string(column));
    }
    return layout;
  }
  const auto* header = header_line ? sample.rows.data() : header_by_names(sample, expected);
  if (header == nullptr) {
    header = &header_by_width(sample);
    if (header->numbers == header->cells.size()) {
      fail(ErrorCode::invalid_data,
           "'{}', line {}: the first full row holds only numbers. Give --header 0 if the table has no header (its "
           "columns are then called 1, 2, ...), or --header LINE for the line with the names",
           bytes.name, header->line);
    }
  }
  layout.header_line = header->line;
  layout.has_title = header != sample.rows.data();
  layout.names = header->cells;
  return layout;
}

}  // namespace laplace::detail
