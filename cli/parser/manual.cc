#include "cli/parser/manual.h"

#include "cli/parser/examples.h"
#include "platform/state_folders.h"
#include "platform/version.h"

namespace sparkd::cli {
namespace {

constexpr const char* kManualHead = R"(.SH NAME
sparkd \- serve language models on NVIDIA DGX Sparks
.SH SYNOPSIS
.B sparkd
.I COMMAND
[\fIOPTIONS\fR]
.SH DESCRIPTION
One program is the controller, the agent on each node, and the client.
Set up the head with \fBsudo sparkd init\fR, then serve a recipe with \fBsparkd run\fR.
The whole manual is in \fI/usr/share/doc/sparkd\fR.
.SH COMMANDS
)";

constexpr const char* kManualTail = R"(.SH ENVIRONMENT
.TP
.B SPARKD_HOST
ssh://[USER@]HOST[:PORT], to use the controller of another machine.
.TP
.B SPARKD_SOCKET
The controller's socket. It beats SPARKD_HOST.
.SH FILES
.TP
.I /etc/sparkd/controller.env\fR, \fP/etc/sparkd/agent.env
The services' options and variables.
.TP
.I /var/lib/sparkd
Their state.
.SH EXIT STATUS
0 done, 1 failed, 2 wrong usage or input.
)";

constexpr const char* kReferenceHead = R"(# Commands

Every command of sparkd, with its flags. Each command's `--help` prints the same text.

The exit status is 0 for done, 1 for failed, and 2 for wrong usage or input. Errors go to standard error.

This page is generated from the code, so do not edit it. To regenerate it, run:

```sh
build/sparkd manual --markdown > docs/reference/commands.md
```

| Command | What it does |
|---|---|
)";

std::string roff(const std::string& text) {
  const std::string escaped =
      core::replace_all(core::replace_all(core::replace_all(text, "\\", "\\e"), "-", "\\-"), "…", "...");
  return "\\&" + core::replace_all(escaped, "\n", "\n.br\n\\&");
}

std::string man_section(const Verb& verb, const std::string& path) {
  std::string text = fmt::format(".SS {} {}\n{}.\n", path, verb.name, roff(verb.summary));
  if (const std::string footer = footer_with_examples(verb); !footer.empty()) text += roff(footer) + "\n";
  for (const auto& it : verb.parameters()) {
    if (!it->help.empty())
      text += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff(core::replace_all(it->names, ",", ", ")),
                          roff(it->value), roff(it->help));
  }
  for (const Verb& inner : verb.verbs) text += man_section(inner, path + " " + verb.name);
  return text;
}

std::string markdown_section(const Verb& verb, const std::string& path, const std::string& heading) {
  std::string text = fmt::format("\n{} {} {}\n\n{}.\n", heading, path, verb.name, verb.summary);
  // A footer with indented or aligned lines keeps its layout.
  if (!verb.footer.empty())
    text += core::contains(verb.footer, "  ") ? "\n```text\n" + verb.footer + "\n```\n" : "\n" + verb.footer + "\n";
  std::string rows;
  for (const auto& it : verb.parameters()) {
    if (it->help.empty()) continue;
    const std::string usage = core::replace_all(it->names, ",", ", ") + (it->value.empty() ? "" : " " + it->value) +
                              (it->count == Parameter::Count::kMany ? "…" : "");
    rows += fmt::format("| `{}`{} | {} |\n", core::replace_all(usage, "|", "\\|"),
                        it->count == Parameter::Count::kRequired ? " (required)" : "", it->help);
  }
  if (!rows.empty()) text += "\n| Argument | Meaning |\n|---|---|\n" + rows;
  if (verb.handler.run) text += "\n```sh\n" + core::join(verb.examples, "\n") + "\n```\n";
  for (const Verb& inner : verb.verbs) text += markdown_section(inner, path + " " + verb.name, heading + "#");
  return text;
}

std::vector<Verb> documented(std::vector<Verb> verbs) {
  std::erase_if(verbs, [](const Verb& it) { return it.summary.empty(); });
  std::ranges::for_each(verbs, add_examples);
  return verbs;
}

}  // namespace

std::string man_page(std::vector<Verb> verbs) {
  std::string text = fmt::format(".TH SPARKD 1 \"\" \"sparkd {}\"\n.nh\n.ad l\n{}", platform::version(), kManualHead);
  for (const Verb& verb : documented(std::move(verbs))) text += man_section(verb, "sparkd");
  return text + kManualTail;
}

std::string markdown_reference(std::vector<Verb> verbs) {
  std::string index;
  std::string sections;
  for (const Verb& verb : documented(std::move(verbs))) {
    index += fmt::format("| [{0}](#sparkd-{0}) | {1} |\n", verb.name, verb.summary);
    sections += markdown_section(verb, "sparkd", "##");
  }
  // The help names the state folder of whoever asks for it.
  for (const char* role : {"controller", "agent"})
    sections = core::replace_all(
        sections, "(default: " + platform::default_state_folder(role).native(),
        fmt::format("(default: {0}/{1} for root, or else $XDG_STATE_HOME/sparkd/{1}", platform::kSystemRoot, role));
  return kReferenceHead + index + sections;
}

}  // namespace sparkd::cli
