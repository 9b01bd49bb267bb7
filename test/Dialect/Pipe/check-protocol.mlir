// RUN: fa4-opt %s --fa4-pipe-check-protocol --verify-diagnostics

!view = !fa4_tile.view<?x64xf16>
!tile = tensor<128x64xf16>
!channel = !fa4_pipe.channel<!tile, shared>
!slot = !fa4_pipe.slot<!tile, shared>

fa4_tile.kernel @right(%x: !view) {
  %c = fa4_pipe.ring ["c"] depth 2 : !channel
  fa4_pipe.role "copy" warps 1 registers 24 copy tma {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %n = fa4_tile.trip_count %c1
    scf.for %j = %c0 to %n step %c1 : i32 {
      %s = fa4_pipe.slot %c[%j] : !channel
      fa4_pipe.acquire %s : !slot
      fa4_pipe.copy_in %s, %x[%j, %c0] axis 0 : !slot, !view
      fa4_pipe.commit %s after copy : !slot
      fa4_pipe.wait %s : !slot
      fa4_pipe.copy_out %s, %x[%j, %c0] axis 0 : !slot, !view
      fa4_pipe.release %s after copy : !slot
    }
  }
}

// Deadlocks

// expected-error @below {{the schedule deadlocks: "load" waits for a slot for 'c' ticket 2; "use" waits for 'c' ticket 2}}
fa4_tile.kernel @never_released() {
  %c = fa4_pipe.ring ["c"] depth 2 : !channel
  fa4_pipe.role "load" warps 1 registers 24 {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %n = fa4_tile.trip_count %c1
    scf.for %j = %c0 to %n step %c1 : i32 {
      %s = fa4_pipe.slot %c[%j] : !channel
      fa4_pipe.acquire %s : !slot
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
    }
  }
}

// expected-error @below {{the schedule deadlocks: "pair" waits for its turn}}
fa4_tile.kernel @turn_never_passed() {
  fa4_pipe.role "pair" warps 8 registers 24 {
    fa4_pipe.take_turn
  }
}

// Races

fa4_tile.kernel @commit_before_copy_ends(%x: !view) {
  %c = fa4_pipe.ring ["c"] depth 1 : !channel
  fa4_pipe.role "load" warps 1 registers 24 copy tma {
    %c0 = arith.constant 0 : i32
    %s = fa4_pipe.slot %c[%c0] : !channel
    fa4_pipe.copy_in %s, %x[%c0, %c0] axis 0 : !slot, !view
    fa4_pipe.commit %s after threads : !slot
  }
  fa4_pipe.role "use" warps 4 registers 24 {
    %c0 = arith.constant 0 : i32
    %s = fa4_pipe.slot %c[%c0] : !channel
    fa4_pipe.wait %s : !slot
    // expected-error @below {{the read of 'c' ticket 0 in role "use" races with the write of 'c' ticket 0 in role "load"}}
    %t = fa4_pipe.read %s : !slot -> !tile
  }
}

fa4_tile.kernel @overwritten(%x: !view) {
  %a, %b = fa4_pipe.ring ["a", "b"] depth 1 : !channel, !channel
  fa4_pipe.role "copy" warps 1 registers 24 copy tma {
    %c0 = arith.constant 0 : i32
    %first = fa4_pipe.slot %a[%c0] : !channel
    %second = fa4_pipe.slot %b[%c0] : !channel
    fa4_pipe.copy_in %second, %x[%c0, %c0] axis 0 : !slot, !view
    fa4_pipe.commit %second after copy : !slot
    fa4_pipe.wait %second : !slot
    // expected-error @below {{the read of 'a' ticket 0 in role "copy" finds in its slot the write of 'b' ticket 0 in role "copy"}}
    fa4_pipe.copy_out %first, %x[%c0, %c0] axis 0 : !slot, !view
  }
}

fa4_tile.kernel @never_filled() {
  %c = fa4_pipe.ring ["c"] depth 1 : !channel
  fa4_pipe.role "use" warps 4 registers 24 {
    %c0 = arith.constant 0 : i32
    %s = fa4_pipe.slot %c[%c0] : !channel
    // expected-error @below {{the read of 'c' ticket 0 in role "use" finds its slot empty}}
    %t = fa4_pipe.read %s : !slot -> !tile
  }
}

// Phases, which a barrier tells apart only by parity

fa4_tile.kernel @signal_overtakes() {
  %c = fa4_pipe.ring ["c"] depth 1 : !channel
  fa4_pipe.role "r" warps 1 registers 24 {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %first = fa4_pipe.slot %c[%c0] : !channel
    %second = fa4_pipe.slot %c[%c1] : !channel
    fa4_pipe.commit %first after threads : !slot
    // expected-error @below {{in role "r" can signal its barrier again before the last signal is seen}}
    fa4_pipe.commit %second after threads : !slot
    fa4_pipe.wait %first : !slot
  }
}

fa4_tile.kernel @wait_skips_a_phase() {
  %c = fa4_pipe.ring ["c"] depth 1 : !channel
  fa4_pipe.role "r" warps 1 registers 24 {
    %c1 = arith.constant 1 : i32
    %second = fa4_pipe.slot %c[%c1] : !channel
    fa4_pipe.commit %second after threads : !slot
    // expected-error @below {{in role "r" can wait at its barrier before the last signal is given}}
    fa4_pipe.wait %second : !slot
  }
}

// What cannot be checked

fa4_tile.kernel @unknown_ticket(%x: !view) {
  %c = fa4_pipe.ring ["c"] depth 1 : !channel
  fa4_pipe.role "r" warps 1 registers 24 {
    %n = fa4_tile.extent %x axis 0 : !view
    %s = fa4_pipe.slot %c[%n] : !channel
    // expected-error @below {{needs a ticket that counts work items and iterations, from zero}}
    fa4_pipe.wait %s : !slot
  }
}

