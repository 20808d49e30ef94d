//===- Testing.h - What the runtime's tests share ---------------*- C++ -*-===//

#ifndef OSLO_TEST_UNIT_RUNTIME_TESTING_H
#define OSLO_TEST_UNIT_RUNTIME_TESTING_H

#include "runtime/data/Safetensors.h"
#include "runtime/support/File.h"
#include "runtime/support/TemporaryFolder.h"
#include "runtime/support/Text.h"

#include <gmock/gmock.h>

#define EXPECT_ERROR(statement, text)                                          \
  EXPECT_THAT(                                                                 \
      [&] { statement; },                                                      \
      testing::ThrowsMessage<oslo::runtime::Error>(testing::HasSubstr(text)))

namespace oslo::runtime {

template <typename T> std::string bytesOf(const std::vector<T> &values) {
  return {reinterpret_cast<const char *>(values.data()),
          values.size() * sizeof(T)};
}

inline std::string npyBytes(std::string_view type, std::string_view shape,
                            const std::string &data, bool fortran = false) {
  std::string header = concat(
      "{'descr': '", type, "', 'fortran_order': ", fortran ? "True" : "False",
      ", 'shape': (", shape, "), }\n");
  return concat("\x93NUMPY\x01", '\0',
                bytesOf<uint16_t>({uint16_t(header.size())}), header, data);
}

inline std::string safetensorsBytes(const std::string &header,
                                    const std::string &data) {
  return bytesOf<uint64_t>({header.size()}) + header + data;
}

template <typename T = float, typename Tensor>
std::vector<T> valuesOf(const Tensor &tensor) {
  std::vector<T> values(*storedBytes(StoredType::U8, tensor.shape));
  tensor.read(0, values);
  return values;
}

/// A test with a folder of its own.
class FolderTest : public testing::Test {
protected:
  std::filesystem::path at(const std::string &name) const {
    return folder.path() / name;
  }
  std::filesystem::path write(const std::string &name,
                              const std::string &bytes) const {
    writeFileAtomically(at(name), bytes);
    return at(name);
  }
  std::string read(const std::string &name) const {
    return std::string(MappedFile(at(name)).bytes());
  }

  TemporaryFolder folder;
};

} // namespace oslo::runtime

#endif // OSLO_TEST_UNIT_RUNTIME_TESTING_H
