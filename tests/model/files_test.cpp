#include <gmock/gmock.h>
#include <torch/csrc/jit/serialization/pickle.h>
#include <torch/version.h>

#include <fstream>
#include <random>

#include "support.h"
#include "support/scratch.h"

namespace laplace::test {
namespace {

using testing::ElementsAre;

std::shared_ptr<Model> read_fixture(const std::string& name, const std::string& output = {}) {
  return detail::read_model_file(fixture(name), output);
}

struct PyTorchRun {
  Tensors inputs;
  at::Tensor output;
  std::map<std::string, at::Tensor> gradients;
};

std::vector<PyTorchRun> runs_of(const std::string& model) {
  const auto bytes = read_file(fixture(model).replace_extension("runs"));
  const auto loaded = torch::jit::pickle_load(std::vector<char>(bytes.begin(), bytes.end()));
  std::vector<PyTorchRun> runs;
  for (const auto& item : loaded.toListRef()) {
    const auto fields = item.toGenericDict();
    auto& run = runs.emplace_back(PyTorchRun{{}, fields.at("output").toTensor(), {}});
    for (const auto& input : fields.at("inputs").toList().vec()) {
      run.inputs.push_back(input.toTensor());
    }
    for (const auto& entry : fields.at("gradients").toGenericDict()) {
      run.gradients.emplace(entry.key().toStringRef(), entry.value().toTensor());
    }
  }
  return runs;
}

bool is_from_a_later_pytorch() {
  std::pair<int, int> version;
  char dot = 0;
  std::ifstream(std::filesystem::path(LAPLACE_FIXTURES) / "done") >> version.first >> dot >> version.second;
  return version > std::pair(TORCH_VERSION_MAJOR, TORCH_VERSION_MINOR);
}

// "FILE" or "FILE:OUTPUT".
class ModelFile : public testing::TestWithParam<std::string> {};

TEST_P(ModelFile, EqualsPyTorchBeforeAndAfterStoring) {
  const auto colon = GetParam().find(':');
  const auto name = GetParam().substr(0, colon);
  if (name == "unet.scripted" && is_from_a_later_pytorch()) {
    GTEST_SKIP() << "it holds a later PyTorch's interpolate(), which this LibTorch may be unable to compile";
  }
  const auto model = read_fixture(name, colon == std::string::npos ? "" : GetParam().substr(colon + 1));
  const auto runs = runs_of(name);
  ASSERT_FALSE(runs.empty());
  const auto record = model->store(runs[0].inputs, 16);
  EXPECT_FALSE(names_a_device(record));
  for (const auto& each : {model, detail::stored_model(record)}) {
    for (const auto& parameter : each->parameters()) {
      EXPECT_FALSE(parameter.value.requires_grad());
    }
    for (const auto& run : runs) {
      const double tolerance = run.output.scalar_type() == at::kDouble ? 1e-12 : 1e-5;
      const auto output = each->forward(run.inputs);
      EXPECT_EQ(output.scalar_type(), run.output.scalar_type());
      EXPECT_TRUE(is_close(output, run.output, tolerance));
      if (!run.gradients.empty()) {
        EXPECT_TRUE(is_close(joined(gradients_of(*each, run.inputs)), joined(run.gradients), tolerance));
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Exported, ModelFile,
                         testing::Values("mlp.pt2", "mlp.decomposed", "float64.pt2", "bfloat16.pt2", "float16.pt2",
                                         "unet.pt2", "encoder.pt2", "encoder.cuda_pt2", "recurrent.pt2", "audio.pt2",
                                         "cell.pt2", "tied.pt2", "in_place.pt2", "higher_order.pt2", "tuple.pt2:0",
                                         "dict.pt2:logits", "dict.pt2:0", "scaled.pt2", "without_autocast.pt2",
                                         "forces.pt2", "rare_options.pt2", "rare_core.decomposed", "experts.pt2",
                                         "stopped.pt2", "stopped.decomposed", "factorisations.pt2",
                                         "factorisations.decomposed"));
// A trace does not record no_grad, so in_place.traced has other gradients, in PyTorch too.
INSTANTIATE_TEST_SUITE_P(Traced, ModelFile,
                         testing::Values("mlp.traced", "float64.traced", "bfloat16.traced", "float16.traced",
                                         "unet.traced", "encoder.traced", "encoder.cuda_traced", "encoder.fused",
                                         "prenorm.fused", "sequences.traced", "audio.traced", "cell.traced",
                                         "tied.traced", "tuple.traced:0", "dict.traced:logits"));
INSTANTIATE_TEST_SUITE_P(Scripted, ModelFile,
                         testing::Values("mlp.scripted", "left_training.scripted", "unet.scripted", "encoder.scripted",
                                         "sequences.scripted", "tied.scripted", "in_place.scripted", "loops.scripted",
                                         "cell.scripted", "packed.scripted", "optional.scripted", "tuple.scripted:0",
                                         "dict.scripted:logits", "fields.scripted:logits"));

TEST(ModelFiles, ListTiedParametersOnceInOrderWithTheirFlags) {
  for (const auto* name : {"tied.pt2", "tied_strict.pt2", "tied.traced", "tied.scripted"}) {
    SCOPED_TRACE(name);
    const auto model = detail::stored_model(read_fixture(name)->store({torch::randn({2, 4})}, 4));
    const auto parameters = model->parameters();
    ASSERT_THAT(names_of(parameters), ElementsAre("first.weight", "first.bias", "second.bias", "unused.weight"));
    EXPECT_THAT(parameters[0].aliases, ElementsAre("second.weight"));
    EXPECT_TRUE(parameters[0].trainable);
    EXPECT_FALSE(parameters[1].trainable);
  }
  EXPECT_THAT(names_of(read_fixture("mlp.pt2")->buffers()),
              ElementsAre("1.running_mean", "1.running_var", "1.num_batches_tracked"));
}

TEST(ModelFiles, DescribeTheirInputs) {
  const auto inputs = read_fixture("keywords.pt2")->inputs();
  ASSERT_EQ(inputs.size(), 2);
  EXPECT_EQ(inputs[0].name, "Features");
  EXPECT_EQ(inputs[1].name, "mask");
  EXPECT_EQ(inputs[1].dtype, at::kBool);
  EXPECT_THAT(*read_fixture("unet.pt2")->inputs().at(0).shape, ElementsAre(2, -1, -1));
  EXPECT_EQ(read_fixture("encoder.scripted")->inputs().at(1).name, "padding");
  EXPECT_EQ(read_fixture("encoder.traced")->inputs().at(1).name, "padding");
  EXPECT_TRUE(read_fixture("optional.scripted")->inputs().at(1).optional);
}

TEST(ModelFiles, KeepToTheSizesThatTheyWereExportedFor) {
  const auto fixed = read_fixture("fixed.pt2");
  EXPECT_EQ(fixed->batch_limits().least, 3);
  EXPECT_EQ(fixed->batch_limits().most, 3);
  const auto refuses = [](const auto& model, const std::vector<std::vector<std::int64_t>>& shapes, const char* words) {
    Tensors inputs;
    std::ranges::transform(shapes, std::back_inserter(inputs), [](const auto& shape) { return torch::zeros(shape); });
    return fails_with(ErrorCode::invalid_data, {words}, [&] { static_cast<void>(model->forward(inputs)); });
  };
  EXPECT_TRUE(refuses(fixed, {{4, 4}}, "4 examples"));
  EXPECT_TRUE(refuses(fixed, {{3, 5}}, "[5]"));
  const auto bounded = read_fixture("bounded.pt2");
  EXPECT_EQ(bounded->batch_limits().least, 1);
  EXPECT_EQ(bounded->batch_limits().most, 40);
  EXPECT_TRUE(refuses(bounded, {{2, 3, 4}}, "at least 4"));
  EXPECT_TRUE(refuses(bounded, {{2, 10, 4}}, "at most 9"));
  EXPECT_TRUE(refuses(read_fixture("encoder.pt2"), {{2, 4}, {2, 5}}, "as long as"));
  for (const auto* name : {"guarded.pt2", "guarded_strict.pt2", "guarded_dict.pt2", "guarded_args.pt2"}) {
    const auto guarded = read_fixture(name);
    for (const auto& model : {guarded, detail::stored_model(guarded->store({torch::zeros({2, 6, 4})}, 4))}) {
      EXPECT_EQ(model->forward({torch::zeros({1, 8, 4})}).size(0), 1) << name;
      EXPECT_TRUE(refuses(model, {{2, 7, 4}}, "% 2")) << name;
      EXPECT_TRUE(refuses(model, {{2, 7, 4}}, "a size such as")) << name;
    }
  }
  const auto derived = read_fixture("derived.pt2");
  EXPECT_EQ(derived->forward({torch::zeros({2, 10, 4}), torch::zeros({2, 5, 4})}).size(0), 2);
  EXPECT_TRUE(refuses(derived, {{2, 9, 4}, {2, 5, 4}}, "exported for"));
  EXPECT_TRUE(refuses(derived, {{2, 10, 4}, {2, 1, 4}}, "exported for"));
}

TEST(ModelFiles, ListTheirOutputsAndRunOnlyTheChosenOne) {
  for (const auto* name : {"dict.pt2", "dict.traced", "dict.scripted", "fields.scripted"}) {
    SCOPED_TRACE(name);
    EXPECT_TRUE(fails_with(ErrorCode::unsupported_network, {"several", "logits, extra"}, [&] { read_fixture(name); }));
    EXPECT_TRUE(
        fails_with(ErrorCode::unsupported_network, {"'score'", "logits"}, [&] { read_fixture(name, "score"); }));
    EXPECT_THAT(ops_of(*read_fixture(name, "logits"), {torch::zeros({2, 4})}),
                ElementsAre(std::pair("aten::linear", 1)));
  }
  EXPECT_TRUE(fails_with(ErrorCode::unsupported_network, {"one tensor"}, [] { read_fixture("mlp.pt2", "logits"); }));
}

TEST(ModelFiles, RefuseAnUnsafeOpOnlyIfTheOutputNeedsIt) {
  EXPECT_EQ(read_fixture("reinterpreted.pt2", "0")->forward({torch::zeros({5, 4})}).size(0), 5);
  EXPECT_TRUE(
      fails_with(ErrorCode::unsupported_network, {"view", "head"}, [] { read_fixture("reinterpreted.pt2", "1"); }));
}

TEST(ModelFiles, RefuseTrainingModeAndState) {
  for (const auto* name :
       {"training_dropout.pt2", "training_norm.pt2", "training_dropout.traced", "training_norm.traced"}) {
    EXPECT_TRUE(fails_with(ErrorCode::unsupported_network, {name, ".eval()"}, [&] { read_fixture(name); }));
  }
  const auto counter = read_fixture("counter.pt2");
  EXPECT_TRUE(fails_with(ErrorCode::unsupported_network, {"'calls'"},
                         [&] { static_cast<void>(counter->forward({torch::zeros({2, 4})})); }));
  EXPECT_EQ(counter->buffers().at(0).value.item<float>(), 0);
}

TEST(ModelFiles, WithoutAGraphSayHowToExport) {
  for (const auto* name : {"state_dict.pt", "legacy.pt", "pickled.pt", "weights.safetensors"}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_file, {name, "torch.export.export(", "torch.export.save("},
                           [&] { read_fixture(name); }));
  }
}

TEST(ModelFiles, ThatAreMalformedAreRefused) {
  for (const std::string damage : {"schema", "syntax", "name", "type", "size", "offset"}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_file, {damage}, [&] { read_fixture("damaged_" + damage + ".pt2"); }));
  }
  const Scratch scratch;
  for (const auto& path : {scratch.write("empty", ""), scratch.write("words", "a,b\n1,2\n"), scratch / "missing"}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_file, {path.string()}, [&] { detail::read_model_file(path, ""); }));
  }
}

