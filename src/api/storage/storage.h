#pragma once

#include <filesystem>
#include <memory>

#include "api/state.h"

/// Converts between a Laplace object's State and the entries of an archive, for saving and loading. docs/format.md
/// lists the entries, and serialization/ turns them into bytes.
namespace laplace::detail {

/// The entries for everything but the network: options, fit, hyperparameters and the probe for Laplace::verify.
Record store_posterior(const State& state, const Session& session);

/// The entries for the network. Throws unsupported_network if it cannot be stored; `path` is only for that message.
Record store_network(const Runner& runner, const Fit& fit, const std::filesystem::path& path);

/// Runs `read`, which interprets the entries of the archive at `path`, and puts the path into any error's message.
/// Every error becomes invalid_file, except weights_changed and too_large.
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

/// Reads the fit and the options from an archive or a shard file. Set `is_its_own` if `model` came from the same file;
/// otherwise its weights are compared with the fitted ones, and a difference throws weights_changed.
std::pair<Fit, Options> read_fit(const Record& record, const Model& model, bool is_its_own);

/// The network stored in an archive's `record`. Throws invalid_file if it is damaged, or the archive has only a
/// posterior.
std::shared_ptr<Model> network_in(const Record& record, const std::filesystem::path& path);

/// Loads an archive. A `model` that is not null takes the place of the archive's network, and must have the fitted
/// weights.
State read_state(const std::filesystem::path& path, std::shared_ptr<Model> model);

}  // namespace laplace::detail
