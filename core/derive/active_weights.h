#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sparkd/v1/assets.pb.h"

// Works out how much of a model is read for each token, from the lists of tensors at the start of its files. The caller
// does the reading; any thread.
namespace sparkd::core {

struct WeightFile {
  std::string name;
  uint64_t bytes = 0;
  std::function<std::string(uint64_t most_bytes)> read_start;
};

// `config` and `quantization` are config.json and hf_quant_config.json. A GGUF model needs neither.
v1::WeightFacts describe_weight_files(const std::vector<WeightFile>& files, const std::string& config,
                                      const std::string& quantization);

}  // namespace sparkd::core