TEST(ModelFiles, WithAChangedByteAreRefusedOrUnharmed) {
  const Scratch scratch;
  std::mt19937 random(1);
  for (const auto* name : {"mlp.pt2", "mlp.traced"}) {
    const auto bytes = read_file(fixture(name));
    const auto run = runs_of(name).at(0);
    for (int trial = 0; trial < 60; ++trial) {
      auto changed = bytes;
      const auto place = random() % bytes.size();
      changed[place] = static_cast<char>(changed[place] ^ 0x10);
      changed.resize(trial % 10 == 0 ? place : bytes.size());
      try {
        const auto model = detail::read_model_file(scratch.write("model", changed), "");
        EXPECT_TRUE(is_close(model->forward(run.inputs), run.output, 1e-6)) << name << " at " << place;
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::invalid_file) << error.what();
      }
    }
  }
}

TEST(ExportExample, PredictsInRawUnits) {
  const auto data = runs_of("example/train.safetensors").at(0);
  ASSERT_THAT(data.inputs.at(0).sizes(), ElementsAre(500, 2));
  const auto errors = read_fixture("example/model.pt2")->forward(data.inputs) - data.output;
  EXPECT_LT(errors.square().mean().item<double>(), 0.05 * data.output.var().item<double>());
}

}  // namespace
}  // namespace laplace::test
