#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "core/text/text.h"
#include "platform/result.h"

// The variables and paths of the machine on which something was pasted. Pure; any thread.
namespace sparkd::core {

using Values = std::map<std::string, std::string>;

// What a reader may learn of that machine. What comes from a URL or a registry learns nothing.
struct Surroundings {
  Values variables;
  std::string working_folder;
  std::string file;  // The absolute path of what is read, if it has one.
  // Returns nothing if there is no such file.
  std::function<Result<std::optional<std::string>>(const std::string& path)> read = [](const std::string& /*path*/) {
    return std::nullopt;
  };
};

// Filled-in text holds a mark for each part that is settled only when the recipe is written.
enum class Mark : char {
  kSecret = '\x01',       // Its text is the name of a variable.
  kUnknown = '\x02',      // Only running something would tell. Its text says what.
  kHome = '\x03',         // In a mount, this is each node's own home folder.
  kPlaceholder = '\x04',  // A recipe's {name} that stood outside quotes.
};
std::string marked(Mark mark, std::string_view text = "");
bool has_mark(std::string_view text, Mark mark);

struct Piece {
  std::optional<Mark> mark;
  std::string text;
};
std::vector<Piece> pieces_of(std::string_view text);

// The variables that a file's references are filled from. Their values may hold marks.
class Variables {
 public:
  explicit Variables(const Surroundings& around);

  // What stands for a ${…}: a value, or an operand that is still to be filled in.
  struct Filling {
    std::string text;
    bool is_operand = false;
    std::string assigns;  // The variable that takes the operand, as with ${NAME:=OPERAND}.
  };

  // A variable with a secret's name gives a mark, even if it is not set.
  std::string get(const std::string& name);
  // Takes what stands between the braces. Returns nothing for a form other than NAME with :-, :=, :+ or :?, each with
  // or without its colon.
  Result<std::optional<Filling>> fill(const std::string& inside);
  // Returns the text without marks. An unknown part is an error.
  Result<std::string> settled(std::string_view text) const;
  // Returns the absolute form of a path that may start with ~.
  Result<std::string> path_here(const std::string& path, const std::string& folder) const;

  Values values;
  Values secrets;  // The values behind the marks, as far as they are known.
  Strings unset;   // The names that have given nothing.
  std::string home;
};

// Returns the path from `folder`, without `.` and `..`. A path in the home folder starts with ~/.
std::string path_from(const std::string& folder, std::string path);
std::string parent_of(const std::string& path);
// Returns the place of the bracket that closes the one at `open`, or npos.
size_t closing_bracket(std::string_view text, size_t open);
// Returns the length of the variable's name that the text starts with.
size_t name_length(std::string_view text);

// Fills $NAME and ${…} as Compose does.
Result<std::string> interpolate(std::string_view text, Variables& variables, int depth = 0);
// Reads a file of variables as Compose does. Each value may refer to `variables` and to the lines above it.
Result<Values> read_dotenv(std::string_view bytes, const std::string& source, Variables& variables);

}  // namespace sparkd::core
