#pragma once

#include <functional>
#include <string>

#include "core/derive/sizing.h"

// What sparkd asks the Hub about a model before it is downloaded. The caller makes the requests; any thread.
namespace sparkd::core {

// An error is kUnavailable unless the Hub itself has refused, and kBadInput if the Hub has no such thing.
using ReadHub = std::function<Result<v1::HubReply>(const v1::HubRead&)>;

// `hub` must outlive the result.
Result<ModelFiles> open_repository(const ReadHub& hub, const std::string& repository, const std::string& revision = "");

// Returns the architecture in the repository's config.json, with one request.
Result<std::string> architecture_of(const ReadHub& hub, const std::string& repository);

// Lists a few other quantizations of the model that exist and would fit, each as "NAME (SIZE)".
Strings smaller_quantizations(const ReadHub* hub, const ModelFiles& files, const ModelMetadata& model,
                              const std::vector<OfferedNode>& nodes);

}  // namespace sparkd::core
