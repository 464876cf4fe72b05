#include "agent/runtime/nccl_probe.h"

// The assembler runs in the build folder.
asm(R"(
  .pushsection .rodata.nccl_probe, "a"
  .hidden sparkd_nccl_probe_begin, sparkd_nccl_probe_end
  .globl sparkd_nccl_probe_begin, sparkd_nccl_probe_end
sparkd_nccl_probe_begin:
  .incbin "nccl-probe"
sparkd_nccl_probe_end:
  .popsection
)");

extern "C" const char sparkd_nccl_probe_begin[];
extern "C" const char sparkd_nccl_probe_end[];

namespace sparkd::agent {

std::string_view nccl_probe_program() {
  return {+sparkd_nccl_probe_begin, +sparkd_nccl_probe_end};
}

}  // namespace sparkd::agent
