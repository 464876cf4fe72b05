#include "cli/input/line_editor.h"

#include <clocale>

#include <histedit.h>

#include "cli/output/terminal.h"

namespace sparkd::cli {
namespace {

core::Strings lines_in(const Path& file) {
  core::Strings lines = core::split(platform::read_file(file).value_or(""), '\n');
  std::erase(lines, "");
  return lines;
}

const char* prompt_of(EditLine* /*editor*/) {
  return "> ";
}

}  // namespace

struct LineEditor::Library {
  std::unique_ptr<History, decltype(&history_end)> lines{history_init(), history_end};
  std::unique_ptr<EditLine, decltype(&el_end)> editor{nullptr, el_end};
  HistEvent event{};
};

LineEditor::LineEditor(Path history_file)
    : history_file_(std::move(history_file)), library_(std::make_unique<Library>()) {
  // The engines take UTF-8, and in the locale C the library would drop all that is not ASCII.
  (void)std::setlocale(LC_CTYPE, "C.UTF-8");
  History* lines = library_->lines.get();
  ::history(lines, &library_->event, H_SETSIZE, kLinesKept);
  ::history(lines, &library_->event, H_SETUNIQUE, 1);
  for (const std::string& line : lines_in(history_file_)) ::history(lines, &library_->event, H_ENTER, line.c_str());
  library_->editor.reset(el_init("sparkd", stdin, stderr, stderr));
  EditLine* editor = library_->editor.get();
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_SIGNAL, 1);
  el_set(editor, EL_PROMPT, prompt_of);
  el_set(editor, EL_HIST, ::history, lines);
  for (const auto& [key, action] : {std::pair("^R", "em-inc-search-prev"),
                                    {"^W", "ed-delete-prev-word"},
                                    {"\\e[3~", "ed-delete-next-char"},
                                    {"\\e[1;5C", "em-next-word"},
                                    {"\\e[1;5D", "ed-prev-word"}})
    el_set(editor, EL_BIND, key, action, nullptr);
  el_source(editor, nullptr);
}

LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read() {
  int length = 0;
  // The library would show the prompt first, and the terminal would take the earliest keys for itself.
  el_set(library_->editor.get(), EL_PREP_TERM, 1);
  const char* text = el_gets(library_->editor.get(), &length);
  if (text == nullptr || length <= 0) return std::nullopt;
  std::string line = text;
  if (line.ends_with('\n')) line.pop_back();
  if (core::trim(line).empty()) return line;
  ::history(library_->lines.get(), &library_->event, H_ENTER, line.c_str());
  if (const Result<> kept = keep(line); !kept && !std::exchange(warned_, true))
    warn("the history is not kept: " + one_line(kept.error()));
  return line;
}

// The file is read again, since another conversation may have added to it.
Result<> LineEditor::keep(const std::string& line) const {
  core::Strings lines = lines_in(history_file_);
  if (!lines.empty() && lines.back() == line) return {};
  lines.push_back(line);
  lines.erase(lines.begin(), lines.end() - std::min<ptrdiff_t>(std::ssize(lines), kLinesKept));
  TRY(platform::make_folder(history_file_.parent_path()));
  return platform::write_file_durably(history_file_, core::join(lines, "\n") + "\n", 0600);
}

}  // namespace sparkd::cli
