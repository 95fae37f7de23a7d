#pragma once

#include <nlohmann/json.hpp>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "model/building/graph_builder.h"
#include "model/import/zip_file.h"

/// The parts of the torch.export importer. Its schema is torch/_export/serde/schema.py in PyTorch.
/// Malformed JSON surfaces as any std::exception, which read_model_file turns into invalid_file.
namespace laplace::detail::pt2 {

using Json = nlohmann::json;

/// Throws invalid_file if the text is past the limits on size and nesting, before any of it is parsed.
void check_json_limits(std::string_view json);
Json parse_json(std::string_view json, const Json::parser_callback_t& callback = nullptr);
/// The library's own conversion would cast any real number, in range or not. Throws invalid_file.
std::int64_t integer_of(const Json& number);

/// A size or a stride as it was in the example that the network was exported with.
std::int64_t example_size(const Json& size);

/// One alternative of the schema's unions, such as {"as_int": 3}.
struct Union {
  explicit Union(const Json& json);
  std::string kind;
  const Json& value;
};

/// Throws unsupported_network.
at::ScalarType dtype_of(const Json& number);

/// The file's parameters, buffers and constants, on the CPU. Names of one piece of memory get the same tensor.
class Payloads {
 public:
  Payloads(const ZipFile& file, const std::string& model);
  Parameter read(const std::string& name);
  /// In the order of named_parameters(). The graph of a strict export has only those that it uses, in order of use.
  [[nodiscard]] const std::vector<std::string>& parameter_names() const { return parameter_names_; }

 private:
  const ZipFile& file_;
  std::map<std::string, std::pair<std::string, Json>> entries_;  // name to folder and description
  std::vector<std::string> parameter_names_;
  std::map<std::string, at::Tensor> storages_;
  std::map<std::string, at::Tensor> tensors_;
  double copyable_bytes_ = 64 << 20;  // many views, or one with a stride of 0, can be far larger than their storage
};

/// One tensor input of an exported program.
struct ExportedInput {
  std::string name;
  ValueId value;
  const Json* sizes;
  std::vector<std::string> spellings;  ///< What guards call it, such as "L['batch']['x']" or "L['flat_args'][0]".
};

/// Makes the program refuse the sizes for which the exporter did not follow the network, and returns the batch sizes
/// for which it did. Outside them the graph may be the wrong branch.
BatchLimits require_exported_sizes(GraphBuilder& builder, const Json& program,
                                   const std::vector<ExportedInput>& inputs);

/// Adds a graph's nodes, given the values of its inputs, and returns its outputs.
Values translate_graph(GraphBuilder& builder, const Json& graph, const Values& inputs);

}  // namespace laplace::detail::pt2
