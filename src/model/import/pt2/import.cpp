#include <algorithm>
#include <set>

#include "core/text.h"
#include "model/import/importers.h"
#include "model/import/output_choice.h"
#include "model/import/pt2/pt2.h"
#include "model/tied.h"

namespace laplace::detail {
namespace pt2 {
namespace {

constexpr int schema_major = 8;
constexpr std::size_t longest_path = 1024;  // every leaf below it has a copy

// A container's keys, if it has any: a dictionary or ModelOutput lists them, and a dataclass lists them first.
std::vector<std::string> keys_of(const Json& spec, const Json& module) {
  const auto context = spec.at("context").is_string() ? spec.at("context").get<std::string>() : "";
  check_json_limits(context);
  const auto parsed = Json::parse(std::string_view(context), nullptr, /*allow_exceptions=*/false);
  const auto* keys = &parsed;
  if (const auto tuples = module.find("treespec_namedtuple_fields");
      tuples != module.end() && tuples->contains(context)) {
    keys = &tuples->at(context).at("field_names");
  } else if (parsed.is_array() && !parsed.empty() && parsed.front().is_array()) {
    keys = &parsed.front();
  }
  std::vector<std::string> result;
  for (std::size_t i = 0; keys->is_array() && i < keys->size(); ++i) {
    const auto& key = keys->at(i);
    result.push_back(key.is_number() ? key.dump() : key.is_string() ? key.get<std::string>() : "");
  }
  return result;
}

// How Python reaches each leaf of a pytree from its root, such as "['ids'][0]", in the order of list_leaves.
void list_subscripts(const Json& spec, const Json& module, const std::string& path, std::vector<std::string>& leaves) {
  if (spec.at("type").is_null()) {
    leaves.push_back(path);
    return;
  }
  const auto type = spec.at("type").get<std::string>();
  const auto keys = keys_of(spec, module);
  const auto& children = spec.at("children_spec");
  for (std::size_t i = 0; i < children.size(); ++i) {
    const bool is_mapping = type.ends_with("dict") || type.ends_with("Dict");
    const auto step = keys.size() != children.size() ? text("[{}]", i)
                      : is_mapping                   ? text("['{}']", keys[i])
                                                     : "." + keys[i];
    list_subscripts(children.at(i), module, path + step, leaves);
  }
}

// The leaves of a pytree, in the order in which the graph takes or returns them.
void list_leaves(const Json& spec, const Json& module, const OutputChoice& path, std::vector<OutputChoice>& leaves) {
  if (std::ranges::count(path.position, '.') > deepest_block || path.name.size() > longest_path) {
    fail(ErrorCode::invalid_file, "its inputs or outputs are nested too deeply, or have very long names");
  }
  if (spec.at("type").is_null()) {
    leaves.push_back(path);
    return;
  }
  const auto keys = keys_of(spec, module);
  const auto& children = spec.at("children_spec");
  for (std::size_t i = 0; i < children.size(); ++i) {
    list_leaves(children.at(i), module, path.child(i, keys.size() == children.size() ? keys[i] : ""), leaves);
  }
}

class Importer {
 public:
  Importer(const ZipFile& file, const std::string& name, const Json& program)
      : program_(program),
        module_(program.at("graph_module")),
        graph_(module_.at("graph")),
        call_(module_.at("module_call_graph").at(0).at("signature")),
        payloads_(file, name) {}

  Graph read(const std::string& output) && {
    const auto outputs = translate_graph(builder_, graph_, add_inputs());
    const auto names = leaves("out_spec");
    const auto& specs = module_.at("signature").at("output_specs");
    std::vector<OutputChoice> choices;
    Values candidates;
    for (std::size_t i = 0, leaf = 0; i < specs.size(); ++i) {
      const Union spec(specs.at(i));
      if (spec.kind == "buffer_mutation" || spec.kind == "parameter_mutation") {
        fail(ErrorCode::unsupported_network,
             "the network changes its own tensors as it runs, as in training mode. Call .eval() on it first, then "
             "export it. An embedding with max_norm needs an export without run_decompositions()");
      }
      if (spec.kind != "user_output") {
        continue;
      }
      if (spec.value.at("arg").contains("as_tensor")) {
        choices.push_back(names.at(leaf));
        candidates.push_back(outputs.at(i));
      }
      ++leaf;
    }
    // The exporter assumes that a varying size is not 1, where squeeze() would also drop that axis.
    const auto squeezes_all = [](const Json& node) { return node.at("target") == "torch.ops.aten.squeeze.default"; };
    if (batch_.least == 1 && batch_.most > 1 &&
        std::any_of(graph_.at("nodes").begin(), graph_.at("nodes").end(), squeezes_all)) {
      batch_.least = 2;
    }
    return std::move(builder_).finish(candidates[pick_output(choices, output)], batch_);
  }

