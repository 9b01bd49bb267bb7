// Reads and writes NumPy's .npy files.

#include "Npy.h"

#include "fa4/Support/Output.h"
#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/DataExtractor.h"
#include "llvm/Support/EndianStream.h"

using namespace mlir;
using namespace mlir::fa4;
using llvm::Expected;

static constexpr StringLiteral kMagic = "\x93NUMPY";

namespace {
struct Contents {
  /// A kind and a size in bytes: "f4".
  StringRef dtype;
  SmallVector<int64_t> shape;
  StringRef data;
};
} // namespace

/// What follows `key` in the header, which is a Python dictionary.
static StringRef getField(StringRef header, StringRef key) {
  return header.split(("'" + key + "':").str()).second.ltrim();
}

static Expected<Contents> parse(StringRef file) {
  if (!file.consume_front(kMagic))
    return makeError("expected a .npy file, got something else");
  llvm::DataExtractor reader(file, /*IsLittleEndian=*/true, /*AddressSize=*/8);
  llvm::DataExtractor::Cursor cursor(0);
  unsigned major = reader.getU16(cursor) & 0xff;
  StringRef header =
      reader.getBytes(cursor, reader.getUnsigned(cursor, major == 1 ? 2 : 4));
  Contents contents;
  contents.data = file.substr(cursor.tell());
  StringRef shape = getField(header, "shape");
  if (errorToBool(cursor.takeError()) || !shape.consume_front("("))
    return makeError("expected a .npy header, got a damaged one");

  for (StringRef text : llvm::split(shape.split(')').first, ',')) {
    int64_t extent;
    if (text.trim().empty())
      continue;
    if (text.trim().getAsInteger(10, extent) || extent < 0)
      return makeError("expected an extent, got '{0}'", text.trim());
    contents.shape.push_back(extent);
  }
  if (!getField(header, "fortran_order").starts_with("False"))
    return makeError("expected C order, got Fortran order");
  contents.dtype = getField(header, "descr").substr(1).split('\'').first;
  contents.dtype = contents.dtype.ltrim("<|");
  return contents;
}

/// The dtypes that hold the very bytes of `element`. We write the first.
/// NumPy saves the types of ml_dtypes as void.
static SmallVector<std::string> getExactDtypes(Type element) {
  unsigned bytes = llvm::divideCeil(element.getIntOrFloatBitWidth(), 8);
  if (element.isInteger(1))
    return {"b1"};
  if (element.isInteger(8))
    return {"i1", "u1"};
  if (isa<Float4E2M1FNType>(element))
    return {"u1", "i1"};
  if (bytes == 1)
    return {"u1", "i1", "V1"};
  if (element.isBF16())
    return {"V2", "u2"};
  return {(element.isInteger() ? "i" : "f") + std::to_string(bytes)};
}

/// The element type that `dtype` is read as, on the way to `wanted`.
static Expected<Type> getStoredType(StringRef dtype, Type wanted) {
  SmallVector<std::string> exact = getExactDtypes(wanted);
  if (llvm::is_contained(exact, dtype))
    return wanted;
  Builder b(wanted.getContext());
  Type stored = llvm::StringSwitch<Type>(dtype)
                    .Case("f2", b.getF16Type())
                    .Case("f4", b.getF32Type())
                    .Case("f8", b.getF64Type())
                    .Default(nullptr);
  bool rounds = wanted.isFloat() && wanted.getIntOrFloatBitWidth() >= 16;
  if (stored && rounds)
    return stored;
  return makeError("expected dtype {0}{1} for {2}, got '{3}'",
                   llvm::join(exact, " or "), rounds ? " or any float" : "",
                   wanted, dtype);
}

static Expected<HostTensor> convert(const HostTensor &tensor, Type element) {
  Expected<HostTensor> result =
      HostTensor::allocate(element, tensor.getShape());
  if (result)
    for (size_t i = 0, end = tensor.getNumElements(); i < end; ++i)
      result->set(i, tensor.get(i));
  return result;
}

static Expected<HostTensor> decode(StringRef file, Type element) {
  Expected<Contents> contents = parse(file);
  if (!contents)
    return contents.takeError();
  Expected<Type> stored = getStoredType(contents->dtype, element);
  if (!stored)
    return stored.takeError();
  Expected<HostTensor> tensor = HostTensor::allocate(*stored, contents->shape);
  if (!tensor)
    return tensor;
  if (tensor->getBytes().size() != contents->data.size())
    return makeError("expected {0} bytes of data, got {1}",
                     tensor->getBytes().size(), contents->data.size());
  llvm::copy(contents->data, tensor->getBytes().begin());
  return *stored == element ? std::move(tensor) : convert(*tensor, element);
}

Expected<HostTensor> fa4::readNpy(StringRef path, Type element) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    return llvm::createFileError(path, file.getError());
  Expected<HostTensor> tensor = decode((*file)->getBuffer(), element);
  if (!tensor)
    return llvm::createFileError(path, tensor.takeError());
  return tensor;
}

llvm::Error fa4::writeNpy(StringRef path, const HostTensor &tensor) {
  Type element = tensor.getElementType();
  if (element.isBF16()) {
    Expected<HostTensor> wide =
        convert(tensor, Float32Type::get(element.getContext()));
    return wide ? writeNpy(path, *wide) : wide.takeError();
  }

  std::string header = "{'descr': '<" + getExactDtypes(element).front() +
                       "', 'fortran_order': False, 'shape': (";
  for (int64_t extent : tensor.getShape())
    header += std::to_string(extent) + ",";
  header += ")}";
  // The data starts on a multiple of 64 bytes.
  constexpr size_t kPreamble = kMagic.size() + 4;
  header.resize(llvm::alignTo(kPreamble + header.size() + 1, 64) - kPreamble,
                ' ');
  header.back() = '\n';

  std::string file;
  llvm::raw_string_ostream os(file);
  os << kMagic << '\1' << '\0';
  llvm::support::endian::write<uint16_t>(os, header.size(),
                                         llvm::endianness::little);
  os << header << StringRef(tensor.getBytes().data(), tensor.getBytes().size());
  return writeOutputFile(path, file);
}
