// Blackwell's matrix products, which accumulate in tensor memory.

#include "Channels/MatrixDescriptor.h"
#include "Tcgen05/TensorMemory.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

static Type getElement(Value slot) {
  return Channel::ofSlot(slot).getTile().getElementType();
}

/// The fields that the instruction descriptors of all kinds share.
static int64_t describeInstruction(MmaOp op, int64_t columns) {
  RankedTensorType dest = op.getDest().getType().getTile();
  // Each kind has its own numbering: f16 and E4M3 are 0, bf16 and E2M1 are 1.
  Type element = getElement(op.getRhs());
  int64_t operandType = element.isBF16() || element.isInteger(8);
  int64_t rhsIsMnMajor = !op.getTransposed();
  int64_t lhsIsMnMajor = op.getLhsTransposed();
  return operandType << 7 | operandType << 10 | lhsIsMnMajor << 15 |
         rhsIsMnMajor << 16 | columns / 8 << 17 |
         dest.getDimSize(0) * (op.getPaired() ? kClusterCtas : 1) / 16 << 24;
}

namespace {
/// What differs between the instructions of one product.
struct MmaStep {
  int64_t index, columns;
  Value dest, lhs, rhs, accumulate;
};
} // namespace

static void issuePlain(Emitter &e, MmaOp op, const MmaStep &step) {
  constexpr int64_t kF32Result = 1 << 4;
  NVVM::Tcgen05MMAOp::create(
      e,
      getElement(op.getRhs()).getIntOrFloatBitWidth() == 16
          ? NVVM::Tcgen05MMAKind::F16
          : NVVM::Tcgen05MMAKind::F8F6F4,
      e.ctaGroup, NVVM::Tcgen05MMACollectorOp::DISCARD,
      /*aShift=*/false, step.dest, step.lhs, step.rhs,
      e.i32(describeInstruction(op, step.columns) | kF32Result),
      step.accumulate,
      /*scaleInputD=*/nullptr, /*disableOutputLane=*/nullptr);
}

/// Where one chunk of the scales of lhs (0) or rhs (1) is staged.
static Value getStaged(Emitter &e, MmaOp op, int64_t side, int64_t chunk) {
  return getTensorPointer(e, e.i32(static_cast<int64_t>(*op.getStaging())),
                          side * op.getStagingColumns() / 2 +
                              chunk * ScaleChunks::kColumns);
}

/// These copies need no wait: tcgen05 orders them after the MMAs that read the
/// old scales, and before those that read the new.
static void stageScales(Emitter &e, MmaOp op) {
  for (auto [side, slot] : llvm::enumerate(op.getScales())) {
    for (int64_t chunk :
         llvm::seq(ScaleChunks::count(Channel::ofSlot(slot).getTile()))) {
      Value source = MatrixDescriptor::ofScales(e, slot, chunk);
      NVVM::Tcgen05CpOp::create(
          e, NVVM::Tcgen05CpShape::SHAPE_32x128b, NVVM::CTAGroupKind::CTA_1,
          NVVM::Tcgen05CpMulticast::WARPX4, /*srcFormat=*/nullptr,
          getStaged(e, op, static_cast<int64_t>(side), chunk), source);
    }
  }
}

/// Upstream's op spells the block as `block16` or `block32`. This spells it as
/// Triton and Mosaic GPU do, so that their kernels vouch for the instruction.
static void issueScaled(Emitter &e, MmaOp op, const MmaStep &step) {
  RankedTensorType scales = Channel::ofSlot(op.getScales()[0]).getTile();
  bool isFp4 = getElement(op.getRhs()).isInteger(8);
  int64_t block = tile::getBlockSize(scales);
  int64_t scalesPerRow = kMmaBytes * (isFp4 ? 2 : 1) / block;
  int64_t firstScale = step.index * scalesPerRow;
  int64_t chunk = firstScale / ScaleChunks::kScales,
          byte = firstScale % ScaleChunks::kScales;
  int64_t isE8M0 = block == 32;
  Value instruction = e.i32(describeInstruction(op, step.columns) |
                            isE8M0 << 23 | byte << 4 | byte << 29);
  auto address = [&](Value pointer) -> Value {
    return LLVM::PtrToIntOp::create(e, e.getI32Type(), pointer);
  };
  bool isLhsShared = op.getLhs().getType().getSpace() == Space::Shared;
  StringRef kind = !isFp4 ? "mxf8f6f4" : isE8M0 ? "mxf4" : "mxf4nvf4";
  std::string text = llvm::formatv(
      "tcgen05.mma.cta_group::1.kind::{0}.block_scale.scale_vec::{1}X "
      "[$0], {2}, $2, $3, [$4], [$5], $6;",
      kind, scalesPerRow, isLhsShared ? "$1" : "[$1]");
  e.inlineAsm(
      text, isLhsShared ? "r,l,l,r,r,r,b,~{memory}" : "r,r,l,r,r,r,b,~{memory}",
      {},
      {address(step.dest), isLhsShared ? step.lhs : address(step.lhs), step.rhs,
       instruction, address(getStaged(e, op, 0, chunk)),
       address(getStaged(e, op, 1, chunk)), step.accumulate},
      /*pinned=*/true);
}

