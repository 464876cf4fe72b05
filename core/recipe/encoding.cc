#include "core/recipe/encoding.h"

#include <boost/locale/encoding_utf.hpp>

#include "core/text/text.h"

namespace sparkd::core {
namespace {

std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::u16string units;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    const unsigned high = bytes[at + (big_endian ? 0 : 1)];
    const unsigned low = bytes[at + (big_endian ? 1 : 0)];
    units += static_cast<char16_t>((high << 8U) | low);
  }
  return boost::locale::conv::utf_to_utf<char>(units);
}

// Without a byte order mark, UTF-16 shows in the zero byte of the first character.
std::string to_utf8(std::string_view bytes) {
  const bool long_enough = bytes.size() >= 2;
  if (bytes.starts_with("\xff\xfe") || (long_enough && bytes[0] != 0 && bytes[1] == 0)) return from_utf16(bytes, false);
  if (bytes.starts_with("\xfe\xff") || (long_enough && bytes[0] == 0 && bytes[1] != 0)) return from_utf16(bytes, true);
  return std::string(bytes);
}

}  // namespace

Result<std::string> decode_text(std::string_view bytes, const std::string& source) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  std::string text = replace_all(replace_all(to_utf8(bytes), "\r\n", "\n"), "\r", "\n");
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
