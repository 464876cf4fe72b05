#pragma once

#include <string>
#include <vector>

#include "sparkd/v1/client.pb.h"

// A plan as text, for `plan` and for the question about an untrusted recipe. Pure; any thread.
namespace sparkd::cli {

// `brief` leaves out the ranks after the second, which are all like it.
std::string plan_text(const v1::PlanReply& reply, const std::vector<v1::Step>& client_hooks, bool brief);

// Says what the user should know about getting the image. The note is empty for an image that is simply pulled.
std::string image_note(const v1::Sandbox& sandbox);

std::string indented(const std::string& text);

// Says where a recipe that sparkd wrote or chose comes from, and why it is as it is.
std::string origin_text(const v1::Origin& origin);

}  // namespace sparkd::cli
