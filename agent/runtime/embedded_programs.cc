#include "agent/runtime/embedded_programs.h"

// The assembler runs in the build folder, and finds the files there.
asm(R"(
  .macro embed name, file
    .pushsection .rodata.\name, "a"
    .hidden \name\()_begin, \name\()_end
    .globl \name\()_begin, \name\()_end
    \name\()_begin: .incbin "\file"
    \name\()_end:
    .popsection
  .endm
  embed sparkd_entry, entry
  embed sparkd_nccl_probe, nccl-probe
)");

extern "C" const char sparkd_entry_begin[], sparkd_entry_end[], sparkd_nccl_probe_begin[], sparkd_nccl_probe_end[];

namespace sparkd::agent {

std::string_view entry_program() {
  return {+sparkd_entry_begin, +sparkd_entry_end};
}

std::string_view nccl_probe_program() {
  return {+sparkd_nccl_probe_begin, +sparkd_nccl_probe_end};
}

}  // namespace sparkd::agent
