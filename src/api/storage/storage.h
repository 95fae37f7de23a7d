#pragma once

#include <filesystem>
#include <memory>

#include "api/state.h"

/// The object as the entries of an archive. docs/format.md lists them.
namespace laplace::detail {

/// Everything but the network.
Record store_posterior(const State& state, const Session& session);

/// Throws unsupported_network, naming the `path` that it was for.
Record store_network(const Runner& runner, const Fit& fit, const std::filesystem::path& path);

/// Whatever is wrong with an archive's entries is the file's fault, and the message names it.
template <typename Read>
auto reading(const std::filesystem::path& path, const Read& read) {
  try {
    return guarded(read);
  } catch (const Error& error) {
    const bool is_own = error.code() == ErrorCode::weights_changed || error.code() == ErrorCode::too_large;
    fail(is_own ? error.code() : ErrorCode::invalid_file, "cannot load {}: {}", path.string(), error.what());
  } catch (const std::runtime_error& error) {  // LibTorch's conversions of numbers throw these
    fail(ErrorCode::invalid_file, "cannot load {}: {}", path.string(), reason(error));
  }
}

/// An archive's or a shard's. Unless the model `is_its_own`, it must be checked to have the fitted weights.
std::pair<Fit, Options> read_fit(const Record& record, const Model& model, bool is_its_own);

/// Throws invalid_file, which says so if the archive holds a posterior alone.
std::shared_ptr<Model> network_in(const Record& record, const std::filesystem::path& path);

/// Onto `model` if there is one, which must have the fitted weights; else onto the archive's own network.
State read_state(const std::filesystem::path& path, std::shared_ptr<Model> model);

}  // namespace laplace::detail
