//===- Tiles.cpp - What spatial parallelism splits ------------------------===//
//
// The positions of an image are what the first weights that it meets are
// applied at: a convolution slides along them, and a product keeps them. So it
// does not matter where the channels are.
//
//===----------------------------------------------------------------------===//

#include "dialects/oslo/Windows.h"
#include "passes/partition/Assignments.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace oslo;

/// The classes of an image's positions, outermost first.
using Image = SmallVector<DimClass, 3>;

namespace {
class ImageFinder {
public:
  ImageFinder(ModelOp model, const DimClasses &classes)
      : model(model), classes(classes) {}

  SmallVector<Image> run();

private:
  bool haveKin(ArrayRef<DimClass> some, ArrayRef<DimClass> others) const;
  Image getLongDims(Value value, int64_t first, size_t count = SIZE_MAX) const;
  void add(const Image &image);
  void visit(ConvolutionOp op);
  void visit(ContractOp op);

  ModelOp model;
  const DimClasses &classes;
  SmallVector<Image> images;
};
} // namespace

bool ImageFinder::haveKin(ArrayRef<DimClass> some,
                          ArrayRef<DimClass> others) const {
  return llvm::any_of(some, [&](DimClass dimClass) {
    return llvm::any_of(classes.getKin(dimClass), [&](DimClass kin) {
      return llvm::is_contained(others, kin);
    });
  });
}

Image ImageFinder::getLongDims(Value value, int64_t first, size_t count) const {
  Image dims;
  for (auto [dim, dimClass] : llvm::enumerate(classes.get(value)))
    if (int64_t(dim) >= first && dim - first < count &&
        dimClass != classes.getBatch() &&
        getTensorType(value).getDimSize(dim) > 1)
      dims.push_back(dimClass);
  return dims;
}

void ImageFinder::add(const Image &image) {
  if (!image.empty() && llvm::none_of(images, [&](const Image &known) {
        return haveKin(known, image);
      }))
    images.push_back(image);
}

void ImageFinder::visit(ConvolutionOp op) {
  Image image =
      getLongDims(op.getLhs(), getFirstPosition(op), op.getStrides().size());
  if (llvm::any_of(model.getOps<InputOp>(), [&](InputOp input) {
        return haveKin(image, getLongDims(input, /*first=*/1));
      }))
    add(image);
}

void ImageFinder::visit(ContractOp op) {
  if (classes.hasSamples(op.getLhs()) == classes.hasSamples(op.getRhs()))
    return;
  Value data = op.getLhs(), weight = op.getRhs();
  if (classes.hasSamples(weight))
    std::swap(data, weight);
  if (classes.isConstant(weight))
    return;
  Indices indices = op.getParsedIndices();
  Image kept;
  for (auto [index, dimClass] : llvm::zip_equal(
           indices.operands[data == op.getLhs() ? 0 : 1], classes.get(data)))
    if (StringRef(indices.result).contains(index))
      kept.push_back(dimClass);
  // Tokens have positions too, but those are for context parallelism.
  for (InputOp input : model.getOps<InputOp>()) {
    Image image = getLongDims(input, /*first=*/1);
    llvm::erase_if(image, [&](DimClass each) { return !haveKin(each, kept); });
    if (isFloatTensor(input) || image.size() > 1)
      add(image);
  }
}

SmallVector<Image> ImageFinder::run() {
  for (CallOp call : getDistinctCalls(model))
    for (Operation &op : getFunction(getSegment(call), Phase::Graph).front())
      llvm::TypeSwitch<Operation *>(&op).Case<ConvolutionOp, ContractOp>(
          [&](auto product) { visit(product); });
  if (images.empty())
    for (InputOp input : model.getOps<InputOp>())
      if (isFloatTensor(input) && input.getType().getRank() > 2)
        add(getLongDims(input, /*first=*/1));
  return images;
}

static llvm::Error refuse(Axis axis, int64_t ranks, size_t needed,
                          size_t found) {
  std::string text = llvm::formatv(
      "{0}={1} splits the {2}last position dimension of images, but ",
      stringifyAxis(axis), ranks,
      std::array{"", "second ", "third "}[needed - 1]);
  if (found == 0)
    return llvm::createStringError(
        text + "no input is an image; a sequence of tokens is split by cp");
  return llvm::createStringError(
      llvm::formatv("{0}no input has more than {1}; use {2}", text, found,
                    found == 1 ? "w" : "h and w"));
}

llvm::Error oslo::assignTiles(Sharding &sharding, ModelOp model) {
  if (!sharding.mesh.getActive(kSpatialAxes))
    return llvm::Error::success();
  const DimClasses &classes = sharding.classes;
  SmallVector<Image> images = ImageFinder(model, classes).run();
  size_t most = 0;
  for (const Image &image : images)
    most = std::max(most, image.size());

  for (Axis axis : listAxes(sharding.mesh.getActive(kSpatialAxes))) {
    size_t fromEnd = size_t(Axis::Width) - size_t(axis) + 1;
    int64_t ranks = sharding.mesh.getSize(axis);
    if (fromEnd > most)
      return refuse(axis, ranks, fromEnd, most);
    Assignment assignment{axisBit(axis), {}};
    for (const Image &image : images) {
      if (image.size() < fromEnd)
        continue;
      // What has fewer positions than there are ranks stays whole, unless the
      // image itself is that small.
      DimClass first = image.end()[-int64_t(fromEnd)];
      for (DimClass kin : classes.getKin(first))
        if (kin != classes.getBatch() &&
            classes.getExtent(kin) >= std::min(ranks, classes.getExtent(first)))
          assignment.classes.push_back(kin);
    }
    sharding.assignments.push_back(assignment);
  }
  return llvm::Error::success();
}
