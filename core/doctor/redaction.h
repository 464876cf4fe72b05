#pragma once

#include <map>
#include <string>

// Takes private data out of the reports that are meant for sharing. Pure; any thread.
namespace sparkd::core {

// Removes what looks like a token or a password, public and hardware addresses, and the names of home folders.
std::string scrubbed(std::string text);

// Replaces every IP address and host name. An address or a node keeps its stand-in from one text to the next.
class Anonymizer {
 public:
  // The first stand-in for a name counts.
  void add_name(const std::string& host, const std::string& stand_in);
  void add_url(const std::string& url);

  std::string operator()(std::string text);

 private:
  std::map<std::string, std::string> names_;
  std::map<std::string, size_t> addresses_;
};

}  // namespace sparkd::core
