// RUN: fa4-opt %s --fa4-pipe-pipeline-loops --verify-diagnostics

fa4_tile.kernel @may_be_empty() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-error @below {{has steps, so it must count from 0 to a 'fa4_tile.trip_count' in steps of 1}}
  scf.for %j = %c0 to %c1 step %c1 {
    fa4_pipe.step 0 { fa4_pipe.yield }
  }
}

fa4_tile.kernel @work_between_steps() {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %n = fa4_tile.trip_count %c1
  scf.for %j = %c0 to %n step %c1 : i32 {
    %a = fa4_pipe.step 0 -> i32 { fa4_pipe.yield %j : i32 }
    // expected-error @below {{must be in a step: it does more than compute from the loop's counter}}
    %b = arith.addi %a, %j : i32
  }
}

fa4_tile.kernel @branch_between_steps() {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %n = fa4_tile.trip_count %c1
  scf.for %j = %c0 to %n step %c1 : i32 {
    %a = fa4_pipe.step 0 -> i32 { fa4_pipe.yield %j : i32 }
    %odd = arith.trunci %j : i32 to i1
    // expected-error @below {{must be in a step}}
    %b = scf.if %odd -> i32 { scf.yield %a : i32 } else { scf.yield %j : i32 }
  }
}

fa4_tile.kernel @carries_counter() {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %n = fa4_tile.trip_count %c1
  // expected-error @below {{has steps, so it may carry only their results}}
  scf.for %j = %c0 to %n step %c1 iter_args(%old = %c0) -> i32 : i32 {
    fa4_pipe.step 0 { fa4_pipe.yield }
    scf.yield %j : i32
  }
}

fa4_tile.kernel @producer_lags() {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %n = fa4_tile.trip_count %c1
  scf.for %j = %c0 to %n step %c1 : i32 {
    %a = fa4_pipe.step 0 lagging -> i32 { fa4_pipe.yield %j : i32 }
    // expected-error @below {{needs a value that a later step computes}}
    %b = fa4_pipe.step 1 -> i32 { fa4_pipe.yield %a : i32 }
  }
}
