#include "core/recipe/encoding.h"

#include "core/text/text.h"

namespace sparkd::core {

Result<std::string> decode_text(std::string_view bytes, const std::string& source) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  std::string text = replace_all(replace_all(bytes, "\r\n", "\n"), "\r", "\n");
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (text.ends_with('\x1a')) text.pop_back();  // DOS's end-of-file mark.
  int line = 1;
  for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(utf8_length(rest))) {
    const unsigned byte = rest.front();
    if (byte == '\n') ++line;
    if (utf8_length(rest) == 0 || (byte < 0x20 && byte != '\n' && byte != '\t')) {
      return bad_input(fmt::format("byte 0x{:02x} is not UTF-8 text", byte),
                       "check that this is the file you meant, and save it in the UTF-8 encoding",
                       fmt::format("{}:{}", source, line));
    }
  }
  return text;
}

}  // namespace sparkd::core
