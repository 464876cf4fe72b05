// libFuzzer's way into the parsers that we wrote. $SPARKD_FUZZ names the one to feed; scripts/fuzz runs them all.
#include <cstdint>
#include <cstdlib>
#include <map>
#include <set>

#include <boost/crc.hpp>

#include "core/diagnosis/clues.h"
#include "core/diagnosis/first_cause.h"
#include "core/engine/program.h"
#include "core/engine/registry.h"
#include "core/health/log_progress.h"
#include "core/lifecycle/log_reader.h"
#include "core/metrics/series.h"
#include "core/model/join_token.h"
#include "core/recipe/template.h"
#include "core/shell/repair.h"
#include "core/shell/wrapper.h"
#include "platform/archive.h"

namespace sparkd::fuzz {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

// The first line is the template, and the others are the values of {a}, {b} and so on.
void templates(std::string_view input) {
  const core::Strings lines = core::split(input, '\n');
  std::map<std::string, std::string> values;
  for (size_t at = 1; at < std::min<size_t>(lines.size(), 8); ++at)
    values[std::string(1, static_cast<char>('a' + at - 1))] = lines[at];
  require(core::fill_known(lines[0], {}) == lines[0]);
  (void)core::fill_known(lines[0], values);
  const Result<core::Rendered> rendered = core::render(lines[0], values);
  if (!rendered) return;
  for (const core::Rendered::Gap& gap : rendered->gaps) require(gap.offset < rendered->text.size());
}

void shell(std::string_view input) {
  if (core::contains(input, {"\0", 1})) return;  // No text that reaches the scanner has a zero byte.
  const Result<core::Script> quoted = core::scan_shell("echo " + core::shell_quote(input));
  require(quoted && quoted->statements.at(0).size() == 2 && quoted->statements[0][1].value == input);
  const std::string text = core::repair_continuations(input);
  require(std::ranges::count(text, '\n') <= std::ranges::count(input, '\n'));
  const Result<core::Script> script = core::scan_shell(text);
  if (!script) return;
  for (const core::Statement& statement : script->statements) {
    for (const core::Word& word : statement) require(word.span.begin <= word.span.end && word.span.end <= text.size());
  }
  (void)core::check_statements(text, *script);
  (void)core::unwrap_shells(core::with_program(text, {}), core::starts_an_engine);
  Result<core::Command> command = core::vllm().parse(text);
  if (!command) return;
  command->remove({"--node-rank"});
  command->set({"--port"}, {"a b"});
  command->append({"--headless"});
  command->prefix("env");
}

// The token is tried as it is, and with the right checksum, which no mutation would find.
void tokens(std::string_view input) {
  boost::crc_32_type crc;
  crc.process_bytes(input.data(), input.size());
  for (const std::string& text : {std::string(input), fmt::format("{}{:08x}", input, crc.checksum())}) {
    if (const Result<core::JoinToken> token = core::decode_token(text))
      require(core::decode_token(core::encode_token(*token)).value() == *token);
  }
}

std::string written(const std::vector<core::Family>& families) {
  std::vector<const core::Family*> all;
  all.reserve(families.size());
  for (const core::Family& family : families) all.push_back(&family);
  core::Series series;
  series.add_relayed(all);
  return std::move(series).text();
}

void metrics(std::string_view input) {
  const Result<std::vector<core::Family>> families = core::parse_exposition(input);
  if (!families) return;
  (void)core::take_measures(*families, core::vllm().traits.series);
  const Result<std::vector<core::Family>> again = core::parse_exposition(written(*families));
  require(again && written(*again) == written(*families));
}

// The findings go into `string` fields or to a terminal.
void logs(std::string_view input) {
  static const core::LogRules rules = core::vllm().traits.log_rules();
  static core::LogReader reader({rules.begin(), rules.end()});
  reader.start_over();
  core::LogProgress news;
  std::vector<v1::LogLine> lines;
  for (const std::string& line : core::split(input, '\n')) {
    reader.read(line);
    (void)news.is_progress(line);
    lines.emplace_back().set_text(line);
    require(core::printable(core::printable(line)) == core::printable(line));
  }
  require(v1::LogSummary().ParseFromString(reader.summary().SerializeAsString()));
  google::protobuf::RepeatedPtrField<v1::RankFailure> rank_failures;
  v1::RankFailure& witness = *rank_failures.Add();
  witness.mutable_fault()->set_cause("it has exited");
  for (const v1::Clue& clue : core::find_clues(lines)) *witness.add_clues() = clue;
  require(v1::RankFailure().ParseFromString(witness.SerializeAsString()));
  require(v1::Fault().ParseFromString(core::find_first_cause(rank_failures).fault.SerializeAsString()));
}

void archives(std::string_view input) {
  const Result<platform::Tree> tree = platform::unpack(input);
  if (!tree) return;
  for (const auto& [path, entry] : *tree)
    require(!path.empty() && !path.starts_with('/') && !core::has(core::split(path, '/'), ".."));
  if (const Result<std::string> packed = platform::pack(*tree)) require(platform::unpack(*packed).value() == *tree);
}

}  // namespace
}  // namespace sparkd::fuzz

// NOLINTNEXTLINE(readability-identifier-naming,misc-use-internal-linkage): libFuzzer's name for it.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace sparkd::fuzz;
  static const std::map<std::string, void (*)(std::string_view)> targets{
      {"templates", templates}, {"shell", shell}, {"tokens", tokens},
      {"metrics", metrics},     {"logs", logs},   {"archives", archives}};
  static const char* const name = std::getenv("SPARKD_FUZZ");
  targets.at(name != nullptr ? name : "")({reinterpret_cast<const char*>(data), size});
  return 0;
}
