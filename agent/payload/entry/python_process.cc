#include "agent/payload/entry/python_process.h"

#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <stdexcept>

namespace entry {
namespace {

using Address = uint64_t;

// Another process's memory. It may change while it is read, so no value from it is trusted: a bad read throws.
class Memory {
 public:
  explicit Memory(pid_t pid) : file_(open_file("/proc/" + std::to_string(pid) + "/mem", "re")) {}

  std::string bytes(Address at, uint64_t count) const {
    constexpr uint64_t kMaxBytes = 1U << 20U;
    if (count > kMaxBytes) throw std::runtime_error("an object is too large");
    std::string data(count, '\0');
    read(at, data.data(), count);
    return data;
  }

  template <typename Value = Address>
  Value get(Address at) const {
    Value value{};
    read(at, &value, sizeof value);
    return value;
  }

 private:
  void read(Address at, void* into, size_t count) const {
    check(::pread(::fileno(file_.get()), into, count, static_cast<off_t>(at)) == static_cast<ssize_t>(count), "read");
  }

  File file_;
};

// The exported symbols of a program or library that is loaded at `base`.
class Symbols {
 public:
  Symbols(const Memory& memory, Address base) : memory_(memory) {
    const auto header = memory.get<Elf64_Ehdr>(base);
    bias_ = header.e_type == ET_DYN ? base : 0;
    for (Address index = 0; index < header.e_phnum; ++index) {
      const auto segment = memory.get<Elf64_Phdr>(base + header.e_phoff + (index * sizeof(Elf64_Phdr)));
      for (Address at = 0; segment.p_type == PT_DYNAMIC && at < segment.p_memsz; at += sizeof(Elf64_Dyn)) {
        const auto entry = memory.get<Elf64_Dyn>(bias_ + segment.p_vaddr + at);
        // glibc has added the base to these, and musl has not.
        const Address value = entry.d_un.d_ptr + (entry.d_un.d_ptr < bias_ ? bias_ : 0);
        if (entry.d_tag == DT_NULL) break;
        if (entry.d_tag == DT_GNU_HASH) hashes_ = value;
        if (entry.d_tag == DT_SYMTAB) symbols_ = value;
        if (entry.d_tag == DT_STRTAB) names_ = value;
      }
    }
  }

  // Returns 0 if there is no such symbol.
  Address find(const std::string& name) const {
    uint32_t hash = 5381;
    for (const char letter : name) hash = (hash * 33) + letter;
    const auto [count, first, filter_words, shift] = memory_.get<std::array<uint32_t, 4>>(hashes_);
    if (count == 0) return 0;
    const Address buckets = hashes_ + 16 + (Address{filter_words} * 8);
    for (Address index = memory_.get<uint32_t>(buckets + (Address{hash % count} * 4)); index >= first; ++index) {
      const auto symbol = memory_.get<Elf64_Sym>(symbols_ + (index * sizeof(Elf64_Sym)));
      if (memory_.bytes(names_ + symbol.st_name, name.size() + 1) == name + '\0') return bias_ + symbol.st_value;
      if ((memory_.get<uint32_t>(buckets + ((count + index - first) * 4)) & 1U) != 0) break;
    }
    return 0;
  }