 private:
  [[nodiscard]] std::vector<OutputChoice> leaves(const char* which) const {
    std::vector<OutputChoice> result;
    list_leaves(parse_json(call_.at(which).get<std::string>()).at(1), module_, {}, result);
    return result;
  }

  Values add_inputs() {
    const auto& specs = module_.at("signature").at("input_specs");
    const auto paths = leaves("in_spec");
    std::vector<std::string> subscripts;
    list_subscripts(parse_json(call_.at("in_spec").get<std::string>()).at(1), module_, "", subscripts);
    auto values = add_tensors(specs);
    for (std::size_t i = 0, leaf = 0; i < specs.size(); ++i) {
      const Union spec(specs.at(i));
      if (spec.kind == "user_input" && spec.value.at("arg").contains("as_tensor")) {
        values[i] = add_input(spec.value.at("arg").at("as_tensor").at("name").get<std::string>(), paths.at(leaf));
        inputs_.back().spellings = spellings_of(subscripts.at(leaf), leaf, inputs_.back().name);
      } else if (spec.kind == "user_input" && Union(spec.value.at("arg")).kind.starts_with("as_sym")) {
        fail(ErrorCode::unsupported_network, "an input of the network is a number that may vary. Make it a tensor");
      }
      leaf += spec.kind == "user_input" || spec.kind == "constant_input" ? 1 : 0;
    }
    if (!inputs_.empty()) {
      batch_ = require_exported_sizes(builder_, program_, inputs_);
    }
    if (batch_.least > largest_least_batch) {
      fail(ErrorCode::unsupported_network,
           "it was exported for batches of {} rows, and the limit is {}; export it with a dynamic batch size",
           batch_.least, largest_least_batch);
    }
    if (inputs_.empty() || batch_.least > batch_.most) {
      fail(ErrorCode::unsupported_network,
           "the network needs inputs that all have the examples along their first axis");
    }
    return values;
  }

  // One value for each of `specs`: None for those that are not stored tensors.
  Values add_tensors(const Json& specs) {
    Values values(specs.size(), builder_.constant({}));
    for (const auto& [kind, role] : {std::pair{"parameter", TensorRole::parameter},
                                     {"buffer", TensorRole::buffer},
                                     {"tensor_constant", TensorRole::constant}}) {
      auto names = role == TensorRole::parameter ? payloads_.parameter_names() : std::vector<std::string>();
      std::map<std::size_t, std::string> used;
      for (std::size_t i = 0; i < specs.size(); ++i) {
        if (specs.at(i).contains(kind)) {
          used[i] = names.emplace_back(specs.at(i).at(kind).at(text("{}_name", kind)).get<std::string>());
        }
      }
      const auto ids = add_named(role, names);
      for (const auto& [i, name] : used) {
        values[i] = ids.at(name);
      }
    }
    return values;
  }

  NamedValues add_named(TensorRole role, const std::vector<std::string>& names) {
    std::vector<Parameter> tensors;
    std::set<std::string> seen;
    for (const auto& name : names) {
      if (seen.insert(name).second) {
        tensors.push_back(payloads_.read(name));
      }
    }
    NamedValues ids;
    for (auto& named : merge_tied(std::move(tensors))) {
      if (role != TensorRole::constant && !state_names_.insert(named.name).second) {
        fail(ErrorCode::invalid_file, "it has both a parameter and a buffer called '{}'", named.name);
      }
      named.value = named.value.detach();
      const auto id = ids[named.name] = builder_.tensor(role, named);
      std::ranges::for_each(named.aliases, [&](const auto& alias) { ids[alias] = id; });
    }
    return ids;
  }

  // A path is "0.N" for the Nth positional argument and "1.KEY" for a keyword, and goes on within a container.
  [[nodiscard]] std::string input_name(const std::string& placeholder, const OutputChoice& path) const {
    auto last = path.name.substr(path.name.rfind('.') + 1);
    if (last.find_first_not_of("0123456789") != std::string::npos) {
      return last;
    }
    const auto names = call_.find("forward_arg_names");
    const bool is_named = path.name == "0." + last && names != call_.end() && std::stoul(last) < names->size();
    return is_named ? names->at(std::stoul(last)).get<std::string>() : placeholder;
  }