fa4_tile.kernel @unknown_bound(%x: !view) {
  fa4_pipe.role "r" warps 8 registers 24 {
    %n = fa4_tile.extent %x axis 0 : !view
    // expected-error @below {{uses channels, so its bound must come from 'fa4_tile.trip_count' or 'fa4_tile.work_count'}}
    scf.for %j = %n to %n step %n : i32 {
      fa4_pipe.take_turn
    }
  }
}

fa4_tile.kernel @unknown_condition(%x: !view) {
  fa4_pipe.role "r" warps 8 registers 24 {
    %n = fa4_tile.extent %x axis 0 : !view
    %odd = arith.trunci %n : i32 to i1
    // expected-error @below {{synchronizes, so its condition may depend only on counts of work items and iterations}}
    scf.if %odd {
      fa4_pipe.take_turn
    }
  }
}

fa4_tile.kernel @unknown_region() {
  fa4_pipe.role "r" warps 8 registers 24 {
    // expected-error @below {{cannot use channels: only 'scf.for' and 'scf.if' can be checked}}
    scf.execute_region {
      fa4_pipe.take_turn
      scf.yield
    }
  }
}

// Running all 256^5 iterations would never end.
fa4_tile.kernel @long_loops() {
  fa4_pipe.role "r" warps 1 registers 24 {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %n = arith.constant 256 : i32
    scf.for %a = %c0 to %n step %c1 : i32 {
      scf.for %b = %c0 to %n step %c1 : i32 {
        scf.for %c = %c0 to %n step %c1 : i32 {
          scf.for %d = %c0 to %n step %c1 : i32 {
            scf.for %e = %c0 to %n step %c1 : i32 {}
          }
        }
      }
    }
  }
}

// A later load's barrier says nothing of an earlier load.
fa4_tile.kernel @loads_finish_in_any_order(%x: !view) {
  %a = fa4_pipe.ring ["a"] depth 1 : !channel
  %b = fa4_pipe.ring ["b"] depth 1 : !channel
  fa4_pipe.role "copy" warps 1 registers 24 copy tma {
    %c0 = arith.constant 0 : i32
    %first = fa4_pipe.slot %a[%c0] : !channel
    %second = fa4_pipe.slot %b[%c0] : !channel
    fa4_pipe.copy_in %first, %x[%c0, %c0] axis 0 : !slot, !view
    fa4_pipe.commit %first after copy : !slot
    fa4_pipe.copy_in %second, %x[%c0, %c0] axis 0 : !slot, !view
    fa4_pipe.commit %second after copy : !slot
    fa4_pipe.wait %second : !slot
    // expected-error @below {{the read of 'a' ticket 0 in role "copy" races with the write of 'a' ticket 0}}
    fa4_pipe.copy_out %first, %x[%c0, %c0] axis 0 : !slot, !view
  }
}

// Tensor memory

!in_tensor = !fa4_pipe.channel<!tile, tensor>
!tensor_slot = !fa4_pipe.slot<!tile, tensor>

// A channel in shared memory has none of the fences that would order the two accesses.
fa4_tile.kernel @ordered_through_shared_memory() {
  %t = fa4_pipe.ring ["t"] depth 1 : !in_tensor
  %c = fa4_pipe.ring ["c"] depth 1 : !channel
  fa4_pipe.role "fill" warps 4 registers 24 {
    %c0 = arith.constant 0 : i32
    %zeros = arith.constant dense<0.0> : !tile
    %data = fa4_pipe.slot %t[%c0] : !in_tensor
    %flag = fa4_pipe.slot %c[%c0] : !channel
    fa4_pipe.write %zeros, %data : !tile -> !tensor_slot
    fa4_pipe.commit %flag after threads : !slot
  }
  fa4_pipe.role "use" warps 4 registers 24 {
    %c0 = arith.constant 0 : i32
    %data = fa4_pipe.slot %t[%c0] : !in_tensor
    %flag = fa4_pipe.slot %c[%c0] : !channel
    fa4_pipe.wait %flag : !slot
    // expected-error @below {{the read of 't' ticket 0 in role "use" races with the write of 't' ticket 0 in role "fill"}}
    %zeros = fa4_pipe.read %data : !tensor_slot -> !tile
  }
}

// In a grid of warps, the width of an access says which warp has which columns.
fa4_tile.kernel @same_columns() {
  %c = fa4_pipe.ring ["c"] depth 1 : !channel
  fa4_pipe.role "grid" warps 8 registers 24 column_warps 2 {
    %c0 = arith.constant 0 : i32
    %s = fa4_pipe.slot %c[%c0] : !channel
    %ones = arith.constant dense<1.0> : !tile
    fa4_pipe.write %ones, %s : !tile -> !slot
    %whole = fa4_pipe.read %s : !slot -> !tile
  }
}

fa4_tile.kernel @other_columns() {
  %c = fa4_pipe.ring ["c"] depth 1 : !channel
  fa4_pipe.role "grid" warps 8 registers 24 column_warps 2 {
    %c0 = arith.constant 0 : i32
    %s = fa4_pipe.slot %c[%c0] : !channel
    %ones = arith.constant dense<1.0> : !tile
    // expected-error @below {{the write of 'c' ticket 0 in role "grid" races with the read of 'c' ticket 0}}
    fa4_pipe.write %ones, %s : !tile -> !slot
    %half = fa4_pipe.read %s : !slot -> tensor<128x32xf16>
  }
}
