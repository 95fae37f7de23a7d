#pragma once

#include <laplace/error.h>
#include <laplace/options.h>

#include <algorithm>
#include <string>
#include <vector>

#include "core/record.h"
#include "core/text.h"

/// Converts the public API's messages and enumerations to and from archive entries. The readers throw invalid_file.
namespace laplace::detail {

inline Record store_messages(const std::vector<Message>& messages) {
  Record::Strings notes;
  Record::Integers levels;
  for (const auto& message : messages) {
    notes.push_back(message.text);
    levels.push_back(message.level == Message::Level::warning ? 1 : 0);
  }
  Record record;
  record.put("texts", notes);
  record.put("warnings", levels);
  return record;
}

inline std::vector<Message> read_messages(const Record& record) {
  const auto& texts = record.strings("texts");
  const auto& warnings = record.integers("warnings");
  record.require(texts.size() == warnings.size(), "warnings");
  std::vector<Message> messages;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    messages.push_back({.level = warnings[i] != 0 ? Message::Level::warning : Message::Level::note, .text = texts[i]});
  }
  return messages;
}

/// Reads an enumerator that is stored by name under `key`. For an unknown name, the error advises an upgrade.
template <typename Enum>
Enum read_name(const Record& record, const std::string& key) {
  const auto& name = record.string(key);
  if (const auto known = valid_names<Enum>(); std::ranges::find(known, name) == known.end()) {
    fail(ErrorCode::invalid_file, "it has the {} '{:.40}', which this version does not know; upgrade laplace", key,
         name);
  }
  return from_string<Enum>(name);
}

}  // namespace laplace::detail
