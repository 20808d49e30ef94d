//===- DataTest.cpp - Data and weight files -------------------------------===//

#include "runtime/data/DataFile.h"
#include "runtime/data/Npy.h"
#include "runtime/feed/RowReader.h"
#include "runtime/support/Float16.h"
#include "test/unit/runtime/Testing.h"

#include <cmath>
#include <numeric>

namespace oslo::runtime {
namespace {

using program::DType;
using testing::ElementsAre;

std::string entry(const char *name, const char *type, const char *shape,
                  int begin, int end) {
  return concat('"', name, R"(":{"dtype":")", type, R"(","shape":[)", shape,
                R"(],"data_offsets":[)", begin, ",", end, "]}");
}

TEST(Float16, EveryValueSurvivesWidening) {
  for (uint32_t bits = 0; bits < 0x10000; ++bits) {
    auto value = static_cast<float>(std::bit_cast<Float16>(uint16_t(bits)));
    ASSERT_EQ(std::isnan(value), (bits & 0x7FFF) > 0x7C00);
    ASSERT_TRUE(std::isnan(value) || Float16(value).bits == bits) << bits;
  }
}

TEST(Float16, TiesRoundToEven) {
  EXPECT_EQ(Float16(1 + 0x1p-11F).bits, 0x3C00);
  EXPECT_EQ(Float16(1 + 0x3p-11F).bits, 0x3C02);
  EXPECT_EQ(Float16(0x3p-25F).bits, 2);
  EXPECT_EQ(Float16(65520).bits, 0x7C00);
  EXPECT_EQ(BFloat16(1 + 0x1p-8F).bits, 0x3F80);
  EXPECT_EQ(BFloat16(1 + 0x3p-8F).bits, 0x3F82);
  EXPECT_TRUE(std::isnan(float(BFloat16(std::bit_cast<float>(0x7F800001U)))));
}

using Npy = FolderTest;

TEST_F(Npy, ReadsAnyOrderAndType) {
  auto integers = [&](const std::string &bytes) {
    return valuesOf<int64_t>(openNpy(write("a.npy", bytes)));
  };
  EXPECT_THAT(integers(npyBytes("<i8", "2,", bytesOf<int64_t>({-1, 7}))),
              ElementsAre(-1, 7));
  EXPECT_THAT(integers(npyBytes(">u2", "1, 2", "\x01\x02\xFF\x01")),
              ElementsAre(258, 65281));
  EXPECT_THAT(
      integers(npyBytes("|i1", "2, 3", "\1\4\2\5\3\6", /*fortran=*/true)),
      ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(integers(npyBytes("<u8", "", bytesOf<uint64_t>({UINT64_MAX}))),
              ElementsAre(INT64_MAX));
  EXPECT_THAT(valuesOf(openNpy(write(
                  "a.npy", npyBytes("<f8", "1,", bytesOf<double>({0.5}))))),
              ElementsAre(0.5));
}

TEST_F(Npy, RefusesDamage) {
  std::string bytes = npyBytes("<i2", "2, 2", "12345678");
  for (size_t size = 6; size < bytes.size(); ++size)
    EXPECT_ERROR(openNpy(write("a.npy", bytes.substr(0, size))), "cut off");
  EXPECT_ERROR(openNpy(write("a.npy", "")), "not a .npy");
  EXPECT_ERROR(openNpy(write("a.npy", bytes + "9")), "too long");
  EXPECT_ERROR(openNpy(write("a.npy", npyBytes("|O", "1,", ""))), "type 'O'");
  EXPECT_ERROR(openNpy(write("a.npy", npyBytes("<i4", "x", ""))), "malformed");
  EXPECT_ERROR(
      openNpy(write("a.npy", npyBytes("<i4", "4611686018427387904, 4", ""))),
      "impossible shape");
  EXPECT_ERROR(openNpy(at("none.npy")), "no such file");
}

class Tensors : public FolderTest {
protected:
  std::filesystem::path make(const std::string &entries,
                             const std::string &data,
                             const std::string &name = "a.safetensors") {
    return write(name, safetensorsBytes("{" + entries + "}", data));
  }
};

TEST_F(Tensors, ReadsHalvesAndPassesOverUnknownTypes) {
  TensorMap tensors = openWeights(make(
      entry("x", "F8_E4M3", "1", 0, 1) + "," + entry("b", "BF16", "1", 1, 3) +
          "," + entry("h", "F16", "", 3, 5),
      "x" + bytesOf<uint16_t>({0xBF80, 0x3800})));
  EXPECT_THAT(valuesOf(tensors["b"]), ElementsAre(-1));
  EXPECT_THAT(valuesOf(tensors["h"]), ElementsAre(0.5));
  EXPECT_EQ(tensors["x"].type, StoredType::Other);
}

TEST_F(Tensors, RefusesDamage) {
  std::string a = entry("a", "U8", "2", 0, 2);
  EXPECT_ERROR(openSafetensors(make(a, "1")), "cut off");
  EXPECT_ERROR(openSafetensors(make(a, "123")), "too long");
  EXPECT_ERROR(openSafetensors(make(a + "," + a, "12")), "twice");
  EXPECT_ERROR(
      openSafetensors(make(a + "," + entry("b", "U8", "2", 1, 3), "123")),
      "starts at byte 1");
  EXPECT_ERROR(openSafetensors(make(entry("a", "F32", "2", 0, 2), "12")),
               "does not fit");
  EXPECT_ERROR(openSafetensors(make(entry("a", "U8", "-2", 0, 2), "12")),
               "needs a dtype");
  EXPECT_ERROR(openSafetensors(make(R"("a":3)", "")), "needs a dtype");
  EXPECT_ERROR(openSafetensors(make(R"("__metadata__":{"a":1})", "")),
               "metadata");
  EXPECT_ERROR(openSafetensors(make("{", "")), "JSON");
  EXPECT_ERROR(openSafetensors(write("text", "version https")),
               "not a safetensors file");
  const char *pointer = "version https://git-lfs.github.com/spec/v1\n";
  EXPECT_ERROR(openSafetensors(write("weights", pointer)), "git lfs pull");
  EXPECT_ERROR(describeData(write("rows.npy", pointer)), "git lfs pull");
}

TEST_F(Tensors, FollowsAnIndexInsideItsFolder) {
  EXPECT_ERROR(openWeights(folder.path()), "holds neither");
  make(entry("a", "U8", "1", 0, 1), "\7", "one");
  write(kWeightsIndexFile, formatWeightsIndex({{"a", "one"}}, 1));
  EXPECT_THAT(valuesOf(openWeights(folder.path()).at("a")), ElementsAre(7));
  write(kWeightsIndexFile, formatWeightsIndex({{"b", "one"}}, 1));
  EXPECT_ERROR(openWeights(folder.path()), "lacks tensor 'b'");
  write(kWeightsIndexFile, formatWeightsIndex({{"a", "../one"}}, 1));
  EXPECT_ERROR(openWeights(folder.path()), "same folder");
  write(kWeightsIndexFile, R"({"weight_map": {"a": "one",}})");
  EXPECT_ERROR(openWeights(folder.path()), "invalid at byte 28");
  write(kWeightsIndexFile, R"({"metadata": 1e999})");
  EXPECT_ERROR(openWeights(folder.path()), "too large");
}

TEST_F(Tensors, DataHasEqualRows) {
  EXPECT_ERROR(describeData(make("", "")), "no tensors");
  EXPECT_ERROR(describeData(make(entry("a", "U8", "0,3", 0, 0), "")),
               "no rows");
  EXPECT_ERROR(describeData(make(entry("a", "U8", "1", 0, 1) + "," +
                                     entry("b", "U8", "2", 1, 3),
                                 "123")),
               "has 2 rows");
  EXPECT_ERROR(describeData(write("a.csv", "")), "cannot tell the format");
}

program::Input input(const char *name, DType type = DType::I32) {
  return {name, {{4, 2}, {4, 2}, {0, 0}}, type, 10, -100};
}

Dataset open(std::span<const program::Input> inputs,
             const std::filesystem::path &path) {
  return {{}, inputs, {.path = path}, /*seed=*/0};
}

template <typename T>
std::vector<T> readTile(const Dataset &dataset, uint32_t input, int64_t row,
                        const program::Mesh &mesh, int rank) {
  Tile tile(dataset, input, mesh, program::coordinatesOf(mesh, rank));
  std::vector<T> values(tile.bytes / sizeof(T));
  RowReader(dataset).read(tile, {.row = row},
                          reinterpret_cast<std::byte *>(values.data()));
  return values;
}

TEST_F(Tensors, FeedInputsByName) {
  std::vector inputs{input("labels"), input("x", DType::BF16)};
  Dataset dataset = open(inputs, make(entry("x", "F32", "1,2", 0, 8) + "," +
                                          entry("labels", "I64", "1,2", 8, 24) +
                                          "," + entry("id", "U8", "1", 24, 25),
                                      bytesOf<float>({1, -2}) +
                                          bytesOf<int64_t>({9, -100}) + "x"));
  program::Mesh mesh = program::makeMesh();
  EXPECT_THAT(readTile<int32_t>(dataset, 0, 0, mesh, 0), ElementsAre(9, -100));
  EXPECT_THAT(readTile<uint16_t>(dataset, 1, 0, mesh, 0),
              ElementsAre(0x3F80, 0xC000));
}

TEST_F(Tensors, EachRankReadsItsTileAlone) {
  using program::Axis;
  program::Mesh mesh = program::makeMesh({{Axis::Height, 2}, {Axis::Width, 4}});
  std::vector<program::Input> inputs{
      {"x",
       {{2, 3, 5},
        {2, 2, 2},
        {0, program::bitOf(Axis::Height), program::bitOf(Axis::Width)}},
       DType::I32,
       /*limit=*/30,
       /*ignored=*/std::nullopt}};
  std::string values(30, 0);
  std::iota(values.begin(), values.end(), 0);
  values[15 + 8] = 99;
  Dataset dataset =
      open(inputs, write("a.npy", npyBytes("|u1", "2, 3, 5", values)));
  auto tileOf = [&](int rank) {
    return readTile<int32_t>(dataset, 0, 1, mesh, rank);
  };
  EXPECT_THAT(tileOf(0), ElementsAre(15, 16, 20, 21));
  EXPECT_THAT(tileOf(2), ElementsAre(19, 0, 24, 0));
  EXPECT_THAT(tileOf(3), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(tileOf(5), ElementsAre(27, 28, 0, 0));
  EXPECT_ERROR(tileOf(1), "row 1 of 'x'");
  EXPECT_ERROR(tileOf(1), "holds 99 at position 8");
}

TEST_F(Tensors, LongRowsAreReadWhole) {
  std::vector<program::Input> inputs{
      {"x", {{1, 2500}, {1, 2500}, {0, 0}}, DType::I32, {}, {}}};
  std::string values(2500, 0);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = char(i % 101);
  Dataset dataset =
      open(inputs, write("a.npy", npyBytes("|u1", "1, 2500", values)));
  EXPECT_THAT(readTile<int32_t>(dataset, 0, 0, program::makeMesh(), 0),
              testing::ElementsAreArray(values));
}

TEST_F(Tensors, MustMatchTheInputs) {
  std::vector one{input("ids")}, two{input("ids"), input("labels")};
  auto masked = make(entry("ids", "U8", "1,2", 0, 2) + "," +
                         entry("attention_mask", "U8", "1,2", 2, 4),
                     "\1\1\1\1");
  EXPECT_ERROR(open(one, masked), "holds 'attention_mask'");
  EXPECT_ERROR(open(two, masked), "has no 'labels'");
  auto array = [&](auto... parts) {
    return write("a.npy", npyBytes(parts...));
  };
  EXPECT_ERROR(open(two, array("|u1", "1, 2", "12")), "rebuild with --data");
  EXPECT_ERROR(open(one, array("|u1", "1, 3", "123")),
               "have shape [3], but this program was built for [2]");
  EXPECT_ERROR(open(one, array("<f2", "1, 2", "1234")), "holds floats");
  EXPECT_ERROR(open(one, array("|u1", "2, 2", "\1\2\3\12")).checkLeadingRows(),
               "row 1 of 'ids'");
  EXPECT_ERROR(open(one, array("<i8", "1, 2", bytesOf<int64_t>({1, 1LL << 32})))
                   .checkLeadingRows(),
               "holds 4294967296");
}

} // namespace
} // namespace oslo::runtime
