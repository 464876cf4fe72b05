#pragma once

#include <string>
#include <vector>

#include "sparkd/v1/client.pb.h"

namespace sparkd::cli {

// With `brief`, the ranks after the second, which are all like it, are left out.
std::string plan_text(const v1::PlanReply& reply, const std::vector<v1::Step>& client_hooks, bool brief);

// What the user should know about getting the image. Empty for one that is simply pulled.
std::string image_note(const v1::Sandbox& sandbox);

std::string indented(const std::string& text);

}  // namespace sparkd::cli
