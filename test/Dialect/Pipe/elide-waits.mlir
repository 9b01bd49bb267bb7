// RUN: fa4-opt %s --fa4-pipe-elide-waits | FileCheck %s --implicit-check-not=acquire --implicit-check-not=release

!rows = tensor<128xf32>
!channel = !fa4_pipe.channel<!rows, shared>
!slot = !fa4_pipe.slot<!rows, shared>

// An answer shows that the question has been read, and the next question that the answer has.
// CHECK-LABEL: @question_and_answer
// CHECK: "ask"
// CHECK:   fa4_pipe.commit
// CHECK:   fa4_pipe.wait
// CHECK: "answer"
// CHECK:   fa4_pipe.wait
// CHECK:   fa4_pipe.commit
fa4_tile.kernel @question_and_answer() {
  %questions = fa4_pipe.ring ["question"] depth 1 : !channel
  %answers = fa4_pipe.ring ["answer"] depth 1 : !channel
  fa4_pipe.role "ask" warps 4 registers 24 {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %n = fa4_tile.trip_count %c1
    %ones = arith.constant dense<1.0> : !rows
    scf.for %j = %c0 to %n step %c1 : i32 {
      %q = fa4_pipe.slot %questions[%j] : !channel
      %a = fa4_pipe.slot %answers[%j] : !channel
      fa4_pipe.acquire %q : !slot
      fa4_pipe.write %ones, %q : !rows -> !slot
      fa4_pipe.commit %q after threads : !slot
      fa4_pipe.wait %a : !slot
      %t = fa4_pipe.read %a : !slot -> !rows
      fa4_pipe.release %a after threads : !slot
    }
  }
  fa4_pipe.role "answer" warps 4 registers 24 {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %n = fa4_tile.trip_count %c1
    scf.for %j = %c0 to %n step %c1 : i32 {
      %q = fa4_pipe.slot %questions[%j] : !channel
      %a = fa4_pipe.slot %answers[%j] : !channel
      fa4_pipe.wait %q : !slot
      %t = fa4_pipe.read %q : !slot -> !rows
      fa4_pipe.release %q after threads : !slot
      fa4_pipe.acquire %a : !slot
      fa4_pipe.write %t, %a : !rows -> !slot
      fa4_pipe.commit %a after threads : !slot
    }
  }
}

// Nothing else holds the producer back. Its first slot is fresh, and the last is not used again.
// CHECK-LABEL: @one_way
// CHECK: scf.for
// CHECK:   fa4_pipe.acquire
// CHECK: scf.for
// CHECK:   fa4_pipe.release
// CHECK: }
fa4_tile.kernel @one_way() {
  %c = fa4_pipe.ring ["c"] depth 4 : !channel
  fa4_pipe.role "fill" warps 4 registers 24 {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %n = fa4_tile.trip_count %c1
    %ones = arith.constant dense<1.0> : !rows
    %first = fa4_pipe.slot %c[%c0] : !channel
    fa4_pipe.acquire %first : !slot
    fa4_pipe.write %ones, %first : !rows -> !slot
    fa4_pipe.commit %first after threads : !slot
    scf.for %j = %c0 to %n step %c1 : i32 {
      %next = arith.addi %j, %c1 : i32
      %s = fa4_pipe.slot %c[%next] : !channel
      fa4_pipe.acquire %s : !slot
      fa4_pipe.write %ones, %s : !rows -> !slot
      fa4_pipe.commit %s after threads : !slot
    }
  }
  fa4_pipe.role "use" warps 4 registers 24 {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %n = fa4_tile.trip_count %c1
    scf.for %j = %c0 to %n step %c1 : i32 {
      %s = fa4_pipe.slot %c[%j] : !channel
      fa4_pipe.wait %s : !slot
      %t = fa4_pipe.read %s : !slot -> !rows
      fa4_pipe.release %s after threads : !slot
    }
    %last = fa4_pipe.slot %c[%n] : !channel
    fa4_pipe.wait %last : !slot
    %u = fa4_pipe.read %last : !slot -> !rows
    fa4_pipe.release %last after threads : !slot
  }
}