 private:
  const Memory& memory_;
  Address bias_ = 0;
  Address hashes_ = 0;
  Address symbols_ = 0;
  Address names_ = 0;
};

// Offsets in CPython's structures, which are the same on x86-64 and arm64. tests/e2e/test_stacks.py tries each row.
struct Layout {
  unsigned minor;
  Address interpreters;  // In _PyRuntimeState. Since 3.13, this and the next are where _PyRuntime holds the offset.
  Address threads;       // In PyInterpreterState.
  Address top_frame;     // In PyThreadState. In 3.11 and 3.12, it leads to a _PyCFrame.
  Address caller, code, instruction, owner;              // In a frame.
  Address file, name, first_line, line_table, bytecode;  // In PyCodeObject.
  Address ascii, wide;                                   // Where a string's characters begin.
};
constexpr std::array<Layout, 5> kLayouts{{
    {10, 32, 8, 24, 24, 32, 96, 0, 104, 112, 40, 120, 0, 48, 72},
    {11, 40, 16, 56, 48, 32, 56, 69, 112, 120, 72, 136, 184, 48, 72},
    {12, 40, 72, 56, 8, 0, 56, 70, 112, 120, 68, 136, 192, 40, 56},
    {13, 40, 72, 72, 8, 0, 56, 70, 112, 120, 68, 136, 200, 40, 56},
    {14, 40, 72, 72, 8, 0, 56, 74, 112, 120, 68, 136, 208, 40, 56},
}};
// These are the same in every version.
constexpr Address kNextThread = 8;
constexpr Address kTypeOfObject = 8;
constexpr Address kLengthOfObject = 16;
constexpr Address kContentOfObject = 32;  // The bytes of a `bytes`, and the flags of a string.

// Both return how far the instruction's line is from its function's first. Objects/lnotab_notes.txt in CPython's source
// describes the old table, and InternalDocs/code_objects.md the new.
int64_t lines_in_old_table(const std::string& table, int64_t instruction) {
  int64_t lines = 0;
  for (size_t at = 0; at + 1 < table.size() && instruction >= 0; at += 2) {
    if (table[at + 1] != 0x80) lines += static_cast<int8_t>(table[at + 1]);
    instruction -= table[at] / 2;
  }
  return lines;
}

int64_t lines_in_table(const std::string& table, int64_t instruction) {
  int64_t lines = 0;
  for (size_t at = 0; at < table.size() && instruction >= 0; ++at) {
    const unsigned head = table[at];
    if (head < 0x80) continue;
    const unsigned form = (head >> 3U) & 15U;
    if (form == 11 || form == 12) lines += form - 10;
    if (form == 13 || form == 14) {
      uint32_t number = 0;
      for (unsigned shift = 0; shift < 30 && (shift == 0 || (table[at] & 64U) != 0); shift += 6)
        number |= (table.at(++at) & 63U) << shift;
      lines += ((number & 1U) != 0 ? -1 : 1) * int64_t{number >> 1U};
    }
    instruction -= (head & 7U) + 1;
  }
  return lines;
}

void append_utf8(std::string& text, uint32_t point) {
  if (point < 0x80) {
    text += point < ' ' ? '?' : static_cast<char>(point);
    return;
  }
  const unsigned more = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  text += static_cast<char>((0xFF80U >> more) | (point >> (6 * more)));
  for (unsigned left = more; left-- > 0;) text += static_cast<char>(0x80U | ((point >> (6 * left)) & 63U));
}

class Interpreter {
 public:
  Interpreter(const Memory& memory, const Layout& layout, Address code_type)
      : memory_(memory), layout_(layout), code_type_(code_type) {}

  std::vector<Strings> stacks(Address runtime) const {
    constexpr size_t kMaxThreads = 1024;
    const auto offset = [&](Address it) { return layout_.minor >= 13 ? memory_.get(runtime + it) : it; };
    const Address interpreter = memory_.get(runtime + offset(layout_.interpreters));
    std::vector<Strings> all;
    for (Address thread = memory_.get(interpreter + offset(layout_.threads)); thread != 0 && all.size() < kMaxThreads;
         thread = memory_.get(thread + kNextThread))
      all.push_back(stack_of(thread));
    std::ranges::reverse(all);  // A new thread is put first.
    return all;
  }

 private:
  // A thread that runs may leave a frame while that is read, so this tries again.
  Strings stack_of(Address thread) const {
    constexpr int kMaxTries = 20;
    for (int tries = 0; tries < kMaxTries; ++tries) {
      try {
        return frames_of(thread);
      } catch (const std::exception&) {
        continue;
      }
    }
    return {};
  }

