//===- TokenFile.h - Flat streams of tokens ---------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_DATA_TOKENFILE_H
#define OSLO_RUNTIME_DATA_TOKENFILE_H

#include "runtime/data/DataFile.h"

namespace oslo::runtime {

/// Megatron's if a .idx lies beside it, else llm.c's if it has that header,
/// else nanoGPT's bare uint16. Throws `Error`.
DataFile openTokenFile(const std::filesystem::path &path);

/// The eos_token_id of a config.json: none, one or several.
std::vector<int64_t> findEosTokens(std::string_view config);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_DATA_TOKENFILE_H
