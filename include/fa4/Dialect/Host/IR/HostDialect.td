// The fa4_host dialect and its attributes.

#ifndef FA4_DIALECT_HOST_IR_HOSTDIALECT_TD
#define FA4_DIALECT_HOST_IR_HOSTDIALECT_TD

include "fa4/Dialect/Host/IR/HostEnums.td"
include "mlir/IR/AttrTypeBase.td"

def Host_Dialect : Dialect {
  let name = "fa4_host";
  let cppNamespace = "::mlir::fa4::host";
  let summary = "Kernel launches and shape checks on the host";
  let description = [{
    What is left in a function once its computation has moved into kernels.
    Tensors are still values; they get their memory when the function is
    converted to a C entry point.
  }];
  let useDefaultAttributePrinterParser = 1;
  // What an entry point's `llvm.func` remembers of its source, and the mark of
  // a global that holds PTX. They are plain attributes, so that tools without
  // this dialect can read the converted module.
  let discardableAttrs = (ins
    "::mlir::StringAttr":$source_name,
    "::mlir::TypeAttr":$source_type,
    "::mlir::ArrayAttr":$input_names,
    "::mlir::DenseBoolArrayAttr":$aligned_inputs,
    "::mlir::DenseI64ArrayAttr":$updated_inputs,
    "::mlir::UnitAttr":$ptx);
}

def Host_ParamAttr : AttrDef<Host_Dialect, "Param"> {
  let mnemonic = "param";
  let summary = "How the host computes one kernel parameter";
  let description = [{
    `operand` counts a launch's inputs and then its outputs. Extents and boxes
    count stored elements: FP4 is stored as bytes, two codes in each.

    | Kind         | Passed as | Value                                     |
    |--------------|-----------|-------------------------------------------|
    | `tensor_map` | 128 bytes | a TMA descriptor of the whole operand     |
    | `ragged_map` | 128 bytes | one for runs of rows along `axis`         |
    | `pointer`    | 64 bits   | the address of the operand                |
    | `rows`       | 64 bits   | the same, of one aligned as TMA needs it  |
    | `extent`     | i32       | the operand's extent along `axis`         |
    | `stride`     | i64       | the operand's stride along `axis`, bytes  |
    | `items`      | i32       | the launch's number of work items         |
    | `l2_bytes`   | i32       | the size of the device's L2 cache         |
    | `counter`    | 64 bits   | the address of a work counter of 16 bytes |

    A stride that is never stepped, because the extent is 1 or the operand is
    empty, is given as 16. A counter starts as zeros, and other launches may use
    it before or at once. It is null if there is a CTA for each item, unless the
    launch is `dependent`.

    A tensor map has the operand's axes reversed, innermost first, and fills
    with zeros out of range. `box` is in the operand's own axis order and
    `swizzle` is 0, 32, 64 or 128 bytes. An extent of zero is described as one,
    so a kernel may access an empty operand only out of that range.

    A ragged map lets each copy choose how many of its rows are valid. Its box
    has R rows along `axis`, columns along the last axis, and 1 elsewhere. With
    S the `stride` along `axis`, its own axes are, innermost first:

    | Extent             | Stride | Box     | Coordinate          |
    |--------------------|--------|---------|---------------------|
    | the operand's last |        | columns | the column          |
    | R                  | S      | R       | `R - v`             |
    | 2^30               | 16     | 1       | `(x >> 4) mod 2^30` |
    | 2^30               | 2^34   | 1       | `x >> 34`           |

    Those coordinates move `v <= R` rows that start `o` bytes into the operand,
    where `x = o - (R - v) * S` is unsigned and, like addresses, wraps at 2^64.
    Nothing but the kernel keeps these rows inside the operand. The box may also
    have H heads along the axis after `axis`. The map then has one more axis after
    the columns, of extent H, whose coordinate is 0.

    ```mlir
    #fa4_host.param<tensor_map of 0 box [1, 128, 1, 64] swizzle 128>
    #fa4_host.param<ragged_map of 1 axis 0 box [16, 1, 64] swizzle 128>
    #fa4_host.param<stride of 4 axis 1>
    ```
  }];
  let parameters = (ins
    EnumParameter<Host_ParamKind>:$kind,
    "int64_t":$operand,
    "int64_t":$axis,
    ArrayRefParameter<"int64_t">:$box,
    "int64_t":$swizzle);
  let extraClassDeclaration = [{
    /// Whether the value comes from one of the launch's tensors.
    bool hasOperand() const;
    /// Whether that tensor's address and strides must suit TMA.
    bool needsAlignedRows() const;
  }];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Host_AbiAttr : AttrDef<Host_Dialect, "Abi"> {
  let mnemonic = "abi";
  let summary = "How a compiled kernel is launched";
  let description = [{
    Threads per CTA, bytes of dynamic shared memory, and one entry for each of
    the kernel's parameters, in order.

    ```mlir
    #fa4_host.abi<threads = 128, shared_bytes = 0, params = [<items>]>
    ```
  }];
  let parameters = (ins
    "int64_t":$threads,
    "int64_t":$sharedBytes,
    OptionalArrayRefParameter<"ParamAttr">:$params);
  let assemblyFormat = [{
    `<` `threads` `=` $threads `,` `shared_bytes` `=` $sharedBytes
    (`,` `params` `=` ` ` `[` $params^ `]`)? `>`
  }];
  let genVerifyDecl = 1;
}

#endif // FA4_DIALECT_HOST_IR_HOSTDIALECT_TD