/// Issues the instructions for some `columns` of the result.
static void multiply(Emitter &e, MmaOp op, int64_t firstColumn,
                     int64_t columns) {
  // Each CTA of a pair gives half of the columns, which a fold lays side by
  // side.
  int64_t ownColumn = firstColumn / (op.getPaired() ? kClusterCtas : 1);
  MatrixDescriptor rhs(e, op.getRhs(), /*alongColumns=*/op.getTransposed(),
                       ownColumn);
  std::optional<MatrixDescriptor> lhs;
  if (op.getLhs().getType().getSpace() == Space::Shared)
    lhs.emplace(e, op.getLhs(), /*alongColumns=*/!op.getLhsTransposed());
  Value lhsSlot = e.getSlotOffset(op.getLhs());
  bool foldsAlone =
      !op.getPaired() && getSlotTile(op.getDest()).getDimSize(0) == kFoldedRows;
  Value dest = getTensorPointer(
      e, e.add(e.getSlotOffset(op.getDest()),
               foldsAlone ? foldColumn(e, ownColumn) : e.i32(ownColumn)));
  RankedTensorType type = tile::orientLhs(op, op.getLhs().getType().getTile());
  Contraction contraction(type, op.getRhs().getType().getTile(),
                          op.getTransposed());
  int64_t first = 0, count = contraction.steps;
  if (std::optional<ArrayRef<int64_t>> part = op.getContracts()) {
    int64_t depth = type.getDimSize(1) / count;
    first = part->front() / depth;
    count = part->back() / depth;
  }
  for (int64_t i : llvm::seq(first, first + count)) {
    int64_t own = contraction.getLhsStep(i);
    MmaStep step{i,
                 columns,
                 dest,
                 lhs ? lhs->get(own)
                     : getTensorPointer(e, lhsSlot, own * kMmaBytes / 4),
                 rhs.get(contraction.getRhsStep(i)),
                 i == first ? e.scalar(op.getAccumulate()) : e.i1(true)};
    (op.getScales().empty() ? issuePlain : issueScaled)(e, op, step);
  }
}

static LogicalResult lowerMma(Emitter &e, MmaOp op) {
  if (!op.getScales().empty() && !op.getStaging())
    return op.emitOpError("has no place for its scales; run "
                          "fa4-pipe-allocate first");
  if (op.getPaired() != (e.ctaGroup == NVVM::CTAGroupKind::CTA_2))
    return op.emitOpError("must be paired, as another of the kernel's is");
  if ((!op.getTransposed() &&
       failed(MatrixDescriptor::verifyStart(op, op.getRhs()))) ||
      (op.getLhsTransposed() &&
       failed(MatrixDescriptor::verifyStart(op, op.getLhs()))))
    return failure();
  int64_t columns = getSlotTile(op.getDest()).getDimSize(1);
  if (getSlotTile(op.getDest()).getDimSize(0) == kFoldedRows &&
      columns > kMaxMmaColumns &&
      op.getLhs().getType().getSpace() != Space::Shared)
    return op.emitOpError(
        "has a folded result, so it needs lhs in shared memory");
  stageScales(e, op);
  for (int64_t first = 0; first < columns; first += kMaxMmaColumns)
    multiply(e, op, first, std::min(kMaxMmaColumns, columns - first));
  return success();
}

void pipe::populateTcgen05Patterns(Patterns &patterns) {
  patterns.add(lowerMma);
}