  Strings frames_of(Address thread) const {
    constexpr int kMaxDepth = 200;
    constexpr uint8_t kOwnedByC = 3;  // From this value on, the frame only marks a call from C.
    Address frame = memory_.get(thread + layout_.top_frame);
    if (layout_.minor == 11 || layout_.minor == 12) frame = memory_.get(frame + (layout_.minor == 11 ? 8 : 0));
    Strings frames;
    for (int depth = 0; frame != 0 && depth < kMaxDepth; ++depth, frame = memory_.get(frame + layout_.caller)) {
      if (layout_.minor == 10 || memory_.get<uint8_t>(frame + layout_.owner) < kOwnedByC)
        frames.push_back(describe(frame));
    }
    return frames;
  }

  std::string describe(Address frame) const {
    const Address code = memory_.get(frame + layout_.code) & ~Address{3};  // 3.14 keeps flags in the lowest bits.
    if (memory_.get(code + kTypeOfObject) != code_type_) throw std::runtime_error("a frame has no code");
    const Address lines = memory_.get(code + layout_.line_table);
    const std::string table = memory_.bytes(lines + kContentOfObject, memory_.get(lines + kLengthOfObject));
    const Address at = frame + layout_.instruction;
    const int64_t line =
        memory_.get<int32_t>(code + layout_.first_line) +
        (layout_.minor == 10
             ? lines_in_old_table(table, memory_.get<int32_t>(at))
             : lines_in_table(table, static_cast<int64_t>(memory_.get(at) - code - layout_.bytecode) / 2));
    return text_at(memory_.get(code + layout_.file)) + ":" + std::to_string(line) + " in " +
           text_at(memory_.get(code + layout_.name));
  }

  std::string text_at(Address object) const {
    constexpr uint64_t kMaxLength = 1000;
    const unsigned flags = memory_.get<uint8_t>(object + kContentOfObject);
    const unsigned width = (flags >> 2U) & 7U;
    const uint64_t length = memory_.get(object + kLengthOfObject);
    if (width == 0 || width > 4 || length > kMaxLength) return "?";
    const std::string data =
        memory_.bytes(object + ((flags & 64U) != 0 ? layout_.ascii : layout_.wide), length * width);
    std::string text;
    for (size_t at = 0; at < data.size(); at += width) {
      uint32_t point = 0;
      for (unsigned byte = width; byte-- > 0;) point = (point << 8U) | data[at + byte];
      append_utf8(text, point);
    }
    return text;
  }

  const Memory& memory_;
  const Layout& layout_;
  Address code_type_;
};

std::vector<Strings> stacks_in(pid_t pid, Address base) {
  const Memory memory(pid);
  const Symbols symbols(memory, base);
  // Py_Version came with 3.11, and Py_NewRef with 3.10.
  const Address version = symbols.find("Py_Version");
  const unsigned minor = version != 0 ? memory.get<uint8_t>(version + 2) : symbols.find("Py_NewRef") != 0 ? 10 : 0;
  const auto* const layout = std::ranges::find(kLayouts, minor, &Layout::minor);
  if (layout == kLayouts.end()) return {};
  return Interpreter(memory, *layout, symbols.find("PyCode_Type")).stacks(symbols.find("_PyRuntime"));
}

}  // namespace

// The interpreter is in the program or in a library, and a process may have loaded both.
std::vector<Strings> read_python_stacks(pid_t pid) {
  for (const std::string& line : read_fields(open_if_readable("/proc/" + std::to_string(pid) + "/maps"), '\n')) {
    const std::string name = line.substr(line.rfind('/') + 1);
    const bool is_start = line.compare(line.find(' ') + 5, 10, " 00000000 ") == 0;
    if (!is_start || (!name.starts_with("python") && !name.starts_with("libpython"))) continue;
    try {
      if (std::vector<Strings> stacks = stacks_in(pid, std::stoull(line, nullptr, 16)); !stacks.empty()) return stacks;
    } catch (const std::exception&) {
      continue;
    }
  }
  return {};
}

}  // namespace entry
