#include "core/recipe/yaml.h"

#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

std::string printed(const std::string& yaml) {
  return python_text(*must(parse_yaml("key: " + yaml, "r.yaml")).find("key"));
}

TEST(Yaml, PrintsValuesAsPythonDoes) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"yes", "True"},
      {"Off", "False"},
      {"TRUE", "True"},
      {"tRue", "tRue"},
      {"y", "y"},
      {"'on'", "on"},
      {"~", "None"},
      {"", "None"},
      {"0.80", "0.8"},
      {".5", "0.5"},
      {"1.", "1.0"},
      {"0.00001", "1e-05"},
      {"1.0e+5", "100000.0"},
      {"1.0e+16", "1e+16"},
      {"1e5", "1e5"},
      {"010", "8"},
      {"08", "08"},
      {"0x1f", "31"},
      {"0b11", "3"},
      {"1_000", "1000"},
      {"12:30", "750"},
      {"-7", "-7"},
      {"8000:8000", "8000:8000"},
      {"0.0.0.0", "0.0.0.0"},
      {"12.1a", "12.1a"},
      {"[a, 1]", "['a', 1]"},
      {"{a: true, b: \"it's\"}", "{'a': True, 'b': \"it's\"}"}};
  for (const auto& [yaml, expected] : cases) EXPECT_EQ(printed(yaml), expected) << yaml;
}

TEST(Yaml, ResolvesAliasesMergesAndRepeatedKeys) {
  const Value root = must(parse_yaml("base: &b {x: 1, y: 2}\nderived:\n  y: 3\n  <<: *b\nk: 1\nk: 2\n", "r.yaml"));
  EXPECT_EQ(python_text(*root.find("derived")), "{'y': 3, 'x': 1}");
  EXPECT_EQ(root.find("k")->text, "2");
  EXPECT_EQ(root.find("k")->line, 6);
}

TEST(Yaml, ReadsFilesAsEditorsSaveThem) {
  const auto utf16 = [](const std::string& ascii) {
    std::string bytes = "\xff\xfe";
    for (const char letter : ascii) bytes += std::string{letter, '\0'};
    return bytes;
  };
  for (const std::string& text : {std::string("\xef\xbb\xbf") + "a: |\r\n  x \\\r\n  y\r\n",
                                  utf16("a: |\r\n  x \\\r\n  y\r\n"), std::string("---\na: |\r  x \\\r  y")}) {
    EXPECT_EQ(must(parse_yaml(text, "r.yaml")).find("a")->text, "x \\\ny\n");
  }
}

TEST(Yaml, NamesTheLineOfAFault) {
  EXPECT_THAT(error_of(parse_yaml("a: 1\nb: [1, 2\n", "r.yaml")), HasSubstr("r.yaml:2: bad YAML"));
  EXPECT_THAT(error_of(parse_yaml("a: 1\nb: \"open\n", "r.yaml")),
              HasSubstr("r.yaml:2: bad YAML: a quote is never closed"));
  EXPECT_THAT(error_of(parse_yaml("a:\n\tb: 1\n", "r.yaml")), HasSubstr("r.yaml:2: the line is indented with a tab"));
  EXPECT_THAT(error_of(parse_yaml("a: 1\nb: caf\xe9\n", "r.yaml")), HasSubstr("r.yaml:2: byte 0xe9"));
  EXPECT_THAT(error_of(parse_yaml("a: 1\n---\nb: 2\n", "r.yaml")), HasSubstr("r.yaml:3"));
}

TEST(Yaml, RefusesWhatWouldExhaustMemory) {
  std::string bomb = "a0: &a0 [x, x, x, x, x, x, x, x]\n";
  for (int level = 1; level < 20; ++level)
    bomb += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}]\n", level, level - 1);
  EXPECT_THAT(error_of(parse_yaml(bomb, "r.yaml")), HasSubstr("too large"));
  EXPECT_THAT(error_of(parse_yaml("a: " + std::string(5000, '['), "r.yaml")), HasSubstr("nested more than"));
  EXPECT_THAT(error_of(parse_yaml("a: &a [*a]", "r.yaml")), HasSubstr("the value that holds it"));
  EXPECT_THAT(error_of(parse_yaml(std::string(kMaxYamlBytes + 1, ' '), "r.yaml")), HasSubstr("256 KiB"));
}

TEST(Yaml, Utf16OfEitherByteOrderKeepsItsTextAndItsErrors) {
  for (const bool big_endian : {false, true}) {
    for (const std::u16string mark : {u"", u"\ufeff"}) {
      const auto parse = [&](const std::u16string& text) {
        std::string bytes;
        for (const char16_t unit : mark + text) {
          for (const bool high : {big_endian, !big_endian}) bytes += static_cast<char>(high ? unit / 256 : unit % 256);
        }
        return parse_yaml(bytes, "r.yaml");
      };
      EXPECT_EQ(must(parse(u"a: caf\u00e9\r\n")).find("a")->text, "caf\xc3\xa9");
      EXPECT_EQ(must(parse(u"a: x \\\r\n  y")).find("a")->text, "x \\ y");
      EXPECT_THAT(error_of(parse(u"a: 1\r\nb: \"open\r\n")), HasSubstr("bad YAML: a quote is never closed"));
    }
  }
}

}  // namespace
}  // namespace sparkd::test
