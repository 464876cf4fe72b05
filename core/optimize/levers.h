#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/engine/engine.h"
#include "sparkd/v1/experiments.pb.h"

// The settings that an optimization may change, in one table for each engine. Pure; any thread.
namespace sparkd::core {

// What the tables may ask about a deployment.
struct Deployed {
  const Engine& engine;
  const v1::Launch& launch;
  const Command& command;
  const v1::Load& load;
  v1::Optimization::Objective objective;
  uint32_t replicas = 1;
  v1::WeightFacts weights;
  v1::Inventory node;
  std::vector<v1::Finding> findings;
  std::string loader;  // That sparkd has chosen.

  // Returns the value that the command gives the key's flag, with `true` or `false` for a switch. Empty if it gives
  // none.
  std::string value(const std::string& key) const;
};

struct Lever {
  enum class Use : unsigned char { kServing, kStart };
  template <typename T>
  using Rule = T (*)(const Deployed&);

  std::string key;
  std::string values;  // With blanks between.
  std::string usual;   // What the engine takes where the command says nothing.
  Use use = Use::kServing;
  // For numbers, each lists what moves the search that way: `always`, or names of symptoms. With neither, every value
  // is tried.
  std::string up;
  std::string down;
  bool lossy = false;  // It changes the answers.
  Rule<bool> applies = nullptr;
  Rule<double> enough = nullptr;         // Values beyond this make no difference to the load.
  Rule<std::string> expected = nullptr;  // The value to try first.
  Rule<std::string> present = nullptr;   // For a value that is not simply that of the key's flag.
  // Returns a value's KEY=VALUE words, where they are not simply the key's. None if the value cannot be had.
  Strings (*settings)(const Deployed&, const std::string& value) = nullptr;
};

// The most promising come first. The table is empty for an engine whose flags sparkd does not know.
std::vector<Lever> levers_of(const Engine& engine);

}  // namespace sparkd::core
