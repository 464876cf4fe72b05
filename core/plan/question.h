#pragma once

#include "core/engine/engine.h"

// Works out what a rank is asked once its mods have run. core/reconcile/answers.h judges the answers. Pure; any thread.
namespace sparkd::core {

// `rank` must have its commands and variables, and `plan` its demand and its loader.
void plan_question(const Engine& engine, const RankBuilder& builder, const v1::Plan& plan, v1::RankPlan& rank);

// Returns the word in which the command names its model, unless a folder that the recipe chooses gives it its meaning.
std::optional<std::string> model_from_working_folder(const Engine& engine, const v1::Launch& launch);
// Returns whether the model's name is a path from the working folder, and cannot be a repository's.
bool is_relative_model(const Engine& engine, const std::string& name);

}  // namespace sparkd::core
