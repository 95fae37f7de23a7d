#pragma once

#include <nlohmann/json.hpp>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "model/building/graph_builder.h"
#include "model/import/zip_file.h"

/// The parts of the torch.export importer, whose entry point is import_pt2. A .pt2 file is a zip of raw tensors and a
/// graph in JSON, whose schema is torch/_export/serde/schema.py in PyTorch. Malformed JSON surfaces as any
/// std::exception, which read_model_file turns into invalid_file.
namespace laplace::detail::pt2 {

using Json = nlohmann::json;

/// Throws invalid_file if the text is too long or too deeply nested to parse safely.
void check_json_limits(std::string_view json);
/// Parses `json` after check_json_limits has passed it.
Json parse_json(std::string_view json, const Json::parser_callback_t& callback = nullptr);
/// A JSON integer, clamped to INT64_MAX. Throws invalid_file for anything else, where nlohmann's own conversion would
/// cast a real number, in range or not.
std::int64_t integer_of(const Json& number);

/// The value that a size or a stride, symbolic or fixed, had in the example that the network was exported with.
std::int64_t example_size(const Json& size);

/// A value of one of the schema's union types: {"as_int": 3} has the `kind` "as_int" and the `value` 3. It refers to
/// the JSON that it was made from.
struct Union {
  explicit Union(const Json& json);
  std::string kind;
  const Json& value;
};

/// The element type with this number in the export schema. Throws unsupported_network for rare ones, such as float8.
at::ScalarType dtype_of(const Json& number);

/// Reads the file's parameters, buffers and constants, onto the CPU. Names for the same view of the same stored values
/// get one tensor, so that tied weights stay tied.
class Payloads {
 public:
  /// `model` is the exported program's name within `file`, which must outlive this object.
  Payloads(const ZipFile& file, const std::string& model);
  /// The tensor of this name. Throws invalid_file, or unsupported_network if it is not a plain dense tensor.
  Parameter read(const std::string& name);
  /// The names of all parameters, in the order of named_parameters(). The graph cannot supply them: that of a strict
  /// export lists only those that it uses, in order of use.
  [[nodiscard]] const std::vector<std::string>& parameter_names() const { return parameter_names_; }

 private:
  const ZipFile& file_;
  std::map<std::string, std::pair<std::string, Json>> entries_;  // name to folder and description
  std::vector<std::string> parameter_names_;
  std::map<std::string, at::Tensor> storages_;
  std::map<std::string, at::Tensor> tensors_;
  // What may still be spent on copies of views. Many views, or one with a stride of 0, can far exceed their storage.
  double copyable_bytes_ = 64 << 20;
};

/// One tensor input of an exported program.
struct ExportedInput {
  std::string name;
  ValueId value;
  const Json* sizes;  ///< The input's sizes in the file's JSON, each fixed or symbolic.
  /// The names by which the exporter's guards refer to the input, such as "L['batch']['x']" or "L['flat_args'][0]".
  std::vector<std::string> spellings;
};

/// Adds checks that refuse inputs of sizes for which the export is not valid, and returns the batch sizes for which it
/// is. At other sizes the original network might have taken another branch.
BatchLimits require_exported_sizes(GraphBuilder& builder, const Json& program,
                                   const std::vector<ExportedInput>& inputs);

/// Adds a graph's nodes, given the values of its inputs, and returns its outputs.
Values translate_graph(GraphBuilder& builder, const Json& graph, const Values& inputs);

}  // namespace laplace::detail::pt2
