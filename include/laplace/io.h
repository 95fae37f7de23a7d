#pragma once

#include <laplace/data.h>
#include <laplace/export.h>
#include <laplace/options.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace laplace {

/// What read_data takes from a file. Names match whatever their letter case, spaces and underscores.
struct ReadOptions {
  bool with_targets = true;             ///< False for data to predict on: targets are neither needed nor read.
  std::filesystem::path labels{};       ///< A file with the targets, for data that has none of its own.
  std::vector<std::string> targets{};   ///< A table's target columns, or the tensor to use in place of `y`.
  std::vector<std::string> features{};  ///< The input columns or tensors. Empty means all that have no other use.
  std::vector<std::string> classes{};   ///< The classes in output order. A table's target may hold these names.
  Data::Description fitted{};           ///< A fit's names. For a table they stand in for those above that are empty.

  std::optional<std::int64_t> header{};  ///< A table's header line, from 1; 0 if it has none. Found unless given.
  std::optional<char> decimal{};         ///< A table's decimal mark, '.' or ','. Found unless given.
  std::vector<std::string> keep{};       ///< A table's columns to pass to `on_kept`, as text.
  /// Gets those cells of each row, before the batch with that row is visited.
  std::function<void(std::vector<std::string>)> on_kept{};
  std::function<void(const Message&)> on_message{};  ///< Says what the reader inferred or passed over.
  /// Gives only this part of the rows; the parts' sizes differ by at most one. Also sets Description::checksum.
  std::optional<Shard> shard{};
};

/// Opens a safetensors, npz, npy, IDX, CSV or TSV file, gzipped or not, whose rows are then read as they are needed.
/// The result knows its number of rows. Opening and reading throw invalid_file, invalid_data or invalid_argument.
LAPLACE_API Data read_data(const std::filesystem::path& path, const ReadOptions& options = {});

/// Some rows of one named result: numbers, or in a table text.
struct Field {
  std::string name{};
  at::Tensor values{};                ///< [rows, ...]. Undefined for text.
  std::vector<std::string> labels{};  ///< What a table calls the values of one row, in place of their positions.
  std::vector<std::string> text{};    ///< One for each row.
};

/// Where some results came from, if they are one part of a job. The file keeps it for merge_results.
struct ResultPart {
  Data::Description data{};         ///< Its shard and checksum count.
  std::filesystem::path archive{};  ///< Its content counts.
  std::string settings{};           ///< All else that the parts must agree on, in words for an error message.
};

namespace detail {
class Sink;
}

/// Writes results some rows at a time. A file appears, whole, at commit; until then an existing one stays as it is.
class LAPLACE_API Writer {
 public:
  /// A .safetensors, .npz, .csv or .tsv file that will hold `rows` rows. Throws invalid_argument or io.
  Writer(const std::filesystem::path& path, std::int64_t rows, const std::optional<ResultPart>& part = {});
  /// CSV to a stream, which must outlive this object. Throws invalid_argument.
  Writer(std::ostream& stream, std::int64_t rows, const std::optional<ResultPart>& part = {});
  Writer(Writer&& other) noexcept;
  Writer& operator=(Writer&& other) noexcept;
  ~Writer();

  /// Each call gives the same fields, with the same types and shapes but for the rows. Throws invalid_argument or io.
  void write(const std::vector<Field>& fields);
  /// Ends the output. Throws invalid_argument unless all rows were written, or io.
  void commit();

 private:
  std::unique_ptr<detail::Sink> sink_;
};

/// Joins files that were written with a ResultPart, in any order, into what one Writer would have written, and returns
/// the number of rows. Throws invalid_file, naming a part that is missing, repeated or of another job, or as Writer
/// does.
LAPLACE_API std::int64_t merge_results(const std::vector<std::filesystem::path>& parts,
                                       const std::filesystem::path& path);
/// The same, as CSV to a stream.
LAPLACE_API std::int64_t merge_results(const std::vector<std::filesystem::path>& parts, std::ostream& stream);

/// Replaces a file all at once, or leaves it as it is. Throws invalid_argument or io.
LAPLACE_API void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace laplace
