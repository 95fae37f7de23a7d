#include <gmock/gmock.h>

#include "serialization/archive.h"
#include "support/expect.h"
#include "support/scratch.h"
#include "support/zoo.h"

namespace laplace::test {
namespace {

using detail::Record;

class Storage : public testing::Test {
 protected:
  Storage() {
    posterior.fit(c.x, c.y);
    posterior.save(path);
  }

  /// The archive with one entry replaced, and checksums that are right.
  std::filesystem::path with_entry(const std::string& key, const Record::Value& value) {
    auto record = detail::read_archive(path).record;
    record.put(key, value);
    detail::write_archive(scratch / "edited", record);
    return scratch / "edited";
  }

  Scratch scratch;
  std::filesystem::path path = scratch / "net.laplace";
  Case c = mlp();
  Laplace posterior{c.network(), {.weights = Weights::all(), .link = Link::pairwise, .temperature = 2}};
};

TEST_F(Storage, KeepsEverythingAndWritesTheSameBytesAgain) {
  auto loaded = load(path);
  EXPECT_EQ((std::ostringstream() << loaded.summary()).str(), (std::ostringstream() << posterior.summary()).str());
  EXPECT_TRUE(is_close(loaded.predict(c.x_test).probs(), posterior.predict(c.x_test).probs(), 1e-14));
  loaded.save(scratch / "again");
  EXPECT_EQ(read_file(scratch / "again"), read_file(path));
  loaded.fit(c.x, c.y);
  EXPECT_TRUE(is_close(loaded.predict(c.x_test).probs(), posterior.predict(c.x_test).probs(), 1e-9));
}

TEST_F(Storage, HoldsNoneOfTheData) {
  for (const auto& value : c.x[0].flatten().unbind()) {
    EXPECT_EQ(read_file(path).find(detail::bytes_of(value)), std::string::npos);
  }
}

TEST_F(Storage, EveryFlippedByteAndEveryTruncationIsDetected) {
  const auto bytes = read_file(path);
  for (std::size_t place = 0; place < bytes.size(); place += place < 200 ? 1 : 7) {
    auto flipped = bytes;
    flipped[place] ^= 0x10;
    for (const auto& damaged : {flipped, bytes.substr(0, place)}) {
      ASSERT_TRUE(fails_with(ErrorCode::invalid_file, {"damaged.laplace"}, [&] {
        load(scratch.write("damaged.laplace", damaged));
      })) << place;
    }
  }
  EXPECT_TRUE(fails_with(ErrorCode::invalid_file, {"damaged"}, [&] { load(scratch.write("longer", bytes + '\0')); }));
  EXPECT_TRUE(
      fails_with(ErrorCode::invalid_file, {"not a laplace archive"}, [&] { load(scratch.write("foreign", "x,y\n")); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_file, {"missing"}, [&] { load(scratch / "missing"); }));
}

/// Makes the checksums of these bytes right again.
std::string resealed(std::string bytes) {
  const auto seal = [&](std::size_t place, std::uint64_t hash) { std::memcpy(&bytes[place], &hash, sizeof(hash)); };
  seal(32, detail::hash_bytes(std::string_view(bytes).substr(64)));
  seal(56, detail::hash_bytes(std::string_view(bytes).substr(0, 56)));
  return bytes;
}

TEST_F(Storage, ANewerFormatIsRefusedWithTheVersionThatItNeeds) {
  auto bytes = read_file(path);
  bytes[8] = 9;
  EXPECT_EQ(load(scratch.write("compatible", resealed(bytes))).summary().format_version, 9);
  bytes[12] = 7;
  EXPECT_TRUE(fails_with(ErrorCode::invalid_file, {"version 7", "upgrade"},
                         [&] { load(scratch.write("newer", resealed(bytes))); }));
}

TEST_F(Storage, AChoiceFromALaterVersionIsNamed) {
  for (const auto* key : {"fit/groups/structures", "fit/likelihood", "fit/curvature_kind", "tuned/link"}) {
    const auto later = with_entry(key, Record::Strings{"unheard of"});
    EXPECT_TRUE(fails_with(ErrorCode::invalid_file, {"edited", "'unheard of'", "upgrade"}, [&] { load(later); }))
        << key;
  }
}

TEST_F(Storage, AChangedManifestWithRightChecksumsGivesAnErrorOrAWorkingObject) {
  const auto bytes = read_file(path);
  std::uint64_t manifest = 0;
  std::memcpy(&manifest, &bytes[24], sizeof(manifest));
  int refused = 0;
  for (std::size_t place = 64; place < 64 + manifest; place += 3) {
    auto changed = bytes;
    changed[place] = static_cast<char>(changed[place] ^ (place % 2 == 0 ? 0x01 : 0xc0));
    try {
      const auto loaded = load(scratch.write("changed", resealed(changed)));
      std::ostringstream() << loaded.summary() << loaded.predict(c.x_test).variance();
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, manifest / 6);
}

TEST_F(Storage, ImpossibleEntriesAreNamed) {
  for (const auto& [key, value] : std::vector<std::pair<std::string, Record::Value>>{
           {"fit/curvature/0/g_values", -torch::ones({5}, torch::kDouble)},
           {"fit/curvature/0/a_vectors", torch::ones({2, 2})},
           {"fit/selection/pieces", Record::Integers{0, 1, 15, 1, 5, 0, 0, -1}},
           {"fit/groups/of_pieces", Record::Integers{0, 0, 1, 0}},
           {"tuned/precision", Record::Reals{1, 1, 0, 1}}}) {
    EXPECT_TRUE(
        fails_with(ErrorCode::invalid_file, {key, "edited"}, [&, edited = with_entry(key, value)] { load(edited); }));
  }
}

TEST_F(Storage, VerifyTellsWhenAHostGivesOtherNumbers) {
  EXPECT_TRUE(load(path).verify().passed);
  const auto other = load(with_entry("tuned/temperature", Record::Reals{2.1})).verify();
  EXPECT_FALSE(other.passed);
  EXPECT_GT(other.variance_error, other.tolerance);
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"load"}, [&] { (void)posterior.verify(); }));
}

TEST_F(Storage, APosteriorAloneRefusesOtherWeightsAndNamesTheFirstDifference) {
  const auto alone = scratch / "posterior";
  posterior.save_posterior(alone);
  EXPECT_TRUE(fails_with(ErrorCode::invalid_file, {"load_posterior"}, [&] { load(alone); }));
  for (const auto& file : {alone, path}) {
    EXPECT_TRUE(
        is_close(load_posterior(file, mlp().network()).predict(c.x).probs(), posterior.predict(c.x).probs(), 1e-14));
  }
  const auto other = mlp();
  other.net->named_parameters()["hidden.bias"].data()[4] += 1e-12;
  EXPECT_TRUE(fails_with(ErrorCode::weights_changed, {"hidden.bias"}, [&] { load_posterior(alone, other.network()); }));
  other.net->named_parameters()["hidden.weight"].set_data(torch::ones({6, 3}, torch::kDouble));
  EXPECT_TRUE(fails_with(ErrorCode::weights_changed, {"hidden.weight", "[6, 3]", "[5, 3]"},
                         [&] { load_posterior(alone, other.network()); }));
  EXPECT_TRUE(fails_with(ErrorCode::weights_changed, {"'weight'", "'hidden.weight'"},
                         [&] { load_posterior(alone, torch::nn::Linear(3, 5)); }));
}

TEST_F(Storage, ANetworkThatCannotBeRecordedIsAnnouncedAtTheFitAndLeavesTheOldFile) {
  const auto before = read_file(path);
  std::string said;
  const auto branching = [&](const Tensors& in) {
    return in[0].abs().max().item<double>() > 1e3 ? in[0] : c.forward(in);
  };
  Laplace other({c.net, branching},
                {.execution = {.on_message = [&](const Message& message) { said += message.text; },
                               .on_progress = [&](const Progress& /*now*/) { said += "<progress>"; }}});
  other.fit(c.x, c.y);
  EXPECT_THAT(said, testing::ContainsRegex("^[^<]*save_posterior.*<progress>"));
  EXPECT_TRUE(fails_with(ErrorCode::unsupported_network, {"save_posterior"}, [&] { other.save(path); }));
  EXPECT_EQ(read_file(path), before);
  other.save_posterior(path);
  EXPECT_TRUE(load_posterior(path, {c.net, branching}).verify().passed);
}

}  // namespace
}  // namespace laplace::test
