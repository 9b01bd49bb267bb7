//===- CtaGroup.h - The CTAs on which a tcgen05 instruction acts ----------===//

#ifndef FA4_SIMULATOR_MACHINE_CTAGROUP_H
#define FA4_SIMULATOR_MACHINE_CTAGROUP_H

#include "Machine/Cluster.h"

namespace fa4sim {

/// One CTA, or a pair with the even one first.
class CtaGroup {
public:
  CtaGroup(Cta &issuer, unsigned count) : ctas{&issuer}, count(count) {
    if (count == 1)
      return;
    if (issuer.cluster.ctas.size() % 2)
      fail(Status::IllegalInstruction,
           "cta_group::2 needs a cluster of an even number of CTAs, got ",
           issuer.cluster.ctas.size());
    ctas[issuer.rank % 2] = &issuer;
    ctas[1 - issuer.rank % 2] = &issuer.peer();
  }

  size_t size() const { return count; }
  Cta *operator[](size_t index) const { return ctas[index]; }
  Cta *const *begin() const { return ctas.data(); }
  Cta *const *end() const { return begin() + count; }

private:
  std::array<Cta *, 2> ctas;
  unsigned count;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_CTAGROUP_H