  ValueId add_input(const std::string& placeholder, const OutputChoice& path) {
    const auto& meta = graph_.at("tensor_values").at(placeholder);
    const auto& sizes = meta.at("sizes");
    InputSpec spec{input_name(placeholder, path), dtype_of(meta.at("dtype")), std::vector<std::int64_t>()};
    if (std::ranges::count(inputs_, spec.name, &ExportedInput::name) > 0) {
      spec.name = placeholder;
    }
    if (sizes.empty()) {
      fail(ErrorCode::unsupported_network, "input '{}' is a scalar, and needs an axis of examples", spec.name);
    }
    for (std::size_t axis = 1; axis < sizes.size(); ++axis) {
      spec.shape->push_back(sizes.at(axis).contains("as_int") ? integer_of(sizes.at(axis).at("as_int")) : -1);
      if (spec.shape->back() < -1 || std::ssize(sizes) > most_program_axes) {
        fail(ErrorCode::invalid_file, "input '{}' has a negative size, or more than {} axes", spec.name,
             most_program_axes);
      }
    }
    const auto input = builder_.input(spec);
    inputs_.push_back({.name = spec.name, .value = input, .sizes = &sizes, .spellings = {}});
    return input;
  }

  // A strict export's guards count the leaves. Any other's start from forward's arguments, and the file does not have
  // the names of *args and **kwargs, so each name that its guards use is tried.
  [[nodiscard]] std::vector<std::string> spellings_of(const std::string& subscripts, std::size_t leaf,
                                                      const std::string& name) const {
    const bool is_positional = subscripts.starts_with("[0]");
    const auto within = subscripts.substr(std::min<std::size_t>(3, subscripts.size()));
    std::vector<std::string> spellings{text("L['flat_args'][{}]", leaf),
                                       is_positional ? text("L['{}']", name) : "L" + within};
    const auto names = call_.value("forward_arg_names", Json::array());
    const auto rest = within.substr(std::min(within.size() - 1, within.find(']')) + 1);
    const auto position = is_positional ? std::stoul(within.substr(1)) : SIZE_MAX;
    if (const auto argument = position < names.size() ? names.at(position).get<std::string>() : ""; !argument.empty()) {
      spellings.push_back(text("L['{}']{}", argument, rest));
      const auto mark = argument.rfind('_');  // "args_1" is the second of *args
      spellings.push_back(text("L['{}'][{}]{}", argument.substr(0, mark), argument.substr(mark + 1), rest));
    }
    for (const auto& guard :
         is_positional ? std::vector<std::string>() : program_.value("guards_code", std::vector<std::string>())) {
      for (auto end = guard.find(within + ".size()"); end != std::string::npos;
           end = guard.find(within + ".size()", end + 1)) {
        const auto start = guard.rfind("L['", end);
        if (const auto root = start == std::string::npos ? "" : guard.substr(start, end - start);
            std::ranges::count(root, '[') == 1 && root.ends_with("']") &&
            std::count(names.begin(), names.end(), root.substr(3, root.size() - 5)) == 0) {
          spellings.push_back(root + within);
        }
      }
    }
    return spellings;
  }

  const Json& program_;
  const Json& module_;
  const Json& graph_;
  const Json& call_;
  Payloads payloads_;
  GraphBuilder builder_;
  BatchLimits batch_;
  std::vector<ExportedInput> inputs_;
  std::set<std::string> state_names_;
};

}  // namespace
}  // namespace pt2

Graph import_pt2(const ZipFile& file, const std::string& output) {
  constexpr std::string_view folder = "models/";
  constexpr std::string_view extension = ".json";
  std::vector<std::string> names;
  for (const auto& [entry, index] : file.entries()) {
    if (entry.starts_with(folder) && entry.ends_with(extension)) {
      names.push_back(entry.substr(folder.size(), entry.size() - folder.size() - extension.size()));
    }
  }
  if (names.size() != 1) {
    fail(ErrorCode::invalid_file, "it holds {} exported programs. Write one with torch.export.save", names.size());
  }
  const auto program = pt2::parse_json(file.string(text("{}{}{}", folder, names[0], extension)));
  if (const auto major = pt2::integer_of(program.at("schema_version").at("major")); major != pt2::schema_major) {
    fail(ErrorCode::invalid_file,
         "it follows export schema {}, and laplace reads {}. Export it with PyTorch 2.10 to 2.14", major,
         pt2::schema_major);
  }
  return pt2::Importer(file, names[0], program).read(output);
}

}  // namespace laplace::detail
